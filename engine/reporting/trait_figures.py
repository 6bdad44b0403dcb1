"""The figures of ``associate``: each sample's adjusted value against a trait."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.plots import marks
from genesift.engine.plots.marks import Axes, Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import CASE_MARK, CONTROL_MARK, INK, OTHER_MARK, Mark, group_mark
from genesift.engine.reporting.wording import in_words
from genesift.engine.stats.regressions import Regression

TRAITS_DRAWN = 6
_PANEL_INCHES, _SWARM_WIDTH = 1.9, 0.55


def trait_plots(regressions: Sequence[Regression], name: str, subject: str, classes: bool) -> dict[str, Plot]:
    """By trait. They are numbered, since a trait's name need not suit a file.

    With ``classes``, the groups of patients are the cases and then the controls.
    """
    return {
        fit.trait: Plot(
            f"{name}_{k}",
            f"{subject} against {fit.trait}",
            f"Each sample's value, {adjustment_words(fit)}. The dark line is the model's fit.",
            fit.points.copy,
            partial(_draw_traits, classes=classes),
        )
        for k, fit in enumerate(regressions[:TRAITS_DRAWN], 1)
        if len(fit.points)
    }


def adjustment_words(fit: Regression) -> str:
    names = [*fit.adjusted_for, *["cohort"] * int(fit.cohorts > 1)]
    return f"adjusted for {in_words(names)}" if names else "unadjusted"


def _draw_traits(figure: Figure, table: pd.DataFrame, classes: bool) -> None:
    genes, groups = table["gene"].unique(), table["group"].cat.categories
    own = (CASE_MARK, CONTROL_MARK) if classes else map(group_mark, range(len(groups)))
    styles = dict(zip(groups, own, strict=False))
    rows, columns = -(-len(genes) // 2), min(len(genes), 2)
    figure.set_figheight(0.3 + _PANEL_INCHES * max(rows, 1.4))
    for k, gene in enumerate(genes):
        axes = figure.add_subplot(rows, columns, k + 1)
        _panel(axes, table[table["gene"] == gene], styles)
        if k + columns >= len(genes):
            axes.set_xlabel(marks.label(table["trait"].iloc[0], 60 // columns))
        axes.set_ylabel(marks.label(gene, 22))
    shown = {name: mark for name, mark in styles.items() if (table["group"] == name).any()}
    shown |= {"other": OTHER_MARK} if table["group"].isna().any() else {}
    marks.legend(figure, shown if len(shown) > 1 else {})


def _panel(axes: Axes, table: pd.DataFrame, styles: dict[str, Mark]) -> None:
    fit = table.groupby("value")["fitted"].first()
    if pd.api.types.is_numeric_dtype(table["value"]):
        x = table["value"].to_numpy(np.float64)
        axes.plot(fit.index[[0, -1]], fit.iloc[[0, -1]], color=INK, zorder=3)
    else:
        x = fit.index.get_indexer(pd.Index(table["value"])) + _SWARM_WIDTH * (marks.jitter(range(len(table))) - 0.5)
        positions = np.arange(len(fit))
        axes.hlines(fit.to_numpy(), positions - 0.38, positions + 0.38, color=INK, zorder=3)
        marks.name_columns(axes, fit.index.tolist(), 20, 12)
    layers = [(table["group"].isna(), OTHER_MARK), *((table["group"] == name, mark) for name, mark in styles.items())]
    for rows, mark in layers:
        marks.points(axes, x[rows], table["adjusted"][rows], mark, 2 * len(table), alpha=0.7)
