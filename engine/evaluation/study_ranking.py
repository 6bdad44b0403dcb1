"""One ranking of a sweep's strategies across its studies, with the study as the unit. See docs/sweeps.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.overlap import related_studies
from genesift.engine.evaluation.grid import BASELINE, Grid
from genesift.engine.records import unrecorded
from genesift.engine.stats.multiplicity import holm, verdicts
from genesift.engine.stats.ranks import (
    DECIMALS,
    LEAST_TASKS,
    critical_difference,
    effective_tasks,
    mean_ranks,
    mean_test,
)
from genesift.kernels.arrays import Floats

RANKING, BY_SIZE, BY_STUDY = "ranking.csv", "ranking_by_size.csv", "ranking_by_study.csv"
SETTING = ["strategy", "settings"]
MEASURES = ["metric", "difference", "gene_count", "stability", "seconds"]
"""With ``study``, ``SETTING`` and ``size``, the columns of the rows that are ranked."""


@dataclass(frozen=True, eq=False)
class StudyRanking:
    studies: int
    effective_studies: float
    """Fewer where studies have related outcomes on the same samples."""
    sizes: list[int | None]
    """Those over which each study's rows were averaged."""
    halved: bool
    """Whether differences in a correlation were halved, to stand beside those in an AUC or a concordance."""
    critical_difference: float
    """Between two mean ranks. NaN with too few studies."""
    tables: dict[str, pd.DataFrame] = unrecorded()


class _Table(NamedTuple):
    settings: pd.DataFrame
    """A row for each, the best first."""
    cells: pd.DataFrame
    """A row for each setting and study."""
    critical_difference: float


def rank_across_studies(grid: Grid, rows: pd.DataFrame) -> StudyRanking | None:
    """None unless several studies and several settings have finished.

    Panels of a strategy's own size are not of equal size, so they count only if the grid has no other.
    """
    finished = rows[rows["metric"].notna()]
    sizes: list[int | None] = [size for size in grid.sizes if size is not None] or [None]
    if len(grid.entries) < 2 or len(finished.drop_duplicates(SETTING)) < 2:
        return None
    names, related = [entry.name for entry in grid.entries], related_studies([one.study for one in grid.entries])
    # Each metric runs from chance to 1. That is 0.5 for an AUC and 1 for a correlation.
    spans = pd.Series([1 - entry.study.outcome.chance for entry in grid.entries], names)
    finished = finished.assign(difference=finished["difference"] * finished["study"].map(spans.min() / spans))
    whole = _ranked(finished, sizes, names, related)
    if len(whole.settings) < 2 or whole.cells["study"].nunique() < 2:
        return None
    tables = {RANKING: whole.settings, BY_STUDY: whole.cells}
    if len(grid.sizes) > 1:
        each = [_ranked(finished, [size], names, related).settings.assign(size=size) for size in grid.sizes]
        columns = [*SETTING, "size", *whole.settings.columns.drop(SETTING)]
        by_size = pd.concat([table.astype({"size": "Int64"}) for table in each if len(table)], ignore_index=True)
        tables[BY_SIZE] = by_size[columns]
    ranked = np.isin(names, whole.cells["study"])
    effective, halved = effective_tasks(related, ranked), spans.nunique() > 1
    return StudyRanking(int(ranked.sum()), effective, sizes, halved, whole.critical_difference, tables)


def _ranked(rows: pd.DataFrame, sizes: Sequence[int | None], studies: list[str], related: Floats) -> _Table:
    """A setting counts in a study only if it has finished at all these sizes."""
    groups = rows[rows["size"].fillna(0).isin([size or 0 for size in sizes])].groupby([*SETTING, "study"], sort=False)
    cells = groups[MEASURES].mean()[groups.size() == len(sizes)]
    if cells.empty:
        return _Table(pd.DataFrame(), cells.reset_index(), np.nan)
    # A difference that only some sizes have would not be the same mean.
    cells["difference"] = cells["difference"].where(groups["difference"].count() == len(sizes))
    metrics, differences = (cells[name].unstack("study").reindex(columns=studies) for name in MEASURES[:2])
    tests = [mean_test(row, related) for row in differences.to_numpy()]
    table = pd.DataFrame(
        [test.mean for test in tests], metrics.index, ["difference", "difference_low", "difference_high"]
    )
    table.insert(0, "studies", metrics.count(axis=1))
    adjusted, rounded = holm([test.p for test in tests]), differences.round(DECIMALS)
    is_baseline = np.array([key == (BASELINE, "") for key in table.index], bool)
    table = table.assign(
        adjusted_p=adjusted,
        verdict=np.where(is_baseline, "reference", verdicts(table["difference"], adjusted, least=0)),
        wins=rounded.gt(0).sum(axis=1),
        ties=rounded.eq(0).sum(axis=1),
        losses=rounded.lt(0).sum(axis=1),
        worst_difference=differences.min(axis=1),
        mean_rank=mean_ranks(metrics.to_numpy()),
    ).join(cells[MEASURES[2:]].groupby(SETTING).mean())
    order = np.lexsort((table["mean_rank"], -table["difference"].mask(is_baseline, 0).round(DECIMALS)))
    fewest = min(effective_tasks(related, known) for known in np.unique(metrics.notna().to_numpy(), axis=0))
    distance = critical_difference(len(table), fewest) if fewest >= LEAST_TASKS and len(table) > 1 else np.nan
    return _Table(table.take(order).reset_index(), cells.reset_index().rename(columns={"metric": "value"}), distance)
