"""A tracker's scalars. They stay in memory, because two trackers do not fit in a GPU thread's registers."""

import numpy as np

from genesift.kernels.arrays import Floats
from genesift.kernels.lanes import inline, lane, routine, set_scaled, sync
from genesift.kernels.pc1.bounds import (
    ONE,
    ZERO,
    Fit,
    Ritz,
    Spectrum,
    assess,
    interval,
    pair_form,
    rayleigh_ritz,
    residual_length,
    tightened,
)
from genesift.kernels.pc1.moments import MOMENT_COUNT, Moments, Triple, load_moments, plus, store_moments, three_at

NOISE = MOMENT_COUNT
"""The squared rounding errors in the three rows of AZ."""
SPECTRUM = NOISE + 3
SECOND, THIRD, SQUARES, SCALE, LOOSENESS = range(SPECTRUM, SPECTRUM + 5)
"""Looseness is the upper bound on λ₃ over its distance from λ₁, when Lanczos iteration last set it."""
LOW, HIGH, WIDTH, ALLOWANCE, STEPS = range(LOOSENESS + 1, LOOSENESS + 6)
"""The best interval so far; the width of the last one, and its allowance; and the steps taken on this subset."""
RITZ = STEPS + 1
PROJECTION = RITZ + 10
RESIDUALS, LAST_RESIDUALS = PROJECTION + 1, PROJECTION + 4
"""The lengths of the three residuals, now and before the last step."""
FIT = LAST_RESIDUALS + 3
"""The rest of the Ritz vectors' ``Fit``."""
RECORD_LENGTH = 64
UNRATED = -1.0
"""The width while the Ritz vectors and the interval are out of date."""


@inline
def load_noise(record: Floats) -> Triple:
    return three_at(record, NOISE)


@inline
def load_spectrum(record: Floats) -> Spectrum:
    return Spectrum(record[SPECTRUM], record[SPECTRUM + 1], record[SPECTRUM + 2], record[SPECTRUM + 3])


@inline
def store_spectrum(record: Floats, spectrum: Spectrum) -> None:
    record[SPECTRUM], record[SPECTRUM + 1], record[SPECTRUM + 2], record[SPECTRUM + 3] = spectrum


@inline
def load_ritz(record: Floats) -> Ritz:
    first, second = (record[RITZ + 2], record[RITZ + 3], 0.0), (record[RITZ + 4], record[RITZ + 5], 0.0)
    return Ritz(record[RITZ], record[RITZ + 1], first, second, three_at(record, RITZ + 6), record[RITZ + 9])


@inline
def _store_ritz(record: Floats, ritz: Ritz) -> None:
    record[RITZ], record[RITZ + 1], record[RITZ + 9] = ritz.top, ritz.low, ritz.coupling
    record[RITZ + 2], record[RITZ + 3] = ritz.first[0], ritz.first[1]
    record[RITZ + 4], record[RITZ + 5] = ritz.second[0], ritz.second[1]
    record[RITZ + 6], record[RITZ + 7], record[RITZ + 8] = ritz.rest


@inline
def load_fit(record: Floats) -> Fit:
    """Without s·ρ, which only the interval needs."""
    residual, adjoint_residual = np.float32(record[RESIDUALS]), np.float32(record[RESIDUALS + 2])
    adjoint, pull = np.float32(record[FIT + 1]), np.float32(record[FIT + 2])
    noise, adjoint_noise = np.float32(record[FIT + 3]), np.float32(record[FIT + 4])
    return Fit(record[FIT], record[PROJECTION], residual, adjoint_residual, adjoint, pull, ZERO, noise, adjoint_noise)


@inline
def _store_fit(record: Floats, fit: Fit) -> None:
    record[PROJECTION], record[RESIDUALS], record[RESIDUALS + 2] = fit.projection, fit.residual, fit.adjoint_residual
    record[FIT], record[FIT + 1], record[FIT + 2] = fit.inverse, fit.adjoint, fit.pull
    record[FIT + 3], record[FIT + 4] = fit.noise, fit.adjoint_noise


@inline
def store_vectors(record: Floats, moments: Moments, noise: Triple) -> None:
    """Store what describes changed vectors. One lane calls this."""
    store_moments(record, moments)
    record[NOISE], record[NOISE + 1], record[NOISE + 2] = noise
    record[WIDTH] = UNRATED


@inline
def _rate(record: Floats, by_sample: bool) -> None:
    m, spectrum = load_moments(record), load_spectrum(record)
    ritz = rayleigh_ritz(m, spectrum.scale)
    _store_ritz(record, ritz)
    if ritz.top == 0.0:
        record[WIDTH], record[ALLOWANCE] = 1.0, 0.0
        return
    fit = assess(m, load_noise(record), ritz.first, ritz.top, plus(ritz.rest, ritz.coupling, ritz.second))
    second = (pair_form(m.aa, ritz.second) - ritz.low * ritz.low) * fit.inverse * fit.inverse
    spread = np.float32(ritz.second[0] * ritz.second[0] + ritz.second[1] * ritz.second[1])
    second_residual = residual_length(second, fit.noise * (ONE + spread))
    spectrum, across_one, across_two = tightened(spectrum, ritz, fit, second_residual)
    low, high, allowance = interval(ritz, fit, second_residual, (across_one, across_two), by_sample)
    best = min(max(low, record[LOW]), record[HIGH])
    record[LOW], record[HIGH] = best, max(min(high, record[HIGH]), best)
    record[WIDTH], record[ALLOWANCE] = high - low, allowance
    _store_fit(record, fit)
    record[RESIDUALS + 1] = second_residual
    store_spectrum(record, spectrum)


@routine
def rate(record: Floats, by_sample: bool) -> None:
    """Bring the Ritz vectors, the bounds and the interval up to date with the moments."""
    if lane() == 0 and record[WIDTH] == UNRATED:
        _rate(record, by_sample)
    sync()


@inline
def copy_record(target: Floats, source: Floats) -> None:
    sync()
    set_scaled(target, 1.0, source, RECORD_LENGTH)
    sync()
