"""Greedy forward search for the signed mean of highest AUC."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from genesift.engine.errors import check_count
from genesift.engine.strategies.baselines.ttest import class_correlations
from genesift.engine.strategies.ranking import DECIMALS, Ranking, TrainingSet, best_first, directions
from genesift.kernels.arrays import Bools, Floats

MAX_CANDIDATES = 100_000
MIN_GAIN = 1e-12
"""A smaller rise in the AUC is a rounding error."""


@dataclass(frozen=True)
class Forward(Ranking):
    candidates: int = 1000
    """How many of the genes of largest |t| are tried at each step."""

    name = "forward"
    description = "the genes that in turn raised the AUC of a signed mean most"
    default_size = None

    def __post_init__(self) -> None:
        check_count("candidates", self.candidates, 1, MAX_CANDIDATES)

    def rank(self, training: TrainingSet) -> Iterator[int]:
        y, cohorts = training.y, training.cohorts
        columns = np.sort(best_first(np.abs(class_correlations(training.X, y)))[: self.candidates])
        X = training.X[:, columns]
        signed = np.ascontiguousarray((X * directions(X, y)).T)
        total, reached, taken = np.zeros(len(y)), -np.inf, np.zeros(len(columns), bool)
        judged = [rows for k in np.unique(cohorts) if np.ptp(y[rows := cohorts == k].astype(int))]
        while True:
            aucs = np.where(taken, -np.inf, weighted_aucs(total + signed, y, judged))
            if aucs.max() <= reached + MIN_GAIN:
                return
            best = int(np.argmax(aucs >= aucs.max() - MIN_GAIN))
            yield int(columns[best])
            total, reached, taken[best] = total + signed[best], aucs[best], True


def weighted_aucs(scores: Floats, y: Bools, cohorts: list[Bools]) -> Floats:
    """For each row of scores, the mean of the cohorts' AUCs, weighted by their numbers of samples."""
    total = np.zeros(len(scores))
    for rows in cohorts:
        total += rows.sum() * _aucs(scores.compress(rows, axis=1), y[rows])
    return total / max(sum(int(rows.sum()) for rows in cohorts), 1)


def _aucs(scores: Floats, y: Bools) -> Floats:
    """Rank sums from sorts of whole numbers that carry the class in their lowest bit, which is far faster than ranking.

    One sort puts the cases last among ties, and the other first. Between them, a tie counts a half.
    """
    keys, places = 2 * np.rint(scores * 10**DECIMALS).astype(np.int64), np.arange(len(y))
    late, early = ((np.sort(keys + last, axis=1) & 1) @ places for last in (y, ~y))
    cases = int(y.sum())
    aucs: Floats = (late + places.sum() - early - cases * (cases - 1)) / (2 * cases * (len(y) - cases))
    return aucs
