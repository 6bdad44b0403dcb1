"""Scales each sample on itself, so that its score needs no other sample. docs/single-samples.md states the method.

A sample's values are regressed on the training's mean profile, over anchor genes. The line takes up its loading and
its platform's dynamic range. Intensities have a slope near 1 and log ratios near 0, so both keep the same residuals.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from genesift.engine.data.sample_checks import MIN_ANCHORS, SampleCheck, fit_check, tissue_scores
from genesift.engine.data.scaling import (
    CENTRED,
    LEAST_DEVIATION,
    UNITS,
    Pooled,
    Scale,
    observed_mean,
    own_scale,
    value_range,
)
from genesift.engine.data.study import Anchors, Cohort, Study, values_of
from genesift.engine.names import counted
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.shrinkage import class_effects, surviving_shares

MAX_ANCHORS, NORMALISERS = 1000, 5
MIN_GENES, FEW_GENES, MAX_ANCHOR_T = 20, 100, 2.0
"""A smaller table has no anchors. In one of few genes, they are those with a smaller |t| between the classes."""
SLOPE_PENALTY = 1.0
"""A ridge toward a slope of 1, in squared log2 units. It matters only where a few anchors are equally bright."""
FLAT_PROFILE = 0.5
"""In log2 units. If no cohort's anchors vary this much in level, a slope would fit only the profile's own noise."""
SHIFT_WEIGHT = 0.5
"""Of the variance between platforms, beside that between patients. It partly averages out over a panel."""
PRIOR_COHORTS = 3
"""The weight of the median gene's variance between platforms, in degrees of freedom."""
SINGLE_COHORT_SHIFT = 2.0
"""With one cohort, that variance is taken to be this many times the median gene's variance between patients."""
MAX_SHARE_OFF = 0.1
"""A normaliser is at its sample's lowest value in no more of any cohort than this."""
_LEAST_GAIN = 0.5


def with_anchors(study: Study) -> Study:
    """Names alone choose the anchors, so they are the same in every fold, and are read once.

    They are drawn from the genes that every cohort has. If those are few, each cohort adds some of its own.
    """
    genes = study.cohorts[0].genes.tolist()
    order = np.argsort([zlib.crc32(gene.encode(errors="replace")) for gene in genes], kind="stable")
    measured = np.array([cohort.measured[order] for cohort in study.cohorts])
    drawn = measured.all(axis=0)
    if drawn.sum() < FEW_GENES:
        drawn |= (measured & (measured.cumsum(axis=1) <= FEW_GENES)).any(axis=0)
    names = tuple(sorted(genes[k] for k in order[drawn][:MAX_ANCHORS])) if len(genes) >= MIN_GENES else ()

    def anchored(cohort: Cohort) -> Cohort:
        collapsed = cohort.collapse_by_max()
        values = values_of(collapsed, names)
        return replace(cohort, anchors=Anchors(names, len(genes), values, tissue_scores(collapsed, values)))

    return study.with_cohorts(map(anchored, study.cohorts))


def few_genes_cautions(study: Study) -> list[str]:
    genes, others = len(study.cohorts[0].genes), "Known controls (--reference in predict) avoid that."
    if genes < MIN_GENES:
        return [
            f"With only {counted(genes, 'gene')}, samples were not normalised on themselves, so a sample's loading "
            f"moves its score, and none is checked. {others}"
        ]
    caution = (
        f"With only {genes:,} genes, each sample was normalised on those that do not differ between the classes, or if "
        f"under {NORMALISERS} do not, on none. Calls are less sure than from a whole table. {others}"
    )
    return [caution] if genes < FEW_GENES else []


class Profile(NamedTuple):
    """The mean training level of the anchors, and of the genes to be scaled."""

    anchors: tuple[str, ...]
    anchor_levels: Floats
    levels: Floats
    sloped: bool
    """Whether the line has a slope. Log ratios, z-scores and equally bright genes give none."""

    def line(self, anchors: Floats) -> tuple[Floats, Floats]:
        """Each sample's intercept, and its slope less 1, as columns. NaN for one with too few anchors."""
        if not self.anchors:
            return np.zeros((len(anchors), 1)), np.zeros((len(anchors), 1))
        # Row by row and not by BLAS, so that a sample's line is the same to the last bit in any batch.
        errors = np.subtract(anchors, self.anchor_levels, order="C")
        seen = ~np.isnan(errors)
        errors[~seen], counts = 0, seen.sum(axis=1, keepdims=True)
        counts = np.where(counts >= MIN_ANCHORS, counts, np.nan)
        levels = seen * np.nan_to_num(self.anchor_levels * self.sloped)
        centre = levels.sum(axis=1, keepdims=True) / counts
        levels -= seen * centre
        slope = (levels * errors).sum(axis=1, keepdims=True) / ((levels**2).sum(axis=1, keepdims=True) + SLOPE_PENALTY)
        return errors.sum(axis=1, keepdims=True) / counts - slope * centre, slope

    def normalise(self, values: Floats, anchors: Floats) -> Floats:
        """The genes' values as they would be on the training's mean platform."""
        intercept, slope = self.line(anchors)
        normalised: Floats = values - intercept - slope * self.levels
        return normalised


