"""A signature: genes, a scale, a model and a threshold, all fixed on training samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from genesift.engine.data.adjustment import net_differences
from genesift.engine.data.composition import on_profile
from genesift.engine.data.outcome import Confusion, Outcome, ScoreLine, TrainingScores
from genesift.engine.data.scaler import Scaled, Scaler, fit_scaler
from genesift.engine.data.study import COHORT, FROZEN, REFERENCE, SAMPLE, Cohort, Study, values_of
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.io.gene_ids.spelling import spelt_like
from genesift.engine.model.expected_scores import expected_scores
from genesift.engine.model.platform import PlatformProfile, fit_profile
from genesift.engine.model.stored_scale import StoredScale, stored_scale
from genesift.engine.model.strategy import Context, Equation, Model, NoGenes, Panel, Strategy, finite_scores
from genesift.engine.records import Estimate
from genesift.engine.stats.calibration import Calibration
from genesift.kernels.arrays import Bools, Floats, Ints

MAX_MISSING_SHARE = 1 / 3
"""Of a signature's genes: a cohort that lacks more is refused, and a sample that lacks more gets no call."""
NO_GENES = (
    "has no genes, because its search selected none, so it cannot score samples. Run find again with a higher --fdr, "
    "more samples, or another --strategy."
)


def lacks_too_many(missing: Bools | np.bool_) -> Bools:
    """The last axis is the signature's genes."""
    return np.asarray(missing.sum(axis=-1) > MAX_MISSING_SHARE * missing.shape[-1])


class Scores(NamedTuple):
    scaled: Scaled
    score: Floats
    """With several classes, samples × classes."""
    calls: Ints
    """Encoded by the outcome."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """What a fold fits: all that a score and a call need."""

    strategy: str
    outcome: Outcome
    scaler: Scaler
    model: Model
    threshold: float
    """Between two classes, or between risk groups. NaN for the other outcomes."""
    training_samples: int
    training_cases: int
    """0 unless there are two classes."""
    line: ScoreLine | None = field(default=None, kw_only=True)
    """Puts the model's scores into a trait's units, or makes them the log-odds of several classes."""
    score_scale: tuple[float, float] = field(default=(0.0, 1.0), kw_only=True)
    """Midway between the classes' expected scores, or a trait's mean, and their standard deviation."""
    calibration: Calibration | None = field(default=None, kw_only=True)
    """Fitted on the held-out scores of validation."""

    @property
    def genes(self) -> tuple[str, ...]:
        return self.scaler.genes

    @property
    def case_share(self) -> float:
        return self.training_cases / self.training_samples

    def apply(self, scaled: Scaled, eligible: Bools | bool = True) -> Scores:
        """A sample gets a call if it is ``eligible`` and has enough of the genes."""
        scores = finite_scores(self.model.score(scaled.X), (len(scaled.X), *self.outcome.score_shape), self.strategy)
        scores = self.line.apply(scores) if self.line else scores
        eligible = ~lacks_too_many(scaled.missing) & (scaled.reasons == "") & eligible
        return Scores(scaled, scores, self.outcome.decide(scores, self.threshold, eligible))


def fit_predictor(
    strategy: Strategy, training: Study, panel: Panel, rule: ThresholdRule, context: Context, *, final: bool = False
) -> Predictor:
    """Fit a strategy's model on a panel, and set its threshold. A ``final`` one must meet the rule."""
    if not panel.genes:
        return _without_genes(strategy, training, rule)
    fitted = fit_scaler(training, panel.genes, strategy.units_for(training), every_scaling=final)
    scaler, pooled, outcome = fitted.scaler, fitted.pooled, training.outcome
    model, scores = strategy.fit(pooled, fitted.training, context, panel.held_out)
    scores = finite_scores(scores, (len(training), *outcome.score_shape), strategy.name)
    expected = partial(expected_scores, strategy, model, training, fitted, context)
    # Cohort scaling keeps its paper's threshold. Scores that were held out of the search lack only platform shifts.
    as_given = training.scaling == COHORT or (training.scaling != SAMPLE and panel.held_out is not None)
    threshold, line, scale = outcome.decision(
        TrainingScores(scores, training.y, training.cohort_numbers, expected, as_given), rule, strict=final
    )
    cases = int(pooled.y.sum()) if outcome.has_controls else 0
    return Predictor(
        strategy.name, outcome, scaler, model, threshold, len(training), cases, line=line, score_scale=scale
    )


def _without_genes(strategy: Strategy, training: Study, rule: ThresholdRule) -> Predictor:
    """It predicts what is known without them: the commonest class, or the mean of a trait."""
    outcome, model = training.outcome, NoGenes(training.outcome.score_shape)
    scaler = Scaler((), strategy.units_for(training), training.scaling, np.empty(0))
    if outcome.has_controls:
        cases = int(training.design.target.sum())
        threshold = -1.0 if 2 * cases > len(training) else 1.0
        return Predictor(strategy.name, outcome, scaler, model, threshold, len(training), cases)
    scores = model.score(np.empty((len(training), 0)))
    threshold, line, scale = outcome.decision(
        TrainingScores(scores, training.y, training.cohort_numbers, lambda: None, as_given=True), rule, strict=False
    )
    return Predictor(strategy.name, outcome, scaler, model, threshold, len(training), 0, line=line, score_scale=scale)


