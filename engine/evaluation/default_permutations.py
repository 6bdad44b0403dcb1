"""The permutations that ``find`` runs unasked: as many as add under a fifth to the command.

Times here are modelled from counts of work, as those of one core. No clock, device or number of threads enters them,
since the same data, options and seed must give the same result anywhere.
"""

import numpy as np

from genesift.engine.data.splits import OuterFolds, holds_out_cohorts
from genesift.engine.data.study import SAMPLE, Study
from genesift.engine.evaluation.evaluator import Procedure, mean_over_folds
from genesift.engine.evaluation.leaderboard import PermutationNull
from genesift.engine.evaluation.permutations import Permuted, in_batches, permuted_metrics, split_batches
from genesift.engine.model.batched import Batched
from genesift.engine.model.strategy import Context, Strategy
from genesift.kernels.devices.base import Device

COUNTS = (100, 50, 20)
"""Their least p-values are just under 0.01, 0.02 and 0.05. Fewer could not reach 0.05."""
SHARE = 0.2
_START_AND_REPORT = 1.5
_READ, _FOLD, _RANDOM_PANEL = 250e-9, 45e-9, 1e-6
"""For each of the study's values, once and in each fold; and for each sample under each random panel."""
_BATCH_VALUE, _BATCH_FOLD = 10e-9, 12e-3
"""What any number of permutations costs once: for each value, and for each fold."""
_TASK, _TASK_SAMPLE = 0.25e-3, 0.7e-6
"""The fit and the metric of one fold of one permutation."""


def affordable_permutations(strategy: Strategy, folds: OuterFolds, panels: int, seed: int, device: Device) -> int:
    """One of ``COUNTS``, or 0. The searches of the first permutations stand for those of the others."""
    study, count, fewest = folds.study, len(folds.names), COUNTS[-1]
    if not in_batches(strategy, study):
        return 0
    assert isinstance(strategy, Batched)

    def searches(permutations: range) -> float:
        tasks = [Permuted(seed, number, fold) for number in permutations for fold in range(count)]
        return sum(strategy.search_seconds(batch) for _, batch in split_batches(folds, tasks, device))

    # The search on all the samples is taken to cost what a fold's does.
    if (own := searches(range(1)) * (count + 1) / count) == np.inf:
        return 0
    values = len(study) * len(study.cohorts[0].genes)
    run = _START_AND_REPORT + own + values * (_READ + _FOLD * (count + 1)) + panels * len(study) * _RANDOM_PANEL
    room, each = SHARE * run - values * _BATCH_VALUE - count * _BATCH_FOLD, count * _fit_seconds(study)
    # One permutation is enough to rule out most studies.
    if fewest * each + searches(range(1, 2)) > room:
        return 0
    each += searches(range(1, fewest + 1)) / fewest
    return next((number for number in COUNTS if number * each < room), 0)


def _fit_seconds(study: Study) -> float:
    """Folds within cohorts follow the outcome, so their permutations share less."""
    shared = holds_out_cohorts(study) or study.scaling != SAMPLE
    return (_TASK + _TASK_SAMPLE * len(study)) * (1 if shared else 2)


def unstored_null(procedure: Procedure, folds: OuterFolds, permutations: int, context: Context) -> PermutationNull:
    """For a procedure of one size, whose permutations take too little time to be worth resuming."""
    count = len(folds.names)
    tasks = [Permuted(context.seed, number + 1, fold) for number in range(permutations) for fold in range(count)]
    found = [own for (own,) in permuted_metrics(procedure, folds, tasks, context.device)]
    metrics = [mean_over_folds(found[k : k + count]) for k in range(0, len(found), count)]
    context.advance(permutations)
    return PermutationNull(np.array(metrics), [])
