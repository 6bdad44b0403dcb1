"""A single training cohort's scale, and how to tell that new samples are not on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genesift.engine.names import match_ids
from genesift.engine.signatures.landmarks import Landmarks, choose_landmarks
from genesift.engine.signatures.pattern import Pattern, fit_pattern
from genesift.engine.signatures.scaling import UNITS, Scale, value_range
from genesift.engine.studies.study import CASE, Cohort
from genesift.kernels.arrays import Floats

RANGE_MARGIN = 0.1
"""A value counts as outside the training range once it is this share of the range beyond it."""
MAX_SHARE_OUTSIDE = 1 / 3
FEW_VALUES = 3


@dataclass(frozen=True, eq=False)
class FrozenScale:
    scale: Scale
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


def values_of(cohort: Cohort, genes: Sequence[str]) -> Floats:
    """Samples × these genes, with NaN for a gene that the cohort lacks."""
    columns = match_ids(genes, cohort.genes.tolist())
    return np.where(columns >= 0, cohort.values[:, columns], np.nan)


def freeze(cohort: Cohort, genes: Sequence[str], units: str) -> FrozenScale:
    own = values_of(cohort, genes)
    low, high = value_range(own)
    return FrozenScale(UNITS[units](own), low, high, fit_pattern(own, cohort.y == CASE), choose_landmarks(cohort))
