"""The best cut in each column of a tile.

A tile is flat rows × columns of keys. A column holds one node's items, keyed by one gene. Every step does the same
to all columns and has no branch that depends on the data, so it runs on whole vectors, or on a whole warp.
"""

import numpy as np

from genesift.kernels.arrays import Floats
from genesift.kernels.forest.job import PAYLOAD, Counts, Int32s, Keys
from genesift.kernels.lanes import routine, strided, sync

LUCK = 0xFFFF
"""The last bits of a merit. They hold the cut's row under a random salt, so gains within 2⁻³⁶ tie, and luck decides."""
_FLOOR = 2.0**-40
"""Added to a squared whole number, so that even a cut that gains nothing has more merit than no cut."""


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
def find_cuts(
    tile: Keys,
    rows: int,
    width: int,
    sums: Counts,
    totals: Floats,
    cases: Floats,
    salts: Int32s,
    merits: Floats,
) -> None:
    """Raise each sorted column's merit to that of its best cut, and fill in ``sums``.

    With weight n of N on the left, and a of the A cases, Gini impurity falls in proportion to
    (aN − nA)² / (n(N − n)). A cut lies between two different values, with some weight on its right.
    """
    for row in range(rows - 1):
        here, below = np.uint64(row * width), np.uint64((row + 1) * width)
        keys, next_keys = tile[here:], tile[below:]
        weights, next_weights, case_weights, next_cases = sums[0, here:], sums[0, below:], sums[1, here:], sums[1, below:]
        for k in strided(width):
            weight = np.uint16((keys[k] & PAYLOAD) >> 1)
            next_weights[k] = weights[k] + weight
            next_cases[k] = case_weights[k] + (weight if keys[k] & 1 else np.uint16(0))
        for k in strided(width):
            n, a = np.float64(next_weights[k]), np.float64(next_cases[k])
            excess, spread = a * totals[k] - n * cases[k], n * (totals[k] - n)
            gain = np.float64((excess * excess + _FLOOR) / max(spread, 1.0)).view(np.int64)
            merit = np.int64((gain & ~LUCK) | (row ^ salts[k])).view(np.float64)
            valid = (np.int32(keys[k] | PAYLOAD) < np.int32(next_keys[k])) & (spread > 0)
            merit = merit if valid else 0.0
            merits[k] = merit if merit > merits[k] else merits[k]
