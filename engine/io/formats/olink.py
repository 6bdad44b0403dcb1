"""Olink's wide NPX export: rows that name the assays, a row for each sample, and rows of limits of detection."""

import re
from dataclasses import replace

import numpy as np

from genesift.engine.data.sheets import own_sheet
from genesift.engine.data.study import LOG
from genesift.engine.io.formats.delimited import Delimited
from genesift.engine.io.formats.expression_table import ExpressionTable, as_frame
from genesift.engine.io.formats.matrix import read_columns
from genesift.engine.names import column_key, listing

_ASSAY, _OLINK_ID = "assay", "olinkid"
_FOOTER = re.compile(r"(max|plate)?lod|missingdatafreq|normali[sz]ation|lloq|uloq|assaywarning|")
"""The rows under the samples, as ``column_key`` gives their names."""
_CONTROL = re.compile(r"\b(ctrl|control)\b", re.IGNORECASE)


def read_npx(table: Delimited) -> ExpressionTable | None:
    """None if the table is no such export. NPX is on a log2 scale."""
    rows = [table.header, *table.first_rows]
    keys = [column_key(row[table.margin]) for row in rows]
    if _ASSAY not in keys or _OLINK_ID not in keys:
        return None
    names, olink_ids = rows[keys.index(_ASSAY)], rows[keys.index(_OLINK_ID)]
    table = replace(table.without_top(max(keys.index(_ASSAY), keys.index(_OLINK_ID))), header=names)
    while (split := table.split_last())[1] and _FOOTER.fullmatch(column_key(split[1][table.margin])):
        table = split[0]
    named = [k for k in range(table.margin + 1, len(names)) if names[k] and not _CONTROL.search(names[k])]
    assays, described = [k for k in named if olink_ids[k]], [k for k in named if not olink_ids[k]]
    ids, values = read_columns(table, assays)
    kept = np.flatnonzero([bool(name) for name in ids])
    samples, cells = [ids[k] for k in kept], table.texts(described) if described else []
    fields = {names[k]: [column[row] for row in kept] for k, column in zip(described, cells, strict=True)}
    return ExpressionTable(
        "Olink NPX",
        as_frame(table.path, values.T[kept], samples, [names[k] for k in assays]),
        own_sheet(samples, fields),
        scale=LOG,
        notes=[f"read {listing(fields)} as annotation, not as expression values"] if fields else [],
    )
