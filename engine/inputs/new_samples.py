"""Reads what a locked signature is to score, as its training data was read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from genesift.engine.errors import InputError
from genesift.engine.inputs.data import Data, as_study
from genesift.engine.names import listing
from genesift.engine.readers.regular import without_numba
from genesift.engine.signatures.scaling import FROZEN
from genesift.engine.signatures.signature import Signature
from genesift.engine.signatures.stored_scale import as_trained
from genesift.engine.studies.labels import (
    Labels,
    as_labels,
    choose_classes,
    label_key,
    spellings,
    with_classes,
)
from genesift.engine.studies.logarithms import scale_notes
from genesift.engine.studies.study import Cohort, Study
from genesift.engine.studies.value_scale import LOG


def read_new(data: Data, reading: dict[str, Any], progress: bool, signature: Signature, scaling: str) -> Study:
    """The new samples, with their values treated as the training values were."""
    read = reader_of(data, reading, progress, signature.genes)
    return like_training(read(), read, signature, scaling)


def reader_of(data: Data, reading: dict[str, Any], progress: bool, genes: Sequence[str]) -> Callable[..., Study]:
    """Its keywords are more options of ``read_study``. A study has been read already, and stays as it is."""

    def read(**more: Any) -> Study:
        with without_numba():
            return as_study(data, reading if isinstance(data, Study) else reading | more, progress, genes)

    return read


def like_training(study: Study, read: Callable[..., Study], signature: Signature, scaling: str) -> Study:
    trained, frozen, cohorts = signature.stored, signature.frozen if scaling == FROZEN else None, study.cohorts
    if trained.kind == LOG and any(map(trained.overrides, cohorts)):
        # Taking logarithms has lost the negative values, so they are read again.
        cohorts = tuple(
            replace(again, scale=first.scale._replace(kind=LOG))
            if trained.overrides(first) and again.scale.kind == LOG
            else first
            for first, again in zip(cohorts, read(scale=LOG).cohorts, strict=True)
        )
    return with_rescaled(study, [as_trained(cohort, trained, frozen, signature.genes) for cohort in cohorts])


def with_rescaled(study: Study, cohorts: Sequence[Cohort]) -> Study:
    """The study with these cohorts, and with notes on their scale in place of the old ones."""
    outdated = scale_notes(study.cohorts)
    notes = (*(note for note in study.notes if note not in outdated), *scale_notes(cohorts))
    return replace(study, cohorts=tuple(cohorts), notes=notes)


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
            f"Samples labelled {listing(others)} are scored but left out of the figures, since cases are "
            f"{listing(study.case)} and controls {listing(study.control)}. --case and --control name other labels."
        )
        return study.remarking(cautions=[caution])
    return study


def _check_not_swapped(signature: Signature, cases: tuple[str, ...], controls: tuple[str, ...], source: str) -> None:
    for option, given, opposite in (("case", cases, signature.control), ("control", controls, signature.case)):
        if swapped := [label for label in given if label_key(label) in map(label_key, opposite)]:
            raise InputError(
                f"{source}: {listing(swapped)} would mark the {option}s, but the signature's cases are "
                f"{listing(signature.case)} and its controls {listing(signature.control)}, so every call would be "
                "inverted. Mend --case and --control, or rename the labels if they mean the opposite here."
            )
