"""The figures of a risk score: Kaplan–Meier curves of its groups, and a forest plot of its hazard ratios."""

from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import CASE, CONTROL
from genesift.engine.data.survival import RISK_GROUPS
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import CASE_MARK, CONTROL_MARK, SMALL, Mark
from genesift.engine.reporting.subgroups import draw_forest
from genesift.engine.reporting.wording import capitalised, ratio_with_span
from genesift.engine.stats.survival_metrics import SurvivalValidation

_MARKS = {RISK_GROUPS[CASE]: CASE_MARK, RISK_GROUPS[CONTROL]: CONTROL_MARK}
_WIDEST = 100
"""The forest plot cuts an interval at this ratio, and at its inverse."""


def kaplan_meier_plot(validation: SurvivalValidation, time: str) -> Plot:
    def numbers() -> pd.DataFrame:
        curves = {one.group: pd.DataFrame(one.curve._asdict()) for one in validation.risk_groups}
        return (
            pd.concat(curves, names=["group"]).reset_index(0).rename(columns={"times": "time"}).reset_index(drop=True)
        )

    pooled = " The curves pool the cohorts, whose survival may differ; the log-rank test compares within cohorts."
    return Plot(
        "kaplan_meier",
        "Kaplan–Meier curves of the risk groups",
        "Each patient's group comes from a cut-off that was set on training samples. Bands are pointwise 95% "
        f"intervals, and ticks mark censored times.{pooled * (len(validation.cohorts) > 1)}",
        numbers,
        partial(_draw_curves, time=time, p=validation.log_rank.p if validation.log_rank else None),
    )


def _draw_curves(figure: Figure, table: pd.DataFrame, time: str, p: float | None) -> None:
    from matplotlib.ticker import MaxNLocator

    curves, longest = dict(list(table.groupby("group", sort=False))), table["time"].max() or 1.0
    ticks = [tick for tick in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(0, longest) if 0 <= tick <= longest]
    figure.set_figheight(3.7)
    axes, below = figure.subplots(2, height_ratios=[13, len(curves)])
    for row, (group, curve) in enumerate(curves.items()):
        colour, _, line = _MARKS[str(group)]
        x = np.append(0, curve["time"])
        survival, low, high = (np.append(1, curve[name]) for name in ("survival", "low", "high"))
        axes.fill_between(x, low, high, step="post", color=colour, alpha=0.13, linewidth=0)
        axes.step(x, survival, where="post", color=colour, linestyle=line)
        censored = curve[curve["censored"] > 0]
        marks.points(axes, censored["time"], censored["survival"], Mark(colour, "|"), markersize=5, markeredgewidth=0.7)
        at_risk = np.append(curve["at_risk"], 0)[np.searchsorted(curve["time"], ticks)]
        for tick, count in zip(ticks, at_risk, strict=True):
            below.text(tick, row, f"{count:,}", ha="center", va="center", fontsize=SMALL + 0.5, color=colour)
    limits = (-0.05 * longest, 1.04 * longest)
    axes.set(xlabel=marks.label(time, 50), ylabel="Survival probability", xlim=limits, ylim=(0, 1.03), xticks=ticks)
    axes.grid(axis="y")
    if p is not None:
        axes.set_title(f"Log-rank p = {p:.2g}")
    below.set(xlim=limits, xticks=[])
    below.set_title("Number at risk", loc="left", fontsize=SMALL + 0.5)
    below.spines[:].set_visible(False)
    marks.name_rows(below, [capitalised(str(group)) for group in curves])
    marks.legend(
        figure, {capitalised(str(group)): _MARKS[str(group)]._replace(marker="") for group in curves}, lines=True
    )


def hazard_ratio_forest(validation: SurvivalValidation) -> list[Plot]:
    """Nothing unless several cohorts have a ratio."""
    cohorts = [one for one in validation.cohorts if one.hazard_ratio.defined]

    def numbers() -> pd.DataFrame:
        rows: list[tuple[object, ...]] = [("cohort", c.cohort, c.samples, c.events, *c.hazard_ratio) for c in cohorts]
        totals = sum(one.samples for one in cohorts), sum(one.events for one in cohorts)
        rows.append(("pooled", None, *totals, *validation.hazard_ratio))
        return pd.DataFrame(rows, columns=["part", "cohort", "samples", "events", "hazard_ratio", "low", "high"])

    caption = (
        "Each cohort's hazard ratio per standard deviation of the score, with its 95% interval. Above 1, a higher "
        "score is associated with earlier events. A square's area is proportional to the cohort's size, and the "
        f"diamond is the random-effects estimate. I² = {validation.hazard_ratio_i_squared:.0%}."
    )
    return [Plot("hazard_ratios", "Hazard ratio in each cohort", caption, numbers, _draw_ratios)] * (len(cohorts) > 1)


def _draw_ratios(figure: Figure, table: pd.DataFrame) -> None:
    ratios = table[["hazard_ratio", "low", "high"]]
    texts = [ratio_with_span(*row) for row in ratios.to_numpy()]
    shown = table[["part", "cohort", "samples"]].join(ratios.clip(1 / _WIDEST, _WIDEST))
    axes = draw_forest(figure, shown, "hazard_ratio", "Hazard ratio per SD", texts)
    least, most = min(shown["low"].min(), 1) / 1.08, max(shown["high"].max(), 1) * 1.08
    step = next((step for step in (1.25, 2, 4) if most / least < step**5), 10)
    ticks = step ** np.arange(np.ceil(np.log(least) / np.log(step)), np.log(most) / np.log(step))
    marks.log_axis(axes, "x", [float(f"{tick:.3g}") for tick in ticks])
    axes.set_xlim(least, most)
    marks.guide(axes, x=1)
