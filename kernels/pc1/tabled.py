"""Descents on so few genes that r² of all their subsets costs less than the descents would: they only look it up."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Indices, Ints, Whole, Words
from genesift.kernels.devices.base import FINISHED, STARTED, Device
from genesift.kernels.draws import draw
from genesift.kernels.lanes import add_shared, inline, lane, strided, take_ticket
from genesift.kernels.pc1.descent import candidate, needed, write_result
from genesift.kernels.pc1.layout import Problem, in_blocks, shared_fields
from genesift.kernels.pc1.scatter import centre, scatter_and_target

MAX_GENES = 10


class TableJob(NamedTuple):
    """Problems with equally many genes. Each is one task, whose branches the lanes share out."""

    tickets: Ints
    launch_work: int
    branches: int
    # Per problem
    keys: Words
    required: Ints
    root_pools: Indices
    tables: Floats
    """r² of each subset, at the number whose bits are its genes."""
    # Per branch
    pools: Indices
    masks: Bools
    removed: NDArray[np.int32]
    squared_correlations: Floats


def is_worth_a_table(genes: int, branches: int) -> bool:
    """A subset takes about as long as half a descent."""
    return genes <= MAX_GENES and 1 << genes <= 2 * branches


@cache
def _subsets_by_size(genes: int) -> tuple[list[Ints], Ints]:
    """The genes of all the subsets of each size from 1 up, and each subset's place in that order."""
    members = (np.arange(1 << genes)[:, None] >> np.arange(genes)) & 1
    sizes = members.sum(axis=1)
    listed = [np.nonzero(members[sizes == size])[1].reshape(-1, size) for size in range(1, genes + 1)]
    return listed, np.argsort(np.argsort(sizes, kind="stable"))


def _tables(problems: Sequence[Problem], device: Device) -> DeviceArray:
    xp, count, genes = device.xp, len(problems), problems[0].X.shape[1]
    matrices, targets = scatter_and_target(centre([(one.X, one.y) for one in problems], device), False, device)
    (listed, places), parts = _subsets_by_size(genes), [device.zeros((count, 1), np.float64)]
    for subsets in listed:
        size, entries = subsets.shape[1], subsets[:, :, None] * genes + subsets[:, None, :]
        blocks = xp.take(xp.reshape(matrices, (count, -1)), device.put(entries.ravel()), axis=1)
        values, vectors = xp.linalg.eigh(xp.reshape(blocks, (count, -1, size, size)))
        own = xp.reshape(xp.take(targets, device.put(subsets.ravel()), axis=1), (count, -1, size))
        top = xp.where(values[..., -1] > 0.0, values[..., -1], np.inf)
        parts.append(xp.clip(xp.sum(own * vectors[..., -1], axis=2) ** 2 / top, 0.0, 1.0))
    return xp.take(xp.concat(parts, axis=1), device.put(places), axis=1)


def lay_out_tables(problems: Sequence[Problem], branches: int, device: Device) -> tuple[TableJob, int]:
    """The job, and the number of workers for it."""
    count, genes = len(problems), problems[0].X.shape[1]
    tables, pools = device.zeros((count, 1 << genes), np.float64), device.zeros((count * branches, genes), np.uint32)

    def fill(part: slice) -> None:
        tables[part, :] = _tables(problems[part], device)

    in_blocks(fill, count, max(one.X.nbytes for one in problems) + (genes * genes << genes), device)
    job = TableJob(tables=tables, pools=pools, **shared_fields(problems, branches, device))
    return job, device.workers(count, 1)


@inline
def _walk(job: TableJob, problem: int, branch: Whole) -> None:
    task, table, required = problem * job.branches + branch, job.tables[problem], job.required[problem]
    key, pool, subset = draw(job.keys[problem], branch), job.pools[task], table.size - 1
    size, tried = pool.size, 0
    for k in range(size):
        pool[k] = job.root_pools[problem, k]
    while size > 1 and tried < size - required:
        drawn, position = candidate(key, size, tried, required), size - 1 - tried
        pool[drawn], pool[position] = pool[position], pool[drawn]
        without, tried = subset - (1 << np.int64(pool[position])), tried + 1
        if table[without] > needed(table[subset]):
            pool[position], pool[size - 1] = pool[size - 1], pool[position]
            subset, size, tried = without, size - 1, 0
    for k in range(pool.size):
        write_result(job.masks[task], job.removed[task], pool, pool.size, size, k)
    job.squared_correlations[task] = table[subset]


@inline
def walk_tables(worker: int, job: TableJob) -> bool:
    for _ in range(1 + job.launch_work // (job.branches * job.tables.shape[1])):
        problem = take_ticket(job.tickets, STARTED)
        if problem >= job.keys.size:
            return False
        for branch in strided(job.branches):
            _walk(job, problem, np.int64(branch))
        if lane() == 0:
            add_shared(job.tickets, FINISHED, job.branches)
    return True
