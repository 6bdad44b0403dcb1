"""``sift``: genes ranked by robust evidence, and by the support of their co-expressed partners. See docs/sift.md.

Among genes of like t, those that hold in a new cohort differ in their ranks too, and not only through a few samples.
They also move with other genes that differ, which an artefact of one probe or a lucky draw does not.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from genesift.engine.data.outcome import Outcome, Target
from genesift.engine.data.scaling import Pooled
from genesift.engine.data.splits import FOLDS, MIN_COHORTS, MIN_PATIENTS, PatientFolds, apart_from, person_numbers
from genesift.engine.data.study import Study
from genesift.engine.methods.ranking import (
    DECIMALS,
    DEFAULT_SIZE,
    LinearModel,
    Ranking,
    TrainingSet,
    best_first,
    column_norms,
    fit_signed_mean,
    signed_mean_scores,
)
from genesift.engine.model.strategy import Context, Model
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import task_key
from genesift.kernels.spearman import row_ranks

CANDIDATES = 1500
"""The genes of largest correlation, which alone are ranked and supported. The others follow them in that order."""
PARTNERS, NEIGHBOURS = 300, 5
"""A gene's support is its mean correlation with its five closest among so many of the strongest genes."""
SUPPORT = 2.0
"""What a support of 1 adds to a gene's effect, in standard errors. It decides only between genes of like evidence."""
SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
"""Among which it chooses its own."""
FEW_GENES, NO_LOSS = 5, 0.002
"""A smaller panel's metric varies so much that a real loss would pass for noise, so it may lose only this."""
REPLICATES = 200
_MAX_CORRELATION = 0.95**0.5


@dataclass(frozen=True)
class Sift(Ranking):
    name = "sift"
    description = "the genes with the most robust and best supported effects"
    outcomes = (Outcome,)

    def rank(self, training: TrainingSet) -> Iterable[int]:
        return ranking(training.X, training.y, training.cohorts)

    def default_size(self, training: TrainingSet) -> int:
        """The smallest within one standard error of the best, in a cross-validation of the training samples."""
        if training.study.count_patients() < MIN_PATIENTS or (curve := size_curve(training)) is None:
            return DEFAULT_SIZE
        losses = curve[curve[:, 0].round(DECIMALS).argmax()] - curve
        allowed = np.where(np.array(SIZES) < FEW_GENES, NO_LOSS, np.maximum(losses[:, 1:].std(axis=1), NO_LOSS))
        return SIZES[int(np.argmax(losses[:, 0] <= allowed))]

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        if pooled.y.ndim > 1:
            model = fit_signed_mean(pooled)
        else:
            weights = gene_weights(pooled.X, pooled.y, training.cohort_numbers)
            model = LinearModel(0.0, weights / (np.abs(weights).sum() or 1.0))
        return model, model.score(pooled.X)

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        return _panel_scores(pooled, training.cohort_numbers, new, panels)


def _within(values: Floats, cohorts: Ints) -> Floats:
    """Less each cohort's mean."""
    members = (np.unique(cohorts)[:, None] == cohorts).astype(np.float64)
    centred: Floats = values - members.T @ (members @ values / members.sum(axis=1, keepdims=True))
    return centred


def _unit_contrast(y: Target, cohorts: Ints) -> Floats:
    """Samples × the target's columns, centred within cohorts, with a variance of 1."""
    contrast = _within(y.reshape(len(y), -1).astype(np.float64), cohorts)
    return np.asarray(contrast * np.sqrt(len(y)) / column_norms(contrast))


class _Evidence:
    """The target's columns × genes: the mean of two correlations within cohorts, of the values and of their ranks."""

    def __init__(self, X: Floats, contrast: Floats, cohorts: Ints) -> None:
        X, self.ranks = _within(X, cohorts).round(DECIMALS), np.zeros(X.shape)
        for rows in (cohorts == k for k in np.unique(cohorts)):
            own = row_ranks(np.ascontiguousarray(X[rows].T)).T
            self.ranks[rows] = own * np.sqrt(rows.sum()) / column_norms(own)
        # A cohort that lacks a gene has zeros for it, which count against its correlation but not its deviation.
        deviations = column_norms(X) / column_norms(self.ranks)
        self.correlations = contrast.T @ (X / deviations + self.ranks) / (2 * len(X))
        self.reliability = np.sqrt(deviations)
        """Under 1 for a gene that platforms shift, in the units of sample scaling."""


