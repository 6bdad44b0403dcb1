"""Sums up a grid's stored tasks: the tables of ``compare`` and ``sweep``, and the permutation null of ``find``."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.evaluation.evaluator import mean_over_folds
from genesift.engine.evaluation.grid import Entry, Grid, Setting
from genesift.engine.evaluation.store import Store
from genesift.engine.evaluation.study_ranking import (
    BY_SIZE,
    BY_STUDY,
    MEASURES,
    RANKING,
    StudyRanking,
    rank_across_studies,
)
from genesift.engine.evaluation.tasks import Scored
from genesift.engine.model.strategy import GivenGenes
from genesift.engine.stats.bootstrap import Bootstrap, Replicated, mean_of_cohorts, p_value, paired_difference
from genesift.engine.stats.multiplicity import holm, interval_p, verdicts
from genesift.kernels.arrays import Floats

TABLES: tuple[str, ...] = ("results.csv", "leaderboard.csv", "permutations.csv", "failures.csv", "published.csv")
TABLES += (RANKING, BY_SIZE, BY_STUDY)
BOOTSTRAP_SEEDS = 10
"""Intervals take their width from this many seeds. More would not narrow them: all seeds see the same patients."""
NAMES = ["study", "strategy", "settings", "size"]
DIFFERENCE = ["difference", "difference_low", "difference_high"]
METRIC = "metric"
"""A column of the tables of a sweep whose studies have several metrics. It names the row's."""
_TESTED, _CALLS = [*DIFFERENCE, "verdict", "adjusted_p"], ["sensitivity", "specificity"]
_Row = tuple[object, ...]


class MetricColumns(NamedTuple):
    """The columns that are named for an outcome's metric."""

    value: str
    low: str
    high: str
    random: str
    permuted: str
    panel: str

    @classmethod
    def of(cls, outcome: Outcome) -> "MetricColumns":
        key = outcome.metric_key
        return cls(key, f"{key}_low", f"{key}_high", f"random_{key}", f"permuted_{key}", f"panel_{key}")


class PermutationNull(NamedTuple):
    metrics: Floats
    """The held-out metric under each permutation, as a mean over the seeds. NaN where a task failed."""
    failures: list[str]
    """The cause of each task that did."""

    @property
    def finished(self) -> Floats:
        return self.metrics[~np.isnan(self.metrics)]


def permutation_null(grid: Grid, setting: Setting, size: int | None, store: Store) -> PermutationNull:
    metrics = np.zeros(grid.permutations)
    for k in range(grid.permutations):
        for seed in grid.seeds:
            stored = store.results(setting, k + 1, seed, size)
            whole = len(stored) == len(setting.entry.folds)
            metrics[k] += mean_over_folds([stored[fold].metrics for fold in sorted(stored)]) if whole else np.nan
    return PermutationNull(metrics / len(grid.seeds), list(store.failures(setting).values()))


def nogueira(panels: Sequence[Iterable[str]], genes: int) -> float:
    """Nogueira's stability: 1 if all panels are alike, and 0 on average if they are drawn at random."""
    count = len(panels)
    shares = np.fromiter(Counter(gene for panel in panels for gene in panel).values(), float) / count
    chosen = shares.sum() / genes
    if count < 2 or not 0 < chosen < 1 - 1e-12:
        return np.nan
    return float(1 - count / (count - 1) * (shares * (1 - shares)).sum() / genes / (chosen * (1 - chosen)))


@dataclass
class _Totals:
    """One setting at one size, as means over the seeds. They are NaN unless every task has finished."""

    metric: float = 0.0
    gene_count: float = 0.0
    stability: float = 0.0
    seconds: float = 0.0
    random_metrics: Floats | float = 0.0
    scores: dict[int, list[Floats]] = field(default_factory=dict)
    """Each fold's, for the first seeds."""
    rows: list[_Row] = field(default_factory=list)
    """For results.csv."""


