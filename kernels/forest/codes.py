"""Turns values into the tables by which trees are grown. job.py says what they hold."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.forest.job import HALF_BITS, Unsigned


class Coded(NamedTuple):
    """A row for each gene: the tables of ``ForestJob``, and the number of bins."""

    values: Floats
    codes: Unsigned
    levels: Floats
    first_ranks: Unsigned
    bins: Unsigned


def encode(X: Floats, y: Bools) -> Coded:
    """Held-out labels shape the bins too, but they only change the work: the trees come out the same."""
    values = np.ascontiguousarray(X.T)
    order, starts = np.argsort(values, axis=1), np.arange(0, values.size, len(y))[:, None]
    cases, by_value = y[order], order + starts
    rising = values.take(by_value)
    new_value = rising[:, 1:] > rising[:, :-1]
    ranks = _running_count(new_value)
    by_rank = ranks + starts

    # 1 for a value that only controls have, 2 for only cases, and 3 for both.
    classes = np.zeros(values.size, np.int8)
    for flag, members in ((1, ~cases), (2, cases)):
        classes[by_rank[members]] |= flag
    classes = classes[by_rank]
    new_bin = new_value & ((classes[:, 1:] | classes[:, :-1]) == 3)
    bins = _running_count(new_bin)

    def table(places: Ints, entries: NDArray[Any]) -> NDArray[Any]:
        flat = np.zeros(values.size, entries.dtype)
        flat[places] = entries
        return flat.reshape(values.shape)

    return Coded(
        values=values,
        codes=table(by_value, bins << HALF_BITS | ranks),
        levels=table(by_rank, rising),
        first_ranks=table((bins + starts)[:, 1:][new_bin], ranks[:, 1:][new_bin]),
        bins=bins[:, -1] + 1,
    )


def _running_count(steps: Bools) -> Unsigned:
    return np.cumulative_sum(steps, axis=1, dtype=np.uint32, include_initial=True)
