"""Builds a study from tables, wherever they came from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np
import pandas as pd

from genesift.engine.data.labels import choose_classes, spellings, with_classes
from genesift.engine.data.outcome import CASE, CONTROL, NO_CLASS, TwoClasses, as_labels, label_key
from genesift.engine.data.outcome_choice import choose_outcome
from genesift.engine.data.sheets import FOUND_PATTERN, UNRELATED, WHOLE_ID, find_column, patient_column, patient_ids
from genesift.engine.data.study import COUNTS, CT, LINEAR, Cohort, Study, ValueScale
from genesift.engine.errors import InputError
from genesift.engine.io.gene_ids.spelling import in_one_spelling, with_approved_symbols
from genesift.engine.io.leakage import sheet_copies, suggested_pattern
from genesift.engine.io.matching import CohortTables, match
from genesift.engine.io.qpcr import tidy_ct
from genesift.engine.io.reference_genes import as_names, normalised
from genesift.engine.io.toml_files import CLASS_OPTIONS
from genesift.engine.io.transcripts import summed_to_genes
from genesift.engine.io.value_scale import depth_cautions, guess_scale, implied_scale, log_transformed, scale_notes
from genesift.engine.names import counted, folded, is_missing, listing, quoted
from genesift.engine.options.declaration import declared
from genesift.engine.options.groups import Labels, SheetOptions

_LEARNING, _SCORING, _SCORING_FORMAT_1 = range(3)
_purpose = ContextVar("purpose", default=_LEARNING)


@contextmanager
def for_scoring(*, format_1: bool) -> Iterator[None]:
    """Tables are then read for a signature, so one sample's failed reference genes are no error."""
    token = _purpose.set(_SCORING_FORMAT_1 if format_1 else _SCORING)
    try:
        yield
    finally:
        _purpose.reset(token)


def assemble(inputs: Sequence[CohortTables], options: SheetOptions) -> Study:
    """``options`` are those that hold for the whole study."""
    sheets = [tables.sheet_source for tables in inputs if tables.sheet is not None]
    for tables in inputs:
        if tables.options.patient != options.patient:
            _check_patient_option([tables])
    cautions = _check_patient_option([tables for tables in inputs if tables.options.patient == options.patient])
    labelled = options.case is not None or bool(options.classes)
    studies = [_log_scale_study(tables, labelled or bool(tables.options.case)) for tables in inputs]
    studies, case, control = _harmonise_labels(studies, inputs, options.case, options.control)
    parts = sorted(zip(inputs, studies, strict=True), key=lambda pair: pair[0].name)
    cohorts = [
        replace(cohort, name=f"{tables.name}/{cohort.name}") if tables.options.cohort and len(inputs) > 1 else cohort
        for tables, part in parts
        for cohort in part.cohorts
    ]
    cohorts, renaming = with_approved_symbols(cohorts, {t.expression_source for t in inputs if t.platforms.keep_ids})
    study = Study(
        in_one_spelling(cohorts),
        notes=(*(note for _, part in parts for note in part.notes), *renaming, *scale_notes(cohorts)),
        cautions=(*cautions, *(caution for _, part in parts for caution in part.cautions)),
        settings=_settings(options),
    )
    own = {tables.expression_source: tables.options for tables in inputs}
    source = sheets[0] if len(sheets) == 1 else "The sample sheets"
    return choose_outcome(study, replace(options, case=case, control=control), own, source)


def _settings(options: SheetOptions) -> tuple[tuple[str, str | bool | None], ...]:
    settings = {name: getattr(options, name) for name in declared(SheetOptions) if name not in CLASS_OPTIONS}
    for name in ("shared_patients", "time", "event", "trait", "uncensored"):
        if not settings[name]:
            del settings[name]
    references = ",".join(as_names(settings.pop("reference_genes")))
    return tuple((settings | ({"reference_genes": references} if references else {})).items())


def _log_scale_study(tables: CohortTables, labelled: bool) -> Study:
    """Each cohort's scale is inferred alone, since one table may join cohorts from several sources."""
    implied, stated = implied_scale(tables.scale, tables.expression.axes), tables.options.scale
    references = as_names(tables.options.reference_genes)
    if _purpose.get() == _SCORING_FORMAT_1 and stated != CT and not references:
        study = source_study(summed_to_genes(tables), labelled)
        return study.with_cohorts(_logged_as_format_1(stored, stated, implied) for stored in study.cohorts)
    if (stated or implied) == CT:
        expression, clauses = tidy_ct(tables.expression)
        tables = tables._replace(expression=expression, notes=[*tables.notes, *clauses])
    study, cohorts = source_study(summed_to_genes(tables), labelled), []
    for stored in study.cohorts:
        logged = log_transformed(stored, stated, implied, tables.design.has_tpm)
        cohort, notes, cautions = normalised(logged, references, tables.design, strict=_purpose.get() == _LEARNING)
        study = study.with_warnings(notes, [*cautions, *depth_cautions(cohort, implied)])
        cohorts.append(cohort)
    return study.with_cohorts(cohorts)


