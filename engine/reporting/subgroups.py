"""How a signature did in each cohort, and against each of the labels that were merged into one class."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Axes, Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, CASE_MARK, CONTROL_MARK, INK, SMALL, VERMILION, Mark
from genesift.engine.records import Estimate
from genesift.engine.reporting.page import Block, Paragraph
from genesift.engine.reporting.sections import long_table
from genesift.engine.reporting.wording import capitalised, span, with_span
from genesift.engine.stats.metrics import Validation
from genesift.engine.stats.performance import AnyPerformance

_SHARES = {"sensitivity": CASE_MARK, "specificity": CONTROL_MARK}
_SUMMARIES = {"mean": "Mean", "pooled": "Pooled", "prediction": "A new cohort"}


def subgroup_calls(validation: Validation) -> list[Block]:
    """Nothing for one cohort with one label in each class."""
    several, merged = len(validation.cohorts) > 1, validation.case_labels or validation.control_labels
    return [
        *(_label_table(validation) if merged and validation.called else []),
        *([_calls(validation)] if (several or merged) and validation.called else []),
    ]


def heterogeneity_sentences(validation: AnyPerformance, outcome: Outcome) -> list[str]:
    """For a methods paragraph."""
    sentence = (
        "Heterogeneity (I², from Cochran's Q) and the 95% prediction interval for one new cohort (by Student's t) were "
        f"computed from the cohorts' {outcome.metric_name}s on the arcsine scale."
    )
    return [sentence] if validation.metric_prediction_interval else []


def _by_label(validation: Validation) -> list[tuple[str, str, int, Estimate]]:
    """Each merged label, with the name of its metric, its number of samples with a call, and the estimate."""
    return [
        *((one.label, "sensitivity", one.called, one.sensitivity) for one in validation.case_labels or ()),
        *((one.label, "specificity", one.called, one.specificity) for one in validation.control_labels or ()),
    ]


def _label_table(validation: Validation) -> list[Block]:
    rows = [[label, metric, with_span(*found), f"{called:,}"] for label, metric, called, found in _by_label(validation)]
    return [
        Paragraph("Several labels were merged into one class. These are the calls on each."),
        *long_table(["Label", "Metric", "Value (95%)", "Calls"], rows, "summary.json"),
    ]


def metric_forest(validation: AnyPerformance, outcome: Outcome, counts: Mapping[str, Sequence[int]]) -> list[Block]:
    """Nothing unless several cohorts have a metric. ``counts`` are more columns for its table, such as the cases."""
    caption = (
        f"Each cohort's {outcome.metric_name} with its 95% interval. A square's area is proportional to the cohort's "
        "size. The diamond is the unweighted mean with its 95% interval."
    )
    if validation.metric_prediction_interval:
        caption += (
            f" The bar is the 95% prediction interval for one new cohort. I² = {validation.metric_i_squared:.0%}."
        )
    plot = Plot(
        "forest_plot",
        f"{capitalised(outcome.metric_name)} in each cohort",
        caption,
        partial(_forest_numbers, validation, outcome.metric_key, counts),
        partial(_draw_metric_forest, outcome=outcome),
    )
    return [plot] if sum(entry.metric.defined for entry in validation.cohorts) > 1 else []


def _forest_numbers(validation: AnyPerformance, column: str, counts: Mapping[str, Sequence[int]]) -> pd.DataFrame:
    cohorts, limits = validation.cohorts, ("low", "high")
    sizes = pd.DataFrame({"samples": [one.samples for one in cohorts], **counts})
    rows = [
        {"part": "cohort", "cohort": one.cohort, **own, **dict(zip((column, *limits), one.metric, strict=True))}
        for one, own in zip(cohorts, sizes.to_dict("records"), strict=True)
        if one.metric.defined
    ]
    totals = sizes[[one.metric.defined for one in cohorts]].sum().to_dict()
    rows.append({"part": "mean", **totals, **dict(zip((column, *limits), validation.metric, strict=True))})
    if validation.metric_prediction_interval:
        rows.append({"part": "prediction", **dict(zip(limits, validation.metric_prediction_interval, strict=True))})
    return pd.DataFrame(rows).astype(dict.fromkeys(sizes, "Int64"))


def _draw_metric_forest(figure: Figure, table: pd.DataFrame, outcome: Outcome) -> None:
    texts = [
        span(low, low, high) if part == "prediction" else with_span(value, low, high)
        for part, value, low, high in table[["part", outcome.metric_key, "low", "high"]].to_numpy()
    ]
    axes = draw_forest(figure, table, outcome.metric_key, capitalised(outcome.metric_name), texts)
    axes.locator_params(axis="x", nbins=5)
    marks.auc_ticks(axes, "x", outcome.chance)


def draw_forest(figure: Figure, table: pd.DataFrame, column: str, xlabel: str, texts: list[str]) -> Axes:
    """The table has the cohorts, then their summary, then any prediction interval. ``texts`` stand beside its rows."""
    rows, cohorts = table.to_dict("records"), table[table["part"] == "cohort"]
    axes = marks.row_axes(figure, [_SUMMARIES.get(row["part"], row["cohort"]) for row in rows], xlabel, 0.22, 22)
    sizes = cohorts["samples"].to_numpy(float)
    axes.hlines(cohorts.index, cohorts["low"], cohorts["high"], BLUE, linewidth=1.2)
    axes.scatter(cohorts[column], cohorts.index, 8 + 50 * sizes / sizes.max(), BLUE, marker="s", linewidths=0, zorder=3)
    at, (mean, *new) = len(cohorts), rows[len(cohorts) :]
    axes.fill([mean["low"], mean[column], mean["high"], mean[column]], [at, at - 0.35, at, at + 0.35], VERMILION)
    axes.hlines([at + 1] * len(new), [row["low"] for row in new], [row["high"] for row in new], VERMILION, linewidth=3)
    axes.axhline(at - 0.5, color=INK, linewidth=0.5)
    if len(rows) <= marks.MOST_NAMED:
        numbers = axes.secondary_yaxis("right")
        numbers.set_yticks(range(len(rows)), texts, fontsize=SMALL)
        numbers.tick_params(length=0)
        numbers.spines[:].set_visible(False)
    return axes


def _calls(validation: Validation) -> Plot:
    return Plot(
        "subgroups",
        "Sensitivity and specificity by subgroup",
        "The calls in each cohort, on each label of a merged class, and on all samples, with 95% intervals.",
        partial(_call_numbers, validation),
        _draw_calls,
    )


def _call_numbers(validation: Validation) -> pd.DataFrame:
    cohorts = validation.cohorts if len(validation.cohorts) > 1 else []
    rows = [
        *(("cohort", one.cohort, name, *getattr(one, name)) for one in cohorts for name in _SHARES),
        *(("label", label, name, *found) for label, name, _, found in _by_label(validation)),
        *(("all", "All samples", name, *validation.calls[name]) for name in _SHARES),
    ]
    table = pd.DataFrame(rows, columns=["part", "group", "metric", "value", "low", "high"])
    return table.dropna(subset="value", ignore_index=True)


def _draw_calls(figure: Figure, table: pd.DataFrame) -> None:
    groups, places = table.drop_duplicates(["part", "group"]), table.groupby(["part", "group"], sort=False).ngroup()
    marks.fit_rows(figure, len(groups), row_inches=0.22)
    panels = figure.subplots(1, len(_SHARES), sharey=True)
    starts = places[table["part"] != table["part"].shift()].tolist()[1:]
    for axes, (name, (colour, marker, _)) in zip(panels, _SHARES.items(), strict=True):
        own = table[table["metric"] == name]
        axes.hlines(places[own.index], own["low"], own["high"], colour, linewidth=1.2)
        marks.points(axes, own["value"], places[own.index], Mark(colour, marker), markersize=5.5, alpha=1)
        axes.hlines([start - 0.5 for start in starts], -0.05, 1.05, INK, linewidth=0.5)
        axes.set(xlabel=name.capitalize(), xlim=(-0.05, 1.05))
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.grid(axis="x")
        marks.name_rows(axes, groups["group"].tolist(), 22)
