"""Spearman's correlation: Pearson's, of ranks that give tied values their mean. It is 0 for constant scores."""

import numpy as np

from genesift.kernels.arrays import Floats
from genesift.kernels.auc import SAME_SCORE


def _weighted_ranks(values: Floats, weights: Floats, slack: float) -> Floats:
    """For each row of weights, which sums to 1: the weight below each value, with ties at half, less a half."""
    order = np.argsort(values)
    below = np.zeros((len(weights), len(order) + 1))
    np.cumsum(weights[:, order], axis=1, out=below[:, 1:])
    under = np.searchsorted(values[order], values - slack, "left")
    up_to = np.searchsorted(values[order], values + slack, "right")
    ranks: Floats = (below[:, under] + below[:, up_to] - below[:, -1:]) / 2
    return ranks


def _quotient(products: Floats, squares: Floats) -> Floats:
    correlations: Floats = products / np.sqrt(np.where(squares > 0, squares, np.inf))
    return correlations.clip(-1, 1)


def weighted_spearman(scores: Floats, trait: Floats, weights: Floats) -> Floats:
    """``weights`` is replicates × samples. A whole-number weight counts as that many copies of the sample."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    first = _weighted_ranks(scores, weights, SAME_SCORE * np.abs(scores).max())
    second = _weighted_ranks(trait, weights, 0.0)
    pairs = (first, second), (first, first), (second, second)
    products, *squares = (np.einsum("ij,ij,ij->i", weights, *pair) for pair in pairs)
    return _quotient(products, squares[0] * squares[1])


def row_ranks(values: Floats, slack: Floats | float = 0.0) -> Floats:
    """The ranks within each row, less their mean. Neighbours no further apart than ``slack`` are tied."""
    order, count = np.argsort(values, axis=1), values.shape[1]
    steps, ends = np.diff(np.take_along_axis(values, order, axis=1)) > slack, np.ones((len(values), 1), bool)
    first = np.maximum.accumulate(np.where(np.hstack([ends, steps]), np.arange(count), 0), axis=1)
    last = np.minimum.accumulate(np.where(np.hstack([steps, ends]), np.arange(count), count)[:, ::-1], axis=1)[:, ::-1]
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, (first + last + 1 - count) / 2, axis=1)
    return ranks


def row_spearmans(scores: Floats, trait: Floats) -> Floats:
    """For each of many rows of scores."""
    ranks = row_ranks(scores, SAME_SCORE * np.abs(scores).max(axis=1, keepdims=True))
    (of_trait,) = row_ranks(trait[None])
    return _quotient(ranks @ of_trait, (ranks**2).sum(axis=1) * (of_trait @ of_trait))
