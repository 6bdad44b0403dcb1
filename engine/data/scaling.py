"""Puts a cohort's values into the units in which a model is fitted."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import CONTROL, Target
from genesift.engine.data.study import REFERENCE, Cohort, Study
from genesift.engine.errors import InputError
from genesift.engine.names import counted
from genesift.kernels.arrays import Bools, Floats

MIN_MAX, CENTRED, Z_SCORES = "min-max", "centred", "z-scores"
MIN_COHORT_SAMPLES = 10
"""For a cohort to be scaled on itself."""
MIN_REFERENCE, USUAL_REFERENCE = 4, 8
"""The fewest controls on which new samples can be scaled, and how many validation takes."""
MIN_TRAINING_CONTROLS = MIN_REFERENCE + 2
LEAST_DEVIATION = 0.05
"""In log2 units. A gene that is off in all controls would otherwise have no scale, or drown the others."""
OUTLIER_DISTANCE, OUTLIER_MARGIN, MAX_OUTLIER_SHARE = 2.5, 0.5, 0.1
"""In median absolute deviations, for a sample's median gene; in the others' range; and of the cohort."""
_SCREENED_GENES, _FEWEST_SCREENED = 200, 50
MAX_MISSING_SHARE = 0.2
"""A gene that is missing in more of the training samples than this is never chosen."""


class Scale(NamedTuple):
    offset: Floats
    spread: Floats
    """NaN or 0 for a gene that is absent or constant."""

    def apply(self, values: Floats, out: Floats | None = None) -> Floats:
        """Scaled values. A gene without spread has no place on the scale, and comes out as missing."""
        scaled = np.subtract(values, self.offset, out=out)
        scaled /= np.where(self.spread > 0, self.spread, np.nan)
        return scaled


def value_range(values: Floats) -> tuple[Floats, Floats]:
    return np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)


def observed_mean(values: Floats) -> Floats:
    """Each column's mean over the values that are there, or NaN."""
    mean: Floats = values.sum(axis=0) / (len(values) or np.nan)
    if len(gaps := np.flatnonzero(np.isnan(mean))):
        rest = values.take(gaps, axis=1)
        counts = (~np.isnan(rest)).sum(axis=0)
        mean[gaps] = np.nansum(rest, axis=0) / np.where(counts > 0, counts, np.nan)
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


def control_scale(controls: Floats) -> Scale:
    """The mean and the standard deviation, with n − 1 in its denominator. NaN with under two values."""
    mean, counts = observed_mean(controls), (~np.isnan(controls)).sum(axis=0)
    variance = np.nansum((controls - mean) ** 2, axis=0) / np.where(counts > 1, counts - 1, np.nan)
    return Scale(mean, np.maximum(np.sqrt(variance), LEAST_DEVIATION))


_known: WeakKeyDictionary[Cohort, dict[str, Scale]] = WeakKeyDictionary()


def own_scale(cohort: Cohort, units: str) -> Scale:
    """Folds share most of their cohorts, whose scales are then found once. Each command makes its own cohorts."""
    known = _known.setdefault(cohort, {})
    if units not in known:
        values = cohort.values
        known[units] = control_scale(values[cohort.y == CONTROL]) if units == REFERENCE else UNITS[units](values)
    return known[units]


def cohort_scales(training: Study, units: str) -> list[Scale]:
    """For each cohort, the scale that puts it into these units."""
    if not training.on_controls:
        return [own_scale(cohort, units) for cohort in training.cohorts]
    own = [own_scale(cohort, REFERENCE) for cohort in training.cohorts]
    offset, spread = UNITS[units](_stacked(training, own))
    return [Scale(centre + offset * deviation, spread * deviation) for centre, deviation in own]


def _stacked(training: Study, scales: list[Scale]) -> Floats:
    stacked, first = np.empty((len(training), len(training.cohorts[0].genes))), 0
    for cohort, scale in zip(training.cohorts, scales, strict=True):
        scale.apply(cohort.values, stacked[first : first + len(cohort)])
        first += len(cohort)
    return stacked


class Pooled(NamedTuple):
    """Training samples, in a model's units and without gaps."""

    X: Floats
    y: Target
    means: Floats
    """What each gene's missing values were given: its mean in scaled units."""


