"""The baselines that score by a signed mean: ttest, random, mrmr and forward. docs/strategies.md states them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile, tee

import numpy as np

from genesift.engine.data.outcome import Outcome, Y
from genesift.engine.data.split_batch import SplitBatch
from genesift.engine.methods.options import ForwardOptions
from genesift.engine.methods.ranking import (
    DECIMALS,
    DEFAULT_SIZE,
    Ranked,
    Ranking,
    TrainingSet,
    best_first,
    column_norms,
    first_of,
    relevances,
    signed_terms,
)
from genesift.engine.model.strategy import Context
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import draws, task_key

MIN_REDUNDANCY = 0.001
"""A smaller |r| counts as this, so that no gene wins by a division by zero."""
_TINY = 1e-12
MIN_GAIN = 1e-12
"""A smaller rise in the metric is a rounding error."""


@dataclass(frozen=True)
class Ttest(Ranking):
    name = "ttest"
    description = "the genes of largest |t|"
    outcomes = (Outcome,)

    def rank(self, training: TrainingSet) -> Iterable[int]:
        return best_first(np.abs(training.relevance()))

    def is_quick(self) -> bool:
        """A subclass may rank in any way."""
        return type(self) is Ttest

    def search_seconds(self, batch: SplitBatch) -> float:
        return batch.association_seconds() if self.is_quick() else super().search_seconds(batch)

    def search_batch(self, batch: SplitBatch, context: Context) -> list[list[Ints]]:
        """It needs only the genes' products with the targets, and never a member's scaled table."""
        if not self.is_quick():
            return super().search_batch(batch, context)
        sizes, panels = [size or DEFAULT_SIZE for size in context.sizes], []
        for scores, usable in map(relevances, batch.blocks(len(batch.genes))):
            np.copyto(np.abs(scores, out=scores), -1, where=~usable)
            for own in scores:
                head = first_of(own, max(sizes))
                panels.append([head[own[head] >= 0][:size] for size in sizes])
        return panels


@dataclass(frozen=True)
class Random(Ranking):
    name = "random"
    description = "genes drawn at random"
    outcomes = (Outcome,)

    def rank(self, training: TrainingSet) -> Iterable[int]:
        # Keyed on the samples too, or every fold would draw the same genes and look perfectly stable.
        ids = (name for cohort in training.study.cohorts for name in (cohort.name, *cohort.samples["sample"].tolist()))
        key = task_key(training.seed, "random", *ids)
        return np.argsort(draws(key, np.arange(len(training.genes))), kind="stable")


@dataclass(frozen=True)
class Mrmr(Ranking):
    name = "mrmr"
    description = "the genes of maximum relevance and minimum redundancy"
    outcomes = (Outcome,)
    keeps_required = True

    def rank(self, training: TrainingSet) -> Iterator[int]:
        X, norms = training.X, column_norms(training.X)
        # F = (n − 2) r²/(1 − r²). In logarithms, ties are judged alike at every magnitude.
        explained = np.clip(training.relevance() ** 2, _TINY, 1 - _TINY)
        relevance, redundancy = np.log(explained / (1 - explained)), np.zeros(len(norms))
        scores, required = relevance, training.required
        for step in range(len(norms)):
            best = required[step] if step < len(required) else int(np.argmax(scores.round(DECIMALS)))
            yield best
            relevance[best] = -np.inf
            redundancy += np.maximum(np.abs(X[:, best] @ X) / (norms[best] * norms), MIN_REDUNDANCY)
            scores = relevance - np.log(redundancy)


@dataclass(frozen=True)
class Forward(ForwardOptions, Ranking):
    name = "forward"
    description = "the genes added by forward selection on the training metric"
    outcomes = (Outcome,)
    keeps_required = True

    def rank(self, training: TrainingSet) -> Iterator[int]:
        return (column for column, _ in self._steps(training))

    def _ranked(self, training: TrainingSet, context: Context) -> Ranked:
        """One search gives the ranking and the default size, which is where no gene raises the metric any more."""
        least, (steps, ahead) = max(len(training.required), 1), tee(self._steps(training))
        metrics = (metric for _, metric in islice(ahead, least - 1, None))
        default = least + sum(takewhile(bool, (after > before + MIN_GAIN for before, after in pairwise(metrics))))
        most = context.largest_size(default)
        return Ranked([column for column, _ in islice(steps, most)], default, most)

    def _steps(self, training: TrainingSet) -> Iterator[tuple[int, float]]:
        """Each added column, and the metric with it."""
        outcome, y = training.study.outcome, training.study.y
        required, cohorts = np.array(training.required, np.int64), outcome.with_contrast(y, training.cohorts).values()
        columns = np.union1d(best_first(np.abs(training.relevance()))[: self.candidates], required)
        X = training.X[:, columns]
        terms = signed_terms(X, training.y, X)
        total = np.zeros_like(terms[0])
        while len(columns):
            metrics = weighted_metrics(outcome, total + terms, y, cohorts)
            pending = np.isin(columns, required)
            best = int(np.argmax(pending if pending.any() else metrics >= metrics.max() - MIN_GAIN))
            yield int(columns[best]), float(metrics[best])
            total += terms[best]
            columns, terms = np.delete(columns, best), np.delete(terms, best, axis=0)


def weighted_metrics(outcome: Outcome, scores: Floats, y: Y, cohorts: Collection[Bools]) -> Floats:
    """For each row of scores, the mean of the cohorts' metrics, weighted by their numbers of samples."""
    total, rounded = np.zeros(len(scores)), np.rint(scores * 10**DECIMALS)
    for rows in cohorts:
        total += rows.sum() * outcome.metrics(rounded.compress(rows, axis=1), y[rows])
    return total / max(sum(int(rows.sum()) for rows in cohorts), 1)
