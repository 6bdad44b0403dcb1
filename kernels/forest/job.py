"""The arrays of the forest kernel, and what their fields and bits mean."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Floats, Ints, Words

Int32s: TypeAlias = NDArray[np.int32]
Counts: TypeAlias = NDArray[np.uint16]
Items: TypeAlias = NDArray[np.uint32]
Keys: TypeAlias = NDArray[Any]
"""uint16 where the ranks fit, which sorts twice as fast, and otherwise uint32."""

WIDTH = 32
"""The nodes that are split together: a warp's lanes, or two to four vectors of a CPU."""

# An item is sample << 6 | weight << 1 | class, and a key is the same with the sample's rank in one gene.
# The weight counts its draws into the bag: more than 31 has odds under 10⁻³⁰.
SHIFT = 6
PAYLOAD = (1 << SHIFT) - 1

# A task grows some of one forest's trees. Tasks that agree in their first three fields have the same bags.
SPLIT, FOLD, FIRST_TREE, TREES, FIRST_GENE, GENES, OUTPUT = range(7)
TASK_FIELDS = 7

# A node that waits to be split: its runs of items and of tests, its weight and its cases' weight, the link that
# leads to it, and the next node of its size.
TREE, START, SIZE, TEST_START, TESTS, TOTAL, CASES, LINK, NEXT = range(9)
NODE_FIELDS = 9

# What each column of the tile holds: a node, the gene on trial, and the best cut so far.
NODE, GENE, SALT, CUT_GENE, CUT_LOW, CUT_HIGH, LEFT_SIZE, LEFT_TOTAL, LEFT_CASES, LEFT_TESTS = range(10)
COLUMN_FIELDS = 10
TOTALS, CASE_TOTALS, MERIT, BEST_MERIT = range(4)
MEASURES = 4

# Where a worker is: its task plus one, that of its bags plus one, their numbers of training and test samples, the
# nodes in use, the tile's rows and columns, and the genes tried on it.
TASK, BAGGED, TRAINING, TESTING, NODES, ROWS, COLUMNS, TRIED = range(8)
PLACE_FIELDS = 8


class ForestJob(NamedTuple):
    tickets: Ints
    launch_work: int
    width: int
    """``WIDTH``. As a constant, it would have its loops unrolled instead of vectorised."""
    filler: int
    """A key of no weight that sorts last."""
    keep_trees: bool
    tasks: Int32s
    genes: Int32s
    """Each subset's rows of ``ranks``, one subset after another."""
    # Per gene
    ranks: Keys
    """Each sample's rank among the gene's distinct values, shifted as in a key."""
    levels: Floats
    """The value of each rank."""
    # Per split of the samples into folds
    keys: Words
    folds: Int32s
    """Each sample's fold, and then -1 to the end of the row."""
    labels: NDArray[np.uint8]
    # Results
    votes: Ints
    """Outputs × samples, flat: the trees that vote for a case."""
    links: Int32s
    """Trees × links. A cut is numbered by the items to its left in the tree, and link 2 × cut + side holds the cut
    below it, or -1 - class for a leaf. Link 0 is the root's."""
    cut_genes: Int32s
    thresholds: Floats
    # Per worker
    places: Ints
    members: Items
    """The training samples as items of no weight, and then the test samples as sample << 1."""
    tree_keys: Words
    bags: Items
    bag_counts: Int32s
    """Trees × (items, the cases' weight)."""
    items: Items
    tests: Items
    """Each tree's test samples, as sample << 1 | the class of their node."""
    tallies: Int32s
    nodes: Int32s
    queues: Int32s
    """The first waiting node of each size, or -1."""
    columns: Int32s
    measures: Floats
    drawn: Int32s
    tiles: Keys
    sums: Counts
    """Two tiles: the weight of the rows above, and that of the cases among them."""
