"""Ranks and bins each gene's values, into the tables that the forest kernel looks them up in.

This runs on the host, once for all the forests of a ``Grower``. ``job.py`` says what ranks and bins are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.forest.job import Counts

VALUES_AT_ONCE = 20_000
"""So few that they stay in the cache from one array operation to the next."""


class Tables(NamedTuple):
    """Genes × samples, as in ``ForestJob``."""

    values: Floats
    ranks: Counts
    bins: Counts
    levels: Floats
    first_ranks: Counts


def encode(training_sets: Sequence[tuple[Floats, Bools]], orders: Sequence[Ints], device: Device) -> Tables:
    """The genes of one X after another, with each X's samples in its order, padded with zeros to the most samples.

    Held-out labels shape the bins too, but they only change the work: the trees come out the same.
    """
    shape = sum(X.shape[1] for X, _ in training_sets), max(len(y) for _, y in training_sets)
    kinds = np.float64, np.uint16, np.uint16, np.float64, np.uint16
    tables, first, blocks = Tables._make(np.zeros(shape, kind) for kind in kinds), 0, []
    for (X, y), order in zip(training_sets, orders, strict=True):
        step = max(1, VALUES_AT_ONCE // len(y))
        blocks += [(first + gene, X.T[gene : gene + step], y, order) for gene in range(0, X.shape[1], step)]
        first += X.shape[1]

    def fill_block(number: int) -> None:
        row, values, y, order = blocks[number]
        own = Tables._make(table[row : row + len(values)] for table in tables)
        own.values[:, : len(y)] = values[:, order]
        _fill(own, y[order])

    device.each(fill_block, range(len(blocks)))
    return tables


def _fill(tables: Tables, y: Bools) -> None:
    """Work out the other tables from the values."""
    order = np.argsort(tables.values[:, : len(y)], axis=1)
    starts = np.arange(0, tables.values.size, tables.values.shape[1])[:, None]
    by_value = order + starts
    rising = tables.values.take(by_value)
    new_value = rising[:, 1:] > rising[:, :-1]
    ranks = _running_count(new_value)
    by_rank, cases = ranks + starts, y.take(order)
    new_class = cases[:, 1:] != cases[:, :-1]

    # A value that both classes have is a bin of its own.
    is_mixed = np.zeros(tables.values.size, np.bool_)
    is_mixed[by_rank[:, 1:][new_class & ~new_value]] = True
    mixed = is_mixed.take(by_rank)
    new_bin = new_value & (new_class | mixed[:, 1:] | mixed[:, :-1])
    bins = _running_count(new_bin)

    tables.ranks.ravel()[by_value] = ranks
    tables.bins.ravel()[by_value] = bins
    tables.levels.ravel()[by_rank] = rising
    # Each sample that starts no bin writes to the entry of bin 0, whose rank is 0.
    tables.first_ranks.ravel()[bins[:, 1:] * new_bin + starts] = ranks[:, 1:] * new_bin


def _running_count(steps: Bools) -> Counts:
    return np.cumulative_sum(steps, axis=1, dtype=np.uint16, include_initial=True)
