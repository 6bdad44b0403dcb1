"""How the training values were stored, and how new values come to be treated in the same way."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genesift.engine.data.composition import needs_no_sum
from genesift.engine.data.scaler import Scaler
from genesift.engine.data.scaling import MIN_COHORT_SAMPLES
from genesift.engine.data.study import COUNTS, CT, FROZEN, LINEAR, LOG, SAMPLE, Cohort, CountProfile, Study, values_of
from genesift.engine.errors import InputError
from genesift.engine.io.qpcr import FAILED, MOST_ASSAYS, in_ct_range
from genesift.engine.io.reference_genes import lacking, on_reference_genes
from genesift.engine.io.value_scale import (
    LARGEST_LOG,
    MANY_VALUES,
    MOST_PER_MILLION,
    TREATMENTS,
    is_centred,
    read_as,
    undo_logs,
)
from genesift.engine.model.platform import PlatformProfile
from genesift.engine.names import counted, listing
from genesift.kernels.arrays import Floats

MIXED = "mixed"
MIN_GENE_SHARE = 0.5
"""Of the number of training genes: a table of counts with fewer is an excerpt, whose sum is no library size."""


class StoredScale(NamedTuple):
    kind: str
    """What the training values were taken for, or ``mixed`` if the cohorts differ."""
    looked: str
    """What they looked like. It differs from ``kind`` where the user overrode it."""
    genes: int
    """The number of genes that the training cohorts shared."""
    reference_genes: tuple[str, ...] = ()
    """On which every training cohort was normalised."""
    count_profile: CountProfile | None = None
    """Against which training counts were corrected for composition."""

    @property
    def overridden(self) -> bool:
        return self.kind != self.looked and MIXED not in (self.kind, self.looked)

    def overrides(self, cohort: Cohort) -> bool:
        """Whether the training's override holds for new values: they look the same, and have none of their own."""
        return self.overridden and not cohort.scale.stated and cohort.scale.looks == self.looked

    def needs_rereading(self, cohort: Cohort) -> bool:
        """Logarithms have lost the negative values, and a quantifier's counts cannot be turned into its TPM."""
        if self.kind == LINEAR:
            return cohort.scale.has_tpm and cohort.scale.kind == COUNTS and not cohort.scale.stated
        return self.kind in (LOG, CT) and self.overrides(cohort) and cohort.scale.kind != self.kind


def stored_scale(training: Study) -> StoredScale:
    kinds, looks = {c.scale.kind for c in training.cohorts}, set(map(_look, training.cohorts))
    references = {cohort.scale.reference_genes for cohort in training.cohorts}
    kind, looked = (found.pop() if len(found) == 1 else MIXED for found in (kinds, looks))
    genes = len(training.cohorts[0].genes) + training.unlisted
    profile = next((cohort.count_profile for cohort in training.cohorts if cohort.count_profile), None)
    return StoredScale(kind, looked, genes, references.pop() if len(references) == 1 else (), profile)


def _look(cohort: Cohort) -> str:
    """How a panel will look, in a file of any name. Among many log2 protein intensities, a few look like Ct values."""
    if cohort.scale.kind not in (LOG, CT) or cohort.scale.looks not in (LOG, CT) or cohort.totals is None:
        return cohort.scale.looks
    return CT if in_ct_range(undo_logs(cohort.values[:10], cohort.scale.kind, cohort.totals[:10])) else LOG


class _Levels(NamedTuple):
    """Where some genes lay in training, in log2 units."""

    genes: tuple[str, ...]
    usual: Floats


