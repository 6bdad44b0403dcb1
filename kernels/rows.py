"""Rows: values that have one element for each of the ``WIDTH`` columns of a tile.

A tile is a C-contiguous array of shape (rows, WIDTH). Code on rows does the same to every column, with no branch
that depends on one. A CPU holds a row in vector registers, and each lane of a warp holds its own column's element.
Column k belongs to the lane that ``strided`` gives k, so no ``sync()`` is needed within a column.

Rows take the arithmetic, bitwise and comparison operators, but no augmented assignment. Both sides have one type,
or one is a scalar, which takes the row's. Nothing widens unless it is converted.

A loop down a tile takes it in bands. A band is one row on a CPU. On a card it is several, so that a lane waits once
for all their loads. Whatever works on rows element by element works on bands, and a row then stands for each of theirs.

A strip is as many neighbouring columns of a row as one register holds, for code that keeps many rows at hand. It takes
the operators, ``least`` and ``greatest``. On a card, and in plain Python, it is the whole row.

The functions below say in NumPy what each primitive means, for bands of one row. ``devices/row_primitives.py``
compiles them.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from genesift.kernels.arrays import Whole
from genesift.kernels.lanes import inline, lane_sum, strided

Row: TypeAlias = Any
"""An array in plain Python, and a vector once it is compiled."""
Band: TypeAlias = Any
Strip: TypeAlias = Any
Tile: TypeAlias = NDArray[Any]

WIDTH = 32
"""A warp's lanes, or two AVX2 vectors of 16-bit numbers."""
RUN = 8
"""The most elements of a run that are copied at once, and the most rows in a band."""
TO_FRONT, TO_BACK = 1, 1 << RUN
"""Where ``part_runs`` puts an element."""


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
    """Here and in ``store``, any C-contiguous array counts as a tile."""
    return tile.reshape(-1, WIDTH)[row, column_numbers()]


@inline
def store(tile: Tile, row: Whole, values: Row | Band) -> None:
    """The values are converted to the tile's type."""
    tile.reshape(-1, WIDTH)[row, column_numbers()] = values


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
def own_greatest(counts: Row) -> int:
    """The greatest in this lane's columns. Lanes differ in it, so a loop that it bounds must hold no ``sync()``."""
    return int(counts.max())


@inline
def anywhere(condition: Row) -> bool:
    """Whether it holds in any column. Implies ``sync()``."""
    # With a conditional expression, Python 3.12 and later would put a shuffle in each of its branches.
    return lane_sum(np.float64(in_own_columns(condition))) > 0.0


@inline
def band_depth() -> int:
    return 1


@inline
def bands(rows: int) -> range:
    """The first row of each band. The last band may go on to a multiple of ``RUN``."""
    return range(0, rows, band_depth())


@inline
def load_band(tile: Tile, row: Whole) -> Band:
    return load(tile, row)


@inline
def row_numbers(row: int, kind: DTypeLike) -> Band:
    """The number of each row of the band that starts at this one."""
    return spread(row, kind)


@inline
def running_sum(values: Band) -> Band:
    """Each row plus those above it."""
    return values


@inline
def last_row(values: Band) -> Row:
    return values


@inline
def column_greatest(values: Band) -> Row:
    return values


@inline
def strip_width(tile: Tile) -> int:
    return WIDTH


@inline
def strips(tile: Tile) -> range:
    """The first column of each strip."""
    return range(0, WIDTH, strip_width(tile))


@inline
def load_strip(tile: Tile, row: int, column: int) -> Strip:
    """The strip that starts at this column."""
    return load(tile, row)


@inline
def store_strip(tile: Tile, row: int, column: int, values: Strip) -> None:
    store(tile, row, values)


@inline
def gather(array: NDArray[Any], indices: Row) -> Row:
    """Here and below, indices are uint32, and count through a C-contiguous array as if it were flat."""
    return array.reshape(-1)[indices]


@inline
def gather_by(array: NDArray[Any], indices: Tile, row: int) -> Band:
    return gather(array, load_band(indices, row))


@inline
def scatter(array: NDArray[Any], indices: Row, values: Row) -> None:
    """Where two columns name one index, either value may stay."""
    array.reshape(-1)[indices] = values


@inline
def add_to_rows(tile: Tile, rows: Band, amounts: Band) -> None:
    """Add whole numbers to a tile, in the row that each column names."""
    tile[rows, column_numbers()] += amounts


@inline
def tally(amounts: Tile, row: int, sums: Tile, table: NDArray[Any], indices: Tile) -> None:
    """Add each amount of this row to the sum in its column whose row the table has at its index."""
    add_to_rows(sums, gather_by(table, indices, row), load_band(amounts, row))


@inline
def read_runs(tile: Tile, rows: int, array: NDArray[Any], indices: Row) -> None:
    """Copy ``rows`` elements from each index on, down that column. It may go on to a multiple of ``RUN``."""
    for row in bands(rows):
        store(tile, row, gather(array, indices + row_numbers(row, np.uint32)))


@inline
def write_runs(tile: Tile, rows: int, array: NDArray[Any], indices: Row) -> None:
    """The reverse of ``read_runs``."""
    for row in bands(rows):
        scatter(array, indices + row_numbers(row, np.uint32), load_band(tile, row))


@inline
def part_runs(tile: Tile, rows: int, array: NDArray[Any], starts: Row, ends: Row, sides: Tile) -> Row:
    """Write each column to the front or the back of its run, in no set order. Returns where the fronts end.

    ``sides`` holds ``TO_FRONT``, ``TO_BACK`` or 0 for neither. The ``RUN`` rows that follow its ``rows`` and the
    array's last ``WIDTH`` elements may be overwritten, and the ``RUN`` after a run written back unchanged.
    """
    spare = column_numbers() + (array.size - WIDTH)
    for row in bands(rows):
        side = load_band(sides, row)
        fronts = starts + running_sum(convert(side == TO_FRONT, np.uint32))
        backs = ends - running_sum(convert(side == TO_BACK, np.uint32))
        scatter(
            array, choose(side == TO_FRONT, fronts - 1, choose(side == TO_BACK, backs, spare)), load_band(tile, row)
        )
        starts, ends = last_row(fronts), last_row(backs)
    return starts
