"""The scatter matrix rounded to float32, which halves the bytes and doubles the speed of a product.

Descents multiply it only by small corrections, and allow for its rounding in their bounds.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.kernels.arrays import Floats, Indices, Ints, Singles
from genesift.kernels.lanes import elementwise, inline, lane, lane_sum, lane_sums, routine, runs_ahead, strided, sync
from genesift.kernels.pc1.scatter import four_rows, spend
from genesift.kernels.rows import WIDTH

EPSILON = 2.0**-23
"""The relative error allowed for in a float32 operation: twice the largest, and about six times the typical."""
MIRRORED_WIDTH = 192
"""From this width a CPU multiplies one vector faster by half of the matrix. Three take longer than their loads."""

_Four: TypeAlias = tuple[np.float32, np.float32, np.float32, np.float32]
_Sums: TypeAlias = tuple[np.float32, np.float32, np.float32]
_Three: TypeAlias = tuple[Singles, Singles, Singles]


class _Terms(NamedTuple):
    """Some rows of a matrix, with three weights for each row."""

    matrix: Singles
    rows: Indices
    end: int
    """Only ``rows[:end]`` count."""
    weights: _Three


class _Group(NamedTuple):
    """Four of those rows, and their weights."""

    rows: tuple[int, int, int, int]
    weights: tuple[_Four, _Four, _Four]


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
    """Three rows for products, and one for the part of a vector that a product has reached."""
    order: Indices
    """Room for ``slots`` in rising order."""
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


@routine
def list_present(present: Floats, width: int, order: Indices) -> None:
    """Write the subset's coordinates to ``order``, rising."""
    listed = 0
    sync()
    if lane() == 0:
        for i in range(width):
            order[np.uint64(listed)] = i
            listed += present[i] > 0.0
    sync()


@inline
def _weights(v: Singles, rows: tuple[int, int, int, int], left: int) -> _Four:
    a, b, c, d = np.float32(left > 0), np.float32(left > 1), np.float32(left > 2), np.float32(left > 3)
    return v[rows[0]] * a, v[rows[1]] * b, v[rows[2]] * c, v[rows[3]] * d


@inline
def _group(terms: _Terms, k: int) -> _Group:
    rows, (u, v, w), left = four_rows(terms.rows, min(k, terms.end - 1), terms.end), terms.weights, terms.end - k
    return _Group(rows, (_weights(u, rows, left), _weights(v, rows, left), _weights(w, rows, left)))


@inline
def _plus(total: np.float32, x: _Four, y: _Four) -> np.float32:
    return total + x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3]


@inline
def _entries(matrix: Singles, rows: tuple[int, int, int, int], i: int) -> _Four:
    return matrix[rows[0], i], matrix[rows[1], i], matrix[rows[2], i], matrix[rows[3], i]


@inline
def _plus_group(sums: _Sums, matrix: Singles, group: _Group, i: int) -> _Sums:
    entries, (u, v, w) = _entries(matrix, group.rows, i), group.weights
    return _plus(sums[0], entries, u), _plus(sums[1], entries, v), _plus(sums[2], entries, w)


@elementwise
def _add_pass(terms: _Terms, k: int, targets: _Three, three: bool, n: int) -> None:
    """Add four rows to the first target or to all three. A warp takes twelve, so that its loads overlap."""
    first, second, third = _group(terms, k), _group(terms, k + 4), _group(terms, k + 8)
    matrix, (u, v, w) = terms.matrix, targets
    for i in strided(n):
        sums = _plus_group((u[i], v[i], w[i]), matrix, first, i)
        if not runs_ahead():
            sums = _plus_group(_plus_group(sums, matrix, second, i), matrix, third, i)
        u[i] = sums[0]
        if three:
            v[i], w[i] = sums[1], sums[2]


@inline
def _add_rows(terms: _Terms, first: int, targets: _Three, three: bool, n: int) -> None:
    for k in range(first, terms.end, 4 if runs_ahead() else 12):
        _add_pass(terms, k, targets, three, n & -WIDTH)


@elementwise
def _add_and_dot(matrix: Singles, rows: tuple[int, int, int, int], weights: _Four, x: Singles, y: Singles) -> _Four:
    """Add the rows to y as far as the diagonal, and return this lane's share of their products with x."""
    a = b = c = d = np.float32(0.0)
    for i in strided((rows[3] + 8) & -8):
        entries, here = _entries(matrix, rows, i), x[i]
        y[i] = _plus(y[i], entries, weights)
        a, b, c, d = a + entries[0] * here, b + entries[1] * here, c + entries[2] * here, d + entries[3] * here
    return a, b, c, d


@inline
def _multiply_mirrored(A: Rounded, present: Floats, v: Singles) -> None:
    """Each entry under the diagonal serves for its mirror image too.

    A row starts its own coordinate of the product, from the coordinates reached so far. Later rows add the rest.
    """
    product, reached = A.scratch[0], A.scratch[3]
    for i in strided(A.width):
        reached[i] = 0.0
    list_present(present, A.width, A.order)
    for k in range(0, A.rows, 4):
        rows = a, b, c, d = four_rows(A.order, k, A.rows)
        if lane() == 0:
            reached[a], reached[b], reached[c], reached[d] = v[a], v[b], v[c], v[d]
        sync()
        parts = _add_and_dot(A.matrix, rows, _weights(v, rows, A.rows - k), reached, product)
        sums = lane_sums(*parts)  # type: ignore[arg-type]
        if lane() == 0:
            product[a], product[b], product[c], product[d] = sums
    sync()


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
def multiply_rounded(A: Rounded, present: Floats, vectors: Singles, count: int) -> None:
    """Write A times one vector or three to ``A.scratch``. The caller clears the coordinates outside the subset."""
    sync()
    for j in range(count):
        for i in strided(A.width):
            A.scratch[j, i] = 0.0
    terms = _Terms(A.matrix, A.slots, A.rows, (vectors[0], vectors[count // 2], vectors[count - 1]))
    targets = A.scratch[0], A.scratch[1], A.scratch[2]
    # A is symmetric, so Av sums rows: each lane keeps to its own columns and needs nothing from the others.
    if count == 1 and runs_ahead() and A.width >= MIRRORED_WIDTH:
        _multiply_mirrored(A, present, vectors[0])
    elif count == 1:
        _add_rows(terms, 0, targets, False, A.width)
    else:
        _add_rows(terms, 0, targets, True, A.width)
    for j in range(count if A.held > A.size else 0):
        _subtract_last(A, vectors[j], A.scratch[j])
    spend(A, min(count, 2) * A.width * A.rows)


@routine
def absorb(A: Rounded, afresh: bool) -> None:
    """In sample space, make ``matrix`` hold ``size`` genes: sum them afresh, or subtract those up to ``held``."""
    first, end = (0, A.size) if afresh else (A.size, A.held)
    kept, sign = np.float32(not afresh), np.float32(1.0 if afresh else -1.0)
    sums = A.scratch[0], A.scratch[1], A.scratch[2]
    for row in range(0, A.rows, 3):
        last = A.rows - 1
        weights = A.profiles[:, row], A.profiles[:, min(row + 1, last)], A.profiles[:, min(row + 2, last)]
        for i in strided(A.width):
            sums[0][i] = sums[1][i] = sums[2][i] = 0.0
        _add_rows(_Terms(A.profiles, A.pool, end, weights), first, sums, True, A.width)
        for j in range(min(3, A.rows - row)):
            target, change = A.matrix[row + j], A.scratch[j]
            for i in strided(A.width):
                target[i] = target[i] * kept + change[i] * sign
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
