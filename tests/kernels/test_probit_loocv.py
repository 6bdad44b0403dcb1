"""The batched sweep equals a slow loop that refits from nothing."""

import json

import numpy as np
import pytest
from scipy import stats

from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.selection import select_device
from genesift.kernels.probit import batch
from genesift.kernels.probit.probit_loocv import MAX_SAMPLES, Problem, as_sizes, probit_loocv, sweep_all
from genesift.kernels.probit.ranking import Ranking
from tests import datasets
from tests.kernels.test_descend import KINDS, awkward
from tests.reference import mcmcpack
from tests.reference import probit as reference

TOLERANCE = 0.006
"""For the kernel's error and the reference's together. The promise is 0.01."""
ROUNDING = 1e-6
"""The finer rules are summed in float32."""


def simulated(seed, samples, genes, effect=1.0, cases=None):
    """Independent genes, of which the first ten follow the labels."""
    y = np.arange(samples) % 2 if cases is None else (np.arange(samples) < cases).astype(int)
    X = np.random.default_rng(seed).normal(size=(samples, genes))
    X[:, :10] += effect * y[:, None]
    return X, y


def assert_literal(X, y, sizes, device, checked=None):
    """Compares these samples, or all, with the slow loop."""
    found = probit_loocv(X, y, sizes, device=device)
    assert found.shape == (len(sizes), len(y))
    assert ((found >= 0) & (found <= 1)).all()
    checked = range(len(y)) if checked is None else checked
    expected = [[reference.held_out(X, y, size, [sample])[0] for sample in checked] for size in sizes]
    np.testing.assert_allclose(found[:, checked], expected, rtol=0, atol=TOLERANCE)
    return found


