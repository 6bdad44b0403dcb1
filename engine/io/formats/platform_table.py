"""The columns of a platform's annotation, as NCBI and each maker name them."""

from collections.abc import Sequence
from pathlib import Path

from genesift.engine.errors import InputError
from genesift.engine.io.files import Content
from genesift.engine.io.formats.delimited import Delimited, are_numbers, tab_cells
from genesift.engine.io.formats.expression_table import check_size
from genesift.engine.io.probes import ENSEMBL, Platform, make_platform
from genesift.engine.names import column_key, folded, listing

SYMBOL_HEADINGS = (
    *("genesymbol", "symbol", "hgncsymbol", "hugosymbol", "genesymbols", "ilmngene", "geneassignment"),
    *("externalgenename", "mirnaid", "orf"),
)
"""In order of preference, as ``column_key`` gives them."""
_NAME_HEADINGS = ("gene", "genename")
"""A symbol in maps from BioMart, but a number or a description in Agilent's tables, which also have symbols."""
_FLAG_HEADINGS = ("controltype", "spotid", "category", "species", "source", "sequencetype")
_NOT_CONTROL = ("", "false", "0")


def symbol_column(header: Sequence[str]) -> int | None:
    keys = [column_key(name) for name in header]
    return next((keys.index(heading) for heading in SYMBOL_HEADINGS if heading in keys), None)


def _platform_columns(header: Sequence[str], symbols: int) -> list[int]:
    """The ids, the symbols, and the columns that may mark a control."""
    return [0, symbols, *(k for k, name in enumerate(header) if k and column_key(name) in _FLAG_HEADINGS)]


def annotated_platform(path: Path, text: Content, accession: str, declared_rows: int = 0) -> Platform | None:
    """From a SOFT table, in which rows may stop short. None if it has no symbols."""
    check_size(path, text.count(b"\n"), 1)
    lines = (line for line in text.split(b"\n") if line.strip())
    header = tab_cells(next(lines, b""))
    if (symbols := symbol_column(header)) is None:
        return None
    wanted = _platform_columns(header, symbols)
    columns: list[list[str]] = [[] for _ in wanted]
    for row in (line.split(b"\t") for line in lines):
        for column, k in zip(columns, wanted, strict=True):
            column.append(row[k].decode(errors="replace").strip() if k < len(row) else "")
    return _platform_of(path, [header[k] for k in wanted], columns, accession, declared_rows)


def _platform_of(
    path: Path, header: Sequence[str], columns: Sequence[list[str]], accession: str = "", declared_rows: int = 0
) -> Platform:
    """From the ``_platform_columns`` and their names."""
    probes, genes = columns[:2]
    if column_key(header[1]) == "geneassignment":
        genes = [_assigned(cell) for cell in genes]
    controls = {
        probe
        for name, cells in zip(map(column_key, header[2:]), columns[2:], strict=True)
        for probe, cell in zip(probes, cells, strict=True)
        if _marks_control(name, folded(cell))
    }
    return make_platform(str(path), probes, genes, controls, accession, declared_rows)


def _assigned(cell: str) -> str:
    """Affymetrix lists transcripts between ``///``, and the symbol second among each one's parts."""
    return "///".join(symbol for entry in cell.split("///") for symbol in entry.split("//")[1:2])


def _marks_control(heading: str, cell: str) -> bool:
    if heading == "controltype":
        return cell not in _NOT_CONTROL
    return cell.lstrip("-").startswith(("control", "normgene", "ilmn controls", "ilmn_controls"))


def is_platform_header(row: list[str]) -> bool:
    return len(row) > 1 and _symbols(row) is not None


def _symbols(header: list[str]) -> int | None:
    named = (k for k, name in reversed(list(enumerate(header))) if column_key(name) in _NAME_HEADINGS)
    column = symbol_column(header)
    return next(named, None) if column is None else column


def table_platform(table: Delimited) -> Platform:
    header, first = table.header, table.margin
    first += _starts_with_row_numbers(table)
    if len(header) - first == 2:
        ids, genes = table.texts([first, first + 1])
        backwards = _ensembl_share(genes) > 1 / 2 > _ensembl_share(ids) or _heads_genes_first(header[first:])
        return make_platform(str(table.path), *((genes, ids) if backwards else (ids, genes)))
    if header[first:] == [""] * 3 and _ensembl_share(table.texts([first + 1])[0]) > 1 / 2:
        # nf-core's tx2gene.tsv: transcripts, gene ids and gene names.
        ids, genes = table.texts([first, first + 2])
        return make_platform(str(table.path), ids, genes)
    symbols = _symbols(header[first:])
    if not symbols:
        raise InputError(
            f"{table.path} is not a map of ids to genes: its columns are {listing(filter(None, header))}. Give two "
            "columns, the table's ids and then their genes, or more with the ids first and a column 'symbol'."
        )
    wanted = [first + k for k in _platform_columns(header[first:], symbols)]
    return _platform_of(table.path, [header[k] for k in wanted], table.texts(wanted))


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
