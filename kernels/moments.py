"""Per-gene sums within cohorts, for a batch of training sets, as matrix products on the device.

A training set is a mask over one table's samples, so no copy of the table is made for it. Every array here has a first
axis for the batch, which has length 1 where all its members share that array: what they share is then computed once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.gene_tests import array_work

ROUNDING = 1e-11
"""A difference between two sums of squares that is a smaller share of them than this is zero."""
_ALL = slice(None)
_PRODUCTS_PER_PASS = 20
"""BLAS does this many multiply-adds in the time that other array code takes for one value."""


@dataclass(frozen=True, eq=False)
class Table:
    """The right-hand side of many products. It goes to the device once, if it has one."""

    values: Floats
    """Batch × rows × columns, without NaN."""
    device: Device | None = None

    @cached_property
    def _on_device(self) -> Callable[[Device], DeviceArray]:
        values = self.values[0]
        return cache(lambda device: device.put(values))

    @cached_property
    def _by_column(self) -> Floats:
        return np.ascontiguousarray(self.values[0].T)

    def times(self, weights: Floats, rows: slice = _ALL) -> Floats:
        """``weights @ values`` over these rows, where ``weights`` is batch × sums × all rows."""
        weights = weights[..., rows]
        if len(self.values) > 1:
            return weights @ self.values[:, rows]
        flat, device = weights.reshape(weights.shape[0] * weights.shape[1], weights.shape[2]), self.device
        if device:
            work = array_work(len(flat) * self.values.shape[2], flat.shape[1] / _PRODUCTS_PER_PASS, shared=True)
            device = device.for_batch(work)
        sums = device.get(device.product(device.put(flat), self._on_device(device)[rows, :])) if device else None
        return (flat @ self.values[0, rows] if sums is None else sums).reshape(*weights.shape[:2], -1)

    def times_masked(self, weights: Floats, mask: Bools) -> Floats:
        """``times`` over each member's own rows. Shared weights are summed once over the rows that all members have."""
        if len(weights) > 1:
            return self.times(weights * mask[:, None])
        own = np.flatnonzero(~(common := mask.all(axis=0)))
        return self.times(weights * common) + Table(self.values[:, own]).times(weights[..., own] * mask[:, None, own])

    def take(self, columns: Ints) -> "Table":
        """Each member's own few columns, on the host."""
        return Table(self._by_column[columns].swapaxes(1, 2))


class Rows(NamedTuple):
    """Training sets that draw on the same cohorts."""

    mask: Bools
    """Batch × all the samples."""
    cohorts: tuple[int, ...]
    """The numbers of those cohorts. An axis of cohorts runs over these."""


