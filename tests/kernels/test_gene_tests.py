import numpy as np
from scipy import stats

from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.selection import select_device
from genesift.kernels.gene_tests import gene_tests


def test_matches_scipy_with_missing_values(device, monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.normal(1e6, 1, (31, 57)), random.random(31) < 0.4
    X[random.random(X.shape) < 0.1] = np.nan
    monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 20_000)
    found = gene_tests(X, y, select_device(device))
    expected = stats.ttest_ind(X[y], X[~y], nan_policy="omit")
    np.testing.assert_allclose(found.t, expected.statistic, atol=1e-7)
    np.testing.assert_array_equal(found.degrees, expected.df)
    np.testing.assert_allclose(found.difference, np.nanmean(X[y], 0) - np.nanmean(X[~y], 0), atol=1e-8)


def test_genes_without_a_test_and_without_noise(device):
    nan = np.nan
    columns = [[0.1] * 6, [nan] * 6, [nan] * 3 + [1, 2, 3], [1, nan, nan, 2, nan, nan], [0.1] * 3 + [0.3] * 3]
    found = gene_tests(np.array(columns).T, np.arange(6) < 3, select_device(device))
    assert found.t.tolist() == [0, 0, 0, 0, -np.inf]
    assert found.degrees.tolist() == [0, 0, 0, 0, 4]
