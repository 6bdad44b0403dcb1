import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from genesift.engine.records import Estimate
from genesift.engine.stats.multiplicity import holm, interval_p, verdicts
from genesift.engine.stats.ranks import cliques, critical_difference, mean_ranks, mean_test


def test_holm_matches_statsmodels_and_skips_gaps():
    p = np.random.default_rng(0).random(12).round(2) ** 3
    adjusted = holm(np.insert(p, 4, np.nan))
    assert np.isnan(adjusted[4])
    assert np.delete(adjusted, 4) == pytest.approx(multipletests(p, method="holm")[1])


def test_a_verdict_needs_a_small_p_and_a_large_difference():
    assert interval_p(Estimate(0.1, 0, 0.2)) == pytest.approx(0.05, abs=1e-4)
    assert interval_p(Estimate(0, 0, 0)) == 1
    found = verdicts([0.1, -0.1, 0.1, 0.01, 0.1], [0.01, 0.01, 0.06, 0.01, np.nan])
    assert found == ["better", "worse", "within noise", "within noise", ""]


def test_independent_tasks_get_students_t():
    values = np.random.default_rng(0).normal(0.5, size=7)
    (mean, *interval), p = mean_test(np.append(values, np.nan), np.eye(8))
    expected = stats.ttest_1samp(values, 0)
    assert [mean, *interval, p] == pytest.approx([values.mean(), *expected.confidence_interval(), expected.pvalue])


def test_copies_of_tasks_add_nothing():
    values, copies = np.random.default_rng(0).normal(size=5), np.ones((3, 3))
    once, thrice = mean_test(values, np.eye(5)), mean_test(values.repeat(3), np.kron(np.eye(5), copies))
    assert [*thrice.mean, thrice.p] == pytest.approx([*once.mean, once.p])
    assert np.isnan(mean_test(np.full(3, 0.1), copies).p)


def test_intervals_cover_with_related_tasks():
    related = np.kron(np.eye(4), np.full((3, 3), 0.6)) + 0.4 * np.eye(12)
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(12), related, 1000)
    wrong, naive = (np.mean([mean_test(row, given).p < 0.05 for row in draws]) for given in (related, np.eye(12)))
    assert wrong < 0.06 < 0.15 < naive


def test_mean_ranks_match_scipy_with_ties():
    metrics = np.random.default_rng(0).random((6, 9)).round(1)
    assert mean_ranks(metrics) == pytest.approx(stats.rankdata(-metrics, axis=0).mean(axis=1))


def test_missing_cells_move_no_rank():
    metrics = np.array([[0.9, 0.6, 0.7], [0.8, np.nan, np.nan], [0.7, 0.5, 0.6], [np.nan, 0.4, 0.5]])
    assert mean_ranks(metrics[:3]).tolist() == [1, 2, 3]
    assert mean_ranks(metrics).tolist() == [1, 2.5, 3, 3.5]


def test_the_critical_difference_is_the_range_that_equal_methods_rarely_exceed():
    ranks = np.random.default_rng(0).random((4000, 5, 30)).argsort(axis=1).mean(axis=2)
    assert np.mean(np.ptp(ranks, axis=1) > critical_difference(5, 30)) == pytest.approx(0.05, abs=0.015)
    assert cliques(np.array([1.0, 1.5, 2.4, 2.5, 4.0]), 1.0) == [(0, 1), (1, 3)]
