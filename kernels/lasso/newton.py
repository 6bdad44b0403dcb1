"""One proximal Newton step on a working set: coordinate descent on a quadratic model of the loss.

A term is the intercept (term 0) or a gene, and has one coefficient for each class. A gene's penalty is on the
Euclidean norm of its coefficients, so it enters for all classes at once.
"""

import math
from typing import NamedTuple

from genesift.kernels.arrays import Floats
from genesift.kernels.lanes import add_scaled, dot, fill, inline, lane, routine, set_scaled, strided, sync
from genesift.kernels.lasso.likelihoods import COX, GAUSSIAN, Likelihood, write_curvature

MAX_SWEEPS, SWEEPS_PER_JUMP = 400, 4
_JITTER = 1e-12
"""This share of its diagonal makes a singular system solvable. The step is then long, and ends where a gene leaves."""
_IMMOVABLE, _MAX_HALVINGS = 1e200, 20
SLOPES, TRIAL, BOUNDS, MOVES = range(4)
TERM_ROWS = 4


class Quadratic(NamedTuple):
    design: Floats
    """Terms × samples. Genes are centred on the task's weighted mean."""
    coefficients: Floats
    """Class k of term j is at j × classes + k."""
    rows: Floats
    """``TERM_ROWS`` vectors as long as the coefficients."""
    hessian: Floats
    system: Floats
    """Scratch like the Hessian, with a column more."""
    changes: Floats
    """Classes × samples of scratch."""


@inline
def term_norm(values: Floats, term: int, classes: int) -> float:
    if classes == 1:
        return float(abs(values[term]))
    squares = 0.0
    for k in range(term * classes, (term + 1) * classes):
        squares += values[k] * values[k]
    return math.sqrt(squares)


@inline
def write_predictors(design: Floats, coefficients: Floats, terms: int, samples: int, predictors: Floats) -> None:
    classes = predictors.shape[0]
    for k in range(classes):
        fill(predictors[k], 0.0, samples)
        for term in range(terms):
            add_scaled(predictors[k], coefficients[term * classes + k], design[term], samples)


@inline
def write_slopes(model: Likelihood, own: Quadratic, term: int) -> None:
    classes = model.residuals.shape[0]
    for k in range(classes):
        slope = dot(own.design[term], model.residuals[k], model.samples)
        if lane() == 0:
            own.rows[SLOPES, term * classes + k] = slope
    sync()


@routine
def worst_violation(own: Quadratic, terms: int, penalty: float) -> float:
    """The largest distance of a term's slopes from what the Karush–Kuhn–Tucker conditions allow."""
    slopes, classes = own.rows[SLOPES], own.changes.shape[0]
    worst = term_norm(slopes, 0, classes)
    for term in range(1, terms):
        size = term_norm(own.coefficients, term, classes)
        if size == 0.0:
            worst = max(worst, term_norm(slopes, term, classes) - penalty)
        else:
            for k in range(term * classes, (term + 1) * classes):
                worst = max(worst, abs(slopes[k] - penalty * own.coefficients[k] / size))
    return worst


@routine
def _write_hessian(model: Likelihood, own: Quadratic, terms: int) -> None:
    """And for each term, Gershgorin's bound on the curvature within its block."""
    classes, hessian = own.changes.shape[0], own.hessian
    for term in range(terms):
        bound = 0.0
        for own_class in range(classes):
            write_curvature(model, own.design[term], own_class, own.changes)
            row, within = term * classes + own_class, 0.0
            for k in range(classes):
                product, entry = own.changes[k], 0.0
                for other in range(term + 1):
                    entry = dot(own.design[other], product, model.samples)
                    if lane() == 0:
                        hessian[row, other * classes + k] = hessian[other * classes + k, row] = entry
                within += abs(entry)
            bound = max(bound, within)
        if lane() == 0:
            # Cox's likelihood has no intercept.
            own.rows[BOUNDS, term] = bound if term or model.family != COX else 0.0
    sync()


@routine
def _sweep(own: Quadratic, terms: int, penalty: float) -> float:
    """Soft-threshold each term in turn, and keep the slopes up to date. Gives the largest violation that it met."""
    slopes, trial, moves, classes = own.rows[SLOPES], own.rows[TRIAL], own.rows[MOVES], own.changes.shape[0]
    worst = 0.0
    for term in range(terms):
        bound, start, squares = own.rows[BOUNDS, term], term * classes, 0.0
        if bound <= 0.0:
            continue
        for k in range(start, start + classes):
            squares += (bound * trial[k] + slopes[k]) ** 2
        pull, limit = math.sqrt(squares), penalty if term else 0.0
        scale = (pull - limit) / (pull * bound) if pull > limit else 0.0
        sync()
        if lane() == 0:
            for k in range(start, start + classes):
                moves[k] = scale * (bound * trial[k] + slopes[k]) - trial[k]
                trial[k] += moves[k]
        sync()
        for k in range(start, start + classes):
            if moves[k] != 0.0:
                worst = max(worst, bound * abs(moves[k]))
                add_scaled(slopes, -moves[k], own.hessian[k], terms * classes)
        sync()
    return worst


