"""From a tile of items to the sum on the left of each cut. Cut r lies just under bin r, or under sorted key r."""

import numpy as np

from genesift.kernels.forest.families import in_ring, in_tables, look_up, prepare_look_ups
from genesift.kernels.forest.job import (
    CHOSEN,
    CLASS_SHIFT,
    HALF_BITS,
    INDEX_SHIFT,
    LEFT_CASES,
    LEFT_WEIGHT,
    ON_TRIAL,
    PAYLOAD,
    ROWS_AHEAD,
    SIZE,
    TRIED,
    WEIGHT,
    Counts,
    ForestJob,
)
from genesift.kernels.forest.sorting import BLOCK, sort_columns
from genesift.kernels.lanes import inline, padded, routine
from genesift.kernels.rows import (
    Band,
    Row,
    Tile,
    add_to_rows,
    band_depth,
    bands,
    choose,
    convert,
    gather,
    last_row,
    load,
    load_band,
    row_numbers,
    running_sum,
    spread,
    store,
    tally,
)


@inline
def _weights(packed: Band) -> tuple[Band, Band]:
    """Each item's or key's weight, and that again if it is a case."""
    payload = convert(packed, np.uint16)
    return payload & WEIGHT, choose(payload & 1 << CLASS_SHIFT == 0, 0, payload & WEIGHT)


@inline
def _as_sums(items: Band, size: Row, row: int) -> Band:
    weight, cases = _weights(choose(size > row_numbers(row, np.uint16), items, 0))
    return convert(cases, np.uint32) << HALF_BITS | convert(weight, np.uint32)


@routine
def _tally(tile: Tile, rows: int, size: Row, table: Counts, starts: Row, sums: Tile, rings: tuple[Tile, Tile]) -> None:
    """A CPU adds one element at a time, from rows that it stored earlier. Inlined, this loop runs out of registers."""
    addresses, addends = rings
    for row in range(rows + ROWS_AHEAD):
        items = load(tile, row)
        store(addresses, in_ring(row), in_tables(starts, items))
        store(addends, in_ring(row), _as_sums(items, size, row))
        if row >= ROWS_AHEAD:
            tally(addends, in_ring(row - ROWS_AHEAD), sums, table, addresses)


@inline
def add_items(job: ForestJob, worker: int, rows: int, table: Counts, starts: Row, entries: int) -> None:
    """Sum the tile's items by their entries in a table of bins or ranks."""
    tile, sums, size = job.tile[worker], job.sums[worker], load(job.families[worker], SIZE)
    for row in range(padded(entries)):
        store(sums, row, spread(0, np.uint32))
    if band_depth() == 1:
        _tally(tile, rows, size, table, starts, sums, (job.addresses[worker], job.addends[worker]))
        return
    for row in bands(rows):
        items = load_band(tile, row)
        add_to_rows(sums, gather(table, in_tables(starts, items)), _as_sums(items, size, row))


@inline
def cut_bins(job: ForestJob, worker: int, first: int, count: int, total: Row) -> Row:
    """Write the cuts over so many bins, but for empty ones. ``total`` is the sum under them. Returns that over them."""
    sums = job.sums[worker, first:]
    left_weights, left_cases = job.cuts[worker, LEFT_WEIGHT], job.cuts[worker, LEFT_CASES]
    for row in bands(count):
        more = load_band(sums, row)
        left = total + running_sum(more)
        store(left_weights, row + 1, choose(more == 0, 0, left))
        store(left_cases, row + 1, left >> HALF_BITS)
        total = last_row(left)
    return total


@inline
def sort_items(job: ForestJob, worker: int, rows: int, starts: Row) -> None:
    """Look up the tile's ranks in these genes, and sort its keys."""
    tile, keys, size = job.tile[worker], job.sorted_keys[worker], load(job.families[worker], SIZE)
    addresses, ranks = job.addresses[worker], job.tile_ranks[worker, ON_TRIAL if job.states[worker, TRIED] else CHOSEN]
    prepare_look_ups(tile, starts, addresses)
    for row in bands(rows):
        rank = look_up(job.ranks, tile, row, starts, addresses)
        if band_depth() == 1:
            store(ranks, row, rank)
        key = convert(rank, keys.dtype) << INDEX_SHIFT | load_band(tile, row) & PAYLOAD
        store(keys, row, choose(size > row_numbers(row, np.uint16), key, job.filler))
    for row in range(rows, padded(rows) + 1):
        store(keys, row, spread(job.filler, keys.dtype))
    sort_columns(keys, (rows + BLOCK - 1) // BLOCK)


@inline
def cut_keys(job: ForestJob, worker: int, first: int, count: int, total: Row) -> Row:
    """As ``cut_bins``, for sorted keys. There is a cut over the last key of each rank."""
    keys = job.sorted_keys[worker, first:]
    left_weights, left_cases = job.cuts[worker, LEFT_WEIGHT], job.cuts[worker, LEFT_CASES]
    total_weight, total_cases = convert(total, np.uint16), convert(total >> HALF_BITS, np.uint16)
    for row in bands(count):
        key = load_band(keys, row)
        (weight, cases), tied = _weights(key), key ^ load_band(keys, row + 1) <= PAYLOAD
        weight, cases = total_weight + running_sum(weight), total_cases + running_sum(cases)
        store(left_weights, row + 1, choose(tied, 0, weight))
        store(left_cases, row + 1, cases)
        total_weight, total_cases = last_row(weight), last_row(cases)
    return convert(total_cases, np.uint32) << HALF_BITS | convert(total_weight, np.uint32)
