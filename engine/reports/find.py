"""The report of ``find``: the answer first, search scores last."""

from typing import Any

import pandas as pd

from genesift.engine.names import counted
from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table
from genesift.engine.reports.sections import (
    added_value,
    auc_sentence,
    cautions,
    class_names,
    difference,
    figure_tables,
    input_notes,
    interval,
    long_table,
    number,
)


def find_report(summary: dict[str, Any], genes: pd.DataFrame) -> list[Block]:
    study, validation, panels = summary["study"], summary["validation"], summary["panels"]
    case, control = class_names(study)
    blocks: list[Block] = [
        Heading(f"A signature of {counted(len(genes), 'gene')} for {case} against {control}"),
        Paragraph(
            f"From {study['samples']:,} samples in {counted(len(study['cohorts']), 'cohort')} and "
            f"{counted(summary['shared_genes'], 'gene')}: {next(iter(panels.values()))['description']}."
        ),
        *_gene_table(genes, case),
    ]
    if validation:
        by_cohort, folds = validation["scheme"] == "cohorts", len({fold["fold"] for fold in validation["folds"]})
        held = (
            "each cohort held out in turn" if by_cohort else f"each of {folds} folds of the patients held out in turn"
        )
        blocks += [
            Heading("How well it holds in held-out samples"),
            Paragraph(f"The whole procedure, from the gene filter to the threshold, was repeated with {held}."),
            *([auc_sentence("Held-out AUC", validation)] if validation["auc"] is not None else []),
            *_ttest_panel(summary["ttest_panel"]),
            *_nulls(summary["nulls"]),
            *figure_tables(validation),
        ]
    if validation and len(panels) > 1:
        rows = [
            [name, str(len(panel["genes"])), number(panel["validation"]["auc"]), interval(panel["validation"], "auc")]
            for name, panel in panels.items()
        ]
        others = [f"The {name} panel is {panel['description']}." for name, panel in list(panels.items())[1:]]
        blocks += [
            Table(["Panel", "Genes", "Held-out AUC", "95% interval"], rows),
            *map(Paragraph, others),
        ]
    search: list[Block] = [
        Heading("Inside the search (search scores, which flatter)"),
        *map(Paragraph, summary["search"]["account"]),
    ]
    return [*blocks, *added_value(summary.get("covariates")), *cautions(summary), *search, *input_notes(summary)]


def _ttest_panel(found: dict[str, Any] | None) -> list[Block]:
    if not found:
        return []
    text = (
        f"As many genes of largest |t| had an AUC of {found['auc']:.2f} on the same folds. The signature's differs by "
        f"{difference(found)}, which is {found['verdict']}."
    )
    return [Paragraph(text)]


def _nulls(nulls: dict[str, Any]) -> list[Block]:
    leads = {"random_panels": "Random panels of the same size", "permutations": "Runs on permuted labels"}
    blocks: list[Block] = []
    for name, null in nulls.items():
        low, high = null["auc_range"]
        meaning = " Many other genes would do as well." if name == "random_panels" and null["p"] > 0.05 else ""
        text = (
            f"{leads[name]} ({null['count']:,}) had a median AUC of {null['median_auc']:.2f}, and 95% lay from "
            f"{low:.2f} to {high:.2f} (p = {null['p']:.2g}).{meaning}"
        )
        blocks.append(Paragraph(text))
    return blocks


def _gene_table(genes: pd.DataFrame, case: str) -> list[Block]:
    shown = [name for name in genes.columns[3:] if genes[name].dtype == float]
    rows = [
        [row["gene"], "higher" if row["direction"] == "up" else "lower", f"{row['log2_fold_change']:+.2f}"]
        + [number(row[name]) for name in shown]
        for row in genes.to_dict("records")
    ]
    titles = [name.replace("_", " ").capitalize() for name in shown]
    return long_table(["Gene", f"In {case}", "log2 fold change", *titles], rows, "genes.csv")
