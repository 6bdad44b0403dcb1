"""Partitions each node's run of items, and of tests: the left child's from its start, the right's from its end."""

import numpy as np

from genesift.kernels.forest.families import look_up, prepare_look_ups, run_starts, votes
from genesift.kernels.forest.job import (
    CHOSEN,
    LEFTS,
    RIGHTS,
    SIZE,
    START,
    TEST_START,
    TESTING,
    TESTS,
    ForestJob,
    Packed,
)
from genesift.kernels.lanes import inline, sync
from genesift.kernels.rows import (
    TO_BACK,
    TO_FRONT,
    Band,
    Row,
    bands,
    choose,
    column_greatest,
    convert,
    greatest,
    least,
    load,
    load_band,
    own_greatest,
    part_runs,
    read_runs,
    row_numbers,
    spread,
    store,
)

BEYOND = 0xFFFF
"""Above every rank."""


@inline
def midpoint(low: Row, high: Row) -> Row:
    """Between neighbouring floats it would round up to ``high``, which belongs on the right."""
    middle = 0.5 * low + 0.5 * high
    return choose(middle < high, middle, low)


@inline
def _sides(present: Band, left: Band) -> Band:
    return choose(present, choose(left, spread(TO_FRONT, np.uint16), TO_BACK), 0)


@inline
def _part(job: ForestJob, worker: int, size: Row, runs: Packed, starts: Row) -> Row:
    """Write the tile back by its sides. Returns the number on the left."""
    ends = starts + convert(size, np.uint32)
    middles = part_runs(job.tile[worker], own_greatest(size), runs, starts, ends, job.sides[worker])
    return convert(middles - starts, np.uint16)


@inline
def partition_items(job: ForestJob, worker: int, table_starts: Row, pivot: Row, kept: bool) -> tuple[Row, Row, Row]:
    """Ranks under the pivot go left. Returns their number, and the ranks on both sides of the cut.

    Less the pivot, a rank on the left wraps around, so the greatest and the least are those two.
    """
    families, tile, sides, items = job.families[worker], job.tile[worker], job.sides[worker], job.items[worker, 0]
    size, addresses, ranks = load(families, SIZE), job.addresses[worker], job.tile_ranks[worker, CHOSEN]
    prepare_look_ups(tile, table_starts, addresses)
    low = inverted_high = spread(0, np.uint16)
    for row in bands(own_greatest(size)):
        present = size > row_numbers(row, np.uint16)
        rank = load_band(ranks, row) if kept else look_up(job.ranks, tile, row, table_starts, addresses)
        rank = choose(present, rank, BEYOND)
        store(sides, row, _sides(present, rank < pivot))
        low = greatest(low, column_greatest(rank - pivot))
        inverted_high = greatest(inverted_high, column_greatest(~(rank - pivot)))
    lefts = _part(job, worker, size, items, run_starts(families, START, items.shape[1]))
    return lefts, low + pivot, ~inverted_high + pivot


@inline
def partition_tests(job: ForestJob, worker: int, table_starts: Row, threshold: Row) -> Row:
    """Each test also gets the vote of its side. Returns the number on the left."""
    families, tile, sides, tests = job.families[worker], job.tile[worker], job.sides[worker], job.tests[worker]
    size, starts = load(families, TESTS), run_starts(families, TEST_START, int(job.states[worker, TESTING]))
    read_runs(tile, own_greatest(size), tests, starts)
    # A short run is read on into others, which their lanes are about to write.
    sync()
    addresses = job.addresses[worker]
    prepare_look_ups(tile, table_starts, addresses)
    for row in bands(own_greatest(size)):
        left = look_up(job.values, tile, row, table_starts, addresses) <= threshold
        store(sides, row, _sides(size > row_numbers(row, np.uint16), left))
    # In a loop of its own, a CPU need not convert one comparison to three widths.
    to_cases, one = TO_FRONT * votes(families, LEFTS) | TO_BACK * votes(families, RIGHTS), spread(1, np.uint16)
    for row in bands(own_greatest(size)):
        store(tile, row, load_band(tile, row) | convert(least(load_band(sides, row) & to_cases, one), tile.dtype))
    return _part(job, worker, size, tests, starts)
