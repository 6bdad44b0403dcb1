"""The one way from a procedure and a split to held-out scores. Every command, null and estimator goes through it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from genesift.engine.data.scaler import Scaled
from genesift.engine.data.splits import Split
from genesift.engine.data.study import Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import InputError
from genesift.engine.evaluation.stored_searches import ALL_GENES, PLATFORM_GENES, SearchMemory, remembered_searches
from genesift.engine.model.predictions import prediction_table
from genesift.engine.model.signature import Predictor, Scores, fit_predictor, lacks_too_many
from genesift.engine.model.strategy import Context, Panel, Search, Strategy
from genesift.kernels.arrays import Floats, Ints

Metric = TypeVar("Metric", float, Floats)
_KEPT_TRAINING_BYTES = 64 << 20
"""A training set is needed for its search and again for its fit. Small ones are kept in between."""


class Procedure(NamedTuple):
    """Everything that turns a study's training samples into a predictor, at each of these sizes."""

    strategy: Strategy
    rule: ThresholdRule
    sizes: tuple[int | None, ...] = (None,)
    """None is the strategy's own size. One search serves them all."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    """A panel, fitted on a split's training samples and scored on its held-out ones."""

    split: Split
    panel: Panel
    predictor: Predictor
    held_out: Scores
    seconds: float
    """Of the fit and the scores, without the search."""

    @property
    def scores(self) -> Floats:
        """Of the samples that count in metrics."""
        return self.held_out.score[self.split.evaluation_mask[self.split.held_out]]

    def metrics(self) -> dict[int, float]:
        """By the number of each held-out cohort that has a contrast."""
        return cohort_metrics(self.split, self.scores)

    def confusion(self) -> Ints:
        cells = self.predictor.outcome.confusion(self.split.study.y[self.split.held_out], self.held_out.calls)
        counts: Ints = cells.sum(axis=1)
        return counts

    def predictions(self) -> pd.DataFrame:
        return predictions_of(self.predictor, self.split, self.held_out)


class Evaluation(NamedTuple):
    search: Search
    seconds: float
    """Of the search. The first of a batch may hold the others' time."""
    results: list[FoldResult]
    """For each size in turn, its first panel or all of them."""


class Searched(NamedTuple):
    split: Split
    training: Study
    context: Context
    search: Search
    seconds: float
    panels: list[Panel]


def evaluate(
    procedure: Procedure,
    splits: Sequence[Split],
    context: Context,
    memories: Sequence[SearchMemory] = (),
    *,
    every_panel: bool = False,
) -> Iterator[Evaluation]:
    """Each split of one study in turn. The strategy sees only training sets, and searches them as one batch.

    ``memories``, one for each split, keep the searches' first panels, and stand in for searches that they hold.
    """
    strategy, rule, _ = procedure
    found = searched(procedure, splits, context, memories, every_panel=every_panel)
    for split, training, own, search, seconds, panels in found:
        yield Evaluation(search, seconds, [evaluate_panel(strategy, rule, split, training, one, own) for one in panels])


