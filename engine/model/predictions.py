"""Applies a locked signature to new cohorts, with the checks that data from elsewhere needs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import NO_CLASS, Outcome
from genesift.engine.data.sample_checks import CAUSES
from genesift.engine.data.scaling import MIN_COHORT_SAMPLES, USUAL_REFERENCE, check_scalable
from genesift.engine.data.splits import PERSON
from genesift.engine.data.study import COHORT, FROZEN, REFERENCE, SAMPLE, Cohort, Study, values_of
from genesift.engine.errors import InputError, Rank, check_choice, ranked
from genesift.engine.io.gene_ids.identity import are_human_genes
from genesift.engine.model.checks import (
    check_anchors,
    check_batch,
    check_platform,
    check_reference,
    in_reference,
    remedies,
)
from genesift.engine.model.signature import Predictor, Scores, Signature, lacks_too_many
from genesift.engine.names import counted, listing
from genesift.engine.options.groups import SCALINGS
from genesift.kernels.arrays import Bools

MISSING = "missing genes"
COLUMNS = ["sample", "score", "call", "cohort", "label", "patient", "threshold", "missing_genes"]


def prediction_table(
    predictor: Predictor, samples: pd.DataFrame, scores: Scores, reference: Bools | None
) -> pd.DataFrame:
    """A row for each of the ``samples``. ``y`` and ``called`` are its true and its called class.

    Those that set the ``reference`` scale keep their scores, but count in no metric.
    """
    table = samples.assign(
        **predictor.outcome.score_columns(scores.score, scores.calls, predictor.score_scale[0]),
        called=scores.calls,
        threshold=predictor.threshold,
        missing_genes=scores.scaled.missing.sum(axis=1),
        incomplete=lacks_too_many(scores.scaled.missing),
        **predictor.model.sample_columns(scores.scaled.X),
    )
    if predictor.scaler.scaling == SAMPLE or (scores.scaled.reasons != "").any():
        table["no_call_reason"] = np.where(
            table["incomplete"] & (scores.scaled.reasons == ""), MISSING, scores.scaled.reasons
        )
    # A model's own probability stands, but for sample scaling: its training scores know nothing of other platforms.
    if predictor.calibration and ("probability" not in table or predictor.scaler.scaling == SAMPLE):
        table["probability"] = predictor.calibration.apply(scores.score)
    if "probability" in table:
        # A probability presumes the right scale as much as a call does.
        table["probability"] = table["probability"].where(scores.calls != NO_CLASS)
    return table if reference is None else table.assign(y=table["y"].mask(reference, NO_CLASS), reference=reference)


def _reference_note(table: pd.DataFrame) -> list[str]:
    if "reference" not in table or not table["reference"].any():
        return []
    if table["reference"].all():
        raise InputError(
            "Every sample is among the reference controls, so none is left to call. Give --reference only the known "
            "controls, or label them in a sample sheet."
        )
    return [f"No call for {listing(table['sample'][table['reference']])}: they are among the reference controls."]


def unused_predictions(signature: Signature, one_class: Study) -> tuple[list[pd.DataFrame], list[str]]:
    """Scores for the cohorts that were not used for training, and notes on those that cannot be scored.

    Only sample scaling can call a cohort of one class.
    """
    tables, notes, alone = [], [], signature.scaling == SAMPLE
    for cohort in one_class.cohorts:
        scaled = signature.scaler.transform(cohort, SAMPLE if alone else COHORT)
        if len(cohort) < MIN_COHORT_SAMPLES and not alone:
            notes.append(f"{cohort.name} was not scored: it has fewer than {MIN_COHORT_SAMPLES} samples.")
        elif lacks_too_many(scaled.missing.all(axis=0)):
            notes.append(f"{cohort.name} was not scored: it lacks over a third of the signature's genes.")
        else:
            samples = cohort.samples.assign(cohort=cohort.name)
            table = prediction_table(signature, samples, signature.apply(scaled, alone), None)
            tables.append(table.assign(fold="unused"))
    return tables, notes


def as_written(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The table that users get, with calls in the study's own labels."""
    calls = study.outcome.decode(table["called"].to_numpy())
    others = [name for name in table.columns if name not in (*COLUMNS, "y", "called", "incomplete", PERSON)]
    columns = [name for name in COLUMNS if name not in study.outcome.lacked_columns]
    return table.assign(call=calls)[columns + others].reset_index(drop=True)


def uncalled_note(table: pd.DataFrame, outcome: Outcome) -> list[str]:
    """Names the samples that got no call because of their own gaps."""
    samples = table["sample"][table["incomplete"]]
    cause = "over a third of the signature's genes have no usable value"
    return [f"No {outcome.prediction} for {listing(samples)}: {cause}."] if len(samples) else []


def withheld_cautions(table: pd.DataFrame, outcome: Outcome) -> list[str]:
    """Names the samples that sample scaling gave no call, by cause."""
    reasons = table["no_call_reason"] if "no_call_reason" in table else pd.Series("", table.index)
    cautions = [
        f"No {outcome.prediction} for {listing(table['sample'][reasons == reason])}: {cause}."
        for reason, cause in CAUSES.items()
        if (reasons == reason).any()
    ]
    return ranked(Rank.CONCLUSION, cautions)


