"""The tile's nodes and their children, with a row for each field. ``first`` is PARENTS, LEFTS or RIGHTS."""

import numpy as np

from genesift.kernels.draws import skipped
from genesift.kernels.forest.job import (
    CASES,
    INDEX_SHIFT,
    LEFT,
    LEFTS,
    NODE,
    RIGHTS,
    ROOT,
    ROWS_AHEAD,
    SCORE,
    SIDE,
    SIZE,
    START,
    TOTAL,
    TREE,
    ForestJob,
)
from genesift.kernels.lanes import inline
from genesift.kernels.rows import (
    RUN,
    Band,
    Row,
    Tile,
    band_depth,
    choose,
    convert,
    gather,
    gather_by,
    load,
    load_band,
    own_greatest,
    read_runs,
    spread,
    store,
)


@inline
def links(families: Tile) -> Row:
    """The link that leads to each node, which also names it: 2 × cut + side, or 0, −1, … for the tries of a root."""
    side, start = convert(load(families, SIDE), np.int32), convert(load(families, START), np.int32)
    cut = choose(side == LEFT, start + convert(load(families, SIZE), np.int32), start)
    return choose(side >= ROOT, ROOT - side, 2 * cut + side)


@inline
def run_starts(families: Tile, start: int, stride: int) -> Row:
    """Where each node's items or tests start, if each tree has ``stride`` of them."""
    return convert(load(families, TREE), np.uint32) * stride + convert(load(families, start), np.uint32)


@inline
def table_starts(job: ForestJob, genes: Row) -> Row:
    return genes * job.values.shape[1]


@inline
def in_tables(starts: Row, packed: Band) -> Band:
    return starts + convert(packed >> INDEX_SHIFT, np.uint32)


@inline
def in_ring(row: int) -> int:
    return row & RUN - 1


@inline
def prepare_look_ups(tile: Tile, starts: Row, addresses: Tile) -> None:
    """A CPU gathers half as fast again by addresses that it stored earlier. A card would only wait for them."""
    if band_depth() == 1:
        for row in range(ROWS_AHEAD):
            store(addresses, row, in_tables(starts, load(tile, row)))


@inline
def look_up(table: Tile, tile: Tile, row: int, starts: Row, addresses: Tile) -> Band:
    """The table's entries for the samples of the tile's band at this row. The rows must be taken in turn."""
    if band_depth() > 1:
        return gather(table, in_tables(starts, load_band(tile, row)))
    store(addresses, in_ring(row + ROWS_AHEAD), in_tables(starts, load(tile, row + ROWS_AHEAD)))
    return gather_by(table, addresses, in_ring(row))


@inline
def is_root(families: Tile) -> Row:
    return load(families, SIDE) >= ROOT


@inline
def is_mixed(families: Tile, first: int) -> Row:
    cases = load(families, first + CASES)
    return (cases > 0) & (cases < load(families, first + TOTAL))


@inline
def votes(families: Tile, first: int) -> Row:
    """1 for a leaf of cases, and otherwise 0."""
    return convert(load(families, first + CASES) == load(families, first + TOTAL), np.uint16)


@inline
def divide(families: Tile, field: int, left: Row) -> None:
    """Give the left child this much of a count, and the right child the rest."""
    store(families, LEFTS + field, left)
    store(families, RIGHTS + field, load(families, field) - left)


@inline
def divide_run(families: Tile, start: int, length: int, left: Row) -> None:
    divide(families, length, left)
    store(families, LEFTS + start, load(families, start))
    store(families, RIGHTS + start, load(families, start) + left)


@inline
def load_tile(job: ForestJob, worker: int) -> None:
    """Fill the tile with the nodes that were taken, and with their items."""
    families, items = job.families[worker], job.items[worker]
    read_runs(families, RUN, job.nodes[worker], RUN * load(job.columns[worker], NODE))
    # A tree's bag draws from 0, and each node has 2¹² draws of its own beyond those.
    first_draws = convert(links(families) + (1 << 20), np.uint64) << 12
    tree_keys = gather(job.tree_keys[worker], convert(load(families, TREE), np.uint32))
    store(job.node_keys[worker], 0, skipped(tree_keys, first_draws))
    store(job.best_cuts[worker], SCORE, spread(0, np.float64))

    starts = run_starts(families, START, items.shape[2])
    starts = choose(is_root(families), starts + items[0].size, starts)
    read_runs(job.tile[worker], own_greatest(load(families, SIZE)), items, starts)
