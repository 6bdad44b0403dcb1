"""What the descent kernel is handed, and the state of a descent that each worker keeps between launches."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, Floats, Indices, Ints, Singles, Words
from genesift.kernels.lanes import inline, lane, lane_sum, routine, strided, sync, write_state
from genesift.kernels.pc1.record import HIGH, RITZ, SCALE, SQUARES, STEPS, copy_record, store_vectors
from genesift.kernels.pc1.rounded import Rounded, absorb, gather_block, list_present, tiled
from genesift.kernels.pc1.scatter import Scatter
from genesift.kernels.pc1.tracker import PRESENT, VECTOR_ROWS, Gene, Tracker, copy_vectors, measure

COMPACTION_COST = 12
"""In gene space, a subset moves to a smaller matrix once this much work for each entry has gone to removed genes."""
REBUILD_AT = 1 / 8
"""In sample space, the matrix is summed afresh once this share of its trace is left, against cancellation."""
ABSORBING_ERROR = 16.0
"""The rounding that a sample-space matrix gathers, as a multiple of that of its entries when it was summed.
The entries' errors are independent, so a product with n samples meets 1/√n of their Frobenius norm."""

# A worker's state. WORK is what it has spent on this descent at this width, and UNRENEWED
# the steps that it has taken since it last found new bounds.
STAGE, TASK, PROBLEM, SIZE, TRIED, WIDTH, HELD, WORK, SPENT, UNRENEWED = range(10)
STATE_FIELDS = 16
# Its stages: without a task; about to draw candidates; with a candidate on trial, last in the pool; the same, once
# the subset's vectors have improved, and about to screen it again; the same, once the trial has vectors of its own;
# without a candidate that helps; and finding a root.
IDLE, DRAWING, ON_TRIAL, IMPROVED, RESCREENING, FORKED, ENDING, ROOTING = range(8)
# Its two trackers.
CURRENT, TRIAL = range(2)


class DescentJob(NamedTuple):
    """Problems in one space, padded to one shape. Task ``k`` is a branch of problem ``k // branches``."""

    tickets: Ints
    launch_work: int
    branches: int
    """0 makes each problem one task: to find the root from which its branches start."""
    by_sample: bool
    # Per problem
    keys: Words
    genes: Ints
    required: Ints
    """How many genes are never tried. They lead the pool, and stay there."""
    dimensions: Ints
    """The genes or the samples, as the space has it."""
    root_pools: Indices
    exact: Floats
    """The scatter matrix, which in sample space follows the profiles."""
    matrices: Singles
    profiles: Singles
    variances: Floats
    """Each gene's sum of squares."""
    root_vectors: Floats
    root_records: Floats
    # Per task
    masks: Bools
    removed: NDArray[np.int32]
    squared_correlations: Floats
    # Per worker
    states: Ints
    traces: Floats
    """In sample space, the trace of the worker's matrix when it was summed."""
    pools: Indices
    """The genes that are left, then the removed ones from last to first."""
    slots: Indices
    columns: Indices
    vectors: Floats
    directions: Singles
    records: Floats
    own_matrices: Singles
    products: Singles
    orders: Indices
    bases: Floats
    tridiagonals: Floats


@inline
def _is_compact(job: DescentJob, state: Ints) -> bool:
    compact: bool = state[WIDTH] < job.dimensions[state[PROBLEM]]
    return compact


@inline
def tracker_of(job: DescentJob, worker: int, side: int) -> Tracker:
    return Tracker(job.vectors[worker, side], job.directions[worker, side], job.records[worker, side])


@inline
def gene_at(job: DescentJob, worker: int, position: int) -> Gene:
    state = job.states[worker]
    if job.by_sample:
        return Gene(True, job.profiles[state[PROBLEM], job.pools[worker, position]], np.uint32(0), state[WIDTH])
    slot = job.slots[worker, position]
    x = job.own_matrices[worker, slot] if _is_compact(job, state) else job.matrices[state[PROBLEM], slot]
    return Gene(False, x, slot, state[WIDTH])


@inline
def exact_subset(job: DescentJob, worker: int, size: int, top: float) -> Scatter:
    """In sample space, it is the root less the removed genes while those are fewer and λ₁, about ``top``, holds up."""
    state, pool, slots = job.states[worker], job.pools[worker], job.slots[worker]
    whole, columns = job.exact[state[PROBLEM]], job.columns[worker, : state[WIDTH] * _is_compact(job, state)]
    genes, matrix = job.genes[state[PROBLEM]], whole[whole.shape[0] - job.matrices.shape[1] :]
    near_root = 2 * size > genes and top > REBUILD_AT * job.root_records[state[PROBLEM], RITZ]
    held = genes if job.by_sample and near_root else 0
    return Scatter(job.by_sample, matrix, whole, pool, slots, columns, state[WIDTH], held, size, state[SPENT:])


