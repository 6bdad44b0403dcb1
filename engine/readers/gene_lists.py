"""Gene lists: names, or a file with a gene on each line, a row of genes, a table, a GMT set or a signature."""

import csv
import json
import os
from collections.abc import Iterable
from itertools import chain, zip_longest
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, listing
from genesift.engine.readers.delimited import ID_HEADINGS, clean, read_bytes
from genesift.engine.readers.sources import as_setting, input_file
from genesift.engine.readers.workbook import WORKBOOK, workbook_rows
from genesift.engine.studies.file_names import ending
from genesift.engine.studies.gene_lists import GeneList

Genes: TypeAlias = GeneList | str | PathLike[str] | Iterable[str | int]
"""A file, names with commas between them, or the names themselves."""

LIST_OPTIONS = ("genes", "exclude", "require")
MAX_BYTES, MAX_COLUMNS = 64 << 20, 1000
"""``MAX_COLUMNS`` is for columns that are each tried as the list. A row of genes may be longer."""
_FILE_ENDINGS = (".txt", ".csv", ".tsv", ".gmt", ".grp", ".json", ".list", WORKBOOK)
_HEADINGS = set(ID_HEADINGS) - {"", "sample", "sampleid"}
_TITLE_ROWS = 20


def read_gene_list(given: Genes, option: str) -> GeneList:
    if isinstance(given, GeneList):
        return given
    if isinstance(given, PathLike) or (isinstance(given, str) and names_a_file(given)):
        return _read_file(Path(given), option)
    if not isinstance(given, Iterable):
        raise InputError(f"--{option} takes a file of genes or their names, not {given!r}.")
    names = _distinct(name.strip() for name in (given.split(",") if isinstance(given, str) else map(str, given)))
    if not names:
        raise InputError(f"--{option} names no gene. Give a file of genes, or names with commas between them.")
    return GeneList((names,), ",".join(names))


def names_a_file(text: str) -> bool:
    """A gene's name may hold a slash or a dot, so only a known ending marks a file that is not there."""
    return os.path.isfile(text) or ending(Path(text)) in _FILE_ENDINGS  # noqa: PTH113 (Path raises on a long name)


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


def _read_file(path: Path, option: str) -> GeneList:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give --{option} a file of genes, or names with commas between them.")
    rows = workbook_rows(path, "genes") if ending(path) == WORKBOOK else _text_rows(path)
    rows = [cells for row in rows if any(cells := list(map(clean, row))) and not cells[0].startswith("# ")]
    readings = tuple(dict.fromkeys(filter(None, map(_distinct, _readings(rows)))))
    if not readings:
        raise InputError(f"{path} holds no gene. Give --{option} a file with a gene on each line.")
    return GeneList(readings, as_setting(path)[0], (input_file(path),))


def _text_rows(path: Path) -> list[list[str]]:
    content = read_bytes(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES >> 20} MiB, which is the limit for a gene list. Give the ids alone."
        )
    try:
        text = content.decode("utf-8-sig")
        if ending(path) == ".json":
            return [["gene"], *([str(gene)] for gene in json.loads(text)["genes"])]
        rows = list(csv.reader(text.splitlines(), delimiter=max("\t;,", key=text.count)))
    except (ValueError, csv.Error, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a list of genes. Save it as UTF-8 text, with a gene on each line.") from None
    if ending(path) != ".gmt":
        return rows
    if len(sets := [row for row in rows if any(row)]) > 1:
        raise InputError(f"{path} holds the gene sets {listing(row[0] for row in sets)}. Keep the line of one.")
    return [row[2:] for row in sets]


def _readings(rows: list[list[str]]) -> list[Iterable[str]]:
    """The columns that are headed as genes. Without any: each column, then every cell, then every word."""
    for k, row in enumerate(rows[:_TITLE_ROWS]):
        if headed := [n for n, cell in enumerate(row[:MAX_COLUMNS]) if column_key(cell.lstrip("#")) in _HEADINGS]:
            return [[below[n] for below in rows[k + 1 :] if n < len(below)] for n in headed]
    rows = [row for row in rows if not row[0].startswith("#")]
    columns = zip_longest(*(row[:MAX_COLUMNS] for row in rows), fillvalue="") if len(rows) > 1 else ()
    cells = list(chain.from_iterable(rows))
    return [*columns, cells, " ".join(cells).split()]
