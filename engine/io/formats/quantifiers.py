"""What salmon, kallisto, RSEM, StringTie and RNA-SeQC write for one sample. Of its columns, one is the sample."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from genesift.engine.data.study import COUNTS, LINEAR
from genesift.engine.errors import InputError
from genesift.engine.io.files import Content, read_within, sample_of_file
from genesift.engine.io.formats.delimited import MAX_BYTES, Delimited, tab_cells, tab_table
from genesift.engine.io.formats.expression_table import AssayDesign, ExpressionTable, as_frame
from genesift.engine.io.probes import Platform, make_platform
from genesift.engine.names import quoted
from genesift.kernels.arrays import Floats

READ_LENGTH = 75
"""Turns StringTie's coverage into reads, as in tximport. Counts per million do not depend on it."""


class Quantifier(NamedTuple):
    """A kind of file, and the headings of its columns."""

    format: str
    ids: str
    counts: str | None
    tpm: str | None
    others: tuple[str, ...]
    """With the others, these tell the kind."""
    genes: str | None = None
    transcripts: bool = False
    file_name: str = ""
    """A pattern, where the header alone does not tell."""


_SALMON = Quantifier("salmon", "Name", "NumReads", "TPM", ("Length",), transcripts=True)
_RSEM = "expected_count", "TPM", ("effective_length", "FPKM")
_COVERAGE = Quantifier("StringTie transcripts", "t_name", "cov", "FPKM", ("t_id", "length"), "gene_name", True)
_LOCI = Quantifier("StringTie genes", "Gene ID", None, "TPM", ("Coverage", "FPKM"), "Gene Name")
_RNASEQC = Quantifier("RNA-SeQC", "Name", "Counts", None, (), "Description")
QUANTIFIERS = (
    _SALMON._replace(format="salmon genes", transcripts=False, file_name=r"\.genes\.sf"),
    _SALMON,
    Quantifier("kallisto", "target_id", "est_counts", "tpm", ("eff_length",), transcripts=True),
    Quantifier("RSEM genes", "gene_id", *_RSEM),
    Quantifier("RSEM isoforms", "transcript_id", *_RSEM, "gene_id", transcripts=True),
    _COVERAGE,
    _LOCI,
    _RNASEQC,
    _RNASEQC._replace(format="RNA-SeQC TPM", counts=None, tpm="TPM"),
)
"""Where a tool wrote several files for a sample, the first kind here is read."""
_ONE_SAMPLE_GCT = re.compile(rb"#1\.2\s*\n(\d+)[ \t]+1\s*\n")
_RNASEQC_FILES = {".gene_reads.gct": "Counts", ".gene_tpm.gct": "TPM"}
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?([^\n]*)\n")


def quantifier_of(path: Path, head: Content) -> Quantifier | None:
    """From the file's first bytes."""
    header = _header(path, head)
    fitting = (
        tool
        for tool in QUANTIFIERS
        if {tool.ids, tool.counts, tool.tpm, tool.genes, *tool.others} <= {*header, None}
        and re.search(tool.file_name, path.name)
        and (tool.transcripts or "transcript_id" not in header)
        and bool(_ONE_SAMPLE_GCT.match(head)) == (tool.genes == _RNASEQC.genes)
        and not any("sample" in name.lower() for name in header)
    )
    return next(fitting, None)


def _header(path: Path, content: Content) -> list[str]:
    """RNA-SeQC heads its column with the sample's name if it was given one. The file's name then tells the unit."""
    gct = _ONE_SAMPLE_GCT.match(content)
    line = _HEADER.match(content, gct.end() if gct else 0)
    header = tab_cells(line[1]) if line else []
    unit = next((unit for ending, unit in _RNASEQC_FILES.items() if ending in path.name), None)
    if gct and any(ending in path.name for ending in (".exon_reads.", ".gene_fragments.")):
        return []
    return [*header[:2], unit] if gct and unit else header


def read_quantifier(path: Path, tool: Quantifier, tpm: bool = False) -> ExpressionTable:
    """Estimated counts, or TPM if it is asked for or the file has nothing else."""
    table, column = _table(path), _column(tool, tpm)
    ids, values = _read_values(table, tool, column)
    features = ids.to_pylist()
    return ExpressionTable(
        tool.format,
        as_frame(path, values[None], [sample_of_file(str(path.absolute()))], features),
        platform=_own_genes(table, tool, features),
        scale=COUNTS if column == tool.counts else LINEAR,
        notes=[f"read {tool.format.split()[0]}'s column {quoted(column)}"],
        design=AssayDesign(transcripts=tool.transcripts, has_tpm=bool(tool.tpm)),
    )


def read_quantities(path: Path, tool: Quantifier, tpm: bool) -> tuple[Any, Floats]:
    """The ids as an Arrow array, which is compared much faster than a list, and their values."""
    return _read_values(_table(path), tool, _column(tool, tpm))


def _column(tool: Quantifier, tpm: bool) -> str:
    return str((tpm and tool.tpm) or tool.counts or tool.tpm)


def _table(path: Path) -> Delimited:
    # These tools write ASCII, and telling a file's encoding would take as long as parsing it.
    content = read_within(
        path,
        MAX_BYTES,
        f"holds over {MAX_BYTES >> 30} GiB, which is too large for one sample's quantification. Check that it is the "
        "right file.",
    )
    gct = _ONE_SAMPLE_GCT.match(content)
    if gct and int(gct[1]) > content.count(b"\n", gct.end()) - content.endswith(b"\n"):
        raise InputError(f"{path} has fewer rows than the {int(gct[1]):,} that it declares. Copy it again.")
    table = tab_table(path, content, gct.end() if gct else 0, len(content), quoting=False)
    return replace(table, header=_header(path, content))


def _read_values(table: Delimited, tool: Quantifier, column: str) -> tuple[Any, Floats]:
    wanted = [tool.ids, column, *(["length"] if column == _COVERAGE.counts else [])]
    fault = InputError(
        f"{table.path} lacks a number in its column {quoted(column)}, so it may be truncated. Copy it again."
    )
    if not set(wanted) <= set(table.header):
        raise InputError(f"{table.path} changed while it was read. Try again once it is complete.")
    indices = [table.header.index(name) for name in wanted]
    try:
        ids, *numbers = table.parse(dict.fromkeys(indices[1:], pa.float64()), [], indices).columns
    except pa.ArrowInvalid:
        raise fault from None
    values = numbers[0].to_numpy() * (numbers[1].to_numpy() / READ_LENGTH if numbers[1:] else 1)
    if np.isnan(values).any():
        raise fault
    if tool is _LOCI:
        # StringTie gives each locus of a gene a row, and finds other loci in each sample.
        sums = pd.Series(values).groupby(ids.to_numpy()).sum()
        return pa.chunked_array([sums.index.tolist()], pa.string()), sums.to_numpy()
    return ids, values


def _own_genes(table: Delimited, tool: Quantifier, features: list[str]) -> Platform | None:
    """A feature without a gene's name keeps its id. GENCODE's FASTA files have the symbol sixth in each name."""
    if tool.genes:
        keys = [tool.ids, tool.genes, "gene_id" if "gene_id" in table.header else tool.ids]
        ids, names, fallbacks = (table.texts([table.header.index(key)])[0] for key in keys)
        genes = [other if name in ("", "-", ".") else name for name, other in zip(names, fallbacks, strict=True)]
        return None if genes == ids else make_platform(str(table.path), ids, genes)
    if all(name.count("|") >= 7 for name in features):
        return make_platform(str(table.path), features, [name.split("|")[5] for name in features])
    return None
