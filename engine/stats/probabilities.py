"""Judges held-out probabilities: by calibration and the Brier score, and by the net benefit of acting on them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.outcome import CASE, NO_CLASS
from genesift.engine.data.splits import patient_numbers
from genesift.engine.records import Estimate
from genesift.engine.stats.calibration import fit_logistic
from genesift.engine.stats.intervals import Z, finite_logit, margin
from genesift.kernels.arrays import Bools, Floats

MIN_JUDGED = 10
"""The fewest samples whose probabilities are evaluated."""
SUMMARY_STEPS = 20
MIN_SPREAD = 0.2
"""The standard deviation of the logits, under which a slope would only reflect the folds' shares of cases."""


class CalibrationMetrics(NamedTuple):
    slope: Estimate
    """Of a logistic regression of the class on the probability's logit. 1 is ideal."""
    intercept: Estimate
    """Calibration-in-the-large: with the slope held at 1. Above 0, the probabilities are too low."""
    brier_score: Estimate
    null_brier_score: float
    """Of giving every sample the share of cases."""


class DecisionCurve(NamedTuple):
    """Net benefits (Vickers and Elkin 2006) at each threshold. That of treating none is 0."""

    prevalence: float
    threshold: list[float]
    probability: list[float]
    """Of treating those whose probability reaches the threshold."""
    calls: list[float]
    """Of treating those who were called cases."""
    treat_all: list[float]


def with_probability(predictions: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a class and a probability."""
    if "probability" not in predictions:
        return predictions[:0]
    return predictions[(predictions["y"] != NO_CLASS) & predictions["probability"].notna()]


def calibration_metrics(table: pd.DataFrame, *, trained: bool) -> CalibrationMetrics:
    """Intervals come from each sample's influence, summed by patient, and are widened if models were ``trained``."""
    y, p = table["y"].to_numpy() == CASE, table["probability"].to_numpy(np.float64)
    logits, ones = finite_logit(p), np.ones((len(y), 1))
    patients, cohorts = patient_numbers(table), pd.factorize(table["cohort"])[0]

    def reach(influence: Floats) -> float:
        within = Z * float(np.linalg.norm(np.bincount(patients, influence)))
        return margin(within, np.bincount(cohorts, influence) * (cohorts.max() + 1)) if trained else within

    def last_coefficient(design: Floats, offsets: Floats) -> Estimate:
        beta = fit_logistic(design, y.astype(np.float64), offsets)
        fitted = special.expit(offsets + design @ beta)
        inverse = np.linalg.pinv((design.T * fitted * (1 - fitted)) @ design)
        value, half = float(beta[-1]), reach(design @ inverse[-1] * (y - fitted))
        return Estimate(value, value - half, value + half)

    has_slope = logits.std() >= MIN_SPREAD and _overlap(logits, y)
    errors = (p - y) ** 2
    brier, half = float(errors.mean()), reach((errors - errors.mean()) / len(y))
    return CalibrationMetrics(
        last_coefficient(np.column_stack([ones, logits]), np.zeros(len(y))) if has_slope else Estimate(),
        last_coefficient(ones, logits),
        Estimate(brier, max(brier - half, 0.0), min(brier + half, 1.0)),
        float(y.var()),
    )


def _overlap(values: Floats, y: Bools) -> bool:
    return bool(values[y].min() < values[~y].max() and values[~y].min() < values[y].max())


def decision_curve(table: pd.DataFrame, prevalence: float | None, steps: int = SUMMARY_STEPS) -> DecisionCurve:
    """At the samples' own share of cases, unless a prevalence is given. Thresholds end at ten times the prevalence."""
    y, called = table["y"].to_numpy() == CASE, table["called"].to_numpy() == CASE
    p = table["probability" if prevalence is None else "probability_at_prevalence"].to_numpy(np.float64)
    share = float(y.mean()) if prevalence is None else prevalence
    thresholds = min(1.0, 10 * share) * np.arange(1, steps) / steps

    def net_benefit(treated: Bools) -> list[float]:
        """``treated`` is samples × thresholds, or has one column for them all."""
        found, alarms = share * treated[y].mean(axis=0), (1 - share) * treated[~y].mean(axis=0)
        benefits: list[float] = (found - alarms * thresholds / (1 - thresholds)).tolist()
        return benefits

    policies = p[:, None] >= thresholds, called[:, None], np.ones((len(y), 1), bool)
    return DecisionCurve(share, thresholds.tolist(), *map(net_benefit, policies))
