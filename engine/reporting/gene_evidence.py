"""The tables, words and figure of ``GeneEvidence``."""

from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.study import Study
from genesift.engine.evaluation.gene_evidence import AtSize, GeneEvidence, Substitute
from genesift.engine.names import counted
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, PALE, VERMILION, Mark
from genesift.engine.reporting.outcomes.base import column_table
from genesift.engine.reporting.page import Block, Heading, Paragraph
from genesift.engine.reporting.wording import number, share
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.gene_q_values import name_of_test

SUBSTITUTES, PANEL_SIZES = "substitutes.csv", "panel_sizes.csv"
EVIDENCE_COLUMNS = ("selection_frequency", "q", "substitute", "substitute_correlation", "swap_cost")
"""Those that genes.csv gains."""
_NONE, _OWN = Substitute("", np.nan, np.nan), Mark(VERMILION, "D")
_SIZE_TICKS = 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000


def with_evidence(genes: pd.DataFrame, evidence: GeneEvidence) -> pd.DataFrame:
    """genes.csv, with each gene's best substitute. A strategy's own column of one of these names stays."""
    records = (evidence.genes[gene] for gene in genes["gene"])
    rows = [(frequency, q, *next(iter(others), _NONE)) for frequency, q, others in records]
    added = pd.DataFrame(rows, genes.index, list(EVIDENCE_COLUMNS))
    return genes.join(added.drop(columns=added.columns.intersection(genes.columns)))


def evidence_tables(evidence: GeneEvidence, outcome: Outcome) -> dict[str, pd.DataFrame]:
    swaps = [(gene, *other) for gene, record in evidence.genes.items() for other in record.substitutes]
    tables = {
        SUBSTITUTES: pd.DataFrame(swaps, columns=["gene", "substitute", "correlation", "swap_cost"]),
        PANEL_SIZES: _size_table(evidence).rename(columns={"metric": outcome.metric_key}),
    }
    return {name: table for name, table in tables.items() if len(table)}


def _size_table(evidence: GeneEvidence) -> pd.DataFrame:
    return pd.DataFrame(evidence.panel_sizes, columns=list(AtSize._fields))


def evidence_sentences(evidence: GeneEvidence, study: Study) -> list[str]:
    """For the methods paragraph."""
    text = (
        f"Each gene's q-value was Benjamini and Hochberg's over {counted(evidence.tested_genes, 'gene')}, from "
        f"{name_of_test(study)}."
    )
    return [text] if evidence.genes else []


def evidence_section(evidence: GeneEvidence, outcome: Outcome) -> list[Block]:
    blocks = [*_genes(evidence, outcome), *_sizes(evidence, outcome)]
    return [Heading("Evidence for each gene, and panel size"), *blocks] if blocks else []


def _genes(evidence: GeneEvidence, outcome: Outcome) -> list[Block]:
    if not evidence.genes:
        return []
    table = with_evidence(pd.DataFrame({"gene": list(evidence.genes)}), evidence)
    table = table.sort_values(["selection_frequency", "q"], ascending=[False, True], kind="stable")
    validated, metric = table["selection_frequency"].notna().any(), outcome.metric_name
    text = (
        f"{(table['q'] < ALPHA).sum():,} of the signature's {counted(len(table), 'gene')} had q < {ALPHA} among the "
        f"{evidence.tested_genes:,} tested. A substitute is the most correlated gene outside the signature."
    )
    columns = {"Gene": table["gene"].tolist()}
    if validated:
        columns["Selection frequency in folds"] = [number(value, ".2f") for value in table["selection_frequency"]]
        text += " The selection frequency is the share of the folds whose search chose the gene."
    columns["q"] = [number(value, ".2g") for value in table["q"]]
    if table["substitute"].any():
        columns["Substitute"] = table["substitute"].tolist()
        columns["r"] = [number(value, "z.2f") for value in table["substitute_correlation"]]
    if table["swap_cost"].notna().any():
        columns["Swap cost"] = [number(value, "z.3f") for value in table["swap_cost"]]
        text += (
            f" The swap cost is the fall in {metric} when the signature is refitted with the substitute in each fold. "
            f"The genes were chosen on all samples, so both {metric}s are optimistic, and the cost tends to be "
            "overstated."
        )
    return [Paragraph(text), *column_table(columns, "genes.csv")]


def _sizes(evidence: GeneEvidence, outcome: Outcome) -> list[Block]:
    if len(sizes := evidence.panel_sizes) < 2:
        return []
    metric, apart = f"Held-out {outcome.metric_name}", any(at.lowest_cohort < at.highest_cohort for at in sizes)
    columns = {
        "Panel size": [f"{at.size:,}" for at in sizes],
        "Mean genes": [f"{at.mean_genes:.1f}" for at in sizes],
        metric: [share(at.metric) for at in sizes],
    }
    if apart:
        columns["Range over cohorts"] = [f"{share(at.lowest_cohort)} to {share(at.highest_cohort)}" for at in sizes]
    text = (
        "Each fold's search was cut to each panel size, refitted and scored on its held-out samples. Picking the best "
        f"size from this table makes its {outcome.metric_name} optimistic: confirm it in new samples."
    )
    plot = Plot(
        "panel_sizes",
        f"{metric} by panel size",
        "The mean over cohorts, and their range. " * apart + "The best value of the curve is optimistic.",
        partial(_size_table, evidence),
        partial(_draw_sizes, metric=metric, chance=outcome.chance, own=evidence.own_size),
    )
    return [Paragraph(text), *column_table(columns, PANEL_SIZES), plot]


def _draw_sizes(figure: Figure, table: pd.DataFrame, metric: str, chance: float, own: int) -> None:
    figure.set_figheight(2.8)
    axes, chosen = figure.add_subplot(xlabel="Panel size (most genes)", ylabel=metric), table[table["size"] == own]
    axes.fill_between(table["size"], table["lowest_cohort"], table["highest_cohort"], color=PALE, alpha=0.5, lw=0)
    axes.plot(table["size"], table["metric"], color=BLUE, linewidth=1.1, marker="o", markersize=3.5)
    marks.points(axes, chosen["size"], chosen["metric"], _OWN, markersize=6.5, alpha=1)
    marks.log_axis(axes, "x", [size for size in _SIZE_TICKS if size <= table["size"].max()])
    marks.guide(axes, y=chance)
    axes.grid(axis="y")
    marks.legend(figure, {"The signature's size": _OWN})
