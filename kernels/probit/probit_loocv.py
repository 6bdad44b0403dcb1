"""The leave-one-out sweep: ranks each fold's genes, batches the folds and collects the results."""

import operator
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Bools, Floats, Ints, as_expression, as_labels
from genesift.kernels.devices.base import Device, Progress
from genesift.kernels.devices.checks import PROBIT
from genesift.kernels.devices.selection import select_device
from genesift.kernels.probit.batch import Extent, Fold, TrainingSet, lay_out
from genesift.kernels.probit.problem import Problem, as_folds, as_sizes, safe_unit
from genesift.kernels.probit.ranking import Ranking
from genesift.kernels.probit.sweep import run_sweep


def probit_loocv(
    X: ArrayLike,
    y: ArrayLike,
    sizes: ArrayLike,
    *,
    seed: int = 0,
    patients: ArrayLike | None = None,
    device: str | Device = "auto",
    progress: Progress | None = None,
) -> Floats:
    """Sizes × samples: the probability that each sample is a case, from a model that never saw it.

    For each size k, the other samples give the k genes of largest pooled-variance |t|, their top two
    components at unit standard deviation, and a probit regression on those with N(0, 5²) priors. The result
    is the posterior mean of Φ, within 0.01.

    Args:
        X: Samples × genes, finite. It is centred and not scaled. Ties in |t| go to the lower column.
        y: 0 or 1 for each sample, with each class in at least two samples, or patients.
        sizes: Numbers of genes, in any order. One above the number of genes takes them all.
        seed: Has no effect, because the posterior is integrated and not sampled.
        patients: A group number for each sample. A group is left out whole.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        progress: Called now and then with the number of regressions finished since the last call. There is
            one for each patient and each distinct size.
    """
    operator.index(seed)
    return next(sweep_all([Problem(X, y, sizes, patients)], select_device(device, PROBIT), progress))


def sweep_all(problems: Iterable[Problem], device: Device, progress: Progress | None = None) -> Iterator[Floats]:
    """Each problem's sizes × samples, in order, as ``probit_loocv`` gives them.

    Folds with the same sizes share a launch, as far as the device's memory allows. Problems are read only
    as they are needed, and all that is kept of one is the genes that some fold chose.
    """
    return _sweep((fold for problem in problems for fold in _folds(problem, device)), device, progress)


def probit_scores(X: Floats, y: Bools, new: Floats, panels: Ints, device: Device) -> Floats:
    """Panels × new samples: the posterior mean of Φ from a model on each row of columns."""
    profiles, labels = device.put(np.vstack([X, new]).T), np.concatenate([y, np.zeros(len(new), np.bool_)])
    size, left_out = np.array(panels.shape[1:]), np.arange(len(X), len(labels))
    rows, asked = np.arange(X.shape[1]), np.zeros(1, np.int64)
    folds = (
        Fold(TrainingSet(profiles, rows, labels, size, asked, np.empty((1, len(labels)))), left_out, genes, True)
        for genes in panels
    )
    return np.array([found[0, left_out] for found in _sweep(folds, device, None)])


def _sweep(folds: Iterable[Fold], device: Device, progress: Progress | None) -> Iterator[Floats]:
    batch: list[Fold] = []
    extent, budget = Extent(), device.memory_budget()
    for fold in folds:
        alike = not batch or fold.whole is batch[-1].whole or np.array_equal(fold.whole.sizes, batch[0].whole.sizes)
        if batch and not (alike and extent.including(fold).bytes <= budget):
            yield from _sweep_batch(batch, extent, device, progress)
            batch, extent = [], Extent()
        batch.append(fold)
        extent = extent.including(fold)
    if batch:
        yield from _sweep_batch(batch, extent, device, progress)


def _folds(problem: Problem, device: Device) -> list[Fold]:
    X = as_expression(problem.X)
    y = as_labels(problem.y, len(X))
    sizes, asked = np.unique(as_sizes(problem.sizes, *X.shape), return_inverse=True)
    patients, unit = as_folds(problem.patients, y), safe_unit(X)
    values = device.put(X if unit == 1.0 else X / unit)
    ranking = Ranking(values, y, device, problem.required)
    genes = [ranking.strongest(int(sizes[-1]), left_out) for left_out in patients]
    chosen = np.zeros(X.shape[1], np.bool_)
    for strongest in genes:
        chosen[strongest] = True
    profiles = device.zeros((int(chosen.sum()), len(y)), np.float64)
    profiles[...] = device.xp.take(values, device.put(np.flatnonzero(chosen)), axis=1).T
    whole = TrainingSet(profiles, np.cumsum(chosen) - 1, y, sizes, asked, np.empty((len(sizes), len(y))))
    return [Fold(whole, left_out, genes[k], k == len(patients) - 1) for k, left_out in enumerate(patients)]


def _sweep_batch(batch: list[Fold], extent: Extent, device: Device, progress: Progress | None) -> list[Floats]:
    """The results of the problems whose last folds are in this batch."""
    job, workers = lay_out(batch, extent, device)
    device.run(run_sweep, job, workers, progress)
    probabilities, first = device.get(job.probabilities), 0
    for fold in batch:
        fold.whole.probabilities[:, fold.left_out] = probabilities[first : first + len(fold.left_out)].T
        first += len(fold.left_out)
    return [fold.whole.probabilities[fold.whole.asked] for fold in batch if fold.is_last]