def gene_weights(X: Floats, y: Target, cohorts: Ints) -> Floats:
    """For a target of one column."""
    evidence = _Evidence(X, _unit_contrast(y, cohorts), cohorts)
    weights: Floats = evidence.correlations[0] * evidence.reliability
    return weights


def _support(residuals: Floats, effects: Floats) -> Floats:
    """``residuals`` are unit columns, apart from the target. A partner counts if it differs the way that it should."""
    partners, signs = best_first(np.abs(effects))[:PARTNERS], np.sign(effects.round(DECIMALS))
    agreement = (residuals[:, partners] * signs[partners]).T @ residuals * signs
    agreement[np.arange(len(partners)), partners] = 0
    count = min(NEIGHBOURS, len(partners))
    support: Floats = np.partition(agreement, -count, axis=0)[-count:].sum(axis=0) / NEIGHBOURS
    return support


def ranking(X: Floats, y: Target, cohorts: Ints) -> Ints:
    """All the columns, best first. Several classes take turns, each with its best gene against the rest."""
    contrast = _unit_contrast(y, cohorts)
    order = best_first(np.abs(contrast.T @ X / np.sqrt(column_norms(X))).max(axis=0) / len(X) ** 0.75)
    candidates = np.sort(order[:CANDIDATES])
    evidence = _Evidence(X[:, candidates], contrast, cohorts)
    residuals = evidence.ranks - contrast @ np.linalg.lstsq(contrast, evidence.ranks)[0]
    residuals = residuals.round(DECIMALS) / column_norms(residuals.round(DECIMALS))
    r = evidence.correlations.clip(-_MAX_CORRELATION, _MAX_CORRELATION)
    effects = evidence.correlations / np.sqrt(1 - r**2) * evidence.reliability
    scores = np.array([np.abs(own) + SUPPORT * _support(residuals, own) / np.sqrt(len(X)) for own in effects])
    turns = np.array([np.argsort(best_first(own)) for own in scores]).min(axis=0)
    ranked = np.lexsort((-scores.max(axis=0).round(DECIMALS), turns))
    return np.concatenate([candidates[ranked], order[CANDIDATES:]])


def _panel_scores(pooled: Pooled, cohorts: Ints, new: Floats, panels: Ints) -> Floats:
    if pooled.y.ndim > 1:
        return signed_mean_scores(pooled, new, panels)
    weights = gene_weights(pooled.X, pooled.y, cohorts)
    terms, totals = np.ascontiguousarray((new * weights).T), np.zeros((len(panels), len(new)))
    for columns in np.sort(panels).T:
        totals += terms[columns]
    sizes = np.abs(weights)[panels].sum(axis=1, keepdims=True)
    return totals / np.where(sizes > 0, sizes, 1.0)


def _inner_folds(training: TrainingSet) -> list[Bools]:
    study = training.study
    if len(study.cohorts) >= MIN_COHORTS:
        folds = training.cohorts % FOLDS
    else:
        dealer = PatientFolds(study.samples, study.outcome)
        folds = dealer.deal(min(FOLDS, study.count_patients()), task_key(training.seed, "sift"))
    return [folds == k for k in np.unique(folds)]


def size_curve(training: TrainingSet) -> Floats | None:
    """For each of ``SIZES``, the held-out metric and then its bootstrap replicates. None if no fold has a metric."""
    X, y, cohorts, study = training.X, training.y, training.cohorts, training.study
    people, outcome, observed, parts = person_numbers(study.samples), study.outcome, study.y, []
    random = np.random.default_rng(task_key(training.seed, "sift", "sizes"))
    weights = np.vstack([np.ones(len(X)), random.exponential(size=(REPLICATES, people.max() + 1))[:, people]])
    for held_out in _inner_folds(training):
        if not (kept := apart_from(study, held_out)).any():
            continue
        head = ranking(X[kept], y[kept], cohorts[kept])[: SIZES[-1]]
        pooled, new = Pooled(X[:, head][kept], y[kept], np.zeros(len(head))), X[:, head][held_out]
        panels = (np.arange(min(size, len(head)))[None] for size in SIZES)
        scores = [_panel_scores(pooled, cohorts[kept], new, panel)[0] for panel in panels]
        for rows in outcome.with_contrast(observed[held_out], cohorts[held_out]).values():
            own_y, own_weights = observed[held_out][rows], weights[:, held_out][:, rows]
            parts.append([np.divide(*outcome.weighted_metric(own[rows], own_y, own_weights)) for own in scores])
    return np.asarray(np.mean(parts, axis=0)) if parts else None
