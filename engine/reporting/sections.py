"""Parts that several reports share."""

import math
from collections.abc import Sequence

from genesift.engine.evaluation.added_value import AddedValue
from genesift.engine.names import counted
from genesift.engine.records import Estimate
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.wording import UNKNOWN, StudyDescription, class_name, in_words, share, span, with_span
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.metrics import PredictiveValues, Validation

MAX_ROWS = 60
"""A report's tables stop here. The CSV files have the rest."""
_CALL_METRICS = {
    "sensitivity": "Sensitivity (cases found)",
    "specificity": "Specificity (controls cleared)",
    "ppv": "PPV (case calls right)",
    "npv": "NPV (control calls right)",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f_score": "F-score",
    "mcc": "MCC",
}


def class_names(study: StudyDescription) -> tuple[str, str]:
    return class_name(study.case), class_name(study.control)


def some_names(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def interval(estimate: Estimate, least: int = 2) -> str:
    return span(*estimate, least) if estimate.defined else UNKNOWN


def null_p(p: float, count: int) -> str:
    """A few draws from a null cannot give a small p, however good the signature."""
    return f"p = {p:.2g}" + f", the least that {count:,} can give" * math.isclose(p, 1 / (count + 1))


def random_panel_verdict(p: float, count: int) -> str:
    """To follow a sentence. Empty if the signature beat them, or if they are too few to tell."""
    return " Many other genes would do as well." if p > max(ALPHA, 1.5 / (count + 1)) else ""


def auc_sentence(lead: str, validation: Validation) -> list[Block]:
    auc = validation.metric
    text = f"{lead}: {share(auc.value)} (95% interval {interval(auc)}). 0.5 is chance, 1 is perfect."
    if validation.metric_prediction_interval:
        low, high = validation.metric_prediction_interval
        text += (
            f" In one new cohort, expect {span(low, low, high)} (95% prediction interval; "
            f"I² = {validation.metric_i_squared:.0%})."
        )
    return [Paragraph(text, "headline")] if auc.defined else []


def long_table(columns: list[str], rows: list[list[str]], file: str) -> list[Block]:
    rest = [Paragraph(f"{len(rows) - MAX_ROWS:,} more are in {file}.")] if len(rows) > MAX_ROWS else []
    return [Table(columns, rows[:MAX_ROWS]), *rest]


def calls_sentence(lead: str, validation: Validation) -> list[Block]:
    calls = validation.calls
    shares = [f"{name} {with_span(*calls[name])}" for name in ("sensitivity", "specificity") if calls[name].defined]
    return [Paragraph(f"{lead}: {', '.join(shares)}.")] if shares else []


def call_metrics(validation: Validation) -> list[Block]:
    if not validation.called:
        return []
    rows = [
        [
            title,
            share(validation.calls[name].value),
            interval(validation.calls[name]),
            share(validation.larger_class_guess[name]),
        ]
        for name, title in _CALL_METRICS.items()
    ]
    return [
        Table([f"Calls on {counted(validation.called, 'sample')}", "Value", "95% interval", "Guess"], rows),
        Paragraph("Guess is what always calling the larger class would score."),
    ]


def predictive_values(found: PredictiveValues | None, basis: str) -> list[Block]:
    if not found or not (found.ppv.defined or found.npv.defined):
        return []
    ppv, npv = (
        f"{share(one.value, 3)} (95% interval {interval(one, 3)})" if one.defined else "undefined" for one in found[1:]
    )
    percent = f"{100 * found.prevalence:.4g}%"
    text = f"Where {percent} of those tested are cases, {basis} give a PPV of {ppv} and an NPV of {npv}."
    return [Paragraph(text, "headline")]


def difference(estimate: Estimate) -> str:
    """Of two AUCs, to follow "is". A small one gets a third decimal."""
    change, low, high = estimate
    form = ".3f" if abs(change) < 0.01 else ".2f"
    way = f"{abs(change):{form}} {'higher' if change > 0 else 'lower'}" if round(change, 3) else "the same"
    return f"{way} (95% interval {low:+z{form}} to {high:+z{form}})"


def added_value(found: AddedValue | None) -> list[Block]:
    if not found:
        return []
    names = in_words(found.names)
    verdict = f"adds to {names}" if found.verdict == "better" else f"shows no added value over {names}"
    aucs = {
        "Covariates alone": found.metric_covariates,
        "Signature alone": found.metric_signature,
        "Both": found.metric_together,
    }
    return [
        Heading("Beside the clinical covariates"),
        Paragraph(f"The signature {verdict}: with it, the held-out AUC is {difference(found.difference)}.", "headline"),
        Table(
            [f"On {found.samples:,} samples", "AUC", "95% interval"],
            [[title, share(auc.value), interval(auc)] for title, auc in aucs.items()],
        ),
    ]


def clinical_sentences(values: PredictiveValues | None, added: AddedValue | None, how: str) -> list[str]:
    """For a methods paragraph."""
    sentences = []
    if values:
        sentences.append(
            "Predictive values were also worked out by Bayes's rule for a prevalence of "
            f"{100 * values.prevalence:.4g}%."
        )
    if added:
        sentences.append(
            f"For added value, ridge logistic regressions on {in_words(added.names)}, with and without the score, were "
            f"compared by AUC in the {added.samples:,} samples that had every covariate, {how}."
        )
    return sentences


def caution(text: str) -> Paragraph:
    return Paragraph(f"Caution: {text}", "caution")


def cautions(run: Run) -> list[Block]:
    return [caution(text) for text in run.cautions]


def input_notes(run: Run) -> list[Block]:
    return [Heading("About the input"), *map(Paragraph, run.notes)] if run.notes else []
