"""Cox's partial likelihood with Efron's ties, and its derivatives, for a batch of models in one stratum.

Samples lie along the last axis from the latest time to the earliest, so a risk set is a prefix and its sums are
cumulative sums. Among d tied events, Efron's k-th (from 0) sees the risk set with k/d of each of them removed: a
point that far between the cumulative sums after and before the tied events.
"""

from typing import Any, NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints

_LEAST_LOG_RISK = -500.0
"""Relative to the highest. It keeps a risk set's sum from underflowing where the likelihood is monotone."""


class RiskSets(NamedTuple):
    """One stratum's samples in the order above, less those censored before its first event."""

    samples: Ints
    events: Ints
    """The positions of the events."""
    before: Ints
    """For each event, the position of the first event at its time."""
    after: Ints
    """For each event, the position after the last event at its time."""


def risk_sets(time: Floats, event: Bools, strata: Ints | None) -> list[RiskSets]:
    """Those of each stratum that has an event."""
    strata, found = np.zeros(len(time), np.int64) if strata is None else strata, []
    for stratum in np.unique(strata[event]):
        members = np.flatnonzero((strata == stratum) & (time >= time[event & (strata == stratum)].min()))
        samples = members[np.lexsort((event[members], -time[members]))]
        events = np.flatnonzero(event[samples])
        times = -time[samples[events]]
        first, last = np.searchsorted(times, times, "left"), np.searchsorted(times, times, "right") - 1
        found.append(RiskSets(samples, events, events[first], events[last] + 1))
    return found


class Derivatives(NamedTuple):
    log_likelihood: DeviceArray
    score: DeviceArray
    information: DeviceArray


class Stratum:
    """``x`` is models × terms × samples, and 0 where ``seen``, models × samples, is."""

    def __init__(self, sets: RiskSets, x: DeviceArray, seen: DeviceArray, xp: Any) -> None:
        self.xp, self.x, self.seen = xp, x, seen
        self.events, self.before, self.after = (xp.asarray(positions) for positions in sets[1:])
        self.happened = xp.take(seen, self.events, axis=-1)
        counts = xp.cumulative_sum(seen, axis=-1, include_initial=True)
        first, own, last = (xp.take(counts, at, axis=-1) for at in (self.before, self.events, self.after))
        self.removed = (own - first) / xp.clip(last - first, 1.0, None)
        self.observed = xp.vecdot(xp.take(x, self.events, axis=-1), self.happened[:, None, :])
        # For each sample, how many of the events have it in their risk set after, and before, their tied events.
        positions = np.arange(len(sets.samples))
        self.reach = [
            xp.asarray(len(ends) - np.searchsorted(ends, positions, "right")) for ends in (sets.after, sets.before)
        ]

    def _risk_sums(self, values: DeviceArray, removed: DeviceArray) -> DeviceArray:
        sums = self.xp.cumulative_sum(values, axis=-1, include_initial=True)
        whole = self.xp.take(sums, self.after, axis=-1)
        return whole - removed * (whole - self.xp.take(sums, self.before, axis=-1))

    def derivatives(self, coefficients: DeviceArray) -> Derivatives:
        xp, x = self.xp, self.x
        linear = (coefficients[:, None, :] @ x)[:, 0, :]
        highest = xp.max(linear, axis=-1, keepdims=True)
        log_risk = xp.clip(linear - highest, _LEAST_LOG_RISK, None)
        risk = xp.exp(log_risk) * self.seen
        totals = xp.where(self.happened > 0, self._risk_sums(risk, self.removed), 1.0)
        hazard = self.happened / totals
        means = self._risk_sums(x * risk[:, None, :], self.removed[:, None, :]) * hazard[:, None, :]
        exposure = sum(
            xp.take(xp.cumulative_sum(xp.flip(part, axis=-1), axis=-1, include_initial=True), reach, axis=-1)
            for part, reach in zip((hazard * (1 - self.removed), hazard * self.removed), self.reach, strict=True)
        )
        # Each sample's expected number of events weighs its x xᵀ, in place of a sum over every risk set.
        information = (x * (risk * exposure)[:, None, :]) @ x.mT - means @ means.mT
        log_likelihood = xp.vecdot(xp.take(log_risk, self.events, axis=-1) - xp.log(totals), self.happened)
        return Derivatives(log_likelihood, self.observed - xp.sum(means, axis=-1), information)
