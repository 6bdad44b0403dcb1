"""A split's section of the report, and its folders, which read back to the same values, scale and sample sheet."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from genesift.engine.data.sheets import UNRELATED, WHOLE_ID, patient_column
from genesift.engine.data.study import COUNTS, LOG, Cohort, Study, ValueScale
from genesift.engine.data.systematic_split import SETS
from genesift.engine.io.probes import OTHER_FEATURES
from genesift.engine.io.sources import STUDY_FILE
from genesift.engine.io.value_scale import take_logs, undo_logs
from genesift.engine.names import column_key, folded, guarded, quoted
from genesift.engine.options.declaration import declared
from genesift.engine.options.groups import SheetOptions
from genesift.engine.records import unrecorded
from genesift.engine.reporting.folder import Content, as_csv
from genesift.engine.reporting.page import Block, Heading, Paragraph
from genesift.engine.reporting.repeat import option_words
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.sections import long_table
from genesift.engine.reporting.wording import in_words
from genesift.kernels.arrays import Bools, Floats

_LONGEST_NAME = 60
"""In characters, each of up to 4 bytes. File systems allow 255 bytes."""
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)|expression\.", re.IGNORECASE)
"""Windows' device names, and what the reader would take for a table."""
_BLOCK_VALUES = 1 << 23
_ROUNDING = 1e-13
"""The share of a sum that may be rounding error."""


@dataclass(frozen=True)
class SplitFolders:
    """The number of samples in each set, and each cohort's subfolder there."""

    training: int
    validation: int
    folders: dict[str, str]
    outcome: list[str] = unrecorded()
    """The options by which ``find`` reads an outcome other than cases and controls from them."""


def split_folders(study: Study, sets: pd.Series, outcome: list[str]) -> SplitFolders:
    """``sets`` names each sample's set."""
    training, validation = (int((sets == name).sum()) for name in SETS)
    return SplitFolders(training, validation, _folder_names(study), outcome)


def split_section(split: SplitFolders, run: Run, tables: dict[str, pd.DataFrame]) -> list[Block]:
    labels, sets = tables["scores.csv"]["label"], tables["split.csv"]["set"]
    strata = in_words(["cohort", "label", *run.settings["strata"]])
    blocks: list[Block] = [
        Heading("Training and validation sets"),
        Paragraph(f"One patient in {run.settings['every']} is set aside for validation, stratified by {strata}."),
        *count_by_label(labels, {name.capitalize(): sets == name for name in SETS}, "split.csv"),
    ]
    if split.validation and (split.outcome or labels.nunique() > 1):
        outcome = shlex.join(split.outcome) or _class_options(run, labels.nunique())
        blocks += [
            Paragraph("To train on one set and validate on the other, run these in the results folder:"),
            Paragraph(f"genesift find training {outcome} --out signature", "command"),
            Paragraph("genesift predict signature validation --out validated", "command"),
        ]
    return blocks


def count_by_label(labels: pd.Series, groups: dict[str, pd.Series], file: str) -> list[Block]:
    counts = pd.DataFrame(groups).groupby(labels.fillna("(no label)")).sum()
    rows = [[str(label), *(f"{count:,}" for count in row)] for label, row in counts.iterrows()]
    return long_table(["Label", *groups], rows, file)


def _class_options(run: Run, labels: int) -> str:
    if not run.study.case:
        return "--case LABEL" + (" --control LABEL" if labels > 2 else "")
    case, control = (declared(SheetOptions)[name] for name in ("case", "control"))
    return shlex.join([*option_words(case, run.study.case), *option_words(control, run.study.control)])


def renaming_notes(study: Study) -> list[str]:
    columns = {old: new for cohort in study.cohorts for old, new in _renamed_covariates(cohort).items()}
    return [
        f"In the split's folders, the {kind} {quoted(old)} is called {quoted(new)}."
        for kind, names in (("cohort", _folder_names(study)), ("column", columns))
        for old, new in names.items()
        if new != old
    ]


def set_files(study: Study, name: str, members: Bools) -> dict[str, Content]:
    """The folder of one set: two files for each cohort, and a study.toml if they do not tell how to read them."""
    files, folders = dict[str, Content](), _folder_names(study)
    parts = {cohort: rows for cohort, rows in zip(study.cohorts, study.by_cohort(members), strict=True) if rows.any()}
    for cohort, rows in parts.items():
        folder = f"{name}/{folders[cohort.name]}"
        files[f"{folder}/expression.csv"] = partial(_write_cohort, cohort, rows)
        files[f"{folder}/samples.csv"] = as_csv(_sheet(cohort)[rows])
    if any(cohort.patients_stated or cohort.scale != ValueScale() for cohort in parts):
        files[f"{name}/{STUDY_FILE}"] = "\n".join(_entry(folders[cohort.name], cohort) for cohort in parts)
    return files


