"""The numbers in the figures of ``find`` and ``predict``, against other libraries."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve
from statsmodels.stats.proportion import proportion_confint

import genesift
from genesift.engine.reporting import search_plots
from genesift.engine.reporting.signature_genes import selection
from tests.engine import studies

COHORTS = studies.frames(effect=1.0)


@pytest.fixture(scope="module")
def found():
    return studies.find(COHORTS, panels=40)


@pytest.fixture(scope="module")
def probit():
    return genesift.find(studies.study(studies.frames(sizes=(60,))), strategy="probit", sizes="4-6", panels=0)


def numbers(result, name):
    return result.plots[name].table


def curves(result):
    return numbers(result, "roc").query("part == 'curve'").groupby("cohort")


def test_roc_curves_are_scikit_learns(found):
    for cohort, curve in curves(found):
        own = found.predictions[found.predictions["cohort"] == cohort]
        x, y, _ = roc_curve(own["label"] == "disease", own["score"], drop_intermediate=False)
        drawn = set(map(tuple, curve[["false_positive_rate", "true_positive_rate"]].to_numpy().round(9)))
        area = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
        assert area == pytest.approx(np.trapezoid(y, x))
        assert drawn <= set(zip(x.round(9), y.round(9), strict=True))
        calls = numbers(found, "roc").query("part == 'calls'").set_index("cohort").loc[cohort]
        assert calls["true_positive_rate"] == pytest.approx(
            (own["call"][own["label"] == "disease"] == "disease").mean()
        )


@pytest.mark.parametrize("strategy", ["ttest", "tsp"])
def test_a_curve_over_folds_has_the_reported_area_even_with_ties(strategy):
    result = genesift.find(studies.study(studies.frames(sizes=(33, 41), effect=0.7)), strategy=strategy, panels=0)
    for entry, (cohort, curve) in zip(result.summary["validation"]["cohorts"], curves(result), strict=True):
        folds = result.predictions[result.predictions["cohort"] == cohort].groupby("fold")
        mean = np.mean([roc_auc_score(own["label"] == "disease", own["score"]) for _, own in folds])
        area = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
        assert [area, curve["auc"].iloc[0], entry["auc"]] == pytest.approx([mean] * 3)


def test_scores_calls_and_rivals(found):
    columns = ["sample", "cohort", "fold", "score", "threshold"]
    pd.testing.assert_frame_equal(numbers(found, "scores")[columns], found.predictions[columns])
    counts = confusion_matrix(found.predictions["label"], found.predictions["call"], labels=["disease", "healthy"])
    assert numbers(found, "contingency")["samples"].tolist() == counts.ravel().tolist()
    rivals, null = numbers(found, "auc"), found.tables["random_panels.csv"]["auc"]
    assert rivals["auc"].dropna().tolist() == pytest.approx(
        [found.auc, found.summary["ttest_panel"]["auc"], null.median()]
    )
    bins = rivals.query("part == 'bin'")
    assert bins["count"].cumsum().tolist()[:-1] == [(null < edge).sum() for edge in bins["high"][:-1]]
    assert bins["count"].sum() == 40


def test_gene_effects_are_scipys(found):
    table = numbers(found, "gene_effects").set_index(["cohort", "gene"])
    for cohort, (values, sheet) in COHORTS.items():
        groups = [values.loc[sheet["label"] == label, found.genes] for label in ("disease", "healthy")]
        expected = np.column_stack(stats.ttest_ind(*groups).confidence_interval())
        np.testing.assert_allclose(table.loc[cohort].loc[found.genes, ["low", "high"]], expected)
    np.testing.assert_allclose(table.loc["cohort_1"].loc[found.genes, "mean"], found.signature.fold_changes)


def test_the_heat_map_has_z_scores_in_the_order_of_a_tree(found):
    table = numbers(found, "heat_map").set_index("sample").filter(like="z_").rename(columns=lambda name: name[2:])
    expected = pd.concat([(values - values.mean()) / values.std(ddof=0) for values, _ in COHORTS.values()])
    expected = expected.loc[table.index, table.columns]
    assert table.shape == (90, len(found.genes))
    np.testing.assert_allclose(table, expected, atol=5e-4)
    assert np.count_nonzero(np.diff(fcluster(linkage(expected, "ward"), 6, "maxclust"))) == 5


def test_selection_counts_the_folds_of_the_signatures_panel(found):
    table, chosen = numbers(found, "selection"), found.tables["fold_genes.csv"].query("panel == 'majority'")
    assert table["folds"].tolist() == [(chosen["gene"] == gene).sum() for gene in table["gene"]]
    assert table["folds"].sum() == len(chosen)
    assert sorted(table["gene"][table["in_signature"]]) == found.genes


def test_the_filters_figures_are_from_pooled_t_tests(found):
    counts, changes = numbers(found, "differential_genes").set_index("cohort"), numbers(found, "fold_changes")
    for name, (X, sheet) in COHORTS.items():
        t, p = stats.ttest_ind(X[sheet["label"] == "disease"], X[sheet["label"] != "disease"])
        assert counts.loc[name, ["up", "down"]].tolist() == [(side & (p < 0.05)).sum() for side in (t > 0, t < 0)]
        own = changes[changes["cohort"] == name]
        np.testing.assert_allclose(own["p"], pd.Series(p, X.columns)[own["gene"]], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"require": "GENE001"}])
def test_descents_rise_to_each_runs_t(options, monkeypatch):
    monkeypatch.setattr(search_plots, "TRACE_POINTS", 5)
    result = studies.find(studies.frames(sizes=(30,), genes=600, effect=1), validate="none", **options)
    traces, runs = numbers(result, "descents").groupby("run"), result.tables["runs.csv"]
    np.testing.assert_allclose(traces["t"].last(), runs["t"], rtol=1e-6)
    assert traces["genes"].last().tolist() == runs["genes"].tolist()
    assert set(traces["genes"].first()) == {result.summary["search"]["candidates"]}
    assert traces["t"].diff().min() > 0
    assert numbers(result, "persistent")["persistent_so_far"].tolist() == result.summary["search"]["persistent_by_runs"]


def test_components_are_scikit_learns():
    found = studies.find(COHORTS, scaling="cohort", validate="none")
    scaled = pd.concat([(values - values.min()) / (values.max() - values.min()) for values, _ in COHORTS.values()])
    table = numbers(found, "components").set_index("sample")
    expected = PCA(2).fit_transform(scaled.loc[table.index, found.genes])
    np.testing.assert_allclose(table[["pc1", "pc2"]].abs(), np.abs(expected), atol=1e-9)
    assert table.groupby("class")["pc1"].mean().idxmax() == "case"


def test_intervals_and_calibration(probit):
    held = probit.predictions.sort_values(["fold", "score"], ignore_index=True)
    columns = ["sample", "score", "score_low", "score_high"]
    pd.testing.assert_frame_equal(numbers(probit, "intervals")[columns], held[columns])
    for column, table in numbers(probit, "calibration").groupby("of"):
        assert 5 <= len(table) <= 6
        groups = held.sort_values(column).groupby(np.repeat(np.arange(len(table)), table["samples"]))
        np.testing.assert_allclose(table["predicted"], groups[column].mean())
        assert table["cases"].tolist() == [(own["label"] == "disease").sum() for _, own in groups]
        low, high = proportion_confint(table["cases"], table["samples"], method="jeffreys")
        np.testing.assert_allclose(table["low"], np.where(table["observed"] == 0, 0, low))
        np.testing.assert_allclose(table["high"], np.where(table["observed"] == 1, 1, high))
    assert all(probit.plot(name).svg() for name in ("intervals", "calibration"))


def test_reference_samples_count_in_no_figure():
    found = studies.find(COHORTS, scaling="reference")
    values, sheet = COHORTS["cohort_3"]
    new = genesift.predict(found.signature, (values, sheet), reference=values[sheet["label"] == "healthy"][:8])
    for result in (found, new):
        counted = result.predictions.query("not reference")
        assert 0 < len(counted) < len(result.predictions)
        for name in ("scores", "heat_map"):
            assert sorted(numbers(result, name)["sample"]) == sorted(counted["sample"])
        assert numbers(result, "contingency")["samples"].sum() == len(counted)
        assert numbers(result, "gene_effects").groupby("cohort")["samples"].first().sum() == len(counted)
        assert curves(result)["auc"].first().mean() == pytest.approx(result.summary["validation"]["auc"])


def test_a_fold_without_genes_counts_in_the_selection_frequency():
    chosen = pd.DataFrame({"fold": ["1", "2"], "gene": "A"})
    assert selection(chosen, ["A"], folds=4).table["share"].tolist() == [0.5]
