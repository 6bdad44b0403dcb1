"""The nodes that wait to be split, queued by size so that a tile's columns are about equally long."""

import numpy as np

from genesift.kernels.forest.bags import bag_size
from genesift.kernels.forest.families import is_mixed
from genesift.kernels.forest.job import (
    BOTH_WAIT,
    CASES,
    COLUMNS,
    FIRST_NODE,
    GENES,
    LEFTS,
    NO_NODE,
    NODE,
    NODES,
    PARENTS,
    QUEUE,
    RIGHTS,
    ROOT,
    ROWS,
    SIDE,
    SIZE,
    START,
    TEST_START,
    TESTING,
    TESTS,
    TOTAL,
    TRAINING,
    TREE,
    TREES,
    TRIED,
    ForestJob,
    Int32s,
)
from genesift.kernels.forest.one_gene import settle_tests
from genesift.kernels.lanes import count_off, inline, lane, strided, sync, write_state
from genesift.kernels.rows import (
    RUN,
    WIDTH,
    Row,
    Tile,
    choose,
    column_numbers,
    convert,
    gather,
    in_own_columns,
    load,
    scatter,
    spread,
    store,
    write_runs,
)

DONE = 0
"""The queue of the nodes that need no split. Nothing is taken from it."""


@inline
def _push(job: ForestJob, worker: int, size: np.uint64, node: np.uint64) -> None:
    stack = np.uint64(count_off(job.queued[worker], size) & WIDTH - 1)
    job.next_nodes[worker, node], job.queues[worker, size, stack] = job.queues[worker, size, stack], node


@inline
def _enqueue(job: ForestJob, worker: int, waits: Row, columns_in_use: int) -> None:
    """Write the families' parents to the columns' records, and queue those that wait."""
    families, columns = job.families[worker], job.columns[worker]
    if in_own_columns(waits):
        write_runs(families, RUN, job.nodes[worker], RUN * load(columns, NODE))
    store(columns, QUEUE, choose(waits, load(families, SIZE), DONE))
    for k in strided(columns_in_use):
        _push(job, worker, np.uint64(columns[QUEUE, k]), np.uint64(columns[NODE, k]))
    sync()


@inline
def _is_reached(job: ForestJob, families: Tile, first: int) -> Row:
    """Whether a test sample reaches the node, or its tree is kept."""
    return load(families, first + TESTS) >= (0 if job.keep_trees else 1)


@inline
def _hand_out_tests(job: ForestJob, worker: int, first: int, end: int) -> None:
    tested, held_out = job.states[worker, TESTING], job.held_out[worker]
    for tree in range(first, end):
        tests = job.tests[worker, tree * tested :]
        for i in strided(tested):
            tests[i] = held_out[i]


@inline
def plant_roots(job: ForestJob, worker: int, task: Int32s) -> None:
    state, families, counts, trees = job.states[worker], job.families[worker], job.bag_counts[worker], int(task[TREES])
    for first in range(0, trees, WIDTH):
        tree = first + column_numbers()
        store(families, TREE, tree)
        store(families, SIDE, spread(ROOT, np.uint16))
        store(families, START, spread(0, np.uint16))
        store(families, SIZE, choose(tree < trees, gather(counts, 2 * tree), 0))
        store(families, TOTAL, spread(bag_size(job, state, task), np.uint16))
        store(families, CASES, gather(counts, 2 * tree + 1))
        store(families, TEST_START, spread(0, np.uint16))
        if task[GENES] == 1 and not (job.keep_trees or job.shifted):
            store(families, TESTS, convert(settle_tests(job, worker, task), np.uint16))
        else:
            _hand_out_tests(job, worker, first, min(first + WIDTH, trees))
            store(families, TESTS, spread(state[TESTING], np.uint16))
        store(job.columns[worker], NODE, FIRST_NODE + tree)
        _enqueue(job, worker, (tree < trees) & _is_reached(job, families, PARENTS), min(WIDTH, trees - first))
    if lane() == 0:
        state[NODES], state[ROWS] = FIRST_NODE + trees, state[TRAINING]


@inline
def queue_children(job: ForestJob, worker: int) -> None:
    """A mixed child that is reached waits, in its parent's record. If both do, the right takes a new one."""
    state, families, columns = job.states[worker], job.families[worker], job.columns[worker]
    left = is_mixed(families, LEFTS) & _is_reached(job, families, LEFTS)
    right = is_mixed(families, RIGHTS) & _is_reached(job, families, RIGHTS)
    for field in range(RUN):
        # A column without a node writes to the empty one, which must stay so.
        child = choose(left, load(families, LEFTS + field), choose(right, load(families, RIGHTS + field), 0))
        store(families, field, child)
    store(columns, BOTH_WAIT, convert(left & right, np.uint32))
    _enqueue(job, worker, left | right, int(state[COLUMNS]))
    for k in strided(WIDTH):
        if columns[BOTH_WAIT, k]:
            node = np.uint64(count_off(state, NODES))
            for field in range(RUN):
                job.nodes[worker, node, field] = families[RIGHTS + field, k]
            _push(job, worker, np.uint64(families[RIGHTS + SIZE, k]), node)
    sync()


@inline
def take_largest(job: ForestJob, worker: int) -> None:
    """Give each column one of the largest waiting nodes. No node is larger than the last tile was long."""
    state, queued, queues, column = job.states[worker], job.queued[worker], job.queues[worker], column_numbers()
    size, rows, count, stacks = int(state[ROWS]), 0, 0, column
    while count < WIDTH and size > DONE:
        waiting = int(queued[np.uint64(size)])
        if waiting:
            taken = min(waiting, WIDTH - count)
            stacks = choose(column >= count, WIDTH * size + (waiting - 1 + count - column & WIDTH - 1), stacks)
            write_state(queued, size, waiting - taken)
            rows, count = max(rows, size), count + taken
        size -= 1
    stacks = choose(column < count, stacks, WIDTH * DONE + column)
    node = choose(column < count, gather(queues, stacks), NO_NODE)
    scatter(queues, stacks, gather(job.next_nodes[worker], node))
    store(job.columns[worker], NODE, node)
    sync()
    if lane() == 0:
        state[ROWS], state[COLUMNS], state[TRIED] = rows, count, 0