def _logged_as_format_1(stored: Cohort, stated: str | None, implied: str | None) -> Cohort:
    """Such a signature's training knew no Ct values, control probes, estimated counts, or z-scores with outliers."""
    values = stored.values
    looks, small = guess_scale(np.maximum(values, 0), implied), values[(values > 0) & (values < 100)]
    small = small if small.size else values[values > 0]
    if looks == COUNTS and ((values < 0).any() or (implied != COUNTS and (small % 1 == 0).mean() <= 1 / 2)):
        looks = LINEAR
    logged = log_transformed(stored, stated or looks, implied)
    return replace(logged, scale=ValueScale(stated or looks, looks, stated is not None, floored=logged.scale.floored))


def source_study(tables: CohortTables, labelled: bool) -> Study:
    """One source's cohorts, before their labels have a meaning, and with values as stored."""
    options = tables.options
    samples, genes, values, maxima, sheet, notes, cautions, totals, _ = match(tables)
    label = find_column(sheet, options.label or "label", tables.sheet_source)
    if label is None and labelled and not options.label:
        label = find_column(sheet, "class", tables.sheet_source)
    if label is None and (labelled or options.label):
        raise _no_column(tables, options.label or "label", "--label")
    labels = ["" if is_missing(cell) else cell for cell in sheet[label]] if label else [""] * len(samples)

    patient = patient_column(sheet, options.patient, tables.sheet_source)
    patients, stated, joined = _patients(tables, samples, list(sheet[patient]) if patient else None, labels)
    notes += joined

    used = [label, patient]
    covariates = {name: _as_covariate(cells) for name, cells in sheet.items() if name not in used}
    whole = Cohort(
        tables.name,
        tables.expression_source,
        genes,
        values,
        pd.DataFrame({"sample": samples, "label": labels, "y": NO_CLASS, "patient": patients}),
        pd.DataFrame(covariates, index=sheet.index),
        maxima,
        totals=totals,
        patients_stated=stated,
        shared_patients=options.shared_patients,
    )
    if (copies := sheet_copies(genes, values, sheet)).any():
        if copies.all():
            raise InputError(f"{whole.source} holds only columns of its sample sheet. Give a table of genes.")
        notes.append(f"{tables.name}: left out {listing(genes[copies])}, which the sample sheet has as columns.")
        whole = replace(whole.with_genes(genes[~copies]), totals=totals - np.nansum(values[:, copies], axis=1))
    study = Study((whole,), notes=tuple(notes), cautions=tuple(cautions))
    return _split(study, tables, sheet, options.cohort) if options.cohort else study


def _patients(
    tables: CohortTables, samples: list[str], cells: list[str] | None, labels: list[str]
) -> tuple[list[str], bool, list[str]]:
    """Each sample's patient, whether the user said how to read the ids, and notes."""
    pattern, unrelated = tables.options.patient_pattern, folded(tables.options.patient or "") == UNRELATED
    if pattern == FOUND_PATTERN:
        pattern = suggested_pattern(cells or samples, labels)
    patients, notes = patient_ids(samples, cells, pattern, tables.name, join=not unrelated), []
    if len(set(patients)) < len(samples):
        people = counted(len(set(patients)), "patient")
        notes.append(
            f"{tables.name}: {len(samples):,} samples come from {people}. A patient's samples are kept together in "
            "every split."
        )
    first: dict[str, str] = {}
    pairs = ((first.setdefault(patient, name), name) for patient, name in zip(patients, cells or samples, strict=True))
    if pattern is None and (joined := next((pair for pair in pairs if folded(pair[0]) != folded(pair[1])), None)):
        notes.append(
            f"{tables.name}: ids such as {listing(joined, 2)} were treated as samples of one patient. "
            f"--patient-pattern '{WHOLE_ID}' treats them as different patients."
        )
    return patients, pattern is not None or unrelated, notes


def _as_covariate(cells: "pd.Series[str]") -> pd.Series:
    """Numbers if every cell is one, and otherwise text. A leading zero marks a code."""
    text = cells.astype(object).mask(cells.map(is_missing).astype(bool))
    numbers = pd.to_numeric(text, errors="coerce")
    coded = any(cell[:1] == "0" and cell[1:2].isdigit() for cell in cells)
    return numbers if numbers.count() == text.count() and not coded else text


