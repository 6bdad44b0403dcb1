"""Every kernel on a card beside the CPU, in short launches. This is the part of the GPU tests that CI simulates."""

import copy
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import genesift
from genesift import descend, pc1_t, probit_loocv
from genesift.kernels.devices.checks import EVERY_CHECK
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.selection import select_device
from genesift.kernels.forest import grower
from genesift.kernels.pc1 import pc1_t as subsets
from genesift.kernels.probit import sample
from tests import datasets
from tests.kernels import test_descend, test_forest
from tests.kernels.test_probit_loocv import ROUNDING, simulated
from tests.ptxsim.cubin import resources

pytestmark = pytest.mark.gpu
KERNELS = Path(__file__).parents[2] / "kernels"
_LAUNCHED = re.compile(r"\.run\(\s*(?:\w+\.)?(\w+),")
MAX_STACK_BYTES = 256
"""ptxas spills a few registers where that lets more warps be resident."""


def bodies():
    """The name of each function that is launched, in a group with the other tests of its folder's kernels."""
    found = {
        name: path.parent.name for path in KERNELS.rglob("*.py") for name in _LAUNCHED.findall(path.read_text("utf-8"))
    }
    return [pytest.param(name, marks=pytest.mark.xdist_group(folder)) for name, folder in sorted(found.items())]


def watched(device, launch_work):
    """A copy that notes the body of each launch, and hands each kernel its scalars as NumPy's."""
    device = copy.copy(device)

    def run(body, job, workers, progress=None):
        def count(finished):
            device.launched.append(body.__name__)
            if progress:
                progress(finished)

        scalars = {name: np.asarray(value)[()] for name, value in job._asdict().items() if np.isscalar(value)}
        type(device).run(device, body, job._replace(**scalars), workers, count)

    device.run, device.launched, device.launch_work = run, [], launch_work
    return device


@pytest.fixture
def card():
    return watched(select_device("cuda"), launch_work=15_000)


def assert_same_descents(X, y, device):
    expected, found = (descend(X, y, branches=np.int64(2), device=place) for place in ("cpu", device))
    np.testing.assert_array_equal(found.removed, expected.removed)
    np.testing.assert_allclose(found.t, expected.t, rtol=1e-9)


def assert_same_sweep(X, y, sizes, patients, device):
    found, expected = (probit_loocv(X, y, sizes, patients=patients, device=place) for place in (device, "cpu"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)


@cache
def _on_the_cpu(check):
    device = watched(CpuDevice(), CpuDevice.launch_work)
    return check.results(device), device.launched


@pytest.mark.parametrize("body", bodies())
def test_every_kernel_has_a_check_and_passes_it(body, card):
    check = next((check for check in EVERY_CHECK if body in _on_the_cpu(check)[1]), None)
    assert check, f"no check in devices/checks.py runs {body}"
    card.launch_work = 200_000
    for found, expected in zip(check.results(card), _on_the_cpu(check)[0], strict=True):
        np.testing.assert_allclose(found, expected, rtol=check.tolerance, atol=check.tolerance)
    assert body in card.launched
    # Only the simulator keeps its runs, which are for sm_90.
    for run in getattr(card, "runs", ()):
        assert max(run.used.stack_bytes, resources(run.code, (8, 0)).stack_bytes) <= MAX_STACK_BYTES


@pytest.mark.xdist_group("forest")
class TestForests:
    @pytest.mark.parametrize("decimals", [3, 0])
    def test_trees_stop_and_go_on(self, decimals, card):
        X, y = datasets.copd_like(0, 18, 4)
        test_forest.assert_same_forests((2 * X).round(decimals), y, card, trees=4)
        assert len(card.launched) > 3

    @pytest.mark.parametrize("kind", test_forest.KINDS)
    def test_rows_stay_within_their_arrays(self, kind, card, monkeypatch):
        """No padding between the workers hides an index that is too large."""
        monkeypatch.setattr(grower, "_PAGE_BYTES", 0)
        X, y = test_forest.awkward(kind, 0)
        test_forest.assert_same_forests(X[-15:], y[-15:] if kind != "one case" else np.arange(15) == 14, card, trees=3)

    def test_samples_that_need_wider_keys(self, card):
        card.launch_work = type(card).launch_work
        test_forest.assert_same_forests(*datasets.copd_like(0, 3000, 2), card, trees=1)
        assert all(run.used.stack_bytes <= MAX_STACK_BYTES for run in getattr(card, "runs", ()))


@pytest.mark.xdist_group("probit")
class TestProbit:
    def test_sweep_in_both_spaces(self, card):
        (X, y), card.launch_work = simulated(0, 8, 80), 1
        assert_same_sweep(X, y, [1, 5, 11, 75], np.arange(8) // 2 % 2, card)
        assert len(card.launched) > 3, "workers must stop and go on"

    def test_sweep_with_a_faint_second_component(self, card):
        X, y = simulated(1, 9, 3)
        assert_same_sweep(X * [1, 1e6, 1], y, [3], np.arange(9) // 2 % 2, card)

    def test_chains(self, card):
        design = sample._design(*simulated(0, 7, 2))
        found, expected = (sample._run(design, np.uint64(5), range(3), place) for place in (card, CpuDevice()))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
        assert len(card.launched) > 1, "workers must stop and go on"


@pytest.mark.xdist_group("pc1")
class TestPc1:
    def test_descents(self, space, card):
        assert_same_descents(*datasets.copd_like(0, 40, 90), card)
        assert len(card.launched) > 3, "descents must stop and go on"

    def test_descents_with_rebuilds_and_solves(self, space, card):
        assert_same_descents(*test_descend.awkward("one giant gene", np.random.default_rng(3)), card)

    @pytest.mark.parametrize("whole_matrix", [False, True])
    def test_subsets(self, whole_matrix, card, monkeypatch):
        X, y = datasets.copd_like(0, 13, 70)
        masks = np.array([np.random.default_rng(size).permutation(70) < size for size in (0, 1, 16, 9, 40)])
        expected = pc1_t(X, y, masks, device="cpu")
        monkeypatch.setattr(subsets, "MAX_MATRIX_GENES", 100 if whole_matrix else 0)
        monkeypatch.setattr(subsets, "MAX_OWN_WIDTH", {True: 16, False: 16})
        np.testing.assert_allclose(pc1_t(X, y, masks, device=card), expected, rtol=1e-9)


def test_find_on_real_cohorts_gives_the_cpus_genes(data):
    options = {"case": "primary", "runs": 2, "branches": 2, "panels": 20, "permutations": 0, "progress": False}
    found, expected = (genesift.find(data / "prostate", device=name, **options) for name in ("cuda", "cpu"))
    assert found.summary["device"].startswith("CUDA")
    assert found.genes == expected.genes
    assert found.tables["fold_genes.csv"].equals(expected.tables["fold_genes.csv"])
    assert found.auc == pytest.approx(expected.auc)