class Moments(NamedTuple):
    """Of the values that are there, in each training set. The arrays are batch × cohorts × genes."""

    table: "CohortTable"
    rows: Rows
    counts: Floats
    measured: Floats
    """1 where there is a value, and otherwise 0."""
    means: Floats
    """Less the table's ``offsets``. 0 without a value."""
    squares: Floats
    """About those means."""
    varies: Bools
    partial: bool
    """Whether any training set has only some of a cohort's samples."""

    @property
    def parts(self) -> list[slice]:
        return [self.table.parts[k] for k in self.rows.cohorts]

    @property
    def members(self) -> Floats:
        """Samples × cohorts: 1 for each sample's own."""
        return self.table.members[:, self.rows.cohorts]

    @property
    def sizes(self) -> Floats:
        """Batch × cohorts."""
        return self.rows.mask @ self.members

    def raw_means(self) -> Floats:
        """In the table's own units, and 0 without a value."""
        return np.where(self.counts > 0, self.table.offsets[:, self.rows.cohorts] + self.means, 0.0)

    def sums(self, weights: Floats) -> Floats:
        """Batch × sums × cohorts × genes: of the weights of the samples that have a value.

        Without gaps the last axis has length 1, and a cohort that lacks a gene is left for the caller to mask.
        """
        if self.table.seen is None:
            return Table(self.members[None]).times(weights)[..., None]
        return np.stack([self.table.seen.times(weights, part) for part in self.parts], axis=2)

    def centred(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weights less their cohort's mean, and 0 outside the training set; and those means."""
        mask = self.rows.mask[:, None]
        weights, members = np.where(mask, weights, 0.0), self.members[None]
        means = Table(members).times(weights) / np.maximum(self.sizes, 1)[:, None]
        return (weights - Table(members.swapaxes(1, 2)).times(means)) * mask, means

    def products(self, contrast: Floats, cohort: int) -> Floats:
        """Batch × columns × genes: with the centred values of the cohort at this place. ``contrast`` is ``centred``."""
        part, seen = self.parts[cohort], self.table.seen
        products = self.table.values.times(contrast, part)
        return products if seen is None else products - seen.times(contrast, part) * self.means[:, cohort, None]


@dataclass(frozen=True, eq=False)
class CohortTable:
    """Cohorts, one below the other. The arrays are batch × cohorts × genes, and describe each whole cohort."""

    values: Table
    """Less their ``offsets``, and 0 for a gap."""
    seen: Table | None
    """1 for a value. None if each cohort has each gene in all its samples or in none."""
    parts: list[slice]
    offsets: Floats
    counts: Floats
    squares: Floats
    varies: Bools

    @classmethod
    def of(cls, tables: Sequence[Floats], means: Floats, varies: Bools, device: Device | None = None) -> "CohortTable":
        """``means`` and ``varies`` are cohorts × genes, and the former is NaN for a gene that a cohort lacks."""
        parts = [slice(*ends) for ends in pairwise(accumulate(map(len, tables), initial=0))]
        values, squares = np.empty((parts[-1].stop, means.shape[1])), np.empty_like(means)
        counts, ragged = np.array([[len(table)] for table in tables], np.float64) * ~np.isnan(means), False
        for k, (table, part) in enumerate(zip(tables, parts, strict=True)):
            own = np.subtract(table, means[k], out=values[part])
            own[:, ~varies[k]] = 0
            squares[k] = np.einsum("ij,ij->j", own, own)
            unsure = np.flatnonzero(np.isnan(squares[k]) | ~varies[k] & (counts[k] > 0))
            if (gaps := np.isnan(table[:, unsure])).any():
                counts[k, unsure], ragged = len(table) - gaps.sum(axis=0), True
                np.copyto(own, 0, where=np.isnan(own))
                squares[k] = np.einsum("ij,ij->j", own, own)
        seen = Table(np.vstack([~np.isnan(table) for table in tables], dtype=float)[None], device) if ragged else None
        offsets = np.nan_to_num(means)
        return cls(Table(values[None], device), seen, parts, offsets[None], counts[None], squares[None], varies[None])

    @cached_property
    def members(self) -> Floats:
        return np.repeat(np.eye(len(self.parts)), [part.stop - part.start for part in self.parts], axis=0)

    @cached_property
    def _squared(self) -> Table:
        return replace(self.values, values=self.values.values**2)

    def take(self, columns: Ints) -> "CohortTable":
        """``columns`` is batch × genes."""
        described = (Table(array).take(columns).values for array in (self.offsets, self.counts, self.squares))
        varies, seen = self.varies[0].take(columns, axis=1).swapaxes(0, 1), self.seen and self.seen.take(columns)
        offsets, counts, squares = described
        return CohortTable(self.values.take(columns), seen, self.parts, offsets, counts, squares, varies)

    def moments(self, rows: Rows) -> Moments:
        if all(rows.mask[:, self.parts[k]].all() for k in rows.cohorts):
            counts, squares = self.counts[:, rows.cohorts], self.squares[:, rows.cohorts]
            means = np.broadcast_to(0.0, counts.shape)
            return Moments(
                self, rows, counts, np.sign(counts), means, squares, self.varies[:, rows.cohorts], partial=False
            )
        weights, parts = rows.mask[:, None].astype(np.float64), [self.parts[k] for k in rows.cohorts]

        def by_cohort(table: Table) -> Floats:
            return np.concatenate([table.times(weights, part) for part in parts], axis=1)

        sizes = (rows.mask @ self.members[:, rows.cohorts])[..., None]
        counts = by_cohort(self.seen) if self.seen else sizes * (self.counts[:, rows.cohorts] > 0)
        sums, raw = by_cohort(self.values), by_cohort(self._squared)
        means = sums / np.maximum(counts, 1)
        squares = raw - sums * means
        varies = squares > ROUNDING * raw
        return Moments(self, rows, counts, np.sign(counts), means, squares * varies, varies, partial=True)


def _over_cohorts(sums: Floats, weights: Floats) -> Floats:
    """Batch × sums × genes: the total of ``Moments.sums``, each cohort's weighted by batch × cohorts × genes."""
    if sums.shape[-1] == 1:
        return Table(weights).times(sums[..., 0])
    totals: Floats = np.einsum("...rkg,...kg->...rg", sums, weights)
    return totals


class Residuals(NamedTuple):
    """r = x − a − s·l, centred within cohorts: a sample has an intercept a and a slope s, and a gene a level l.

    r is 0 for a gap, for a sample without a line, and in a cohort where the gene is constant.
    """

    moments: Moments
    """Of the samples that have a line."""
    varies: Floats
    lines: Floats
    """Batch × (a, s) × samples, centred within cohorts."""
    levels: Floats
    rest: Floats
    """Batch × cohorts × genes: the mean that is left of the table's values by those centred lines."""
    deviations: Floats
    """Batch × cohorts × genes: the mean of x − a − s·l, less l. 0 without a value."""
    squares: Floats
    """Batch × genes: Σ r²."""

    def products(self, contrast: Floats, of_table: Floats | None = None) -> Floats:
        """Batch × columns × genes: Σ contrast · r. ``of_table``, the table's own product, is overwritten."""
        moments, (weights, _) = self.moments, self.moments.centred(contrast)
        products = moments.table.values.times(weights) if of_table is None else of_table
        intercepts, slopes = (moments.sums(weights * self.lines[:, k, None]) for k in range(2))
        if len(self.varies) == len(self.levels) == 1:
            terms = np.hstack([self.varies, self.varies * self.levels])
            products -= _over_cohorts(np.concatenate([intercepts, slopes], axis=2), terms)
        else:
            products -= _over_cohorts(intercepts, self.varies) + self.levels[:, None] * _over_cohorts(
                slopes, self.varies
            )
        if moments.table.seen:
            products -= _over_cohorts(moments.sums(weights), self.rest)
        if moments.partial:
            # Rounding errors must not give a constant gene a class difference.
            products *= self.varies.any(axis=1, keepdims=True)
        return products

    def values(self) -> Floats:
        """Batch × all the samples × genes, with 0 outside the training set."""
        table, (mask, _) = self.moments.table, self.moments.rows
        lines, terms = self.lines.swapaxes(1, 2), _terms(self.levels)
        batch = max(map(len, (lines, terms, table.values.values)))
        residuals = np.zeros((batch, *table.values.values.shape[1:]))
        for k, part in enumerate(self.moments.parts):
            own = np.matmul(lines[:, part], terms, out=residuals[:, part])
            np.subtract(table.values.values[:, part], own, out=own)
            if table.seen or self.moments.partial:
                own -= self.rest[:, k, None]
                own *= mask[:, part, None] * (table.seen.values[:, part] if table.seen else 1)
            if not self.varies[:, k].all():
                own *= self.varies[:, k, None]
        return residuals


def _terms(levels: Floats) -> Floats:
    return np.stack([np.ones_like(levels), levels], axis=1)


def less_lines(moments: Moments, lines: Floats, levels: Floats) -> Residuals:
    """``lines`` is batch × (a, s) × samples, with NaN for a sample that has none, and ``levels`` is batch × genes."""
    varying, (mask, cohorts) = moments.varies, moments.rows
    if (lost := mask & np.isnan(lines[:, 0])).any():
        moments = moments.table.moments(Rows(mask & ~lost, cohorts))
    measured = moments.counts > 0
    varies = (varying & measured).astype(np.float64)
    (lines, mean_lines), level = moments.centred(lines), levels[:, None]
    fitted_means = Table(_terms(levels)).times(mean_lines.swapaxes(1, 2))
    deviations = np.subtract(moments.raw_means() - level, fitted_means, out=fitted_means)

    # With f = a + s·l, Σ(x − f)² = Σx² − 2(Σax + lΣsx) + Σa² + 2lΣas + l²Σs².
    across = moments.table.values.times(lines)
    fitted = _over_cohorts(moments.sums(lines[:, [0, 0, 1]] * lines[:, [0, 1, 1]]), varies)
    squares = fitted[:, 0] - 2 * across[:, 0] + levels * (2 * (fitted[:, 1] - across[:, 1]) + levels * fitted[:, 2])
    squares += (moments.squares * varies).sum(axis=1)
    rest = moments.means
    if moments.table.seen:
        # Over the samples that have a gene, the centred lines have a mean of their own.
        sums = moments.sums(lines)
        drift = (sums[:, 0] + level * sums[:, 1]) / np.maximum(moments.counts, 1)
        squares += (moments.counts * drift * (2 * rest - varies * drift)).sum(axis=1)
        rest, deviations = rest - varies * drift, deviations - drift
    if not measured.all():
        deviations *= measured
    return Residuals(moments, varies, lines, levels, rest, deviations, np.maximum(squares, 0))


def t_statistics(moments: Moments, target: Floats) -> tuple[Floats, Floats]:
    """Batch × cohorts × genes: the t of each gene's slope on ``target`` (batch × samples), and its degrees of freedom.

    They are those of ``gene_tests``, with 0 for both where there is no test.
    """
    contrast, _ = moments.centred(target[:, None])
    sums = moments.sums(np.concatenate([contrast, contrast**2], axis=1))
    information = sums[:, 1] - (sums[:, 0] ** 2 / np.maximum(moments.counts, 1) if moments.table.seen else 0)
    spread = information > ROUNDING * sums[:, 1]
    degrees = np.where(moments.varies & (moments.counts > 2), moments.counts - 2, 0.0)
    degrees = degrees if spread.all() else degrees * spread
    scale = 1 / np.sqrt(np.where(spread, information, np.inf))
    t, roots = np.empty((len(target), *degrees.shape[1:])), np.sqrt(degrees)
    for k in range(t.shape[1]):
        along, squares = moments.products(contrast, k)[:, 0] * scale[:, k], moments.squares[:, k]
        noise = squares + (degrees[:, k] == 0) - along * along
        noise[noise <= ROUNDING * squares] = 0
        along *= roots[:, k]
        with np.errstate(divide="ignore", invalid="ignore"):
            np.divide(along, np.sqrt(noise, out=noise), out=t[:, k])
    t[np.isnan(t)] = 0
    return t, degrees
