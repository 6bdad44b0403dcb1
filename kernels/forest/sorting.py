"""Sorts every column of a tile at once.

Its work grows as n log² n, so nodes that are large beside the number of bins are not sorted.
"""

from genesift.kernels.lanes import inline, routine
from genesift.kernels.rows import Row, Tile, greatest, least, load, store

BLOCK = 4
"""Rows are sorted in blocks, two of which are merged in a CPU's vector registers."""


@inline
def _ordered(first: Row, second: Row) -> tuple[Row, Row]:
    return least(first, second), greatest(first, second)


@inline
def _store_ordered(keys: Tile, row: int, first: Row, second: Row, other_row: int) -> None:
    store(keys, row, least(first, second))
    store(keys, other_row, greatest(first, second))


@inline
def _sort_block(keys: Tile, block: int) -> None:
    row = BLOCK * block
    (a, b), (c, d) = _ordered(load(keys, row), load(keys, row + 1)), _ordered(load(keys, row + 2), load(keys, row + 3))
    (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
    store(keys, row, a)
    _store_ordered(keys, row + 1, b, c, row + 2)
    store(keys, row + 3, d)


@inline
def _merge_blocks(keys: Tile, lower_block: int, upper_block: int) -> None:
    """Batcher's odd-even merge of sorted rows a to d and e to h. Late loads and early stores spare registers."""
    lower, upper = BLOCK * lower_block, BLOCK * upper_block
    a, e = _ordered(load(keys, lower), load(keys, upper))
    store(keys, lower, a)
    c, g = _ordered(load(keys, lower + 2), load(keys, upper + 2))
    c, e = _ordered(c, e)
    b, f = _ordered(load(keys, lower + 1), load(keys, upper + 1))
    _store_ordered(keys, lower + 1, b, c, lower + 2)
    d, h = _ordered(load(keys, lower + 3), load(keys, upper + 3))
    store(keys, upper + 3, h)
    d, f = _ordered(d, f)
    _store_ordered(keys, lower + 3, d, e, upper)
    _store_ordered(keys, upper + 1, f, g, upper + 2)


@routine
def sort_columns(keys: Tile, blocks: int) -> None:
    """A sorting network, which has no branch on the data.

    It is Batcher's merge exchange (Knuth, volume 3, algorithm 5.2.2M), with merges of blocks for its exchanges.
    """
    for block in range(blocks):
        _sort_block(keys, block)
    top = 1
    while 2 * top < blocks:
        top *= 2
    run = top
    while run > 0:
        span, first, distance = top, 0, run
        while distance > 0:
            block = first
            while block < blocks - distance:
                _merge_blocks(keys, block, block + distance)
                # On to the next block that agrees with the first in this run's bit.
                block = ((block | run) + 1) & ~run | first
            span, first, distance = span >> 1, run, span - run
        run >>= 1
