"""The slopes of each log-likelihood along every gene, written from the definitions."""

import numpy as np
from scipy.optimize import root
from scipy.special import expit, softmax


def _residuals(problem, predictors):
    """Samples × classes."""
    y, weights = problem.y[:, None], problem.weights[:, None] / problem.weights.sum()
    if problem.family == "gaussian":
        return weights * (y - predictors)
    if problem.family == "binomial":
        return weights * (y - expit(predictors))
    if problem.family == "multinomial":
        return weights * ((y == np.unique(y)) - softmax(predictors, axis=1))
    residuals = weights * problem.event[:, None]
    for i in np.flatnonzero(residuals[:, 0]):
        at_risk = (problem.y >= problem.y[i]) & (problem.strata == problem.strata[i]) & (problem.weights > 0)
        residuals[at_risk] -= weights[i] * softmax(predictors[at_risk] + np.log(weights[at_risk]))
    return residuals


def slopes(problem, coefficients):
    """Genes × classes, at these coefficients and the best intercepts."""
    X = problem.X - np.average(problem.X, axis=0, weights=problem.weights)
    predictors = X @ coefficients
    start = np.zeros(coefficients.shape[1])
    if problem.family != "cox":
        start = root(lambda b: _residuals(problem, predictors + b).sum(axis=0), start, method="lm", tol=1e-14).x
    return X.T @ _residuals(problem, predictors + start)
