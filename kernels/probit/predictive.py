"""What stored posterior draws say about new samples. This needs no compiler, so it loads at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from genesift.kernels.arrays import Floats

CREDIBLE_TAILS = (0.025, 0.975)
BLOCK = 256
"""Samples that are taken at once."""


class Predictive(NamedTuple):
    mean: Floats
    """The posterior mean of Φ(β₀ + β₁z₁ + β₂z₂)."""
    lower: Floats
    upper: Floats
    """The ends of its central 95% credible interval. Very near 0 or 1, the mean can lie outside it."""


def predictive(draws: ArrayLike, scores: ArrayLike) -> Predictive:
    """Each sample's probability of being a case, from draws × 3 coefficients and samples × 2 scores."""
    beta, points = np.asarray(draws, dtype=np.float64), np.asarray(scores, dtype=np.float64)
    if beta.shape[1:] != (3,) or not len(beta) or points.shape[1:] != (2,):
        raise ValueError(f"draws need 3 columns and scores 2, but their shapes are {beta.shape} and {points.shape}")
    if not (np.isfinite(beta).all() and np.isfinite(points).all()):
        raise ValueError("draws and scores must be finite")
    found = np.empty((3, len(points)))
    for first in range(0, len(points), BLOCK):
        rows = slice(first, first + BLOCK)
        # Without BLAS, a sample's result is the same to the last bit whichever samples come with it.
        eta = beta[:, 0] + points[rows, :1] * beta[:, 1] + points[rows, 1:] * beta[:, 2]
        found[0, rows] = special.ndtr(eta).mean(axis=1)
        found[1:, rows] = special.ndtr(np.quantile(eta, CREDIBLE_TAILS, axis=1))
    return Predictive(*found)
