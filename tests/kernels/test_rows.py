"""Compiled rows do what their definitions in NumPy do."""

from itertools import product
from typing import NamedTuple

import numba
import numpy as np
import pytest

from genesift.kernels.devices import cpu
from genesift.kernels.forest.sorting import BLOCK, sort_columns
from genesift.kernels.rows import (
    RUN,
    TO_BACK,
    TO_FRONT,
    WIDTH,
    add_to_rows,
    anywhere,
    choose,
    column_numbers,
    convert,
    gather,
    gather_by,
    greatest,
    least,
    load,
    load_strip,
    own_greatest,
    part_runs,
    read_runs,
    reinterpret,
    scatter,
    spread,
    store,
    store_strip,
    strips,
    tally,
    write_runs,
)

ROWS = 3 * RUN


class Arrays(NamedTuple):
    given: np.ndarray
    indices: np.ndarray
    flat: np.ndarray
    tile: np.ndarray
    wide: np.ndarray
    rows: np.ndarray


def whole_numbers(arrays):
    a, b, tile = load(arrays.given, 0), load(arrays.given, 1), arrays.tile
    store(tile, 0, a + b - 3 * a * b)
    store(tile, 1, (a & b | ~a) ^ 5)
    store(tile, 2, (a << 3) + (a >> 2))
    store(tile, 3, choose((a < b) | (a == 7), least(a, b), 9) + greatest(a, b))
    store(tile, 4, convert((a >= 100) & ~(a != b), np.uint16) + convert(a <= b, np.uint16))
    store(tile, 5, spread(anywhere(a > b) + 2 * anywhere(a > a), np.uint16))
    for column in strips(tile):
        first, second = load_strip(arrays.given, 2, column), load_strip(arrays.given, 3, column)
        store_strip(tile, 6, column, greatest(first, second) - least(first, second))
    store(arrays.wide, 0, convert(a, np.int64) + convert(column_numbers(), np.int64))
    store(arrays.wide, 1, reinterpret(convert(a, np.float64) / 4.0, np.int64))
    store(arrays.wide, 2, reinterpret(convert(convert(a, np.float32), np.float64), np.int64))


def moves(arrays):
    given, indices, flat, tile = arrays.given, arrays.indices, arrays.flat, arrays.tile
    starts = ROWS * (WIDTH - 1 - column_numbers()) + 1
    read_runs(tile, ROWS, flat, starts)
    write_runs(given, 2 * RUN, flat, starts)
    store(arrays.wide, 0, gather(flat, load(indices, 5)))
    scatter(flat, load(indices, 6), load(given, 1))
    store(arrays.wide, 1, gather_by(flat, indices, 7))
    store(arrays.wide, 2, spread(own_greatest(load(indices, 8)), np.int64))
    for row in range(5):
        tally(given, row, tile, arrays.rows, indices)
    add_to_rows(tile, gather_by(arrays.rows, indices, 9), load(given, 2))


@pytest.mark.parametrize("kind", [np.uint16, np.uint32, np.int32])
@pytest.mark.parametrize("body", [whole_numbers, moves])
def test_compiled_rows(body, kind):
    def fresh():
        random, limits = np.random.default_rng(0), np.iinfo(kind)
        given, flat = (random.integers(limits.min, limits.max, size, kind) for size in ((ROWS, WIDTH), 1000))
        given[1, ::3] = given[0, ::3]
        indices = random.permutation(1000)[: ROWS * WIDTH].astype(np.uint32).reshape(ROWS, WIDTH)
        rows = random.integers(ROWS, size=1000, dtype=np.uint16)
        return Arrays(given, indices, flat, np.zeros_like(given), np.zeros((3, WIDTH), np.int64), rows)

    expected, found = fresh(), fresh()
    body(expected)
    numba.njit(cpu._TARGET.entry(body))(found)
    for name, value in found._asdict().items():
        np.testing.assert_array_equal(value, getattr(expected, name), name)


@pytest.mark.parametrize("kind", [np.uint16, np.uint32])
def test_parting_runs(kind):
    """The runs lie end to end, so a write beyond one would spoil the next."""

    def body(tile, rows, array, edges, sides):
        store(edges, 2, part_runs(tile, rows, array, load(edges, 0), load(edges, 1), sides))

    random, compiled = np.random.default_rng(0), numba.njit(cpu._TARGET.entry(body))
    for rows, share in product(range(ROWS + 2), (0, 0.1, 0.5, 0.9, 1)):
        tile, sizes = random.integers(1, 1 << 16, (rows + RUN, WIDTH), kind), random.integers(rows + 1, size=WIDTH)
        sides = random.choice([TO_FRONT, TO_BACK], tile.shape, p=[share, 1 - share]).astype(np.uint16)
        sides[:rows] *= np.arange(rows)[:, None] < sizes
        for run in body, compiled:
            edges = np.array([sizes.cumsum() - sizes, sizes.cumsum(), sizes], np.uint32)
            array = np.zeros(sizes.sum() + RUN + WIDTH, kind)
            run(tile, rows, array, edges, sides.copy())
            for k, (start, end, middle) in enumerate(edges.T):
                values, side = tile[: sizes[k], k], sides[: sizes[k], k]
                assert sorted(array[start:middle]) == sorted(values[side == TO_FRONT])
                assert sorted(array[middle:end]) == sorted(values[side == TO_BACK])
            assert not array[sizes.sum() : -WIDTH].any()


@pytest.mark.parametrize("kind", [np.uint16, np.uint32])
def test_sorting_columns(kind):
    def body(keys):
        sort_columns(keys, len(keys) // BLOCK)

    random, compiled = np.random.default_rng(0), numba.njit(cpu._TARGET.entry(body))
    for blocks in range(1, 70):
        keys = random.integers(np.iinfo(kind).max, size=(BLOCK * blocks, WIDTH), dtype=kind)
        expected = np.sort(keys, axis=0)
        compiled(keys)
        np.testing.assert_array_equal(keys, expected)


def test_rows_of_two_types_do_not_mix():
    def body(tile):
        store(tile, 0, load(tile, 0) + column_numbers())

    with pytest.raises(numba.TypingError):
        numba.njit(cpu._TARGET.entry(body))(np.zeros((1, WIDTH), np.uint16))
