"""Lays training sets out on a device once, and grows forests on subsets of their genes."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.devices.base import CardSpeed, Check, Device, Layout, Progress, Work, check_problem
from genesift.kernels.forest import job as fields
from genesift.kernels.forest.encoding import encode
from genesift.kernels.forest.growth import run_forests
from genesift.kernels.forest.job import INDEX_SHIFT, SHIFT_GROUPS, WEIGHT, ForestJob, Int32s
from genesift.kernels.forest.trees import Trees, joined
from genesift.kernels.forest.trial import genes_to_try
from genesift.kernels.lanes import padded
from genesift.kernels.rows import RUN, WIDTH

MAX_SAMPLES = 65_000
"""Samples, ranks and weights are counted in 16 bits."""
MAX_TREES = 100_000
MAX_VALUES = 1 << 32
"""Indices into the genes' tables are counted in 32 bits."""
ITEMS_IN_FLIGHT = 330_000
"""A task's trees times their samples: enough to fill tiles with nodes of one size, and few enough for the cache."""
_BYTES_PER_VOTE, _BYTES_PER_FOREST, _BYTES_PER_LISTED_GENE, _BYTES_PER_KEPT_ITEM = 16, 1000, 24, 40
_BINS_PER_ITEM = {np.uint16: 1, np.uint32: 2}
_PAGE_BYTES = 4096
ON_A_CARD = CardSpeed(cores=150, slowdown=10)
"""For a task of ``WIDTH`` trees."""


class Problem(NamedTuple):
    """One training set, and its splits into folds."""

    X: Floats
    y: Bools
    folds: Ints
    """Repeats × samples, from 0."""
    keys: Sequence[int]
    """One for each repeat. Tree t of fold f draws with ``draw(draw(key, f), t)``, whatever its genes."""
    tested_folds: int | None = None
    """If given, only this many folds are held out in turn. The later ones are always trained on."""
    shifts: Floats | None = None
    """Up to ``SHIFT_GROUPS`` × genes. Trees take the rows in turn, and add theirs to their thresholds as they vote."""
    bag_size: int = MAX_SAMPLES
    """A tree draws this many samples with replacement, or as many as it is trained on if those are fewer."""

    @property
    def held_out(self) -> Ints:
        """The repeat and the fold of each forest."""
        present = np.zeros((len(self.folds), self.folds.max() + 1), np.bool_)
        np.put_along_axis(present, self.folds, True, axis=1)
        return np.argwhere(present[:, : self.tested_folds])

    @property
    def forests(self) -> int:
        """How many it takes to cross-validate one subset."""
        return len(self.held_out)


class Subset(NamedTuple):
    problem: int
    genes: Ints
    """Columns of that problem's X, in rising order."""


def _stacked(blocks: Sequence[NDArray[Any]], width: int, dtype: Any, spare: int = 0) -> NDArray[Any]:
    stacked, first = np.full((sum(map(len, blocks)), width), spare, dtype), 0
    for block in blocks:
        stacked[first : first + len(block), : block.shape[1]] = block
        first += len(block)
    return stacked


def _shifts(problem: Problem) -> Floats:
    """Genes × ``SHIFT_GROUPS``."""
    given = np.zeros((1, problem.X.shape[1])) if problem.shifts is None else problem.shifts
    return given[np.arange(SHIFT_GROUPS) % len(given)].T


