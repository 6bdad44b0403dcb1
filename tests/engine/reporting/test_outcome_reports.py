"""What ``find`` and ``predict`` say and write for survival, a numeric trait and several classes."""

import os
import pickle
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import genesift
from genesift.engine.plots.plot import Plot
from genesift.engine.reporting.page import Table
from genesift.engine.reporting.wording import significant
from tests.engine import pages, studies

TIME, TRAIT, LABELS = "<script>$t_1$", "=1+1<b>", ["<script>", "=1+1", "$x_1$"]
OUTCOMES = {
    "survival": {"time": TIME, "event": "dead"},
    "trait": {"trait": TRAIT},
    "classes": {"classes": LABELS},
}
FIGURES = {
    "survival": ["concordance", "forest_plot", "hazard_ratios", "kaplan_meier", "scores"],
    "trait": ["spearman", "forest_plot", "predicted_against_observed"],
    "classes": ["auc", "forest_plot", "roc", "contingency", "probabilities", "calibration"],
}
FOREIGN = {
    "survival": r"cases?|controls?|thresholds?|class|classes|labels?|calls?|(?<!-dependent )(?<!/dynamic )AUCs?(?! at)",
    "trait": r"cases?|controls?|thresholds?|class|classes|labels?|calls?|AUCs?",
    "classes": r"cases?|controls?|thresholds?",
}
QUICK = {"strategy": "ttest", "size": 4, "panels": 0, "device": "cpu"}
frames = partial(studies.with_every_outcome, time=TIME, event="dead", trait=TRAIT, labels=LABELS)


def said(result):
    """Every sentence, caption and column title, but the names of options."""
    texts = [result.methods()]
    for block in result.report():
        match block:
            case Plot():
                texts += [block.title, block.caption]
            case Table():
                texts += block.columns
            case _:
                texts.append(block.text)
    return re.sub(r"--\S+", "", " ".join(texts))


def assert_own_words(result, kind):
    assert re.findall(rf".{{0,40}}\b(?:{FOREIGN[kind]}|nan)\b.{{0,20}}", said(result)) == []
    assert all(len(plot.table) for plot in result.plots.values())


@pytest.fixture(scope="module")
def found():
    options = QUICK | {"strategy": "mrmr", "panels": 20, "permutations": 3, "covariates": "age"}
    return {kind: genesift.find(frames(), **outcome, **options) for kind, outcome in OUTCOMES.items()}


@pytest.mark.figures
@pytest.mark.parametrize("kind", OUTCOMES)
def test_every_figure_is_drawn_and_the_users_names_stay_text(found, kind, tmp_path):
    found[kind].save(tmp_path)
    pages.assert_whole(tmp_path, [*FIGURES[kind], "heat_map", "gene_effects", "selection", "panel_sizes"])
    names, figures = {
        "survival": ({TIME}, ["kaplan_meier"]),
        "trait": ({f"Observed {TRAIT}"}, ["predicted_against_observed"]),
        "classes": (set(LABELS), ["contingency", "probabilities", "calibration", "heat_map", "gene_effects"]),
    }[kind]
    assert all(names <= pages.texts(tmp_path, figure) for figure in figures)
    assert "<b>" not in pages.page(tmp_path)
    assert said(pickle.loads(pickle.dumps(found[kind]))) == said(found[kind])


@pytest.mark.parametrize("kind", OUTCOMES)
def test_find_speaks_only_of_its_own_outcome(found, kind):
    assert_own_words(found[kind], kind)
    metric = found[kind].signature.outcome.metric_name
    assert f"Held-out {metric}: {found[kind].metric:.2f}" in said(found[kind])
    assert all(part in said(found[kind]) for part in ("t-test panel", "Random panels", "permuted", "covariates"))
    for cohorts, options in ((frames(sizes=(60,)), {"adjust": "ward"}), (frames(), {"validate": "none"})):
        assert_own_words(genesift.find(cohorts, **OUTCOMES[kind], **QUICK, **options), kind)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_predict_speaks_only_of_its_own_outcome(found, kind):
    signature, ((values, sheet),) = found[kind].signature, frames(1, (30,)).values()
    panel = {} if kind == "classes" else {"panel": ["G0", "G1"]}
    labelled = genesift.predict(signature, {"new": (values, sheet)}, refit=True, covariates="age", **panel)
    assert "Refitted" in said(labelled)
    reversed_ = values.copy()
    reversed_.iloc[0] = 17 - values.iloc[0]
    unlabelled = genesift.predict(signature, {"new": (reversed_, None)})
    assert f"No {signature.outcome.prediction} for '{values.index[0]}'" in said(unlabelled)
    withheld = genesift.predict(signature, {"new": (values, None)}, scaling="cohort")
    few = [{"new": (reversed_[rows], sheet[rows])} for rows in (slice(1), slice(1, 2), slice(3))]
    for result in (labelled, unlabelled, withheld, *(genesift.predict(signature, data) for data in few)):
        assert_own_words(result, kind)
        assert bool(result.plots) == (len(result.predictions) > 1)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_an_inverted_result_is_the_first_thing_said(found, kind):
    ((values, sheet),) = frames(1, (40,)).values()
    values[["G0", "G1", "G2", "G3"]] = 2 * values.iloc[:, :4].mean() - values.iloc[:, :4]
    first = genesift.predict(found[kind].signature, {"new": (values, sheet)}).report()[1]
    assert f"is clearly under {found[kind].signature.outcome.chance:g}" in first.text


