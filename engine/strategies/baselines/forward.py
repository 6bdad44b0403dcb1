"""Greedy forward search for the signed mean of highest AUC."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

import numpy as np

from genesift.engine.errors import check_count
from genesift.engine.strategies.base import Findings
from genesift.engine.strategies.merits import DECIMALS, best_first, class_correlations, directions
from genesift.engine.strategies.ranking import Ranking, TrainingSet
from genesift.engine.studies.study import Study
from genesift.engine.validation.auc import row_aucs
from genesift.kernels.arrays import Bools, Floats

MAX_CANDIDATES = 100_000
MIN_GAIN = 1e-12
"""A smaller rise in the AUC is a rounding error."""


@dataclass(frozen=True)
class Forward(Ranking):
    candidates: int = 100
    """How many of the genes of largest |t| are tried at each step."""

    name = "forward"
    description = "the genes that in turn gave a signed mean the highest AUC"
    keeps_required = True

    def __post_init__(self) -> None:
        check_count("candidates", self.candidates, 1, MAX_CANDIDATES)

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        return [
            f"From the {self.candidates:,} genes of largest |t|, a forward search added in turn the one that gave the "
            "signed mean the highest AUC, taken within cohorts and weighted by their sizes."
        ]

    def rank(self, training: TrainingSet) -> Iterator[int]:
        return (column for column, _ in self._steps(training))

    def default_size(self, training: TrainingSet) -> int:
        """Left to itself, the search stops when no gene raises the AUC."""
        least = max(len(training.required), 1)
        aucs = (auc for _, auc in islice(self._steps(training), least - 1, None))
        return least + sum(takewhile(bool, (after > before + MIN_GAIN for before, after in pairwise(aucs))))

    def _steps(self, training: TrainingSet) -> Iterator[tuple[int, float]]:
        """Each added column, and the AUC with it."""
        y, cohorts = training.y, training.cohorts
        required = np.array(training.required, np.int64)
        columns = np.union1d(best_first(np.abs(class_correlations(training.X, y)))[: self.candidates], required)
        X = training.X[:, columns]
        signed, total = np.ascontiguousarray((X * directions(X, y)).T), np.zeros(len(y))
        mixed = [cohorts == k for k in np.intersect1d(cohorts[y], cohorts[~y])]
        while len(columns):
            aucs = weighted_aucs(total + signed, y, mixed)
            waiting = np.isin(columns, required)
            best = int(np.argmax(waiting if waiting.any() else aucs >= aucs.max() - MIN_GAIN))
            yield int(columns[best]), float(aucs[best])
            total += signed[best]
            columns, signed = np.delete(columns, best), np.delete(signed, best, axis=0)


def weighted_aucs(scores: Floats, y: Bools, cohorts: list[Bools]) -> Floats:
    """For each row of scores, the mean of the cohorts' AUCs, weighted by their numbers of samples."""
    total, rounded = np.zeros(len(scores)), np.rint(scores * 10**DECIMALS)
    for rows in cohorts:
        total += rows.sum() * row_aucs(rounded.compress(rows, axis=1), y[rows])
    return total / max(sum(int(rows.sum()) for rows in cohorts), 1)
