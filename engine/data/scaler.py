"""Brings new samples into the units of a fitted model, in validation and in ``predict`` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesift.engine.data.outcome import CONTROL, Outcome
from genesift.engine.data.sample_scaling import (
    Normalised,
    SampleScale,
    few_genes_cautions,
    normalise_training,
    sample_scale,
    with_anchors,
)
from genesift.engine.data.scaling import (
    MIN_REFERENCE,
    MIN_TRAINING_CONTROLS,
    UNITS,
    Pooled,
    Scale,
    check_scalable,
    cohort_scales,
    control_scale,
    observed_mean,
    outlier_samples,
    own_scale,
    pool_on,
)
from genesift.engine.data.splits import Split
from genesift.engine.data.study import COHORT, FROZEN, REFERENCE, SAMPLE, Cohort, Study, values_of
from genesift.engine.errors import InputError, Rank, check_choice
from genesift.engine.names import counted
from genesift.engine.options.groups import SCALINGS
from genesift.kernels.arrays import Bools, Floats


class Controls(NamedTuple):
    """Where the training controls lie in a model's units. A new platform's known controls stand for them."""

    means: Floats
    deviations: Floats
    """Within a cohort. 0 for a gene of which nothing is known."""

    def scale_for(self, reference: Floats) -> Scale:
        """The scale that gives these controls the same means and deviations. A gene with few values has none."""
        centre, deviation = control_scale(reference)
        known = (self.deviations > 0) & ((~np.isnan(reference)).sum(axis=0) >= MIN_REFERENCE)
        spread = deviation / np.where(known, self.deviations, np.nan)
        return Scale(centre - self.means * spread, spread)


class Scaled(NamedTuple):
    X: Floats
    """Samples × genes, without gaps."""
    missing: Bools
    """Where a value was replaced by the training mean."""
    reasons: NDArray[np.object_]
    """For each sample, why sample scaling withholds its call. Empty if it does not."""


@dataclass(frozen=True, eq=False)
class Scaler:
    genes: tuple[str, ...]
    units: str
    scaling: str
    """How new samples are scaled unless the user says otherwise."""
    means: Floats
    """In scaled units. A missing value takes its gene's."""
    frozen: Scale | None = None
    """A single training cohort's."""
    controls: Controls | None = None
    """What reference scaling needs."""
    sample: SampleScale | None = None
    """What sample scaling needs."""
    deviations: Floats | None = None
    """Of the training values, if sample scaling put them into the model's units. Cohort scaling must match them."""
    format_1: bool = False
    """Such a signature keeps its scores: tables are read by its rules, and cohort scaling keeps ``outlier_samples``."""

    def transform(self, cohort: Cohort, scaling: str, reference: Cohort | None = None) -> Scaled:
        if not self.genes:
            nothing = np.empty((len(cohort), 0))
            return Scaled(nothing, nothing.astype(bool), np.full(len(cohort), "", object))
        cohort = cohort if scaling == COHORT else cohort.collapse_by_max()
        values, reasons = values_of(cohort, self.genes), np.full(len(cohort), "", object)
        if scaling == SAMPLE:
            assert self.sample
            anchors = values_of(cohort, self.sample.profile.anchors)
            scaled = self.sample.scale.apply(self.sample.profile.normalise(values, anchors))
            reasons = self.sample.check.reasons(cohort, anchors)
        elif scaling == REFERENCE:
            assert reference
            scaled = self._on_reference(cohort, values, reference.collapse_by_max())
        elif scaling == FROZEN:
            assert self.frozen
            scaled = self.frozen.apply(values)
        else:
            kept = values if self.format_1 else values[~outlier_samples(cohort, values)]
            scaled = UNITS[self.units](kept).apply(values)
            scaled = scaled if self.deviations is None else self.means + scaled * self.deviations
        missing = np.isnan(scaled)
        return Scaled(np.where(missing, self.means, scaled), missing, reasons)

    def _on_reference(self, cohort: Cohort, values: Floats, reference: Cohort) -> Floats:
        """A sample-scaled model gets normalised values, wherever both the sample and the controls have anchors."""
        assert self.controls
        controls = values_of(reference, self.genes)
        scaled = self.controls.scale_for(controls).apply(values)
        if not (self.sample and self.scaling == SAMPLE):
            return scaled
        profile = self.sample.profile
        new, known = (
            profile.normalise(*both)
            for both in (
                (values, values_of(cohort, profile.anchors)),
                (controls, values_of(reference, profile.anchors)),
            )
        )
        refined = self.controls.scale_for(known).apply(new)
        return np.where(np.isnan(refined).all(axis=1, keepdims=True), scaled, refined)

    def held_out(self, split: Split) -> Scaled:
        """The held-out samples, as ``predict`` would scale them if it were handed their whole cohorts."""
        parts = [
            [array[rows] for array in self.transform(cohort, self.scaling, split.reference(k))]
            for k, (cohort, rows) in enumerate(
                zip(split.study.cohorts, split.study.by_cohort(split.held_out), strict=True)
            )
            if rows.any()
        ]
        return Scaled(*map(np.concatenate, zip(*parts, strict=True)))


