"""GenePattern's and GSEA's files: GCT for the values, and CLS for the labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genesift.engine.data.sheets import own_sheet
from genesift.engine.errors import InputError
from genesift.engine.io.files import Content
from genesift.engine.io.formats.delimited import read_bytes, tab_cells, tab_table, unpadded
from genesift.engine.io.formats.expression_table import ExpressionTable, as_frame, check_size
from genesift.engine.io.formats.matrix import read_columns
from genesift.engine.names import counted, listing

GCT_START = re.compile(rb"#1\.([23])[ \t]*\r?\n")
_SIZES = re.compile(rb"(\d{1,18})[ \t]+(\d{1,18})(?:[ \t]+(\d{1,18})[ \t]+(\d{1,18}))?[ \t]*\r?\n")
_ROW = re.compile(rb"\r?\n([^\r\n]*)")
_MISSING = -666
"""How the Connectivity Map's tools write a missing value or annotation."""
_CLS = re.compile(r"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]+1\s+#([^\n]*)\n(.*)", re.DOTALL)


def read_gct(path: Path, content: Content) -> ExpressionTable:
    """Version 1.3 has any number of annotation columns, and rows about the samples under its header."""
    sizes = _SIZES.match(content, content.index(b"\n") + 1)
    if not sizes:
        raise InputError(
            f"{path}: the second line of a GCT file must give its numbers of rows and columns. Correct that line."
        )
    rows, samples, gene_fields, sample_fields = (int(sizes[k + 1] or usual) for k, usual in enumerate((0, 0, 1, 0)))
    check_size(path, rows, samples)
    table = tab_table(path, content, sizes.end(), len(content), quoting=True)
    columns = range(1 + gene_fields, len(unpadded(table.header)))
    names = [table.header[k] for k in columns]

    fields, start = {}, 0
    for _, line in zip(range(sample_fields), _ROW.finditer(table.body), strict=False):
        cells, start = tab_cells(line[1]), line.end()
        if len(cells) < columns.stop:
            raise InputError(
                f"{path}: the row {listing(cells[:1])} is too short, so the file may be truncated. Copy it again."
            )
        fields[cells[0]] = ["" if cells[k] == str(_MISSING) else cells[k] for k in columns]
    table = replace(table, body=table.body[start:])
    ids, values = read_columns(table, columns)
    notes = []
    if gene_fields and table.header[:2] == ["id", "Name"] and all(map(str.isdigit, ids)):
        ids = table.texts([1])[0]
        notes.append("its column 'id' only numbers the rows, as in GTEx's files, so the ids are those in 'Name'")
    # Among values as low, such as MAS 4's average differences, it is a measurement.
    if (missing := values == _MISSING).any() and not ((values < _MISSING / 2) & ~missing).any():
        values[missing] = np.nan
        notes.append(f"read {counted(int(missing.sum()), 'value')} of {_MISSING} as missing")
    frame = as_frame(path, values, names, ids)
    if frame.shape != (samples, rows):
        raise InputError(
            f"{path} declares {counted(rows, 'row')} and {counted(samples, 'sample')}, but holds {frame.shape[1]:,} "
            f"and {frame.shape[0]:,}. It may be truncated; if you edited it, correct its second line."
        )
    return ExpressionTable("GCT", frame, own_sheet(names, fields) if fields else None, notes=notes)


def read_cls(path: Path, samples: Sequence[str]) -> pd.DataFrame:
    """A sheet with the column ``label``. A CLS file has no ids: it follows the order of the table's samples."""
    found = _CLS.match(read_bytes(path).decode())
    if not found:
        raise InputError(
            f"{path} is not a valid CLS file. It needs three lines, such as '4 2 1', '# normal tumour' and '0 0 1 1'."
        )
    names, labels = found[3].split(), found[4].split()
    used = list(dict.fromkeys(labels))
    if not (int(found[1]) == len(labels) == len(samples) and int(found[2]) == len(names) >= len(used)):
        raise InputError(
            f"{path} declares {int(found[1]):,} samples in {int(found[2]):,} classes, and has "
            f"{counted(len(labels), 'label')} of {counted(len(used), 'kind')} and {counted(len(names), 'class name')}, "
            f"for a table of {counted(len(samples), 'sample')}. Make these agree."
        )
    if not set(used) <= set(names):
        # GenePattern takes a number for an index into the names, and GSEA deals the names out in order of first use.
        numbers = [str(k) for k in range(len(names))]
        if len(used) < len(names) or (set(used) <= set(numbers) and used != numbers):
            raise InputError(
                f"{path}: its labels come in the order {listing(used)}, so programs differ on which of them is "
                f"{listing(names[:1])}. Write the class names themselves in its third line."
            )
        meaning = dict(zip(used, names, strict=True))
        labels = [meaning[label] for label in labels]
    return own_sheet(samples, {"label": labels})
