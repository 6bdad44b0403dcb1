"""Cross-validated random forests for a batch of gene subsets."""

import operator

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Floats, Ints, as_expression, as_labels, as_masks
from genesift.kernels.devices.base import Device, Progress
from genesift.kernels.devices.selection import select_device
from genesift.kernels.draws import task_key
from genesift.kernels.forest.grower import FOREST_CHECK, Grower, Problem, Subset


def forest_cv(
    X: ArrayLike,
    y: ArrayLike,
    masks: ArrayLike,
    *,
    folds: ArrayLike,
    trees: int = 500,
    seed: int = 0,
    device: str | Device = "auto",
    progress: Progress | None = None,
) -> Floats:
    """Subsets × samples: the share of case votes from the forest that was grown without that sample's fold.

    The forests are R randomForest's: a bootstrap of n, ⌊√p⌋ genes tried at a node, exact Gini splits at
    midpoints, random ties, growth to purity and hard votes. A subset's result does not depend on the others'.

    Args:
        X: Samples × genes, finite.
        y: 0 or 1 for each sample.
        masks: Boolean subsets × genes. With no gene that varies, each tree votes for the larger class of its bag.
        folds: Each sample's fold number. Repeats × samples gives subsets × repeats × samples.
        trees: In each forest.
        seed: Fixes every tree, on any device. All subsets get the same bootstrap samples.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        progress: Called now and then with the number of forests finished since the last call.
    """
    values = as_expression(X)
    labels = as_labels(y, len(values))
    chosen = as_masks(masks, "masks", values.shape[1], "genes")
    splits = _as_folds(folds, len(values))
    # One gene more than is needed keeps the device's arrays from being empty.
    used = np.union1d(np.flatnonzero(chosen.any(axis=0)), [0])
    keys = [task_key(operator.index(seed), repeat) for repeat in range(len(splits))]
    grower = Grower(
        [Problem(values[:, used], labels, splits, keys)], operator.index(trees), select_device(device, FOREST_CHECK)
    )
    votes = np.empty((len(chosen), *splits.shape))
    subsets = [Subset(0, np.flatnonzero(mask)) for mask in chosen[:, used]]
    for k, shares in enumerate(grower.cross_validate(subsets, progress)):
        votes[k] = shares
    return votes.reshape(len(chosen), *np.shape(folds))


def _as_folds(folds: ArrayLike, samples: int) -> Ints:
    """Repeats × samples, with each repeat's folds numbered from 0."""
    given = np.asarray(folds)
    if given.ndim not in (1, 2) or given.shape[-1] != samples or not given.size:
        raise ValueError(f"folds must hold a fold number for each of {samples} samples, but its shape is {given.shape}")
    if given.dtype.kind not in "biuf" or not (np.isfinite(given) & (given == np.round(given + 0))).all():
        raise ValueError("folds must hold whole numbers")
    numbered = np.array([np.unique(row, return_inverse=True)[1] for row in np.atleast_2d(given)], np.int64)
    if not numbered.any(axis=1).all():
        raise ValueError("folds must have at least two folds, so that each has others to train on")
    return numbered
