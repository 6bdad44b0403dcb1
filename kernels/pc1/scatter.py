"""The scatter matrix A of a gene subset, as something to multiply vectors by.

With X the subset's centred samples × genes matrix and ŷ the centred labels at unit length, PC1's squared
correlation with the labels follows from A's top eigenpair (λ, v) and a target vector b, in either space:

    gene space      A = XᵀX    b = Xᵀŷ    r² = (b·v)² / λ
    sample space    A = XXᵀ    b = ŷ      r² = (b·v)²
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.lanes import add_scaled, dot, fill, inline, lane, padded, routine, strided, sync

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
    width: int
    """The padded length of a vector."""
    held: int
    size: int
    spent: Ints
    """One element: the multiply-adds of this launch so far."""


@inline
def resized(A: Scatter, held: int, size: int) -> Scatter:
    return Scatter(A.by_sample, A.matrix, A.profiles, A.pool, A.slots, A.width, held, size, A.spent)


@inline
def spend(A: Scatter, work: int) -> None:
    if lane() == 0:
        A.spent[0] += work


@inline
def squared_correlation(A: Scatter, projection: float, eigenvalue: float) -> float:
    """r² from b·v and λ. A subset without variance has none."""
    if not eigenvalue > 0.0:
        return 0.0
    return min(projection * projection / (1.0 if A.by_sample else eigenvalue), 1.0)


@inline
def _four_rows(indices: Ints, k: int, end: int) -> _Rows:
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
        rows = _four_rows(A.slots, k, used)
        u = _weights(vectors[source], rows, used - k)
        if count == 1:
            _add_four(vectors[target], A.matrix, rows, u, n)
            continue
        v, w = _weights(vectors[source + 1], rows, used - k), _weights(vectors[source + 2], rows, used - k)
        a, b, c, d = A.matrix[rows[0]], A.matrix[rows[1]], A.matrix[rows[2]], A.matrix[rows[3]]
        first, second, third = vectors[target], vectors[target + 1], vectors[target + 2]
        for i in strided(n):
            column = a[i], b[i], c[i], d[i]
            first[i] += _inner(u, column)
            second[i] += _inner(v, column)
            third[i] += _inner(w, column)
    for j in range(count):
        product = vectors[target + j]
        if A.by_sample:
            sign = 1.0 if A.size > A.held else -1.0
            for k in range(min(A.held, A.size), max(A.held, A.size)):
                x = A.profiles[A.pool[k]]
                add_scaled(product, sign * dot(x, vectors[source + j], n), x, n)
        else:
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
            rows = _four_rows(A.pool, k, end)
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
    profiles: DeviceArray
    """Genes × samples, centred, with constant genes exactly zero."""
    labels: DeviceArray
    """The centred labels at unit length."""


def centre(X: Floats, y: Bools | Floats, device: Device) -> Centred:
    xp = device.xp
    profiles = device.put(X).T
    # Differences from the first sample make a constant gene exactly zero, which its mean would not.
    profiles = profiles - profiles[:, :1]
    profiles -= xp.mean(profiles, axis=1, keepdims=True)
    # r² does not depend on the unit, and the bounds take fourth powers of it.
    profiles /= max(float(xp.max(profiles)), -float(xp.min(profiles))) or 1.0
    labels = y - y.mean()
    labels /= np.abs(labels).max()
    return Centred(profiles, device.put(labels / np.linalg.norm(labels)))


def scatter_and_target(centred: Centred, by_sample: bool, device: Device) -> tuple[DeviceArray, DeviceArray]:
    """A and b for all the genes."""
    profiles, labels = centred
    if by_sample:
        return device.product(profiles.T, profiles), labels
    return device.product(profiles, profiles.T), device.product(profiles, labels)


def t_statistic(squared_correlations: Floats, samples: int) -> Floats:
    """The pooled-variance |t| of a score, from its r² with the labels."""
    with np.errstate(divide="ignore"):
        t: Floats = np.sqrt((samples - 2) * squared_correlations / (1.0 - squared_correlations))
    return t