def write_expression(header: Iterable[str], blocks: Iterable[tuple[Iterable[str], Floats]], path: Path) -> None:
    """A row for each gene. A block has some genes, and their values as samples × genes.

    Arrow writes the shortest digits that give the same number back, several times as fast as pandas.
    """
    names = list(map(guarded, header))
    with path.open("wb") as file:
        for k, (genes, values) in enumerate(blocks):
            samples = [pa.array(row, mask=np.isnan(row)) for row in values]
            table = pa.table([pa.array(list(map(guarded, genes))), *samples], names=names)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=k == 0))


def _folder_names(study: Study) -> dict[str, str]:
    """Each cohort's folder: its own name where that is safe, and never another's in any letter case."""
    safe = {cohort.name: _safe(cohort.name) for cohort in study.cohorts}
    folders: dict[str, str] = {}
    for name in sorted(safe, key=lambda name: safe[name] != name):
        taken = set(map(folded, folders.values()))
        choices = (safe[name] + (f"_{k}" if k > 1 else "") for k in count(1))
        folders[name] = next(choice for choice in choices if folded(choice) not in taken)
    return folders


def _renamed_covariates(cohort: Cohort) -> dict[str, str]:
    """New names for the covariates that the reader would take for the sheet's ids, labels or patients."""
    renamed: dict[str, str] = {}
    for name in cohort.covariates.columns:
        if column_key(name) in ("sample", "label") or patient_column(cohort.covariates[[name]], None, cohort.source):
            choices = ("original_" * k + name for k in count(1))
            renamed[name] = next(choice for choice in choices if choice not in cohort.covariates.columns)
    return renamed


def _entry(path: str, cohort: Cohort) -> str:
    options = {"path": path, "scale": cohort.scale.kind}
    if cohort.patients_stated:
        options |= {"patient_pattern": WHOLE_ID} if _needs_patients(cohort) else {"patient": UNRELATED}
    lines = [f"{key} = '{value}'\n" for key, value in options.items()]
    if genes := cohort.scale.reference_genes:
        lines.append(f"reference_genes = {json.dumps(genes, ensure_ascii=False)}\n")
    return "[[cohorts]]\n" + "".join(lines)


def _needs_patients(cohort: Cohort) -> bool:
    """A row that starts with # and holds nothing else would be read as a comment."""
    samples = cohort.samples
    return bool((samples["patient"] != samples["sample"]).any() or samples["sample"].str.startswith("#").any())


def _safe(name: str) -> str:
    safe = re.sub(r"^[ .-]|[^\w .+()-]|[ .]$", "_", name[:_LONGEST_NAME])
    return f"_{safe}" if not safe or _RESERVED.match(safe) else safe


def _sheet(cohort: Cohort) -> pd.DataFrame:
    """Covariates go as text, which keeps every digit."""
    covariates = cohort.covariates.rename(columns=_renamed_covariates(cohort)).astype(object)
    own = cohort.samples[["sample", "label", "patient"] if _needs_patients(cohort) else ["sample", "label"]]
    return own.join(covariates.map(str, na_action="ignore"))


def _write_cohort(cohort: Cohort, rows: Bools, path: Path) -> None:
    write_expression(["gene", *cohort.samples["sample"][rows]], _stored_blocks(cohort, rows), path)


def _stored_blocks(cohort: Cohort, rows: Bools) -> Iterator[tuple[list[str], Floats]]:
    """Genes and their values as stored. Counts end with the reads of dropped features, to keep each sample's sum."""
    step, kind = max(1, _BLOCK_VALUES // int(rows.sum())), cohort.scale.kind
    totals = np.zeros(rows.sum()) if cohort.totals is None else cohort.totals[rows]
    others = totals.copy()
    for start in range(0, len(cohort.genes), step):
        values = cohort.values[rows, start : start + step]
        if kind != LOG:
            values = _as_stored(values, kind, totals)
            others -= np.nansum(values, axis=1)
        yield list(cohort.genes[start : start + step]), values
    if kind == COUNTS and not cohort.scale.reference_genes and (others > _ROUNDING * totals).any():
        yield [OTHER_FEATURES], np.maximum(others, 0)[:, None]


def _as_stored(logs: Floats, kind: str, totals: Floats) -> Floats:
    """Undoing a logarithm leaves noise in the last digits. A short number is taken if it has the same logarithm."""
    values = undo_logs(logs, kind, totals)
    trial = values.round(6)
    take_logs(trial, kind, totals)
    return np.where(trial == logs, values.round(6), values)
