"""Array code never mixes the host's arrays with a device's, and makes only the array API's calls."""

import numpy as np
import pytest

from genesift import pc1_t
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.gene_tests import gene_tests
from genesift.kernels.probit import sample
from genesift.kernels.probit.projection import strongest_genes
from tests import datasets
from tests.kernels.emulation import StrictDevice
from tests.kernels.test_on_a_card import assert_same_descents, assert_same_sweep
from tests.kernels.test_probit_loocv import simulated


def test_descents(space):
    assert_same_descents(*datasets.copd_like(0, 21, 30), StrictDevice())


@pytest.mark.parametrize("count", [1, 200])
def test_subsets(count):
    X, y = datasets.copd_like(0, 21, 30)
    masks = np.random.default_rng(0).random((count, 30)) < 0.3
    np.testing.assert_allclose(pc1_t(X, y, masks, device=StrictDevice()), pc1_t(X, y, masks, device="cpu"))


def test_gene_tests():
    X, y = datasets.copd_like(0, 21, 30)
    np.testing.assert_allclose(gene_tests(X, y == 1, StrictDevice()), gene_tests(X, y == 1, CpuDevice()))


@pytest.mark.parametrize("paired", [False, True])
def test_sweep(paired):
    X, y = simulated(0, 13, 40)
    X[:, 0] = np.arange(13) == 4  # Its variance cancels in one fold.
    assert_same_sweep(X, y, [1, 6, 40], np.arange(13) // 3 if paired else None, StrictDevice())


def test_final_model():
    X, y = simulated(0, 13, 40)
    places = StrictDevice(), CpuDevice()
    np.testing.assert_array_equal(*(strongest_genes(X, y, 9, device=place) for place in places))
    draws = [sample.sample_posterior(X[:, :2], y, chain_error=0.01, device=place).draws for place in places]
    np.testing.assert_array_equal(*draws)