@dataclass(frozen=True, eq=False)
class SampleScale:
    """All that scales and checks one sample."""

    profile: Profile
    scale: Scale
    """From normalised values to a model's units."""
    check: SampleCheck
    normalisers: tuple[str, ...]
    """The few anchors that an assay needs beside the panel. Only a signature has them."""


class Normalised(NamedTuple):
    """Training samples in the units of sample scaling."""

    pooled: Pooled
    """Less each cohort's own shift. A gene that platforms shift has a standard deviation under 1."""
    profile: Profile
    scale: Scale
    shifts: Floats
    """Cohorts × genes: how far each cohort lies from the others, which is where a new one would be seen."""
    excess: Floats
    """The design's columns × genes: the part of each gene's effect that is expected to be chance."""
    instability: Floats
    """Each anchor's variance between patients and platforms."""


class _Moments(NamedTuple):
    levels: Floats
    residuals: Floats
    """Samples × genes, from their cohort's mean. 0 for a gap, and in a cohort where the gene is constant."""
    means: Floats
    """Cohorts × genes."""
    variance: Floats
    difference: Floats
    """The design's columns × genes: between the classes, or for each unit of the target, within cohorts."""
    z: Floats


def normalise_training(training: Study, without: Sequence[str] = ()) -> Normalised:
    """A fitted panel is left out of the anchors, or an assay of few genes would be normalised on its own signal."""
    cohorts, given = training.cohorts, [cohort.anchors for cohort in training.cohorts if cohort.anchors]
    y, contrast, offsets, centred = training.design
    names, outside = given[0].genes, _usable_anchors(given, without, contrast)
    tables = [each.values.compress(outside, axis=1) for each in given]
    scales, anchor_scales = [own_scale(cohort, CENTRED) for cohort in cohorts], list(map(UNITS[CENTRED], tables))
    levels, anchor_levels = _levels(scales), _levels(anchor_scales)
    own_levels = (scale.offset[~np.isnan(scale.offset)] for scale in anchor_scales)
    sloped = any(len(own) > 1 and own.std() >= FLAT_PROFILE for own in own_levels)
    provisional = Profile(tuple(np.array(names, object)[outside]), anchor_levels, levels, sloped)
    lines = [provisional.line(table) for table in tables]
    intercepts, slopes = np.nan_to_num([[observed_mean(part)[0] for part in line] for line in lines]).T
    levels = _on_mean_platform(levels, scales, intercepts, slopes)
    genes = _moments([cohort.values for cohort in cohorts], scales, levels, lines, contrast)
    anchors = _moments(tables, anchor_scales, anchor_levels, lines, contrast) if outside.any() else genes

    kept, kept_of_anchors = surviving_shares(genes.z, anchors.z, given[0].searched)
    centre, midpoints, between = _midpoints(genes, kept, offsets, slopes)
    anchor_centre, _, of_anchors = _midpoints(anchors, kept_of_anchors, offsets, slopes)
    if len(cohorts) > 1:
        weight = PRIOR_COHORTS / (len(cohorts) - 1 + PRIOR_COHORTS)
        between, of_anchors = (own + weight * (np.median(of_anchors) - own) for own in (between, of_anchors))
    else:
        between += SINGLE_COHORT_SHIFT * np.median(anchors.variance)
    spread = np.maximum(np.sqrt(genes.variance + SHIFT_WEIGHT * between), LEAST_DEVIATION)

    X, first = genes.residuals, 0
    for cohort, own in () if centred else zip(cohorts, offsets @ (kept * genes.difference), strict=True):
        X[first : first + len(cohort)] += own
        first += len(cohort)
    X /= spread
    shifts = np.nan_to_num(midpoints - centre) / spread * len(cohorts) / max(len(cohorts) - 1, 1)
    profile = Profile(provisional.anchors, anchor_centre[: len(anchor_levels)], centre, sloped)
    scale, excess = Scale(centre, spread), (1 - kept) * genes.difference / spread
    return Normalised(Pooled(X, y, X.mean(axis=0)), profile, scale, shifts, excess, anchors.variance + of_anchors)


