"""Reads the samples that a signature is to score, and their reference controls, as its training data was read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from genesift.engine.data.classes import Classes
from genesift.engine.data.composition import corrected_as_trained
from genesift.engine.data.labels import choose_classes, describe_labels, spellings, with_classes, with_encoding
from genesift.engine.data.outcome import CONTROL, as_labels, label_key
from genesift.engine.data.outcome_choice import NoColumnError, class_list, with_survival, with_trait, without_values
from genesift.engine.data.scaling import MIN_REFERENCE, USUAL_REFERENCE
from genesift.engine.data.sheets import as_text, find_column
from genesift.engine.data.study import CT, LOG, REFERENCE, Cohort, InputFile, Study
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError, Rank
from genesift.engine.io.assembly import for_scoring
from genesift.engine.io.files import IN_MEMORY
from genesift.engine.io.gene_ids.spelling import spelt_like
from genesift.engine.io.qpcr import MayBeCtError, may_be_ct
from genesift.engine.io.reference_genes import failure_cautions
from genesift.engine.io.training import Data, as_study, rereadable
from genesift.engine.io.value_scale import scale_notes
from genesift.engine.model.checks import stored_like
from genesift.engine.model.signature import Signature
from genesift.engine.model.stored_scale import as_trained
from genesift.engine.names import counted, listing, quoted
from genesift.engine.options.groups import Labels


def read_new(data: Data, reading: dict[str, Any], progress: bool, signature: Signature, scaling: str) -> Study:
    """The new samples, with their values treated as the training values were."""
    read = reader_of(data, reading, progress, signature)
    return like_training(first_reading(read, signature), read, signature, scaling)


def reader_of(data: Data, reading: dict[str, Any], progress: bool, signature: Signature | None) -> Callable[..., Study]:
    """Its keywords are more options of ``read_study``. A study has been read already, and stays as it is."""

    def read(**more: Any) -> Study:
        options = reading if isinstance(data, Study) else reading | more
        if not signature:
            return as_study(data, options, progress)
        with for_scoring(format_1=signature.scaler.format_1):
            study = as_study(data, options, progress, signature.genes, signature.outcome.columns)
            return _under_ids_of(signature, study)

    return read


def first_reading(read: Callable[..., Study], signature: Signature | None) -> Study:
    """A signature that was trained on values in the range of Ct knows whether new ones of that look are Ct."""
    try:
        return read()
    except MayBeCtError:
        trained = signature.stored if signature else None
        if not trained or (trained.kind, trained.looked) not in ((CT, CT), (CT, LOG), (LOG, CT)):
            raise
        study = read(scale=trained.kind)
        forced = [cohort for cohort in study.cohorts if cohort.scale.kind == trained.kind]
        if any(cohort.scale.looks not in (CT, trained.kind) for cohort in forced):
            raise
    return with_rescaled(study, [_unstated(cohort) if cohort in forced else cohort for cohort in study.cohorts])


def _unstated(cohort: Cohort) -> Cohort:
    return replace(cohort, scale=cohort.scale._replace(stated=False))


def _under_ids_of(signature: Signature, study: Study) -> Study:
    cohorts, notes = [], []
    for cohort in study.cohorts:
        cohort = spelt_like(cohort, signature.ids)
        # Only the signature's own genes are reported as renamed.
        given = {gene: cohort.given_ids[gene] for gene in signature.genes if gene in cohort.given_ids}
        cohorts.append(replace(cohort, given_ids=given))
        if given:
            notes.append(f"{cohort.name} has the signature's {listing(given)} as {listing(given.values())}.")
    return study.with_cohorts(cohorts).with_warnings(notes)


def like_training(study: Study, read: Callable[..., Study], signature: Signature, scaling: str) -> Study:
    trained, cohorts = signature.stored, study.cohorts
    if any(map(trained.needs_rereading, cohorts)):
        second = read(scale=trained.kind)
        cohorts = tuple(
            replace(again, scale=again.scale._replace(looks=first.scale.looks, stated=False))
            if trained.needs_rereading(first) and again.scale.kind == trained.kind
            else first
            for first, again in zip(cohorts, second.cohorts, strict=True)
        )
        study = second if all(map(trained.needs_rereading, study.cohorts)) else study
    study = with_rescaled(
        study, [as_trained(c, trained, signature.scaler, signature.profile, scaling) for c in cohorts]
    )
    cautions = [caution for cohort in study.cohorts for caution in failure_cautions(cohort)]
    if signature.scaler.format_1:
        cautions += [caution for cohort in study.cohorts for caution in _ct_cautions(cohort)]
    study = study.with_warnings(cautions=cautions, rank=Rank.CONCLUSION)
    return corrected_as_trained(study, trained.count_profile, trained.kind, scaling)


def _ct_cautions(cohort: Cohort) -> list[str]:
    """A signature of format 1 took Ct values for log expression, and does not say whether it learnt from such."""
    if cohort.scale.kind == CT:
        return [
            f"{cohort.name} was read as Ct values, and a signature of format 1 treated those as log expression. If it "
            "was trained on Ct values, every call is reversed: then pass --scale log."
        ]
    caution = (
        f"{cohort.name} may hold Ct values. They were used as they are, which is right if the training values were of "
        "the same kind. If these are Ct values and those were log expression, every call is reversed: pass --scale ct."
    )
    return [caution] if cohort.scale.kind == LOG and not cohort.scale.stated and may_be_ct(cohort.values) else []


def with_rescaled(study: Study, cohorts: Sequence[Cohort]) -> Study:
    """The study with these cohorts, and with notes on their scale in place of the old ones."""
    outdated = scale_notes(study.cohorts)
    notes = (*(note for note in study.notes if note not in outdated), *scale_notes(cohorts))
    return replace(study, cohorts=tuple(cohorts), notes=notes)


def with_outcome(study: Study, signature: Signature, case: Labels, control: Labels, classes: Labels = None) -> Study:
    """With the outcomes that the user named, or else those that the sheets have under the signature's names."""
    trained, own = signature.outcome, study.outcome
    named = "two classes" if as_labels(case) or as_labels(control) else Classes.kind if classes else None
    if other := {named, own.kind if own.chosen else None} - {None, trained.kind}:
        raise InputError(
            f"The signature is for {trained.kind}, and the new samples were given {other.pop()} as their outcome. "
            "Name the same kind of outcome as find was given, or none."
        )
    if signature.label_column and not (own.chosen or dict(study.settings).get("label")):
        study = study.with_cohorts(_labelled_by(cohort, signature.label_column) for cohort in study.cohorts)
    if isinstance(trained, Classes):
        return _with_class_labels(study, trained, class_list(study, classes))
    if isinstance(trained, Survival) and isinstance(own, Survival):
        return replace(
            study, outcome=replace(own, horizon=trained.horizon if own.time == trained.time else own.horizon)
        )
    if isinstance(trained, Survival | Trait):
        return study if own.chosen else _with_columns_of(study, trained)
    return with_labels(study, signature, case, control)


