"""The figures of each gene's effect, for ``de`` and for the filter of RDFS."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.plots import marks
from genesift.engine.plots.heat import colour_bar, heat_map
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import DOWN_MARK, GREY, INK, PALE, SMALL, UP_MARK, Mark
from genesift.engine.reporting.wording import agreement_words
from genesift.engine.stats.differential import ALPHA, FOLD_CHANGE, CohortCounts, agreement_rule

HEAT_MAP_GENES = 40
CONSISTENT, SIGNIFICANT = "consistent", "significant"
"""The columns by which a volcano plot may colour its genes."""


class Effect(NamedTuple):
    """The words for a gene's coefficient."""

    column: str = FOLD_CHANGE
    name: str = "fold change"
    axis: str = "log2 fold change"
    up: str = "Higher in cases"
    down: str = "Lower in cases"
    test: str = "t-test"

    @property
    def areas(self) -> dict[str, Mark]:
        return {self.down: Mark(DOWN_MARK.colour, ""), self.up: Mark(UP_MARK.colour, "")}


BETWEEN_CLASSES = Effect()


def volcano(
    genes: pd.DataFrame, effect: Effect, lead: str, marked: str = CONSISTENT, *, name: str = "volcano", title: str = ""
) -> Plot:
    """``genes`` has each ``gene``'s coefficient, with ``z`` and ``consistent``, or with ``p`` and ``q``."""

    def numbers() -> pd.DataFrame:
        tested = genes.dropna(subset="z" if marked == CONSISTENT else "p")
        if marked == CONSISTENT:
            log_p, chosen = np.log(2) + special.log_ndtr(-tested["z"].abs().to_numpy()), tested[CONSISTENT]
        else:
            log_p, chosen = np.log(np.maximum(tested["p"].to_numpy(), np.finfo(float).tiny)), tested["q"] < ALPHA
        return tested[["gene", effect.column]].assign(minus_log10_p=-log_p / np.log(10), **{marked: chosen})

    coloured = "Consistent genes" if marked == CONSISTENT else f"Genes with q < {ALPHA}"
    return Plot(
        name,
        title or "Volcano plot",
        f"{lead} {coloured} are coloured, and the most significant are black and labelled where there is room.",
        numbers,
        partial(_draw_volcano, effect=effect, marked=marked),
    )


