"""A numeric trait. It is evaluated by Spearman's correlation, and predicted in its own units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from genesift.engine.data.outcome import NO_CLASS, Decision, Expected, Outcome, ScoreLine, TrainingScores, Y
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.names import counted
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.spearman import row_spearmans, weighted_spearman

FENCE = 3.0
"""In interquartile ranges from a cohort's quartiles. Training takes a value beyond it as if it lay there."""
LEAST_CORRELATION = 0.001
"""Scores that know nothing predict the mean, but keep their order."""
TRAINING_MEAN = "training_mean"
"""A column of the predictions: what each sample's model would predict without any gene."""
_STRATA = 4


@dataclass(frozen=True, kw_only=True, repr=False)
class Trait(Outcome):
    """``y`` is the trait, or NaN, and a score is its predicted value."""

    name: str = "trait"
    """The column of the sample sheet."""

    kind, subject, prediction = "a numeric trait", "trait", "predicted value"
    metric_key, metric_name, chance = "spearman", "Spearman correlation", 0.0
    group_words = "patients on each side of the trait's median"
    lacked_columns = ("call", "threshold")
    unknown_words = "no value of the trait"
    flat_cohort_words = "a cohort in which the trait is constant"
    no_contrast_message = (
        "the trait is constant within every cohort, or missing, so there is nothing to predict. Name another column "
        "with --trait."
    )

    def __repr__(self) -> str:
        return f"Trait({self.name!r})"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    def decode(self, calls: Ints) -> list[str]:
        return [""] * len(calls)

    def sample_columns(self, y: Y) -> dict[str, Y]:
        return {"y": y, "observed": y}

    def score_columns(self, scores: Floats, calls: Ints, centre: float) -> dict[str, Floats]:
        """A predicted value presumes the right scale as much as a call does."""
        return {
            "score": scores,
            "predicted": np.where(calls == NO_CLASS, np.nan, scores),
            TRAINING_MEAN: np.full(len(scores), centre),
        }

    def known(self, y: Y) -> Bools:
        return np.asarray(~np.isnan(y))

    def target(self, y: Y) -> Floats:
        """The metric is of ranks, so no one extreme value may choose the genes."""
        low, high = np.quantile(y, [0.25, 0.75])
        reach = FENCE * (high - low) or np.inf
        return np.asarray(np.clip(y, low - reach, high + reach), np.float64)

    def cohort_notes(self, cohorts: Mapping[str, Y]) -> list[str]:
        extremes = {name: y[self.target(y) != y] for name, y in cohorts.items()}
        return [
            f"{name}: {self.name} has {counted(len(own), 'extreme value')}, such as {max(own, key=abs):g}. Such a "
            "value is winsorised for training, but counts in the metrics. If it stands for a missing one, empty it."
            for name, own in extremes.items()
            if len(own)
        ]

    def has_contrast(self, y: Y) -> bool:
        return bool(np.fmin.reduce(y, initial=np.inf) < np.fmax.reduce(y, initial=-np.inf))

    def groups(self, y: Y) -> list[Bools]:
        """The samples above the median, and the rest. If it is the highest value, those at it are the former."""
        known = self.known(y)
        median = np.median(y[known]) if known.any() else 0.0
        higher = y > median if (y > median).any() or not (y < median).any() else y >= median
        return [higher, known & ~higher]

    @property
    def group_names(self) -> tuple[str, ...]:
        return f"the samples with higher {self.name}", "those with lower values"

    def strata(self, y: Y, patients: Ints) -> Ints:
        """The quartile of each patient's mean."""
        means = np.bincount(patients, y) / np.bincount(patients)
        ordered = np.sort(means)
        ranks = np.searchsorted(ordered, means, "left") + np.searchsorted(ordered, means, "right")
        return np.asarray(1 + ranks * _STRATA // (2 * len(means)), np.int64)

    def metric(self, scores: Floats, y: Y) -> float:
        return float(weighted_spearman(scores, y, np.ones((1, len(y))))[0])

    def metrics(self, scores: Floats, y: Y) -> Floats:
        return row_spearmans(scores, y)

    def weighted_metric(self, scores: Floats, y: Y, weights: Floats) -> Floats:
        return np.array([weighted_spearman(scores, y, weights), np.ones(len(weights))])

    def pairs(self, y: Y) -> int:
        """The inverse of the correlation's variance on noise."""
        return len(y) - 1

    def null_count(self, fewer: Ints, more: Ints) -> Floats:
        return np.asarray(fewer + more - 1, np.float64)

    def decision(self, training: TrainingScores, rule: ThresholdRule, *, strict: bool) -> Decision:
        """The regression of the trait on the expected scores within cohorts, with a platform's shift as more noise."""
        scores, shifts = training.expected() or Expected(training.scores, np.zeros(1))
        members = [training.cohorts == k for k in np.unique(training.cohorts)]
        targets = [self.target(training.y[rows]) for rows in members]
        trait = np.concatenate([own - own.mean() for own in targets])
        within = np.concatenate([scores[rows] - scores[rows].mean() for rows in members])
        variance = float(np.mean(within**2) + np.mean(shifts**2)) or 1.0
        slope = max(float(np.mean(within * trait)) / variance, LEAST_CORRELATION * float(trait.std()) / variance**0.5)
        slope = slope or 1.0
        # Every scaling puts the mean training sample at the mean of the cohorts' traits.
        centre = float(np.mean([own.mean() for own in targets]))
        line = ScoreLine(np.asarray(centre - slope * training.scores.mean()), slope)
        return Decision(line=line, scale=(centre, float(trait.std())))

    def decide(self, scores: Floats, threshold: float, eligible: Bools) -> Ints:
        """It only marks the samples that get no predicted value."""
        return np.where(eligible, 0, NO_CLASS)
