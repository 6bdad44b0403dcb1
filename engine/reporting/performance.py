"""The samples that a signature scored, and figures of its performance: against baselines, by sample, and in calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import CASE, CONTROL, NO_CLASS, Outcome
from genesift.engine.evaluation.discovery import Baseline
from genesift.engine.evaluation.nulls import Null
from genesift.engine.plots import marks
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
)
from genesift.engine.reporting.wording import decimals, share
from genesift.engine.stats.performance import AnyPerformance
from genesift.kernels.arrays import Bools, Floats

CLASSES = {CASE: "case", CONTROL: "control", NO_CLASS: "neither"}
"""As the figures' tables name them."""
CLASS_MARKS = {"case": CASE_MARK, "control": CONTROL_MARK, "neither": OTHER_MARK}
_MOST_BINS = 30
MOST_WITH_SHARES, MOST_WITH_COUNTS = 4, 14
"""Classes, in a confusion matrix."""


class Group(NamedTuple):
    """Samples that a figure marks alike."""

    name: str
    mark: Mark


@dataclass(frozen=True, eq=False)
class Scored:
    predictions: pd.DataFrame
    """With each sample's outcome ``y``, what it was ``called``, and its ``class``, which is a key of ``groups``."""
    expression: Floats
    """Those samples × ``genes``, in log2 units, with NaN for a gap."""
    genes: tuple[str, ...]
    outcome: Outcome
    groups: dict[str, Group]

    @cached_property
    def _counted(self) -> Bools:
        """A reference sample sets the scale, and counts in no metric."""
        table = self.predictions
        return ~table["reference"].to_numpy(bool) if "reference" in table else np.ones(len(table), bool)

    @cached_property
    def samples(self) -> pd.DataFrame:
        return self.predictions[self._counted].reset_index(drop=True)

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
        return _legend(table, self.groups)


def class_groups(case: str, control: str) -> dict[str, Group]:
    names = {"case": case, "control": control, "neither": "Neither class"}
    return {kind: Group(name, CLASS_MARKS[kind]) for kind, name in names.items()}


def class_legend(table: pd.DataFrame, case: str, control: str) -> dict[str, Mark]:
    return _legend(table, class_groups(case, control))


def _legend(table: pd.DataFrame, groups: Mapping[str, Group]) -> dict[str, Mark]:
    """The groups that a table holds, under the user's labels."""
    return {name: mark for kind, (name, mark) in groups.items() if (table["class"] == kind).any()}


def group_names(table: pd.DataFrame) -> pd.Series:
    """Each sample's cohort, its fold, or both: whichever tell its model and its scale from the others'."""
    cohorts = table["cohort"].astype(str)
    if "fold" not in table or (table.groupby("cohort")["fold"].nunique() == 1).all():
        return cohorts
    folds = "fold " + table["fold"].astype(str)
    return folds if cohorts.nunique() == 1 else cohorts + ", " + folds


def baselines(validation: AnyPerformance, outcome: Outcome, ttest: Baseline | None, nulls: Mapping[str, Null]) -> Plot:
    """``nulls`` are under the names of their rows."""
    grey = f" Grey shows the null distribution of the {outcome.metric_name}, with its median and central 95% range."
    parts = "cohorts" if len(validation.cohorts) > 1 else "folds"
    return Plot(
        outcome.metric_key,
        f"Held-out {outcome.metric_name} against the baselines",
        f"The mean over {parts} with its 95% interval, all on the same folds. In each fold, a baseline has as many "
        f"genes as the signature.{grey * bool(nulls)}",
        partial(_baseline_numbers, validation, outcome.metric_key, ttest, nulls),
        partial(_draw_baselines, outcome=outcome),
    )


def _baseline_numbers(
    validation: AnyPerformance, column: str, ttest: Baseline | None, nulls: Mapping[str, Null]
) -> pd.DataFrame:
    estimates = {"Signature": validation, "t-test panel": ttest}
    rows: list[tuple[object, ...]] = [(name, "estimate", *one.metric, None) for name, one in estimates.items() if one]
    for name, null in nulls.items():
        rows.append((name, "median", null.median_metric, *null.metric_range, null.count))
        metrics = null.metrics
        bins = min(_MOST_BINS, round(1.5 * len(metrics) ** 0.5))
        counts, edges = np.histogram(metrics, bins, (min(metrics.min(), metrics.max() - 0.03), metrics.max()))
        rows += [(name, "bin", None, *edges[k : k + 2], count) for k, count in enumerate(counts)]
    return pd.DataFrame(rows, columns=["panel", "part", column, "low", "high", "count"])


