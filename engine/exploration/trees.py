"""Average-linkage clustering on Pearson distance, 1 − r."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from genesift.kernels.arrays import Floats

MAX_SAMPLES = 10_000
MAX_CLUSTERED_GENES = 6_000
"""A tenth of 60,000. Memory grows with the square of a tree's leaves."""


class Tree(NamedTuple):
    leaves: pd.DataFrame
    """In drawing order. ``branch`` is 1 or 2, for the two sides of the last merge."""
    merges: pd.DataFrame
    """After ``node``, SciPy's linkage matrix for the leaves in that order."""


def cluster(rows: Floats, names: pd.DataFrame) -> Tree:
    """``names`` describes the rows, and becomes the table of leaves."""
    count = len(rows)
    merges = linkage(_pearson_distances(rows), "average") if count > 1 else np.empty((0, 4))
    order = leaves_list(merges) if count > 1 else np.zeros(1, np.int64)
    nodes = np.arange(count, 2 * count - 1)
    left, right = np.concatenate([np.argsort(order), nodes])[merges[:, :2].astype(np.int64)].T
    sizes = np.concatenate([np.ones(count), merges[:, 3]]).astype(np.int64)
    first_branch = sizes[left[-1]] if count > 1 else 1
    leaves = names.iloc[order].reset_index(drop=True).assign(branch=1 + (np.arange(count) >= first_branch))
    return Tree(
        leaves.reset_index(names="node"),
        pd.DataFrame({"node": nodes, "left": left, "right": right, "distance": merges[:, 2], "size": sizes[count:]}),
    )


def _pearson_distances(rows: Floats) -> Floats:
    """One matrix product, where ``pdist`` would loop over pairs. A constant row correlates with nothing."""
    units = rows - rows.mean(axis=1, keepdims=True)
    units /= np.where(np.ptp(rows, axis=1) > 0, np.linalg.norm(units, axis=1), np.inf)[:, None]
    correlations = squareform(units @ units.T, checks=False)
    distances: Floats = np.clip(1 - correlations, 0, 2)
    return distances
