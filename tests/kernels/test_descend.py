"""A descent takes the literal one's path, candidate for candidate."""

import numpy as np
import pytest
from scipy import linalg

from genesift import descend
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.pc1.descend import descend_all
from genesift.kernels.pc1.layout import Problem
from genesift.kernels.pc1.tabled import is_worth_a_table
from genesift.kernels.pc1.worker import SPENT
from tests import datasets
from tests.reference import pc1 as reference

_LITERAL = {}


def assert_literal_path(X, y, device, branches=1, seed=0, required=()):
    mask = np.isin(np.arange(X.shape[1]), required) if required else None
    found = descend(X, y, branches=branches, seed=seed, required=mask, device=device)
    for branch in range(branches):
        key = X.tobytes(), y.tobytes(), seed, branch, required
        if key not in _LITERAL:
            _LITERAL[key] = reference.descend(X, y, seed=seed, branch=branch, required=required)
        removed, t, _ = _LITERAL[key]
        assert found.removed[branch].tolist() == removed + [-1] * (X.shape[1] - len(removed))
        assert np.flatnonzero(~found.masks[branch]).tolist() == sorted(removed)
        assert found.t[branch] == pytest.approx(t, rel=1e-8)
    return found


@pytest.mark.parametrize("shape", [(365, 436), (80, 45), (30, 150), (7, 33), (41, 3)])
def test_simulated(shape, space, device):
    assert_literal_path(*datasets.copd_like(5, *shape), device, branches=1 if shape[1] > 200 else 3, seed=11)


def test_numeric_target(space, device):
    X, y = datasets.copd_like(5, 60, 45)
    assert_literal_path(X, np.random.default_rng(0).normal(40 + 2 * y), device, branches=3)


def test_nearly_degenerate_real_case(data, space, device):
    X, y = datasets.copd_mirna(data)
    found = assert_literal_path(X, y, device)
    kept = X[:, found.masks[0]]
    singular = np.linalg.svd(kept - kept.mean(axis=0), compute_uv=False)
    assert (singular[1] / singular[0]) ** 2 > 0.97


@pytest.mark.parametrize(
    ("folder", "case", "control", "genes"),
    [
        ("tb/GSE107991_london", "active_tb", "no_active_tb", 300),
        ("glioma/Gravendeel", "glioblastoma", "grade3", 90),
        ("breast/train78", "metastasis_5y", "metastasis_free", 120),
    ],
)
def test_real_cohorts(data, folder, case, control, genes, space, device):
    assert_literal_path(*datasets.strongest(data / folder, case, control, genes), device, branches=2)


