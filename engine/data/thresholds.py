"""Sets the score above which a sample is called a case."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.engine.errors import InputError
from genesift.engine.options.groups import ThresholdOptions
from genesift.kernels.arrays import Bools, Floats, Ints

YOUDEN = "youden"
_SAME_SCORE = 1e-9
"""Scores closer than this share of their range differ by rounding alone, and no threshold may part them."""
FEW_SCORES = 20
"""A class with fewer would put the threshold anywhere in their gaps, so all scores are then smoothed."""
WEAK_DIFFERENCE = 1.0
"""In standard deviations. Below it, Youden's index is nearly flat, and its maximum falls where chance puts it."""
_LEAST_DIFFERENCE = 0.1
_STEPS = 15


def smoothed_scores(scores: Floats, cases: Bools, shift: float) -> tuple[Floats, Bools]:
    """Scores on which to set a threshold, and their classes.

    A few cohorts tell how far a platform shifts the scores, but not which way the next will. So each score is spread
    over a normal distribution of that size.
    """
    groups, labels = (cases, ~cases), np.repeat(cases, _STEPS)
    within = np.sqrt(np.mean([scores[rows].var() for rows in groups]))
    if (fewest := min(rows.sum() for rows in groups)) < FEW_SCORES:
        # Silverman's bandwidth.
        shift = max(shift, 0.9 * within * fewest**-0.2)
    (high, low), deviation = (scores[rows].mean() for rows in groups), np.hypot(within, shift)
    if high - low < WEAK_DIFFERENCE * deviation:
        # Two normal distributions of one width, which cross midway between the classes.
        half, smooth = max(high - low, _LEAST_DIFFERENCE * deviation) / 2, np.full(len(labels), (high + low) / 2)
        for rows, offset in ((labels, half), (~labels, -half)):
            smooth[rows] += offset + deviation * _normal_steps(rows.sum())
        return smooth, labels
    return ((scores[:, None] + shift * _normal_steps(_STEPS)).ravel(), labels) if shift else (scores, cases)


def _normal_steps(count: int) -> Floats:
    quantiles = special.ndtri((np.arange(count) + 0.5) / count)
    steps: Floats = quantiles / quantiles.std()
    return steps


class _Cuts(NamedTuple):
    """Every threshold that gives other calls, falling: from no sample called a case to all of them."""

    thresholds: Floats
    true_positives: Ints
    false_positives: Ints

    @property
    def sensitivity(self) -> Floats:
        shares: Floats = self.true_positives / self.true_positives[-1]
        return shares

    @property
    def specificity(self) -> Floats:
        shares: Floats = (self.false_positives[-1] - self.false_positives) / self.false_positives[-1]
        return shares


def _cuts(scores: Floats, y: Bools) -> _Cuts:
    order = np.argsort(-scores)
    falling, span = scores[order], float(np.ptp(scores))
    last = np.flatnonzero(falling[:-1] - falling[1:] > _SAME_SCORE * span)
    called = np.concatenate([[0], last + 1, [len(y)]])
    true_positives = np.append(0, np.cumsum(y[order], dtype=np.int64))[called]
    thresholds = [falling[:1], (falling[last] + falling[last + 1]) / 2, falling[-1:] - (span or 1)]
    return _Cuts(np.concatenate(thresholds), true_positives, called - true_positives)


def _youden(cuts: _Cuts) -> Floats:
    _, tp, fp = cuts
    youden: Floats = (tp * fp[-1] - fp * tp[-1]) / max(tp[-1] * fp[-1], 1)
    return youden


def _f_score(cuts: _Cuts) -> Floats:
    _, tp, fp = cuts
    f_score: Floats = 2 * tp / np.maximum(tp + fp + tp[-1], 1)
    return f_score


METRICS: dict[str, Callable[[_Cuts], Floats]] = {YOUDEN: _youden, "f-score": _f_score}


@dataclass(frozen=True)
class ThresholdRule(ThresholdOptions):
    """Among the thresholds that meet the minimums, it maximises ``threshold``.

    By default that is Youden's index, but with one minimum it is the other of sensitivity and specificity.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is None and len(self.minimums) != 1:
            object.__setattr__(self, "threshold", YOUDEN)

    def __str__(self) -> str:
        minimums = (f"min-{name} {float(least)!r}" for name, least in self.minimums.items())
        return ", ".join(filter(None, [self.threshold, *minimums]))

    @property
    def minimums(self) -> dict[str, float]:
        both = {"sensitivity": self.min_sensitivity, "specificity": self.min_specificity}
        return {name: least for name, least in both.items() if least is not None}

    def choose(self, scores: Floats, y: Bools) -> float:
        """The midpoint between two neighbouring scores that is best by the rule; of several, the middle one.

        Where none meets the minimums, the first of them is met alone, if need be by calling all samples alike.
        """
        cuts = _cuts(scores, y)
        allowed = self._allowed(cuts)
        if not allowed.any() and not self.minimums:
            return float(cuts.thresholds[0])
        if self.threshold and allowed.any():
            metrics = np.where(allowed, METRICS[self.threshold](cuts), -np.inf)
            best = np.flatnonzero(metrics == metrics.max())
            return float(cuts.thresholds[best[len(best) // 2]])
        name, least = next(iter(self.minimums.items()))
        met, other = _shares(cuts, name)
        return float(cuts.thresholds[np.lexsort((met, other, met >= least))[-1]])

    def check_reached(self, scores: Floats, y: Bools) -> None:
        cuts = _cuts(scores, y)
        if not self.minimums or self._allowed(cuts).any():
            return
        (name, least), *second = self.minimums.items()
        met, other = _shares(cuts, name)
        asked = " together with ".join(f"--min-{name} {least:g}" for name, least in self.minimums.items())
        if second:
            reach = f"At that sensitivity, the specificity is at most {_floor(other[met >= least].max())}"
        else:
            reach = f"Unless every sample gets the same call, the {name} is at most {_floor(met[other > 0].max())}"
        raise InputError(
            f"{asked} cannot be reached: the signature's scores on the training samples overlap too much. {reach}. "
            "Lower the target, or try another --size or --strategy."
        )

    def _allowed(self, cuts: _Cuts) -> Bools:
        allowed = np.ones(len(cuts.thresholds), bool)
        allowed[[0, -1]] = False
        for name, least in self.minimums.items():
            met, other = _shares(cuts, name)
            allowed &= (met >= least) & (other > 0)
        return allowed


def _shares(cuts: _Cuts, first: str) -> tuple[Floats, Floats]:
    return (cuts.sensitivity, cuts.specificity) if first == "sensitivity" else (cuts.specificity, cuts.sensitivity)


def _floor(share: float) -> str:
    """Rounded down, so that asking for it succeeds."""
    return f"{np.floor(share * 1000 + 1e-9) / 1000:g}"
