"""Fits sample scaling to a batch of training sets. A single training set is a batch of one.

Every array's first axis is the batch, with length 1 where all members share it. What owes nothing to the outcome is
kept apart from what does, so that permutations compute it once. docs/single-samples.md states the method.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genesift.engine.data.outcome import Design
from genesift.engine.data.sample_checks import MIN_ANCHORS
from genesift.engine.data.scaling import CENTRED, LEAST_DEVIATION, UNITS, Scale
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.devices.base import Device
from genesift.kernels.moments import CohortTable, Moments, Residuals, Rows, Table, less_lines
from genesift.kernels.shrinkage import effects_from_sums, surviving_shares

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
_LEAST_GAIN = 0.5
_SAME_OFFSET = 1e-13


def cohort_table(
    tables: Sequence[Floats], device: Device | None = None, scales: Sequence[Scale] | None = None
) -> CohortTable:
    """``scales`` are the tables' own in ``CENTRED`` units, if those are at hand."""
    means, varies = map(np.array, zip(*(scales or map(UNITS[CENTRED], tables)), strict=True))
    return CohortTable.of(tables, means, varies > 0, device)


def line_from_sums(
    count: Floats, levels: Floats, squares: Floats, errors: Floats, products: Floats, sloped: Bools | bool
) -> tuple[Floats, Floats]:
    """A sample's intercept, and its slope less 1. NaN with too few anchors.

    The sums are over its anchors: of 1, their levels l, l², their errors e from those levels, and l·e.
    """
    count = np.where(count >= MIN_ANCHORS, count, np.nan)
    centre = levels / count
    slope = sloped * (products - centre * errors) / (squares - centre * levels + SLOPE_PENALTY)
    return errors / count - slope * centre, slope


class AnchorTable:
    """The cohorts' anchors, for sums over samples and for sums over anchors."""

    def __init__(self, tables: Sequence[Floats], device: Device | None = None) -> None:
        self._tables, self._device, stacked = tables, device, np.vstack(tables).T[None]
        gaps = np.isnan(stacked)
        self._values = Table(np.where(gaps, 0.0, stacked) if gaps.any() else stacked, device)
        self._seen = Table(1.0 - (gaps if gaps.any() else gaps[..., :1]), device)

    @cached_property
    def by_anchor(self) -> CohortTable:
        return cohort_table(self._tables, self._device)

    def lines(self, levels: Floats, used: Bools, sloped: Bools) -> Floats:
        """Batch × (intercept, slope less 1) × samples, on the ``used`` anchors of a profile."""
        powers = np.stack([np.ones_like(levels), levels, levels**2], axis=1)
        count, total, squares = self._seen.times_masked(powers, used).swapaxes(0, 1)
        values, products = self._values.times_masked(powers[:, :2], used).swapaxes(0, 1)
        return np.stack(line_from_sums(count, total, squares, values - total, products - squares, sloped), axis=1)


class AnchorFit(NamedTuple):
    """The training samples' lines on the mean profile of their cohorts."""

    used: Bools
    """Batch × anchors."""
    sloped: Bools
    """Batch × 1."""
    lines: Floats
    """Batch × (intercept, slope less 1) × samples."""
    mean_lines: Floats
    """The same by cohort."""
    residuals: Residuals | None
    """None without anchors."""


def fit_anchors(table: AnchorTable, rows: Rows, used: Bools) -> AnchorFit:
    if not used.size:
        lines, mean_lines = np.zeros((1, 2, rows.mask.shape[1])), np.zeros((1, 2, len(rows.cohorts)))
        return AnchorFit(used, np.zeros((1, 1), bool), lines, mean_lines, None)
    moments = table.by_anchor.moments(rows)
    means, weights = moments.raw_means().swapaxes(1, 2), used[:, None].astype(np.float64)
    counts = np.maximum(Table(moments.measured.swapaxes(1, 2)).times(weights), 1)
    variances = Table(means**2).times(weights) / counts - (Table(means).times(weights) / counts) ** 2
    sloped, levels = np.asarray((variances >= FLAT_PROFILE**2).any(axis=2)), _levels(moments, used)
    lines = table.lines(levels, used, sloped)
    residuals = less_lines(moments, lines, levels)
    return AnchorFit(used, sloped, lines, residuals.moments.centred(lines)[1], residuals)


def _levels(moments: Moments, among: Bools) -> Floats:
    """Every cohort weighs the same. A gene without any value is put at the others' mean."""
    cohorts = (moments.counts > 0).sum(axis=1)
    levels: Floats = moments.raw_means().sum(axis=1) / np.maximum(cohorts, 1)
    if cohorts.all():
        return levels
    known = among & (cohorts > 0)
    mean = (levels * known).sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return np.where(cohorts > 0, levels, mean)


