"""Narrows a tracker's interval with products by A. Called often enough, it ends in the exact value."""

import math

import numpy as np

from genesift.kernels.arrays import Floats
from genesift.kernels.lanes import inline, lane, routine, strided, sync
from genesift.kernels.pc1.bounds import ROUNDING, ZERO, Spectrum, noise_of, root, top_of_pair
from genesift.kernels.pc1.lanczos import EXACT, Krylov, top_eigenpair, upper_bound
from genesift.kernels.pc1.moments import plus, three_at
from genesift.kernels.pc1.record import (
    ALLOWANCE,
    HIGH,
    LAST_RESIDUALS,
    LOOSENESS,
    LOW,
    PROJECTION,
    RESIDUALS,
    RITZ,
    SCALE,
    SQUARES,
    STEPS,
    THIRD,
    WIDTH,
    load_noise,
    load_ritz,
    load_spectrum,
    store_spectrum,
    store_vectors,
)
from genesift.kernels.pc1.rounded import EPSILON, Rounded
from genesift.kernels.pc1.scatter import Scatter, multiply, squared_correlation
from genesift.kernels.pc1.stepping import rotate, step
from genesift.kernels.pc1.tracker import AZ, PRESENT, Tracker, Z, measure

SHARED_STEP, STEP, REFRESH, NEW_BOUNDS, SOLVE = range(5)
"""The methods, from cheapest to costliest: a float32 product by one vector, and by three; one in float64; about ten
in float32; and about forty in float64."""

MAX_STEPS = 60
"""Conjugate-gradient steps on one subset before an exact solve."""
UNBOUNDED_STEPS = 7
"""Steps without any bound before the eigenvalues' upper bounds are suspected."""
_BOUND_COST, _FLAT_BOUND_COST = np.float32(8), np.float32(12)
"""New bounds are worth this many steps, and this many more for each unit of the root of their looseness."""
SHARED_STEPS, MIN_SHARED_WIDTH = 4, 128
"""A removal adds multiples of one vector to all three residuals, so a large trial's first steps share a direction."""
_SHARED_LAG, _SHARED_SECOND = 1.5, 0.04
"""So does the subset's own first step, while the other residuals are within these shares of |ρ||b·v| and λ₁ − λ₂."""
FINAL_RESIDUAL = 5e-6
"""What the last interval of a descent needs."""
ROOT_TURNS, _ROOT_BOUND_TURN = 7, 4
USUAL_LOOSENESS = 0.2
"""What new bounds are expected to give until some have been found."""
SECOND_TOLERANCE = 1e-3
"""The second eigenvector only has to be near enough for the steps to take over."""


@inline
def cheapest_method(record: Floats, large: bool, on_trial: bool, ending: bool) -> int:
    """The cheapest way to narrow this interval that is likely to work."""
    top, width, noise = record[RITZ], record[WIDTH], load_noise(record)
    unbounded = width >= 1.0
    if not (top > 0.0 and record[STEPS] < (3 * UNBOUNDED_STEPS if unbounded else MAX_STEPS)):
        return SOLVE
    # A last interval has far to go, so its steps come first and one refresh then clears all their noise.
    converging = ending and (record[RESIDUALS] * top) ** 2 > (FINAL_RESIDUAL * top) ** 2 + 16.0 * (noise[0] + noise[1])
    if record[ALLOWANCE] > 0.5 * width and not converging:
        noisy = noise[0] + noise[1] + noise[2] * top > (ROUNDING * top) ** 2
        return REFRESH if noisy else SOLVE
    if unbounded and record[STEPS] == UNBOUNDED_STEPS:
        return NEW_BOUNDS
    lagging = record[RESIDUALS + 2] > _SHARED_LAG * record[RESIDUALS] * abs(record[PROJECTION])
    others_can_wait = not lagging and record[RESIDUALS + 1] < _SHARED_SECOND * (top - record[RITZ + 1]) / top
    may_share = record[STEPS] < SHARED_STEPS if on_trial else record[STEPS] == 0.0 and others_can_wait
    return SHARED_STEP if large and may_share else STEP


