"""Parts that several reports share."""

from typing import Any

from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table

MAX_ROWS = 60
"""A report's tables stop here. The CSV files have the rest."""

_CALL_FIGURES = {
    "sensitivity": "Sensitivity (cases found)",
    "specificity": "Specificity (controls cleared)",
    "ppv": "PPV (case calls right)",
    "npv": "NPV (control calls right)",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f_score": "F-score",
    "mcc": "MCC",
}


def class_names(study: dict[str, Any]) -> tuple[str, str]:
    return " or ".join(study["case"]), " or ".join(study["control"])


def gene_names(genes: list[str], most: int) -> str:
    return ", ".join(genes[:most]) + (f" and {len(genes) - most:,} more" if len(genes) > most else "")


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def interval(record: dict[str, Any], name: str) -> str:
    ends = record[f"{name}_interval"]
    return "–" if ends is None else f"{ends[0]:.2f} to {ends[1]:.2f}"


def auc_sentence(lead: str, validation: dict[str, Any]) -> Paragraph:
    text = f"{lead}: {validation['auc']:.2f} (95% interval {interval(validation, 'auc')}). 0.5 is chance, 1 is perfect."
    return Paragraph(text, "headline")


def long_table(columns: list[str], rows: list[list[str]], file: str) -> list[Block]:
    rest = [Paragraph(f"{len(rows) - MAX_ROWS:,} more are in {file}.")] if len(rows) > MAX_ROWS else []
    return [Table(columns, rows[:MAX_ROWS]), *rest]


def calls_sentence(lead: str, validation: dict[str, Any]) -> list[Block]:
    shares = [
        f"{name} {validation[name]:.2f} ({interval(validation, name)})"
        for name in ("sensitivity", "specificity")
        if validation[name] is not None
    ]
    return [Paragraph(f"{lead}: {', '.join(shares)}.")] if shares else []


def cohort_aucs(validation: dict[str, Any]) -> list[Block]:
    blocks: list[Block] = []
    if len(validation["cohorts"]) > 1:
        rows = [
            [
                entry["cohort"],
                number(entry["auc"]),
                interval(entry, "auc"),
                f"{entry['samples']:,}",
                f"{entry['cases']:,}",
            ]
            for entry in validation["cohorts"]
        ]
        blocks += long_table(["Cohort", "AUC", "95% interval", "Samples", "Cases"], rows, "summary.json")
    return blocks


def call_figures(validation: dict[str, Any]) -> list[Block]:
    blocks: list[Block] = []
    if validation["called"]:
        rows = [
            [
                title,
                number(validation[name]),
                interval(validation, name),
                number(validation["larger_class_guess"][name]),
            ]
            for name, title in _CALL_FIGURES.items()
        ]
        blocks.append(Table([f"Calls on {validation['called']:,} samples", "Value", "95% interval", "Guess"], rows))
        blocks.append(Paragraph("Guess is what always calling the larger class would score."))
    return blocks


def predictive_values(found: dict[str, Any] | None, basis: str) -> list[Block]:
    if not found or (found["ppv"] is None and found["npv"] is None):
        return []
    ppv, npv = (
        "undefined"
        if found[name] is None
        else "{:.3f} (95% interval {:.3f} to {:.3f})".format(found[name], *found[f"{name}_interval"])
        for name in ("ppv", "npv")
    )
    share = f"{100 * found['prevalence']:.4g}%"
    text = f"Where {share} of those tested are cases, {basis} give a PPV of {ppv} and an NPV of {npv}."
    return [Paragraph(text, "headline")]


def difference(found: dict[str, Any]) -> str:
    low, high = found["difference_interval"]
    return f"{found['difference']:+z.2f} (95% interval {low:+z.2f} to {high:+z.2f})"


def added_value(found: dict[str, Any] | None) -> list[Block]:
    if not found:
        return []
    names = ", ".join(found["names"])
    verdict = f"adds to {names}" if found["verdict"] == "better" else f"shows no added value over {names}"
    titles = {"auc_covariates": "Covariates alone", "auc_signature": "Signature alone", "auc_together": "Both"}
    rows = [[title, number(found[name]), interval(found, name)] for name, title in titles.items()]
    return [
        Heading("Beside the clinical covariates"),
        Paragraph(f"The signature {verdict}: with it, the held-out AUC changes by {difference(found)}.", "headline"),
        Table([f"On {found['samples']:,} samples", "AUC", "95% interval"], rows),
    ]


def cautions(summary: dict[str, Any]) -> list[Block]:
    return [Paragraph(f"Caution: {text}", "caution") for text in summary["cautions"]]


def input_notes(summary: dict[str, Any]) -> list[Block]:
    return [Heading("About the input"), *map(Paragraph, summary["notes"])] if summary["notes"] else []