def sample_scale(training: Study, normalised: Normalised, with_normalisers: bool) -> SampleScale:
    profile, given = normalised.profile, [cohort.anchors for cohort in training.cohorts if cohort.anchors]
    tables = [each.values.compress(np.isin(each.genes, profile.anchors), axis=1) for each in given]
    check = fit_check(tables, [each.tissue for each in given])
    normalisers = _normalisers(tables, normalised) if with_normalisers and profile.anchors else ()
    return SampleScale(profile, normalised.scale, check, normalisers)


def _usable_anchors(given: list[Anchors], panel: Sequence[str], contrast: Floats) -> Bools:
    """A small table may be a targeted panel, most of whose genes move with the class. Only the others then serve."""
    usable, taken = np.ones(len(given[0].genes), bool), set(panel)
    if given[0].searched < FEW_GENES:
        residuals = np.nan_to_num(np.vstack([each.values - observed_mean(each.values) for each in given]))
        usable = np.abs(class_effects(residuals, contrast, len(given))[1]).max(axis=0) < MAX_ANCHOR_T
    outside = usable & np.array([anchor not in taken for anchor in given[0].genes], bool)
    return next((mask for mask in (outside, usable) if mask.sum() >= NORMALISERS), np.zeros_like(usable))


def _levels(scales: list[Scale]) -> Floats:
    """Every cohort weighs the same. A gene without any value is put at the others' mean."""
    levels = observed_mean(np.array([scale.offset for scale in scales]))
    return np.nan_to_num(levels, nan=float(np.nan_to_num(observed_mean(levels[:, None]))[0]))


def _on_mean_platform(levels: Floats, scales: list[Scale], intercepts: Floats, slopes: Floats) -> Floats:
    """A gene that some cohorts lack was seen on other platforms than the anchors, so its level is carried over.

    Log ratios alone tell no level, and the gene then keeps the one it has.
    """
    means = np.array([scale.offset for scale in scales])
    gain = (1 + slopes) @ ~np.isnan(means)
    carried = np.nansum(means - intercepts[:, None], axis=0) / np.maximum(gain, _LEAST_GAIN)
    return np.where(np.isnan(means).any(axis=0) & (gain > _LEAST_GAIN), carried, levels)


def _moments(
    tables: list[Floats], scales: list[Scale], levels: Floats, lines: list[tuple[Floats, Floats]], contrast: Floats
) -> _Moments:
    residuals, means, first = np.empty((len(contrast), len(levels))), [], 0
    measured = np.zeros(len(levels))
    terms = np.array([np.ones(len(levels)), levels])
    for table, (_, varies), line in zip(tables, scales, lines, strict=True):
        own = np.matmul(np.hstack(line), terms, out=residuals[first : first + len(table)])
        means.append(observed_mean(np.subtract(table, own, out=own)))
        own -= means[-1]
        measured += len(table) * ~np.isnan(means[-1])
        own[:, varies == 0] = 0
        if np.isnan(own.sum()):
            np.nan_to_num(own, copy=False)
        first += len(table)
    variance = np.einsum("ij,ij->j", residuals, residuals) / np.maximum(measured, 1)
    return _Moments(levels, residuals, np.array(means), variance, *class_effects(residuals, contrast, len(tables)))


def _midpoints(moments: _Moments, kept: Floats, offsets: Floats, slopes: Floats) -> tuple[Floats, Floats, Floats]:
    """The profile, had the classes been of one size; each cohort's such mean, on that profile; and their variance.

    A log ratio of 0 is thus taken for midway between the classes, whatever the training's share of cases.
    """
    midpoints = moments.means - offsets @ (kept * moments.difference)
    mean = observed_mean(midpoints)
    centre = np.where(np.isnan(mean), moments.levels, mean)
    midpoints -= np.outer(slopes, centre - moments.levels)
    counts = (~np.isnan(midpoints)).sum(axis=0)
    return centre, midpoints, np.nansum((midpoints - centre) ** 2, axis=0) / np.maximum(counts - 1, 1)


def _normalisers(tables: list[Floats], normalised: Normalised) -> tuple[str, ...]:
    """The most stable anchor of each band of brightness. They must span the range, since they also give the slope."""
    # A gap counts as off, and so does a value at the sample's floor.
    off = np.max([(~(table > np.fmin.reduce(table, axis=1)[:, None])).mean(axis=0) for table in tables], axis=0)
    off[np.any([~np.less(*value_range(table)) for table in tables], axis=0)] = 1
    order = np.argsort(normalised.profile.anchor_levels.round(9), kind="stable")
    order = expressed if len(expressed := order[off[order] <= MAX_SHARE_OFF]) >= NORMALISERS else order
    chosen = (band[normalised.instability[band].round(9).argmin()] for band in np.array_split(order, NORMALISERS))
    return tuple(sorted(normalised.profile.anchors[k] for k in chosen))
