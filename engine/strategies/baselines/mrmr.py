"""Minimum redundancy, maximum relevance, in its form for continuous values: F over the mean |r|."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from genesift.engine.strategies.base import Findings
from genesift.engine.strategies.merits import DECIMALS, class_correlations, lengths
from genesift.engine.strategies.ranking import Ranking, TrainingSet
from genesift.engine.studies.study import Study

LEAST_REDUNDANCY = 0.001
"""A smaller |r| counts as this, so that no gene wins by a division by zero."""
_TINY = 1e-12


@dataclass(frozen=True)
class Mrmr(Ranking):
    name = "mrmr"
    description = "the genes of most relevance for their redundancy"
    keeps_required = True

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        return [
            "Genes were taken in turn by minimum redundancy and maximum relevance: the largest F statistic over the "
            "mean |r| with the genes already taken."
        ]

    def rank(self, training: TrainingSet) -> Iterator[int]:
        X, length = training.X, lengths(training.X)
        # F = (n − 2) r²/(1 − r²). In logarithms, ties are judged alike at every magnitude.
        explained = np.clip(class_correlations(X, training.y) ** 2, _TINY, 1 - _TINY)
        relevance, redundancy = np.log(explained / (1 - explained)), np.zeros(len(length))
        merits, required = relevance, training.required
        for step in range(len(length)):
            best = required[step] if step < len(required) else int(np.argmax(merits.round(DECIMALS)))
            yield best
            relevance[best] = -np.inf
            redundancy += np.maximum(np.abs(X[:, best] @ X) / (length[best] * length), LEAST_REDUNDANCY)
            merits = relevance - np.log(redundancy)
