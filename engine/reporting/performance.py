"""The samples that a signature scored, and figures of how it did: against its rivals, by sample, and in its calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import CASE, CONTROL, NO_CLASS, Confusion, TwoClasses
from genesift.engine.data.strata import Within, balancing_weights, stratum_numbers
from genesift.engine.data.study import Study, values_of
from genesift.engine.evaluation.discovery import Baseline
from genesift.engine.evaluation.nulls import Null
from genesift.engine.plots import marks
from genesift.engine.plots.heat import tiles
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import (
    BLUE,
    CASE_MARK,
    CONTROL_MARK,
    GREY,
    INK,
    OTHER_MARK,
    PALE,
    SMALL,
    VERMILION,
    Mark,
    group_mark,
)
from genesift.engine.reporting.wording import class_name, decimals, share
from genesift.engine.stats.metrics import Validation
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.auc import SAME_SCORE

CLASSES = {CASE: "case", CONTROL: "control", NO_CLASS: "neither"}
"""As the figures' tables name them."""
CLASS_MARKS = {"case": CASE_MARK, "control": CONTROL_MARK, "neither": OTHER_MARK}
_NULLS = {"random_panels": "Random panels", "permutations": "Permuted labels"}
_MOST_BINS = 30
MOST_OVERLAID = 3
_X, _Y = "false_positive_rate", "true_positive_rate"
_TITLES = {"xlabel": "1 − specificity", "ylabel": "Sensitivity"}


@dataclass(frozen=True, eq=False)
class Scored:
    predictions: pd.DataFrame
    """With each sample's true class ``y``, and the class that it was ``called``."""
    expression: Floats
    """Those samples × ``genes``, in log2 units, with NaN for a gap."""
    genes: tuple[str, ...]
    case: str
    control: str

    @cached_property
    def _counted(self) -> Bools:
        """A reference sample sets the scale, and counts in no figure."""
        table = self.predictions
        return ~table["reference"].to_numpy(bool) if "reference" in table else np.ones(len(table), bool)

    @cached_property
    def samples(self) -> pd.DataFrame:
        table = self.predictions[self._counted].reset_index(drop=True)
        return table.assign(**{"class": table["y"].map(CLASSES), "called_class": table["called"].map(CLASSES)})

    @property
    def values(self) -> Floats:
        """Row for row with ``samples``."""
        return self.expression[self._counted]

    @property
    def keys(self) -> list[str]:
        """The columns within which scores can be compared."""
        return ["cohort", "fold"] if "fold" in self.predictions else ["cohort"]

    @property
    def reference_note(self) -> str:
        """For a caption."""
        return "" if self._counted.all() else " Reference controls are left out."

    def legend(self, table: pd.DataFrame) -> dict[str, Mark]:
        return class_legend(table, self.case, self.control)


def scored_in(study: Study, predictions: pd.DataFrame, genes: tuple[str, ...]) -> Scored:
    """``predictions`` has a row for each of the study's samples, in order."""
    values = np.vstack([values_of(cohort, genes) for cohort in study.cohorts])
    return Scored(predictions, values, genes, class_name(study.case), class_name(study.control))


def class_legend(table: pd.DataFrame, case: str, control: str) -> dict[str, Mark]:
    """The classes that a table holds, under the user's labels."""
    names = {"case": case, "control": control, "neither": "Neither class"}
    return {name: CLASS_MARKS[kind] for kind, name in names.items() if (table["class"] == kind).any()}


def group_names(table: pd.DataFrame) -> pd.Series:
    """Each sample's cohort, its fold, or both: whichever tell its model and its scale from the others'."""
    cohorts = table["cohort"].astype(str)
    if "fold" not in table or (table.groupby("cohort")["fold"].nunique() == 1).all():
        return cohorts
    folds = "fold " + table["fold"].astype(str)
    return folds if cohorts.nunique() == 1 else cohorts + ", " + folds


