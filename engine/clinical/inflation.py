"""Variance inflation factors: how far a design's other terms already explain each one."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from statsmodels.stats.outliers_influence import variance_inflation_factor

from genesift.engine.clinical.least_squares import standardised
from genesift.kernels.arrays import Floats

INFINITE = 1e10
"""A factor above this is rounding error on a term that the others explain wholly."""


def inflation(terms: Mapping[str, Floats], background: Floats) -> pd.DataFrame:
    """A row for each term, given the other terms and the ``background`` columns. Each is samples × columns.

    ``gvif`` is Fox and Monette's generalised factor, as R's ``car::vif`` gives it. ``vif`` is its root of degree
    ``df``, which can be held against the same limit for any term. For one column, both are the usual factor.
    """
    rows = []
    for name, own in terms.items():
        others = np.hstack([background, *(columns for other, columns in terms.items() if other != name)])
        # A determinant is the product of what is left of each column after those before it.
        steps = [own[:, : k + 1] for k in range(own.shape[1])]
        gvif = np.prod([_of_last(np.hstack([others, step])) / _of_last(step) for step in steps]) if steps else np.nan
        rows.append((name, len(steps), gvif, gvif ** (1 / max(len(steps), 1))))
    return pd.DataFrame(rows, columns=["variable", "df", "gvif", "vif"])


def _of_last(columns: Floats) -> float:
    if np.ptp(columns[:, -1]) == 0:
        return np.nan
    design = np.column_stack([np.ones(len(columns)), standardised(columns)[0]])
    with warnings.catch_warnings(), np.errstate(divide="ignore"):
        # statsmodels warns of collinear columns, which are what is being measured.
        warnings.simplefilter("ignore")
        factor = float(variance_inflation_factor(design, design.shape[1] - 1))
    return factor if 0 < factor < INFINITE else np.inf
