"""The area under the ROC curve. It is never pooled across cohorts, whose scores need not be comparable."""

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints

SAME_SCORE = 1e-12
"""Scores closer than this share of the largest differ by rounding alone, and count as tied."""


def ordered_pairs(scores: Floats, y: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """The weight of the case–control pairs that the scores put in order, ties at half, and of all such pairs.

    ``weights`` is replicates × samples, and there is one result for each replicate.
    """
    order = np.flatnonzero(~y)[np.argsort(scores[~y])]
    below = np.zeros((len(weights), len(order) + 1))
    np.cumsum(weights[:, order], axis=1, out=below[:, 1:])
    under, up_to = _places(scores, y, scores[order])
    cases = weights[:, y]
    return (cases * (below[:, under] + below[:, up_to])).sum(axis=1) / 2, cases.sum(axis=1) * below[:, -1]


def auc(scores: Floats, y: Bools) -> float:
    """NaN without both classes."""
    under, up_to = _places(scores, y, controls := np.sort(scores[~y]))
    return int((under + up_to).sum()) / (2 * pairs) if (pairs := len(under) * len(controls)) else np.nan


def _places(scores: Floats, y: Bools, controls: Floats) -> tuple[Ints, Ints]:
    """For each case, how many of the sorted controls score under it, and how many no higher."""
    cases, slack = scores[y], SAME_SCORE * np.abs(scores).max(initial=0)
    return controls.searchsorted(cases - slack, "left"), controls.searchsorted(cases + slack, "right")


def row_aucs(scores: Floats, y: Bools) -> Floats:
    """The AUC of each of many rows of scores, for samples of both classes.

    The rank sums come from sorts of whole numbers that carry the class in their lowest bit, which is far faster than
    ranking. One sort puts the cases last among ties, and the other first. Between them, a tie counts a half.
    """
    # A float's bits order as it does, once those of a negative one are inverted. Adding 0.0 turns -0.0 into 0.0.
    bits = np.add(scores, 0.0, dtype=np.float64, order="C").view(np.int64)
    keys, places = (bits ^ ((bits >> 63) & np.iinfo(np.int64).max)) & ~1, np.arange(len(y))
    late, early = ((np.sort(keys + last, axis=1) & 1) @ places for last in (y, ~y))
    cases = int(y.sum())
    aucs: Floats = (late + places.sum() - early - cases * (cases - 1)) / (2 * cases * (len(y) - cases))
    return aucs


def mean_cohort_aucs(scores: Floats, y: Bools, cohorts: Ints) -> Floats:
    """For each row of scores, the mean AUC of the cohorts that have both classes, or 0.5 if none has."""
    mixed = (cohorts == k for k in np.intersect1d(cohorts[y], cohorts[~y]))
    aucs = [row_aucs(scores.compress(rows, axis=1), y[rows]) for rows in mixed]
    means: Floats = np.mean(aucs, axis=0) if aucs else np.full(len(scores), 0.5)
    return means
