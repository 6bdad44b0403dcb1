"""What a sweep is asked for, checked against its limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Bools, Floats, Ints

MAX_SAMPLES = 50_000
MAX_FOLD_VALUES = 1 << 28
"""The most samples × genes of one signature: 2 GiB."""
SAFE_RANGE = (1e-30, 1e30)
"""Values whose largest lies outside this range are rescaled, since eigenvectors take fourth powers of them."""


class Problem(NamedTuple):
    """One training set to sweep, in the terms of ``probit_loocv``."""

    X: ArrayLike
    y: ArrayLike
    sizes: ArrayLike
    patients: ArrayLike | None = None
    required: Sequence[int] = ()
    """Columns that come before the strongest, whatever their t."""


def as_sizes(sizes: ArrayLike, samples: int, genes: int) -> Ints:
    """``sizes`` as whole numbers, with those above the number of genes brought down to it."""
    values = np.asarray(sizes)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"sizes must be a list of one or more numbers of genes, but its shape is {values.shape}")
    if values.dtype.kind not in "iuf" or not (np.isfinite(values) & (values >= 1) & (values == np.floor(values))).all():
        raise ValueError("sizes must be whole numbers of genes, each at least 1")
    capped: Ints = np.minimum(values.astype(np.float64), genes).astype(np.int64)
    if samples > MAX_SAMPLES:
        raise ValueError(f"probit takes at most {MAX_SAMPLES:,} samples, not {samples:,}")
    if samples * int(capped.max()) > MAX_FOLD_VALUES:
        raise ValueError(f"with {samples:,} samples, probit takes sizes up to {MAX_FOLD_VALUES // samples:,}")
    return capped


def as_folds(patients: ArrayLike | None, y: Bools) -> list[Ints]:
    """Each patient's samples. Without any one patient, there must still be enough for a t-test."""
    groups = np.arange(len(y)) if patients is None else np.asarray(patients)
    if groups.shape != y.shape:
        raise ValueError(f"patients must hold a number for each of {len(y)} samples, but its shape is {groups.shape}")
    if groups.dtype.kind not in "iuf" or not np.isfinite(groups).all():
        raise ValueError("patients must hold finite group numbers")
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    unit = "sample" if patients is None else "patient"
    for name, members in (("cases", y), ("controls", ~y)):
        if len(np.unique(group[members])) < 2:
            raise ValueError(f"leaving one {unit} out needs {name} from at least 2 {unit}s")
    if len(y) - counts.max() < 3:
        raise ValueError(f"leaving one {unit} out must leave at least 3 samples for a t-test")
    return np.split(np.argsort(group, kind="stable"), np.cumsum(counts)[:-1])


def safe_unit(X: Floats) -> float:
    """A power of two to divide ``X`` by, which is 1 for any usual data. No result depends on the unit."""
    largest = max(float(X.max()), -float(X.min()))
    return 1.0 if SAFE_RANGE[0] < largest < SAFE_RANGE[1] else float(np.ldexp(0.5, np.frexp(largest)[1]))
