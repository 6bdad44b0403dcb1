"""What a signature is to predict. Splits, nulls and the evaluator ask the outcome, and never which kind it is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesift.engine.data.thresholds import ThresholdRule, smoothed_scores
from genesift.engine.errors import InputError
from genesift.engine.names import folded, listing
from genesift.engine.options.groups import Labels
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.auc import auc, ordered_pairs, row_aucs
from genesift.kernels.draws import draws, task_key
from genesift.kernels.lasso.responses import Response, gaussian, logistic

Y: TypeAlias = NDArray[Any]
"""One number for each sample, in its outcome's encoding."""
Target: TypeAlias = NDArray[Any]
"""What a model is fitted to: True for a case, a number, or samples × classes with True for each sample's own."""
CASE, CONTROL, NO_CLASS = 1, 0, -1
"""``NO_CLASS`` is also the call of a sample that gets none, whatever the outcome."""


def as_labels(labels: Labels) -> tuple[str, ...]:
    many = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    return tuple(str(label).strip() for label in many if label is not None)


def label_key(label: str) -> str:
    """Labels match in any letter case, and 1.0 is 1: a column of numbers with a gap is saved that way."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(folded(label).split()))


class Design(NamedTuple):
    """A training set's outcome, as regressions within cohorts take it, with as many columns as the target has."""

    target: Target
    contrast: Floats
    """Samples × columns: the target, less its cohort's mean."""
    offsets: Floats
    """Cohorts × columns: how far each cohort lies from an even mix of the classes, or from the mean cohort."""
    centred: bool = False
    """Whether the target has lost those offsets, so that the genes' values must lose them too."""


class Expected(NamedTuple):
    """The scores that the training samples would have as new samples."""

    scores: Floats
    shifts: Floats
    """For each cohort, how far its platform would move them."""


class TrainingScores(NamedTuple):
    scores: Floats
    y: Y
    cohorts: Ints
    expected: Callable[[], Expected | None]
    """It may refit the model. None with too few patients."""
    as_given: bool
    """Whether a threshold between two classes is to be set on ``scores``, as the method's paper sets it."""


class ScoreLine(NamedTuple):
    """From a model's scores to the outcome's units. The slope is positive, so no metric changes."""

    intercept: Floats
    slope: float

    def apply(self, scores: Floats) -> Floats:
        return self.intercept + self.slope * scores


class Decision(NamedTuple):
    """What turns a model's scores into predictions and calls."""

    threshold: float = np.nan
    line: ScoreLine | None = None
    scale: tuple[float, float] = (0.0, 1.0)
    """The centre and the standard deviation of the expected scores, by which several folds' scores are pooled."""


