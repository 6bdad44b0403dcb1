"""The report of ``normalize``."""

from typing import Any

from genesift.engine.names import counted, listing
from genesift.engine.reports.blocks import Block, Figure, Heading, Paragraph
from genesift.engine.reports.sections import cautions, input_notes

_CAPTION = (
    "Each array's quartiles and median, with whiskers of up to 1.5 boxes. Normalisation makes the middle panel even, "
    "so a poor array shows on the right, as a long box or one away from 0. The numbers are in boxplots.csv."
)


def normalize_report(summary: dict[str, Any], box_plots: str) -> list[Block]:
    samples, polished = summary["samples"], "median polish" in summary["steps"]
    return [
        Heading(f"Normalised {summary['maker']} arrays"),
        Paragraph(
            f"expression.csv holds log2 values of {counted(summary['features'], 'probe set' if polished else 'probe')} "
            f"on {counted(len(samples), 'array')}.",
            "headline",
        ),
        Paragraph(f"Steps: {', '.join(summary['steps'])}. The box plots are in report.html and boxplots.svg."),
        Figure(box_plots, _CAPTION),
        *cautions(summary),
        *input_notes(summary),
        Heading("Next"),
        Paragraph(
            f"Put a samples.csv beside expression.csv, with the columns sample ({listing(samples, 2)}, as in "
            "arrays.csv) and label. Then run: genesift find FOLDER --case LABEL. Add --platform FILE to turn the "
            "probes into genes."
        ),
    ]
