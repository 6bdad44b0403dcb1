"""Tukey's median polish, for many probe sets at once."""

from collections.abc import Iterator

import numpy as np

from genesift.kernels.arrays import Floats, Ints

MAX_ROUNDS = 10
TOLERANCE = 0.01
"""A table is done when a round changes its sum of absolute residuals by less than this share."""
BATCH_VALUES = 1 << 17
"""A batch of this size stays in the processor's cache."""


def batches(sizes: Ints, arrays: int) -> Iterator[tuple[Ints, Ints]]:
    """Probe sets of one size, and their probes as sets × size. Probes are numbered set after set."""
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        step = max(1, BATCH_VALUES // (size * arrays))
        for first in range(0, len(alike), step):
            sets = alike[first : first + step]
            yield sets, starts[sets, None] + np.arange(size)


def median_polish(tables: Floats) -> Floats:
    """The overall effect plus each array's, as sets × arrays, from tables of sets × probes × arrays."""
    sets, probes, arrays = tables.shape
    probe_effects, array_effects = np.zeros((sets, probes)), np.zeros((sets, arrays))
    residuals, active, before = tables.copy(), np.arange(sets), np.zeros(sets)
    for _ in range(MAX_ROUNDS):
        of_probes = _medians(residuals)
        residuals -= of_probes[:, :, None]
        of_arrays = _medians(residuals.transpose(0, 2, 1))
        residuals -= of_arrays[:, None, :]
        probe_effects[active] += of_probes
        array_effects[active] += of_arrays
        after = np.abs(residuals).sum(axis=(1, 2))
        moving = (after > 0) & (np.abs(after - before) >= TOLERANCE * after)
        residuals, active, before = residuals[moving], active[moving], after[moving]
        if not len(active):
            break
    # The probe effects are centred on their median, which goes to the overall effect.
    return array_effects + _medians(probe_effects)[:, None]


def _medians(values: Floats) -> Floats:
    """Along the last axis. On short rows, sorting is several times as fast as ``np.median``."""
    ordered, length = values.copy(order="C"), values.shape[-1]
    ordered.sort()
    return (ordered[..., (length - 1) // 2] + ordered[..., length // 2]) / 2