def as_trained(
    cohort: Cohort, trained: StoredScale, scaler: Scaler, profile: PlatformProfile | None, scaling: str
) -> Cohort:
    """Frozen scaling takes values as they come, and so does sample scaling without anchors. Both need them stored and
    normalised as in training. The others can do with values of another kind.
    """
    levels = _training_levels(scaler, profile, scaling)
    anchored = bool(scaling == SAMPLE and scaler.sample and scaler.sample.profile.anchors)
    fixed = levels is not None and not anchored
    guessed = not cohort.scale.stated and trained.kind not in (cohort.scale.kind, MIXED)
    bright = scaling != FROZEN and _is_unlogged_panel(cohort, trained, scaler)
    if levels and anchored and _is_open(cohort, trained):
        cohort = _as_each_alone(cohort, trained, levels, bright=bright)
    elif bright:
        cohort = _as_unlogged(cohort, trained.kind)
    elif guessed and trained.overrides(cohort):
        cohort = _overridden(cohort, trained.kind)
    elif guessed and trained.kind == CT and cohort.scale.kind == LOG and len(cohort.genes) < MOST_ASSAYS:
        raise InputError(
            f"{cohort.source}: the training values were Ct values, and these are lower than most Ct values are. "
            "Pass --scale ct if they are Ct or ΔCt values too, or --scale log if they are log expression."
        )
    elif guessed and levels and fixed:
        cohort = _as_kind(cohort, trained.kind, levels, scaling, scaler)
    cohort = _with_reference_genes(cohort, trained, scaler, fixed=fixed)
    excerpt = (
        cohort.scale.kind == COUNTS
        and not cohort.scale.reference_genes
        and len(cohort.genes) < MIN_GENE_SHARE * trained.genes
        and not needs_no_sum(cohort, trained.count_profile)
    )
    # Anchors take out the depth, whatever the counts were divided by.
    if excerpt and not anchored and (trained.kind == COUNTS or not cohort.scale.stated):
        raise InputError(
            f"{cohort.source} has counts of {counted(len(cohort.genes), 'gene')}, where the training data had "
            f"{trained.genes:,}, so their sum is not a sample's library size. Give the whole table, or counts per "
            "million with --scale linear."
        )
    return cohort


def _training_levels(scaler: Scaler, profile: PlatformProfile | None, scaling: str) -> _Levels | None:
    """Only the scalings that take each sample alone compare it with the training."""
    if scaling == FROZEN and profile:
        usual = np.concatenate([(profile.low + profile.high) / 2, profile.landmarks.means])
        return _Levels((*scaler.genes, *profile.landmarks.genes), usual)
    if scaling == SAMPLE and scaler.sample:
        anchors, anchor_levels, levels, _ = scaler.sample.profile
        return _Levels((*scaler.genes, *anchors), np.concatenate([levels, anchor_levels]))
    return None


def _with_reference_genes(cohort: Cohort, trained: StoredScale, scaler: Scaler, *, fixed: bool) -> Cohort:
    """A ``fixed`` scale holds only on the training's reference genes. Other scalings can do with others, or none."""
    wanted, own = trained.reference_genes, cohort.scale.reference_genes
    if wanted == own or cohort.scale.kind != trained.kind:
        return cohort
    if fixed and not wanted:
        raise InputError(
            f"{cohort.source} was normalised on {listing(own)}, and the training data was not. Give the values as they "
            f"were given in training, or use {_other_platform(scaler)}."
        )
    return on_reference_genes(cohort, wanted) if fixed or not (own or lacking(cohort, wanted)) else cohort


def _is_open(cohort: Cohort, trained: StoredScale) -> bool:
    """Whether nothing but the look of the batch has decided how its values are read."""
    scale = cohort.scale
    told = scale.stated or scale.reference_genes or scale.has_tpm or CT in (scale.kind, scale.looks, trained.kind)
    return not (told or trained.overrides(cohort) or (trained.overridden and trained.kind == LOG))


def _as_each_alone(cohort: Cohort, trained: StoredScale, levels: _Levels, *, bright: bool) -> Cohort:
    """A batch shows more of its scale than one sample does. So that both are read alike, the training decides."""
    assert cohort.totals is not None
    stored = undo_logs(values_of(cohort.collapse_by_max(), levels.genes), cohort.scale.kind, cohort.totals)
    whole = bool(2 * np.count_nonzero(stored[stored > 0].round(6) % 1) < np.count_nonzero(stored > 0))
    negative = cohort.scale.floored or np.fmin.reduce(cohort.values, axis=None) < 0
    if cohort.scale.kind == LOG and not bright:
        votes = [_is_unlogged(sample, levels.usual, trained.kind) for sample in stored]
        if not (np.mean(votes) >= 1 / 2 or (whole and trained.kind == COUNTS and not negative)):
            return cohort
    depth = float(np.median(cohort.totals))
    if negative:
        counts = False
    elif trained.kind == LINEAR:
        # With fewer genes, one sample does not tell counts from rounded intensities.
        counts = cohort.scale.kind == COUNTS and whole and len(cohort.genes) >= MANY_VALUES
    elif trained.kind == COUNTS:
        # Fractions are counts per million if they sum to that, or are an excerpt, whose sum is no depth.
        counts = whole or not (np.isclose(depth, 1e6, rtol=0.01) or len(cohort.genes) < MIN_GENE_SHARE * trained.genes)
    else:
        counts = cohort.scale.kind != LINEAR and (whole or depth > MOST_PER_MILLION)
    kind = COUNTS if counts else LINEAR
    if kind == cohort.scale.kind:
        return cohort
    reread = read_as(cohort, kind)
    return reread if kind == trained.kind else replace(reread, scale=reread.scale._replace(looks=kind))