def _split(study: Study, tables: CohortTables, sheet: pd.DataFrame, name: str) -> Study:
    column, whole = find_column(sheet, name, tables.sheet_source), study.cohorts[0]
    if column is None:
        raise _no_column(tables, name, "--cohort")
    if blank := [sample for sample, cell in zip(whole.samples["sample"], sheet[column], strict=True) if not cell]:
        raise InputError(f"{tables.sheet_source}: column {quoted(column)} is empty for {listing(blank)}. Fill it in.")
    keys = np.array([folded(cell) for cell in sheet[column]], dtype=object)
    names = {folded(cell): cell for cell in sorted(sheet[column], reverse=True)}
    cohorts = [replace(whole.take(keys == key), name=name) for key, name in sorted(names.items())]
    cohort_counts = Counter(patient for cohort in cohorts for patient in set(cohort.samples["patient"]))
    if shared := sorted(patient for patient, count in cohort_counts.items() if count > 1):
        raise InputError(
            f"{tables.sheet_source}: the patients {listing(shared)} are in more than one of the cohorts that "
            f"--cohort {quoted(column)} makes, so holding a cohort out would not hold them out. If they are "
            "different people, give them different ids; if not, keep each patient's samples from one cohort."
        )
    return study.with_cohorts(cohorts)


def _harmonise_labels(
    studies: list[Study], inputs: Sequence[CohortTables], case: Labels, control: Labels
) -> tuple[list[Study], Labels, Labels]:
    """Each source's study with the same labels, and their case and control. One cohort's 1 may be another's 0.

    The labels are those of the cohorts without labels of their own, or else of the first that has both classes.
    """
    own = {
        k: _with_own_classes(studies[k], given, case, control)
        for k, given in enumerate(inputs)
        if given.options.case or given.options.control
    }
    if not own:
        return studies, case, control
    models = list(own.values())
    if rest := [k for k, study in enumerate(studies) if k not in own and spellings(study)]:
        source = inputs[rest[0]].sheet_source
        if not as_labels(case):
            raise InputError(
                f"{source}: this cohort has no case label, though others do. Set its case in the study file."
            )
        joined = Study(tuple(cohort for k in rest for cohort in studies[k].cohorts))
        models.insert(0, choose_classes(joined, case, control, source))
    model = models[0]
    spare = (name for other in models for name in other.control if label_key(name) not in map(label_key, model.case))
    model = replace(model, outcome=TwoClasses(model.case, model.control or (next(spare, "control"),)))
    return [_relabelled(own[k], model) if k in own else one for k, one in enumerate(studies)], model.case, model.control


def _with_own_classes(study: Study, given: CohortTables, case: Labels, control: Labels) -> Study:
    """The shared control holds only where it occurs, and is not this cohort's label for a case."""
    cases = as_labels(given.options.case or case)
    present = spellings(study).keys() - set(map(label_key, cases))
    shared = [name for name in as_labels(control) if label_key(name) in present]
    return choose_classes(study, cases, given.options.control or shared, given.sheet_source)


def _relabelled(study: Study, model: Study) -> Study:
    if all(
        (a.y == b.y).all()
        for a, b in zip(study.cohorts, with_classes(study, model.case, model.control).cohorts, strict=True)
    ):
        return study
    words = {CASE: model.case[0], CONTROL: model.control[0], NO_CLASS: ""}
    cohorts = [replace(c, samples=c.samples.assign(label=[words[y] for y in c.y])) for c in study.cohorts]
    note = (
        f"{', '.join(cohort.name for cohort in cohorts)}: the cases ({listing(study.case)}) are called "
        f"{listing(model.case[:1])} here, and the controls ({listing(study.control)}) {listing(model.control[:1])}."
    )
    return study.with_cohorts(cohorts).with_warnings([note])


def _check_patient_option(tables: Sequence[CohortTables]) -> list[str]:
    """Of cohorts that share the option. Some may well have no patient ids, but the user must learn which."""
    asked = tables[0].options.patient if tables else None
    if not asked or folded(asked) == UNRELATED:
        return []
    lacking = sorted(t.name for t in tables if t.sheet is None or not find_column(t.sheet, asked, t.sheet_source))
    if len(lacking) == len(tables):
        raise _no_column(tables[0], asked, "--patient")
    caution = (
        f"There is no column {quoted(asked)} for {listing(lacking, len(lacking))}. Unless the sheet has another "
        "column of patient ids, each sample counts as a patient, and replicates would inflate the held-out metrics. "
        "Add the column."
    )
    return [caution] if lacking else []


def _no_column(tables: CohortTables, name: str, option: str) -> InputError:
    if tables.sheet is None:
        return InputError(
            f"{tables.expression_source} has no sample sheet, so no column {quoted(name)}. "
            "Put a samples.csv in the cohort's folder, or give an expression file its sheet with --samples."
        )
    return InputError(
        f"{tables.sheet_source} has no column {quoted(name)}. Its columns are {listing(tables.sheet.columns, 12)}. "
        f"Name the right one with {option}."
    )