def _draw_volcano(figure: Figure, table: pd.DataFrame, effect: Effect, marked: str) -> None:
    figure.set_figheight(3.7)
    axes = figure.add_subplot(xlabel=marks.label(effect.axis, 60), ylabel="−log10 p")
    x, y, chosen = table[effect.column], table["minus_log10_p"], table[marked]
    groups = {f"Not {marked}": (Mark(GREY), ~chosen)}
    groups |= {effect.down: (DOWN_MARK, chosen & (x < 0)), effect.up: (UP_MARK, chosen & (x >= 0))}
    for mark, rows in groups.values():
        marks.points(axes, x[rows], y[rows], mark, len(table) // (1 if mark.colour == GREY else 3), alpha=0.6)
    marks.guide(axes, x=0)
    axes.update_datalim([(0, 0)])
    axes.margins(x=0.14)
    for side in (x < 0, x >= 0):
        strongest = table[chosen & side].nlargest(20, "minus_log10_p")
        marks.name_points(axes, strongest[["gene", effect.column, "minus_log10_p"]].to_numpy().tolist(), 6)
    marks.legend(figure, {name: mark for name, (mark, _) in groups.items()})


def differential_genes(counts: Sequence[CohortCounts], which: str = "Genes", effect: Effect = BETWEEN_CLASSES) -> Plot:
    return Plot(
        "differential_genes",
        "Differentially expressed genes in each cohort",
        f"{which} with p < {ALPHA} in the cohort's own {effect.test}. Dark ticks mark the number expected by chance "
        "on each side.",
        lambda: pd.DataFrame(counts)[["cohort", "tested", "up", "down"]].assign(by_chance=_by_chance),
        partial(_draw_counts, effect=effect),
    )


def _by_chance(counts: pd.DataFrame) -> pd.Series:
    return counts["tested"] * ALPHA / 2


def _draw_counts(figure: Figure, table: pd.DataFrame, effect: Effect) -> None:
    axes, rows = marks.row_axes(figure, table["cohort"].tolist(), "Genes", 0.2), np.arange(len(table))
    for sign, direction, mark in ((1, "up", UP_MARK), (-1, "down", DOWN_MARK)):
        axes.barh(rows, sign * table[direction], 0.7, color=mark.colour)
        axes.vlines(sign * table["by_chance"], rows - 0.35, rows + 0.35, INK, linewidth=0.9)
    axes.axvline(0, color="white", linewidth=0.8)
    marks.whole_numbers(axes.xaxis)
    marks.legend(figure, effect.areas)


def overlap(genes: pd.DataFrame, cohorts: int, effect: Effect = BETWEEN_CLASSES) -> Plot:
    """``genes`` has, for each gene, the numbers of cohorts in which it is ``up`` and ``down``."""
    rule = agreement_rule(cohorts)

    def numbers() -> pd.DataFrame:
        up, down = genes["up"].to_numpy(), genes["down"].to_numpy()
        split = (up > 0) & (down > 0) & ~rule.holds(up, down)
        kinds = {"up": ~split & (up > down), "down": ~split & (down > up), "both_ways": split}
        counts = {name: np.bincount((up + down)[rows], minlength=cohorts + 1)[1:] for name, rows in kinds.items()}
        return pd.DataFrame({"cohorts": np.arange(1, cohorts + 1), **counts})

    return Plot(
        "overlap",
        "Agreement between cohorts",
        f"Shared genes by the number of cohorts in which they have p < {ALPHA}. Consistent genes are the coloured "
        f"ones right of the dashed line: they change in the same direction {agreement_words(cohorts)}.",
        numbers,
        partial(_draw_overlap, needed=rule.needed, effect=effect),
    )


def _draw_overlap(figure: Figure, table: pd.DataFrame, needed: int, effect: Effect) -> None:
    axes = marks.count_axes(figure, 2.8, xlabel=f"Cohorts in which a gene has p < {ALPHA}", ylabel="Genes")
    for offset, name, colour in ((-1, "down", DOWN_MARK.colour), (0, "up", UP_MARK.colour), (1, "both_ways", PALE)):
        bars = axes.bar(table["cohorts"] + 0.27 * offset, table[name], 0.27, color=colour)
        if len(table) <= 4:
            axes.bar_label(bars, fmt="{:,.0f}", fontsize=SMALL, padding=1)
    axes.margins(y=0.1)
    axes.set_xlim(0.4, len(table) + 0.6)
    marks.guide(axes, x=needed - 0.5)
    marks.whole_numbers(axes.yaxis)
    marks.legend(figure, effect.areas | {"Cohorts disagree": Mark(PALE, "")})


def fold_changes(tests: pd.DataFrame, genes: Sequence[str], which: str, effect: Effect = BETWEEN_CLASSES) -> Plot:
    """``tests`` has the coefficient and ``p`` by ``gene`` and ``cohort``. ``genes`` come strongest first."""
    shown, name, title = genes[:HEAT_MAP_GENES], f"{effect.name.replace(' ', '_')}s", f"{effect.name.capitalize()}s"

    def numbers() -> pd.DataFrame:
        table = tests.loc[tests["gene"].isin(shown), ["gene", "cohort", effect.column, "p"]]
        mean = table.groupby("gene")[effect.column].transform("mean")
        return table.assign(mean=-mean).sort_values(["mean", "gene", "cohort"], ignore_index=True).drop(columns="mean")

    lead = f"The {len(shown)} strongest of the {len(genes):,}" if len(shown) < len(genes) else "The"
    if tests["cohort"].nunique() == 1:
        return Plot(name, title, f"{lead} {which}, in order.", numbers, partial(_draw_change_bars, effect=effect))
    up, down = (words[0].lower() + words[1:] for words in (effect.up, effect.down))
    return Plot(
        name,
        f"{title} in each cohort",
        f"{lead} {which}, ordered by their mean {effect.name}. Red: {up}. Blue: {down}. A dot marks p < {ALPHA}, and "
        "grey a gene that could not be tested.",
        numbers,
        partial(_draw_fold_changes, effect=effect),
    )


def _draw_change_bars(figure: Figure, table: pd.DataFrame, effect: Effect) -> None:
    axes = marks.row_axes(figure, table["gene"].tolist(), marks.label(effect.axis, 60), 0.135, 18)
    changes = table[effect.column]
    axes.barh(np.arange(len(table)), changes, 0.72, color=np.where(changes > 0, UP_MARK.colour, DOWN_MARK.colour))
    marks.legend(figure, effect.areas)


def _draw_fold_changes(figure: Figure, table: pd.DataFrame, effect: Effect) -> None:
    wide = table.pivot(index="gene", columns="cohort").loc[table["gene"].unique()]
    changes = pd.DataFrame(wide[effect.column])
    marks.fit_rows(figure, max(len(wide), 8), 0.3, 0.135)
    axes = figure.add_subplot()
    image = heat_map(axes, changes.to_numpy(float))
    rows, columns = np.nonzero(wide["p"].to_numpy(float) < ALPHA)
    marks.points(axes, columns, rows, Mark(INK), markersize=2.6, markeredgewidth=0.4, markeredgecolor="white", alpha=1)
    marks.name_rows(axes, changes.index.tolist(), 18)
    marks.name_columns(axes, changes.columns.tolist())
    colour_bar(axes, image, marks.label(effect.axis, 32))
