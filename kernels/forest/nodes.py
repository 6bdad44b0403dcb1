"""The nodes that wait to be split, queued by size so that a tile's columns are about equally long."""

from typing import TypeAlias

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
    OUTPUT,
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

Run: TypeAlias = tuple[int, int]
"""A start and a length."""

DONE = 0
"""The queue of the nodes that need no split. Nothing is taken from it."""


@inline
def describe(node: Int32s, tree: int, link: int, items: Run, tests: Run, weights: tuple[int, int]) -> None:
    node[TREE], node[LINK] = tree, link
    node[START], node[SIZE] = items
    node[TEST_START], node[TESTS] = tests
    node[TOTAL], node[CASES] = weights


@inline
def admit(job: ForestJob, worker: int, task: Int32s, index: np.uint64) -> bool:
    """A pure node is a leaf. Another is queued, if a test sample reaches it or its tree is kept. Says if it waits."""
    node, queues, edges = job.nodes[worker, index], job.queues[worker], job.edges[worker]
    vote, first, tests = np.int64(node[CASES] == node[TOTAL]), np.uint64(node[TEST_START]), np.uint64(node[TESTS])
    waits: bool = (node[CASES] > 0) & (vote == 0) & ((tests > 0) | job.keep_trees)
    size = np.uint64(node[SIZE] * np.int64(waits))
    edges[first] += vote
    edges[first + tests] -= vote
    node[NEXT], queues[size] = queues[size], index
    if job.keep_trees:
        job.links[task[OUTPUT] + node[TREE], max(node[LINK], 0)] = -1 - vote
    return waits


@inline
def take_largest(job: ForestJob, worker: int, place: Ints) -> None:
    """Give each column one of the largest waiting nodes. No node is larger than the last tile was long."""
    nodes, queues, columns, figures = job.nodes[worker], job.queues[worker], job.columns[worker], job.figures[worker]
    size, rows, count = place[ROWS], 0, 0
    while count < job.width and size > DONE:
        index = queues[np.uint64(size)]
        if index < 0:
            size -= 1
            continue
        node, k = nodes[np.uint64(index)], np.uint64(count)
        queues[np.uint64(size)] = node[NEXT]
        columns[NODE, k], columns[BEST_MERIT, k] = index, 0
        figures[TOTALS, k], figures[CASE_TOTALS, k] = node[TOTAL], node[CASES]
        rows, count = max(rows, size), count + 1
    place[ROWS], place[COLUMNS], place[TRIED] = rows, count, 0
