"""The bootstrap of patients, and what it says of an outcome's metric, and of the difference between two."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.splits import patient_numbers
from genesift.engine.data.strata import compared_patients, stratum_numbers, within_groups
from genesift.engine.records import Estimate
from genesift.engine.stats.intervals import TAIL, TRAINING_VARIANCE, Z, learning_gain, margin, wilson
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.draws import task_key

REPLICATES = 2000
FEW_PATIENTS = 5
NOISE = 0.02
"""A difference in the metric of at most this much gets no verdict, however sure it is."""
_SAME_VALUE = 1e-12
_WEIGHTS_AT_ONCE = 4_000_000


class Replicated(NamedTuple):
    """Those from one bootstrap weigh the patients alike in each replicate, so their differences are paired."""

    value: float
    replicates: Floats
    cohorts: Floats
    """Each cohort's value."""
    patients: Ints
    """Cohorts × ``Outcome.counts``, such as the numbers of patients in the smaller and the larger class."""
    outcome: Outcome
    folds: int = 0
    """How many models were trained for these scores. 0 for a locked one, which is evaluated in these cohorts alone."""

    def estimate(self) -> Estimate:
        """It is worked out for a share, so a correlation is first put on the range 0 to 1."""
        worst = 2 * self.outcome.chance - 1
        replicates, cohorts = ((one - worst) / (1 - worst) for one in (self.replicates, self.cohorts))
        share = self._replace(value=(self.value - worst) / (1 - worst), replicates=replicates, cohorts=cohorts)
        _, low, high = (
            worst + (1 - worst) * end for end in (share._cross_validated() if self.folds else share._locked())
        )
        return Estimate(self.value, min(low, self.value), max(high, self.value))

    def _cross_validated(self) -> Estimate:
        """Wilson's interval, for as many patients as would give the variance."""
        value, counts = self.value, self.outcome.null_count(*self.patients.T)
        # A few patients' bootstrap often finds too little variance, so the metric's under the null is the least.
        count = len(counts) / float(np.mean(1 / counts)) / TRAINING_VARIANCE
        if (reach := margin(Z * float(self.replicates.std()), self.cohorts)) > _SAME_VALUE:
            count = min(count, value * (1 - value) * (Z / reach) ** 2)
        low, high = wilson(value, count)
        high = float(special.expit(special.logit(high) + learning_gain(value, self.folds)))
        return Estimate(value, min(low, value), max(high, value))

    def _locked(self) -> Estimate:
        value, count = self.value, int(self.patients[:, 0].sum())
        if not _SAME_VALUE < value < 1 - _SAME_VALUE:
            # No replicate undoes a perfect order. That many independent pairs are all in order with probability AUCⁿ.
            least = TAIL ** (1 / count)
            return Estimate(value, least, 1.0) if value > 0.5 else Estimate(value, 0.0, 1 - least)
        _, low, high = percentile_estimate(value, self.replicates)
        if count < FEW_PATIENTS * len(self.patients):
            # Too few to bootstrap. An AUC varies at most as a share of that many does, which has Wilson's interval.
            least, most = wilson(value, count)
            low, high = min(low, least), max(high, most)
        return Estimate(value, max(low, 0.0), min(high, 1.0))


class CohortMetric(NamedTuple):
    mean: Replicated
    """Over its folds."""
    folds: dict[int, float]


class Difference(NamedTuple):
    difference: Estimate
    verdict: str
    """``better``, ``worse`` or ``within noise``."""