def _totals(grid: Grid, setting: Setting, size: int | None, store: Store) -> _Totals:
    entry, failures, total, seeds = setting.entry, store.failures(setting), _Totals(), len(grid.seeds)
    for seed in grid.seeds:
        stored = store.results(setting, 0, seed, size)
        for k, name in enumerate(entry.folds):
            failed = (*[np.nan] * (3 + len(_call_columns(entry))), "", failures.get((0, seed, k), ""))
            total.rows.append((seed, name, *(_fold_row(entry, stored[k]) if k in stored else failed)))
        if len(stored) < len(entry.folds):
            total.metric = total.gene_count = total.stability = total.seconds = np.nan
            continue
        folds = [stored[k] for k in range(len(entry.folds))]
        total.metric += mean_over_folds([fold.metrics for fold in folds]) / seeds
        total.gene_count += sum(len(fold.genes) for fold in folds) / len(folds) / seeds
        total.stability += nogueira([fold.genes for fold in folds], len(entry.study.cohorts[0].genes)) / seeds
        total.seconds += sum(fold.seconds for fold in folds) / seeds
        if grid.panels:
            nulls = [{k: metrics[: grid.panels] for k, metrics in fold.random_metrics.items()} for fold in folds]
            total.random_metrics = total.random_metrics + mean_over_folds(nulls) / seeds
        if len(total.scores) < BOOTSTRAP_SEEDS:
            total.scores[seed] = [fold.scores for fold in folds]
    return total


def _call_columns(entry: Entry) -> list[str]:
    return _CALLS * entry.study.outcome.has_controls


def _fold_row(entry: Entry, scored: Scored) -> _Row:
    shares = []
    if _call_columns(entry):
        found, missed, alarms, cleared = scored.counts
        pairs = (found, missed), (cleared, alarms)
        shares = [right / (right + wrong) if right + wrong else np.nan for right, wrong in pairs]
    return mean_over_folds([scored.metrics]), *shares, len(scored.genes), scored.seconds, " ".join(scored.genes), ""


class _SharedBootstrap:
    """One for all of a study's rows, so that their differences are paired."""

    def __init__(self, entry: Entry, seed: int) -> None:
        self._splits, self._shape = cache(entry.splits), entry.study.outcome.score_shape
        self._evaluated = np.any([split.evaluation_mask for split in self._splits(seed)], axis=0)
        self._bootstrap = Bootstrap(entry.study.samples[self._evaluated], entry.study.outcome, seed)

    def replicate(self, total: _Totals) -> Replicated | None:
        if np.isnan(total.metric):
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
        return each[0]._replace(value=total.metric, replicates=total.metric + errors, cohorts=by_cohort)


class Leaderboard(NamedTuple):
    tables: dict[str, pd.DataFrame]
    ranking: StudyRanking | None


def leaderboard(grid: Grid, store: Store) -> Leaderboard:
    each = [(entry, _study_tables(grid, entry, store)) for entry in grid.entries]
    ranking = rank_across_studies(grid, pd.concat([own.pop(RANKING) for _, own in each], ignore_index=True))
    mixed = len({entry.study.outcome.metric_key for entry in grid.entries}) > 1
    tables = {}
    for name in TABLES:
        if parts := [(entry, own[name]) for entry, own in each if len(own.get(name, ()))]:
            tables[name] = _joined(parts, mixed)
    failures = [
        (one.entry.name, one.strategy.label, one.options, permutation, seed, one.entry.folds[fold], cause)
        for one in grid.settings
        for (permutation, seed, fold), cause in store.failures(one).items()
    ]
    if failures:
        tables["failures.csv"] = pd.DataFrame(failures, columns=[*NAMES[:3], "permutation", "seed", "fold", "cause"])
    return Leaderboard(tables | (ranking.tables if ranking else {}), ranking)


