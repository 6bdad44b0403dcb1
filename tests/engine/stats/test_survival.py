import numpy as np
import pytest
from numpy.testing import assert_allclose

from genesift.engine.stats import survival
from tests.kernels.test_survival import R, arrays
from tests.reference.survival import DESIGNS, HORIZON


@pytest.mark.parametrize("design", DESIGNS)
class TestAgainstR:
    def test_kaplan_meier(self, design):
        curve, expected = survival.kaplan_meier(*arrays(design)[1:3]), R[design]
        for name, values in expected["curve"].items():
            assert_allclose(getattr(curve, name), np.array(values, float), 1e-8, err_msg=name)
        assert_allclose(curve.median, np.array(expected["median"], float))
        assert_allclose([*curve.survival_at(HORIZON), *curve.at_risk_at([HORIZON])], expected["at_horizon"], 1e-8)

    @pytest.mark.parametrize("name", ["log_rank", "stratified_log_rank"])
    def test_log_rank(self, design, name):
        table, time, event, cohorts = arrays(design)
        found = survival.log_rank(time, event, table["third"].to_numpy(), None if name == "log_rank" else cohorts)
        assert_allclose(found.chi_squared, R[design][name]["chi_squared"], 1e-8)
        assert_allclose(found.expected, R[design][name]["expected"], 1e-8)
        assert (found.df, found.p) == (2, pytest.approx(np.exp(-found.chi_squared / 2)))

    def test_hazard_ratios(self, design):
        (table, time, event, cohorts), expected = arrays(design), R[design]
        scores, sexes = table["G0"].to_numpy(), (table["sex"] == "male").to_numpy(int)
        each = [survival.hazard_ratio(scores[cohorts == k], time[cohorts == k], event[cohorts == k]) for k in range(3)]
        assert_allclose([one[1:] for one in each], expected["cohorts"], 1e-3)
        adjusted = survival.hazard_ratio(scores, time, event, sexes, table[["age"]].to_numpy())
        assert_allclose(adjusted[1:], expected["adjusted_ratio"], 1e-3)
        pooled = survival.pooled_hazard_ratio(each)
        wider = np.maximum(expected["dersimonian_laird"], expected["hartung_knapp"])
        wider[1] = min(expected["dersimonian_laird"][1], expected["hartung_knapp"][1])
        assert_allclose([*np.log(pooled.hazard_ratio), *pooled[1:4]], wider, 1e-3)

    def test_auc_at_a_horizon(self, design):
        table, time, event, _ = arrays(design)
        scores, weights = table["G2"].to_numpy(), np.array([np.ones(len(time)), table["weight"]])
        found = np.divide(*survival.horizon_pairs(scores, time, event, HORIZON, weights))
        assert_allclose(found, [R[design]["horizon_auc"], R[design]["weighted_horizon_auc"]], 1e-8)
        assert survival.horizon_auc(scores, time, event, HORIZON) == pytest.approx(found[0])


def test_a_curve_that_rests_at_a_half_has_the_middle_as_its_median():
    time = np.arange(1.0, 5)
    assert survival.kaplan_meier(time, time > 0).median.value == 2.5
    assert survival.kaplan_meier(time, time < 3).median.value == 3
    assert not survival.kaplan_meier(time, time < 2).median.defined
    assert not survival.kaplan_meier(time, time < 2).survival_at(5).defined


def test_what_cannot_be_estimated_is_nan():
    time, scores = np.arange(1.0, 9), np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
    for own, event in ((scores, time < 0), (0 * scores, time > 0), (-time, time > 0)):
        assert not survival.hazard_ratio(own, time, event).hazard_ratio.defined
    assert not survival.pooled_hazard_ratio([survival.HazardRatio()]).hazard_ratio.defined
    one = survival.hazard_ratio(scores, time, time > 0)
    assert_allclose(survival.pooled_hazard_ratio([one, survival.HazardRatio()]).hazard_ratio, one.hazard_ratio)
    assert np.isnan([survival.horizon_auc(scores, time, time > 0, horizon) for horizon in (0.5, 8)]).all()
    assert np.isnan(survival.log_rank(time, time > 0, np.zeros(8, int)).p)


def test_a_patient_counts_once_by_their_first_samples():
    values, time = np.array([1.0, 3, 100, 7]), np.array([10.0, 10, 4, 2])
    found = survival.per_patient(values, time, time > 3, np.array([5, 5, 5, 9]))
    assert (found.values.tolist(), found.time.tolist(), found.event.tolist()) == ([2, 7], [10, 2], [True, False])
