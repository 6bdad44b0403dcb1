"""Writes cohorts as folders that read back to the same values, ids, labels, patients and covariates."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from genesift.engine.names import column_key, folded
from genesift.engine.results.folder import Content
from genesift.engine.results.result import as_csv
from genesift.engine.spreadsheets import guarded
from genesift.engine.studies.patients import patient_column
from genesift.engine.studies.study import Cohort
from genesift.kernels.arrays import Bools

_LONGEST_NAME = 60
"""In characters, each of up to 4 bytes. File systems allow 255 bytes."""
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)|expression\.", re.IGNORECASE)
"""Windows' device names, and what the reader would take for a table."""
_BLOCK_VALUES = 1 << 23


def folder_names(cohorts: Iterable[str]) -> dict[str, str]:
    """Each cohort's folder: its own name where that is safe, and never another's in any letter case."""
    safe = {name: _safe(name) for name in cohorts}
    folders: dict[str, str] = {}
    for name in sorted(safe, key=lambda name: safe[name] != name):
        taken = set(map(folded, folders.values()))
        choices = (safe[name] + (f"_{k}" if k > 1 else "") for k in count(1))
        folders[name] = next(choice for choice in choices if folded(choice) not in taken)
    return folders


def renamed_covariates(cohort: Cohort) -> dict[str, str]:
    """New names for the covariates that the reader would take for the sheet's ids, labels or patients."""
    renamed: dict[str, str] = {}
    for name in cohort.covariates.columns:
        if column_key(name) in ("sample", "label") or patient_column(cohort.covariates[[name]], None, cohort.source):
            choices = ("original_" * k + name for k in count(1))
            renamed[name] = next(choice for choice in choices if choice not in cohort.covariates.columns)
    return renamed


def cohort_files(folder: str, cohort: Cohort, rows: Bools) -> dict[str, Content]:
    """The two files that hold these samples."""
    return {
        f"{folder}/expression.csv": partial(_write_expression, cohort, rows),
        f"{folder}/samples.csv": as_csv(_sheet(cohort)[rows]),
    }


def _safe(name: str) -> str:
    safe = re.sub(r"^[ .-]|[^\w .+()-]|[ .]$", "_", name[:_LONGEST_NAME])
    return f"_{safe}" if not safe or _RESERVED.match(safe) else safe


def _sheet(cohort: Cohort) -> pd.DataFrame:
    """Covariates go as text, which keeps every digit."""
    samples = cohort.samples
    # A row that starts with # and holds nothing else would be read as a comment.
    patients = (samples["patient"] != samples["sample"]).any() or samples["sample"].str.startswith("#").any()
    covariates = cohort.covariates.rename(columns=renamed_covariates(cohort)).astype(object)
    own = samples[["sample", "label", "patient"] if patients else ["sample", "label"]]
    return own.join(covariates.map(str, na_action="ignore"))


def _write_expression(cohort: Cohort, rows: Bools, path: Path) -> None:
    """A block of genes at a time. Arrow writes the shortest digits that give the same number back."""
    header = ["gene", *map(guarded, cohort.samples["sample"][rows])]
    step = max(1, _BLOCK_VALUES // len(header))
    with path.open("wb") as file:
        for start in range(0, len(cohort.genes), step):
            genes = pa.array([guarded(gene) for gene in cohort.genes[start : start + step]])
            samples = [pa.array(row, mask=np.isnan(row)) for row in cohort.values[rows, start : start + step]]
            options = pyarrow.csv.WriteOptions(include_header=start == 0)
            pyarrow.csv.write_csv(pa.table([genes, *samples], names=header), file, options)
