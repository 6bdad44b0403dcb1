"""|t| of PC1 for a batch of gene subsets: lays the batch out on a device and collects the results."""

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Bools, Floats, Words, as_expression, as_masks, as_target
from genesift.kernels.devices.base import CardSpeed, Check, Device, Layout, Work, check_problem
from genesift.kernels.devices.selection import select_device
from genesift.kernels.lanes import ALIGNMENT, padded
from genesift.kernels.pc1.lanczos import krylov_layout
from genesift.kernels.pc1.scatter import centre, scatter_and_target, t_statistic
from genesift.kernels.pc1.subset import SUBSETS_PER_TASK, SubsetJob, run_subsets

MAX_MATRIX_GENES = 4096
"""The scatter matrix of all the genes is built only up to this size, which takes 128 MiB."""
MAX_OWN_WIDTH = {True: 512, False: 64}
"""The largest subset that is worth a matrix of its own, with and without the whole one to copy from."""
ON_A_CARD = CardSpeed(cores=30, slowdown=16)


def pc1_t(X: ArrayLike, y: ArrayLike, masks: ArrayLike, *, device: str | Device = "auto") -> Floats:
    """The pooled-variance |t| between the classes of PC1's scores, for each subset of the genes.

    Args:
        X: Samples × genes, finite. PCA centres it and does not scale it.
        y: 0 or 1 for each sample. Other floats are a numeric target, and t is that of PC1's correlation with it.
        masks: Boolean subsets × genes. A subset that is empty or constant gets 0.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
    """
    values = as_expression(X)
    samples, genes = values.shape
    labels = as_target(y, samples)
    words = _pack(as_masks(masks, "masks", genes, "genes"))
    sizes = np.bitwise_count(words).sum(axis=1, dtype=np.int64)
    largest = int(sizes.max(initial=1))
    work = Work(SUBSET_CHECK, ON_A_CARD, len(sizes), 3e-7 * int(sizes.sum()) / max(len(sizes), 1))
    device = select_device(device, SUBSET_CHECK).for_batch(work)

    # BLAS builds an entry of the whole matrix several times faster than the kernel builds one of a subset's.
    has_matrix = genes <= MAX_MATRIX_GENES and genes * genes < 4 * int(sizes @ sizes)
    own = min(padded(largest), MAX_OWN_WIDTH[has_matrix])
    width = own if largest <= own else max(own, padded(samples))
    scratch: Layout = {
        "spent": ((ALIGNMENT,), np.int64),
        "pools": ((padded(largest),), np.int64),
        "own_matrices": ((own, own), np.float64),
        "vectors": ((2, width), np.float64),
        **krylov_layout(width),
    }
    centred = centre([(values, labels)], device)
    profiles = device.zeros((genes, padded(samples)), np.float64)
    profiles[:, :samples] = centred.values[0, ...].T
    sample_target = device.zeros((padded(samples),), np.float64)
    sample_target[:samples] = centred.labels[0, :, 0]
    matrix = scatter_and_target(centred, False, device)[0][0, ...] if has_matrix else device.zeros((1, 1), np.float64)
    gene_target, slots = device.product(profiles, sample_target), device.put(np.arange(own, dtype=np.int64))
    workers, arrays = device.scratch(-(-len(words) // SUBSETS_PER_TASK), scratch)

    r2 = np.empty(len(words))
    batch = max(1, device.memory_budget() // (8 * words.shape[1] + 8))
    for first in range(0, len(words), batch):
        part = words[first : first + batch]
        job = SubsetJob(
            tickets=device.zeros((2,), np.int64),
            launch_work=device.launch_work,
            has_matrix=has_matrix,
            matrix=matrix,
            profiles=profiles,
            gene_target=gene_target,
            sample_target=sample_target,
            slots=slots,
            words=device.put(part),
            squared_correlations=device.zeros((len(part),), np.float64),
            **arrays,
        )
        device.run(run_subsets, job, workers)
        r2[first : first + batch] = device.get(job.squared_correlations)
    return t_statistic(r2, samples)


def _pack(masks: Bools) -> Words:
    """One bit for each gene, in little-endian 64-bit words."""
    packed = np.packbits(masks, axis=1, bitorder="little")
    whole_words = np.zeros((len(masks), padded(packed.shape[1])), np.uint8)
    whole_words[:, : packed.shape[1]] = packed
    return whole_words.view("<u8")


def _check_results(device: Device) -> list[Floats]:
    """Small and large subsets, of few genes and of many."""
    problems = check_problem(50, 70), check_problem(12, 260)
    return [pc1_t(X, y, np.tri(X.shape[1], dtype=bool)[4::60], device=device) for X, y in problems]


SUBSET_CHECK = Check("subsets", _check_results, 1e-8)
