"""cBioPortal's clinical files: one about a study's samples, and one about its patients and their outcomes."""

import re
from pathlib import Path

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import duplicates, listing

PATIENT_ID, _SAMPLE_ID = "PATIENT_ID", "SAMPLE_ID"
_NAME = re.compile(r"(data_(?:bcr_clinical_data|clinical)_)(sample|patient)(\..*)")
_NO_VALUE = re.compile(r"\[(not (available|applicable|evaluated)|unknown|pending|discrepancy)\]", re.IGNORECASE)


def is_clinical_file(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def clinical_partner(path: Path) -> Path | None:
    """The other of the two files, if it lies beside this one."""
    if not (found := _NAME.fullmatch(path.name)):
        return None
    other = path.with_name(f"{found[1]}{'sample' if found[2] == 'patient' else 'patient'}{found[3]}")
    return other if other.is_file() else None


def clinical_sheet(path: Path, sheet: pd.DataFrame, partner: pd.DataFrame | None) -> pd.DataFrame:
    """A row for each sample, with its patient's columns. ``sheet`` and ``partner`` are the two files, in any order."""
    if partner is not None and PATIENT_ID in sheet and PATIENT_ID in partner:
        samples, patients = (sheet, partner) if _SAMPLE_ID in sheet else (partner, sheet)
        if repeated := duplicates(patients[PATIENT_ID]):
            raise InputError(f"{path.parent}: the patient file lists {listing(repeated)} twice. Keep one row each.")
        added = patients[[PATIENT_ID, *patients.columns.difference(samples.columns.tolist(), sort=False)]]
        sheet = samples.merge(added, how="left", on=PATIENT_ID)
    return sheet.map(lambda cell: "" if pd.isna(cell) or _NO_VALUE.fullmatch(cell) else cell)
