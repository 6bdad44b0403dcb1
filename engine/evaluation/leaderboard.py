"""Sums up a grid's stored tasks: the tables of ``compare`` and ``sweep``, and the permutation null of ``find``."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.evaluation.evaluator import mean_over_folds
from genesift.engine.evaluation.grid import Entry, Grid, Setting
from genesift.engine.evaluation.store import Store
from genesift.engine.evaluation.tasks import Scored
from genesift.engine.model.strategy import GivenGenes
from genesift.engine.stats.bootstrap import Bootstrap, Replicated, mean_of_cohorts, p_value, paired_difference
from genesift.kernels.arrays import Floats

TABLES = ("results.csv", "leaderboard.csv", "permutations.csv", "failures.csv", "published.csv")
BOOTSTRAP_SEEDS = 10
"""Intervals take their width from this many seeds. More would not narrow them: all seeds see the same patients."""
NAMES = ["study", "strategy", "settings", "size"]
_METRICS = ["auc", "auc_low", "auc_high", "difference", "difference_low", "difference_high", "gene_count", "stability"]
_METRICS += ["seconds", "random_auc", "random_p", "permuted_auc", "permutation_p"]
_FOLD_COLUMNS = ["seed", "fold", "auc", "sensitivity", "specificity", "gene_count", "seconds", "genes", "error"]
_Row = tuple[object, ...]


class PermutationNull(NamedTuple):
    aucs: Floats
    """The held-out AUC under each permutation, as a mean over the seeds. NaN where a task failed."""
    failures: list[str]
    """The cause of each task that did."""

    @property
    def finished(self) -> Floats:
        return self.aucs[~np.isnan(self.aucs)]


def permutation_null(grid: Grid, setting: Setting, size: int | None, store: Store) -> PermutationNull:
    aucs = np.zeros(grid.permutations)
    for k in range(grid.permutations):
        for seed in grid.seeds:
            stored = store.results(setting, k + 1, seed, size)
            whole = len(stored) == len(setting.entry.folds)
            aucs[k] += mean_over_folds([stored[fold].aucs for fold in sorted(stored)]) if whole else np.nan
    return PermutationNull(aucs / len(grid.seeds), list(store.failures(setting).values()))


def nogueira(panels: Sequence[Iterable[str]], genes: int) -> float:
    """Nogueira's stability: 1 if all panels are alike, and 0 on average if they are drawn at random."""
    count = len(panels)
    shares = np.fromiter(Counter(gene for panel in panels for gene in panel).values(), float) / count
    chosen = shares.sum() / genes
    if count < 2 or chosen > 1 - 1e-12:
        return np.nan
    return float(1 - count / (count - 1) * (shares * (1 - shares)).sum() / genes / (chosen * (1 - chosen)))


@dataclass
class _Totals:
    """One setting at one size, as means over the seeds. They are NaN unless every task has finished."""

    auc: float = 0.0
    gene_count: float = 0.0
    stability: float = 0.0
    seconds: float = 0.0
    random_aucs: Floats | float = 0.0
    scores: dict[int, list[Floats]] = field(default_factory=dict)
    """Each fold's, for the first seeds."""
    rows: list[_Row] = field(default_factory=list)
    """In ``_FOLD_COLUMNS``."""


