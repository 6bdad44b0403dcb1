"""Matches an expression table with its sample sheet by id, and leaves one column for each gene."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.sheets import ID_COLUMNS, SAMPLE_HEADINGS, find_column, without_row_numbers
from genesift.engine.errors import InputError
from genesift.engine.io.files import file_key
from genesift.engine.io.formats.expression_table import AssayDesign
from genesift.engine.io.gene_ids.identity import count_genes
from genesift.engine.io.probes import COUNT_SUMMARIES, OTHER_FEATURES, Platforms, date_cautions, map_probes
from genesift.engine.io.repeated_labels import one_row_per_sample, second_label_cautions
from genesift.engine.names import (
    as_list,
    column_key,
    counted,
    duplicates,
    folded,
    is_missing,
    listing,
    loose_key,
    match_ids,
    quoted,
    r_key,
)
from genesift.engine.options.groups import SheetOptions
from genesift.kernels.arrays import Bools, Floats, Ints

SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average", "median")
LARGEST_VALUE = 1e100
"""Anything larger is no measurement, and its square may overflow."""
BLOCK_VALUES = 1 << 24
"""A larger table is rearranged where it lies, this many values at a time."""


class CohortTables(NamedTuple):
    """One source's tables, as they were read."""

    name: str
    expression: pd.DataFrame
    """Samples × genes, or the other way round if the sheet's ids say so."""
    sheet: pd.DataFrame | None
    """All text."""
    expression_source: str
    sheet_source: str
    format: str = "DataFrame"
    embedded_sheet: pd.DataFrame | None = None
    """The sheet in the expression's own file, if ``sheet`` is another. It adds the columns which that lacks."""
    platforms: Platforms = Platforms()
    scale: str | None = None
    """What the file's format implies."""
    notes: Sequence[str] = ()
    """Clauses on what the reader left out."""
    known_genes: Collection[str] = ()
    """Without a sheet, these tell which axis holds the genes."""
    options: SheetOptions = SheetOptions()
    """How to understand them. With a case or a control only if the source has its own."""
    overwrite: bool = False
    """Whether the expression's memory may be overwritten."""
    design: AssayDesign = AssayDesign()


class Matched(NamedTuple):
    samples: list[str]
    genes: pd.Index
    values: Floats
    maxima: dict[str, Floats]
    sheet: pd.DataFrame
    """Row for row with the samples, without the column of ids."""
    notes: list[str]
    cautions: list[str]
    totals: Floats
    """Each sample's sum over all features, dropped probes included."""
    transposed: bool


def match(tables: CohortTables) -> Matched:
    """The values that it returns are the caller's own."""
    if tables.sheet is not None:
        tables = _by_file_names(tables._replace(sheet=without_row_numbers(tables.sheet)))
    expression, source = tables.expression, tables.expression_source
    ids: list[str] = []
    if tables.sheet is not None:
        column = _id_column(tables.sheet, tables)
        ids = list(tables.sheet.iloc[:, column])
        sheet = tables.sheet.iloc[:, [k for k in range(tables.sheet.shape[1]) if k != column]]
        # Genes are many, so they are looked at only where the rows leave a doubt.
        rows_fit = set(ids) == set(expression.index.tolist())
        transposed = not rows_fit and _fit(ids, expression.columns) > _fit(ids, expression.index)
    else:
        known = [*tables.known_genes, *(probe for platform in tables.platforms.given for probe in platform.genes)]
        in_rows, in_columns = (_overlap(known, axis, loose_key) for axis in expression.axes)
        if tables.known_genes and in_rows == in_columns == 0:
            in_rows, in_columns = (count_genes(tables.known_genes, axis.tolist()) for axis in expression.axes)
        transposed = in_rows > in_columns
    expression, notes = _without_summaries(expression.T if transposed else expression, ids, tables.name)
    notes += [f"{tables.name}: {clause}." for clause in tables.notes]
    measured = list(expression.index)
    _check_ids(measured, source)
    if tables.sheet is None:
        ids, rows, sheet = measured, np.arange(len(measured)), pd.DataFrame(index=range(len(measured)))
    else:
        ids, rows, sheet, clauses = _measured_rows(ids, sheet, measured, tables)
        notes += [f"{tables.name}: {clause}." for clause in clauses]
    doubts = second_label_cautions(sheet, ids, tables.options.label or "label", tables.sheet_source)
    if tables.embedded_sheet is not None and not transposed:
        more, keys = tables.embedded_sheet.iloc[rows, 1:], set(map(column_key, sheet.columns))
        sheet = sheet.assign(**{name: list(more[name]) for name in more.columns if column_key(name) not in keys})

    order = sorted(range(len(ids)), key=ids.__getitem__)
    table = expression.to_numpy(np.float64)
    blank = np.isnan(np.fmax.reduce(table, axis=1))[rows] & _unlabelled(sheet, tables)
    if blank.any() and not blank.all():
        names = listing(ids[k] for k in order if blank[k])
        notes.append(f"{tables.name}: left out {names}, with neither values nor a label.")
        order = [k for k in order if not blank[k]]
    samples, values = [ids[k] for k in order], _take(table, rows[order], 0, tables.overwrite)
    _check_values(values, samples, expression.columns, source)
    features = expression.columns.tolist()
    measures = np.array([bool(name) and not _is_summary(name) for name in features])
    totals = np.array([np.nansum(np.sort(row[measures])) for row in values])
    mapped = map_probes(features, tables.platforms, tables.name, source)
    genes, values, maxima, gene_notes = _one_column_per_gene(mapped.genes, values, tables.name)
    if genes.empty:
        raise InputError(f"{source} has no gene ids. Put them in its first column.")
    notes += [*mapped.notes, *gene_notes]
    cautions = [*doubts, *mapped.cautions, *date_cautions(genes.tolist(), tables.name)]
    sheet = sheet.iloc[order].reset_index(drop=True)
    return Matched(samples, genes, values, maxima, sheet, notes, cautions, totals, transposed)


