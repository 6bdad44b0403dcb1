"""The bootstrap samples of a task's trees. They depend on the fold and the tree, and so serve every subset."""

import numpy as np

from genesift.kernels.arrays import Ints
from genesift.kernels.draws import draw, draw_pair_below
from genesift.kernels.forest.job import (
    CLASS_SHIFT,
    FIRST_TREE,
    FOLD,
    INDEX_SHIFT,
    SPLIT,
    TESTING,
    TRAINING,
    TREES,
    Counts,
    ForestJob,
    Int32s,
    Packed,
)
from genesift.kernels.lanes import inline, lane, routine, strided, sync

MAX_BAG_ATTEMPTS = 32
"""A bag of one class is drawn again, as in R. With n draws from n samples that have one case, all fail once in 10⁹."""


@inline
def _list_members(job: ForestJob, task: Int32s, members: Packed, tests: Packed, state: Ints) -> None:
    folds, labels, fold = job.folds[task[SPLIT]], job.labels[task[SPLIT]], task[FOLD]
    places, count = job.places[task[SPLIT]], 0
    for sample in range(folds.size):
        if folds[sample] >= 0 and folds[sample] != fold:
            members[count] = np.int64(places[sample]) << INDEX_SHIFT | np.int64(labels[sample]) << CLASS_SHIFT
            count += 1
    state[TRAINING], count = count, 0
    for sample in range(folds.size):
        if folds[sample] == fold:
            tests[count] = np.int64(places[sample]) << INDEX_SHIFT
            count += 1
    state[TESTING] = count


@inline
def bag_size(job: ForestJob, state: Ints, task: Int32s) -> int:
    return min(int(state[TRAINING]), int(job.bag_sizes[task[SPLIT]]))


@routine
def _draw_bag(key: np.uint64, members: Packed, n: int, draws: int, bag: Packed, counts: Counts) -> None:
    """Draw so many of the n members with replacement, and keep those that were drawn as weighted items."""
    for attempt in range(MAX_BAG_ATTEMPTS):
        for i in range(n):
            bag[i] = 0
        for pair in range(draws // 2):
            first, second = draw_pair_below(key, attempt * n + pair, n)
            bag[first] += 1
            bag[second] += 1
        if draws % 2:
            bag[draw_pair_below(key, attempt * n + draws // 2, n)[0]] += 1
        size, cases = np.uint64(0), np.int64(0)
        for i in range(n):
            weight, member = np.int64(bag[i]), np.int64(members[i])
            bag[size] = member | weight
            size += np.uint64(weight != 0)
            cases += weight * (member >> CLASS_SHIFT & 1)
        counts[0], counts[1] = size, cases
        if 0 < cases < draws:
            break


@inline
def draw_bags(job: ForestJob, worker: int, task: Int32s) -> None:
    state, members = job.states[worker], job.members[worker]
    if lane() == 0:
        _list_members(job, task, members, job.held_out[worker], state)
    sync()
    n, forest_key = state[TRAINING], draw(job.keys[task[SPLIT]], np.int64(task[FOLD]))
    draws = bag_size(job, state, task)
    for tree in strided(task[TREES]):
        key = draw(forest_key, task[FIRST_TREE] + np.int64(tree))
        job.tree_keys[worker, tree] = key
        _draw_bag(key, members, n, draws, job.items[worker, 1, tree], job.bag_counts[worker, tree])
    sync()
