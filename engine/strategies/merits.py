"""How each column of scaled values goes with the classes, and the order of such figures."""

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints

DECIMALS = 9
"""Figures are compared at this many decimals, so that rounding errors break no tie."""


def best_first(merits: Floats) -> Ints:
    """The places of falling merits. Ties go to the earlier place, which for genes is the earlier name."""
    return np.argsort(-merits.round(DECIMALS), kind="stable")


def class_differences(X: Floats, y: Bools) -> Floats:
    """Each gene's mean in the cases less that in the controls."""
    cases = int(np.count_nonzero(y))
    differences: Floats = np.where(y, 1 / max(cases, 1), -1 / max(len(y) - cases, 1)) @ X
    return differences


def directions(X: Floats, y: Bools) -> Floats:
    """1 for a gene that is higher in cases, −1 for one that is lower, and 0 for one that is neither."""
    signs: Floats = np.sign(class_differences(X, y).round(DECIMALS)) + 0.0
    return signs


def lengths(X: Floats) -> Floats:
    """Of each column, and 1 for a column of zeros."""
    squares = np.einsum("ij,ij->j", X, X)
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def class_correlations(X: Floats, y: Bools) -> Floats:
    """Each centred column's r with the classes. It ranks as the pooled-variance t does: t² = (n − 2)r²/(1 − r²)."""
    centred = y - np.count_nonzero(y) / len(y)
    correlations: Floats = centred @ X / (lengths(X) * (np.sqrt(centred @ centred) or 1.0))
    return correlations
