"""The body of the forest kernel: a worker grows a task's trees side by side, their largest nodes first."""

import numpy as np

from genesift.kernels.arrays import Ints
from genesift.kernels.devices.base import FINISHED, STARTED
from genesift.kernels.forest.bags import draw_bags
from genesift.kernels.forest.job import (
    BAGGED,
    COLUMNS,
    FIRST_TREE,
    FOLD,
    GENES,
    NODES,
    OUTPUT,
    ROWS,
    SPLIT,
    TASK,
    TESTING,
    TRAINING,
    TREES,
    TRIED,
    ForestJob,
    Int32s,
)
from genesift.kernels.forest.nodes import admit, describe, take_largest
from genesift.kernels.forest.splitting import split_nodes
from genesift.kernels.forest.trial import genes_to_try, try_gene
from genesift.kernels.lanes import add_shared, inline, lane, pinned, strided, sync, take_ticket

_WORK_PER_KEY = 40
"""What a key costs from gathering to splitting, in multiply-adds."""


@inline
def _has_bags(job: ForestJob, place: Ints, task: Int32s) -> bool:
    held = job.tasks[max(place[BAGGED] - 1, 0)]
    same: bool = (held[SPLIT] == task[SPLIT]) & (held[FOLD] == task[FOLD]) & (held[FIRST_TREE] == task[FIRST_TREE])
    return same and place[BAGGED] > 0


@inline
def _plant_roots(job: ForestJob, worker: int, task: Int32s) -> None:
    place, nodes, queues, counts = job.places[worker], job.nodes[worker], job.queues[worker], job.bag_counts[worker]
    n, tested, trees = place[TRAINING], place[TESTING], np.int64(task[TREES])
    test_samples = job.members[worker, n:]
    for tree in range(trees):
        bag, items, tests = (
            job.bags[worker, tree * n :],
            job.items[worker, tree * n :],
            job.tests[worker, tree * tested :],
        )
        for i in strided(counts[tree, 0]):
            items[i] = bag[i]
        for i in strided(tested):
            tests[i] = test_samples[i]
    edges = job.edges[worker]
    for i in strided(trees * tested + 1):
        edges[i] = 0
    for size in strided(n + 1):
        queues[size] = -1
    sync()
    if lane() == 0:
        for tree in range(trees):
            describe(nodes[tree], tree, 0, (tree * n, counts[tree, 0]), (tree * tested, tested), (n, counts[tree, 1]))
            admit(job, worker, task, np.uint64(tree))
        place[NODES], place[ROWS] = trees, n


@inline
def _count_votes(job: ForestJob, worker: int, task: Int32s) -> None:
    tests, edges, tallies, vote = job.tests[worker], job.edges[worker], job.tallies[worker], 0
    if lane() == 0:
        for i in range(task[TREES] * job.places[worker, TESTING]):
            vote += edges[i]
            tallies[tests[i]] += vote
    sync()
    votes = job.votes[task[OUTPUT]]
    for sample in strided(votes.size):
        if tallies[sample]:
            add_shared(votes, np.int64(sample), np.int64(tallies[sample]))
            tallies[sample] = 0


@inline
def run_forests(worker: int, job: ForestJob) -> bool:
    """Each turn of the loop tries one gene on one tile, so that a launch can end even in a very large tree."""
    spent = 0
    while spent < job.launch_work:
        worker = pinned(worker)
        place = job.places[worker]
        fresh = place[TASK] == 0
        number = take_ticket(job.tickets, STARTED) if fresh else place[TASK] - 1
        if number >= job.tasks.shape[0]:
            return False
        task = job.tasks[number]
        if fresh:
            if not _has_bags(job, place, task):
                draw_bags(job, worker, task)
            _plant_roots(job, worker, task)
            spent += place[TRAINING] * task[TREES]
        trying = not fresh and place[TRIED] < genes_to_try(task[GENES])
        if trying:
            try_gene(job, worker, task)
            spent += _WORK_PER_KEY * place[ROWS] * job.width
        elif not fresh:
            split_nodes(job, worker, task)
        sync()
        if lane() == 0:
            place[TASK] = place[BAGGED] = number + 1
            place[TRIED] += 1
            if not trying:
                take_largest(job, worker, place)
        sync()
        if place[COLUMNS] == 0:
            _count_votes(job, worker, task)
            take_ticket(job.tickets, FINISHED)
            if lane() == 0:
                place[TASK] = 0
        sync()
    return True
