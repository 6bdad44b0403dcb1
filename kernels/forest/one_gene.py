"""The votes of trees on one gene, without growing them.

Such a tree parts every two neighbouring values of its bag at their midpoint, unless both are all of one class. So a
test gets the larger class of the bag's nearest value. Only where that value's classes weigh the same does the tree's
shape matter, since its leaf then tosses a coin.
"""

import numpy as np

from genesift.kernels.forest.families import run_starts, table_starts
from genesift.kernels.forest.job import (
    FIRST_GENE,
    HALF_BITS,
    INDEX_SHIFT,
    LOW_HALF,
    SIZE,
    START,
    TEST_START,
    TESTING,
    ForestJob,
    Int32s,
)
from genesift.kernels.forest.partitioning import midpoint
from genesift.kernels.forest.sums import add_items
from genesift.kernels.lanes import inline
from genesift.kernels.rows import Row, choose, convert, gather, load, own_greatest, read_runs, scatter, spread, store

# neighbour = rank << 2 | its verdict
NONE, TIED, CONTROL, CASE = range(4)
VERDICT_BITS, VERDICT = 2, 3


@inline
def _nearer(neighbour: Row, rank: int, weights: Row) -> Row:
    """This rank where the bag has it, and otherwise the neighbour so far."""
    cases = weights >> HALF_BITS
    controls = (weights & LOW_HALF) - cases
    verdict = choose(cases == controls, TIED, CONTROL + convert(cases > controls, np.uint32))
    return choose(weights == 0, neighbour, verdict | rank << VERDICT_BITS)


@inline
def _find_neighbours(job: ForestJob, worker: int, starts: Row) -> None:
    """For each rank, the bag's nearest that is not over it goes to the keys, and that not under it to the tile."""
    families, tile, sums, items = job.families[worker], job.tile[worker], job.sums[worker], job.items[worker, 1]
    rows, ranks = own_greatest(load(families, SIZE)), job.ranks.shape[1]
    read_runs(tile, rows, items, run_starts(families, START, items.shape[1]))
    add_items(job, worker, rows, job.ranks, starts, ranks)
    below = above = spread(NONE, np.uint32)
    for rank in range(ranks):
        mirrored = ranks - 1 - rank
        below, above = _nearer(below, rank, load(sums, rank)), _nearer(above, mirrored, load(sums, mirrored))
        store(job.sorted_keys[worker], rank, below)
        store(tile, mirrored, above)


@inline
def _level(job: ForestJob, starts: Row, neighbour: Row) -> Row:
    return gather(job.levels, starts + (neighbour >> VERDICT_BITS))


@inline
def settle_tests(job: ForestJob, worker: int, task: Int32s) -> Row:
    """Give the roots their tests. Those that need the tree come first, and their number is returned."""
    gene, tested, tests = job.genes[task[FIRST_GENE]], int(job.states[worker, TESTING]), job.tests[worker]
    starts, runs = table_starts(job, spread(gene, np.uint32)), run_starts(job.families[worker], TEST_START, tested)
    _find_neighbours(job, worker, starts)
    unsettled = spread(0, np.uint32)
    for k in range(tested):
        test = int(job.held_out[worker, k])
        rank, value = job.ranks[gene, test >> INDEX_SHIFT], job.values[gene, test >> INDEX_SHIFT]
        below = convert(load(job.sorted_keys[worker], rank), np.uint32)
        above = convert(load(job.tile[worker], rank), np.uint32)
        right = midpoint(_level(job, starts, below), _level(job, starts, above)) < value
        verdict = choose((below == NONE) | right & (above != NONE), above, below) & VERDICT
        place = choose(verdict == TIED, unsettled, tested - 1 - k + unsettled)
        scatter(tests, runs + place, convert(verdict == CASE, tests.dtype) | test)
        unsettled = unsettled + convert(verdict == TIED, np.uint32)
    return unsettled