def rivals(validation: Validation, ttest: Baseline | None, nulls: Mapping[str, Null]) -> Plot:
    grey = " Grey shows how the AUCs of a null are spread, with their median and their middle 95%."
    parts = "cohorts" if len(validation.cohorts) > 1 else "folds"
    return Plot(
        "auc",
        "The held-out AUC beside its rivals",
        f"The mean over {parts} with its 95% interval, all on the same folds. A rival has as many genes as the "
        f"signature of each fold.{grey * bool(nulls)}",
        partial(_rival_numbers, validation, ttest, nulls),
        _draw_rivals,
    )


def _rival_numbers(validation: Validation, ttest: Baseline | None, nulls: Mapping[str, Null]) -> pd.DataFrame:
    estimates = {"Signature": validation, "t-test panel": ttest}
    rows: list[tuple[object, ...]] = [(name, "estimate", *one.metric, None) for name, one in estimates.items() if one]
    for key, null in nulls.items():
        rows.append((_NULLS[key], "median", null.median_metric, *null.metric_range, null.count))
        aucs = null.metrics
        bins = min(_MOST_BINS, round(1.5 * len(aucs) ** 0.5))
        counts, edges = np.histogram(aucs, bins, (min(aucs.min(), aucs.max() - 0.03), aucs.max()))
        rows += [(_NULLS[key], "bin", None, *edges[k : k + 2], count) for k, count in enumerate(counts)]
    return pd.DataFrame(rows, columns=["panel", "part", "auc", "low", "high", "count"])


def _draw_rivals(figure: Figure, table: pd.DataFrame) -> None:
    lines = table[table["part"] != "bin"].to_dict("records")
    figure.set_figheight(0.65 + 0.42 * len(lines))
    axes = figure.add_subplot(xlabel="Held-out AUC")
    for k, line in enumerate(lines):
        mark = Mark(GREY, "s") if line["part"] == "median" else Mark(BLUE, "D") if k else Mark(VERMILION)
        if len(bins := table[(table["part"] == "bin") & (table["panel"] == line["panel"])]):
            edges = [*bins["low"], bins["high"].iloc[-1]]
            axes.stairs(k - 0.7 * bins["count"] / bins["count"].max(), edges, baseline=k, fill=True, color=PALE)
        axes.hlines(k, line["low"], line["high"], mark.colour, linewidth=1.6)
        marks.points(axes, [line["auc"]], [k], mark, markersize=6.5, alpha=1)
    axes.use_sticky_edges = False
    axes.grid(axis="x")
    axes.locator_params(axis="x", nbins=6)
    marks.auc_ticks(axes, "x")
    marks.name_rows(axes, [f"{line['panel']}: {share(line['auc'])}" for line in lines], 30)


def scores(scored: Scored, title: str, remark: str) -> Plot:
    samples = scored.samples
    calls = (samples["called"] != NO_CLASS).groupby([samples[key] for key in scored.keys]).transform("any")

    def numbers() -> pd.DataFrame:
        return samples[["sample", *scored.keys, "class", "score"]].assign(threshold=samples["threshold"].where(calls))

    uncalled = " A row without calls has no threshold." * (not calls.all())
    return Plot(
        "scores",
        title,
        f"{remark} The side of {scored.case} is to the right of the black threshold.{uncalled}{scored.reference_note}",
        numbers,
        partial(_draw_scores, scored=scored),
    )