@inline
def _write_system(own: Quadratic, terms: int, penalty: float) -> None:
    """Newton's equations for the terms that are not 0, along which the penalty is smooth. The others stay."""
    system, trial, classes = own.system, own.rows[TRIAL], own.changes.shape[0]
    length = terms * classes
    for row in range(length):
        set_scaled(system[row], 1.0, own.hessian[row], length)
    sync()
    for term in range(terms if lane() == 0 else 0):
        size, bound = term_norm(trial, term, classes), own.rows[BOUNDS, term]
        for row in range(term * classes, (term + 1) * classes):
            system[row, length] = own.rows[SLOPES, row]
            if size == 0.0 or bound <= 0.0:
                system[row, row] = _IMMOVABLE
            elif term:
                # The norm's gradient is u = β/‖β‖, and its Hessian (I − uuᵀ)/‖β‖.
                system[row, length] -= penalty * trial[row] / size
                for k in range(term * classes, (term + 1) * classes):
                    system[row, k] += penalty / size * ((k == row) - (trial[row] / size) * (trial[k] / size))
            system[row, row] += _JITTER * bound
    sync()


@inline
def _solve_system(system: Floats, length: int, solution: Floats) -> None:
    """By elimination in the upper triangle. The system is positive definite, so it needs no pivoting."""
    for pivot in range(length):
        for row in range(pivot + 1, length if system[pivot, pivot] < _IMMOVABLE else 0):
            factor = -system[pivot, row] / system[pivot, pivot]
            add_scaled(system[row, row:], factor, system[pivot, row:], length + 1 - row)
        sync()
    fill(solution, 0.0, length)
    for row in range(length - 1, -1, -1):
        known = dot(system[row], solution, length)
        if lane() == 0 and system[row, row] < _IMMOVABLE:
            solution[row] = (system[row, length] - known) / system[row, row]
        sync()


@inline
def _penalty_change(trial: Floats, moves: Floats, terms: int, classes: int, share: float) -> float:
    """Of the sum of the genes' norms, as (‖a‖² − ‖b‖²)/(‖a‖ + ‖b‖), which loses no digits to a small move."""
    change = 0.0
    for term in range(1, terms):
        before, rise = term_norm(trial, term, classes), 0.0
        for k in range(term * classes, (term + 1) * classes):
            rise += share * moves[k] * (2.0 * trial[k] + share * moves[k])
        if before > 0.0:
            change += rise / (before + math.sqrt(max(before * before + rise, 0.0)))
    return change


@routine
def _jump(own: Quadratic, terms: int, penalty: float) -> None:
    """Solve for the genes that are in, as far as the first that would leave. Sweeps alone creep among similar genes."""
    slopes, trial, moves, classes = own.rows[SLOPES], own.rows[TRIAL], own.rows[MOVES], own.changes.shape[0]
    length, share, curved = terms * classes, 1.0, own.system[0]
    _write_system(own, terms, penalty)
    _solve_system(own.system, length, moves)
    for term in range(1, terms):
        squares, inward = term_norm(trial, term, classes) ** 2, 0.0
        for k in range(term * classes, (term + 1) * classes):
            inward -= trial[k] * moves[k]
        if share * inward > squares:
            share = squares / inward
    fill(curved, 0.0, length)
    for row in range(length):
        add_scaled(curved, moves[row], own.hessian[row], length)
    gain, curvature = dot(slopes, moves, length), dot(curved, moves, length)
    for _ in range(_MAX_HALVINGS):
        if share * (gain - 0.5 * share * curvature) > penalty * _penalty_change(trial, moves, terms, classes, share):
            sync()
            add_scaled(trial, share, moves, length)
            add_scaled(slopes, -share, curved, length)
            break
        share *= 0.5
    sync()


@inline
def _step_length(model: Likelihood, own: Quadratic, terms: int) -> float:
    """A step that moves the predictors over a range r > 1 can overshoot. Cut to 1 or log(1 + r), it must descend."""
    if model.family == GAUSSIAN:
        return 1.0
    write_predictors(own.design, own.rows[MOVES], terms, model.samples, own.changes)
    sync()
    low, high = 0.0, 0.0
    for k in range(own.changes.shape[0]):
        for i in range(model.samples):
            low, high = min(low, own.changes[k, i]), max(high, own.changes[k, i])
    reach = max(high - low, 1.0)
    return max(math.log(1.0 + reach), 1.0) / reach


@routine
def newton_step(model: Likelihood, own: Quadratic, terms: int, penalty: float, tolerance: float) -> None:
    """From the current slopes, solve the quadratic model to ``tolerance``, and move the coefficients toward that."""
    coefficients, trial, moves = own.coefficients, own.rows[TRIAL], own.rows[MOVES]
    length = terms * own.changes.shape[0]
    for k in strided(length):
        trial[k] = coefficients[k]
    _write_hessian(model, own, terms)
    for sweep in range(1, MAX_SWEEPS):
        if _sweep(own, terms, penalty) <= tolerance:
            break
        if sweep % SWEEPS_PER_JUMP == 0:
            _jump(own, terms, penalty)
    for k in strided(length):
        moves[k] = trial[k] - coefficients[k]
    sync()
    share = _step_length(model, own, terms)
    for k in strided(length):
        coefficients[k] += share * moves[k]
    sync()