def gene_residuals(moments: Moments, among: Bools, anchors: AnchorFit) -> Residuals:
    """A gene that some cohorts lack was seen on other platforms than the anchors, so its level is carried over.

    Log ratios alone tell no level, and the gene then keeps the one it has.
    """
    levels, measured = _levels(moments, among), moments.counts > 0
    if not measured.all():
        intercepts, slopes = Table(measured.astype(np.float64)).times(anchors.mean_lines).swapaxes(0, 1)
        gain = measured.sum(axis=1) + slopes
        carried = (moments.raw_means().sum(axis=1) - intercepts) / np.maximum(gain, _LEAST_GAIN)
        levels = np.where(~measured.all(axis=1) & (gain > _LEAST_GAIN), carried, levels)
    return less_lines(moments, anchors.lines, levels)


class Designs(NamedTuple):
    """A ``Design`` for each training set."""

    contrast: Floats
    """Batch × columns × all the samples, with 0 outside the training set."""
    offsets: Floats
    """Batch × cohorts × columns."""
    centred: bool

    @classmethod
    def of(cls, designs: Sequence[Design], rows: Rows) -> "Designs":
        contrast = np.zeros((len(designs), rows.mask.shape[1], designs[0].contrast.shape[1]))
        contrast[np.broadcast_to(rows.mask, contrast.shape[:2])] = np.concatenate([one.contrast for one in designs])
        offsets = np.array([one.offsets for one in designs])
        offsets = offsets[:1] if np.abs(offsets - offsets[0]).max() < _SAME_OFFSET else offsets
        return cls(np.ascontiguousarray(contrast.swapaxes(1, 2)), offsets, designs[0].centred)


class Platforms(NamedTuple):
    """Where the cohorts lie, had the classes been of one size in each.

    A log ratio of 0 is thus taken for midway between the classes, whatever the training's share of cases. A cohort lies
    at d − h·u − g·c from the profile: d is its ``deviations``, h its offsets, u the class differences, g its slope, and
    c = mean(d) − mean(h)·u the profile's distance from the levels.
    """

    residuals: Residuals
    weights: Floats
    """Batch × cohorts × (h, g)."""
    surviving: Floats
    """Batch × columns × genes: u, the part of each class difference that is not expected to be chance."""
    mean_deviations: Floats
    mean_offsets: Floats
    """Batch × columns × genes, over the cohorts that have each gene."""

    @classmethod
    def of(cls, residuals: Residuals, surviving: Floats, offsets: Floats, slopes: Floats) -> "Platforms":
        measured = residuals.moments.measured
        weights = np.empty((max(len(offsets), len(slopes)), offsets.shape[1], offsets.shape[2] + 1))
        weights[..., :-1], weights[..., -1] = offsets, 1 + slopes
        share, ones = 1 / np.maximum(measured.sum(axis=1, keepdims=True), 1), np.ones((1, 1, offsets.shape[1]))
        means = Table(residuals.deviations).times(ones) * share, Table(measured).times(offsets.swapaxes(1, 2)) * share
        return cls(residuals, weights, surviving, means[0][:, 0], means[1])

    def centre(self) -> Floats:
        """The profile."""
        return self.residuals.levels + self._distance()

    def _distance(self) -> Floats:
        return np.asarray(self.mean_deviations - (self.mean_offsets * self.surviving).sum(axis=1))

    def shifts(self) -> Floats:
        """Batch × cohorts × genes."""
        terms = np.concatenate([self.surviving, self._distance()[:, None]], axis=1)
        return (self.residuals.deviations - self.weights @ terms) * self.residuals.moments.measured

    def variance(self) -> Floats:
        """Of the ``shifts``. As a quadratic form in u, it takes no array of cohorts × genes for each outcome."""
        deviations, measured, weights = self.residuals.deviations, self.residuals.moments.measured, self.weights
        d, h, u = self.mean_deviations, self.mean_offsets, self.surviving
        pairs = (weights[..., None] * weights[..., None, :]).reshape(*weights.shape[:2], -1).swapaxes(1, 2)
        gram = Table(measured).times(pairs).reshape(-1, weights.shape[2], weights.shape[2], measured.shape[2])
        along, share = Table(deviations).times(weights.swapaxes(1, 2)), 1 / np.maximum(measured.sum(axis=1) - 1, 1)
        # With e = d − g·mean(d) and f = h − g·mean(h), a shift is e − f·u.
        with_slope, rest = gram[:, :-1, -1] - h * gram[:, -1:, -1], along[:, -1] - d * gram[:, -1, -1]
        ee = np.einsum("tkg,tkg->tg", deviations, deviations) - d * (along[:, -1] + rest)
        ef = along[:, :-1] - d[:, None] * gram[:, :-1, -1] - h * rest[:, None]
        ff = gram[:, :-1, :-1] - h[:, :, None] * gram[:, None, :-1, -1] - with_slope[:, :, None] * h[:, None]
        inner = combined(ff * share[:, None, None], u)
        inner -= 2 * ef * share[:, None]
        variance = combined(inner[:, None], u)[:, 0]
        variance += ee * share
        return variance


