"""Turns overconfident scores into probabilities, by how such scores fared on held-out samples."""

from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.kernels.arrays import Bools, Floats

EDGE = 1e-4
"""Scores nearer to 0 or 1 than this are no surer."""
NOISE_EVIDENCE = 8.0
"""The z² of the scores' correlation with the class that noise often reaches. It is far above 1, since leave-one-out
scores depend on each other, and the size was chosen by them."""


class Calibration(NamedTuple):
    """logit(probability) = intercept + slope × Φ⁻¹(score)"""

    intercept: float
    slope: float

    def apply(self, scores: Floats) -> Floats:
        probabilities: Floats = special.expit(self.intercept + self.slope * _normal(scores))
        return probabilities


def _normal(scores: Floats) -> Floats:
    return special.ndtri(np.clip(scores, EDGE, 1 - EDGE))


def calibrate(scores: Floats, y: Bools) -> Calibration:
    """Platt's method. Its slope is scaled by how sure it is that the scores know anything, and is never negative."""
    from scipy.optimize import brentq, minimize

    x, cases, controls = _normal(scores), int(y.sum()), int((~y).sum())
    # Platt's targets, which keep the slope finite where the scores separate the classes.
    targets = np.where(y, (cases + 1) / (cases + 2), 1 / (controls + 2))

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line[0] + line[1] * x
        errors = special.expit(logits) - targets
        return (np.logaddexp(0, logits) - targets * logits).sum(), np.array([errors.sum(), errors @ x])

    slope = 0.0
    if np.ptp(x) > 0:
        evidence = len(y) * np.corrcoef(x, y)[0, 1] ** 2
        # The likelihood ratio of a correlation with this z² is exp(z²/2).
        slope = max(minimize(loss, np.zeros(2), jac=True).x[1], 0) * special.expit((evidence - NOISE_EVIDENCE) / 2)
    reach = slope * np.abs(x).max() + 20
    intercept = brentq(lambda level: loss(np.array([level, slope]))[1][0], -reach, reach)
    return Calibration(float(intercept), float(slope))
