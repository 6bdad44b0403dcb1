"""What a sweep keeps of a search, so that a size that is added later needs only a fit. See docs/sweeps.md."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import msgspec
import numpy as np
import pandas as pd

from genesift.engine.data.split_batch import SplitBatch
from genesift.engine.data.study import Study
from genesift.engine.model.batched import Batched, panels_of_batch
from genesift.engine.model.strategy import (
    STORED_SIZES,
    Context,
    Findings,
    Panel,
    Search,
    Strategy,
    UnsearchedSizeError,
    searches_of,
)
from genesift.engine.options.groups import MAX_SIZE
from genesift.kernels.arrays import Floats, Ints

ALL_GENES, PLATFORM_GENES = "all", "platform"
"""A task's searches: the second, among the held-out platform's genes, is made only when a panel needs it."""
SPARE_SIZE = 50
"""How far a search goes for the sake of later sizes, where each further gene takes time."""
_OWN = 0


@dataclass(eq=False)
class StoredSearch(Search):
    """A search's first panel at each size that it could give."""

    by_size: dict[int, Panel] = field(default_factory=dict)
    last: int = MAX_SIZE
    """Every larger size has this one's panel."""

    def _key(self, size: int | None) -> int:
        return min(size or _OWN, self.last)

    def has(self, sizes: Iterable[int | None]) -> bool:
        return all(self._key(size) in self.by_size for size in sizes)

    def panels(self, size: int | None) -> list[Panel]:
        return [self.by_size[self._key(size)]]

    def findings(self, size: int | None, context: Context) -> Findings:
        """No fold's are ever reported."""
        return Findings({}, pd.DataFrame(), {})

    def add(self, search: Search, asked: Iterable[int | None], required: int) -> None:
        """Sizes count up until the panel is the one that no size limits."""
        unlimited = _first_panel(search, MAX_SIZE)
        for size in chain([None, *asked], range(max(required, 1), STORED_SIZES + 1)):
            if (size or _OWN) <= self.last and (panel := _first_panel(search, size)):
                self.by_size[size or _OWN] = panel
                if size and unlimited and panel.genes == unlimited.genes:
                    self.last = size


def _first_panel(search: Search, size: int | None) -> Panel | None:
    with suppress(UnsearchedSizeError):
        return search.panels(size)[0]
    return None


class _Step(msgspec.Struct, array_like=True):
    """A size's panel, by how it differs from the one before."""

    size: int
    kept: int
    """How many genes it starts with: all of that panel's, or none."""
    added: tuple[str, ...]
    held_out: tuple[bytes, tuple[int, ...]] | None
    """Its values and their shape."""
    then: list[str]
    """The one gene that each of the next sizes adds, as in a ranking."""


class _Record(msgspec.Struct, array_like=True):
    steps: list[_Step]
    last: int


class SearchMemory:
    """The searches of one task: those that an earlier run stored, and those that this one adds."""

    def __init__(self, packed: bytes = b"") -> None:
        records = msgspec.msgpack.decode(zlib.decompress(packed), type=dict[str, _Record]) if packed else {}
        self._searches, self._changed = {genes: _unpacked(record) for genes, record in records.items()}, False

    def recall(self, genes: str, sizes: Iterable[int | None]) -> StoredSearch | None:
        return search if (search := self._searches.get(genes)) and search.has(sizes) else None

    def to_fill(self, genes: str) -> StoredSearch:
        self._changed = True
        return self._searches.setdefault(genes, StoredSearch())

    def packed(self) -> bytes:
        """Empty if this run added nothing."""
        if not self._changed:
            return b""
        return zlib.compress(msgspec.msgpack.encode({genes: _record(one) for genes, one in self._searches.items()}))


def _record(search: StoredSearch) -> _Record:
    steps, before = list[_Step](), tuple[str, ...]()
    for size, (_, genes, _, _, held_out) in sorted(search.by_size.items()):
        kept = len(before) if genes[: len(before)] == before else 0
        added, before = tuple(map(str, genes[kept:])), genes
        if kept and len(added) == 1 and held_out is None and size == steps[-1].size + len(steps[-1].then) + 1:
            steps[-1].then += added
        else:
            scores = None if held_out is None else (held_out.astype("<f8").tobytes(), held_out.shape)
            steps.append(_Step(size, kept, added, scores, []))
    return _Record(steps, search.last)


def _unpacked(record: _Record) -> StoredSearch:
    search, genes = StoredSearch(last=record.last), tuple[str, ...]()
    for step in record.steps:
        genes = genes[: step.kept] + step.added
        scores = np.frombuffer(step.held_out[0], "<f8").reshape(step.held_out[1]).copy() if step.held_out else None
        search.by_size[step.size] = _panel(genes, scores)
        for size, gene in enumerate(step.then, step.size + 1):
            search.by_size[size] = _panel(genes := (*genes, gene))
    return search


def _panel(genes: Iterable[str], held_out: Floats | None = None) -> Panel:
    return Panel("stored", tuple(genes), "the genes of a stored search", held_out=held_out)


def remembered_searches(
    strategy: Strategy, trainings: Iterable[Study], context: Context, memories: Sequence[SearchMemory], genes: str
) -> Iterator[Search]:
    """``searches_of``, unless every training set's memory has these sizes. Without memories, nothing is kept."""
    recalled = [stored for memory in memories if (stored := memory.recall(genes, context.sizes))]
    if not memories:
        yield from searches_of(strategy, trainings, context)
    elif len(recalled) == len(memories):
        yield from recalled
    else:
        others = iter(trainings)
        required = len((first := next(others)).required)
        searches = searches_of(strategy, chain([first], others), context._replace(spare_size=SPARE_SIZE))
        for memory, search in zip(memories, searches, strict=False):
            memory.to_fill(genes).add(search, context.sizes, required)
            yield search


def remembered_panels(
    strategy: Batched, batch: SplitBatch, context: Context, memories: Sequence[SearchMemory], genes: str
) -> list[list[Ints]]:
    """The same for ``panels_of_batch``."""
    names, sizes = batch.study.cohorts[0].genes, context.sizes
    recalled = [search for memory in memories if (search := memory.recall(genes, sizes))]
    if not memories:
        return panels_of_batch(strategy, batch, context)
    if len(recalled) == len(memories):
        return [[names.get_indexer(pd.Index(one.panels(size)[0].genes)) for size in sizes] for one in recalled]
    every = (*sizes, None, *range(max(int(batch.required.sum()), 1), SPARE_SIZE + 1))
    found, named = panels_of_batch(strategy, batch, context._replace(sizes=every)), np.asarray(names, object)
    for memory, panels in zip(memories, found, strict=True):
        memory.to_fill(genes).by_size |= {
            size or _OWN: _panel(named[own]) for size, own in zip(every, panels, strict=True)
        }
    return [panels[: len(sizes)] for panels in found]
