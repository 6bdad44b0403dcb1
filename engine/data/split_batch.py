"""Many splits of one study's values under permuted outcomes, scaled together and without a copy of the study for each.

It gives what ``pool`` and ``fit_scaler`` give for each split. Sums over all genes are matrix products on the device.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from genesift.engine.data.relabelling import Relabelled, Relabeller
from genesift.engine.data.sample_fit import (
    AnchorFit,
    AnchorTable,
    Designs,
    SampleFit,
    cohort_table,
    combined,
    fit_anchors,
    fit_sample_scale,
    gene_residuals,
)
from genesift.engine.data.sample_scaling import FEW_GENES, NORMALISERS, enough_anchors
from genesift.engine.data.scaling import (
    CENTRED,
    UNITS,
    Z_SCORES,
    Pooled,
    Scale,
    no_usable_gene,
    outlier_samples,
    own_scale,
    seldom_missing,
    without_gaps,
)
from genesift.engine.data.study import COHORT, SAMPLE, Cohort, Study
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.moments import CohortTable, Moments, Residuals, Rows, t_statistics

T = TypeVar("T")
_BLOCK_VALUES = 1 << 20
"""In each of a block's larger arrays. A dozen of them then stay in the processor's last cache."""
_KEPT_BYTES = 31 << 20
_COHORTS_TO_SHARE = 4
"""With fewer, a fold's own product costs no more than its part of ``WholeProducts``."""


def takes_batches(study: Study) -> bool:
    """Adjustment, reference scaling and the anchors of a small table make the values themselves follow the outcome."""
    if study.adjustment.columns or study.on_controls:
        return False
    anchors = study.cohorts[0].anchors
    return study.scaling != SAMPLE or bool(
        anchors and anchors.searched >= FEW_GENES and len(anchors.genes) >= NORMALISERS
    )


class StudyTables:
    """A study's values, as all its batches read them."""

    def __init__(self, study: Study, device: Device) -> None:
        self.study, self.device, cohorts = study, device, study.cohorts
        self.collapsed = tuple(cohort.collapse_by_max() for cohort in cohorts)
        self.searched = _table(cohorts, device, standardised=study.scaling != SAMPLE)
        self.fitted = _table(self.collapsed, None) if any(cohort.probe_maxima for cohort in cohorts) else self.searched
        given = [cohort.anchors for cohort in cohorts if cohort.anchors and study.scaling == SAMPLE]
        self.anchors = AnchorTable([each.values for each in given], device) if given else None
        self.own_anchors = [AnchorTable([each.values], device) for each in given]
        self.anchor_columns = cohorts[0].genes.get_indexer(list(given[0].genes) if given else [])
        self.drawn_from = given[0].searched if given else 0


def _table(cohorts: Sequence[Cohort], device: Device | None, *, standardised: bool = False) -> CohortTable:
    if standardised:
        spreads = (own_scale(cohort, Z_SCORES).spread for cohort in cohorts)
        return cohort_table(
            [c.values / np.where(own > 0, own, 1) for c, own in zip(cohorts, spreads, strict=True)], device
        )
    return cohort_table([cohort.values for cohort in cohorts], device, [own_scale(one, CENTRED) for one in cohorts])


class WholeProducts:
    """Each permutation's products with all the cohorts. A fold's are these, less the cohorts that it leaves out."""

    def __init__(self, relabeller: Relabeller) -> None:
        self._places = relabeller.places
        self._contrasts = cache(lambda: np.array([relabeller.contrast(number).T for number in self._places]))
        self._products, self._lock = dict[CohortTable, Floats](), threading.Lock()

    def of(self, table: CohortTable, permutations: Iterable[int], rows: Rows, contrast: Floats) -> Floats:
        """``rows`` must be whole cohorts. ``contrast`` is the training sets' own, which may have another unit."""
        if len(table.parts) < _COHORTS_TO_SHARE:
            return table.values.times(contrast)
        with self._lock:
            if table not in self._products:
                self._products[table] = table.values.times(self._contrasts())
        places = [self._places[number] for number in permutations]
        whole, products = self._contrasts()[places], self._products[table][places]
        for k in set(range(len(table.parts))).difference(rows.cohorts):
            products -= table.values.times(whole, table.parts[k])
        own, full = (np.linalg.norm(one * rows.mask[:, None], axis=(1, 2), keepdims=True) for one in (contrast, whole))
        units = own / np.where(full > 0, full, 1.0)
        return products if (units == 1).all() else np.multiply(products, units, out=products)


