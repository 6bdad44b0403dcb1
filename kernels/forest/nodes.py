"""The nodes that wait to be split, queued by size so that a tile's columns are about equally long."""

import numpy as np

from genesift.kernels.arrays import Ints
from genesift.kernels.forest.job import (
    BEST_MERIT,
    CASE_TOTALS,
    CASES,
    COLUMNS,
    LINK,
    NEXT,
    NODE,
    ROWS,
    SIZE,
    START,
    TEST_START,
    TESTS,
    TOTAL,
    TOTALS,
    TREE,
    TRIED,
    ForestJob,
    Int32s,
)
from genesift.kernels.lanes import inline

DONE = 0
"""The queue of the nodes that need no split. Nothing is taken from it."""


@inline
def describe(
    node: Int32s, tree: int, start: int, size: int, test_start: int, tests: int, total: int, cases: int, link: int
) -> None:
    node[TREE], node[START], node[SIZE], node[TEST_START] = tree, start, size, test_start
    node[TESTS], node[TOTAL], node[CASES], node[LINK] = tests, total, cases, link


@inline
def enqueue(nodes: Int32s, queues: Int32s, index: np.uint64, keep_trees: bool) -> bool:
    """Queue a node, unless it is pure, or no test sample reaches it and its tree is not kept. Says if it waits."""
    node = nodes[index]
    waits: bool = (node[CASES] > 0) & (node[CASES] < node[TOTAL]) & ((node[TESTS] > 0) | keep_trees)
    size = np.uint64(node[SIZE] * np.int64(waits))
    node[NEXT] = queues[size]
    queues[size] = index
    return waits


@inline
def take_largest(job: ForestJob, worker: int, place: Ints) -> None:
    """Give each column one of the largest waiting nodes. No node is larger than the last tile was long."""
    nodes, queues, measures = job.nodes[worker], job.queues[worker], job.measures[worker]
    size, rows, count = place[ROWS], 0, 0
    while count < job.width and size > DONE:
        index = queues[np.uint64(size)]
        if index < 0:
            size -= 1
            continue
        node, k = nodes[np.uint64(index)], np.uint64(count)
        queues[np.uint64(size)] = node[NEXT]
        job.columns[worker, NODE, k] = index
        measures[TOTALS, k], measures[CASE_TOTALS, k], measures[BEST_MERIT, k] = node[TOTAL], node[CASES], 0.0
        rows, count = max(rows, size), count + 1
    place[ROWS], place[COLUMNS], place[TRIED] = rows, count, 0
