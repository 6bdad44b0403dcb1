"""``sift``'s ranking for a target of one column, gene by gene, as docs/sift.md states it."""

import numpy as np
from scipy import stats


def _within(values, cohorts):
    return values - np.array([values[cohorts == k].mean() for k in cohorts])


def scores_and_weights(X, y, cohorts, partners=300):
    """Every cohort must measure every gene."""
    n, target = len(y), stats.zscore(_within(y * 1.0, cohorts))
    effects, weights, residuals = [], [], []
    for gene in X.T:
        values, ranks = _within(gene, cohorts), np.empty(n)
        for k in set(cohorts):
            ranks[cohorts == k] = stats.zscore(stats.rankdata(gene[cohorts == k]))
        r = (np.corrcoef(values, target)[0, 1] + np.corrcoef(ranks, target)[0, 1]) / 2
        weights.append(r * np.sqrt(values.std()))
        effects.append(weights[-1] / np.sqrt(1 - r * r))
        residuals.append(ranks - np.polyval(np.polyfit(target, ranks, 1), target))
    strongest, correlations, scores = np.argsort(-np.abs(effects))[:partners], np.corrcoef(residuals), []
    for g, effect in enumerate(effects):
        agreement = [0 if h == g else correlations[g, h] * np.sign(effect * effects[h]) for h in strongest]
        scores.append(abs(effect) + 2 * np.mean(sorted(agreement)[-5:]) / np.sqrt(n))
    return np.array(scores), np.array(weights)