def checked_scaling(signature: Signature, asked: str | None, with_reference: bool) -> str:
    scaling = asked or (REFERENCE if with_reference else signature.scaling)
    check_choice("scaling", scaling, SCALINGS)
    if scaling == FROZEN and signature.profile is None:
        raise InputError(
            f"This signature was trained on several cohorts, so it has no frozen scale. Use {remedies(signature)}."
        )
    if scaling == SAMPLE and signature.scaler.sample is None:
        raise InputError(
            "This signature has no anchor genes, which --scaling sample needs. Run find again with --scaling sample, "
            f"or use {remedies(signature)}."
        )
    if with_reference or scaling == REFERENCE:
        signature.outcome.check_two_classes("--reference")
    if with_reference and scaling == SAMPLE == signature.scaling:
        scaling = REFERENCE
    if with_reference and scaling != REFERENCE:
        raise InputError(f"--reference is for --scaling reference, and not {scaling}. Leave one of them out.")
    if scaling == REFERENCE and not with_reference:
        raise InputError(
            f"Reference scaling needs --reference: about {USUAL_REFERENCE} known controls that were measured as these "
            "samples were. Without any, use --scaling cohort on a batch that holds both classes."
        )
    if with_reference and signature.scaler.controls is None:
        raise InputError(
            "This signature holds no statistics of its training controls, which --reference needs. Run find again."
        )
    return scaling


class Applied(NamedTuple):
    study: Study
    """With the notes and cautions of its scoring."""
    predictions: pd.DataFrame
    missing_genes: dict[str, list[str]]
    """By cohort."""


def apply_signature(
    signature: Signature, study: Study, scaling: str, references: Mapping[str, Cohort], *, mixed: bool
) -> Applied:
    """``references`` has each cohort's known controls, under reference scaling."""
    tables, missing = [], {}
    for cohort in study.cohorts:
        table, missing[cohort.name], cautions = _predict_cohort(
            signature, cohort, scaling, mixed, references.get(cohort.name)
        )
        study = study.with_warnings(uncalled_note(table, study.outcome), cautions, Rank.LIMITATION)
        tables.append(table)
    if seen := [cohort.name for cohort in study.cohorts if signature.was_trained_on(cohort)]:
        caution = f"The signature was trained on samples of {listing(seen, 10)}, so its metrics there are optimistic."
        study = study.with_warnings(cautions=[caution], rank=Rank.INVALID)
    table = pd.concat(tables, ignore_index=True)
    withheld = withheld_cautions(table, study.outcome)
    return Applied(study.with_warnings(_reference_note(table), withheld), table, missing)


def _predict_cohort(
    signature: Signature, cohort: Cohort, scaling: str, mixed: bool, reference: Cohort | None
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The cohort's predictions, the signature's genes that it lacks, and cautions."""
    for given in filter(None, (cohort, reference)):
        _check_genes(signature, given, np.isnan(values_of(given, signature.genes)), "absent")
    if scaling == COHORT:
        frozen = "Use --scaling frozen if they were measured as the training samples were."
        others = (
            "Use --scaling sample."
            if signature.scaler.sample
            else "Score them together with more samples from their platform."
        )
        with_controls = " Or give known controls with --reference." * signature.outcome.has_controls
        check_scalable(cohort, f"{frozen if signature.profile else others}{with_controls}")
    anchor_cautions = check_anchors(signature, cohort) if scaling == SAMPLE else []
    scaled = signature.scaler.transform(cohort, scaling, reference)
    lacking = _check_genes(signature, cohort, scaled.missing, "absent or constant")

    known_mixed = mixed or signature.outcome.has_contrast(cohort.y)
    if reference:
        with_calls, cautions = check_reference(cohort, reference)
    elif scaling == FROZEN:
        with_calls, cautions = check_platform(signature, cohort, known_mixed)
    elif scaling == COHORT:
        with_calls, cautions = check_batch(signature, cohort, known_mixed)
    else:
        with_calls, cautions = np.ones(len(cohort), bool), anchor_cautions
    if not with_calls.all():
        cautions = ranked(Rank.CONCLUSION, cautions)
    if lacking:
        owner = f"{cohort.name} or its reference" if reference else cohort.name
        cautions.append(f"{owner} lacks {listing(lacking, len(lacking))}; the training mean is imputed.")
    controls = in_reference(cohort, reference) if reference else None
    scores = signature.apply(scaled, with_calls if controls is None else with_calls & ~controls)
    return prediction_table(signature, cohort.samples.assign(cohort=cohort.name), scores, controls), lacking, cautions


def _check_genes(signature: Signature, cohort: Cohort, missing: Bools, fault: str) -> list[str]:
    """The genes that no sample has. ``missing`` is samples × genes."""
    unusable = np.asarray(missing.all(axis=0))
    lacking = [gene for gene, bad in zip(signature.genes, unusable, strict=True) if bad]
    if lacks_too_many(unusable):
        advice = (
            "The gene ids were recognised, so give data that has these genes, or run find with --genes of this "
            "platform."
        )
        if not (are_human_genes(signature.genes) and are_human_genes(cohort.genes.tolist())):
            advice = (
                f"The file's gene ids look like {listing(cohort.genes[:3])}. Give data that has these genes under the "
                "same ids, or map its ids with --platform."
            )
        raise InputError(
            f"{cohort.source}: {len(lacking)} of the signature's {counted(len(signature.genes), 'gene')} are {fault} "
            f"({listing(lacking)}), and at most a third may be missing. {advice}"
        )
    return lacking
