"""Tells, from one sample alone, that it does not resemble the training samples, and why."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from genesift.engine.data.scaling import observed_mean, value_range
from genesift.engine.data.study import Cohort
from genesift.kernels.arrays import Bools, Floats

MIN_ANCHORS = 4
"""To fit a sample's line."""
FEW_ANCHORS, CONSTANT, REVERSED = "too few anchor genes", "constant values", "reversed values"
UNLIKE, TISSUE = "unlike the training profile", "another tissue"
CAUSES = {
    FEW_ANCHORS: f"under {MIN_ANCHORS} of the normaliser and other anchor genes have a value",
    CONSTANT: "all anchor genes have one value, as after a failed assay",
    REVERSED: "genes that were highly expressed in training are low, as with Ct values or a changed sign",
    UNLIKE: "the expression profile correlates poorly with the training profile, as after a failed array or with "
    "wrong gene ids",
    TISSUE: "blood and solid-tissue markers indicate a different tissue from the training samples'",
}
BLOOD = "ALAS2 AQP9 CORO1A CSF3R CXCR2 FCGR3B FCN1 FPR1 GNLY HBA1 HBB MNDA NCF2 NKG7 PF4 PPBP PTPRC S100A12 SELL SLC4A1"
SOLID = "BGN C1S CALD1 COL1A1 COL1A2 COL3A1 COL4A1 COL4A2 COL6A3 CTTN DCN DSP FN1 FSTL1 GJA1 IGFBP7 LAMB1 LUM MGP TAGLN"
"""Human markers. A profile alone cannot tell: tumours correlate with blood as well as a new platform's blood does."""
_MARKERS = pd.Index(f"{BLOOD} {SOLID}".split())
MIN_MARKERS, MIN_RANKED = 5, 100
TISSUE_MARGIN = 0.5
"""Beyond the training's central 90% of tissue scores, which run from −1 to 1."""
MIN_LIMIT = 0.1
"""Training samples that follow their profile too loosely for a higher limit give no check."""
MAX_LIMIT = 0.25
"""Training on one platform follows its profile far more closely than a sound sample from another does."""
RATIO_SHARE, RATIO_REVERSED = 0.1, -0.5
"""Log ratios have at least this share of their values on each side of 0. They need not follow any profile."""


class SampleCheck(NamedTuple):
    levels: Floats
    """Of the anchors, in the training cohorts that are not log ratios."""
    least_correlation: float
    """Half of the training samples' 5th percentile up to ``MAX_LIMIT``, or 0 if it is not checked."""
    tissue_range: tuple[float, float]

    def reasons(self, cohort: Cohort, anchors: Floats) -> NDArray[np.object_]:
        """For each sample a key of ``CAUSES``, or empty."""
        reasons, counts = np.full(len(anchors), "", object), (~np.isnan(anchors)).sum(axis=1)
        if not anchors.shape[1]:
            return reasons
        ratios, tissue, limit = _are_ratios(anchors), tissue_scores(cohort, anchors), self.least_correlation
        reasons[~ratios & ((tissue < self.tissue_range[0]) | (tissue > self.tissue_range[1]))] = TISSUE
        if limit:
            r = _correlations(anchors, self.levels)
            # Two standard errors above r, so that a few normalisers raise no false alarm.
            upper = np.tanh(np.arctanh(r * (1 - 1e-6)) + 2 / np.sqrt(np.maximum(counts - 3, 1)))
            reasons[~ratios & (upper < limit)] = UNLIKE
            reasons[np.where(ratios, upper < RATIO_REVERSED, (upper < limit) & (r < -limit))] = REVERSED
        reasons[np.equal(*value_range(anchors.T))] = CONSTANT
        reasons[counts < MIN_ANCHORS] = FEW_ANCHORS
        return reasons


def fit_check(anchors: list[Floats], tissues: list[Floats]) -> SampleCheck:
    """From each training cohort's anchors and ``tissue_scores``."""
    kept = [k for k, table in enumerate(anchors) if table.shape[1] and _are_ratios(table).mean() < 0.5]
    if not kept:
        return SampleCheck(np.zeros(anchors[0].shape[1]), 0.0, (-2.0, 2.0))
    levels = observed_mean(np.array([observed_mean(anchors[k]) for k in kept]))
    levels = np.nan_to_num(levels, nan=float(np.nanmean(levels)))
    limit = float(np.quantile(np.concatenate([_correlations(anchors[k], levels) for k in kept]), 0.05)) / 2
    tissue = np.concatenate([tissues[k] for k in kept])
    low, high = np.nanquantile(tissue, [0.05, 0.95]).tolist() if np.isfinite(tissue).any() else (-1.0, 1.0)
    return SampleCheck(
        levels, min(limit, MAX_LIMIT) * (limit >= MIN_LIMIT), (low - TISSUE_MARGIN, high + TISSUE_MARGIN)
    )


def tissue_scores(cohort: Cohort, anchors: Floats) -> Floats:
    """The blood markers' mean percentile among the anchors, less the solid markers'. NaN with too few of either."""
    columns = cohort.genes.get_indexer(_MARKERS)
    markers = np.where(columns >= 0, cohort.values[:, columns], np.nan).reshape(len(anchors), 2, -1)
    present, counts = ~np.isnan(markers), (~np.isnan(anchors)).sum(axis=1)
    scores = np.full(len(anchors), np.nan)
    for k in np.flatnonzero((present.sum(axis=2).min(axis=1) >= MIN_MARKERS) & (counts >= MIN_RANKED)):
        blood, solid = np.searchsorted(np.sort(anchors[k]), markers[k]).mean(axis=1, where=present[k])
        scores[k] = (blood - solid) / counts[k]
    return scores


def _are_ratios(anchors: Floats) -> Bools:
    fewer = np.minimum((anchors > 0).sum(axis=1), (anchors < 0).sum(axis=1))
    ratios: Bools = fewer >= RATIO_SHARE * (~np.isnan(anchors)).sum(axis=1)
    return ratios


def _correlations(anchors: Floats, levels: Floats) -> Floats:
    """Pearson's r of each row, over the values that it has. 0 for one that is constant."""
    seen = np.ascontiguousarray(~np.isnan(anchors))
    counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    x, m = (np.ascontiguousarray(np.where(seen, values, 0)) for values in (anchors, levels))
    for own in (x, m):
        own -= own.sum(axis=1, keepdims=True) / counts
        own *= seen
    xm, xx, mm = (np.einsum("ij,ij->i", *pair) for pair in ((x, m), (x, x), (m, m)))
    r: Floats = xm / np.maximum(np.sqrt(xx * mm), 1e-12)
    return r
