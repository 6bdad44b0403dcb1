"""Random descents on PC1: batches problems, lays them out on a device and collects the results."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genesift.kernels.arrays import Bools, Floats, as_expression, as_masks, as_target
from genesift.kernels.devices.base import CardSpeed, Check, Device, Progress, Work, check_problem
from genesift.kernels.devices.selection import select_device
from genesift.kernels.draws import task_key
from genesift.kernels.pc1.descent import run_descents
from genesift.kernels.pc1.layout import Problem, lay_out, problem_bytes
from genesift.kernels.pc1.rounded import tiled
from genesift.kernels.pc1.scatter import t_statistic
from genesift.kernels.pc1.tabled import TableJob, is_worth_a_table, lay_out_tables, walk_tables
from genesift.kernels.pc1.worker import DescentJob

MAX_WIDTH = 16_384
"""The most genes in gene space, or samples in sample space: a matrix of 2 GiB."""
ON_A_CARD = CardSpeed(cores=34, slowdown=10)
_SECONDS_A_GENE = 2e-6
"""For each gene that a descent starts from, on one core."""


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
    branches = operator.index(branches)
    if branches < 1:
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
    batch: dict[_Shape, dict[int, Problem]] = {}
    budget, used = device.memory_budget(), 0
    for number, problem in enumerate(problems):
        if problem.dimensions > MAX_WIDTH:
            raise ValueError(f"descents need at most {MAX_WIDTH:,} samples or at most as many genes")
        shape = _shape(problem, branches)
        needed = problem_bytes(shape.genes, shape.width, shape.by_sample, branches) + problem.X.nbytes
        if batch and used + needed > budget:
            yield from _descend_batch(batch.values(), branches, device, progress)
            batch, used = {}, 0
        batch.setdefault(shape, {})[number] = problem
        used += needed
    yield from _descend_batch(batch.values(), branches, device, progress)


class _Shape(NamedTuple):
    """What the problems of one job have in common."""

    genes: int
    width: int
    by_sample: bool


def _shape(problem: Problem, branches: int) -> _Shape:
    """Sizes are rounded up to a power of two. A table takes the exact number of genes, and has no width."""
    genes = problem.X.shape[1]
    if is_worth_a_table(genes, branches):
        return _Shape(genes, 0, False)
    genes, width = (1 << (tiled(n) - 1).bit_length() for n in (genes, problem.dimensions))
    return _Shape(genes, width, problem.by_sample)


def _descend_batch(
    groups: Iterable[dict[int, Problem]], branches: int, device: Device, progress: Progress | None
) -> list[Descents]:
    """Each group's problems are numbered, and the results come in the order of those numbers."""
    found: dict[int, Descents] = {}
    for group in groups:
        found.update(zip(group, _run_job(list(group.values()), branches, device, progress), strict=True))
    return [found[number] for number in sorted(found)]


def _run_job(problems: list[Problem], branches: int, device: Device, progress: Progress | None) -> Iterator[Descents]:
    job: TableJob | DescentJob
    genes = max(problem.X.shape[1] for problem in problems)
    if is_worth_a_table(problems[0].X.shape[1], branches):
        job, workers = lay_out_tables(problems, branches, device)
        device.run(walk_tables, job, workers, progress)
    else:
        device = device.for_batch(Work(DESCENT_CHECK, ON_A_CARD, len(problems) * branches, _SECONDS_A_GENE * genes))
        job, workers = lay_out(problems, branches, device)
        roots = job._replace(branches=0, tickets=device.zeros((2,), np.int64))
        device.run(run_descents, roots, min(workers, len(problems)))
        device.run(run_descents, job, workers, progress)
    masks, removed, r2 = device.get(job.masks), device.get(job.removed), device.get(job.squared_correlations)
    t = t_statistic(r2, np.repeat([len(problem.X) for problem in problems], branches))
    for k, problem in enumerate(problems):
        rows, genes = slice(k * branches, (k + 1) * branches), problem.X.shape[1]
        yield Descents(masks[rows, :genes], t[rows], removed[rows, :genes])


def _check_results(device: Device) -> list[Floats]:
    """In gene space, in sample space, and from a table."""
    found = [descend(*check_problem(*shape), branches=2, device=device) for shape in ((50, 70), (12, 260), (9, 2))]
    return [result for descents in found for result in (descents.removed.astype(np.float64), descents.t)]


DESCENT_CHECK = Check("descents", _check_results, 1e-8)
