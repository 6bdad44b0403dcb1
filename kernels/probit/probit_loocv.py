"""The leave-one-out sweep: checks its input, ranks each fold's genes, batches the folds and collects the results."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Bools, Floats, Ints, as_expression, as_labels
from genesift.kernels.devices.base import CardSpeed, Check, Device, Progress, Work, check_problem
from genesift.kernels.devices.selection import select_device
from genesift.kernels.probit.batch import Extent, Fold, Results, TrainingSet, lay_out
from genesift.kernels.probit.ranking import Ranking
from genesift.kernels.probit.sweep import run_sweep

MAX_SAMPLES = 50_000
MAX_FOLD_VALUES = 1 << 28
"""The most samples × genes of one signature: 2 GiB."""
CACHED_BYTES, REGRESSIONS_PER_WORKER = 16 << 20, 32
"""A batch with enough for every worker ends at this size, and so stays in the cache and in pages that are mapped."""
SAFE_RANGE = (1e-30, 1e30)
"""Values whose largest lies outside this range are rescaled, since eigenvectors take fourth powers of them."""
ON_A_CARD = CardSpeed(cores=18, slowdown=40)
SECONDS_PER_SAMPLE = 2e-6
"""In one regression, on one core."""


class Problem(NamedTuple):
    """One training set to sweep, in the terms of ``probit_loocv``."""

    X: ArrayLike
    y: ArrayLike
    sizes: ArrayLike
    patients: ArrayLike | None = None
    required: Sequence[int] = ()
    """Columns that come before the strongest, whatever their t."""


def as_sizes(sizes: ArrayLike, samples: int, genes: int) -> Ints:
    """``sizes`` as whole numbers, with those above the number of genes brought down to it."""
    values = np.asarray(sizes)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"sizes must be a list of one or more numbers of genes, but its shape is {values.shape}")
    if values.dtype.kind not in "iuf" or not (np.isfinite(values) & (values >= 1) & (values == np.floor(values))).all():
        raise ValueError("sizes must be whole numbers of genes, each at least 1")
    capped: Ints = np.minimum(values.astype(np.float64), genes).astype(np.int64)
    if samples > MAX_SAMPLES:
        raise ValueError(f"probit takes at most {MAX_SAMPLES:,} samples, not {samples:,}")
    if samples * int(capped.max()) > MAX_FOLD_VALUES:
        raise ValueError(f"with {samples:,} samples, probit takes sizes up to {MAX_FOLD_VALUES // samples:,}")
    return capped


def as_folds(patients: ArrayLike | None, y: Bools) -> list[Ints]:
    """Each patient's samples. Without any one patient, there must still be enough for a t-test."""
    groups = np.arange(len(y)) if patients is None else np.asarray(patients)
    if groups.shape != y.shape:
        raise ValueError(f"patients must hold a number for each of {len(y)} samples, but its shape is {groups.shape}")
    if groups.dtype.kind not in "iuf" or not np.isfinite(groups).all():
        raise ValueError("patients must hold finite group numbers")
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    unit = "sample" if patients is None else "patient"
    for name, members in (("cases", y), ("controls", ~y)):
        if len(np.unique(group[members])) < 2:
            raise ValueError(f"leaving one {unit} out needs {name} from at least 2 {unit}s")
    if len(y) - counts.max() < 3:
        raise ValueError(f"leaving one {unit} out must leave at least 3 samples for a t-test")
    return np.split(np.argsort(group, kind="stable"), np.cumsum(counts)[:-1])


def safe_unit(X: Floats) -> float:
    """A power of two to divide ``X`` by, which is 1 for any usual data. No result depends on the unit."""
    largest = max(float(X.max()), -float(X.min()))
    return 1.0 if SAFE_RANGE[0] < largest < SAFE_RANGE[1] else float(np.ldexp(0.5, np.frexp(largest)[1]))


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
    return next(sweep_all([Problem(X, y, sizes, patients)], select_device(device, SWEEP_CHECK), progress))