def awkward(kind, random):
    samples, genes = random.integers(8, 40), random.integers(4, 40)
    y = np.arange(samples) % 2
    X = random.normal(size=(samples, genes)) + random.normal(y)[:, None] * random.uniform(-1, 1, genes)
    if kind == "noise":
        X = random.normal(size=X.shape)
    elif kind == "duplicated genes":
        X = X[:, random.integers(0, genes // 2, genes)] * random.choice([-1, 1], genes)
    elif kind == "constant genes":
        X[:, 2:][:, random.random(genes - 2) < 0.6] = 0.1
    elif kind == "whole numbers":
        X = np.round(X) + 10
    elif kind == "scales 10,000 apart":
        X *= 10 ** random.uniform(-2, 2, genes)
    elif kind == "one giant gene":
        X[:, 1] *= 1e7
    elif kind == "far from zero":
        X = 1e-100 * (X + 1e4)
    elif kind == "rank two":
        X = X[:, :2] @ random.normal(size=(2, genes))
    elif kind == "rival blocks":
        # Blocks of genes that are exactly uncorrelated: the top eigenvector jumps from one to another.
        y, X = np.arange(24) % 2, np.zeros((24, genes))
        axes = np.linalg.qr(np.column_stack([np.ones(24), random.normal(y[:, None], 1, (24, 12))]))[0][:, 1:]
        for gene in range(genes):
            X[:, gene] = axes[:, gene % 4 :: 4] @ random.normal([1, 0, 0], 0.3)
    return X, y


KINDS = [
    "signal",
    "noise",
    "duplicated genes",
    "constant genes",
    "whole numbers",
    "scales 10,000 apart",
    "one giant gene",
    "far from zero",
    "rank two",
    "rival blocks",
]


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_data(kind, space, device):
    for seed in range(8):
        assert_literal_path(*awkward(kind, np.random.default_rng(seed)), device, branches=2, seed=seed)


@pytest.mark.parametrize("scales", [(1e12, 1, 1), (1e12, 1e6, 1e3), (1e20, 1, 1e-20)])
def test_scales_far_apart(scales, space, device):
    for seed in range(4):
        X, y = awkward("signal", np.random.default_rng(seed))
        X[:, :3] *= scales
        assert_literal_path(X, y, device, seed=seed)


class Metered(CpuDevice):
    """Counts the multiply-adds of the last launch, which is a whole job on one thread."""

    launch_work = 1 << 60

    def run(self, body, job, workers, progress=None):
        super().run(body, job, workers, progress)
        self.work = job.states[0, SPENT]


@pytest.mark.parametrize("scales", [(1e12, 1), (1e12, 1e6)])
def test_giant_genes_add_little_work(scales, space):
    """The largest gene is noise, so the descents drop it and go on at a far smaller scale."""
    (X, y), device = datasets.copd_like(0, 40, 200), Metered(threads=1)
    X[:, :2] = np.random.default_rng(0).normal(size=(40, 2)) + np.outer(y, [0, 1])
    descend(X, y, branches=4, device=device)
    usual = device.work
    X[:, :2] *= scales
    assert not descend(X, y, branches=4, device=device).masks[:, 0].any()
    assert device.work < 6 * usual


@pytest.mark.parametrize("required", [(44,), (3, 17, 18, 40), tuple(range(1, 45)), tuple(range(45))])
def test_required_genes_are_never_removed(required, space, device):
    found = assert_literal_path(*datasets.copd_like(5, 80, 45), device, branches=3, required=required)
    assert found.masks[:, required].all()


@pytest.mark.parametrize("kind", KINDS)
def test_required_genes_in_awkward_data(kind, space, device):
    for seed in range(3):
        assert_literal_path(*awkward(kind, np.random.default_rng(seed)), device, seed=seed, required=(1, 3))


@pytest.mark.parametrize("kind", KINDS)
def test_few_genes_descend_through_a_table(kind, device):
    X, y = awkward(kind, np.random.default_rng(1))
    assert is_worth_a_table(4, 8)
    assert_literal_path(X[:, :4], y, device, branches=8, required=(2,) * (kind == "signal"))


def test_a_mask_that_requires_nothing_changes_nothing(device):
    X, y = datasets.copd_like(2, 50, 30)
    plain, masked = (descend(X, y, branches=4, required=mask, device=device) for mask in (None, [False] * 30))
    np.testing.assert_array_equal(masked.removed, plain.removed)
    np.testing.assert_array_equal(masked.t, plain.t)


def test_simulated_near_tie(space, device):
    assert_literal_path(*datasets.near_tie(1, 60, 120), device, branches=3)


def test_three_equal_top_eigenvalues(space, device):
    """PC1 is undefined, so there is no one path. The descents must still end, at a t that is possible."""
    axes = linalg.hadamard(16)[:, 1:4].astype(float)
    y = (axes @ [2, 1.5, 1] + np.linspace(-2, 2, 16) > 0).astype(int)
    found = descend(np.repeat(axes, 4, axis=1), y, branches=10, device=device)
    assert (found.t > 0).all()
    assert (found.t <= reference.pc1_t(axes @ axes.T @ y[:, None], y) + 1e-9).all()


def test_one_gene_and_constant_data(device):
    X, y = datasets.copd_like(0, 20, 1)
    found = descend(X, y, branches=2, device=device)
    assert found.masks.all()
    assert found.t == pytest.approx(reference.pc1_t(X, y))
    assert descend(np.full((20, 5), 0.1), y, branches=2, device=device).t.tolist() == [0, 0]


def test_runs_use_their_own_samples(device):
    X, y = datasets.copd_like(2, 50, 30)
    runs = np.random.default_rng(0).random((3, 50)) < 0.8
    found = descend(X, y, branches=4, seed=7, runs=runs, device=device)
    assert found.masks.shape == found.removed.shape == (3, 4, 30)
    for run, rows in enumerate(runs):
        removed, t, _ = reference.descend(X[rows], y[rows], seed=7, run=run, branch=3)
        assert found.removed[run, 3, : len(removed)].tolist() == removed
        assert found.t[run, 3] == pytest.approx(t, rel=1e-9)


def test_threads_launch_length_branch_count_and_row_order_change_nothing(space, device):
    X, y = datasets.near_tie(3, 70, 90)
    expected = descend(X, y, branches=40, seed=1, device=CpuDevice(threads=1))
    hasty = CpuDevice(threads=5)
    hasty.launch_work = 1
    rows = np.random.default_rng(0).permutation(len(y))
    for found in (
        descend(X, y, branches=10, seed=1, device=hasty),
        descend(X[rows], y[rows], branches=3000 if device == "cuda" else 60, seed=1, device=device),
    ):
        shared = min(len(found.t), 40)
        np.testing.assert_array_equal(found.removed[:shared], expected.removed[:shared])
        np.testing.assert_allclose(found.t[:shared], expected.t[:shared], rtol=1e-9)
    assert not np.array_equal(descend(X, y, branches=40, seed=2, device=device).removed, expected.removed)


def test_problems_of_any_shape_share_a_batch(monkeypatch):
    shapes = [(30, 20), (45, 70), (12, 300), (20, 280), (25, 9), (14, 3), (30, 3)]
    problems = [Problem(X, y == 1, k) for k, (X, y) in enumerate(datasets.copd_like(1, *s) for s in shapes)]
    problems[1] = problems[1]._replace(required=np.arange(70) % 9 == 4)
    finished = []
    together = list(descend_all(problems, 5, CpuDevice(), finished.append))
    monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 1)
    for one, other in zip(together, descend_all(problems, 5, CpuDevice()), strict=True):
        np.testing.assert_array_equal(one.removed, other.removed)
    assert sum(finished) == 35


def test_candidates_are_drawn_evenly():
    """With every gene as good to remove as the next, the first removal is uniform."""
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = np.column_stack([y * 6 + random.normal(size=200), *[y * 0.2 + random.normal(size=200)] * 8])
    firsts = descend(X, y, branches=4000, device="cpu").removed[:, 0]
    counts = np.bincount(firsts, minlength=9)
    assert counts[0] == 0
    assert np.abs(counts[1:] - 500).max() < 4 * np.sqrt(500)


def test_input_is_left_alone_and_may_be_read_only():
    X, y = datasets.copd_like(0, 20, 10)
    X = np.asfortranarray(X)
    X.flags.writeable = False
    assert descend(X, y.astype(bool).tolist(), branches=1, device="cpu").t[0] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.full((6, 2), np.nan)}, "NaN"),
        ({"X": np.zeros(6)}, "samples × genes"),
        ({"y": [0, 1, 2, 0, 1, 2]}, "only 0"),
        ({"y": [1] * 6}, "both classes"),
        ({"y": [0.5] * 6}, "must vary"),
        ({"y": [0.5, np.nan] * 3}, "NaN"),
        ({"y": [0, 1]}, "one label for each"),
        ({"branches": 0}, "at least 1"),
        ({"runs": [[1, 0, 1, 0, 1, 0]]}, "both classes"),
        ({"required": [2, 4]}, "one boolean for each of 6 genes"),
        ({"required": [0, 1, 2, 3, 4, 5]}, "not a list of indices"),
        ({"device": "tpu"}, "auto, cpu, cuda"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        descend(**{"X": np.eye(6), "y": [0, 1] * 3} | change)
