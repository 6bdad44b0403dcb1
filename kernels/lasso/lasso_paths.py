"""The order in which genes enter the lasso, for a batch of tasks on one matrix: the host's side of the kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints, as_expression
from genesift.kernels.devices.base import CardSpeed, Check, Device, Layout, Progress, Work, check_problem
from genesift.kernels.devices.selection import select_device
from genesift.kernels.lanes import padded
from genesift.kernels.lasso import turns
from genesift.kernels.lasso.newton import TERM_ROWS
from genesift.kernels.lasso.responses import Response, Tasks, cox, gaussian, lay_out, logistic, multinomial
from genesift.kernels.lasso.working_set import ADMITTED_AT_ONCE

STEPS = 95
"""The last penalty is then a thousandth of the one that admits no gene."""
SPARE_TERMS = 2 * ADMITTED_AT_ONCE
"""The room in a working set beyond the genes that were asked for. A task that outgrows it is run again with more."""
ON_A_CARD = CardSpeed(cores=40, slowdown=50)
_NO_SLOPE = 1e-10
"""A smaller share of the largest slope that a gene could have is a rounding error."""
_TRANSPOSED_AT_ONCE = 32


class LassoPaths(NamedTuple):
    genes: Ints
    """Tasks × size: columns in the order of their entry, and then −1 if the path ended first."""
    penalties: Floats
    """The first penalty at which each was in the model, or 0. It is on glmnet's scale: beside the mean loss."""
    coefficients: Floats
    """Tasks × size × classes: theirs at the path's last penalty. A gene that has left again has zeros."""


class _Matrix(NamedTuple):
    profiles: DeviceArray
    """Genes × samples."""
    singles: DeviceArray
    """Samples × genes in float32, for the product that screens them."""
    largest_norm: float


