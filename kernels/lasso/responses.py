"""What a lasso path is fitted to, and how a batch of it is laid out for the kernel.

Each argument has one value for each sample, or a row of them for each task.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.lasso.likelihoods import COX, DEATHS, EVENT, GAUSSIAN, LOGISTIC, MULTINOMIAL, OPENS_STRATUM

_ABSENT = 1e-100
"""The probability of a class that a task has no sample of."""


class Response(NamedTuple):
    family: int
    values: Floats
    """Tasks (or 1) × rows × samples. The rows are the target, the classes' indicators, or event, time and stratum."""

    @property
    def classes(self) -> int:
        """How many coefficients a gene has."""
        return int(self.values.shape[1]) if self.family == MULTINOMIAL else 1


def gaussian(y: ArrayLike) -> Response:
    """Least squares."""
    return Response(GAUSSIAN, _rows(y, "y")[:, None])


def logistic(y: ArrayLike) -> Response:
    """``y`` is 0 or 1."""
    return Response(LOGISTIC, _flags(y, "y")[:, None])


def multinomial(y: ArrayLike, classes: ArrayLike | None = None) -> Response:
    """``y`` numbers the ``classes``, by default those that it has. A gene's coefficients for them form one group."""
    codes = _rows(y, "y")
    every = np.unique(codes if classes is None else classes)
    return Response(MULTINOMIAL, (codes[:, None] == every[:, None]).astype(np.float64))


def cox(time: ArrayLike, event: ArrayLike, strata: ArrayLike | None = None) -> Response:
    """The partial likelihood with Breslow's ties. Each stratum, such as a cohort, has a baseline hazard of its own."""
    parts = _flags(event, "event"), _rows(time, "time"), _rows(0 if strata is None else strata, "strata")
    return Response(COX, np.stack(np.broadcast_arrays(*parts), axis=1))


def _rows(values: ArrayLike, name: str) -> Floats:
    rows = np.atleast_2d(np.asarray(values, np.float64))
    if rows.ndim != 2 or not np.isfinite(rows).all():
        raise ValueError(f"{name} must hold a finite number for each sample, or a row of them for each task")
    return rows


def _flags(values: ArrayLike, name: str) -> Floats:
    rows = _rows(values, name)
    if not ((rows == 0) | (rows == 1)).all():
        raise ValueError(f"{name} must hold only 0 and 1")
    return rows


class Tasks(NamedTuple):
    """Each task's samples in the kernel's order, with those of weight 0 last."""

    orders: Ints
    weights: Floats
    targets: Floats
    intercepts: Floats
    """Tasks × classes, of the model without genes."""


def lay_out(family: int, values: Floats, weights: Floats) -> Tasks:
    keys = (-values[:, 1], values[:, 2]) if family == COX else ()
    orders = np.lexsort((*keys, weights == 0))
    weights = np.take_along_axis(weights / weights.sum(axis=1, keepdims=True), orders, axis=1)
    values = np.take_along_axis(values, orders[:, None], axis=2)
    means = (values * weights[:, None]).sum(axis=2)
    if family == COX:
        return Tasks(orders, weights, _risk_sets(values, weights), np.zeros((len(orders), 1)))
    if family == GAUSSIAN:
        return Tasks(orders, weights, values - means[..., None], np.zeros_like(means))
    baseline = np.log(np.maximum(1 - means, _ABSENT)) if family == LOGISTIC else 0.0
    return Tasks(orders, weights, values, np.log(np.maximum(means, _ABSENT)) - baseline)


def _risk_sets(values: Floats, weights: Floats) -> Floats:
    events, times, strata = values.transpose(1, 0, 2)
    targets = np.zeros_like(values)
    opens = np.diff(strata, prepend=np.nan) != 0
    new_time = opens | (np.diff(times, prepend=np.nan) != 0) | (weights == 0)
    firsts, deaths = np.flatnonzero(new_time), np.zeros(weights.size)
    deaths[np.append(firsts[1:], weights.size) - 1] = np.add.reduceat((events * weights).ravel(), firsts)
    targets[:, EVENT], targets[:, DEATHS], targets[:, OPENS_STRATUM] = events, deaths.reshape(weights.shape), opens
    return targets
