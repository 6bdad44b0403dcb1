"""An interval that holds PC1's r², from approximate eigenvectors. docs/kernels.md has the derivation.

The tracked vectors span estimates of the top two eigenvectors and of the adjoint w, which solves
(λ − A)w = b across the top eigenvector. With v the best estimate and ρ its residual, b·v + w·ρ is off by
only a product of two residuals. So vectors that are many removals old still settle most comparisons.

Estimates are float64. Their errors need few digits, and are float32 in units where v's Rayleigh quotient θ is 1.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.kernels.lanes import inline
from genesift.kernels.pc1.moments import Moments, Symmetric, Triple, inner, times

Single: TypeAlias = np.float32
ZERO, HALF, ONE, TWO, FOUR = map(np.float32, (0, 0.5, 1, 2, 4))
SLACK = np.float32(4e-6)
"""The relative error allowed for in a few float32 operations."""
ROUNDING = 1e-12
"""The relative error allowed for in a moment."""
MAX_MAGNIFICATION = 1e3
"""Moments are differences of once larger numbers. Past this loss of scale, ``ROUNDING`` no longer holds."""
SMALLEST_TOP, LARGEST_TOP = 2.0**-60, 2.0**56
"""Between these, λ₁ to the power 1.5 fits float32. A root is scaled to the upper end, since removals lower λ₁."""
_SMALLEST_GAP = 1e-9
_ROOT_ROUNDING = np.float32(math.sqrt(ROUNDING))


class Spectrum(NamedTuple):
    """Upper bounds on A's eigenvalues. Removals only lower eigenvalues, so the bounds keep holding."""

    second: float
    third: float
    squares: float
    """On the sum of their squares."""
    scale: float
    """λ₁ when the moments were last measured."""


class Ritz(NamedTuple):
    """The best that the tracked vectors can give. Triples are weights on those vectors."""

    top: float
    """0 if the vectors are of no use."""
    low: float
    first: Triple
    second: Triple
    rest: Triple
    """The third vector, made orthogonal to ``first`` and ``second``."""
    coupling: float
    """The adjoint is rest + coupling·second."""


class Fit(NamedTuple):
    """How nearly v and w solve their equations, with residuals ρ and s. Lengths are upper bounds."""

    inverse: float
    """1/θ"""
    projection: float
    """b·v + w·ρ"""
    residual: Single
    """|ρ|"""
    adjoint_residual: Single
    """|s|"""
    adjoint: Single
    """|w|"""
    pull: Single
    """w·ρ"""
    overlap: Single
    """s·ρ"""
    noise: Single
    """The rounding error in ρ and in θ."""
    adjoint_noise: Single
    """And in s and the projection."""


class Interval(NamedTuple):
    low: float
    high: float
    allowance: float
    """About how much of its width is for rounding."""


@inline
def root(x: Single) -> Single:
    return np.float32(math.sqrt(max(x, ZERO)))


@inline
def top_of_pair(a: float, b: float, off_squared: float) -> float:
    """The top eigenvalue of a symmetric 2 × 2 matrix with diagonal a, b."""
    return 0.5 * (a + b) + math.sqrt(0.25 * (a - b) * (a - b) + off_squared)


@inline
def pair_form(M: Symmetric, x: Triple) -> float:
    """xᵀMx, where x has no third weight."""
    return x[0] * (M[0] * x[0] + 2.0 * M[1] * x[1]) + M[3] * x[1] * x[1]


@inline
def _with_third(M: Symmetric, x: Triple) -> float:
    return M[2] * x[0] + M[4] * x[1]


@inline
def noise_of(noise: Triple, x: Triple) -> float:
    """The squared rounding error in a combination of AZ's rows, from those of the rows."""
    return noise[0] * x[0] * x[0] + noise[1] * x[1] * x[1] + noise[2] * x[2] * x[2]


@inline
def keeps_its_digits(scale: float, top: float, pivot: float) -> bool:
    """``pivot`` is the least squared length that was met in orthonormalising the vectors."""
    return top > SMALLEST_TOP and max(scale, top) ** 2 < MAX_MAGNIFICATION * top * top * min(pivot, 1.0)


