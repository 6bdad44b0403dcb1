"""The statistics that differ by the kind of outcome: its metrics, and its regression on a few columns."""

from functools import singledispatch

import numpy as np
import pandas as pd

from genesift.engine.data.classes import Classes
from genesift.engine.data.outcome import Categorical, Outcome, TwoClasses, Y
from genesift.engine.data.survival import Survival, follow_up
from genesift.engine.data.trait import Trait
from genesift.engine.stats.class_metrics import classes_validation
from genesift.engine.stats.metrics import two_class_validation
from genesift.engine.stats.performance import AnyPerformance, evaluated
from genesift.engine.stats.survival_metrics import survival_validation
from genesift.engine.stats.trait_metrics import trait_validation
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.survival.cox import fit_cox

RIDGE = 1.0
"""On standardised columns. It keeps their weights finite where they separate the samples."""


def performance(
    predictions: pd.DataFrame, outcome: Outcome, seed: int, prevalence: float | None = None
) -> AnyPerformance | None:
    """None if no sample's outcome is known. Without a column ``fold``, the scores are a locked signature's."""
    if not (found := evaluated(predictions, outcome, seed)):
        return None
    match outcome:
        case TwoClasses():
            return two_class_validation(found, outcome, prevalence)
        case Classes():
            return classes_validation(found, outcome)
        case Survival():
            return survival_validation(found, outcome)
    return trait_validation(found)


def regression_weights(outcome: Outcome, columns: Floats, y: Y, cohorts: Ints) -> Floats:
    """Columns (× classes). Each cohort has its own level, so that no column gains from telling cohorts apart."""
    spread = columns.std(axis=0)
    spread[spread <= 1e-12 * np.abs(columns).max(axis=0)] = np.inf
    weights: Floats = (_ridge(outcome, (columns - columns.mean(axis=0)) / spread, y, cohorts) / spread).T
    return weights


@singledispatch
def _ridge(outcome: Outcome, standard: Floats, y: Y, cohorts: Ints) -> Floats:
    raise NotImplementedError(outcome.kind)


@_ridge.register
def _logistic(outcome: Categorical, standard: Floats, y: Y, cohorts: Ints) -> Floats:
    from sklearn.linear_model import LogisticRegression

    # Tall columns need small coefficients, and so all but escape the ridge.
    levels = 10.0 * (cohorts[:, None] == np.unique(cohorts))
    model = LogisticRegression(C=1 / RIDGE, fit_intercept=False, solver="newton-cholesky")
    fitted: Floats = model.fit(np.hstack([standard, levels]), y).coef_[:, : standard.shape[1]]
    if not outcome.score_shape:
        return np.asarray(fitted[0])
    weights = np.zeros((*outcome.score_shape, standard.shape[1]))
    weights[model.classes_] = fitted if len(fitted) > 1 else np.vstack([-fitted, fitted]) / 2
    return weights


@_ridge.register
def _cox(outcome: Survival, standard: Floats, y: Y, cohorts: Ints) -> Floats:
    return np.asarray(fit_cox(standard[None], *follow_up(y), cohorts, ridge=RIDGE).coefficients[0])


@_ridge.register
def _linear(outcome: Trait, standard: Floats, y: Y, cohorts: Ints) -> Floats:
    members = [cohorts == k for k in np.unique(cohorts)]
    centred = np.vstack([standard[rows] - standard[rows].mean(axis=0) for rows in members])
    target = np.concatenate([outcome.target(y[rows]) for rows in members])
    return np.asarray(np.linalg.solve(centred.T @ centred + RIDGE * np.eye(standard.shape[1]), centred.T @ target))
