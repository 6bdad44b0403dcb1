"""The scatter matrix A of a gene subset, as something to multiply vectors by.

With X the subset's centred samples × genes matrix and ŷ the centred labels at unit length, PC1's squared
correlation with the labels follows from A's top eigenpair (λ, v) and a target vector b, in either space:

    gene space      A = XᵀX    b = Xᵀŷ    r² = (b·v)² / λ
    sample space    A = XXᵀ    b = ŷ      r² = (b·v)²
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Indices, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.lanes import add_scaled, dot, elementwise, fill, inline, lane, padded, routine, strided, sync

# Rows are taken four to a pass, which keeps a loop bound by its loads of the matrix.
_Rows: TypeAlias = tuple[int, int, int, int]
_Four: TypeAlias = tuple[float, float, float, float]


class Scatter(NamedTuple):
    """A, for the genes ``pool[:size]``.

    In gene space, gene ``pool[k]`` has row and column ``slots[k]`` of ``matrix``. Other rows may be there
    too, and vectors are zero at them. In sample space, ``matrix`` sums xxᵀ over ``pool[:held]`` only, and
    the genes between ``held`` and ``size`` are added or taken away in each product.
    """

    by_sample: bool
    matrix: Floats
    profiles: Floats
    """Centred genes × samples."""
    pool: Ints
    slots: Ints
    columns: Ints | Indices
    """Empty, unless vectors are packed more tightly than ``matrix``: then each coordinate's column of it."""
    width: int
    """The padded length of a vector."""
    held: int
    size: int
    spent: Ints
    """One element: the multiply-adds of this launch so far."""


@inline
def resized(A: Scatter, held: int, size: int) -> Scatter:
    return Scatter(A.by_sample, A.matrix, A.profiles, A.pool, A.slots, A.columns, A.width, held, size, A.spent)


class _Metered(Protocol):
    @property
    def spent(self) -> Ints: ...


@inline
def spend(A: _Metered, work: int) -> None:
    if lane() == 0:
        A.spent[0] += work


@inline
def squared_correlation(A: Scatter, projection: float, eigenvalue: float) -> float:
    """r² from b·v and λ. A subset without variance has none."""
    if not eigenvalue > 0.0:
        return 0.0
    return min(projection * projection / (1.0 if A.by_sample else eigenvalue), 1.0)


@inline
def four_rows(indices: Ints | Indices, k: int, end: int) -> _Rows:
    """The next four indices. The last one is repeated where they run out."""
    last = end - 1
    return indices[k], indices[min(k + 1, last)], indices[min(k + 2, last)], indices[min(k + 3, last)]


@inline
def _weights(v: Floats, rows: _Rows, left: int) -> _Four:
    """v at these rows, and zero for those that only repeat the last of the ``left`` real ones."""
    return v[rows[0]], v[rows[1]] * (left > 1), v[rows[2]] * (left > 2), v[rows[3]] * (left > 3)


@inline
def _inner(x: _Four, y: _Four) -> float:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3]


@inline
def _add_four(target: Floats, matrix: Floats, rows: _Rows, weights: _Four, n: int) -> None:
    a, b, c, d = matrix[rows[0]], matrix[rows[1]], matrix[rows[2]], matrix[rows[3]]
    for i in strided(n):
        target[i] += _inner(weights, (a[i], b[i], c[i], d[i]))


@inline
def _column(A: Scatter, i: int, packed: bool) -> np.uint64:
    return np.uint64(A.columns[i]) if packed else np.uint64(i)


@elementwise
def _add_to_three(A: Scatter, packed: bool, vectors: Floats, source: int, target: int, rows: _Rows, left: int) -> None:
    a, b = A.matrix[_column(A, rows[0], packed)], A.matrix[_column(A, rows[1], packed)]
    c, d = A.matrix[_column(A, rows[2], packed)], A.matrix[_column(A, rows[3], packed)]
    u, v = _weights(vectors[source], rows, left), _weights(vectors[source + 1], rows, left)
    w = _weights(vectors[source + 2], rows, left)
    first, second, third = vectors[target], vectors[target + 1], vectors[target + 2]
    for i in strided(A.width):
        at = _column(A, i, packed)
        column = a[at], b[at], c[at], d[at]
        first[i] += _inner(u, column)
        second[i] += _inner(v, column)
        third[i] += _inner(w, column)


@elementwise
def _add_packed(A: Scatter, target: Floats, rows: _Rows, weights: _Four) -> None:
    a, b = A.matrix[A.columns[rows[0]]], A.matrix[A.columns[rows[1]]]
    c, d = A.matrix[A.columns[rows[2]]], A.matrix[A.columns[rows[3]]]
    for i in strided(A.width):
        at = A.columns[i]
        target[i] += _inner(weights, (a[at], b[at], c[at], d[at]))


