"""The figures of one study's leaderboard."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.evaluation.grid import BASELINE
from genesift.engine.evaluation.leaderboard import NAMES, MetricColumns
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Axes, Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, LINES, MARKERS, PALE, PALETTE, VERMILION, Mark
from genesift.engine.reporting.wording import row_name

MOST_ROWS, MOST_SETTINGS = 30, 12
_BASELINE, _RANDOM, _PERMUTED = Mark(INK, "o", "--"), Mark(GREY, "X", ":"), Mark(VERMILION, "d")
_OTHER = Mark(PALE, "s", "")
_Draw = Callable[[Outcome, Figure, pd.DataFrame], None]


def leaderboard_plots(board: pd.DataFrame, outcome: Outcome, suffix: str = "") -> list[Plot]:
    """Of one study's rows, the best first. ``suffix`` tells the studies of a sweep apart."""
    columns, metric = MetricColumns.of(outcome), outcome.metric_name
    done = board[board[columns.value].notna()]

    def plot(name: str, title: str, caption: str, table: pd.DataFrame, shown: list[str], draw: _Draw) -> list[Plot]:
        kept = [*NAMES, "gene_count", columns.value, *shown]
        return [Plot(name + suffix, title, caption, lambda: table[kept], partial(draw, outcome))] if len(table) else []

    best = f"The {MOST_ROWS} best of {len(done):,} rows" if len(done) > MOST_ROWS else "Each strategy and size"
    return [
        *plot(
            "ranking",
            f"Held-out {metric}, with 95% intervals",
            f"{best}, with the mean number of genes in brackets. Only settings that vary are named. All rows are "
            "scored on the same patients, so two whose intervals overlap may still differ.",
            done[:MOST_ROWS],
            [columns.low, columns.high, columns.random, columns.permuted],
            _draw_ranking,
        ),
        *plot(
            f"{columns.value}_by_size",
            f"Held-out {metric} against panel size",
            "Panel size is the mean number of genes over the folds. Where a line levels off, more genes add nothing.",
            done,
            [columns.random],
            _draw_sizes,
        ),
        *plot(
            f"{columns.value}_by_stability",
            f"Held-out {metric} against stability",
            "Stability is 1 if every fold selected the same genes, and 0 for random selection. Larger marks have more "
            "genes. The upper right is best.",
            done[done["stability"].notna()],
            ["stability"],
            _draw_stability,
        ),
    ]


def short_names(table: pd.DataFrame) -> pd.Series:
    """Each row's strategy and the settings that tell it from the others, which a long name would lose when cut."""
    options = [re.split(r" (?=\w+=)", text) for text in table["settings"]]
    shared: dict[str, set[str]] = {}
    for strategy, own in zip(table["strategy"], options, strict=True):
        shared[strategy] = shared.get(strategy, set(own)) & set(own)
    names = [
        row_name(strategy, " ".join(option for option in own if option not in shared[strategy]))
        for strategy, own in zip(table["strategy"], options, strict=True)
    ]
    return pd.Series(names, table.index)


def _series(table: pd.DataFrame) -> Iterator[tuple[str, Mark, pd.DataFrame]]:
    """The best settings and the reference each have a mark, and the rest share one."""
    names = short_names(table)
    named = sorted(names[names != BASELINE].unique()[:MOST_SETTINGS])
    if (rest := ~names.isin([*named, BASELINE])).any():
        yield "other settings", _OTHER, table[rest]
    colours = PALETTE[:-1]
    for k, name in enumerate(named):
        mark = Mark(colours[k % len(colours)], MARKERS[1 + k % (len(MARKERS) - 1)], LINES[2 * (k // len(colours))])
        yield name, mark, table[names == name]
    if (names == BASELINE).any():
        yield BASELINE, _BASELINE, table[names == BASELINE]


def _draw_ranking(outcome: Outcome, figure: Figure, table: pd.DataFrame) -> None:
    columns = MetricColumns.of(outcome)
    rows, names = np.arange(len(table)), short_names(table)
    titles = [f"{marks.label(name, 26)} ({genes:,.0f})" for name, genes in zip(names, table["gene_count"], strict=True)]
    axes = marks.row_axes(figure, titles, f"Held-out {outcome.metric_name}", 0.18, 40)
    axes.hlines(rows, table[columns.low], table[columns.high], GREY, linewidth=1)
    layers = {
        "Strategy": (Mark(BLUE, "s"), table[columns.value].where(names != BASELINE)),
        BASELINE: (_BASELINE, table[columns.value].where(names == BASELINE)),
        "Random panels": (_RANDOM, table[columns.random]),
        "Permuted labels": (_PERMUTED, table[columns.permuted]),
    }
    for mark, metrics in layers.values():
        marks.points(axes, metrics, rows, mark, alpha=1, markersize=5)
    marks.auc_ticks(axes, "x", outcome.chance)
    marks.legend(figure, {name: mark for name, (mark, metrics) in layers.items() if metrics.count()})


def _metric_axes(figure: Figure, outcome: Outcome, title: str) -> Axes:
    axes = figure.add_subplot(xlabel=title, ylabel=f"Held-out {outcome.metric_name}")
    axes.grid(axis="y")
    return axes


def _draw_sizes(outcome: Outcome, figure: Figure, table: pd.DataFrame) -> None:
    columns = MetricColumns.of(outcome)
    axes, looks = _metric_axes(figure, outcome, "Genes"), {}
    for name, mark, rows in _series(table):
        ordered, looks[name] = rows.sort_values("gene_count"), mark
        look = {"color": mark.colour, "marker": mark.marker, "linestyle": mark.line, "linewidth": 1.1}
        dense = len(rows) > marks.DENSE
        axes.plot(ordered["gene_count"], ordered[columns.value], rasterized=dense, **look)  # type: ignore[arg-type]
    chance = table[short_names(table) == BASELINE].dropna(subset=columns.random).sort_values("gene_count")
    if len(chance):
        looks[f"random panels, scored as {BASELINE}"] = _RANDOM
        axes.plot(chance["gene_count"], chance[columns.random], color=GREY, marker=_RANDOM.marker, linestyle=":")
    least, most = table["gene_count"].min(), table["gene_count"].max()
    if most >= 8 * least > 0:
        steps = [step * 10**power for power in range(7) for step in (1, 2, 5)]
        marks.log_axis(axes, "x", [step for step in steps if least / 1.1 <= step <= most * 1.1])
    else:
        marks.whole_numbers(axes.xaxis)
    marks.auc_ticks(axes, "y", outcome.chance)
    marks.legend(figure, looks, lines=True, width=34)


def _draw_stability(outcome: Outcome, figure: Figure, table: pd.DataFrame) -> None:
    columns = MetricColumns.of(outcome)
    axes, looks = _metric_axes(figure, outcome, "Stability of the genes across folds"), {}
    for name, mark, rows in _series(table):
        looks[name] = mark
        areas = 14 + 50 * np.log1p(rows["gene_count"]) ** 2 / np.log1p(table["gene_count"].max()) ** 2
        dense = len(rows) > marks.DENSE
        axes.scatter(
            rows["stability"], rows[columns.value], areas, mark.colour, marker=mark.marker, lw=0, rasterized=dense
        )
    axes.set_xlim(min(0, table["stability"].min()) - 0.04, 1.04)
    marks.auc_ticks(axes, "y", outcome.chance)
    marks.legend(figure, looks, width=34)
