"""Gene lists: names, or a file with a gene on each line, a row of genes, a table, a GMT set or a signature."""

import csv
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from genesift.engine.data.study import InputFile
from genesift.engine.errors import InputError
from genesift.engine.io.files import as_setting, as_utf8, extension, input_file, read_within
from genesift.engine.io.formats.delimited import ID_HEADINGS, clean
from genesift.engine.io.formats.workbook import WORKBOOKS, is_workbook, workbook_rows
from genesift.engine.io.gene_ids.identity import are_human_genes, match_genes
from genesift.engine.names import column_key, listing
from genesift.kernels.arrays import Ints

LIST_OPTIONS = ("genes", "exclude", "require")
MAX_BYTES, MAX_COLUMNS = 64 << 20, 1000
"""``MAX_COLUMNS`` is for columns that are each tried as the list. A row of genes may be longer."""
_FILE_EXTENSIONS = (".txt", ".csv", ".tsv", ".gmt", ".grp", ".json", ".list", *WORKBOOKS)
_HEADINGS = {*ID_HEADINGS, "marker", "markers", "x", "v1"} - {"", "sample", "sampleid"}
"""R calls a nameless column x or V1."""
_COMMENT = re.compile(r"(^|\s)#\s.*")
_TITLE_ROWS = 20


class Matches(NamedTuple):
    genes: list[str]
    """As the study spells them, sorted."""
    absent: list[str]


@dataclass(frozen=True)
class GeneList:
    readings: tuple[tuple[str, ...], ...]
    """What the list may mean, the likeliest first: a table can have a column of symbols and one of other ids."""
    source: str = field(compare=False)
    """Its file, or its names with commas between them, as on the command line."""
    inputs: tuple[InputFile, ...] = field(default=(), compare=False, repr=False)
    headless_table: bool = False
    """Whether the readings are columns without a heading, of which only one may hold genes."""

    def __str__(self) -> str:
        return "/".join(Path(self.source).parts[-2:]) if self.inputs else self.source

    def among(self, genes: pd.Index) -> Matches:
        """Under the reading that has most of these genes. They may be listed by any of their ids."""
        available = genes.tolist()
        matched = [(names, match_genes(names, available, listed=True)) for names in self.readings]
        # Beside a column of symbols, ranks or counts could pass for Entrez ids.
        matched = [one for one in matched if (one[1] >= 0).any() and not all(map(str.isdigit, one[0]))] or matched
        names, indices = max(matched, key=lambda one: (one[1] >= 0).sum())
        rivals = [own[0] for own, found in matched if own is names or _has_other_genes(found, indices)]
        if self.headless_table and len(rivals) > 1:
            raise InputError(
                f"{self.source} has genes in the columns that start with {listing(rivals)}, so it is unclear which "
                "are meant. Name those columns 'gene', or put one gene on each line."
            )
        absent = [name for name, index in zip(names, indices, strict=True) if index < 0]
        # Where a list has TP53 and tp53, the second finds its gene taken, but is not absent.
        again = match_genes(absent, available, listed=True)
        return Matches(sorted(set(genes[indices[indices >= 0]])), [absent[k] for k in (again < 0).nonzero()[0]])

    def found_among(self, genes: pd.Index, option: str, hint: str = "") -> Matches:
        """As ``among``, but a list that matches nothing is an error, whose message ends with ``hint``."""
        matches = self.among(genes)
        if not matches.genes:
            where = self.source if self.inputs else "the list, which is not the name of a file either"
            if are_human_genes(matches.absent, listed=True) and are_human_genes(genes.tolist()):
                raise InputError(
                    f"--{option}: none of the data's genes is in {where}. The ids were recognised, but the data lack "
                    f"{listing(matches.absent)}, or too few of the cohorts have them. Choose other genes.{hint}"
                )
            raise InputError(
                f"--{option}: none of the data's genes is in {where}. It has ids like {listing(matches.absent[:3])}, "
                f"and the data like {listing(genes[:3])}. Give both the same kind of id, or map the data's ids with "
                f"--platform.{hint}"
            )
        return matches


