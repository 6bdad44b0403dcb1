"""Slow, obvious versions of the baselines, on SciPy and scikit-learn. Genes are column numbers."""

from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy import stats
from sklearn.feature_selection import f_classif
from sklearn.metrics import roc_auc_score


def z_scores(study):
    X = np.vstack([stats.zscore(cohort.values) for cohort in study.cohorts])
    return X, study.y == 1, study.samples["cohort"].to_numpy()


def t_values(X, y):
    return stats.ttest_ind(X[y], X[~y]).statistic


def ttest(X, y, size):
    t = t_values(X, y)
    return sorted(range(len(t)), key=lambda gene: -abs(t[gene]))[:size]


def mrmr(X, y, size):
    f, r = f_classif(X, y)[0], np.abs(np.corrcoef(X.T)).clip(0.001)
    chosen = [int(f.argmax())]
    while len(chosen) < size:
        rest = [gene for gene in range(len(f)) if gene not in chosen]
        chosen.append(max(rest, key=lambda gene: f[gene] / r[gene, chosen].mean()))
    return chosen


def forward(X, y, cohorts, size):
    """The genes, and the AUC after each."""
    signed, chosen, reached = X * np.sign(t_values(X, y)), [], []

    def merit(gene):
        scores = signed[:, [*chosen, gene]].mean(axis=1).round(9)
        parts = [cohorts == name for name in np.unique(cohorts)]
        return round(sum(rows.mean() * roc_auc_score(y[rows], scores[rows]) for rows in parts), 12)

    while len(chosen) < size:
        best = max((gene for gene in range(X.shape[1]) if gene not in chosen), key=merit)
        reached.append(merit(best))
        chosen.append(best)
    return chosen, reached


def tsp(X, y, count):
    """Pairs of the gene that is higher in cases and the one that is lower."""

    def merit(pair):
        gap = (X[:, pair[0]] - X[:, pair[1]]).round(9)
        cases, controls = (Fraction(int(np.sign(gap[own]).sum()), int(own.sum())) for own in (y, ~y))
        return cases - controls, gap[y].mean() - gap[~y].mean()

    pairs, chosen = combinations(range(X.shape[1]), 2), []
    for pair in sorted(pairs, key=lambda pair: [-abs(figure) for figure in merit(pair)]):
        if not any(gene in taken for gene in pair for taken in chosen):
            chosen.append(pair if merit(pair) > (0, 0) else pair[::-1])
    return chosen[:count]


def lasso(X, y, penalty, start):
    """The intercept and the coefficients, by accelerated proximal gradient descent on all genes."""
    design = np.column_stack([np.ones(len(y)), X])
    rate, beta, ahead = 4 / np.linalg.norm(design, 2) ** 2, start, start
    for k in range(600):
        moved = ahead + rate * design.T @ (y - 1 / (1 + np.exp(-design @ ahead)))
        moved[1:] = np.sign(moved[1:]) * np.maximum(np.abs(moved[1:]) - rate * penalty, 0)
        beta, ahead = moved, moved + k / (k + 3) * (moved - beta)
    return beta
