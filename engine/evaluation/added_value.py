"""What a signature adds to clinical covariates: a regression on them, with and without its score.

The weight of the score is never learnt from samples that the signature was fitted on. There it would look perfect,
and push the covariates out of the model.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.covariates import Covariates, sheet_source
from genesift.engine.data.splits import FOLDS, OuterFolds, Split
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError
from genesift.engine.evaluation.discovery import CrossValidation
from genesift.engine.evaluation.evaluator import FoldResult, Procedure, as_if_held_out, evaluate, score_split
from genesift.engine.model.strategy import Context
from genesift.engine.names import listing
from genesift.engine.records import Estimate, named_for_metric
from genesift.engine.stats.bootstrap import compare_scores
from genesift.engine.stats.outcome_models import regression_weights
from genesift.kernels.arrays import Bools, Floats

ALONE, TOGETHER = "score_covariates", "score_with_covariates"
MIN_PATIENTS = FOLDS
"""In each class, or with an event, among those who have every covariate."""


@named_for_metric
class AddedValue(NamedTuple):
    names: Sequence[str]
    """Of the covariates."""
    samples: int
    metric_covariates: Estimate
    metric_signature: Estimate
    metric_together: Estimate
    difference: Estimate
    """Of the last from the first."""
    verdict: str


class CovariateComparison(NamedTuple):
    added: AddedValue | None
    """None where too few cohorts have the covariates."""
    scores: pd.DataFrame
    """``ALONE`` and ``TOGETHER``, as linear predictors up to each cohort's constant, indexed by place in the study."""
    notes: list[str]


def _with_contrast(study: Study, rows: Bools) -> Bools:
    """Those of the rows whose cohort has both classes among them."""
    cohorts = study.cohort_numbers
    return rows & np.isin(cohorts, list(study.outcome.with_contrast(study.y[rows], cohorts[rows])))


def check_enough(study: Study, covariates: Covariates, usable: Bools) -> None:
    if (count := study.take(_with_contrast(study, usable)).count_patients()) < MIN_PATIENTS:
        raise InputError(
            f"{sheet_source(study)}: --covariates needs {MIN_PATIENTS} {study.outcome.group_words} who have all of "
            f"{listing(covariates.names)}, in cohorts where the outcome varies, but there are {count}. Add samples, "
            "or name fewer columns."
        )


def inner_searches(folds: int) -> int:
    """How many more searches ``added_in_folds`` makes."""
    return math.comb(min(folds, FOLDS), 2)


def added_in_folds(
    procedure: Procedure, validated: CrossValidation, covariates: Covariates, context: Context
) -> CovariateComparison:
    """For a procedure. The folds form up to five blocks, and it is run again without each two of them.

    A held-out block's models learn from the other blocks, each scored by the signature that saw neither it nor them.
    """
    study, masks = validated.folds[0].split.study, [fold.split.held_out for fold in validated.folds]
    blocks = [np.any(masks[k::FOLDS], axis=0) for k in range(min(len(masks), FOLDS))]
    pairs, learnt = list(combinations(range(len(blocks)), 2)), _unknown(study, len(blocks))
    evaluations = evaluate(procedure, [Split(study, blocks[i] | blocks[j]) for i, j in pairs], context)
    for (i, j), (_, _, (inner,)) in zip(pairs, evaluations, strict=True):
        # Each block is scaled as if it alone were held out.
        own = _margins(inner, [Split(study, blocks[j]), Split(study, blocks[i])])
        learnt[[i, j]] = np.fmax(learnt[[i, j]], own)
    margins = np.fmax.reduce([_margins(fold, [fold.split])[0] for fold in validated.folds])
    splits = zip(blocks, learnt, strict=True)
    return _compare(study, validated.predictions, margins, covariates, splits, context.seed, locked=False)


