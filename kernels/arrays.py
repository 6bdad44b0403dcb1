"""Array types, and the checks that every public kernel makes on its input."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.uint32]
"""Unsigned, which spares compiled code the test for a negative index."""
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Words: TypeAlias = NDArray[np.uint64]
Whole: TypeAlias = int | np.integer[Any]
DeviceArray: TypeAlias = Any
"""An array of ``device.xp``, in that device's memory."""


def as_expression(X: ArrayLike) -> Floats:
    """``X`` as a finite float64 samples × genes matrix."""
    values = np.asarray(X, dtype=np.float64)
    if values.ndim != 2 or values.size == 0:
        raise ValueError(f"X must be a samples × genes matrix, but its shape is {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("X holds NaN or infinite values; impute or drop them first")
    return values


def as_labels(y: ArrayLike, samples: int) -> Bools:
    """``y`` as one boolean per sample, of at least three and with both classes."""
    labels = np.asarray(y)
    if labels.shape != (samples,):
        raise ValueError(f"y must hold one label for each of {samples} samples, but its shape is {labels.shape}")
    cases: Bools = labels == 1
    if not (cases | (labels == 0)).all():
        raise ValueError("y must hold only 0 (control) and 1 (case)")
    if cases.all() or not cases.any() or samples < 3:
        raise ValueError("y must hold both classes, and at least 3 samples")
    return cases


def as_target(y: ArrayLike, samples: int) -> Bools | Floats:
    """``y`` as two classes, or as a numeric target if it is of a floating-point type."""
    values = np.asarray(y)
    if values.dtype.kind != "f" or values.shape != (samples,) or ((values == 0) | (values == 1)).all():
        return as_labels(values, samples)
    if not np.isfinite(values).all():
        raise ValueError("y holds NaN or infinite values")
    if values.min() == values.max() or samples < 3:
        raise ValueError("a numeric y must vary, and have at least 3 samples")
    return values.astype(np.float64, copy=False)


def as_masks(masks: ArrayLike, name: str, columns: int, of: str) -> Bools:
    """``masks`` as a boolean matrix with one column for each of X's genes or samples."""
    values = np.asarray(masks)
    if values.ndim != 2 or values.shape[1] != columns:
        raise ValueError(f"{name} needs 2 dimensions and a column for each of {columns} {of}, not {values.shape}")
    if values.dtype != np.bool_ and not ((values == 0) | (values == 1)).all():
        raise ValueError(f"{name} must be boolean, not a list of indices")
    return values.astype(np.bool_, copy=False)
