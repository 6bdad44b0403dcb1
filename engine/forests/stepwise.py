"""Stepwise selection, apart from how a set of genes gets its score."""

from collections.abc import Generator, Iterable
from typing import NamedTuple, TypeAlias

GeneSet: TypeAlias = tuple[int, ...]
"""Rising numbers of candidates, which are in the order of their names."""

MAX_GENES = 20
_DECIMALS = 12
"""Scores that agree this far differ by the order of a sum alone."""


class Step(NamedTuple):
    action: str
    """``add`` or ``drop``."""
    gene: int
    genes: GeneSet
    """After the step."""


class Stepwise:
    """One search. ``wanted`` lists the sets that it waits for, and is empty once it has ended."""

    def __init__(self, candidates: int, required: GeneSet = ()) -> None:
        self._required = required
        self.scores: dict[GeneSet, float] = {}
        self.steps: list[Step] = []
        self._search = self._run(candidates)
        self.wanted = next(self._search)

    def tell(self, scores: Iterable[float]) -> None:
        self.scores.update((genes, round(score, _DECIMALS)) for genes, score in zip(self.wanted, scores, strict=True))
        self.wanted = next(self._search, [])

    def best(self, size: int | None) -> GeneSet:
        """Of all the sets that were scored and have at most this many genes."""
        return self._best_of(genes for genes in self.scores if size is None or len(genes) <= size)

    def _best_of(self, sets: Iterable[GeneSet]) -> GeneSet:
        return min(sets, key=lambda genes: (-self.scores[genes], len(genes), genes))

    def _run(self, candidates: int) -> Generator[list[GeneSet], None, None]:
        """Every step raises the score, so no set is ever reached twice."""
        if self._required:
            yield [self._required]
        while len(self._members) - len(self._required) < MAX_GENES:
            if not (yield from self._step("add", set(range(candidates)) - set(self._members))):
                return
            while len(self._members) > 1 and (yield from self._step("drop", {*self._members} - {*self._required})):
                pass

    @property
    def _members(self) -> GeneSet:
        return self.steps[-1].genes if self.steps else self._required

    def _step(self, action: str, genes: Iterable[int]) -> Generator[list[GeneSet], None, bool]:
        """Add or drop the best of these genes, if that raises the score."""
        members = self._members
        options = {tuple(sorted(set(members) ^ {gene})): gene for gene in sorted(genes)}
        if unknown := [option for option in options if option not in self.scores]:
            yield unknown
        if not options:
            return False
        best = self._best_of(options)
        if members and self.scores[best] <= self.scores[members]:
            return False
        self.steps.append(Step(action, options[best], best))
        return True
