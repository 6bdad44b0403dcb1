"""Brings a folder's store up to a grid: finds the tasks that it lacks, and runs them here or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.engine.data.splits import OuterFolds
from genesift.engine.data.study import FROZEN, REFERENCE
from genesift.engine.errors import InputError
from genesift.engine.evaluation.evaluator import evaluate_panel
from genesift.engine.evaluation.grid import Entry, Grid, Setting
from genesift.engine.evaluation.permutations import is_quick
from genesift.engine.evaluation.store import Store, open_store
from genesift.engine.evaluation.tasks import BATCH_SECONDS, Batch, Done, Task, run_batch
from genesift.engine.model.strategy import Context, Panel
from genesift.engine.options.groups import HardwareOptions
from genesift.engine.progress import progress_bar
from genesift.kernels.devices.base import Device
from genesift.kernels.devices.selection import how_to_install, select_device

MAX_BATCH, MAX_GROWTH = 2000, 16
Executor: TypeAlias = Callable[[Iterable[Batch]], Iterator[Done]]
"""Runs batches in any order, and takes one only when there is room for it."""


def _run_here(grid: Grid, device: Device, batches: Iterable[Batch]) -> Iterator[Done]:
    studies = {entry.digest: entry.study for entry in grid.entries}
    folds_of = lru_cache(1)(lambda digest: OuterFolds(studies[digest]))
    return (run_batch(folds_of(batch.study), batch, device) for batch in batches)


class Hardware(HardwareOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers and self.scheduler:
            raise InputError("--workers starts a cluster and --scheduler joins one. Give only one of them.")
        if (self.workers or self.scheduler) and find_spec("distributed") is None:
            raise InputError(f"Workers need dask.distributed. {how_to_install('cluster')}")

    @contextmanager
    def executor(self, grid: Grid, run_name: str) -> Iterator[tuple[Executor, str]]:
        """With what the summary adds to the names of the devices."""
        if self.workers or self.scheduler:
            from genesift.engine.evaluation.cluster import cluster

            kind = self.device if isinstance(self.device, str) else self.device.kind
            with cluster(grid, run_name, kind, self.workers, self.scheduler) as joined:
                yield joined.run, f", on a cluster of {joined.workers} workers"
        else:
            device = select_device(self.device, *sorted({check for one in grid.strategies for check in one.kernels}))
            yield partial(_run_here, grid, device), ""


class Completed(NamedTuple):
    store: Store
    ran: int
    """The tasks that were not stored already."""
    device: str
    refitted: int
    """Of those that ran, the ones whose panels came from stored searches."""


@contextmanager
def completed(grid: Grid, folder: Path | None, hardware: Hardware, progress: bool) -> Iterator[Completed]:
    """Run what the store lacks. The folder stays locked while the results are read and written."""
    with open_store(folder) as store:
        store.forget_failures()
        missing, device, refitted = count_missing(grid, store), "stored results alone", 0
        if missing:
            bar = progress_bar("Running", missing, progress)
            with hardware.executor(grid, store.name) as (run, where), bar as advance:
                used, refitted = _run_missing(grid, store, run, advance, stores=folder is not None and grid.observed)
                device = (" and ".join(used) or "no device") + where
        _renew_calls(grid, store, hardware, progress)
        yield Completed(store, missing, device, refitted)


def _renew_calls(grid: Grid, store: Store, hardware: Hardware, progress: bool) -> None:
    """Results of format 1 were called at another threshold under frozen and reference scaling.

    Their stored genes are fitted again, without a search, so that a table never mixes the two thresholds.
    """
    changed = (one for one in _distinct(grid).values() if one.entry.study.scaling in (FROZEN, REFERENCE))
    # A threshold on scores that were held out of the search is as it was.
    earlier = [
        (one, *row) for one in changed if not one.strategy.holds_out_in_search for row in store.earlier_calls(one)
    ]
    if not earlier:
        return
    splits_of = lru_cache(1)(Entry.splits)
    with progress_bar("Updating stored calls", len(earlier), progress) as advance:
        for (entry, strategy, _), key, seed, fold, stored in earlier:
            split, panel = splits_of(entry, seed)[fold], Panel("", tuple(stored.genes), "")
            context, counts = Context(seed, select_device(hardware.device, *strategy.kernels)), stored.counts
            # Format 1 has no checksums, so its genes count only if they give its scores.
            if split.study.cohorts[0].genes.isin(panel.genes).sum() == len(panel.genes) > 0:
                found = evaluate_panel(strategy, grid.rule, split, split.training(), panel, context)
                if found.scores.shape == stored.scores.shape and np.allclose(found.scores, stored.scores):
                    counts = found.confusion().tolist()
            store.renew_calls(key, counts)
            advance(1)


def _missing(grid: Grid, setting: Setting, store: Store) -> Iterator[Task]:
    wanted = grid.sizes_of(setting)
    for permutation in grid.labellings:
        for seed in grid.seeds:
            stored = store.finished(setting, permutation, seed, 0 if permutation else grid.panels)
            for fold in range(len(setting.entry.folds)):
                if sizes := tuple(size for size in wanted if (fold, size) not in stored):
                    yield Task(seed, permutation, fold, sizes)


def _with_searches(tasks: Iterable[Task], setting: Setting, store: Store) -> Iterator[Task]:
    for (seed, permutation), folds in groupby(tasks, lambda task: (task.seed, task.permutation)):
        stored = store.searches(setting, permutation, seed)
        yield from (task._replace(stored=stored.get(task.fold, task.stored)) for task in folds)


def count_missing(grid: Grid, store: Store) -> int:
    return sum(1 for setting in _distinct(grid).values() for _ in _missing(grid, setting, store))


def _distinct(grid: Grid) -> dict[int, Setting]:
    """By their indices. Two studies may hold the same data."""
    return dict({setting.digest: (k, setting) for k, setting in enumerate(grid.settings)}.values())


def _run_missing(
    grid: Grid, store: Store, run: Executor, advance: Callable[[float], None], *, stores: bool
) -> tuple[list[str], int]:
    """Returns the devices that did the work, and the number of tasks that needed no search."""
    lengths, used, refitted = dict[int, int](), set[str](), 0

    def batches() -> Iterator[Batch]:
        for k, setting in _distinct(grid).items():
            tasks, (entry, strategy, _) = _missing(grid, setting, store), setting
            tasks = _with_searches(tasks, setting, store) if stores else tasks
            first = 1 if grid.observed or not is_quick(strategy, entry.study) else MAX_BATCH // 2
            while some := list(islice(tasks, lengths.get(k, first))):
                yield Batch(k, entry.digest, strategy, strategy.version, grid.rule, grid.panels, some, stores)

    for batch, finished, seconds, devices in run(batches()):
        used.update(devices)
        store.add(grid.settings[batch.setting], finished, grid.panels, seconds)
        fitting = int(len(finished) * BATCH_SECONDS / max(seconds, 1e-6))
        lengths[batch.setting] = max(1, min(fitting, MAX_GROWTH * len(finished), MAX_BATCH))
        refitted += sum(one.recalled for one in finished)
        advance(len(finished))
    store.commit()
    return sorted(used), refitted
