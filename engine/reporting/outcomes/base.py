"""The parts of a signature's report that differ by the kind of outcome. ``find`` and ``predict`` put them in order."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.study import Study, values_of
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.model.signature import Signature
from genesift.engine.plots.plot import Plot
from genesift.engine.reporting.page import Block
from genesift.engine.reporting.performance import Group, Scored
from genesift.engine.reporting.sections import interval, long_table
from genesift.engine.reporting.signature_genes import signature_heat_map
from genesift.engine.reporting.wording import REPLICATED, UNKNOWN, capitalised, share
from genesift.engine.stats.performance import AnyPerformance

Kind = TypeVar("Kind", bound=Outcome)
Metrics = TypeVar("Metrics", bound=AnyPerformance)
Columns: TypeAlias = dict[str, list[str]]
"""The cells of a report's table, by the titles of its columns."""


@dataclass(frozen=True)
class OutcomeReport(ABC, Generic[Kind, Metrics]):
    outcome: Kind

    observed: ClassVar[str] = "labels"
    """What the sample sheet gives."""
    last_step: ClassVar[str]
    """Of the procedure that validation repeats."""
    stratified_by: ClassVar[str] = "class"
    centre: ClassVar[str]
    """Where sample scaling puts a gene's 0."""
    regressions: ClassVar[str]
    """Those that judge the added value over covariates."""
    baseline: ClassVar[str]
    """The t-test panel, for a methods paragraph."""
    baseline_test: ClassVar[str] = ""
    """What it tests, to follow its name, unless that is a difference between two classes."""
    contrast: ClassVar[str]
    """What a metric needs."""
    weak: ClassVar[float] = 0.6
    """A held-out cohort whose metric is below this is named in a caution."""
    inversion: ClassVar[tuple[str, str]]
    """What a metric that is clearly under chance means, and the likely causes that are this outcome's own."""
    written: ClassVar[str]
    """What predictions.csv has for each sample."""
    bootstrap: ClassVar[str] = f"{REPLICATED}, with the signature held fixed."

    @property
    @abstractmethod
    def subject(self) -> str:
        """What a signature is for."""

    # The samples

    def scored(self, study: Study, predictions: pd.DataFrame, genes: tuple[str, ...]) -> Scored:
        """``predictions`` has a row for each of the study's samples, in order."""
        values = np.vstack([values_of(cohort, genes) for cohort in study.cohorts])
        table = predictions.assign(**{"class": self.group_of(predictions)})
        return Scored(table, values, genes, self.outcome, self.groups)

    @property
    @abstractmethod
    def groups(self) -> dict[str, Group]:
        """By which figures mark the samples, under their names in the figures' tables."""

    @abstractmethod
    def group_of(self, predictions: pd.DataFrame) -> Sequence[str]: ...

    def group_remark(self, scored: Scored) -> str:
        """What the groups' names leave unsaid, to follow a sentence."""
        return ""

    def heat_map(self, scored: Scored, remark: str = "") -> Plot:
        return signature_heat_map(scored, self.observed, self.group_remark(scored) + remark)

    @abstractmethod
    def score_plots(self, scored: Scored, which: str, remark: str) -> list[Block]:
        """``which`` is ``Held-out``, ``Training``, or empty for new samples."""

    @abstractmethod
    def answer(self, predictions: pd.DataFrame) -> tuple[str, str]:
        """The headline of ``predict``, and how to read its scores."""

    @abstractmethod
    def sample_columns(self, predictions: pd.DataFrame) -> Columns: ...

    def sample_remarks(self, predictions: pd.DataFrame) -> list[str]:
        """To stand under the table of ``sample_columns``."""
        return []

    # The genes

    @abstractmethod
    def effect_columns(self, signature: Signature, scored: Scored) -> pd.DataFrame:
        """The columns of genes.csv that give each gene's ``direction`` and its effect in the training samples."""

    @abstractmethod
    def effect_sizes(self, genes: pd.DataFrame) -> pd.Series:
        """From genes.csv. The largest are listed first."""

    @property
    @abstractmethod
    def directions(self) -> dict[str, str]:
        """In words, for each ``direction`` of genes.csv."""

    @abstractmethod
    def effect_cells(self, genes: pd.DataFrame) -> Columns:
        """A column for each of ``effect_columns``."""

    def effect_remarks(self) -> list[str]:
        """To stand under the table of genes."""
        return []

    @abstractmethod
    def effect_plots(self, scored: Scored, cohorts: int, remark: str = "") -> list[Plot]:
        """``cohorts`` counts those that have a contrast."""

    # The metrics

    def has_metrics(self, validation: Metrics) -> bool:
        return validation.metric.defined

    @abstractmethod
    def headline(self, validation: Metrics) -> list[Block]:
        """What follows the sentence on the outcome's metric."""

    def after_cautions(self, validation: Metrics) -> list[Block]:
        return []

    @abstractmethod
    def details(self, validation: Metrics, scored: Scored, scores: list[Block]) -> list[Block]:
        """The tables and figures of samples that the signature was not fitted on, with ``scores`` among them."""

    def refitted(self, validation: Metrics) -> list[Block]:
        return [*self.headline(validation), *self.cohort_table(validation)]

    def cohort_table(self, validation: Metrics) -> list[Block]:
        cohorts = validation.cohorts
        columns = {
            "Cohort": [one.cohort for one in cohorts],
            capitalised(self.outcome.metric_name): [share(one.metric.value) for one in cohorts],
            "95% interval": [interval(one.metric) for one in cohorts],
            "Samples": [f"{one.samples:,}" for one in cohorts],
        }
        return column_table(columns | self.cohort_columns(validation), "summary.json") if len(cohorts) > 1 else []

    @abstractmethod
    def cohort_columns(self, validation: Metrics) -> Columns:
        """Those that follow each cohort's metric and size."""

    def cautions(self, validation: Metrics, rule: ThresholdRule) -> list[str]:
        """On the held-out predictions of a signature whose metric is defined."""
        return []

    def batch_cautions(self, predictions: pd.DataFrame) -> list[str]:
        """On a locked signature's predictions for new samples, whose outcome need not be known."""
        return []

    # The methods paragraph

    def study_sentences(self, study: Study) -> list[str]:
        """What the outcome is, and how often it was seen."""
        return []

    @abstractmethod
    def decision_sentence(self, rule: ThresholdRule, scaling: str, *, held_out: bool) -> str:
        """How training turned scores into predictions. ``held_out`` if it used scores held out of the search."""

    @abstractmethod
    def locked_sentences(self, signature: Signature, study: Study) -> list[str]:
        """The same for ``predict``, and what was known of the new samples."""

    @abstractmethod
    def metric_sentences(self, validation: Metrics) -> list[str]:
        """How the metrics were defined."""

    def calibration_sentences(self, validation: Metrics) -> list[str]:
        return []


