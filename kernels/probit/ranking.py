"""Genes in order of pooled-variance |t|, with any few samples left out at the cost of those samples alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.devices.base import Device

TIE = 1e-11
"""Strengths that differ by less than this are equal but for rounding, and the lower column goes first."""
CANCELLED = 1e-3
"""A gene whose left-out samples take all but this share of its variance is summed again without them."""
REQUIRED = 2.0
"""The strength of a required gene. No other exceeds 1."""
BLOCK = 1 << 20
"""The most values that are summed at once."""


class _Class(NamedTuple):
    """One class's mean, as a member's values and an offset from them, and its squares about the mean."""

    samples: int
    origin: DeviceArray
    offset: DeviceArray
    squares: DeviceArray


class Ranking:
    """The genes of one training set. ``values`` is samples × genes, on the device."""

    def __init__(self, values: DeviceArray, y: Bools, device: Device, required: Sequence[int] = ()) -> None:
        self._values, self._y, self._device, self._required = values, y, device, list(required)
        self._classes = self._describe(values, np.arange(len(y)))
        self._least_squares = CANCELLED * (self._classes[0].squares + self._classes[1].squares)

    def strongest(self, count: int, left_out: Ints) -> Ints:
        """The columns of largest |t| among the other samples, strongest first. A constant gene has t = 0."""
        xp, device = self._device.xp, self._device
        controls, cases = (
            self._without(whole, left_out[self._y[left_out] == label]) for label, whole in enumerate(self._classes)
        )
        sound = controls.squares + cases.squares >= self._least_squares
        strength = np.array(device.get(xp.where(sound, self._strength(controls, cases), -1.0)))
        if len(again := np.flatnonzero(strength < 0)):
            rows = np.delete(np.arange(len(self._y)), left_out)
            columns = xp.take(self._values, device.put(again), axis=1)
            strength[again] = device.get(self._strength(*self._describe(columns, rows)))
        strength[self._required] = REQUIRED
        return _top(strength, count)

    def _sums(self, values: DeviceArray, rows: Ints, origin: DeviceArray, offset: DeviceArray | float) -> DeviceArray:
        """Σd and Σd² over these rows, with d = (x − origin) − offset."""
        xp, step = self._device.xp, max(1, BLOCK // values.shape[1])
        if len(rows) == 1:
            d = (values[int(rows[0]), :] - origin) - offset
            return d, d * d
        total = squares = 0.0
        for first in range(0, len(rows), step):
            d = xp.take(values, self._device.put(rows[first : first + step]), axis=0) - origin
            d -= offset
            total, squares = total + xp.sum(d, axis=0), squares + xp.sum(d * d, axis=0)
        return total, squares

    def _describe(self, values: DeviceArray, rows: Ints) -> list[_Class]:
        """Controls, then cases. Measured from a value of its own, a gene that is constant is exactly zero."""
        classes = []
        for members in (rows[~self._y[rows]], rows[self._y[rows]]):
            origin = values[int(members[0]), :]
            offset = self._sums(values, members, origin, 0.0)[0] / len(members)
            classes.append(_Class(len(members), origin, offset, self._sums(values, members, origin, offset)[1]))
        return classes

    def _without(self, whole: _Class, rows: Ints) -> _Class:
        """With m samples left, the mean falls by Σd/m, and the squares by Σd² + (Σd)²/m."""
        if not len(rows):
            return whole
        left = whole.samples - len(rows)
        total, squares = self._sums(self._values, rows, whole.origin, whole.offset)
        shift = total / left
        return _Class(left, whole.origin, whole.offset - shift, whole.squares - squares - shift * total)

    def _strength(self, controls: _Class, cases: _Class) -> DeviceArray:
        """|t| / (|t| + √(n − 2)), which has the order of |t| and is 1 where that is infinite."""
        xp = self._device.xp
        weight = (controls.samples * cases.samples / (controls.samples + cases.samples)) ** 0.5
        between = weight * xp.abs((cases.origin - controls.origin) + (cases.offset - controls.offset))
        total = between + xp.sqrt(xp.abs(controls.squares + cases.squares))
        return between / xp.where(total > 0, total, 1.0)


def _top(strength: Floats, count: int) -> Ints:
    cut = np.partition(strength, -count)[-count]
    columns = np.flatnonzero(strength >= cut - TIE)
    columns = columns[np.argsort(-strength[columns])]
    ranks = np.cumsum(np.diff(strength[columns], prepend=np.inf) < -TIE)
    top: Ints = columns[np.lexsort((columns, ranks))[:count]]
    return top
