"""What a single training cohort looked like, by which to tell that new samples are from another platform."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.scaling import MIN_COHORT_SAMPLES, Scale, observed_mean, value_range
from genesift.engine.data.study import Cohort, values_of
from genesift.kernels.arrays import Bools, Floats

MAX_LANDMARKS, MIN_LANDMARKS = 200, 20
LANDMARK_EFFECT = 0.3
"""A landmark's class means differ by less than this many standard deviations."""
DRIFT_ALLOWED, DRIFT_ERRORS = 0.15, 2.0
"""Landmarks may move this many standard deviations, and this many standard errors more."""
DISTANCE_ALLOWED, DISTANCE_ERRORS = 1.5, 2.0
"""A sample's distance may be this many times the training's, and this many standard errors more if it has gaps."""
MIN_GENES = 3
LEAST_DEVIATION = 0.2
"""Of the median gene's, so that a gene that hardly varied in training cannot decide alone."""
MISFIT_ALLOWED, MISFIT_ERRORS = 0.25, 2.1
"""In units of the training samples' misfit: what any batch may have, and how many standard errors more."""
RANGE_MARGIN = 0.1
"""A value counts as outside the training range once it is this share of the range beyond it."""
MAX_SHARE_OUTSIDE = 1 / 3
FEW_VALUES = 3


class Landmarks(NamedTuple):
    """Genes that do not differ by class. If they have moved, the platform has, and not the patients."""

    genes: tuple[str, ...]
    means: Floats
    deviations: Floats
    distance: float
    """The 95th percentile of the training samples' correlation distances, or 0 if there was too little to tell."""

    def drift(self, values: Floats, training_samples: int) -> float | None:
        """How many standard deviations a batch's typical landmark has moved, if that is more than sampling explains."""
        moves = np.abs(observed_mean(values) - self.means) / self.deviations
        moves = moves[~np.isnan(moves)]
        if len(moves) < MIN_LANDMARKS:
            return None
        typical = float(np.median(moves))
        allowed = DRIFT_ALLOWED + DRIFT_ERRORS * np.sqrt(1 / len(values) + 1 / training_samples)
        return typical if typical > allowed else None

    def can_judge(self, values: Floats) -> Bools:
        """Which samples have enough landmarks for ``outliers``."""
        enough: Bools = ((~np.isnan(values)).sum(axis=1) >= MIN_LANDMARKS) & (self.distance > 0)
        return enough

    def outliers(self, values: Floats) -> Bools:
        """Which samples, each assessed alone, follow the training means much less than the training samples do."""
        outliers = np.zeros(len(values), bool)
        for k in np.flatnonzero(self.can_judge(values)):
            seen = ~np.isnan(values[k])
            # log(1 − r) over m of M genes has a standard error of about 2 √(1/m − 1/M).
            error = 2 * np.sqrt(1 / seen.sum() - 1 / len(seen))
            allowed = self.distance * DISTANCE_ALLOWED * np.exp(DISTANCE_ERRORS * error)
            outliers[k] = _correlation_distance(values[k, seen], self.means[seen]) > allowed
        return outliers


def _correlation_distance(sample: Floats, means: Floats) -> float:
    """1 − r, across genes. Each platform has its own bright and dim genes, and even an odd patient keeps to them."""
    sample, means = sample - sample.mean(), means - means.mean()
    lengths = np.linalg.norm(sample) * np.linalg.norm(means)
    return float(1 - sample @ means / lengths) if lengths > 0 else 1.0


