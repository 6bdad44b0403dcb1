"""The report of ``explore``."""

import shlex
from typing import Any

import pandas as pd

from genesift.engine.exploration.factors import COHORT
from genesift.engine.exploration.split import SETS, VALIDATION
from genesift.engine.exploration.variation import CV, EQUAL
from genesift.engine.genes.differential import ALPHA
from genesift.engine.names import counted, listing
from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table
from genesift.engine.reports.sections import cautions, input_notes, long_table

COMPONENTS_SHOWN = 5
OUTLIERS_NAMED = 5
"""A branch of at most this many samples, and at most a tenth of all, is named."""

_BETWEEN = "What differs only between cohorts cannot be told from their other differences, such as the platform."


def explore_report(summary: dict[str, Any], tables: dict[str, pd.DataFrame]) -> list[Block]:
    return [
        Heading("The main patterns"),
        _filter_sentence(summary),
        *_components(summary["components"][:COMPONENTS_SHOWN], tables["associations.csv"]),
        Heading("Clusters of samples"),
        *_branches(tables["sample_order.csv"]),
        *(_split(summary, tables["scores.csv"]["label"], tables["split.csv"]["set"]) if summary["split"] else []),
        *([Heading("Before you go on"), *cautions(summary)] if summary["cautions"] else []),
        *input_notes(summary),
    ]


def _filter_sentence(summary: dict[str, Any]) -> Paragraph:
    measure, ranked = summary["filter"]["measure"], summary["filter"]["ranked"]
    genes = f"all {counted(ranked, 'usable gene')}"
    if measure != EQUAL and len(summary["genes"]) < ranked:
        by = "coefficient of variation" if measure == CV else "standard deviation"
        genes = f"the {len(summary['genes']):,} of {ranked:,} genes with the largest {by}"
    units = ", as z-scores within each cohort" if summary["settings"]["within_cohorts"] else ""
    return Paragraph(f"{summary['study']['samples']:,} samples were compared on {genes}{units}.")


def _components(components: list[dict[str, Any]], tests: pd.DataFrame) -> list[Block]:
    names, first = [entry["component"] for entry in components], components[0]
    lead = f"The strongest pattern, PC1, holds {first['share']:.0%} of the variance."
    variance = ["Share of the variance", *(f"{entry['share']:.0%}" for entry in components)]
    if tests.empty:
        return [Paragraph(lead, "headline"), Table(["", *names], [variance])]
    between = ~tests["within_cohorts"] & (tests["role"] != COHORT)
    tests, rows = tests.assign(factor=tests["factor"].mask(between, tests["factor"] + " (between cohorts)")), []
    for (factor, _), own in tests.groupby(["factor", "role"], sort=False):
        cells = dict(zip(own["component"], map(_share, own["adjusted_r2"], own["q"]), strict=True))
        rows.append([f"Explained by {factor}", *(cells.get(name, "–") for name in names)])
    linked = tests[(tests["component"] == "PC1") & (tests["q"] < ALPHA)].sort_values("adjusted_r2")
    verdict = "Nothing that is known about the samples clearly explains it."
    if len(linked):
        best = linked.iloc[-1]
        verdict = f"It goes most closely with {best['factor']}, which explains {best['adjusted_r2']:.0%} of it."
    return [
        Paragraph(f"{lead} {verdict}", "headline"),
        *long_table(["", *names], [variance, *rows], "associations.csv"),
        Paragraph(
            "Each principal component (PC) is a pattern in which samples differ. A star marks a link beyond chance "
            f"(q < {ALPHA})."
        ),
        *([Paragraph(_BETWEEN)] if between.any() else []),
    ]


def _share(explained: float, q: float) -> str:
    return f"{'* ' if q < ALPHA else ''}{max(explained, 0):.0%}"


def _branches(leaves: pd.DataFrame) -> list[Block]:
    first, second = (part["sample"] for _, part in leaves.groupby("branch"))
    small, large = sorted((first, second), key=len)
    if len(small) <= min(OUTLIERS_NAMED, len(leaves) / 10):
        text = f"The tree first parts {listing(small)} from the other {len(large):,} samples. Check for outliers there."
        return [Paragraph(text)]
    branches = {f"Branch {k}": leaves["branch"] == k for k in (1, 2)}
    return [
        Paragraph(f"The tree's two main branches hold {len(first):,} and {len(second):,} samples."),
        *(_by_label(leaves["label"], branches, "sample_order.csv") if leaves["label"].nunique() > 1 else []),
    ]


def _by_label(labels: pd.Series, groups: dict[str, pd.Series], file: str) -> list[Block]:
    counts = pd.DataFrame(groups).groupby(labels.fillna("(no label)")).sum()
    rows = [[str(label), *(f"{count:,}" for count in row)] for label, row in counts.iterrows()]
    return long_table(["Label", *groups], rows, file)


def _split(summary: dict[str, Any], labels: pd.Series, sets: pd.Series) -> list[Block]:
    settings = summary["settings"]
    strata = ", ".join(["cohort", "label", *settings["strata"]])
    blocks: list[Block] = [
        Heading("Training and validation sets"),
        Paragraph(f"One patient in {settings['every']} is set aside for validation, evenly by {strata}."),
        *_by_label(labels, {name.capitalize(): sets == name for name in SETS}, "split.csv"),
    ]
    if summary["split"][VALIDATION] and labels.nunique() > 1:
        blocks += [
            Paragraph("To learn from one set and test on the other, run these in the folder of the results:"),
            Paragraph(f"genesift find training {_class_options(summary['study'], labels.nunique())} --out signature"),
            Paragraph("genesift predict signature validation --out validated"),
        ]
    return blocks


def _class_options(study: dict[str, Any], labels: int) -> str:
    if not study["case"]:
        return "--case LABEL" + (" --control LABEL" if labels > 2 else "")
    return shlex.join(word for name in ("case", "control") for label in study[name] for word in (f"--{name}", label))
