"""Scales each sample on itself, so that its score needs no other sample. docs/single-samples.md states the method.

A sample's values are regressed on the training's mean profile, over anchor genes. The line takes up its loading and
its platform's dynamic range. Intensities have a slope near 1 and log ratios near 0, so both keep the same residuals.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from genesift.engine.data.sample_checks import SampleCheck, fit_check, tissue_scores
from genesift.engine.data.sample_fit import (
    AnchorTable,
    Designs,
    cohort_table,
    fit_anchors,
    fit_sample_scale,
    gene_residuals,
    line_from_sums,
)
from genesift.engine.data.scaling import (
    CENTRED,
    Pooled,
    Scale,
    observed_mean,
    own_scale,
    value_range,
)
from genesift.engine.data.study import Anchors, Cohort, Study, values_of
from genesift.engine.names import counted
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.moments import Rows
from genesift.kernels.shrinkage import class_effects

MAX_ANCHORS, NORMALISERS = 1000, 5
MIN_GENES, FEW_GENES, MAX_ANCHOR_T = 20, 100, 2.0
"""A smaller table has no anchors. In one of few genes, they are those with a smaller |t| between the classes."""
MAX_SHARE_OFF = 0.1
"""A normaliser is at its sample's lowest value in no more of any cohort than this."""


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
    genes, outcome = len(study.cohorts[0].genes), study.outcome
    others = " Known controls (--reference in predict) avoid that." * outcome.has_controls
    change = "differ between the classes" if outcome.has_controls else f"change with the {outcome.subject}"
    if genes < MIN_GENES:
        return [
            f"With only {counted(genes, 'gene')}, samples were not normalised individually, so the amount of RNA "
            f"affects a sample's score, and no sample quality check is possible.{others}"
        ]
    caution = (
        f"With only {genes:,} genes, each sample was normalised on those that do not {change}, or not at all if there "
        f"are fewer than {NORMALISERS} such genes. {outcome.prediction.capitalize()}s are less reliable than from a "
        f"genome-wide table.{others}"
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
        errors[~seen], levels = 0, seen * np.nan_to_num(self.anchor_levels)
        terms = seen, levels, levels**2, errors, levels * errors
        count, total, squares, error, products = (term.sum(axis=1, keepdims=True) for term in terms)
        return line_from_sums(count, total, squares, error, products, self.sloped)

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


def normalise_training(training: Study, without: Sequence[str] = ()) -> Normalised:
    """A fitted panel is left out of the anchors, or an assay of few genes would be normalised on its own signal."""
    cohorts, given = training.cohorts, [cohort.anchors for cohort in training.cohorts if cohort.anchors]
    outside = _usable_anchors(given, without, training.design.contrast)
    rows = Rows(np.ones((1, len(training)), bool), tuple(range(len(cohorts))))
    table = AnchorTable([each.values.compress(outside, axis=1) for each in given])
    anchors = fit_anchors(table, rows, np.ones((1, outside.sum()), bool))
    scales, among = [own_scale(cohort, CENTRED) for cohort in cohorts], np.ones((1, len(cohorts[0].genes)), bool)
    moments = cohort_table([cohort.values for cohort in cohorts], scales=scales).moments(rows)
    genes, designs = gene_residuals(moments, among, anchors), Designs.of([training.design], rows)
    fit = fit_sample_scale(genes, among, anchors, designs, moments.sizes, given[0].searched)

    X, centre, spread = fit.scale(genes.values())[0], fit.genes.centre()[0], fit.spread[0]
    shifts = fit.genes.shifts()[0] / spread * len(cohorts) / max(len(cohorts) - 1, 1)
    names = tuple(compress(given[0].genes, outside.tolist()))
    profile = Profile(names, fit.anchors.centre()[0, : len(names)], centre, bool(anchors.sloped.item()))
    pooled, excess = (
        Pooled(X, training.design.target, X.mean(axis=0)),
        (fit.difference - fit.genes.surviving)[0] / spread,
    )
    return Normalised(pooled, profile, Scale(centre, spread), shifts, excess, fit.instability[0])


def sample_scale(training: Study, normalised: Normalised, with_normalisers: bool) -> SampleScale:
    profile, given = normalised.profile, [cohort.anchors for cohort in training.cohorts if cohort.anchors]
    kept = set(profile.anchors)
    columns = [anchor in kept for anchor in given[0].genes]
    tables = [each.values.compress(columns, axis=1) for each in given]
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
    return enough_anchors(outside, usable)


def enough_anchors(outside: Bools, usable: Bools) -> Bools:
    """Along the last axis: the usable anchors that are outside a panel, or if too few, all of them, or else none."""
    return np.where(outside.sum(axis=-1, keepdims=True) >= NORMALISERS, outside, usable & (usable.sum() >= NORMALISERS))


def _normalisers(tables: list[Floats], normalised: Normalised) -> tuple[str, ...]:
    """The most stable anchor of each band of brightness. They must span the range, since they also give the slope."""
    # A gap counts as off, and so does a value at the sample's floor.
    off = np.max([(~(table > np.fmin.reduce(table, axis=1)[:, None])).mean(axis=0) for table in tables], axis=0)
    off[np.any([~np.less(*value_range(table)) for table in tables], axis=0)] = 1
    order = np.argsort(normalised.profile.anchor_levels.round(9), kind="stable")
    order = expressed if len(expressed := order[off[order] <= MAX_SHARE_OFF]) >= NORMALISERS else order
    chosen = (band[normalised.instability[band].round(9).argmin()] for band in np.array_split(order, NORMALISERS))
    return tuple(sorted(normalised.profile.anchors[k] for k in chosen))
