"""The genes of largest |t|."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from genesift.engine.strategies.base import Findings
from genesift.engine.strategies.merits import best_first, class_correlations
from genesift.engine.strategies.ranking import Ranking, TrainingSet
from genesift.engine.studies.study import Study


@dataclass(frozen=True)
class Ttest(Ranking):
    name = "ttest"
    description = "the genes of largest |t|"

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        return ["Genes were ranked by their pooled-variance |t| between the classes."]

    def rank(self, training: TrainingSet) -> Iterable[int]:
        return best_first(np.abs(class_correlations(training.X, training.y)))
