"""The tables, the figure and the sentences of per-gene Cox models, which ``de`` and ``associate`` share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genesift.engine.names import counted
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import DOWN_MARK, UP_MARK
from genesift.engine.reporting.effect_figures import Effect
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.sections import long_table
from genesift.engine.reporting.wording import UNKNOWN, in_words, number
from genesift.engine.stats.cox_regressions import CoxRegression
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.hazards import CohortSurvival

HAZARDS = Effect(
    "effect_size", "log hazard ratio", "log hazard ratio per SD", "Higher hazard", "Lower hazard", "Cox model"
)
"""Per standard deviation, since a gene that hardly varies has a huge ratio for one unit."""
RATIO_TITLES = ["Hazard ratio", "95% interval"]
PER_UNIT = (
    "A hazard ratio is per log2 unit, which is a doubling of expression. Above 1, higher expression is associated "
    "with earlier events."
)
GENES_LISTED, GENES_DRAWN = 10, 20
_RATIO = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]
_WIDEST = 1e3
"""The figure cuts an interval at this ratio, and at its inverse."""


def ratio_cells(row: pd.Series) -> list[str]:
    ratio, low, high = (number(row[name], "#.3g").rstrip(".") for name in _RATIO)
    return [ratio, UNKNOWN if ratio == UNKNOWN else f"{low} to {high}"]


def follow_up_section(cohorts: Sequence[CohortSurvival]) -> list[Block]:
    def median(time: float) -> str:
        return "not reached" if np.isnan(time) else f"{time:,.0f}" if time >= 100 else f"{time:.3g}"

    rows = [
        [c.cohort, f"{c.patients:,}", f"{c.events:,}", median(c.median_survival.value), median(c.median_follow_up)]
        for c in cohorts
    ]
    return [
        Heading("Follow-up"),
        *long_table(["Cohort", "Patients", "Events", "Median survival", "Median follow-up"], rows, "summary.json"),
        Paragraph(
            "Medians are Kaplan–Meier estimates, in the units of the times. Median follow-up is the reverse "
            "Kaplan–Meier estimate."
        ),
    ]


def cox_sentences(time: str, cohorts: Sequence[CohortSurvival], samples: int, adjustment: str) -> list[str]:
    """``adjustment`` follows the model's name, with its own comma."""
    patients, events = sum(one.patients for one in cohorts), sum(one.events for one in cohorts)
    sentences = [
        f"Each gene's log2 value was the predictor in a Cox proportional-hazards model of {time} "
        f"({counted(events, 'event')} in {counted(patients, 'patient')}), with Efron's treatment of ties"
        f"{', stratified by cohort' * (len(cohorts) > 1)}{adjustment}.",
        "A gene's p value was the larger of Wald's and the likelihood-ratio test's, its 95% interval was Wald's, and q "
        "values are Benjamini and Hochberg's. Proportional hazards were assumed, and not tested.",
    ]
    repeats = "A patient counted once, by the mean of the samples that had the longest follow-up."
    return sentences + [repeats] * (patients < samples)


def cox_methods(fit: CoxRegression) -> list[str]:
    adjustment = f", and adjusted for {in_words(fit.adjusted_for)} over complete cases" if fit.adjusted_for else ""
    return cox_sentences(fit.time, fit.cohorts, fit.samples, adjustment)


def _model_words(fit: CoxRegression) -> str:
    words = [f"adjusted for {in_words(fit.adjusted_for)}"] * bool(fit.adjusted_for)
    return ", ".join(words + ["stratified by cohort"] * (len(fit.cohorts) > 1)) or "unadjusted"


def cox_answer(fit: CoxRegression) -> str:
    lead = f"{fit.time}, {_model_words(fit)}:"
    if not fit.tested:
        return f"{lead} no gene could be tested."
    best = fit.effects.iloc[0]
    return (
        f"{lead} {fit.q_under_005:,} of {counted(fit.tested, 'gene')} are associated at q < {ALPHA}, in Cox models of "
        f"{counted(fit.events, 'event')} in {counted(fit.patients, 'patient')}. The strongest is {best['gene']}, with "
        f"a hazard ratio of {ratio_cells(best)[0]} (q = {best['q']:.2g})."
    )


def score_answer(fit: CoxRegression) -> str:
    row = fit.effects.iloc[0]
    if not fit.tested:
        return f"The score has no hazard ratio for {fit.time}: {row['untested']}."
    ratio, interval = ratio_cells(row)
    return (
        f"The score's hazard ratio for {fit.time} is {ratio} per standard deviation (95% interval {interval}; "
        f"p = {row['p']:.2g}, {_model_words(fit)})."
    )


def cox_section(fit: CoxRegression) -> list[Block]:
    """Of ``associate``'s report."""
    rows = [
        [row["gene"], *ratio_cells(row), f"{row['p']:.2g}", f"{row['q']:.2g}", f"{row['events']:,}"]
        for _, row in fit.effects.dropna(subset="p")[:GENES_LISTED].iterrows()
    ]
    untested = ", ".join(f"{count:,} with {reason}" for reason, count in fit.untested.items())
    text = (
        f"{fit.p_under_005:,} of {counted(fit.tested, 'gene')} have p < {ALPHA}, against {ALPHA * fit.tested:,.1f} "
        f"expected by chance. {PER_UNIT}"
    )
    return [
        Heading(f"The genes most associated with {fit.time}"),
        Paragraph(f"{text} Not tested: {untested}." if untested else text),
        *([Table(["Gene", *RATIO_TITLES, "p", "q", "Events"], rows)] if rows else []),
        *strongest_ratios(fit.effects),
        *follow_up_section(fit.cohorts),
    ]


def strongest_ratios(genes: pd.DataFrame) -> list[Block]:
    """``genes`` has the columns of ``GeneHazards.table``, strongest first."""
    shown = genes.dropna(subset="p")[:GENES_DRAWN]
    plot = Plot(
        "hazard_ratios",
        "Hazard ratios of the strongest genes",
        "Each gene's hazard ratio per log2 unit, with its 95% interval. The genes were selected by their p values, so "
        "their ratios lie further from 1 than they would in new patients.",
        lambda: shown[["gene", *_RATIO, "p", "q"]].reset_index(drop=True),
        _draw_ratios,
    )
    return [plot] if len(shown) else []


def _draw_ratios(figure: Figure, table: pd.DataFrame) -> None:
    axes, rows = marks.row_axes(figure, table["gene"].tolist(), "Hazard ratio", 0.16, 18), np.arange(len(table))
    ratio, low, high = table[_RATIO].to_numpy().clip(1 / _WIDEST, _WIDEST).T
    for mark, own in ((UP_MARK, ratio >= 1), (DOWN_MARK, ratio < 1)):
        axes.hlines(rows[own], low[own], high[own], mark.colour, linewidth=1.1)
        marks.points(axes, ratio[own], rows[own], mark, alpha=1)
    marks.guide(axes, x=1)
    least, most = min(low.min(), 1), max(high.max(), 1)
    step = np.log(most / least) / 5
    ticks = np.exp(step * np.arange(np.ceil(np.log(least) / step), np.floor(np.log(most) / step) + 1))
    marks.log_axis(
        axes, "x", sorted({float(f"{tick:.{1 if step > 0.7 else 2 if step > 0.07 else 3}g}") for tick in ticks})
    )
    marks.legend(figure, {HAZARDS.down: DOWN_MARK, HAZARDS.up: UP_MARK})
