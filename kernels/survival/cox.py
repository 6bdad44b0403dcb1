"""Many small stratified Cox models at once, by Newton's method with step halving.

The sums over samples are array code for any device. The steps, a few numbers for each model, are taken on the host.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.survival.partial_likelihood import Arrays, RiskSets, Stratum, risk_sets

_MOST_STEPS = 40
_LONGEST_STEP = 4.0
"""In log hazard per standard deviation of a term."""
_SETTLED = 1e-8
"""The last step's squared length in standard errors. Newton's method leaves an error of about that many."""
_JITTER = 1e-10
"""Added to the information on the standardised terms, to keep it invertible."""
_LARGEST_VARIANCE = 1e4
"""Of a standardised term's coefficient. Beyond it, the likelihood is flat in that direction."""
_ROUNDING = 1e-12
_CACHED_VALUES = 1 << 17
"""Of one array in a block of models: few enough for the cache, but enough that threads seldom wait for the GIL."""


class CoxFits(NamedTuple):
    coefficients: Floats
    """Models × terms, in log hazard per unit. 0 for a term that is constant within the strata."""
    standard_errors: Floats
    """From the information, with the ridge. Infinite for a constant term."""
    log_likelihood: Floats
    """Without the penalty."""
    estimable: Bools
    """Models × terms. False for a term that is constant, that restates others, or in which the likelihood is
    monotone. The last has a large but finite coefficient of the right sign.
    """


class Part(NamedTuple):
    """One stratum's part of a block of designs."""

    sets: RiskSets
    terms: Ints
    values: DeviceArray
    """Those terms × ``sets.samples`` × models."""


class _Host:
    xp: Any = np

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    get = put


