"""What may explain a component: the label, the cohort, batches and other covariates."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, listing, quoted
from genesift.engine.studies.columns import COHORT, LABEL, Names, column_names, labels_of, sheet_source
from genesift.engine.studies.matching import find_column
from genesift.engine.studies.study import CASE, Study

BATCH, COVARIATE = "batch", "covariate"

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


def named_columns(covariates: pd.DataFrame, given: Names, option: str, study: Study) -> list[str]:
    """The covariates that an option names. It may also name the label or the cohort, which count anyway."""
    source, settings = sheet_source(study), dict(study.settings)
    implied = {column_key(str(settings.get(role) or role)) for role in (LABEL, COHORT)}
    found = {name: find_column(covariates, name, source) for name in column_names(given, covariates, source)}
    for name, column in found.items():
        if column is None and column_key(name) not in implied:
            raise InputError(
                f"{source} has no covariate {quoted(name)}. The covariates are {listing(covariates.columns, 12)}. "
                f"Give --{option} one of these."
            )
    return list(dict.fromkeys(column for column in found.values() if column is not None))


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
