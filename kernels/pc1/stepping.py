"""One conjugate-gradient step for a tracker's three vectors, at one product with the rounded matrix.

Only the directions are float32, so rounding errors are in proportion to the step. Lengths are in units where θ is 1.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.kernels.arrays import Floats, Singles
from genesift.kernels.lanes import elementwise, inline, lane_sums, strided
from genesift.kernels.pc1.bounds import HALF, ONE, TWO, ZERO, Ritz, Single, noise_of, root
from genesift.kernels.pc1.moments import Triple, inner, plus, scaled
from genesift.kernels.pc1.record import LAST_RESIDUALS, PROJECTION, RESIDUALS, STEPS
from genesift.kernels.pc1.rounded import EPSILON, Rounded, multiply_rounded
from genesift.kernels.pc1.tracker import AZ, PRESENT, TARGET, Tracker, Z, column, set_column

_LEAST_CURVATURE = np.float32(1e-5)
_DAMPING = np.float32(1.002)
"""Keeps the adjoint's two directions apart where they are parallel."""
_SHORTENING = np.float32(0.7)
"""How far a step is moved from the best for its estimate toward the best for its residual, on which bounds depend."""

_Four: TypeAlias = tuple[Single, Single, Single, Single]
"""An inner product for each of the three directions, and one between the first and the third."""


class _Lengths(NamedTuple):
    """How far to move along each direction."""

    first: float
    second: float
    adjoint: Triple


@inline
def _plus_products(total: _Four, x: tuple[Single, Single, Single], y: tuple[Single, Single, Single]) -> _Four:
    return total[0] + x[0] * y[0], total[1] + x[1] * y[1], total[2] + x[2] * y[2], total[3] + x[2] * y[0]


@inline
def _summed(x: _Four) -> _Four:
    return lane_sums(x[0], x[1], x[2], x[3])  # type: ignore[arg-type, return-value]


@inline
def _rotated(ritz: Ritz, old: Triple) -> Triple:
    first, second = ritz.first, ritz.second
    return first[0] * old[0] + first[1] * old[1], second[0] * old[0] + second[1] * old[1], inner(ritz.rest, old)


@elementwise
def rotate(vectors: Floats, ritz: Ritz, n: int) -> None:
    """Make the tracked vectors the Ritz vectors."""
    for i in strided(n):
        z, a = column(vectors, Z, i), column(vectors, AZ, i)
        set_column(vectors, Z, i, _rotated(ritz, z))
        set_column(vectors, AZ, i, _rotated(ritz, a))


@inline
def _momentum(record: Floats, k: int) -> Single:
    """Fletcher and Reeves's share of the last direction."""
    now, before = np.float32(record[RESIDUALS + k]), np.float32(record[LAST_RESIDUALS + k])
    return min(now * now / (before * before), ONE) if record[STEPS] > 0.0 and before > ZERO else ZERO


@elementwise
def _new_directions(tracker: Tracker, ritz: Ritz, shared: bool, n: int) -> tuple[_Four, _Four]:
    """Each residual r, with some of its last direction d. Returns this lane's share of r·d and d·d."""
    (vectors, D, record), top, low = tracker, ritz.top, ritz.low
    keep, projection = (_momentum(record, 0), _momentum(record, 1), _momentum(record, 2)), record[PROJECTION]
    inverse, slopes, lengths = ONE / np.float32(top), (ZERO, ZERO, ZERO, ZERO), (ZERO, ZERO, ZERO, ZERO)
    for i in strided(n):
        z, a, b = column(vectors, Z, i), column(vectors, AZ, i), vectors[TARGET, i]
        s = np.float32(b + a[2] - top * z[2] + ritz.coupling * (a[1] - top * z[1]) - projection * z[0])
        r = np.float32(a[0] - top * z[0]) * inverse, np.float32(a[1] - low * z[1]) * inverse, s
        d = r[0] + keep[0] * D[0, i], r[1] + keep[1] * D[1, i], r[2] + keep[2] * D[2, i]
        d = (d[0], d[0], d[0]) if shared else d
        D[0, i], D[1, i], D[2, i] = d
        slopes, lengths = _plus_products(slopes, r, d), _plus_products(lengths, d, d)
    return slopes, lengths