@dataclass(frozen=True, eq=False)
class Signature(Predictor):
    """Everything that ``predict`` needs, and nothing about any one training sample."""

    fold_changes: Floats
    """The mean of the cases minus that of the controls, within the training cohorts and after any adjustment.

    For other outcomes it is the slope on their target, or classes × genes with each class against the rest.
    """
    stored: StoredScale
    """Whether the training values were counts, linear or log-transformed."""
    profile: PlatformProfile | None
    """Only a signature from a single cohort has one."""
    threshold_rule: str
    training_digests: tuple[str, ...]
    """One for each training cohort, by which ``predict`` recognises it."""
    held_out_calls: Confusion | None = None
    """From validation."""
    held_out_cohorts: tuple[Confusion, ...] = ()
    """Those calls by cohort. Signatures of format 1 do not have them."""
    held_out_metric: Estimate | None = None
    label_column: str = ""
    """The ``--label`` of training, under which ``predict`` looks for labels too."""

    def __repr__(self) -> str:
        return f"Signature({self.strategy}, {len(self.genes)} genes: {', '.join(self.genes)})"

    @property
    def case(self) -> tuple[str, ...]:
        return self.outcome.case

    @property
    def control(self) -> tuple[str, ...]:
        return self.outcome.control

    @property
    def scaling(self) -> str:
        return self.scaler.scaling

    @property
    def units(self) -> str:
        return self.scaler.units

    @property
    def normalisers(self) -> tuple[str, ...]:
        """The stable genes that sample scaling needs beside the signature's, where no whole table is measured."""
        return self.scaler.sample.normalisers if self.scaler.sample else ()

    @property
    def ids(self) -> list[str]:
        """Of every gene that it reads in a new sample: its own, anchors, landmarks and those of its count profile."""
        anchors = self.scaler.sample.profile.anchors if self.scaler.sample else ()
        landmarks = self.profile.landmarks.genes if self.profile else ()
        counted = self.stored.count_profile.genes if self.stored.count_profile else ()
        return list(dict.fromkeys((*self.genes, *anchors, *landmarks, *counted)))

    @property
    def directions(self) -> list[str]:
        """For each gene, ``up`` or ``down`` in cases, with risk or with the trait. Or the class of its highest mean."""
        if self.outcome.score_shape:
            return self.outcome.decode(self.fold_changes.argmax(axis=0))
        return ["up" if change > 0 else "down" for change in self.fold_changes]

    def score(self, cohort: Cohort, scaling: str, reference: Cohort | None = None) -> Scores:
        """Scale a cohort's values and apply the model. ``predict`` adds the checks that new data needs."""
        reference = reference and self._as_in_training(reference)
        return self.apply(self.scaler.transform(self._as_in_training(cohort), scaling, reference))

    def _as_in_training(self, cohort: Cohort) -> Cohort:
        return on_profile(spelt_like(cohort, self.ids), self.stored.count_profile, self.stored.kind)

    def equation(self) -> Equation | None:
        """The model's linear part: on given or normalised values, on z-scores against controls, or on scaled ones."""
        line, controls, sample = self.model.equation(), self.scaler.controls, self.scaler.sample
        if line and self.line:
            line = Equation(self.line.apply(np.asarray(line.intercept)).tolist(), self.line.slope * line.coefficients)
        if line and controls and self.scaling == REFERENCE:
            intercept = (line.intercept + line.coefficients @ controls.means).tolist()
            return Equation(intercept, line.coefficients * controls.deviations)
        scale = sample.scale if sample and self.scaling == SAMPLE else self.scaler.frozen
        if line and scale and self.scaling in (SAMPLE, FROZEN):
            coefficients = line.coefficients / np.where(scale.spread > 0, scale.spread, np.inf)
            return Equation((line.intercept - coefficients @ np.nan_to_num(scale.offset)).tolist(), coefficients)
        return line

    def was_trained_on(self, cohort: Cohort) -> bool:
        """Recognises a whole training cohort, and with a frozen scale, any batch that holds most of it."""
        used = cohort.take(self.outcome.known(cohort.y)) if self.outcome.has_contrast(cohort.y) else cohort
        if _digest(used, self.genes) in self.training_digests:
            return True
        return self.profile is not None and self.profile.holds_extremes(values_of(cohort.collapse_by_max(), self.genes))


def lock(predictor: Predictor, training: Study, rule: ThresholdRule) -> Signature:
    """Add to the final fit what no fold needs: its description, and what ``predict`` checks new samples against."""
    genes = predictor.genes
    cohorts = training.with_genes(genes).cohorts
    changes = np.array([net_differences(cohort, training.outcome) for cohort in cohorts])
    weights = np.array([len(cohort) * ~np.isnan(own) for cohort, own in zip(cohorts, changes, strict=True)])
    single = training.cohorts[0].collapse_by_max() if predictor.scaler.frozen else None
    return Signature(
        **vars(predictor),
        fold_changes=(np.nan_to_num(changes) * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1),
        stored=stored_scale(training),
        profile=fit_profile(single, genes, training.outcome) if single else None,
        threshold_rule=str(rule) * training.outcome.has_controls,
        label_column=str(dict(training.settings).get("label") or ""),
        training_digests=tuple(sorted(_digest(cohort, genes) for cohort in cohorts)),
    )


def _digest(cohort: Cohort, genes: Sequence[str]) -> str:
    values = np.sort(np.nan_to_num(values_of(cohort, genes)) + 0.0, axis=0)
    return hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()[:16]