def _labelled_by(cohort: Cohort, name: str) -> Cohort:
    if not (column := find_column(cohort.covariates, name, cohort.source)):
        return cohort
    samples = cohort.samples.assign(label=as_text(cohort.covariates[column]))
    return replace(cohort, samples=samples, covariates=cohort.covariates.drop(columns=column))


def _with_columns_of(study: Study, trained: Survival | Trait) -> Study:
    """Nobody asked for these columns, so a fault in them costs only the metrics."""
    try:
        if isinstance(trained, Survival):
            return with_survival(study, [trained] * len(study.cohorts))
        return with_trait(study, [trained] * len(study.cohorts))
    except NoColumnError:
        return without_values(study, trained)
    except InputError as error:
        caution = f"The samples were scored, but not validated. {error}"
        return without_values(study, trained).with_warnings(cautions=[caution], rank=Rank.CONCLUSION)


def _with_class_labels(study: Study, trained: Classes, named: tuple[str, ...]) -> Study:
    """``named`` may have the new sheets' own label for each of the signature's classes in turn."""
    keys = list(map(label_key, trained.labels))
    if named and not set(map(label_key, named)) <= set(keys):
        moved = any(key in keys and keys.index(key) != k for k, key in enumerate(map(label_key, named)))
        if moved or len(named) != len(keys):
            raise InputError(
                f"The signature's classes are {listing(trained.labels, len(keys))}. Give --classes one label for each "
                "of them, in that order."
            )
        study = replace(with_encoding(study, Classes(labels=named)), outcome=trained)
        keys = list(map(label_key, named))
    else:
        study = with_encoding(study, trained)
    others = sorted(label for key, label in spellings(study).items() if key not in keys)
    caution = (
        f"Samples labelled {listing(others)} are scored but left out of the metrics, since the classes are "
        f"{listing(trained.labels, len(keys))}. --classes names other labels for them."
    )
    return study.with_warnings(cautions=[caution] if others else [])


def with_labels(study: Study, signature: Signature, case: Labels, control: Labels) -> Study:
    """The classes that the user named, or else the study's own, or else the signature's."""
    if as_labels(case):
        study = choose_classes(study, case, control, study.cohorts[0].source)
    cases = study.case or signature.case
    controls = study.control or as_labels(control) or signature.control
    _check_not_swapped(signature, cases, controls, study.cohorts[0].source)
    study = with_classes(study, cases, controls)
    known = {label_key(label) for label in (*study.case, *study.control)}
    if others := sorted(label for key, label in spellings(study).items() if key not in known):
        caution = (
            f"Samples labelled {listing(others)} are scored but left out of the metrics, since cases are "
            f"{listing(study.case)} and controls {listing(study.control)}. --case and --control name other labels."
        )
        return study.with_warnings(cautions=[caution])
    return study


def _check_not_swapped(signature: Signature, cases: tuple[str, ...], controls: tuple[str, ...], source: str) -> None:
    for option, given, opposite in (("case", cases, signature.control), ("control", controls, signature.case)):
        if swapped := [label for label in given if label_key(label) in map(label_key, opposite)]:
            raise InputError(
                f"{source}: {listing(swapped)} would mark the {option}s, but the signature's cases are "
                f"{listing(signature.case)} and its controls {listing(signature.control)}, so every call would be "
                "inverted. Correct --case and --control, or rename the labels if they mean the opposite here."
            )


