"""ROC curves, one for each cohort, whose areas are the reported AUCs."""

from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.scored import Scored
from genesift.engine.plots.style import BLUE, GREY, INK, SMALL, Mark, group_mark
from genesift.engine.plots.tiles import tiles
from genesift.engine.rounding import share
from genesift.engine.studies.study import CASE, NO_CLASS
from genesift.engine.validation.auc import SAME_SCORE
from genesift.kernels.arrays import Bools, Floats

MOST_OVERLAID = 3
_X, _Y = "false_positive_rate", "true_positive_rate"
_TITLES = {"xlabel": "1 − specificity", "ylabel": "Sensitivity"}


def roc(scored: Scored, in_folds: bool) -> Plot:
    several = scored.samples["cohort"].nunique() > 1
    each = "A curve for each cohort that has both classes, since scores are never pooled. " * several
    averaged = " A curve is the mean of its folds' curves, so its area is their mean AUC, and the dot can lie off it."
    return Plot(
        "roc",
        "ROC curve" + "s" * several,
        f"{each}A dot marks the calls that were made, and the dashed diagonal is chance.{averaged * in_folds}"
        f"{scored.reference_note}",
        partial(_numbers, scored),
        _draw,
    )


def _curve(scores: Floats, y: Bools) -> tuple[Floats, Floats]:
    """Tied scores make one slanted step."""
    order = np.argsort(-scores)
    ends = np.append(-np.diff(scores[order]) > SAME_SCORE * np.abs(scores).max(), True)
    alarms, found = (np.append(0, np.cumsum(rows[order])[ends] / rows.sum()) for rows in (~y, y))
    return alarms, found


def _mean_curve(curves: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The mean height on each side of every step, which keeps the mean area exactly."""
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    before = np.mean([np.interp(-grid, -x[::-1], y[::-1]) for x, y in curves], axis=0)
    after = np.mean([np.interp(grid, x, y) for x, y in curves], axis=0)
    x, y = np.repeat(grid, 2), np.column_stack([before, after]).ravel()
    moved = np.append(True, (np.diff(x) > 0) | (np.diff(y) > 0))
    return x[moved], y[moved]


def _numbers(scored: Scored) -> pd.DataFrame:
    samples, parts = scored.samples[scored.samples["y"] != NO_CLASS], []
    for cohort, own in samples.groupby("cohort", sort=False):
        folds = [fold for _, fold in own.groupby(scored.keys) if fold["y"].nunique() == 2]
        if not folds:
            continue
        x, y = _mean_curve([_curve(fold["score"].to_numpy(), fold["y"].to_numpy() == CASE) for fold in folds])
        called = own[own["called"] != NO_CLASS]
        rates = (called["called"] == CASE).groupby(called["y"]).mean().tolist()
        points = pd.DataFrame({"part": "curve", _X: x, _Y: y})
        if len(rates) == 2:
            points = pd.concat([points, pd.DataFrame([["calls", *rates]], columns=points.columns)])
        parts.append(points.assign(cohort=cohort, auc=np.trapezoid(y, x).round(12)))
    return pd.concat(parts, ignore_index=True)[["cohort", "part", _X, _Y, "auc"]]


def _draw(figure: Figure, table: pd.DataFrame) -> None:
    (_draw_overlaid if table["cohort"].nunique() <= MOST_OVERLAID else _draw_apart)(figure, table)


def _draw_overlaid(figure: Figure, table: pd.DataFrame) -> None:
    axes, legend = figure.add_subplot(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), box_aspect=1, **_TITLES), {}
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle="--")
    for k, (cohort, own) in enumerate(table.groupby("cohort", sort=False)):
        mark, curve, calls = group_mark(k), own[own["part"] == "curve"], own[own["part"] == "calls"]
        axes.plot(curve[_X], curve[_Y], color=mark.colour)
        marks.points(
            axes, calls[_X], calls[_Y], mark, markersize=8, markeredgewidth=0.8, mec="white", alpha=1, zorder=3
        )
        legend[f"{marks.label(cohort)}: AUC {share(own['auc'].iloc[0])}" + " " * k] = mark
    marks.legend(figure, legend, lines=True, width=40)


def _draw_apart(figure: Figure, table: pd.DataFrame) -> None:
    cohorts, ticks = dict(list(table.groupby("cohort", sort=False))), {0: "0", 1.0: "1"}
    axes, corners = tiles(figure, list(cohorts), ticks, ticks)
    axes.set(**_TITLES)
    diagonals = corners[:, None] + np.array([(0, 0), (1, 1), (np.nan, np.nan)])
    axes.plot(*diagonals.reshape(-1, 2).T, color=GREY, linewidth=0.5, linestyle="--")
    dots = []
    for own, corner in zip(cohorts.values(), corners, strict=True):
        places = own[[_X, _Y]].to_numpy(float) + corner
        axes.plot(*places[own["part"] == "curve"].T, color=BLUE)
        dots.append(places[own["part"] == "calls"])
        text = f"AUC {share(own['auc'].iloc[0])}"
        axes.text(corner[0] + 0.97, corner[1] + 0.05, text, ha="right", fontsize=SMALL, in_layout=False)
    x, y = np.concatenate(dots).T
    marks.points(axes, x, y, Mark(INK), markersize=4.5, alpha=1)
