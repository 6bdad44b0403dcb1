"""The held-out metrics of a procedure under permuted outcomes. They need no threshold, calls or tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from genesift.engine.data.batch_panels import PanelFit, on_panels
from genesift.engine.data.batch_tables import StudyTables, WholeProducts, takes_batches
from genesift.engine.data.relabelling import Relabelled, Relabeller
from genesift.engine.data.scaler import fit_scaler
from genesift.engine.data.split_batch import SplitBatch
from genesift.engine.data.splits import OuterFolds, Split
from genesift.engine.data.study import COHORT, Study
from genesift.engine.errors import InputError
from genesift.engine.evaluation.evaluator import Procedure, cohort_metrics, searched
from genesift.engine.evaluation.stored_searches import ALL_GENES, PLATFORM_GENES, SearchMemory, remembered_panels
from genesift.engine.model.batched import Batched
from genesift.engine.model.signature import lacks_too_many
from genesift.engine.model.strategy import Context, Panel, Strategy, finite_scores
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import Device

Metrics: TypeAlias = list[dict[int, float]]
"""At each size, ``FoldResult.metrics``."""
_TASKS_FOR_THREADS = 100


class Permuted(NamedTuple):
    """One fold of one permutation."""

    seed: int
    permutation: int
    fold: int


def in_batches(strategy: Strategy, study: Study) -> bool:
    return isinstance(strategy, Batched) and strategy.searches_batches(study) and takes_batches(study)


def is_quick(strategy: Strategy, study: Study) -> bool:
    return in_batches(strategy, study) and isinstance(strategy, Batched) and strategy.is_quick()


def permuted_metrics(
    procedure: Procedure,
    folds: OuterFolds,
    tasks: Sequence[Permuted],
    device: Device,
    memories: Sequence[SearchMemory] = (),
) -> list[Metrics]:
    """What ``evaluate`` would give for each task. A strategy that does not mix seeds must be given only one."""
    strategy, _, sizes = procedure
    context = Context(tasks[0].seed, device, sizes=sizes, seeds=tuple(task.seed for task in tasks))
    if not in_batches(strategy, folds.study):
        splits = {key: folds.splits(*key) for key in dict.fromkeys(task[:2] for task in tasks)}
        found = searched(procedure, [splits[task[:2]][task.fold] for task in tasks], context, memories)
        return [
            [_metrics(strategy, one.split, one.training, panel, one.context) for panel in one.panels] for one in found
        ]

    assert isinstance(strategy, Batched)
    batches = split_batches(folds, tasks, device, by_fold=strategy.is_quick())

    def of_batch(number: int) -> list[tuple[int, Metrics]]:
        indices, batch = batches[number]
        own = context._replace(seeds=tuple(tasks[k].seed for k in indices))
        kept = [memories[k] for k in indices if memories]
        # A copy of the batch holds what it computes, which is then freed before the next.
        return list(zip(indices, _batch_metrics(strategy, replace(batch), own, kept), strict=True))

    each = device.each if strategy.is_quick() and len(tasks) >= _TASKS_FOR_THREADS else map
    metrics = dict(chain.from_iterable(each(of_batch, range(len(batches)))))
    return [metrics[k] for k in range(len(tasks))]


def split_batches(
    folds: OuterFolds, tasks: Sequence[Permuted], device: Device, *, by_fold: bool = False
) -> list[tuple[Sequence[int], SplitBatch]]:
    """The tasks that train on the same cohorts and hold out the same, with their indices among the tasks."""
    relabel, groups = Relabeller(folds, (task.permutation for task in tasks)), defaultdict(list)
    members = [relabel(*task) for task in tasks]
    for k, (task, member) in enumerate(zip(tasks, members, strict=True)):
        groups[by_fold and task.fold, member.cohorts, member.held_cohorts, member.whole_cohorts].append(k)
    tables, shared, genes = _tables(folds, device), WholeProducts(relabel), folds.study.cohorts[0].genes
    masks = np.ones(len(genes), bool), genes.isin(folds.study.required)
    return [(indices, SplitBatch(tables, shared, [members[k] for k in indices], *masks)) for indices in groups.values()]


def _metrics(strategy: Strategy, split: Split, training: Study, panel: Panel, context: Context) -> dict[int, float]:
    if not panel.genes:
        return dict.fromkeys(split.evaluated_cohorts, training.outcome.chance)
    fitted = fit_scaler(training, panel.genes, strategy.units_for(training))
    model, _ = strategy.fit(fitted.pooled, fitted.training, context, panel.held_out)
    new = fitted.scaler.held_out(split).X[split.evaluation_mask[split.held_out]]
    return cohort_metrics(
        split, finite_scores(model.score(new), (len(new), *training.outcome.score_shape), strategy.name)
    )


_known: WeakKeyDictionary[OuterFolds, StudyTables] = WeakKeyDictionary()


def _tables(folds: OuterFolds, device: Device) -> StudyTables:
    """They last as long as a run, or a worker, keeps the study's folds."""
    if folds not in _known or _known[folds].device.kind != device.kind:
        _known[folds] = StudyTables(folds.study, device)
    return _known[folds]


