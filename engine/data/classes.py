"""Three or more classes. They are evaluated by the mean AUC over their pairs, and called by the highest probability."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from genesift.engine.data.outcome import (
    NO_CLASS,
    Categorical,
    Decision,
    Expected,
    ScoreLine,
    Target,
    TrainingScores,
    TwoClasses,
    Y,
    label_key,
)
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.names import listing
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.lasso.responses import Response, multinomial

MAX_CLASSES = 50
LEAST_DIFFERENCE = 0.001
"""In standard deviations. Scores that know nothing give each class its training share, but keep their order."""
_PAIR = TwoClasses()


def log_shares(y: Ints, classes: int) -> Floats:
    """A class that a fold's training set lacks gets half a sample."""
    return np.asarray(np.log(np.maximum(np.bincount(y, minlength=classes), 0.5) / len(y)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Classes(Categorical):
    """``y`` is the index of a sample's class in ``labels``. Its scores are log-probabilities, up to a constant.

    A pair's AUC is that of the log-odds of its first class against its second, among the samples of the two.
    """

    labels: tuple[str, ...]

    kind = "several classes"
    lacked_columns = ("threshold",)
    unknown_words = "no label, or with none of those of --classes"
    no_contrast_message = (
        "every cohort has only one class, so class is completely confounded with cohort. Each class must share a "
        "cohort with another."
    )

    def __repr__(self) -> str:
        return f"Classes({self.labels})"

    @property
    def score_shape(self) -> tuple[int, ...]:
        return (len(self.labels),)

    def encode(self, labels: Iterable[str]) -> Ints:
        codes = {label_key(label): k for k, label in enumerate(self.labels)}
        return np.array([codes.get(label_key(label), NO_CLASS) for label in labels], np.int64)

    def decode(self, calls: Ints) -> list[str]:
        return ["" if call == NO_CLASS else self.labels[call] for call in calls.tolist()]

    def score_columns(self, scores: Floats, calls: Ints, centre: float) -> dict[str, Floats]:
        """``score`` is the highest probability. One for a class presumes the right scale as much as a call does."""
        logarithms = special.log_softmax(scores, axis=1).T
        probabilities = np.where(calls == NO_CLASS, np.nan, np.exp(logarithms))
        return {
            "score": np.exp(logarithms.max(axis=0)),
            **{f"probability_{label}": own for label, own in zip(self.labels, probabilities, strict=True)},
            **{f"log_probability_{label}": own for label, own in zip(self.labels, logarithms, strict=True)},
        }

    def scores_in(self, table: Any) -> Floats:
        return np.asarray(table[[f"log_probability_{label}" for label in self.labels]], np.float64)

    def target(self, y: Y) -> Bools:
        return np.equal.outer(y, np.arange(len(self.labels)))

    def response(self, y: Y, target: Target, cohorts: Ints) -> Response:
        return multinomial(y, range(len(self.labels)))

    def groups(self, y: Y) -> list[Bools]:
        return list(self.target(y).T)

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(f"the samples of {label}" for label in self.labels)

    def tally(self, y: Y) -> dict[str, int | dict[str, int]]:
        return {"classes": dict(zip(self.labels, self.target(y).sum(axis=0).tolist(), strict=True))}

    def cohort_notes(self, cohorts: Mapping[str, Y]) -> list[str]:
        lacking = {label: [name for name, y in cohorts.items() if k not in y] for k, label in enumerate(self.labels)}
        return [
            f"{listing(names, 10)}: no sample is {listing([label])}. The AUC there is the mean over the other pairs "
            "of classes, and the model learns that class from the other cohorts."
            for label, names in lacking.items()
            if names
        ]

    def class_pairs(self, y: Y) -> Iterator[tuple[int, int, Bools]]:
        """Each pair of the classes that are there, and its samples."""
        return ((i, j, (y == i) | (y == j)) for i, j in combinations(np.unique(y[self.known(y)]).tolist(), 2))

    def comparisons(self, y: Y) -> list[Bools]:
        return [rows for _, _, rows in self.class_pairs(y)]

    def strata(self, y: Y, patients: Ints) -> Ints:
        """A bit for each class that the patient has."""
        keys = np.zeros(patients.max() + 1, np.int64)
        np.bitwise_or.at(keys, patients, 1 << y)
        return keys

    def _as_pairs(self, scores: Floats, y: Y) -> Iterator[tuple[Floats, Ints, Bools]]:
        """Each pair's scores and ``y`` as those of two classes, and its samples."""
        for i, j, rows in self.class_pairs(y):
            yield (scores[..., i] - scores[..., j]).compress(rows, axis=-1), (y[rows] == i).astype(np.int64), rows

    def metric(self, scores: Floats, y: Y) -> float:
        return float(np.mean([_PAIR.metric(odds, own) for odds, own, _ in self._as_pairs(scores, y)]))

    def metrics(self, scores: Floats, y: Y) -> Floats:
        return np.asarray(np.mean([_PAIR.metrics(odds, own) for odds, own, _ in self._as_pairs(scores, y)], axis=0))

    def weighted_metric(self, scores: Floats, y: Y, weights: Floats) -> Floats:
        pairs = (_PAIR.weighted_metric(odds, own, weights[:, rows]) for odds, own, rows in self._as_pairs(scores, y))
        return np.array([np.mean([above / below for above, below in pairs], axis=0), np.ones(len(weights))])

    def null_count(self, fewer: Ints, more: Ints) -> Floats:
        """The pairs that hold the smallest class vary together, and the others less."""
        return super().null_count(fewer, more) * len(self.labels) / 2

    def decision(self, training: TrainingScores, rule: ThresholdRule, *, strict: bool) -> Decision:
        """Discriminant analysis of the expected scores, with one slope for all pairs, at the training's class shares.

        Between normal distributions d apart, the log-odds rise by d/σ² for each unit. A platform's shift adds to σ².
        """
        count, y = len(self.labels), training.y
        scores, shifts = training.expected() or Expected(training.scores, np.zeros((1, count)))
        midpoints, gaps, variances = np.zeros((count, count)), 0.0, 0.0
        for i, j, _ in self.class_pairs(y):
            first, second = (scores[y == k, i] - scores[y == k, j] for k in (i, j))
            midpoints[i, j], weight = (first.mean() + second.mean()) / 2, 1 / (1 / len(first) + 1 / len(second))
            squares = len(first) * first.var() + len(second) * second.var()
            gaps += weight * (first.mean() - second.mean())
            variances += weight * squares / max(len(first) + len(second) - 2, 1)
            variances += weight * np.mean((shifts[:, i] - shifts[:, j]) ** 2)
        spread = float(np.std(scores - scores.mean(axis=1, keepdims=True))) or 1.0
        slope = max(float(gaps / (variances or np.inf)), LEAST_DIFFERENCE / spread)
        return Decision(line=ScoreLine(log_shares(y, count) - slope * (midpoints - midpoints.T).mean(axis=1), slope))

    def decide(self, scores: Floats, threshold: float, eligible: Bools) -> Ints:
        return np.where(eligible, scores.round(9).argmax(axis=1), NO_CLASS)
