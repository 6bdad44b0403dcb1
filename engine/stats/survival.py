"""Kaplan–Meier curves, the log-rank test, hazard ratios and the AUC at a horizon.

The curves and tests take each row for a different person, so ``per_patient`` comes first where that may not be so.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.engine.data.splits import MIN_COHORTS
from genesift.engine.records import Estimate
from genesift.engine.stats.intervals import TAIL
from genesift.engine.stats.least_squares import group_means, membership
from genesift.engine.stats.random_effects import dersimonian_laird
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.auc import ordered_pairs
from genesift.kernels.survival.cox import fit_cox
from genesift.kernels.survival.risk_sets import life_table

Z = float(special.ndtri(1 - TAIL))
_ROUNDING = 1e-8


class Patients(NamedTuple):
    values: Floats
    time: Floats
    event: Bools
    rows: Ints
    """One of the samples that each patient's values come from."""


def per_patient(values: Floats, time: Floats, event: Bools, patients: Ints) -> Patients:
    """A row for each patient: the mean ``values`` of their samples, whose first axis is the samples'.

    Where a patient's samples have different times, only those with the longest count, which were taken first. A later
    sample exists only because the patient survived until then.
    """
    numbers = np.unique(patients, return_inverse=True)[1]
    order = np.lexsort((~event, -time, numbers))
    rows = order[np.flatnonzero(np.diff(numbers[order], prepend=-1))]
    if len(rows) == len(time):
        return Patients(values, time, event, np.arange(len(time)))
    earliest = time == time[rows][numbers]
    # Measured from a value of its own, a constant column stays exactly constant.
    origin = np.nan_to_num(np.fmax.reduce(values, axis=0))
    means = origin + group_means(values[earliest] - origin, membership(numbers[earliest]))
    return Patients(means, time[rows], event[rows], rows)


class KaplanMeier(NamedTuple):
    """A step at each distinct time, as from R's ``survfit``. Before the first, survival is 1."""

    times: Floats
    at_risk: Ints
    events: Ints
    censored: Ints
    survival: Floats
    low: Floats
    """Greenwood's 95% interval, on the log scale. NaN once survival is 0."""
    high: Floats

    @property
    def median(self) -> Estimate:
        """The times at which the curve and its interval reach a half. Each is NaN if it is not reached."""
        return Estimate(*(self._half_way(curve) for curve in (self.survival, self.low, self.high)))

    def _half_way(self, curve: Floats) -> float:
        """The middle of the stretch, if the curve stays at exactly a half."""
        if not (reached := curve <= 0.5 + _ROUNDING).any():
            return math.nan
        passed = self.times[curve < 0.5 - _ROUNDING]
        return float(self.times[reached][0] + (passed[0] if len(passed) else self.times[-1])) / 2

    def at_risk_at(self, times: Floats) -> Ints:
        """How many were followed to each of these times, or beyond."""
        return np.append(self.at_risk, 0)[np.searchsorted(self.times, times, "left")]

    def survival_at(self, time: float) -> Estimate:
        """Undefined beyond the last time, unless survival has reached 0."""
        if not len(self.times) or (time > self.times[-1] and self.survival[-1] > 0):
            return Estimate()
        step = int(np.searchsorted(self.times, time, "right"))
        return Estimate(*(float(np.append(1, curve)[step]) for curve in (self.survival, self.low, self.high)))


def kaplan_meier(time: Floats, event: Bools) -> KaplanMeier:
    times, at_risk, events, censored, _ = life_table(time, event)
    survival = np.cumprod(1 - events / at_risk, dtype=np.float64)
    spread = np.exp(Z * np.sqrt(np.cumsum(events / (at_risk * np.where(at_risk > events, at_risk - events, np.nan)))))
    counts = np.array([at_risk, events, censored], np.int64)
    return KaplanMeier(
        times, counts[0], counts[1], counts[2], survival, survival / spread, np.minimum(survival * spread, 1)
    )


class LogRank(NamedTuple):
    chi_squared: float
    df: int
    p: float
    """NaN if no two groups were at risk together at an event."""
    observed: list[float]
    """Each group's events, in the order of the groups' numbers."""
    expected: list[float]


def log_rank(time: Floats, event: Bools, groups: Ints, strata: Ints | None = None) -> LogRank:
    """Whether the groups' hazards differ within the strata, as by R's ``survdiff``."""
    members = (np.unique(groups)[:, None] == groups).astype(np.float64)
    strata = np.zeros(len(time), np.int64) if strata is None else strata
    expected, covariance = np.zeros(len(members)), np.zeros((len(members), len(members)))
    for rows in (strata == stratum for stratum in np.unique(strata)):
        table = life_table(time[rows], event[rows], members[:, rows])
        at_risk, events = table.at_risk.sum(axis=0), table.events.sum(axis=0)
        # At each time, the groups' events are hypergeometric.
        shares, spread = table.at_risk / at_risk, events * (at_risk - events) / np.maximum(at_risk - 1, 1)
        expected += shares @ events
        covariance += np.diag(shares @ spread) - (shares * spread) @ shares.T
    observed, (variances, directions) = members @ event, np.linalg.eigh(covariance)
    kept = variances > _ROUNDING
    chi_squared, df = (
        float(np.sum(((observed - expected) @ directions[:, kept]) ** 2 / variances[kept])),
        int(kept.sum()),
    )
    p = float(special.chdtrc(df, chi_squared)) if df else math.nan
    return LogRank(chi_squared, df, p, observed.tolist(), expected.tolist())


