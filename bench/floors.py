"""Counts the two main kernels' work, and gives the least time that it could take on one Zen 3 core.

The rates are that core's limits, so on another processor only the counts hold.
"""

import time
from collections import Counter
from functools import cache

import numba
import numpy as np

from bench.forest import TREES, cohorts
from bench.measure import Figure
from genesift import descend, forest_cv
from genesift.kernels import lanes
from genesift.kernels.devices.cpu import _TARGET, CpuDevice, _launcher
from genesift.kernels.devices.target import Target
from genesift.kernels.forest import job as fields
from genesift.kernels.forest import sorting
from genesift.kernels.pc1 import rounded, scatter, stepping, tracker
from genesift.kernels.rows import WIDTH
from tests import datasets

HERTZ = 3.2e9
# In one cycle
LOADS, SCATTERED_STORES, VECTOR_OPERATIONS, MULTIPLY_ADDS, CACHE_BYTES = 3, 1, 4, 8, 32
VECTOR_BYTES, DIVISION_CYCLES = 32, 3.5

_STEP_LOOPS = stepping.rotate, stepping._new_directions, stepping._clear_products, stepping._move, tracker.measure
_VECTOR_STEPS = {
    lanes.dot: lambda a, b, n: a[:n] @ b[:n],
    lanes.add_scaled: lambda target, weight, source, n: np.add(target[:n], weight * source[:n], target[:n]),
    lanes.set_scaled: lambda target, weight, source, n: np.multiply(weight, source[:n], target[:n]),
}


def _uncompiled(stand_ins):
    return Target(lambda function, inline: function, stand_ins)


@cache
def _compiled(routine):
    return numba.njit(_TARGET.entry(routine))


def _cpu_seconds(call):
    """The best of three, on one thread."""
    times = []
    for _ in range(3):
        start = time.process_time()
        call(CpuDevice(threads=1))
        times.append(time.process_time() - start)
    return min(times)


