"""The report of ``predict``."""

from typing import Any

import pandas as pd

from genesift.engine.names import counted
from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table
from genesift.engine.reports.sections import auc_sentence, cautions, figure_tables, input_notes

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
        rows = [[row["sample"], f"{row['score']:.3f}", row["call"] or "–"] for row in predictions.to_dict("records")]
        blocks.append(Table(["Sample", "Score", "Call"], rows))
    if (validation := summary["validation"]) and (validation["auc"] is not None or validation["called"]):
        blocks.append(Heading("Against the labels"))
        blocks += [auc_sentence("AUC", validation)] if validation["auc"] is not None else []
        blocks += figure_tables(validation)
    if (refitted := summary.get("refitted")) and refitted["auc"] is not None:
        blocks += [
            Heading("Refitted on these samples (not the locked signature)"),
            Paragraph("The same genes got a new model, with each fifth of a cohort held out in turn."),
            auc_sentence("Refitted AUC", refitted),
            *figure_tables(refitted),
        ]
    return [*blocks, *cautions(summary), *input_notes(summary)]
