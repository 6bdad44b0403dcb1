"""Sorts every column of a tile at once.

Its work grows as n log² n, so nodes that are large beside the number of bins are not sorted.
"""

from typing import TypeAlias

from genesift.kernels.lanes import inline, routine
from genesift.kernels.rows import Strip, Tile, greatest, least, load_strip, store_strip, strips

Four: TypeAlias = tuple[Strip, Strip, Strip, Strip]
Eight: TypeAlias = tuple[Strip, Strip, Strip, Strip, Strip, Strip, Strip, Strip]

BLOCK = 8
"""Rows are sorted in blocks. A strip of two blocks fills a CPU's vector registers."""


@inline
def _ordered(first: Strip, second: Strip) -> tuple[Strip, Strip]:
    return least(first, second), greatest(first, second)


@inline
def _merged_twos(a: Strip, b: Strip, c: Strip, d: Strip) -> Four:
    """Of a ≤ b and c ≤ d."""
    (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
    b, c = _ordered(b, c)
    return a, b, c, d


@inline
def _merged_fours(first: Four, second: Four) -> Eight:
    """Batcher's odd-even merge: the even places are merged, then the odd ones, and then neighbours are ordered."""
    even = _merged_twos(first[0], first[2], second[0], second[2])
    odd = _merged_twos(first[1], first[3], second[1], second[3])
    (b, c), (d, e), (f, g) = _ordered(odd[0], even[1]), _ordered(odd[1], even[2]), _ordered(odd[2], even[3])
    return even[0], b, c, d, e, f, g, odd[3]


@inline
def _every_other(keys: Tile, row: int, column: int) -> Four:
    return (
        load_strip(keys, row, column),
        load_strip(keys, row + 2, column),
        load_strip(keys, row + 4, column),
        load_strip(keys, row + 6, column),
    )


@inline
def _sorted_four(four: Four) -> Four:
    (a, b), (c, d) = _ordered(four[0], four[1]), _ordered(four[2], four[3])
    return _merged_twos(a, b, c, d)


@inline
def _sort_block(keys: Tile, block: int) -> None:
    row = BLOCK * block
    for column in strips(keys):
        first, second = _every_other(keys, row, column), _every_other(keys, row + 1, column)
        merged = _merged_fours(_sorted_four(first), _sorted_four(second))
        for k in range(BLOCK):
            store_strip(keys, row + k, column, merged[k])


@inline
def _store_ordered(keys: Tile, row: int, other_row: int, column: int, first: Strip, second: Strip) -> None:
    store_strip(keys, row, column, least(first, second))
    store_strip(keys, other_row, column, greatest(first, second))


@inline
def _merge_blocks(keys: Tile, lower_block: int, upper_block: int) -> None:
    """As ``_merged_fours``, one size up. The early store frees a register."""
    lower, upper = BLOCK * lower_block, BLOCK * upper_block
    for column in strips(keys):
        even = _merged_fours(_every_other(keys, lower, column), _every_other(keys, upper, column))
        store_strip(keys, lower, column, even[0])
        odd = _merged_fours(_every_other(keys, lower + 1, column), _every_other(keys, upper + 1, column))
        store_strip(keys, upper + 7, column, odd[7])
        _store_ordered(keys, lower + 1, lower + 2, column, odd[0], even[1])
        _store_ordered(keys, lower + 3, lower + 4, column, odd[1], even[2])
        _store_ordered(keys, lower + 5, lower + 6, column, odd[2], even[3])
        _store_ordered(keys, lower + 7, upper, column, odd[3], even[4])
        _store_ordered(keys, upper + 1, upper + 2, column, odd[4], even[5])
        _store_ordered(keys, upper + 3, upper + 4, column, odd[5], even[6])
        _store_ordered(keys, upper + 5, upper + 6, column, odd[6], even[7])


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