class TestAgainstTheSlowLoop:
    def test_every_fold_in_both_spaces(self, device):
        assert_literal(*simulated(0, 13, 60), [1, 2, 13, 14, 43], device)

    def test_the_shape_of_the_paper(self, device):
        assert_literal(*simulated(1, 76, 22_078, 0.5, cases=59), [50, 108, 250], device, [0, 30, 75])

    def test_overlapping_classes(self, device):
        assert_literal(*datasets.copd_like(2, 201, 300), [3, 100, 290], device, [0, 200])

    def test_real_cohort(self, data, device):
        X, y = datasets.strongest(data / "breast" / "train78", "metastasis_5y", "metastasis_free", 3000)
        assert_literal(X, y, [10, 70, 200], device, [0, 40, len(y) - 1])

    def test_widely_separated_classes_and_samples_between_them(self, device):
        X, y = simulated(3, 40, 30, effect=6.0)
        X[0, :10] += 3.0
        found = assert_literal(X, y, [1, 10, 30], device, [0, 1, 2])
        assert (np.abs(found[1:, 0] - 0.5) < 0.3).all()

    @pytest.mark.parametrize(("samples", "cases"), [(4, 2), (5, 3), (60, 2), (60, 57)])
    def test_tiny_and_unbalanced_classes(self, samples, cases, device):
        assert_literal(*simulated(4, samples, 100, cases=cases), [1, 4, 70], device, [0, 1, samples - 1])

    @pytest.mark.parametrize("factor", [10, 1e3, 1e12])
    def test_extreme_held_out_sample(self, factor, device):
        X, y = simulated(5, 30, 200, effect=0.3)
        X[7] *= factor
        assert_literal(X, y, [2, 5, 20, 100], device, [7])

    @pytest.mark.parametrize("seed", range(8))
    def test_outliers_among_the_training_samples(self, seed, device):
        """An outlier cuts a sharp face into a posterior that is otherwise nearly normal."""
        X, y = np.random.default_rng(seed).standard_t(1.5, size=(54, 5)), np.arange(54) % 2
        found = probit_loocv(X, y, [5], patients=np.minimum(np.arange(54), 24), device=device)
        np.testing.assert_allclose(found[0, 24:], reference.held_out(X, y, 5, np.arange(24, 54)), atol=TOLERANCE)

    @pytest.mark.parametrize("kind", KINDS)
    def test_awkward_data(self, kind, device):
        for seed in range(3):
            random = np.random.default_rng(seed)
            X, y = awkward(kind, random)
            assert_literal(X, y, [2, X.shape[1]], device, random.integers(len(y), size=2))

    def test_copies_of_one_gene_have_one_component(self, device):
        X, y = simulated(6, 12, 1)
        copies = probit_loocv(X * np.linspace(-3, 4, 30) + 100, y, [2, 9, 30], device=device)
        np.testing.assert_allclose(copies, np.tile(assert_literal(X, y, [1], device), (3, 1)), atol=ROUNDING)

    def test_constant_genes_leave_the_intercept(self, device):
        found = assert_literal(np.full((12, 20), 0.1), np.arange(12) // 9, [1, 20], device, [0, 11])
        assert found[0, 0] == pytest.approx(3 / 11, abs=0.03)

    def test_a_double_top_eigenvalue(self, device):
        random, y = np.random.default_rng(7), np.arange(21) % 2
        axes = np.linalg.qr(
            np.column_stack([np.ones(20), y[:20] + random.normal(size=20), random.normal(size=(20, 4))])
        )
        X = np.vstack([axes[0][:, 1:] * [3, 3, 1, 0.9, 0.5], [0.5, -0.4, 0.1, 0.2, 0.3]])
        assert_literal(X, y, [5], device, [20])

    def test_patients_leave_whole(self, device):
        X, y = simulated(8, 23, 50)
        patients = np.random.default_rng(0).choice([-4, 3, 10, 11, 700], size=23)
        found = probit_loocv(X, y, [3, 40], patients=patients, device=device)
        np.testing.assert_allclose(found, reference.probit_loocv(X, y, [3, 40], patients), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("name", mcmcpack.FOLDS)
def test_matches_long_runs_of_mcmcpack(name, device):
    fold, stored = mcmcpack.FOLDS[name], json.loads(mcmcpack.STORED.read_text(encoding="utf-8"))[name]
    X, y = fold.simulate()
    patients = np.minimum(np.arange(len(y)), fold.samples)
    found = probit_loocv(X, y, [fold.size], patients=patients, device=device)[0, fold.samples :]
    assert max(stored["error"]) < 0.003
    np.testing.assert_allclose(found, stored["mean"], rtol=0, atol=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_each_fold_ranks_genes_as_a_fresh_t_test_does(seed, device):
    """Counts give exact ties, constant genes, infinite t, and variances that one sample holds alone."""
    random, y, place = np.random.default_rng(seed), np.arange(11) % 2, select_device(device)
    X = random.poisson(10 ** random.uniform(-1.5, 0.3, 300), size=(11, 300)) * 0.1 + 7
    X[:, [200, 20]], X[:, 5], X[3, 100:110] = y[:, None], -X[:, 250], 1e5
    ranking = Ranking(place.put(X), y == 1, place)
    for left_out in ([], [0], [3], [10], [1, 2, 3], [0, 2, 4, 6, 8]):
        expected = reference.strongest(np.delete(X, left_out, axis=0), np.delete(y, left_out))
        for count in (1, 40, 300):
            np.testing.assert_array_equal(ranking.strongest(count, np.array(left_out, int)), expected[:count])


@pytest.mark.parametrize("most_left_out", [1, 3])
def test_contenders_hold_every_folds_genes(most_left_out, device):
    random, y, place = np.random.default_rng(0), np.arange(120) % 2, select_device(device)
    X = random.standard_t(5, size=(120, 400)) + np.outer(y, random.normal(0, 0.5, 400))
    # Genes that one sample hides, a constant one, and a tie.
    X[:, :3], X[:, 3], X[:, 4] = X[:, :3] + 9 * y[:, None], 7.0, -X[:, 5]
    X[[0, 2, 4], [0, 1, 2]] = 1e4
    contenders = Ranking(place.put(X), y == 1, place, [3]).contenders(20, most_left_out)
    assert 3 in contenders
    assert len(contenders) < 400
    for left_out in np.arange(120).reshape(most_left_out, -1).T:
        assert set(reference.strongest(np.delete(X, left_out, axis=0), np.delete(y, left_out))[:20]) <= set(contenders)


class TestInvariance:
    SIZES = (1, 7, 19, 20, 21, 22, 23, 60, 150)

    @pytest.fixture
    def sweep(self, device):
        X, y = simulated(9, 19, 150, effect=0.7)
        return X, y, probit_loocv(X, y, self.SIZES, device=device)

    @pytest.mark.parametrize(("threads", "budget", "launch_work"), [(1, 1 << 30, 1 << 40), (3, 1, 1), (7, 99_000, 1)])
    def test_threads_batches_and_devices(self, sweep, threads, budget, launch_work, device):
        X, y, expected = sweep
        other, finished = CpuDevice(threads), []
        other.memory_budget, other.launch_work = lambda: budget, launch_work
        found = probit_loocv(X, y, self.SIZES, seed=threads, device=other, progress=finished.append)
        np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)
        assert device != "cpu" or np.array_equal(found, expected)
        assert sum(finished) == found.size

    def test_sizes_in_any_order_repeated_or_too_large(self, sweep, device):
        X, y, expected = sweep
        found = probit_loocv(X, y, np.array([60, 1, 1e9, 22, 60, 151]), device=device)
        np.testing.assert_allclose(found, expected[[7, 0, 8, 5, 7, 8]], rtol=0, atol=ROUNDING)

    def test_without_matrices(self, sweep, device, monkeypatch):
        X, y, expected = sweep
        monkeypatch.setattr(batch, "MAX_GENE_MATRIX", 0)
        monkeypatch.setattr(batch, "MAX_SAMPLE_MATRIX", 0)
        np.testing.assert_allclose(probit_loocv(X, y, self.SIZES, device=device), expected, rtol=0, atol=ROUNDING)

    def test_order_of_samples_and_genes(self, sweep, device):
        X, y, expected = sweep
        rows = np.random.default_rng(0).permutation(len(y))
        found = probit_loocv(X[rows, ::-1], y[rows], self.SIZES, device=device)
        np.testing.assert_allclose(found, expected[:, rows], rtol=0, atol=ROUNDING)

    @pytest.mark.parametrize(("unit", "origin"), [(-1, 0), (1e200, 0), (1e-200, 0), (1, 1e6)])
    def test_unit_and_origin(self, sweep, unit, origin, device):
        X, y, expected = sweep
        found = probit_loocv(X * unit + origin, y, self.SIZES, device=device)
        np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)

    def test_which_class_is_the_cases(self, sweep, device):
        X, y, expected = sweep
        found = probit_loocv(X, 1 - y, self.SIZES, device=device)
        np.testing.assert_allclose(found, 1 - expected, rtol=0, atol=ROUNDING)

    def test_a_held_out_label_changes_nothing(self, sweep, device):
        X, y, expected = sweep
        found = probit_loocv(X, np.where(np.arange(len(y)) == 4, 1 - y, y), self.SIZES, device=device)
        np.testing.assert_allclose(found[:, 4], expected[:, 4], rtol=0, atol=ROUNDING)


def test_training_sets_share_launches(device, monkeypatch):
    shapes = [(9, 40), (30, 40), (17, 90), (12, 25)]
    problems = [Problem(*simulated(n, n, genes), [30, 4], np.arange(n) % 5) for n, genes in shapes]
    expected = [probit_loocv(one.X, one.y, one.sizes, patients=one.patients, device=device) for one in problems]
    place, folds = select_device(device), []
    run = place.run
    monkeypatch.setattr(place, "run", lambda body, job, *rest: (folds.append(job.widths.size), run(body, job, *rest)))
    for found, alone in zip(sweep_all(iter(problems), place), expected, strict=True):
        np.testing.assert_allclose(found, alone, rtol=0, atol=ROUNDING)
    assert folds == [15, 5], "the last set has too few genes for the others' sizes"


def test_noise_gives_chance(device):
    """Pairs of a case and a control leave together, so that no fold's class balance hints at a label."""
    aucs, means = [], []
    for seed in range(60):
        X, y = simulated(seed, 30, 500, effect=0.0)
        found = probit_loocv(X, y, [20], patients=np.arange(30) // 2, device=device)[0]
        aucs.append(stats.mannwhitneyu(found[y == 1], found[y == 0]).statistic / 15**2)
        means.append(found.mean())
    # One AUC has a standard deviation of about 0.15.
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)
    assert np.mean(means) == pytest.approx(0.5, abs=0.03)


def test_signal_is_found(device):
    X, y = simulated(0, 40, 2000, effect=2.5)
    assert ((probit_loocv(X, y, [10], device=device)[0] > 0.5) == y).mean() > 0.95


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sizes": []}, "one or more"),
        ({"sizes": 5}, "one or more"),
        ({"sizes": [0]}, "at least 1"),
        ({"sizes": [2.5]}, "whole numbers"),
        ({"sizes": [np.nan]}, "whole numbers"),
        ({"sizes": ["3"]}, "whole numbers"),
        ({"X": np.full((6, 3), np.nan)}, "NaN"),
        ({"y": [0, 0, 0, 0, 0, 1]}, "cases from at least 2 samples"),
        ({"y": [1, 1, 1, 1, 1, 0]}, "controls from at least 2 samples"),
        ({"patients": [0, 1, 2, 1, 3, 1]}, "cases from at least 2 patients"),
        ({"patients": [0, 0, 0, 0, 1, 1]}, "at least 3 samples"),
        ({"patients": [0, 1]}, "each of 6 samples"),
        ({"patients": [0, 1, 2, 3, 4, np.nan]}, "finite group numbers"),
    ],
)
def test_bad_input(change, message):
    X, y = simulated(0, 6, 3)
    with pytest.raises(ValueError, match=message):
        probit_loocv(**{"X": X, "y": y, "sizes": [2]} | change, device="cpu")


def test_limits():
    with pytest.raises(ValueError, match="at most 50,000 samples"):
        probit_loocv(*simulated(0, MAX_SAMPLES + 1, 1), [1], device="cpu")
    with pytest.raises(ValueError, match="sizes up to 13,421"):
        as_sizes([20_000], 20_000, 22_078)
