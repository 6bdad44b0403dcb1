"""Runs a batch of tasks through the evaluator. A task is one search in one fold, and its scores at every size."""

import time
import traceback
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from genesift.engine.data.splits import OuterFolds
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import InputError
from genesift.engine.evaluation.evaluator import FoldResult, Procedure, evaluate
from genesift.engine.evaluation.nulls import random_panel_metrics
from genesift.engine.evaluation.permutations import Permuted, permuted_metrics
from genesift.engine.evaluation.stored_searches import ALL_GENES, SearchMemory
from genesift.engine.model.strategy import Context, Strategy
from genesift.kernels.arrays import Floats
from genesift.kernels.devices.base import Device, DeviceError

BATCH_SECONDS = 2.0
"""Long enough to fill a GPU and to hide a cluster's latency, and short enough that a crash loses little."""


class PackedSearch(NamedTuple):
    panels: bytes = b""
    """What ``SearchMemory`` packed."""
    seconds: float = 0.0
    """That the search took."""


class Task(NamedTuple):
    seed: int
    permutation: int
    fold: int
    sizes: tuple[int | None, ...]
    stored: PackedSearch = PackedSearch()


class Batch(NamedTuple):
    """Tasks of one setting, whose searches share kernel launches."""

    setting: int
    """Its place in the grid."""
    study: str
    """The study's digest."""
    strategy: Strategy
    version: int
    """The strategy's, where the batch was made."""
    rule: ThresholdRule
    panels: int
    tasks: list[Task]
    stores: bool = False
    """Whether the store outlasts the run, so that searches are worth keeping."""


class Scored(NamedTuple):
    """What is stored of a ``FoldResult``. Of a permutation, only ``metrics`` and ``seconds`` are."""

    metrics: dict[int, float]
    """By the number of each held-out cohort that has a contrast in the fold."""
    genes: Sequence[str]
    scores: Floats
    counts: Sequence[int]
    """The cells of ``Outcome.confusion``."""
    random_metrics: dict[int, Floats]
    seconds: float


class Finished(NamedTuple):
    task: Task
    sizes: list[Scored]
    error: str = ""
    """Why it failed, in which case ``sizes`` is empty."""
    search: PackedSearch = PackedSearch()
    """Empty unless it has panels that are not stored yet."""
    recalled: bool = False
    """Whether a stored search gave its panels."""


class Done(NamedTuple):
    batch: Batch
    finished: list[Finished]
    seconds: float
    devices: tuple[str, ...] = ()


def run_batch(folds: OuterFolds, batch: Batch, device: Device) -> Done:
    """A task that fails does not stop the others, unless it is the device that fails."""
    start = time.perf_counter()

    def kind(task: Task) -> object:
        return task.sizes, task.permutation > 0, batch.strategy.mixes_seeds or task.seed, _is_stored(task)

    groups = groupby(batch.tasks, kind)
    finished = [done for _, tasks in groups for done in _attempt(folds, batch._replace(tasks=list(tasks)), device)]
    return Done(batch, finished, time.perf_counter() - start, device.used)


def _is_stored(task: Task) -> bool:
    return bool(task.stored.panels and SearchMemory(task.stored.panels).recall(ALL_GENES, task.sizes))


def _attempt(folds: OuterFolds, batch: Batch, device: Device) -> list[Finished]:
    try:
        return _run(folds, batch, device)
    except Exception as error:  # A strategy may be anyone's code.
        if len(batch.tasks) == 1 and isinstance(error, DeviceError):
            raise
        if len(batch.tasks) == 1:
            return [Finished(batch.tasks[0], [], describe(error))]
    # A search reads ahead, so the fault may be any task's. And a card may have room for one but not for all.
    return [done for task in batch.tasks for done in _attempt(folds, batch._replace(tasks=[task]), device)]


def _run(folds: OuterFolds, batch: Batch, device: Device) -> list[Finished]:
    strategy, tasks, permuted = batch.strategy, batch.tasks, batch.tasks[0].permutation > 0
    if strategy.version != batch.version:
        raise InputError(f"A worker has another version of {strategy.name}. Install the same one everywhere.")
    stores = batch.stores and strategy.stores_searches(permuted=permuted)
    memories = [SearchMemory(task.stored.panels) for task in tasks if stores]
    recalled = stores and memories[0].recall(ALL_GENES, tasks[0].sizes) is not None
    found, searching = (_run_permuted if permuted else _run_observed)(folds, batch, device, memories)
    finished = []
    for k, (task, sized) in enumerate(zip(tasks, found, strict=True)):
        # An added size counts the whole search, as the others do.
        seconds = searching + task.stored.seconds * recalled
        scored = [one._replace(seconds=one.seconds + seconds) for one in sized]
        finished.append(
            Finished(task, scored, "", PackedSearch(memories[k].packed() if stores else b"", seconds), recalled)
        )
    return finished


def _run_observed(
    folds: OuterFolds, batch: Batch, device: Device, memories: Sequence[SearchMemory]
) -> tuple[list[list[Scored]], float]:
    """Each task's sizes, and a task's mean time beside theirs."""
    tasks, splits_of = batch.tasks, cache(folds.splits)
    splits = [splits_of(task.seed)[task.fold] for task in tasks]
    context = Context(tasks[0].seed, device, seeds=tuple(task.seed for task in tasks))
    evaluations = evaluate(Procedure(batch.strategy, batch.rule, tasks[0].sizes), splits, context, memories)
    searching, found = 0.0, []
    for own, (_, seconds, results) in zip(context.each(), evaluations, strict=True):
        searching += seconds / len(tasks)
        found.append([_scored(result, batch, own) for result in results])
    return found, searching


def _run_permuted(
    folds: OuterFolds, batch: Batch, device: Device, memories: Sequence[SearchMemory]
) -> tuple[list[list[Scored]], float]:
    start, procedure = time.perf_counter(), Procedure(batch.strategy, batch.rule, batch.tasks[0].sizes)
    found = permuted_metrics(procedure, folds, [Permuted(*task[:3]) for task in batch.tasks], device, memories)
    seconds, nothing = (time.perf_counter() - start) / len(found), np.empty(0)
    return [[Scored(metrics, (), nothing, (), {}, 0.0) for metrics in sized] for sized in found], seconds


def _scored(result: FoldResult, batch: Batch, context: Context) -> Scored:
    metrics, counts = result.metrics(), result.confusion().tolist()
    null = random_panel_metrics(batch.strategy, result, batch.panels, context) if batch.panels else {}
    return Scored(metrics, result.predictor.genes, result.scores, counts, null, result.seconds)


def describe(error: BaseException) -> str:
    """One line: the message, and for a fault that is not the input's, where it was raised."""
    if isinstance(error, InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return " ".join(f"{type(error).__name__}: {error}".split())[:1000] + where
