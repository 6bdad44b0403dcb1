"""A single training cohort's scale, and how to tell that new samples are not on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genesift.engine.names import match_ids
from genesift.engine.signatures.scaling import UNITS, Scale, observed_mean, value_range
from genesift.engine.studies.study import CASE, CONTROL, Cohort
from genesift.kernels.arrays import Floats

MAX_LANDMARKS, MIN_LANDMARKS = 200, 20
LANDMARK_EFFECT = 0.3
"""A landmark's class means differ by less than this many standard deviations."""
RANGE_MARGIN = 0.1
"""A value counts as outside the training range once it is this share of the range beyond it."""
MAX_SHARE_OUTSIDE = 1 / 3
FEW_VALUES = 3
DRIFT_ALLOWED, DRIFT_ERRORS = 0.15, 2.0
"""Landmarks may move this many standard deviations, and this many standard errors more."""


@dataclass(frozen=True, eq=False)
class FrozenScale:
    scale: Scale
    low: Floats
    high: Floats
    """The training range of the signature's genes."""
    landmarks: tuple[str, ...]
    """Genes that do not differ by class. If they have moved, the platform has, and not the patients."""
    landmark_means: Floats
    landmark_deviations: Floats

    def share_off_scale(self, values: Floats) -> float | None:
        """The share of these values of the signature's genes outside the training range, if it is damning.

        One extreme patient may pass the range a little in a gene or two. That is not another scale.
        """
        beyond = np.fmax(self.low - values, values - self.high)
        span = self.high - self.low
        outside = int((beyond > RANGE_MARGIN * span).sum())
        share = outside / max(int((~np.isnan(values)).sum()), 1)
        return share if share > MAX_SHARE_OUTSIDE and (outside > FEW_VALUES or (beyond > span).any()) else None

    def drift(self, cohort: Cohort, training_samples: int) -> float | None:
        """How many standard deviations the typical landmark has moved, if that is more than sampling explains."""
        moves = (
            np.abs(observed_mean(values_of(cohort, self.landmarks)) - self.landmark_means) / self.landmark_deviations
        )
        moves = moves[~np.isnan(moves)]
        if len(moves) < MIN_LANDMARKS:
            return None
        typical = float(np.median(moves))
        allowed = DRIFT_ALLOWED + DRIFT_ERRORS * np.sqrt(1 / len(cohort) + 1 / training_samples)
        return typical if typical > allowed else None


def values_of(cohort: Cohort, genes: Sequence[str]) -> Floats:
    """Samples × these genes, with NaN for a gene that the cohort lacks."""
    columns = match_ids(genes, cohort.genes.tolist())
    return np.where(columns >= 0, cohort.values[:, columns], np.nan)


def freeze(cohort: Cohort, genes: Sequence[str], units: str) -> FrozenScale:
    values, y = cohort.values, cohort.y
    own = values_of(cohort, genes)
    deviations = values.std(axis=0)
    difference = values[y == CASE].mean(axis=0) - values[y == CONTROL].mean(axis=0)
    # A gene with gaps has NaN here, and fails the comparison.
    steady = np.flatnonzero((np.abs(difference) < LANDMARK_EFFECT * deviations) & (np.ptp(values, axis=0) > 0))
    chosen = steady[np.linspace(0, len(steady) - 1, min(len(steady), MAX_LANDMARKS)).astype(int)]
    landmarks = tuple(cohort.genes[chosen])
    return FrozenScale(
        UNITS[units](own), *value_range(own), landmarks, values[:, chosen].mean(axis=0), deviations[chosen]
    )
