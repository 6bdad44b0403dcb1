"""What can be checked of the probit kernels' CUDA path without a card."""

import numpy as np
import pytest

from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.probit import chains, lattice, sample, sweep
from genesift.kernels.probit.probit_loocv import probit_loocv
from genesift.kernels.probit.projection import strongest_genes
from tests.kernels import test_without_a_gpu as shared
from tests.kernels.emulation import LaneDevice, RecordingDevice, StrictDevice
from tests.kernels.test_probit_loocv import ROUNDING, simulated

compiler, card = shared.compiler, shared.card


def halves(y):
    """Two patients, each with half of each class."""
    return np.arange(len(y)) // 2 % 2


def assert_same_sweep(X, y, sizes, patients, device):
    found, expected = (probit_loocv(X, y, sizes, patients=patients, device=place) for place in (device, "cpu"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("backwards", [False, True])
class TestManyLanes:
    @pytest.fixture(autouse=True)
    def _few_nodes(self, monkeypatch):
        """Plain Python is slow, so sweeps stop at the second rule, on the CPU as well."""
        rules = lattice.rules()
        monkeypatch.setattr(lattice, "rules", lambda: rules._replace(spacings=rules.spacings[:2]))

    def test_sweep_in_both_spaces(self, backwards):
        X, y = simulated(0, 8, 80)
        device = LaneDevice(3, backwards)
        device.launch_work = 1
        assert_same_sweep(X, y, [1, 5, 11, 75], halves(y), device)
        assert device.launches > 3, "workers must stop and go on"

    def test_sweep_with_a_faint_second_component(self, backwards):
        X, y = simulated(1, 9, 3)
        assert_same_sweep(X * [1, 1e6, 1], y, [3], halves(y), LaneDevice(2, backwards))

    def test_a_whole_warp(self, backwards):
        X, y = simulated(2, 8, 3)
        assert_same_sweep(X, y, [3], halves(y), LaneDevice(32, backwards))

    def test_chains(self, backwards):
        design, device = sample._design(*simulated(0, 7, 2)), LaneDevice(3, backwards)
        found, expected = (sample._run(design, np.uint64(5), range(3), place) for place in (device, CpuDevice()))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
        assert device.launches > 1, "workers must stop and go on"


class TestArraysStayOnTheirDevice:
    @pytest.mark.parametrize("paired", [False, True])
    def test_sweep(self, paired):
        X, y = simulated(0, 13, 40)
        X[:, 0] = np.arange(13) == 4  # Its variance cancels in one fold.
        assert_same_sweep(X, y, [1, 6, 40], np.arange(13) // 3 if paired else None, StrictDevice())

    def test_final_model(self):
        X, y = simulated(0, 13, 40)
        places = StrictDevice(), CpuDevice()
        np.testing.assert_array_equal(*(strongest_genes(X, y, 9, device=place) for place in places))
        draws = [sample.sample_posterior(X[:, :2], y, chain_error=0.01, device=place).draws for place in places]
        np.testing.assert_array_equal(*draws)


@pytest.fixture(scope="module")
def jobs():
    device, (X, y) = RecordingDevice(), simulated(0, 10, 2)
    probit_loocv(X, y, [2], device=device)
    sample._run(sample._design(X, y), np.uint64(0), range(1), device)
    return device.jobs


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
@pytest.mark.parametrize("body", [sweep.run_sweep, chains.run_chains])
def test_kernels_compile_without_spills(compiler, jobs, body, capability):
    ptx = compiler.compile_to_ptx(body, jobs[body], capability)
    assert "shfl.sync" in ptx
    assert "bar.warp.sync" in ptx
    assert shared.spilled_bytes(shared.assemble(ptx, capability)) == {"0"}


def test_launches_fill_the_card_until_the_work_is_done(card):
    device, finished, (X, y) = card.module.CudaDevice(), [], simulated(0, 20, 90)
    device.launch_work = 500_000
    found = probit_loocv(X, y, range(1, 91, 3), device=device, progress=finished.append)
    np.testing.assert_array_equal(found, probit_loocv(X, y, range(1, 91, 3), device="cpu"))
    assert set(card.launches) == {(128, 32, 48)}
    assert len(finished) > 3
    assert sum(finished) == found.size
    draws = [sample.sample_posterior(X[:, :2], y, chain_error=0.01, device=place).draws for place in (device, "cpu")]
    np.testing.assert_array_equal(*draws)
