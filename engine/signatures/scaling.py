"""Puts a cohort's values into the units in which a model is fitted. Labels play no part."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.names import counted
from genesift.engine.studies.study import CASE, Cohort, Study
from genesift.kernels.arrays import Bools, Floats

FROZEN, COHORT = "frozen", "cohort"
MIN_MAX, CENTRED, Z_SCORES = "min-max", "centred", "z-scores"
SCALINGS = (FROZEN, COHORT)
MIN_COHORT_SAMPLES = 10
"""For a cohort to be scaled on itself."""


class Scale(NamedTuple):
    offset: Floats
    spread: Floats
    """NaN or 0 for a gene that is absent or constant."""

    def apply(self, values: Floats) -> Floats:
        """Scaled values. A gene without spread has no place on the scale, and comes out as missing."""
        return (values - self.offset) / np.where(self.spread > 0, self.spread, np.nan)


def value_range(values: Floats) -> tuple[Floats, Floats]:
    return np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)


def observed_mean(values: Floats) -> Floats:
    """Each column's mean over the values that are there, or NaN."""
    counts = (~np.isnan(values)).sum(axis=0)
    mean: Floats = np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
    return mean


def _min_max(values: Floats) -> Scale:
    low, high = value_range(values)
    return Scale(low, high - low)


def _centred(values: Floats) -> Scale:
    return Scale(observed_mean(values), np.less(*value_range(values)).astype(np.float64))


def _z_scores(values: Floats) -> Scale:
    """The standard deviation has n in its denominator."""
    mean, varies = _centred(values)
    return Scale(mean, np.sqrt(observed_mean((values - mean) ** 2)) * varies)


UNITS: dict[str, Callable[[Floats], Scale]] = {MIN_MAX: _min_max, CENTRED: _centred, Z_SCORES: _z_scores}
"""The ways to find a scale from samples × genes. A strategy names the one for its model."""


class Pooled(NamedTuple):
    """Training samples, scaled within their cohorts and without gaps."""

    X: Floats
    y: Bools
    means: Floats
    """What each gene's missing values were given: its mean in scaled units."""


def pool(training: Study, units: str) -> Pooled:
    scaled = np.vstack([UNITS[units](cohort.values).apply(cohort.values) for cohort in training.cohorts])
    means = np.nan_to_num(observed_mean(scaled))
    return Pooled(np.where(np.isnan(scaled), means, scaled), training.y == CASE, means)


def check_scalable(cohort: Cohort, way_out: str) -> None:
    if len(cohort) < MIN_COHORT_SAMPLES:
        raise InputError(
            f"{cohort.source}: cohort {cohort.name!r} has {counted(len(cohort), 'usable sample')}, and scaling "
            f"within a cohort needs at least {MIN_COHORT_SAMPLES}. {way_out}"
        )


def choose_scaling(study: Study, asked: str | None) -> str:
    several = len(study.cohorts) > 1
    if several and asked == FROZEN:
        raise InputError(
            f"--scaling frozen keeps the scale of a single training cohort, and there are {len(study.cohorts)}. "
            "Use --scaling cohort, or give one cohort."
        )
    if several or asked == COHORT:
        for cohort in study.cohorts:
            check_scalable(cohort, "Leave it out, or join it to a cohort that was measured in the same way.")
        return COHORT
    return FROZEN
