"""Runs the stages on each training set. docs/network.md states them."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from genesift.engine.genes.differential import CohortTests, cohort_tests
from genesift.engine.stages.arrows import PairTester
from genesift.engine.stages.causality import find_causality
from genesift.engine.stages.diff_genes import DiffGenes, find_diff_genes
from genesift.engine.stages.hubs import find_hubs
from genesift.engine.stages.options import StageOptions
from genesift.engine.stages.outcome import Stages
from genesift.engine.strategies.base import Context
from genesift.engine.studies.study import Cohort, Study
from genesift.kernels.arrays import Bools

__all__ = ["StageOptions", "Stages", "run_stages"]


def run_stages(trainings: Iterable[Study], options: StageOptions, context: Context) -> Iterator[Stages]:
    """The stages of each training set, lazily and in order. Each set's cohorts must have the same genes."""
    # Folds share most of their cohorts and all of the time course, which are then tested once.
    tests: WeakKeyDictionary[Cohort, CohortTests] = WeakKeyDictionary()
    tester_of = cache(partial(PairTester, lag=options.lag, device=context.device))
    for training in trainings:
        cohorts = [cohort for cohort in training.cohorts if cohort.has_both_classes]
        tests.update({cohort: cohort_tests(cohort, context.device) for cohort in cohorts if cohort not in tests})
        diff = find_diff_genes(training, [tests[cohort] for cohort in cohorts], options, context.device)
        network, course = training.side.network, training.side.time_course
        if network is None:
            pool = _topped_up(diff, options.candidates)[: options.candidates]
            hubs = causality = None
        else:
            pool = _topped_up(diff, options.hubs if diff.too_few else 0)
            hubs = find_hubs(pool, network, options)
            causality = find_causality(hubs, tester_of(course)) if course else None
        yield Stages(options, context.seed, diff, pool, hubs, course, causality)


def _topped_up(diff: DiffGenes, count: int) -> pd.Index:
    """The diff-genes, and as many of the strongest others as make ``count``. Strongest first."""
    marked = diff.marked
    rows: Bools = marked | (np.cumsum(~marked) <= count - marked.sum())
    return diff.genes.index[rows]
