"""Agilent Feature Extraction files, and Illumina's probe tables from BeadStudio, GenomeStudio and GEO."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from genesift.engine.errors import InputError
from genesift.engine.io.arrays.content import FormatError, parsing, read_content, tab_columns
from genesift.engine.io.formats.delimited import open_delimited
from genesift.engine.io.formats.matrix import read_columns
from genesift.engine.names import column_key
from genesift.kernels.arrays import Bools, Floats

AGILENT_START = b"TYPE\t"
SIGNALS = {"green": "gMedianSignal", "red": "rMedianSignal"}
"""The raw signal of each channel. The processed one has had a background taken off already."""
_FEATURES = re.compile(rb"\n(FEATURES\t[^\r\n]*)")
_MAX_HEADER_BYTES = 1 << 20
ID_COLUMNS = ("PROBE_ID", "ID_REF", "ProbeID", "TargetID")
"""In order of preference. PROBE_ID has the ILMN_ ids that GEO's platforms use, and ProbeID the beads' addresses."""
_SIGNAL = re.compile(r"[.:_ -]?AVG_Signal[.:_ -]?", re.IGNORECASE)
_DETECTION = re.compile(r"detection[ ._-]?p|[ ._-]p[ ._-]?val(ue)?\b", re.IGNORECASE)


class Scan(NamedTuple):
    samples: list[str]
    probes: pd.Index
    """A probe that is spotted several times is listed as often."""
    intensities: Floats
    """Samples × probes."""
    controls: Bools
    two_colour: bool = False


def read_agilent(path: Path, sample: str, channel: str = "green") -> Scan:
    content = read_content(path)
    with parsing(path, "an Agilent Feature Extraction file"):
        names = _FEATURES.search(content, 0, _MAX_HEADER_BYTES)
        if not names:
            raise FormatError("it has no FEATURES table")
        header = names.group(1).decode("latin-1").split("\t")
        colours = [colour for colour, column in SIGNALS.items() if column in header]
        if colours and channel not in colours:
            raise InputError(f"{path} has no {channel} channel. Pass --channel {colours[0]}.")
        types = {"ProbeName": pa.string(), "ControlType": pa.int32(), SIGNALS[channel]: pa.float64()}
        probes, kinds, signals = tab_columns(memoryview(content)[names.end() :], header, types)
    intensities = signals.to_numpy()[None, :]
    return Scan([sample], pd.Index(probes.to_pandas()), intensities, kinds.to_numpy() != 0, len(colours) > 1)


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
    probes = pd.Index(ids)
    filled = (probes != "") | ~np.isnan(intensities).all(axis=0)
    if not filled.any():
        raise InputError(f"{path} has no probes under its header. Get a complete copy of it.")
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
