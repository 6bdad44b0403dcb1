"""Cox's partial likelihood with Efron's ties, and its derivatives, for a batch of models in one stratum.

Samples run from the latest time to the earliest, so a risk set is a prefix and its sums are running sums. Among d tied
events, Efron's k-th (from 0) sees the risk set with k/d of each of them removed: a point that far from the running sum
after the tied events towards the one before them. Models lie along the last axis, so every step is on whole rows.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints

_LEAST_LOG_RISK = -500.0
"""Relative to the highest. It keeps a risk set's sum from underflowing where the likelihood is monotone."""
_RUN = 16
"""Running sums are taken over this many rows by a triangular matrix, which is several times as fast as ``cumsum``."""


class Arrays(Protocol):
    """The part of a device that array code needs."""

    xp: Any

    def put(self, array: NDArray[Any]) -> DeviceArray: ...

    def get(self, array: DeviceArray) -> NDArray[Any]: ...


class RiskSets(NamedTuple):
    """One stratum, less those censored before its first event. All but ``samples`` are on the device.

    Samples and events each begin with at least one row of padding, and fill whole runs.
    """

    samples: Ints
    present: DeviceArray
    """Samples × 1: false for padding."""
    failed: DeviceArray
    """Samples × 1: 1 for an event, and else 0."""
    events: DeviceArray
    """The rows of the events, earliest first."""
    last: DeviceArray
    """For each event, the last row of its risk set."""
    before: DeviceArray
    """For each event, the row before its tied events."""
    reached: DeviceArray
    """For each sample, the last event at which it is at risk."""
    outlasted: DeviceArray
    """For each sample, the last event at which it is at risk, and not one of the tied events."""
    has_ties: bool
    triangle: DeviceArray
    """Ones on and below the diagonal, for a run."""
    earlier_runs: DeviceArray
    """Ones below the diagonal, with a row for each run of samples."""
    ones: DeviceArray
    """One for each sample. A product with them is faster than ``sum``."""


def risk_sets(time: Floats, event: Bools, strata: Ints | None, arrays: Arrays) -> list[RiskSets]:
    """Those of each stratum that has an event."""
    strata = np.zeros(len(time), np.int64) if strata is None else strata
    return [_risk_sets(time, event, strata == stratum, arrays) for stratum in np.unique(strata[event])]


