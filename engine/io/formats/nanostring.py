"""NanoString's nCounter: the RCC file of a lane, and tables of such files with a column of code classes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from genesift.engine.data.study import COUNTS
from genesift.engine.errors import InputError
from genesift.engine.io.files import Content, sample_of_file
from genesift.engine.io.formats.delimited import Delimited, are_numbers, locate_table
from genesift.engine.io.formats.expression_table import AssayDesign, ExpressionTable, annotation_note, as_frame
from genesift.engine.io.formats.matrix import read_columns
from genesift.engine.names import column_key, listing

RCC_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<Header>[\s,]*FileVersion,")
_SUMMARY = re.compile(rb"<Code_Summary>[^\n]*\n(.*?)</Code_Summary>", re.DOTALL)
_CLASS = re.compile(r"(endogenous|housekeeping|positive|negative|spikein|ligation|purification|binding)(\d?)(s?)")
_CLASS_HEADINGS = ("codeclass", "classname", "class")
_NAME_HEADINGS = ("name", "probename", "genename", "gene", "genesymbol", "symbol", "")
_PROBE_ANNOTATION = re.compile(
    r"accession.*|annotation|analytetype|speciesname|targetsequence|nsprobeid|positiveflag|comments?"
    r"|(avg|average|min|max|median)count|%cv|stddev.*|%samples.*"
)
"""The columns of nSolver's exports, some of which hold numbers."""


def read_rcc(path: Path, content: Content) -> ExpressionTable:
    if not (summary := _SUMMARY.search(content)):
        raise InputError(f"{path} has no complete <Code_Summary>, so it may be truncated. Copy it again.")
    table = read_code_set(locate_table(path, summary[1], separators=[","]))
    if table is None or len(table.values) != 1 or table.values.isna().any(axis=None):
        raise InputError(
            f"{path}: its <Code_Summary> needs a CodeClass, a Name and a Count in each row. Copy it again."
        )
    values = table.values.set_axis([sample_of_file(str(path.absolute()))]).rename_axis("sample")
    return table._replace(format="NanoString RCC", values=values, notes=())


def read_code_set(table: Delimited) -> ExpressionTable | None:
    """None unless the table has a column of code classes."""
    keys = [column_key(name) for name in table.header]
    classed = next((keys.index(heading) for heading in _CLASS_HEADINGS if heading in keys), None)
    named = next((keys.index(heading) for heading in _NAME_HEADINGS if heading in keys), None)
    if classed is None or named is None:
        return None
    classes = [column_key(cell) for cell in table.texts([classed])[0]]
    if not any(name.startswith("endogenous") for name in classes):
        return None
    others = [k for k in range(table.margin, len(keys)) if k not in (classed, named) and keys[k]]
    columns = [
        k for k in others if not _PROBE_ANNOTATION.fullmatch(keys[k]) and are_numbers([r[k] for r in table.first_rows])
    ]
    ids, values = read_columns(replace(table, margin=named), columns)
    probes = np.array([bool(name) for name in classes])
    # The miRNA panels append each probe's background correction to its name.
    ids = [re.sub(r"\|[\d.]+$", "", name) for name, probe in zip(ids, probes, strict=True) if probe]
    return ExpressionTable(
        "NanoString table",
        as_frame(table.path, values[:, probes], [table.header[k] for k in columns], ids),
        scale=COUNTS,
        notes=annotation_note(table.header[k] for k in others if k not in columns),
        design=_controls(table.path, ids, list(filter(None, classes))),
    )


def _controls(path: Path, ids: Sequence[str], classes: Sequence[str]) -> AssayDesign:
    kinds = [_CLASS.fullmatch(name) for name in classes]
    if sets := sorted({kind[0] for kind in kinds if kind and kind[3]}):
        raise InputError(
            f"{path} is from a PlexSet lane, which holds up to eight samples (its classes: {listing(sets, 3)}). "
            "Calibrate it in nSolver, and export a table with a column for each sample."
        )
    named = [(name, kind[1]) for name, kind in zip(ids, kinds, strict=True) if kind and kind[1] != "endogenous"]
    return AssayDesign(
        housekeeping=tuple(name for name, kind in named if kind == "housekeeping"),
        controls=tuple(name for name, kind in named if kind != "housekeeping"),
    )
