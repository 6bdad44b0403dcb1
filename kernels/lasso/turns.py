"""The body of the lasso kernel: one turn of each unfinished task, between two products with all the genes.

A turn lists the genes that the product shows to be near the penalty. If none of them breaks the optimality
conditions, no gene does: the solution stands, and the task is solved at its next penalty. Otherwise it is solved
again at this one. Either way, the turn ends with the residuals for the next product.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import FINISHED, STARTED
from genesift.kernels.lanes import (
    dot,
    fill,
    inline,
    lane,
    lane_sum,
    pinned,
    routine,
    strided,
    sync,
    take_ticket,
    write_state,
)
from genesift.kernels.lasso.likelihoods import Likelihood
from genesift.kernels.lasso.newton import Quadratic, term_norm
from genesift.kernels.lasso.working_set import (
    FULL,
    MOVED,
    OPTIMAL,
    TOLERANCE,
    WorkingSet,
    evaluate,
    load_gene,
    solve,
    strength,
)

PENALTY_RATIO = 0.93
"""Each penalty is this share of the one before."""
_STRONG_RULE = 2 * PENALTY_RATIO - 1
"""A gene whose slope is under this share of one penalty seldom enters at the next (Tibshirani's strong rule)."""
_SINGLE_ROUNDING = 2.0**-23
_BLOCK = 64

STATUS, STEP, SAMPLES, ENTERED = range(4)
"""The fields of a task's state."""
NEW, RUNNING, DONE, NEEDS_ROOM = range(4)
CHANGES, FITTED, RESIDUALS, CENTRED = range(4)
SAMPLE_ROWS = 4


class PathJob(NamedTuple):
    tickets: Ints
    launch_work: int
    family: int
    steps: int
    profiles: Floats
    largest_norm: float
    """Of any profile."""
    # Per unfinished task
    live: Ints
    screen: NDArray[np.float32]
    """Each gene's product with the task's ``directions``, or the norm of its products if there are several classes."""
    # Per task
    states: Ints
    orders: Ints
    weights: Floats
    targets: Floats
    penalties: Floats
    """The current one. At the first step, a slope that counts as 0."""
    members: Ints
    coefficients: Floats
    directions: NDArray[np.float32]
    """The residuals, scaled so that no product with a profile exceeds 1."""
    entered: Ints
    entry_penalties: Floats
    # Per worker
    candidates: Ints
    strengths: Floats
    designs: Floats
    matrices: Floats
    term_rows: Floats
    sample_rows: Floats


@inline
def _largest_product(genes: WorkingSet, largest_norm: float) -> float:
    squares = 0.0
    for k in range(genes.residuals.shape[0]):
        squares += dot(genes.residuals[k], genes.residuals[k], genes.residuals.shape[1])
    return max(largest_norm * math.sqrt(squares), 1e-300)


@inline
def _count_over(block: NDArray[np.float32], limit: float) -> float:
    over, single = np.float32(0.0), np.float32(limit)
    for j in strided(block.size):
        over += np.float32(abs(block[j]) > single)
    return lane_sum(float(over))


@routine
def _highest_strength(genes: WorkingSet, screen: NDArray[np.float32], rounding: float) -> float:
    """The penalty at which the first gene enters."""
    peak, highest = 0.0, 0.0
    for first in range(0, screen.size, _BLOCK):
        if _count_over(screen[first : first + _BLOCK], peak - 2 * rounding):
            for gene in range(first, min(first + _BLOCK, screen.size)):
                if abs(screen[gene]) > peak - 2 * rounding:
                    peak, highest = max(peak, abs(screen[gene])), max(highest, strength(genes, gene))
    return highest


@routine
def _list_candidates(genes: WorkingSet, screen: NDArray[np.float32], rough_limit: float, limit: float) -> int:
    """The genes whose strength exceeds ``limit``. The screen's rounding, which depends on the batch, changes none."""
    count = 0
    for first in range(0, screen.size, _BLOCK):
        if _count_over(screen[first : first + _BLOCK], rough_limit):
            for gene in range(first, min(first + _BLOCK, screen.size)):
                if abs(screen[gene]) > rough_limit and strength(genes, gene) > limit:
                    if lane() == 0:
                        genes.candidates[count] = gene
                    count += 1
    sync()
    return count


@routine
def _record_entries(own: Quadratic, members: Ints, entered: Ints, count: int) -> int:
    """List the genes that are in the model for the first time, largest coefficient first. Gives the new count."""
    while count < entered.size:
        best, largest = -1, 0.0
        for term in range(1, members[0]):
            gene, size = members[term], term_norm(own.coefficients, term, own.changes.shape[0])
            ahead = size > largest * (1.0 + TOLERANCE) or (size > largest * (1.0 - TOLERANCE) and gene < best)
            for earlier in range(count if ahead else 0):
                ahead &= entered[earlier] != gene
            if ahead:
                best, largest = gene, size
        if best < 0:
            break
        write_state(entered, count, best)
        count += 1
    return count


@inline
def _advance(job: PathJob, task: int, model: Likelihood, own: Quadratic, genes: WorkingSet, slot: int) -> int:
    """Gives the task's new status."""
    state, screen, penalty = job.states[task], job.screen[slot], job.penalties[task]
    unit = _largest_product(genes, job.largest_norm)
    rounding = (job.profiles.shape[1] + 4) * _SINGLE_ROUNDING
    if state[STEP] == 0:
        highest = _highest_strength(genes, screen, rounding)
        if highest <= penalty:
            return DONE
        penalty = highest
    count = _list_candidates(genes, screen, _STRONG_RULE * penalty / unit - rounding, _STRONG_RULE * penalty)
    while True:
        ending = solve(model, own, genes, count, penalty)
        if ending != OPTIMAL:
            break
        known = state[ENTERED]
        write_state(state, ENTERED, _record_entries(own, genes.members, job.entered[task], known))
        for k in range(known, state[ENTERED] if lane() == 0 else 0):
            job.entry_penalties[task, k] = penalty
        if state[STEP] == job.steps or state[ENTERED] == job.entered.shape[1]:
            return DONE
        write_state(state, STEP, state[STEP] + 1)
        penalty *= PENALTY_RATIO
    if lane() == 0:
        job.penalties[task] = penalty
    return RUNNING if ending == MOVED else NEEDS_ROOM if ending == FULL else DONE


@inline
def _turn(job: PathJob, worker: int, slot: int) -> None:
    task, rows = job.live[slot], job.sample_rows[worker]
    state, members, design = job.states[task], job.members[task], job.designs[worker]
    model = Likelihood(job.family, state[SAMPLES], job.weights[task], job.targets[task], rows[FITTED], rows[RESIDUALS])
    hessian, system = job.matrices[worker, 0], job.matrices[worker, 1]
    own = Quadratic(design, job.coefficients[task], job.term_rows[worker], hessian, system, rows[CHANGES])
    genes = WorkingSet(
        job.profiles, job.orders[task], rows[CENTRED], members, job.candidates[worker], job.strengths[worker]
    )
    # On the genes' scale, the intercept's slope can be held to their tolerance.
    fill(design[0], job.largest_norm, model.samples)
    for term in range(1, members[0]):
        load_gene(model, genes, members[term], design[term])
    evaluate(model, own, genes)
    write_state(state, STATUS, RUNNING if state[STATUS] == NEW else _advance(job, task, model, own, genes, slot))
    unit = _largest_product(genes, job.largest_norm)
    for k in range(genes.residuals.shape[0]):
        for i in strided(genes.residuals.shape[1]):
            job.directions[task, k, i] = genes.residuals[k, i] / unit


@inline
def run_turns(worker: int, job: PathJob) -> bool:
    for _ in range(1 + job.launch_work // (job.matrices.shape[2] ** 2 * job.profiles.shape[1])):
        slot = take_ticket(job.tickets, STARTED)
        if slot >= job.live.size:
            return False
        _turn(job, pinned(worker), slot)
        take_ticket(job.tickets, FINISHED)
    return True