def _study_tables(grid: Grid, entry: Entry, store: Store) -> dict[str, pd.DataFrame]:
    """Under ``RANKING`` are the rows that are to be ranked, in which a fixed panel has one name in every study."""
    columns, board = MetricColumns.of(entry.study.outcome), list[dict[str, object]]()
    of_folds = ["seed", "fold", columns.value, *_call_columns(entry), "gene_count", "seconds", "genes", "error"]
    folds, nulls = _Rows([*NAMES, *of_folds]), _Rows([*NAMES, "permutation", columns.value])
    published = _Rows([*NAMES, columns.value, "panel", columns.panel, *_TESTED])
    # The baseline and the fixed panels go first, so that each other row's replicates can be dropped once compared.
    settings = [setting for setting in grid.settings if setting.entry is entry]
    settings.sort(key=lambda one: (not one.is_baseline, one.digest not in grid.given_genes))
    panels, options = dict[str, Replicated](), list[str]()
    bootstrap, baselines = _SharedBootstrap(entry, grid.seeds[0]), dict[int | None, Replicated | None]()
    for setting, size in ((one, size) for one in settings for size in grid.sizes_of(one)):
        given = grid.given_genes.get(setting.digest)
        names = entry.name, setting.strategy.label, _row_name(setting, given, size), size
        total = _totals(grid, setting, size, store)
        null, own = permutation_null(grid, setting, size, store), bootstrap.replicate(total)
        if setting.is_baseline:
            baselines[size] = own
        elif own and given:
            panels[names[2]] = own
        elif own:
            published.add(names, ((own.value, name, one.value, *_tested(own, one)) for name, one in panels.items()))
        row = {**dict(zip(NAMES, names, strict=True)), **_metrics(columns, total, own, null.finished, grid.panels)}
        if own and not setting.is_baseline and (rival := baselines.get(given.size(size) if given else size)):
            board.append(row | dict(zip(_TESTED, _tested(own, rival), strict=True)))
        else:
            board.append(row | {"verdict": "incomplete" if own is None else "reference" * setting.is_baseline})
        options.append(setting.options)
        folds.add(names, total.rows)
        nulls.add(names, enumerate(null.metrics.tolist(), 1))
    against_panels = published.table()
    if len(against_panels):
        by_panel = (_adjusted(rows) for _, rows in against_panels.groupby("panel", sort=False))
        against_panels = pd.concat(by_panel).sort_index()
    ranked = _adjusted(_ranked(board, columns))
    return {
        RANKING: ranked.assign(settings=pd.Series(options), metric=ranked[columns.value])[[*NAMES, *MEASURES]],
        "results.csv": folds.table(),
        "leaderboard.csv": ranked,
        "permutations.csv": nulls.table(),
        "published.csv": against_panels,
    }


def _ranked(board: list[dict[str, object]], columns: MetricColumns) -> pd.DataFrame:
    """The highest metric first. Ties go to fewer genes."""
    numbers = [*columns[:3], *DIFFERENCE, "gene_count", "stability", "seconds"]
    numbers += [columns.random, "random_p", columns.permuted, "permutation_p", "adjusted_p"]
    table = pd.DataFrame(board, columns=[*NAMES, *numbers[:6], "verdict", *numbers[6:]])
    table = table.astype({"size": "Int64"} | dict.fromkeys(numbers, float))
    return table.take(np.lexsort((table["gene_count"], -table[columns.value].round(12))))


def _tested(own: Replicated, rival: Replicated) -> _Row:
    """In ``_TESTED``, for ``_adjusted`` to finish."""
    difference, _ = paired_difference(own, rival)
    return *difference, "", interval_p(difference)


def _adjusted(rows: pd.DataFrame) -> pd.DataFrame:
    """With the p-values and verdicts that allow for the number of these rows."""
    p = holm(rows["adjusted_p"])
    return rows.assign(adjusted_p=p, verdict=rows["verdict"] + verdicts(rows["difference"], p))


def _joined(parts: Sequence[tuple[Entry, pd.DataFrame]], mixed: bool) -> pd.DataFrame:
    """The studies' tables as one. A column that only some have is empty for the others, and keeps its place."""
    order = list[str]()
    for _, table in parts:
        for k, name in reversed(list(enumerate(table.columns))):
            if name not in order:
                order.insert(order.index(table.columns[k + 1]) if k + 1 < len(table.columns) else len(order), name)
    joined = pd.concat([table.reindex(columns=order) for _, table in parts], ignore_index=True)
    if mixed:
        keys = {entry.name: entry.study.outcome.metric_key for entry, _ in parts}
        joined.insert(len(NAMES), METRIC, joined["study"].map(keys))
    return joined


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


def _metrics(
    columns: MetricColumns, total: _Totals, own: Replicated | None, permuted: Floats, panels: int
) -> dict[str, float]:
    found = {"gene_count": total.gene_count, "stability": total.stability, "seconds": total.seconds}
    if own is None:
        return found
    found |= zip(columns[:3], own.estimate(), strict=True)
    if panels:
        random = np.asarray(total.random_metrics)
        found |= {columns.random: float(np.median(random)), "random_p": p_value(total.metric, random)}
    if len(permuted):
        found |= {columns.permuted: float(np.median(permuted)), "permutation_p": p_value(total.metric, permuted)}
    return found
