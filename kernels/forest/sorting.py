"""Sorts every column of a tile at once, by a network that has no branch on the data."""

from genesift.kernels.lanes import inline, routine
from genesift.kernels.rows import Row, Tile, greatest, least, load, store

BLOCK = 4
"""Rows are sorted in blocks, two of which fill a CPU's vector registers."""


@inline
def _ordered(first: Row, second: Row) -> tuple[Row, Row]:
    return least(first, second), greatest(first, second)


@inline
def _load_block(keys: Tile, block: int) -> tuple[Row, Row, Row, Row]:
    row = BLOCK * block
    return load(keys, row), load(keys, row + 1), load(keys, row + 2), load(keys, row + 3)


@inline
def _store_block(keys: Tile, block: int, a: Row, b: Row, c: Row, d: Row) -> None:
    store(keys, BLOCK * block, a)
    store(keys, BLOCK * block + 1, b)
    store(keys, BLOCK * block + 2, c)
    store(keys, BLOCK * block + 3, d)


@inline
def _merge_pairs(a: Row, b: Row, c: Row, d: Row) -> tuple[Row, Row, Row, Row]:
    """All four in order, given a ≤ b and c ≤ d."""
    (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
    b, c = _ordered(b, c)
    return a, b, c, d


@inline
def _merge_blocks(keys: Tile, lower: int, upper: int) -> None:
    """Batcher's odd-even merge of two sorted blocks. The lower gets the lesser half."""
    (a, b, c, d), (e, f, g, h) = _load_block(keys, lower), _load_block(keys, upper)
    (a, c, e, g), (b, d, f, h) = _merge_pairs(a, c, e, g), _merge_pairs(b, d, f, h)
    (b, c), (d, e), (f, g) = _ordered(b, c), _ordered(d, e), _ordered(f, g)
    _store_block(keys, lower, a, b, c, d)
    _store_block(keys, upper, e, f, g, h)


@routine
def sort_columns(keys: Tile, blocks: int) -> None:
    """Batcher's merge exchange (Knuth, volume 3, algorithm 5.2.2M), with merges of blocks for its exchanges."""
    for block in range(blocks):
        a, b, c, d = _load_block(keys, block)
        (a, b), (c, d) = _ordered(a, b), _ordered(c, d)
        a, b, c, d = _merge_pairs(a, b, c, d)
        _store_block(keys, block, a, b, c, d)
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
