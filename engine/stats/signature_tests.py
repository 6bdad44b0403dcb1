"""How a signature's score and its genes differ between the classes of each cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.stats.diagnostic import lilliefors

from genesift.engine.data.outcome import CASE, CONTROL, NO_CLASS
from genesift.engine.data.study import Study, values_of
from genesift.engine.records import unrecorded
from genesift.engine.stats.cohort_table import T_TEST, by_patient
from genesift.engine.stats.cox_regressions import CoxRegression
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.regressions import Regression, effects, stacked
from genesift.engine.stats.trait_models import TraitModel
from genesift.kernels.arrays import Floats

MANN_WHITNEY = "Mann-Whitney"
MIN_FOR_NORMALITY = 5
EXACT_BELOW = 50
"""As in R, the rank test is exact if both groups are smaller than this and no values tie."""
DIRECTION_COLUMNS = [
    *("gene", "cohort", "training_direction", "direction", "agrees"),
    *("training_log2_fold_change", "log2_fold_change", "p", "q", "n"),
]


class Normality(NamedTuple):
    distance: float
    p: float


class ScoreTest(NamedTuple):
    cohort: str
    cases: int
    case_mean: float
    case_sd: float
    controls: int
    control_mean: float
    control_sd: float
    test: str
    statistic: float
    """t, or the cases' U."""
    p: float
    case_normality_p: float
    control_normality_p: float

    @property
    def higher_in_cases(self) -> bool:
        return self.statistic > (0 if self.test == T_TEST else self.cases * self.controls / 2)


class Agreement(NamedTuple):
    """Of a gene's direction in a cohort with its direction in training, counted over genes and cohorts."""

    tested: int
    agree: int


@dataclass(frozen=True, eq=False)
class SignatureTests:
    genes: Sequence[str]
    between_classes: list[ScoreTest]
    directions: Agreement
    traits: Sequence[tuple[object, ...]]
    """The rows of the score's ``regressions`` or ``hazard``, as named tuples."""
    regressions: list[Regression] = unrecorded()
    hazard: CoxRegression | None = unrecorded()


def score_tests(study: Study, scores: pd.Series) -> list[ScoreTest]:
    """For each cohort that has scores in both classes. A patient counts once in a class, by the mean score."""
    tests = []
    for cohort, own in by_patient(scores, study.samples.assign(group=study.y)).dropna().groupby(level="cohort"):
        cases, controls = (own[own.index.get_level_values("group") == code].to_numpy() for code in (CASE, CONTROL))
        if len(cases) and len(controls):
            tests.append(compare_classes(cases, controls, str(cohort)))
    return tests


def compare_classes(cases: Floats, controls: Floats, cohort: str = "") -> ScoreTest:
    """The t-test, unless normality is rejected in a class or cannot be judged there."""
    normal = normality(cases).p, normality(controls).p
    if all(p >= ALPHA for p in normal):
        test, (statistic, p) = T_TEST, map(float, stats.ttest_ind(cases, controls))
    else:
        test, (statistic, p) = MANN_WHITNEY, mann_whitney(cases, controls)
    case, control = ((len(values), values.mean(), pd.Series(values).std()) for values in (cases, controls))
    return ScoreTest(cohort, *case, *control, test, statistic, p, *normal)


def normality(values: Floats) -> Normality:
    """Lilliefors's test, with Dallal and Wilkinson's p up to 0.1. NaN for too few or equal values."""
    if len(values) < MIN_FOR_NORMALITY or np.ptp(values) == 0:
        return Normality(np.nan, np.nan)
    return Normality(*map(float, lilliefors(values, pvalmethod="approx")))


def mann_whitney(cases: Floats, controls: Floats) -> tuple[float, float]:
    distinct = len(np.unique(np.concatenate([cases, controls])))
    exact = max(len(cases), len(controls)) < EXACT_BELOW and distinct == len(cases) + len(controls)
    found = stats.mannwhitneyu(cases, controls, method="exact" if exact else "asymptotic")
    return float(found.statistic), float(found.pvalue)


def directions(study: Study, genes: Sequence[str], trained: Sequence[str], fold_changes: ArrayLike) -> pd.DataFrame:
    """A row for each gene in each cohort of both classes, beside its direction and fold change in training."""
    training = pd.DataFrame({"training_direction": trained, "training_log2_fold_change": fold_changes}, list(genes))
    tables = []
    for cohort in (cohort.take(cohort.y != NO_CLASS) for cohort in study.cohorts if cohort.has_both_classes):
        samples = cohort.samples.assign(cohort=cohort.name)
        model = TraitModel(samples["y"].astype(np.float64), samples[[]], samples)
        table = effects(model, pd.DataFrame(values_of(cohort, genes), columns=training.index))
        table = table.sort_values("gene").join(training, on="gene").rename(columns={"coefficient": "log2_fold_change"})
        direction = np.sign(table["log2_fold_change"].round(12)).map({1: "up", -1: "down"}).astype(object)
        agrees = (direction == table["training_direction"]).astype("boolean").mask(direction.isna())
        tables.append(table.assign(cohort=cohort.name, direction=direction, agrees=agrees)[DIRECTION_COLUMNS])
    return stacked(tables, DIRECTION_COLUMNS)
