"""Decides whether new samples suit their scaling: frozen, on their own cohort, or on reference controls."""

from typing import NamedTuple

import numpy as np

from genesift.engine.data.classes import Classes
from genesift.engine.data.composition import on_profile
from genesift.engine.data.outcome import CASE, Outcome
from genesift.engine.data.sample_checks import MIN_ANCHORS, MIN_RANKED
from genesift.engine.data.scaling import MIN_COHORT_SAMPLES, control_scale, outlier_samples
from genesift.engine.data.study import COUNTS, CT, LOG, SAMPLE, Cohort, values_of
from genesift.engine.errors import InputError, Rank, ranked
from genesift.engine.io.leakage import MIN_DISTINCT_VALUES, PRECISION, rounding_step
from genesift.engine.io.reference_genes import on_reference_genes
from genesift.engine.io.value_scale import TREATMENTS, read_as
from genesift.engine.model.platform import MIN_LANDMARKS, PlatformProfile
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted, listing, match_ids
from genesift.kernels.arrays import Bools, Floats

MAX_SHARE_GAP = 0.25
"""Between a batch's share of cases and the training's. Cohort scaling moves scores by that part of the class gap."""
FEW_SAMPLES = 5
"""In a smaller batch, a change of platform can hide among the differences between patients."""
MIN_GENES, MAX_GENES = 100, 2000
"""Shared with the reference: how many a check of the platform needs, and how many it takes."""
MAX_DEVIATIONS = 5
"""How far from the controls a sample's median gene may lie. In lung tumours it reaches 4."""


class Verdict(NamedTuple):
    with_calls: Bools
    """For each sample."""
    cautions: list[str]


def remedies(signature: Signature) -> str:
    """The scalings that suit another platform."""
    if not signature.outcome.has_controls:
        batch = f"--scaling cohort, on a batch of at least {MIN_COHORT_SAMPLES} samples similar to the training samples"
        return "--scaling sample, which scores each sample alone, or " * bool(signature.scaler.sample) + batch
    return "--scaling sample, which calls each sample alone; " * bool(signature.scaler.sample) + (
        f"--scaling cohort, on a batch of at least {MIN_COHORT_SAMPLES} samples with both cases and controls, or "
        "--reference with known controls from the same platform"
    )


def check_anchors(signature: Signature, cohort: Cohort) -> list[str]:
    """For sample scaling: refuses a table without the genes to normalise on, and gives cautions."""
    assert signature.scaler.sample
    anchors, normalisers, cautions = signature.scaler.sample.profile.anchors, signature.normalisers, []
    found, outcome = int((~np.isnan(values_of(cohort, anchors))).any(axis=0).sum()), signature.outcome
    if found < min(MIN_ANCHORS, len(anchors)):
        others = "--scaling cohort on a batch similar to the training samples"
        if outcome.has_controls:
            others = "--reference with known controls, or --scaling cohort on a batch that holds both classes"
        raise InputError(
            f"{cohort.source} has {found} of the anchor genes on which each sample is normalised, and needs "
            f"{MIN_ANCHORS}. Give the whole table, or also measure the normalisers {listing(normalisers)}. Or use "
            f"{others}."
        )
    if found < min(MIN_RANKED, len(anchors) / 2):
        cautions.append(
            f"{cohort.name} was normalised on {found} of {len(anchors):,} anchor genes, too few to detect a different "
            f"tissue or most failed assays. Its {outcome.prediction}s are slightly less accurate than from a "
            "genome-wide table."
        )
    if signature.scaling != SAMPLE:
        fitted, remedy = f"{outcome.prediction}s do not allow", ""
        if outcome.has_controls:
            fitted, remedy = "threshold does not allow", "; known controls (--reference) correct that"
        cautions.append(
            f"The signature was validated with {signature.scaling} scaling, so its {fitted} for a change of platform. "
            f"Another platform may shift all scores in one direction{remedy}."
        )
    return cautions


def check_batch(signature: Signature, cohort: Cohort, mixed: bool) -> Verdict:
    """Cohort scaling takes a batch for a mix like the training samples."""
    known, remedy = signature.outcome.known(cohort.y), "give known controls with --reference"
    remedy = f"use --scaling sample, or {remedy}" if signature.scaler.sample else remedy
    calls = f"{signature.outcome.prediction}s"
    counted_in = signature.outcome.has_controls and known.mean() >= 1 / 2
    share = float(signature.outcome.target(cohort.y[known]).mean()) if counted_in else signature.case_share
    if not (mixed or signature.outcome.has_controls):
        cause = (
            "Scaling within a cohort assumes a mix of patients similar to the training samples. If this cohort is "
            "such a mix, pass --mixed. Otherwise use a signature from find --scaling sample"
        )
    elif not mixed:
        cause = (
            "Scaling within a cohort assumes both cases and controls, and would call many samples of an all-control "
            f"batch as cases. If the batch does contain both, pass --mixed. Otherwise {remedy}"
        )
    elif abs(share - signature.case_share) > MAX_SHARE_GAP:
        cause = (
            f"Its labels show {share:.0%} cases, and the training samples had {signature.case_share:.0%}. Scaling "
            f"within a cohort then shifts every score. Instead {remedy}"
        )
    elif lacked := _lacked_classes(signature.outcome, cohort):
        cause = (
            f"No sample is labelled {listing(lacked)}, as some training samples were. Scaling within a cohort then "
            "shifts every score. Instead use a signature from find --scaling sample"
        )
    else:
        outliers = outlier_samples(cohort, values_of(cohort, signature.genes))
        named = f"{listing(cohort.samples['sample'][outliers])} are outliers among its samples"
        if not (signature.scaler.format_1 and outliers.any()):
            caution = f"In {cohort.name}, {named}, and were not used to estimate its scale. Do not trust their {calls}."
            return Verdict(np.ones(len(cohort), bool), [caution] if outliers.any() else [])
        cause = f"{named}, and have shifted every score. Leave them out"
    return Verdict(np.zeros(len(cohort), bool), [f"{cohort.name} has scores but no {calls}. {cause}."])


