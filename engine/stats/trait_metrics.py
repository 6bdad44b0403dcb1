"""The metrics of a predicted trait: Spearman's correlation, and the errors in the trait's units."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.engine.data.trait import TRAINING_MEAN
from genesift.engine.records import Estimate, inline
from genesift.engine.stats.intervals import TAIL, Z, margin
from genesift.engine.stats.performance import CohortPerformance, Evaluated, Performance
from genesift.kernels.arrays import Bools, Floats, Ints

_SAMPLES_PER_DEGREE = 5


class Errors(NamedTuple):
    """Of the samples that have a predicted value, pooled."""

    predicted: int
    mae: Estimate
    """The mean absolute error."""
    rmse: Estimate
    bias: Estimate
    """The mean of the predicted less the observed values."""
    baseline_mae: float
    """Of predicting the training mean for everyone."""
    baseline_rmse: float


@dataclass(frozen=True)
class TraitCohort(CohortPerformance):
    errors: Errors = inline()


@dataclass(frozen=True, kw_only=True)
class TraitValidation(Performance[TraitCohort]):
    errors: Errors = inline()


def trait_validation(found: Evaluated) -> TraitValidation:
    shared, correlations = found.metrics()
    errors = found.table["predicted"].to_numpy(np.float64) - found.y
    predicted, errors = ~np.isnan(errors), np.nan_to_num(errors)
    baseline, terms = found.table[TRAINING_MEAN].to_numpy(np.float64) - found.y, _terms(errors)

    def of(rows: Bools, folds: int) -> Errors:
        if not (rows := rows & predicted).any():
            return Errors(0, Estimate(), Estimate(), Estimate(), math.nan, math.nan)
        estimates = _estimates(terms[:, rows], found.totals(terms * rows), found.cohort_numbers[rows], folds)
        mae, rmse, _ = _means(_terms(baseline[rows]).sum(axis=1)).tolist()
        return Errors(int(rows.sum()), estimates[0], estimates[1], estimates[2], mae, rmse)

    cohorts = [
        TraitCohort(name, int(rows.sum()), correlation, of(rows, folds))
        for (name, rows, folds), correlation in zip(found.cohorts, correlations, strict=True)
    ]
    return TraitValidation(**shared, cohorts=cohorts, errors=of(predicted, found.trained))


def _terms(errors: Floats) -> Floats:
    return np.array([np.ones(len(errors)), np.abs(errors), errors**2, errors])


def _means(sums: Floats) -> Floats:
    """The MAE, the RMSE and the bias, from sums of ``_terms`` along the first axis."""
    count, absolute, squared, signed = sums
    return np.array([absolute / count, np.sqrt(squared / count), signed / count])


def _estimates(terms: Floats, replicates: Floats, cohorts: Ints, folds: int) -> list[Estimate]:
    """The errors' intervals are symmetric on a log scale. Cross-validated ones count the cohorts' differences."""
    total, members = terms.sum(axis=1), np.unique(cohorts)
    values, spreads = _means(total), _means(replicates).std(axis=1)
    # Up to a constant, these are the jackknife's pseudo-values.
    pseudo = np.zeros((len(values), 1))
    if len(members) > 1:
        pseudo = (len(members) - 1) * _means(np.column_stack([terms[:, cohorts != k].sum(axis=1) for k in members]))
    # The spread of squared errors rests on a few large ones, so it has far fewer degrees of freedom than samples.
    quantile = special.stdtrit(max(len(cohorts) / _SAMPLES_PER_DEGREE, 1), 1 - TAIL)
    reaches = [
        margin(Z * spread, own) if folds else quantile * spread for spread, own in zip(spreads, pseudo, strict=True)
    ]
    *sizes, (bias, reach) = zip(values.tolist(), map(float, reaches), strict=True)
    factors = ((value, math.exp(min(own / value, 700)) if value else 1.0) for value, own in sizes)
    return [*(Estimate(one, one / by, one * by) for one, by in factors), Estimate(bias, bias - reach, bias + reach)]
