"""A time course of a study's genes: one value for each time, and an even grid on which to test them."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from genesift.engine.data.study import TimeCourse
from genesift.engine.errors import InputError
from genesift.engine.io.gene_ids.identity import count_genes, pair_genes
from genesift.engine.io.matching import CohortTables, match
from genesift.engine.io.omics.links import no_match
from genesift.engine.names import column_key, counted, folded, is_missing, listing, quoted
from genesift.kernels.arrays import Floats

_SECONDS = {
    name + plural: seconds
    for names, seconds in {
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": 86_400,
        "w wk week": 604_800,
        "month": 2_629_800,
    }.items()
    for name in names.split()
    for plural in ("", "s")
}
_TIME_WORD = "(?:time(?:point)?s?|tp?)"
_UNIT = f"(?:{'|'.join(_SECONDS)})"
_HEADING = re.compile(rf"{_TIME_WORD}(?:in)?[(\[]?{_UNIT}?[)\]]?|(?=...){_UNIT}")
"""``time``, ``hour``, ``Time (min)`` and their like."""
# S1 is a sample, and not a second.
_CELL = re.compile(
    rf"(?:(?:{_TIME_WORD}|(?!s)({_UNIT}))[ _-]?)?([+-]?(?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d\d?)?)[ _]?({_UNIT})?"
)
MAX_FILLED_SHARE = 0.2
"""Of a gene's time points, and of the grid's, the most that may be made up by interpolation."""
EVEN_TOLERANCE = 0.02
"""Times that are within this share of a step of the grid, as rounded thirds of an hour are, count as on it."""
FLAT = 1e-12
"""A series whose range is under this share of its size is constant, but for the rounding of replicates' means."""


def make_time_course(tables: CohortTables, genes: pd.Index) -> tuple[TimeCourse, list[str], list[str]]:
    """The time course, with notes and cautions. Without a sheet, the sample ids are the times."""
    fix = "Write the time since the start as a number."
    if tables.sheet is None:
        tables = _with_sheet(tables, genes)
        fix = "Name each sample by its time, or give a sample sheet with a column 'time'."
    samples, names, values, _, sheet, notes, *_ = match(tables)
    sample_times = _parse_times(list(sheet[_time_column(sheet, tables.sheet_source)]), tables.sheet_source, fix)
    indices = pair_genes(names, list(genes))
    if (indices < 0).all():
        fix = "Use the same kind of gene id in both."
        raise no_match(tables.expression_source, "genes", list(names), "the expression data", list(genes), fix)

    means = pd.DataFrame(values[:, indices >= 0], columns=genes[indices[indices >= 0]]).groupby(sample_times).mean()
    means, timed = means.sort_index(axis=1), int(np.isfinite(sample_times).sum())
    if len(means) < 2:
        raise InputError(
            f"{tables.expression_source} has {counted(len(means), 'time point')}, which is too few for a time course. "
            "Give each sample its own time."
        )
    if timed < len(samples):
        notes.append(f"{tables.name}: left out {counted(len(samples) - timed, 'sample')} without a time.")
    if timed > len(means):
        notes.append(f"{tables.name}: {timed:,} samples were averaged into {len(means):,} time points.")
    varies = means.max() - means.min() > FLAT * means.abs().max()
    usable = means.loc[:, varies & (means.isna().mean() <= MAX_FILLED_SHARE)]
    notes.append(
        f"{tables.name}: {means.shape[1]:,} of its {counted(len(names), 'gene')} match the expression data, and "
        f"{usable.shape[1]:,} of those vary and have enough values to be tested."
    )
    # Gaps are bridged by straight lines, and one at an end takes the nearest value.
    filled = usable.interpolate("index", limit_direction="both").to_numpy(np.float64, copy=True)
    course = TimeCourse(tables.expression_source, usable.columns, filled, _even_grid(means.index.to_numpy(np.float64)))
    return course, notes, _grid_cautions(course, tables.name)


def _time_column(sheet: pd.DataFrame, source: str) -> str:
    found = [name for name in sheet.columns if _HEADING.fullmatch(column_key(name))]
    if len(found) > 1:
        raise InputError(f"{source}: the columns {listing(found)} could each contain the times. Rename all but one.")
    if not found:
        raise InputError(
            f"{source} has no column of times. Besides the sample ids, its columns are {listing(sheet.columns, 12)}. "
            "Name the right one 'time'."
        )
    return found[0]


def _parse_times(cells: Sequence[str], source: str, fix: str) -> Floats:
    """Numbers, or NaN for a missing time. Where units differ, as in 30min and 2h, all are put in the largest."""
    numbers, units = np.full(len(cells), np.nan), np.zeros(len(cells))
    for k, cell in enumerate(cells):
        if parts := _CELL.fullmatch(folded(cell)):
            numbers[k], units[k] = float(parts[2].replace(",", ".")), _SECONDS.get(parts[3] or parts[1], 0)
        elif not is_missing(cell):
            raise InputError(f"{source}: {quoted(cell)} is not a time, such as 2, 0.5 or 30min. {fix}")
    if len(set(units[units > 0])) < 2:
        return numbers
    if bare := list(compress(cells, (units == 0) & (np.abs(numbers) > 0))):
        raise InputError(f"{source}: the times are in several units, and {listing(bare)} has none. Give it its unit.")
    converted: Floats = numbers * units / units.max()
    return converted


def _with_sheet(tables: CohortTables, genes: pd.Index) -> CohortTables:
    """A lone table names its samples by their times, on either axis. Replicates share one, so each gets a number."""
    rows, columns = (count_genes(axis, list(genes)) for axis in tables.expression.axes)
    values = tables.expression.T if rows > columns else tables.expression
    sheet = pd.DataFrame({"sample": [f"{time} (no. {k + 1})" for k, time in enumerate(values.index)]})
    return tables._replace(
        expression=values.set_axis(list(sheet["sample"])),
        sheet=sheet.assign(time=list(values.index)),
        sheet_source=tables.expression_source,
    )


def _even_grid(times: Floats) -> Floats:
    """At the median step, unless that would make up too many points: then with as many as were measured."""
    rows = np.arange(len(times), dtype=np.float64)
    at_median = np.round((times[-1] - times[0]) / np.median(np.diff(times))) + 1
    count = int(at_median) if at_median * (1 - MAX_FILLED_SHARE) <= len(times) else len(times)
    grid = np.interp(np.linspace(times[0], times[-1], count), times, rows)
    return np.where(np.abs(grid - grid.round()) <= EVEN_TOLERANCE, grid.round(), grid)


def _grid_cautions(course: TimeCourse, name: str) -> list[str]:
    if np.array_equal(course.grid, np.arange(len(course.values))):
        return []
    between = int((course.grid % 1 > 0).sum())
    caution = (
        f"The {len(course.values):,} times of {name} are unevenly spaced, so the series was resampled to an even grid "
        f"of {len(course.grid):,} points, of which {between:,} are interpolated."
    )
    return [f"{caution} That smooths the series, and makes the tests' p-values too small." if between else caution]
