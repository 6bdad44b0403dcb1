import numpy as np
import pytest
from scipy import stats

from genesift import pc1_t
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.pc1.panels import pc1_scores
from tests import datasets
from tests.kernels.test_descend import KINDS, awkward
from tests.reference import pc1 as reference


def random_masks(random, genes, sizes):
    return np.array([random.permutation(genes) < size for size in sizes])


def assert_literal(X, y, masks, device, checked=slice(None)):
    expected = [reference.pc1_t(X[:, mask], y) for mask in masks[checked]]
    np.testing.assert_allclose(pc1_t(X, y, masks, device=device)[checked], expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("genes", "sizes"),
    [
        pytest.param(130, [1, 2, 7, 8, 9, 63, 64, 65, 129, 130] * 3, id="copied from the whole matrix"),
        pytest.param(600, [3, 512, 513, 600], id="too large to copy"),
        pytest.param(5000, [1, 10, 64, 65, 700], id="no whole matrix"),
    ],
)
def test_matches_an_svd_and_a_t_test(genes, sizes, device):
    X, y = datasets.copd_like(1, 57, genes)
    assert_literal(X, y, random_masks(np.random.default_rng(0), genes, sizes), device)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_data(kind, device):
    for seed in range(5):
        random = np.random.default_rng(seed)
        X, y = awkward(kind, random)
        assert_literal(X, y, random_masks(random, X.shape[1], random.integers(1, X.shape[1], 12)), device)


def test_numeric_target(device):
    (X, y), random = datasets.copd_like(1, 57, 40), np.random.default_rng(0)
    target, masks = random.normal(40 + 2 * y), random_masks(random, 40, [1, 5, 40])
    assert_literal(X, target, masks, device)
    scores = pc1_scores(X, target, X, np.flatnonzero(masks[1])[None], CpuDevice())[0]
    line = stats.linregress(scores, target)
    assert line.slope / line.stderr == pytest.approx(reference.pc1_t(X[:, masks[1]], target))


def test_noise_needs_restarts(device):
    """The top of a flat spectrum takes more Lanczos steps than the basis holds."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(np.column_stack([np.ones(400), random.normal(size=(400, 300))]))[0][:, 1:]
    X = axes * np.sqrt(np.linspace(0.01, 1, 300))
    assert_literal(X, np.arange(400) % 2, np.ones((1, 300), bool), device)


def test_near_ties_on_real_data(data, device):
    X, y = datasets.copd_mirna(data)
    assert_literal(X, y, random_masks(np.random.default_rng(1), 436, range(5, 436, 10)), device)


def test_large_batch(device, monkeypatch):
    X, y = datasets.copd_like(3, 40, 70)
    masks = np.random.default_rng(0).random((50_001, 70)) < 0.3
    monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 300_000)
    assert_literal(X, y, masks, device, checked=slice(None, None, 2500))


def test_subsets_without_variance_get_zero(device):
    X, y = datasets.copd_like(0, 20, 3)
    X[:, 0] = 0.1
    assert pc1_t(X, y, [[False] * 3, [True, False, False]], device=device).tolist() == [0, 0]
    assert pc1_t(X, y, np.zeros((0, 3), bool), device=device).shape == (0,)


def test_perfect_separation_is_huge_and_not_nan(device):
    y = np.arange(10) % 2
    assert pc1_t(y[:, None], y, [[True]], device=device)[0] > 1e6


@pytest.mark.parametrize(("masks", "message"), [([[0, 1, 2]], "boolean"), ([True] * 3, "2 dimensions")])
def test_bad_masks(masks, message):
    with pytest.raises(ValueError, match=message):
        pc1_t(*datasets.copd_like(0, 20, 3), masks)
