"""The best cut in each column of a tile.

A tile is flat rows × columns, and a column holds what one gene says of one node. Every step does the same to all
columns and has no branch that depends on the data, so it runs on whole vectors, or on a whole warp.
"""

import numpy as np

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.forest.job import CASE_BIT, WEIGHT, Counts, Keys
from genesift.kernels.lanes import routine, strided, sync

LUCK = 0xFFFF
"""A merit is the bits of a gain, which order as it does. These last ones give way to the weight on the left under
a random salt, so that gains within 2⁻³⁶ of each other tie, and luck decides."""
_TRACE = 2.0**-60
"""Lost beside a whole number. It lifts a gain of 0 above no cut at all, and makes that of an empty side negative."""
_NO_SIGN = (1 << 63) - 1
"""Changes no merit, but keeps LLVM from a masked store, which doubles the time of the loop on AMD cores."""


@routine
def sort_columns(tile: Keys, rows: int, width: int) -> None:
    """Batcher's merge exchange (Knuth, volume 3, algorithm 5.2.2M): fixed pairs of rows are put in order."""
    top = 1
    while 2 * top < rows:
        top *= 2
    run = top
    while run > 0:
        span, first, distance = top, 0, run
        while distance > 0:
            start = first
            while start < rows - distance:
                upper, lower = tile[np.uint64(start * width) :], tile[np.uint64((start + distance) * width) :]
                for i in strided(min(run, rows - distance - start) * width):
                    a, b = upper[i], lower[i]
                    upper[i], lower[i] = min(a, b), max(a, b)
                start += 2 * run
            sync()
            span, first, distance = span // 2, run, span - run
        run //= 2


@routine
def sum_sorted(tile: Keys, rows: int, width: int, sums: Counts, running: Counts) -> None:
    """``sums`` from sorted keys. There is a cut after a row if the next is in another bin."""
    for row in range(rows - 1):
        here, below = np.uint64(row * width), np.uint64((row + 1) * width)
        keys, next_keys = tile[here:], tile[below:]
        totals, cases, next_cases = sums[0, below:], sums[1, here:], sums[1, below:]
        for k in strided(width):
            key = keys[k]
            weight = np.uint16(key & WEIGHT)
            total = np.uint16(running[k] + weight)
            running[k] = total
            totals[k] = total if np.int32(key | CASE_BIT | WEIGHT) < np.int32(next_keys[k]) else np.uint16(0)
            next_cases[k] = cases[k] + (weight if key & CASE_BIT else np.uint16(0))


@routine
def sum_binned(tile: Keys, bins: int, width: int, sums: Counts) -> None:
    """``sums`` from a tile that holds the weight of the controls, and then of the cases, in each bin."""
    for row in range(bins - 1):
        here, below = np.uint64(row * width), np.uint64((row + 1) * width)
        controls, new_cases = tile[here + here :], tile[here + below :]
        totals, next_totals, cases, next_cases = sums[0, here:], sums[0, below:], sums[1, here:], sums[1, below:]
        for k in strided(width):
            added, total, earlier = new_cases[k], totals[k] + controls[k], cases[k]
            next_totals[k], next_cases[k] = total + added, earlier + added


@routine
def find_cuts(sums: Counts, rows: int, width: int, weights: Floats, salts: Ints, merits: Ints) -> None:
    """Raise each column's merit to that of its best cut.

    With weight n of N on the left, and a of the A cases, Gini impurity falls in proportion to
    (aN − nA)² / (n(N − n)).
    """
    totals, cases = weights[0], weights[1]
    for row in range(1, rows):
        left_totals, left_cases = sums[0, np.uint64(row * width) :], sums[1, np.uint64(row * width) :]
        for k in strided(width):
            n, a = np.float64(left_totals[k]), np.float64(left_cases[k])
            excess = a * totals[k] - n * cases[k]
            gain = np.float64((excess * excess + _TRACE) / (n * (totals[k] - n) - _TRACE))
            merit = gain.view(np.int64) & ~LUCK | np.int64(left_totals[k]) ^ salts[k]
            merits[k] = max(merits[k], merit) & _NO_SIGN


@routine
def find_rows(sums: Counts, rows: int, width: int, wanted: Counts, found: Counts) -> None:
    """The last row of ``sums`` that has the wanted weight on its left."""
    for row in range(1, rows):
        left_totals = sums[0, np.uint64(row * width) :]
        for k in strided(width):
            found[k] = max(found[k], np.uint16(row if left_totals[k] == wanted[k] else 0))
