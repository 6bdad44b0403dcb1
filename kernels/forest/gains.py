"""Each column's best cut. All gains are worked out in float32, and those that may be the best again in float64."""

import math
from typing import NamedTuple

import numpy as np

from genesift.kernels.forest.families import is_mixed
from genesift.kernels.forest.job import CASES, HALF_BITS, PARENTS, SCORE, TOTAL, ForestJob
from genesift.kernels.lanes import inline
from genesift.kernels.rows import (
    WIDTH,
    Band,
    Row,
    Tile,
    anywhere,
    bands,
    choose,
    column_greatest,
    column_numbers,
    convert,
    gather,
    greatest,
    last_row,
    load,
    load_band,
    reinterpret,
    row_numbers,
    running_sum,
    scatter,
    spread,
    store,
)

RANDOM_KEY_BITS = 16
"""A cut's score is its gain with these last bits replaced by a random key: the weight on its left, under a random
salt. Gains within 2⁻³⁶ of each other therefore tie, and the key breaks the tie."""
NEAR = 1 - 2.0**-19
"""A rough gain is off by at most six roundings of 2⁻²⁴, so the best cut's is above this share of the largest."""
EXACT_WEIGHT = 50
"""In a node up to this heavy, no two different gains are within 2⁻¹⁸ of each other. Its contenders all tie."""
_TRACE = 2.0**-60
"""Lost beside a whole number. It lifts a gain of 0 above no cut at all, and stays far under any other gain."""


@inline
def _gain(left_weight: Band, left_cases: Band, total: Row, cases: Row, kind: type) -> tuple[Band, Band]:
    """Of N samples with A cases, n go left with a cases. Impurity falls in proportion to (aN − nA)² / (n(N − n)).

    Returns the numerator and the denominator. The numerator's root is at most N²/4, and so is exact in 32 bits.
    """
    weight = convert(left_weight, np.int32)
    excess, n = convert(convert(left_cases, np.int32) * total - weight * cases, kind), convert(weight, kind)
    return excess * excess, n * (convert(total, kind) - n)


@inline
def _score(left_weight: Row, left_cases: Row, total: Row, cases: Row, salt: Row) -> Row:
    """The denominator is exact, so a fused multiply-add changes no bit. All gains of 0 are lifted alike, and tie."""
    numerator, denominator = _gain(left_weight, left_cases, total, cases, np.float64)
    gain = choose(denominator > 0.0, greatest(numerator / (denominator - _TRACE), spread(_TRACE, np.float64)), -1.0)
    random_key = convert(left_weight ^ salt, np.uint64)
    return reinterpret(reinterpret(gain, np.uint64) >> RANDOM_KEY_BITS << RANDOM_KEY_BITS | random_key, np.float64)


class Cuts(NamedTuple):
    """A worker's tiles of cuts, whose row 0 is no cut, and the weight of each node and of its cases."""

    left_weights: Tile
    left_cases: Tile
    gains: Tile
    total: Row
    cases: Row


@inline
def cuts_of(job: ForestJob, worker: int) -> Cuts:
    total, cases = load(job.families[worker], TOTAL), load(job.families[worker], CASES)
    tiles = job.left_weights[worker], job.left_cases[worker], job.gains[worker]
    return Cuts(tiles[0], tiles[1], tiles[2], convert(total, np.int32), convert(cases, np.int32))


@inline
def screen(cuts: Cuts, row: int, left_weight: Band, left_cases: Band) -> Row:
    """Store a band of cuts with their rough gains, which are negative where a side is empty. Returns the largest."""
    numerator, denominator = _gain(left_weight, left_cases, cuts.total, cuts.cases, np.float32)
    gain = (numerator + _TRACE) / (denominator - _TRACE)
    store(cuts.left_weights, row, left_weight)
    store(cuts.left_cases, row, left_cases)
    store(cuts.gains, row, gain)
    return column_greatest(gain)


@inline
def _contenders(cuts: Cuts, count: int, floor: Row, salt: Row) -> tuple[Row, Row, Row]:
    """Of the cuts whose rough gain reaches the floor: the one of greatest random key, its left weight, and how many."""
    top = top_key = contenders = spread(0, np.uint16)
    for row in bands(count):
        contends, random_key = load_band(cuts.gains, row + 1) >= floor, load_band(cuts.left_weights, row + 1) ^ salt
        top_key = greatest(top_key, column_greatest(choose(contends, random_key, 0)))
        leads = contends & (random_key == top_key)
        top = greatest(top, column_greatest(choose(leads, row_numbers(row + 1, np.uint16), 0)))
        contenders = contenders + last_row(running_sum(convert(contends, np.uint16)))
    return top, choose(top == 0, 0, top_key ^ salt), contenders


@inline
def find_better_cuts(job: ForestJob, worker: int, count: int, largest: Row, salt: Row) -> tuple[Row, Row]:
    """Raise each column's score to that of its best screened cut. Returns its row, or 0 for none, and its sum."""
    cuts, best = cuts_of(job, worker), load(job.best_cuts[worker], SCORE)
    floor = NEAR * greatest(largest, convert(best, np.float32))
    # If the largest gain is 0, every cut contends. A root of one class has only such cuts, and takes none.
    floor = choose(is_mixed(job.families[worker], PARENTS), floor - _TRACE, math.inf)
    best_row = best_left = spread(0, np.uint32)
    more = True
    while more:
        top, weight, contenders = _contenders(cuts, count, floor, salt)
        row = convert(top, np.uint32)
        cases = gather(cuts.left_cases, WIDTH * row + column_numbers())
        score = _score(weight, cases, cuts.total, cuts.cases, salt)
        left = convert(cases, np.uint32) << HALF_BITS | convert(weight, np.uint32)
        best_row, best_left = choose(score > best, row, best_row), choose(score > best, left, best_left)
        best, more = greatest(score, best), anywhere((contenders > 1) & (cuts.total > EXACT_WEIGHT))
        if more:
            scatter(cuts.gains, WIDTH * row + column_numbers(), spread(-1, np.float32))
    store(job.best_cuts[worker], SCORE, best)
    return best_row, best_left
