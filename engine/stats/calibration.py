"""Turns scores into probabilities, by how such scores fared on held-out samples."""

from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.kernels.arrays import Bools, Floats, Ints

NOISE_EVIDENCE = 8.0
"""The z² of the scores' correlation with the class that noise often reaches. It is far above 1, since held-out scores
share their training samples, and so depend on each other."""
_TEMPERATURES = 0.05, 1.5
_MAX_STEPS, _TOLERANCE = 100, 1e-10


class Calibration(NamedTuple):
    """logit(probability) = intercept + slope × score, at the share of cases of the samples that it was fitted on."""

    intercept: float
    slope: float

    def apply(self, scores: Floats) -> Floats:
        probabilities: Floats = special.expit(self.intercept + self.slope * scores)
        return probabilities


def calibrate(scores: Floats, y: Bools, cohorts: Ints) -> Calibration:
    """Platt's method. Its slope is scaled by how sure it is that the scores know anything, and is never negative.

    Each cohort's own share of cases is an offset, so that no score gains from telling cohorts apart.
    """
    cases, controls, cohorts = int(y.sum()), int((~y).sum()), np.unique(cohorts, return_inverse=True)[1]
    # Platt's targets, which keep the slope finite where the scores separate the classes.
    targets, sizes = np.where(y, (cases + 1) / (cases + 2), 1 / (controls + 2)), np.bincount(cohorts)
    shares, means = ((np.bincount(cohorts, values) / sizes)[cohorts] for values in (targets, scores))
    offsets, errors, slope = special.logit(shares) - special.logit(targets.mean()), targets - shares, 0.0
    if (variances := (errors @ errors) * ((scores - means) @ (scores - means))) > 1e-24:
        evidence = len(y) * (errors @ scores) ** 2 / variances
        fitted = fit_logistic(np.column_stack([np.ones(len(y)), scores]), targets, offsets)[1]
        # The likelihood ratio of a correlation with this z² is exp(z²/2).
        slope = float(max(fitted, 0) * special.expit((evidence - NOISE_EVIDENCE) / 2))
    return Calibration(float(fit_logistic(np.ones((len(y), 1)), targets, offsets + slope * scores)[0]), slope)


def temperature(evidence: Floats, priors: Floats, y: Ints) -> float:
    """The t under which softmax(priors + t × evidence) gives the classes ``y`` the highest likelihood.

    Both are samples × classes, in log-odds. It is kept positive, so that no AUC changes.
    """
    steps = np.linspace(*_TEMPERATURES, 30)
    fits = [special.log_softmax(priors + t * evidence, axis=1)[np.arange(len(y)), y].sum() for t in steps]
    return float(steps[np.argmax(np.round(fits, 9))])


def fit_logistic(design: Floats, targets: Floats, offsets: Floats) -> Floats:
    """By Newton's method, with steps cut as in the lasso's refit. Importing a library's would double a small run."""
    beta = np.zeros(design.shape[1])
    for _ in range(_MAX_STEPS):
        p = special.expit(offsets + design @ beta)
        step = np.linalg.lstsq((design.T * (p * (1 - p) + 1e-12)) @ design, design.T @ (targets - p))[0]
        reach = max(float(np.abs(design @ step).max()), 1.0)
        beta += step * max(np.log1p(reach), 1.0) / reach
        if np.abs(step).max() < _TOLERANCE:
            break
    return beta