def added_when_locked(
    study: Study, predictions: pd.DataFrame, covariates: Covariates, seed: int
) -> CovariateComparison:
    """For a locked signature, whose scores are all held out. The models are cross-validated in these samples."""
    usable = _with_contrast(study, covariates.complete & study.outcome.known(predictions["y"].to_numpy()))
    check_enough(study, covariates, usable)
    table, splits = predictions.assign(fold=""), []
    margins = _relative(study.outcome.scores_in(table))
    for split in OuterFolds(study.take(usable)).splits(seed):
        rows = np.isin(np.arange(len(study)), np.flatnonzero(usable)[split.held_out])
        table.loc[rows, "fold"] = split.name
        splits.append((rows, np.where((usable & ~rows)[:, None], margins, np.nan)))
    return _compare(study, table, margins, covariates, splits, seed, locked=True)


def _unknown(study: Study, rows: int) -> Floats:
    """Rows × samples × a sample's scores."""
    return np.full((rows, len(study), math.prod(study.outcome.score_shape)), np.nan)


def _relative(scores: Floats) -> Floats:
    """Samples × a sample's scores. Those of several classes count only beside each other."""
    return scores[:, None] if scores.ndim == 1 else scores - scores.mean(axis=1, keepdims=True)


def _margins(fold: FoldResult, splits: list[Split]) -> Floats:
    """Scores in units that every fold's model shares: from its threshold or mean, in its training scores' deviations.

    For each split, a row for every sample of the study, which is NaN unless it is evaluated there.
    """
    predictor, found = fold.predictor, _unknown(fold.split.study, len(splits))
    training = _relative(score_split(predictor, as_if_held_out(fold.split.training())).score)
    centre = training.mean(axis=0) if math.isnan(predictor.threshold) else predictor.threshold
    spread = np.sqrt(training.var(axis=0, ddof=1).mean()) or 1.0
    for margins, split in zip(found, splits, strict=True):
        margins[split.held_out] = (_relative(score_split(predictor, split).score) - centre) / spread
        margins[~split.evaluation_mask] = np.nan
    return found


def _compare(
    study: Study,
    table: pd.DataFrame,
    margins: Floats,
    covariates: Covariates,
    splits: Iterable[tuple[Bools, Floats]],
    seed: int,
    *,
    locked: bool,
) -> CovariateComparison:
    """A split is the samples to be scored, and the margins of those that its models learn from, or else NaN."""
    design, outcome, cohorts = covariates.design.to_numpy(np.float64), study.outcome, study.cohort_numbers
    usable, scored = covariates.complete & outcome.known(table["y"].to_numpy()), np.zeros(len(study), bool)
    features, scores = np.column_stack([design, margins]), np.full((2, len(study), *outcome.score_shape), np.nan)
    for held, given in splits:
        known, new = _with_contrast(study, usable & ~np.isnan(given[:, 0])), usable & held
        if known.any():
            learnt, scored = np.column_stack([design, given])[known], scored | new
            for own, columns in zip(scores, (slice(design.shape[1]), slice(None)), strict=True):
                weights = regression_weights(outcome, learnt[:, columns], study.y[known], cohorts[known])
                own[new] = features[new][:, columns] @ weights
    each = [scores[0][scored], outcome.scores_in(table)[scored], scores[1][scored]]
    # Several classes have no one score to show.
    found = pd.DataFrame({} if outcome.score_shape else {ALONE: scores[0], TOGETHER: scores[1]}, range(len(study)))
    if not (scored.any() and (compared := compare_scores(table[scored], each, outcome, seed, locked=locked))):
        whom = "both classes" if outcome.has_controls else f"samples that differ in {outcome.subject}"
        note = f"Too few cohorts have {listing(covariates.names)} for {whom}, so the added value was not evaluated."
        return CovariateComparison(None, found[[]], [note])
    (alone, signature, together), difference = compared
    notes = [f"For the comparison with the covariates only: {note}" for note in covariates.notes]
    added = AddedValue(covariates.names, int(scored.sum()), alone, signature, together, *difference)
    return CovariateComparison(added, found, notes)
