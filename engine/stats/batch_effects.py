"""How much of a component each factor explains, and the batches that shape the data or could pass for the label."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from genesift.engine.data.covariates import (
    COHORT,
    LABEL,
    column_names,
    is_batch_name,
    is_numeric,
    labels_of,
    sheet_source,
)
from genesift.engine.data.outcome import CASE
from genesift.engine.data.sheets import find_column
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError
from genesift.engine.names import column_key, listing, quoted
from genesift.engine.options.groups import Names
from genesift.engine.stats.differential import ALPHA, benjamini_hochberg
from genesift.engine.stats.least_squares import least_squares

BATCH, COVARIATE = "batch", "covariate"
MAX_CATEGORIES = 500
COLUMNS = ["factor", "role", "kind", "within_cohorts", "samples", "df", "r", "r2", "adjusted_r2", "p"]
TOP_COMPONENTS = ("PC1", "PC2", "PC3")
DRIVING_SHARE = 0.2
"""Of a component's variance, as adjusted R²."""
CONFOUNDING_SHARE = 0.1
"""Of a label's variance, as adjusted R². With two labels that is a Cramér's V of about 0.3."""


class Factor(NamedTuple):
    name: str
    role: str
    """``label``, ``cohort``, ``batch`` or ``covariate``."""
    values: pd.Series
    """For each sample, a number or a category. NaN where it is unknown."""


class BatchEffects(NamedTuple):
    with_components: pd.DataFrame
    with_labels: pd.DataFrame
    notes: list[str]
    cautions: list[str]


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
        _covariate(name, covariates[name], name in batches)
        for name in covariates.columns
        if not splitter or column_key(name) != column_key(str(splitter))
    ]


def _covariate(name: str, values: pd.Series, named_as_batch: bool) -> Factor:
    """Batch 3 is no more than batch 1, so numbers that recur in a batch column are names."""
    if not (named_as_batch or is_batch_name(name)):
        return Factor(name, COVARIATE, values)
    recurring = 2 * values.nunique() <= values.count()
    return Factor(name, BATCH, values.map(str, na_action="ignore").astype(object) if recurring else values)


def batch_effects(scores: pd.DataFrame, factors: list[Factor], samples: pd.DataFrame) -> BatchEffects:
    """``scores`` has a column for each principal component."""
    components = _associations(scores, factors, samples["cohort"]).rename(columns={"response": "component"})
    labels = _label_associations(factors, samples["cohort"])
    tested, notes = set(zip(components["factor"], components["role"], strict=True)), []
    if untested := [factor.name for factor in factors if (factor.name, factor.role) not in tested]:
        notes.append(
            "Not tested, because they have a single value, too few samples or too many levels: "
            f"{listing(untested, 20)}."
        )
    if tested and samples.duplicated(["cohort", "patient"]).any():
        notes.append(
            "The p and q values assume independent samples. Some samples share a patient, so these values are "
            "approximate."
        )
    top = components[components["component"].isin(TOP_COMPONENTS)]
    cautions = [*map(_driving, _strong(top, DRIVING_SHARE)), *map(_confounded, _strong(labels, CONFOUNDING_SHARE))]
    return BatchEffects(components, labels, notes, cautions)


def _associations(responses: pd.DataFrame, factors: list[Factor], cohorts: pd.Series) -> pd.DataFrame:
    """A row for each column of ``responses`` and each factor that can be tested, with q over all the rows."""
    tests = [_test(responses, factor, cohorts) for factor in factors if _is_testable(factor)]
    table = pd.concat(tests) if tests else pd.DataFrame(columns=COLUMNS)
    table = table.dropna(subset="p").sort_index(kind="stable", key=responses.columns.get_indexer)
    return table.assign(q=benjamini_hochberg(table["p"].to_numpy(np.float64))).reset_index(names="response")


def _is_testable(factor: Factor) -> bool:
    """Text of which most values are different is an id or a remark, and no category."""
    levels, known = factor.values.nunique(), factor.values.count()
    return levels > 1 and (is_numeric(factor.values) or levels <= min(MAX_CATEGORIES, max(2, known / 2)))


def _test(responses: pd.DataFrame, factor: Factor, cohorts: pd.Series) -> pd.DataFrame:
    """Each cohort has its own intercept, unless the factor differs only between cohorts."""
    known = factor.values.notna()
    values, responses = factor.values[known], responses[known]
    within = factor.role != COHORT and bool(values.groupby(cohorts[known]).nunique().max() > 1)
    groups = pd.factorize(cohorts[known])[0] * within
    numeric = is_numeric(values)
    design = (values / values.abs().max()).to_frame() if numeric else pd.get_dummies(values)
    fits = least_squares(responses.to_numpy(np.float64), design.to_numpy(np.float64), groups, 1)
    total_df = len(values) - len(set(groups))
    df = total_df - fits.df
    residual_df = np.where((df > 0) & (fits.df > 0), fits.df, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = fits.residual / fits.total
        r2 = 1 - unexplained
        p = fdtrc(df, residual_df, (r2 / df) / (unexplained / residual_df))
    r = np.sign(fits.coefficients[0]) * np.sqrt(r2) if numeric else np.nan
    kind, adjusted_r2 = "numeric" if numeric else "categorical", 1 - unexplained * total_df / residual_df
    columns = [factor.name, factor.role, kind, within, len(values), df, r, r2, adjusted_r2, p]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), index=responses.columns)


def _label_associations(factors: list[Factor], cohorts: pd.Series) -> pd.DataFrame:
    """Each other factor against membership of each label. Of two labels, one says it all."""
    labels = (factor.values.dropna() for factor in factors if factor.role == LABEL and _is_testable(factor))
    label = next(labels, pd.Series(dtype=object))
    members = pd.get_dummies(label, dtype=float)
    others = [f._replace(values=f.values[label.index]) for f in factors if f.role != LABEL]
    table = _associations(members.iloc[:, :1] if members.shape[1] == 2 else members, others, cohorts[label.index])
    return table.rename(columns={"response": "label"})


def _strong(table: pd.DataFrame, share: float) -> list[pd.DataFrame]:
    """The rows of each batch-like factor that pass both limits."""
    rows = table[table["role"].isin([BATCH, COHORT]) & (table["q"] < ALPHA) & (table["adjusted_r2"] >= share)]
    return [part for _, part in rows.groupby(["role", "factor"])]


def _driving(rows: pd.DataFrame) -> str:
    shares = ", ".join(f"{row.adjusted_r2:.0%} of {row.component}" for row in rows.itertuples())
    if rows["role"].iloc[0] == COHORT:
        return (
            f"The cohort explains {shares}. That is usual across platforms, and find scales each cohort on its own. "
            "Pass --within-cohorts to see the structure within cohorts."
        )
    return (
        f"{quoted(rows['factor'].iloc[0])} explains {shares}, which looks like a batch effect. Name it in --strata to "
        "balance the split, or in --cohort if its batches are large enough to be scaled and held out on their own."
    )


def _confounded(rows: pd.DataFrame) -> str:
    share = f"{rows['adjusted_r2'].max():.0%}"
    if rows["role"].iloc[0] == COHORT:
        return (
            f"The cohort is confounded with the label, and explains {share} of it. Compare the classes only within "
            "cohorts, as find and de do."
        )
    return (
        f"{quoted(rows['factor'].iloc[0])} is confounded with the label, and explains {share} of it. A signature "
        "could learn the batch effect instead of the biology, and a split of these samples would not show that. "
        "Validate it on samples from other batches."
    )