@inline
def rayleigh_ritz(m: Moments, scale: float) -> Ritz:
    zero = (0.0, 0.0, 0.0)
    if not m.zz[0] * MAX_MAGNIFICATION > 1.0:
        return Ritz(0.0, 0.0, zero, zero, zero, 0.0)
    unit = 1.0 / math.sqrt(m.zz[0])
    overlap = m.zz[1] * unit * unit
    across = m.zz[3] - overlap * m.zz[1]
    if not across * MAX_MAGNIFICATION > 1.0:
        return Ritz(0.0, 0.0, zero, zero, zero, 0.0)
    other = 1.0 / math.sqrt(across)
    slant = -overlap * other
    h11, h12 = m.za[0] * unit * unit, (m.za[0] * slant + m.za[1] * other) * unit
    h22 = pair_form(m.za, (slant, other, 0.0))
    top = top_of_pair(h11, h22, h12 * h12)
    low = h11 + h22 - top
    if not (top - low > _SMALLEST_GAP * top and keeps_its_digits(scale, top, min(m.zz[0], across))):
        return Ritz(0.0, 0.0, zero, zero, zero, 0.0)
    cosine, sine = (top - h22, h12) if h11 >= h22 else (h12, top - h11)
    length = 1.0 / math.sqrt(cosine * cosine + sine * sine)
    cosine, sine = cosine * length, sine * length
    first = (cosine * unit + sine * slant, sine * other, 0.0)
    second = (cosine * slant - sine * unit, cosine * other, 0.0)

    along = _with_third(m.zz, first), _with_third(m.zz, second)
    # The adjoint grows as the eigenvalues fall.
    growth = np.float64(np.float32(scale) / np.float32(top))
    inside = along[0] * first[0] + along[1] * second[0], along[0] * first[1] + along[1] * second[1]
    rest = (-growth * inside[0], -growth * inside[1], growth)
    # This much of the second vector leaves the adjoint's residual orthogonal to it.
    coupling = (inner(m.bz, second) + growth * (_with_third(m.za, second) - along[1] * low)) / (top - low)
    return Ritz(top, low, first, second, rest, coupling)


@inline
def residual_length(squared: float, noise: Single) -> Single:
    return root(np.float32(squared + ROUNDING)) + noise


@inline
def assess(m: Moments, noise: Triple, v: Triple, top: float, w: Triple) -> Fit:
    """For a unit vector v in the plane of the first two, with Rayleigh quotient ``top``, and a w across it."""
    inverse = 1.0 / top
    aw, aaw = times(m.za, w), times(m.aa, w)
    along, pull, ww = m.bz[0] * v[0] + m.bz[1] * v[1], aw[0] * v[0] + aw[1] * v[1], inner(times(m.zz, w), w)
    projection = along + pull
    # s is b − (θ − A)w, less its part along v, which is the projection.
    whole = m.bb + 2.0 * (inner(m.ba, w) - top * inner(m.bz, w)) + top * (top * ww - 2.0 * inner(aw, w)) + inner(aaw, w)
    overlap = (m.ba[0] + aaw[0]) * v[0] + (m.ba[1] + aaw[1]) * v[1] - top * (projection + pull)
    floor = ROUNDING * m.zz[5] * w[2] * w[2]

    target, adjoint = root(np.float32(m.bb)), root(np.float32((ww + floor) * top * top))
    spread = (noise[0] + noise[1]) * (v[0] * v[0] + v[1] * v[1])
    error = root(np.float32(spread * inverse * inverse)) + np.float32(ROUNDING)
    adjoint_error = root(np.float32(noise_of(noise, w))) + adjoint * error + target * np.float32(ROUNDING)
    residual = residual_length(pair_form(m.aa, v) * inverse * inverse - 1.0, error)
    squared = max(np.float32(whole - projection * projection + floor * top * top), ZERO)
    squared += TWO * abs(np.float32(projection)) * adjoint_error
    adjoint_residual = root(squared) + adjoint_error + TWO * _ROOT_ROUNDING * (target + adjoint)
    overlaps = np.float32(pull), np.float32(overlap * inverse)
    return Fit(inverse, projection, residual, adjoint_residual, adjoint, overlaps[0], overlaps[1], error, adjoint_error)


@inline
def ceiling(bound: Single, value: Single, residual: Single) -> Single:
    """Lehmann's bound. If only k eigenvalues and k Ritz values θᵢ exceed σ, then A across those Ritz vectors stays
    under σ + Σρᵢ²/(θᵢ − σ). This is one term of that sum, or 1 if the Ritz value is not above σ."""
    return residual * residual / (value - bound) if value - bound > SLACK else ONE


