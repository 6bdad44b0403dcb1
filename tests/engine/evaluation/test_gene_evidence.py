"""Each gene's selection frequency, q-value and substitutes, and the held-out metric by panel size."""

import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift.engine.stats.gene_q_values import gene_q_values
from tests.engine.methods.test_outcome_kinds import CONTEXT, KINDS, simulated
from tests.engine.methods.test_stable import TWO, cohort, two_classes

QUICK = {"strategy": "ttest", "panels": 0, "permutations": 0}


@pytest.mark.parametrize("kind", ["survival", "trait"])
def test_q_values_are_those_of_de(kind):
    expected = genesift.de(study := simulated(kind)).tables["genes.csv"].set_index("gene")["q"].sort_index()
    assert gene_q_values(study, CONTEXT.device)["q"].to_numpy() == pytest.approx(expected.to_numpy())


def test_q_values_allow_for_patients_and_confounders():
    random, cases = np.random.default_rng(0), np.arange(90) // 3 % 2 == 0
    X = random.normal(size=(30, 100)).repeat(3, axis=0) + 0.1 * random.normal(size=(90, 100))
    age = (2 * cases + random.normal(size=30).repeat(3)).round(2)
    X[:, 0] += 2 * age
    sheet = {"label": np.where(cases, "a", "b"), "patient": [f"p{k // 3}" for k in range(90)], "age": age}
    study = genesift.make_study({"one": cohort(X, sheet)}, **TWO)
    genes = genesift.find(study, **QUICK, adjust="age", require="G000").tables["genes.csv"].set_index("gene")
    expected = genesift.de(study, adjust="age").tables["de.csv"].set_index("gene")["q"]
    assert genes["q"].to_numpy() == pytest.approx(expected[genes.index].to_numpy())
    assert genes["q"].min() > 0.05


def test_a_twin_is_a_free_substitute_and_a_lone_gene_has_none():
    random, cases = np.random.default_rng(0), np.arange(120) % 2 == 0
    X = random.normal(size=(120, 60))
    X[:, :2] += 1.5 * cases[:, None]
    X[:, 2] = 0.05 * X[:, 2] - X[:, 0]
    study = genesift.make_study({"one": cohort(X, {"label": np.where(cases, "a", "b")})}, **TWO)
    result = genesift.find(study, **QUICK | {"strategy": "panel"}, panel=["G000", "G001"])
    twinned, lone = result.tables["genes.csv"].itertuples()
    assert twinned.substitute == "G002"
    assert twinned.substitute_correlation == pytest.approx(np.corrcoef(X[:, 0], X[:, 2])[0, 1])
    assert abs(twinned.swap_cost) < 0.01 < 0.04 < lone.swap_cost
    assert len(result.tables["substitutes.csv"]) == 6


@pytest.mark.parametrize(
    "options",
    [{}, {"strategy": "lasso", "require": "G100"}, {"strategy": "rdfs", "runs": 3, "branches": 3, "candidates": 12}],
    ids=["ttest", "lasso", "rdfs"],
)
def test_the_curve_is_what_each_size_would_have_given(options):
    study, options = two_classes(1.0), QUICK | options
    result = genesift.find(study, **options)
    curve = result.tables["panel_sizes.csv"].set_index("size")["auc"]
    for size in (3, len(result.genes)):
        assert curve[size] == pytest.approx(genesift.find(study, **options, size=size).auc)


@pytest.mark.parametrize("kind", KINDS)
def test_the_files_and_the_report_have_the_evidence(kind, tmp_path):
    result = genesift.find(simulated(kind), **QUICK, out=tmp_path)
    genes, key = pd.read_csv(tmp_path / "genes.csv", index_col="gene"), result.signature.outcome.metric_key
    counts = result.tables["fold_genes.csv"]["gene"].value_counts().reindex(genes.index, fill_value=0)
    assert genes["selection_frequency"].tolist() == pytest.approx((counts / 3).tolist())
    assert (genes["q"] < 0.001).tolist() == [gene < "G006" for gene in genes.index]
    evidence = json.loads((tmp_path / "summary.json").read_text())["evidence"]
    assert list(evidence["genes"]) == result.genes
    sizes = pd.read_csv(tmp_path / "panel_sizes.csv")
    assert [row[key] for row in evidence["panel_sizes"]] == pytest.approx(sizes[key].tolist())
    assert sizes["size"].max() == 50
    smaller = genesift.find(simulated(kind), **QUICK, size=5)
    assert sizes.set_index("size")[key][5] == pytest.approx(smaller.metric, abs=0.01)
    assert result.plots["panel_sizes"].figure().axes
    assert "Picking the best size" in (tmp_path / "report.html").read_text()


def test_without_folds_there_are_only_q_values_and_correlations():
    result = genesift.find(two_classes(1.5), **QUICK, validate="none")
    genes = result.tables["genes.csv"]
    assert genes[["q", "substitute_correlation"]].notna().all(axis=None)
    assert genes[["selection_frequency", "swap_cost"]].isna().all(axis=None)
    assert "panel_sizes.csv" not in result.tables
