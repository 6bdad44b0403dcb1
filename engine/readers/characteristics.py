"""Turns what GEO says of each sample into the columns of a sample sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key
from genesift.engine.studies.sheets import own_sheet

MAX_CELLS = 10_000_000

_FIELD = re.compile(r"sample_(title|source_name|characteristics|description|organism|platform_id)(?:_ch(\d))?")


def check_description(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{path} describes its samples in over {MAX_CELLS:,} cells, which is the limit. "
            "Give the values as a table, with a sample sheet."
        )


def geo_sheet(path: Path, samples: Sequence[str], records: Iterable[Iterable[tuple[str, str]]]) -> pd.DataFrame:
    """``records`` has each sample's fields, as pairs such as ``sample_characteristics_ch1`` and ``age: 58``."""
    columns: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for row, record in enumerate(records):
        seen: Counter[str] = Counter()
        for name, value in filter(None, (_cell(field, text) for field, text in record)):
            name = spellings.setdefault(column_key(name), name)
            seen[name] += 1
            # A repeated key gets a column of its own, so that no value is lost or merged.
            name = name if seen[name] == 1 else f"{name} ({seen[name]})"
            if name not in columns:
                check_description(path, (len(columns) + 1) * len(samples))
                columns[name] = [""] * len(samples)
            columns[name][row] = value
    return own_sheet(samples, columns)


def _cell(field: str, text: str) -> tuple[str, str] | None:
    """Each cell is parsed alone: where a sample lacks a key, its later ones move up a line."""
    found = _FIELD.fullmatch(field)
    if not (found and text):
        return None
    name, value = found[1], text
    key, colon, rest = text.partition(":")
    if name == "characteristics" and colon and key.strip():
        name, value = key.strip(), rest.strip()
    return name if found[2] in (None, "1") else f"{name}:ch{found[2]}", value