def _totals(grid: Grid, setting: Setting, size: int | None, store: Store) -> _Totals:
    entry, failures, total, seeds = setting.entry, store.failures(setting), _Totals(), len(grid.seeds)
    for seed in grid.seeds:
        stored = store.results(setting, 0, seed, size)
        for k, name in enumerate(entry.folds):
            failed = (*[np.nan] * 5, "", failures.get((0, seed, k), ""))
            total.rows.append((seed, name, *(_fold_row(entry, stored[k]) if k in stored else failed)))
        if len(stored) < len(entry.folds):
            total.auc = total.gene_count = total.stability = total.seconds = np.nan
            continue
        folds = [stored[k] for k in range(len(entry.folds))]
        total.auc += mean_over_folds([fold.aucs for fold in folds]) / seeds
        total.gene_count += sum(len(fold.genes) for fold in folds) / len(folds) / seeds
        total.stability += nogueira([fold.genes for fold in folds], len(entry.study.cohorts[0].genes)) / seeds
        total.seconds += sum(fold.seconds for fold in folds) / seeds
        if grid.panels:
            nulls = [{k: aucs[: grid.panels] for k, aucs in fold.random_aucs.items()} for fold in folds]
            total.random_aucs = total.random_aucs + mean_over_folds(nulls) / seeds
        if len(total.scores) < BOOTSTRAP_SEEDS:
            total.scores[seed] = [fold.scores for fold in folds]
    return total


def _fold_row(entry: Entry, scored: Scored) -> _Row:
    (found, missed, alarms, cleared), genes = scored.counts, scored.genes
    shares = (
        right / (right + wrong) if right + wrong else np.nan for right, wrong in ((found, missed), (cleared, alarms))
    )
    return mean_over_folds([scored.aucs]), *shares, len(genes), scored.seconds, " ".join(genes), ""


class _SharedBootstrap:
    """One for all of a study's rows, so that their differences are paired."""

    def __init__(self, entry: Entry, seed: int) -> None:
        self._splits, self._shape = cache(entry.splits), entry.study.outcome.score_shape
        self._evaluated = np.any([split.evaluation_mask for split in self._splits(seed)], axis=0)
        self._bootstrap = Bootstrap(entry.study.samples[self._evaluated], entry.study.outcome, seed)

    def replicate(self, total: _Totals) -> Replicated | None:
        if np.isnan(total.auc):
            return None
        each = []
        for seed, folds in total.scores.items():
            scores, numbers = np.empty((len(self._evaluated), *self._shape)), np.empty(len(self._evaluated), np.int64)
            for k, split in enumerate(self._splits(seed)):
                scores[split.evaluation_mask], numbers[split.evaluation_mask] = folds[k].reshape(-1, *self._shape), k
            cohorts = self._bootstrap.cohorts(scores[self._evaluated], numbers[self._evaluated])
            each.append(mean_of_cohorts(cohorts, len(folds)))
        errors = np.mean([one.replicates - one.value for one in each], axis=0)
        by_cohort = np.mean([one.cohorts for one in each], axis=0)
        return each[0]._replace(value=total.auc, replicates=total.auc + errors, cohorts=by_cohort)


def leaderboard_tables(grid: Grid, store: Store) -> dict[str, pd.DataFrame]:
    board: list[dict[str, object]] = []
    folds, nulls = _Rows([*NAMES, *_FOLD_COLUMNS]), _Rows([*NAMES, "permutation", "auc"])
    published = _Rows([*NAMES, "auc", "panel", "panel_auc", *_METRICS[3:6], "verdict"])
    for entry in grid.entries:
        # The baseline and the fixed panels go first, so that each other row's replicates can be dropped once compared.
        settings = [setting for setting in grid.settings if setting.entry is entry]
        settings.sort(key=lambda one: (not one.is_baseline, one.digest not in grid.given_genes))
        panels: dict[str, Replicated] = {}
        bootstrap, baselines = _SharedBootstrap(entry, grid.seeds[0]), dict[int | None, Replicated | None]()
        for setting, size in ((one, size) for one in settings for size in grid.sizes_of(one)):
            given = grid.given_genes.get(setting.digest)
            names = entry.name, setting.strategy.name, _row_name(setting, given, size), size
            total = _totals(grid, setting, size, store)
            null, own = permutation_null(grid, setting, size, store), bootstrap.replicate(total)
            row = {**dict(zip(NAMES, names, strict=True)), **_metrics(total, own, null.finished, grid.panels)}
            if setting.is_baseline:
                baselines[size] = own
            elif own and given:
                panels[names[2]] = own
            elif own:
                published.add(names, _against_panels(own, panels))
            rival = baselines.get(given.size(size) if given else size)
            board.append({**row, **_against(own, rival, setting.is_baseline)})
            folds.add(names, total.rows)
            nulls.add(names, enumerate(null.aucs.tolist(), 1))
    ranked = pd.DataFrame(board, columns=[*NAMES, *_METRICS[:6], "verdict", *_METRICS[6:]])
    ranked = ranked.astype({"size": "Int64"} | dict.fromkeys(_METRICS, float))
    order = np.lexsort((ranked["gene_count"], -ranked["auc"].round(12), pd.factorize(ranked["study"])[0]))
    tables = {"results.csv": folds.table(), "leaderboard.csv": ranked.take(order).reset_index(drop=True)}
    if grid.permutations:
        tables["permutations.csv"] = nulls.table()
    if len(against_panels := published.table()):
        tables["published.csv"] = against_panels
    failures = [
        (one.entry.name, one.strategy.name, one.options, permutation, seed, one.entry.folds[fold], cause)
        for one in grid.settings
        for (permutation, seed, fold), cause in store.failures(one).items()
    ]
    if failures:
        tables["failures.csv"] = pd.DataFrame(failures, columns=[*NAMES[:3], "permutation", "seed", "fold", "cause"])
    return tables