@inline
def tightened(spectrum: Spectrum, ritz: Ritz, fit: Fit, second_residual: Single) -> tuple[Spectrum, Single, Single]:
    """The best bounds that follow. Also the most that A is across one Ritz vector, and across both."""
    margin, low = SLACK + FOUR * fit.noise, np.float32(ritz.low * fit.inverse)
    second, third = np.float32(spectrum.second * fit.inverse), np.float32(spectrum.third * fit.inverse)
    across_one = second + ceiling(second + margin, ONE, fit.residual)
    across_two = third + ceiling(third + margin, ONE, fit.residual) + ceiling(third + margin, low, second_residual)
    # What is left of the squared Frobenius norm bounds the square of the largest eigenvalue that is left.
    left = np.float32((spectrum.squares - ritz.low * ritz.low) * fit.inverse * fit.inverse - 1.0)
    across_two = min(across_two, root(left * (ONE + SLACK) + margin), across_one) + margin
    apart = HALF * (low - across_two)
    across_one = (
        min(across_one, HALF * (low + across_two) + root(apart * apart + second_residual * second_residual)) + margin
    )
    bounds = (
        min(spectrum.second, ritz.top * np.float64(across_one)),
        min(spectrum.third, ritz.top * np.float64(across_two)),
    )
    return Spectrum(bounds[0], bounds[1], spectrum.squares, spectrum.scale), across_one, across_two


@inline
def interval(ritz: Ritz, fit: Fit, second_residual: Single, across: tuple[Single, Single], by_sample: bool) -> Interval:
    """The least and the most that r² can be."""
    # With two Ritz vectors, the gap under θ does not shrink as λ₂ nears λ₁, but the error can stretch along the second.
    apart = ONE / np.float32((ritz.top - ritz.low) * fit.inverse)
    wider = ONE - across[1] - second_residual * second_residual * apart
    gap = max(ONE - across[0], wider) - SLACK
    slip = FOUR * fit.noise * apart
    if not (gap > SLACK and slip < HALF * HALF):
        return Interval(0.0, 1.0, 1.0 if slip > HALF * HALF else 0.0)
    # The eigenvector is v + e and the eigenvalue θ + δ, with e = Rρ and δ = ρ·e, where R = (λ − A)⁻¹ across v.
    most = ONE / gap
    tilt, shortest = fit.residual * most, max(fit.residual * (ONE - SLACK) - TWO * (fit.noise + _ROOT_ROUNDING), ZERO)
    most_rise = fit.residual * tilt
    least = (ONE - SLACK) / (ONE + most_rise)
    least_rise = shortest * shortest * least
    sideways = slip + (tilt * second_residual * apart if wider > ONE - across[0] else ZERO)
    most_tilt, least_tilt = tilt * tilt + sideways * sideways, least_rise * least
    # b·(v + e) = b·v + w·ρ + s·Rρ − δ(w·e), and R's eigenvalues lie between the least and the most.
    middle = HALF * (most + least)
    rounding = fit.adjoint_noise * (ONE + tilt + slip) + middle * fit.adjoint_residual * fit.noise
    error = rounding + (middle - least) * fit.adjoint_residual * fit.residual
    error += most_rise * fit.adjoint * root(most_tilt)
    centre = abs(fit.projection + middle * fit.overlap)
    most_loss, least_loss = most_tilt, least_tilt
    if not by_sample:
        most_loss += (ONE + most_tilt) * (most_rise + fit.noise)
        least_loss += (ONE + least_tilt) * (least_rise - fit.noise)
    unit, lowest, highest = 1.0 if by_sample else fit.inverse, max(centre - error, 0.0), centre + error
    low = lowest * lowest * unit * (1.0 - np.float64(most_loss / (ONE + most_loss) * (ONE + SLACK)))  # type: ignore[operator]
    high = min(highest * highest * unit * (1.0 - np.float64(least_loss / (ONE + least_loss))), 1.0)
    floor = (fit.noise + _ROOT_ROUNDING) * most + slip
    allowance = high * (TWO * (fit.noise + floor * floor)) + highest * unit * (FOUR * rounding)
    return Interval(min(max(low, 0.0), 1.0), high, allowance)  # type: ignore[arg-type]
