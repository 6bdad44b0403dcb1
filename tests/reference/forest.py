"""A random forest, one node at a time: every cut of every gene that is tried, in exact fractions."""

import math
from fractions import Fraction

import numpy as np

from genesift.kernels.draws import draw, draw_pair_below, scaled_below, task_key
from genesift.kernels.forest.bags import MAX_BAG_ATTEMPTS
from genesift.kernels.forest.splitting import MAX_ROOT_ATTEMPTS
from genesift.kernels.forest.trial import COIN


def bag(y, key, size=None):
    """How often each sample is drawn."""
    n = len(y)
    size = min(size or n, n)
    for attempt in range(MAX_BAG_ATTEMPTS):
        drawn = np.column_stack(draw_pair_below(key, attempt * n + np.arange(n), n)).ravel()[:size]
        weights = np.bincount(drawn.astype(int), minlength=n)
        if 0 < weights @ y < size:
            break
    return weights


def impurity(weights, y):
    total, cases = int(weights.sum()), int(weights @ y)
    return Fraction(2 * cases * (total - cases), total)


def tree(X, y, weights, key, name=0, before=0):
    """A leaf's class, or (gene, threshold, left, right). ``before`` counts the samples in leaves to the left."""
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    if y.min() == y.max():
        return int(y[0])

    def luck(number):
        return draw(key, ((name + (1 << 20)) << 12) + number)

    genes, cuts, tried = X.shape[1], [], []
    for number, last in enumerate(range(genes - math.isqrt(genes), genes)):
        gene = int(scaled_below(luck(number), last + 1))
        tried.append(last if gene in tried else gene)
        values = np.unique(X[:, tried[-1]])
        for low, high in zip(values[:-1], values[1:], strict=True):  # noqa: RUF007
            left = X[:, tried[-1]] <= low
            after = impurity(weights[left], y[left]) + impurity(weights[~left], y[~left])
            tie = int(weights[left].sum()) ^ (int(luck(number)) & 0xFFFF)
            cuts.append((after, -tie, number, (low + high) / 2 if (low + high) / 2 < high else low))
    if not cuts:
        if -MAX_ROOT_ATTEMPTS < name - 1 < 0:
            return tree(X, y, weights, key, name - 1)
        lead = 2 * (weights @ y) - weights.sum()
        return int(lead > 0 if lead else int(luck(COIN)) & 1)
    *_, number, threshold = min(cuts)
    left = X[:, tried[number]] <= threshold
    cut = before + int(left.sum())
    sides = tree(X, y, weights * left, key, 2 * cut, before), tree(X, y, weights * ~left, key, 2 * cut + 1, cut)
    return tried[number], float(threshold), *sides


def forest(X, y, trees, key, fold, bag_size=None):
    with np.errstate(over="ignore"):
        keys = [draw(draw(np.uint64(key), fold), number) for number in range(trees)]
        return [tree(X, y, bag(y, own, bag_size), own) for own in keys]


def vote(node, x):
    while isinstance(node, tuple):
        node = node[2] if x[node[0]] <= node[1] else node[3]
    return node


def forest_cv(X, y, folds, trees, seed=0, repeat=0):
    votes = np.empty(len(y))
    for fold in np.unique(folds):
        held = folds == fold
        grown = forest(X[~held], y[~held], trees, task_key(seed, repeat), int(fold))
        votes[held] = [np.mean([vote(root, x) for root in grown]) for x in X[held]]
    return votes
