"""Fits by stratum, for the genes whose effect a category modifies."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.clinical.covariates import coded, is_numeric
from genesift.engine.clinical.effects import effects
from genesift.engine.clinical.least_squares import Fits, f_test
from genesift.engine.clinical.models import TraitModel
from genesift.engine.genes.differential import ALPHA, benjamini_hochberg

MAX_INTERACTION_TERMS = 20
COLUMNS = [
    *("gene", "trait", "modifier", "stratum", "term", "reference", "coefficient", "se", "low", "high", "t", "p"),
    *("n", "df", "trait_p", "interaction_p", "interaction_q", "untested"),
]


class Strata(NamedTuple):
    table: pd.DataFrame
    modifiers: list[dict[str, Any]]
    """For each category, how many genes were tested, and for how many it modifies the effect."""
    skipped: list[str]
    """The categories with too many levels."""


def stratify(model: TraitModel, expression: pd.DataFrame, fits: Fits, covariates: list[str]) -> Strata:
    """The candidates are the categorical covariates and the cohort. ``fits`` are the model's own.

    One modifies a gene's effect if its interaction with the trait has p < 0.05, and so has the trait in a stratum.
    """
    terms = (model.terms - model.terms.mean()).to_numpy()
    tables, modifiers, skipped = [], [], []
    for category in _candidates(model, covariates):
        if terms.shape[1] * (category.nunique() - 1) > MAX_INTERACTION_TERMS:
            skipped.append(str(category.name))
            continue
        products = [terms * member[:, None] for member in coded(category).to_numpy().T]
        p = f_test(fits, model.fit(expression.to_numpy(), np.hstack([terms, *products])))
        tests = pd.DataFrame({"interaction_p": p, "interaction_q": benjamini_hochberg(p)}, expression.columns)
        table = _by_stratum(model, category, expression.loc[:, p < ALPHA]).join(tests, on="gene")
        table = table[table.groupby("gene")["trait_p"].transform("min") < ALPHA]
        tables.append(table.sort_values(["interaction_p", "gene"], kind="stable")[COLUMNS])
        counts = {"tested": tests["interaction_p"].count(), "modified": table["gene"].nunique()}
        firm = table["gene"][table["interaction_q"] < ALPHA].nunique()
        modifiers.append({"modifier": category.name, **counts, "q_under_005": firm})
    return Strata(stacked(tables, COLUMNS), modifiers, skipped)


def stacked(tables: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)


def _candidates(model: TraitModel, covariates: list[str]) -> list[pd.Series]:
    """Of those that divide the samples alike, only the first."""
    found: dict[bytes, pd.Series] = {}
    for column in (model.samples["cohort"], *(model.adjusters[name] for name in covariates)):
        if not is_numeric(column) and column.nunique() > 1:
            found.setdefault(pd.factorize(column)[0].tobytes(), column)
    return list(found.values())


def _by_stratum(model: TraitModel, category: pd.Series, expression: pd.DataFrame) -> pd.DataFrame:
    parts = [
        effects(model.take((category == level).to_numpy(bool)), expression).assign(stratum=level)
        for level in sorted(category.unique())
    ]
    return pd.concat(parts, ignore_index=True).assign(modifier=str(category.name))
