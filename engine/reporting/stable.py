"""The words and the figure of stability selection."""

from functools import partial

import pandas as pd

from genesift.engine.methods.stable import DECOY_SETS, FOLLOWERS, GLOBAL_LEVEL, Stable, StableSummary
from genesift.engine.names import counted
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, VERMILION, Mark
from genesift.engine.stats.followers import RIVALS_ALONE

_LINES = {"genes": ("Genes", Mark(BLUE)), "decoys": ("Decoys per set", Mark(VERMILION))}


def stable_sentences(strategy: Stable, summary: StableSummary, regression: str) -> list[str]:
    drivers = "given the other frequent genes, the first principal components and the gene that best explained them"
    strict = f"one-sided p < {strategy.fdr:g} over the number of associated genes, or over {FOLLOWERS} if larger"
    tests = {
        "marginal": [],
        "pairwise": [
            f"Drivers were the candidates that stayed associated {drivers} ({strict}). Other candidates had to stay "
            f"associated (p < {strategy.fdr / FOLLOWERS:g}) given the correlated gene that best explained them, and "
            "at the drivers' level given the drivers too."
        ],
        "conditional": [
            f"They had to stay associated ({strict}) either {drivers}, or given the {RIVALS_ALONE} correlated genes "
            "that best did."
        ],
    }
    return [
        f"Genes were chosen by stability selection with decoys, after Stabl (Hédou et al. 2024). In each of "
        f"{strategy.subsamples:,} stratified halves of the patients, the first {summary.path_genes} genes or decoys to "
        f"enter an L1-penalised {regression} were selected.",
        f"The subsamples were shared among {DECOY_SETS} sets of decoys, in which a decoy was its gene, centred within "
        "cohorts, with a random sign for each patient.",
        f"Candidates needed a fixed-effect q ≤ {strategy.fdr:g}, and some gene one of at most {GLOBAL_LEVEL:g}.",
        *tests[strategy.association],
        "Candidates were kept down to the lowest selection frequency at which the false discovery rate, estimated "
        f"from the decoys plus one, was at most {strategy.fdr:g}.",
    ]


def stable_account(summary: StableSummary) -> list[str]:
    usable = counted(summary.usable_genes, "usable gene")
    if summary.smallest_q > GLOBAL_LEVEL:
        return [
            f"None of the {usable} was clearly associated with the outcome: the smallest q-value was "
            f"{summary.smallest_q:.2g}, and a panel needs one of {GLOBAL_LEVEL:g} or less."
        ]
    if summary.frequency_threshold is None:
        text = (
            f"Some of the {usable} were associated with the outcome (smallest q-value {summary.smallest_q:.2g}), but "
            "none stood out enough to meet --fdr."
        )
        if summary.lowest_fdr is not None:
            text += (
                f" The lowest estimated rate was {summary.lowest_fdr:.2g}, and that of K genes is at least "
                f"1/({DECOY_SETS}K)."
            )
    else:
        text = (
            f"Of {usable}, {summary.stable_genes:,} passed, with a selection frequency of at least "
            f"{summary.frequency_threshold:.2f} in the subsamples. The decoys put the share of unrelated genes there "
            f"at {summary.estimated_fdr:.2g}."
        )
    if summary.replaceable_genes:
        text += (
            f" The lasso sometimes selected {counted(summary.replaceable_genes, 'other associated gene')}, for which "
            "correlated genes may account. For a larger panel that admits them, use --association marginal."
        )
    return [text]


def stable_plots(summary: StableSummary, thresholds: pd.DataFrame) -> list[Plot]:
    plot = Plot(
        "decoys",
        "Genes and decoys by selection frequency",
        "How many candidate genes and how many decoys reached each selection frequency in "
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
