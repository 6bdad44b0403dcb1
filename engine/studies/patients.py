"""Finds the patient of each sample. Ids count within a cohort only."""

import re

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, folded, is_missing, listing, quoted
from genesift.engine.studies.matching import find_column
from genesift.engine.studies.sheets import is_patient_heading

UNRELATED = "none"
"""The ``--patient`` that makes every sample its own patient."""
WHOLE_ID = ".+"
"""The ``--patient-pattern`` that takes each id as it is."""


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


def patient_ids(samples: list[str], cells: list[str] | None, pattern: str | None, source: str) -> list[str]:
    """One id for each sample. A sample whose patient is not given is a patient of its own."""
    known = samples if cells is None else ["" if is_missing(cell) else cell for cell in cells]
    if pattern is not None:
        known = [_extract(pattern, text, source) if text else "" for text in known]
    if cells is None and pattern is None:
        return samples
    # Letter case does not make another person.
    spelling = {folded(name): name for name in sorted(known, reverse=True)}
    return [spelling[folded(name)] or lone_patient(sample) for name, sample in zip(known, samples, strict=True)]


def lone_patient(sample: str) -> str:
    return f"(sample {sample})"


def patient_key(patient: str) -> str:
    """A patient's id in side tables: TCGA-05-4244 is R's TCGA.05.4244. A false match only holds out more."""
    return column_key(patient)


def _extract(pattern: str, text: str, source: str) -> str:
    try:
        found = re.search(pattern, text)
    except re.error as error:
        raise InputError(f"--patient-pattern {quoted(pattern)} is no regular expression: {error}.") from None
    if not (found and (name := found.group(1 if found.re.groups else 0))):
        raise InputError(f"{source}: --patient-pattern {quoted(pattern)} finds no patient in {quoted(text)}. Widen it.")
    return name