def column_table(columns: Columns, file: str) -> list[Block]:
    return long_table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)], file)


def averaging(validation: AnyPerformance) -> str:
    """To follow "was computed"."""
    several = len(validation.cohorts) > 1
    if not validation.scheme:
        return "within each cohort and averaged with equal weight" if several else "over all samples"
    within = "each cohort" if validation.scheme == "cohorts" else "each fold of each cohort" if several else "each fold"
    return f"within {within} and averaged{', with equal weight for each cohort' * several}"


def held_out(validation: AnyPerformance, text: str) -> str:
    """The lead of a sentence."""
    return f"Held-out {text}" if validation.scheme else capitalised(text)


def reason(sample: pd.Series) -> str:
    """Why it has no prediction, to follow a clause."""
    return f" ({sample['no_call_reason']})" if sample.get("no_call_reason") else ""


def call_cells(predictions: pd.DataFrame) -> list[str]:
    return [row["call"] or row.get("no_call_reason") or UNKNOWN for row in predictions.to_dict("records")]


def label_columns(predictions: pd.DataFrame) -> Columns:
    labels = predictions["label"].tolist()
    return {"Label": [label or UNKNOWN for label in labels]} if any(labels) else {}


def call_tally(predictions: pd.DataFrame) -> str:
    calls = predictions["call"].value_counts().sort_index().sort_index(key=lambda call: call == "", kind="stable")
    tally = (f"{count:,} {f'called {call}' if call else 'without a call'}" for call, count in calls.items())
    return f"{', '.join(tally)}."