def _lacked_classes(outcome: Outcome, cohort: Cohort) -> list[str]:
    """Of several classes, in a batch that is mostly labelled. Each stands for an equal share of the training."""
    if not isinstance(outcome, Classes) or outcome.known(cohort.y).mean() < 1 / 2:
        return []
    lacked = [label for k, label in enumerate(outcome.labels) if k not in cohort.y]
    return lacked if len(lacked) > MAX_SHARE_GAP * len(outcome.labels) else []


def check_platform(signature: Signature, cohort: Cohort, mixed: bool) -> Verdict:
    """Refuse values that are plainly off the training scale, and withhold calls on lesser evidence.

    A batch that is known to be ``mixed`` keeps its calls, as it does in validation.
    """
    profile, trained, outcome = signature.profile, signature.training_samples, signature.outcome
    assert profile
    cohort = cohort.collapse_by_max()
    own, landmarks = values_of(cohort, signature.genes), values_of(cohort, profile.landmarks.genes)
    outliers = profile.landmarks.outliers(landmarks) | profile.pattern.outliers(own, trained)
    outliers |= [
        bool(profile.share_off_scale(values) or profile.landmarks.drift(marks, trained))
        for values, marks in zip(own[:, None], landmarks[:, None], strict=True)
    ]
    # A few failed assays say nothing of the platform, and must not cost the other samples their calls.
    usual = ~outliers if outliers.mean() <= 1 / 2 else np.ones(len(cohort), bool)
    if share := profile.share_off_scale(own[usual]):
        raise InputError(
            f"{cohort.source}: {share:.0%} of the signature's values lie well outside the training range, so they are "
            "on another scale or platform, and frozen scaling would give misleading scores. Use "
            f"{remedies(signature)}."
        )
    calls = f"{outcome.prediction}s"
    effect = f"The {calls} may be biased in one direction" if mixed else f"Scores are reported, but no {calls}"
    if evidence := _batch_evidence(profile, own[usual], landmarks[usual], trained, outcome):
        caution = f"{cohort.name} is not on the training scale: {evidence}. {effect}. Use {remedies(signature)}."
        return Verdict(np.full(len(cohort), mixed), ranked(Rank.CONCLUSION, [caution]))

    cautions = ranked(Rank.LIMITATION, _blind_spots(profile, cohort, landmarks, calls))
    if outliers.any():
        training = "either training class" if outcome.has_controls else "the training samples"
        caution = (
            f"{cohort.name}: the values of {listing(cohort.samples['sample'][outliers])} are unlike those of "
            f"{training}, as after a failed assay or on another platform. {effect}. Measure them again, or use "
            f"{remedies(signature)}."
        )
        cautions.insert(0, caution)
    return Verdict(~outliers | mixed, cautions)


def _batch_evidence(
    profile: PlatformProfile, own: Floats, landmarks: Floats, trained: int, outcome: Outcome
) -> str | None:
    unrelated, unfit = (
        ("the classes", "neither class") if outcome.has_controls else ("the outcome", "no training sample")
    )
    if drift := profile.landmarks.drift(landmarks, trained):
        return f"genes unrelated to {unrelated} have shifted by {drift:.1f} standard deviations"
    if not profile.pattern.fits_batch(own, trained):
        return f"the signature's genes form a pattern that fits {unfit}"
    return None


def _blind_spots(profile: PlatformProfile, cohort: Cohort, landmarks: Floats, calls: str) -> list[str]:
    if not profile.landmarks.distance:
        reason = "the training data had too few samples or genes to compare with"
    elif not profile.landmarks.can_judge(landmarks).any():
        reason = (
            f"it has fewer than {MIN_LANDMARKS} of the landmark genes that are used to detect a platform shift, so "
            "give the whole table if there is one"
        )
    elif len(cohort) < FEW_SAMPLES:
        reason = f"only a large shift can be detected in {counted(len(cohort), 'sample')}"
    else:
        return []
    return [
        f"The platform of {cohort.name} could not be fully checked: {reason}. Its {calls} are valid only if it was "
        "measured and normalised as the training samples were."
    ]


