"""Turns values into the codes by which trees are grown. job.py says what a code holds."""

from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.forest.job import BIN_SHIFT, CASE_BIT, HALF_BITS


class Coded(NamedTuple):
    codes: Ints
    keys: Ints
    """Both genes × samples."""
    levels: Floats
    """Genes × ranks: the value of each."""
    bins: Ints
    """How many each gene has."""


def encode(X: Floats, y: Bools) -> Coded:
    """Held-out labels shape the bins too, but they only change the work: the trees come out the same."""
    order = np.argsort(X.T, axis=1)
    rising, cases = np.take_along_axis(X.T, order, axis=1), y[order]
    new_value = rising[:, 1:] > rising[:, :-1]
    ranks = _running_count(new_value)

    # 1 for a value that only controls have, 2 for only cases, and 3 for both.
    classes = np.zeros(order.shape, np.int8)
    genes = np.broadcast_to(np.arange(len(order))[:, None], order.shape)
    for flag, members in ((1, ~cases), (2, cases)):
        classes[genes[members], ranks[members]] |= flag
    classes = classes[genes, ranks]
    bins = _running_count(new_value & ((classes[:, 1:] | classes[:, :-1]) == 3))

    codes, keys, levels = np.empty_like(ranks), np.empty_like(ranks), np.zeros(order.shape)
    codes[genes, order] = bins << HALF_BITS | ranks
    keys[genes, order] = bins << BIN_SHIFT | cases * CASE_BIT
    levels[genes, ranks] = rising
    return Coded(codes, keys, levels, bins[:, -1] + 1)


def _running_count(steps: Bools) -> Ints:
    return np.cumulative_sum(steps, axis=1, dtype=np.int64, include_initial=True)