def choose_landmarks(cohort: Cohort, groups: list[Bools]) -> Landmarks:
    values = cohort.values
    deviations = values.std(axis=0)
    difference = np.ptp([values[rows].mean(axis=0) for rows in groups], axis=0)
    # A gene with gaps has NaN here, and fails the comparison.
    steady = np.flatnonzero((difference < LANDMARK_EFFECT * deviations) & (np.ptp(values, axis=0) > 0))
    # Quiet genes follow a sample's quality, and would raise false alarms. So the most variable third is drawn from.
    variable = steady[np.argsort(-deviations[steady], kind="stable")[: max(len(steady) // 3, MAX_LANDMARKS)]]
    chosen = np.sort(variable[np.linspace(0, len(variable) - 1, min(len(variable), MAX_LANDMARKS)).astype(int)])
    own = values[:, chosen]
    return Landmarks(tuple(cohort.genes[chosen]), own.mean(axis=0), deviations[chosen], _usual_distance(own))


def _usual_distance(values: Floats) -> float:
    """Each training sample is compared with the others alone, as a new one will be."""
    if len(values) < MIN_COHORT_SAMPLES or values.shape[1] < MIN_LANDMARKS:
        return 0.0
    total = values.sum(axis=0)
    return max(float(np.quantile([_correlation_distance(sample, total - sample) for sample in values], 0.95)), 0.0)


class Pattern(NamedTuple):
    """The joint pattern of a signature's genes, which can reveal another platform when no other gene was measured.

    Disease moves a sample along the line through the two class means. A platform moves each gene in its own way,
    and so takes the sample off that line.
    """

    control_means: Floats
    case_means: Floats
    deviations: Floats
    """Within the classes."""
    misfit: float
    """The 95th percentile of the training samples' misfits, or 0 if there was too little to tell."""

    def misfits(self, values: Floats) -> Floats:
        """Each row's mean distance from the class line, in standard deviations. 0 for one with too few genes."""
        scale = Scale(self.control_means, self.deviations)
        z = scale.apply(values)
        seen = ~np.isnan(z)
        z, line = np.where(seen, z, 0), np.where(seen, scale.apply(self.case_means), 0)
        lengths, counts = (line * line).sum(axis=1), seen.sum(axis=1)
        along = (z * line).sum(axis=1) / np.where(lengths > 0, lengths, 1)
        distances = np.abs(z - along[:, None] * line).sum(axis=1)
        return np.where(counts >= MIN_GENES, distances / np.maximum(counts, 1), 0)

    def outliers(self, values: Floats, training_samples: int) -> Bools:
        """Which samples, each assessed alone, fit neither class."""
        return self.misfits(values) > self._allowed(1, training_samples)

    def fits_batch(self, values: Floats, training_samples: int) -> bool:
        """A batch's mean lies on the class line, whatever its share of cases."""
        return bool(self.misfits(observed_mean(values)[None])[0] <= self._allowed(len(values), training_samples))

    def _allowed(self, samples: int, training_samples: int) -> float:
        error = float(np.sqrt(1 / samples + 1 / training_samples))
        return (self.misfit or np.inf) * (MISFIT_ALLOWED + MISFIT_ERRORS * error)


def fit_pattern(values: Floats, cases: Bools) -> Pattern:
    """A gene that one class lacks takes its overall mean there."""
    filler = np.nan_to_num(observed_mean(values))
    means = np.array([observed_mean(values[~cases]), observed_mean(values[cases])])
    means = np.where(np.isnan(means), filler, means)
    deviations = np.sqrt(np.nan_to_num(observed_mean((values - means[cases.astype(int)]) ** 2)))
    pattern = Pattern(means[0], means[1], np.maximum(deviations, LEAST_DEVIATION * np.median(deviations)), 0.0)
    if len(values) < MIN_COHORT_SAMPLES:
        return pattern
    return pattern._replace(misfit=float(np.quantile(pattern.misfits(values), 0.95)))


@dataclass(frozen=True, eq=False)
class PlatformProfile:
    low: Floats
    high: Floats
    """The training range of the signature's genes."""
    pattern: Pattern
    landmarks: Landmarks

    def share_off_scale(self, values: Floats) -> float | None:
        """The share of these values of the signature's genes outside the training range, if it is damning.

        One extreme patient may pass the range a little in a gene or two. That is not another scale.
        """
        beyond = np.fmax(self.low - values, values - self.high)
        span = self.high - self.low
        outside = int((beyond > RANGE_MARGIN * span).sum())
        share = outside / max(int((~np.isnan(values)).sum()), 1)
        return share if share > MAX_SHARE_OUTSIDE and (outside > FEW_VALUES or (beyond > span).any()) else None

    def holds_extremes(self, values: Floats) -> bool:
        """Whether these samples have both ends of most genes' training range, as only training samples would."""
        low, high = value_range(values)
        # Coarsely rounded values reach the same ends by chance.
        fine = np.array([len(np.unique(column)) > max(len(column) / 2, FEW_VALUES) for column in values.T])
        return bool((fine & (low == self.low) & (high == self.high)).mean() > 1 / 2)


def fit_profile(cohort: Cohort, genes: Sequence[str], outcome: Outcome) -> PlatformProfile:
    own, groups = values_of(cohort, genes), outcome.groups(cohort.y)
    pattern = fit_pattern(own, groups[0])
    # More than two classes lie on no line.
    pattern = pattern if len(groups) == 2 else pattern._replace(misfit=0.0)
    return PlatformProfile(*value_range(own), pattern, choose_landmarks(cohort, groups))
