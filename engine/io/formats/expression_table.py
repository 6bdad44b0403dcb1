"""What every reader of expression files returns, and the limits that they all keep."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.io.probes import COUNT_SUMMARIES, Platform
from genesift.engine.names import column_key, listing, quoted
from genesift.kernels.arrays import Floats

MAX_VALUES = 1 << 30
"""In one table. They take 8 GiB."""
MAX_IDS = 5_000_000
"""Along either side of a table."""
BLOCK_VALUES = 1 << 24
"""Binary files are read this many values at a time, so that a table is in memory only once."""
DETECTION = re.compile(r"detectionp(val(ue)?)?s?\d*$|^detection\d*$")
"""The column beside each sample in GEO's tables of Illumina signals."""
_CHROMOSOME = {"chr", "chrom", "chromosome", "chromosomename", "seqname", "seqnames"}
_POSITION = {"start", "end", "stop", "width", "startposition", "endposition"}
_GENE_ANNOTATIONS = {
    *_CHROMOSOME,
    *("strand", "length", "genelength", "transcriptlength", "exonlength", "effectivelength", "gccontent"),
    *("entrez", "entrezid", "entrezgene", "entrezgeneid", "geneid", "ncbigeneid", "hgncid", "taxid", "probeid"),
    *("symbol", "genesymbol", "genename", "description", "genetype", "biotype", "genebiotype"),
    *("basemean", "log2foldchange", "lfcse", "logfc", "aveexpr", "pvalue", "padj", "adjpval"),
}
"""Headings as ``column_key`` gives them. None is a gene's symbol, since genes may be in the columns."""


class AssayDesign(NamedTuple):
    """What a file says of how its features were measured."""

    transcripts: bool = False
    """Whether they are to be summed to genes."""
    has_tpm: bool = False
    """Whether the file could be read as TPM."""
    housekeeping: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    """NanoString's other probes that are not endogenous."""


class ExpressionTable(NamedTuple):
    format: str
    values: pd.DataFrame
    """Samples × features, unchanged."""
    sheet: pd.DataFrame | None = None
    """What the file says of its samples, as text, with their ids in the column ``sample``."""
    platform: Platform | None = None
    """The genes that the file gives its features."""
    accession: str = ""
    """Of the GEO platform on which it was measured."""
    scale: str | None = None
    """What the format implies."""
    notes: Sequence[str] = ()
    """Clauses on what was left out."""
    design: AssayDesign = AssayDesign()


class NoTableError(InputError):
    """A whole file without values."""

    def __init__(self, message: str, serves_as: str | None = None) -> None:
        super().__init__(message)
        self.serves_as = serves_as
        """The option that could take the file: ``samples`` or ``platform``."""


def check_size(path: Path, rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_IDS or rows * columns > MAX_VALUES:
        raise InputError(
            f"{path} has a table of {rows:,} × {columns:,}, and the limit is {MAX_VALUES:,} values, with {MAX_IDS:,} "
            "on a side. Split it into cohorts, or save it again if it should be smaller."
        )


def as_frame(path: Path, values: Floats, samples: Sequence[str], features: Sequence[str]) -> pd.DataFrame:
    """Samples × features, without a counter's summary rows and the empty rows and columns that spreadsheets save."""
    rows, columns = (np.array(names, dtype=object) for names in (samples, features))
    if not values.size or np.isnan(np.fmax.reduce(values, axis=None)):
        raise InputError(f"{path} holds no numbers. It needs a row for each gene and a column for each sample.")
    keep_rows, keep_columns = rows != "", np.array([name[:1] not in ("", "#") for name in features])
    keep_rows[~keep_rows] = ~np.isnan(values[~keep_rows]).all(axis=1)
    keep_columns[~keep_columns] = ~np.isnan(values[:, ~keep_columns]).all(axis=0)
    keep_columns &= np.array([name not in COUNT_SUMMARIES for name in features])
    if not keep_columns.any():
        raise InputError(f"{path} holds only summary rows, so it may be truncated. Count the reads again.")
    if not (keep_rows.all() and keep_columns.all()):
        values = values[np.ix_(keep_rows, keep_columns)]
    index, names = pd.Index(rows[keep_rows], name="sample"), pd.Index(columns[keep_columns], name="gene")
    return pd.DataFrame(values, index=index, columns=names, copy=False)


@contextmanager
def with_read_errors(path: Path, kind: str) -> Iterator[None]:
    """The libraries for binary formats raise errors of any class on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # A panic in a library that is written in Rust is no Exception, and has no class that could be imported.
        if not (isinstance(error, Exception) or type(error).__name__ == "PanicException"):
            raise
        raise InputError(
            f"{path} cannot be read as {kind} ({quoted(error)}). It may be truncated or damaged: save or copy it again."
        ) from None


def named_annotations(headings: Sequence[str]) -> set[int]:
    """The columns whose names say that they describe genes. ``start`` and ``end`` alone could be samples."""
    keys = [column_key(name) for name in headings]
    known = _GENE_ANNOTATIONS if _CHROMOSOME.isdisjoint(keys) else _GENE_ANNOTATIONS | _POSITION
    return {k for k, key in enumerate(keys) if key in known or DETECTION.search(key)}


def annotation_note(headings: Iterable[object]) -> list[str]:
    names = [name for name in dict.fromkeys(headings) if name]
    return [f"left out the annotation in {listing(names)}"] if names else []
