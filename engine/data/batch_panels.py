"""Scales a few genes for each member of a ``SplitBatch``: its candidates, or its panel with the held-out samples."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from genesift.engine.data.sample_fit import (
    fit_anchors,
    gene_residuals,
)
from genesift.engine.data.sample_scaling import enough_anchors
from genesift.engine.data.scaling import (
    UNITS,
    Pooled,
    Scale,
    outlier_samples,
)
from genesift.engine.data.split_batch import SplitBatch
from genesift.engine.data.study import COHORT, SAMPLE
from genesift.kernels.arrays import Bools, Floats, Ints


class PanelFit(NamedTuple):
    pooled: Pooled
    new: Floats
    """The held-out samples, in the same units."""


class _Scaled(NamedTuple):
    X: Floats
    """Batch × all the samples × genes. Only the training samples' rows have a meaning."""
    means: Floats
    held_out: list[Floats]
    """For a fitted panel, batch × samples × genes of each whole cohort that has held-out samples. NaN for a gap."""


def on_candidates(batch: SplitBatch, candidates: Sequence[Ints], units: str) -> list[Pooled]:
    """``pool`` for each member on its own genes, which must be in order."""
    return [fit.pooled for fit in _on_genes(batch, candidates, units, fitted=False)]


def on_panels(batch: SplitBatch, panels: Sequence[Ints], units: str) -> Iterator[PanelFit]:
    """What ``fit_scaler`` and its scaler give for each member's panel, whose genes must be in order."""
    return _on_genes(batch, panels, units, fitted=True)


def _on_genes(batch: SplitBatch, genes: Sequence[Ints], units: str, *, fitted: bool) -> Iterator[PanelFit]:
    width = len(batch.study) * max(map(len, genes)) + len(batch.tables.anchor_columns) * len(batch.rows.cohorts)
    waiting, by_sample = iter(genes), batch.study.scaling == SAMPLE
    for block in batch.blocks(width // 2):
        own = list(islice(waiting, len(block)))
        lengths = list(map(len, own))
        among = np.arange(max(lengths)) < np.array(lengths)[:, None]
        # A shorter panel is filled up with its first gene, which then counts for nothing.
        columns = np.repeat([panel[:1] for panel in own], among.shape[1], axis=1)
        columns[among] = np.concatenate(own)
        held = block.members[0].held_cohorts if fitted else ()
        X, means, held_out = (
            _on_samples(block, columns, among, held) if by_sample else _on_cohorts(block, columns, among, held, units)
        )
        new = np.empty(X.shape)
        for k, scaled in zip(held, held_out, strict=True):
            new[:, batch.tables.searched.parts[k]] = np.where(np.isnan(scaled), means[:, None], scaled)
        for k, (member, size) in enumerate(zip(block.members, lengths, strict=True)):
            pooled = Pooled(X[k, member.training, :size], member.design.target, means[k, :size])
            yield PanelFit(pooled, new[k, member.held_out if fitted else slice(0), :size])


def _on_samples(block: SplitBatch, columns: Ints, among: Bools, held: Sequence[int]) -> _Scaled:
    """With ``held`` cohorts the genes are a fitted panel, which is left out of the anchors."""
    tables, mask = block.tables, block.rows.mask
    assert tables.anchors
    if held:
        taken = np.zeros((len(block), len(block.genes)), bool)
        np.put_along_axis(taken, columns, True, axis=1)
        outside = ~taken[:, tables.anchor_columns]
        anchors = fit_anchors(tables.anchors, block.rows, enough_anchors(outside, np.ones_like(outside[0])))
    else:
        anchors = block.anchor_fit
    moments = (tables.fitted if held else tables.searched).take(columns).moments(block.rows)
    residuals = gene_residuals(moments, among, anchors)
    fit = block.sample_fit(residuals, among, anchors)
    X, centre, profile = fit.scale(residuals.values()), fit.genes.centre()[:, None], fit.anchors.centre()

    def held_out(k: int) -> Floats:
        lines = tables.own_anchors[k].lines(profile, anchors.used, anchors.sloped)[..., None]
        values = tables.collapsed[k].values[:, columns].swapaxes(0, 1)
        return Scale(centre, fit.spread[:, None]).apply(values - lines[:, 0] - lines[:, 1] * centre)

    return _Scaled(X, ((mask / mask.sum(axis=1, keepdims=True))[:, None] @ X)[:, 0], list(map(held_out, held)))


def _on_cohorts(block: SplitBatch, columns: Ints, among: Bools, held: Sequence[int], units: str) -> _Scaled:
    """Under cohort scaling a held-out cohort has a scale of its own, and under frozen scaling the training's."""
    frozen = block.study.scaling != COHORT
    cohorts = block.tables.collapsed if held and frozen else block.study.cohorts
    X, means, scales = block.on_own_scales(cohorts, columns, units)

    def held_out(k: int) -> Floats:
        values, scale = cohorts[k].values[:, columns], scales[0]
        if not frozen:
            outliers = outlier_samples(cohorts[k], values, among)[..., None]
            scale = UNITS[units](np.where(outliers, np.nan, values).reshape(len(values), -1))
        return scale.apply(values.reshape(len(values), -1)).reshape(values.shape).swapaxes(0, 1)

    return _Scaled(X, means, list(map(held_out, held)))
