"""Sets the score above which a sample is called a case."""

from collections.abc import Callable

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints

_SAME_SCORE = 1e-9
"""Scores closer than this share of their range differ by rounding alone, and no threshold may part them."""


def _youden(true_positives: Ints, false_positives: Ints, cases: int, controls: int) -> Floats:
    return (true_positives * controls - false_positives * cases) / (cases * controls)


def _f_score(true_positives: Ints, false_positives: Ints, cases: int, controls: int) -> Floats:
    return 2 * true_positives / (true_positives + false_positives + cases)


THRESHOLD_RULES: dict[str, Callable[[Ints, Ints, int, int], Floats]] = {"youden": _youden, "f-score": _f_score}


def choose_threshold(scores: Floats, y: Bools, rule: str) -> float:
    """The midpoint between two neighbouring scores that is best by the rule; of several, the middle one."""
    order = np.argsort(-scores)
    falling, span = scores[order], float(np.ptp(scores))
    cuts = np.flatnonzero(falling[:-1] - falling[1:] > _SAME_SCORE * span)
    if not cuts.size:
        return float(falling[0])
    true_positives = np.cumsum(y[order], dtype=np.int64)[cuts]
    merit = THRESHOLD_RULES[rule](true_positives, cuts + 1 - true_positives, int(y.sum()), int((~y).sum()))
    best = cuts[merit == merit.max()]
    cut = best[len(best) // 2]
    return float(falling[cut] + falling[cut + 1]) / 2
