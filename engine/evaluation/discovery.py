"""``find``: a grid of one cell, whose folds are kept whole, and the final fit on all the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from genesift.engine.data.classes import log_shares
from genesift.engine.data.outcome import NO_CLASS, ScoreLine
from genesift.engine.data.splits import MIN_PATIENTS, OuterFolds, Split, holds_out_cohorts
from genesift.engine.data.strata import study_strata
from genesift.engine.data.study import FROZEN, Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import InputError
from genesift.engine.evaluation.evaluator import (
    FoldResult,
    Procedure,
    as_if_held_out,
    evaluate,
    evaluate_panel,
    mean_over_folds,
    predictions_of,
    score_split,
)
from genesift.engine.evaluation.nulls import Null, describe_null, random_panel_metrics
from genesift.engine.model.signature import Predictor, Signature, lock
from genesift.engine.model.strategy import Context, Panel, Search, Strategy
from genesift.engine.names import match_ids
from genesift.engine.records import Estimate, named_for_metric
from genesift.engine.stats.bootstrap import compare_scores
from genesift.engine.stats.calibration import Calibration, calibrate, temperature
from genesift.engine.stats.metrics import Validation, with_prevalence
from genesift.engine.stats.outcome_models import performance
from genesift.engine.stats.performance import AnyPerformance
from genesift.kernels.arrays import Floats

Fitted = TypeVar("Fitted", bound=Predictor)


@named_for_metric
class Baseline(NamedTuple):
    """Another strategy on the same folds, with as many genes in each, and at least one."""

    metric: Estimate
    difference: Estimate
    """The signature's metric less that."""
    verdict: str


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """One panel of a search, through the folds in which it had genes."""

    folds: list[FoldResult]
    predictions: pd.DataFrame
    """Each sample's, from the fold that held it out. Indexed by place in the study."""
    validation: AnyPerformance

    def random_panels(self, strategy: Strategy, panels: int, context: Context) -> Null:
        metrics = mean_over_folds([random_panel_metrics(strategy, fold, panels, context) for fold in self.folds])
        return describe_null(self.validation.metric.value, np.asarray(metrics))

    def against(self, baseline: Procedure, context: Context) -> Baseline | None:
        study = replace(self.folds[0].split.study, required=())
        scores = np.empty_like(own := study.outcome.scores_in(self.predictions))
        for fold in self.folds:
            size = max(len(fold.predictor.genes), 1)
            procedure, split = baseline._replace(sizes=(size,)), replace(fold.split, study=study)
            scores[split.held_out] = next(evaluate(procedure, [split], context)).results[0].held_out.score
        found = compare_scores(self.predictions, [scores, own], study.outcome, context.seed)
        return Baseline(found[0][0], *found[1]) if found else None


@dataclass(frozen=True, eq=False)
class Discovery:
    search: Search
    """On all the samples."""
    signature: Signature
    panels: dict[str, CrossValidation]
    """By name, with the signature's first. Empty without folds."""
    predictions: pd.DataFrame
    """Held out, or without folds those of the training samples."""
    fold_genes: pd.DataFrame
    """The ``fold``, ``panel`` and ``gene`` of every gene that a fold chose."""
    fold_searches: dict[str, Search]
    """By the name of the fold."""


def cross_validated(folds: Sequence[FoldResult], seed: int, prevalence: float | None = None) -> CrossValidation:
    study = folds[0].split.study
    tables = []
    for k, fold in enumerate(folds):
        # No fold's own labels calibrate its probabilities.
        predictor = _calibrated(fold.predictor, fold.split, [*folds[:k], *folds[k + 1 :]])
        scores = predictor.apply(fold.held_out.scaled, fold.held_out.calls != NO_CLASS)
        table = predictions_of(predictor, fold.split, scores)
        tables.append(with_prevalence(table, predictor.case_share, prevalence))
    predictions = pd.concat(tables).sort_index()
    validation = performance(predictions, study.outcome, seed, prevalence)
    assert validation
    scheme = "cohorts" if holds_out_cohorts(study) else "folds"
    return CrossValidation(list(folds), predictions, replace(validation, scheme=scheme))


def _calibrated(predictor: Fitted, split: Split, folds: Sequence[FoldResult]) -> Fitted:
    """With the probabilities that these folds' held-out scores bear out. ``split`` is the predictor's own."""
    if predictor.outcome.has_controls:
        return replace(predictor, calibration=_calibration(folds, predictor))
    if not (folds and predictor.line and predictor.outcome.score_shape):
        return predictor
    scores = np.vstack([fold.held_out.score for fold in folds])
    priors = np.vstack([np.tile(_log_shares(fold.split), (len(fold.held_out.score), 1)) for fold in folds])
    y = np.concatenate([fold.split.study.y[fold.split.held_out] for fold in folds])
    if not (called := np.concatenate([fold.held_out.calls for fold in folds]) != NO_CLASS).any():
        return predictor
    t, prior = temperature((scores - priors)[called], priors[called], y[called]), _log_shares(split)
    return replace(predictor, line=ScoreLine(prior + t * (predictor.line.intercept - prior), t * predictor.line.slope))


