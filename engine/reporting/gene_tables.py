"""A signature's genes as its report lists them, and as genes.csv and equation.csv hold them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.study import FROZEN, REFERENCE, SAMPLE
from genesift.engine.model.signature import Signature
from genesift.engine.model.strategy import Equation
from genesift.engine.names import listing
from genesift.engine.reporting.gene_evidence import EVIDENCE_COLUMNS
from genesift.engine.reporting.gene_names import NAME_TITLES
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.outcomes.base import column_table
from genesift.engine.reporting.page import Block, Paragraph
from genesift.engine.reporting.performance import Scored
from genesift.engine.reporting.sections import (
    some_names,
)
from genesift.engine.reporting.wording import (
    number,
)

GENES_NAMED = 40
"""At the top of the page, where more would push the performance off the screen."""
_LEAST_NAMED = 4
"""For each direction. With less room, the genes are given in one list."""
OPPOSED_SHARE = 1 / 3
"""Of PC1's squared loadings. So much on genes that it counts the wrong way cancels most of the others' effect."""
_GENE_TITLES = {"frequency": "Selection frequency in the search", "search_score_alone": "Training metric alone"}


class EquationDetails(NamedTuple):
    intercept: float | list[float]
    units: str


def _largest_first(genes: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    return genes.loc[report_for(outcome).effect_sizes(genes).sort_values(ascending=False, kind="stable").index]


def gene_list(genes: pd.DataFrame, outcome: Outcome, most: int = GENES_NAMED) -> list[Block]:
    """Each direction gets at least its share of the room."""
    ordered, leads = _largest_first(genes, outcome), report_for(outcome).directions
    each = {lead: ordered["gene"][ordered["direction"] == way].tolist() for way, lead in leads.items()}
    if (least := most // len(leads)) < _LEAST_NAMED:
        return [Paragraph(f"Genes: {some_names(ordered['gene'].tolist(), most)}.")]
    return [
        Paragraph(f"{lead} ({len(own):,}): {some_names(own, max(least, most - len(genes) + len(own)))}.")
        for lead, own in each.items()
        if own
    ]


def gene_table(genes: pd.DataFrame, outcome: Outcome) -> list[Block]:
    genes, report = _largest_first(genes, outcome), report_for(outcome)
    columns = {"Gene": genes["gene"].tolist(), **report.effect_cells(genes)}
    for name in genes.columns[len(columns) :]:
        # A rank is a float only for the sake of the required genes, which have none.
        if genes[name].dtype == float and name not in ("rank", *EVIDENCE_COLUMNS):
            form = "z.4f" if genes[name].dropna().abs().median() < 0.1 else "z.2f"
            title = _GENE_TITLES.get(name, name.replace("_", " ").capitalize())
            columns[title] = [number(value, form) for value in genes[name]]
    columns |= {title: genes[name].tolist() for name, title in NAME_TITLES.items() if name in genes}
    if "required" in genes:
        columns["Required"] = ["yes" if required else "" for required in genes["required"]]
    return [*column_table(columns, "genes.csv"), *map(Paragraph, report.effect_remarks())]


def genes_table(
    signature: Signature, scored: Scored, searched: pd.DataFrame, required: Collection[str]
) -> pd.DataFrame:
    """``searched`` has the search's own columns, indexed by gene."""
    genes = pd.DataFrame({"gene": signature.genes}).join(
        report_for(signature.outcome).effect_columns(signature, scored)
    )
    genes = genes.assign(**signature.model.gene_columns()).join(searched, on="gene")
    return genes.assign(required=genes["gene"].isin(required)) if required else genes


def loading_cautions(genes: pd.DataFrame) -> list[str]:
    """PC1 is fitted without the outcome, so it may subtract one associated gene from another."""
    if "loading" not in genes:
        return []
    opposed = genes[(genes["loading"] > 0) != (genes["direction"] == "up")]
    text = (
        f"The score, PC1, weights {listing(opposed['gene'])} against the direction of association, as happens when the "
        "genes are hardly correlated. --strategy sift or lasso may score better."
    )
    return [text] if (opposed["loading"] ** 2).sum() >= OPPOSED_SHARE else []


def equation_table(signature: Signature, equation: Equation) -> pd.DataFrame:
    """Several classes have a column each."""
    outcome, rows = (
        signature.outcome,
        np.column_stack([np.ravel(equation.intercept), np.atleast_2d(equation.coefficients)]),
    )
    names = (
        [f"coefficient_{label}" for label in outcome.decode(np.arange(len(rows)))]
        if outcome.score_shape
        else ["coefficient"]
    )
    return pd.DataFrame({"term": ["(intercept)", *signature.genes], **dict(zip(names, rows, strict=True))})


def describe_equation(signature: Signature, equation: Equation) -> EquationDetails:
    known = {
        SAMPLE: "normalised on the anchor genes",
        FROZEN: "as given",
        REFERENCE: "z-scores against the reference controls",
    }
    return EquationDetails(equation.intercept, known.get(signature.scaling, f"{signature.units}, within each cohort"))
