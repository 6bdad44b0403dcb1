"""Illumina probe tables: exports of BeadStudio and GenomeStudio, and GEO's non-normalized files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genesift.engine.arrays.scan import Scan
from genesift.engine.errors import InputError
from genesift.engine.names import column_key
from genesift.engine.readers.delimited import open_delimited
from genesift.engine.readers.matrix import read_columns
from genesift.engine.readers.thousands import check_thousands

ID_COLUMNS = ("PROBE_ID", "ID_REF", "ProbeID", "TargetID")
"""In order of preference. PROBE_ID has the ILMN_ ids that GEO's platforms use, and ProbeID the beads' addresses."""

_SIGNAL = re.compile(r"[.:_ -]?AVG_Signal[.:_ -]?", re.IGNORECASE)
_DETECTION = re.compile(r"detection[ ._-]?p", re.IGNORECASE)


def mentions_signals(text: str) -> bool:
    return bool(_SIGNAL.search(text) or _DETECTION.search(text))


def read_illumina(path: Path) -> Scan:
    table = open_delimited(path, lambda row: any(map(mentions_signals, row)))
    samples = _signal_columns(table.header, table.margin)
    if not samples:
        raise InputError(
            f"{path} has no columns of Illumina signals. Each is named SAMPLE.AVG_Signal, or is followed by one "
            "named Detection Pval."
        )
    ids, intensities = read_columns(replace(table, margin=_id_column(table.header, table.margin)), list(samples))
    check_thousands(table, list(samples), intensities)
    probes = pd.Index(ids)
    filled = (probes != "") | ~np.isnan(intensities).all(axis=0)
    if not filled.any():
        raise InputError(f"{path} has no probes under its header. Get a whole copy of it.")
    return Scan(list(samples.values()), probes[filled], intensities[:, filled], np.zeros(filled.sum(), bool))


def _signal_columns(header: list[str], first: int) -> dict[int, str]:
    """The sample of each column of signals. GEO's template has the bare sample name, and then its detection p."""
    columns = range(first + 1, len(header))
    named = {k: _SIGNAL.sub("", header[k]) for k in columns if _SIGNAL.search(header[k])}
    detection = {k for k in columns if _DETECTION.search(header[k])}
    return named or {k: header[k] for k in columns if k + 1 in detection and k not in detection}


def _id_column(header: list[str], first: int) -> int:
    exact = (header.index(name) for name in ID_COLUMNS if name in header)
    loose = (k for name in ID_COLUMNS for k, cell in enumerate(header) if column_key(cell) == column_key(name))
    return next(exact, next(loose, first))
