"""What every outcome's validation holds: its metric in each cohort and fold, and their mean, with 95% intervals."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypedDict, TypeVar

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.records import Estimate, named_for_metric, optional
from genesift.engine.stats.bootstrap import Bootstrap, mean_of_cohorts
from genesift.engine.stats.intervals import heterogeneity
from genesift.kernels.arrays import Bools, Floats


@named_for_metric
class FoldValidation(NamedTuple):
    cohort: str
    fold: str
    metric: float


@named_for_metric
@dataclass(frozen=True)
class CohortPerformance:
    cohort: str
    samples: int
    metric: Estimate


Row = TypeVar("Row", bound=CohortPerformance, covariant=True)


@named_for_metric
@dataclass(frozen=True, kw_only=True)
class Performance(Generic[Row]):
    scheme: str | None = optional()
    """What was held out: ``cohorts`` or ``folds``. A locked signature has none."""
    metric: Estimate
    metric_prediction_interval: tuple[float, float] | None
    """Where one new cohort's metric will lie. It takes three cohorts with a metric, as does I²."""
    metric_i_squared: float | None
    cohorts: list[Row]
    folds: list[FoldValidation]
    samples: int


AnyPerformance = Performance[CohortPerformance]


class SharedFields(TypedDict):
    """Those of ``Performance`` that every outcome fills alike."""

    metric: Estimate
    metric_prediction_interval: tuple[float, float] | None
    metric_i_squared: float | None
    folds: list[FoldValidation]
    samples: int


class CohortRows(NamedTuple):
    name: str
    rows: Bools
    folds: int
    """0 if it met one model, which knew nothing of it. Otherwise, how many models were trained."""


class Evaluated:
    """The predictions whose outcome is known, with one bootstrap of their patients for all metrics.

    With a column ``fold`` they are cross-validated, and otherwise from a locked signature.
    """

    def __init__(self, table: pd.DataFrame, outcome: Outcome, seed: int) -> None:
        self.table, self.outcome, self.seed, self.y = table, outcome, seed, table["y"].to_numpy()
        self.bootstrap, self.scores = Bootstrap(table, outcome, seed), outcome.scores_in(table)
        self.fold_numbers, self._folds = pd.factorize(table["fold" if "fold" in table else "cohort"], sort=True)
        self.trained = len(self._folds) if "fold" in table else 0
        self.cohort_numbers = pd.factorize(table["cohort"])[0]
        members = ((str(name), self.cohort_numbers == k) for k, name in enumerate(self.bootstrap.names))
        self.cohorts = [
            CohortRows(name, rows, self.trained if np.ptp(self.fold_numbers[rows]) else 0) for name, rows in members
        ]

    def metrics(self, scores: Floats | None = None) -> tuple[SharedFields, list[Estimate]]:
        """The mean over the cohorts, and each cohort's, which is the mean over its folds."""
        found = self.bootstrap.cohorts(self.scores if scores is None else scores, self.fold_numbers)
        each = [
            found[k].mean._replace(folds=cohort.folds).estimate() if k in found else Estimate()
            for k, cohort in enumerate(self.cohorts)
        ]
        mean = mean_of_cohorts(found, self.trained).estimate() if found else Estimate()
        spread = heterogeneity([one for one in each if one.defined], mean, 2 * self.outcome.chance - 1)
        folds = [
            FoldValidation(self.cohorts[k].name, str(self._folds[fold]), value)
            for k, cohort in found.items()
            for fold, value in cohort.folds.items()
        ]
        shared = SharedFields(
            metric=mean,
            metric_prediction_interval=spread and spread.prediction_interval,
            metric_i_squared=spread and spread.i_squared,
            folds=folds,
            samples=len(self.table),
        )
        return shared, each

    def totals(self, values: Floats) -> Floats:
        """Quantities × replicates: the weighted sums of ``values``, which is quantities × samples."""
        return np.hstack([values @ weights.T for weights in self.bootstrap.weights()])


def evaluated(predictions: pd.DataFrame, outcome: Outcome, seed: int) -> Evaluated | None:
    """None if no sample's outcome is known."""
    table = predictions[outcome.known(predictions["y"].to_numpy())]
    return None if table.empty else Evaluated(table, outcome, seed)
