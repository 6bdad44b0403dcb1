"""What the solver needs of each likelihood: its gradient in the linear predictors, and products with its Hessian.

Vectors are classes × samples. Only the multinomial likelihood has more than one class.
"""

import math
from typing import NamedTuple

from genesift.kernels.arrays import Floats
from genesift.kernels.lanes import inline, lane, routine, strided, sync

GAUSSIAN, LOGISTIC, MULTINOMIAL, COX = range(4)
EVENT, DEATHS, OPENS_STRATUM = range(3)
"""The rows of Cox's targets. Samples run by stratum and then by falling time, so a risk set is a stratum's start.

``DEATHS`` has the weight of all the events at one time, at the last of the samples with that time (Breslow's ties).
"""


class Likelihood(NamedTuple):
    """One task's samples. Those of weight 0 are left out."""

    family: int
    samples: int
    weights: Floats
    """They sum to 1."""
    targets: Floats
    fitted: Floats
    """Probabilities; or for Cox, each sample's share of the hazard of itself and those before it."""
    residuals: Floats
    """Weighted, so that a gene's product with them is the slope of the log-likelihood along it."""


@routine
def write_residuals(model: Likelihood, predictors: Floats) -> None:
    """Also writes ``fitted``."""
    weights, targets, fitted, classes = model.weights, model.targets, model.fitted, predictors.shape[0]
    if model.family == COX:
        sync()
        if lane() == 0:
            _martingale_residuals(model, predictors[0])
        sync()
        return
    for i in strided(model.samples):
        if model.family == GAUSSIAN:
            fitted[0, i] = predictors[0, i]
        elif model.family == LOGISTIC:
            fitted[0, i] = 1.0 / (1.0 + math.exp(min(-predictors[0, i], 700.0)))
        else:
            top, total = predictors[0, i], 0.0
            for k in range(classes):
                top = max(top, predictors[k, i])
            for k in range(classes):
                fitted[k, i] = math.exp(predictors[k, i] - top)
                total += fitted[k, i]
            for k in range(classes):
                fitted[k, i] /= total
        for k in range(classes):
            model.residuals[k, i] = weights[i] * (targets[k, i] - fitted[k, i])


@inline
def _martingale_residuals(model: Likelihood, predictors: Floats) -> None:
    """Only ratios of hazards are kept, so nothing overflows. A stratum's first share is 1, which restarts each sum."""
    shares, top, total = model.fitted[0], 0.0, 0.0
    for i in range(model.samples):
        if model.targets[OPENS_STRATUM, i] != 0.0:
            top, total = predictors[i], 0.0
        hazard, ratio = model.weights[i], math.exp(-abs(predictors[i] - top))
        if predictors[i] > top:
            top, total = predictors[i], total * ratio
        else:
            hazard *= ratio
        total += hazard
        shares[i] = hazard / total
    # The deaths that are expected among samples up to i: Σ over l ≥ i of deaths(l) × risk(i) / risk(l).
    expected = 0.0
    for i in range(model.samples - 1, -1, -1):
        expected += model.targets[DEATHS, i]
        model.residuals[0, i] = model.weights[i] * model.targets[EVENT, i] - shares[i] * expected
        expected *= 1.0 - shares[i]


@inline
def write_curvature(model: Likelihood, column: Floats, own: int, product: Floats) -> None:
    """The loss's Hessian times a change of class ``own``'s predictors by ``column``."""
    weights, fitted = model.weights, model.fitted
    if model.family == GAUSSIAN:
        for i in strided(model.samples):
            product[0, i] = weights[i] * column[i]
    elif model.family == COX:
        sync()
        if lane() == 0:
            _cox_curvature(model, column, product[0])
        sync()
    else:
        for k in range(product.shape[0]):
            same = 1.0 if k == own else 0.0
            for i in strided(model.samples):
                product[k, i] = weights[i] * column[i] * fitted[own, i] * (same - fitted[k, i])


@inline
def _cox_curvature(model: Likelihood, column: Floats, product: Floats) -> None:
    """Each death adds to those at risk their share of its hazard, times their distance from the risk set's mean."""
    shares, mean = model.fitted[0], 0.0
    for i in range(model.samples):
        mean += shares[i] * (column[i] - mean)
        product[i] = mean
    expected, means = 0.0, 0.0
    for i in range(model.samples - 1, -1, -1):
        expected += model.targets[DEATHS, i]
        means += model.targets[DEATHS, i] * product[i]
        product[i] = shares[i] * (expected * column[i] - means)
        expected, means = expected * (1.0 - shares[i]), means * (1.0 - shares[i])
