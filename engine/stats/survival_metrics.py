"""The metrics of risk scores: concordance, hazard ratios, the survival of risk groups, and the AUC at a horizon."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.outcome import CASE, CONTROL, NO_CLASS, TwoClasses, Y
from genesift.engine.data.splits import patient_numbers
from genesift.engine.data.strata import stratum_numbers
from genesift.engine.data.survival import RISK_GROUPS, Survival, follow_up
from genesift.engine.records import Estimate, unrecorded
from genesift.engine.stats.intervals import TRAINING_VARIANCE, Z, margin
from genesift.engine.stats.performance import CohortPerformance, Evaluated, Performance
from genesift.engine.stats.survival import (
    HazardRatio,
    KaplanMeier,
    Patients,
    horizon_auc,
    horizon_pairs,
    kaplan_meier,
    log_rank,
    per_patient,
    pooled_hazard_ratio,
    unit_hazard_ratio,
)
from genesift.kernels.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class SurvivalCohort(CohortPerformance):
    events: int
    """Patients with an event."""
    hazard_ratio: Estimate
    """For each standard deviation of the score in this cohort."""
    horizon_auc: Estimate
    high_risk: int
    low_risk: int
    """Samples in each risk group."""


@dataclass(frozen=True)
class RiskGroup:
    group: str
    patients: int
    events: int
    median_survival: Estimate
    survival_at_horizon: Estimate
    curve: KaplanMeier = unrecorded()
    """Of all cohorts together."""


class LogRankTest(NamedTuple):
    """Of the high-risk group against the low, stratified by cohort and any adjustment."""

    chi_squared: float
    nominal_p: float
    p: float
    """After cross-validation it allows for the folds' shared training samples, which the nominal p does not."""


@dataclass(frozen=True, kw_only=True)
class SurvivalValidation(Performance[SurvivalCohort]):
    events: int
    hazard_ratio: Estimate
    """For each standard deviation of the score, pooled over the cohorts by random effects."""
    hazard_ratio_i_squared: float
    horizon: float
    horizon_auc: Estimate
    """Cumulative/dynamic, as a mean over the cohorts that have an event by then and a patient followed beyond it."""
    risk_groups: list[RiskGroup]
    group_hazard_ratio: Estimate
    """Of the high-risk group against the low, within cohorts."""
    log_rank: LogRankTest | None


@dataclass(frozen=True, kw_only=True, repr=False)
class _AtHorizon(Survival):
    """Judged by the AUC of an event by the horizon, so that it has the same kind of interval as any other AUC."""

    def groups(self, y: Y) -> list[Bools]:
        time, event = follow_up(y)
        return [event & (time <= self.horizon), time > self.horizon]

    def has_contrast(self, y: Y) -> bool:
        return all(rows.any() for rows in self.groups(y))

    def metric(self, scores: Floats, y: Y) -> float:
        return horizon_auc(scores, *follow_up(y), self.horizon)

    def weighted_metric(self, scores: Floats, y: Y, weights: Floats) -> Floats:
        pairs = np.array(horizon_pairs(scores, *follow_up(y), self.horizon, weights))
        shares: Floats = pairs / horizon_pairs(scores, *follow_up(y), self.horizon, np.ones((1, len(y))))[1]
        return shares

    def pairs(self, y: Y) -> int:
        return math.prod(int(rows.sum()) for rows in self.groups(y))

    def counts(self, y: Y, patients: Ints) -> tuple[int, int]:
        return super(Survival, self).counts(y, patients)

    def null_count(self, fewer: Ints, more: Ints) -> Floats:
        return TwoClasses().null_count(fewer, more)


