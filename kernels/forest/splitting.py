"""Splits the tile's nodes at their best cuts, carries the test samples along, and queues the children."""

import numpy as np

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.forest.job import (
    BEST_MERIT,
    CASES,
    COLUMNS,
    CUT_GENE,
    CUT_HIGH,
    CUT_LOW,
    LEFT_CASES,
    LEFT_SIZE,
    LEFT_TESTS,
    LEFT_TOTAL,
    LINK,
    NODE,
    NODES,
    OUTPUT,
    SHIFT,
    SIZE,
    START,
    TEST_START,
    TESTS,
    TOTAL,
    TRAINING,
    TREE,
    ForestJob,
    Int32s,
    Items,
    Keys,
)
from genesift.kernels.forest.nodes import describe, enqueue
from genesift.kernels.forest.trial import COIN, node_draw
from genesift.kernels.lanes import inline, lane, strided, sync

MAX_ROOT_ATTEMPTS = 64
"""A root whose genes were all constant draws others, since R keeps no tree without a split."""


@inline
def _part_items(items: Items, size: int, ranks: Keys, high: int) -> None:
    """Lomuto's partition, without a branch: every item is swapped, and only the border depends on its side."""
    border = np.uint64(0)
    for i in range(size):
        item = items[i]
        items[i] = items[border]
        items[border] = item
        border += np.uint64(ranks[item >> np.uint32(SHIFT)] < high)


@inline
def _part_tests(tests: Items, count: int, ranks: Keys, levels: Floats, threshold: float, left: int, right: int) -> int:
    """Likewise, and each test takes the class of its side."""
    border = np.uint64(0)
    for i in range(count):
        sample = tests[i] >> np.uint32(1)
        goes_left = levels[ranks[sample] >> np.uint32(SHIFT)] <= threshold
        tests[i] = tests[border]
        tests[border] = 2 * np.int64(sample) + (left if goes_left else right)
        border += np.uint64(goes_left)
    return np.int64(border)  # type: ignore[return-value]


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
    gene, high = np.uint64(columns[CUT_GENE, k]), columns[CUT_HIGH, k] >> SHIFT
    ranks, levels = job.ranks[gene], job.levels[gene]
    threshold = _midpoint(levels[np.uint64(columns[CUT_LOW, k] >> SHIFT)], levels[np.uint64(high)])
    # A child that is not pure gets its class later.
    left, right = np.int64(columns[LEFT_CASES, k] > 0), np.int64(node[CASES] > columns[LEFT_CASES, k])
    _part_items(job.items[worker, np.uint64(node[START]) :], node[SIZE], ranks, high << SHIFT)
    tests = job.tests[worker, np.uint64(node[TEST_START]) :]
    columns[LEFT_TESTS, k] = _part_tests(tests, node[TESTS], ranks, levels, threshold, left, right)
    if job.keep_trees:
        tree, cut = task[OUTPUT] + node[TREE], _cut_number(node, columns[LEFT_SIZE, k], job.places[worker])
        job.cut_genes[tree, cut], job.thresholds[tree, cut] = gene, threshold
        job.links[tree, max(node[LINK], 0)] = cut
        job.links[tree, 2 * cut], job.links[tree, 2 * cut + 1] = -1 - left, -1 - right


@inline
def make_leaf(job: ForestJob, worker: int, task: Int32s, node: Int32s) -> None:
    """The larger class has the vote, and a coin settles a tie."""
    coin = np.int64(node_draw(job, worker, node, COIN) & np.uint64(1))
    vote = np.int64(2 * node[CASES] + coin > node[TOTAL])
    tests = job.tests[worker, node[TEST_START] :]
    for i in range(node[TESTS]):
        tests[i] = np.int64(tests[i]) & ~1 | vote
    if job.keep_trees:
        job.links[task[OUTPUT] + node[TREE], max(node[LINK], 0)] = -1 - vote


@inline
def _queue_children(job: ForestJob, worker: int, place: Ints) -> None:
    """The left child takes its parent's record. The right takes a new one only if both wait."""
    columns, nodes, queues, used = job.columns[worker], job.nodes[worker], job.queues[worker], place[NODES]
    for k in range(place[COLUMNS]):
        index = np.uint64(columns[NODE, k])
        node = nodes[index]
        if job.measures[worker, BEST_MERIT, k] == 0:
            if -MAX_ROOT_ATTEMPTS < node[LINK] - 1 < 0:
                node[LINK] -= 1
                enqueue(nodes, queues, index, job.keep_trees)
            continue
        size, tests = columns[LEFT_SIZE, k], columns[LEFT_TESTS, k]
        total, cases = columns[LEFT_TOTAL, k], columns[LEFT_CASES, k]
        tree, start, test_start, link = node[TREE], node[START], node[TEST_START], 2 * _cut_number(node, size, place)
        right = start + size, node[SIZE] - size, test_start + tests, node[TESTS] - tests
        right_total, right_cases = node[TOTAL] - total, node[CASES] - cases
        describe(node, tree, start, size, test_start, tests, total, cases, link)
        left_waits = enqueue(nodes, queues, index, job.keep_trees)
        index += (np.uint64(used) - index) * np.uint64(left_waits)
        describe(nodes[index], tree, right[0], right[1], right[2], right[3], right_total, right_cases, link + 1)
        used += np.int64(enqueue(nodes, queues, index, job.keep_trees) & left_waits)
    place[NODES] = used


@inline
def split_nodes(job: ForestJob, worker: int, task: Int32s) -> None:
    place = job.places[worker]
    for k in strided(place[COLUMNS]):
        node = job.nodes[worker, np.uint64(job.columns[worker, NODE, k])]
        if job.measures[worker, BEST_MERIT, k] > 0:
            _split(job, worker, task, node, k)
        else:
            make_leaf(job, worker, task, node)
    sync()
    if lane() == 0:
        _queue_children(job, worker, place)
