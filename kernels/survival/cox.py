"""Many small stratified Cox models at once, by Newton's method with step halving."""

from typing import Any, NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.survival.partial_likelihood import Derivatives, RiskSets, Stratum, risk_sets

_MOST_STEPS = 30
_LONGEST_STEP = 4.0
"""In log hazard per standard deviation of a term."""
_SETTLED = 1e-6
"""A step this short is the last: Newton's method leaves an error of about its square."""
_JITTER = 1e-10
"""A ridge on the standardised terms that keeps the information invertible."""
_ROUNDING = 1e-12
_BLOCK_VALUES = 1 << 17
"""The values of one block of designs, few enough to stay in a core's cache."""


class CoxFits(NamedTuple):
    coefficients: Floats
    """Models × terms, in log hazard per unit. 0 for a term that is constant within the strata."""
    standard_errors: Floats
    """From the information, with the ridge. Infinite for a constant term."""
    log_likelihood: Floats
    """Without the penalty."""
    converged: Bools
    """False where the likelihood is monotone. The coefficients are then large but finite, and of the right sign."""


def fit_cox(
    designs: Floats, time: Floats, event: Bools, strata: Ints | None = None, ridge: float | Floats = 0.0
) -> CoxFits:
    """Fit each of ``designs``, models × samples × terms. A sample with a NaN is left out of that model.

    The penalty is ``ridge``/2 × the squared coefficients, in the terms' own units. It broadcasts to models × terms.
    """
    models, samples, terms = designs.shape
    sets, ridges = risk_sets(time, event, strata), np.broadcast_to(ridge, (models, terms))
    if not sets or not models:
        nothing = np.zeros((models, terms))
        return CoxFits(nothing, nothing + np.inf, np.zeros(models), np.ones(models, np.bool_))
    step = max(1, _BLOCK_VALUES // (samples * terms))
    blocks = [_fit_block(designs[at : at + step].mT, sets, ridges[at : at + step], np) for at in range(0, models, step)]
    return CoxFits(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def _standardised(x: DeviceArray, sets: list[RiskSets], xp: Any) -> tuple[list[Stratum], DeviceArray]:
    """The strata with each term centred within them and of unit variance, and its scale, which is 0 if constant."""
    centred, masks, size = [], [], 0.0
    for stratum in sets:
        values = xp.take(x, xp.asarray(stratum.samples), axis=-1)
        seen = ~xp.any(xp.isnan(values), axis=1, keepdims=True)
        values, mask = xp.where(seen, values, 0.0), xp.astype(seen, xp.float64)
        mean = xp.sum(values, axis=-1, keepdims=True) / xp.clip(xp.sum(mask, axis=-1, keepdims=True), 1.0, None)
        centred.append((values - mean) * mask)
        masks.append(mask[:, 0, :])
        size = size + xp.abs(mean[:, :, 0])
    count = xp.clip(sum(xp.sum(mask, axis=-1, keepdims=True) for mask in masks), 1.0, None)
    scale = xp.sqrt(sum(xp.vecdot(values, values) for values in centred) / count)
    scale = xp.where(scale > _ROUNDING * size, scale, 0.0)
    factor = 1 / xp.where(scale > 0, scale, np.inf)[:, :, None]
    return [Stratum(*each, xp) for each in zip(sets, (part * factor for part in centred), masks, strict=True)], scale


def _fit_block(x: DeviceArray, sets: list[RiskSets], ridge: DeviceArray, xp: Any) -> CoxFits:
    strata, scale = _standardised(x, sets, xp)
    unit = xp.where(scale > 0, scale, 1.0)
    ridge = ridge / unit**2
    diagonal = (ridge + _JITTER)[:, :, None] * xp.eye(x.shape[1])

    def derivatives(at: DeviceArray) -> Derivatives:
        return Derivatives(*map(sum, zip(*(stratum.derivatives(at) for stratum in strata), strict=True)))

    best, step = xp.zeros_like(scale), xp.zeros_like(scale)
    objective, log_likelihood, variances = (
        xp.full(scale.shape[0], -np.inf),
        xp.zeros(scale.shape[0]),
        xp.ones_like(scale),
    )
    for _ in range(_MOST_STEPS):
        trial = best + step
        found = derivatives(trial)
        penalised = found.log_likelihood - xp.sum(ridge * trial**2, axis=1) / 2
        better = penalised >= objective - _ROUNDING * xp.abs(penalised)
        covariance = xp.linalg.inv(found.information + diagonal)
        newton = xp.vecdot(covariance, (found.score - ridge * trial)[:, None, :])
        newton = newton / xp.clip(xp.max(xp.abs(newton), axis=1, keepdims=True) / _LONGEST_STEP, 1.0, None)
        best, step = xp.where(better[:, None], trial, best), xp.where(better[:, None], newton, step / 2)
        objective = xp.where(better, penalised, objective)
        log_likelihood = xp.where(better, found.log_likelihood, log_likelihood)
        variances = xp.where(better[:, None], xp.linalg.diagonal(covariance), variances)
        settled = better & (xp.max(xp.abs(step), axis=1) < _SETTLED)
        if xp.all(settled):
            break
    errors = xp.where((scale > 0) & (variances > 0), xp.sqrt(xp.abs(variances)) / unit, np.inf)
    return CoxFits((best + xp.where(settled[:, None], step, 0.0)) / unit, errors, log_likelihood, settled)
