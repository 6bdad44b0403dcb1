"""Finds batches that shape the data, or that could pass for the label."""

import pandas as pd

from genesift.engine.exploration.associations import associations, is_testable
from genesift.engine.exploration.factors import BATCH, Factor
from genesift.engine.genes.differential import ALPHA
from genesift.engine.names import quoted
from genesift.engine.studies.columns import COHORT, LABEL

TOP_COMPONENTS = ("PC1", "PC2", "PC3")
DRIVING_SHARE = 0.2
"""Of a component's variance, as adjusted R²."""
CONFOUNDING_SHARE = 0.1
"""Of a label's variance, as adjusted R². With two labels that is a Cramér's V of about 0.3."""


def label_associations(factors: list[Factor], cohorts: pd.Series) -> pd.DataFrame:
    """Each other factor against membership of each label. Of two labels, one says it all."""
    labels = (factor.values.dropna() for factor in factors if factor.role == LABEL and is_testable(factor))
    label = next(labels, pd.Series(dtype=object))
    members = pd.get_dummies(label, dtype=float)
    others = [f._replace(values=f.values[label.index]) for f in factors if f.role != LABEL]
    table = associations(members.iloc[:, :1] if members.shape[1] == 2 else members, others, cohorts[label.index])
    return table.rename(columns={"response": "label"})


def batch_cautions(with_components: pd.DataFrame, with_labels: pd.DataFrame) -> list[str]:
    top = with_components[with_components["component"].isin(TOP_COMPONENTS)]
    return [*map(_driving, _strong(top, DRIVING_SHARE)), *map(_confounded, _strong(with_labels, CONFOUNDING_SHARE))]


def _strong(table: pd.DataFrame, share: float) -> list[pd.DataFrame]:
    """The rows of each batch-like factor that pass both limits."""
    rows = table[table["role"].isin([BATCH, COHORT]) & (table["q"] < ALPHA) & (table["adjusted_r2"] >= share)]
    return [part for _, part in rows.groupby(["role", "factor"])]


def _driving(rows: pd.DataFrame) -> str:
    shares = ", ".join(f"{row.adjusted_r2:.0%} of {row.component}" for row in rows.itertuples())
    if rows["role"].iloc[0] == COHORT:
        return (
            f"The cohort explains {shares}. That is usual across platforms, and find scales each cohort on its own. "
            "Pass --within-cohorts to see what lies under it."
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
        "could learn the batch in place of the biology, and a split of these samples would not show that. "
        "Validate it on samples from other batches."
    )
