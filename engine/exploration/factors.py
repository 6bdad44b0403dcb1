"""What is known about the samples, as columns that run through all cohorts."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, listing, quoted
from genesift.engine.studies.labels import label_key, spellings
from genesift.engine.studies.matching import find_column
from genesift.engine.studies.study import CASE, Study

LABEL, COHORT, BATCH, COVARIATE = "label", "cohort", "batch", "covariate"

_BATCH_WORDS = re.compile(
    r"\b(batch(es)?|plate|chip|slide|lane|run|flow ?cell|platform|instrument|scanner|sequencer|protocol|kit|lot"
    r"|operator|technician|lab|laboratory|cent(er|re)|hospital|(source|study|collection) site|^site$|cohort|dataset"
    r"|(scan|processing|extraction|hybridi[sz]ation|sequencing) date|^date$)(id|no)?\b"
)


class Factor(NamedTuple):
    name: str
    role: str
    """``label``, ``cohort``, ``batch`` or ``covariate``."""
    values: pd.Series
    """For each sample, a number or a category. NaN where it is unknown."""

    @property
    def is_numeric(self) -> bool:
        return pd.api.types.is_numeric_dtype(self.values)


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


def named_columns(covariates: pd.DataFrame, names: Iterable[str], option: str, study: Study) -> list[str]:
    """The covariates that an option names. It may also name the label or the cohort, which count anyway."""
    source, settings = f"The sample sheet of {listing(cohort.name for cohort in study.cohorts)}", dict(study.settings)
    implied = {column_key(str(settings.get(role) or role)) for role in (LABEL, COHORT)}
    found = {name: find_column(covariates, name, source) for name in names}
    for name, column in found.items():
        if column is None and column_key(name) not in implied:
            raise InputError(
                f"{source} has no covariate {quoted(name)}. The covariates are {listing(covariates.columns, 12)}. "
                f"Give --{option} one of these."
            )
    return list(dict.fromkeys(column for column in found.values() if column is not None))


def labels_of(study: Study) -> pd.Series:
    """Each sample's label in its commonest spelling, or NaN."""
    return study.samples["label"].map(label_key).map(spellings(study)).astype(object)


def factors_of(study: Study, covariates: pd.DataFrame, batches: list[str]) -> list[Factor]:
    """The label, the cohort and the covariates. With classes, the label is case against control."""
    classes = pd.Series(np.where(study.y == CASE, "case", "control"))
    factors = [Factor(LABEL, LABEL, classes if study.case else labels_of(study))]
    factors.append(Factor(COHORT, COHORT, study.samples["cohort"]))
    splitter = dict(study.settings).get(COHORT)
    return [factor for factor in factors if factor.values.nunique() > 1] + [
        _covariate(name, covariates[name], name in batches or _sounds_like_a_batch(name))
        for name in covariates.columns
        if not splitter or column_key(name) != column_key(str(splitter))
    ]


def _covariate(name: str, values: pd.Series, batch: bool) -> Factor:
    """Batch 3 is no more than batch 1, so numbers that recur in a batch column are names."""
    if batch and 2 * values.nunique() <= values.count():
        values = values.map(str, na_action="ignore").astype(object)
    return Factor(name, BATCH if batch else COVARIATE, values)


def _sounds_like_a_batch(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.removesuffix(":ch1"))
    return bool(_BATCH_WORDS.search(" ".join(words).lower()))


def _of_one_kind(cells: pd.Series) -> pd.Series:
    """Finite numbers if no sheet has text there. Otherwise text, with one spelling for each category, as labels."""
    if not any(isinstance(cell, str) for cell in cells):
        numbers: pd.Series = pd.to_numeric(cells)
        return numbers.where(numbers.abs() < np.inf)
    spelt = {label_key(text): text for text in sorted(map(str, cells.dropna()), reverse=True)}
    return cells.map(lambda cell: spelt[label_key(str(cell))], na_action="ignore").astype(object)
