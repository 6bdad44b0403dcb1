"""Top-scoring pairs, on z-scores: a sample is more like a case for each pair whose first gene is the higher in it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from genesift.engine.data.scaling import Z_SCORES, Pooled
from genesift.engine.data.study import Study
from genesift.engine.methods.options import TspOptions
from genesift.engine.methods.ranking import (
    DECIMALS,
    DEFAULT_SIZE,
    best_first,
    class_differences,
    training_set,
)
from genesift.engine.model.strategy import Context, Findings, Model, Panel, Search, Strategy, parse_record
from genesift.kernels.arrays import Bools, Floats, Ints

MEAN = -1
"""In place of a column: the partner of a gene that is left over is its own mean, which in z-scores is 0."""
_VALUES_AT_ONCE = 250_000


class Pairs(NamedTuple):
    """Columns, panels × pairs, best pair first. ``high`` tends to exceed ``low`` in cases more than in controls."""

    high: Ints
    low: Ints


@dataclass(frozen=True, eq=False)
class PairsModel(Model):
    pairs: Pairs
    """Of one panel."""

    def score(self, X: Floats) -> Floats:
        scores: Floats = _vote(X, self.pairs)[0]
        return scores

    def to_record(self) -> dict[str, Any]:
        return {name: columns[0].tolist() for name, columns in self.pairs._asdict().items()}

    def gene_columns(self) -> dict[str, Floats]:
        columns, count = np.concatenate(self.pairs, axis=1)[0], self.pairs.high.shape[1]
        indices = np.argsort(columns)[np.count_nonzero(columns == MEAN) :]
        return {"pair": indices % count + 1, "side": np.where(indices < count, 1, -1)}


class _PairsRecord(msgspec.Struct):
    high: list[int]
    low: list[int]


def _levels(X: Floats) -> Floats:
    """Genes × samples, rounded so that a tie stays one, with a last row for ``MEAN``."""
    levels = np.zeros((X.shape[1] + 1, len(X)))
    levels[:-1] = X.T
    return levels.round(DECIMALS, out=levels)


def _vote(X: Floats, pairs: Pairs) -> Floats:
    """Panels × samples: the share of the pairs that vote for a case. A tie is half a vote."""
    levels, lead = _levels(X), np.zeros((len(pairs.high), len(X)))
    for high, low in zip(pairs.high.T, pairs.low.T, strict=True):
        lead += np.sign(levels[high] - levels[low])
    return (1 + lead / len(pairs.high.T)) / 2


def _top_pairs(X: Floats, y: Bools, panels: Ints) -> Pairs:
    """Pair off each panel's columns, which must be sorted: the best pair, then the best of the rest, and so on."""
    levels, cases = _levels(X[np.argsort(~y, kind="stable")]), int(y.sum())
    differences = np.append(class_differences(X, y), 0.0)
    if odd := panels.shape[1] % 2:
        panels = np.column_stack([panels, np.full(len(panels), MEAN)])
    first, second = np.triu_indices(panels.shape[1], 1)
    step, parts = max(1, _VALUES_AT_ONCE // (panels.shape[1] * len(y))), []
    for block in np.split(panels, range(step, len(panels), step)):
        shifts = _shifts(levels[block], cases)
        gaps = (differences[block[:, first]] - differences[block[:, second]]).round(DECIMALS)
        order = np.lexsort((-np.abs(gaps), -np.abs(shifts), np.broadcast_to(odd & (second == second[-1]), gaps.shape)))
        chosen = _disjoint(order, first, second)
        rising = np.take_along_axis(np.where(shifts == 0, gaps, shifts), chosen, axis=1) >= 0
        ends = [np.take_along_axis(block, end[chosen], axis=1) for end in (first, second)]
        parts.append(np.where(rising, ends, ends[::-1]))
    return Pairs(*np.concatenate(parts, axis=1))


def _shifts(levels: Floats, cases: int) -> Ints:
    """Panels × pairs i < j: P(i > j | case) − P(i > j | control), times 2n₁n₀ to make it whole.

    ``levels`` is panels × genes × samples, with the cases first.
    """
    controls, parts = levels.shape[2] - cases, []
    for k in range(levels.shape[1] - 1):
        own, later = levels[:, k : k + 1], levels[:, k + 1 :]
        signs = (own > later).view(np.int8) - (own < later).view(np.int8)
        leads = [part.sum(axis=2, dtype=np.int32).astype(np.int64) for part in np.split(signs, [cases], axis=2)]
        parts.append(controls * leads[0] - cases * leads[1])
    return np.concatenate(parts, axis=1)


def _disjoint(order: Ints, first: Ints, second: Ints) -> Ints:
    """From each row of pairs in order, those that share no gene with one taken before."""
    genes, rows = int(second[-1]) + 1, np.arange(len(order))
    ranks = np.full((len(order), genes, genes), len(first))
    ranks[rows[:, None], first[order], second[order]] = np.arange(len(first))
    chosen = np.empty((len(order), genes // 2), np.int64)
    for k in range(genes // 2):
        chosen[:, k] = order[rows, ranks.min(axis=(1, 2))]
        for gene in (first[chosen[:, k]], second[chosen[:, k]]):
            ranks[rows, gene] = ranks[rows, :, gene] = len(first)
    return chosen


@dataclass(frozen=True)
class Tsp(TspOptions, Strategy):
    name = "tsp"
    version = 1
    units = Z_SCORES
    mixes_seeds = True

    def stores_searches(self, *, permuted: bool) -> bool:
        return True

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        for study, own in zip(trainings, context.each(), strict=False):
            training = training_set(study, self.units, own.seed)
            correlations = training.relevance()
            up, down = best_first(correlations)[: (self.candidates + 1) // 2], best_first(-correlations)
            columns = np.sort(np.concatenate([up, down[~np.isin(down, up)][: self.candidates // 2]]))
            (high,), (low,) = _top_pairs(training.X[:, columns], training.y, np.arange(len(columns))[None])
            names = training.genes[columns].tolist()
            pairs = [(names[i], names[j]) for i, j in zip(high, low, strict=True) if MEAN not in (i, j)]
            context.advance(1)
            yield _TspSearch(pairs, training.genes[best_first(np.abs(correlations))[0]], len(columns))

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        """The best pairs of all the candidates are the best of their own genes too, so this finds them again."""
        model = PairsModel(_top_pairs(pooled.X, pooled.y, np.arange(pooled.X.shape[1])[None]))
        return model, model.score(pooled.X)

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        return _vote(new, _top_pairs(pooled.X, pooled.y, np.sort(panels)))

    @staticmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        stored = parse_record(record, _PairsRecord)
        columns = list(range(MEAN if genes % 2 else 0, genes))
        if len(stored.high) != len(stored.low) or sorted(stored.high + stored.low) != columns:
            raise ValueError("'high' and 'low' must be equally long, and hold each gene once between them")
        return PairsModel(Pairs(np.array([stored.high], np.int64), np.array([stored.low], np.int64)))


class TspSummary(NamedTuple):
    candidates: int
    pairs: int


@dataclass(frozen=True)
class _TspSearch(Search):
    pairs: list[tuple[str, str]]
    strongest: str
    candidates: int

    def _pairs(self, size: int | None) -> list[tuple[str, str]]:
        return self.pairs[: (size or DEFAULT_SIZE) // 2]

    def panels(self, size: int | None) -> list[Panel]:
        if pairs := self._pairs(size):
            return [Panel("tsp", tuple(gene for pair in pairs for gene in pair), "the top-scoring pairs of genes")]
        return [
            Panel(
                "tsp", (self.strongest,), "the gene of largest |t|, compared with its mean since no pair was available"
            )
        ]

    def findings(self, size: int | None, context: Context) -> Findings:
        pairs = self._pairs(size)
        partners = pd.Series(dict(pairs) | {low: high for high, low in pairs}, dtype=object)
        return Findings(TspSummary(self.candidates, len(pairs)), partners.to_frame("partner"), {})
