"""Harrell's concordance within one cohort, as R's ``survival::concordance`` defines it with ``reverse=TRUE``.

A pair is comparable if one sample has its event while the other is still at risk: later, or censored at that same
time. It is concordant if the earlier sample has the higher score, and tied scores count a half.

Samples are put in order of time and halved until the parts are small. Pairs within a part are compared one by one.
Those that straddle a cut are the pairs of an AUC: the events before it against everyone after it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.auc import SAME_SCORE, ordered_pairs, row_aucs

_LARGEST_PART = 512


class _Timeline(NamedTuple):
    """Samples in order of time, with events before the censorings that they tie with."""

    order: Ints
    event: Bools
    later: Ints
    """For each position, the first whose sample outlasts it. An event is comparable with all from there on."""

    def events(self, start: int, stop: int) -> Ints:
        return start + np.flatnonzero(self.event[start:stop])

    def parts(self, start: int, stop: int) -> Iterator[tuple[int, int | None, int]]:
        """Ranges that between them hold each comparable pair once, with the cut if only pairs across it count."""
        if not len(self.events(start, stop)) or self.later[start] >= stop:
            return
        if stop - start <= _LARGEST_PART:
            yield start, None, stop
            return
        ends = self.later[start:stop]
        ends = ends[ends < stop]
        cut = int(ends[np.abs(2 * ends - start - stop).argmin()])
        if len(self.events(start, cut)):
            yield start, cut, stop
        yield from self.parts(start, cut)
        yield from self.parts(cut, stop)

    def across(self, start: int, cut: int, stop: int) -> tuple[Ints, Bools]:
        """The positions whose pairs straddle the cut, and which of them are the earlier events."""
        positions = np.concatenate([self.events(start, cut), np.arange(cut, stop)])
        return positions, positions < cut


def _timeline(time: Floats, event: Bools) -> _Timeline:
    keys = 2 * np.unique(time, return_inverse=True)[1] + ~event
    order = np.argsort(keys, kind="stable")
    return _Timeline(order, event[order], np.searchsorted(keys[order], keys[order], "right"))


def _ranks(scores: Floats) -> Ints:
    """Dense ranks along each row, the same for scores that differ by rounding alone, in the narrowest type."""
    order = np.argsort(scores, axis=1)
    ascending = np.take_along_axis(scores, order, axis=1)
    slack = SAME_SCORE * np.abs(scores).max(axis=1, initial=0, keepdims=True)
    ranks = np.zeros(scores.shape, np.min_scalar_type(scores.shape[1]))
    np.put_along_axis(ranks, order[:, 1:], np.cumsum(np.diff(ascending) > slack, axis=1, dtype=ranks.dtype), axis=1)
    return ranks


def comparable_pairs(time: Floats, event: Bools) -> int:
    line = _timeline(time, event)
    return int((len(time) - line.later[line.event]).sum())


def concordant_pairs(scores: Floats, time: Floats, event: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """The weight of the concordant pairs, ties at half, and of all comparable pairs.

    ``weights`` is replicates × samples, and there is one result for each replicate.
    """
    line = _timeline(time, event)
    ranks, weights = _ranks(scores[None, line.order])[0].astype(np.float64), weights.take(line.order, axis=1)
    concordant, comparable = np.zeros((2, len(weights)))
    for start, cut, stop in line.parts(0, len(time)):
        if cut is None:
            events = line.events(start, stop)
            outlasts = np.arange(start, stop)[:, None] >= line.later[events]
            credit = outlasts * (np.sign(ranks[events] - ranks[start:stop, None]) + 1) / 2
            earlier = weights.take(events, axis=1)
            ordered, pairs = (np.vecdot(weights[:, start:stop] @ matrix, earlier) for matrix in (credit, outlasts))
        else:
            positions, early = line.across(start, cut, stop)
            ordered, pairs = ordered_pairs(ranks[positions], early, weights.take(positions, axis=1))
        concordant += ordered
        comparable += pairs
    return concordant, comparable


def concordance(scores: Floats, time: Floats, event: Bools) -> float:
    """NaN without a comparable pair."""
    concordant, comparable = concordant_pairs(scores, time, event, np.ones((1, len(time))))
    return float(concordant[0] / comparable[0]) if comparable[0] else np.nan


def row_concordances(scores: Floats, time: Floats, event: Bools) -> Floats:
    """The concordance of each of many rows of scores, or NaN without a comparable pair."""
    line, pairs = _timeline(time, event), comparable_pairs(time, event)
    if not pairs:
        return np.full(len(scores), np.nan)
    ranks = np.ascontiguousarray(_ranks(scores.take(line.order, axis=1)).T)
    halves = np.zeros(len(scores))
    for start, cut, stop in line.parts(0, len(time)):
        if cut is None:
            for position in line.events(start, stop):
                own, others = ranks[position], ranks[line.later[position] : stop]
                halves += ((own > others).view(np.uint8) + (own >= others).view(np.uint8)).sum(axis=0, dtype=np.uint16)
        else:
            positions, early = line.across(start, cut, stop)
            halves += np.rint(2 * early.sum() * (stop - cut) * row_aucs(ranks[positions].T.astype(np.float64), early))
    return halves / (2 * pairs)
