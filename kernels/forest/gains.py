"""Each column's best cut. All gains are worked out in float32, and those that may be the best again in float64."""

import math

import numpy as np

from genesift.kernels.forest.families import is_mixed
from genesift.kernels.forest.job import CASES, HALF_BITS, LEFT_CASES, LEFT_WEIGHT, PARENTS, SCORE, TOTAL, ForestJob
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


@inline
def _screen(cuts: Tile, count: int, total: Row, cases: Row, gains: Tile) -> Row:
    """Store each cut's rough gain, which is negative where a side is empty. Returns the largest, or 0."""
    left_weights, left_cases, largest = cuts[LEFT_WEIGHT], cuts[LEFT_CASES], spread(0, np.float32)
    for row in bands(count):
        weight = load_band(left_weights, row + 1)
        numerator, denominator = _gain(weight, load_band(left_cases, row + 1), total, cases, np.float32)
        gain = (numerator + _TRACE) / (denominator - _TRACE)
        store(gains, row + 1, gain)
        largest = greatest(largest, column_greatest(gain))
    return largest


@inline
def _contenders(gains: Tile, left_weights: Tile, count: int, floor: Row, salt: Row) -> tuple[Row, Row, Row]:
    """Of the cuts whose rough gain reaches the floor: the one of greatest random key, its left weight, and how many."""
    top = top_key = contenders = spread(0, np.uint16)
    for row in bands(count):
        contends, random_key = load_band(gains, row + 1) >= floor, load_band(left_weights, row + 1) ^ salt
        top_key = greatest(top_key, column_greatest(choose(contends, random_key, 0)))
        leads = contends & (random_key == top_key)
        top = greatest(top, column_greatest(choose(leads, row_numbers(row + 1, np.uint16), 0)))
        contenders = contenders + last_row(running_sum(convert(contends, np.uint16)))
    return top, choose(top == 0, 0, top_key ^ salt), contenders


@inline
def find_better_cuts(job: ForestJob, worker: int, count: int, salt: Row) -> tuple[Row, Row]:
    """Raise each column's score to that of the best of so many cuts. Returns its row, or 0 for none, and its sum."""
    families, cuts, gains = job.families[worker], job.cuts[worker], job.gains[worker]
    total, cases = convert(load(families, TOTAL), np.int32), convert(load(families, CASES), np.int32)
    best = load(job.best_cuts[worker], SCORE)
    floor = NEAR * greatest(_screen(cuts, count, total, cases, gains), convert(best, np.float32))
    # If the largest gain is 0, every cut contends. A root of one class has only such cuts, and takes none.
    floor = choose(is_mixed(families, PARENTS), floor - _TRACE, math.inf)
    best_row = best_left = spread(0, np.uint32)
    more = True
    while more:
        top, weight, contenders = _contenders(gains, cuts[LEFT_WEIGHT], count, floor, salt)
        row = convert(top, np.uint32)
        left_cases = gather(cuts[LEFT_CASES], WIDTH * row + column_numbers())
        score = _score(weight, left_cases, total, cases, salt)
        left = convert(left_cases, np.uint32) << HALF_BITS | convert(weight, np.uint32)
        best_row, best_left = choose(score > best, row, best_row), choose(score > best, left, best_left)
        best, more = greatest(score, best), anywhere((contenders > 1) & (total > EXACT_WEIGHT))
        if more:
            scatter(gains, WIDTH * row + column_numbers(), spread(-1, np.float32))
    store(job.best_cuts[worker], SCORE, best)
    return best_row, best_left
