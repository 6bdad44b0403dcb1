"""``predict``: scores new samples with a locked signature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.commands.inputs import Data, as_device, as_study, check_out
from genesift.engine.errors import InputError, check_choice
from genesift.engine.names import counted, listing
from genesift.engine.progress import progress_bar
from genesift.engine.readers.regular import without_numba
from genesift.engine.readers.sources import as_setting, input_file
from genesift.engine.reports.blocks import Block
from genesift.engine.reports.predict import predict_report
from genesift.engine.results.result import Result, make_summary
from genesift.engine.signatures.calls import as_written, predictions, uncalled_note
from genesift.engine.signatures.files import holds_signature, read_signature, signature_path
from genesift.engine.signatures.frozen import values_of
from genesift.engine.signatures.platform_checks import RESCALE, Verdict, check_platform
from genesift.engine.signatures.scaling import COHORT, FROZEN, SCALINGS, check_scalable
from genesift.engine.signatures.signature import MAX_MISSING_SHARE, Signature
from genesift.engine.signatures.stored_scale import as_trained
from genesift.engine.strategies.base import Context
from genesift.engine.studies.labels import Labels, as_labels, choose_classes, label_key, spellings, with_classes
from genesift.engine.studies.logarithms import scale_notes
from genesift.engine.studies.study import Cohort, Study
from genesift.engine.studies.value_scale import LOG
from genesift.engine.validation.figures import add_rank_sums, figures
from genesift.engine.validation.refit import refit_genes


@dataclass(frozen=True, eq=False, repr=False)
class PredictResult(Result):
    @property
    def predictions(self) -> pd.DataFrame:
        return self.tables["predictions.csv"]

    def report(self) -> list[Block]:
        return predict_report(self.summary, self.predictions)


def predict(
    signature: Signature | str | PathLike[str],
    data: Data,
    *,
    scaling: str | None = None,
    mixed: bool = False,
    refit: bool = False,
    case: Labels = None,
    control: Labels = None,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **reading: Any,
) -> PredictResult:
    """Score new samples, and where they have labels, say how well the signature did. No label touches a score.

    Args:
        signature: A signature, its file, or the folder that ``find`` wrote.
        data: A study, or what ``read_study`` takes. Sample sheets are optional.
        scaling: ``"frozen"`` or ``"cohort"``. By default, the signature's own.
        mixed: Say that each cohort holds both cases and controls. Scaling within a cohort assumes so, and
            gives no calls unless this or the labels confirm it.
        refit: Also fit the model anew on the same genes, in five folds of each labelled cohort. That judges the
            genes and not the signature, so its figures stand apart, under ``refitted``.
        case: The label of the cases, if it is not the signature's.
        control: Likewise for the controls.
        seed: For the bootstrap intervals.
        out: A folder for the result files. Without it, nothing is written.
        overwrite: Replace the results of an earlier run in that folder.
        progress: Show progress bars in a terminal or a notebook.
        reading: Other options of ``read_study``, if ``data`` is not a study.
    """
    inputs = []
    if not isinstance(signature, Signature):
        path, signature = signature_path(signature), read_signature(signature)
        inputs.append(input_file(path))
    if out is not None and holds_signature(Path(out), signature):
        raise InputError(f"{out} holds the signature, which is an input, and is kept as it is. Choose another --out.")
    check_out(out, overwrite)
    scaling = scaling or signature.scaling
    check_choice("scaling", scaling, SCALINGS)
    if scaling == FROZEN and signature.frozen is None:
        raise InputError(f"This signature comes from several cohorts, so it has no frozen scale. Use {RESCALE}.")
    study = _with_labels(_read(data, reading, progress, signature, scaling), signature, case, control)

    tables, missing = [], {}
    for cohort in study.cohorts:
        table, missing[cohort.name], cautions = _predict_cohort(signature, cohort, scaling, mixed)
        study = study.remarking(uncalled_note(table), cautions)
        tables.append(table)
    table = pd.concat(tables, ignore_index=True)
    found: dict[str, Any] = {
        "genes": signature.genes,
        "missing_genes": missing,
        "validation": figures(table, seed),
        "seed": seed,
    }
    if found["validation"]:
        add_rank_sums(found["validation"], table)
    if refit:
        with progress_bar("Refitting", len(study.cohorts), progress) as advance:
            refitted, notes = refit_genes(signature, study, Context(seed, as_device("cpu"), advance))
        found["refitted"], study = figures(refitted, seed), study.remarking(notes)
        table = table.merge(
            refitted[["cohort", "sample", "score"]], "left", ["cohort", "sample"], suffixes=("", "_refitted")
        )
    settings = {"strategy": signature.strategy, "scaling": scaling, "mixed": mixed, "refit": refit, "seed": seed}
    settings |= {"signature": as_setting(inputs[0].path)[0] if inputs else None}
    settings |= {
        name: as_labels(labels) for name, labels in (("case", case), ("control", control)) if labels is not None
    }
    summary = make_summary("predict", study, found, settings, "CPU", inputs)
    result = PredictResult(summary, {"predictions.csv": as_written(table, study)})
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _read(data: Data, reading: dict[str, Any], progress: bool, signature: Signature, scaling: str) -> Study:
    """The new samples, with their values treated as the training values were."""
    trained, frozen = signature.stored, signature.frozen if scaling == FROZEN else None
    data = list(data) if isinstance(data, Iterator) else data
    with without_numba():
        study = as_study(data, reading, progress, signature.genes)
        cohorts = study.cohorts
        if trained.kind == LOG and any(map(trained.overrides, cohorts)) and not isinstance(data, Study):
            # Taking logarithms has lost the negative values, so they are read again.
            stored = as_study(data, reading | {"scale": LOG}, progress, signature.genes).cohorts
            cohorts = tuple(
                replace(again, scale=first.scale._replace(kind=LOG)) if trained.overrides(first) else first
                for first, again in zip(cohorts, stored, strict=True)
            )
    cohorts = tuple(as_trained(cohort, trained, frozen, signature.genes) for cohort in cohorts)
    outdated = scale_notes(study.cohorts)
    notes = (*(note for note in study.notes if note not in outdated), *scale_notes(cohorts))
    return replace(study, cohorts=cohorts, notes=notes)


def _with_labels(study: Study, signature: Signature, case: Labels, control: Labels) -> Study:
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


def _predict_cohort(
    signature: Signature, cohort: Cohort, scaling: str, mixed: bool
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The cohort's predictions, the signature's genes that it lacks, and cautions."""
    _check_genes(signature, cohort, pd.isna(values_of(cohort, signature.genes)).all(axis=0), "absent")
    if scaling == COHORT:
        frozen = "Use --scaling frozen if they were measured as the training samples were."
        check_scalable(
            cohort, frozen if signature.frozen else "Score them together with more samples from their platform."
        )
    scores = signature.score(cohort, scaling)
    lacking = _check_genes(signature, cohort, scores.missing.all(axis=0), "absent or constant")

    known_mixed = mixed or cohort.has_both_classes
    if scaling == FROZEN:
        with_calls, cautions = check_platform(signature, cohort, known_mixed)
    else:
        with_calls, cautions = _check_mixed(cohort, known_mixed)
    if lacking:
        cautions.append(f"{cohort.name} lacks {listing(lacking, len(lacking))}; the training mean stands in.")
    if signature.was_trained_on(cohort):
        cautions.append(f"The signature was trained on samples of {cohort.name}, so its figures there are too high.")
    return predictions(signature, cohort, scores, with_calls), lacking, cautions


def _check_mixed(cohort: Cohort, mixed: bool) -> Verdict:
    caution = (
        f"{cohort.name} has scores but no calls. Scaling within a cohort assumes both cases and controls, and "
        "would call many of a batch of controls cases. If the batch does hold both, pass --mixed."
    )
    return Verdict(np.full(len(cohort), mixed), [] if mixed else [caution])


def _check_genes(signature: Signature, cohort: Cohort, unusable: Any, fault: str) -> list[str]:
    lacking = [gene for gene, bad in zip(signature.genes, unusable, strict=True) if bad]
    if len(lacking) > MAX_MISSING_SHARE * len(signature.genes):
        raise InputError(
            f"{cohort.source}: {len(lacking)} of the signature's {counted(len(signature.genes), 'gene')} are {fault} "
            f"({listing(lacking)}), and at most a third may be missing. The file's gene ids look like "
            f"{listing(cohort.genes[:3])}. Give data that has these genes under the same ids, "
            "or map its ids with --platform."
        )
    return lacking
