"""The arrays of the forest kernel, and what their fields and bits mean."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Floats, Ints, Words

Int32s: TypeAlias = NDArray[np.int32]
Counts: TypeAlias = NDArray[np.uint16]
Items: TypeAlias = NDArray[np.uint32]
Keys: TypeAlias = NDArray[Any]
"""uint16 where the bins fit, which sorts twice as fast, and otherwise uint32."""

WIDTH = 32
"""The nodes that are split together: a warp's lanes, or two to four vectors of a CPU."""

# A gene's distinct values are ranked, and neighbouring ranks whose samples are all of one class share a bin.
# Gini gain is strictly convex along such a run, so the best cut is never inside a bin.
#   item = sample << 16 | weight, where the weight counts its draws into the bag: more than 31 has odds under 10⁻³⁰
#   code = bin << 16 | rank
#   key  = bin << 6 | class << 5 | weight. Without a weight, it is also where row 2 × bin + class of a tile starts.
HALF_BITS, BIN_SHIFT = 16, 6
LOW_HALF = (1 << HALF_BITS) - 1
CASE_BIT, WEIGHT = WIDTH, WIDTH - 1

# A task grows some of one forest's trees. Tasks that agree in their first three fields have the same bags.
SPLIT, FOLD, FIRST_TREE, TREES, FIRST_GENE, GENES, BINS, OUTPUT = range(8)
TASK_FIELDS = 8

# A node that waits to be split: its runs of items and of tests, its weight and its cases' weight, the link that
# leads to it, and the next node of its size.
TREE, START, SIZE, TEST_START, TESTS, TOTAL, CASES, LINK, NEXT = range(9)
NODE_FIELDS = 9

# What each column of the tile holds: a node, the gene on trial, and the best cut so far.
NODE, GENE, SALT, BEST_MERIT, CUT_GENE, LAST_BIN, LEFT_TOTAL, LEFT_CASES, LEFT_SIZE, LEFT_TESTS = range(10)
COLUMN_FIELDS = 10
TOTALS, CASE_TOTALS, MERIT = range(3)
FIGURE_FIELDS = 3

# Row r of the sums is about the cut above row r of the tile. For each column it has the weight on the left (0 where
# there is no cut), then the cases' weight there, and then the weight on the left even where there is no cut.
SUMS_CASES, SUMS_RUNNING, SUMS_ROW = WIDTH, 2 * WIDTH, 3 * WIDTH

# Where a worker is: its task plus one, that of its bags plus one, their numbers of training and test samples, the
# nodes in use, the tile's rows and columns, and the genes tried on it.
TASK, BAGGED, TRAINING, TESTING, NODES, ROWS, COLUMNS, TRIED = range(8)
PLACE_FIELDS = 8


class ForestJob(NamedTuple):
    tickets: Ints
    launch_work: int
    width: int
    """``WIDTH``, for the loops that LLVM would unroll, and not vectorise, if it knew their length."""
    filler: int
    """A key of no weight that sorts last."""
    keep_trees: bool
    tasks: Int32s
    genes: Int32s
    """Each subset's rows of ``codes``, one subset after another."""
    # Per gene
    codes: Items
    gene_keys: Keys
    """Each sample's key, without a weight."""
    levels: Floats
    """The value of each rank."""
    # Per split of the samples into folds
    keys: Words
    folds: Int32s
    """Each sample's fold, and then -1 to the end of the row."""
    labels: NDArray[np.uint8]
    # Results
    votes: Ints
    """Outputs × samples: the trees that vote for a case."""
    links: Int32s
    """Trees × links. A cut is numbered by the items to its left in the tree, and link 2 × cut + side holds the cut
    below it, or -1 - class for a leaf. Link 0 is the root's."""
    cut_genes: Int32s
    thresholds: Floats
    # Per worker
    places: Ints
    members: Items
    """The training samples as sample << 16 | class, and then the test samples."""
    tree_keys: Words
    bag_counts: Int32s
    """Trees × (items, the cases' weight)."""
    bags: Items
    items: Items
    tests: Counts
    """A run for each tree, within which each node has its own."""
    edges: NDArray[np.int8]
    """Beside ``tests``: +1 where a leaf that votes for a case begins, and -1 just after it."""
    tallies: Int32s
    nodes: Int32s
    queues: Int32s
    """The first waiting node of each size, or -1."""
    columns: Ints
    figures: Floats
    drawn: Int32s
    tiles: Keys
    sums: Counts
    counters: Counts
    """Two rows: the weight on the left of each column's best cut, and that cut's row."""
