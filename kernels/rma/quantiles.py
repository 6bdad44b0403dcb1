"""Quantile normalisation by ranks: once an array has added its values to the target, only its ranks are kept."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Floats, Ints

HalfRanks: TypeAlias = NDArray[np.int32]
"""Twice the rank from 0. Ties share their mean rank, which this keeps whole."""


class Ranking(NamedTuple):
    distinct: Floats
    """The values that occur, rising."""
    counts: Ints
    half_ranks: HalfRanks


def rank(values: Floats) -> Ranking:
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    # A run of ties that ends before place e covers e − count to e − 1.
    return Ranking(distinct, counts, (2 * counts.cumsum() - counts - 1).astype(np.int32)[which])


def at_half_ranks(target: Floats) -> Floats:
    """The normalised value of each half rank. ``target`` is the mean of all arrays' sorted values."""
    values = np.empty(2 * len(target) - 1)
    values[::2] = target
    values[1::2] = (target[:-1] + target[1:]) / 2
    return values


def quantile(ordered: Floats, share: float) -> float:
    """As ``np.quantile``, without its pass over values that are in rising order already."""
    place = (len(ordered) - 1) * share
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return float(low + place % 1 * (high - low))
