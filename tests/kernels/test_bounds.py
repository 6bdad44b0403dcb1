"""The interval holds the true r², and screening agrees with it, however poor the tracked vectors are."""

from collections import Counter

import numpy as np
import pytest

from genesift.kernels.pc1 import record as fields
from genesift.kernels.pc1.screening import KEEP, REMOVE, UNDECIDED, make_screen, screen
from genesift.kernels.pc1.tracker import Probe, measure


def rated(A, b, by_sample, error, noise, random):
    """A tracker's rows and record. Its vectors are off by ``error``, and their products by ``noise`` in all."""
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(A))
    adjoint = vectors[:, 1:] @ (b @ vectors[:, 1:] / (values[0] - values[1:]))
    Z = np.vstack([vectors[:, 0], vectors[:, 1], adjoint]) + error * random.normal(size=(3, len(A)))
    slips = random.normal(size=Z.shape)
    rows = np.vstack([Z, Z @ A + noise * slips / np.linalg.norm(slips, axis=1, keepdims=True), b])
    record = np.zeros(fields.RECORD_LENGTH)
    fields.store_vectors(record, measure(rows, len(A)), (noise**2,) * 3)
    fields.store_spectrum(record, (values[1], values[2], values @ values, values[0]))
    record[fields.HIGH] = 1.0
    fields.rate(record, by_sample)
    return rows, record


def bracket(random, by_sample, error, noise=0.0):
    n = 12
    values = np.sort(random.uniform(0, 1, n) ** random.choice([0.3, 1, 4]))[::-1]
    if random.random() < 0.5:
        values[0] = values[1] * (1 + 10 ** random.uniform(-3, -1))
    vectors = np.linalg.qr(random.normal(size=(n, n)))[0]
    along = random.normal(size=n)
    along *= (1 if by_sample else np.sqrt(values)) / np.linalg.norm(along)
    record = rated(vectors * values @ vectors.T, vectors @ along, by_sample, error, noise, random)[1]
    return record[fields.LOW], record[fields.HIGH], along[0] ** 2 / (1 if by_sample else values[0])


@pytest.mark.parametrize("by_sample", [False, True])
@pytest.mark.parametrize("error", [0.3, 3e-2, 1e-3, 1e-5, 0])
def test_interval_holds_and_shrinks_with_the_square_of_the_error(by_sample, error):
    random = np.random.default_rng(0)
    low, high, truth = np.array([bracket(random, by_sample, error) for _ in range(600)]).T
    assert (low <= truth).all()
    assert (truth <= high).all()
    assert np.median(high - low) < 2000 * error**2 + 1e-9


@pytest.mark.parametrize("by_sample", [False, True])
@pytest.mark.parametrize(("error", "noise"), [(0, 1e-7), (1e-3, 1e-5), (0, 1e-4)])
def test_interval_allows_for_rounding_in_the_products(by_sample, error, noise):
    random = np.random.default_rng(1)
    low, high, truth = np.array([bracket(random, by_sample, error, noise) for _ in range(300)]).T
    assert (low <= truth).all()
    assert (truth <= high).all()
    assert np.median(high - low) < 2000 * error**2 + 100 * noise


def squared_correlation(X, y):
    return (np.linalg.svd(X, full_matrices=False)[0][:, 0] @ y) ** 2


@pytest.mark.parametrize("way", ["by sample", "by gene", "by gene, with its row"])
@pytest.mark.parametrize("error", [3e-2, 3e-3, 0])
def test_screening_is_never_wrong_and_seldom_undecided(way, error):
    random, verdicts, by_sample = np.random.default_rng(2), Counter(), way == "by sample"
    for _ in range(25):
        samples, genes = random.integers(6, 20), random.integers(6, 40)
        factor = random.normal(size=samples)
        X = random.normal(np.outer(factor, random.normal(size=genes)), random.uniform(0.3, 1.2))
        y = factor * random.uniform(0, 2) + random.normal(size=samples)
        X, y = X / 6, y / np.linalg.norm(y)
        A, b = (X @ X.T, y) if by_sample else (X.T @ X, y @ X)
        rows, record = rated(A, b, by_sample, error, 1e-7, random)
        if random.random() < 0.5:
            record[fields.WIDTH] = fields.UNRATED
        shared, r2 = make_screen(record, by_sample), squared_correlation(X, y)
        for gene in range(genes) if shared.gap > 0 else ():
            p, variance = X[:, gene] if by_sample else np.eye(genes)[gene], X[:, gene] @ X[:, gene]
            probe, row = (
                Probe(tuple(rows[:3] @ x), tuple(rows[3:6] @ x), rows[6] @ x, size)
                for x, size in ((p, variance), (A @ p, (A @ p) @ (A @ p)))
            )
            verdict = screen(shared, probe, by_sample, row, way.endswith("row"))
            assert verdict in (UNDECIDED, REMOVE if squared_correlation(np.delete(X, gene, 1), y) > r2 else KEEP)
            verdicts[verdict] += 1
    assert min(verdicts[KEEP], verdicts[REMOVE]) > (0.1 if error < 0.01 else 0) * verdicts.total()
