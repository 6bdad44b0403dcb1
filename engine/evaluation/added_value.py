"""What a signature adds to clinical covariates: a logistic model on them, with and without its score.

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
from genesift.engine.records import Estimate
from genesift.engine.stats.bootstrap import compare_scores
from genesift.kernels.arrays import Bools, Floats, Ints

ALONE, TOGETHER = "score_covariates", "score_with_covariates"
MIN_PATIENTS = FOLDS
"""In each class, among those who have every covariate."""


class AddedValue(NamedTuple):
    names: Sequence[str]
    """Of the covariates."""
    samples: int
    auc_covariates: Estimate
    auc_signature: Estimate
    auc_together: Estimate
    difference: Estimate
    """Of the last from the first."""
    verdict: str


class CovariateComparison(NamedTuple):
    added: AddedValue | None
    """None where too few cohorts have the covariates."""
    scores: pd.DataFrame
    """``ALONE`` and ``TOGETHER``, in log-odds up to each cohort's constant, indexed by place in the study."""
    notes: list[str]


def _with_contrast(study: Study, rows: Bools) -> Bools:
    """Those of the rows whose cohort has both classes among them."""
    cohorts = study.cohort_numbers
    return rows & np.isin(cohorts, list(study.outcome.with_contrast(study.y[rows], cohorts[rows])))


def check_enough(study: Study, covariates: Covariates, usable: Bools) -> None:
    if (count := study.take(_with_contrast(study, usable)).count_patients()) < MIN_PATIENTS:
        raise InputError(
            f"{sheet_source(study)}: one class has {count} labelled patients with all of {listing(covariates.names)} "
            f"in cohorts of both classes, and --covariates needs {MIN_PATIENTS}. Add samples, or name fewer columns."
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
    pairs, learnt = list(combinations(range(len(blocks)), 2)), np.full((len(blocks), len(study)), np.nan)
    evaluations = evaluate(procedure, [Split(study, blocks[i] | blocks[j]) for i, j in pairs], context)
    for (i, j), (_, _, (inner,)) in zip(pairs, evaluations, strict=True):
        # Each block is scaled as if it alone were held out.
        own = _margins(inner, [Split(study, blocks[j]), Split(study, blocks[i])])
        learnt[[i, j]] = np.fmax(learnt[[i, j]], own)
    margins = np.fmax.reduce([_margins(fold, [fold.split])[0] for fold in validated.folds])
    table = validated.predictions.assign(margin=margins)
    return _compare(study, table, covariates, zip(blocks, learnt, strict=True), context.seed, locked=False)


def added_when_locked(
    study: Study, predictions: pd.DataFrame, covariates: Covariates, seed: int
) -> CovariateComparison:
    """For a locked signature, whose scores are all held out. The models are cross-validated in these samples."""
    usable = _with_contrast(study, covariates.complete & study.outcome.known(predictions["y"].to_numpy()))
    check_enough(study, covariates, usable)
    table, splits = predictions.assign(margin=predictions["score"], fold=""), []
    for split in OuterFolds(study.take(usable)).splits(seed):
        rows = np.isin(np.arange(len(study)), np.flatnonzero(usable)[split.held_out])
        table.loc[rows, "fold"] = split.name
        splits.append((rows, np.where(usable & ~rows, table["score"], np.nan)))
    return _compare(study, table, covariates, splits, seed, locked=True)


def _margins(fold: FoldResult, splits: list[Split]) -> Floats:
    """Scores in units that every fold's model shares: from its threshold, in its training scores' deviations.

    For each split, a value for every sample of the study, which is NaN unless it is evaluated there.
    """
    predictor, found = fold.predictor, np.full((len(splits), len(fold.split.study)), np.nan)
    spread = score_split(predictor, as_if_held_out(fold.split.training())).score.std(ddof=1) or 1.0
    for margins, split in zip(found, splits, strict=True):
        margins[split.held_out] = (score_split(predictor, split).score - predictor.threshold) / spread
        margins[~split.evaluation_mask] = np.nan
    return found


def _compare(
    study: Study,
    table: pd.DataFrame,
    covariates: Covariates,
    splits: Iterable[tuple[Bools, Floats]],
    seed: int,
    *,
    locked: bool,
) -> CovariateComparison:
    """A split is the samples to be scored, and the margins of those that its models learn from, or else NaN."""
    design, y, cohorts = covariates.design.to_numpy(np.float64), study.outcome.target(study.y), study.cohort_numbers
    usable = covariates.complete & study.outcome.known(table["y"].to_numpy())
    features = np.column_stack([design, table["margin"].to_numpy(np.float64)])
    scores = np.full((len(study), 2), np.nan)
    for held, margins in splits:
        known, new = _with_contrast(study, usable & ~np.isnan(margins)), usable & held
        if known.any():
            learnt = np.column_stack([design, margins])[known]
            for k, columns in enumerate((slice(-1), slice(None))):
                weights = _weights(learnt[:, columns], y[known], cohorts[known])
                scores[new, k] = features[new][:, columns] @ weights
    found = pd.DataFrame(scores, columns=[ALONE, TOGETHER])
    scored = table.join(found).dropna(subset=ALONE)
    each = [scored[name].to_numpy(np.float64) for name in (ALONE, "score", TOGETHER)]
    if scored.empty or not (compared := compare_scores(scored, each, study.outcome, seed, locked=locked)):
        note = f"Too few cohorts have {listing(covariates.names)} for both classes, so their value was not judged."
        return CovariateComparison(None, found[[]], [note])
    (alone, signature, together), difference = compared
    notes = [f"For the comparison with the covariates only: {note}" for note in covariates.notes]
    added = AddedValue(covariates.names, len(scored), alone, signature, together, *difference)
    return CovariateComparison(added, found, notes)


def _weights(features: Floats, y: Bools, cohorts: Ints) -> Floats:
    """Of a logistic model with a level for each cohort, so that no covariate gains from telling cohorts apart.

    A ridge of one on standardised features keeps them finite where the classes separate.
    """
    from sklearn.linear_model import LogisticRegression

    spread = features.std(axis=0)
    spread[spread <= 1e-12 * np.abs(features).max(axis=0)] = np.inf
    # Tall columns need small coefficients, and so all but escape the ridge.
    levels = 10.0 * (cohorts[:, None] == np.unique(cohorts))
    standard = np.hstack([(features - features.mean(axis=0)) / spread, levels])
    model = LogisticRegression(fit_intercept=False, solver="newton-cholesky").fit(standard, y)
    weights: Floats = model.coef_[0, : features.shape[1]] / spread
    return weights
