"""Random descents on PC1: batches problems, lays them out on a device and collects the results."""

import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genesift.kernels.arrays import Bools, Floats, Ints, as_expression, as_masks, as_target
from genesift.kernels.devices.base import CardSpeed, Check, Device, Layout, Progress, Work, check_problem
from genesift.kernels.devices.selection import select_device
from genesift.kernels.draws import task_key
from genesift.kernels.lanes import ALIGNMENT, padded
from genesift.kernels.pc1 import descent, lanczos, tracker, worker
from genesift.kernels.pc1.scatter import centre, scatter_and_target, t_statistic

MAX_WIDTH = 16_384
"""The most genes in gene space, or samples in sample space: a matrix of 2 GiB."""
MAX_OWN_WIDTH = 512
"""In gene space, larger subsets keep to their problem's shared matrix."""
GENES_PER_SAMPLE = 5
GENE_SPACE_RANGE = (256, 4096)
"""Gene space needs far fewer products, so it is the faster up to GENES_PER_SAMPLE times the samples.
That limit is held within this range, beyond which the smaller of the two matrices is taken."""
ON_A_CARD = CardSpeed(cores=26, slowdown=37)


class Problem(NamedTuple):
    """One training set, from which branches descend."""

    X: Floats
    y: Bools | Floats
    """Two classes, or a numeric target."""
    key: int
    """Branch b draws its candidates with ``draw(key, b)``."""
    required: Bools | None = None
    """The genes that are never tried for removal."""

    @property
    def order(self) -> Ints:
        """The genes as the kernel numbers them: the required ones first."""
        return np.arange(self.X.shape[1]) if self.required is None else np.argsort(~self.required, kind="stable")

    @property
    def required_count(self) -> int:
        return 0 if self.required is None else int(self.required.sum())

    @property
    def by_sample(self) -> bool:
        samples, genes = map(int, self.X.shape)
        return genes > max(samples, int(np.clip(GENES_PER_SAMPLE * samples, *GENE_SPACE_RANGE)))

    @property
    def width(self) -> int:
        return padded(self.X.shape[0 if self.by_sample else 1])


@dataclass(frozen=True)
class Descents:
    """Where descents ended. The first axis is the branch, or the run and then the branch."""

    masks: Bools
    """The genes that are left."""
    t: Floats
    """|t| of PC1 on those genes."""
    removed: NDArray[np.int32]
    """Gene indices in the order of their removal, padded with -1 to the number of genes."""


def descend(
    X: ArrayLike,
    y: ArrayLike,
    *,
    branches: int = 200,
    seed: int = 0,
    runs: ArrayLike | None = None,
    required: ArrayLike | None = None,
    device: str | Device = "auto",
    progress: Progress | None = None,
) -> Descents:
    """Run independent descents from all the genes.

    A descent tries the remaining genes in random order and removes the first whose removal raises the
    pooled-variance |t| of PC1 by more than 1 part in 10⁹. It ends when no removal helps, or at one gene.

    Args:
        X: Samples × genes, finite. PCA centres it and does not scale it.
        y: 0 or 1 for each sample. Other floats are a numeric target, and t is that of PC1's correlation with it.
        branches: The number of descents. More branches leave the earlier ones as they were.
        seed: Fixes the order of the candidates, on any device.
        runs: Boolean runs × samples. Each run descends on its own samples, and the results gain a first axis.
        required: Boolean, one for each gene. These genes count in PC1 and are never tried for removal.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        progress: Called now and then with the number of descents finished since the last call.
    """
    values = as_expression(X)
    labels = as_target(y, len(values))
    if operator.index(branches) < 1:
        raise ValueError(f"branches must be at least 1, not {branches}")
    members: Iterable[Bools | slice] = [slice(None)]
    if runs is not None:
        members = as_masks(runs, "runs", len(values), "samples")
        if not len(members):
            raise ValueError("runs has no rows")
    kept = None if required is None else _as_required(required, values.shape[1])
    problems = (
        Problem(values[rows], as_target(labels[rows], len(labels[rows])), task_key(operator.index(seed), run), kept)
        for run, rows in enumerate(members)
    )
    found = list(descend_all(problems, branches, select_device(device, DESCENT_CHECK), progress))
    if runs is None:
        return found[0]
    return Descents(
        np.stack([run.masks for run in found]),
        np.stack([run.t for run in found]),
        np.stack([run.removed for run in found]),
    )


def _as_required(required: ArrayLike, genes: int) -> Bools:
    mask = np.asarray(required)
    if mask.shape != (genes,):
        raise ValueError(f"required must hold one boolean for each of {genes} genes, but its shape is {mask.shape}")
    return as_masks(mask[None], "required", genes, "genes").ravel()


def descend_all(
    problems: Iterable[Problem], branches: int, device: Device, progress: Progress | None = None
) -> Iterator[Descents]:
    """Each problem's descents, in order. As many problems share a launch as the device's memory allows."""
    batch: list[Problem] = []
    budget = device.memory_budget()
    for problem in problems:
        if problem.width > MAX_WIDTH:
            raise ValueError(f"descents need at most {MAX_WIDTH:,} samples or at most as many genes")
        if batch and (problem.by_sample != batch[0].by_sample or _bytes([*batch, problem], branches) > budget):
            yield from _descend_batch(batch, branches, device, progress)
            batch = []
        batch.append(problem)
    if batch:
        yield from _descend_batch(batch, branches, device, progress)