def lasso_paths(
    X: ArrayLike,
    response: Response,
    size: int,
    *,
    weights: ArrayLike | None = None,
    steps: int = STEPS,
    device: str | Device = "auto",
    progress: Progress | None = None,
) -> LassoPaths:
    """Follow each task's path, from the penalty that admits no gene, until ``size`` genes have entered.

    The penalty falls by 7% a step, and genes that enter in one step are ordered by the size of their coefficients.
    A gene that repeats an earlier one on a task's samples never enters. No task's result depends on the others.

    Args:
        X: Samples × genes, finite. It is not standardised, so a gene of larger spread enters sooner.
        response: From ``gaussian``, ``logistic``, ``multinomial`` or ``cox``: one target, or one for each task.
        size: The most genes to list.
        weights: Tasks × samples, such as the masks of subsamples. By default every sample counts once.
        steps: The most times that the penalty falls.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        progress: Called with the number of tasks finished since its last call.
    """
    values = as_expression(X)
    targets, weights = _as_tasks(response, weights, len(values))
    if size < 1 or steps < 1:
        raise ValueError(f"size and steps must be at least 1, not {size} and {steps}")
    (samples, genes), classes = values.shape, response.classes
    work = Work(LASSO_CHECK, ON_A_CARD, len(weights), 1e-4 * min(size, samples) * classes)
    device = select_device(device, LASSO_CHECK).for_batch(work)
    matrix, shape = _put_matrix(values, device), (len(weights), size)
    paths = LassoPaths(np.full(shape, -1), np.zeros(shape), np.zeros((*shape, classes)))
    # A task holds two turns' products with all genes in float32, and some rows of samples.
    batch = max(1, device.memory_budget() // (8 * classes * (genes + 8 * samples)))
    pending, room = np.arange(len(weights) if matrix.largest_norm else 0), min(size, samples) + SPARE_TERMS
    while len(pending):
        cramped = []
        for part in np.array_split(pending, -(-len(pending) // batch)):
            tasks = lay_out(response.family, targets[part], weights[part])
            job, workers = _new_job(matrix, response, tasks, min(size, genes), steps, room, device)
            cramped.append(part[_follow(job, workers, matrix, device, progress)])
            for whole, found in zip(paths, _results(job, device), strict=True):
                whole[part, : found.shape[1]] = found
        pending, room = np.concatenate(cramped), 2 * room
    return paths


def _as_tasks(response: Response, weights: ArrayLike | None, samples: int) -> tuple[Floats, Floats]:
    rows = np.atleast_2d(np.asarray(np.ones(samples) if weights is None else weights, np.float64))
    if response.values.shape[2] != samples or rows.shape[1:] != (samples,):
        raise ValueError(f"the response and the weights need a column for each of {samples} samples")
    if not (np.isfinite(rows).all() and (rows >= 0).all() and rows.any(axis=1).all()):
        raise ValueError("weights must be finite and not negative, and each task needs a positive one")
    if len({len(rows), len(response.values)} - {1}) > 1:
        raise ValueError(f"the response has {len(response.values)} tasks, and the weights have {len(rows)}")
    targets, every = np.broadcast_arrays(response.values, rows[:, None])
    return targets, every[:, 0]


def _put_matrix(values: Floats, device: Device) -> _Matrix:
    profiles = np.empty(values.shape[::-1])
    # In strips, the copy stays within the cache.
    for first in range(0, len(values), _TRANSPOSED_AT_ONCE):
        profiles[:, first : first + _TRANSPOSED_AT_ONCE] = values[first : first + _TRANSPOSED_AT_ONCE].T
    largest_norm = float(np.sqrt(np.einsum("ij,ij->i", profiles, profiles).max()))
    if largest_norm and not 1e-25 < largest_norm < 1e25:
        raise ValueError("X is beyond the range of single precision; scale it first")
    return _Matrix(device.put(profiles), device.put(values.astype(np.float32)), largest_norm)


def _new_job(
    matrix: _Matrix, response: Response, tasks: Tasks, size: int, steps: int, room: int, device: Device
) -> tuple[turns.PathJob, int]:
    """The job of the first turn, which only writes the residuals of the models without genes; and its workers."""
    (count, samples), genes, classes = tasks.weights.shape, matrix.profiles.shape[0], response.classes
    width = padded((room + 1) * classes + 1)
    scratch: Layout = {
        "candidates": ((genes,), np.int64),
        "strengths": ((genes,), np.float64),
        "designs": ((room + 1, padded(samples)), np.float64),
        "matrices": ((2, width, width), np.float64),
        "term_rows": ((TERM_ROWS, width), np.float64),
        "sample_rows": ((turns.SAMPLE_ROWS, classes, samples), np.float64),
    }
    workers, arrays = device.scratch(count, scratch)
    states, members = np.zeros((count, 4), np.int64), np.ones((count, room + 1), np.int64)
    states[:, turns.SAMPLES] = np.count_nonzero(tasks.weights, axis=1)
    coefficients = np.zeros((count, width))
    coefficients[:, :classes] = tasks.intercepts / matrix.largest_norm
    largest_slopes = matrix.largest_norm * np.abs(tasks.targets).max(axis=(1, 2)) / np.sqrt(samples)
    job = turns.PathJob(
        tickets=device.zeros((2,), np.int64),
        launch_work=device.launch_work,
        family=response.family,
        steps=int(steps),
        profiles=matrix.profiles,
        largest_norm=matrix.largest_norm,
        live=device.put(np.arange(count)),
        screen=device.zeros((1, 1), np.float32),
        states=device.put(states),
        orders=device.put(tasks.orders),
        weights=device.put(tasks.weights),
        targets=device.put(tasks.targets),
        penalties=device.put(np.maximum(_NO_SLOPE * largest_slopes, 1e-50)),
        members=device.put(members),
        coefficients=device.put(coefficients),
        directions=device.zeros((count, classes, samples), np.float32),
        entered=device.put(np.full((count, size), -1)),
        entry_penalties=device.zeros((count, size), np.float64),
        **arrays,
    )
    return job, workers


def _follow(job: turns.PathJob, workers: int, matrix: _Matrix, device: Device, progress: Progress | None) -> Bools:
    """Alternate turns and products until every task has ended. Gives the tasks that need more room."""
    xp, (_, classes, samples), reported = device.xp, job.directions.shape, 0
    while True:
        device.run(turns.run_turns, job, min(workers, job.live.shape[0]))
        statuses = device.get(job.states)[:, turns.STATUS]
        done = int(np.count_nonzero(statuses == turns.DONE))
        if progress:
            progress(done - reported)
        reported = done
        if not (statuses == turns.RUNNING).any():
            return np.asarray(statuses == turns.NEEDS_ROOM)
        live = device.put(np.flatnonzero(statuses == turns.RUNNING))
        screen = _screen(xp.reshape(xp.take(job.directions, live, axis=0), (-1, samples)), classes, matrix, device)
        job = job._replace(tickets=device.zeros((2,), np.int64), live=live, screen=screen)


def _screen(directions: DeviceArray, classes: int, matrix: _Matrix, device: Device) -> DeviceArray:
    xp, products = device.xp, device.product(directions, matrix.singles)
    if classes == 1:
        return products
    products *= products
    return xp.sqrt(xp.sum(xp.reshape(products, (-1, classes, products.shape[1])), axis=1))


def _results(job: turns.PathJob, device: Device) -> LassoPaths:
    genes, members, classes = device.get(job.entered), device.get(job.members), job.directions.shape[1]
    terms = device.get(job.coefficients)[:, : members.shape[1] * classes].reshape(*members.shape, classes)
    coefficients = np.zeros((*genes.shape, classes))
    for task, own in enumerate(members):
        ranks, found = np.nonzero(genes[task, :, None] == own[1 : own[0]])
        coefficients[task, ranks] = terms[task, found + 1]
    return LassoPaths(genes, device.get(job.entry_penalties), coefficients)


def _check_results(device: Device) -> list[Floats]:
    """Every likelihood, with a repeated gene, tied times, and a sample left out."""
    X, y = check_problem(34, 70)
    trait, thirds, masks = X[:, 0] + y, np.arange(34) % 3, np.arange(34) > 0
    X[:, 0] = X[:, 1:].T[np.abs((y - 0.5) @ X[:, 1:]).argmax()]
    responses = gaussian(trait), logistic([y, thirds == 0]), multinomial(thirds), cox(trait.round(), y, thirds == 0)
    found = [lasso_paths(X, response, 2, weights=masks, steps=2, device=device) for response in responses]
    return [part.astype(np.float64) for paths in found for part in paths]


LASSO_CHECK = Check("lasso paths", _check_results, 1e-6)
