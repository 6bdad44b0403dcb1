"""From a tile of items to the sum on the left of each cut. Cut r lies just under bin r, or under sorted key r."""

import numpy as np

from genesift.kernels.forest.job import BIN_SHIFT, CLASS_SHIFT, HALF_BITS, ON_TRIAL, TRIED, WEIGHT, ForestJob
from genesift.kernels.forest.sorting import BLOCK, sort_columns
from genesift.kernels.lanes import inline
from genesift.kernels.rows import WIDTH, Row, add_tile, choose, column_numbers, convert, gather, load, spread, store


@inline
def locate(job: ForestJob, worker: int, genes: Row, rows: int) -> None:
    """Where the tile's samples are in the genes' tables. A CPU gathers twice as fast by addresses from memory."""
    tile, addresses = job.tile[worker], job.addresses[worker]
    for row in range(rows):
        store(addresses, row, genes + (load(tile, row) >> HALF_BITS))


@inline
def _look_up_bins(job: ForestJob, worker: int, row: int) -> Row:
    """The bins of a row that was located. Its ranks are set aside for the split."""
    code = gather(job.codes, load(job.addresses[worker], row))
    store(job.ranks[worker, ON_TRIAL], row, code)
    return code >> HALF_BITS


@inline
def _as_sum(key: Row) -> Row:
    return (key & WEIGHT) << (key >> CLASS_SHIFT & 1) * HALF_BITS


@inline
def sum_by_bins(job: ForestJob, worker: int, rows: int, bins: int) -> None:
    """Add each item to its bin, and then sum the bins in order. There is a cut under a bin that is not empty."""
    addends, addresses, sums = job.addends[worker], job.addresses[worker], job.sums[worker]
    if job.places[worker, TRIED] == 0:
        for row in range(rows):
            store(addends, row, _as_sum(convert(load(job.weights[worker], row), np.uint32)))
    for row in range(rows):
        store(addresses, row, WIDTH * _look_up_bins(job, worker, row) + column_numbers())
    left = spread(0, np.uint32)
    for cut in range(bins):
        store(sums, cut, left)
    add_tile(addends, rows, sums, addresses)
    for cut in range(bins):
        more = load(sums, cut)
        store(sums, cut, choose(more == 0, 0, left))
        left = left + more


@inline
def sum_by_sorting(job: ForestJob, worker: int, rows: int) -> None:
    """Sort the items' keys, and then sum them in order. There is a cut under a key that starts another bin."""
    keys, sums, blocks = job.sorted_keys[worker], job.sums[worker], (rows + BLOCK - 1) // BLOCK
    for row in range(rows):
        weight = convert(load(job.weights[worker], row), keys.dtype)
        key = convert(_look_up_bins(job, worker, row), keys.dtype) << BIN_SHIFT | weight
        store(keys, row, choose(weight == 0, job.filler, key))
    for row in range(rows, BLOCK * blocks):
        store(keys, row, spread(job.filler, keys.dtype))
    sort_columns(keys, blocks)
    left, last_bin = spread(0, np.uint32), spread(0, np.uint32)
    for cut in range(rows):
        key = convert(load(keys, cut), np.uint32)
        store(sums, cut, choose(key >> BIN_SHIFT == last_bin, 0, left))
        left, last_bin = left + _as_sum(key), key >> BIN_SHIFT
