"""Decides whether new samples were measured as the training samples were, which frozen scaling assumes."""

from typing import NamedTuple

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing
from genesift.engine.signatures.frozen import FrozenScale, values_of
from genesift.engine.signatures.landmarks import MIN_LANDMARKS
from genesift.engine.signatures.scaling import MIN_COHORT_SAMPLES
from genesift.engine.signatures.signature import Signature
from genesift.engine.studies.study import Cohort
from genesift.kernels.arrays import Bools, Floats

RESCALE = (
    f"--scaling cohort, on a batch of at least {MIN_COHORT_SAMPLES} samples that holds both cases and controls, or "
    "--reference with known controls from the same platform"
)
FEW_SAMPLES = 5
"""In a smaller batch, a change of platform can hide among the differences between patients."""


class Verdict(NamedTuple):
    with_calls: Bools
    """For each sample."""
    cautions: list[str]


def check_platform(signature: Signature, cohort: Cohort, mixed: bool) -> Verdict:
    """Refuse values that are plainly off the training scale, and withhold calls on lesser evidence.

    A batch that is known to be ``mixed`` keeps its calls, as it does in validation.
    """
    frozen, trained = signature.frozen, signature.training_samples
    assert frozen
    cohort = cohort.at_peaks()
    own, landmarks = values_of(cohort, signature.genes), values_of(cohort, frozen.landmarks.genes)
    if share := frozen.share_off_scale(own):
        raise InputError(
            f"{cohort.source}: {share:.0%} of the signature's values lie well outside the training range, so they are "
            f"on another scale or platform, and the frozen scale would mislead. Use {RESCALE}."
        )
    effect = "The calls may lean one way" if mixed else "That leaves scores but no calls"
    if evidence := _batch_evidence(frozen, own, landmarks, trained):
        caution = f"{cohort.name} is off the training scale: {evidence}. {effect}. Use {RESCALE}."
        return Verdict(np.full(len(cohort), mixed), [caution])
    strays = frozen.landmarks.strays(landmarks) | frozen.pattern.strays(own, trained)
    cautions = _blind_spots(frozen, cohort, landmarks)
    if strays.any():
        caution = (
            f"{cohort.name}: the values of {listing(cohort.samples['sample'][strays])} are unlike those of either "
            f"training class, as after a failed assay or on another platform. {effect}. Measure them again, or use "
            f"{RESCALE}."
        )
        cautions.insert(0, caution)
    return Verdict(~strays | mixed, cautions)


def _batch_evidence(frozen: FrozenScale, own: Floats, landmarks: Floats, trained: int) -> str | None:
    if drift := frozen.landmarks.drift(landmarks, trained):
        return f"genes unrelated to the classes have moved by {drift:.1f} standard deviations"
    if not frozen.pattern.fits_batch(own, trained):
        return "the signature's genes form a pattern that fits neither class"
    return None


def _blind_spots(frozen: FrozenScale, cohort: Cohort, landmarks: Floats) -> list[str]:
    if not frozen.landmarks.discord:
        reason = "the training data had too few samples or genes to compare with"
    elif not frozen.landmarks.can_judge(landmarks).any():
        reason = f"it has under {MIN_LANDMARKS} of the landmark genes, so give the whole table if there is one"
    elif len(cohort) < FEW_SAMPLES:
        reason = f"only a large change shows in {counted(len(cohort), 'sample')}"
    else:
        return []
    return [
        f"The platform of {cohort.name} could not be fully checked: {reason}. Its calls hold only if it was "
        "measured and normalised as the training samples were."
    ]
