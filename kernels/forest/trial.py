"""Tries one more random gene on every node of the tile, and keeps each node's best cut."""

import math

import numpy as np

from genesift.kernels.draws import draw, scaled_below
from genesift.kernels.forest.job import (
    BEST_MERIT,
    CASE_TOTALS,
    COLUMNS,
    CUT_GENE,
    CUT_HIGH,
    CUT_LOW,
    FIRST_GENE,
    GENE,
    GENES,
    LEFT_CASES,
    LEFT_SIZE,
    LEFT_TOTAL,
    LINK,
    MERIT,
    NODE,
    PAYLOAD,
    ROWS,
    SALT,
    SHIFT,
    SIZE,
    START,
    TOTALS,
    TREE,
    TRIED,
    ForestJob,
    Int32s,
    Items,
    Keys,
)
from genesift.kernels.forest.tile import LUCK, find_cuts, sort_columns
from genesift.kernels.lanes import inline, routine, strided, sync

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
        columns[SALT, k] = bits & np.uint64(LUCK)
        job.measures[worker, MERIT, k] = 0.0


@routine
def _fill_tile(tile: Keys, width: int, count: int, columns: Int32s, nodes: Int32s, items: Items, ranks: Keys) -> None:
    for k in strided(count):
        node, gene_ranks = nodes[np.uint64(columns[NODE, k])], ranks[np.uint64(columns[GENE, k])]
        own, column = items[np.uint64(node[START]) :], tile[k:]
        for row in range(node[SIZE]):
            column[np.uint64(row * width)] = gene_ranks[own[row] >> np.uint32(SHIFT)] | (own[row] & PAYLOAD)


@inline
def _keep_better_cuts(job: ForestJob, worker: int, count: int) -> None:
    columns, measures, tile, sums = job.columns[worker], job.measures[worker], job.tiles[worker], job.sums[worker]
    for k in strided(count):
        if measures[MERIT, k] > measures[BEST_MERIT, k]:
            row = (np.float64(measures[MERIT, k]).view(np.int64) & LUCK) ^ columns[SALT, k]
            low = np.uint64(row * job.width + np.int64(k))
            high = low + np.uint64(job.width)
            measures[BEST_MERIT, k] = measures[MERIT, k]
            columns[CUT_GENE, k], columns[CUT_LOW, k], columns[CUT_HIGH, k] = columns[GENE, k], tile[low], tile[high]
            columns[LEFT_SIZE, k], columns[LEFT_TOTAL, k], columns[LEFT_CASES, k] = row + 1, sums[0, high], sums[1, high]


@inline
def try_gene(job: ForestJob, worker: int, task: Int32s) -> None:
    place, columns, measures, tile = job.places[worker], job.columns[worker], job.measures[worker], job.tiles[worker]
    rows, count = place[ROWS], place[COLUMNS]
    _draw_genes(job, worker, task, place[TRIED], count)
    shortest = np.int64(job.nodes[worker, columns[NODE, count - 1], SIZE]) if count == job.width else 0
    spare = tile[shortest * job.width :]
    for i in strided((rows - shortest) * job.width):
        spare[i] = job.filler
    sync()
    _fill_tile(tile, job.width, count, columns, job.nodes[worker], job.items[worker], job.ranks)
    sync()
    sort_columns(tile, rows, job.width)
    totals, cases = measures[TOTALS], measures[CASE_TOTALS]
    find_cuts(tile, rows, job.width, job.sums[worker], totals, cases, columns[SALT], measures[MERIT])
    _keep_better_cuts(job, worker, count)