@inline
def has_stale_bounds(record: Floats, steps: int) -> bool:
    """Whether these steps, taken since the bounds were set, have lost more by their looseness than new ones cost."""
    top, third, looseness = np.float32(record[RITZ]), np.float32(record[THIRD]), np.float32(record[LOOSENESS])
    lost = np.float32(steps) * (third - looseness * max(top - third, ZERO))
    return bool(top > ZERO and lost > third * (_BOUND_COST + _FLAT_BOUND_COST * root(looseness)))


@inline
def root_method(record: Floats, turn: int) -> int:
    """A root takes steps however narrow its interval is, and its branches inherit products without noise."""
    if not record[RITZ] > 0.0:
        return SOLVE
    if turn == _ROOT_BOUND_TURN and record[THIRD] > 2.0 * USUAL_LOOSENESS * (record[RITZ] - record[THIRD]):
        return NEW_BOUNDS if record[RESIDUALS] < 3e-3 else SOLVE
    return REFRESH if turn == ROOT_TURNS - 1 else STEP


@inline
def _copy_pair(target: Floats, source: Floats, n: int) -> None:
    for i in strided(n):
        target[0, i], target[1, i] = source[0, i], source[1, i]


@routine
def narrow(exact: Scatter, A: Rounded, tracker: Tracker, krylov: Krylov, method: int) -> None:
    """Apply one of the methods. Each heavy routine is called in one place, since a GPU inlines them all."""
    (vectors, _, record), n, present = tracker, A.width, tracker.vectors[PRESENT]
    top, low, residual, noise = 0.0, 0.0, 0.0, (0.0, 0.0, 0.0)
    sync()
    if method == SOLVE:
        for locked in range(2):
            low = top_eigenpair(exact, present, krylov, locked, SECOND_TOLERANCE if locked else EXACT, top)
            top = top if locked else low
        _copy_pair(vectors, krylov.basis, n)
        residual = (SECOND_TOLERANCE * top) ** 2
    else:
        ritz, old = load_ritz(record), load_noise(record)
        top, low, residual = ritz.top, ritz.low, (record[RESIDUALS + 1] * ritz.top) ** 2
        rotate(vectors, ritz, n)
        if method == NEW_BOUNDS:
            _copy_pair(krylov.basis, vectors, n)
        if method != REFRESH:
            noise = noise_of(old, ritz.first), noise_of(old, ritz.second), noise_of(old, ritz.rest)
            noise = plus(noise, 1.0, step(A, tracker, ritz, method == SHARED_STEP))
    if method in (SOLVE, NEW_BOUNDS):
        third = upper_bound(A, present, krylov, 2, top)
        if lane() == 0:
            # Across v₁, A is v₂'s Ritz value, its residual and a rest under the upper bound on λ₃.
            spectrum = load_spectrum(record)
            second = min(spectrum.second, top_of_pair(low, third, residual)) if third < top else spectrum.second
            store_spectrum(record, Spectrum(second, min(third, spectrum.third), spectrum.squares, top))
            # A solve's bound can drown in the rounding of a giant gene that is on trial, and is then worth a new try.
            if third < top or method == NEW_BOUNDS:
                record[LOOSENESS] = third / (top - third) if third < top else math.inf
    if method in (SOLVE, REFRESH):
        multiply(exact, present, vectors, Z, AZ, 3)
    moments = measure(vectors, n)
    if lane() == 0:
        store_vectors(record, moments, noise)
        record[SCALE], record[STEPS] = top, 0.0 if method == SOLVE else record[STEPS] + 1.0
        now = three_at(record, RESIDUALS) if method != REFRESH else (0.0, 0.0, 0.0)
        record[LAST_RESIDUALS], record[LAST_RESIDUALS + 1], record[LAST_RESIDUALS + 2] = now
        if method == SHARED_STEP:
            record[LAST_RESIDUALS + 1] = record[LAST_RESIDUALS + 2] = 0.0
        if method == SOLVE:
            if not A.by_sample:
                record[SQUARES] = min(record[SQUARES], A.size * top * top * (1.0 + EPSILON))
            record[LOW] = record[HIGH] = squared_correlation(exact, moments.bz[0], top)
    sync()
