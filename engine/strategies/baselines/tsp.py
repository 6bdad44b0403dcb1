"""Top-scoring pairs, on z-scores."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.errors import check_count
from genesift.engine.names import counted
from genesift.engine.signatures.scaling import Z_SCORES, Pooled
from genesift.engine.strategies.base import Context, Findings, Model, Panel, Search, Strategy
from genesift.engine.strategies.baselines.pairs import MEAN, PairsModel, load_pairs, top_pairs, vote
from genesift.engine.strategies.merits import best_first, class_correlations
from genesift.engine.strategies.ranking import DEFAULT_SIZE, TrainingSet, training_set
from genesift.engine.studies.study import Study
from genesift.kernels.arrays import Floats, Ints

MAX_CANDIDATES = 1000
"""Every pair of them is scored."""


@dataclass(frozen=True)
class Tsp(Strategy):
    candidates: int = 200
    """How many genes are paired: half of highest t, and half of lowest."""

    name = "tsp"
    version = 1
    units = Z_SCORES
    mixes_seeds = True

    def __post_init__(self) -> None:
        check_count("candidates", self.candidates, 2, MAX_CANDIDATES)

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        return [
            f"Among {counted(findings.summary['candidates'], 'gene')}, half of highest t and half of lowest, disjoint "
            "pairs were ranked by how much the order of their two z-scores differed between the classes."
        ]

    def model_sentences(self) -> list[str]:
        return ["The score was the share of the pairs whose order was that of the cases."]

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        for study, own in zip(trainings, context.each(), strict=False):
            search = self._search(training_set(study, self.units, own.seed))
            context.advance(1)
            yield search

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        """The best pairs of all the candidates are the best of their own genes too, so this finds them again."""
        model = PairsModel(top_pairs(pooled.X, pooled.y, np.arange(pooled.X.shape[1])[None]))
        return model, model.score(pooled.X)

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        return vote(new, top_pairs(pooled.X, pooled.y, np.sort(panels)))

    @staticmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        return load_pairs(record, genes)

    def _search(self, training: TrainingSet) -> Search:
        correlations = class_correlations(training.X, training.y)
        rising, falling = best_first(correlations)[: (self.candidates + 1) // 2], best_first(-correlations)
        columns = np.sort(np.concatenate([rising, falling[~np.isin(falling, rising)][: self.candidates // 2]]))
        (high,), (low,) = top_pairs(training.X[:, columns], training.y, np.arange(len(columns))[None])
        names = training.genes[columns].tolist()
        pairs = [(names[i], names[j]) for i, j in zip(high, low, strict=True) if MEAN not in (i, j)]
        return _TspSearch(pairs, training.genes[best_first(np.abs(correlations))[0]], len(columns))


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
        return [Panel("tsp", (self.strongest,), "the gene of largest |t|, compared with its mean for want of a pair")]

    def findings(self, size: int | None, context: Context) -> Findings:
        pairs = self._pairs(size)
        return Findings(
            summary={"candidates": self.candidates, "pairs": len(pairs)},
            genes=pd.DataFrame({"partner": pd.Series(dict(pairs) | {low: high for high, low in pairs}, dtype=object)}),
            tables={},
            account=[f"Of {counted(self.candidates, 'candidate')}, tsp kept {counted(len(pairs), 'pair')}."],
            cautions=[],
        )
