"""The metrics of several classes: the AUC of each pair, the confusion matrix, and the worth of the probabilities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genesift.engine.data.classes import Classes
from genesift.engine.data.outcome import NO_CLASS, TwoClasses
from genesift.engine.records import Estimate
from genesift.engine.stats.bootstrap import percentile_estimate
from genesift.engine.stats.intervals import TRAINING_VARIANCE, learning_gain, widened_share
from genesift.engine.stats.performance import CohortPerformance, Evaluated, Performance
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.draws import task_key

_PRIOR = 0.5
"""Of a sample, for a class's right calls and again for all its wrong ones."""


class ClassPair(NamedTuple):
    first: str
    second: str
    auc: Estimate
    """The mean over the cohorts that have both."""
    cohorts: int


class ClassCalls(NamedTuple):
    label: str
    samples: int
    sensitivity: Estimate
    ppv: Estimate


@dataclass(frozen=True)
class ClassesCohort(CohortPerformance):
    class_samples: dict[str, int]
    accuracy: float


@dataclass(frozen=True, kw_only=True)
class ClassesValidation(Performance[ClassesCohort]):
    pairwise: list[ClassPair]
    classes: list[ClassCalls]
    called: int
    confusion_matrix: list[list[int]]
    """True classes × called classes, in the order of ``classes``."""
    accuracy: Estimate
    balanced_accuracy: Estimate
    majority_accuracy: float
    """Of always calling the largest class."""
    brier_score: float
    """The squared errors of a sample's probabilities, summed over the classes. NaN if no sample has a call."""
    null_brier_score: float
    """Of giving every sample the classes' shares."""


def classes_validation(found: Evaluated, outcome: Classes) -> ClassesValidation:
    (shared, aucs), labels, y = found.metrics(), outcome.labels, found.y
    calls, truth = found.table["called"].to_numpy(), outcome.target(y)
    called = calls != NO_CLASS
    matrix = np.bincount(y[called] * len(labels) + calls[called], minlength=len(labels) ** 2).reshape(len(labels), -1)
    shares = matrix.sum(axis=1) / (called.sum() or np.nan)
    accuracy, balanced, *by_class = _call_estimates(found, truth & called[:, None], outcome.target(calls))
    cohorts = [
        ClassesCohort(
            name,
            int(rows.sum()),
            auc,
            dict(zip(labels, truth[rows].sum(axis=0).tolist(), strict=True)),
            float((calls == y)[rows].sum() / (called[rows].sum() or np.nan)),
        )
        for (name, rows, _), auc in zip(found.cohorts, aucs, strict=True)
    ]
    return ClassesValidation(
        **shared,
        cohorts=cohorts,
        pairwise=[_pair(found, outcome, *pair) for pair in outcome.class_pairs(y)],
        classes=list(map(ClassCalls, labels, truth.sum(axis=0).tolist(), by_class, by_class[len(labels) :])),
        called=int(called.sum()),
        confusion_matrix=matrix.tolist(),
        accuracy=accuracy,
        balanced_accuracy=balanced,
        majority_accuracy=float(shares.max()),
        brier_score=float(((np.exp(found.scores) - truth)[called] ** 2).sum() / (called.sum() or np.nan)),
        null_brier_score=float(1 - shares @ shares),
    )


def _pair(found: Evaluated, outcome: Classes, first: int, second: int, rows: Bools) -> ClassPair:
    odds = found.scores[rows, first] - found.scores[rows, second]
    table = found.table[rows].assign(y=(found.y[rows] == first).astype(np.int64), score=odds)
    shared, each = Evaluated(table, TwoClasses(), found.seed).metrics()
    return ClassPair(outcome.labels[first], outcome.labels[second], shared["metric"], sum(one.defined for one in each))


def _call_metrics(counts: Floats, present: Bools) -> Floats:
    """The accuracy, the balanced accuracy, each class's sensitivity and each one's PPV, along the first axis.

    ``counts`` has each class's right calls, then its missed samples, and then its false calls.
    """
    right, missed, false = np.split(counts, 3)
    with np.errstate(divide="ignore", invalid="ignore"):
        sensitivity = right / (right + missed)
        accuracy = right[present].sum(axis=0) / (right + missed)[present].sum(axis=0)
        balanced = sensitivity[present].sum(axis=0) / present.sum()
        return np.array([accuracy, balanced, *sensitivity, *(right / (right + false))])


def _call_estimates(found: Evaluated, truth: Bools, calls: Bools) -> list[Estimate]:
    """``truth`` and ``calls`` are samples × classes, and False throughout for a sample without a call."""
    cells = np.hstack([truth & calls, truth & ~calls, ~truth & calls]).T.astype(np.float64)
    counts, present = cells.sum(axis=1), truth.sum(axis=0) > 0
    random, replicates = np.random.default_rng(task_key(found.seed, "classes")), found.totals(cells)
    replicates += random.gamma(_PRIOR, size=replicates.shape)
    values = _call_metrics(counts, present).tolist()
    if not found.trained:
        return list(map(percentile_estimate, values, _call_metrics(replicates, present)))
    # The final model's boundaries are as uncertain as the classes' mean scores, and trade one class for another.
    deviations = np.sqrt(2 / (truth.sum(axis=0)[:, None] + 1) / TRAINING_VARIANCE)
    shifts = deviations * random.normal(size=(len(present), replicates.shape[1]))
    moved = replicates * np.exp(np.vstack([shifts, -shifts, shifts]) / 2)
    by_cohort = np.column_stack(
        [cells[:, rows].sum(axis=1) for _, rows, _ in found.cohorts if cells[:, rows].any()] or [counts]
    )
    left_out = _call_metrics(counts[:, None] - by_cohort + _PRIOR, present)
    # As a share of two classes, guessing would score a half.
    guess = 1 / max(int(present.sum()), 2)
    gain = learning_gain((1 + (values[1] - guess) / (1 - guess)) / 2, found.trained)
    return [widened_share(*each, gain) for each in zip(values, _call_metrics(moved, present), left_out, strict=True)]
