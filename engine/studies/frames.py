"""Turns DataFrames and AnnData objects into the tables that a file would give."""

from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, quoted
from genesift.engine.studies.annotations import annotation_note, named_annotations
from genesift.engine.studies.matching import Tables, find_column
from genesift.engine.studies.sheets import ID_COLUMNS, SAMPLE_HEADINGS, as_text, own_sheet


@runtime_checkable
class Annotated(Protocol):
    """What is used of an AnnData, so that its library need not be installed."""

    obs: Any
    var_names: Any

    def to_df(self) -> pd.DataFrame: ...


Frames: TypeAlias = tuple[pd.DataFrame, pd.DataFrame | None] | Annotated
"""Values, as samples × features, and their sample sheet. An AnnData holds both."""


def as_tables(name: str, frames: Frames) -> Tables:
    if isinstance(frames, Annotated):
        frames = _from_anndata(name, frames)
    if not (isinstance(frames, tuple | list) and len(frames) == 2 and isinstance(frames[0], pd.DataFrame)):
        raise InputError(
            f"Give {quoted(name)} as a pair of DataFrames (values and sample sheet), or as an AnnData. For an array, "
            "use pandas.DataFrame(values, index=samples, columns=genes). read_study takes paths."
        )
    source, sheet = f"the expression of {quoted(name)}", frames[1]
    expression, notes = _without_annotation(frames[0])
    try:
        values = expression.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} holds something that is not a number ({error}). Remove such columns.") from None
    if not values.size:
        raise InputError(f"{source} holds no numbers. It needs a row for each sample and a column for each gene.")
    index, genes = ([str(name).strip() for name in axis] for axis in expression.axes)
    if sheet is not None:
        sheet = pd.DataFrame(sheet).rename(columns=str)
        if _has_ids_in_index(sheet, index, name):
            sheet = sheet.reset_index(names="sample")
        sheet = sheet.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    table = pd.DataFrame(values, index, genes, copy=False)
    return Tables(name, table, sheet, source, f"the sheet of {quoted(name)}", notes=notes)


def _from_anndata(name: str, data: Annotated) -> tuple[pd.DataFrame, pd.DataFrame]:
    try:
        values = data.to_df()
    except ValueError:
        raise InputError(f"The AnnData {quoted(name)} has no X. Put the values there.") from None
    columns = {str(column): as_text(cells) for column, cells in data.obs.items()}
    return values, own_sheet(as_text(values.index), columns)


def _without_annotation(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Without columns of words. The first of them holds the ids, if the index only numbers the rows."""
    others = [k for k, kind in enumerate(table.dtypes) if not pd.api.types.is_numeric_dtype(kind)]
    words = [k for k in others if _holds_no_number(table.iloc[:, k])]
    if table.columns.size and column_key(str(table.columns[0])) in SAMPLE_HEADINGS and _has_row_numbers(table):
        words = sorted({*words, 0}) if pd.api.types.is_integer_dtype(table.iloc[:, 0]) else words
    dropped = sorted({*words, *named_annotations([str(name) for name in table.columns])})
    if not dropped:
        return table, []
    rest = table.iloc[:, ~np.isin(np.arange(table.shape[1]), dropped)]
    if words[:1] == [0] and _has_row_numbers(table):
        rest, dropped = rest.set_axis(as_text(table.iloc[:, 0])), dropped[1:]
    return rest, annotation_note(table.columns[dropped])


def _has_row_numbers(table: pd.DataFrame) -> bool:
    return table.index.name is None and pd.api.types.is_integer_dtype(table.index)


def _holds_no_number(cells: "pd.Series[Any]") -> bool:
    return bool(cells.notna().any() and pd.to_numeric(cells.astype(object), errors="coerce").isna().all())


def _has_ids_in_index(sheet: pd.DataFrame, samples: list[str], source: str) -> bool:
    """The row numbers that pandas gives are ids only if no column is named for ids, and the expression has them too."""
    if find_column(sheet, ID_COLUMNS[0], source):
        return False
    if not _has_row_numbers(sheet):
        return True
    named = any(find_column(sheet, name, source) for name in ID_COLUMNS)
    return sheet.columns.empty or (not named and not set(samples).isdisjoint(map(str, sheet.index)))