def survival_validation(found: Evaluated, outcome: Survival) -> SurvivalValidation:
    table, horizon = found.table, outcome.horizon_for(found.y)
    shared, concordances = found.metrics()
    at_horizon, aucs = Evaluated(table, _AtHorizon(horizon=horizon), found.seed).metrics()
    # Each fold's model has units of its own, and so is a stratum.
    scores = pd.Series(found.scores).groupby([found.cohort_numbers, found.fold_numbers])
    standard = ((found.scores - scores.transform("mean")) / scores.transform("std")).fillna(0).to_numpy()
    calls, strata = table["called"].to_numpy(), stratum_numbers(table)
    people = per_patient(standard, *follow_up(found.y), patient_numbers(table))
    blocks = (strata * (found.fold_numbers.max() + 1) + found.fold_numbers)[people.rows]
    own = [cohort.rows[people.rows] for cohort in found.cohorts]
    ratios = [unit_hazard_ratio(people.values[r], people.time[r], people.event[r], blocks[r]) for r in own]
    cohorts = [
        SurvivalCohort(
            name,
            int(rows.sum()),
            concordance,
            int(people.event[patients].sum()),
            _widened(ratio.hazard_ratio, [ratio]) if folds else ratio.hazard_ratio,
            auc,
            *(int((calls[rows] == call).sum()) for call in (CASE, CONTROL)),
        )
        for (name, rows, folds), concordance, patients, ratio, auc in zip(
            found.cohorts, concordances, own, ratios, aucs, strict=True
        )
    ]
    pooled, grouped = pooled_hazard_ratio(ratios), _grouped(found)
    ratio, test = _between_groups(grouped, strata[grouped.rows], found)
    return SurvivalValidation(
        **shared,
        cohorts=cohorts,
        events=int(people.event.sum()),
        hazard_ratio=_widened(pooled.hazard_ratio, ratios) if found.trained else pooled.hazard_ratio,
        hazard_ratio_i_squared=pooled.i_squared,
        horizon=horizon,
        horizon_auc=at_horizon["metric"],
        risk_groups=[_group(call, grouped, horizon) for call in (CASE, CONTROL) if call in grouped.values],
        group_hazard_ratio=ratio,
        log_rank=test,
    )


def _widened(ratio: Estimate, parts: list[HazardRatio]) -> Estimate:
    """For cross-validated scores. ``parts`` are the cohorts' ratios that it pools, or itself."""
    if not ratio.defined:
        return ratio
    coefficients, errors = np.array([(one.coefficient, one.se) for one in parts if one.hazard_ratio.defined]).T
    weights = errors**-2 / np.sum(errors**-2)
    # Each cohort's pull on the weighted mean stands for its value in a plain one.
    pulls = len(weights) * weights * (coefficients - weights @ coefficients)
    factor = math.exp(min(margin(Z * float(np.sum(errors**-2)) ** -0.5, pulls), 700))
    return Estimate(ratio.value, min(ratio.low, ratio.value / factor), max(ratio.high, ratio.value * factor))


def _grouped(found: Evaluated) -> Patients:
    """The patients who have a call. One with several samples takes the group of most of them, or high risk in a tie."""
    rows = np.flatnonzero(found.table["called"].to_numpy() != NO_CLASS)
    calls, patients = found.table["called"].to_numpy(np.float64)[rows], patient_numbers(found.table)[rows]
    people = per_patient(calls, *follow_up(found.y[rows]), patients)
    return people._replace(values=np.where(people.values >= 1 / 2, CASE, CONTROL), rows=rows[people.rows])


def _group(call: int, people: Patients, horizon: float) -> RiskGroup:
    rows = people.values == call
    curve = kaplan_meier(people.time[rows], people.event[rows])
    counts = int(rows.sum()), int(people.event[rows].sum())
    return RiskGroup(RISK_GROUPS[call], *counts, curve.median, curve.survival_at(horizon), curve)


def _between_groups(people: Patients, strata: Ints, found: Evaluated) -> tuple[Estimate, LogRankTest | None]:
    if len(np.unique(people.values)) < 2:
        return Estimate(), None
    test = log_rank(people.time, people.event, people.values.astype(np.int64), strata)
    ratio = unit_hazard_ratio(people.values, people.time, people.event, strata)
    p = float(special.chdtrc(1, test.chi_squared / TRAINING_VARIANCE)) if found.trained else test.p
    return (
        _widened(ratio.hazard_ratio, [ratio]) if found.trained else ratio.hazard_ratio,
        LogRankTest(test.chi_squared, test.p, p) if test.df else None,
    )