def fit_cox(
    designs: Floats, time: Floats, event: Bools, strata: Ints | None = None, ridge: float | Floats = 0.0
) -> CoxFits:
    """Fit each of ``designs``, models × samples × terms. A sample with a NaN is left out of that model.

    The penalty is ``ridge``/2 × the squared coefficients, in the terms' own units. It broadcasts to models × terms.
    """
    (models, _, terms), host = designs.shape, _Host()
    sets, ridges = risk_sets(time, event, strata, host), np.broadcast_to(ridge, (models, terms))
    if not sets or not models:
        nothing = np.zeros((models, terms))
        return CoxFits(nothing, nothing + np.inf, np.zeros(models), nothing > 0)
    step, blocks = models_at_once(terms * max(len(one.samples) for one in sets)), []
    for block in (slice(first, first + step) for first in range(0, models, step)):
        parts = [Part(one, np.arange(terms), np.ascontiguousarray(designs[block, one.samples].T)) for one in sets]
        blocks.append(maximised(*standardised(parts, terms, host), host, ridge=ridges[block]))
    return CoxFits(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def models_at_once(values: int) -> int:
    """For a CPU, if each adds this many values to the largest array."""
    return max(8, _CACHED_VALUES // max(values, 1))


def standardised(parts: list[Part], terms: int, arrays: Arrays) -> tuple[list[Stratum], Floats]:
    """The strata, with each term centred and of unit variance within them.

    The terms' former standard deviations, models × terms, are 0 for a constant one.
    """
    xp, centred = arrays.xp, []
    samples, between, within = np.zeros((3, terms, parts[0].values.shape[-1]))
    for sets, own, values in parts:
        seen = sets.present & ~xp.any(xp.isnan(values), axis=0)
        filled, mask = xp.where(seen, values, 0.0), xp.astype(seen, xp.float64)
        count = xp.sum(mask, axis=0)
        mean = xp.sum(filled, axis=1) / xp.clip(count, 1.0, None)
        deviations = (filled - mean[:, None, :]) * mask
        centred.append((sets, own, deviations, mask))
        samples[own] += arrays.get(count)
        between[own] += arrays.get(count * mean**2)
        within[own] += arrays.get(xp.sum(deviations * deviations, axis=1))
    scale = np.sqrt(np.where(within > _ROUNDING**2 * between, within, 0) / np.maximum(samples, 1))
    factors = 1 / np.where(scale > 0, scale, np.inf)[:, None, :]
    return [Stratum.of(sets, own, x * arrays.put(factors[own]), mask, xp) for sets, own, x, mask in centred], scale.T


def maximised(
    strata: list[Stratum],
    scale: Floats,
    arrays: Arrays,
    *,
    ridge: float | Floats = 0.0,
    start: float | Floats = 0.0,
    tolerance: float = _SETTLED,
) -> CoxFits:
    """Takes what ``standardised`` gives. ``ridge`` and ``start`` are in the terms' own units."""
    models, unit = len(scale), np.where(scale > 0, scale, 1)
    ridges, best, steps = ridge / unit**2, start * scale, np.zeros(scale.shape)
    objective, lengths, variances = np.full(models, -np.inf), np.full(models, np.inf), np.full(scale.shape, np.inf)
    active, settled = np.arange(models), np.zeros(models, np.bool_)
    for _ in range(_MOST_STEPS):
        trial, own = best[active] + steps[active], ridges[active]
        likelihood, score, information = _derivatives(strata, trial, arrays)
        likelihood, score = likelihood - (own * trial**2).sum(axis=1) / 2, score - own * trial
        covariance = inverse(information, own)
        newton = np.vecdot(covariance, score[:, None, :])
        better = ~settled[active] & (likelihood >= objective[active] - _ROUNDING * (1 + np.abs(likelihood)))
        moved = active[better]
        steps[~settled] /= 2
        best[moved], objective[moved] = trial[better], likelihood[better]
        variances[moved] = np.linalg.diagonal(covariance)[better]
        steps[moved] = shortened(newton[better], _LONGEST_STEP)
        lengths[moved] = np.abs(np.vecdot(newton, score))[better]
        settled = lengths < tolerance
        if not len(going := np.flatnonzero(~settled[active])):
            break
        if 2 * len(going) <= len(active):
            active, strata = active[going], [stratum.take(arrays.put(going)) for stratum in strata]
    estimable = settled[:, None] & (scale > 0) & (variances > 0) & (variances < _LARGEST_VARIANCE)
    # The last step is taken unchecked, and gains half its squared length.
    best += np.where(estimable, steps, 0)
    objective += np.where(settled, lengths / 2, 0)
    errors = np.sqrt(np.where((scale > 0) & (variances > 0), variances, np.inf))
    return CoxFits(best / unit, errors / unit, objective + (ridges * best**2).sum(axis=1) / 2, estimable)


def inverse(information: Floats, ridge: float | Floats = 0.0) -> Floats:
    diagonal = np.add(ridge, _JITTER)[..., None] * np.eye(information.shape[1])
    return np.asarray(np.linalg.inv(information + diagonal), np.float64)


def shortened(steps: Floats, longest: float) -> Floats:
    """Each row, scaled down until no term moves further than this."""
    return np.asarray(steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True, initial=0) / longest, 1))


def _derivatives(strata: list[Stratum], coefficients: Floats, arrays: Arrays) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood, the score and the information, on the host."""
    each = [stratum.derivatives(arrays.put(coefficients.T[stratum.terms])) for stratum in strata]
    score, information = summed(strata, [found[1:] for found in each], coefficients.shape[1], arrays)
    return np.sum([arrays.get(found.log_likelihood) for found in each], axis=0), score, information


def summed(
    strata: list[Stratum], each: list[tuple[DeviceArray, DeviceArray]], terms: int, arrays: Arrays
) -> tuple[Floats, Floats]:
    """Each stratum's score and information, added up on the host with the models first."""
    models = strata[0].seen.shape[1]
    score, lower = np.zeros((terms, models)), np.zeros((terms, terms, models))
    for stratum, (own_score, own_information) in zip(strata, each, strict=True):
        score[stratum.terms] += arrays.get(own_score)
        lower[np.ix_(stratum.terms, stratum.terms)] += arrays.get(own_information)
    return score.T, lower.T + np.triu(lower.T, 1).mT
