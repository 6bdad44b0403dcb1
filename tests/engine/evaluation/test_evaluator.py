import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import genesift
from genesift import InputError
from genesift.engine.evaluation import discovery
from genesift.engine.methods import registry
from genesift.engine.model import signature as signatures
from tests.engine import studies
from tests.engine.studies import frames

QUIET = {"progress": False}


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_added", {})


def faulty(spoil):
    """A strategy whose model passes its scores through ``spoil(scores, X)``."""

    class Spoilt(genesift.Model):
        def score(self, X):
            return spoil(X.mean(axis=1), X)

        def to_record(self):
            return {}

    class Faulty(genesift.Ranking):
        name = "faulty"

        def rank(self, training):
            return range(4)

        def fit(self, pooled, training, context, held_out):
            return Spoilt(), pooled.X.mean(axis=1)

    return genesift.register_strategy(Faulty)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda scores, X: np.where(X[:, 0] > 1, np.nan, scores),
        lambda scores, X: np.where(X[:, 0] > 1, np.inf, scores),
        lambda scores, X: scores[1:],
    ],
    ids=["nan", "infinite", "too few"],
)
def test_a_score_that_is_not_finite_is_an_error_everywhere(spoil):
    cohorts, name = frames(), faulty(spoil).name
    study, (X, sheet) = studies.study(cohorts), cohorts["cohort_1"]
    for options in ({}, {"validate": "none"}):
        with pytest.raises(InputError, match="one finite score"):
            genesift.find(study, strategy=name, **options, **QUIET)
    failures = genesift.compare(study, strategy=name, **QUIET).tables["failures.csv"]
    assert failures["cause"].str.contains("one finite score").all()
    assert set(failures["strategy"]) == {name}
    with pytest.raises(InputError, match="one finite score"):
        genesift.SignatureClassifier(name).fit(X, sheet["label"])
    # The paper's threshold takes the training scores as they are given, so this fit never asks the model.
    fitted = genesift.SignatureClassifier(name, scaling="cohort").fit(X, sheet["label"])
    with pytest.raises(InputError, match="one finite score"):
        fitted.predict(X)
    with pytest.raises(InputError, match="one finite score"):
        genesift.predict(fitted.signature_, X, **QUIET)


def test_so_is_one_on_the_training_samples_or_of_a_random_panel(monkeypatch):
    study, strategy = studies.study(frames()), faulty(lambda scores, X: scores)
    monkeypatch.setattr(
        strategy, "score_panels", lambda _, p, t, new, panels, c: np.full((len(panels), len(new)), np.nan)
    )
    with pytest.raises(InputError, match="one finite score"):
        genesift.find(study, strategy="faulty", panels=5, **QUIET)
    fit = strategy.fit
    monkeypatch.setattr(strategy, "fit", lambda *given: (fit(*given)[0], np.full(len(given[1].y), np.nan)))
    with pytest.raises(InputError, match="one finite score"):
        genesift.find(study, strategy="faulty", panels=0, **QUIET)


@pytest.mark.parametrize("sizes", [(60,), (40, 44), (30, 34, 32)])
@pytest.mark.parametrize("options", [{}, {"scaling": "reference"}, {"scaling": "cohort", "min_sensitivity": 0.9}])
def test_find_is_one_cell_of_a_grid(sizes, options, tmp_path):
    study = studies.study(frames(sizes=sizes))
    options = {"strategy": "mrmr", "size": 4, "seed": 3, "panels": 9, **options, **QUIET}
    found, compared = genesift.find(study, **options), genesift.compare(study, out=tmp_path, **options)
    row = compared.leaderboard.set_index("strategy").loc["mrmr"]
    validation, null = found.details.validation, found.details.nulls["random_panels"]
    assert [row["auc"], row["auc_low"], row["auc_high"]] == pytest.approx(list(validation.metric))
    assert [row["random_auc"], row["random_p"]] == pytest.approx([null.median_metric, null.p])
    assert row["difference"] == pytest.approx(found.details.ttest_panel.difference.value)
    genes = found.tables["fold_genes.csv"].groupby("fold", sort=False)["gene"].agg(" ".join)
    assert compared.results.query("strategy == 'mrmr'")["genes"].tolist() == genes.tolist()
    with closing(sqlite3.connect(tmp_path / "tasks.sqlite")) as database:
        query = "SELECT counts FROM results JOIN settings ON setting = id WHERE strategy = 'mrmr'"
        counts = np.sum([json.loads(text) for (text,) in database.execute(query)], axis=0)
    assert counts.tolist() == list(validation.confusion)


def test_the_estimator_is_the_final_fit_of_find():
    X, sheet = frames(sizes=(60,))["cohort_1"]
    found = genesift.find((X, sheet), case="disease", strategy="lasso", size=4, validate="none", **QUIET).signature
    fitted = genesift.SignatureClassifier("lasso", size=4, case="disease").fit(X, sheet["label"]).signature_
    assert (fitted.genes, fitted.threshold) == (found.genes, found.threshold)
    assert fitted.model.to_record() == found.model.to_record()


def test_the_estimator_makes_the_checks_of_find():
    X, sheet = frames(sizes=(60,))["cohort_1"]
    twice = X.copy()
    twice.iloc[1] = twice.iloc[0]
    with pytest.raises(InputError, match="have the same values"):
        genesift.SignatureClassifier("ttest").fit(twice, sheet["label"])
    notes = genesift.SignatureClassifier("ttest").fit(2**X, sheet["label"]).notes_
    assert any("look like counts or linear" in note for note in notes)


def test_folds_are_spared_what_only_the_signature_needs(monkeypatch):
    calls, lock, profile = [], discovery.lock, signatures.fit_profile
    monkeypatch.setattr(discovery, "lock", lambda *given: calls.append("lock") or lock(*given))
    monkeypatch.setattr(signatures, "fit_profile", lambda *given: calls.append("profile") or profile(*given))
    genesift.find(studies.study(frames(sizes=(60,))), strategy="mrmr", panels=0, **QUIET)
    assert calls == ["lock", "profile"]