class Grower:
    """Every forest that is asked for in one call shares its launches, whichever problem it belongs to."""

    def __init__(self, problems: Sequence[Problem], trees: int, device: Device) -> None:
        self._samples = max(len(problem.y) for problem in problems)
        if self._samples > MAX_SAMPLES or not 1 <= trees <= MAX_TREES:
            raise ValueError(f"forests take at most {MAX_SAMPLES:,} samples, and 1 to {MAX_TREES:,} trees")
        self._problems, self._trees = problems, trees
        self._asked = self._device = device
        self._first_gene = np.cumsum([0, *(problem.X.shape[1] for problem in problems)])
        self._first_split = np.cumsum([0, *(len(problem.folds) for problem in problems)])
        self._held_out = [problem.held_out for problem in problems]
        if self._first_gene[-1] * self._samples > MAX_VALUES:
            raise ValueError(f"forests take at most {MAX_VALUES:,} values at once, counted as genes × samples")
        # With a fold's samples side by side, their values fill a few cache lines and not a part of every line.
        orders = [np.argsort(problem.folds[0], kind="stable") for problem in problems]
        self._places = [np.argsort(order) for order in orders]
        tables = encode([(problem.X, problem.y) for problem in problems], orders, device)
        self._bins = tables.bins.max(axis=1).astype(np.int64) + 1
        self._packed = np.uint16 if self._samples <= 1 << 16 - INDEX_SHIFT else np.uint32
        self._shifted = any(problem.shifts is not None for problem in problems)
        shapes = [problem.folds.shape for problem in problems]
        labels = list(map(np.broadcast_to, [problem.y for problem in problems], shapes))
        places = list(map(np.broadcast_to, self._places, shapes))
        inputs = tables._asdict() | {
            "shifts": np.concatenate([_shifts(problem) for problem in problems]),
            "keys": np.array([key for problem in problems for key in problem.keys], np.uint64),
            "bag_sizes": np.array([problem.bag_size for problem in problems for _ in problem.keys], np.int32),
            "folds": _stacked([problem.folds for problem in problems], self._samples, np.int32, -1),
            "labels": _stacked(labels, self._samples, np.uint8),
            "places": _stacked(places, self._samples, np.uint16),
        }
        self._inputs = cache(lambda device: {name: device.put(table) for name, table in inputs.items()})

    def cross_validate(self, subsets: Sequence[Subset], progress: Progress | None = None) -> Iterator[Floats]:
        """For each subset, repeats × samples: the share of case votes from the forest that left the sample out."""
        repeats, forests = int(np.diff(self._first_split).max()), max(map(len, self._held_out))
        each = _BYTES_PER_VOTE * self._samples * repeats + _BYTES_PER_FOREST * forests
        # No budget exceeds 4 GiB, so a batch's list of genes stays far within a task's 32-bit fields.
        ends = np.cumsum([0, *(each + _BYTES_PER_LISTED_GENE * len(subset.genes) for subset in subsets)])
        budget, first = self._device.memory_budget(), 0
        while first < len(subsets):
            end = max(first + 1, int(np.searchsorted(ends, ends[first] + budget, "right")) - 1)
            yield from self._cross_validate(subsets[first:end], progress)
            first = end

    def _cross_validate(self, subsets: Sequence[Subset], progress: Progress | None) -> Iterator[Floats]:
        owners, sizes = np.array([(subset.problem, len(subset.genes)) for subset in subsets]).T
        outputs = np.concatenate([[0], np.cumsum(np.diff(self._first_split)[owners])])
        starts, forests = np.cumsum(sizes) - sizes, []
        genes = np.concatenate([self._first_gene[subset.problem] + subset.genes for subset in subsets])
        bins = np.zeros(len(subsets), np.int64)
        np.maximum.at(bins, np.repeat(np.arange(len(subsets)), sizes), self._bins[genes])
        for problem in np.unique(owners):
            own, (repeat, fold) = np.flatnonzero(owners == problem), self._held_out[problem].T[:, :, None]
            rows = np.zeros((len(fold), len(own), fields.TASK_FIELDS), np.int32)
            rows[..., fields.SPLIT], rows[..., fields.FOLD] = self._first_split[problem] + repeat, fold
            rows[..., fields.FIRST_GENE], rows[..., fields.GENES] = starts[own], sizes[own]
            rows[..., fields.BINS], rows[..., fields.OUTPUT] = bins[own], outputs[own] + repeat
            forests.append(rows.reshape(-1, fields.TASK_FIELDS))
        tasks = self._tasks(np.concatenate(forests), range(self._trees))
        job = self._run(tasks, genes, int(outputs[-1]), 0, _in_forests(progress, len(tasks) // sum(map(len, forests))))
        votes = self._device.get(job.votes)
        for k, problem in enumerate(owners):
            yield votes[outputs[k] : outputs[k + 1], self._places[problem]] / self._trees

    def fit(self) -> Trees:
        """The first problem's forest on all its genes and samples."""
        genes = np.arange(self._first_gene[1])
        forest = np.zeros((1, fields.TASK_FIELDS), np.int32)
        forest[0, [fields.FOLD, fields.GENES, fields.BINS]] = (
            self._problems[0].folds.max() + 1,
            len(genes),
            self._bins[genes].max(),
        )
        step, parts = max(1, self._device.memory_budget() // (_BYTES_PER_KEPT_ITEM * self._samples)), []
        for first in range(0, self._trees, step):
            trees = range(first, min(first + step, self._trees))
            tasks = self._tasks(forest, trees)
            tasks[:, fields.OUTPUT] = tasks[:, fields.FIRST_TREE] - first
            job = self._run(tasks, genes, len(trees), len(trees), None)
            parts.append(_compacted(*map(self._device.get, (job.links, job.cut_genes, job.thresholds))))
        return joined(parts)

    def _tasks(self, forests: Int32s, trees: range) -> Int32s:
        """Choose a device, cut forests into tasks for all its workers, and put those with the same bags together."""
        each = 8e-9 * WIDTH * self._samples * genes_to_try(int(forests[:, fields.GENES].max()))
        self._device = self._asked.for_batch(Work(FOREST_CHECK, ON_A_CARD, len(forests) * len(trees) // WIDTH, each))
        wanted = self._device.workers(len(forests) * len(trees), 1)
        most = min(ITEMS_IN_FLIGHT // self._samples, len(forests) * len(trees) // wanted)
        blocks = -(-len(trees) // max(most // WIDTH, 1) // WIDTH)
        edges = np.minimum(-(-len(trees) // blocks // WIDTH) * WIDTH * np.arange(blocks + 1), len(trees))
        edges = np.unique(edges) + trees.start
        tasks = np.repeat(forests[None], len(edges) - 1, axis=0)
        tasks[..., fields.TRIALS] = [genes_to_try(genes) for genes in forests[:, fields.GENES].tolist()]
        tasks[..., fields.FIRST_TREE], tasks[..., fields.TREES] = edges[:-1, None], np.diff(edges)[:, None]
        return tasks.reshape(-1, fields.TASK_FIELDS)

    def _layout(self, tasks: Int32s) -> Layout:
        # Each run is read as far as the longest in its tile goes, so the items and the tests have a spare tree.
        n, trees = padded(self._samples) + WIDTH, -(-int(tasks[:, fields.TREES].max()) // WIDTH) * WIDTH
        tested = max(int(np.bincount(row).max()) for problem in self._problems for row in problem.folds)
        nodes, tried = (
            fields.FIRST_NODE + trees * (self._samples // 2 + 1),
            int(tasks[:, fields.TRIALS].max()),
        )
        return {
            "states": ((fields.STATE_FIELDS,), np.int64),
            "members": ((n,), self._packed),
            "held_out": ((n,), self._packed),
            "tree_keys": ((trees,), np.uint64),
            "bag_counts": ((trees, 2), np.uint16),
            "items": ((2, trees + 1, n), self._packed),
            "tests": (((trees + 1) * padded(tested) + WIDTH,), self._packed),
            "tallies": ((n,), np.int32),
            "nodes": ((nodes, RUN), np.uint16),
            "queued": ((n,), np.int64),
            "queues": ((n, WIDTH), np.uint32),
            "next_nodes": ((nodes,), np.uint32),
            "families": ((3 * RUN, WIDTH), np.uint16),
            "columns": ((fields.COLUMN_FIELDS, WIDTH), np.uint32),
            "best_cuts": ((2, WIDTH), np.float64),
            "node_keys": ((1, WIDTH), np.uint64),
            "trials": ((tried + 1, fields.TRIAL_FIELDS, WIDTH), np.uint32),
            "tile": ((n, WIDTH), self._packed),
            "addresses": ((RUN, WIDTH), np.uint32),
            "addends": ((RUN, WIDTH), np.uint32),
            "tile_ranks": ((2, n, WIDTH), np.uint16),
            "sorted_keys": ((n, WIDTH), self._packed),
            "sides": ((n, WIDTH), np.uint16),
            "sums": ((n, WIDTH), np.uint32),
            "cuts": ((2, fields.CUTS_AT_ONCE + 1, WIDTH), np.uint16),
            "gains": ((fields.CUTS_AT_ONCE + 1, WIDTH), np.float32),
        }

    def _run(self, tasks: Int32s, genes: Ints, outputs: int, kept: int, progress: Progress | None) -> ForestJob:
        device, n = self._device, self._samples
        workers, scratch = device.scratch(len(tasks), _set_apart(self._layout(tasks)))

        def per_cut(each: int, dtype: Any) -> DeviceArray:
            return device.zeros((max(kept, 1), each * n), dtype)

        job = ForestJob(
            tickets=device.zeros((2,), np.int64),
            launch_work=device.launch_work,
            filler=int(np.iinfo(self._packed).max) & ~WEIGHT,
            bins_per_item=_BINS_PER_ITEM[self._packed],
            keep_trees=kept > 0,
            shifted=self._shifted,
            tasks=device.put(tasks),
            genes=device.put(np.append(genes, 0).astype(np.uint32)),
            votes=device.zeros((outputs, n), np.int64),
            links=per_cut(2, np.int32),
            cut_genes=per_cut(1, np.int32),
            thresholds=per_cut(1, np.float64),
            **self._inputs(device),
            **scratch,
        )
        device.run(run_forests, job, workers, progress)
        return job


def _set_apart(layout: Layout) -> Layout:
    """Up to a page of spare rows after each array, lest a core's prefetcher pull lines from under the next worker."""
    spare = {
        name: _PAGE_BYTES // (math.prod(shape[1:]) * np.dtype(kind).itemsize) for name, (shape, kind) in layout.items()
    }
    return {name: ((shape[0] + spare[name], *shape[1:]), kind) for name, (shape, kind) in layout.items()}


def _in_forests(progress: Progress | None, tasks_each: int) -> Progress | None:
    """Turns a count of finished tasks into one of forests."""
    tasks = 0

    def report(more: int) -> None:
        nonlocal tasks
        tasks += more
        if progress:
            progress(tasks // tasks_each - (tasks - more) // tasks_each)

    return progress and report


def _compacted(links: Int32s, genes: Int32s, thresholds: Floats) -> Trees:
    """Number the cuts that were made, tree by tree and from left to right."""
    pairs = links.reshape(len(links), -1, 2)
    made = pairs[:, :, 1] != 0
    numbers, (trees, _) = np.cumsum(made).reshape(made.shape) - 1, np.nonzero(made)

    def renumbered(tree: Ints, link: Int32s) -> Ints:
        return np.where(link > 0, numbers[tree, np.maximum(link, 0)], link)

    roots = renumbered(np.arange(len(links)), links[:, 0])
    return Trees(roots, genes[made].astype(np.int64), thresholds[made], renumbered(trees[:, None], pairs[made]))


def _check_results(device: Device) -> list[Floats]:
    """Votes with one to five genes, and the trees of a final forest."""
    X, y = check_problem(90, 5)
    grower = Grower([Problem(X.round(1), y, np.arange(90)[None] % 3, [0])], 40, device)
    votes = grower.cross_validate([Subset(0, np.arange(size)) for size in range(1, 6)])
    return [*votes, *(part.astype(np.float64) for part in grower.fit())]


FOREST_CHECK = Check("forests", _check_results, 0.0)
