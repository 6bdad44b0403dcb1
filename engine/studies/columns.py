"""The columns of all cohorts' sample sheets side by side, and the names that options give them."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from genesift.engine.names import column_key, listing
from genesift.engine.studies.labels import as_labels, label_key, spellings
from genesift.engine.studies.matching import find_column
from genesift.engine.studies.study import Study

Names: TypeAlias = str | Sequence[str] | None
"""Column names, in a list or with commas between them."""
LABEL, COHORT = "label", "cohort"


def covariate_table(study: Study) -> pd.DataFrame:
    """The cohorts' covariates side by side. ``Age`` in one sheet is ``age`` in another."""
    spelt: dict[str, str] = {}
    sheets = []
    for cohort in study.cohorts:
        uses = Counter(map(column_key, cohort.covariates.columns))
        alone = [name for name in cohort.covariates.columns if uses[column_key(name)] == 1]
        sheets.append(cohort.covariates.rename(columns={n: spelt.setdefault(column_key(n), n) for n in alone}))
    table = pd.concat([sheet.astype(object) for sheet in sheets], ignore_index=True)
    return pd.DataFrame({name: _of_one_kind(table[name]) for name in sorted(table.columns)}, index=table.index)


def labels_of(study: Study) -> pd.Series:
    """Each sample's label in its commonest spelling, or NaN."""
    return study.samples["label"].map(label_key).map(spellings(study)).astype(object)


def sheet_source(study: Study) -> str:
    return f"The sample sheet of {listing(cohort.name for cohort in study.cohorts)}"


def column_names(given: Names, sheet: pd.DataFrame, source: str) -> list[str]:
    """A comma separates names, unless a column's own name has it."""
    names: list[str] = []
    for text in as_labels(given):
        whole = "," not in text or find_column(sheet, text, source)
        names += [text] if whole else map(str.strip, text.split(","))
    return [name for name in names if name]


def _of_one_kind(cells: pd.Series) -> pd.Series:
    """Finite numbers if no sheet has text there. Otherwise text, with one spelling for each category, as labels."""
    if not any(isinstance(cell, str) for cell in cells):
        numbers: pd.Series = pd.to_numeric(cells)
        return numbers.where(numbers.abs() < np.inf)
    spelt = {label_key(text): text for text in sorted(map(str, cells.dropna()), reverse=True)}
    return cells.map(lambda cell: spelt[label_key(str(cell))], na_action="ignore").astype(object)
