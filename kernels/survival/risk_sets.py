"""Who is at risk at each time in one cohort, and the estimates that need nothing else."""

from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints


class LifeTable(NamedTuple):
    """One column for each distinct time. With rows of weights, the counts have a row for each."""

    times: Floats
    at_risk: Floats
    """Those followed to this time or beyond."""
    events: Floats
    censored: Floats
    column: Ints
    """Each sample's."""


def life_table(time: Floats, event: Bools, weights: Floats | None = None) -> LifeTable:
    """``weights`` is replicates × samples."""
    times, column = np.unique(time, return_inverse=True)
    order = np.argsort(column, kind="stable")
    firsts = np.searchsorted(column[order], np.arange(len(times)))
    ordered = np.ones(len(time)) if weights is None else weights.take(order, axis=-1)
    leaving, events = (np.add.reduceat(counts, firsts, axis=-1) for counts in (ordered, ordered * event[order]))
    at_risk = np.cumsum(leaving[..., ::-1], axis=-1)[..., ::-1]
    return LifeTable(times, at_risk, events, leaving - events, column)


def martingale_residuals(time: Floats, event: Bools) -> Floats:
    """Each sample's event less its Nelson–Aalen cumulative hazard. They sum to 0, and are high for early events.

    A gene's product with them is the score of its Cox model at a coefficient of 0, with Breslow's ties.
    """
    table = life_table(time, event)
    residuals: Floats = event - np.cumsum(table.events / table.at_risk)[table.column]
    return residuals
