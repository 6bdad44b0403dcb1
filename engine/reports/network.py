"""The report of ``network``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from genesift.engine.names import counted
from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table
from genesift.engine.reports.sections import cautions, class_names, input_notes, long_table


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def _with_interval(row: dict[str, Any], name: str) -> str:
    return "–" if row[name] is None else f"{row[name]:.3f} ({row[f'{name}_low']:.2f} to {row[f'{name}_high']:.2f})"


def network_report(summary: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    case, control = class_names(summary["study"])
    blocks: list[Block] = [
        Heading(f"The stages kept {counted(len(summary['genes']), 'gene')} for {case} against {control}"),
        *map(Paragraph, summary["stages"]["account"]),
    ]
    if "arrows.csv" in tables and len(arrows := tables["arrows.csv"]):
        rows = [
            [f"{row['cause']} → {row['effect']}", f"{row['r']:+.2f}", f"{row['granger_p']:.2g}"]
            for row in arrows.to_dict("records")
        ]
        blocks += long_table(["Arrow", "Pearson r", "Granger p"], rows, "arrows.csv")
    return [*blocks, *_comparison(summary), *cautions(summary), *input_notes(summary)]


def _comparison(summary: dict[str, Any]) -> list[Block]:
    sets, blocks = summary["comparison"], list[Block]()
    if any(row["folds"] for row in sets):
        rows = [
            [row["stage"], str(row["folds"]), _with_interval(row, "accuracy"), _with_interval(row, "auc")]
            for row in sets
        ]
        blocks += [
            Heading("A forest on each stage's genes, in held-out samples"),
            Paragraph("The stages were run again in each fold. A set is scored in the folds in which it had genes."),
            Table(["Genes of", "Folds", "Accuracy (95%)", "AUC (95%)"], rows),
        ]
    names = {"accuracy": "Accuracy", "sensitivity": "Sens.", "specificity": "Spec.", "mcc": "MCC", "auc": "AUC"}
    rows = [[row["stage"], f"{row['genes']:,}", *(_figure(row[f"search_{name}"]) for name in names)] for row in sets]
    return [
        *blocks,
        Heading("The paper's comparison (search scores, which flatter)"),
        Paragraph(
            f"Means of {counted(summary['settings']['repeats'], 'repeat')} of five-fold cross-validation, "
            "on the samples from which the genes were chosen."
        ),
        Table(["Genes of", "Genes", *names.values()], rows),
    ]
