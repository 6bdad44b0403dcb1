"""Pooled-variance t statistics for every gene at once, on the device."""

from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats
from genesift.kernels.devices.base import CardSpeed, Check, Device, Work, check_problem

_COPIES = 6
"""Arrays the size of a block of genes that are alive at once."""
_PASSES = 15


class GeneTests(NamedTuple):
    difference: Floats
    """The mean of the cases less that of the controls, or 0 where a class has no value."""
    t: Floats
    """0 where there is no test, and infinite where the classes differ and neither varies."""
    degrees: Floats
    """Degrees of freedom. 0 marks a gene without a test: it is constant, or has too few values."""


class _Class(NamedTuple):
    count: DeviceArray
    mean: DeviceArray
    squares: DeviceArray


def gene_tests(X: Floats, y: Bools, device: Device) -> GeneTests:
    """Test cases against controls for each column of ``X``. NaN marks a value to leave out of its test."""
    device = device.for_batch(array_work(X.size, _PASSES))
    step = max(1, device.memory_budget() // (_COPIES * 8 * len(X)))
    blocks = [_test_block(X[:, first : first + step], y, device) for first in range(0, X.shape[1], step)]
    return GeneTests(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def _describe(values: DeviceArray, device: Device) -> _Class:
    xp = device.xp
    seen = ~xp.isnan(values)
    count = xp.sum(xp.where(seen, xp.ones_like(values), 0.0), axis=0)
    # Measured from a value of its own, a gene that is constant in this class is exactly zero.
    origin = xp.where(count > 0, xp.max(xp.where(seen, values, -np.inf), axis=0), 0.0)
    shifted = xp.where(seen, values - origin, 0.0)
    offset = xp.sum(shifted, axis=0) / xp.where(count > 0, count, 1.0)
    deviations = xp.where(seen, shifted - offset, 0.0)
    return _Class(count, origin + offset, xp.sum(deviations * deviations, axis=0))


def _test_block(X: Floats, y: Bools, device: Device) -> GeneTests:
    xp = device.xp
    cases, controls = _describe(device.put(X[y]), device), _describe(device.put(X[~y]), device)
    both = (cases.count > 0) & (controls.count > 0)
    total, squares = cases.count + controls.count, cases.squares + controls.squares
    difference = xp.where(both, cases.mean - controls.mean, 0.0)
    tested = both & (total > 2) & ((squares > 0) | (difference != 0))
    regular = tested & (squares > 0)
    # se² = s²(1/n₁ + 1/n₀), with s² the pooled variance.
    denominator = xp.where(regular, (total - 2) * cases.count * controls.count, 1.0)
    t = xp.where(regular, difference / xp.sqrt(xp.where(regular, squares * total / denominator, 1.0)), 0.0)
    separated = tested & ~regular
    t = xp.where(separated & (difference > 0), np.inf, xp.where(separated, -np.inf, t))
    return GeneTests(device.get(difference), device.get(t), device.get(xp.where(tested, total - 2, 0.0)))


def _check_results(device: Device) -> list[Floats]:
    return list(gene_tests(*check_problem(20, 30), device))


ARRAY_CHECK = Check("arrays", _check_results, 1e-8)
"""It stands for all the array code, so every card has to pass it."""


def array_work(values: int, passes: float, *, shared: bool = False) -> Work:
    """Array code that copies so many values to the device, and goes over each so often. It may be ``shared`` by cores.

    A core is taken to need a nanosecond for each value in a pass, the copy two, and a card a hundredth.
    """
    speed_up, tasks = passes / (2 + passes / 100), max(values, 1) if shared else 1
    return Work(ARRAY_CHECK, CardSpeed(speed_up, 1 / speed_up), tasks, 1e-9 * passes * values / tasks)
