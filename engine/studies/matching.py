"""Matches an expression table with its sample sheet by id, and leaves one column for each gene."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, counted, folded, is_missing, listing, match_ids, quoted
from genesift.kernels.arrays import Bools, Floats

ID_COLUMNS = ("sample", "sample_id", "sample_name")
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average", "median")
LARGEST_VALUE = 1e100
"""Anything larger is no measurement, and its square may overflow."""


class Tables(NamedTuple):
    """One source's tables, as they were read."""

    name: str
    expression: pd.DataFrame
    """Samples × genes, or the other way round if the sheet's ids say so."""
    sheet: pd.DataFrame | None
    """All text."""
    expression_source: str
    sheet_source: str


class Matched(NamedTuple):
    samples: list[str]
    genes: pd.Index
    values: Floats
    peaks: dict[str, Floats]
    sheet: pd.DataFrame
    """Row for row with the samples, without the column of ids."""
    notes: list[str]


def find_column(sheet: pd.DataFrame, name: str, source: str) -> str | None:
    """The column of this name, in any letter case."""
    found = [column for column in sheet.columns if column == name]
    found = found or [column for column in sheet.columns if column_key(column) == column_key(name)]
    if len(found) > 1:
        raise InputError(f"{source} has {len(found)} columns named {quoted(name)}. Rename all but one.")
    return found[0] if found else None


def match(tables: Tables, label: str = "label") -> Matched:
    expression, source = tables.expression, tables.expression_source
    ids: list[str] = []
    if tables.sheet is not None:
        column = _id_column(tables.sheet, tables)
        ids = list(tables.sheet.iloc[:, column])
        sheet = tables.sheet.iloc[:, [k for k in range(tables.sheet.shape[1]) if k != column]]
        if _overlap(ids, expression.columns) > _overlap(ids, expression.index):
            expression = expression.T
    expression, notes = _without_summaries(expression, ids, tables.name)
    measured = list(expression.index)
    _check_ids(measured, source)
    if tables.sheet is None:
        ids, rows, sheet = measured, np.arange(len(measured)), pd.DataFrame(index=range(len(measured)))
    else:
        _check_ids(ids, tables.sheet_source)
        rows = match_ids(ids, measured)
        _check_matched(ids, measured, rows, tables)

    order = sorted(range(len(ids)), key=ids.__getitem__)
    table = expression.to_numpy(np.float64)
    blank = np.isnan(table).all(axis=1)[rows] & _unlabelled(sheet, label, tables.sheet_source)
    if blank.any() and not blank.all():
        names = listing(ids[k] for k in order if blank[k])
        notes.append(f"{tables.name}: left out {names}, with neither values nor a label.")
        order = [k for k in order if not blank[k]]
    samples, values = [ids[k] for k in order], table[rows[order]]
    _check_values(values, samples, expression.columns, source)
    genes, values, peaks, gene_notes = _one_column_per_gene(list(expression.columns), values, tables.name)
    if genes.empty:
        raise InputError(f"{source} has no gene ids. Put them in its first column.")
    return Matched(samples, genes, values, peaks, sheet.iloc[order].reset_index(drop=True), notes + gene_notes)


def _without_summaries(expression: pd.DataFrame, ids: list[str], cohort: str) -> tuple[pd.DataFrame, list[str]]:
    """``Mean`` is no sample, unless the sheet lists it."""
    names = set(SUMMARY_ROWS) - set(map(folded, ids))
    summaries = np.array([folded(name) in names for name in expression.index], bool)
    if summaries.all() or not summaries.any():
        return expression, []
    return expression[~summaries], [f"{cohort}: left out the summary column {listing(expression.index[summaries])}."]


def _unlabelled(sheet: pd.DataFrame, label: str, source: str) -> Bools:
    column = find_column(sheet, label, source)
    return sheet[column].map(is_missing).to_numpy(bool) if column else np.zeros(len(sheet), bool)


def _overlap(ids: Iterable[str], others: Iterable[str]) -> int:
    return len({folded(name) for name in ids} & {folded(name) for name in others})