def combined(weights: Floats, columns: Floats) -> Floats:
    """Each gene's batch × rows × columns of ``weights``, times its batch × columns. ``einsum`` is slow at this."""
    total = weights[:, :, 0] * columns[:, None, 0]
    for k in range(1, columns.shape[1]):
        total += weights[:, :, k] * columns[:, None, k]
    return total


class SampleFit(NamedTuple):
    """The arrays are batch × genes, or batch × columns × genes."""

    genes: Platforms
    anchors: Platforms
    designs: Designs
    products: Floats
    """Of the genes' residuals with the contrast."""
    difference: Floats
    """Between the classes, within cohorts."""
    spread: Floats
    instability: Floats
    """Each anchor's variance between patients and platforms."""

    def scale(self, residuals: Floats) -> Floats:
        """Puts the genes' ``Residuals.values`` into a model's units, in place. A cohort's classes keep their shift."""
        for k, part in enumerate(() if self.designs.centred else self.genes.residuals.moments.parts):
            residuals[:, part] += self.designs.offsets[:, k, None] @ self.genes.surviving
        residuals /= self.spread[:, None]
        return residuals


def fit_sample_scale(
    genes: Residuals,
    among: Bools,
    anchor_fit: AnchorFit,
    designs: Designs,
    sizes: Floats,
    searched: int,
    known: tuple[Floats | None, Floats | None] = (None, None),
) -> SampleFit:
    """Only the genes ``among`` count. ``sizes`` is batch × cohorts, and the anchors stand for ``searched`` genes.

    ``known`` are the products of the genes' table and of the anchors' with the contrast, where they are at hand.
    """
    anchors, used = (anchor_fit.residuals, anchor_fit.used) if anchor_fit.residuals else (genes, among)
    contrast, cohorts = designs.contrast, sizes.shape[1]
    gram, degrees = contrast @ contrast.swapaxes(1, 2), sizes.sum(axis=1).astype(np.int64) - cohorts - 1
    products = genes.products(contrast, known[0])
    difference, z = effects_from_sums(products, genes.squares, gram, degrees)
    anchor_difference, anchor_z = effects_from_sums(
        anchors.products(contrast, known[1]), anchors.squares, gram, degrees
    )
    kept, anchor_kept = surviving_shares(z, anchor_z, searched, (among, used))

    slopes = anchor_fit.mean_lines[:, 1]
    of_genes = Platforms.of(genes, np.multiply(kept, difference, out=kept), designs.offsets, slopes)
    of_anchors = Platforms.of(anchors, anchor_kept * anchor_difference, designs.offsets, slopes)
    variance, anchor_variance = (
        own.squares / np.maximum(Table(own.moments.measured).times(sizes[:, None])[:, 0], 1) for own in (genes, anchors)
    )
    if cohorts > 1:
        weight, between = PRIOR_COHORTS / (cohorts - 1 + PRIOR_COHORTS), of_anchors.variance()
        prior = weight * _medians(between, used)
        instability = anchor_variance + (1 - weight) * between + prior
    else:
        weight, prior, instability = 0, SINGLE_COHORT_SHIFT * _medians(anchor_variance, used), anchor_variance
    spread = of_genes.variance()
    spread *= SHIFT_WEIGHT * (1 - weight)
    spread += variance
    spread += SHIFT_WEIGHT * prior
    np.sqrt(spread if spread.min() >= LEAST_DEVIATION**2 else np.maximum(spread, LEAST_DEVIATION**2), out=spread)
    return SampleFit(of_genes, of_anchors, designs, products, difference, spread, instability)


def _medians(values: Floats, among: Bools) -> Floats:
    """Of each row, as a column."""
    ordered, counts = np.sort(np.where(among, values, np.inf), axis=1), among.sum(axis=1, keepdims=True)
    middle = np.broadcast_to(np.hstack([(counts - 1) // 2, counts // 2]), (len(ordered), 2))
    medians: Floats = np.take_along_axis(ordered, middle, axis=1).mean(axis=1, keepdims=True)
    return medians
