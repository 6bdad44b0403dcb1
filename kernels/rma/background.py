"""RMA's model of one array: intensity = exponential signal + normal background."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from genesift.kernels.arrays import Floats
from genesift.kernels.rma.quantiles import quantile

GRID_POINTS = 16_384
"""A mode is a point of a grid, so results agree with other programs only if the grids do."""
BINNED_MARGIN, SEARCHED_MARGIN = 7, 3
"""How far the two grids reach beyond the values, in bandwidths."""


class Background(NamedTuple):
    mean: float
    sd: float
    signal_mean: float
    """1/α, where α is the signal's rate."""


def fit_background(ordered: Floats) -> Background:
    """Estimate the model from an array's intensities, in rising order. Raises ValueError if they do not allow it."""
    mean = density_mode(ordered[ordered < density_mode(ordered)])
    below = ordered[ordered < mean] - mean
    signal_mean = density_mode(ordered[ordered > mean] - mean)
    if len(below) < 2 or signal_mean <= 0:
        raise ValueError("the intensities show no background peak")
    return Background(mean, math.sqrt(2 * np.square(below).sum() / (len(below) - 1)), signal_mean)


def expected_signal(intensities: Floats, background: Background) -> Floats:
    """E[signal | intensity] = σ(z + φ(z)/Φ(z)), where z = (intensity − μ − ασ²)/σ. It rises with the intensity."""
    mean, sd, signal_mean = background
    z = (intensities - mean - sd**2 / signal_mean) / sd
    # φ(z)/Φ(z) = √(2/π)/erfcx(−z/√2), which holds where φ and Φ both underflow.
    signal: Floats = sd * (z + math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2)))
    if not (signal > 0).all():
        raise ValueError("some intensities lie far below the background")
    return signal


def density_mode(ordered: Floats) -> float:
    """The peak of an Epanechnikov density estimate of values in rising order."""
    if len(ordered) < 2 or ordered[0] == ordered[-1]:
        raise ValueError("too few intensities differ")
    bandwidth = _bandwidth(ordered)
    binned, searched = (
        np.linspace(ordered[0] - margin * bandwidth, ordered[-1] + margin * bandwidth, GRID_POINTS)
        for margin in (BINNED_MARGIN, SEARCHED_MARGIN)
    )
    density = _smoothed(_linear_bins(ordered, binned), binned[-1] - binned[0], bandwidth)
    return float(searched[np.interp(searched, binned, density).argmax()])


def _bandwidth(ordered: Floats) -> float:
    """Silverman's rule."""
    lower, upper = (quantile(ordered, share) for share in (0.25, 0.75))
    sd = float(ordered.std(ddof=1))
    return 0.9 * (min(sd, (upper - lower) / 1.34) or sd) * math.pow(len(ordered), -0.2)


def _linear_bins(values: Floats, grid: Floats) -> Floats:
    """Each value's weight is shared between the two points around it."""
    places = (values - grid[0]) * ((GRID_POINTS - 1) / (grid[-1] - grid[0]))
    left = places.astype(np.int64)
    moved = np.bincount(left, places - left, GRID_POINTS)
    bins: Floats = np.bincount(left, minlength=GRID_POINTS) - moved + np.roll(moved, 1)
    return bins


def _smoothed(bins: Floats, span: float, bandwidth: float) -> Floats:
    """A circular convolution on twice the grid, up to a factor."""
    size = 2 * GRID_POINTS
    steps = np.arange(size)
    # affy spaces the kernel's points by 2·span/(size − 1), a hair closer than those of the grid.
    distances = np.minimum(steps, size - steps) * (2 * span / (size - 1))
    kernel = np.maximum(1 - distances**2 / (5 * bandwidth**2), 0)
    return np.fft.irfft(np.fft.rfft(bins, size) * np.fft.rfft(kernel))[:GRID_POINTS]
