import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from genesift.engine.data.outcome import TwoClasses
from genesift.engine.data.splits import PatientFolds
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.records import as_record
from genesift.engine.stats import bootstrap
from genesift.engine.stats.metrics import validate
from genesift.kernels.auc import row_aucs


def recorded(predictions, seed):
    return as_record(validate(predictions, TwoClasses(), seed))


def table(y, scores, **columns):
    called = (np.asarray(scores) > 0.5).astype(int)
    return pd.DataFrame({"y": y, "score": scores, "called": called, "cohort": "a", "patient": range(len(y))} | columns)


def test_figures_match_scikit_learn():
    random = np.random.default_rng(0)
    y, cohort = random.integers(0, 2, 150), np.repeat(["a", "b", "c"], 50)
    y[100:] = 0
    given = table(y, random.normal(y).round(1), cohort=cohort)
    found, called = recorded(given, 0), given["called"]
    each = [metrics.roc_auc_score(y[cohort == name], given["score"][cohort == name]) for name in "ab"]
    assert [entry["auc"] for entry in found["cohorts"]] == [*map(pytest.approx, each), None]
    expected = {
        "auc": np.mean(each),
        "sensitivity": metrics.recall_score(y, called),
        "specificity": metrics.recall_score(y, called, pos_label=0),
        "ppv": metrics.precision_score(y, called),
        "npv": metrics.precision_score(y, called, pos_label=0),
        "accuracy": metrics.accuracy_score(y, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, called),
        "f_score": metrics.f1_score(y, called),
        "mcc": metrics.matthews_corrcoef(y, called),
    }
    for name, value in expected.items():
        assert found[name] == pytest.approx(value)
        assert found[f"{name}_interval"][0] < value < found[f"{name}_interval"][1]
    assert found["larger_class_guess"]["accuracy"] == pytest.approx(1 - y.mean())


def test_intervals_of_fixed_scores_cover_the_truth(monkeypatch):
    monkeypatch.setattr(bootstrap, "REPLICATES", 400)
    random, y = np.random.default_rng(1), np.arange(60) % 2
    truth = {"auc": stats.norm.cdf(1 / np.sqrt(2)), "sensitivity": stats.norm.cdf(0.5)}
    found = [recorded(table(y, random.normal(y)), seed) for seed in range(300)]
    for name, value in truth.items():
        assert 0.91 <= np.mean([f[f"{name}_interval"][0] <= value <= f[f"{name}_interval"][1] for f in found]) <= 0.99


def test_the_bootstrap_within_folds_covers_the_truth_of_fixed_scores(monkeypatch):
    monkeypatch.setattr(bootstrap, "REPLICATES", 400)
    random, y = np.random.default_rng(1), np.arange(60) % 2
    tables = [table(y, random.normal(y), fold=np.arange(60) % 5) for _ in range(300)]
    aucs = [
        bootstrap.compare_scores(one, [one["score"].to_numpy()], TwoClasses(), k, locked=True)[0][0]
        for k, one in enumerate(tables)
    ]
    assert 0.91 <= np.mean([auc.low <= stats.norm.cdf(1 / np.sqrt(2)) <= auc.high for auc in aucs]) <= 0.99


def test_copies_of_a_patient_add_no_certainty():
    y = np.arange(40) % 2
    once = table(y, np.random.default_rng(0).normal(y))
    copies = pd.concat([once] * 4)
    assert recorded(copies, 0)["auc_interval"] == pytest.approx(recorded(once, 0)["auc_interval"])
    assert np.ptp(recorded(copies.assign(patient=range(160)), 0)["auc_interval"]) < 0.6 * np.ptp(
        recorded(once, 0)["auc_interval"]
    )


def test_a_perfect_small_sample_claims_no_certainty():
    found = recorded(table([0] * 5 + [1] * 5, np.linspace(0, 1, 10)), 0)
    assert found["auc"] == found["sensitivity"] == 1
    assert found["auc_interval"][0] < 0.8
    assert found["sensitivity_interval"][0] < 0.8


@pytest.mark.parametrize("seed", range(10))
def test_thresholds_are_the_best_of_all_cuts(seed):
    random = np.random.default_rng(seed)
    y = random.random(40) < 0.4
    scores = random.normal(y).round(1)
    for rule, merit in (("youden", metrics.balanced_accuracy_score), ("f-score", metrics.f1_score)):
        threshold = ThresholdRule(rule).choose(scores, y)
        assert threshold not in scores
        assert merit(y, scores > threshold) == pytest.approx(
            max(merit(y, scores > cut) for cut in np.unique(scores)[:-1])
        )


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_patients_together_and_spread_each_stratum(seed):
    random = np.random.default_rng(seed)
    samples = pd.DataFrame(
        {"cohort": np.repeat(["a", "b"], 60), "y": random.integers(0, 2, 120), "patient": range(120)}
    )
    counts = pd.crosstab([samples["cohort"], samples["y"]], PatientFolds(samples, TwoClasses()).deal(5, seed))
    assert (counts.max(axis=1) - counts.min(axis=1)).max() <= 1
    samples["patient"] = random.integers(0, 30, 120)
    samples["fold"] = PatientFolds(samples, TwoClasses()).deal(5, seed)
    assert samples.groupby(["cohort", "patient"])["fold"].nunique().max() == 1
    assert samples.groupby("fold")["y"].nunique().tolist() == [2] * 5


def test_three_cases_do_not_exclude_chance():
    rows = [(cohort, f"p{k}", int(k == 0), 13.5 if k == 0 else k) for cohort in "abc" for k in range(21)]
    table = pd.DataFrame(rows, columns=["cohort", "patient", "y", "score"]).assign(called=0)
    low, high = recorded(table, 0)["auc_interval"]
    assert low < 0.3 < 0.9 < high


def test_rows_of_aucs_keep_ties_signs_and_tiny_scores():
    random = np.random.default_rng(0)
    scores, y = random.choice([-2.5, -1e-200, -0.0, 0.0, 1e-200, 2e-200, 0.1, 3.0], (50, 31)), random.random(31) < 0.4
    pairs = np.sign(scores[:, y, None] - scores[:, None, ~y])
    np.testing.assert_allclose(row_aucs(scores, y), (pairs.mean(axis=(1, 2)) + 1) / 2)