@dataclass(frozen=True)
class Outcome(ABC):
    """``y`` is always its own encoding, and ``patients`` numbers the samples' patients from 0.

    A sample has one score, or one for each class along the last axis.
    """

    case: tuple[str, ...] = ()
    """The labels that mean a case, if this kind has cases. The first is the one that calls use."""
    control: tuple[str, ...] = ()

    kind: ClassVar[str]
    """The kind of outcome, as messages name it."""
    subject: ClassVar[str] = "label"
    """What messages call a sample's outcome, such as its label."""
    prediction: ClassVar[str] = "call"
    """What a sample gets beside its score, unless its values are off the training scale."""
    metric_key: ClassVar[str] = "auc"
    metric_name: ClassVar[str] = "AUC"
    chance: ClassVar[float] = 0.5
    """The metric of uninformative scores. The best is 1, and the worst as far below this."""
    group_words: ClassVar[str] = "patients in each class"
    """What ``Study.count_patients`` counts."""
    unknown_words: ClassVar[str] = "no label, or with neither the case nor the control label"
    flat_cohort_words: ClassVar[str] = "a cohort of one class"
    no_contrast_message: ClassVar[str] = (
        "every cohort has only one class, so class is completely confounded with cohort. At least one cohort needs "
        "both cases and controls."
    )
    lacked_columns: ClassVar[tuple[str, ...]] = ()
    """Those of predictions.csv that have no meaning for it."""
    has_controls: ClassVar[bool] = False
    """Whether its samples are cases and controls, which reference scaling, threshold rules and a prevalence need."""

    @property
    def chosen(self) -> bool:
        """False for a study that was read without saying what to predict."""
        return True

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the sample sheet that hold it, apart from the labels."""
        return ()

    @property
    def score_shape(self) -> tuple[int, ...]:
        return ()

    def check_two_classes(self, option: str) -> None:
        if not self.has_controls:
            raise InputError(f"{option} needs cases and controls, and the outcome here is {self.kind}.")

    @abstractmethod
    def decode(self, calls: Ints) -> list[str]:
        """The calls in words, which are empty where there is none."""

    def sample_columns(self, y: Y) -> dict[str, Y]:
        """The columns of a table of samples that hold these values: ``y``, and the same as users know it."""
        return {"y": y}

    def score_columns(self, scores: Floats, calls: Ints, centre: float) -> dict[str, Floats]:
        """The columns of a table of predictions that follow from the scores, whose expected mean is ``centre``."""
        return {"score": scores}

    def scores_in(self, table: Any) -> Floats:
        """The scores that ``score_columns`` put into this DataFrame."""
        return np.asarray(table["score"], np.float64)

    @abstractmethod
    def known(self, y: Y) -> Bools: ...

    @abstractmethod
    def target(self, y: Y) -> Target:
        """Of one cohort's samples. ``design`` joins several."""

    def response(self, y: Y, target: Target, cohorts: Ints) -> Response:
        """The likelihood of a penalised regression on training samples. ``target`` is their design's."""
        return gaussian(target)

    def design(self, cohorts: Sequence[Y]) -> Design:
        return self.design_of([self.target(y) for y in cohorts])

    def design_of(self, targets: Sequence[Target]) -> Design:
        target, sizes = np.concatenate(targets), np.array([len(own) for own in targets])
        columns = target.reshape(len(target), -1).astype(np.float64)
        means = np.add.reduceat(columns, sizes.cumsum() - sizes) / sizes[:, None]
        return self._design(target, columns - means.repeat(sizes, axis=0), means)

    def _design(self, target: Target, contrast: Floats, means: Floats) -> Design:
        """A number is centred within cohorts, and given a variance of 1."""
        unit = float(contrast.std()) or 1.0
        return Design(contrast[:, 0] / unit, contrast / unit, (means - means.mean()) / unit, centred=True)

    @abstractmethod
    def has_contrast(self, y: Y) -> bool:
        """Whether these samples can be used for training, and have a metric."""

    @abstractmethod
    def groups(self, y: Y) -> list[Bools]:
        """The classes, or the higher and the lower samples. The smallest limits the folds."""

    @property
    @abstractmethod
    def group_names(self) -> tuple[str, ...]:
        """For messages."""

    def tally(self, y: Y) -> dict[str, int | dict[str, int]]:
        """What summary.json says of a cohort's outcomes."""
        return {}

    def cohort_notes(self, cohorts: Mapping[str, Y]) -> list[str]:
        """On training cohorts that show only part of the outcome."""
        return []

    def comparisons(self, y: Y) -> list[Bools]:
        """The samples of each comparison that the metric averages."""
        return [self.known(y)]

    @abstractmethod
    def strata(self, y: Y, patients: Ints) -> Ints:
        """For each patient, a key. Folds take evenly from the patients in its order. 0 marks a matched pair."""

    def permuted(self, y: Y, patients: Ints, key: int) -> Y:
        """One cohort's values under the null hypothesis.

        Patients with one value exchange it. The others exchange all theirs, reordered, with one who has as many.
        """
        sizes, first = np.bincount(patients), np.unique(patients, return_index=True)[1]
        varied = np.bincount(patients, y != y[first][patients]) > 0
        blocks, numbers = np.where(varied, sizes, 0), np.arange(len(sizes))
        donors = np.empty_like(numbers)
        donors[np.argsort(blocks, kind="stable")] = np.lexsort((draws(key, numbers), blocks))
        shuffled: Y = y[first][donors[patients]]
        rows = np.flatnonzero(varied[patients])
        given = rows[np.lexsort((draws(task_key(key, "within"), rows), patients[rows]))]
        shuffled[rows[np.argsort(donors[patients[rows]], kind="stable")]] = y[given]
        return shuffled

    def permutations(self, y: Y, patients: Ints, keys: Sequence[int]) -> Y:
        """Keys × samples: ``permuted`` with each."""
        return np.array([self.permuted(y, patients, key) for key in keys])

    @abstractmethod
    def metric(self, scores: Floats, y: Y) -> float:
        """Of one cohort's samples, which must have a contrast. Higher is better."""

    @abstractmethod
    def metrics(self, scores: Floats, y: Y) -> Floats:
        """``metric`` for each of many rows of scores."""

    @abstractmethod
    def weighted_metric(self, scores: Floats, y: Y, weights: Floats) -> Floats:
        """For each row of the samples' weights, a numerator and a denominator: 2 × rows. The latter averages 1."""

    @abstractmethod
    def pairs(self, y: Y) -> int:
        """The weight of these samples' metric beside that of another stratum's."""

    def counts(self, y: Y, patients: Ints) -> tuple[int, int]:
        """The patients who limit the metric's precision, such as the smaller class, and their comparators."""
        fewer, *others = sorted(len(np.unique(patients[rows])) for rows in self.groups(y) if rows.any())
        return fewer, sum(others) // len(others)

    def null_count(self, fewer: Ints, more: Ints) -> Floats:
        """From ``counts``: the effective sample size, n of a binomial proportion with the metric's null variance."""
        count: Floats = 3 * fewer * more / (fewer + more + 1)
        return count

    @abstractmethod
    def decision(self, training: TrainingScores, rule: ThresholdRule, *, strict: bool) -> Decision:
        """With ``strict``, a rule that cannot be met is an error."""

    def decide(self, scores: Floats, threshold: float, eligible: Bools) -> Ints:
        """Each sample's call. One that is not ``eligible`` gets none."""
        return np.where(eligible, np.where(scores > threshold, CASE, CONTROL), NO_CLASS)

    def confusion(self, y: Y, calls: Ints) -> Bools:
        """Cells × samples: the cell of the confusion matrix that each sample is in. Only classes have one."""
        return np.zeros((0, len(y)), bool)

    def with_contrast(self, y: Y, groups: Ints) -> dict[int, Bools]:
        """The samples of each group, such as a cohort, that has a contrast. Metrics are never pooled across them."""
        masks = ((k, groups == k) for k in np.unique(groups).tolist())
        return {k: rows for k, rows in masks if self.has_contrast(y[rows])}


