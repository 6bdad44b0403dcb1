"""What ``--platform`` takes: a GEO platform, an annotation table, or a map in two columns."""

from pathlib import Path

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, listing
from genesift.engine.readers.delimited import Delimited, are_numbers, locate_table, read_bytes
from genesift.engine.readers.platform_table import platform_of, symbol_column, telling_columns
from genesift.engine.readers.soft import SOFT_START, soft_platform
from genesift.engine.readers.workbook import WORKBOOK, workbook_table
from genesift.engine.studies.file_names import ending
from genesift.engine.studies.gene_ids import ENSEMBL
from genesift.engine.studies.probes import Platform, make_platform

_NAME_HEADINGS = ("gene", "genename")
"""A symbol in maps from BioMart, but a number or a description in Agilent's tables, which also have symbols."""


def read_platform(path: Path) -> Platform:
    if ending(path) == WORKBOOK:
        return _from_table(workbook_table(path, "platform", _is_header, header_optional=True))
    content = read_bytes(path)
    if SOFT_START.match(content):
        return soft_platform(path, content)
    return _from_table(locate_table(path, content, _is_header, header_optional=True))


def _is_header(row: list[str]) -> bool:
    return len(row) > 1 and _symbols(row) is not None


def _symbols(header: list[str]) -> int | None:
    named = (k for k, name in reversed(list(enumerate(header))) if column_key(name) in _NAME_HEADINGS)
    column = symbol_column(header)
    return next(named, None) if column is None else column


def _from_table(table: Delimited) -> Platform:
    header, first = table.header, table.margin
    first += _starts_with_row_numbers(table)
    if len(header) - first == 2:
        ids, genes = table.texts([first, first + 1])
        backwards = _ensembl_share(genes) > 1 / 2 > _ensembl_share(ids) or _heads_genes_first(header[first:])
        return make_platform(str(table.path), *((genes, ids) if backwards else (ids, genes)))
    symbols = _symbols(header[first:])
    if not symbols:
        raise InputError(
            f"{table.path} is no map of ids to genes: its columns are {listing(filter(None, header))}. Give two "
            "columns, the table's ids and then their genes, or more with the ids first and a column 'symbol'."
        )
    wanted = [first + k for k in telling_columns(header[first:], symbols)]
    return platform_of(table.path, [header[k] for k in wanted], table.texts(wanted))


def _starts_with_row_numbers(table: Delimited) -> bool:
    """R and pandas save the rows' names under no heading. They are numbers, unless the user made them the ids."""
    header = table.header[table.margin :]
    if len(header) <= 2 or header[0] or not any(header):
        return False
    return are_numbers(table.texts([table.margin])[0])


def _heads_genes_first(header: list[str]) -> bool:
    return symbol_column(header) == 0 or (_symbols(header) == 0 and column_key(header[1]).startswith("probe"))


def _ensembl_share(names: list[str]) -> float:
    return sum(bool(ENSEMBL.fullmatch(name)) for name in names) / max(len(names), 1)
