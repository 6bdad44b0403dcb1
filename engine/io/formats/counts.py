"""What read counters write: featureCounts, HTSeq, STAR and the GDC's pipeline."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from genesift.engine.data.study import COUNTS
from genesift.engine.errors import InputError
from genesift.engine.io.files import Content, sample_of_file
from genesift.engine.io.formats.delimited import ID_HEADINGS, tab_cells, tab_table
from genesift.engine.io.formats.expression_table import ExpressionTable, as_frame
from genesift.engine.io.formats.long_table import SAMPLE_COLUMNS
from genesift.engine.io.formats.matrix import read_columns
from genesift.engine.io.probes import make_platform
from genesift.engine.names import column_key

_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:#[^\n]*\n)*+")
HEAD_BYTES, _HEAD_LINES = 1 << 20, 20
_FEATURECOUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_COUNT_HEADINGS = ("count", "counts", "readcount", "rawcount")


class _Layout(NamedTuple):
    format: str
    start: int
    """Of the table, past any comments."""
    width: int
    columns: list[int]
    has_header: bool


def read_counts(path: Path, content: Content, annotated: bool = True) -> ExpressionTable:
    if not (layout := counter_layout(content[:HEAD_BYTES])):
        raise InputError(f"{path} changed while it was read. Try again once it is complete.")
    header = None if layout.has_header else [f"column {k + 1}" for k in range(layout.width)]
    table = tab_table(path, content, layout.start, len(content), quoting=True, header=header)
    ids, values = read_columns(table, layout.columns)
    if np.isnan(values).any():
        raise InputError(f"{path} has a row without a count, so it may be truncated. Copy it again.")
    named = layout.has_header and layout.format != "GDC counts"
    samples = [table.header[k] for k in layout.columns] if named else [sample_of_file(str(path.absolute()))]
    platform = None
    if annotated and "gene_name" in table.header:
        platform = make_platform(str(path), ids, table.texts([table.header.index("gene_name")])[0])
    return ExpressionTable(layout.format, as_frame(path, values, samples, ids), platform=platform, scale=COUNTS)


def counter_layout(content: Content) -> _Layout | None:
    """From a file's first bytes. None if it is no counter's output."""
    comments = _COMMENTS.match(content)
    start = comments.end() if comments else 0
    lines = content[start:].splitlines(keepends=True)[:_HEAD_LINES]
    rows = [tab_cells(line) for line in lines if line.strip() and line.endswith(b"\n")]
    if len(rows) < 2 or not lines[0].strip() or not lines[0].endswith(b"\n"):
        return None
    top, width = rows[0], len(rows[0])
    if top[:6] == _FEATURECOUNTS:
        # --extraAttributes adds columns of text before the samples.
        columns = [k for k, cell in enumerate(rows[1][:width]) if k >= 6 and cell.replace(".", "").isdigit()]
        return _Layout("featureCounts", start, width, list(range(min(columns, default=6), width)), True)
    # The unstranded counts are valid for any library, and so one sample needs no others to choose its column.
    if top[0] == "gene_id" and "unstranded" in top:
        return _Layout("GDC counts", start, width, [top.index("unstranded")], True)
    if top[0] == "N_unmapped" and width == 4:
        return _Layout("STAR counts", start, width, [1], False)
    has_header = column_key(top[-1]) in _COUNT_HEADINGS or top[-1].endswith((".bam", ".sam", ".cram"))
    if not has_header and column_key(top[0]) in ID_HEADINGS:
        return None
    if width > 2 and any(column_key(cell) in SAMPLE_COLUMNS for cell in top):
        return None
    if all(len(row) == width and _is_htseq_row(row) for row in rows[has_header:]):
        return _Layout("HTSeq counts", start, width, [width - 1], has_header)
    return None


def _is_htseq_row(row: list[str]) -> bool:
    """An id, perhaps some attributes, and a count."""
    return len(row) > 1 and row[-1].isdigit() and not any(re.match(r"[-+.\d]+$", cell) for cell in row[1:-1])
