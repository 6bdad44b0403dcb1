"""How much of a component a factor explains, by the F-test of a linear model."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from genesift.engine.exploration.factors import Factor
from genesift.engine.genes.differential import benjamini_hochberg
from genesift.engine.studies.columns import COHORT
from genesift.kernels.arrays import Floats

MAX_CATEGORIES = 500
NEGLIGIBLE = 1e-20
"""Of a sum of squares. What centring leaves of a constant is below it."""
COLUMNS = ["factor", "role", "kind", "within_cohorts", "samples", "df", "r", "r2", "adjusted_r2", "p"]


def associations(responses: pd.DataFrame, factors: list[Factor], cohorts: pd.Series) -> pd.DataFrame:
    """A row for each column of ``responses`` and each factor that can be tested, with q over all the rows."""
    tests = [_test(responses, factor, cohorts) for factor in factors if is_testable(factor)]
    table = pd.concat(tests) if tests else pd.DataFrame(columns=COLUMNS)
    table = table.dropna(subset="p").sort_index(kind="stable", key=responses.columns.get_indexer)
    return table.assign(q=benjamini_hochberg(table["p"].to_numpy(np.float64))).reset_index(names="response")


def is_testable(factor: Factor) -> bool:
    """Text of which most values are different is an id or a remark, and no category."""
    levels, known = factor.values.nunique(), factor.values.count()
    return levels > 1 and (factor.is_numeric or levels <= min(MAX_CATEGORIES, max(2, known / 2)))


def _test(responses: pd.DataFrame, factor: Factor, cohorts: pd.Series) -> pd.DataFrame:
    """Each cohort has its own intercept, unless the factor differs only between cohorts."""
    known = factor.values.notna()
    values, responses = factor.values[known], responses[known]
    within = factor.role != COHORT and bool(values.groupby(cohorts[known]).nunique().max() > 1)
    groups = cohorts[known] if within else pd.Series("", values.index)
    design = (values / values.abs().max()).to_frame() if factor.is_numeric else pd.get_dummies(values)
    x, y = _centred(design, groups), _centred(responses, groups)

    slopes, _, df, _ = np.linalg.lstsq(x, y, rcond=1e-9)
    total_df = len(y) - groups.nunique()
    spare_df = total_df - df if 0 < df < total_df else np.nan
    total = (y**2).sum(axis=0)
    total[total <= NEGLIGIBLE * (responses**2).sum().to_numpy()] = np.nan
    unexplained = np.minimum(((y - x @ slopes) ** 2).sum(axis=0) / total, 1)
    r2 = 1 - unexplained
    with np.errstate(divide="ignore"):
        p = fdtrc(df, spare_df, (r2 / df) / (unexplained / spare_df))
    r = np.sign(slopes[0]) * np.sqrt(r2) if factor.is_numeric else np.nan
    kind = "numeric" if factor.is_numeric else "categorical"
    columns = [factor.name, factor.role, kind, within, len(y), df, r, r2, 1 - unexplained * total_df / spare_df, p]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), index=responses.columns)


def _centred(table: pd.DataFrame, groups: pd.Series) -> Floats:
    numbers = table.astype(np.float64)
    return (numbers - numbers.groupby(groups).transform("mean")).to_numpy()