def _draw_scores(figure: Figure, table: pd.DataFrame, scored: Scored) -> None:
    rows, names = pd.factorize(group_names(table), sort=True)
    figure.set_figheight(0.6 + max(1.1, min(len(names), marks.MOST_NAMED) * float(np.clip(4 / len(names), 0.24, 0.5))))
    axes = figure.add_subplot(xlabel="Score")
    kinds = [kind for kind in CLASS_MARKS if (table["class"] == kind).any()]
    jitter = marks.jitter(table.groupby([rows, "class"])["score"].rank(method="first"))
    for k, kind in enumerate(kinds):
        own = (table["class"] == kind).to_numpy()
        y = rows[own] - 0.4 + 0.8 * (k + 0.15 + 0.7 * jitter[own]) / len(kinds)
        size = marks.point_size(len(table) // len(names) * 4)
        marks.points(axes, table["score"][own], y, CLASS_MARKS[kind], len(table), markersize=size)
    thresholds = table["threshold"].groupby(rows).first().dropna()
    axes.vlines(thresholds, thresholds.index - 0.44, thresholds.index + 0.44, INK, linewidth=1.3, zorder=3)
    across = axes.get_yaxis_transform()
    axes.hlines(np.arange(1, len(names)) - 0.5, 0, 1, PALE, linewidth=0.5, transform=across)
    axes.locator_params(axis="x", nbins=6)
    marks.name_rows(axes, names.tolist())
    marks.legend(figure, scored.legend(table))


def contingency(confusion: Confusion, scored: Scored) -> Plot:
    def numbers() -> pd.DataFrame:
        table = pd.DataFrame({"class": ["case", "case", "control", "control"], "called_class": ["case", "control"] * 2})
        table["samples"] = list(confusion)
        return table.assign(share=table["samples"] / table.groupby("class")["samples"].transform("sum"))

    return Plot(
        "contingency",
        "Calls against labels",
        f"All calls together, with their shares of each row. Blue is right, and orange wrong.{scored.reference_note}",
        numbers,
        partial(_draw_contingency, names=[scored.case, scored.control]),
    )


def _draw_contingency(figure: Figure, table: pd.DataFrame, names: list[str]) -> None:
    figure.set_figheight(1.9)
    axes = figure.add_subplot(xlabel="Called", ylabel="Labelled", xlim=(-0.5, 1.5))
    for k, cell in enumerate(table.to_dict("records")):
        (row, column), part = divmod(k, 2), np.nan_to_num(cell["share"])
        colour = BLUE if row == column else VERMILION
        axes.barh(row, 0.98, 0.95, column - 0.49, color=colour, alpha=0.06 + 0.42 * part, linewidth=0)
        text = f"{cell['samples']:,}" + ("" if np.isnan(cell["share"]) else f" ({part:.{decimals(part) - 2}%})")
        axes.text(column, row, text, ha="center", va="center", fontsize=12)
    axes.set_xticks([0, 1], [marks.label(name, 22) for name in names])
    marks.name_rows(axes, names, 22)
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=SMALL + 1)
    axes.xaxis.set_label_position("top")
    axes.spines[:].set_visible(False)


def roc(scored: Scored, in_folds: bool) -> Plot:
    several = scored.samples["cohort"].nunique() > 1
    each = "A curve for each cohort that has both classes, since scores are never pooled. " * several
    averaged = " A curve is the mean of its folds' curves, so its area is their mean AUC, and the dot can lie off it."
    return Plot(
        "roc",
        "ROC curve" + "s" * several,
        f"{each}A dot marks the calls that were made, and the dashed diagonal is chance.{averaged * in_folds}"
        f"{scored.reference_note}",
        partial(_roc_numbers, scored),
        _draw_roc,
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


def _roc_numbers(scored: Scored) -> pd.DataFrame:
    samples, parts = scored.samples[scored.samples["y"] != NO_CLASS], []
    for cohort, own in samples.groupby("cohort", sort=False):
        curves = [curve for _, fold in own.groupby(scored.keys) if (curve := _curve_within_strata(fold))]
        if not curves:
            continue
        x, y = _mean_curve(curves)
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


def _draw_roc(figure: Figure, table: pd.DataFrame) -> None:
    if table["cohort"].nunique() > MOST_OVERLAID:
        _draw_apart(figure, table)
        return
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
        points = own[[_X, _Y]].to_numpy(float) + corner
        axes.plot(*points[own["part"] == "curve"].T, color=BLUE)
        dots.append(points[own["part"] == "calls"])
        text = f"AUC {share(own['auc'].iloc[0])}"
        axes.text(corner[0] + 0.97, corner[1] + 0.05, text, ha="right", fontsize=SMALL, in_layout=False)
    x, y = np.concatenate(dots).T
    marks.points(axes, x, y, Mark(INK), markersize=4.5, alpha=1)
