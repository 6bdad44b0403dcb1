"""Intervals that count the training set and the cohorts. Their coverage is in ``python -m bench intervals``."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special
from sklearn.metrics import brier_score_loss, recall_score

import genesift
from genesift.engine.data.outcome import TwoClasses
from genesift.engine.stats.bootstrap import compare_scores
from genesift.engine.stats.metrics import validate
from tests.engine import studies


def held_out(effects, size=60, seed=0):
    """A cohort for each effect, held out whole."""
    y, cohorts = np.tile([0, 1], size * len(effects) // 2), np.repeat(np.arange(len(effects)), size)
    scores = np.random.default_rng(seed).normal((y - 0.5) * np.array(effects)[cohorts])
    table = pd.DataFrame({"y": y, "score": scores, "called": (scores > 0) * 1, "patient": range(len(y))})
    return table.assign(cohort=cohorts.astype(str), fold=cohorts.astype(str))


def validated(table, prevalence=None):
    return validate(table, TwoClasses(), 0, prevalence)


def width(estimate):
    return estimate.high - estimate.low


def test_cross_validation_widens_every_interval_but_those_of_whole_cohorts():
    table = held_out([1] * 4)
    trained, locked = validated(table, 0.1), validated(table.drop(columns="fold"), 0.1)
    pairs = [(trained.metric, locked.metric), *zip(trained.at_prevalence[1:], locked.at_prevalence[1:], strict=True)]
    for own, fixed in [*pairs, *zip(trained.calls.values(), locked.calls.values(), strict=True)]:
        assert own.value == pytest.approx(fixed.value)
        assert width(own) > 1.3 * width(fixed)
    assert trained.cohorts == locked.cohorts


def test_cohorts_that_differ_widen_the_intervals_and_raise_i_squared():
    alike, differing = (validated(held_out(effects, 200)) for effects in ([1.2] * 6, [0, 0.3, 1, 1.5, 2.5, 3]))
    assert width(differing.metric) > 2.5 * width(alike.metric)
    assert width(differing.calls["sensitivity"]) > 1.5 * width(alike.calls["sensitivity"])
    assert alike.metric_i_squared < 0.5 < 0.9 < differing.metric_i_squared
    low, high = differing.metric_prediction_interval
    assert all(low < cohort.metric.value <= high for cohort in differing.cohorts)


def test_a_prediction_interval_takes_three_cohorts_and_bears_perfect_ones():
    found = validated(held_out([1, 1]))
    assert found.metric_prediction_interval is found.metric_i_squared is None
    perfect = validated(held_out([20] * 3, 20))
    assert perfect.metric_i_squared == 0
    assert 0.5 < perfect.metric_prediction_interval[0] <= perfect.metric.low < perfect.metric.high == 1


def test_five_cases_that_happen_to_agree_do_not_exclude_chance():
    scores = np.concatenate([np.arange(250), [190, 195, 200, 205, 210]])
    table = pd.DataFrame({"y": [0] * 250 + [1] * 5, "score": scores, "fold": np.arange(255) % 5, "patient": range(255)})
    assert validated(table.assign(cohort="a", called=0)).metric.low < 0.5


def test_a_gain_in_one_cohort_of_four_is_no_verdict():
    table = held_out([0.5] * 4, 300)
    table = table.assign(rival=table["score"], score=table["score"] + 3 * table["y"] * (table["cohort"] == "0"))
    verdicts = [
        compare_scores(table, table[["rival", "score"]].to_numpy().T, TwoClasses(), 0, locked=one)[1]
        for one in (True, False)
    ]
    assert [found.verdict for found in verdicts] == ["better", "within noise"]


@pytest.fixture(scope="module")
def merged():
    cohorts = studies.frames(sizes=(40, 36, 44), effect=0.9)
    for _, sheet in cohorts.values():
        sheet.loc[sheet.index[sheet["label"] == "healthy"][::2], "label"] = "sarcoidosis"
    study = studies.study(cohorts, control=["healthy", "sarcoidosis"])
    found = genesift.find(study, strategy="ttest", panels=0, prevalence=0.05)
    return found, genesift.predict(found.signature, study, prevalence=0.05)


@pytest.mark.parametrize("command", [0, 1])
def test_calls_by_cohort_and_by_kind_of_control(merged, command):
    result = merged[command]
    validation, table = result.summary["validation"], result.predictions.query("call != ''")
    for entry, (_, own) in zip(validation["cohorts"], table.groupby("cohort"), strict=True):
        y, called = own["label"] == "disease", own["call"] == "disease"
        expected = [recall_score(y, called), recall_score(~y, ~called)]
        assert [entry["sensitivity"], entry["specificity"]] == pytest.approx(expected)
    cleared = (table["call"] != "disease").groupby(table["label"]).mean().drop("disease").to_dict()
    assert {entry["label"]: entry["specificity"] for entry in validation["control_labels"]} == pytest.approx(cleared)
    assert "case_labels" not in validation
    drawn = result.plots["subgroups"].table.query("part == 'label'")
    assert dict(zip(drawn["group"], drawn["value"], strict=True)) == pytest.approx(cleared)
    forest = result.plots["forest_plot"].table[["low", "high"]].to_numpy().tolist()
    assert forest[3:] == [validation["auc_interval"], validation["auc_prediction_interval"]]
    assert any(
        "prediction interval; heterogeneity between cohorts: I² = " in getattr(block, "text", "")
        for block in result.report()[:6]
    )


@pytest.mark.parametrize("command", [0, 1])
def test_calibration_and_net_benefit(merged, command):
    result = merged[command]
    validation, table = result.summary["validation"], result.predictions.dropna(subset="probability")
    y, logits, found = table["label"] == "disease", special.logit(table["probability"]), validation["calibration"]
    assert found["brier_score"] == pytest.approx(brier_score_loss(y, table["probability"]))
    fit = sm.Logit(y, sm.add_constant(logits)).fit(disp=False, cov_type="HC0")
    assert found["slope"] == pytest.approx(fit.params.iloc[1])
    assert found["intercept"] == pytest.approx(
        sm.Logit(y, np.ones(len(y)), offset=logits).fit(disp=False).params.item()
    )
    if command:
        assert found["slope_interval"] == pytest.approx(fit.conf_int().iloc[1].tolist(), rel=1e-3)
    treated = table["probability_at_prevalence"] >= 0.1
    benefit = 0.05 * treated[y].mean() - 0.95 * treated[~y].mean() / 9
    for curve in (pd.DataFrame(validation["decision_curve"]), result.plots["decision_curve"].table):
        row = curve[np.isclose(curve["threshold"], 0.1)].iloc[0]
        assert [row["probability"], row["treat_all"]] == pytest.approx([benefit, 0.05 - 0.95 / 9])


def test_expected_predictive_values_keep_the_width_of_validation(merged, tmp_path):
    found, _ = merged
    found.save(tmp_path)
    file, new = tmp_path / "signature.json", studies.frames(sizes=(12,))["cohort_1"][0]
    expected = genesift.predict(file, new, prevalence=0.05).summary["expected"]
    for name, value in found.summary["validation"]["at_prevalence"].items():
        assert expected[name] == pytest.approx(value, rel=0.15)
    record = json.loads(file.read_text())
    del record["held_out_cohorts"]
    file.write_text(json.dumps(record))
    assert genesift.predict(file, new, prevalence=0.05).summary["expected"]["ppv"] == pytest.approx(expected["ppv"])
