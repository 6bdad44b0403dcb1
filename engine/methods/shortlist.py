"""The genes that a search on the label starts from, and how its choice becomes a panel of a given size.

Such a search prefers genes that cancel each other's noise in the training cohorts to strong genes that repeat each
other, and new cohorts reward the opposite. So it gets few candidates, and each gene's own evidence bounds its say.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genesift.engine.data.scaling import Pooled
from genesift.engine.methods.sift import ranking
from genesift.kernels.arrays import Bools, Ints

SHORTLIST = 200
"""So many genes are ranked by their evidence, unless more candidates are asked for."""
REJECTED = 2
"""A gene that the search did not keep counts at this multiple of its rank."""


class Listed(NamedTuple):
    """What a filter hands on."""

    columns: Ints
    """Of the study, in order."""
    ranks: Ints
    """From 1, by the filter's own statistic."""
    passed: Bools
    """The other genes only make up the number."""
    required: Bools
    candidates: int
    """How many of the best are to be searched."""


class Shortlist(NamedTuple):
    """The listed genes, in the same order."""

    pooled: Pooled
    ranks: Ints
    required: Bools
    searched: Bools

    @classmethod
    def of(cls, listed: Listed, pooled: Pooled, cohorts: Ints, *, by_evidence: bool) -> "Shortlist":
        ranks = evidence_ranks(pooled, cohorts, listed.passed) if by_evidence else listed.ranks
        return cls(pooled, ranks, listed.required, (ranks <= listed.candidates) | listed.required)

    def on_searched(self) -> Pooled:
        X, y, means = self.pooled
        return Pooled(X[:, self.searched], y, means[self.searched])

    def votes(self, kept: Sequence[Bools]) -> "Votes":
        """``kept`` has each run's choice among the searched genes."""
        counts = np.zeros(len(self.ranks), np.int64)
        counts[self.searched] = np.sum(kept, axis=0)
        return Votes(counts, len(kept), self.ranks, self.required)


def evidence_ranks(pooled: Pooled, cohorts: Ints, passed: Bools) -> Ints:
    """Each column's rank from 1, in the order of ``sift``. Those that ``passed`` a filter come first."""
    order = ranking(pooled.X, pooled.y, cohorts)
    return np.argsort(order[np.argsort(~passed[order], kind="stable")]) + 1


def best_ranked(ranks: Ints, kept: Bools, required: Bools, size: int) -> Ints:
    """The columns, in order, of a panel of this size. Ties go to the gene of better rank."""
    return np.sort(np.lexsort((ranks, ranks * np.where(kept, 1, REJECTED), ~required))[:size])


def strongest_kept(counts: Ints, ranks: Ints, size: int) -> Ints:
    """The columns, in order, of the ``size`` best-ranked candidates that any run kept.

    ``counts`` says how many runs kept each candidate, and ``ranks`` has no ties. One run is enough: strong genes
    can replace each other and so split the vote, while a frequent gene may only cancel the noise of others.
    """
    kept = np.flatnonzero(counts)
    return np.sort(kept[np.argsort(ranks[kept])[:size]])


class Votes(NamedTuple):
    """How many runs of a search kept each listed gene."""

    counts: Ints
    runs: int
    ranks: Ints
    required: Bools

    def qualified(self, rule: str) -> Ints:
        return np.flatnonzero(self.counts >= (self.runs if rule == "persistent" else self.runs / 2))

    def kept(self, rule: str) -> Ints:
        """If fewer than two qualify, the most frequent."""
        if len(columns := self.qualified(rule)) >= 2:
            return columns
        return np.sort(np.argsort(-self.counts, kind="stable")[: min(2, np.count_nonzero(self.counts))])

    def panel(self, rule: str, size: int | None, *, fill: bool) -> Ints:
        """Unless it is to ``fill`` the size, a panel that fits is left as it is."""
        if size and fill:
            return best_ranked(self.ranks, self.counts > 0, self.required, size)
        columns = self.kept(rule)
        if size is None or len(columns) <= size:
            return columns
        return strongest_kept(self.counts, self.ranks - self.required * self.ranks.max(), size)
