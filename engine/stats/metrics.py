"""The metrics of the predictions of two classes, with 95% intervals from a bootstrap of patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Confusion, TwoClasses, label_key
from genesift.engine.data.splits import FOLDS, MIN_COHORTS
from genesift.engine.data.strata import balancing_weights
from genesift.engine.records import Estimate, inline, optional
from genesift.engine.stats.bootstrap import REPLICATES, Bootstrap, percentile_estimate
from genesift.engine.stats.intervals import TRAINING_VARIANCE, learning_gain, widened_share
from genesift.engine.stats.performance import CohortPerformance, Evaluated, Performance, evaluated
from genesift.engine.stats.probabilities import (
    MIN_JUDGED,
    CalibrationMetrics,
    DecisionCurve,
    calibration_metrics,
    decision_curve,
    with_probability,
)
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.draws import task_key

_PRIOR = 0.5
_LEAST = {"mcc": -1.0}
"""The other call metrics are shares."""


@dataclass(frozen=True)
class CohortValidation(CohortPerformance):
    cases: int
    sensitivity: Estimate
    specificity: Estimate
    confusion: Confusion = inline()
    rank_sum_p: float | None = optional()
    """Two-sided, for a locked signature. NaN without both classes."""


class CaseLabel(NamedTuple):
    label: str
    called: int
    sensitivity: Estimate


class ControlLabel(NamedTuple):
    label: str
    called: int
    specificity: Estimate


class PredictiveValues(NamedTuple):
    prevalence: float
    ppv: Estimate
    npv: Estimate


@dataclass(frozen=True, kw_only=True)
class Validation(Performance[CohortValidation]):
    cases: int
    called: int
    confusion: Confusion = inline()
    calls: dict[str, Estimate] = inline()
    """The outcome's ``call_metrics``."""
    case_labels: list[CaseLabel] | None = optional()
    control_labels: list[ControlLabel] | None = optional()
    """Where several labels were merged into the class."""
    at_prevalence: PredictiveValues | None = optional()
    larger_class_guess: dict[str, float]
    """The majority-class baseline of each."""
    calibration: CalibrationMetrics | None
    decision_curve: DecisionCurve | None


class _Calls(NamedTuple):
    """Cells of the confusion matrix, along the first axis."""

    by_cohort: Floats
    """Cells × cohorts. In an adjusted study, the samples are weighted."""
    replicates: Floats
    """Cells × replicates, of all cohorts together."""
    outcome: TwoClasses
    folds: int
    """How many models were trained for these calls. 0 for a locked one."""
    counts: Confusion

    def estimates(self, prevalence: float | None = None) -> dict[str, Estimate]:
        counts, called = self.by_cohort.sum(axis=1), self.by_cohort[:, self.by_cohort.any(axis=0)]
        values, spread, left_out = (
            self.outcome.call_metrics(cells if prevalence is None else _at_prevalence(cells, prevalence))
            for cells in (counts, self.replicates, counts[:, None] - called + _PRIOR)
        )
        if not self.folds:
            return {name: percentile_estimate(float(value), spread[name]) for name, value in values.items()}
        balanced = self.outcome.call_metrics(counts + _PRIOR)["balanced_accuracy"]
        gain, found = learning_gain(float(balanced), self.folds), {}
        for name, value in values.items():
            least = _LEAST.get(name, 0.0)
            own, replicates, others = ((one - least) / (1 - least) for one in (value, spread[name], left_out[name]))
            _, low, high = (least + (1 - least) * end for end in widened_share(float(own), replicates, others, gain))
            found[name] = Estimate(float(value), low, high)
        return found

    def predictive_values(self, prevalence: float) -> PredictiveValues:
        found = self.estimates(prevalence)
        return PredictiveValues(prevalence, found["ppv"], found["npv"])


def validate(
    predictions: pd.DataFrame, outcome: TwoClasses, seed: int, prevalence: float | None = None
) -> Validation | None:
    """None if no sample has a label. With a column ``fold`` the table is cross-validated, and otherwise locked."""
    found = evaluated(predictions, outcome, seed)
    return two_class_validation(found, outcome, prevalence) if found else None


def two_class_validation(found: Evaluated, outcome: TwoClasses, prevalence: float | None) -> Validation:
    (shared, aucs), table, y, trained = found.metrics(), found.table, found.y, found.trained
    subgroups = [(rows, folds) for _, rows, folds in found.cohorts]
    merged = [_merged_labels(table, group) for group in outcome.groups(y)]
    subgroups += [(rows, trained) for labels in merged for rows in labels.values()]
    each = _calls_in([(np.ones(len(y), bool), trained), *subgroups], table, found.bootstrap, outcome, found.seed)
    calls, cohorts = next(each), []
    for (name, rows, _), auc, own in zip(found.cohorts, aucs, each, strict=False):
        shares, cases = own.estimates(), int(outcome.target(y[rows]).sum())
        cohorts.append(
            CohortValidation(
                name, int(rows.sum()), auc, cases, shares["sensitivity"], shares["specificity"], own.counts
            )
        )
    case_labels, control_labels = (dict(zip(labels, each, strict=False)) for labels in merged)
    counts, scored = calls.counts, with_probability(table)
    enough = len(scored) >= MIN_JUDGED and outcome.has_contrast(scored["y"].to_numpy())
    return Validation(
        **shared,
        cohorts=cohorts,
        cases=sum(cohort.cases for cohort in cohorts),
        called=sum(counts),
        confusion=counts,
        calls=calls.estimates(),
        case_labels=[CaseLabel(*row) for row in _label_rows(case_labels, "sensitivity")] or None,
        control_labels=[ControlLabel(*row) for row in _label_rows(control_labels, "specificity")] or None,
        at_prevalence=None if prevalence is None else calls.predictive_values(prevalence),
        larger_class_guess={name: float(v) for name, v in outcome.call_metrics(_majority_calls(counts)).items()},
        calibration=calibration_metrics(scored, trained=bool(trained)) if enough else None,
        decision_curve=decision_curve(scored, prevalence) if enough else None,
    )


