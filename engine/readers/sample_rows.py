"""Tables with a row for each sample, whose labels stand beside the genes: ``sample,label,G1,G2``."""

from collections.abc import Collection, Sequence

import numpy as np

from genesift.engine.names import column_key, listing
from genesift.engine.readers.delimited import Delimited
from genesift.engine.readers.stored import Stored, as_frame
from genesift.engine.studies.annotations import named_annotations
from genesift.engine.studies.sheets import PATIENT_HEADING, SAMPLE_HEADINGS, own_sheet
from genesift.kernels.arrays import Floats

_OPEN_HEADINGS = ("", "id", "name")
"""These may head samples as well as genes."""
_LABEL_HEADINGS = ("label", "class", "group", "condition", "diagnosis", "disease", "phenotype", "outcome")
_ABOUT_SAMPLES = (*_LABEL_HEADINGS, "status", "age", "sex", "gender", "batch", "cohort", "stage", "grade", "time")
"""No gene has such a name, so these belong to the sheet even if they hold numbers."""


def sheet_columns(table: Delimited, annotation: Collection[int]) -> list[int]:
    """The columns that describe samples, if the rows are samples. Otherwise none."""
    first = column_key(table.header[table.margin])
    named = first in SAMPLE_HEADINGS or PATIENT_HEADING.fullmatch(first)
    if not (named or first in _OPEN_HEADINGS):
        return []
    keys = {k: column_key(name) for k, name in enumerate(table.header) if k > table.margin}
    words = set(annotation) - named_annotations(table.header)
    labels = {k for k, key in keys.items() if key == "label" or (key in _LABEL_HEADINGS and (named or k in words))}
    categories = (_repeats([row[k] for row in table.first_rows]) for k in (words if named else labels))
    if not ((named and labels) or any(categories)):
        return []
    return [k for k, key in keys.items() if k in annotation or key in _ABOUT_SAMPLES or PATIENT_HEADING.fullmatch(key)]


def with_own_sheet(
    kind: str, table: Delimited, described: Sequence[int], ids: list[str], genes: list[str], values: Floats
) -> Stored:
    """``values`` are genes × rows. Footnotes may have been cut from them and from the ids."""
    blank = np.isnan(np.fmax.reduce(values, axis=0, initial=np.nan))
    rows = [k for k, name in enumerate(ids) if name[:1] not in ("", "#") or not blank[k]]
    samples, names = [ids[k] for k in rows], [table.header[k] for k in described]
    columns = {name: [cells[k] for k in rows] for name, cells in zip(names, table.texts(described), strict=True)}
    frame = as_frame(table.path, values.T if len(rows) == len(ids) else values.T[rows], samples, genes)
    note = f"took {listing(names, 12)} for annotation, and not for values"
    return Stored(kind, frame, own_sheet(samples, columns), notes=[note])


def _repeats(cells: list[str]) -> bool:
    return 2 <= len(set(cells) - {""}) <= len(cells) / 2
