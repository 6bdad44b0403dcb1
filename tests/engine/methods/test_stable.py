"""Stability selection with decoys, and the empty panels that it may give."""

import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.data.scaler import with_scaling
from genesift.engine.methods.stable import Stable, fdr_by_threshold, half_samples
from genesift.engine.model.strategy import Context
from genesift.engine.stats.decoys import knockoff_decoys
from genesift.kernels.devices.cpu import CpuDevice
from tests.engine.methods.test_outcome_kinds import CONTEXT, KINDS, PLANTED, simulated

TWO = {"case": "a", "control": "b"}
QUICK = {"strategy": "stable", "subsamples": 40, "panels": 5}


def cohort(X, column, prefix="s"):
    ids = [f"{prefix}{k:03}" for k in range(len(X))]
    return pd.DataFrame(X + 8, ids, [f"G{k:03}" for k in range(X.shape[1])]), pd.DataFrame(column, ids)


def two_classes(effect, seed=0, samples=80, planted=6, **columns):
    random, cases = np.random.default_rng(seed), np.arange(samples) % 2 == 0
    X = random.normal(size=(samples, 200))
    X[:, :planted] += effect * cases[:, None]
    return genesift.make_study({"one": cohort(X, {"label": np.where(cases, "a", "b"), **columns})}, **TWO)


def chosen(study, size=None, context=CONTEXT, **options):
    search = next(Stable(**options).search([with_scaling(study, None)], context))
    return search.panels(size)[0].genes


def test_the_estimated_rate_counts_decoys_twice_and_adds_one():
    table = fdr_by_threshold(np.array([0.9, 0.5, 0.5, 0.2, 0]), np.array([[0.5, 0.1, 0], [0.3, 0.2, 0]]))
    assert table.to_numpy().tolist() == [[0.9, 1, 0, 1 / 2], [0.5, 3, 0.5, 3 / 6], [0.2, 4, 1.5, 7 / 8]]


def test_subsamples_are_complementary_stratified_and_keep_patients_whole():
    patients = [f"p{k // 4}_{k % 2}" for k in range(80)]
    study = two_classes(0, patient=patients)
    masks = half_samples(study, 21, 0)
    assert masks.shape == (21, 80)
    assert (masks[0:20:2] != masks[1:20:2]).all()
    assert (masks[:, study.y == 1].sum(axis=1) == 20).all()
    assert (pd.DataFrame(masks.T).groupby(study.samples["patient"]).nunique() == 1).all(axis=None)


def test_a_decoy_follows_the_outcome_only_through_other_genes():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 50))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    X -= X.mean(axis=0)
    y, decoys = X[:, 0] + X[:, 2] + (noise := random.normal(size=400)) - noise.mean(), np.empty_like(X)
    knockoff_decoys(X, y[:, None], np.array([0, 2]), np.arange(400), np.zeros(400, int)).draw(1, decoys)
    real, decoy = (np.corrcoef(y, values.T)[0, 1:] for values in (X, decoys))
    assert decoy[[1, 3]] == pytest.approx([real[1], 0], abs=0.12)
    assert (np.abs(decoy[[0, 2]]) < real[[0, 2]] / 2).all()


@pytest.mark.parametrize("kind", KINDS)
def test_each_outcome_gives_planted_genes(kind):
    genes = chosen(simulated(kind))
    assert len(set(genes) & set(PLANTED)) >= max(3, len(genes) - 1)


def test_one_strong_gene_is_enough_and_size_cuts_the_list():
    assert chosen(two_classes(2.5, planted=1)) == ("G000",)
    genes = chosen(study := two_classes(1.5))
    assert sorted(genes) == PLANTED
    assert chosen(study, 2) == genes[:2]
    assert chosen(study, context=Context(0, CpuDevice(threads=2))) == genes


def test_genes_that_only_follow_true_ones_are_seldom_chosen():
    false, found = [], []
    for seed in range(4):
        random = np.random.default_rng(seed)
        X = 0.9 * random.normal(size=(150, 20)).repeat(10, axis=1) + 0.45 * random.normal(size=(150, 200))
        trait = X[:, :40:10].sum(axis=1) + random.normal(size=150)
        genes = chosen(genesift.make_study({"one": cohort(X, {"trait": trait})}, trait="trait"), fdr=0.2)
        found.append(len({"G000", "G010", "G020", "G030"} & set(genes)))
        false.append(1 - found[-1] / len(genes) if genes else 0)
    assert np.mean(false) <= 0.2
    assert np.mean(found) >= 2


def test_noise_gives_no_genes():
    assert not any(chosen(two_classes(0, seed), fdr=0.3) for seed in range(10))


@pytest.mark.parametrize("kind", ["two", *KINDS])
def test_an_empty_panel_is_an_ordinary_result(kind, tmp_path):
    study = two_classes(0) if kind == "two" else simulated(kind, effect=0)
    result = genesift.find(study, **QUICK, permutations=2, out=tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["genes"] == []
    assert result.metric == pytest.approx(study.outcome.chance)
    assert result.details.nulls["permutations"].p == 1
    assert pd.read_csv(tmp_path / "genes.csv").empty
    assert not pd.read_csv(tmp_path / "stability.csv")["stable"].any()
    assert "No gene was selected" in (tmp_path / "report.html").read_text()
    assert "No gene was selected" in result._repr_html_()
    assert result.terminal_report()[0].text.startswith("No gene")
    for signature in (tmp_path, result.signature):
        with pytest.raises(InputError, match="has no genes"):
            genesift.predict(signature, study)


def test_some_folds_may_be_empty(tmp_path):
    study = two_classes(1.05, planted=1, age=np.arange(80) % 7)
    result = genesift.find(study, **QUICK, covariates="age", out=tmp_path)
    assert 0 < result.tables["fold_genes.csv"]["fold"].nunique() < 5


def test_a_signature_is_reported_and_scores_new_samples(tmp_path):
    result = genesift.find(two_classes(1.5), **QUICK, out=tmp_path)
    assert result.plots["decoys"].figure().axes
    assert result.tables["genes.csv"]["frequency"].min() >= result.details.search.summary.frequency_threshold
    assert genesift.predict(tmp_path, two_classes(1.5, seed=1)).summary["validation"]["auc"] > 0.9


def test_a_leaderboard_and_an_estimator_take_empty_panels(tmp_path):
    study = two_classes(0)
    for _ in range(2):
        board = genesift.compare(study, strategy="stable", subsamples=40, size=5, out=tmp_path).leaderboard
        assert board["auc"][board["strategy"].str.startswith("stable")].tolist() == [0.5]
    X, y = study.cohorts[0].values[:-1], study.y[:-1]
    fitted = genesift.SignatureClassifier("stable", options={"subsamples": 40}).fit(X, y)
    assert not fitted.get_support().any()
    assert (fitted.predict(X) == np.bincount(y).argmax()).all()