class _Rows:
    """Gathers rows into a table. Python's tuples take several times its memory, so they are not kept long."""

    _CHUNK = 5000

    def __init__(self, columns: list[str]) -> None:
        self._columns, self._rows, self._chunks = columns, list[_Row](), list[pd.DataFrame]()

    def add(self, names: _Row, rows: Iterable[_Row]) -> None:
        for row in rows:
            if len(self._rows) == self._CHUNK:
                self._chunks, self._rows = [*self._chunks, self._last_chunk()], []
            self._rows.append((*names, *row))

    def _last_chunk(self) -> pd.DataFrame:
        return pd.DataFrame(self._rows, columns=self._columns).astype({"size": "Int64"})

    def table(self) -> pd.DataFrame:
        return pd.concat([*self._chunks, self._last_chunk()], ignore_index=True)


def _row_name(setting: Setting, given: GivenGenes | None, size: int | None) -> str:
    """A panel that is cut, lacks genes or has more does not go by its name alone."""
    if given is None:
        return setting.options
    kept = max(given.size(size) - given.added, 0)
    changes = [f"{kept:,} of {given.listed:,} genes"] * (kept < given.listed)
    changes += [f"and {given.added:,} required"] * bool(given.added)
    return f"{setting.options} ({', '.join(changes)})" if changes else setting.options


def _metrics(total: _Totals, own: Replicated | None, permuted: Floats, panels: int) -> dict[str, float]:
    found = {"auc": total.auc, "gene_count": total.gene_count, "stability": total.stability, "seconds": total.seconds}
    if own is None:
        return found
    _, found["auc_low"], found["auc_high"] = own.estimate()
    if panels:
        random = np.asarray(total.random_aucs)
        found |= {"random_auc": float(np.median(random)), "random_p": p_value(total.auc, random)}
    if len(permuted):
        found |= {"permuted_auc": float(np.median(permuted)), "permutation_p": p_value(total.auc, permuted)}
    return found


def _against_panels(own: Replicated, panels: Mapping[str, Replicated]) -> Iterator[_Row]:
    for name, panel in panels.items():
        difference, verdict = paired_difference(own, panel)
        yield own.value, name, panel.value, *difference, verdict


def _against(own: Replicated | None, baseline: Replicated | None, is_baseline: bool) -> dict[str, float | str]:
    if own is None or baseline is None or is_baseline:
        return {"verdict": "incomplete" if own is None else "reference" if is_baseline else ""}
    (difference, low, high), verdict = paired_difference(own, baseline)
    return {"difference": difference, "difference_low": low, "difference_high": high, "verdict": verdict}
