"""Tells an expression file's format, by its name if it is binary and by its first line if it is text."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.readers.counts import HEAD_BYTES, is_counter_output, read_counts
from genesift.engine.readers.delimited import open_delimited, read_bytes
from genesift.engine.readers.gct import GCT_START, read_gct
from genesift.engine.readers.h5ad import read_h5ad
from genesift.engine.readers.matrix import read_matrix
from genesift.engine.readers.parquet import read_parquet
from genesift.engine.readers.series_matrix import SERIES_START, read_series_matrix
from genesift.engine.readers.soft import SOFT_START, read_soft
from genesift.engine.readers.stored import Stored
from genesift.engine.readers.unpacking import Content, read_start
from genesift.engine.readers.workbook import read_workbook
from genesift.engine.studies.file_names import ending

BINARY_READERS: dict[str, Callable[[Path], Stored]] = {
    ".xlsx": read_workbook,
    ".parquet": read_parquet,
    ".h5ad": read_h5ad,
}
"""By the file name's ending, before any ``.gz``."""
TEXT_READERS: dict[Callable[[Content], object], Callable[[Path, Content], Stored]] = {
    SERIES_START.match: read_series_matrix,
    SOFT_START.match: read_soft,
    GCT_START.match: read_gct,
    is_counter_output: read_counts,
}
"""By a test of the first bytes. What passes none is a plain table."""
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".tab", ".gct", ".soft", *BINARY_READERS)
"""Of the tables in a cohort's folder."""

_RAW = "It holds a raw array. Make a table of such files with genesift normalize."
_OTHER_ENDINGS = {
    ".cel": _RAW,
    ".cdf": "It describes a chip. Give it to genesift normalize with the CEL files.",
    ".xls": "Save it as .xlsx or CSV.",
    ".cls": "It holds labels. Give it with --samples, beside its GCT file.",
    **dict.fromkeys((".rds", ".rda", ".rdata"), "Save its table from R with write.csv."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz"), "Unpack it first."),
}
_AGILENT = re.compile(rb"TYPE\t[^\n]*\nFEPARAMS\t")
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html)", re.IGNORECASE)


def read_expression(path: str | PathLike[str]) -> pd.DataFrame:
    """An expression file of any known format as samples × features, with values as stored.

    A plain table's columns are taken for the samples, but for those that annotate the genes. Ids are text, and
    missing values are NaN. Repeated and empty ids are kept: ``read_study`` deals with them.
    """
    return read_stored(Path(path)).values


def read_stored(path: Path) -> Stored:
    if advice := _OTHER_ENDINGS.get(ending(path)):
        raise InputError(f"{path} is not a kind of file that can be read as a table. {advice}")
    if binary := BINARY_READERS.get(ending(path)):
        return binary(path)
    head = read_start(path, HEAD_BYTES)
    if _AGILENT.match(head):
        raise InputError(f"{path} is an Agilent scanner's output. {_RAW}")
    if _WEB_PAGE.match(head):
        raise InputError(f"{path} is a web page, not a table. Download the file again.")
    for fits, read in TEXT_READERS.items():
        if fits(head):
            return read(path, read_bytes(path))
    return read_matrix(open_delimited(path), "text table")
