"""The report of ``predict``."""

from typing import Any

import pandas as pd

from genesift.engine.names import counted
from genesift.engine.plots.performance import contingency, scores
from genesift.engine.plots.probabilities import probability_plots
from genesift.engine.plots.roc import roc
from genesift.engine.plots.scored import Scored
from genesift.engine.plots.signature_genes import gene_effects, signature_heat_map
from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table
from genesift.engine.reports.sections import (
    added_value,
    auc_sentence,
    call_figures,
    calls_sentence,
    cautions,
    class_names,
    cohort_aucs,
    gene_names,
    input_notes,
    predictive_values,
)

MAX_SAMPLES_SHOWN, GENES_NAMED = 30, 30
MIN_HEAT_MAP_SAMPLES = 6
"""Fewer give no z-scores worth a look."""


def predict_report(summary: dict[str, Any], predictions: pd.DataFrame, scored: Scored) -> list[Block]:
    validation = summary["validation"]
    judged = validation if validation and (validation["auc"] is not None or validation["called"]) else None
    return [
        Heading(f"{counted(len(predictions), 'sample')} scored on {counted(len(summary['genes']), 'gene')}"),
        *_answer(summary, predictions),
        *(_performance(judged) if judged else []),
        *cautions(summary),
        *predictive_values(summary.get("expected"), "the signature's held-out calls"),
        *predictive_values(judged and judged.get("at_prevalence"), "the calls on these samples"),
        *added_value(summary.get("covariates")),
        *(_against_labels(judged, scored) if judged else []),
        *_samples(predictions, scored),
        *_genes(summary, scored),
        *_refitted(summary.get("refitted")),
        *input_notes(summary),
    ]


def _answer(summary: dict[str, Any], predictions: pd.DataFrame) -> list[Block]:
    first = predictions.iloc[0]
    if len(predictions) == 1:
        call = f"is called {first['call']}" if first["call"] else "has no call"
        answer = f"{first['sample']} {call}, with a score of {first['score']:.3f}."
    else:
        calls = predictions["call"].value_counts().sort_index().sort_index(key=lambda call: call == "", kind="stable")
        tally = (f"{count:,} {f'called {call}' if call else 'without a call'}" for call, count in calls.items())
        answer = f"{', '.join(tally)}."
    case, control = class_names(summary["study"])
    return [
        Paragraph(answer, "headline"),
        Paragraph(
            f"A score above {first['threshold']:.3f} is on the side of {case}, and any other on that of {control}. "
            f"Scaling: {summary['settings']['scaling']}."
        ),
    ]


def _performance(validation: dict[str, Any]) -> list[Block]:
    auc = [auc_sentence("AUC", validation)] if validation["auc"] is not None else []
    return [*auc, *calls_sentence("At the locked threshold", validation)]


def _against_labels(validation: dict[str, Any], scored: Scored) -> list[Block]:
    blocks: list[Block] = [Heading("Against the labels"), *cohort_aucs(validation)]
    if len(validation["cohorts"]) == 1 and (p := validation["cohorts"][0]["rank_sum_p"]) is not None:
        blocks.append(Paragraph(f"Rank-sum test of the scores, taking samples to be independent: p = {p:.2g}."))
    blocks += [roc(scored, in_folds=False)] if validation["auc"] is not None else []
    blocks += call_figures(validation)
    return [*blocks, contingency(validation, scored)] if validation["called"] > 1 else blocks


def _samples(predictions: pd.DataFrame, scored: Scored) -> list[Block]:
    """A single sample gets no figure, and so is answered without matplotlib."""
    many = Paragraph("predictions.csv has each sample's score and call.")
    blocks: list[Block] = _sample_table(predictions) if len(predictions) <= MAX_SAMPLES_SHOWN else [many]
    if len(scored.samples) > 1:
        blocks += [scores(scored, "Scores", "Each mark is a sample."), *probability_plots(scored)]
    return [Heading("The sample" + "s" * (len(predictions) > 1)), *blocks]


def _genes(summary: dict[str, Any], scored: Scored) -> list[Block]:
    blocks: list[Block] = [Heading("The genes"), Paragraph(f"{gene_names(summary['genes'], GENES_NAMED)}.")]
    if scored.samples["cohort"].value_counts().to_numpy().max(initial=0) >= MIN_HEAT_MAP_SAMPLES:
        blocks.append(signature_heat_map(scored))
    mixed = sum(entry["auc"] is not None for entry in (summary["validation"] or {}).get("cohorts", []))
    return [*blocks, gene_effects(scored, mixed)] if mixed else blocks


def _refitted(refitted: dict[str, Any] | None) -> list[Block]:
    if not refitted or refitted["auc"] is None:
        return []
    return [
        Heading("Refitted on these samples (not the locked signature)"),
        Paragraph("The same genes got a new model, cross-validated within each cohort."),
        auc_sentence("Refitted AUC", refitted),
        *cohort_aucs(refitted),
        *call_figures(refitted),
    ]


def _sample_table(predictions: pd.DataFrame) -> list[Block]:
    records = predictions.to_dict("records")
    rows = [[row["sample"], f"{row['score']:.3f}", row["call"] or "–"] for row in records]
    if "probability" not in predictions:
        return [Table(["Sample", "Score", "Call"], rows)]
    for cells, row in zip(rows, records, strict=True):
        cells += [
            f"{row['score_low']:.2f} to {row['score_high']:.2f}",
            f"{row['probability']:.2f}" if row["call"] else "–",
        ]
    return [
        Table(["Sample", "Score", "Call", "Score's 95% interval", "Probability"], rows),
        Paragraph(
            "The score and its credible interval take the genes as given, and are overconfident. The probability is "
            "calibrated on held-out scores, at the training samples' share of cases."
        ),
    ]