def _calls_in(
    subgroups: Sequence[tuple[Bools, int]], table: pd.DataFrame, bootstrap: Bootstrap, outcome: TwoClasses, seed: int
) -> Iterator[_Calls]:
    """A subgroup is its rows and its number of folds. One pass over the weights serves them all."""
    members = outcome.confusion(table["y"].to_numpy(), table["called"].to_numpy())
    cells, cohorts = members * balancing_weights(table, outcome), pd.factorize(table["cohort"])[0]
    blocks = [[cells[:, rows] @ weights[:, rows].T for rows, _ in subgroups] for weights in bootstrap.weights()]
    for (rows, folds), replicates in zip(subgroups, np.concatenate(blocks, axis=2), strict=True):
        by_cohort = np.array([np.bincount(cohorts[rows], cell[rows]) for cell in cells], np.float64)
        smoothed = _smoothed(replicates, seed)
        spread = _other_thresholds(smoothed, cells.sum(axis=1), seed) if folds else smoothed
        yield _Calls(by_cohort, spread, outcome, folds, Confusion(*members[:, rows].sum(axis=1).tolist()))


def _merged_labels(table: pd.DataFrame, group: Bools) -> dict[str, Bools]:
    """The samples of each of a class's labels, under its first spelling. Empty unless there are several."""
    if "label" not in table:
        return {}
    keys = table["label"].map({label: label_key(label) for label in table["label"].unique()})
    spellings = table["label"][group].groupby(keys[group]).first()
    return {label: group & (keys == key).to_numpy() for key, label in spellings.items() if len(spellings) > 1}


def _label_rows(labels: dict[str, _Calls], metric: str) -> list[tuple[str, int, Estimate]]:
    return [(label, sum(calls.counts), calls.estimates()[metric]) for label, calls in labels.items()]


def with_rank_sums(validation: Validation, predictions: pd.DataFrame) -> Validation:
    """Gives each cohort the p of Wilcoxon's rank-sum test. Its scores must come from one model."""

    def p(entry: CohortValidation) -> float:
        if not entry.metric.defined:
            return np.nan
        from scipy.stats import mannwhitneyu

        own = predictions[predictions["cohort"] == entry.cohort]
        cases, controls = (own["score"][rows] for rows in TwoClasses().groups(own["y"].to_numpy()))
        return float(mannwhitneyu(cases, controls).pvalue)

    return replace(validation, cohorts=[replace(entry, rank_sum_p=p(entry)) for entry in validation.cohorts])


def expected_predictive_values(
    cohorts: Sequence[Confusion], outcome: TwoClasses, prevalence: float, seed: int
) -> PredictiveValues:
    """From the counts of each cohort's held-out calls alone, whose samples must then count as independent."""
    counts, folds = np.array(cohorts, np.float64).T, len(cohorts) if len(cohorts) >= MIN_COHORTS else FOLDS
    random = np.random.default_rng(task_key(seed, "cells"))
    replicates = random.gamma(counts.sum(axis=1, keepdims=True), size=(len(counts), REPLICATES))
    replicates = _other_thresholds(_smoothed(replicates, seed), counts.sum(axis=1), seed)
    total = Confusion(*map(int, counts.sum(axis=1)))
    return _Calls(counts, replicates, outcome, folds, total).predictive_values(prevalence)


def with_prevalence(predictions: pd.DataFrame, trained: float, prevalence: float | None) -> pd.DataFrame:
    """Adds the ``probability``, if the model gives one, moved from the ``trained`` share of cases by Bayes's rule."""
    if prevalence is None or "probability" not in predictions:
        return predictions
    case = predictions["probability"] * prevalence / trained
    control = (1 - predictions["probability"]) * (1 - prevalence) / (1 - trained)
    return predictions.assign(probability_at_prevalence=case / (case + control))


def _smoothed(replicates: Floats, seed: int) -> Floats:
    """A Jeffreys prior adds 0.5 to each cell, which keeps ten right calls out of ten from claiming certainty."""
    return replicates + np.random.default_rng(task_key(seed, "smoothing")).gamma(_PRIOR, size=replicates.shape)


def _other_thresholds(replicates: Floats, counts: Floats, seed: int) -> Floats:
    """The final threshold is as uncertain as the classes' mean scores, and trades sensitivity for specificity.

    So in each replicate, the odds of being called a case move alike in both classes.
    """
    variance = np.sum(1 / (counts.reshape(2, 2).sum(axis=1) + 1)) / TRAINING_VARIANCE
    shifts = np.random.default_rng(task_key(seed, "thresholds")).normal(0, np.sqrt(variance), replicates.shape[1])
    classes = replicates.reshape(2, 2, -1)
    moved = classes * np.exp([shifts / 2, -shifts / 2])
    return np.reshape(moved * (classes.sum(axis=1) / moved.sum(axis=1))[:, None], replicates.shape)


def _majority_calls(counts: Confusion) -> Floats:
    cases, controls = sum(counts[:2]), sum(counts[2:])
    return np.array([cases, 0, controls, 0] if cases > controls else [0, cases, 0, controls], np.float64)


def _at_prevalence(cells: Floats, prevalence: float) -> Floats:
    cases, controls = cells[:2], cells[2:]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.concatenate([prevalence * cases / sum(cases), (1 - prevalence) * controls / sum(controls)])
