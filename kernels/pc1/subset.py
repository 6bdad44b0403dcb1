"""The body of the subset kernel: r² of PC1 for each of many unrelated gene subsets."""

from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Floats, Ints, Words
from genesift.kernels.devices.base import FINISHED, STARTED
from genesift.kernels.lanes import dot, inline, lane, padded, popcount, routine, strided, sync, take_ticket
from genesift.kernels.pc1.lanczos import Krylov, first_component
from genesift.kernels.pc1.scatter import Scatter, copy_block, spend

SUBSETS_PER_TASK = 8
TOLERANCE = 1e-11
"""The eigenvector's residual, relative to λ₁."""
_FIXED_WORK = 20_000
"""What a subset costs beside its products, in multiply-adds."""


class SubsetJob(NamedTuple):
    tickets: Ints
    launch_work: int
    has_matrix: bool
    matrix: Floats
    """The scatter matrix of all the genes, if there is one."""
    profiles: Floats
    gene_target: Floats
    sample_target: Floats
    slots: Ints
    """0, 1, 2, …"""
    # Per subset
    words: Words
    """Bit g of the row is set if gene g is in the subset."""
    squared_correlations: Floats
    # Per worker
    spent: Ints
    pools: Ints
    own_matrices: Floats
    vectors: Floats
    """Rows: the subset's target, and its ``present``."""
    bases: Floats
    tridiagonals: Floats


@inline
def _list_genes(words: Words, pool: Ints) -> int:
    size = 0
    sync()
    for k in range(words.size):
        word = words[k]
        while word != np.uint64(0):
            below = word - np.uint64(1)
            if lane() == 0:
                pool[size] = 64 * k + popcount(below & ~word)
            word &= below
            size += 1
    sync()
    return size


@routine
def _scatter_from_profiles(profiles: Floats, pool: Ints, size: int, block: Floats) -> None:
    for j in range(size):
        for i in strided(padded(size)):
            block[j, i] = 0.0
        for k in range(j + 1):
            product = dot(profiles[pool[j]], profiles[pool[k]], profiles.shape[1])
            if lane() == 0:
                block[j, k] = block[k, j] = product


@inline
def _evaluate(job: SubsetJob, worker: int, subset: int) -> float:
    """A small subset gets a matrix of its own. A large one is multiplied by through its profiles."""
    pool, own, samples = job.pools[worker], job.own_matrices[worker], job.profiles.shape[1]
    target, present = job.vectors[worker, 0], job.vectors[worker, 1]
    size = _list_genes(job.words[subset], pool)
    by_sample = size > own.shape[0]
    width = samples if by_sample else padded(size)
    A = Scatter(by_sample, own, job.profiles, pool, job.slots, job.slots[:0], width, 0, size, job.spent[worker])
    if by_sample:
        for i in strided(width):
            target[i], present[i] = job.sample_target[i], 1.0
    else:
        for i in strided(width):
            target[i], present[i] = (job.gene_target[pool[i]], 1.0) if i < size else (0.0, 0.0)
        if job.has_matrix:
            copy_block(job.matrix, pool, size, own)
        else:
            _scatter_from_profiles(job.profiles, pool, size, own)
            spend(A, size * size * samples // 2)
    spend(A, _FIXED_WORK)
    return first_component(A, present, target, Krylov(job.bases[worker], job.tridiagonals[worker]), TOLERANCE)


@inline
def run_subsets(worker: int, job: SubsetJob) -> bool:
    spent, subsets = job.spent[worker], job.words.shape[0]
    if lane() == 0:
        spent[0] = 0
    sync()
    while spent[0] < job.launch_work:
        first = take_ticket(job.tickets, STARTED) * SUBSETS_PER_TASK
        if first >= subsets:
            return False
        for subset in range(first, min(first + SUBSETS_PER_TASK, subsets)):
            r2 = _evaluate(job, worker, subset)
            if lane() == 0:
                job.squared_correlations[subset] = r2
        take_ticket(job.tickets, FINISHED)
    return True
