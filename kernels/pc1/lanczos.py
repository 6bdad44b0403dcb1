"""Lanczos iteration from a random start: a top eigenpair, or an upper bound on the spectrum.

Both work on A with the first ``locked`` rows of the basis projected out. The random start is what finds
an eigenvector that has overtaken the one being tracked.
"""

import math
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Floats
from genesift.kernels.devices.base import Layout
from genesift.kernels.draws import draw_uniform
from genesift.kernels.lanes import add_scaled, dot, fill, inline, lane, padded, routine, set_scaled, strided, sync
from genesift.kernels.pc1.rounded import Rounded, multiply_rounded, product_error
from genesift.kernels.pc1.scatter import Scatter, multiply, spend, squared_correlation

MAX_STEPS = 96
"""Basis vectors before the iteration starts again from its best vector."""
MAX_RESTARTS = 40
SPARE_ROWS = 3
"""Rows of the basis beside the Lanczos vectors: two locked ones, and the next vector."""
EXACT = 1e-13
"""The residual, relative to λ₁, at which an eigenpair counts as exact."""
BOUND_MARGIN = 0.08
"""An upper bound stands this share of the way from the eigenvalue under it to λ₁."""
BOUND_ODDS = 1e5
"""The odds against a start vector so nearly orthogonal to an eigenvector that it stays above the bound."""

_FIRST_CHECK, _CHECK_EVERY = 8, 2
_RUN_TO_THE_END = 12
"""In so few dimensions, the last steps cost less than a check for convergence."""
_RITZ_WORK = 100
"""What finding T's top eigenvalue after a step costs, in multiply-adds for each row of T."""
_DIAGONAL, _BESIDE, _WEIGHT = 0, 1, 2


class Krylov(NamedTuple):
    """Scratch for one group."""

    basis: Floats
    tridiagonal: Floats
    """Rows: T's diagonal α, its off-diagonal β, and the weights of a Ritz vector."""


def krylov_layout(width: int) -> Layout:
    """The scratch that one worker needs for vectors of this width."""
    steps = min(width, MAX_STEPS)
    return {"bases": ((steps + SPARE_ROWS, width), np.float64), "tridiagonals": ((3, padded(steps)), np.float64)}


@inline
def _orthogonalise(basis: Floats, row: int, against: int, n: int) -> float:
    """Project the first rows out of this one, and return the length that is left."""
    for earlier in range(against - 1, -1, -1):
        add_scaled(basis[row], -dot(basis[row], basis[earlier], n), basis[earlier], n)
    return math.sqrt(dot(basis[row], basis[row], n))


@routine
def _start(A: Scatter | Rounded, present: Floats, basis: Floats, locked: int) -> int:
    """Put a random unit vector in row ``locked``. Returns the number of dimensions that it can explore."""
    start, key = basis[locked], np.uint64(A.size * SPARE_ROWS + locked)
    dimensions = (A.width if A.by_sample else A.size) - locked
    if dimensions <= 0:
        fill(start, 0.0, A.width)
        return 0
    for i in strided(A.width):
        start[i] = (draw_uniform(key, i) - 0.5) * present[i]
    set_scaled(start, 1.0 / _orthogonalise(basis, locked, locked, A.width), start, A.width)
    return dimensions


@routine
def _extend(A: Scatter | Rounded, krylov: Krylov, locked: int, k: int, against: int) -> float:
    """Add row and column k to T, and turn A times the last vector into the next. Returns β, the residual's length."""
    basis, T, n = krylov.basis, krylov.tridiagonal, A.width
    row = locked + k
    spend(A, 2 * (against + 3) * n + _RITZ_WORK * (k + 1))
    following = basis[row + 1]
    alpha = dot(following, basis[row], n)
    add_scaled(following, -alpha, basis[row], n)
    if k > 0:
        add_scaled(following, -T[_BESIDE, k - 1], basis[row - 1], n)
    beta = _orthogonalise(basis, row + 1, against, n)
    if beta > 0.0:
        set_scaled(following, 1.0 / beta, following, n)
    if lane() == 0:
        T[_DIAGONAL, k], T[_BESIDE, k] = alpha, beta
    sync()
    return beta


@inline
def _characteristic(T: Floats, steps: int, t: float) -> tuple[float, float, float, float]:
    """Solve (t − T)s = q·e₁ upward from a last weight of 1, which is the stable direction.

    q(t) is T's characteristic polynomial over the product of its off-diagonal. Returns q, q', q'' and |s|².
    """
    s, s1, s2, below, below1, below2, length = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(steps - 1, -1, -1):
        if lane() == 0:
            T[_WEIGHT, i] = s
        length += s * s
        beta = T[_BESIDE, i - 1] if i > 0 else 1.0
        shift, inverse = t - T[_DIAGONAL, i], 1.0 / beta
        s2, below2 = (shift * s2 + 2.0 * s1 - below2) * inverse, beta * s2
        s1, below1 = (shift * s1 + s - below1) * inverse, beta * s1
        s, below = (shift * s - below) * inverse, beta * s
    return s, s1, s2, length


