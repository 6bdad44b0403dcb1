"""The report of ``de``."""

from typing import Any

import pandas as pd

from genesift.engine.names import counted
from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table
from genesift.engine.reports.sections import cautions, class_names, input_notes, long_table

GENES_SHOWN = 20


def de_report(summary: dict[str, Any], genes: pd.DataFrame) -> list[Block]:
    case, control = class_names(summary["study"])
    counts = [
        [entry["cohort"], *(f"{entry[name]:,}" for name in ("tested", "up", "down", "q_under_005"))]
        for entry in summary["tests"]
    ]
    strongest = [
        [row["gene"], f"{row['log2_fold_change']:+.2f}", f"{row['z']:+.1f}", str(row["up"]), str(row["down"])]
        for row in genes[genes["consistent"]][:GENES_SHOWN].to_dict("records")
    ]
    return [
        Heading(f"Genes that differ in {case} against {control}"),
        *long_table(["Cohort", "Tested", "Higher, p < 0.05", "Lower, p < 0.05", "q < 0.05"], counts, "summary.json"),
        Paragraph(
            f"{len(summary['genes']):,} of {counted(len(genes), 'gene')} differ the same way in at least "
            f"{counted(summary['cohorts_needed'], 'cohort')} and the other way in none. "
            f"Chance would give {summary['expected_by_chance']:,.1f}.",
            "headline",
        ),
        *(
            [Table(["Strongest", "log2 fold change", "z", "Cohorts higher", "Cohorts lower"], strongest)]
            if strongest
            else []
        ),
        *cautions(summary),
        *input_notes(summary),
    ]
