"""Rows: values that have one element for each of the ``WIDTH`` columns of a tile.

A tile is a C-contiguous array of shape (rows, WIDTH). Code on rows does the same to every column, with no branch
that depends on one. A CPU holds a row in vector registers, and each lane of a warp holds its own column's element.
Column k belongs to the lane that ``strided`` gives k, so no ``sync()`` is needed within a column.

Rows take the arithmetic, bitwise and comparison operators, but no augmented assignment. Both sides have one type,
or one is a scalar, which takes the row's. Nothing widens unless it is converted.

The functions below say in NumPy what each primitive means. ``devices/row_primitives.py`` compiles them.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from genesift.kernels.arrays import Whole
from genesift.kernels.lanes import inline, lane_sum, strided

Row: TypeAlias = Any
"""An array in plain Python, and a vector once it is compiled."""
Tile: TypeAlias = NDArray[Any]

WIDTH = 32
"""A warp's lanes, or two AVX2 vectors of 16-bit numbers."""
RUN = 8
"""The most elements of a run that a CPU copies at once."""


@inline
def column_numbers() -> Row:
    """0, 1, 2, … as uint32."""
    return np.array(strided(WIDTH), np.uint32)


@inline
def spread(value: float, kind: DTypeLike) -> Row:
    """The same value in every column."""
    return np.full(len(column_numbers()), value, kind)


@inline
def load(tile: Tile, row: Whole) -> Row:
    return tile[row, column_numbers()]


@inline
def store(tile: Tile, row: Whole, values: Row) -> None:
    """The values are converted to the tile's type."""
    tile[row, column_numbers()] = values


@inline
def convert(values: Row, kind: DTypeLike) -> Row:
    return values.astype(kind)


@inline
def reinterpret(values: Row, kind: DTypeLike) -> Row:
    """The same bits as another type of the same size."""
    return values.view(kind)


@inline
def choose(condition: Row, chosen: Row | float, otherwise: Row | float) -> Row:
    return np.where(condition, chosen, otherwise)


@inline
def least(first: Row, second: Row) -> Row:
    return choose(first < second, first, second)


@inline
def greatest(first: Row, second: Row) -> Row:
    return choose(first > second, first, second)


@inline
def in_own_columns(condition: Row) -> bool:
    """Whether it holds in any of this lane's columns."""
    return bool(condition.any())


@inline
def anywhere(condition: Row) -> bool:
    """Whether it holds in any column. Implies ``sync()``."""
    # Python 3.12 copies what follows a conditional expression into both branches, so lanes would shuffle apart.
    return lane_sum(np.float64(in_own_columns(condition))) > 0.0


@inline
def gather(array: NDArray[Any], indices: Row) -> Row:
    """Here and below, indices are unsigned, and count through a C-contiguous array as if it were flat."""
    return array.reshape(-1)[indices]


@inline
def scatter(array: NDArray[Any], indices: Row, values: Row) -> None:
    """Where two columns name one index, either value may stay."""
    array.reshape(-1)[indices] = values


@inline
def scatter_tile(tile: Tile, rows: int, array: NDArray[Any], indices: Tile) -> None:
    for row in range(rows):
        scatter(array, load(indices, row), load(tile, row))


@inline
def add_tile(tile: Tile, rows: int, array: NDArray[Any], indices: Tile) -> None:
    """Like ``scatter_tile``, but it adds whole numbers. No two columns may name one index."""
    for row in range(rows):
        scatter(array, load(indices, row), gather(array, load(indices, row)) + load(tile, row))


@inline
def read_runs(tile: Tile, rows: int, array: NDArray[Any], indices: Row) -> None:
    """Copy ``rows`` elements from each index on, down that column. It may go on to a multiple of ``RUN``."""
    for row in range(rows):
        store(tile, row, gather(array, indices + row))


@inline
def write_runs(tile: Tile, rows: int, array: NDArray[Any], indices: Row) -> None:
    """The reverse of ``read_runs``."""
    for row in range(rows):
        scatter(array, indices + row, load(tile, row))
