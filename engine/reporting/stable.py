"""The words and the figure of stability selection."""

from functools import partial

import pandas as pd

from genesift.engine.methods.stable import DECOY_SETS, DECOY_WEIGHT, GLOBAL_LEVEL, Stable, StableSummary
from genesift.engine.names import counted
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, VERMILION, Mark

_DECOYS = {
    "knockoff": "kept the part of its gene that the strong principal components and the most correlated of the often "
    "selected genes explained, and had the residual with a random sign for each patient",
    "independent": "was its gene, centred within cohorts, with a random sign for each patient",
}
_LINES = {"genes": ("Genes", Mark(BLUE)), "decoys": ("Decoys per set", Mark(VERMILION))}


def stable_sentences(strategy: Stable, summary: StableSummary, regression: str) -> list[str]:
    return [
        f"Genes were chosen by stability selection with decoys, after Stabl (Hédou et al. 2024). In each of "
        f"{strategy.subsamples:,} stratified halves of the patients, the first {summary.path_genes} genes or decoys to "
        f"enter an L1-penalised {regression} were selected.",
        f"The subsamples were shared among {DECOY_SETS} sets of decoys, in which a decoy {_DECOYS[strategy.decoys]}.",
        f"Genes with q ≤ {strategy.fdr:g} were kept down to the lowest selection frequency at which the false "
        f"discovery rate, estimated with each decoy counted {DECOY_WEIGHT} times and one added, was at most "
        f"{strategy.fdr:g}, provided that some gene had q ≤ {GLOBAL_LEVEL:g}.",
    ]


def stable_account(summary: StableSummary) -> list[str]:
    usable = counted(summary.usable_genes, "usable gene")
    if summary.frequency_threshold is not None:
        return [
            f"Of {usable}, {summary.stable_genes:,} had a selection frequency of at least "
            f"{summary.frequency_threshold:.2f} in the subsamples. The decoys put the false discovery rate there at "
            f"{summary.estimated_fdr:.2g}."
        ]
    if summary.smallest_q > GLOBAL_LEVEL:
        return [
            f"None of the {usable} was clearly associated with the outcome: the smallest q-value was "
            f"{summary.smallest_q:.2g}, and a panel needs one of {GLOBAL_LEVEL:g} or less."
        ]
    return [
        f"Some of the {usable} were associated with the outcome (smallest q-value {summary.smallest_q:.2g}), but none "
        "was selected often enough, beside the decoys, to meet --fdr. Correlated genes that replace each other do "
        "this. Raise --fdr, or accept such genes with --decoys independent."
    ]


def stable_plots(summary: StableSummary, thresholds: pd.DataFrame) -> list[Plot]:
    plot = Plot(
        "decoys",
        "Genes and decoys by selection frequency",
        "How many genes, of those whose q-value allows them, and how many decoys reached each selection frequency in "
        "the subsamples." + " The vertical line is the threshold." * bool(summary.stable_genes),
        lambda: thresholds,
        partial(_draw_decoys, threshold=summary.frequency_threshold),
    )
    return [plot] if len(thresholds) > 1 else []


def _draw_decoys(figure: Figure, table: pd.DataFrame, threshold: float | None) -> None:
    figure.set_figheight(2.8)
    axes = figure.add_subplot(xlabel="Selection frequency", ylabel="Number that reach it", xlim=(0, 1.02))
    for column, (_, mark) in _LINES.items():
        axes.step(table["frequency"], table[column], where="post", color=mark.colour, linewidth=1.1)
    axes.set_ylim(0, min(table["genes"].max(), 50) + 1)
    if threshold is not None:
        marks.guide(axes, x=threshold)
    axes.grid(axis="y")
    marks.whole_numbers(axes.yaxis)
    marks.legend(figure, dict(_LINES.values()), lines=True)
