"""Ridge fits of many small panels at once, under each likelihood of the lasso. It is NumPy alone.

Conjugate gradients are preconditioned by the Hessian of the model without genes, which a strong ridge keeps near the
true one. So a step costs two products with the panel's values, for any likelihood and number of classes.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.devices.selection import host_of
from genesift.kernels.lasso.likelihoods import COX, DEATHS, EVENT, GAUSSIAN, LOGISTIC, MULTINOMIAL, OPENS_STRATUM
from genesift.kernels.lasso.responses import Response, Tasks, lay_out

MAX_STEPS = 1000
TOLERANCE = 1e-8
"""Of the last step in any coefficient."""
_VALUES_AT_ONCE = 300_000
"""Few enough to stay in the cache through every step."""
_LEAST_LOG_HAZARD = -300.0
"""Beside the highest. It keeps a risk set's sum, and its square, from underflowing."""

_Local: TypeAlias = tuple[Floats, Callable[[Floats], Floats]]
"""The residuals, panels × classes × samples; and each panel's curvature along a change of its predictors."""


class RidgeFits(NamedTuple):
    intercepts: Floats
    """Panels × classes. With several classes they are net of the classes' shares, as if those were equal."""
    coefficients: Floats
    """Panels × classes × genes."""


def ridge_strength(response: Response) -> float:
    """The mean loss's curvature along a z-scored gene, at equal class shares. It about halves a weak coefficient."""
    if response.family == COX:
        return float(response.values[0, EVENT].mean()) or 1.0
    return {GAUSSIAN: 1.0, LOGISTIC: 0.25, MULTINOMIAL: 1 / response.classes}[response.family]


def fit_ridge(X: Floats, response: Response, panels: Ints, device: Device | None = None) -> RidgeFits:
    """For each row of columns, minimise the mean loss plus ``ridge_strength``/2 times the squared coefficients.

    With a ``device``, the panels are shared among the threads of its host.
    """
    task = Tasks._make(part[0] for part in lay_out(response.family, response.values, np.ones((1, len(X)))))
    used, indices = np.unique(panels, return_inverse=True)
    profiles = X.T[used].take(task.orders, axis=1)
    means, rows = profiles.mean(axis=1), indices.reshape(panels.shape)
    terms = np.vstack([np.ones(len(X)), profiles - means[:, None]])
    with_intercept = np.column_stack([np.zeros(len(rows), np.int64), rows + 1])
    step = max(1, _VALUES_AT_ONCE // (with_intercept.shape[1] * len(X)))
    largest = float(np.abs(terms).max())

    def block(first: int) -> Floats:
        return _minimise(terms[with_intercept[first : first + step]], response, task, largest)

    firsts = range(0, len(rows), step)
    beta = np.concatenate(host_of(device).each(block, firsts) if device and firsts[1:] else list(map(block, firsts)))
    intercepts = beta[..., 0] - np.vecdot(beta[..., 1:], means[rows][:, None])
    if response.family == GAUSSIAN:
        intercepts += response.values.mean()
    return RidgeFits(intercepts - (task.intercepts if response.family == MULTINOMIAL else 0), beta[..., 1:])


def _minimise(designs: Floats, response: Response, task: Tasks, largest: float) -> Floats:
    """Panels × classes × terms, from ``designs`` of panels × terms × samples, in which no value exceeds ``largest``."""
    panels, terms, samples = designs.shape
    ridge = ridge_strength(response) * samples * np.minimum(np.arange(terms), 1.0)
    inverse = np.linalg.inv(_null_curvature(response) * (designs @ designs.mT) + np.diag(ridge))
    beta = np.zeros((panels, response.classes, terms))
    beta[..., 0] = task.intercepts
    predictors, direction, previous, norm = beta @ designs, np.zeros_like(beta), np.zeros_like(beta), np.ones(panels)
    going = np.ones(panels, np.bool_)
    for _ in range(MAX_STEPS):
        residuals, curvature = _LOCAL_MODELS[response.family](predictors, task.targets)
        slopes = residuals @ designs.mT - ridge * beta
        guess = slopes @ inverse
        # Polak and Ribière's rule, which restarts itself where the loss is far from quadratic.
        memory = np.maximum(_ratio(_inner(guess, slopes - previous), norm), 0)
        direction, previous, norm = guess + memory * direction, slopes, _inner(guess, slopes)
        change = direction @ designs
        length = _ratio(going * _inner(slopes, direction), curvature(change) + _inner(direction, ridge * direction))
        if response.family != GAUSSIAN and largest * np.abs(length * direction).sum(axis=2).max() > 1:
            # A step that moves a predictor by r > 1 can overshoot. Cut to 1 or to log(1 + r), it lowers the loss.
            reach = np.maximum(np.abs(length) * np.abs(change).max(axis=(1, 2), keepdims=True), 1.0)
            length *= np.maximum(np.log1p(reach), 1.0) / reach
        beta += length * direction
        # A panel stops where it would alone, so that its batch changes nothing.
        going &= np.abs(guess).max(axis=(1, 2)) >= TOLERANCE
        if not going.any():
            break
        change *= length
        predictors += change
    return beta


def _inner(a: Floats, b: Floats) -> Floats:
    products: Floats = np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))
    return products


def _ratio(above: Floats, below: Floats) -> Floats:
    """Shaped to multiply each panel by, and 0 for a panel that has nowhere to go."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 1e-20)[:, None, None]


def _null_curvature(response: Response) -> float:
    shares = response.values[0].mean(axis=1)
    if response.family in (LOGISTIC, MULTINOMIAL):
        return float(shares @ (1 - shares)) / max(len(shares) - 1, 1) or 1.0
    return ridge_strength(response)


def _least_squares(predictors: Floats, targets: Floats) -> _Local:
    return targets - predictors, lambda change: _inner(change, change)


def _logistic(predictors: Floats, targets: Floats) -> _Local:
    p = 1 / (1 + np.exp(np.minimum(-predictors, 700.0)))
    return targets - p, lambda change: _inner(change * p, change * (1 - p))


def _multinomial(predictors: Floats, targets: Floats) -> _Local:
    p = predictors - predictors.max(axis=1, keepdims=True)
    np.exp(p, out=p)
    p *= 1 / p.sum(axis=1, keepdims=True)

    def curvature(change: Floats) -> Floats:
        means = (weighted := p * change).sum(axis=1)
        return _inner(weighted, change) - _inner(means, means)

    return targets - p, curvature


def _cox(predictors: Floats, targets: Floats) -> _Local:
    samples = targets.shape[1]
    strata = [slice(*ends) for ends in pairwise([*np.flatnonzero(targets[OPENS_STRATUM]), samples])]

    def running_sums(values: Floats, direction: int = 1) -> Floats:
        for own in strata:
            part = values[..., own][..., ::direction]
            np.add.accumulate(part, axis=-1, out=part)
        return values

    hazards = np.exp(np.maximum(predictors - predictors.max(axis=2, keepdims=True), _LEAST_LOG_HAZARD))
    at_risk = running_sums(hazards.copy())
    increments = samples * targets[DEATHS] / at_risk
    expected = hazards * running_sums(increments.copy(), -1)

    def curvature(change: Floats) -> Floats:
        sums = running_sums(hazards * change)
        return _inner(expected * change, change) - _inner(sums * increments, sums / at_risk)

    return targets[EVENT] - expected, curvature


_LOCAL_MODELS = {GAUSSIAN: _least_squares, LOGISTIC: _logistic, MULTINOMIAL: _multinomial, COX: _cox}
