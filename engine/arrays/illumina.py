"""Illumina probe tables: exports of BeadStudio and GenomeStudio, and GEO's non-normalized files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from genesift.engine.arrays.scan import Scan
from genesift.engine.errors import InputError
from genesift.engine.names import MISSING_WORDS, column_key
from genesift.engine.readers.delimited import clean, open_delimited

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
    try:
        # Arrow prints a traceback of its own for a ragged row that is not UTF-8.
        str(table.body, "utf-8")
        rows = table.parse(dict.fromkeys(samples, pa.float64()), list(MISSING_WORDS))
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} has a cell that cannot be read ({str(error)[:120]}). Save it as UTF-8, with decimal points, "
            "and with missing signals empty."
        ) from None
    probes = pd.Index([clean(name) for name in rows[_id_column(table.header, table.margin)].to_pylist()])
    intensities = np.array([rows[k].to_numpy() for k in samples])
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
