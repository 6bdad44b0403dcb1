"""Ridge logistic regression for many panels at once. scikit-learn fits one at a time, which is too slow for a null."""

import numpy as np
from scipy.special import expit

from genesift.kernels.arrays import Bools, Floats, Ints

RIDGE = 0.25
"""The most that the mean loss can curve along one z-scored gene. A lone weak gene's coefficient is about halved."""
MAX_STEPS = 100
TOLERANCE = 1e-6
"""Of Newton's last step. The error that is left is about its square."""
_VALUES_AT_ONCE = 100_000
"""Few enough to stay in the cache through every step."""


def fit_logistic(X: Floats, y: Bools, panels: Ints) -> Floats:
    """A row for each panel of columns: the intercept, and then the coefficients.

    They minimise the mean log-loss plus ``RIDGE``/2 times the sum of the squared coefficients.
    """
    used, places = np.unique(panels, return_inverse=True)
    terms = np.vstack([np.ones(len(y)), X.T[used]])
    rows = np.column_stack([np.zeros(len(panels), np.int64), places.reshape(panels.shape) + 1])
    step = max(1, _VALUES_AT_ONCE // (rows.shape[1] * len(y)))
    return np.concatenate([_newton(terms[rows[k : k + step]], y) for k in range(0, len(rows), step)])


def _newton(designs: Floats, y: Bools) -> Floats:
    """``designs`` is panels × terms × samples."""
    penalty = RIDGE * len(y) * np.minimum(np.arange(designs.shape[1]), 1.0)
    beta, across, weighted = np.zeros(designs.shape[:2]), designs.mT.copy(), np.empty_like(designs)
    for _ in range(MAX_STEPS):
        p = expit(across @ beta[..., None])
        slope = designs @ (y[:, None] - p) - (penalty * beta)[..., None]
        curvature = np.multiply(designs, (p * (1 - p)).mT, out=weighted) @ across + np.diag(penalty)
        step = np.linalg.solve(curvature, slope)
        # A step that would move a logit by r > 1 can overshoot. Cut to 1 or to log(1 + r), it must lower the loss.
        reach = np.maximum(np.abs(across @ step).max(axis=1), 1.0)
        beta += step[..., 0] * (np.maximum(np.log1p(reach), 1.0) / reach)
        if np.abs(step).max() < TOLERANCE:
            break
    return beta
