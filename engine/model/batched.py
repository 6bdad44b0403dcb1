"""The optional interface of a strategy that searches many permutations of a fold at once."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from genesift.engine.data.scaling import Pooled
from genesift.engine.data.split_batch import SplitBatch
from genesift.engine.data.study import Study
from genesift.engine.model.strategy import Context, Model, Strategy, room_beside
from genesift.kernels.arrays import Ints


@dataclass(frozen=True)
class Batched(Strategy):
    """Its methods here must give the genes that ``search`` gives, and the model that ``fit`` gives."""

    @abstractmethod
    def searches_batches(self, study: Study) -> bool:
        """False for an outcome that ``search_batch`` does not take, or in a subclass that has its own ``search``."""

    @abstractmethod
    def search_batch(self, batch: SplitBatch, context: Context) -> list[list[Ints]]:
        """For each member and each of ``context.sizes``, the columns of its first panel."""

    def search_seconds(self, batch: SplitBatch) -> float:
        """What ``search_batch`` would take on one core, modelled from counts of work. Infinite if that is unknown."""
        return np.inf

    def is_quick(self) -> bool:
        """Whether its batches are a little array code alone. They then run in threads, and are long from the start."""
        return False

    def fit_model(self, pooled: Pooled, training: Callable[[], Study], context: Context) -> Model:
        """``training`` takes a millisecond to make, so a model that needs only ``pooled`` should override this."""
        return self.fit(pooled, training(), context, None)[0]


def panels_of_batch(strategy: Batched, batch: SplitBatch, context: Context) -> list[list[Ints]]:
    """``strategy.search_batch``, with the required genes added as ``searches_of`` adds them."""
    required = np.flatnonzero(batch.required)
    if not len(required) or strategy.keeps_required:
        return strategy.search_batch(batch, context)
    rest = replace(batch, genes=batch.genes & ~batch.required, required=np.zeros_like(batch.required))
    sizes = tuple(room_beside(size, len(required)) for size in context.sizes)
    return [
        [
            required if size == len(required) else np.concatenate([required, panel])
            for size, panel in zip(context.sizes, panels, strict=True)
        ]
        for panels in strategy.search_batch(rest, context._replace(sizes=sizes))
    ]