def _id_column(sheet: pd.DataFrame, tables: Tables) -> int:
    """The column named ``sample``, or else the one that holds the most of the expression table's ids."""
    if name := find_column(sheet, ID_COLUMNS[0], tables.sheet_source):
        return list(sheet.columns).index(name)
    known = {folded(name) for axis in tables.expression.axes for name in axis}
    named = {column_key(name) for name in ID_COLUMNS}

    def merit(k: int) -> tuple[int, bool]:
        return len({folded(cell) for cell in sheet.iloc[:, k]} & known), column_key(sheet.columns[k]) in named

    best = max(range(sheet.shape[1]), key=merit)
    rivals = [k for k in range(sheet.shape[1]) if merit(k) == merit(best)]
    if merit(best)[0] and any(not sheet.iloc[:, k].equals(sheet.iloc[:, best]) for k in rivals):
        raise InputError(
            f"{tables.sheet_source}: the columns {listing(sheet.columns[rivals])} could each hold the sample ids. "
            "Name the right one 'sample'."
        )
    return best


def _check_ids(ids: Sequence[str], source: str) -> None:
    if "" in ids:
        raise InputError(f"{source}: sample number {ids.index('') + 1} has no id. Give it one, or remove it.")
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{source} has duplicate sample ids: {listing(repeated)}. Give each sample its own id.")


def _check_matched(ids: list[str], measured: list[str], rows: Iterable[int], tables: Tables) -> None:
    positions = list(rows)
    taken = set(positions)
    unmatched = {
        tables.sheet_source: [name for name, k in zip(ids, positions, strict=True) if k < 0],
        tables.expression_source: [name for k, name in enumerate(measured) if k not in taken],
    }
    faults = [f"only {source} has {listing(names)}" for source, names in unmatched.items() if names]
    if faults:
        raise InputError(
            f"Some samples do not match by id: {', and '.join(faults)}. Make the ids the same in both files. "
            "To leave a sample out, keep its row in the sheet and empty its label."
        )


def _check_values(values: Floats, samples: list[str], genes: pd.Index, source: str) -> None:
    wild = (values > LARGEST_VALUE) | (values < -LARGEST_VALUE)
    if wild.any():
        row, column = divmod(int(wild.argmax()), len(genes))
        raise InputError(
            f"{source}: gene {quoted(genes[column])} is {values[row, column]} in sample {quoted(samples[row])}. "
            "Write it as NA, or add an offset before taking logarithms."
        )
    if empty := [samples[k] for k in np.flatnonzero(np.isnan(values).all(axis=1))]:
        raise InputError(
            f"{source} has no values at all for {listing(empty)}. Remove such samples, or empty their labels."
        )


def _one_column_per_gene(
    names: list[str], values: Floats, cohort: str
) -> tuple[pd.Index, Floats, dict[str, Floats], list[str]]:
    """Of the probes that share an id, keep the one of highest mean, and each sample's highest value beside it."""
    probes: dict[str, list[int]] = {}
    for k, name in enumerate(names):
        probes.setdefault(name, []).append(k)
    notes = []
    if nameless := probes.pop("", []):
        notes.append(f"{cohort}: left out {counted(len(nameless), 'row')} without a gene id.")
    if totals := [name for name in probes if folded(name) in SUMMARY_ROWS]:
        probes = {name: columns for name, columns in probes.items() if name not in totals}
        notes.append(f"{cohort}: left out the summary row {listing(totals)}.")
    if repeated := [name for name, columns in probes.items() if len(columns) > 1]:
        notes.append(
            f"{cohort}: kept the row of highest mean for {counted(len(repeated), 'repeated gene id')}. "
            "Frozen scaling takes each sample's highest row."
        )

    def merit(k: int) -> tuple[float, bytes]:
        seen = values[~np.isnan(values[:, k]), k]
        # The values themselves break a tie, because the order of the rows must not.
        return seen.mean() if seen.size else -np.inf, values[:, k].tobytes()

    genes = sorted(probes)
    columns = [probes[gene][0] if len(probes[gene]) == 1 else max(probes[gene], key=merit) for gene in genes]
    peaks = {gene: np.fmax.reduce(values[:, probes[gene]], axis=1) for gene in repeated}
    return pd.Index(genes, name="gene"), values.take(columns, axis=1), peaks, notes
