"""Splits the tile's nodes at their best cuts, and describes their children.

A node in which no gene that was tried varies goes left whole: as a leaf, or as a root that is tried again.
"""

import math

import numpy as np

from genesift.kernels.draws import draw
from genesift.kernels.forest.families import divide, divide_run, is_mixed, is_root, links, table_starts
from genesift.kernels.forest.job import (
    CASES,
    COLUMNS,
    CUT_GENE,
    CUT_PIVOT,
    CUT_SUM,
    FIRST_TREE,
    HALF_BITS,
    LEFT,
    LEFTS,
    LINK,
    OUTPUT,
    PARENTS,
    RIGHT,
    RIGHTS,
    ROOT,
    SCORE,
    SHIFT_GROUPS,
    SIDE,
    SIZE,
    START,
    TEST_START,
    TESTS,
    THRESHOLD,
    TOTAL,
    TREE,
    TRIED,
    ForestJob,
    Int32s,
)
from genesift.kernels.forest.partitioning import BEYOND, midpoint, partition_items, partition_tests
from genesift.kernels.forest.trees import CASE_LEAF, CONTROL_LEAF
from genesift.kernels.forest.trial import COIN, keeps_ranks
from genesift.kernels.lanes import inline, strided
from genesift.kernels.rows import Row, Tile, anywhere, choose, convert, gather, greatest, load, spread, store

MAX_ROOT_ATTEMPTS = 64
"""A root whose genes were all constant draws others, since R keeps no tree without a split."""


@inline
def _as_larger_class(job: ForestJob, worker: int) -> Row:
    """The cases' weight, as if each node were all of its larger class. A coin settles a tie."""
    total, cases = load(job.families[worker], TOTAL), load(job.families[worker], CASES)
    coin = convert(draw(load(job.node_keys[worker], 0), COIN), np.uint16) & 1
    return choose(cases + coin > total - cases, total, 0)


@inline
def _weigh_children(job: ForestJob, worker: int, cut: Row, left: Row) -> None:
    families, left_cases = job.families[worker], convert(left >> HALF_BITS, np.uint16)
    side, cases, stuck = load(families, SIDE), load(families, CASES), is_mixed(families, PARENTS) & ~cut
    again = stuck & is_root(families) & (side < ROOT + MAX_ROOT_ATTEMPTS - 1)
    if anywhere(stuck):
        cases = choose(again, cases, _as_larger_class(job, worker))
    store(families, LEFTS + TREE, load(families, TREE))
    store(families, RIGHTS + TREE, load(families, TREE))
    store(families, LEFTS + SIDE, choose(again, side + 1, LEFT))
    store(families, RIGHTS + SIDE, spread(RIGHT, np.uint16))
    divide(families, TOTAL, choose(cut, convert(left, np.uint16), load(families, TOTAL)))
    divide(families, CASES, choose(cut, left_cases, cases))


@inline
def _level(job: ForestJob, starts: Row, cut: Row, rank: Row) -> Row:
    return gather(job.levels, starts + convert(choose(cut, rank, 0), np.uint32))


@inline
def _shifts(job: ForestJob, worker: int, task: Int32s, genes: Row) -> Row:
    tree = convert(load(job.families[worker], TREE), np.uint32) + int(task[FIRST_TREE])
    return gather(job.shifts, SHIFT_GROUPS * genes + (tree & SHIFT_GROUPS - 1))


@inline
def _leaf(families: Tile, first: int, k: int) -> int:
    return CASE_LEAF if families[first + CASES, k] == families[first + TOTAL, k] else CONTROL_LEAF


@inline
def _keep_cuts(job: ForestJob, worker: int, task: Int32s, best: Tile) -> None:
    """Link each cut to its parent, and to two leaves until its children are cut in turn."""
    families, columns = job.families[worker], job.columns[worker]
    store(columns, LINK, greatest(links(families), spread(0, np.int32)))
    for k in strided(job.states[worker, COLUMNS]):
        tree, cut = np.int64(task[OUTPUT]) + np.int64(families[TREE, k]), np.int64(families[RIGHTS + START, k])
        own = job.links[tree]
        if families[RIGHTS + SIZE, k]:
            own[columns[LINK, k]] = cut
            own[2 * cut], own[2 * cut + 1] = _leaf(families, LEFTS, k), _leaf(families, RIGHTS, k)
            job.cut_genes[tree, cut] = best[CUT_GENE, k]
            job.thresholds[tree, cut] = job.best_cuts[worker, THRESHOLD, k]
        else:
            own[columns[LINK, k]] = _leaf(families, LEFTS, k)


@inline
def split_nodes(job: ForestJob, worker: int, task: Int32s) -> None:
    families, best_cuts, best = (
        job.families[worker],
        job.best_cuts[worker],
        job.trials[worker, job.states[worker, TRIED]],
    )
    cut, genes = load(best_cuts, SCORE) > 0.0, load(best, CUT_GENE)
    _weigh_children(job, worker, cut, load(best, CUT_SUM))
    starts, pivot = table_starts(job, genes), choose(cut, convert(load(best, CUT_PIVOT), np.uint16), BEYOND)
    left_size, low, high = partition_items(job, worker, starts, pivot, keeps_ranks(job, worker, task))
    divide_run(families, START, SIZE, left_size)
    threshold = choose(cut, midpoint(_level(job, starts, cut, low), _level(job, starts, cut, high)), math.inf)
    if job.shifted:
        threshold = threshold + _shifts(job, worker, task, genes)
    divide_run(families, TEST_START, TESTS, partition_tests(job, worker, starts, threshold))
    if job.keep_trees:
        store(best_cuts, THRESHOLD, threshold)
        _keep_cuts(job, worker, task, best)
