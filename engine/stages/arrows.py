"""Directs a network's edges by a time course. No label plays a part, so folds share every test."""

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.studies.time_course import TimeCourse
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.draws import draws, task_key
from genesift.kernels.series.granger import granger, granger_points
from genesift.kernels.series.pearson import pearson
from genesift.kernels.series.unit_root import dickey_fuller, engle_granger, unit_root_points

CORRELATION_ALPHA, ALPHA = 0.01, 0.05
SHUFFLES = 100

_STATIONARY = ("unit_root_p_a", "unit_root_p_b")
_COINTEGRATED = ("cointegration_p_a_to_b", "cointegration_p_b_to_a")
_PREDICTS = ("granger_p_a_to_b", "granger_p_b_to_a")
_ARROWS = ("a_to_b", "b_to_a")


def points_needed(lag: int) -> int:
    return max(granger_points(lag), unit_root_points(lag))


class PairTester:
    """Tests pairs of genes on one time course, each pair once. Pairs come as the columns ``gene_a`` and ``gene_b``."""

    def __init__(self, course: TimeCourse, lag: int, device: Device) -> None:
        _check_length(course, lag)
        self.course, self._lag, self._device = course, lag, device
        self._known = self._test(np.empty(0, np.int64))

    def tests(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """The pairs whose genes can both be tested, with their p-values and whether an arrow runs either way."""
        pairs, keys = self._testable(pairs)
        if len(new := np.setdiff1d(keys, self._known.index)):
            self._known = pd.concat([self._known, self._test(new)]) if len(self._known) else self._test(new)
        return pairs.join(self._known.loc[keys].reset_index(drop=True))

    def shuffled_arrows(self, pairs: pd.DataFrame, seed: int) -> Ints:
        """The number of arrows for each of some random orders of the time points.

        All genes take the same order, so their correlations stay, and only what comes before what is lost.
        """
        keys, points = self._testable(pairs)[1], np.arange(len(self.course.values))
        counts = []
        for shuffle in range(SHUFFLES):
            luck = draws(task_key(seed, "time points", shuffle), points)
            counts.append(self._test(keys, np.argsort(luck))[list(_ARROWS)].to_numpy().sum())
        return np.array(counts, np.int64)

    def _testable(self, pairs: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
        """Those pairs, and a number for each."""
        a, b = (self.course.genes.get_indexer(pd.Index(pairs[end])) for end in ("gene_a", "gene_b"))
        rows = (a >= 0) & (b >= 0)
        return pairs[rows].reset_index(drop=True), (a * len(self.course.genes) + b)[rows]

    def _test(self, keys: Ints, order: Ints | None = None) -> pd.DataFrame:
        genes, places = np.unique(np.column_stack(np.divmod(keys, len(self.course.genes))), return_inverse=True)
        series = self.course.on_grid(genes, order)
        return _flow_chart(series, places.reshape(-1, 2), self._lag, self._device).set_axis(keys.tolist())


def as_arrows(tests: pd.DataFrame) -> pd.DataFrame:
    """A row for each arrow among tested pairs, from ``cause`` to ``effect``."""
    parts = []
    for arrow, step in zip(_ARROWS, (1, -1), strict=True):
        ends, p = ["gene_a", "gene_b"][::step], _PREDICTS[::step]
        rows = tests.loc[tests[arrow], [*ends, "types", "r", *p]]
        parts.append(rows.set_axis(["cause", "effect", "types", "r", "granger_p", "reverse_p"], axis=1))
    return pd.concat(parts).sort_values(["cause", "effect"], ignore_index=True)


def _check_length(course: TimeCourse, lag: int) -> None:
    points = min(len(course.values), len(course.grid))
    if points < points_needed(lag):
        possible = [shorter for shorter in range(1, lag) if points_needed(shorter) <= points]
        fix = f"Use --lag {possible[-1]} or less" if possible else "Give a longer time course, or none"
        raise InputError(
            f"{course.source}: the series is too short for its lag. It has {points} even time points, and "
            f"the tests at lag {lag} need {points_needed(lag)}. {fix}."
        )


def _flow_chart(series: Floats, pairs: Ints, lag: int, device: Device) -> pd.DataFrame:
    """The paper's tests in its order. A pair that is not correlated gets no others."""
    r, p = pearson(series, pairs, device=device)
    correlated = p < CORRELATION_ALPHA
    both_ways = np.stack([pairs[correlated], pairs[correlated, ::-1]], axis=1).reshape(-1, 2)
    unit_root, cointegration, prediction = np.full((3, len(pairs), 2), np.nan)
    unit_root[correlated] = dickey_fuller(series, lag=lag, device=device)[pairs[correlated]]
    cointegration[correlated] = engle_granger(series, both_ways, lag=lag, device=device).reshape(-1, 2)
    prediction[correlated] = granger(series, both_ways, lag=lag, device=device).reshape(-1, 2)

    comparable = (unit_root < ALPHA).all(axis=1, keepdims=True) | (cointegration < ALPHA)
    arrows = comparable & (prediction < ALPHA) & (prediction[:, ::-1] >= ALPHA)
    groups = {_STATIONARY: unit_root, _COINTEGRATED: cointegration, _PREDICTS: prediction, _ARROWS: arrows}
    columns = {name: values[:, k] for names, values in groups.items() for k, name in enumerate(names)}
    return pd.DataFrame({"r": r, "pearson_p": p, **columns})
