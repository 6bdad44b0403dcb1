"""Genes in order of pooled-variance |t|, with any few samples left out at the cost of those samples alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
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
BLOCK = 1 << 16
"""The most values that are summed at once: few enough to stay in a CPU's cache."""
MARGIN = 1e-6
"""A gene is ruled out only by this much, which is far more than a tie or a rounding error."""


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
        return self.strongest_each(count, [left_out])[0]

    def strongest_each(self, count: int, folds: Sequence[Ints]) -> list[Ints]:
        """``strongest`` for each fold. Those that leave out as many of each class are worked out together."""
        alike: dict[tuple[int, int], list[int]] = defaultdict(list)
        found: dict[int, Ints] = {}
        for k, left_out in enumerate(folds):
            alike[len(left_out), int(self._y[left_out].sum())].append(k)
        step = max(1, BLOCK // 4 // self._values.shape[1])
        for numbers in alike.values():
            for first in range(0, len(numbers), step):
                block = numbers[first : first + step]
                strengths = self._strengths(np.array([folds[k] for k in block], np.int64))
                found |= {k: _top(strength, count) for k, strength in zip(block, strengths, strict=True)}
        return [found[k] for k in range(len(folds))]

    def _strengths(self, left_out: Ints) -> Floats:
        """Folds × genes, for folds × the samples that they leave out."""
        xp, device = self._device.xp, self._device
        controls, cases = (
            self._without(whole, left_out[self._y[left_out] == label].reshape(len(left_out), -1))
            for label, whole in enumerate(self._classes)
        )
        sound = controls.squares + cases.squares >= self._least_squares
        strengths = np.array(device.get(xp.where(sound, self._strength(controls, cases), -1.0)), ndmin=2)
        for k in np.flatnonzero(strengths.min(axis=1) < 0):
            again, rows = np.flatnonzero(strengths[k] < 0), np.delete(np.arange(len(self._y)), left_out[k])
            columns = xp.take(self._values, device.put(again), axis=1)
            strengths[k, again] = device.get(self._strength(*self._describe(columns, rows)))
        strengths[:, self._required] = REQUIRED
        return strengths

    def contenders(self, count: int, most_left_out: int) -> Ints:
        """Rising columns that hold the strongest of every fold which leaves out at most so many samples.

        Within a fold, |t| is in proportion to |Δ|/√S, with Δ the difference of the means and S the squares about them.
        Leaving m of a class's n samples out, each at most D from its mean, moves Δ by at most mD/(n − m), and lowers
        S by at most mD²n/(n − m).
        """
        xp, device, (controls, cases), m = self._device.xp, self._device, self._classes, most_left_out
        if m >= min(controls.samples, cases.samples):
            return np.arange(self._values.shape[1])
        gap = np.abs(device.get((cases.origin - controls.origin) + (cases.offset - controls.offset)))
        squares, moved, lost = device.get(controls.squares + cases.squares), 0.0, 0.0
        for label, whole in enumerate(self._classes):
            blocks = self._deviations(self._values, np.flatnonzero(self._y == label), whole.origin, whole.offset)
            farthest = device.get(reduce(xp.maximum, (xp.max(xp.abs(d), axis=0) for d in blocks)))
            shift = m * farthest / (whole.samples - m)
            moved, lost = moved + shift, lost + shift * farthest * whole.samples
        least = _share(np.maximum(gap - moved, 0.0), squares)
        most = _share(gap + moved, np.maximum(squares - lost - CANCELLED * squares, 0.0))
        most[self._required] = REQUIRED
        return np.flatnonzero(most >= np.partition(least, -count)[-count] - MARGIN)

    def _deviations(
        self, values: DeviceArray, rows: Ints, origin: DeviceArray, offset: DeviceArray | float
    ) -> Iterator[DeviceArray]:
        """d = (x − origin) − offset for these rows, a block at a time."""
        step = max(1, BLOCK // values.shape[1])
        for first in range(0, len(rows), step):
            d = self._device.xp.take(values, self._device.put(rows[first : first + step]), axis=0)
            d -= origin
            d -= offset
            yield d

    def _sums(self, values: DeviceArray, rows: Ints, origin: DeviceArray, offset: DeviceArray | float) -> DeviceArray:
        """Σd and Σd² over these rows."""
        xp = self._device.xp
        total = squares = 0.0
        for d in self._deviations(values, rows, origin, offset):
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
        """``rows`` is folds × samples. With m left, the mean falls by Σd/m, and the squares by Σd² + (Σd)²/m."""
        if not rows.size:
            return whole
        left, total, squares = whole.samples - rows.shape[1], 0.0, 0.0
        for of_each_fold in rows.T:
            d = (
                self._device.xp.take(self._values, self._device.put(of_each_fold), axis=0) - whole.origin
            ) - whole.offset
            total, squares = total + d, squares + d * d
        shift = total / left
        return _Class(left, whole.origin, whole.offset - shift, whole.squares - squares - shift * total)

    def _strength(self, controls: _Class, cases: _Class) -> DeviceArray:
        """|t| / (|t| + √(n − 2)), which has the order of |t| and is 1 where that is infinite."""
        xp = self._device.xp
        weight = (controls.samples * cases.samples / (controls.samples + cases.samples)) ** 0.5
        between = weight * xp.abs((cases.origin - controls.origin) + (cases.offset - controls.offset))
        total = between + xp.sqrt(xp.abs(controls.squares + cases.squares))
        return between / xp.where(total > 0, total, 1.0)


def _share(gap: Floats, squares: Floats) -> Floats:
    """Δ / (Δ + √S), which has the order of Δ/√S and is 0 for a constant gene."""
    total = gap + np.sqrt(squares)
    return gap / np.where(total > 0, total, 1.0)


def _top(strength: Floats, count: int) -> Ints:
    cut = np.partition(strength, -count)[-count]
    columns = np.flatnonzero(strength >= cut - TIE)
    columns = columns[np.argsort(-strength[columns])]
    falling = strength[columns]
    if not (apart := falling[1:] - falling[:-1] < -TIE).all():
        columns = columns[np.lexsort((columns, np.cumulative_sum(apart, include_initial=True)))]
    return columns[:count]
