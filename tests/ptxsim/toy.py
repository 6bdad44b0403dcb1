"""A small kernel that goes wrong as it is told to."""

from typing import Annotated, NamedTuple

import numpy as np

from genesift.kernels.arrays import Ints
from genesift.kernels.devices.base import FINISHED, STARTED
from genesift.kernels.lanes import HarmlessRace, add_shared, lane, lane_sum, routine, strided, sync, take_ticket
from genesift.kernels.rows import WIDTH, anywhere, column_numbers

SOUND, STRAY, TRESPASS, DIVERGE, COLLIDE, NO_BARRIER, SHARE, COLLIDE_ON_SPARE, READ_SPARE, COLLIDE_ON_SINK = range(10)


class ToyJob(NamedTuple):
    tickets: Ints
    mistake: int
    scale: float
    negate: bool
    sums: np.ndarray
    spare: Annotated[Ints, HarmlessRace("Nothing reads it.")]
    sink: Annotated[Ints, HarmlessRace("What is read is dropped.", with_reads=True)]
    rows: Ints


@routine
def _go_wrong(worker, job):
    if job.mistake == STRAY:
        job.sums[len(job.sums) + lane()] = 1
    elif job.mistake == TRESPASS:
        job.rows[1 - worker, lane()] = 1
    elif job.mistake == DIVERGE and lane() < 5:
        sync()
    elif job.mistake == COLLIDE:
        job.rows[worker, 0] = lane() + 1
    elif job.mistake == NO_BARRIER:
        job.rows[worker, lane()] = job.rows[worker, (lane() + 1) % WIDTH] + 1
    elif job.mistake == SHARE and lane() == 0:
        job.sums[-1] += 1
    elif job.mistake in (COLLIDE_ON_SPARE, READ_SPARE):
        job.spare[worker] = lane() + 1
        if job.mistake == READ_SPARE:
            job.rows[worker, lane()] = job.spare[worker + job.rows[worker, lane()]]
    elif job.mistake == COLLIDE_ON_SINK:
        job.sink[worker] += lane() + 1


@routine
def run_toy(worker, job):
    """In each launch it does one task: task t sums t·k over the columns k, and adds 1 if any column is t."""
    task = take_ticket(job.tickets, STARTED)
    if task >= len(job.sums):
        return False
    _go_wrong(worker, job)
    total = 0.0
    for k in strided(WIDTH):
        total += task * np.int64(k) * job.scale
    total = lane_sum(total) + anywhere(column_numbers() == task)
    if lane() == 0:
        job.sums[task] = -total if job.negate else total
        add_shared(job.tickets, FINISHED, 1)
    return True


def toy_job(device, tasks=2, mistake=SOUND):
    """The job, and its workers."""
    workers, scratch = device.scratch(tasks, {"rows": ((WIDTH,), np.int64)})
    tickets, spare, sink = (device.zeros((size,), np.int64) for size in (2, workers, workers))
    return ToyJob(tickets, mistake, 0.5, False, device.zeros((tasks,), np.float64), spare, sink, **scratch), workers


def expected_sums(tasks):
    return np.arange(tasks) * 0.5 * sum(range(WIDTH)) + (np.arange(tasks) < WIDTH)
