"""Genes drawn at random: what a panel is worth without any search."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from genesift.engine.strategies.base import Findings
from genesift.engine.strategies.ranking import Ranking, TrainingSet
from genesift.engine.studies.study import Study
from genesift.kernels.draws import draws, task_key


@dataclass(frozen=True)
class Random(Ranking):
    name = "random"
    description = "genes drawn at random"

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        return ["Genes were drawn at random."]

    def rank(self, training: TrainingSet) -> Iterable[int]:
        # Keyed on the samples too, or every fold would draw the same genes and look perfectly stable.
        ids = (name for cohort in training.study.cohorts for name in (cohort.name, *cohort.samples["sample"].tolist()))
        key = task_key(training.seed, "random", *ids)
        return np.argsort(draws(key, np.arange(len(training.genes))), kind="stable")
