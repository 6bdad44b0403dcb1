"""The joint pattern of a signature's genes, which can reveal another platform when no other gene was measured.

Disease moves a sample along the line through the two class means. A platform moves each gene in its own way,
and so takes the sample off that line.
"""

from typing import NamedTuple

import numpy as np

from genesift.engine.signatures.scaling import MIN_COHORT_SAMPLES, Scale, observed_mean
from genesift.kernels.arrays import Bools, Floats

MIN_GENES = 3
LEAST_DEVIATION = 0.2
"""Of the median gene's, so that a gene that hardly varied in training cannot decide alone."""
MISFIT_ALLOWED, MISFIT_ERRORS = 0.25, 2.1
"""In units of the training samples' misfit: what any batch may have, and how many standard errors more."""


class Pattern(NamedTuple):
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

    def strays(self, values: Floats, training_samples: int) -> Bools:
        """Which samples, each judged alone, fit neither class."""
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