def _batch_metrics(
    strategy: Batched, batch: SplitBatch, context: Context, memories: Sequence[SearchMemory]
) -> list[Metrics]:
    panels, metrics = _for_platform(strategy, batch, context, memories), list[Metrics]([] for _ in batch.members)
    for sized in zip(*panels, strict=True):
        fits = on_panels(batch, [np.sort(panel) for panel in sized], strategy.units_for(batch.study))
        for k, (panel, fit, own) in enumerate(zip(sized, fits, context.each(), strict=False)):
            scores = _scores(strategy, batch, k, panel, fit, own)
            metrics[k].append(_by_cohort(batch, batch.members[k], scores))
    return metrics


def _for_platform(
    strategy: Batched, batch: SplitBatch, context: Context, memories: Sequence[SearchMemory]
) -> list[list[Ints]]:
    """Each member's panels. As in ``evaluate``, one that the held-out cohort lacks too much of is sought again."""
    panels, whole = remembered_panels(strategy, batch, context, memories, ALL_GENES), batch.members[0].whole_cohorts
    absent = np.any([~batch.genes, *(~batch.study.cohorts[k].measured for k in whole)], axis=0)
    if not absent.any() or (absent | batch.required).all():
        return panels

    def refused(panel: Ints) -> bool:
        return bool(np.count_nonzero(lacking := absent[panel]) and lacks_too_many(lacking))

    if not (again := [k for k, own in enumerate(panels) if any(map(refused, own))]):
        return panels
    narrowed = replace(batch, members=[batch.members[k] for k in again], genes=~absent | batch.required)
    context = context._replace(seeds=tuple(context.seeds[k] for k in again))
    try:
        others = remembered_panels(
            strategy, narrowed, context, [memories[k] for k in again if memories], PLATFORM_GENES
        )
    except InputError:  # The platform has no gene that this strategy may choose.
        if len(narrowed.rows.mask) > 1:
            raise
        return panels
    for k, found in zip(again, others, strict=True):
        panels[k] = [new if refused(old) else old for old, new in zip(panels[k], found, strict=True)]
    return panels


def _scores(strategy: Batched, batch: SplitBatch, k: int, panel: Ints, fit: PanelFit, context: Context) -> Floats:
    model = strategy.fit_model(fit.pooled, partial(_training_on, batch.members[k], panel), context)
    return finite_scores(model.score(fit.new), (len(fit.new), *batch.study.outcome.score_shape), strategy.name)


def _training_on(member: Relabelled, panel: Ints) -> Study:
    """As ``fit_scaler`` hands it to a strategy."""
    training = member.split().training()
    training = training.with_genes(training.cohorts[0].genes[np.sort(panel)])
    return (
        training if training.scaling == COHORT else training.with_cohorts(c.collapse_by_max() for c in training.cohorts)
    )


def _by_cohort(batch: SplitBatch, member: Relabelled, scores: Floats) -> dict[int, float]:
    outcome, metrics, first = batch.study.outcome, {}, 0
    for k in member.held_cohorts:
        part = batch.tables.searched.parts[k]
        y = member.y[part][member.held_out[part]]
        if outcome.has_contrast(y):
            metrics[k] = outcome.metric(scores[first : first + len(y)], y)
        first += len(y)
    return metrics
