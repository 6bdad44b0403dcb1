"""The tables of ``compare`` and ``sweep``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.signatures.reference import judged
from genesift.engine.sweeps.grid import Entry, Grid, Setting
from genesift.engine.sweeps.store import Store
from genesift.engine.sweeps.tally import FOLD_COLUMNS, Tally, permuted_aucs, tally
from genesift.engine.validation.bootstrap import AucBootstrap, auc_interval
from genesift.engine.validation.differences import Estimate, paired_difference
from genesift.engine.validation.folds import OuterFolds
from genesift.engine.validation.permutations import p_value
from genesift.kernels.arrays import Bools

RIVAL = "ttest"
"""The strategy that the others are held against."""
TABLES = ("results.csv", "leaderboard.csv", "permutations.csv", "failures.csv")
NAMES = ["study", "strategy", "settings", "size"]
FIGURES = ["auc", "auc_low", "auc_high", "difference", "difference_low", "difference_high", "gene_count", "stability"]
FIGURES += ["seconds", "random_auc", "random_p", "permuted_auc", "permutation_p"]
_FAILURE_COLUMNS = [*NAMES[:3], "permutation", "seed", "fold", "cause"]


def leaderboard_tables(grid: Grid, store: Store) -> dict[str, pd.DataFrame]:
    board: list[dict[str, Any]] = []
    folds, nulls = _Rows([*NAMES, *FOLD_COLUMNS]), _Rows([*NAMES, "permutation", "auc"])
    for entry in grid.entries:
        # The rival goes first, so that each other estimate can be dropped once it has been compared.
        settings = sorted((s for s in grid.settings if s.entry is entry), key=lambda s: not _is_rival(s))
        outer = OuterFolds(entry.study)
        counted = np.any([judged(entry.study, held) for held in outer.masks(grid.seeds[0], entry.study.y)], axis=0)
        bootstrap = AucBootstrap(entry.study.samples[counted].reset_index(drop=True), grid.seeds[0])
        rivals: dict[int | None, Estimate | None] = {}
        for setting, size in ((setting, size) for setting in settings for size in grid.sizes):
            names, total = (entry.name, setting.strategy.name, setting.options, size), tally(grid, setting, size, store)
            null, estimate = (
                list(permuted_aucs(grid, setting, size, store)),
                _estimate(total, entry, outer, counted, bootstrap),
            )
            row = dict(zip(NAMES, names, strict=True)) | _figures(total, estimate, bootstrap, null, grid.panels)
            if _is_rival(setting):
                rivals[size] = estimate
            board.append(row | _against(estimate, rivals.get(size), _is_rival(setting)))
            folds.add(names, total.rows)
            nulls.add(names, list(enumerate(null, 1)))
    ranked = pd.DataFrame(board, columns=[*NAMES, *FIGURES[:6], "verdict", *FIGURES[6:]])
    ranked = ranked.astype({"size": "Int64"} | dict.fromkeys(FIGURES, float))
    order = np.lexsort((ranked["gene_count"], -ranked["auc"].round(12), pd.factorize(ranked["study"])[0]))
    tables = {"results.csv": folds.table(), "leaderboard.csv": ranked.take(order).reset_index(drop=True)}
    if grid.permutations:
        tables["permutations.csv"] = nulls.table()
    if failures := list(_failure_rows(grid, store)):
        tables["failures.csv"] = pd.DataFrame(failures, columns=_FAILURE_COLUMNS)
    return tables


class _Rows:
    """Gathers rows into a table. Python's tuples take several times its memory, so they are not kept long."""

    _CHUNK = 5000

    def __init__(self, columns: list[str]) -> None:
        self._columns, self._rows, self._chunks = columns, list[tuple[Any, ...]](), list[pd.DataFrame]()

    def add(self, names: tuple[Any, ...], rows: list[tuple[Any, ...]]) -> None:
        for row in rows:
            self._rows.append((*names, *row))
            if len(self._rows) == self._CHUNK:
                self._close_chunk()

    def _close_chunk(self) -> None:
        self._chunks.append(pd.DataFrame(self._rows, columns=self._columns).astype({"size": "Int64"}))
        self._rows = []

    def table(self) -> pd.DataFrame:
        if self._rows:
            self._close_chunk()
        return pd.concat(self._chunks, ignore_index=True)


def _failure_rows(grid: Grid, store: Store) -> Iterator[tuple[Any, ...]]:
    for setting in grid.settings:
        for (permutation, seed, fold), cause in store.failures(setting).items():
            entry = setting.entry
            yield entry.name, setting.strategy.name, setting.options, permutation, seed, entry.folds[fold], cause


def _is_rival(setting: Setting) -> bool:
    return setting.strategy.name == RIVAL and not setting.options


def _estimate(
    total: Tally, entry: Entry, outer: OuterFolds, counted: Bools, bootstrap: AucBootstrap
) -> Estimate | None:
    """``counted`` marks the samples that are not among the reference controls."""
    if np.isnan(total.auc):
        return None
    y, each = entry.study.y, []
    for seed, folds in total.scores.items():
        scores, numbers = np.empty(counted.sum()), np.empty(counted.sum(), np.int64)
        for k, held in enumerate(outer.masks(seed, y)):
            scores[held[counted]], numbers[held[counted]] = folds[k], k
        found = bootstrap.cohorts(scores, numbers).values()
        each.append(np.mean([cohort.replicates - cohort.auc for cohort in found], axis=0))
    return Estimate(total.auc, total.auc + np.mean(each, axis=0))


def _figures(
    total: Tally, estimate: Estimate | None, bootstrap: AucBootstrap, null: list[float], panels: int
) -> dict[str, float]:
    found = {"auc": total.auc, "gene_count": total.gene_count, "stability": total.stability, "seconds": total.seconds}
    if estimate is None:
        return found
    found["auc_low"], found["auc_high"] = auc_interval(*estimate, bootstrap.patients)
    if panels:
        found |= {"random_auc": np.median(total.random_aucs), "random_p": p_value(total.auc, total.random_aucs)}
    if finished := [value for value in null if not np.isnan(value)]:
        found |= {"permuted_auc": float(np.median(finished)), "permutation_p": p_value(total.auc, finished)}
    return found


def _against(estimate: Estimate | None, rival: Estimate | None, is_rival: bool) -> dict[str, Any]:
    if estimate is None or rival is None or is_rival:
        return {"verdict": "incomplete" if estimate is None else "reference" if is_rival else ""}
    difference, (low, high), verdict = paired_difference(estimate, rival)
    return {"difference": difference, "difference_low": low, "difference_high": high, "verdict": verdict}
