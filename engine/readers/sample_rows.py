"""Tables with a row for each sample, whose labels stand beside the genes: ``sample,label,G1,G2``."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from genesift.engine.names import column_key, folded, listing
from genesift.engine.readers.delimited import Delimited
from genesift.engine.readers.stored import Stored, as_frame
from genesift.engine.studies.annotations import named_annotations
from genesift.engine.studies.gene_ids import SYMBOLS, id_kind
from genesift.engine.studies.sheets import SAMPLE_HEADINGS, is_patient_heading, own_sheet
from genesift.kernels.arrays import Floats

_OPEN_HEADINGS = ("", "id", "name")
"""These may head samples as well as genes."""
LABEL_HEADINGS = ("label", "class", "group", "condition", "diagnosis", "disease", "phenotype", "outcome")
_ABOUT_SAMPLES = {
    *LABEL_HEADINGS,
    *("status", "age", "sex", "gender", "batch", "cohort", "stage", "grade", "time", "timepoint", "visit", "plate"),
    *("survival", "event", "censored", "death", "dead", "relapse", "recurrence", "response", "responder", "followup"),
    *("os", "pfs", "dfs", "rfs", "days", "weeks", "months", "year", "years", "packyears", "smoker", "smoking"),
    *("bmi", "weight", "height", "size", "score", "percent", "purity", "treatment", "dose"),
    *("fev1", "fvc", "dlco", "ecog", "gleason"),
}
"""No gene has such a word in its name, so these mark a column of the sheet even if it holds numbers."""
MOST_IN_CAPITALS = 0.8
"""If this share of the other headings are in capitals, they are human symbols, and one in lower case is no gene."""
_LOWER_CASE = re.compile(r"[a-z][^A-Z]+")


def sheet_columns(table: Delimited, columns: Sequence[int], annotation: Collection[int]) -> list[int]:
    """Those of the columns that describe samples, if the rows are samples. Otherwise none."""
    first = column_key(table.header[table.margin])
    named = first in SAMPLE_HEADINGS or is_patient_heading(first)
    if not (named or first in _OPEN_HEADINGS):
        return []
    keys = {k: column_key(table.header[k]) for k in columns}
    words = set(annotation) - named_annotations(table.header)
    labels = {k for k, key in keys.items() if key == "label" or (key in LABEL_HEADINGS and (named or k in words))}
    categories = (_repeats([row[k] for row in table.first_rows]) for k in (words if named else labels))
    if not ((named and labels) or any(categories)):
        return []
    known = {k for k in keys if k in annotation or _is_about_samples(table.header[k])}
    return sorted(known | _unlike_symbols({k: table.header[k] for k in keys if k not in known and keys[k]}))


def _is_about_samples(heading: str) -> bool:
    words = (column_key(heading), *re.split(r"[\W_]+", folded(heading)))
    return is_patient_heading(heading) or not _ABOUT_SAMPLES.isdisjoint(words)


def _unlike_symbols(headings: dict[int, str]) -> set[int]:
    """Names of miRNAs and probes are in lower case too, and stay."""
    if sum(name.isupper() for name in headings.values()) < MOST_IN_CAPITALS * len(headings):
        return set()
    return {k for k, name in headings.items() if _LOWER_CASE.fullmatch(name) and id_kind([name]) == SYMBOLS}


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
