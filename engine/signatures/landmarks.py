"""Genes that do not differ by class. If they have moved, the platform has, and not the patients."""

from typing import NamedTuple

import numpy as np

from genesift.engine.signatures.scaling import MIN_COHORT_SAMPLES, observed_mean
from genesift.engine.studies.study import CASE, CONTROL, Cohort
from genesift.kernels.arrays import Bools, Floats

MAX_LANDMARKS, MIN_LANDMARKS = 200, 20
LANDMARK_EFFECT = 0.3
"""A landmark's class means differ by less than this many standard deviations."""
DRIFT_ALLOWED, DRIFT_ERRORS = 0.15, 2.0
"""Landmarks may move this many standard deviations, and this many standard errors more."""
DISCORD_ALLOWED, DISCORD_ERRORS = 1.5, 2.0
"""A sample's discord may be this many times the training's, and this many standard errors more if it has gaps."""


class Landmarks(NamedTuple):
    genes: tuple[str, ...]
    means: Floats
    deviations: Floats
    discord: float
    """The 95th percentile of the training samples' discord, or 0 if there was too little to tell."""

    def drift(self, values: Floats, training_samples: int) -> float | None:
        """How many standard deviations a batch's typical landmark has moved, if that is more than sampling explains."""
        moves = np.abs(observed_mean(values) - self.means) / self.deviations
        moves = moves[~np.isnan(moves)]
        if len(moves) < MIN_LANDMARKS:
            return None
        typical = float(np.median(moves))
        allowed = DRIFT_ALLOWED + DRIFT_ERRORS * np.sqrt(1 / len(values) + 1 / training_samples)
        return typical if typical > allowed else None

    def can_judge(self, values: Floats) -> Bools:
        """Which samples have enough landmarks for ``strays``."""
        enough: Bools = ((~np.isnan(values)).sum(axis=1) >= MIN_LANDMARKS) & (self.discord > 0)
        return enough

    def strays(self, values: Floats) -> Bools:
        """Which samples, each judged alone, follow the training means much less than the training samples do."""
        strays = np.zeros(len(values), bool)
        for k in np.flatnonzero(self.can_judge(values)):
            seen = ~np.isnan(values[k])
            # log(1 − r) over m of M genes has a standard error of about 2 √(1/m − 1/M).
            error = 2 * np.sqrt(1 / seen.sum() - 1 / len(seen))
            allowed = self.discord * DISCORD_ALLOWED * np.exp(DISCORD_ERRORS * error)
            strays[k] = _discord(values[k, seen], self.means[seen]) > allowed
        return strays


def _discord(sample: Floats, means: Floats) -> float:
    """1 − r, across genes. Each platform has its own bright and dim genes, and even an odd patient keeps to them."""
    sample, means = sample - sample.mean(), means - means.mean()
    lengths = np.linalg.norm(sample) * np.linalg.norm(means)
    return float(1 - sample @ means / lengths) if lengths > 0 else 1.0


def choose_landmarks(cohort: Cohort) -> Landmarks:
    values, y = cohort.values, cohort.y
    deviations = values.std(axis=0)
    difference = values[y == CASE].mean(axis=0) - values[y == CONTROL].mean(axis=0)
    # A gene with gaps has NaN here, and fails the comparison.
    steady = np.flatnonzero((np.abs(difference) < LANDMARK_EFFECT * deviations) & (np.ptp(values, axis=0) > 0))
    # Quiet genes follow a sample's quality, and would raise false alarms. So the liveliest third is drawn from.
    lively = steady[np.argsort(-deviations[steady], kind="stable")[: max(len(steady) // 3, MAX_LANDMARKS)]]
    chosen = np.sort(lively[np.linspace(0, len(lively) - 1, min(len(lively), MAX_LANDMARKS)).astype(int)])
    own = values[:, chosen]
    return Landmarks(tuple(cohort.genes[chosen]), own.mean(axis=0), deviations[chosen], _usual_discord(own))


def _usual_discord(values: Floats) -> float:
    """Each training sample is compared with the others alone, as a new one will be."""
    if len(values) < MIN_COHORT_SAMPLES or values.shape[1] < MIN_LANDMARKS:
        return 0.0
    total = values.sum(axis=0)
    return max(float(np.quantile([_discord(sample, total - sample) for sample in values], 0.95)), 0.0)