@routine
def _top_ritz(T: Floats, steps: int) -> tuple[float, float]:
    """T's top eigenvalue, and the length of its eigenvector, whose weights are left in T.

    Laguerre's method falls monotonically to the largest root from Gershgorin's bound.
    """
    t = -math.inf
    for i in range(steps):
        t = max(t, T[_DIAGONAL, i] + T[_BESIDE, i] + (T[_BESIDE, i - 1] if i > 0 else 0.0))
    length = 1.0
    for _ in range(60):
        q, slope, curvature, length = _characteristic(T, steps, t)
        if not slope > 0.0:
            break
        newton = q / slope
        spread = (steps - 1) * (steps - 1 - steps * newton * curvature / slope)
        step = steps * newton / (1.0 + math.sqrt(max(spread, 0.0)))
        if not abs(step) > 4e-16 * abs(t):
            break
        t -= step
    sync()
    return t, math.sqrt(length)


@routine
def top_eigenpair(A: Scatter, present: Floats, krylov: Krylov, locked: int, tolerance: float, scale: float) -> float:
    """Return the top eigenvalue, and leave its unit eigenvector in row ``locked`` of the basis.

    The residual is within ``tolerance`` times that eigenvalue or ``scale``, whichever is larger.
    """
    basis, T, n = krylov.basis, krylov.tridiagonal, A.width
    dimensions = _start(A, present, basis, locked)
    limit = min(dimensions, MAX_STEPS)
    value = 0.0
    converged = dimensions == 0
    for _ in range(MAX_RESTARTS):
        if converged:
            break
        steps, length = 0, 1.0
        while not converged and steps < limit:
            multiply(A, present, basis, locked + steps, locked + steps + 1, 1)
            beta = _extend(A, krylov, locked, steps, locked + steps + 1)
            scale = max(scale, T[_DIAGONAL, steps])
            steps += 1
            exhausted = steps == dimensions or beta <= tolerance * scale
            due = dimensions > _RUN_TO_THE_END and steps >= _FIRST_CHECK and (steps - _FIRST_CHECK) % _CHECK_EVERY == 0
            if exhausted or due or steps == limit:
                value, length = _top_ritz(T, steps)
                converged = exhausted or beta <= tolerance * max(scale, value) * length
        vector = basis[locked]
        set_scaled(vector, T[_WEIGHT, 0] / length, vector, n)
        for k in range(1, steps):
            add_scaled(vector, T[_WEIGHT, k] / length, basis[locked + k], n)
    sync()
    return value


@inline
def first_component(A: Scatter, present: Floats, target: Floats, krylov: Krylov, tolerance: float) -> float:
    """PC1's r², from nothing but A and the target."""
    top = top_eigenpair(A, present, krylov, 0, tolerance, 0.0)
    return squared_correlation(A, dot(target, krylov.basis[0], A.width), top)


@inline
def _multiply_in_float32(A: Rounded, present: Floats, vector: Floats, product: Floats) -> None:
    source, target = A.scratch[1], A.scratch[0]
    sync()
    for i in strided(A.width):
        source[i] = vector[i]
    multiply_rounded(A, present, A.scratch[1:], 1)
    for i in strided(A.width):
        product[i] = target[i] * present[i]


@routine
def upper_bound(A: Rounded, present: Floats, krylov: Krylov, locked: int, top: float) -> float:
    """A number above every eigenvalue and below ``top``, or infinity if there is none to be had.

    The next Lanczos vector is p(A)·start and has unit length, so an eigenvalue above t would give the start
    vector a component under 1/p(t) along its eigenvector. A random vector seldom has one so small.
    """
    T = krylov.tridiagonal
    dimensions = _start(A, present, krylov.basis, locked)
    if dimensions == 0:
        return 0.0
    few = dimensions <= _RUN_TO_THE_END
    for k in range(min(A.width, MAX_STEPS)):
        _multiply_in_float32(A, present, krylov.basis[locked + k], krylov.basis[locked + k + 1])
        # The argument needs no orthogonal basis, but running out of dimensions does.
        beta = _extend(A, krylov, locked, k, locked + k + 1 if few else locked)
        exhausted = (few and k + 1 == dimensions) or beta <= EXACT * top
        if not exhausted and (few or k + 1 < _FIRST_CHECK or (k + 1 - _FIRST_CHECK) % _CHECK_EVERY):
            continue
        value = _top_ritz(T, k + 1)[0]
        if value >= top:
            break
        t = value + BOUND_MARGIN * (top - value)
        growth = _characteristic(T, k + 1, t)[0]
        if exhausted or growth >= beta * BOUND_ODDS * math.sqrt(dimensions):
            return t + product_error(A, top)
    return math.inf