def _draw_baselines(figure: Figure, table: pd.DataFrame, outcome: Outcome) -> None:
    lines = table[table["part"] != "bin"].to_dict("records")
    figure.set_figheight(0.65 + 0.42 * len(lines))
    axes = figure.add_subplot(xlabel=f"Held-out {outcome.metric_name}")
    for k, line in enumerate(lines):
        mark = Mark(GREY, "s") if line["part"] == "median" else Mark(BLUE, "D") if k else Mark(VERMILION)
        if len(bins := table[(table["part"] == "bin") & (table["panel"] == line["panel"])]):
            edges = [*bins["low"], bins["high"].iloc[-1]]
            axes.stairs(k - 0.7 * bins["count"] / bins["count"].max(), edges, baseline=k, fill=True, color=PALE)
        axes.hlines(k, line["low"], line["high"], mark.colour, linewidth=1.6)
        marks.points(axes, [line[outcome.metric_key]], [k], mark, markersize=6.5, alpha=1)
    axes.use_sticky_edges = False
    axes.grid(axis="x")
    axes.locator_params(axis="x", nbins=6)
    marks.auc_ticks(axes, "x", outcome.chance)
    marks.name_rows(axes, [f"{line['panel']}: {share(line[outcome.metric_key])}" for line in lines], 30)


def scores(scored: Scored, title: str, caption: str, axis: str = "Score") -> Plot:
    samples = scored.samples
    calls = (samples["called"] != NO_CLASS).groupby([samples[key] for key in scored.keys]).transform("any")

    def numbers() -> pd.DataFrame:
        return samples[["sample", *scored.keys, "class", "score"]].assign(threshold=samples["threshold"].where(calls))

    line = "threshold" if scored.outcome.has_controls else "line"
    uncalled = f" A row without {scored.outcome.prediction}s has no {line}." * bool(
        not calls.all() and samples["threshold"].notna().any()
    )
    return Plot(
        "scores",
        title,
        f"{caption}{uncalled}{scored.reference_note}",
        numbers,
        partial(_draw_scores, scored=scored, axis=axis),
    )


def _draw_scores(figure: Figure, table: pd.DataFrame, scored: Scored, axis: str) -> None:
    rows, names = pd.factorize(group_names(table), sort=True)
    figure.set_figheight(0.6 + max(1.1, min(len(names), marks.MOST_NAMED) * float(np.clip(4 / len(names), 0.24, 0.5))))
    axes = figure.add_subplot(xlabel=axis)
    kinds = [kind for kind in scored.groups if (table["class"] == kind).any()]
    jitter = marks.jitter(table.groupby([rows, "class"])["score"].rank(method="first"))
    for k, kind in enumerate(kinds):
        own = (table["class"] == kind).to_numpy()
        y = rows[own] - 0.4 + 0.8 * (k + 0.15 + 0.7 * jitter[own]) / len(kinds)
        size = marks.point_size(len(table) // len(names) * 4)
        marks.points(axes, table["score"][own], y, scored.groups[kind].mark, len(table), markersize=size)
    thresholds = table["threshold"].groupby(rows).first().dropna()
    axes.vlines(thresholds, thresholds.index - 0.44, thresholds.index + 0.44, INK, linewidth=1.3, zorder=3)
    across = axes.get_yaxis_transform()
    axes.hlines(np.arange(1, len(names)) - 0.5, 0, 1, PALE, linewidth=0.5, transform=across)
    axes.locator_params(axis="x", nbins=6)
    marks.name_rows(axes, names.tolist())
    marks.legend(figure, scored.legend(table))


def contingency(counts: Sequence[Sequence[int]], scored: Scored) -> Plot:
    """``counts`` is labelled × called classes, which are the first of the samples' groups."""
    kinds = list(scored.groups)[: len(counts)]

    def numbers() -> pd.DataFrame:
        table = pd.DataFrame(product(kinds, kinds), columns=["class", "called_class"]).assign(samples=np.ravel(counts))
        return table.assign(share=table["samples"] / table.groupby("class")["samples"].transform("sum"))

    return Plot(
        "contingency",
        "Confusion matrix",
        "Calls pooled over all samples, with row percentages. Correct calls are blue, and errors "
        f"orange.{scored.reference_note}",
        numbers,
        partial(_draw_contingency, names=[scored.groups[kind].name for kind in kinds]),
    )


def _draw_contingency(figure: Figure, table: pd.DataFrame, names: list[str]) -> None:
    count = len(names)
    figure.set_figheight(min(1.9 + 0.4 * (count - 2), 4.4))
    axes = figure.add_subplot(xlabel="Predicted class", ylabel="True class", xlim=(-0.5, count - 0.5))
    for k, cell in enumerate(table.to_dict("records")):
        (row, column), part = divmod(k, count), np.nan_to_num(cell["share"])
        if count <= MOST_WITH_COUNTS or part:
            colour = BLUE if row == column else VERMILION
            axes.barh(row, 0.98, 0.95, column - 0.49, color=colour, alpha=0.06 + 0.42 * part, linewidth=0)
        if count <= MOST_WITH_COUNTS:
            with_share = count <= MOST_WITH_SHARES and not np.isnan(cell["share"])
            text = f"{cell['samples']:,}" + f" ({part:.{decimals(part) - 2}%})" * with_share
            axes.text(column, row, text, ha="center", va="center", fontsize=max(16 - 2 * count, SMALL))
    upright = count > MOST_WITH_SHARES
    shown = [marks.label(name, 16 if upright else 44 // count) for name in names]
    axes.set_xticks(range(count), shown, rotation=90 * upright)
    marks.grow(figure, 0.8 * upright)
    marks.name_rows(axes, names, 22)
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=SMALL + 1)
    axes.xaxis.set_label_position("top")
    axes.spines[:].set_visible(False)
