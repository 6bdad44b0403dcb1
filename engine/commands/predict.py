"""``predict``: scores new samples with a locked signature."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.clinical.added_value import added_when_locked
from genesift.engine.clinical.covariates import read_covariates
from genesift.engine.errors import InputError, check_choice, check_share
from genesift.engine.inputs.data import Data
from genesift.engine.inputs.new_samples import read_new, with_labels
from genesift.engine.inputs.options import as_device, check_out
from genesift.engine.inputs.reference_samples import is_same, read_reference, references_for
from genesift.engine.names import counted, listing
from genesift.engine.plots.scored import Scored, scored_in
from genesift.engine.progress import progress_bar
from genesift.engine.readers.paths import IN_MEMORY, as_setting, input_file
from genesift.engine.reports.blocks import Block
from genesift.engine.reports.predict import predict_report
from genesift.engine.reports.signature_methods import locked_sentences, prediction_sentences
from genesift.engine.results.result import Result, make_summary
from genesift.engine.signatures.calls import as_written, predictions, reference_note, uncalled_note, without_reference
from genesift.engine.signatures.files import holds_signature, read_signature, signature_path
from genesift.engine.signatures.frozen import values_of
from genesift.engine.signatures.platform_checks import RESCALE, Verdict, check_platform
from genesift.engine.signatures.reference_checks import check_reference, in_reference
from genesift.engine.signatures.scaling import COHORT, FROZEN, REFERENCE, SCALINGS, USUAL_REFERENCE, check_scalable
from genesift.engine.signatures.signature import MAX_MISSING_SHARE, Signature
from genesift.engine.strategies.base import Context
from genesift.engine.studies.columns import Names
from genesift.engine.studies.labels import Labels, as_labels
from genesift.engine.studies.study import Cohort
from genesift.engine.validation.figures import add_rank_sums, figures, stored_predictive_values
from genesift.engine.validation.prevalence import with_prevalence
from genesift.engine.validation.refit import refit_genes


@dataclass(frozen=True, eq=False, repr=False)
class PredictResult(Result):
    _scored: Scored
    _procedure: list[str]
    """The methods, up to the calls."""

    @property
    def predictions(self) -> pd.DataFrame:
        return self.tables["predictions.csv"]

    def report(self) -> list[Block]:
        return predict_report(self.summary, self.predictions, self._scored)

    def _methods(self) -> list[str]:
        return [*self._procedure, *prediction_sentences(self.summary)]


def predict(
    signature: Signature | str | PathLike[str],
    data: Data,
    *,
    scaling: str | None = None,
    reference: Data | None = None,
    mixed: bool = False,
    prevalence: float | None = None,
    covariates: Names = None,
    categorical: Names = None,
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
        scaling: ``"frozen"``, ``"cohort"`` or ``"reference"``. By default, the signature's own.
        reference: Known controls that were measured as ``data`` was, in any form that ``data`` takes. Each sample is
            scaled on them alone, so one sample can be called. Where they have labels, those of controls are taken.
        mixed: Say that each cohort holds both cases and controls. Scaling within a cohort assumes so, and
            gives no calls unless this or the labels confirm it.
        prevalence: The share of cases among those who are tested, for their PPV and NPV.
        covariates: Columns of the sample sheets. The signature is then also judged by what it adds to them.
        categorical: Those of them whose numbers are codes for categories.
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
    inputs, settings = [], dict[str, Any](signature=None)
    if not isinstance(signature, Signature):
        path, signature = signature_path(signature), read_signature(signature)
        inputs.append(input_file(path))
        settings["signature"] = as_setting(path)[0]
    if out is not None and holds_signature(Path(out), signature):
        raise InputError(f"{out} holds the signature, which is an input, and is kept as it is. Choose another --out.")
    check_out(out, overwrite)
    check_share("prevalence", 0.5 if prevalence is None else prevalence)
    scaling = _checked_scaling(signature, scaling, reference is not None)
    study = with_labels(read_new(data, reading, progress, signature, scaling), signature, case, control)
    references: dict[str, Cohort] = {}
    if reference is not None:
        known = study if is_same(reference, data) else read_reference(reference, reading, progress, signature, study)
        study, references = references_for(study, known)
        settings["reference"] = dict(known.settings).get("data", IN_MEMORY)
        inputs += [file for file in known.inputs if file not in study.inputs]
    clinical = read_covariates(study, covariates, categorical=categorical) if covariates else None

    tables, missing = [], {}
    for cohort in study.cohorts:
        table, missing[cohort.name], cautions = _predict_cohort(
            signature, cohort, scaling, mixed, references.get(cohort.name)
        )
        study = study.remarking(uncalled_note(table), cautions)
        tables.append(table)
    table = with_prevalence(pd.concat(tables, ignore_index=True), signature.case_share, prevalence)
    study = study.remarking(reference_note(table))
    found: dict[str, Any] = {
        "genes": signature.genes,
        "missing_genes": missing,
        "validation": figures(table, seed, prevalence),
        "seed": seed,
    }
    if prevalence is not None and signature.held_out_calls:
        found["expected"] = stored_predictive_values(signature.held_out_calls, prevalence, seed)
    elif prevalence is not None and not found["validation"]:
        study = study.remarking(["There is no PPV or NPV: the signature was not validated, and no sample has a label."])
    if scaling != signature.scaling and found.get("expected"):
        study = study.remarking([f"The expected PPV and NPV come from validation with {signature.scaling} scaling."])
    if found["validation"]:
        add_rank_sums(found["validation"], table)
    if refit:
        with progress_bar("Refitting", len(study.cohorts), progress) as advance:
            refitted, notes = refit_genes(signature, study, Context(seed, as_device("cpu"), advance))
        found["refitted"], study = figures(refitted, seed), study.remarking(notes)
        table = table.merge(
            refitted[["cohort", "sample", "score"]], "left", ["cohort", "sample"], suffixes=("", "_refitted")
        )
    settings |= {"strategy": signature.strategy, "scaling": scaling, "mixed": mixed, "prevalence": prevalence}
    settings |= {
        "covariates": clinical and clinical.names,
        "categorical": as_labels(categorical),
        "refit": refit,
        "seed": seed,
    }
    settings |= {name: as_labels(given) for name, given in (("case", case), ("control", control)) if given is not None}
    summary = make_summary("predict", study, found, settings, "CPU", inputs)
    scored, sentences = (
        scored_in(study, table, signature.genes),
        locked_sentences(signature, study, scaling, references),
    )
    result = PredictResult(summary, {"predictions.csv": as_written(table, study)}, scored, sentences)
    if clinical:
        added_when_locked(study, table, clinical, seed).add_to(result)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _checked_scaling(signature: Signature, asked: str | None, with_reference: bool) -> str:
    scaling = asked or (REFERENCE if with_reference else signature.scaling)
    check_choice("scaling", scaling, SCALINGS)
    if scaling == FROZEN and signature.frozen is None:
        raise InputError(f"This signature comes from several cohorts, so it has no frozen scale. Use {RESCALE}.")
    if with_reference and scaling != REFERENCE:
        raise InputError(f"--reference is for --scaling reference, and not {scaling}. Leave one of them out.")
    if scaling == REFERENCE and not with_reference:
        raise InputError(
            f"Reference scaling needs --reference: about {USUAL_REFERENCE} known controls that were measured as these "
            "samples were. Without any, use --scaling cohort on a batch that holds both classes."
        )
    if with_reference and signature.controls is None:
        raise InputError("This signature holds no figures of its controls, which --reference needs. Run find again.")
    return scaling


def _predict_cohort(
    signature: Signature, cohort: Cohort, scaling: str, mixed: bool, reference: Cohort | None
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The cohort's predictions, the signature's genes that it lacks, and cautions."""
    for given in filter(None, (cohort, reference)):
        _check_genes(signature, given, pd.isna(values_of(given, signature.genes)).all(axis=0), "absent")
    if scaling == COHORT:
        frozen = "Use --scaling frozen if they were measured as the training samples were."
        others = "Score them together with more samples from their platform."
        check_scalable(cohort, f"{frozen if signature.frozen else others} Or give known controls with --reference.")
    scores = signature.score(cohort, scaling, reference)
    lacking = _check_genes(signature, cohort, scores.missing.all(axis=0), "absent or constant")

    known_mixed = mixed or cohort.has_both_classes
    if reference:
        with_calls, cautions = check_reference(cohort, reference)
    elif scaling == FROZEN:
        with_calls, cautions = check_platform(signature, cohort, known_mixed)
    else:
        with_calls, cautions = _check_mixed(cohort, known_mixed)
    if lacking:
        owner = f"{cohort.name} or its reference" if reference else cohort.name
        cautions.append(f"{owner} lacks {listing(lacking, len(lacking))}; the training mean stands in.")
    if signature.was_trained_on(cohort):
        cautions.append(f"The signature was trained on samples of {cohort.name}, so its figures there are too high.")
    table = predictions(signature, cohort, scores, with_calls)
    return without_reference(table, in_reference(cohort, reference)) if reference else table, lacking, cautions


def _check_mixed(cohort: Cohort, mixed: bool) -> Verdict:
    caution = (
        f"{cohort.name} has scores but no calls. Scaling within a cohort assumes both cases and controls, and "
        "would call many of a batch of controls cases. If the batch does hold both, pass --mixed. Otherwise "
        "give known controls with --reference."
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