def _has_other_genes(found: Ints, best: Ints) -> bool:
    """A column of other ids for the same genes has not."""
    return bool(2 * np.isin(found[found >= 0], best).sum() < (found >= 0).sum())


Genes: TypeAlias = GeneList | str | PathLike[str] | Iterable[str | int]
"""A file, names with commas between them, or the names themselves."""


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
    return os.path.isfile(text) or extension(Path(text)) in _FILE_EXTENSIONS  # noqa: PTH113 (Path raises on a long name)


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


def file_rows(path: Path, option: str) -> list[list[str]]:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give --{option} a file of genes, or names with commas between them.")
    rows = workbook_rows(path, "genes") if is_workbook(path) else _text_rows(path)
    return [cells for row in rows if any(cells := [clean(_COMMENT.sub("", cell)) for cell in row])]


def _read_file(path: Path, option: str) -> GeneList:
    headed = headed_columns(rows := file_rows(path, option))
    rows = [row for row in rows if not row[0].startswith("#")]
    is_table = not headed and len(rows) > 1 and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    found = headed or (_columns(rows) if is_table else [list(chain.from_iterable(rows))])
    if not (readings := tuple(dict.fromkeys(filter(None, map(_distinct, found))))):
        raise InputError(f"{path} holds no gene. Give --{option} a file with a gene on each line.")
    return GeneList(readings, as_setting(path)[0], (input_file(path),), is_table)


def _text_rows(path: Path) -> list[list[str]]:
    excess = f"is over {MAX_BYTES >> 20} MiB, which is the limit for a gene list. Give the ids alone."
    text = as_utf8(read_within(path, MAX_BYTES, excess)).decode()
    try:
        if extension(path) == ".json":
            return [["gene"], *([str(gene)] for gene in json.loads(text)["genes"])]
        lines = [line for line in text.splitlines() if line.strip() and not line.startswith("# ")]
        rows = list(csv.reader(lines, delimiter=_separator(lines), skipinitialspace=True))
    except (ValueError, csv.Error, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a list of genes. Save it as UTF-8 text, with a gene on each line.") from None
    if extension(path) != ".gmt":
        return rows
    if len(sets := [row for row in rows if any(row)]) > 1:
        raise InputError(f"{path} holds the gene sets {listing(row[0] for row in sets)}. Keep the line of one.")
    return [row[2:] for row in sets]


def _separator(lines: list[str]) -> str:
    """Spaces divide only a lone line, and R's quoted cells. Elsewhere they may be those of a name or a title."""
    text = "".join(_COMMENT.sub("", line) for line in lines)
    return max(
        " \t;," if not re.search("[\t;,]", text) and (len(lines) == 1 or '" ' in text) else "\t;,", key=text.count
    )


def headed_columns(rows: list[list[str]], wanted: set[str] = _HEADINGS) -> list[list[str]]:
    """For each ``wanted`` heading in the row that heads the genes, the cells of all the columns that have it."""
    for k, row in enumerate(rows[:_TITLE_ROWS]):
        below = [cells for cells in rows[k + 1 :] if not cells[0].startswith("#")]
        # R gives its row names no heading, and pandas calls a nameless column 0.
        keys = [""] * (bool(below) and len(below[0]) == len(row) + 1) + [column_key(one.lstrip("#")) for one in row]
        keys = ["", "gene"] if keys == ["", "0"] else keys[:MAX_COLUMNS]
        if not _HEADINGS.isdisjoint(keys):
            return [
                [cell for cells in below for cell, own in zip(cells, keys, strict=False) if own == key]
                for key in dict.fromkeys(keys)
                if key in wanted
            ]
    return []


def _columns(rows: list[list[str]]) -> list[Iterable[str]]:
    """Without a first one of row numbers."""
    first, *others = zip(*(row[:MAX_COLUMNS] for row in rows), strict=True)
    numbered = any(first == tuple(map(str, range(start, start + len(rows)))) for start in (0, 1))
    return [*others] if numbered else [first, *others]