class HazardRatio(NamedTuple):
    """All NaN where there is no estimate: no event, a constant score, or one that orders the events perfectly."""

    hazard_ratio: Estimate = Estimate()
    coefficient: float = math.nan
    """The logarithm of the ratio."""
    se: float = math.nan
    p: float = math.nan
    """Wald's."""


class PooledHazardRatio(NamedTuple):
    hazard_ratio: Estimate = Estimate()
    p: float = math.nan
    tau_squared: float = math.nan
    """The variance of the log hazard ratio between cohorts. Like ``i_squared``, it is NaN for one cohort."""
    i_squared: float = math.nan
    cohorts: int = 0
    """Those that have an estimate."""


def hazard_ratio(
    scores: Floats, time: Floats, event: Bools, strata: Ints | None = None, covariates: Floats | None = None
) -> HazardRatio:
    """For each standard deviation of one cohort's scores. ``covariates`` is samples × columns."""
    deviation = scores.std(ddof=1) if len(scores) > 1 else 0.0
    return unit_hazard_ratio(scores / (deviation or 1), time, event, strata, covariates)


def unit_hazard_ratio(
    values: Floats, time: Floats, event: Bools, strata: Ints | None = None, covariates: Floats | None = None
) -> HazardRatio:
    """For each unit of the values, such as 1 for a high-risk group against 0 for the rest."""
    design = np.column_stack([values, *([] if covariates is None else covariates.T)]).astype(np.float64)
    fits = fit_cox(design[None], time, event, strata)
    if not fits.estimable[0, 0]:
        return HazardRatio()
    coefficient, se = float(fits.coefficients[0, 0]), float(fits.standard_errors[0, 0])
    return HazardRatio(_ratio(coefficient, Z * se), coefficient, se, float(2 * special.ndtr(-abs(coefficient) / se)))


def pooled_hazard_ratio(cohorts: Sequence[HazardRatio]) -> PooledHazardRatio:
    """By DerSimonian and Laird's random effects.

    Their interval takes the variance between cohorts for known. From three cohorts on, Hartung and Knapp's interval
    and p take its place if they are wider.
    """
    known = [(one.coefficient, one.se**2) for one in cohorts if one.hazard_ratio.defined]
    if not known:
        return PooledHazardRatio()
    effects, variances = np.array(known).T
    mean, se, tau_squared, i_squared = (
        float(part[0]) for part in dersimonian_laird(effects[:, None], variances[:, None])
    )
    reach, p = Z * se, float(2 * special.ndtr(-abs(mean) / se))
    if (count := len(known)) >= MIN_COHORTS:
        error = max(se * math.sqrt(np.sum((effects - mean) ** 2 / (variances + tau_squared)) / (count - 1)), _ROUNDING)
        reach = max(reach, float(special.stdtrit(count - 1, 1 - TAIL)) * error)
        p = max(p, float(2 * special.stdtr(count - 1, -abs(mean) / error)))
    return PooledHazardRatio(_ratio(mean, reach), p, tau_squared, i_squared, count)


def _ratio(logarithm: float, reach: float) -> Estimate:
    with np.errstate(over="ignore"):
        return Estimate(*np.exp([logarithm, logarithm - reach, logarithm + reach]).tolist())


def horizon_pairs(scores: Floats, time: Floats, event: Bools, horizon: float, weights: Floats) -> tuple[Floats, Floats]:
    """The numerator and denominator of one cohort's cumulative/dynamic AUC (Uno 2007), for each row of ``weights``.

    Cases have their event by the horizon, and controls are followed beyond it. Each is weighted by the inverse of its
    probability of being uncensored until then, from a Kaplan–Meier curve of censoring that is fitted for each row.
    """
    table = life_table(time, event, weights)
    # Those who have their event at a time were not at risk of censoring at it.
    exposed = table.at_risk - table.events
    kept = np.cumprod(1 - table.censored / np.where(exposed > 0, exposed, np.inf), axis=1)
    uncensored = np.hstack([np.ones((len(weights), 1)), kept])
    cases = event & (time <= horizon)
    rows = cases | (time > horizon)
    chances = uncensored[:, np.minimum(table.column[rows], np.searchsorted(table.times, horizon, "right"))]
    return ordered_pairs(scores[rows], cases[rows], weights[:, rows] / np.where(chances > 0, chances, np.inf))


def horizon_auc(scores: Floats, time: Floats, event: Bools, horizon: float) -> float:
    """NaN unless someone has an event by the horizon, and someone is followed beyond it."""
    ordered, pairs = horizon_pairs(scores, time, event, horizon, np.ones((1, len(time))))
    return float(ordered[0] / pairs[0]) if pairs[0] else math.nan