def pool_on(training: Study, scales: list[Scale]) -> Pooled:
    X, means = without_gaps(_stacked(training, scales))
    return Pooled(X, training.design.target, means)


def without_gaps(scaled: Floats) -> tuple[Floats, Floats]:
    """The same array, with each gene's mean in its gaps, and those means."""
    means = np.nan_to_num(observed_mean(scaled))
    np.copyto(scaled, means, where=np.isnan(scaled))
    return scaled, means


def outlier_samples(cohort: Cohort, panel: Floats, among: Bools | bool = True) -> Bools:
    """The few samples that would set a cohort's own scale for all the others.

    One lies far from the median sample in most genes of the table, and twice as far as all but a few others. Or it
    lies beyond all others in most of the genes of ``panel``. That is samples × a signature's genes, or samples × panels
    × genes, of which those ``among`` count.
    """
    if not (most := int(MAX_OUTLIER_SHARE * len(cohort))):
        return np.zeros(panel.shape[:-1], bool)
    means = observed_mean(panel.reshape(len(panel), -1)).reshape(panel.shape[1:])
    ordered = np.sort(np.where(np.isnan(panel), means, panel), axis=0)
    low, high = ordered[1], ordered[-2]
    beyond = np.fmax(low - panel, panel - high) > OUTLIER_MARGIN * np.where(high > low, high - low, np.inf)
    outliers = (beyond.mean(axis=-1, where=among).T > 1 / 2) | _far_from_median(cohort, most)
    # More than a few are a class, or a batch, of their own.
    few: Bools = outliers & (outliers.sum(axis=-1, keepdims=True) <= most)
    return few.T


def _far_from_median(cohort: Cohort, most: int) -> Bools:
    table = cohort.values[:, :: max(len(cohort.genes) // _SCREENED_GENES, 1)]
    table = table[:, ~np.isnan(table).any(axis=0)]
    gaps = np.abs(table - np.median(table, axis=0))
    usual = np.median(gaps, axis=0)
    if (usual > 0).sum() < _FEWEST_SCREENED:
        return np.zeros(len(cohort), bool)
    distances = np.median(gaps[:, usual > 0] / usual[usual > 0], axis=1)
    return np.asarray(distances > max(OUTLIER_DISTANCE, 2 * np.sort(distances)[-most - 1]))


def check_scalable(cohort: Cohort, way_out: str) -> None:
    if len(cohort) < MIN_COHORT_SAMPLES:
        raise InputError(
            f"{cohort.source}: cohort {cohort.name!r} has {counted(len(cohort), 'usable sample')}, and scaling "
            f"within a cohort needs at least {MIN_COHORT_SAMPLES}. {way_out}"
        )


def no_usable_gene(training: Study) -> InputError:
    return InputError(
        f"{training.cohorts[0].source}: no gene can be searched. Every shared gene is constant, "
        "or missing in over a fifth of the samples."
    )


def seldom_missing(among: Bools, missing: Floats, sizes: Floats, *, in_most: bool = True) -> Bools:
    """``missing`` is cohorts × genes. Cohorts whose platform lacks a gene do not count, but most must have it.

    That is waived if it leaves nothing to choose between, as when one of a fold's two cohorts lacks a list's genes.
    Any axes before those are a batch.
    """
    measured, cohorts = missing < sizes[..., None], sizes.shape[-1]
    seldom = among & (
        (missing * measured).sum(axis=-2) <= MAX_MISSING_SHARE * (sizes[..., None] * measured).sum(axis=-2)
    )
    widespread = seldom & (2 * measured.sum(axis=-2) > cohorts)
    return np.asarray(np.where(in_most & (widespread.sum(axis=-1, keepdims=True) > 1), widespread, seldom))


def usable_genes(training: Study, *, in_most: bool = True) -> pd.Index:
    """Those that vary in some cohort, and are seldom missing, and the required ones. No label plays a part."""
    varies = np.any([own_scale(cohort, CENTRED).spread for cohort in training.cohorts], axis=0)
    missing = np.array([cohort.gaps for cohort in training.cohorts], np.float64)
    usable = seldom_missing(varies, missing, np.array([len(cohort) for cohort in training.cohorts]), in_most=in_most)
    genes: pd.Index = training.cohorts[0].genes[usable | training.cohorts[0].genes.isin(training.required)]
    if genes.empty:
        raise no_usable_gene(training)
    return genes