def _by_file_names(tables: CohortTables) -> CohortTables:
    """Counters name a sample by its file. If the sheet has no such id, the names are compared without endings."""
    sheet, names = tables.sheet, tables.expression.index
    if sheet is None or any(_overlap(sheet.to_numpy().ravel(), axis) for axis in tables.expression.axes):
        return tables
    keys = [file_key(name) for name in names]
    for _, cells in sheet.items():
        indices = {file_key(cell): k for k, cell in enumerate(cells)}
        if len(indices) == len(cells) and len(set(keys)) == len(keys) and not indices.keys().isdisjoint(keys):
            ids = list(sheet[column] if (column := find_column(sheet, ID_COLUMNS[0], tables.sheet_source)) else cells)
            renamed = [ids[indices[key]] if key in indices else name for name, key in zip(names, keys, strict=True)]
            values, genes = tables.expression.to_numpy(), tables.expression.columns
            return tables._replace(expression=pd.DataFrame(values, pd.Index(renamed), genes, copy=False))
    return tables


def _take(values: Floats, indices: Ints, axis: int, overwrite: bool) -> Floats:
    """As ``numpy.take``, for distinct indices, and without a second copy of a large table that may be overwritten."""
    if not overwrite or values.size <= BLOCK_VALUES:
        return np.ascontiguousarray(values[:, indices] if axis else values[indices])
    values.setflags(write=True)
    lines = values.T if axis else values
    if not np.array_equal(indices, np.arange(len(indices))):
        step = max(BLOCK_VALUES // len(lines), 1)
        for start in range(0, lines.shape[1], step):
            lines[: len(indices), start : start + step] = lines[indices, start : start + step]
    return values[:, : len(indices)] if axis else values[: len(indices)]


def _is_summary(name: str) -> bool:
    return name in COUNT_SUMMARIES or folded(name) in SUMMARY_ROWS


def _without_summaries(expression: pd.DataFrame, ids: list[str], cohort: str) -> tuple[pd.DataFrame, list[str]]:
    """``Mean`` is no sample, unless the sheet lists it."""
    names = set(SUMMARY_ROWS) - set(map(folded, ids))
    summaries = np.array([folded(name) in names for name in expression.index], bool)
    if summaries.all() or not summaries.any():
        return expression, []
    return expression[~summaries], [f"{cohort}: left out the summary column {listing(expression.index[summaries])}."]


def _unlabelled(sheet: pd.DataFrame, tables: CohortTables) -> Bools:
    column = find_column(sheet, tables.options.label or "label", tables.sheet_source)
    return sheet[column].map(is_missing).to_numpy(bool) if column else np.zeros(len(sheet), bool)


def _overlap(ids: Iterable[str], others: Iterable[str], key: Callable[[str], str] = folded) -> int:
    return len(set(map(key, as_list(ids))).intersection(map(key, as_list(others))))


def _fit(ids: list[str], axis: pd.Index) -> tuple[int, bool, int]:
    """How well an axis holds the sheet's ids. Numbers may be on both, as samples and as genes."""
    shared = _overlap(ids, axis, r_key)
    return shared, shared == len(axis), _overlap(ids, axis)


def _id_column(sheet: pd.DataFrame, tables: CohortTables) -> int:
    """The column named ``sample`` unless it has none of the expression table's ids, or else the one with the most."""
    name = find_column(sheet, ID_COLUMNS[0], tables.sheet_source)
    if name and _overlap(sheet[name], tables.expression.index):
        return list(sheet.columns).index(name)
    known = {folded(name) for axis in tables.expression.axes for name in axis.tolist()}
    in_r = set(map(r_key, known))

    def score(k: int) -> tuple[int, int, bool]:
        cells = set(map(folded, sheet.iloc[:, k]))
        return len(set(map(r_key, cells)) & in_r), len(cells & known), column_key(sheet.columns[k]) in SAMPLE_HEADINGS

    if name and score(index := list(sheet.columns).index(name))[0]:
        return index
    scores = [score(k) for k in range(sheet.shape[1])]
    best = scores.index(max(scores))
    ties = [k for k, each in enumerate(scores) if each == scores[best]]
    if scores[best][0] and any(not sheet.iloc[:, k].equals(sheet.iloc[:, best]) for k in ties):
        raise InputError(
            f"{tables.sheet_source}: the columns {listing(sheet.columns[ties])} could each contain the sample ids. "
            "Name the right one 'sample'."
        )
    return best


def _check_ids(ids: Sequence[str], source: str) -> None:
    if "" in ids:
        raise InputError(f"{source}: sample number {ids.index('') + 1} has no id. Give it one, or remove it.")
    if repeated := duplicates(ids):
        raise InputError(f"{source} has duplicate sample ids: {listing(repeated)}. Give each sample its own id.")


def _measured_rows(
    ids: list[str], sheet: pd.DataFrame, measured: list[str], tables: CohortTables
) -> tuple[list[str], Ints, pd.DataFrame, list[str]]:
    """The sheet's ids that have values, their rows in the table and in the sheet, and clauses on the rest."""
    distinct = list(filter(None, dict.fromkeys(ids)))
    found = dict(zip(distinct, match_ids(distinct, measured).tolist(), strict=True))
    absent, taken = [name for name, k in found.items() if k < 0], set(found.values())
    if unlisted := [name for k, name in enumerate(measured) if k not in taken]:
        if not absent:
            # An empty or repeated id may stand for the one that is missing.
            _check_ids(ids, tables.sheet_source)
        only = {tables.sheet_source: absent, tables.expression_source: unlisted}
        faults = [f"only {source} has {listing(names)}" for source, names in only.items() if names]
        raise InputError(
            f"Some samples do not match by id: {', and '.join(faults)}. Make the ids the same in both files. "
            "To leave a sample of the table out, give it a row in the sheet with an empty label."
        )
    kept = [k for k, name in enumerate(ids) if found.get(name, -1) >= 0]
    ids, sheet, clauses = one_row_per_sample(
        [ids[k] for k in kept], sheet.iloc[kept], tables.options, tables.sheet_source
    )
    if absent:
        clauses.append(
            f"left out {counted(len(absent), 'sample')} of the sheet without expression values: {listing(absent)}"
        )
    return ids, np.array([found[name] for name in ids], np.int64), sheet, clauses


def _check_values(values: Floats, samples: list[str], genes: pd.Index, source: str) -> None:
    highest = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
    if (highest > LARGEST_VALUE).any():
        row = int((highest > LARGEST_VALUE).argmax())
        column = int((np.abs(values[row]) > LARGEST_VALUE).argmax())
        raise InputError(
            f"{source}: gene {quoted(genes[column])} is {values[row, column]} in sample {quoted(samples[row])}. "
            "Write it as NA, or add an offset before taking logarithms."
        )
    if empty := [samples[k] for k in np.flatnonzero(np.isnan(highest))]:
        raise InputError(
            f"{source} has no values at all for {listing(empty)}. Remove such samples, or empty their labels."
        )


def _one_column_per_gene(
    names: list[str | None], values: Floats, cohort: str
) -> tuple[pd.Index, Floats, dict[str, Floats], list[str]]:
    """Of the probes that share an id, keep the one of highest mean, and each sample's highest value beside it."""
    probes: dict[str, list[int]] = {}
    for k, name in enumerate(names):
        if name is not None:
            probes.setdefault(name, []).append(k)
    notes = []
    if nameless := probes.pop("", []):
        notes.append(f"{cohort}: left out {counted(len(nameless), 'row')} without a gene id.")
    if totals := [name for name in probes if _is_summary(name) or name == OTHER_FEATURES]:
        probes = {name: columns for name, columns in probes.items() if name not in totals}
        notes.append(f"{cohort}: left out the summary row {listing(totals)}.")
    if repeated := [name for name, columns in probes.items() if len(columns) > 1]:
        notes.append(
            f"{cohort}: kept the row with the highest mean for {counted(len(repeated), 'repeated gene id')}. Frozen "
            "and reference scaling take each sample's highest row."
        )

    def score(k: int) -> tuple[float, bytes]:
        seen = values[~np.isnan(values[:, k]), k]
        # The values themselves break a tie, because the order of the rows must not.
        return seen.mean() if seen.size else -np.inf, values[:, k].tobytes()

    genes = sorted(probes)
    columns = [probes[gene][0] if len(probes[gene]) == 1 else max(probes[gene], key=score) for gene in genes]
    maxima = {gene: np.fmax.reduce(values[:, probes[gene]], axis=1) for gene in repeated}
    return pd.Index(genes, name="gene"), _take(values, np.array(columns, np.int64), 1, overwrite=True), maxima, notes
