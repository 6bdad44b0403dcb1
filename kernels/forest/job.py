"""The arrays of the forest kernel, what their fields and bits mean, and how values are encoded into them."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, Floats, Ints, Words
from genesift.kernels.lanes import HarmlessRace
from genesift.kernels.rows import RUN

Int32s: TypeAlias = NDArray[np.int32]
Counts: TypeAlias = NDArray[np.uint16]
Unsigned: TypeAlias = NDArray[np.uint32]
Keys: TypeAlias = NDArray[Any]
"""uint16 where the bins fit, which sorts twice as fast, and otherwise uint32."""

# A gene's distinct values are ranked, and neighbouring ranks whose samples are all of one class share a bin.
# Gini gain is strictly convex along such a run, so the best cut is never inside a bin.
#   item = sample << 16 | class << 5 | weight. The weight counts its draws: more than 31 has odds under 10⁻³⁰
#   test = sample << 16 | the vote of its leaf, once it has reached one
#   code = bin << 16 | rank
#   key  = bin << 6 | class << 5 | weight
#   sum  = the cases' weight << 16 | the controls' weight
HALF_BITS, BIN_SHIFT, CLASS_SHIFT = 16, 6, 5
LOW_HALF, WEIGHT = (1 << HALF_BITS) - 1, (1 << CLASS_SHIFT) - 1

# A task grows some of one forest's trees. Tasks that agree in their first three fields have the same bags.
SPLIT, FOLD, FIRST_TREE, TREES, FIRST_GENE, GENES, BINS, OUTPUT = range(8)
TASK_FIELDS = 8

# A node that waits to be split: its runs within its tree's items and tests, its weight and its cases' weight, and
# which child it is. ROOT + k is a root whose genes are drawn for the kth time over.
TREE, START, SIZE, TEST_START, TESTS, TOTAL, CASES, SIDE = range(RUN)
LEFT, RIGHT, ROOT = range(3)
# Node 0 is empty, for the columns that have no other, and ends each queue. Node 1 takes what is not to be kept.
NO_NODE, SPARE_NODE, FIRST_NODE = range(3)

# The families' rows: the fields of the tile's nodes, and then of their left and their right children
PARENTS, LEFTS, RIGHTS = 0, RUN, 2 * RUN
# The columns' rows: the node's record and link, and the records and queues of its children
NODE, LINK, RIGHT_NODE, LEFT_QUEUE, RIGHT_QUEUE = range(5)
COLUMN_FIELDS = 5
# The rows of a trial: which of the subset's genes it drew, and the best cut up to then
DRAWN, CUT_GENE, CUT_BIN, CUT_SUM = range(4)
TRIAL_FIELDS = 4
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
    tasks: Int32s
    genes: Unsigned
    """Where each subset's genes start in the four tables below, one subset after another."""
    # Genes × samples
    values: Floats
    codes: Unsigned
    levels: Floats
    """The value of each rank."""
    first_ranks: Counts
    """The lowest rank in each bin."""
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
    below it, or a leaf as in ``Trees``. Link 0 is the root's."""
    cut_genes: Int32s
    thresholds: Floats
    # Per worker
    states: Ints
    members: Unsigned
    """The training samples, as items of no weight."""
    tree_keys: Words
    bag_counts: Int32s
    """Trees × (items, the cases' weight)."""
    items: Annotated[Unsigned, HarmlessRace("Rows beyond a column's last item go to the spare tree.")]
    """(As they are partitioned, as the bags have them) × trees × items, with a spare tree at the end of both."""
    tests: Annotated[Unsigned, HarmlessRace("Rows beyond a column's last test use the spare run.", with_reads=True)]
    """The run that all roots read, one for each tree within which each node has its own, and a spare."""
    tallies: Int32s
    nodes: Annotated[Counts, HarmlessRace("Children that are leaves all go to the spare node.")]
    queues: Unsigned
    """The first waiting node of each size."""
    next_nodes: Unsigned
    """The next in each node's queue."""
    # Per worker: tiles with a row for each field
    families: Counts
    columns: Unsigned
    best_cuts: Floats
    node_keys: Words
    trials: Unsigned
    """A tile of zeros, and then one for each gene that is tried."""
    # Per worker: tiles with a row for each item or test
    tile: Unsigned
    weights: Counts
    """The items' lower halves, and 0 beyond the last of a column."""
    addends: Unsigned
    """The same as sums."""
    ranks: Counts
    addresses: Unsigned
    sorted_keys: Keys
    # Per worker: tiles with a row for each cut
    sums: Unsigned
    """The sum on its left, or 0 if there is no cut."""
    gains: NDArray[np.float32]


class Coded(NamedTuple):
    """A row for each gene: the tables of ``ForestJob``, and the number of bins."""

    values: Floats
    codes: Unsigned
    levels: Floats
    first_ranks: Unsigned
    bins: Unsigned


def encode(X: Floats, y: Bools) -> Coded:
    """Held-out labels shape the bins too, but they only change the work: the trees come out the same."""
    values = np.ascontiguousarray(X.T)
    order, starts = np.argsort(values, axis=1), np.arange(0, values.size, len(y))[:, None]
    cases, by_value = y[order], order + starts
    rising = values.take(by_value)
    new_value = rising[:, 1:] > rising[:, :-1]
    ranks = _running_count(new_value)
    by_rank = ranks + starts

    # 1 for a value that only controls have, 2 for only cases, and 3 for both.
    classes = np.zeros(values.size, np.int8)
    for flag, members in ((1, ~cases), (2, cases)):
        classes[by_rank[members]] |= flag
    classes = classes[by_rank]
    new_bin = new_value & ((classes[:, 1:] | classes[:, :-1]) == 3)
    bins = _running_count(new_bin)

    def table(indices: Ints, entries: NDArray[Any]) -> NDArray[Any]:
        flat = np.zeros(values.size, entries.dtype)
        flat[indices] = entries
        return flat.reshape(values.shape)

    return Coded(
        values=values,
        codes=table(by_value, bins << HALF_BITS | ranks),
        levels=table(by_rank, rising),
        first_ranks=table((bins + starts)[:, 1:][new_bin], ranks[:, 1:][new_bin]),
        bins=bins[:, -1] + 1,
    )


def _running_count(steps: Bools) -> Unsigned:
    return np.cumulative_sum(steps, axis=1, dtype=np.uint32, include_initial=True)