def _extent(batch: list[Problem]) -> tuple[int, int]:
    return max(problem.X.shape[1] for problem in batch), max(problem.width for problem in batch)


def _bytes(batch: list[Problem], branches: int) -> int:
    """What a batch's input, matrices and results take."""
    genes, width = _extent(batch)
    each = width * width + genes * branches + (genes * width if batch[0].by_sample else 0)
    return 8 * len(batch) * each + sum(problem.X.nbytes for problem in batch)


def _lay_out(batch: list[Problem], branches: int, device: Device) -> tuple[worker.DescentJob, int]:
    """The job for a batch, and the number of workers that it has scratch for."""
    count, by_sample = len(batch), batch[0].by_sample
    genes, width = _extent(batch)
    matrices = device.zeros((count, width, width), np.float64)
    profiles = device.zeros((count, genes if by_sample else 1, width), np.float64)
    variances = device.zeros((count, genes), np.float64)
    root_vectors = device.zeros((count, tracker.KEPT_ROWS, width), np.float64)
    for k, problem in enumerate(batch):
        centred = centre(problem.X[:, problem.order] if problem.required_count else problem.X, problem.y, device)
        matrix, target = scatter_and_target(centred, by_sample, device)
        n, p = target.shape[0], problem.X.shape[1]
        matrices[k, :n, :n] = matrix
        root_vectors[k, tracker.TARGET, :n] = target
        root_vectors[k, tracker.PRESENT, : problem.width if by_sample else n] = 1.0
        variances[k, :p] = device.xp.sum(centred.profiles * centred.profiles, axis=1)
        if by_sample:
            profiles[k, :p, :n] = centred.profiles

    own = width if by_sample else padded(min(int(worker.COMPACT_AT * width), MAX_OWN_WIDTH))
    scratch: Layout = {
        "states": ((worker.STATE_FIELDS,), np.int64),
        "traces": ((ALIGNMENT,), np.float64),
        "slots": ((width,), np.int64),
        "vectors": ((2, tracker.VECTOR_ROWS, width), np.float64),
        "records": ((2, tracker.RECORD_LENGTH), np.float64),
        "own_matrices": ((own, own), np.float64),
        **lanczos.krylov_layout(width),
    }
    tasks = count * branches
    workers, arrays = device.scratch(tasks, scratch)
    job = worker.DescentJob(
        tickets=device.zeros((2,), np.int64),
        launch_work=device.launch_work,
        branches=branches,
        by_sample=by_sample,
        keys=device.put(np.array([problem.key for problem in batch], np.uint64)),
        genes=device.put(np.array([problem.X.shape[1] for problem in batch], np.int64)),
        required=device.put(np.array([problem.required_count for problem in batch], np.int64)),
        widths=device.put(np.array([problem.width for problem in batch], np.int64)),
        matrices=matrices,
        profiles=profiles,
        variances=variances,
        root_vectors=root_vectors,
        root_records=device.zeros((count, tracker.RECORD_LENGTH), np.float64),
        pools=device.zeros((tasks, genes), np.int64),
        sizes=device.zeros((tasks,), np.int64),
        squared_correlations=device.zeros((tasks,), np.float64),
        **arrays,
    )
    return job, workers


def _descend_batch(
    batch: list[Problem], branches: int, device: Device, progress: Progress | None
) -> Iterator[Descents]:
    device = device.for_batch(Work(DESCENT_CHECK, ON_A_CARD, len(batch) * branches, 1e-8 * math.prod(_extent(batch))))
    job, workers = _lay_out(batch, branches, device)
    roots = job._replace(branches=0, tickets=device.zeros((2,), np.int64))
    device.run(descent.run_descents, roots, min(workers, len(batch)))
    device.run(descent.run_descents, job, workers, progress)
    pools, sizes, r2 = device.get(job.pools), device.get(job.sizes), device.get(job.squared_correlations)
    for k, problem in enumerate(batch):
        samples, genes = problem.X.shape
        rows = slice(k * branches, (k + 1) * branches)
        backwards = problem.order[pools[rows, :genes][:, ::-1]]
        gone = np.arange(genes) < genes - sizes[rows, None]
        masks = np.empty((branches, genes), np.bool_)
        np.put_along_axis(masks, backwards, ~gone, axis=1)
        yield Descents(masks, t_statistic(r2[rows], samples), np.where(gone, backwards, -1).astype(np.int32))


def _check_results(device: Device) -> list[Floats]:
    """In gene space, and in sample space."""
    found = [descend(*check_problem(*shape), branches=2, device=device) for shape in ((50, 70), (12, 260))]
    return [result for descents in found for result in (descents.removed.astype(np.float64), descents.t)]


DESCENT_CHECK = Check("descents", _check_results, 1e-8)
