"""Builds a study from tables, wherever they came from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import counted, folded, is_missing, listing, match_ids, quoted
from genesift.engine.studies.labels import Labels, choose_classes
from genesift.engine.studies.matching import Tables, find_column, match
from genesift.engine.studies.patients import UNRELATED, patient_column, patient_ids
from genesift.engine.studies.study import NO_CLASS, Cohort, Study


class Columns(NamedTuple):
    """The user's choice of the sample sheet's columns. See ``read_study``."""

    label: str | None
    cohort: str | None
    patient: str | None
    patient_pattern: str | None


def make_study(
    cohorts: Mapping[str, tuple[pd.DataFrame, pd.DataFrame | None]],
    *,
    case: Labels = None,
    control: Labels = None,
    label: str | None = None,
    cohort: str | None = None,
    patient: str | None = None,
    patient_pattern: str | None = None,
) -> Study:
    """A study from DataFrames, which are not changed. The options are ``read_study``'s.

    Args:
        cohorts: For each cohort's name, its expression (samples × genes, indexed by sample id) and its sample
            sheet (with the ids as its index or in a column ``sample``), or None for the sheet.
    """
    if not cohorts:
        raise InputError("No data was given. Pass at least one cohort.")
    tables = [_as_tables(str(name), *frames) for name, frames in cohorts.items()]
    return assemble(tables, Columns(label, cohort, patient, patient_pattern), case, control)


def assemble(tables: Sequence[Tables], columns: Columns, case: Labels, control: Labels) -> Study:
    sheets = [(source.sheet, source.sheet_source) for source in tables if source.sheet is not None]
    asked = columns.patient
    if asked and folded(asked) != UNRELATED and not any(find_column(sheet, asked, at) for sheet, at in sheets):
        raise _no_column(tables[0], asked, "--patient")
    parts = [_study_of(source, columns, labelled=case is not None) for source in sorted(tables, key=lambda t: t.name)]
    cohorts = [
        replace(cohort, name=f"{source}/{cohort.name}") if columns.cohort and len(tables) > 1 else cohort
        for source, part in zip(sorted(source.name for source in tables), parts, strict=True)
        for cohort in part.cohorts
    ]
    study = Study(
        _spell_genes_alike(cohorts),
        notes=tuple(note for part in parts for note in part.notes),
        cautions=tuple(caution for part in parts for caution in part.cautions),
        settings=tuple(columns._asdict().items()),
    )
    return choose_classes(study, case, control, sheets[0][1] if len(sheets) == 1 else "The sample sheets")


def _as_tables(name: str, expression: pd.DataFrame, sheet: pd.DataFrame | None) -> Tables:
    source = f"the expression of {quoted(name)}"
    try:
        values = expression.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} holds something that is not a number ({error}). Remove such columns.") from None
    index, genes = ([str(name).strip() for name in axis] for axis in expression.axes)
    if sheet is not None:
        sheet = pd.DataFrame(sheet).rename(columns=str)
        if not find_column(sheet, "sample", name):
            sheet = sheet.reset_index(names="sample")
        sheet = sheet.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    return Tables(name, pd.DataFrame(values, index, genes, copy=False), sheet, source, f"the sheet of {quoted(name)}")


def _no_column(tables: Tables, name: str, option: str) -> InputError:
    if tables.sheet is None:
        return InputError(
            f"{tables.expression_source} has no sample sheet, so no column {quoted(name)}. "
            "Put a samples.csv in the cohort's folder, or give an expression file its sheet with --samples."
        )
    return InputError(
        f"{tables.sheet_source} has no column {quoted(name)}. Its columns are {listing(tables.sheet.columns, 12)}. "
        f"Name the right one with {option}."
    )


def _study_of(tables: Tables, columns: Columns, labelled: bool) -> Study:
    """One source's cohorts, before their labels have a meaning."""
    samples, genes, values, sheet, notes = match(tables)
    label = find_column(sheet, columns.label or "label", tables.sheet_source)
    if label is None and (labelled or columns.label):
        raise _no_column(tables, columns.label or "label", "--label")
    labels = ["" if is_missing(cell) else cell for cell in sheet[label]] if label else ""

    patient = patient_column(sheet, columns.patient, tables.sheet_source)
    patients = patient_ids(samples, list(sheet[patient]) if patient else None, columns.patient_pattern, tables.name)
    if len(set(patients)) < len(samples):
        people = counted(len(set(patients)), "patient")
        notes.append(f"{tables.name}: {len(samples):,} samples come from {people}, whom no split divides.")

    used = [label, patient]
    covariates = {name: _as_covariate(cells) for name, cells in sheet.items() if name not in used}
    whole = Cohort(
        tables.name,
        tables.expression_source,
        genes,
        values,
        pd.DataFrame({"sample": samples, "label": labels, "y": NO_CLASS, "patient": patients}),
        pd.DataFrame(covariates, index=sheet.index),
    )
    study = Study((whole,), notes=tuple(notes))
    return _split(study, tables, sheet, columns.cohort) if columns.cohort else study


def _as_covariate(cells: "pd.Series[str]") -> pd.Series:
    """Numbers if every cell is one, and otherwise text. A leading zero marks a code."""
    text = cells.astype(object).mask(cells.map(is_missing).astype(bool))
    numbers = pd.to_numeric(text, errors="coerce")
    coded = any(cell[:1] == "0" and cell[1:2].isdigit() for cell in cells)
    return numbers if numbers.count() == text.count() and not coded else text


def _split(study: Study, tables: Tables, sheet: pd.DataFrame, name: str) -> Study:
    column, whole = find_column(sheet, name, tables.sheet_source), study.cohorts[0]
    if column is None:
        raise _no_column(tables, name, "--cohort")
    if blank := [sample for sample, cell in zip(whole.samples["sample"], sheet[column], strict=True) if not cell]:
        raise InputError(f"{tables.sheet_source}: column {quoted(column)} is empty for {listing(blank)}. Fill it in.")
    keys = np.array([folded(cell) for cell in sheet[column]], dtype=object)
    names = {folded(cell): cell for cell in sorted(sheet[column], reverse=True)}
    cohorts = [replace(whole.take(keys == key), name=name) for key, name in sorted(names.items())]
    places = Counter(patient for cohort in cohorts for patient in set(cohort.samples["patient"]))
    if shared := sorted(patient for patient, count in places.items() if count > 1):
        raise InputError(
            f"{tables.sheet_source}: the patients {listing(shared)} are in more than one of the cohorts that "
            f"--cohort {quoted(column)} makes, so holding a cohort out would not hold them out. If they are "
            "different people, give them different ids; if not, keep each patient's samples from one cohort."
        )
    return study.with_cohorts(cohorts)


def _spell_genes_alike(cohorts: list[Cohort]) -> tuple[Cohort, ...]:
    """C1ORF43 in one cohort is C1orf43 in another. Each gene takes its spelling from the first that has it."""
    known = list(cohorts[0].genes)
    alike = [cohorts[0]]
    for cohort in cohorts[1:]:
        own = list(cohort.genes)
        places = match_ids(own, known)
        spelt = [known[k] if k >= 0 else name for name, k in zip(own, places, strict=True)]
        known += [name for name, k in zip(own, places, strict=True) if k < 0]
        if spelt != own:
            cohort = replace(cohort, genes=pd.Index(spelt, name="gene")).with_genes(
                pd.Index(sorted(spelt), name="gene")
            )
        alike.append(cohort)
    return tuple(alike)
