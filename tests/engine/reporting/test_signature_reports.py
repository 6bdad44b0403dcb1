"""The pages of ``find`` and ``predict``: their order, their methods, and what they survive."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift.engine.reporting import search_plots
from genesift.engine.reporting.page import Paragraph
from genesift.engine.reporting.wording import share
from tests.engine import omics, pages, studies

HELD_OUT = ["auc", "roc", "scores", "contingency", "calibration", "decision_curve"]
GENES = ["heat_map", "gene_effects", "selection", "panel_sizes"]
RDFS = ["differential_genes", "overlap", "fold_changes", "descents", "persistent", "components"]


def in_order(text, parts):
    return [text.index(part) for part in parts] == sorted(map(text.index, parts))


def drawn(result):
    return [name for name, plot in result.plots.items() if plot.figure().svg()]


def test_the_page_opens_with_the_answer(tmp_path):
    found = studies.find(studies.frames(sizes=(60,)), panels=20, prevalence=0.1, covariates="age", out=tmp_path)
    answer = ["Higher in disease", "Held-out AUC: ", "Held-out calls", "t-test panel", "Random panels", "Caution:"]
    rest = ["prevalence of 10%", "Added value", "Held-out performance", "The genes ", "training metrics", "Methods"]
    assert in_order(pages.words(tmp_path), [*answer, *rest, found.methods(), "genesift.find("])
    assert all(gene in pages.words(tmp_path).split("Held-out AUC")[0] for gene in found.genes)


def test_a_long_signature_leaves_the_performance_on_the_first_screen():
    blocks = genesift.find(studies.study(studies.frames(genes=300)), strategy="ttest", size=250, panels=0).report()
    assert blocks[3].text.startswith("Held-out AUC")
    assert all(isinstance(block, Paragraph) and block.text.endswith(" more.") for block in blocks[1:3])
    assert sum(block.text.count("GENE") for block in blocks[1:3]) == 40


@pytest.mark.figures
def test_awkward_names_stay_text_and_match_when_read_back(tmp_path):
    names, case, control = pages.AWKWARD[:3], "=1+1", "<script>$x_1$"
    cohorts = {}
    for name, (values, sheet) in zip(names, studies.frames(genes=7, planted=7, effect=3).values(), strict=True):
        ids = pd.Index([*pages.AWKWARD[:5], *sheet.index[5:]], name="sample")
        labels = sheet["label"].map({"disease": case, "healthy": control})
        cohorts[name] = values.set_axis(pages.AWKWARD, axis=1).set_axis(ids), labels.set_axis(ids).to_frame()
    study, out = studies.study(cohorts, case=case), tmp_path / "run"
    found = genesift.find(study, require=pages.AWKWARD[:5], out=out, **studies.QUICK)
    pages.assert_whole(out, [HELD_OUT[0], "forest_plot", "subgroups", *HELD_OUT[1:], *GENES, *RDFS])
    assert set(names) <= pages.texts(out, "forest_plot") & pages.texts(out, "subgroups")
    for figure in GENES[:3]:
        assert set(pages.DRAWN[:5]) <= pages.texts(out, figure)
    assert {*names, case, control} <= pages.texts(out, "scores") & pages.texts(out, "components")
    assert set(pages.numbers(out, "gene_effects")["gene"]) == set(found.genes)
    assert set(pages.numbers(out, "scores")["sample"]) == set(found.predictions["sample"])
    for path in out.rglob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack()
        assert not cells.str.startswith("=").any()
    assert "<script>" not in found._repr_html_()

    assert genesift.find(study, panel=out / "genes.csv", panels=0, validate="none").genes == found.genes
    values, sheet = cohorts[case]
    new = genesift.predict(out, (values, sheet), out=tmp_path / "new")
    pages.assert_whole(tmp_path / "new", ["roc", *HELD_OUT[3:], "scores", *GENES[:2]])
    values.T.to_csv(tmp_path / "values.csv")
    again = genesift.predict(out, tmp_path / "values.csv", samples=tmp_path / "new" / "predictions.csv")
    assert again.predictions[["sample", "label", "call"]].equals(new.predictions[["sample", "label", "call"]])


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ({"scaling": "cohort"}, ["range 0 to 1", "within their whole cohort", "on the training samples."], ["anchor"]),
        (
            {},
            ["4 runs", "8 descents", "one at a time", "Youden's", "each cohort held out", "at least half"],
            ["Random"],
        ),
        (
            {"keep": "persistent", "candidates": 5, "threshold": "f-score", "panels": 7, "prevalence": 0.02},
            ["in every run", "the 5 strongest", "the F-score", "same size (7)", "prevalence of 2%"],
            ["Youden"],
        ),
        (
            {"exclude": "GENE001,GENE002", "require": "GENE003", "size": 4, "min_sensitivity": 0.9},
            [
                "120 genes were common",
                "left 118",
                "include GENE003",
                "at most 4",
                "shifts between cohorts added as noise, subject to a sensitivity of at least 0.9",
            ],
            ["Youden", "given list"],
        ),
        ({"scaling": "reference"}, ["deviation of the controls", "up to 8 controls of their own"], ["whole cohort"]),
        ({"validate": "none"}, ["not validated"], ["bootstrap", "AUC was"]),
        (
            {"strategy": "lasso", "covariates": "age"},
            ["L1-penalised", "120 anchor genes", "regressions on age"],
            ["descent"],
        ),
        ({"strategy": "ttest", "permutations": 2}, ["(2 times)", "a negative sign"], ["was compared"]),
        ({"panel": "GENE001,GENE002,ABSENT", "model": "pc1"}, ["2 of its genes", "principal component"], ["descent"]),
    ],
)
def test_the_methods_follow_the_settings(options, said, unsaid):
    quick = {"panels": 0, "device": "cpu"} if {"strategy", "panel"} & set(options) else studies.QUICK
    text = genesift.find(studies.study(), **quick | options).methods()
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []


def test_a_users_strategy_needs_no_words_or_figures_of_its_own():
    @dataclass(frozen=True)
    class Last(genesift.Ranking):
        skip: int = 2
        name = "last"

        def rank(self, training):
            return range(len(training.genes) - self.skip, 0, -1)

    found = genesift.find(studies.study(studies.frames(sizes=(40,))), strategy=Last(), panels=0)
    assert list(found.plots) == [*HELD_OUT, *GENES]
    for words in ("strategy last (skip = 2)", "each of 5 folds", "whose scale was kept"):
        assert words in found.methods()


def test_probit_without_validation_shows_nothing_as_held_out():
    study = studies.study(studies.frames(sizes=(30,)))
    found = genesift.find(study, strategy="probit", sizes="3-6", validate="none", device="cpu")
    assert drawn(found) == [*GENES[:2], "sizes", "scores", "intervals"]
    assert found.plots["scores"].title == "Training scores by class"
    assert "4 sizes from 3 to 6" in found.methods()
    assert pickle.loads(pickle.dumps(found)).plots["sizes"].table.equals(found.tables["sizes.csv"])


def test_the_forest_shows_its_stages_and_steps():
    study = omics.study(network=omics.edges(omics.FIGURE_2), time_course=omics.driven(omics.FIGURE_2))
    found = genesift.find(study, strategy="forest", trees=9, repeats=1, criterion="mcc", validate="none", device="cpu")
    assert drawn(found) == ["heat_map", "gene_effects", "stages", "causal_network", "steps", "scores"]
    assert pickle.loads(pickle.dumps(found)).plots["steps"].table.equals(found.tables["steps.csv"])
    for words in ("9 trees", "highest MCC", "Granger"):
        assert words in found.methods()


def test_one_gene_with_gaps_beside_a_cohort_of_one_class():
    cohorts = studies.frames(sizes=(20, 12))
    cohorts["cohort_2"][1]["label"] = "healthy"
    cohorts["cohort_1"][0].iloc[:2] = cohorts["cohort_1"][0].iloc[:2].mask(np.arange(240).reshape(2, -1) % 120 > 0)
    found = studies.find(cohorts, size=1)
    assert drawn(found) == [*HELD_OUT, *GENES, "differential_genes", "fold_changes", "descents", "persistent"]
    assert set(found.plots["scores"].table["cohort"]) == {"cohort_1"}
    assert found.plots["heat_map"].table.iloc[:, 3].isna().sum() == 2


def test_predict_shows_what_the_labels_allow():
    cohorts = studies.frames()
    signature, (values, sheet) = studies.find({"one": cohorts["cohort_1"]}).signature, cohorts["cohort_1"]
    controls = sheet["label"] == "healthy"
    assert drawn(genesift.predict(signature, (values[controls], sheet[controls]))) == [
        "contingency",
        "scores",
        "heat_map",
    ]
    batch = genesift.predict(signature, values, scaling="cohort")
    assert drawn(batch) == ["scores", "heat_map"]
    assert batch.plots["scores"].table["threshold"].isna().all()
    assert "within each new cohort" in batch.methods()
    assert "Labels" not in batch.methods()

    one = genesift.predict(signature, values[:1])
    assert one.plots == {}
    assert f"C1-001 is called {one.predictions['call'][0]}" in one._repr_html_()
    assert "<td>C1-001</td>" in one._repr_html_()


def test_a_notebook_shows_the_genes_and_works_out_no_figure(monkeypatch):
    monkeypatch.delattr(search_plots, "_t_after")
    found = studies.find()
    shown = found._repr_html_()
    assert "log2 fold change" in shown
    assert f"Held-out AUC: {share(found.auc)}" in shown
    assert "plot_descents()" in shown
    assert pickle.loads(pickle.dumps(found)).plot_roc().axes


@pytest.mark.figures
def test_numbers_that_fail_lose_no_search(tmp_path, monkeypatch):
    monkeypatch.delattr(search_plots, "_t_after")
    found = studies.find(validate="none", out=tmp_path)
    assert list(pages.summary(tmp_path)["failed_figures"]) == ["descents"]
    assert list(genesift.read_signature(tmp_path).genes) == found.genes