class Referenced(NamedTuple):
    study: Study
    """The new samples, with what is to be said of the reference."""
    references: dict[str, Cohort]
    """Each cohort's controls."""
    settings: dict[str, Any]
    inputs: list[InputFile]


def with_reference(
    study: Study, data: Data, reference: Data | None, reading: dict[str, Any], progress: bool, signature: Signature
) -> Referenced:
    """``study`` is what ``data`` was read as."""
    if reference is None:
        return Referenced(study, {}, {}, [])
    reference = rereadable(reference)
    known = study if _is_same(reference, data) else _read_reference(reference, reading, progress, signature, study)
    settings = {"reference": dict(known.settings).get("data", IN_MEMORY)}
    return Referenced(
        *_references_for(study, known), settings, [file for file in known.inputs if file not in study.inputs]
    )


def _is_same(reference: Data, data: Data) -> bool:
    """Whether the new samples are named as their own reference, which their labelled controls then are."""
    paths = [[one] if isinstance(one, str | PathLike) else one for one in (reference, data)]
    if all(isinstance(some, list) and all(isinstance(one, str | PathLike) for one in some) for some in paths):
        first, second = ({Path(one).resolve() for one in cast(list[str], some)} for some in paths)
        return first == second
    return reference is data


def _read_reference(given: Data, reading: dict[str, Any], progress: bool, signature: Signature, new: Study) -> Study:
    """Read as the new samples were, but it need not have their sheet's columns."""
    reading = {} if isinstance(given, Study) else {name: value for name, value in reading.items() if value is not None}
    options: dict[str, Any] = {
        name: reading[name] for name in ("platform", "scale", "reference_genes") if name in reading
    }
    study = read_new(given, options, progress, signature, REFERENCE)
    sheets = [cohort.covariates for cohort in study.cohorts]
    columns: dict[str, Any] = {
        name: reading[name]
        for name in ("label", "cohort")
        if name in reading and any(find_column(sheet, reading[name], "--reference") for sheet in sheets)
    }
    if columns:
        study = read_new(given, options | columns, progress, signature, REFERENCE)
    return with_classes(study, new.case, new.control)


def _references_for(new: Study, reference: Study) -> tuple[Study, dict[str, Cohort]]:
    own = {cohort.name: _controls(cohort, reference) for cohort in reference.cohorts}
    names, cautions = [cohort.name for cohort in new.cohorts], []
    if len(own) == 1:
        own = dict.fromkeys(names, *own.values())
        if len(names) > 1:
            cautions.append(
                f"{listing(names)} share one reference, which is valid only for the cohorts that were measured in the "
                "same way as it."
            )
    elif lacking := [name for name in names if name not in own]:
        raise InputError(
            f"--reference holds the cohorts {listing(own)}, and none is named {listing(lacking)}. Give one table of "
            "controls, or one for each cohort in a folder of the same name."
        )
    used = list(dict.fromkeys(own[name] for name in names))
    notes = [
        f"The reference is the {counted(len(cohort), 'control')} of {cohort.source}."
        if (cohort.y == CONTROL).any()
        else f"All {len(cohort):,} samples of {cohort.source} are treated as controls, and used as the reference."
        for cohort in used
    ]
    cautions += [
        f"A reference of {len(cohort)} controls gives an imprecise scale, and more false positives than the "
        f"{USUAL_REFERENCE} controls used in validation."
        for cohort in used
        if len(cohort) < USUAL_REFERENCE
    ]
    new = with_rescaled(new, [stored_like(cohort, own[cohort.name]) for cohort in new.cohorts])
    return new.with_warnings(notes, cautions, Rank.LIMITATION), own


def _controls(cohort: Cohort, reference: Study) -> Cohort:
    """Those that are labelled as controls, or all of them if none has a label."""
    alone, cases = reference.with_cohorts([cohort]), {label_key(label) for label in reference.case}
    if spellings(alone) and not (cohort.y == CONTROL).any():
        raise InputError(
            f"{cohort.source}: the reference must be controls, labelled {listing(reference.control)}, but its labels "
            f"are {describe_labels(alone)}. Give known controls, or add their label with --control."
        )
    for name, cells in () if spellings(alone) else cohort.covariates.select_dtypes(exclude="number").items():
        if cases & {label_key(str(cell)) for cell in cells.dropna()}:
            raise InputError(
                f"{cohort.source}: the reference has no labels, but its column {quoted(name)} marks some samples as "
                f"{listing(reference.case)}. Name that column with --label, or give only controls."
            )
    controls = cohort.take(cohort.y == CONTROL if (cohort.y == CONTROL).any() else np.ones(len(cohort), bool))
    if (count := controls.samples["patient"].nunique()) < MIN_REFERENCE:
        raise InputError(
            f"{cohort.source}: the reference {quoted(cohort.name)} has {counted(count, 'control')}, which is too few "
            f"to estimate a scale. Give at least {MIN_REFERENCE} from different people, and preferably "
            f"{USUAL_REFERENCE}."
        )
    return controls