def stored_like(cohort: Cohort, reference: Cohort) -> Cohort:
    """One sample, or a few genes, can pass for another kind of values than a larger table of the same kind."""
    kind = reference.scale.kind
    if cohort.scale.kind == kind:
        return _normalised_like(cohort, reference)
    if kind == LOG or cohort.scale.stated or CT in (kind, cohort.scale.kind) or cohort.scale.reference_genes:
        raise InputError(
            f"{cohort.source}: the values are {TREATMENTS[cohort.scale.kind][0]}, and those of the reference "
            f"{reference.source} are {TREATMENTS[kind][0]}. Give both as they were measured, or say with --scale how "
            "both are stored."
        )
    if cohort.scale.kind != LOG:
        return _read_like(cohort, reference)
    # Values that look logged may be, or may be dim. The reading that is nearer to the controls is right.
    unlogged = [_read_like(cohort, reference)] if kind != COUNTS or np.nanmin(cohort.values) >= 0 else []
    return min([cohort, *unlogged], key=lambda reading: np.nansum(_distances(reading, reference)))


def _read_like(cohort: Cohort, reference: Cohort) -> Cohort:
    """Values that become counts only now have missed the correction for composition that the reference had."""
    reread = _normalised_like(read_as(cohort, reference.scale.kind), reference)
    return on_profile(reread, reference.count_profile, COUNTS)


def _normalised_like(cohort: Cohort, reference: Cohort) -> Cohort:
    own, wanted = cohort.scale.reference_genes, reference.scale.reference_genes
    if own and not wanted:
        raise InputError(
            f"{cohort.source} was normalised on {listing(own)}, and the reference {reference.source} was not. Name "
            "genes that both have with --reference-genes."
        )
    return cohort if own == wanted else on_reference_genes(cohort, wanted)


def _shared_values(cohort: Cohort, reference: Cohort) -> tuple[Floats, Floats]:
    indices = match_ids(reference.genes, cohort.genes.tolist())
    columns = np.flatnonzero(indices >= 0)
    columns = columns[:: -(-len(columns) // MAX_GENES) or 1]
    return cohort.collapse_by_max().values[:, indices[columns]], reference.collapse_by_max().values[:, columns]


def in_reference(cohort: Cohort, reference: Cohort) -> Bools:
    """The samples that are among the controls: with the same id and values but for rounding, or renamed."""
    new, controls = _shared_values(cohort, reference)
    found, measured = np.zeros(len(cohort), bool), np.isfinite(new).sum(axis=1) > 0
    for name, control in zip(reference.samples["sample"], controls, strict=True):
        for k in np.flatnonzero(cohort.samples["sample"] == name):
            leeway = max(map(rounding_step, (new[k], control))) / 2 + PRECISION * np.abs(control)
            found[k] |= not (np.abs(new[k] - control) > leeway).any()
        if len(np.unique(control)) >= MIN_DISTINCT_VALUES:
            near = np.flatnonzero(_equal(new[:, :MIN_DISTINCT_VALUES], control[:MIN_DISTINCT_VALUES]))
            found[near] |= measured[near] & _equal(new[near], control)
    if (cases := found & (cohort.y == CASE)).any():
        raise InputError(
            f"{cohort.source} labels {listing(cohort.samples['sample'][cases])} as cases, but they are in the "
            f"reference {reference.source}, which must be controls. Take them out of it, or correct the labels."
        )
    return found


def _equal(rows: Floats, row: Floats) -> Bools:
    return np.asarray(np.isclose(rows, row, rtol=PRECISION, equal_nan=True).all(axis=1))


def _distances(cohort: Cohort, reference: Cohort) -> Floats:
    """Samples × shared genes, in the controls' standard deviations."""
    new, controls = _shared_values(cohort, reference)
    return np.abs(control_scale(controls).apply(new))


def check_reference(cohort: Cohort, reference: Cohort) -> Verdict:
    """No disease moves most genes far, so a sample in which they are far from the controls was measured otherwise."""
    distances = _distances(cohort, reference)
    compared = (~np.isnan(distances)).sum(axis=1)
    outliers = (compared >= MIN_GENES) & ((distances > MAX_DEVIATIONS).sum(axis=1) > compared / 2)
    caution = (
        f"{cohort.name}: no call for {listing(cohort.samples['sample'][outliers])}. Most genes lie over "
        f"{MAX_DEVIATIONS} standard deviations from the reference, as after a failed assay or on another platform. "
        "Give controls that were measured and normalised with these samples."
    )
    guessed = (
        ""
        if cohort.scale.stated
        else " With so few genes, values can appear log-transformed when they are not; if so, pass --scale."
    )
    blind = (
        f"{cohort.name} shares fewer than {MIN_GENES} genes with its reference, too few to check that both were "
        f"measured and normalised alike. Its calls are valid only if they were.{guessed}"
    )
    return Verdict(~outliers, [caution] if outliers.any() else [blind] if compared.max() < MIN_GENES else [])
