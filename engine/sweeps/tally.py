"""Sums up one setting's stored tasks at one size."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from genesift.engine.sweeps.grid import Grid, Setting
from genesift.engine.sweeps.store import Store
from genesift.engine.sweeps.tasks import Scored
from genesift.engine.validation.random_panels import mean_over_folds
from genesift.kernels.arrays import Floats

BOOTSTRAP_SEEDS = 10
"""Intervals take their width from this many seeds. More would not narrow them: all seeds see the same patients."""
FOLD_COLUMNS = ["seed", "fold", "auc", "sensitivity", "specificity", "gene_count", "seconds", "genes", "error"]


def nogueira(panels: Sequence[Iterable[str]], genes: int) -> float:
    """Nogueira's stability: 1 if all panels are alike, and 0 on average if they are drawn at random."""
    count = len(panels)
    shares = np.fromiter(Counter(gene for panel in panels for gene in panel).values(), float) / count
    chosen = shares.sum() / genes
    if count < 2 or chosen > 1 - 1e-12:
        return np.nan
    return float(1 - count / (count - 1) * (shares * (1 - shares)).sum() / genes / (chosen * (1 - chosen)))


@dataclass
class Tally:
    """Means over the seeds. A figure is NaN unless every task behind it has finished."""

    auc: float = 0.0
    gene_count: float = 0.0
    stability: float = 0.0
    seconds: float = 0.0
    random_aucs: Any = 0.0
    scores: dict[int, list[Floats]] = field(default_factory=dict)
    """Each fold's, for the first seeds."""
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    """In ``FOLD_COLUMNS``."""


def _share(right: int, wrong: int) -> float:
    return right / (right + wrong) if right + wrong else np.nan


def _fold_row(seed: int, name: str, scored: Scored | None, error: str) -> tuple[Any, ...]:
    if scored is None:
        return seed, name, np.nan, np.nan, np.nan, np.nan, np.nan, "", error
    (found, missed, alarms, cleared), genes = scored.counts, scored.genes
    figures = mean_over_folds([scored.aucs]), _share(found, missed), _share(cleared, alarms)
    return seed, name, *figures, len(genes), scored.seconds, " ".join(genes), ""


def tally(grid: Grid, setting: Setting, size: int | None, store: Store) -> Tally:
    names, failures, total, seeds = setting.entry.folds, store.failures(setting), Tally(), len(grid.seeds)
    for seed in grid.seeds:
        stored = store.results(setting, 0, seed, size)
        total.rows += [
            _fold_row(seed, name, stored.get(k), failures.get((0, seed, k), "")) for k, name in enumerate(names)
        ]
        if len(stored) < len(names):
            total.auc = total.gene_count = total.stability = total.seconds = np.nan
            continue
        folds = [stored[k] for k in range(len(names))]
        total.auc += mean_over_folds([fold.aucs for fold in folds]) / seeds
        total.gene_count += sum(len(fold.genes) for fold in folds) / len(folds) / seeds
        total.stability += nogueira([fold.genes for fold in folds], len(setting.entry.study.cohorts[0].genes)) / seeds
        total.seconds += sum(fold.seconds for fold in folds) / seeds
        if grid.panels:
            nulls = [{k: aucs[: grid.panels] for k, aucs in fold.random_aucs.items()} for fold in folds]
            total.random_aucs = total.random_aucs + mean_over_folds(nulls) / seeds
        if len(total.scores) < BOOTSTRAP_SEEDS:
            total.scores[seed] = [fold.scores for fold in folds]
    return total


def permuted_aucs(grid: Grid, setting: Setting, size: int | None, store: Store) -> Iterator[float]:
    """The held-out AUC under each permutation, as a mean over the seeds. NaN where a task failed."""
    for permutation in range(1, grid.permutations + 1):
        total = 0.0
        for seed in grid.seeds:
            stored = store.results(setting, permutation, seed, size)
            whole = len(stored) == len(setting.entry.folds)
            total += mean_over_folds([stored[k].aucs for k in sorted(stored)]) if whole else np.nan
        yield total / len(grid.seeds)
