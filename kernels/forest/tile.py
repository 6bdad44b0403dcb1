"""The best cut in each column of a tile.

A tile is flat rows × columns, and a column holds what one gene says of one node. Every step does the same to all
columns and has no branch that depends on the data, so it runs on whole vectors, or on a whole warp.
"""

import numpy as np

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.forest.job import (
    CASE_BIT,
    CASE_TOTALS,
    MERIT,
    SUMS_CASES,
    SUMS_ROW,
    SUMS_RUNNING,
    TOTALS,
    WEIGHT,
    WIDTH,
    Counts,
    Keys,
)
from genesift.kernels.lanes import routine, strided, sync

LUCK = 0xFFFF
"""A cut's merit is its gain, but for these last bits. They give way to the weight on its left under a random salt,
so that gains within 2⁻³⁶ of each other tie, and luck decides."""
_TRACE = 2.0**-60
"""Lost beside a whole number. It lifts a gain of 0 above no cut at all, and makes that of an empty side negative."""
_WIDTH, _CASES, _RUNNING = np.uint64(WIDTH), np.uint64(SUMS_CASES), np.uint64(SUMS_RUNNING)


@routine
def sort_columns(tile: Keys, rows: int) -> None:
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
                upper, lower = np.uint64(start * WIDTH), np.uint64((start + distance) * WIDTH)
                for i in strided(min(run, rows - distance - start) * WIDTH):
                    above, below = upper + np.uint64(i), lower + np.uint64(i)
                    a, b = tile[above], tile[below]
                    tile[above], tile[below] = min(a, b), max(a, b)
                start += 2 * run
            sync()
            span, first, distance = span // 2, run, span - run
        run //= 2


@routine
def sum_sorted(tile: Keys, rows: int, sums: Counts) -> None:
    """``sums`` from sorted keys. There is a cut after a row if the next is in another bin."""
    for row in range(rows - 1):
        for k in strided(WIDTH):
            at, here = np.uint64(row * WIDTH + np.int64(k)), np.uint64(row * SUMS_ROW + np.int64(k))
            key, next_key, below = tile[at], tile[at + _WIDTH], here + np.uint64(SUMS_ROW)
            weight = np.uint16(key & WEIGHT)
            total = np.uint16(sums[here + _RUNNING] + weight)
            cases = sums[here + _CASES] + (weight if key & CASE_BIT else np.uint16(0))
            sums[below + _RUNNING], sums[below + _CASES] = total, cases
            sums[below] = total if np.int32(key | CASE_BIT | WEIGHT) < np.int32(next_key) else np.uint16(0)


@routine
def sum_binned(tile: Keys, bins: int, sums: Counts) -> None:
    """``sums`` from a tile that holds the weight of the controls, and then of the cases, in each bin."""
    for row in range(bins - 1):
        for k in strided(WIDTH):
            at, here = np.uint64(2 * row * WIDTH + np.int64(k)), np.uint64(row * SUMS_ROW + np.int64(k))
            controls, cases, below = tile[at], tile[at + _WIDTH], here + np.uint64(SUMS_ROW)
            sums[below], sums[below + _CASES] = sums[here] + controls + cases, sums[here + _CASES] + cases


@routine
def find_cuts(sums: Counts, rows: int, width: int, figures: Floats, salts: Ints) -> None:
    """Raise each column's merit to that of its best cut.

    With weight n of N on the left, and a of the A cases, Gini impurity falls in proportion to
    (aN − nA)² / (n(N − n)).
    """
    totals, cases, merits = figures[TOTALS], figures[CASE_TOTALS], figures[MERIT]
    for row in range(1, rows):
        left_totals, left_cases = sums[np.uint64(row * SUMS_ROW) :], sums[np.uint64(row * SUMS_ROW + SUMS_CASES) :]
        for k in strided(width):
            n, a = np.float64(left_totals[k]), np.float64(left_cases[k])
            excess = a * totals[k] - n * cases[k]
            gain = np.float64((excess * excess + _TRACE) / (n * (totals[k] - n) - _TRACE))
            merit = np.int64(gain.view(np.int64) & ~LUCK | np.int64(left_totals[k]) ^ salts[k]).view(np.float64)
            best = merits[k]
            # abs changes nothing, but keeps LLVM from a masked store, which doubles this loop's time on AMD cores.
            merits[k] = abs(merit if merit > best else best)


@routine
def find_rows(sums: Counts, rows: int, width: int, wanted: Counts, found: Counts) -> None:
    """The last row of ``sums`` that has the wanted weight on its left."""
    for row in range(1, rows):
        for k in strided(width):
            left_total = sums[np.uint64(row * SUMS_ROW + np.int64(k))]
            found[k] = max(found[k], np.uint16(row if left_total == wanted[k] else 0))
