"""The genes of largest |t|."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from genesift.engine.strategies.base import Findings
from genesift.engine.strategies.ranking import Ranking, TrainingSet, best_first
from genesift.engine.studies.study import Study
from genesift.kernels.arrays import Bools, Floats


@dataclass(frozen=True)
class Ttest(Ranking):
    name = "ttest"
    description = "the genes of largest |t|"

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        return ["Genes were ranked by their pooled-variance |t| between the classes."]

    def rank(self, training: TrainingSet) -> Iterable[int]:
        return best_first(np.abs(class_correlations(training.X, training.y)))


def lengths(X: Floats) -> Floats:
    """Of each column, and 1 for a column of zeros."""
    squares = np.einsum("ij,ij->j", X, X)
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def class_correlations(X: Floats, y: Bools) -> Floats:
    """Each centred column's r with the classes. It ranks as the pooled-variance t does: t² = (n − 2)r²/(1 − r²)."""
    centred = y - np.count_nonzero(y) / len(y)
    correlations: Floats = centred @ X / (lengths(X) * (np.sqrt(centred @ centred) or 1.0))
    return correlations