@elementwise
def _clear_products(AD: Singles, tracker: Tracker, inverse: Single, shared: bool, n: int) -> tuple[_Four, _Four]:
    """Zero them outside the subset. Returns this lane's share of d·Ad and |Ad|²."""
    D, heights, squares = tracker.directions, (ZERO, ZERO, ZERO, ZERO), (ZERO, ZERO, ZERO, ZERO)
    for i in strided(n):
        d, present = (D[0, i], D[1, i], D[2, i]), np.float32(tracker.vectors[PRESENT, i])
        a = AD[0, i] * present, AD[1, i] * present, AD[2, i] * present
        a = (a[0], a[0], a[0]) if shared else a
        AD[0, i], AD[1, i], AD[2, i] = a
        a = a[0] * inverse, a[1] * inverse, a[2] * inverse
        heights, squares = _plus_products(heights, d, a), _plus_products(squares, a, a)
    return heights, squares


@inline
def _uphill(slope: Single, length: Single, curvature: Single) -> Single:
    """The step that maximises the Rayleigh quotient in the plane of a vector and its direction."""
    divisor = HALF * curvature + root(HALF * HALF * curvature * curvature + slope * slope * length)
    return slope / divisor if divisor > _LEAST_CURVATURE * length else ZERO


@inline
def _shortened(slope: Single, length: Single, height: Single, square: Single) -> Single:
    """The share of a full step to take, from r·d, d·d, d·Ad and |Ad|². It is near 1 unless the spectrum is flat."""
    curvature, change = length - height, slope * (length - TWO * height + square)
    return ONE - _SHORTENING * (ONE - curvature * curvature / change) if change > curvature * curvature else ONE


@inline
def _best_lengths(
    ritz: Ritz, projection: float, slopes: _Four, lengths: _Four, heights: _Four, share: Single
) -> _Lengths:
    inverse = ONE / np.float32(ritz.top)
    along_first, along_third, between = lengths[0] - heights[0], lengths[2] - heights[2], lengths[3] - heights[3]
    first = share * _uphill(slopes[0], lengths[0], along_first)
    second = _uphill(slopes[1], lengths[1], np.float32(ritz.low) * inverse * lengths[1] - heights[1])
    # The adjoint minimises a quadratic in the plane of two directions, since v's move adds to its residual.
    moved = np.float32(projection) * first
    on_first, on_third = slopes[3] - moved * lengths[0], slopes[2] - moved * lengths[3]
    by_first, by_third = ZERO, ZERO
    if along_first > _LEAST_CURVATURE * lengths[0] and along_third > _LEAST_CURVATURE * lengths[2]:
        overlap = between / along_first / _DAMPING
        if along_third * _DAMPING > overlap * between * _DAMPING:
            by_third = (on_third - overlap * on_first) / (along_third * _DAMPING - overlap * between)
        by_first = on_first / along_first / _DAMPING - overlap * by_third
    elif along_third > _LEAST_CURVATURE * lengths[2]:
        by_third = on_third / along_third
    # The second vector is part of the adjoint, which must not move with it.
    adjoint = np.float64(by_first * inverse * share), -ritz.coupling * second, np.float64(by_third * inverse * share)
    return _Lengths(np.float64(first), np.float64(second), adjoint)  # type: ignore[arg-type]


@elementwise
def _move(vectors: Floats, first: int, directions: Singles, by: _Lengths, n: int) -> None:
    for i in strided(n):
        old = column(vectors, first, i)
        d = np.float64(directions[0, i]), np.float64(directions[1, i]), np.float64(directions[2, i])
        new = old[0] + by.first * d[0], old[1] + by.second * d[1], old[2] + inner(by.adjoint, d)
        set_column(vectors, first, i, new)


@inline
def step(A: Rounded, tracker: Tracker, ritz: Ritz, shared: bool) -> Triple:
    """Move the Ritz vectors. Returns the squared rounding errors that this adds to their products.

    If their residuals are ``shared``, which is to say parallel, the first one's direction serves all three.
    """
    n, top = A.width, ritz.top
    slopes, lengths = _new_directions(tracker, ritz, shared, n)
    multiply_rounded(A, tracker.vectors[PRESENT], tracker.directions, 1 if shared else 3)
    heights, squares = _clear_products(A.scratch, tracker, ONE / np.float32(top), shared, n)
    slopes, lengths, heights, squares = _summed(slopes), _summed(lengths), _summed(heights), _summed(squares)
    share = _shortened(slopes[0], lengths[0], heights[0], squares[0])
    by = _best_lengths(ritz, tracker.record[PROJECTION], slopes, lengths, heights, share)
    _move(tracker.vectors, Z, tracker.directions, by, n)
    _move(tracker.vectors, AZ, A.scratch, by, n)
    entries, sums = (EPSILON * A.norm) ** 2, A.rows * (EPSILON * top) ** 2
    errors = plus(scaled(entries, (lengths[0], lengths[1], lengths[2])), sums, (squares[0], squares[1], squares[2]))  # type: ignore[arg-type]
    return errors[0] * by.first**2, errors[1] * by.second**2, noise_of(errors, by.adjoint)