@cache
def _comparisons(rows):
    """In sorting one column: 19 for each block, and 25 for each merge."""
    merges, blocks = [], -(-rows // sorting.BLOCK)
    sort = _uncompiled({sorting._merge_blocks: lambda *_: merges.append(25)}).build(sorting.sort_columns)
    sort(np.zeros((blocks * sorting.BLOCK, WIDTH)), blocks)
    return 19 * blocks + sum(merges)


class _ForestCounter(CpuDevice):
    """Ends each launch after one gene of one tile, and looks at that tile."""

    launch_work = 1

    def run(self, body, job, workers, progress=None):
        self.counts, launch = Counter(), _launcher(body)
        state, families = job.states[0], job.families[0]
        while launch(0, job):
            nodes, rows, tried = state[[fields.COLUMNS, fields.ROWS, fields.TRIED]].tolist()
            items, bins = int(families[fields.SIZE].sum()), int(job.tasks[state[fields.TASK] - 1, fields.BINS])
            if tried == 1:
                self.counts.update(nodes=nodes, items=items, tests=int(families[fields.TESTS].sum()))
            if tried and bins <= job.bins_per_item * rows:
                self.counts.update(binned=items, cuts=(bins - 1) * nodes)
            elif tried:
                self.counts.update(sorted=items, cuts=items - nodes, comparisons=_comparisons(rows) * nodes)


def _forest_cycles(each):
    """Only what no tuning of this method could leave out: no bookkeeping, empty column or wait for the cache."""
    looked_up = each["sorted"] + each["binned"] + each["tests"]
    stored = each["binned"] + each["items"] + each["tests"]
    # A look-up loads its index and its value. A comparison is a minimum and a maximum of 16 bits.
    return (
        2 * looked_up / LOADS
        + stored / SCATTERED_STORES
        + 2 * 2 * each["comparisons"] / VECTOR_BYTES / VECTOR_OPERATIONS
        + each["cuts"] * DIVISION_CYCLES * 4 / VECTOR_BYTES
    )


def _forest_bytes(each):
    """A 4-byte index and value for each look-up or move, 8 for a test's value, and a sum out and in for a cut."""
    moved = each["sorted"] + 2 * each["binned"] + each["items"] + 2 * each["tests"]
    return 8 * (moved + each["cuts"]) + 4 * each["tests"]


def _forests(name, X, y, random):
    masks, folds = datasets.random_subsets(random, 12, X.shape[1], 6), datasets.dealt(y)
    X, masks = X[:, masks.any(axis=0)], masks[:, masks.any(axis=0)]
    counter, trees = _ForestCounter(threads=1), 5 * TREES * len(masks)

    def grow(device):
        forest_cv(X, y, masks, folds=folds, trees=TREES, device=device)

    grow(counter)
    each = Counter({kind: count / trees for kind, count in counter.counts.items()})
    for kind in ("nodes", "items", "tests", "sorted", "binned", "comparisons", "cuts"):
        yield Figure(f"{name}: {kind} in a tree", each[kind], "")
    yield Figure(f"{name}: loaded and stored", _forest_bytes(each) / 1000, "kB")
    yield Figure(f"{name}: floor for a tree", 1e6 * _forest_cycles(each) / HERTZ, "µs")
    yield Figure(f"{name}: measured", 1e6 * _cpu_seconds(grow) / trees, "µs")


class _DescentCounter(CpuDevice):
    """Runs gene-space descents as plain Python, with NumPy's products in place of the kernel's loops."""

    def __init__(self):
        super().__init__(threads=1)
        self.counts = Counter()

    def _count(self, kind, entries, vectors, item_bytes):
        """An AVX2 register holds twice as many float32 as float64."""
        cycles = vectors * entries * item_bytes / 8 / MULTIPLY_ADDS
        self.counts.update({kind: 1, "multiplied": vectors * entries, "read": entries * item_bytes, "cycles": cycles})

    def multiply(self, A, present, vectors, source, target, count):
        n, rows = A.width, A.slots[: A.size]
        matrix = A.matrix[np.ix_(A.columns[rows], A.columns)] if A.columns.size else A.matrix[rows, :n]
        vectors[target : target + count, :n] = vectors[source : source + count, rows] @ matrix * present[:n]
        self._count("float64 products", A.size**2, count, 8)

    def multiply_rounded(self, A, present, vectors, count):
        rows = A.slots[: A.size]
        A.scratch[:count, : A.width] = vectors[:count, rows] @ A.matrix[rows, : A.width]
        mirrored = count == 1 and A.width >= rounded.MIRRORED_WIDTH
        self._count("float32 products", A.size**2 // (1 + mirrored), count + mirrored, 4)

    def pass_over(self, vectors, gene, z, remove):
        rows = vectors[:, : gene.width]
        x = gene.x[: gene.width] * rows[tracker.PRESENT]
        products = rows @ x
        if remove:
            rows[tracker.AZ : tracker.AZ + 3] -= np.outer(z, x)
        self._count("passes over the vectors", 8 * int(rows[tracker.PRESENT].sum()), 1, 8)
        return tracker.Probe(tuple(products[:3]), tuple(products[3:6]), products[tracker.TARGET], x @ x)

    def run(self, body, job, workers, progress=None):
        stand_ins = {rounded.multiply_rounded: self.multiply_rounded, scatter.multiply: self.multiply}
        stand_ins |= {tracker._pass_over: self.pass_over, **_VECTOR_STEPS}
        entry = _uncompiled(stand_ins | {loop: _compiled(loop) for loop in _STEP_LOOPS}).entry(body)
        self.counts.clear()
        with np.errstate(all="ignore"):
            while entry(0, job):
                pass


def _descents(name, X, y, counted, branches):
    """Counting is slow, so it takes fewer branches than timing does."""
    counter = _DescentCounter()
    descend(X, y, branches=counted, device=counter)
    each = Counter({kind: count / counted for kind, count in counter.counts.items()})
    for kind in ("passes over the vectors", "float32 products", "float64 products"):
        yield Figure(f"{name}: {kind} in a descent", each[kind], "")
    yield Figure(f"{name}: multiply-adds", each["multiplied"] / 1e6, "M")
    yield Figure(f"{name}: read", each["read"] / 1e6, "MB")
    yield Figure(f"{name}: floor for a descent", 1e3 * max(each["cycles"], each["read"] / CACHE_BYTES) / HERTZ, "ms")
    taken = _cpu_seconds(lambda device: descend(X, y, branches=branches, device=device))
    yield Figure(f"{name}: measured", 1e3 * taken / branches, "ms")


def floors(setting):
    random, data = np.random.default_rng(setting.seed), datasets.data_folder()
    yield from _descents("365 × 436", *datasets.copd_like(setting.seed), 2, 200)
    yield from _descents("near tie", *(datasets.copd_mirna(data) if data else datasets.near_tie(setting.seed)), 2, 200)
    yield from _descents("noise", random.normal(size=(365, 436)), np.arange(365) % 2, 1, 4)
    for name, (X, y) in cohorts(setting.seed).items():
        yield from _forests(name, X, y, random)
