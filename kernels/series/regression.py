"""Least squares for a batch of small regressions, by modified Gram–Schmidt. Arrays are time × batch.

Regressors join one at a time, so one pass gives both of the nested fits that a t- or F-test compares.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from genesift.kernels.arrays import DeviceArray

ROUNDING = float(np.finfo(np.float64).eps)
"""What is left of a series is only rounding error if it has under this share of the series' sum of squares."""


class Regression:
    """A target's fit on the regressors added so far. One that the earlier ones explain is skipped."""

    def __init__(self, target: DeviceArray, xp: Any, *, constant: bool) -> None:
        self._xp, self._constant = xp, constant
        self._basis: list[DeviceArray] = []
        self._noise = ROUNDING * self._dot(target, target)
        self.residual = self._centred(target)
        self.degrees = xp.full_like(self._noise, float(target.shape[0] - constant))
        """Of freedom, in the residual."""

    def unexplained(self) -> DeviceArray:
        """The residual sum of squares, which is exactly 0 for a perfect fit."""
        squares = self._dot(self.residual, self.residual)
        return self._xp.where(squares > self._noise, squares, 0.0)

    def add(self, regressor: DeviceArray) -> DeviceArray:
        """Returns the target's coordinate along the regressor's new direction. Its square is the fit's gain."""
        xp, rest = self._xp, self._centred(regressor)
        for direction in self._basis:
            rest = rest - direction * self._dot(direction, rest)
        squares = self._dot(rest, rest)
        new = squares > ROUNDING * self._dot(regressor, regressor)
        direction = rest / xp.sqrt(xp.where(new, squares, np.inf))
        coordinate = self._dot(direction, self.residual)
        self._basis.append(direction)
        self.residual = self.residual - direction * coordinate
        self.degrees = xp.where(new, self.degrees - 1, self.degrees)
        return coordinate

    def add_all(self, regressors: Iterable[DeviceArray]) -> DeviceArray:
        """Returns the fall in the residual sum of squares."""
        return sum((self.add(regressor) ** 2 for regressor in regressors), self._xp.zeros_like(self._noise))

    def signal_to_noise(self, gain: DeviceArray) -> DeviceArray:
        """A gain over the residual variance. In a perfect fit that is infinite, or 0 if the gain had no part in it."""
        xp, squares = self._xp, self.unexplained()
        perfect = xp.where(gain > self._noise, np.inf, xp.zeros_like(gain))
        return xp.where(squares > 0, gain * self.degrees / xp.where(squares > 0, squares, 1.0), perfect)

    def t_of(self, regressor: DeviceArray) -> DeviceArray:
        """Adds a last regressor, and returns its coefficient's t statistic."""
        coordinate = self.add(regressor)
        size = self._xp.sqrt(self.signal_to_noise(coordinate**2))
        return self._xp.where(coordinate < 0, -size, size)

    def _centred(self, values: DeviceArray) -> DeviceArray:
        return values - self._xp.mean(values, axis=0) if self._constant else values

    def _dot(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return self._xp.sum(a * b, axis=0)


def past(series: DeviceArray, lag: int) -> list[DeviceArray]:
    """The series 1 to ``lag`` steps before each of the time points from ``lag`` on."""
    return [series[lag - back : series.shape[0] - back, :] for back in range(1, lag + 1)]
