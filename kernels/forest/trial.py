"""Tries one more random gene on every node of the tile, and keeps each node's best cut."""

import math

import numpy as np

from genesift.kernels.draws import draw, scaled_below
from genesift.kernels.forest.families import table_starts
from genesift.kernels.forest.gains import find_better_cuts
from genesift.kernels.forest.job import (
    BINS,
    CHOSEN,
    CUT_GENE,
    CUT_PIVOT,
    CUT_SUM,
    CUTS_AT_ONCE,
    DRAWN,
    FIRST_GENE,
    GENES,
    INDEX_SHIFT,
    ON_TRIAL,
    ROWS,
    TRIALS,
    TRIED,
    ForestJob,
    Int32s,
)
from genesift.kernels.forest.sums import add_items, cut_bins, cut_keys, sort_items
from genesift.kernels.lanes import inline
from genesift.kernels.rows import WIDTH, Row, band_depth, choose, column_numbers, convert, gather, load, spread, store

COIN = 0xFFF
"""The number of the draw that gives a tied leaf its class. No node tries as many genes."""


def genes_to_try(genes: int) -> int:
    """R's mtry."""
    return math.isqrt(genes)


@inline
def _draw_genes(job: ForestJob, worker: int, task: Int32s, tried: int) -> tuple[Row, Row]:
    """Each node's gene and salt. A step of Floyd's algorithm draws without replacement, and needs no list."""
    trials, last = job.trials[worker], int(task[GENES]) - int(task[TRIALS]) + tried
    bits = draw(load(job.node_keys[worker], 0), tried)
    choice = convert(scaled_below(bits, last + 1), np.uint32)
    for earlier in range(tried):
        choice = choose(load(trials[earlier + 1], DRAWN) == choice, last, choice)
    store(trials[tried + 1], DRAWN, choice)
    return gather(job.genes, choice + int(task[FIRST_GENE])), convert(bits, np.uint16)


@inline
def _is_binned(job: ForestJob, worker: int, task: Int32s) -> bool:
    return int(task[BINS]) <= job.bins_per_item * int(job.states[worker, ROWS])


@inline
def keeps_ranks(job: ForestJob, worker: int, task: Int32s) -> bool:
    """Whether the ranks that were sorted are kept for the split. A card has less cache, and looks them up again."""
    return band_depth() == 1 and not _is_binned(job, worker, task)


@inline
def _better_cuts(job: ForestJob, worker: int, binned: bool, cuts: int, salt: Row) -> tuple[Row, Row]:
    """Each column's best cut and its sum, if it beats those of the genes tried before, and otherwise cut 0."""
    best_cut = best_left = total = spread(0, np.uint32)
    step = CUTS_AT_ONCE // band_depth()
    for first in range(0, cuts, step):
        count = min(step, cuts - first)
        total = cut_bins(job, worker, first, count, total) if binned else cut_keys(job, worker, first, count, total)
        row, left = find_better_cuts(job, worker, count, salt)
        best_cut, best_left = choose(row == 0, best_cut, first + row), choose(row == 0, best_left, left)
    return best_cut, best_left


@inline
def try_gene(job: ForestJob, worker: int, task: Int32s) -> None:
    state = job.states[worker]
    rows, tried, bins = int(state[ROWS]), int(state[TRIED]), int(task[BINS])
    genes, salt = _draw_genes(job, worker, task, tried)
    starts, binned = table_starts(job, genes), _is_binned(job, worker, task)
    if binned:
        add_items(job, worker, rows, job.bins, starts, bins)
    else:
        sort_items(job, worker, rows, starts)
    cut, left = _better_cuts(job, worker, binned, (bins if binned else rows) - 1, salt)
    if binned:
        pivot = convert(gather(job.first_ranks, starts + cut), np.uint32)
    else:
        pivot = convert(gather(job.sorted_keys[worker], WIDTH * cut + column_numbers()) >> INDEX_SHIFT, np.uint32)

    better, before, after = cut > 0, job.trials[worker, tried], job.trials[worker, tried + 1]
    store(after, CUT_GENE, choose(better, genes, load(before, CUT_GENE)))
    store(after, CUT_PIVOT, choose(better, pivot, load(before, CUT_PIVOT)))
    store(after, CUT_SUM, choose(better, left, load(before, CUT_SUM)))
    if tried and keeps_ranks(job, worker, task):
        on_trial, chosen = job.tile_ranks[worker, ON_TRIAL], job.tile_ranks[worker, CHOSEN]
        for row in range(rows):
            store(chosen, row, choose(better, load(on_trial, row), load(chosen, row)))
