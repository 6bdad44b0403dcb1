import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.selection import select_device
from genesift.kernels.survival import concordance as pairs
from genesift.kernels.survival.cox import fit_cox
from genesift.kernels.survival.gene_tests import cox_tests
from genesift.kernels.survival.risk_sets import martingale_residuals
from tests.kernels.emulation import StrictDevice
from tests.reference.survival import DESIGNS, GENES, STORED, followed, looped_cox, pair_by_pair

R = json.loads(STORED.read_text())


def arrays(design):
    table = followed(design)
    return table, table["time"].to_numpy(), table["event"].to_numpy(bool), pd.factorize(table["cohort"])[0]


def clinical(table):
    return np.column_stack([table["age"], table["sex"] == "male"])


@pytest.mark.parametrize("design", DESIGNS)
class TestAgainstR:
    def test_concordance(self, design):
        table, time, event, _ = arrays(design)
        scores = table["G2"].to_numpy()
        assert_allclose(pairs.concordance(scores, time, event), R[design]["concordance"], 1e-9)
        assert pairs.comparable_pairs(time, event) == R[design]["comparable"]
        weighted = np.divide(*pairs.concordant_pairs(scores, time, event, table["weight"].to_numpy(float)[None]))
        assert_allclose(weighted, R[design]["weighted_concordance"], 1e-9)

    def test_martingale_residuals(self, design):
        assert_allclose(martingale_residuals(*arrays(design)[1:3])[:20], R[design]["martingale"], 1e-8)

    def test_cox(self, design):
        table, *outcome = arrays(design)
        fits, expected = fit_cox(table[["G0", "G3", "age"]].to_numpy()[None], *outcome), R[design]["cox"]
        assert_allclose(fits.coefficients[0], expected["coefficients"], 1e-7)
        assert_allclose(fits.standard_errors[0], expected["se"], 1e-4)
        assert_allclose(fits.log_likelihood, expected["loglik"], 1e-9)
        ridged = fit_cox(table[["G0", "G1", "age"]].to_numpy()[None], *outcome, ridge=7)
        assert_allclose(ridged.coefficients[0], R[design]["ridge"], 1e-7)

    @pytest.mark.parametrize("model", ["genes", "adjusted_genes"])
    def test_each_gene(self, design, model, device):
        (table, time, event, cohorts), expected = arrays(design), R[design][model]
        covariates = None if model == "genes" else clinical(table)
        found = cox_tests(table[GENES].to_numpy(), time, event, select_device(device), cohorts, covariates)
        assert_allclose(found.coefficient, expected["coefficient"], atol=1e-8)
        assert_allclose(found.standard_error, expected["se"], 1e-4)
        assert_allclose(special.chdtrc(1, found.chi_squared), expected["p"], 1e-5)


@pytest.mark.parametrize("samples", [7, 31, 200])
@pytest.mark.parametrize("distinct_times", [1, 4, 1000])
def test_halving_the_timeline_counts_each_pair_once(samples, distinct_times, monkeypatch):
    monkeypatch.setattr(pairs, "_LARGEST_PART", 8)
    random = np.random.default_rng(samples)
    time, event = random.integers(0, distinct_times, samples) * 1.0, np.arange(samples) % 3 == 0
    scores, weights = random.normal(size=(3, samples)).round(1), random.poisson(1, (4, samples)) * 1.0
    assert_allclose(
        pairs.concordant_pairs(scores[0], time, event, weights), pair_by_pair(scores[0], time, event, weights)
    )
    expected = [np.divide(*pair_by_pair(row, time, event, np.ones((1, samples))))[0] for row in scores]
    assert_allclose(pairs.row_concordances(scores, time, event), expected)


def test_rounding_does_not_break_a_tie_and_no_event_gives_no_concordance():
    scores, time = np.array([0.1 + 0.2, 0.3]), np.array([1.0, 2.0])
    assert pairs.concordance(scores, time, time > 0) == pairs.row_concordances(scores[None], time, time > 0) == 0.5
    assert np.isnan(
        [pairs.concordance(scores, time, time < 0), *pairs.row_concordances(scores[None], time, time < 0)]
    ).all()


def test_terms_without_an_estimate_leave_the_others_theirs():
    table, time, event, cohorts = arrays("tied")
    gene, age = table["G0"].to_numpy(), table["age"].to_numpy()
    eventless = (~event & (np.arange(len(time)) % 4 == 0)) * 1.0
    designs = np.array([[gene, 0.1 * cohorts, age], [gene, age, 2 * age], [gene, eventless, age]]).mT
    fits = fit_cox(designs, time, event, cohorts)
    assert fits.estimable.tolist() == [[True, False, True], [True, False, False], [True, False, True]]
    assert (fits.coefficients[0, 1], fits.standard_errors[0, 1]) == (0, np.inf)
    assert -100 < fits.coefficients[2, 1] < -10
    plain = np.array([[gene, age], [gene, np.where(eventless, np.nan, age)]]).mT
    assert_allclose(fits.coefficients[:, 0], fit_cox(plain, time, event, cohorts).coefficients[[0, 0, 1], 0], 1e-6)


def test_genes_without_a_test(device):
    time, event = np.arange(1.0, 41), np.arange(40) % 4 > 0
    columns = [np.full(40, 0.1), np.full(40, np.nan), np.where(event, np.nan, time), -time, -(time**6), time % 7 + 1e6]
    found = cox_tests(np.array(columns).T, time, event, select_device(device))
    assert np.isnan(found[:3]).all(axis=0).tolist() == [True] * 5 + [False]
    assert found.varies.tolist() == [False, False, True, True, True, True]
    assert np.isnan(cox_tests(np.array(columns).T, time, event & False, select_device(device)).coefficient).all()


def test_each_stratum_may_have_covariates_of_its_own():
    table, time, event, cohorts = arrays("tied")
    X, own = table[GENES[:4]].to_numpy(), table[["age"]].to_numpy() * (cohorts[:, None] == [0, 2])
    found = cox_tests(X, time, event, CpuDevice(), cohorts, own)
    assert_allclose(np.transpose(found[:2]), looped_cox(X, time, event, cohorts, own), 1e-4)


def test_skewed_genes_match_statsmodels_on_any_device_and_in_any_blocks(monkeypatch):
    (table, time, event, cohorts), random = arrays("tied"), np.random.default_rng(0)
    X = np.exp(2 * random.normal(size=(len(time), 12)) - time[:, None] / 10)
    X[:, :5][random.random((len(time), 5)) < 0.1] = np.nan
    found = cox_tests(X, time, event, CpuDevice(), cohorts, clinical(table))
    assert_allclose(np.transpose(found[:2]), looped_cox(X, time, event, cohorts, clinical(table)), 1e-4)
    monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 200_000)
    assert_allclose(cox_tests(X, time, event, StrictDevice(), cohorts, clinical(table)), found, 1e-8)
    assert_allclose(cox_tests(X, time, event, StrictDevice()), cox_tests(X, time, event, CpuDevice()), 1e-8)