@inline
def rounded_subset(job: DescentJob, worker: int, size: int) -> Rounded:
    """The first ``size`` genes of the worker's pool: all that are left, or all but the one on trial."""
    state, record = job.states[worker], job.records[worker, CURRENT]
    problem = state[PROBLEM]
    rows = job.dimensions[problem] if job.by_sample else size
    return Rounded(
        job.by_sample,
        job.own_matrices[worker] if job.by_sample or _is_compact(job, state) else job.matrices[problem],
        job.profiles[problem],
        job.pools[worker],
        job.slots[worker],
        rows,
        state[WIDTH],
        state[HELD] if job.by_sample else size,
        size,
        math.sqrt((ABSORBING_ERROR * job.traces[worker, 0]) ** 2 / rows if job.by_sample else record[SQUARES]),
        job.products[worker],
        job.orders[worker],
        state[SPENT:],
    )


@inline
def _trace(job: DescentJob, worker: int) -> float:
    state, total = job.states[worker], 0.0
    variances, pool = job.variances[state[PROBLEM]], job.pools[worker]
    for i in strided(state[SIZE]):
        total += variances[pool[i]]
    return lane_sum(total)


@inline
def begin(job: DescentJob, worker: int, task: int) -> None:
    """Set the worker at the root of a task's problem."""
    problem = task // max(job.branches, 1)
    genes, width, state = job.genes[problem], tiled(job.dimensions[problem]), job.states[worker]
    for i in strided(genes):
        job.pools[worker, i] = job.root_pools[problem, i]
    for i in strided(width):
        job.slots[worker, i] = i if job.by_sample or i >= genes else job.root_pools[problem, i]
    copy_vectors(job.vectors[worker, CURRENT], job.root_vectors[problem], width)
    copy_record(job.records[worker, CURRENT], job.root_records[problem])
    if lane() == 0:
        state[STAGE], state[TASK], state[PROBLEM] = DRAWING if job.branches else ROOTING, task, problem
        state[SIZE], state[TRIED], state[WIDTH], state[HELD], state[WORK] = genes, 0, width, genes, 0
        state[UNRENEWED] = 0
    sync()
    if job.branches == 0:
        moments, record = measure(job.vectors[worker, CURRENT], width), job.records[worker, CURRENT]
        if lane() == 0:
            store_vectors(record, moments, (0.0, 0.0, 0.0))
            record[SCALE], record[HIGH] = moments.za[0], 1.0
    if job.by_sample:
        for row in range(job.dimensions[problem]):
            source, target = job.matrices[problem, row], job.own_matrices[worker, row]
            for i in strided(width):
                target[i] = source[i]
        trace = _trace(job, worker)
        if lane() == 0:
            job.traces[worker, 0] = trace


@inline
def catch_up(job: DescentJob, worker: int) -> None:
    """In sample space, take the genes that were removed since the last product out of the matrix."""
    state = job.states[worker]
    size = state[SIZE]
    if job.by_sample and state[HELD] > size:
        trace = _trace(job, worker)
        afresh = trace < REBUILD_AT * job.traces[worker, 0] or state[HELD] > 2 * size
        absorb(rounded_subset(job, worker, size), afresh)
        write_state(state, HELD, size)
        if afresh and lane() == 0:
            job.traces[worker, 0] = trace
    sync()


@routine
def _pack_vectors(vectors: Floats, slots: Indices, size: int) -> None:
    """The trial's vectors are free, and serve as scratch."""
    for row in range(VECTOR_ROWS):
        for i in strided(tiled(size)):
            vectors[TRIAL, row, i] = vectors[CURRENT, row, slots[i]] if i < size else 0.0
    sync()
    copy_vectors(vectors[CURRENT], vectors[TRIAL], tiled(size))


@routine
def _renumber(pool: Indices, slots: Indices, columns: Indices, order: Indices, size: int) -> None:
    """Give the genes the first coordinates, in their old ``order``, so that a row is gathered from left to right."""
    for i in strided(size):
        columns[order[i]] = i
    sync()
    for i in strided(size):
        slots[i] = columns[slots[i]]
    sync()
    for i in strided(tiled(size)):
        if i >= size:
            slots[i] = i
        columns[slots[i]] = pool[i] if i < size else pool[0]
    sync()


@inline
def compact_if_it_pays(job: DescentJob, worker: int) -> None:
    """Move a gene-space subset into the worker's own matrix, without the rows and columns of removed genes."""
    state, slots, columns, order = job.states[worker], job.slots[worker], job.columns[worker], job.orders[worker]
    size, width = state[SIZE], tiled(state[SIZE])
    idle = state[WORK] * (state[WIDTH] - width)
    if job.by_sample or width > job.own_matrices.shape[1] or idle <= COMPACTION_COST * size * width * state[WIDTH]:
        return
    list_present(job.vectors[worker, CURRENT, PRESENT], state[WIDTH], order)
    _pack_vectors(job.vectors[worker], order, size)
    _renumber(job.pools[worker], slots, columns, order, size)
    gather_block(job.matrices[state[PROBLEM]], columns, size, job.own_matrices[worker])
    if lane() == 0:
        state[WIDTH], state[WORK], job.records[worker, CURRENT, STEPS] = width, 0, 0.0
        state[SPENT] += 4 * size * width
    sync()