def test_one_patient_is_answered_without_matplotlib(found, tmp_path):
    ((values, sheet),) = frames(1, (30,)).values()
    studies.write(tmp_path, {"one": (values[:1], sheet[:1])})
    for kind in OUTCOMES:
        found[kind].save(tmp_path / kind, figures=False)
    code = (
        f"import sys, genesift\nfor kind in {list(OUTCOMES)}:\n"
        "    print(genesift.predict(kind, 'one', out=f'{kind}-one').report()[1].text)\n"
        "assert not {'matplotlib', 'numba', 'sklearn', 'scipy.stats'} & set(sys.modules)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "GENESIFT_FIGURES"}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    risk, trait, call = done.stdout.splitlines()
    assert re.fullmatch(r"s1x0x0 is at (high|low) risk, with a risk score of -?\d\.\d{3}\.", risk)
    assert trait.startswith(f"s1x0x0 has a predicted {TRAIT} of ")
    assert re.fullmatch(r"s1x0x0 is called \S+, with a probability of [01]\.\d+\.", call)


def test_a_genes_hazard_ratio_is_that_of_a_stratified_cox_model(found):
    cohorts, genes = frames(), found["survival"].tables["genes.csv"].set_index("gene")
    standard = pd.concat([(values - values.mean()) / values.std() for values, _ in cohorts.values()])
    sheet = pd.concat([sheet.assign(cohort=name) for name, (_, sheet) in cohorts.items()])
    for gene, row in genes.iterrows():
        fit = PHReg(sheet[TIME], standard[[gene]], sheet["dead"], strata=sheet["cohort"], ties="efron").fit()
        assert row["hazard_ratio"] == pytest.approx(np.exp(fit.params[0]))
        assert row["direction"] == ("up" if fit.params[0] > 0 else "down")


def test_a_genes_correlation_is_spearmans_within_cohorts(found):
    cohorts, effects = frames(), found["trait"].plots["gene_effects"].table.set_index(["gene", "cohort"])
    for gene, row in found["trait"].tables["genes.csv"].set_index("gene").iterrows():
        each = [stats.spearmanr(values[gene], sheet[TRAIT]).statistic for values, sheet in cohorts.values()]
        assert row["correlation"] == pytest.approx(np.average(each, weights=[29, 35, 32]))
        own = effects.loc[gene, "site0"]
        limits = np.tanh(np.arctanh(each[0]) + np.array([0, -1, 1]) * 1.96 * np.sqrt(1.06 / 27))
        assert own[["correlation", "low", "high"]].tolist() == pytest.approx(limits, abs=1e-4)


def test_each_class_has_its_fold_change_and_its_equation():
    ((values, sheet),) = (cohorts := frames(sizes=(45,))).values()
    result = genesift.find(cohorts, classes=LABELS, validate="none", **QUICK)
    genes, equation = result.tables["genes.csv"].set_index("gene"), result.tables["equation.csv"].set_index("term")
    for label in LABELS:
        change = values[sheet["label"] == label].mean() - values[sheet["label"] != label].mean()
        assert genes[f"log2_fold_change_{label}"].tolist() == pytest.approx(change[genes.index].tolist())
    assert genes["direction"].tolist() == [LABELS[2], LABELS[2], LABELS[0], LABELS[0]]
    odds = np.exp(values.assign(**{"(intercept)": 1})[equation.index] @ equation)
    predictions = result.predictions.set_index("sample").loc[values.index]
    for label in LABELS:
        expected = odds[f"coefficient_{label}"] / odds.sum(axis=1)
        assert predictions[f"probability_{label}"].tolist() == pytest.approx(expected.tolist())


def test_the_figures_hold_the_numbers_of_the_summary(found):
    validation, plots = found["classes"].summary["validation"], found["classes"].plots
    areas = plots["roc"].table.groupby(["first", "second"], sort=False)["auc"].first()
    assert areas.to_dict() == pytest.approx(
        {(one["first"], one["second"]): one["auc"] for one in validation["pairwise"]}
    )
    assert plots["contingency"].table["samples"].tolist() == np.ravel(validation["confusion_matrix"]).tolist()

    predictions, curves = found["survival"].predictions, found["survival"].plots["kaplan_meier"]
    axes, below = curves.figure().axes
    at_risk = [
        f"{(predictions['time'][predictions['call'] == group] >= tick).sum()}"
        for group in ("high risk", "low risk")
        for tick in axes.get_xticks()
    ]
    assert [text.get_text() for text in below.texts] == at_risk


def test_a_cohort_that_falls_into_one_risk_group_is_named():
    cohorts = frames()
    cohorts["site1"][0].iloc[:, :4] += [4, 4, -4, -4]
    cautions = genesift.find(cohorts, **OUTCOMES["survival"], **QUICK).run.cautions
    assert any("'site1'" in text and "fell into one risk group" in text for text in cautions)


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0.00"), (0.012345, "0.0123"), (-7.126, "-7.13"), (12345.6, "12,346"), (np.nan, "–")]
)
def test_quantities_of_any_size_keep_three_digits(value, text):
    assert significant(value) == text


def test_many_classes_get_a_matrix_of_roc_curves():
    cohorts = frames(sizes=(60,))
    cohorts["site0"][1]["label"] = pd.qcut(cohorts["site0"][1][TRAIT], 4, labels=list("ABCD"))
    (axes,) = genesift.find(cohorts, classes="A,B,C,D", **QUICK).plot("roc").axes
    assert [[tick.get_text() for tick in ticks] for ticks in (axes.get_yticklabels(), axes.get_xticklabels())] == [
        list("ABC"),
        list("BCD"),
    ]
    assert len(axes.texts) == 6
