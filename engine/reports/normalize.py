"""The report of ``normalize``."""

from typing import Any

import pandas as pd

from genesift.engine.names import counted, listing
from genesift.engine.plots.arrays import box_plots
from genesift.engine.reports.blocks import Block, Heading, Paragraph
from genesift.engine.reports.sections import cautions, input_notes


def normalize_report(summary: dict[str, Any], boxes: pd.DataFrame) -> list[Block]:
    samples, polished = summary["samples"], "median polish" in summary["steps"]
    return [
        Heading(f"Normalised {summary['maker']} arrays"),
        Paragraph(
            f"expression.csv holds log2 values of {counted(summary['features'], 'probe set' if polished else 'probe')} "
            f"on {counted(len(samples), 'array')}.",
            "headline",
        ),
        Paragraph(f"Steps: {', '.join(summary['steps'])}. The box plots are in report.html."),
        *cautions(summary),
        box_plots(boxes),
        *input_notes(summary),
        Heading("Next"),
        Paragraph(
            f"Put a samples.csv beside expression.csv, with the columns sample ({listing(samples, 2)}, as in "
            "arrays.csv) and label. Then run: genesift find FOLDER --case LABEL. Add --platform FILE to turn the "
            "probes into genes."
        ),
    ]


def normalize_methods(summary: dict[str, Any]) -> list[str]:
    channel, polished = summary["settings"]["channel"], "median polish" in summary["steps"]
    return [
        f"Raw intensities of {counted(len(summary['samples']), summary['maker'] + ' array')}"
        f"{f' ({channel} channel)' if channel else ''} were corrected for background with RMA's model of normal noise "
        "and exponential signal, quantile normalised, and put on a log2 scale.",
        *["The probes of each probe set were summarised by median polish."] * polished,
        f"That gave {counted(summary['features'], 'probe set' if polished else 'probe')}.",
    ]
