"""Applies a locked signature to new cohorts, with the checks that data from elsewhere needs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError, check_choice
from genesift.engine.names import counted, listing
from genesift.engine.signatures.calls import predictions, reference_note, uncalled_note, without_reference
from genesift.engine.signatures.frozen import values_of
from genesift.engine.signatures.platform_checks import RESCALE, Verdict, check_platform
from genesift.engine.signatures.reference_checks import check_reference, in_reference
from genesift.engine.signatures.scaling import COHORT, FROZEN, REFERENCE, SCALINGS, USUAL_REFERENCE, check_scalable
from genesift.engine.signatures.signature import Signature, lacks_too_many
from genesift.engine.studies.study import Cohort, Study
from genesift.kernels.arrays import Bools


def checked_scaling(signature: Signature, asked: str | None, with_reference: bool) -> str:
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
        study = study.remarking(uncalled_note(table), cautions)
        tables.append(table)
    if seen := [cohort.name for cohort in study.cohorts if signature.was_trained_on(cohort)]:
        caution = f"The signature was trained on samples of {listing(seen, 10)}, so its figures there are too high."
        study = study.remarking(cautions=[caution])
    table = pd.concat(tables, ignore_index=True)
    return Applied(study.remarking(reference_note(table)), table, missing)


def _predict_cohort(
    signature: Signature, cohort: Cohort, scaling: str, mixed: bool, reference: Cohort | None
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The cohort's predictions, the signature's genes that it lacks, and cautions."""
    for given in filter(None, (cohort, reference)):
        _check_genes(signature, given, np.isnan(values_of(given, signature.genes)), "absent")
    if scaling == COHORT:
        frozen = "Use --scaling frozen if they were measured as the training samples were."
        others = "Score them together with more samples from their platform."
        check_scalable(cohort, f"{frozen if signature.frozen else others} Or give known controls with --reference.")
    scores = signature.score(cohort, scaling, reference)
    lacking = _check_genes(signature, cohort, scores.missing, "absent or constant")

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
    table = predictions(signature, cohort, scores, with_calls)
    return without_reference(table, in_reference(cohort, reference)) if reference else table, lacking, cautions


def _check_mixed(cohort: Cohort, mixed: bool) -> Verdict:
    caution = (
        f"{cohort.name} has scores but no calls. Scaling within a cohort assumes both cases and controls, and "
        "would call many of a batch of controls cases. If the batch does hold both, pass --mixed. Otherwise "
        "give known controls with --reference."
    )
    return Verdict(np.full(len(cohort), mixed), [] if mixed else [caution])


def _check_genes(signature: Signature, cohort: Cohort, missing: Bools, fault: str) -> list[str]:
    """The genes that no sample has. ``missing`` is samples × genes."""
    unusable = np.asarray(missing.all(axis=0))
    lacking = [gene for gene, bad in zip(signature.genes, unusable, strict=True) if bad]
    if lacks_too_many(unusable):
        raise InputError(
            f"{cohort.source}: {len(lacking)} of the signature's {counted(len(signature.genes), 'gene')} are {fault} "
            f"({listing(lacking)}), and at most a third may be missing. The file's gene ids look like "
            f"{listing(cohort.genes[:3])}. Give data that has these genes under the same ids, "
            "or map its ids with --platform."
        )
    return lacking
