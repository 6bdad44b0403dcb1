"""Parts that several reports share."""

import math
from collections.abc import Sequence

from genesift.engine.data.outcome import Outcome
from genesift.engine.evaluation.added_value import AddedValue
from genesift.engine.records import Estimate
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.wording import (
    UNKNOWN,
    StudyDescription,
    capitalised,
    class_name,
    in_words,
    share,
    span,
)
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.metrics import PredictiveValues
from genesift.engine.stats.performance import AnyPerformance

MAX_ROWS = 60
"""A report's tables stop here. The CSV files have the rest."""


def class_names(study: StudyDescription) -> tuple[str, str]:
    return class_name(study.case), class_name(study.control)


def some_names(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def interval(estimate: Estimate, least: int = 2) -> str:
    return span(*estimate, least) if estimate.defined else UNKNOWN


def null_p(p: float, count: int) -> str:
    """A few draws from a null cannot give a small p, however good the signature."""
    return f"p = {p:.2g}" + f", the smallest possible with {count:,}" * math.isclose(p, 1 / (count + 1))


def random_panel_verdict(p: float, count: int) -> str:
    """To follow a sentence. Empty if the signature beat them, or if they are too few to tell."""
    return " The signature is not significantly better than random genes." if p > max(ALPHA, 1.5 / (count + 1)) else ""


def metric_sentence(lead: str, validation: AnyPerformance, outcome: Outcome) -> list[Block]:
    """``lead`` is what precedes the metric's name, if anything."""
    metric, name = validation.metric, capitalised(f"{lead} {outcome.metric_name}".strip())
    text = (
        f"{name}: {share(metric.value)} (95% interval {interval(metric)}). {outcome.chance:g} is chance, 1 is perfect."
    )
    if validation.metric_prediction_interval:
        low, high = validation.metric_prediction_interval
        text += (
            f" In one new cohort, expect {span(low, low, high)} (95% prediction interval; "
            f"heterogeneity between cohorts: I² = {validation.metric_i_squared:.0%})."
        )
    return [Paragraph(text, "headline")] if metric.defined else []


def long_table(columns: list[str], rows: list[list[str]], file: str) -> list[Block]:
    rest = [Paragraph(f"{len(rows) - MAX_ROWS:,} more are in {file}.")] if len(rows) > MAX_ROWS else []
    return [Table(columns, rows[:MAX_ROWS]), *rest]


def predictive_values(found: PredictiveValues | None, basis: str) -> list[Block]:
    if not found or not (found.ppv.defined or found.npv.defined):
        return []
    ppv, npv = (
        f"{share(one.value, 3)} (95% interval {interval(one, 3)})" if one.defined else "undefined" for one in found[1:]
    )
    percent = f"{100 * found.prevalence:.4g}%"
    text = f"At a prevalence of {percent}, {basis} give a PPV of {ppv} and an NPV of {npv}."
    return [Paragraph(text, "headline")]


def difference(estimate: Estimate) -> str:
    """Of two metrics, to follow "is". A small one gets a third decimal."""
    change, low, high = estimate
    form = ".3f" if abs(change) < 0.01 else ".2f"
    way = f"{abs(change):{form}} {'higher' if change > 0 else 'lower'}" if round(change, 3) else "the same"
    return f"{way} (95% interval {low:+z{form}} to {high:+z{form}})"


def added_value(found: AddedValue | None, outcome: Outcome) -> list[Block]:
    if not found:
        return []
    names, metric = in_words(found.names), outcome.metric_name
    verdict = f"adds to {names}" if found.verdict == "better" else f"shows no added value over {names}"
    models = {
        "Covariates alone": found.metric_covariates,
        "Signature alone": found.metric_signature,
        "Both": found.metric_together,
    }
    return [
        Heading("Added value over clinical covariates"),
        Paragraph(
            f"The signature {verdict}: with it, the held-out {metric} is {difference(found.difference)}.", "headline"
        ),
        Table(
            [f"On {found.samples:,} samples", capitalised(metric), "95% interval"],
            [[title, share(one.value), interval(one)] for title, one in models.items()],
        ),
    ]


def prevalence_sentences(prevalence: float | None) -> list[str]:
    """For a methods paragraph."""
    if prevalence is None:
        return []
    return [f"Predictive values were also calculated by Bayes's rule for a prevalence of {100 * prevalence:.4g}%."]


def added_value_sentences(added: AddedValue | None, regressions: str, metric: str, how: str) -> list[str]:
    if not added:
        return []
    return [
        f"For added value, ridge {regressions} on {in_words(added.names)}, with and without the score, were compared "
        f"by {metric} in the {added.samples:,} samples that had every covariate, {how}."
    ]


def caution(text: str) -> Paragraph:
    return Paragraph(f"Caution: {text}", "caution")


def cautions(run: Run) -> list[Block]:
    return [caution(text) for text in run.cautions]


def input_notes(run: Run) -> list[Block]:
    return [Heading("About the input"), *map(Paragraph, run.notes)] if run.notes else []
