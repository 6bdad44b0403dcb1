"""How a signature did: against its rivals, sample by sample, and in its calls."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.scored import CLASS_MARKS, Scored, group_names
from genesift.engine.plots.style import BLUE, GREY, INK, PALE, SMALL, VERMILION, Mark
from genesift.engine.rounding import decimals, share
from genesift.engine.studies.study import NO_CLASS
from genesift.engine.validation.figures import CELLS

_NULLS = {"random_panels": "Random panels", "permutations": "Permuted labels"}
_MOST_BINS = 30


def rivals(summary: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> Plot:
    nulls = " Grey shows how the AUCs of a null are spread, with their median and their middle 95%."
    parts = "cohorts" if len(summary["validation"]["cohorts"]) > 1 else "folds"
    return Plot(
        "auc",
        "The held-out AUC beside its rivals",
        f"The mean over {parts} with its 95% interval, all on the same folds. A rival has as many genes as the "
        f"signature of each fold.{nulls * bool(summary['nulls'])}",
        partial(_rival_numbers, summary, tables),
        _draw_rivals,
    )


def _rival_numbers(summary: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    estimates = {"Signature": summary["validation"], "t-test panel": summary["ttest_panel"]}
    rows = [(name, "estimate", one["auc"], *one["auc_interval"], None) for name, one in estimates.items() if one]
    for key, null in summary["nulls"].items():
        rows.append((_NULLS[key], "median", null["median_auc"], *null["auc_range"], null["count"]))
        aucs = tables[f"{key}.csv"]["auc"]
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


def contingency(validation: Mapping[str, Any], scored: Scored) -> Plot:
    def numbers() -> pd.DataFrame:
        table = pd.DataFrame({"class": ["case", "case", "control", "control"], "called_class": ["case", "control"] * 2})
        table["samples"] = [validation[cell] for cell in CELLS]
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