class Associations(NamedTuple):
    products: Floats
    """Batch × the target's columns × genes: of the pooled z-scores with the centred target."""
    squares: Floats | None
    """Batch × genes: of those z-scores. None under sample scaling, which weighs genes by their spread on purpose."""
    usable: Bools


class PanelFit(NamedTuple):
    pooled: Pooled
    new: Floats
    """The held-out samples, in the same units."""


@dataclass(frozen=True, eq=False)
class SplitBatch:
    """Its members train on the same cohorts, and hold out samples of the same cohorts. A gene is a column number."""

    tables: StudyTables
    shared: WholeProducts
    members: Sequence[Relabelled]
    genes: Bools
    """Those that are searched."""
    required: Bools
    whole: "SplitBatch | None" = None
    """The batch of which this is a block, if all its members train on the same samples."""

    def __len__(self) -> int:
        return len(self.members)

    @property
    def study(self) -> Study:
        """With its true outcomes."""
        return self.tables.study

    @cached_property
    def rows(self) -> Rows:
        masks = np.array([member.training for member in self.members])
        return Rows(masks[:1] if (masks == masks[0]).all() else masks, self.members[0].cohorts)

    def training(self, k: int) -> Study:
        """The training set of member ``k``, for code that needs more than its scaled values."""
        training, genes = self.members[k].split().training(), self.study.cohorts[0].genes
        return replace(training.with_genes(genes[self.genes]), required=tuple(genes[self.required]))

    def in_blocks(self, function: Callable[["SplitBatch"], list[T]], width: int) -> list[T]:
        """The function's results for each member. It takes a few at a time, and needs ``width`` values for each."""
        # Once glibc has freed an array of this size, it no longer hands each block's memory back to the system.
        np.empty(_KEPT_BYTES, np.uint8)
        return [one for block in self._blocks(width) for one in function(block)]

    def _blocks(self, width: int) -> list["SplitBatch"]:
        width *= len(self.rows.cohorts) if len(self.rows.mask) > 1 else 1
        count = min(-(-len(self) * width // _BLOCK_VALUES), len(self))
        ends, whole = [k * len(self) // count for k in range(count + 1)], self if len(self.rows.mask) == 1 else None
        return [replace(self, members=self.members[first:end], whole=whole) for first, end in pairwise(ends)]

    @cached_property
    def moments(self) -> Moments:
        """Of all genes. Like the two below, it owes nothing to the outcomes."""
        return self.whole.moments if self.whole else self.tables.searched.moments(self.rows)

    @cached_property
    def _anchors(self) -> AnchorFit:
        assert self.tables.anchors
        every = np.ones((1, len(self.tables.anchor_columns)), bool)
        return self.whole._anchors if self.whole else fit_anchors(self.tables.anchors, self.rows, every)

    @cached_property
    def _residuals(self) -> Residuals:
        return self.whole._residuals if self.whole else gene_residuals(self.moments, self.genes[None], self._anchors)

    @cached_property
    def _designs(self) -> Designs:
        return Designs.of([member.design for member in self.members], self.rows)

    def _targets(self) -> Floats:
        """Batch × columns × all the samples: the target less its mean, and 0 outside the training set."""
        mask = np.broadcast_to(self.rows.mask, (len(self), len(self.study)))
        given = np.concatenate([member.design.target for member in self.members])
        targets = np.zeros((*mask.shape, given[0].size))
        targets[mask] = given.reshape(len(given), -1)
        targets -= targets.sum(axis=1, keepdims=True) / mask.sum(axis=1)[:, None, None]
        return np.swapaxes(targets * mask[..., None], 1, 2)

    @cached_property
    def _usable(self) -> Bools:
        if self.whole:
            return self.whole._usable
        moments = self.moments
        among, missing = self.genes & moments.varies.any(axis=1), moments.sizes[..., None] - moments.counts
        usable = seldom_missing(among, missing, moments.sizes) | self.required
        if not usable.any(axis=1).all():
            raise no_usable_gene(self.study)
        return usable

    def _products(self, moments: Moments) -> Floats | None:
        """Of a table of the whole study with the contrast, if the training sets are whole cohorts."""
        permutations = (member.permutation for member in self.members)
        return (
            None if moments.partial else self.shared.of(moments.table, permutations, self.rows, self._designs.contrast)
        )

    def _fit(self, genes: Residuals, among: Bools, anchors: AnchorFit, products: Floats | None = None) -> SampleFit:
        assert anchors.residuals
        known, sizes = (products, self._products(anchors.residuals.moments)), self.rows.mask @ genes.moments.members
        return fit_sample_scale(genes, among, anchors, self._designs, sizes, self.tables.drawn_from, known)

    def _fit_of_all_genes(self) -> SampleFit:
        return self._fit(self._residuals, self.genes[None], self._anchors, self._products(self._residuals.moments))

    def associations(self) -> Associations:
        """For all genes. Call it on the blocks of ``in_blocks``."""
        moments = self.moments
        if self.study.scaling == SAMPLE:
            fit = self._fit_of_all_genes()
            products = combined(
                (self._targets() @ moments.members @ fit.designs.offsets)[..., None], fit.genes.surviving
            )
            products += fit.products
            products /= fit.spread[:, None]
            return Associations(products, None, self._usable)
        counts = moments.counts * moments.varies
        if (whole := self._products(moments)) is not None:
            return Associations(whole, counts.sum(axis=1), self._usable)
        weights, products = np.sqrt(counts / np.where(moments.varies, moments.squares, 1.0)), 0.0
        for k in range(len(self.rows.cohorts)):
            products += moments.products(self._designs.contrast, k) * weights[:, k, None]
        return Associations(np.asarray(products), counts.sum(axis=1), self._usable)

    def association_seconds(self) -> float:
        """What ``associations`` takes on one core, by a count of its passes over the genes and of its products."""
        study, columns = self.study, self.members[0].design.contrast.shape[1]
        passes, products = 50 if study.scaling == SAMPLE else 20, 1.0
        if len(self.rows.mask) > 1 or self.tables.searched.seen:
            passes, products = (120 * len(self.rows.cohorts), 5) if study.scaling == SAMPLE else (60, 3)
        elif len(study.cohorts) >= _COHORTS_TO_SHARE:
            products = 3 / len(study.cohorts)
        return len(self) * len(self.genes) * columns * (passes + products * len(study) / 16) * 1e-9

    def cohort_tests(self) -> tuple[Floats, Floats]:
        """``t_statistics``, for a target of one column. Call it on the blocks of ``in_blocks``."""
        return t_statistics(self.moments, self._designs.contrast[:, 0])

    def pooled(self, units: str) -> Iterator[tuple[Floats, Ints]]:
        """Each member's training samples on its usable genes, as ``pool`` scales them, and those genes."""
        shared, by_sample, every = None, self.study.scaling == SAMPLE, np.arange(len(self.genes))[None]
        for block in self._blocks(len(self.study) * len(self.genes)):
            if shared is None or not block.whole:
                shared = (
                    block._residuals.values()
                    if by_sample
                    else block._on_own_scales(self.study.cohorts, every, units)[0]
                )
            X, usable = (
                block._fit_of_all_genes().scale(shared.repeat(len(block) // len(shared), axis=0))
                if by_sample
                else shared,
                block._usable,
            )
            for k, member in enumerate(block.members):
                columns = np.flatnonzero(usable[k % len(usable)])
                yield X[k % len(X)][member.training].take(columns, axis=1), columns

    def on_candidates(self, candidates: Sequence[Ints], units: str) -> list[Pooled]:
        """``pool`` for each member on its own few genes, which must be in order."""
        return [fit.pooled for fit in self._on_genes(candidates, units, fitted=False)]

    def on_panels(self, panels: Sequence[Ints], units: str) -> list[PanelFit]:
        """What ``fit_scaler`` and its scaler give for each member's panel, whose genes must be in order."""
        return self._on_genes(panels, units, fitted=True)

    def _on_genes(self, genes: Sequence[Ints], units: str, *, fitted: bool) -> list[PanelFit]:
        own = dict(zip(map(id, self.members), genes, strict=True))
        width = len(self.study) * max(map(len, genes)) + len(self.tables.anchor_columns) * len(self.rows.cohorts)

        def scale(block: SplitBatch) -> list[PanelFit]:
            return block._scale([own[id(member)] for member in block.members], units, fitted)

        return self.in_blocks(scale, width // 2)

    def _scale(self, genes: Sequence[Ints], units: str, fitted: bool) -> list[PanelFit]:
        lengths = [len(own) for own in genes]
        among = np.arange(max(lengths)) < np.array(lengths)[:, None]
        # A shorter panel is filled up with its first gene, which then counts for nothing.
        columns = np.repeat([[own[0]] for own in genes], among.shape[1], axis=1)
        columns[among] = np.concatenate(genes)
        if self.study.scaling == SAMPLE:
            X, means, new = self._on_samples(columns, among, fitted)
        else:
            X, means, new = self._on_cohorts(columns, among, units, fitted)
        np.copyto(new, means[:, None], where=np.isnan(new))
        return [
            PanelFit(
                Pooled(X[k, member.training, :size], member.design.target, means[k, :size]),
                new[k, member.held_out, :size],
            )
            for k, (member, size) in enumerate(zip(self.members, lengths, strict=True))
        ]

    def _new(self, columns: Ints, fitted: bool) -> tuple[Floats, list[tuple[int, slice]]]:
        """Room for the held-out samples among all the others, and their cohorts' numbers and rows."""
        held = [(k, self.tables.searched.parts[k]) for k in self.members[0].held_cohorts] if fitted else []
        return np.zeros((len(self), len(self.study), columns.shape[1])), held

    def _on_samples(self, columns: Ints, among: Bools, fitted: bool) -> tuple[Floats, Floats, Floats]:
        tables, (new, held) = self.tables, self._new(columns, fitted)
        assert tables.anchors
        if fitted:
            taken = np.zeros((len(self), len(self.genes)), bool)
            np.put_along_axis(taken, columns, True, axis=1)
            outside = ~taken[:, tables.anchor_columns]
            anchors = fit_anchors(tables.anchors, self.rows, enough_anchors(outside, np.ones_like(outside[0])))
        else:
            anchors = self._anchors
        moments = (tables.fitted if fitted else tables.searched).take(columns).moments(self.rows)
        residuals = gene_residuals(moments, among, anchors)
        fit = self._fit(residuals, among, anchors)
        X, mask = fit.scale(residuals.values()), self.rows.mask
        centre, profile = fit.genes.centre()[:, None], fit.anchors.centre()
        for k, part in held:
            lines = tables.own_anchors[k].lines(profile, anchors.used, anchors.sloped)[..., None]
            values = tables.collapsed[k].values[:, columns].swapaxes(0, 1)
            new[:, part] = Scale(centre, fit.spread[:, None]).apply(values - lines[:, 0] - lines[:, 1] * centre)
        return X, ((mask / mask.sum(axis=1, keepdims=True))[:, None] @ X)[:, 0], new

    def _on_cohorts(self, columns: Ints, among: Bools, units: str, fitted: bool) -> tuple[Floats, Floats, Floats]:
        """Under cohort scaling a held-out cohort has a scale of its own, and under frozen scaling the training's."""
        own, (new, held) = self.study.scaling == COHORT, self._new(columns, fitted)
        cohorts = self.tables.collapsed if fitted and not own else self.study.cohorts
        X, means, scales = self._on_own_scales(cohorts, columns, units)
        for k, part in held:
            values, scale = cohorts[k].values[:, columns], scales[0]
            if own:
                outliers = outlier_samples(cohorts[k], values, among)[..., None]
                scale = UNITS[units](np.where(outliers, np.nan, values).reshape(len(values), -1))
            new[:, part] = scale.apply(values.reshape(len(values), -1)).reshape(values.shape).swapaxes(0, 1)
        return X, means, new

    def _on_own_scales(
        self, cohorts: Sequence[Cohort], columns: Ints, units: str
    ) -> tuple[Floats, Floats, list[Scale]]:
        """The members' genes stand side by side as one table, with a gap for each sample that is not trained on."""
        mask = self.rows.mask
        columns = np.broadcast_to(columns, (max(len(columns), len(mask)), columns.shape[1]))
        scaled, scales = np.full((len(self.study), columns.size), np.nan), []
        for k in self.rows.cohorts:
            part, values = self.tables.searched.parts[k], cohorts[k].values.take(columns, axis=1)
            np.copyto(values, np.nan, where=~mask[:, part].T[..., None])
            scales.append(UNITS[units](values := values.reshape(len(values), -1)))
            scales[-1].apply(values, scaled[part])
        X, means = without_gaps(scaled)
        return X.reshape(len(X), *columns.shape).swapaxes(0, 1), means.reshape(columns.shape), scales