class ScaledTraining(NamedTuple):
    scaler: Scaler
    pooled: Pooled
    training: Study
    """On the scaler's genes."""
    normalised: Normalised | None = None
    """Under sample scaling."""


def fit_scaler(training: Study, genes: Sequence[str], units: str, *, every_scaling: bool = False) -> ScaledTraining:
    """A fold needs only the study's own scaling. A signature needs ``every_scaling`` that a user may ask for."""
    genes, scaling, single = tuple(sorted(genes)), training.scaling, len(training.cohorts) == 1
    training = (with_anchors(training) if every_scaling and single else training).with_genes(genes)
    # The model must see repeated ids as it will see them in new samples.
    collapsed = training.with_cohorts(cohort.collapse_by_max() for cohort in training.cohorts)
    if scaling == SAMPLE:
        normalised = normalise_training(collapsed, genes)
        X, y, means = pooled = normalised.pooled
        scaler = Scaler(genes, units, scaling, means, sample=sample_scale(collapsed, normalised, every_scaling))
        if every_scaling:
            controls = (
                Controls(X[~y].mean(axis=0), X[~y].std(axis=0, ddof=1)) if training.outcome.has_controls else None
            )
            scaler = replace(scaler, controls=controls, deviations=X.std(axis=0))
        return ScaledTraining(scaler, pooled, collapsed, normalised)
    training = training if scaling == COHORT else collapsed
    scales = cohort_scales(training, units)
    pooled, frozen, sample = pool_on(training, scales), None, None
    if scaling == FROZEN or (every_scaling and single):
        frozen = own_scale(collapsed.cohorts[0], units)
    if frozen and every_scaling:
        sample = replace(sample_scale(collapsed, normalise_training(collapsed, genes), True), scale=frozen)
    on_controls = scaling == REFERENCE or (every_scaling and training.outcome.has_controls)
    controls = _training_controls(training, scales) if on_controls else None
    scaler = Scaler(
        genes, units, scaling, pooled.means, frozen, controls, sample if sample and sample.normalisers else None
    )
    return ScaledTraining(scaler, pooled, training)


def _training_controls(training: Study, scales: list[Scale]) -> Controls:
    """The mean over the cohorts, each of which has its scale."""
    own = [own_scale(cohort, REFERENCE) for cohort in training.cohorts]
    means = np.array([scale.apply(centre) for (centre, _), scale in zip(own, scales, strict=True)])
    steps = np.array([scale.apply(centre + step) for (centre, step), scale in zip(own, scales, strict=True)]) - means
    return Controls(np.nan_to_num(observed_mean(means)), np.nan_to_num(observed_mean(steps)))


def pool(training: Study, units: str) -> Pooled:
    """What a search is given. Sample scaling has units of its own, whatever the strategy's."""
    if training.scaling == SAMPLE:
        return normalise_training(training).pooled
    return pool_on(training, cohort_scales(training, units))


def with_scaling(study: Study, asked: str | None) -> Study:
    """The study as a strategy must be handed it: with the scaling that was asked for, or else its default."""
    several = len(study.cohorts) > 1
    scaling = (SAMPLE if several else FROZEN) if asked is None else asked
    check_choice("scaling", scaling, SCALINGS)
    if several and scaling == FROZEN:
        raise InputError(
            f"--scaling frozen keeps the scale of a single training cohort, and there are {len(study.cohorts)}. "
            "Use --scaling sample, cohort or reference, or give one cohort."
        )
    if scaling == REFERENCE:
        study.outcome.check_two_classes("--scaling reference")
    for cohort in study.cohorts:
        if scaling == REFERENCE:
            _check_controls(cohort)
        elif scaling == COHORT:
            check_scalable(cohort, "Leave it out, or join it to a cohort that was measured in the same way.")
    study = replace(study, scaling=scaling)
    if scaling != SAMPLE:
        return study
    return with_anchors(study).with_warnings(cautions=few_genes_cautions(study), rank=Rank.LIMITATION)


def check_prevalence(prevalence: float | None, scaling: str, outcome: Outcome) -> None:
    if prevalence is not None:
        outcome.check_two_classes("--prevalence")
    if prevalence is not None and scaling == COHORT:
        raise InputError(
            "--prevalence cannot be combined with cohort scaling, under which sensitivity and specificity change with "
            "a batch's proportion of cases. Use a signature from find --scaling sample, or known controls with "
            "--reference."
        )


def _check_controls(cohort: Cohort) -> None:
    if (count := cohort.samples["patient"][cohort.y == CONTROL].nunique()) < MIN_TRAINING_CONTROLS:
        raise InputError(
            f"{cohort.source}: cohort {cohort.name!r} has controls from {counted(count, 'patient')}, and training "
            f"with --scaling reference needs {MIN_TRAINING_CONTROLS}. Leave it out, or use another --scaling."
        )
