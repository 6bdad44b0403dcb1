"""The arrays of the forest kernel, and what their fields and bits mean."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Floats, Ints, Words
from genesift.kernels.rows import RUN

Int32s: TypeAlias = NDArray[np.int32]
Counts: TypeAlias = NDArray[np.uint16]
Unsigned: TypeAlias = NDArray[np.uint32]
Packed: TypeAlias = NDArray[Any]
"""Items, tests or keys: uint16 where the samples are few enough, and otherwise uint32."""

# A gene's distinct values are ranked, and neighbouring ranks whose samples are all of one class share a bin.
# Gini gain is strictly convex along such a run, so the best cut is never inside a bin.
#   item = sample << 6 | class << 5 | weight. The weight counts its draws: more than 31 has odds under 10⁻³⁰
#   test = sample << 6 | the vote of its leaf, once it has reached one
#   key  = rank << 6 | class << 5 | weight
#   sum  = the cases' weight << 16 | the whole weight
HALF_BITS, INDEX_SHIFT, CLASS_SHIFT = 16, 6, 5
LOW_HALF, PAYLOAD, WEIGHT = (1 << HALF_BITS) - 1, (1 << INDEX_SHIFT) - 1, (1 << CLASS_SHIFT) - 1
CUTS_AT_ONCE = 256
"""So many cuts are screened before the best is chosen, which keeps them in the cache. Bands of 8 take an eighth."""
ROWS_AHEAD = 3
"""A CPU stores a row's addresses this many rows before it uses them, in a ring of ``RUN`` rows."""
SHIFT_GROUPS = 16
"""Tree t takes shift t mod this, which is a power of two."""

# A task grows some of one forest's trees. Tasks that agree in their first three fields have the same bags.
SPLIT, FOLD, FIRST_TREE, TREES, FIRST_GENE, GENES, TRIALS, BINS, OUTPUT = range(9)
TASK_FIELDS = 9

# A node that waits to be split: its runs within its tree's items and tests, its weight and its cases' weight, and
# which child it is. ROOT + k is a root whose genes are drawn for the kth time over.
TREE, START, SIZE, TEST_START, TESTS, TOTAL, CASES, SIDE = range(RUN)
LEFT, RIGHT, ROOT = range(3)
# Node 0 is empty, for the columns that have no other.
NO_NODE, FIRST_NODE = range(2)

# The families' rows: the fields of the tile's nodes, and then of their left and their right children
PARENTS, LEFTS, RIGHTS = 0, RUN, 2 * RUN
# The columns' rows: the node's record and link, the queue that it joins next, and whether both children wait
NODE, LINK, QUEUE, BOTH_WAIT = range(4)
COLUMN_FIELDS = 4
# The rows of a trial: which of the subset's genes it drew, and the best cut up to then. Ranks under its pivot go left.
DRAWN, CUT_GENE, CUT_PIVOT, CUT_SUM = range(4)
TRIAL_FIELDS = 4
# The tiles of the cuts
LEFT_WEIGHT, LEFT_CASES = range(2)
# The rows of the best cuts
SCORE, THRESHOLD = range(2)
# The ranks of the tile's items: in the gene on trial, and in that of the best cut
ON_TRIAL, CHOSEN = range(2)

# A worker's state: its task plus one, that of its bags plus one, their numbers of training and test samples, the
# nodes in use, the tile's rows and columns, and the genes tried on it.
TASK, BAGGED, TRAINING, TESTING, NODES, ROWS, COLUMNS, TRIED = range(8)
STATE_FIELDS = 8


class ForestJob(NamedTuple):
    tickets: Ints
    launch_work: int
    filler: int
    """A key of no weight that sorts last."""
    bins_per_item: int
    """Adding items to their bins is faster than sorting them, unless the bins outnumber them more than this."""
    keep_trees: bool
    shifted: bool
    tasks: Int32s
    genes: Unsigned
    """Each subset's rows in the tables below, one subset after another."""
    shifts: Floats
    """Genes × ``SHIFT_GROUPS``: what is added to a threshold before it parts the tests, if ``shifted``."""
    # Genes × samples
    values: Floats
    ranks: Counts
    bins: Counts
    levels: Floats
    """The value of each rank."""
    first_ranks: Counts
    """The lowest rank in each bin."""
    # Per split of the samples into folds
    keys: Words
    bag_sizes: Int32s
    """The most draws in a bootstrap sample."""
    folds: Int32s
    """Each sample's fold, and then -1 to the end of the row."""
    labels: NDArray[np.uint8]
    places: Counts
    """Where each sample stands in the genes' tables and in the votes. Items and tests name it by that."""
    # Results
    votes: Ints
    """Outputs × samples: the trees that vote for a case."""
    links: Int32s
    """Trees × links. A cut is numbered by the items to its left in the tree, and link 2 × cut + side holds the cut
    below it, or a leaf as in ``Trees``. Link 0 is the root's."""
    cut_genes: Int32s
    thresholds: Floats
    # Per worker
    states: Ints
    members: Packed
    """The training samples, as items of no weight."""
    held_out: Packed
    """The tests, before any vote."""
    tree_keys: Words
    bag_counts: Counts
    """Trees × (items, the cases' weight)."""
    items: Packed
    """(As they are partitioned, as the bags have them) × trees × items, with a spare tree at the end of both."""
    tests: Packed
    """A run for each tree, within which each node has its own, and a spare."""
    tallies: Int32s
    nodes: Counts
    queued: Ints
    """The number of nodes of each size that wait."""
    queues: Unsigned
    """Sizes × ``WIDTH``: the kth node to wait goes on top of stack k mod ``WIDTH``, so that lanes never share one."""
    next_nodes: Unsigned
    """The next in each node's stack."""
    # Per worker: tiles with a row for each field
    families: Counts
    columns: Unsigned
    best_cuts: Floats
    node_keys: Words
    trials: Unsigned
    """A tile of zeros, and then one for each gene that is tried."""
    # Per worker: tiles with a row for each item or test
    tile: Packed
    tile_ranks: Counts
    sorted_keys: Packed
    sides: Counts
    """Where the items or tests go in a split."""
    sums: Unsigned
    """Those of each bin's items."""
    # Per worker: rings of the tile's next rows
    addresses: Unsigned
    addends: Unsigned
    """The items as sums."""
    # Per worker: tiles with a row for each cut that is being screened
    cuts: Counts
    """Row 0 is no cut, and neither is a row with no weight on its left."""
    gains: NDArray[np.float32]
