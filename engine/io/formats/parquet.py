"""Parquet tables, read some columns at a time."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from genesift.engine.data.sheets import as_text
from genesift.engine.errors import InputError
from genesift.engine.io.files import is_packed
from genesift.engine.io.formats.delimited import ID_HEADINGS, MAX_BYTES, clean, locate_table
from genesift.engine.io.formats.expression_table import (
    BLOCK_VALUES,
    ExpressionTable,
    annotation_note,
    as_frame,
    check_size,
    named_annotations,
    with_read_errors,
)
from genesift.engine.io.formats.long_table import MOST_COLUMNS, read_long
from genesift.engine.names import column_key, duplicates, listing

PARQUET = ".parquet"


def read_parquet(path: Path) -> ExpressionTable:
    with with_read_errors(path, "Parquet"), _opened(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        if long := _as_long(path, file):
            return long
        id_column = _id_column(path, schema)
        apart = {id_column, *_indexes(schema)}
        others = [field for field in schema if field.name not in apart]
        named = named_annotations([field.name for field in others])
        samples = [field.name for k, field in enumerate(others) if k not in named and _is_numeric(field.type)]
        _check_text_size(path, file, {id_column})
        ids = as_text(file.read([id_column]).column(id_column).to_pandas())
        if len(ids) != rows:
            raise ValueError(f"it declares {rows:,} rows and holds {len(ids):,}")
        values, step = np.empty((len(samples), rows)), max(BLOCK_VALUES // max(rows, 1), 1)
        for start in range(0, len(samples), step):
            block = file.read(samples[start : start + step])
            for k, name in enumerate(samples[start : start + step], start):
                values[k] = block[name].cast(pa.float64(), safe=False).to_numpy()
    kept = set(samples)
    notes = annotation_note(field.name for field in others if field.name not in kept)
    return ExpressionTable("Parquet", as_frame(path, values, [clean(name) for name in samples], ids), notes=notes)


def parquet_sheet(path: Path) -> pd.DataFrame:
    with with_read_errors(path, "Parquet"), _opened(path) as file:
        _check_text_size(path, file, set(file.schema_arrow.names))
        table = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
        return pd.DataFrame({name: as_text(cells) for name, cells in table.items()}, dtype=object)


def _as_long(path: Path, file: Any) -> ExpressionTable | None:
    """A narrow table with two columns of text may have a row for each sample and gene."""
    schema = file.schema_arrow
    plain = [field for field in schema if not (pa.types.is_nested(field.type) or field.name.startswith("__index_"))]
    if len(schema) > MOST_COLUMNS or sum(not _is_numeric(field.type) for field in plain) < 2:
        return None
    _check_text_size(path, file, set(schema.names))
    text = io.BytesIO()
    pyarrow.csv.write_csv(file.read([field.name for field in plain]), text)
    return read_long(locate_table(path, text.getvalue(), separators=","), "Parquet", tpm=False)


def _opened(path: Path) -> Any:
    import pyarrow.parquet

    if is_packed(path):
        raise InputError(f"{path} is compressed, but Parquet has its own compression. Decompress it first.")
    file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, page_checksum_verification=True)
    metadata = file.metadata
    groups = sum(metadata.row_group(k).num_rows for k in range(metadata.num_row_groups))
    check_size(path, max(metadata.num_rows, groups), metadata.num_columns)
    if repeated := duplicates(file.schema_arrow.names):
        raise InputError(f"{path} has duplicate column names: {listing(repeated)}. Give each its own.")
    return file


def _check_text_size(path: Path, file: Any, names: set[str]) -> None:
    columns = [k for k, name in enumerate(file.schema.names) if name in names]
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    if sum(group.column(k).total_uncompressed_size for group in groups for k in columns) > MAX_BYTES:
        raise InputError(f"{path} holds over {MAX_BYTES >> 30} GiB of text, which is the limit. Split it into cohorts.")


def _indexes(schema: Any) -> list[str]:
    """The columns that pandas saved its index in. It saves a plain range as a description instead."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]


def _id_column(path: Path, schema: Any) -> str:
    """A named or textual index, or else the first column if it is named for ids, or else the first of text."""
    indexes, text = _indexes(schema), [field.name for field in schema if not _is_numeric(field.type)]
    chosen = [name for name in indexes if name in text or not name.startswith("__index_level_")]
    named = [name for name in schema.names[:1] if column_key(name) in ID_HEADINGS]
    if found := chosen or named or text or indexes:
        return str(found[0])
    raise InputError(f"{path} has no column of ids. Save it with the gene ids as its index, or in a column 'gene'.")


def _is_numeric(kind: Any) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null
    return any(test(kind) for test in tests)
