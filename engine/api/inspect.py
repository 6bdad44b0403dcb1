"""``inspect``: what a file holds, and how to use it."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd

from genesift.engine.api.command import command
from genesift.engine.api.options import InspectOptions
from genesift.engine.data.censoring import event_column, looks_censored
from genesift.engine.data.covariates import as_values
from genesift.engine.data.outcome import label_key
from genesift.engine.data.sheets import FOUND_PATTERN, ID_COLUMNS, evident_patients, patient_column
from genesift.engine.errors import InputError
from genesift.engine.io.files import as_paths
from genesift.engine.io.formats.expression_table import NoTableError
from genesift.engine.io.formats.readers import read_platform, read_sheet
from genesift.engine.io.leakage import hidden_pairs
from genesift.engine.io.matching import match
from genesift.engine.io.probes import id_kind
from genesift.engine.io.sources import Source, find_sources, read_source
from genesift.engine.io.transcripts import summed_to_genes
from genesift.engine.io.value_scale import implied_scale, judge_scale
from genesift.engine.names import is_missing, listing, quoted
from genesift.engine.reporting.inspect import Inspection, find_command, platform_inspection, table_notes

MAX_LABELS = 10
"""A column with more different values is no label."""
_LABEL_WORDS = re.compile(r"label|class|group|disease|diagnos|status|state|condition|tissue|pheno", re.IGNORECASE)
_CONTROL_WORDS = re.compile(
    r"(?<!ab)(?<!un)(normal|control|healthy)|benign|adjacent|untreated"
    r"|\bnon(?![ _-]?(small|hodgkin|alcoholic))|^(0|no|false|wt)$",
    re.IGNORECASE,
)


@command(InspectOptions)
def inspect(options: InspectOptions) -> Inspection:
    """Describe an expression file, a cohort's folder or a GEO platform."""
    file, sheets = Path(options.path), as_paths(options.samples)
    source, *others = find_sources([file], sheets)
    if others or source.study_file:
        cohorts = listing(str(each.expression) for each in (source, *others))
        raise InputError(f"{file} lists the cohorts {cohorts}. Inspect one at a time.")
    try:
        tables = read_source(source.location.name, source, None)
    except NoTableError as refusal:
        return _without_values(source, refusal)
    matched = match(summed_to_genes(tables))
    scale = judge_scale(matched.values, implied_scale(tables.scale, tables.expression.axes), tables.expression_source)
    features = tables.expression.index if matched.transposed else tables.expression.columns
    kind, labels = id_kind(features), _label_columns(matched.sheet)
    survival = _survival_options(matched.sheet)
    classes = [(name, counts) for name, counts in labels.items() if name not in (one["--event"] for one in survival)]
    guess = _class_options(matched.sheet, matched.samples, *classes[0]) if classes else next(iter(survival), {})
    return Inspection(
        file,
        tables.format,
        (len(matched.samples), len(features)),
        scale,
        f"{kind}, such as {quoted(features[0])}",
        labels,
        table_notes(tables, matched, kind, bool(classes), scale, survival),
        find_command(file, sheets, tables, guess, scale),
    )


def _patient_column(sheet: pd.DataFrame) -> str | None:
    """None also if there are rivals. That is for ``find`` to raise, and should not hide the rest."""
    try:
        return patient_column(sheet, None, "")
    except InputError:
        return None


def _label_columns(sheet: pd.DataFrame) -> dict[str, dict[str, int]]:
    found, patient = {}, _patient_column(sheet)
    for name, cells in sheet.items():
        spelt = {label_key(cell): cell for cell in cells if not is_missing(cell)}
        counts = Counter(spelt[label_key(cell)] for cell in cells if not is_missing(cell)).most_common()
        if 2 <= len(counts) <= MAX_LABELS and counts[1][1] > 1 and name != patient:
            found[str(name)] = dict(counts)

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        controls = sum(count for label, count in found[name].items() if _CONTROL_WORDS.search(label))
        contrast = 0.1 < controls / sum(found[name].values()) < 0.9
        return name.lower() != "label", not contrast, not _LABEL_WORDS.search(name), len(found[name])

    return {name: found[name] for name in sorted(found, key=rank)}


def _survival_options(sheet: pd.DataFrame) -> list[dict[str, str]]:
    """For each column that looks like a censored time, and has a column of events."""
    known, found = sheet.astype(object).mask(sheet.map(is_missing).astype(bool)), []
    for name, cells in known.items():
        with suppress(InputError):
            if looks_censored(str(name), as_values(cells, ""), known) and (event := event_column(str(name), known)):
                found.append({"--time": str(name), "--event": event})
    return found


def _class_options(sheet: pd.DataFrame, samples: list[str], column: str, counts: dict[str, int]) -> dict[str, str]:
    control = next(filter(_CONTROL_WORDS.search, counts), list(counts)[1])
    case = next(label for label in counts if label != control)
    options = {"--label": column, "--case": case, "--control": control}
    patient = _patient_column(sheet)
    known = [
        (name, label_key(label))
        for name, label in zip(sheet[patient] if patient else samples, sheet[column], strict=True)
        if not is_missing(name) and label_key(label) in (label_key(case), label_key(control))
    ]
    if hidden_pairs(evident_patients([name for name, _ in known]), [label for _, label in known]):
        options["--patient-pattern"] = FOUND_PATTERN
    return options


def _without_values(source: Source, refusal: NoTableError) -> Inspection:
    if refusal.serves_as == "platform":
        return platform_inspection(source.expression, read_platform(source.expression))
    if refusal.serves_as != "samples":
        raise refusal
    labels = _label_columns(read_sheet(source.expression, ID_COLUMNS))
    return Inspection(source.expression, "GEO series without values", labels=labels, notes=(str(refusal),))