@routine
def multiply(A: Scatter, present: Floats, vectors: Floats, source: int, target: int, count: int) -> None:
    """Write A times ``count`` rows of ``vectors`` (1 or 3), from ``source`` on, to those from ``target`` on.

    ``present`` is 1 at the subset's coordinates and 0 elsewhere.
    """
    n = A.width
    used = (n if A.held else 0) if A.by_sample else A.size
    sync()
    for j in range(count):
        fill(vectors[target + j], 0.0, n)
    # A is symmetric, so Av sums rows: each lane keeps to its own columns and needs nothing from the others.
    for k in range(0, used, 4):
        rows = four_rows(A.slots, k, used)
        if count == 3 and A.columns.size:
            _add_to_three(A, True, vectors, source, target, rows, used - k)
        elif count == 3:
            _add_to_three(A, False, vectors, source, target, rows, used - k)
        elif A.columns.size:
            _add_packed(A, vectors[target], rows, _weights(vectors[source], rows, used - k))
        else:
            _add_four(vectors[target], A.matrix, rows, _weights(vectors[source], rows, used - k), n)
    if A.by_sample:
        sign = 1.0 if A.size > A.held else -1.0
        for k in range(min(A.held, A.size), max(A.held, A.size)):
            x = A.profiles[A.pool[k]]
            for j in range(count):
                add_scaled(vectors[target + j], sign * dot(x, vectors[source + j], n), x, n)
    else:
        for j in range(count):
            product = vectors[target + j]
            for i in strided(n):
                product[i] *= present[i]
    spend(A, count * n * (used + (2 * abs(A.size - A.held) if A.by_sample else 0)))
    sync()


@routine
def absorb(A: Scatter) -> None:
    """In sample space, bring ``matrix`` up to date, so that it holds ``size`` genes."""
    n = A.width
    first, end = min(A.held, A.size), max(A.held, A.size)
    sign = 1.0 if A.size > A.held else -1.0
    for i in range(n):
        if A.held == 0:
            fill(A.matrix[i], 0.0, n)
        for k in range(first, end, 4):
            rows = four_rows(A.pool, k, end)
            x = _weights(A.profiles[:, i], rows, end - k)
            _add_four(A.matrix[i], A.profiles, rows, (sign * x[0], sign * x[1], sign * x[2], sign * x[3]), n)
    spend(A, n * n * (end - first))


@routine
def copy_block(whole: Floats, pool: Ints, size: int, block: Floats) -> None:
    """Copy the rows and columns ``pool[:size]`` of a gene-space matrix into the corner of ``block``."""
    for k in range(size):
        row, target = whole[pool[k]], block[k]
        for i in strided(padded(size)):
            target[i] = row[pool[i]] if i < size else 0.0


class Centred(NamedTuple):
    """Training sets, padded with zeros to one shape."""

    values: DeviceArray
    """Sets × samples × genes, centred, with constant genes exactly zero."""
    labels: DeviceArray
    """Sets × samples × 1: the centred labels at unit length."""


def centre(sets: Sequence[tuple[Floats, Bools | Floats]], device: Device, trace: float = 1.0) -> Centred:
    """Each set is scaled so that its sum of squares is at most ``trace``."""
    xp, (samples, genes) = device.xp, np.max([X.shape for X, _ in sets], axis=0)
    stacked, labels, used = np.zeros((len(sets), samples, genes)), *np.zeros((2, len(sets), samples, 1))
    for k, (X, y) in enumerate(sets):
        # Differences from the first sample make a constant gene exactly zero, which its mean would not.
        np.subtract(X, X[0], out=stacked[k, : len(X), : X.shape[1]])
        labels[k, : len(X), 0], used[k, : len(X)] = y, 1.0
    shares = (used / used.sum(axis=1, keepdims=True)).mT
    labels -= used * (shares @ labels)
    labels /= np.abs(labels).max(axis=1, keepdims=True)
    values = device.put(stacked)
    values -= device.put(shares) @ values
    # r² does not depend on the unit, and the bounds take fourth powers of it.
    largest = xp.maximum(xp.max(values, axis=(1, 2), keepdims=True), -xp.min(values, axis=(1, 2), keepdims=True))
    values *= device.put(used * math.sqrt(trace / (samples * genes))) / xp.where(largest > 0.0, largest, 1.0)
    return Centred(values, device.put(labels / np.linalg.norm(labels, axis=1, keepdims=True)))


def scatter_and_target(centred: Centred, by_sample: bool, device: Device) -> tuple[DeviceArray, DeviceArray]:
    """Each set's A and b, for all the genes."""
    values, labels = centred
    if by_sample:
        return device.product(values, values.mT), labels[:, :, 0]
    return device.product(values.mT, values), device.product(values.mT, labels)[:, :, 0]


def t_statistic(squared_correlations: Floats, samples: int | Ints) -> Floats:
    """The pooled-variance |t| of a score, from its r² with the labels."""
    with np.errstate(divide="ignore"):
        t: Floats = np.sqrt((samples - 2) * squared_correlations / (1.0 - squared_correlations))
    return t
