"""Unit-root tests at a fixed lag: augmented Dickey–Fuller for series, and Engle–Granger for pairs of them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from genesift.kernels.arrays import DeviceArray, Floats
from genesift.kernels.devices.base import Device
from genesift.kernels.series.batches import as_lag, as_pairs, as_series, device_for, in_batches
from genesift.kernels.series.regression import ROUNDING, Regression, past

COLLINEAR = 100 * ROUNDING**0.5
"""A pair with 1 − R² under this counts as cointegrated, as it does in statsmodels."""


def unit_root_points(lag: int) -> int:
    """The fewest time points that leave the regression a degree of freedom."""
    return 2 * lag + 4


def dickey_fuller(series: ArrayLike, *, lag: int = 1, device: str | Device = "auto") -> Floats:
    """The p-value against a unit root for each column of time × genes, with a constant and ``lag`` differences.

    A small p says that the series is stationary. A constant series or a straight line gets 1.
    """
    lag = as_lag(lag, 0)
    values = as_series(series, unit_root_points(lag), f"a Dickey–Fuller test at lag {lag}")
    device = device_for(values, values.shape[1], lag, device)

    def test(levels: DeviceArray) -> tuple[DeviceArray]:
        return (_tau(levels, lag, device.xp, constant=True),)

    (tau,) = in_batches(test, values, np.arange(values.shape[1])[:, None], lag + 1, device)
    return _mackinnon_p(tau, 1)


def engle_granger(series: ArrayLike, pairs: ArrayLike, *, lag: int = 1, device: str | Device = "auto") -> Floats:
    """The p-value against no cointegration for each (cause, effect) row, with the effect regressed on the cause.

    A pair with a constant series gets 1, and one whose series are collinear gets 0.
    """
    lag = as_lag(lag, 0)
    values = as_series(series, unit_root_points(lag), f"an Engle–Granger test at lag {lag}")
    tasks = as_pairs(pairs, values.shape[1])
    device = device_for(values, len(tasks), lag, device)
    xp = device.xp

    def test(cause: DeviceArray, effect: DeviceArray) -> tuple[DeviceArray]:
        fit = Regression(effect, xp, constant=True)
        total = fit.unexplained()
        fit.add(cause)
        tau = xp.where(fit.unexplained() > COLLINEAR * total, _tau(fit.residual, lag, xp, constant=False), -np.inf)
        return (xp.where((total > 0) & xp.any(cause != 0, axis=0), tau, np.inf),)

    (tau,) = in_batches(test, values, tasks, lag + 2, device)
    return _mackinnon_p(tau, 2)


def _tau(levels: DeviceArray, lag: int, xp: Any, constant: bool) -> DeviceArray:
    """The t statistic of γ in Δxₜ = α + γxₜ₋₁ + Σ δₖΔxₜ₋ₖ, or +∞ where γ cannot be tested."""
    steps = levels[1:, :] - levels[:-1, :]
    fit = Regression(steps[lag:, :], xp, constant=constant)
    fit.add_all(past(steps, lag))
    before, degrees = fit.unexplained(), fit.degrees
    tau = fit.t_of(levels[lag:-1, :])
    return xp.where((before > 0) & (fit.degrees < degrees), tau, np.inf)


def _mackinnon_p(tau: Floats, series: int) -> Floats:
    """MacKinnon's (1994) approximation for a regression on this many series and a constant.

    statsmodels' own ``mackinnonp`` takes one statistic at a time, so only its tables are used.
    """
    from statsmodels.tsa import adfvalues as tables

    least, split, most = (limits[series - 1] for limits in (tables.tau_min_c, tables.tau_star_c, tables.tau_max_c))
    inside = np.clip(tau, least, most)
    low, high = (np.polyval(terms[series - 1][::-1], inside) for terms in (tables.tau_c_smallp, tables.tau_c_largep))
    return np.select([tau < least, tau > most], [0.0, 1.0], special.ndtr(np.where(tau <= split, low, high)))