def sweep_all(problems: Iterable[Problem], device: Device, progress: Progress | None = None) -> Iterator[Floats]:
    """Each problem's sizes × samples, in order, as ``probit_loocv`` gives them.

    Folds with the same sizes share a launch, as far as the device's memory allows. Problems are read only
    as they are needed, and all that is kept of one is the genes that some fold chose.
    """
    for chosen, run in groupby(problems, lambda one: _device_for(one, device)):
        yield from _sweep((fold for problem in run for fold in _folds(problem, chosen)), chosen, progress)


def _device_for(problem: Problem, device: Device) -> Device:
    samples, sizes = np.size(problem.y), np.size(problem.sizes)
    return device.for_batch(Work(SWEEP_CHECK, ON_A_CARD, samples * sizes, SECONDS_PER_SAMPLE * samples))


def probit_scores(X: Floats, y: Bools, new: Floats, panels: Ints, device: Device) -> Floats:
    """Panels × new samples: the posterior mean of Φ from a model on each row of columns."""
    device = device.for_batch(Work(SWEEP_CHECK, ON_A_CARD, len(panels), SECONDS_PER_SAMPLE * len(X)))
    labels, left_out = np.concatenate([y, np.zeros(len(new), np.bool_)]), np.arange(len(X), len(X) + len(new))
    whole = TrainingSet(device.put(np.vstack([X, new]).T), labels, len(X), np.array(panels.shape[1:]), 0, device)
    asked = np.zeros(1, np.int64)
    folds = (Fold(whole, left_out, genes, Results(np.empty((1, len(labels))), asked), True) for genes in panels)
    return np.array([found[0, left_out] for found in _sweep(folds, device, None)])


def _sweep(folds: Iterable[Fold], device: Device, progress: Progress | None) -> Iterator[Floats]:
    batch: list[Fold] = []
    extent, budget = Extent(), device.memory_budget()
    enough = REGRESSIONS_PER_WORKER * device.workers(MAX_FOLD_VALUES, 1)
    for fold in folds:
        alike = not batch or fold.whole is batch[-1].whole or np.array_equal(fold.whole.sizes, batch[0].whole.sizes)
        room = min(budget, CACHED_BYTES) if len(batch) * len(fold.whole.sizes) >= enough else budget
        if batch and not (alike and extent.including(fold).bytes <= room):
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
    columns = Ranking(values, y, device, problem.required).contenders(int(sizes[-1]), max(map(len, patients)))
    values = device.xp.take(values, device.put(columns), axis=1) if len(columns) < X.shape[1] else values
    ranking = Ranking(values, y, device, np.searchsorted(columns, problem.required).tolist())
    genes = ranking.strongest_each(int(sizes[-1]), patients)
    chosen = np.zeros(len(columns), np.bool_)
    for strongest in genes:
        chosen[strongest] = True
    profiles = device.zeros((int(chosen.sum()), len(y)), np.float64)
    profiles[...] = device.xp.take(values, device.put(np.flatnonzero(chosen)), axis=1).T
    whole, rows = TrainingSet(profiles, y, len(y), sizes, len(patients), device), np.cumsum(chosen) - 1
    results = Results(np.empty((len(sizes), len(y))), asked)
    return [
        Fold(whole, left_out, rows[genes[k]], results, k == len(patients) - 1) for k, left_out in enumerate(patients)
    ]


def _sweep_batch(batch: list[Fold], extent: Extent, device: Device, progress: Progress | None) -> list[Floats]:
    """The results of the problems whose last folds are in this batch."""
    job, workers = lay_out(batch, extent, device)
    device.run(run_sweep, job, workers, progress)
    probabilities, first = device.get(job.probabilities), 0
    for fold in batch:
        fold.results.probabilities[:, fold.left_out] = probabilities[first : first + len(fold.left_out)].T
        first += len(fold.left_out)
    return [fold.results.probabilities[fold.results.asked] for fold in batch if fold.is_last]


def _check_results(device: Device) -> list[Floats]:
    return [probit_loocv(*check_problem(12, 40), [1, 5, 30], device=device)]


SWEEP_CHECK = Check("probit sweeps", _check_results, 1e-4)
