"""Threshold rules, prevalence and covariates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_curve

import genesift
from genesift import InputError
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.evaluation.added_value import ALONE, TOGETHER
from genesift.engine.stats import bootstrap
from tests.engine import pages, studies

QUICK = {"case": "case", "strategy": "ttest", "size": 5, "panels": 0}


def cohort(random, samples, *, direct=0.0, through_age=0.0, age_effect=1.2, genes=40):
    """Five genes follow the class, age, or both. Cases are older."""
    y = np.arange(samples) % 2
    age = random.normal(age_effect * y)
    X = random.normal(8, 1, (samples, genes))
    X[:, :5] += (direct * y + through_age * age)[:, None]
    ids = pd.Index([f"S{k:04}" for k in range(samples)], name="sample")
    sheet = {"label": np.where(y, "case", "control"), "age": 60 + 8 * age, "sex": random.choice(["F", "M"], samples)}
    return pd.DataFrame(X, ids, [f"G{k:03}" for k in range(genes)]), pd.DataFrame(sheet, ids)


@pytest.mark.parametrize("seed", range(20))
def test_minimums_match_the_roc_curve(seed):
    random = np.random.default_rng(seed)
    y = np.arange(60) % 3 == 0
    scores, least = random.normal(1.5 * y).round(1), random.choice([0.5, 0.8, 0.9, 0.95, 1])
    alarms, found, _ = roc_curve(y, scores, drop_intermediate=False)
    called = scores > ThresholdRule(min_sensitivity=least).choose(scores, y)
    assert called[y].mean() >= least
    assert called[~y].mean() == alarms[found >= least].min()
    called = scores > ThresholdRule(min_specificity=least).choose(scores, y)
    assert (~called[~y]).mean() >= least
    assert called[y].mean() == found[1 - alarms >= least - 1e-12].max()


def test_separated_classes_are_parted_whatever_the_minimum():
    scores, y = np.arange(10.0), np.arange(10) > 4
    for rule in (ThresholdRule(None, 0.6), ThresholdRule(None, None, 0.6), ThresholdRule(None, 0.6, 0.6)):
        assert rule.choose(scores, y) == 4.5


def test_an_unreachable_minimum_says_what_can_be_reached():
    scores, y = np.arange(10.0), np.array([1, 0, 0, 0, 1, 0, 1, 1, 1, 0], bool)
    for rule, message in [
        (ThresholdRule(min_sensitivity=0.9), "sensitivity is at most 0.8"),
        (ThresholdRule(min_specificity=1), "specificity is at most 0.8"),
        (ThresholdRule(None, 0.8, 0.8), "specificity is at most 0.6"),
    ]:
        with pytest.raises(InputError, match=message):
            rule.check_reached(scores, y)
    ThresholdRule(None, 0.8, 0.6).check_reached(scores, y)
    assert (scores > ThresholdRule(min_sensitivity=0.9).choose(scores, y)).all()


def test_find_sets_the_minimum_on_training_samples(tmp_path):
    data = cohort(np.random.default_rng(0), 200, direct=0.7)
    found = genesift.find(data, **QUICK, min_sensitivity=0.95, out=tmp_path)
    assert genesift.read_signature(tmp_path).threshold_rule == "min-sensitivity 0.95"
    assert 0.95 <= genesift.predict(tmp_path, data).summary["validation"]["sensitivity"] <= 0.97
    held_out = found.summary["validation"]["sensitivity"]
    assert (held_out < 0.95) == ("short of the 0.95" in " ".join(found.summary["cautions"]))
    results = genesift.compare(data, **QUICK, min_sensitivity=0.95).results
    assert results["sensitivity"].mean() == pytest.approx(held_out)
    for options, message in [
        ({"min_sensitivity": 95}, "such as 0.9 for 90%"),
        ({"min_specificity": float("nan")}, "must be a proportion"),
        ({"prevalence": 1}, "under 1"),
        ({"min_sensitivity": 0.99, "min_specificity": 0.99}, "cannot be reached"),
        ({"prevalence": 0.1, "validate": "none"}, "needs held-out metrics"),
    ]:
        with pytest.raises(InputError, match=message):
            genesift.find(data, **QUICK | options)


def bayes(sensitivity, specificity, prevalence):
    found, cleared = sensitivity * prevalence, specificity * (1 - prevalence)
    return {"ppv": found / (found + 1 - prevalence - cleared), "npv": cleared / (cleared + prevalence - found)}


def test_predictive_values_follow_bayes_and_reach_unlabelled_samples(tmp_path):
    X, sheet = cohort(np.random.default_rng(0), 120, direct=0.8)
    validation = genesift.find((X, sheet), **QUICK, prevalence=0.02, out=tmp_path).summary["validation"]
    expected = genesift.predict(tmp_path, X[:1], prevalence=0.02).summary["expected"]
    for name, value in bayes(validation["sensitivity"], validation["specificity"], 0.02).items():
        assert validation["at_prevalence"][name] == pytest.approx(value) == expected[name]
        assert expected[f"{name}_interval"] == pytest.approx(validation["at_prevalence"][f"{name}_interval"], abs=0.02)


def test_probabilities_move_with_the_prevalence():
    data = cohort(np.random.default_rng(0), 60, direct=1)
    found = genesift.find(data, **QUICK | {"strategy": "probit"}, prevalence=0.1)
    for table in (found.predictions, genesift.predict(found.signature, data, prevalence=0.1).predictions):
        odds = table["probability"] / (1 - table["probability"]) / 9
        np.testing.assert_allclose(table["probability_at_prevalence"], odds / (1 + odds))


def test_intervals_of_a_locked_signature_cover_the_truth(monkeypatch):
    monkeypatch.setattr(bootstrap, "REPLICATES", 400)
    random = np.random.default_rng(0)
    signature = genesift.find(cohort(random, 200, direct=0.8, genes=5), **QUICK, validate="none").signature
    intercept, weights = signature.equation()
    spread, controls, shift = np.linalg.norm(weights), intercept + 8 * weights.sum(), 0.8 * weights.sum()
    truth = {
        "auc": stats.norm.cdf(shift / spread / np.sqrt(2)),
        "sensitivity": stats.norm.sf(signature.threshold, controls + shift, spread),
        "specificity": stats.norm.cdf(signature.threshold, controls, spread),
    }
    truth |= bayes(truth["sensitivity"], truth["specificity"], 0.1)
    covered = []
    for seed in range(200):
        result = genesift.predict(signature, cohort(random, 100, direct=0.8, genes=5), prevalence=0.1, seed=seed)
        found = result.summary["validation"] | result.summary["validation"]["at_prevalence"]
        covered.append([np.searchsorted(found[f"{name}_interval"], value) == 1 for name, value in truth.items()])
    # Three standard errors of a share of 200.
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 5, abs=0.046)


@pytest.mark.parametrize("cohorts", [1, 3])
def test_a_signature_that_only_tracks_age_adds_nothing(cohorts):
    found = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        data = {f"c{k}": cohort(random, 240 // cohorts, through_age=1.5) for k in range(cohorts)}
        found.append(genesift.find(data, **QUICK, covariates="age,sex").summary["covariates"])
    assert min(one["auc_signature"] for one in found) > 0.7
    assert "better" not in {one["verdict"] for one in found}
    assert np.mean([one["difference"] for one in found]) == pytest.approx(0, abs=0.01)


def test_an_overfitted_signature_does_not_push_out_the_covariates():
    """On 2,000 genes of noise, the training scores all but separate the classes."""
    random = np.random.default_rng(0)
    found = [
        genesift.find(cohort(random, 100, age_effect=2, genes=2000), **QUICK | {"size": 30}, covariates="age")
        for _ in range(4)
    ]
    assert np.mean([one.summary["covariates"]["difference"] for one in found]) == pytest.approx(0, abs=0.02)


def test_independent_information_adds_what_theory_says():
    random = np.random.default_rng(0)
    found = genesift.find(cohort(random, 1000, direct=0.6), **QUICK, covariates=["age"])
    locked = genesift.predict(found.signature, cohort(random, 1000, direct=0.6), covariates="AGE")
    alone, together = stats.norm.cdf(np.sqrt(np.array([1.2**2, 1.2**2 + 5 * 0.6**2]) / 2))
    for result in (found, locked):
        added = result.summary["covariates"]
        assert [added["auc_covariates"], added["auc_together"]] == pytest.approx([alone, together], abs=0.035)
        assert added["difference_interval"][0] < together - alone < added["difference_interval"][1]
        assert added["verdict"] == "better"
        assert result.predictions[[ALONE, TOGETHER]].notna().all(axis=None)


@pytest.mark.parametrize("cohorts", [3, 7])
def test_held_out_labels_touch_no_score(cohorts):
    random = np.random.default_rng(0)
    data = {f"c{k}": cohort(random, 30, direct=0.8) for k in range(cohorts)}
    X, sheet = data["c1"]
    shuffled = data | {"c1": (X, sheet.assign(label=random.permutation(sheet["label"])))}
    first, second = (genesift.find(one, **QUICK, covariates="age").predictions for one in (data, shuffled))
    pd.testing.assert_frame_equal(*(one.query("cohort == 'c1'")[[ALONE, TOGETHER]] for one in (first, second)))


def test_a_covariate_that_tells_cohorts_apart_is_worth_nothing():
    random, data = np.random.default_rng(0), {}
    for k, kept in enumerate((0.2, 0.5, 1)):
        X, sheet = cohort(random, 200, direct=0.8, age_effect=0)
        rows = (sheet["label"] == "control") | (random.random(200) < kept)
        data[f"c{k}"] = X[rows], sheet[rows].assign(age=sheet["age"] + 30 * k)
    added = genesift.find(data, **QUICK, covariates="age", scaling="reference").summary["covariates"]
    assert added["auc_covariates"] == pytest.approx(0.5, abs=0.08)
    assert added["auc_together"] == pytest.approx(added["auc_signature"], abs=0.01)


def test_cohorts_of_one_class_teach_the_covariates_nothing():
    random = np.random.default_rng(0)
    signature = genesift.find(cohort(random, 100, direct=1), **QUICK, validate="none").signature
    data = {name: cohort(random, 120, direct=1) for name in ("both", "case", "control")}
    data |= {name: tuple(part[data[name][1]["label"] == name] for part in data[name]) for name in ("case", "control")}
    alone, beside = (
        genesift.predict(signature, one, covariates="age").summary["covariates"] for one in (data["both"], data)
    )
    assert [beside[name] for name in ("samples", "auc_covariates")] == [120, alone["auc_covariates"]]


def test_gaps_and_single_levels_in_covariates():
    X, sheet = cohort(np.random.default_rng(0), 80, direct=1)
    sheet = sheet.assign(age=sheet["age"].mask(np.arange(80) < 7), site="one", late=sheet["age"][1::2])
    found = genesift.find((X, sheet), **QUICK, covariates="age,sex")
    assert (found.summary["covariates"]["samples"], found.summary["validation"]["samples"]) == (73, 80)
    assert "'age' is missing for 7" in " ".join(found.summary["notes"])
    for covariates, message in [("site", "single level"), ("agee", "Did you mean 'age'"), ("late", "but there are 0")]:
        with pytest.raises(InputError, match=message):
            genesift.find((X, sheet), **QUICK, covariates=covariates)


def test_the_t_test_panel_has_each_folds_size():
    found = studies.find(size=4)
    rival = genesift.find(studies.study(), strategy="ttest", size=4, panels=0)
    assert set(found.tables["fold_genes.csv"].query("panel == 'majority'").groupby("fold").size()) == {4}
    assert found.summary["ttest_panel"]["auc"] == pytest.approx(rival.auc)
    assert found.summary["ttest_panel"]["difference"] == pytest.approx(found.auc - rival.auc)


def test_the_command_of_a_report_repeats_every_clinical_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    training, new, known = studies.write(tmp_path, {name: cohort(random, 60, direct=1) for name in "abc"})
    (tmp_path / "panel.txt").write_text("G000\nG001\nG002\nG003")
    shared = {"case": "case", "exclude": "G002", "require": ["G007"], "min_sensitivity": 0.9, "scaling": "reference"}
    clinic = {"prevalence": 0.05, "covariates": "age,sex"}
    genesift.find(training, panel="panel.txt", model="logistic", panels=0, out="find", **shared, **clinic)
    genesift.predict("find", new, reference=known, out="predict", **clinic)
    genesift.compare(training, strategy="mrmr", panel=["panel.txt", "G004,G005"], out="compare", **shared)
    for name in ("find", "predict", "compare"):
        pages.assert_repeats(tmp_path / name, ["seconds"])
