"""Agilent Feature Extraction files: one array each, as the blocks FEPARAMS, STATS and FEATURES."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa

from genesift.engine.arrays.content import DamageError, parsing, read_content, tab_columns
from genesift.engine.arrays.scan import Scan
from genesift.engine.errors import InputError

AGILENT_START = b"TYPE\t"
SIGNALS = {"green": "gMedianSignal", "red": "rMedianSignal"}
"""The raw signal of each channel. The processed one has had a background taken off already."""

_FEATURES = re.compile(rb"\n(FEATURES\t[^\r\n]*)")
_MAX_HEADER_BYTES = 1 << 20


def read_agilent(path: Path, sample: str, channel: str = "green") -> Scan:
    content = read_content(path)
    with parsing(path, "an Agilent Feature Extraction file"):
        names = _FEATURES.search(content, 0, _MAX_HEADER_BYTES)
        if not names:
            raise DamageError("it has no FEATURES table")
        header = names.group(1).decode("latin-1").split("\t")
        colours = [colour for colour, column in SIGNALS.items() if column in header]
        if colours and channel not in colours:
            raise InputError(f"{path} has no {channel} channel. Pass --channel {colours[0]}.")
        types = {"ProbeName": pa.string(), "ControlType": pa.int32(), SIGNALS[channel]: pa.float64()}
        probes, kinds, signals = tab_columns(memoryview(content)[names.end() :], header, types)
    intensities = signals.to_numpy()[None, :]
    return Scan([sample], pd.Index(probes.to_pandas()), intensities, kinds.to_numpy() != 0, len(colours) > 1)