def _risk_sets(time: Floats, event: Bools, members: Bools, arrays: Arrays) -> RiskSets:
    samples = np.flatnonzero(members & (time >= time[event & members].min()))
    samples = samples[np.lexsort((event[samples], -time[samples]))]
    padding = _RUN - len(samples) % _RUN
    rows, events = np.arange(padding + len(samples)), padding + np.flatnonzero(event[samples])
    times = -time[samples[events - padding]]
    last, before = events[np.searchsorted(times, times, "right") - 1], events[np.searchsorted(times, times)] - 1
    blanks = _RUN - len(events) % _RUN
    by_event = [np.pad(part[::-1], (blanks, 0)) for part in (events, last, before)]
    by_sample = [blanks + len(events) - 1 - np.searchsorted(ends, rows) for ends in (last, before)]
    flags = rows[:, None] >= padding, np.isin(rows, events)[:, None].astype(np.float64)
    summing = np.tri(_RUN), np.tri(len(rows) // _RUN, k=-1), np.ones(len(rows))
    indices, has_ties = map(arrays.put, [*flags, *by_event, *by_sample]), bool((last - before > 1).any())
    return RiskSets._make((np.pad(samples, (padding, 0), "edge"), *indices, has_ties, *map(arrays.put, summing)))


class Hazards(NamedTuple):
    log_likelihood: DeviceArray
    risk: DeviceArray
    """Samples × models: the hazard ratio."""
    baseline: DeviceArray
    """Events × models: the steps of the cumulative hazard."""
    expected: DeviceArray
    """Samples × models: the expected number of events."""


class Derivatives(NamedTuple):
    log_likelihood: DeviceArray
    score: DeviceArray
    """Terms × models."""
    information: DeviceArray
    """Terms × terms × models. Only the lower triangle is filled."""


@dataclass(frozen=True)
class Stratum:
    sets: RiskSets
    xp: Any
    terms: Ints
    """Which of the models' terms it has. The others are constant in it."""
    x: DeviceArray
    """Terms × samples × models, and 0 where ``seen`` is."""
    seen: DeviceArray
    """Samples × models: 1 for a sample that the model has, and else 0."""
    happened: DeviceArray
    """Events × models: the same for the events."""
    removed: DeviceArray
    """Events × models: Efron's k/d, among the events that the model has."""

    @classmethod
    def of(cls, sets: RiskSets, terms: Ints, x: DeviceArray, seen: DeviceArray, xp: Any) -> "Stratum":
        happened = xp.take(seen, sets.events, axis=0)
        if not sets.has_ties:
            return cls(sets, xp, terms, x, seen, happened, xp.zeros_like(happened))
        counts = _running_sums(seen, sets, xp)
        before, own, last = (xp.take(counts, rows, axis=0) for rows in (sets.before, sets.events, sets.last))
        return cls(sets, xp, terms, x, seen, happened, (last - own) / xp.clip(last - before, 1.0, None))

    def take(self, models: DeviceArray) -> "Stratum":
        names = ("x", "seen", "happened", "removed")
        return replace(self, **{name: self.xp.take(getattr(self, name), models, axis=-1) for name in names})

    def hazards(self, coefficients: DeviceArray) -> Hazards:
        """``coefficients`` is terms × models."""
        xp, happened = self.xp, self.happened
        log_risk = xp.zeros_like(self.seen)
        for term in range(self.x.shape[0]):
            log_risk += self.x[term, ...] * coefficients[term, :]
        log_risk -= xp.max(log_risk, axis=0)
        log_risk = xp.clip(log_risk, _LEAST_LOG_RISK, None)
        risk = xp.exp(log_risk) * self.seen
        totals = self._risk_sums(risk) + (1 - happened)
        terms, baseline = (xp.take(log_risk, self.sets.events, axis=0) - xp.log(totals)) * happened, happened / totals
        return Hazards(_column_sums(terms, self.sets), risk, baseline, risk * self._cumulative(baseline))

    def derivatives(self, coefficients: DeviceArray) -> Derivatives:
        log_likelihood, risk, baseline, expected = self.hazards(coefficients)
        means = [self._risk_sums(self.x[term, ...] * risk) * baseline for term in range(self.x.shape[0])]
        score, information = self.moments(expected)
        for term, mean in enumerate(means):
            for other in range(term + 1):
                information[term, other, :] -= _column_sums(mean * means[other], self.sets)
        return Derivatives(log_likelihood, score, information)

    def moments(self, expected: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """The score, and the information but for the risk sets' means, given each sample's expected number of events.

        That number weighs its x and x xᵀ, in place of sums over every risk set.
        """
        xp, x, sets, residuals = self.xp, self.x, self.sets, self.sets.failed - expected
        score = xp.zeros_like(x[:, 0, :])
        squares = score[:, None, :] + score
        for term in range(x.shape[0]):
            score[term, :] = _column_sums(x[term, ...] * residuals, sets)
            squares[term, : term + 1, :] = _column_sums(x[: term + 1, ...] * (x[term, ...] * expected), sets)
        return score, squares

    def _risk_sums(self, values: DeviceArray) -> DeviceArray:
        xp, sets = self.xp, self.sets
        sums = _running_sums(values, sets, xp)
        whole = xp.take(sums, sets.last, axis=0)
        if sets.has_ties:
            whole += (xp.take(sums, sets.before, axis=0) - whole) * self.removed
        return whole

    def _cumulative(self, hazard: DeviceArray) -> DeviceArray:
        """Each sample's sum of the hazards that it was exposed to."""
        xp, sets = self.xp, self.sets
        if not sets.has_ties:
            return xp.take(_running_sums(hazard, sets, xp), sets.reached, axis=0)
        spared = hazard * self.removed
        shared = xp.take(_running_sums(hazard - spared, sets, xp), sets.reached, axis=0)
        return shared + xp.take(_running_sums(spared, sets, xp), sets.outlasted, axis=0)


def _running_sums(values: DeviceArray, sets: RiskSets, xp: Any) -> DeviceArray:
    runs = sets.triangle @ xp.reshape(values, (-1, _RUN, values.shape[1]))
    count = runs.shape[0]
    runs += (sets.earlier_runs[:count, :count] @ runs[:, -1, :])[:, None, :]
    return xp.reshape(runs, values.shape)


def _column_sums(values: DeviceArray, sets: RiskSets) -> DeviceArray:
    return sets.ones[: values.shape[-2]] @ values
