"""Sample sheets: their columns of ids, and the patient of each sample. Patient ids count within a cohort only."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, folded, is_missing, listing, quoted

ID_COLUMNS = ("sample", "sample_id", "sample_name")
SAMPLE_HEADINGS = tuple(map(column_key, ID_COLUMNS))
ROW_NUMBER_HEADINGS = ("", "x", "unnamed:0", "index", "indexlevel0")
"""What pandas and R call the row numbers that they save, as ``column_key`` gives it."""
_PATIENT_HEADING = re.compile(
    r"(characteristics)?(ch\d)?(bcr|study|unique)?(patient|individual|subject|donor|participant)s?"
    r"(ids?|identifier|no|nr|num|number|name|code|barcode)?(ch\d)?"
)
"""Without its punctuation. GEO adds ``ch1``, and TCGA writes ``bcr_patient_barcode``."""
UNRELATED = "none"
"""The ``--patient`` that makes every sample its own patient."""
WHOLE_ID = ".+"
"""The ``--patient-pattern`` that takes each id as it is."""
FOUND_PATTERN = "auto"
"""The ``--patient-pattern`` that joins the pairs which the ids and labels suggest."""
_BARCODE = re.compile(
    r"(TCGA[-._]\w\w[-._][A-Z0-9]{4}|TARGET[-._]\d\d[-._][A-Z0-9]{6})[-._]\d\d(?!\d)"
    r"|(GTEX[-._][A-Z0-9]{4,5})[-._]\d{4}",
    re.IGNORECASE,
)
"""A sample of TCGA, TARGET or GTEx, whose first fields are its participant."""
_MARKED = re.compile(
    r"(.*?\d)[-_. ]?(T|N|tumou?r|normal|cancer|adj|adjacent|NAT|pre|post|before|after)(?:$|[-_. ])", re.IGNORECASE
)
"""A numbered patient, and then a mark of the tissue or of the time."""
MIN_PAIRS = 2
MAX_REPEATED_MARKS = 0.1
"""The share of ids that may repeat a beginning and its mark. A site's ids do, and a patient's seldom."""


def find_column(sheet: pd.DataFrame, name: str, source: str) -> str | None:
    """The column of this name, in any letter case."""
    found = [column for column in sheet.columns if column == name]
    found = found or [column for column in sheet.columns if column_key(column) == column_key(name)]
    if len(found) > 1:
        raise InputError(f"{source} has {len(found)} columns named {quoted(name)}. Rename all but one.")
    return found[0] if found else None


def is_patient_heading(name: str) -> bool:
    return bool(_PATIENT_HEADING.fullmatch(re.sub(r"[\W_]", "", folded(name))))


def as_text(cells: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(cell) is True else str(cell).strip() for cell in cells]


def own_sheet(samples: Sequence[str], columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The ids go into the column ``sample``, and a column that had that name gives way."""
    renamed = {f"{name} (2)" if column_key(name) == ID_COLUMNS[0] else name: cells for name, cells in columns.items()}
    return pd.DataFrame({ID_COLUMNS[0]: samples} | renamed, dtype=object)


def without_row_numbers(sheet: pd.DataFrame) -> pd.DataFrame:
    """Beside a column of ids, row numbers must not be matched: they would pair the samples by position."""
    keys = [column_key(name) for name in sheet.columns]
    if set(keys).isdisjoint(SAMPLE_HEADINGS):
        return sheet
    runs = [{str(start + k) for k in range(len(sheet))} for start in (0, 1)]
    numbers = [key in ROW_NUMBER_HEADINGS and set(sheet.iloc[:, k]) in runs for k, key in enumerate(keys)]
    return sheet.iloc[:, [k for k, numbered in enumerate(numbers) if not numbered]]


def patient_column(sheet: pd.DataFrame, asked: str | None, source: str) -> str | None:
    """The column that was asked for if the sheet has it, and otherwise one that is named for patients."""
    if asked and (column := find_column(sheet, asked, source)):
        return column
    if asked and folded(asked) == UNRELATED:
        return None
    found = [column for column in sheet.columns if is_patient_heading(column)]
    groupings = {tuple(pd.factorize(sheet[find_column(sheet, column, source)])[0]) for column in found}
    if len(groupings) > 1:
        raise InputError(
            f"{source}: the columns {listing(found)} group the samples differently. Choose one with --patient."
        )
    return found[0] if found else None


def patient_ids(
    samples: list[str], cells: list[str] | None, pattern: str | None, source: str, *, join: bool
) -> list[str]:
    """One id for each sample. A sample whose patient is not given is a patient of its own.

    Without a pattern, ``join`` says whether to take the ``evident_patients``.
    """
    known = samples if cells is None else ["" if is_missing(cell) else cell for cell in cells]
    if pattern is not None:
        known = [_extract(pattern, text, source) if text else "" for text in known]
    elif join:
        known = evident_patients(known)
    if cells is None and pattern is None and known == samples:
        return samples
    # Letter case does not make another person.
    spelling = {folded(name): name for name in sorted(known, reverse=True)}
    return [spelling[folded(name)] or lone_patient(sample) for name, sample in zip(known, samples, strict=True)]


def evident_patients(ids: list[str]) -> list[str]:
    """The patient in each id that leaves no doubt of one, and else the id. Ids are cut only if that joins some."""
    patients = [participant(name) for name in ids]
    marked = {name: (found[1], folded(found[2])) for name in set(ids) if (found := _MARKED.match(name))}
    marks = {(folded(stem), mark) for stem, mark in marked.values()}
    pairs = sum(count > 1 for count in Counter(stem for stem, _ in marks).values())
    if pairs >= MIN_PAIRS and len(marks) >= (1 - MAX_REPEATED_MARKS) * len(marked):
        patients = [marked[name][0] if name in marked else name for name in patients]
    return patients if len(set(map(folded, patients))) < len(set(map(folded, ids))) else ids


def participant(name: str) -> str:
    """Of a barcode. Any other id stays whole."""
    found = _BARCODE.match(name)
    return re.sub("[._]", "-", found[1] or found[2]) if found else name


def lone_patient(sample: str) -> str:
    return f"(sample {sample})"


def patient_key(patient: str) -> str:
    """A patient's id in omics tables: TCGA-05-4244 is R's TCGA.05.4244.01A. A false match only holds out more."""
    return column_key(participant(patient))


def _extract(pattern: str, text: str, source: str) -> str:
    try:
        found = re.search(pattern, text)
    except re.error as error:
        raise InputError(f"--patient-pattern {quoted(pattern)} is not a valid regular expression: {error}.") from None
    if not (found and (name := found.group(1 if found.re.groups else 0))):
        raise InputError(f"{source}: --patient-pattern {quoted(pattern)} finds no patient in {quoted(text)}. Widen it.")
    return name
