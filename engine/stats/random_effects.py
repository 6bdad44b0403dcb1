"""A random-effects meta-analysis of each gene's effect sizes.

The estimates are DerSimonian and Laird's. Their z-test takes τ² for known, and so gives too many false discoveries
where a few cohorts differ; Hartung and Knapp's t, on cohorts − 1 degrees of freedom, gives next to none of any kind.
So the distribution of τ² is estimated from all genes, and a gene's tail probability is averaged over its posterior τ².
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.kernels.arrays import Floats

TAUS = np.append(0, np.geomspace(0.05, 3.2, 13))
"""The standard deviations between cohorts on which the prior lies, in units of Hedges' g."""
PRIOR_GENES = 1
"""The weight of a flat prior on them, which keeps a table of few genes from ruling any out."""
EM_STEPS = 300


class RandomEffects(NamedTuple):
    """NaN for a gene that no cohort has an effect size for. With only one, ``tau_squared`` and ``i_squared`` are."""

    effect_size: Floats
    effect_size_se: Floats
    tau_squared: Floats
    i_squared: Floats
    """The share of the variance between the cohorts' estimates that is not sampling error."""
    p: Floats


class _WeightedMean(NamedTuple):
    mean: Floats
    precision: Floats
    q: Floats
    """Cochran's."""


def random_effects(effects: Floats, variances: Floats) -> RandomEffects:
    """Both are cohorts × genes, with NaN where a cohort has no estimate."""
    seen = ~np.isnan(effects + variances)
    some, pooled = seen.any(axis=0), np.full((len(RandomEffects._fields), seen.shape[1]), np.nan)
    effects, variances = np.where(seen, effects, 0)[:, some], np.where(seen, variances, np.inf)[:, some]
    pooled[:, some] = *dersimonian_laird(effects, variances), _moderated_p(effects, variances)
    return RandomEffects(*pooled)


def dersimonian_laird(effects: Floats, variances: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The mean, its standard error, τ² and I² of each column. An infinite variance stands for no estimate."""
    fixed, df = _weighted_mean(effects, variances), np.isfinite(variances).sum(axis=0) - 1
    excess = np.where(df > 0, np.maximum(fixed.q - df, 0), np.nan)
    tau_squared = excess / (fixed.precision - (variances**-2).sum(axis=0) / fixed.precision)
    mean, precision, _ = _weighted_mean(effects, variances + np.nan_to_num(tau_squared))
    return mean, precision**-0.5, tau_squared, excess / (excess + df)


def _weighted_mean(effects: Floats, variances: Floats) -> _WeightedMean:
    precision = (1 / variances).sum(axis=0)
    mean = (effects / variances).sum(axis=0) / precision
    return _WeightedMean(mean, precision, ((effects - mean) ** 2 / variances).sum(axis=0))


def _moderated_p(effects: Floats, variances: Floats) -> Floats:
    """Given τ², z is normal and independent of the cohorts' differences, which alone give the likelihood (REML)."""
    z, logs = np.empty((2, len(TAUS), effects.shape[1]))
    for k, tau in enumerate(TAUS):
        mean, precision, q = _weighted_mean(effects, variances + tau**2)
        z[k] = mean * np.sqrt(precision)
        logs[k] = -(np.log(variances + tau**2).sum(axis=0, where=np.isfinite(variances)) + np.log(precision) + q) / 2
    likelihoods, prior = np.exp(logs - logs.max(axis=0)), np.full(len(TAUS), 1 / len(TAUS))
    for _ in range(EM_STEPS):
        genes = prior * (likelihoods @ (1 / (prior @ likelihoods))) + PRIOR_GENES / len(TAUS)
        prior = genes / genes.sum()
    lower, upper = (prior @ (likelihoods * special.ndtr(side * z)) / (prior @ likelihoods) for side in (1, -1))
    return np.asarray(np.minimum(2 * np.minimum(lower, upper), 1), np.float64)