class Categorical(Outcome):
    """``y`` and the calls are the numbers of classes, which come from the samples' labels."""

    @abstractmethod
    def encode(self, labels: Iterable[str]) -> Ints: ...

    def sample_columns(self, y: Y) -> dict[str, Y]:
        return {"y": y, "label": np.array(self.decode(y), object)}

    def known(self, y: Y) -> Bools:
        return np.not_equal(y, NO_CLASS)

    def _design(self, target: Target, contrast: Floats, means: Floats) -> Design:
        return Design(target, contrast, means - 1 / max(means.shape[1], 2))

    def has_contrast(self, y: Y) -> bool:
        return sum(bool(np.count_nonzero(rows)) for rows in self.groups(y)) > 1

    def pairs(self, y: Y) -> int:
        sizes = [int(rows.sum()) for rows in self.groups(y)]
        return (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2

    def confusion(self, y: Y, calls: Ints) -> Bools:
        """A row of cells for each true class in turn."""
        return np.array([truth & called for truth in self.groups(y) for called in self.groups(calls)])


class Confusion(NamedTuple):
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int


@dataclass(frozen=True)
class TwoClasses(Categorical):
    """Cases and controls, evaluated by AUC, and called by a threshold."""

    kind = "two classes"
    has_controls = True

    @property
    def chosen(self) -> bool:
        return bool(self.case)

    def encode(self, labels: Iterable[str]) -> Ints:
        codes = {label_key(label): CASE for label in self.case}
        if both := [label for label in self.control if label_key(label) in codes]:
            raise InputError(f"{listing(both)} is given as both --case and --control. Give each class its own label.")
        codes |= {label_key(label): CONTROL for label in self.control}
        return np.array([codes.get(label_key(label), NO_CLASS) for label in labels], np.int64)

    def decode(self, calls: Ints) -> list[str]:
        labels = {CASE: self.case[0], CONTROL: self.control[0], NO_CLASS: ""}
        return [labels[code] for code in calls.tolist()]

    def target(self, y: Ints) -> Bools:
        return np.equal(y, CASE)

    def response(self, y: Y, target: Target, cohorts: Ints) -> Response:
        return logistic(target)

    def groups(self, y: Ints) -> list[Bools]:
        return [y == CASE, y == CONTROL]

    @property
    def group_names(self) -> tuple[str, ...]:
        return "the cases", "the controls"

    def tally(self, y: Y) -> dict[str, int | dict[str, int]]:
        return {"cases": int((y == CASE).sum())}

    def strata(self, y: Ints, patients: Ints) -> Ints:
        """Controls, then the patients who have both classes, then cases."""
        has_case, has_control = (np.bincount(patients, rows) > 0 for rows in self.groups(y))
        return np.subtract(has_case, has_control, dtype=np.int64)

    def permuted(self, y: Ints, patients: Ints, key: int) -> Ints:
        shuffled: Ints = self.permutations(y, patients, [key])[0]
        return shuffled

    def permutations(self, y: Ints, patients: Ints, keys: Sequence[int]) -> Ints:
        """A patient who has both classes has them swapped or not. The others exchange their labels."""
        strata = self.strata(y, patients)
        bits, single = draws(np.array(keys, np.uint64)[:, None], np.arange(len(strata))), strata != 0
        flipped = bits % 2 == 1
        flipped[:, single] = strata[single] != strata[single][np.argsort(bits[:, single], axis=1)]
        return np.where(flipped[:, patients], CASE + CONTROL - y, y)

    def metric(self, scores: Floats, y: Ints) -> float:
        return auc(scores, y == CASE)

    def metrics(self, scores: Floats, y: Ints) -> Floats:
        return row_aucs(scores, y == CASE)

    def weighted_metric(self, scores: Floats, y: Ints, weights: Floats) -> Floats:
        cases = y == CASE
        shares: Floats = np.array(ordered_pairs(scores, cases, weights)) / (cases.sum() * (~cases).sum())
        return shares

    def decision(self, training: TrainingScores, rule: ThresholdRule, *, strict: bool) -> Decision:
        scores, cases = training.scores, training.y == CASE
        if not training.as_given and (expected := training.expected()):
            scores, cases = smoothed_scores(expected.scores, cases, float(np.sqrt(np.mean(expected.shifts**2))))
        means, variances = np.array([(scores[rows].mean(), scores[rows].var()) for rows in (cases, ~cases)]).T
        if strict:
            rule.check_reached(scores, cases)
        scale = float(means.mean()), float(np.sqrt(variances.mean() + means.var())) or 1.0
        return Decision(rule.choose(scores, cases), scale=scale)

    def call_metrics(self, counts: Floats) -> dict[str, Floats]:
        """From the cells of ``Confusion`` along the first axis. NaN where a metric is undefined."""
        tp, fn, fp, tn = counts
        with np.errstate(divide="ignore", invalid="ignore"):
            sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
            margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
            return {
                "sensitivity": sensitivity,
                "specificity": specificity,
                "ppv": tp / (tp + fp),
                "npv": tn / (tn + fn),
                "accuracy": (tp + tn) / (tp + fn + fp + tn),
                "balanced_accuracy": (sensitivity + specificity) / 2,
                "f_score": 2 * tp / (2 * tp + fp + fn),
                # Calls that are all alike say nothing of the class, so their correlation is 0.
                "mcc": np.where(margins > 0, (tp * tn - fp * fn) / np.sqrt(margins), 0 * (sensitivity + specificity)),
            }