def _log_shares(split: Split) -> Floats:
    return log_shares(split.study.y[~split.held_out], *split.study.outcome.score_shape)


def _calibration(folds: Sequence[FoldResult], predictor: Predictor) -> Calibration | None:
    """For the predictor's scores, from those that the folds held out, each in its own model's units."""
    if not folds:
        return None
    study, parts = folds[0].split.study, []
    for fold in folds:
        (centre, unit), called = fold.predictor.score_scale, study.outcome.known(fold.held_out.calls)
        parts.append((((fold.held_out.score - centre) / unit)[called], np.flatnonzero(fold.split.held_out)[called]))
    margins, rows = map(np.concatenate, zip(*parts, strict=True))
    if not study.outcome.has_contrast(study.y[rows]):
        return None
    intercept, slope = calibrate(margins, study.outcome.target(study.y[rows]), study_strata(study)[rows])
    centre, unit = predictor.score_scale
    return Calibration(intercept - slope * centre / unit, slope / unit)


def by_panel(folds: Sequence[FoldResult], seed: int, prevalence: float | None = None) -> dict[str, CrossValidation]:
    names = dict.fromkeys(fold.panel.name for fold in folds)
    return {name: cross_validated([f for f in folds if f.panel.name == name], seed, prevalence) for name in names}


def discover(
    procedure: Procedure, study: Study, splits: Sequence[Split], context: Context, prevalence: float | None = None
) -> Discovery:
    """The procedure has one size. The final search shares its kernel launches with those of the folds."""
    context = context._replace(spare_size=1)
    *held_out, final = evaluate(procedure, [*splits, Split.final(study)], context, every_panel=True)
    folds = [fold for evaluation in held_out for fold in evaluation.results]
    signature, panels = (
        lock(final.results[0].predictor, study, procedure.rule),
        by_panel(folds, context.seed, prevalence),
    )
    chosen = [(fold.split.name, fold.panel.name, gene) for fold in folds for gene in fold.predictor.genes]
    if panels:
        (_, main), *others = panels.items()
        signature = _calibrated(signature, Split.final(study), main.folds)
        if main.validation.metric.defined:
            signature = replace(signature, held_out_metric=main.validation.metric)
        if isinstance(main.validation, Validation):
            signature = replace(
                signature,
                held_out_calls=main.validation.confusion,
                held_out_cohorts=tuple(cohort.confusion for cohort in main.validation.cohorts),
            )
        predictions = main.predictions.assign(**{f"score_{name}": other.predictions["score"] for name, other in others})
    else:
        whole = as_if_held_out(study)
        predictions = predictions_of(signature, whole, score_split(signature, whole))
    searches = {split.name: evaluation.search for split, evaluation in zip(splits, held_out, strict=True)}
    fold_genes = pd.DataFrame(chosen, columns=["fold", "panel", "gene"])
    return Discovery(final.search, signature, panels, predictions, fold_genes, searches)


def refit_genes(
    signature: Signature, strategy: Strategy, study: Study, context: Context
) -> tuple[pd.DataFrame, list[str]]:
    """Judges the genes apart from the model: out-of-fold predictions within each cohort, and notes on any left out."""
    tables, notes, lacks = [], [], f"{MIN_PATIENTS} labelled {study.outcome.group_words}"
    for cohort in study.cohorts:
        columns = match_ids(signature.genes, cohort.genes.tolist())
        panel = Panel("refitted", tuple(sorted(cohort.genes[columns[columns >= 0]])), "")
        alone = replace(study, cohorts=(cohort.take(study.outcome.known(cohort.y)),), scaling=FROZEN).with_genes(
            panel.genes
        )
        if alone.count_patients() < MIN_PATIENTS:
            notes.append(f"{cohort.name} was not refitted: it does not have {lacks}.")
            continue
        for split in OuterFolds(alone).splits(context.seed):
            tables.append(
                evaluate_panel(strategy, ThresholdRule(), split, split.training(), panel, context).predictions()
            )
        context.advance(1)
    if not tables:
        raise InputError(f"{study.cohorts[0].source}: --refit needs a cohort with {lacks}. Add labels, or drop it.")
    return pd.concat(tables), notes