class Bootstrap:
    """Gives each patient a random weight of mean 1 in each replicate, the same for any scores.

    Unlike resampled counts, these weights (the Bayesian bootstrap's) never empty a class of a small fold.
    A gamma shape of 1 − 2/n gives a mean over n patients its unbiased variance, where 1 gives too little.
    """

    def __init__(self, samples: pd.DataFrame, outcome: Outcome, seed: int) -> None:
        """``samples`` has a ``cohort``, a ``patient`` and a known ``y`` in each row."""
        self._key, self._numbers, self._outcome = task_key(seed, "bootstrap"), patient_numbers(samples), outcome
        self._y, (self._cohorts, self.names) = samples["y"].to_numpy(), pd.factorize(samples["cohort"])
        groups = np.argmax(outcome.groups(self._y), axis=0)
        peers = pd.Series(self._numbers).groupby([self._cohorts, groups]).transform("nunique")
        self._shape = np.maximum(1 - 2 / peers.groupby(self._numbers).min().to_numpy(), 0.5)
        self._strata = stratum_numbers(samples)
        members = (self._cohorts == k for k in range(len(self.names)))
        self._patients = np.array(
            [compared_patients(outcome, self._y[rows], self._numbers[rows], self._strata[rows]) for rows in members]
        )
        self._kept = list(self._draw()) if REPLICATES * len(samples) <= _WEIGHTS_AT_ONCE else None

    def _draw(self) -> Iterator[Floats]:
        random, step = np.random.default_rng(self._key), max(1, _WEIGHTS_AT_ONCE // len(self._y))
        for first in range(0, REPLICATES, step):
            size = min(step, REPLICATES - first), len(self._shape)
            yield np.asfortranarray(random.gamma(self._shape, 1 / self._shape, size)[:, self._numbers])

    def weights(self) -> Iterator[Floats]:
        """Blocks of replicates × samples."""
        return iter(self._kept or self._draw())

    def cohorts(self, scores: Floats, folds: Ints) -> dict[int, CohortMetric]:
        """By the number of each cohort that has a contrast in some fold. Pairs share a fold and a stratum."""
        y, outcome, stride = self._y, self._outcome, int(folds.max()) + 1
        parts = within_groups(outcome, y, self._cohorts * stride + folds, self._strata)
        blocks = [
            {key: within.weighted_metric(scores[rows], weights[:, rows]) for key, (rows, within) in parts.items()}
            for weights in self.weights()
        ]
        found = {}
        for cohort in sorted({key // stride for key in parts}):
            keys = [key for key in parts if key // stride == cohort]
            values = {key % stride: parts[key][1].metric(scores[parts[key][0]]) for key in keys}
            # Every fold weighs the same on average, and varies with its patients.
            above, below = np.hstack([sum(block[key] for key in keys) for block in blocks])
            value = float(np.mean(list(values.values())))
            mean = Replicated(value, above / below, np.array([value]), self._patients[[cohort]], outcome)
            found[cohort] = CohortMetric(mean, values)
        return found


def mean_of_cohorts(cohorts: dict[int, CohortMetric], folds: int) -> Replicated:
    """``folds`` is 0 for a locked model."""
    values, replicates, _, patients, outcomes, _ = zip(*(cohort.mean for cohort in cohorts.values()), strict=True)
    mean = float(np.mean(values)), np.mean(replicates, axis=0)
    return Replicated(*mean, np.array(values), np.vstack(patients), outcomes[0], folds)


def percentile_estimate(value: float, replicates: Floats) -> Estimate:
    if math.isnan(value):
        return Estimate()
    low, high = np.quantile(replicates, [TAIL, 1 - TAIL]).tolist()
    return Estimate(value, min(low, value), max(high, value))


def paired_difference(own: Replicated, rival: Replicated) -> Difference:
    value, replicates = own.value - rival.value, own.replicates - rival.replicates
    if own.folds or rival.folds:
        reach = margin(Z * float(replicates.std()), own.cohorts - rival.cohorts)
        low, high = max(value - reach, -1.0), min(value + reach, 1.0)
    else:
        _, low, high = percentile_estimate(value, replicates)
    verdict = "within noise" if low <= 0 <= high or abs(value) <= NOISE else "better" if low > 0 else "worse"
    return Difference(Estimate(value, low, high), verdict)


def compare_scores(
    predictions: pd.DataFrame, scores: Sequence[Floats], outcome: Outcome, seed: int, *, locked: bool = False
) -> tuple[list[Estimate], Difference] | None:
    """The metric of each set of the rows' scores, and the last one's less the first's. None if they have no metric.

    Scores are compared within each ``fold``, and count as cross-validated unless they are ``locked``.
    """
    table = predictions[known := outcome.known(predictions["y"].to_numpy())]
    bootstrap, folds = Bootstrap(table, outcome, seed), pd.factorize(table["fold"])[0]
    each = [bootstrap.cohorts(own[known], folds) for own in scores]
    if not each[0]:
        return None
    means = [mean_of_cohorts(cohorts, 0 if locked else int(folds.max()) + 1) for cohorts in each]
    return [mean.estimate() for mean in means], paired_difference(means[-1], means[0])


def p_value(observed: float, null: Floats | list[float]) -> float:
    """(b + 1)/(B + 1), where b of the B values under the null are at least the observed one."""
    return float((np.sum(np.asarray(null) >= observed - _SAME_VALUE) + 1) / (len(null) + 1))
