"""The scatter matrix rounded to float32, which halves the bytes and doubles the speed of a product.

Descents multiply it only by small corrections, and allow for its rounding in their bounds.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.kernels.arrays import Indices, Ints, Singles
from genesift.kernels.lanes import elementwise, inline, lane_sum, routine, runs_ahead, strided, sync
from genesift.kernels.pc1.scatter import four_rows, spend
from genesift.kernels.rows import WIDTH, Row, load, spread, store

EPSILON = 2.0**-23
"""The relative error allowed for in a float32 operation: twice the largest, and about six times the typical."""
_ROWS_TO_A_PASS = 16
"""Few enough for a CPU to fetch ahead in each."""

_Sums: TypeAlias = tuple[Row, Row, Row]


class _Terms(NamedTuple):
    """One tile of some rows of a matrix, with three weights for each row."""

    matrix: Singles
    tile: int
    rows: Indices
    """Padded to a whole pass."""
    weights: tuple[Singles, Singles, Singles]


class Rounded(NamedTuple):
    """A, for the genes ``pool[:size]``, laid out as in ``Scatter``."""

    by_sample: bool
    matrix: Singles
    profiles: Singles
    pool: Indices
    slots: Indices
    rows: int
    """How many of ``slots`` a product sums over: the genes, or the samples."""
    width: int
    """A multiple of ``WIDTH``."""
    held: int
    """In sample space, ``size`` or one more."""
    size: int
    norm: float
    """The Frobenius norm to which rounding errors are proportional."""
    scratch: Singles
    """Three rows for products."""
    spent: Ints


@inline
def tiled(n: int) -> int:
    return (n + WIDTH - 1) // WIDTH * WIDTH


def row_stride(width: int) -> int:
    """An odd number of tiles, so that the rows of an array do not compete for the same sets of a cache."""
    return width | WIDTH


@inline
def product_error(A: Rounded, length: float) -> float:
    """The error in A times a unit vector, where the product is this long: from A's entries, and from their sums."""
    return EPSILON * math.sqrt(A.norm * A.norm + A.rows * length * length)


@inline
def _zeros() -> _Sums:
    zeros = spread(0.0, np.float32)
    return zeros, zeros, zeros


@inline
def _add_row(sums: _Sums, terms: _Terms, k: int, counts: bool) -> _Sums:
    row, (u, v, w) = terms.rows[np.uint64(k)], terms.weights
    values = load(terms.matrix[row], terms.tile) * np.float32(counts)
    return sums[0] + values * u[row], sums[1] + values * v[row], sums[2] + values * w[row]


@inline
def _add_four(sums: _Sums, terms: _Terms, k: int, left: int) -> _Sums:
    sums = _add_row(_add_row(sums, terms, k, left > 0), terms, k + 1, left > 1)
    return _add_row(_add_row(sums, terms, k + 2, left > 2), terms, k + 3, left > 3)


@inline
def _add_rows(sums: _Sums, terms: _Terms, first: int, end: int) -> _Sums:
    """Add terms to three sums that stay in registers. A warp takes a whole pass at once, so that its loads overlap."""
    if runs_ahead():
        for k in range(first, end):
            sums = _add_row(sums, terms, k, True)
        return sums
    for k in range(first, end, _ROWS_TO_A_PASS):
        sums = _add_four(_add_four(sums, terms, k, end - k), terms, k + 4, end - k - 4)
        sums = _add_four(_add_four(sums, terms, k + 8, end - k - 8), terms, k + 12, end - k - 12)
    return sums


@inline
def _subtract_last(A: Rounded, vector: Singles, product: Singles) -> None:
    """In sample space, the matrix still holds the gene on trial."""
    x, total = A.profiles[A.pool[A.size]], 0.0
    for i in strided(A.width):
        total += x[i] * vector[i]
    weight = np.float32(lane_sum(total))
    for i in strided(A.width):
        product[i] -= weight * x[i]


@routine
def multiply_three(A: Rounded, vectors: Singles) -> None:
    """Write A times three vectors to ``A.scratch``. Coordinates outside the subset are left for the caller to clear."""
    weights, (u, v, w) = (vectors[0], vectors[1], vectors[2]), (A.scratch[0], A.scratch[1], A.scratch[2])
    sync()
    # A is symmetric, so Av sums rows: each lane keeps to its own columns and needs nothing from the others.
    for first in range(0, A.rows, _ROWS_TO_A_PASS):
        end = min(first + _ROWS_TO_A_PASS, A.rows)
        for tile in range(A.width // WIDTH):
            sums = (load(u, tile), load(v, tile), load(w, tile)) if first else _zeros()
            sums = _add_rows(sums, _Terms(A.matrix, tile, A.slots, weights), first, end)
            store(u, tile, sums[0])
            store(v, tile, sums[1])
            store(w, tile, sums[2])
    if A.held > A.size:
        for k in range(3):
            _subtract_last(A, vectors[k], A.scratch[k])
    spend(A, 2 * A.width * A.rows)


@routine
def multiply_one(A: Rounded, vector: Singles) -> None:
    """Like ``multiply_three``, into the first row."""
    sync()
    for tile in range(A.width // WIDTH):
        terms = _Terms(A.matrix, tile, A.slots, (vector, vector, vector))
        store(A.scratch[0], tile, _add_rows(_zeros(), terms, 0, A.rows)[0])
    if A.held > A.size:
        _subtract_last(A, vector, A.scratch[0])
    spend(A, A.width * A.rows)


@routine
def absorb(A: Rounded, afresh: bool) -> None:
    """In sample space, make ``matrix`` hold ``size`` genes: sum them afresh, or subtract those up to ``held``."""
    first, end = (0, A.size) if afresh else (A.size, A.held)
    kept, sign = np.float32(not afresh), np.float32(1.0 if afresh else -1.0)
    for i in range(0, A.rows, 3):
        j, k = min(i + 1, A.rows - 1), min(i + 2, A.rows - 1)
        u, v, w = A.profiles[:, i], A.profiles[:, j], A.profiles[:, k]
        for tile in range(A.width // WIDTH):
            old = load(A.matrix[i], tile), load(A.matrix[j], tile), load(A.matrix[k], tile)
            sums = _add_rows(_zeros(), _Terms(A.profiles, tile, A.pool, (u, v, w)), first, end)
            store(A.matrix[i], tile, old[0] * kept + sums[0] * sign)
            store(A.matrix[j], tile, old[1] * kept + sums[1] * sign)
            store(A.matrix[k], tile, old[2] * kept + sums[2] * sign)
    spend(A, A.rows * A.width * (end - first) // 3)


@elementwise
def _gather_four(whole: Singles, genes: tuple[int, int, int, int], columns: Indices, block: Singles, n: int) -> None:
    a, b, c, d = whole[genes[0]], whole[genes[1]], whole[genes[2]], whole[genes[3]]
    for i in strided(n):
        at = columns[i]
        block[0, i], block[1, i], block[2, i], block[3, i] = a[at], b[at], c[at], d[at]


@routine
def gather_block(whole: Singles, columns: Indices, size: int, block: Singles) -> None:
    """Copy these rows and columns of a gene-space matrix into the corner of ``block``. ``columns`` must be padded."""
    for k in range(0, size, 4):
        _gather_four(whole, four_rows(columns, k, size), columns, block[k:], tiled(size))
