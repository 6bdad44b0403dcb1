"""Each column's best cut. All gains are worked out in float32, and those that may be the best again in float64."""

import math

import numpy as np

from genesift.kernels.forest.families import is_mixed
from genesift.kernels.forest.job import CASES, HALF_BITS, LOW_HALF, MERIT, PARENTS, TOTAL, ForestJob
from genesift.kernels.lanes import inline
from genesift.kernels.rows import (
    WIDTH,
    Row,
    Tile,
    anywhere,
    choose,
    column_numbers,
    convert,
    gather,
    greatest,
    load,
    reinterpret,
    scatter,
    spread,
    store,
)

LUCK_BITS = 16
"""A cut's merit is its gain, but for these last bits. They give way to the weight on its left under a random salt,
so that gains within 2⁻³⁶ of each other tie, and luck decides."""
NEAR = 1 - 2.0**-19
"""A rough gain is off by at most six roundings of 2⁻²⁴, so the best cut's is above this share of the largest."""
_TRACE = 2.0**-60
"""Lost beside a whole number. It lifts a gain of 0 above no cut at all, and stays far under any other gain."""


@inline
def _halves(sums: Row) -> tuple[Row, Row]:
    """The weights of the cases and of the controls."""
    return convert(sums >> HALF_BITS, np.int32), convert(sums & LOW_HALF, np.int32)


@inline
def _gain(left: Row, cases: Row, controls: Row, kind: type) -> tuple[Row, Row]:
    """Of A cases and B controls, a and b go left. Impurity falls in proportion to (aB − bA)² / (n(N − n)).

    Here n = a + b and N = A + B. Returns the numerator and the denominator. The numerator's root is at most N²/4,
    and so is exact in 32 bits.
    """
    a, b = _halves(left)
    excess, n = convert(a * controls - b * cases, kind), convert(a + b, kind)
    return excess * excess, n * (convert(cases + controls, kind) - n)


@inline
def _merit(left: Row, cases: Row, controls: Row, salt: Row) -> Row:
    """The denominator is exact, so a fused multiply-add changes no bit. All gains of 0 are lifted alike, and tie."""
    (numerator, denominator), (a, b) = _gain(left, cases, controls, np.float64), _halves(left)
    gain = choose(denominator > 0.0, greatest(numerator / (denominator - _TRACE), spread(_TRACE, np.float64)), -1.0)
    luck = convert((a + b) ^ salt, np.uint64)
    return reinterpret(reinterpret(gain, np.uint64) >> LUCK_BITS << LUCK_BITS | luck, np.float64)


@inline
def _screen(sums: Tile, cuts: int, cases: Row, controls: Row, gains: Tile) -> Row:
    """Store each cut's rough gain, which is −1 where a side is empty. Returns the largest, or 0."""
    largest = spread(0, np.float32)
    for cut in range(1, cuts):
        numerator, denominator = _gain(load(sums, cut), cases, controls, np.float32)
        gain = (numerator + _TRACE) / (denominator - _TRACE)
        store(gains, cut, gain)
        largest = greatest(largest, gain)
    return largest


@inline
def _last_contenders(gains: Tile, cuts: int, floor: Row) -> tuple[Row, Row]:
    """The last cut whose rough gain reaches the floor, and the last but one."""
    last = rival = spread(0, np.uint32)
    for cut in range(1, cuts):
        contends = load(gains, cut) >= floor
        last, rival = choose(contends, cut, last), choose(contends, last, rival)
    return last, rival


@inline
def find_better_cuts(job: ForestJob, worker: int, cuts: int, salt: Row) -> tuple[Row, Row]:
    """Raise each column's merit to that of its best cut. Returns that cut and its sum. Cut 0 stands for none."""
    families, sums, gains = job.families[worker], job.sums[worker], job.gains[worker]
    cases = convert(load(families, CASES), np.int32)
    controls = convert(load(families, TOTAL), np.int32) - cases
    best = load(job.figures[worker], MERIT)
    floor = NEAR * greatest(_screen(sums, cuts, cases, controls, gains), convert(best, np.float32))
    # If the largest gain is 0, every cut contends. A root of one class has only such cuts, and takes none.
    floor = choose(is_mixed(families, PARENTS), floor - _TRACE, math.inf)
    best_cut = best_left = spread(0, np.uint32)
    more = True
    while more:
        cut, rival = _last_contenders(gains, cuts, floor)
        place = WIDTH * cut + column_numbers()
        left = gather(sums, place)
        merit = _merit(left, cases, controls, salt)
        best_cut, best_left = choose(merit > best, cut, best_cut), choose(merit > best, left, best_left)
        best, more = greatest(merit, best), anywhere(rival > 0)
        if more:
            scatter(gains, place, spread(-1, np.float32))
    store(job.figures[worker], MERIT, best)
    return best_cut, best_left
