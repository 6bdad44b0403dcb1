"""Splits the tile's nodes at their best cuts, carries the test samples along, and queues the children."""

import numpy as np

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.forest.job import (
    BEST_MERIT,
    CASES,
    COLUMNS,
    CUT_GENE,
    HALF_BITS,
    LAST_BIN,
    LEFT_CASES,
    LEFT_SIZE,
    LEFT_TESTS,
    LEFT_TOTAL,
    LINK,
    LOW_HALF,
    NODE,
    NODES,
    OUTPUT,
    SIZE,
    START,
    TEST_START,
    TESTS,
    TOTAL,
    TRAINING,
    TREE,
    Counts,
    ForestJob,
    Int32s,
    Items,
)
from genesift.kernels.forest.nodes import admit, describe
from genesift.kernels.forest.trial import COIN, node_draw
from genesift.kernels.lanes import inline, lane, strided, sync

MAX_ROOT_ATTEMPTS = 64
"""A root whose genes were all constant draws others, since R keeps no tree without a split."""


@inline
def _part_items(
    items: Items, start: np.uint64, size: int, codes: Items, pivot: np.uint64
) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Put the items with a code under the pivot first. Returns their number, and the ranks on both sides of the cut.

    It is Lomuto's partition without a branch: every item is swapped, and only the border depends on its side.
    Less the pivot, a code on the left wraps around, so the greatest and the least are the cut's neighbours.
    """
    border, low, high = start, np.uint64(0), ~np.uint64(0)
    for i in range(start, start + np.uint64(size)):
        item = items[i]
        items[i], items[border] = items[border], item
        beyond = np.uint64(codes[item >> np.uint32(HALF_BITS)]) - pivot
        border += beyond >> np.uint64(63)
        low, high = max(low, beyond), min(high, beyond)
    return border - start, low & np.uint64(LOW_HALF), high & np.uint64(LOW_HALF)


@inline
def _part_tests(
    tests: Counts, start: np.uint64, count: int, codes: Items, levels: Floats, threshold: float
) -> np.uint64:
    border = start
    for i in range(start, start + np.uint64(count)):
        sample = tests[i]
        tests[i], tests[border] = tests[border], sample
        border += np.uint64(levels[codes[sample] & np.uint32(LOW_HALF)] <= threshold)
    return border - start


@inline
def _midpoint(low: float, high: float) -> float:
    """Between neighbouring floats it would round up to ``high``, which belongs on the right."""
    middle = 0.5 * low + 0.5 * high
    return middle if middle < high else low


@inline
def _cut_number(node: Int32s, left_size: int, place: Ints) -> int:
    number: int = node[START] - node[TREE] * place[TRAINING] + left_size
    return number


@inline
def _split(job: ForestJob, worker: int, task: Int32s, node: Int32s, k: int) -> None:
    columns = job.columns[worker]
    gene, pivot = np.uint64(columns[CUT_GENE, k]), np.uint64(columns[LAST_BIN, k] + 1 << HALF_BITS)
    codes, levels = job.codes[gene], job.levels[gene]
    items, tests = job.items[worker], job.tests[worker]
    columns[LEFT_SIZE, k], low, high = _part_items(items, np.uint64(node[START]), node[SIZE], codes, pivot)
    threshold = _midpoint(levels[low], levels[high])
    columns[LEFT_TESTS, k] = _part_tests(tests, np.uint64(node[TEST_START]), node[TESTS], codes, levels, threshold)
    if job.keep_trees:
        tree, cut = task[OUTPUT] + node[TREE], _cut_number(node, columns[LEFT_SIZE, k], job.places[worker])
        job.cut_genes[tree, cut], job.thresholds[tree, cut] = gene, threshold
        job.links[tree, max(node[LINK], 0)] = cut


@inline
def _queue_children(job: ForestJob, worker: int, task: Int32s, index: np.uint64, k: int) -> None:
    """The left child takes its parent's record. The right takes a new one only if both wait."""
    place, columns, node = job.places[worker], job.columns[worker], job.nodes[worker, index]
    size, tests = columns[LEFT_SIZE, k], columns[LEFT_TESTS, k]
    total, cases = columns[LEFT_TOTAL, k], columns[LEFT_CASES, k]
    tree, link = node[TREE], 2 * _cut_number(node, size, place)
    right_items, right_tests = (node[START] + size, node[SIZE] - size), (node[TEST_START] + tests, node[TESTS] - tests)
    right_weights = node[TOTAL] - total, node[CASES] - cases
    node[LINK], node[SIZE], node[TESTS], node[TOTAL], node[CASES] = link, size, tests, total, cases
    left_waits = admit(job, worker, task, index)
    index += (np.uint64(place[NODES]) - index) * np.uint64(left_waits)
    describe(job.nodes[worker, index], tree, link + 1, right_items, right_tests, right_weights)
    place[NODES] += np.int64(admit(job, worker, task, index) & left_waits)


@inline
def _give_up(job: ForestJob, worker: int, task: Int32s, index: np.uint64) -> None:
    """No gene that was tried varies in this node. Its larger class has the vote, and a coin settles a tie."""
    node = job.nodes[worker, index]
    if -MAX_ROOT_ATTEMPTS < node[LINK] - 1 < 0:
        node[LINK] -= 1
    else:
        coin = np.int64(node_draw(job, worker, node, COIN) & np.uint64(1))
        node[CASES] = node[TOTAL] if 2 * node[CASES] + coin > node[TOTAL] else 0
    admit(job, worker, task, index)


@inline
def split_nodes(job: ForestJob, worker: int, task: Int32s) -> None:
    columns, count = job.columns[worker], job.places[worker, COLUMNS]
    for k in strided(count):
        if columns[BEST_MERIT, k] > 0:
            _split(job, worker, task, job.nodes[worker, np.uint64(columns[NODE, k])], k)
    sync()
    if lane() == 0:
        for column in range(count):
            if columns[BEST_MERIT, column] > 0:
                _queue_children(job, worker, task, np.uint64(columns[NODE, column]), column)
            else:
                _give_up(job, worker, task, np.uint64(columns[NODE, column]))