def searched(
    procedure: Procedure,
    splits: Sequence[Split],
    context: Context,
    memories: Sequence[SearchMemory] = (),
    *,
    every_panel: bool = False,
) -> Iterator[Searched]:
    """The first half of ``evaluate``: the panels that are to be fitted."""
    strategy, _, sizes = procedure
    size_of_study = sum(cohort.values.nbytes for cohort in splits[0].study.cohorts)
    training_of = lru_cache(max(1, _KEPT_TRAINING_BYTES // size_of_study))(Split.training)
    context = context._replace(sizes=sizes)
    searches = remembered_searches(strategy, map(training_of, splits), context, memories, ALL_GENES)
    for k, (split, own) in enumerate(zip(splits, context.each(), strict=False)):
        start, search = time.perf_counter(), next(searches)
        panels = [search.panels(size) for size in sizes]
        panels = [each if every_panel and split.held_out.any() else each[:1] for each in panels]
        if split.absent.any():
            panels = _for_platform(strategy, split, training_of(split), panels, own, memories[k : k + 1])
        seconds = time.perf_counter() - start
        yield Searched(split, training_of(split), own, search, seconds, [one for each in panels for one in each])


def _for_platform(
    strategy: Strategy,
    split: Split,
    training: Study,
    panels: list[list[Panel]],
    context: Context,
    memory: Sequence[SearchMemory],
) -> list[list[Panel]]:
    """Each size's panels. One that ``predict`` would refuse in the held-out cohort, for lack of genes, is replaced.

    The search is then repeated among that platform's genes, as a user would repeat it with ``--genes``. A given
    panel stays whole unless a size cuts it, since its metrics are reported under its name.
    """
    genes = training.cohorts[0].genes
    absent, given = set(genes[split.absent]), strategy.given_genes(training)

    @cache
    def again() -> Search | None:
        narrowed = training.with_genes(genes[~split.absent | genes.isin(training.required)])
        if len(narrowed.cohorts[0].genes) == len(training.required):
            return None
        try:
            return next(remembered_searches(strategy, [narrowed], context.part(0), memory, PLATFORM_GENES))
        except InputError:  # The platform has no gene that this strategy may choose.
            return None

    def callable_panel(size: int | None, number: int, panel: Panel) -> Panel:
        if given and len(panel.genes) >= given.usable + given.added:
            return panel
        refused = lacks_too_many(np.array([gene in absent for gene in panel.genes], bool))
        return search.panels(size)[number] if refused and (search := again()) else panel

    return [
        [callable_panel(size, number, panel) for number, panel in enumerate(each)]
        for size, each in zip(context.sizes, panels, strict=True)
    ]


def evaluate_panel(
    strategy: Strategy, rule: ThresholdRule, split: Split, training: Study, panel: Panel, context: Context
) -> FoldResult:
    """``training`` is the split's. A split that holds nothing out gives the final fit."""
    start, final = time.perf_counter(), not split.held_out.any()
    predictor = fit_predictor(strategy, training, panel, rule, context, final=final)
    if final:
        nothing = np.empty((0, len(panel.genes)))
        scaled = Scaled(nothing, nothing.astype(bool), np.empty(0, object))
        scores = Scores(scaled, np.empty((0, *training.outcome.score_shape)), np.empty(0, np.int64))
    else:
        scores = score_split(predictor, split)
    return FoldResult(split, panel, predictor, scores, time.perf_counter() - start)


def score_split(predictor: Predictor, split: Split) -> Scores:
    return predictor.apply(predictor.scaler.held_out(split), split.evaluation_mask[split.held_out])


def cohort_metrics(split: Split, scores: Floats) -> dict[int, float]:
    return {k: within.metric(scores[rows]) for k, (rows, within) in split.evaluated_cohorts.items()}


def as_if_held_out(study: Study) -> Split:
    """For scoring a predictor's own training samples, scaled as new ones would be. Those scores are optimistic."""
    return Split(study, np.ones(len(study), bool), "training")


def predictions_of(predictor: Predictor, split: Split, scores: Scores) -> pd.DataFrame:
    """What ``predict`` gives the held-out samples when it is handed their cohorts, indexed by place in the study."""
    study, rows = split.study, split.held_out
    reference = ~split.evaluation_mask[rows] if study.on_controls else None
    return prediction_table(predictor, study.samples[rows], scores, reference).assign(fold=split.name)


def mean_over_folds(folds: Sequence[Mapping[int, Metric]]) -> Metric | float:
    """The mean over cohorts of the mean over each one's folds, which is the held-out metric. NaN if there is none."""
    cohorts = sorted({k for fold in folds for k in fold})
    means = [sum(own := [fold[k] for fold in folds if k in fold]) / len(own) for k in cohorts]
    return sum(means) / len(means) if means else np.nan
