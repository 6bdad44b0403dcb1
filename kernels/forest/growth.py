"""The body of the forest kernel: a worker grows a task's trees side by side, their largest nodes first."""

import numpy as np

from genesift.kernels.arrays import Ints
from genesift.kernels.devices.base import FINISHED, STARTED
from genesift.kernels.forest.bags import draw_bags
from genesift.kernels.forest.families import load_tile
from genesift.kernels.forest.job import (
    BAGGED,
    COLUMNS,
    FIRST_TREE,
    FOLD,
    INDEX_SHIFT,
    OUTPUT,
    ROWS,
    SPLIT,
    TASK,
    TESTING,
    TRAINING,
    TREES,
    TRIALS,
    TRIED,
    ForestJob,
    Int32s,
)
from genesift.kernels.forest.nodes import plant_roots, queue_children, take_largest
from genesift.kernels.forest.splitting import split_nodes
from genesift.kernels.forest.trial import try_gene
from genesift.kernels.lanes import add_shared, inline, lane, pinned, strided, sync, take_ticket
from genesift.kernels.rows import WIDTH

_WORK_PER_KEY = 25
"""What it costs to try a gene on an item, or to part it, in multiply-adds."""
_ROWS_PER_TURN = 16
"""What a turn costs however small its nodes are, in rows of a tile."""


@inline
def _has_bags(job: ForestJob, state: Ints, task: Int32s) -> bool:
    held = job.tasks[max(state[BAGGED] - 1, 0)]
    same: bool = (held[SPLIT] == task[SPLIT]) & (held[FOLD] == task[FOLD]) & (held[FIRST_TREE] == task[FIRST_TREE])
    return same and state[BAGGED] > 0


@inline
def _count_votes(job: ForestJob, worker: int, task: Int32s) -> None:
    tallies, tested = job.tallies[worker], job.states[worker, TESTING]
    for tree in range(task[TREES]):
        tests = job.tests[worker, tree * tested :]
        for i in strided(tested):
            tallies[tests[i] >> np.uint32(INDEX_SHIFT)] += tests[i] & 1
        sync()
    for i in strided(tested):
        sample = np.int64(job.held_out[worker, i]) >> INDEX_SHIFT
        add_shared(job.votes[task[OUTPUT]], sample, np.int64(tallies[sample]))
        tallies[sample] = 0


@inline
def run_forests(worker: int, job: ForestJob) -> bool:
    """Each turn of the loop tries one gene on a tile or splits it, so a launch can end even in a very large tree."""
    spent = 0
    while spent < job.launch_work:
        worker = pinned(worker)
        state = job.states[worker]
        fresh = state[TASK] == 0
        number = take_ticket(job.tickets, STARTED) if fresh else state[TASK] - 1
        if number >= job.tasks.shape[0]:
            return False
        task = job.tasks[number]
        if fresh:
            if not _has_bags(job, state, task):
                draw_bags(job, worker, task)
            plant_roots(job, worker, task)
            spent += _WORK_PER_KEY * (state[TRAINING] + state[TESTING]) * task[TREES]
        trying = not fresh and state[TRIED] < task[TRIALS]
        if trying:
            try_gene(job, worker, task)
        elif not fresh:
            split_nodes(job, worker, task)
            queue_children(job, worker)
        sync()
        if lane() == 0:
            state[TASK] = state[BAGGED] = number + 1
            state[TRIED] += 1
        if not trying:
            take_largest(job, worker)
        sync()
        spent += _WORK_PER_KEY * (state[ROWS] + _ROWS_PER_TURN) * WIDTH
        if state[COLUMNS] == 0:
            _count_votes(job, worker, task)
            take_ticket(job.tickets, FINISHED)
            if lane() == 0:
                state[TASK] = 0
        elif not trying:
            load_tile(job, worker)
        sync()
    return True
