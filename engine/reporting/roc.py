"""ROC curves. Scores are never pooled: a curve of several folds or cohorts is the mean of their curves."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import CASE, NO_CLASS, TwoClasses
from genesift.engine.data.strata import Within, balancing_weights, stratum_numbers
from genesift.engine.plots import marks
from genesift.engine.plots.heat import tiles
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, SMALL, Mark, group_mark
from genesift.engine.reporting.performance import Scored
from genesift.engine.reporting.wording import share
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.auc import SAME_SCORE

MOST_OVERLAID = 3
RATES = _X, _Y = ["false_positive_rate", "true_positive_rate"]
_TITLES = {"xlabel": "1 − specificity", "ylabel": "Sensitivity"}


def roc(scored: Scored, in_folds: bool) -> Plot:
    several = scored.samples["cohort"].nunique() > 1
    each = "Each cohort with both classes has its own curve, since scores are never pooled. " * several
    averaged = " A curve is the mean of its folds' curves, so its area is their mean AUC, and the dot can lie off it."
    return Plot(
        "roc",
        "ROC curve" + "s" * several,
        f"{each}A dot marks the operating point of the calls, and the dashed diagonal is "
        f"chance.{averaged * in_folds}{scored.reference_note}",
        partial(_roc_numbers, scored),
        lambda figure, table: draw_roc(figure, list(table.groupby("cohort", sort=False))),
    )


def _curve(scores: Floats, y: Bools) -> tuple[Floats, Floats]:
    """Tied scores make one slanted step."""
    order = np.argsort(-scores)
    ends = np.append(-np.diff(scores[order]) > SAME_SCORE * np.abs(scores).max(), True)
    alarms, found = (np.append(0, np.cumsum(rows[order])[ends] / rows.sum()) for rows in (~y, y))
    return alarms, found


def _curve_within_strata(fold: pd.DataFrame) -> tuple[Floats, Floats] | None:
    parts, scores = Within(TwoClasses(), fold["y"].to_numpy(), stratum_numbers(fold)).parts, fold["score"].to_numpy()
    curves = [_curve(scores[rows], y == CASE) for rows, y, _ in parts]
    return _mean_curve(curves, [share for _, _, share in parts]) if len(curves) > 1 else next(iter(curves), None)


def _mean_curve(curves: list[tuple[Floats, Floats]], weights: list[float] | None = None) -> tuple[Floats, Floats]:
    """The mean height on each side of every step, which keeps the mean area exactly."""
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    before = np.average([np.interp(-grid, -x[::-1], y[::-1]) for x, y in curves], axis=0, weights=weights)
    after = np.average([np.interp(grid, x, y) for x, y in curves], axis=0, weights=weights)
    x, y = np.repeat(grid, 2), np.column_stack([before, after]).ravel()
    moved = np.append(True, (np.diff(x) > 0) | (np.diff(y) > 0))
    return x[moved], y[moved]


def _over_folds(cohort: pd.DataFrame, keys: list[str]) -> tuple[Floats, Floats] | None:
    curves = [curve for _, fold in cohort.groupby(keys) if (curve := _curve_within_strata(fold))]
    return _mean_curve(curves) if curves else None


def mean_roc(samples: pd.DataFrame, keys: list[str]) -> pd.DataFrame | None:
    """The mean curve of the cohorts that have cases and controls, with its area."""
    if not (curves := [curve for _, own in samples.groupby("cohort") if (curve := _over_folds(own, keys))]):
        return None
    x, y = _mean_curve(curves)
    return pd.DataFrame({_X: x, _Y: y, "auc": np.trapezoid(y, x).round(12)})


def _roc_numbers(scored: Scored) -> pd.DataFrame:
    samples, parts = scored.samples[scored.samples["y"] != NO_CLASS], []
    for cohort, own in samples.groupby("cohort", sort=False):
        if not (curve := _over_folds(own, scored.keys)):
            continue
        x, y = curve
        called = own.assign(weight=balancing_weights(own, TwoClasses()))[own["called"] != NO_CLASS]
        totals = (
            called.assign(case=called["weight"] * (called["called"] == CASE)).groupby("y")[["case", "weight"]].sum()
        )
        rates = (totals["case"] / totals["weight"]).tolist()
        points = pd.DataFrame({"part": "curve", _X: x, _Y: y})
        if len(rates) == 2:
            points = pd.concat([points, pd.DataFrame([["calls", *rates]], columns=points.columns)])
        parts.append(points.assign(cohort=cohort, auc=np.trapezoid(y, x).round(12)))
    return pd.concat(parts, ignore_index=True)[["cohort", "part", _X, _Y, "auc"]]


def draw_roc(figure: Figure, curves: Sequence[tuple[object, pd.DataFrame]], width: int = 24) -> None:
    """Each is a name, and the points whose ``part`` is its ``curve`` or its ``calls``."""
    if len(curves) > MOST_OVERLAID:
        _draw_apart(figure, curves)
        return
    axes, legend = figure.add_subplot(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), box_aspect=1, **_TITLES), {}
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle="--")
    for k, (name, own) in enumerate(curves):
        mark, curve, calls = group_mark(k), own[own["part"] == "curve"], own[own["part"] == "calls"]
        axes.plot(curve[_X], curve[_Y], color=mark.colour)
        marks.points(
            axes, calls[_X], calls[_Y], mark, markersize=8, markeredgewidth=0.8, mec="white", alpha=1, zorder=3
        )
        legend[f"{marks.label(name, width)}: AUC {share(own['auc'].iloc[0])}" + " " * k] = mark
    marks.legend(figure, legend, lines=True, width=width + 16)


def _draw_apart(figure: Figure, curves: Sequence[tuple[object, pd.DataFrame]]) -> None:
    ticks = {0: "0", 1.0: "1"}
    axes, corners = tiles(figure, [name for name, _ in curves], ticks, ticks)
    axes.set(**_TITLES)
    diagonals = corners[:, None] + np.array([(0, 0), (1, 1), (np.nan, np.nan)])
    axes.plot(*diagonals.reshape(-1, 2).T, color=GREY, linewidth=0.5, linestyle="--")
    dots = []
    for (_, own), corner in zip(curves, corners, strict=True):
        points = own[RATES].to_numpy(float) + corner
        axes.plot(*points[own["part"] == "curve"].T, color=BLUE)
        dots.append(points[own["part"] == "calls"])
        text = f"AUC {share(own['auc'].iloc[0])}"
        axes.text(corner[0] + 0.97, corner[1] + 0.05, text, ha="right", fontsize=SMALL, in_layout=False)
    x, y = np.concatenate(dots).T
    marks.points(axes, x, y, Mark(INK), markersize=4.5, alpha=1)
