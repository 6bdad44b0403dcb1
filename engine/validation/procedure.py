"""Runs a whole procedure, from the filter to the threshold, on all samples and again inside every fold."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import pandas as pd

from genesift.engine.signatures.calls import predictions
from genesift.engine.signatures.signature import Signature, lock
from genesift.engine.strategies.base import Context, Panel, Search, Strategy
from genesift.engine.studies.study import Study
from genesift.kernels.arrays import Bools

MAX_SIZE = 1_000_000


class Procedure(NamedTuple):
    """Everything that turns training samples into a signature."""

    strategy: Strategy
    size: int | None
    scaling: str
    threshold_rule: str

    def lock(self, training: Study, panel: Panel, context: Context) -> Signature:
        return lock(self.strategy, training, panel.genes, context, self.scaling, self.threshold_rule, panel.held_out)


class Outcome(NamedTuple):
    search: Search
    """On all the samples."""
    held_out: dict[str, pd.DataFrame]
    """By panel name: every sample's prediction from the fold that held it out."""
    fold_genes: pd.DataFrame
    """The ``fold``, ``panel`` and ``gene`` of every gene that a fold chose."""


def run_procedure(procedure: Procedure, study: Study, folds: Mapping[str, Bools], context: Context) -> Outcome:
    """``folds`` gives the held-out samples of each. The strategy is handed only the others."""
    trainings = chain((training_of(study, held) for held in folds.values()), [study])
    searches = procedure.strategy.search(trainings, context._replace(sizes=(procedure.size,)))
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    chosen = []
    for fold, held in folds.items():
        training = training_of(study, held)
        for panel in next(searches).panels(procedure.size):
            signature = procedure.lock(training, panel, context)
            tables[panel.name].append(score_samples(signature, study, held).assign(fold=fold))
            chosen += [(fold, panel.name, gene) for gene in signature.genes]
    held_out = {name: pd.concat(parts).sort_index() for name, parts in tables.items()}
    return Outcome(next(searches), held_out, pd.DataFrame(chosen, columns=["fold", "panel", "gene"]))


def training_of(study: Study, held: Bools) -> Study:
    """A cohort that a fold leaves with one class is not learnt from, as it would not be by ``find``."""
    rest = study.take(~held)
    return rest.with_cohorts([cohort for cohort in rest.cohorts if cohort.has_both_classes] or rest.cohorts)


def score_samples(signature: Signature, study: Study, rows: Bools) -> pd.DataFrame:
    """What ``predict`` gives these samples when it is handed their cohorts, indexed by place in the study."""
    tables, first = [], 0
    for cohort, wanted in zip(study.cohorts, study.split(rows), strict=True):
        if wanted.any():
            table = predictions(signature, cohort, signature.score(cohort, signature.scaling), cohort.has_both_classes)
            tables.append(table.set_axis(table.index + first)[wanted])
        first += len(cohort)
    return pd.concat(tables)
