"""The report of ``predict``."""

from typing import Any

import pandas as pd

from genesift.engine.names import counted
from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table
from genesift.engine.reports.sections import (
    added_value,
    auc_sentence,
    cautions,
    figure_tables,
    input_notes,
    predictive_values,
)

MAX_SAMPLES_SHOWN = 30


def predict_report(summary: dict[str, Any], predictions: pd.DataFrame) -> list[Block]:
    calls = predictions["call"].value_counts().sort_index()
    tally = ", ".join(f"{count:,} {f'called {call}' if call else 'without a call'}" for call, count in calls.items())
    blocks: list[Block] = [
        Heading(f"{counted(len(predictions), 'sample')} scored on {counted(len(summary['genes']), 'gene')}"),
        Paragraph(
            f"{tally}. A score above {predictions['threshold'].iloc[0]:.3f} is on the side of "
            f"{summary['study']['case'][0]}. Scaling: {summary['settings']['scaling']}."
        ),
    ]
    if len(predictions) <= MAX_SAMPLES_SHOWN:
        blocks += _sample_table(predictions)
    blocks += predictive_values(summary.get("expected"), "the signature's held-out calls")
    if (validation := summary["validation"]) and (validation["auc"] is not None or validation["called"]):
        blocks.append(Heading("Against the labels"))
        blocks += [auc_sentence("AUC", validation)] if validation["auc"] is not None else []
        if len(validation["cohorts"]) == 1 and (p := validation["cohorts"][0]["rank_sum_p"]) is not None:
            blocks.append(Paragraph(f"Rank-sum test of the scores, taking samples to be independent: p = {p:.2g}."))
        blocks += figure_tables(validation)
    blocks += added_value(summary.get("covariates"))
    if (refitted := summary.get("refitted")) and refitted["auc"] is not None:
        blocks += [
            Heading("Refitted on these samples (not the locked signature)"),
            Paragraph("The same genes got a new model, cross-validated within each cohort."),
            auc_sentence("Refitted AUC", refitted),
            *figure_tables(refitted),
        ]
    return [*blocks, *cautions(summary), *input_notes(summary)]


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
