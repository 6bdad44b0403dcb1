"""Many splits of one study's values under permuted outcomes, scaled together and without a copy of the study for each.

It gives what ``pool`` and ``fit_scaler`` give for each split. Sums over all genes are matrix products on the device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from genesift.engine.data.batch_tables import COHORTS_TO_SHARE, StudyTables, WholeProducts
from genesift.engine.data.relabelling import Relabelled
from genesift.engine.data.sample_fit import (
    AnchorFit,
    Designs,
    SampleFit,
    combined,
    fit_anchors,
    fit_sample_scale,
    gene_residuals,
)
from genesift.engine.data.scaling import (
    UNITS,
    Scale,
    no_usable_gene,
    seldom_missing,
    without_gaps,
)
from genesift.engine.data.study import SAMPLE, Cohort, Study
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.moments import Moments, Residuals, Rows, t_statistics

_BLOCK_VALUES = 1 << 20
"""In each of a block's larger arrays. Smaller blocks would lose more to NumPy's calls than they gain by the cache."""
_KEPT_BYTES = 31 << 20


class Associations(NamedTuple):
    products: Floats
    """Batch × the target's columns × genes: of the pooled z-scores with the centred target."""
    squares: Floats | None
    """Batch × genes: of those z-scores. None under sample scaling, which weighs genes by their spread on purpose."""
    usable: Bools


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

    def blocks(self, width: int) -> list["SplitBatch"]:
        """A few members at a time, for work that needs arrays of ``width`` values for each."""
        # Once glibc has freed an array of this size, it no longer hands each block's memory back to the system.
        np.empty(_KEPT_BYTES, np.uint8)
        width *= len(self.rows.cohorts) if len(self.rows.mask) > 1 else 1
        count = min(-(-len(self) * width // _BLOCK_VALUES), len(self))
        ends, whole = [k * len(self) // count for k in range(count + 1)], self if len(self.rows.mask) == 1 else None
        return [replace(self, members=self.members[first:end], whole=whole) for first, end in pairwise(ends)]

    @cached_property
    def moments(self) -> Moments:
        """Of all genes. Like the two below, it owes nothing to the outcomes."""
        return self.whole.moments if self.whole else self.tables.searched.moments(self.rows)

    @cached_property
    def anchor_fit(self) -> AnchorFit:
        assert self.tables.anchors
        every = np.ones((1, len(self.tables.anchor_columns)), bool)
        return self.whole.anchor_fit if self.whole else fit_anchors(self.tables.anchors, self.rows, every)

    @cached_property
    def _residuals(self) -> Residuals:
        return self.whole._residuals if self.whole else gene_residuals(self.moments, self.genes[None], self.anchor_fit)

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
        if moments.partial:
            return None
        permutations = (member.permutation for member in self.members)
        return self.shared.of(moments.table, permutations, self.rows, self._designs.contrast)

    def sample_fit(
        self, genes: Residuals, among: Bools, anchors: AnchorFit, products: Floats | None = None
    ) -> SampleFit:
        assert anchors.residuals
        known, sizes = (products, self._products(anchors.residuals.moments)), self.rows.mask @ genes.moments.members
        return fit_sample_scale(genes, among, anchors, self._designs, sizes, self.tables.drawn_from, known)

    def _fit_of_all_genes(self) -> SampleFit:
        return self.sample_fit(
            self._residuals, self.genes[None], self.anchor_fit, self._products(self._residuals.moments)
        )

    def associations(self) -> Associations:
        """For all genes. Call it on each of ``blocks``."""
        moments = self.moments
        if self.study.scaling == SAMPLE:
            fit = self._fit_of_all_genes()
            held = self._targets() @ moments.members @ fit.designs.offsets
            products = combined(held[..., None], fit.genes.surviving)
            products += fit.products
            products /= fit.spread[:, None]
            return Associations(products, None, self._usable)
        counts = moments.counts * moments.varies
        if (whole := self._products(moments)) is not None:
            return Associations(whole, counts.sum(axis=1), self._usable)
        weights = np.sqrt(counts / np.where(moments.varies, moments.squares, 1.0))
        each = (moments.products(self._designs.contrast, k) * weights[:, k, None] for k in range(weights.shape[1]))
        return Associations(np.asarray(sum(each)), counts.sum(axis=1), self._usable)

    def association_seconds(self) -> float:
        """What ``associations`` takes on one core, by a count of its passes over the genes and of its products."""
        study, columns = self.study, self.members[0].design.contrast.shape[1]
        passes, products = 50 if study.scaling == SAMPLE else 20, 1.0
        if len(self.rows.mask) > 1 or self.tables.searched.seen:
            passes, products = (120 * len(self.rows.cohorts), 5) if study.scaling == SAMPLE else (60, 3)
        elif len(study.cohorts) >= COHORTS_TO_SHARE:
            products = 3 / len(study.cohorts)
        # A pass takes a nanosecond for each value, and so do 16 multiply-adds of a product.
        return float(len(self) * len(self.genes) * columns * (passes + products * len(study) / 16) * 1e-9)

    def cohort_tests(self) -> tuple[Floats, Floats]:
        """``t_statistics``, for a target of one column. Call it on each of ``blocks``."""
        permutations, table = (member.permutation for member in self.members), self.tables.searched
        shared = None if self.moments.partial else self.shared.tests(table, permutations, self.rows)
        return shared or t_statistics(self.moments, self._designs.contrast[:, 0])

    def pooled(self, units: str) -> Iterator[tuple[Floats, Ints]]:
        """Each member's training samples on its usable genes, as ``pool`` scales them, and those genes."""
        shared, by_sample = None, self.study.scaling == SAMPLE
        for block in self.blocks(len(self.study) * len(self.genes)):
            if shared is None or not block.whole:
                shared = block._unlabelled_values(units)
            X = block._fit_of_all_genes().scale(shared.repeat(len(block) // len(shared), 0)) if by_sample else shared
            for k, member in enumerate(block.members):
                columns = np.flatnonzero(block._usable[k % len(block._usable)])
                yield X[k % len(X)][member.training].take(columns, axis=1), columns

    def _unlabelled_values(self, units: str) -> Floats:
        if self.study.scaling == SAMPLE:
            return self._residuals.values()
        return self.on_own_scales(self.study.cohorts, np.arange(len(self.genes))[None], units)[0]

    def on_own_scales(self, cohorts: Sequence[Cohort], columns: Ints, units: str) -> tuple[Floats, Floats, list[Scale]]:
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
