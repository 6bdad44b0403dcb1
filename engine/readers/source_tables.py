"""Reads one cohort's files: its values, and the sample sheet that goes with them."""

from pathlib import Path

import pandas as pd

from genesift.engine.readers.counts import read_count_files
from genesift.engine.readers.expression import read_stored
from genesift.engine.readers.gct import read_cls
from genesift.engine.readers.places import Source
from genesift.engine.readers.samples import read_sheet
from genesift.engine.readers.stored import Stored
from genesift.engine.readers.workbook import WORKBOOK, has_sheet
from genesift.engine.studies.file_names import ending
from genesift.engine.studies.matching import Tables
from genesift.engine.studies.probes import Platforms
from genesift.engine.studies.sheets import ID_COLUMNS


def read_source(name: str, source: Source, label: str | None) -> tuple[str, Tables]:
    """The source's format, and its tables."""
    stored = read_count_files(source.expression, source.parts) if source.parts else read_stored(source.expression)
    itself = stored.sheet is not None and source.sheet is not None and source.sheet.samefile(source.expression)
    file = None if itself and ending(source.expression) != WORKBOOK else source.sheet
    if not file and ending(source.expression) == WORKBOOK and has_sheet(source.expression, "samples"):
        file = source.expression
    return stored.format, Tables(
        name,
        stored.values,
        _read_sheet(file, stored, label) if file else stored.sheet,
        str(source.expression),
        str(file or source.expression),
        carried=stored.sheet if file else None,
        platforms=Platforms((), stored.platform, stored.accession),
        scale=stored.scale,
        notes=stored.notes,
        disposable=True,
    )


def _read_sheet(path: Path, stored: Stored, label: str | None) -> pd.DataFrame:
    if ending(path) == ".cls":
        return read_cls(path, list(stored.values.index))
    return read_sheet(path, (*ID_COLUMNS, label or "label"))
