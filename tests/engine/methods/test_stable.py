"""Stability selection with decoys, and the empty panels that it may give."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import genesift
from genesift import InputError
from genesift.engine.data.scaler import with_scaling
from genesift.engine.methods.stable import GLOBAL_LEVEL, Stable, fdr_by_threshold, half_samples
from genesift.engine.model.strategy import Context
from genesift.engine.stats.followers import Followers
from genesift.engine.stats.gene_q_values import gene_q_values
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


def test_the_estimated_rate_counts_decoys_and_adds_one():
    table = fdr_by_threshold(np.array([0.9, 0.5, 0.5, 0.2, 0]), np.array([[0.5, 0.1, 0], [0.3, 0.2, 0]]))
    assert table.to_numpy().tolist() == [[0.9, 1, 0, 1 / 2], [0.5, 3, 0.5, 2 / 6], [0.2, 4, 1.5, 4 / 8]]


def test_subsamples_are_complementary_stratified_and_keep_patients_whole():
    patients = [f"p{k // 4}_{k % 2}" for k in range(80)]
    study = two_classes(0, patient=patients)
    masks = half_samples(study, 21, 0)
    assert masks.shape == (21, 80)
    assert (masks[0:20:2] != masks[1:20:2]).all()
    assert (masks[:, study.y == 1].sum(axis=1) == 20).all()
    assert (pd.DataFrame(masks.T).groupby(study.samples["patient"]).nunique() == 1).all(axis=None)


def passing(X, y, panel, patients=None):
    X, y = X - X.mean(axis=0), y - y.mean()
    patients, basis = np.arange(len(X)) if patients is None else patients, y[:, None] / np.linalg.norm(y)
    genes = np.arange(X.shape[1])
    return Followers(X, basis, patients, 1.0 * np.isin(genes, panel), genes)


def test_a_follower_leaves_the_panel_and_a_copy_is_no_rival():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 50))
    X[:, 1], X[:, 4] = 0.8 * X[:, 0] + 0.6 * X[:, 1], X[:, 3]
    y = X[:, 0] - X[:, 2] + X[:, 3] + random.normal(size=400)
    for panel, expected in ([2, 1, 0, 3], [0, 2, 3]), ([1], []):
        tests = passing(X, y, panel)
        assert tests.conditional(0.002).tolist() == tests.pairwise(0.002, 0.002).tolist() == expected


def test_a_gene_that_two_drivers_explain_leaves_though_neither_does_alone():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 3))
    X[:, 2] += X[:, 0] + X[:, 1]
    y = X[:, 0] + X[:, 1] + 2 * random.normal(size=1000)
    assert passing(X, y, [2]).pairwise(0.002, 1e-20).tolist() == [2]
    assert passing(X, y, [0, 1, 2]).pairwise(0.002, 0.002).tolist() == [0, 1]


@pytest.mark.parametrize("copies", [1, 3])
def test_the_conditional_p_value_is_that_of_two_regressions_and_counts_patients(copies):
    random = np.random.default_rng(1)
    X = random.normal(size=(100, 2)) @ [[1, 0.9], [0, 0.4]]
    y = X @ [0.3, 1] + random.normal(size=100)
    products = np.prod([sm.OLS(v, sm.add_constant(X[:, 1])).fit().resid for v in (X[:, 0], y)], axis=0)
    p = stats.norm.sf(products.sum() / np.linalg.norm(products))
    at = passing(X.repeat(copies, axis=0), y.repeat(copies), [0], np.arange(100).repeat(copies)).conditional
    assert (len(at(p * 1.001)), len(at(p * 0.999))) == (1, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_each_outcome_gives_planted_genes(kind):
    """Those of a trait or of survival all measure one risk, so some can replace others."""
    study = simulated(kind)
    assert set() < set(chosen(study)) <= set(PLANTED)
    genes = chosen(study, association="marginal")
    assert len(set(genes) & set(PLANTED)) >= max(3, len(genes) - 1)


def test_one_strong_gene_is_enough_and_size_cuts_the_list():
    assert chosen(two_classes(2.5, planted=1)) == ("G000",)
    genes = chosen(study := two_classes(1.5))
    assert sorted(genes) == PLANTED
    assert chosen(study, 2) == genes[:2]
    assert chosen(study, context=Context(0, CpuDevice(threads=2))) == genes


@pytest.mark.parametrize("outcome", [TWO, {"trait": "dose"}])
def test_a_strong_gene_is_found_in_two_cohorts(outcome):
    """They say so little of the heterogeneity that its random-effects q stays above the global level."""
    random, cases, cohorts = np.random.default_rng(0), np.arange(60) % 2 == 0, {}
    for name in "xy":
        X = random.normal(size=(60, 200))
        X[:, 0] += 1.5 * cases
        cohorts[name] = cohort(X, {"label": np.where(cases, "a", "b"), "dose": 1.0 * cases}, name)
    study = genesift.make_study(cohorts, **outcome)
    assert gene_q_values(study, CONTEXT.device)["q"].min() > GLOBAL_LEVEL
    assert chosen(study) == ("G000",)


@pytest.mark.parametrize("association", ["pairwise", "conditional"])
def test_genes_that_only_follow_true_ones_are_seldom_chosen(association):
    false, found = [], []
    for seed in range(4):
        random = np.random.default_rng(seed)
        X = 0.9 * random.normal(size=(150, 20)).repeat(10, axis=1) + 0.45 * random.normal(size=(150, 200))
        trait = X[:, :40:10].sum(axis=1) + random.normal(size=150)
        study = genesift.make_study({"one": cohort(X, {"trait": trait})}, trait="trait")
        genes = chosen(study, fdr=0.2, association=association)
        found.append(len({"G000", "G010", "G020", "G030"} & set(genes)))
        false.append(1 - found[-1] / len(genes) if genes else 0)
    assert np.mean(false) <= 0.2
    assert np.mean(found) >= 2


def test_marginal_association_keeps_genes_that_replace_each_other():
    random, cases = np.random.default_rng(0), np.arange(120) % 2 == 0
    X = random.normal(size=(120, 200))
    X[:, :4] = (2 * cases + random.normal(size=120))[:, None] + 0.2 * X[:, :4]
    study = genesift.make_study({"one": cohort(X, {"label": np.where(cases, "a", "b")})}, **TWO)
    assert chosen(study) == ()
    assert len(set(chosen(study, association="marginal")) & {"G000", "G001", "G002", "G003"}) >= 3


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
    assert "smallest q-value" in result.terminal_report()[2].text
    assert not any("These genes" in caution or "risk group" in caution for caution in result.summary["cautions"])
    for signature in (tmp_path, result.signature):
        with pytest.raises(InputError, match="has no genes"):
            genesift.predict(signature, study)


def test_some_folds_may_be_empty(tmp_path):
    study = two_classes(1.05, planted=1, age=np.arange(80) % 7)
    result = genesift.find(study, **QUICK, covariates="age", out=tmp_path)
    assert 0 < (filled := result.tables["fold_genes.csv"]["fold"].nunique()) < 5
    assert result.details.ttest_panel.metric.value > result.metric
    assert any(f"{5 - filled} of the 5 folds selected no gene" in caution for caution in result.summary["cautions"])


def test_required_genes_alone_are_reported():
    result = genesift.find(two_classes(0), **QUICK, require="G100,G101")
    assert result.genes == ["G100", "G101"]
    assert result.report()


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
    assert fitted.notes_[-1].startswith("No gene was selected")
    assert (fitted.predict(X) == np.bincount(y).argmax()).all()


def test_a_rate_that_so_few_genes_cannot_meet_is_explained():
    result = genesift.find(two_classes(2.5, planted=1), **QUICK, fdr=0.05, validate="none")
    assert result.genes == []
    assert "The lowest estimated rate was 0.1," in result.details.search.account[0]


def test_a_panel_under_its_size_is_not_said_to_match_the_t_test_s():
    result = genesift.compare(two_classes(2.5, planted=1), strategy="stable", subsamples=40, size=20, panels=0)
    assert "with 1 gene. A t-test panel of up to 20 genes has" in result.terminal_report()[1].text
