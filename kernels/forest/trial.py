"""Tries one more random gene on every node of the tile, and keeps each node's best cut."""

import math

import numpy as np

from genesift.kernels.arrays import Ints
from genesift.kernels.draws import draw, scaled_below
from genesift.kernels.forest.job import (
    BEST_MERIT,
    BIN_SHIFT,
    BINS,
    COLUMNS,
    CUT_GENE,
    FIRST_GENE,
    GENE,
    GENES,
    HALF_BITS,
    LAST_BIN,
    LEFT_CASES,
    LEFT_TOTAL,
    LINK,
    LOW_HALF,
    MERIT,
    NODE,
    ROWS,
    SALT,
    SIZE,
    START,
    SUMS_CASES,
    SUMS_ROW,
    TREE,
    TRIED,
    WIDTH,
    ForestJob,
    Int32s,
    Items,
    Keys,
)
from genesift.kernels.forest.tile import LUCK, find_cuts, find_rows, sort_columns, sum_binned, sum_sorted
from genesift.kernels.lanes import inline, routine, strided, sync

BINS_PER_ITEM = 2
"""Adding items to their bins is faster than sorting them, unless the bins outnumber them more than this."""
COIN = 0xFFF
"""The number of the draw that gives a tied leaf its class. No node tries as many genes."""


@inline
def genes_to_try(genes: int) -> int:
    """R's mtry."""
    return int(math.sqrt(np.float64(genes)))


@inline
def node_draw(job: ForestJob, worker: int, node: Int32s, number: int) -> np.uint64:
    """A node is named by its link, which is negative for a root that is tried again. The bags count from 0."""
    return draw(job.tree_keys[worker, np.uint64(node[TREE])], ((np.int64(node[LINK]) + (1 << 20)) << 12) + number)


@inline
def _draw_genes(job: ForestJob, worker: int, task: Int32s, tried: int, count: int) -> None:
    """A step of Floyd's algorithm, which draws without replacement and needs no list of all the genes."""
    columns, drawn = job.columns[worker], job.drawn[worker]
    last = task[GENES] - genes_to_try(task[GENES]) + tried
    for k in strided(count):
        bits = node_draw(job, worker, job.nodes[worker, np.uint64(columns[NODE, k])], tried)
        choice = np.int64(scaled_below(bits, last + 1))
        for earlier in range(tried):
            choice = last if drawn[earlier, k] == choice else choice
        drawn[np.uint64(tried), k] = choice
        columns[GENE, k] = job.genes[np.uint64(task[FIRST_GENE] + choice)]
        columns[SALT, k], job.figures[worker, MERIT, k] = bits & np.uint64(LUCK), 0.0


@routine
def _fill_tile(tile: Keys, count: int, columns: Ints, nodes: Int32s, items: Items, keys: Keys, binned: bool) -> None:
    """Add each item's weight to the row of its bin and class, or else give it a row of its own for its key."""
    for k in strided(count):
        node, gene_keys = nodes[np.uint64(columns[NODE, k])], keys[np.uint64(columns[GENE, k])]
        start, column = np.uint64(node[START]), np.uint64(k)
        for row in range(node[SIZE]):
            item = items[start + np.uint64(row)]
            key, weight = gene_keys[item >> np.uint32(HALF_BITS)], np.uint16(item & LOW_HALF)
            if binned:
                tile[column + np.uint64(key)] += weight
            else:
                tile[column + np.uint64(row * WIDTH)] = key | weight


@inline
def _keep_better_cuts(job: ForestJob, worker: int, rows: int, binned: bool) -> None:
    columns, tile, sums = job.columns[worker], job.tiles[worker], job.sums[worker]
    merits, wanted, found = job.figures[worker, MERIT], job.counters[worker, 0], job.counters[worker, 1]
    for k in strided(job.width):
        wanted[k], found[k] = (np.float64(merits[k]).view(np.int64) ^ columns[SALT, k]) & LUCK, 1
    find_rows(sums, rows, job.width, wanted, found)
    for k in strided(job.places[worker, COLUMNS]):
        # The bits of positive numbers order as the numbers do.
        merit, row, column = np.float64(merits[k]).view(np.int64), np.int64(found[k]), np.int64(k)
        if merit > columns[BEST_MERIT, k]:
            columns[BEST_MERIT, k], columns[CUT_GENE, k], columns[LEFT_TOTAL, k] = merit, columns[GENE, k], wanted[k]
            columns[LEFT_CASES, k] = sums[np.uint64(row * SUMS_ROW + SUMS_CASES + column)]
            last_key = np.int64(tile[np.uint64((row - 1) * WIDTH + column)])
            columns[LAST_BIN, k] = row - 1 if binned else last_key >> BIN_SHIFT


@inline
def try_gene(job: ForestJob, worker: int, task: Int32s) -> None:
    place, columns, tile, sums = job.places[worker], job.columns[worker], job.tiles[worker], job.sums[worker]
    count, binned = place[COLUMNS], task[BINS] <= BINS_PER_ITEM * place[ROWS]
    rows: int = task[BINS] if binned else place[ROWS]
    _draw_genes(job, worker, task, place[TRIED], count)
    shortest: int = job.nodes[worker, columns[NODE, count - 1], SIZE]
    spare, blank = (tile, 0) if binned else (tile[shortest * WIDTH :], job.filler)
    for i in strided((2 * rows if binned else rows - shortest) * WIDTH):
        spare[i] = blank
    sync()
    _fill_tile(tile, count, columns, job.nodes[worker], job.items[worker], job.gene_keys, binned)
    sync()
    if binned:
        sum_binned(tile, rows, sums)
    else:
        sort_columns(tile, rows)
        sum_sorted(tile, rows, sums)
    find_cuts(sums, rows, job.width, job.figures[worker], columns[SALT])
    _keep_better_cuts(job, worker, rows, binned)
