"""The interval holds the true r², however poor the tracked vectors are."""

import numpy as np
import pytest

from genesift.kernels.pc1.bounds import Spectrum, interval
from genesift.kernels.pc1.tracker import measure


def bracket(random, by_sample, error):
    n = 12
    values = np.sort(random.uniform(0, 1, n) ** random.choice([0.3, 1, 4]))[::-1]
    if random.random() < 0.5:
        values[0] = values[1] * (1 + 10 ** random.uniform(-3, -1))
    vectors = np.linalg.qr(random.normal(size=(n, n)))[0]
    A = vectors * values @ vectors.T
    along = random.normal(size=n)
    along *= (1 if by_sample else np.sqrt(values)) / np.linalg.norm(along)
    adjoint = vectors[:, 1:] @ (along[1:] / (values[0] - values[1:]))
    Z = np.vstack([vectors[:, 0], vectors[:, 1], adjoint]) + error * random.normal(size=(3, n))
    moments = measure(np.vstack([Z, Z @ A, vectors @ along]), n)
    spectrum = Spectrum(values[1], values[2], values[0] - values[2], values[0])
    return *interval(moments, spectrum, by_sample), along[0] ** 2 / (1 if by_sample else values[0])


@pytest.mark.parametrize("by_sample", [False, True])
@pytest.mark.parametrize("error", [0.3, 3e-2, 1e-3, 1e-5, 0])
def test_interval_holds_and_shrinks_with_the_square_of_the_error(by_sample, error):
    random = np.random.default_rng(0)
    low, high, truth = np.array([bracket(random, by_sample, error) for _ in range(600)]).T
    assert (low <= truth).all()
    assert (truth <= high).all()
    assert np.median(high - low) < 2000 * error**2 + 1e-9