def _is_unlogged(sample: Floats, usual: Floats, trained: str) -> bool:
    """Whether a sample's logarithms follow the training's levels twice as closely as its values do, but for a shift.

    Nearness alone would take the logarithms of a brighter platform for unlogged.
    """
    seen = ~np.isnan(sample) & (sample != FAILED)
    sample, usual = sample[seen], usual[seen]
    if not sample.size or is_centred(sample):
        return False
    errors = np.array([np.log2(np.maximum(sample, 0) + 1), sample]) - usual
    (far, far_as_stored), (misfit, misfit_as_stored) = (
        np.abs(errors - shift).mean(axis=1) for shift in (0, np.median(errors, axis=1, keepdims=True))
    )
    # Levels that genesift did not log itself may be of another base, or of ratios, so they need a high value too.
    near = far < far_as_stored and sample.min() >= 0 and (trained in (COUNTS, LINEAR) or sample.max() > LARGEST_LOG / 2)
    return bool(2 * misfit < misfit_as_stored and (near or sample.max() > LARGEST_LOG))


def _is_unlogged_panel(cohort: Cohort, trained: StoredScale, scaler: Scaler) -> bool:
    """A few genes pass for logged if only one or two are bright. One high value alone may be a code such as 999."""
    if cohort.scale.stated or cohort.scale.kind != LOG or (trained.overridden and trained.kind == LOG):
        return False
    bright = any(len(np.unique(gene[gene > 2 * LARGEST_LOG])) > 1 for gene in values_of(cohort, scaler.genes).T)
    return bright and (scaler.format_1 or not is_centred(cohort.values))


def _as_unlogged(cohort: Cohort, trained: str) -> Cohort:
    if trained in (COUNTS, LINEAR):
        return read_as(cohort, trained)
    return read_as(replace(cohort, scale=cohort.scale._replace(looks=LINEAR)), LINEAR)


def _overridden(cohort: Cohort, kind: str) -> Cohort:
    if kind == LOG and cohort.scale.kind == LINEAR and (cohort.values == 0).any():
        raise InputError(
            f"{cohort.source} was read as linear, but the training data as log-transformed. Pass scale='log' for it."
        )
    return read_as(cohort, kind)


def _other_platform(scaler: Scaler) -> str:
    return "--reference with known controls" if scaler.controls else "--scaling cohort on a batch"


def _as_kind(cohort: Cohort, kind: str, levels: _Levels, scaling: str, scaler: Scaler) -> Cohort:
    if CT in (kind, cohort.scale.kind):
        raise InputError(
            f"{cohort.source}: the values appear to be {TREATMENTS[cohort.scale.kind][0]}, but the training values "
            f"were {TREATMENTS[kind][0]}. If these values are also of that kind, pass --scale {kind}. For another "
            f"platform, use {_other_platform(scaler)}{', or --scaling sample' if scaling == FROZEN else ''}."
        )
    if kind == LOG:
        raise InputError(
            f"{cohort.source}: the values appear to be {TREATMENTS[cohort.scale.kind][0]}, but the training values "
            "were log-transformed, so they would lie outside the training range. Transform them as the training "
            f"values were, or pass --scale {cohort.scale.kind} if genesift's own transformation is the same. For "
            f"another platform, use {'--reference, or ' * bool(scaler.controls)}--scaling cohort on a batch of at "
            f"least {MIN_COHORT_SAMPLES} samples."
        )
    if cohort.scale.kind != LOG:
        return read_as(cohort, kind)
    if kind == COUNTS and np.nanmin(cohort.values) < 0:
        return cohort
    # A few dim genes look logged whether they are or not. The reading that is nearer to the training values is right.
    return min(cohort, read_as(cohort, kind), key=lambda reading: _distance(reading, levels))


def _distance(cohort: Cohort, levels: _Levels) -> float:
    return float(np.nansum(np.abs(values_of(cohort.collapse_by_max(), levels.genes) - levels.usual)))
