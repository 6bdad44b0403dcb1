"""Finds samples of one person by their profiles, after doppelgangR (Waldron et al., JNCI 2016).

As there, each cohort's own level and spread are taken out of every gene, samples are correlated, and pairs that stand
out in Fisher's z are reported. The background here is a sample's other neighbours and not all pairs, since classes,
batches and subtypes make many pairs alike, and only a copy makes a single one. See docs/shared-patients.md.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from genesift.engine.data.scaling import observed_mean
from genesift.engine.data.study import Cohort
from genesift.kernels.arrays import Floats, Ints

MIN_SAMPLES, MIN_GENES, MAX_GENES = 4, 5, 2000
NEIGHBOURS = 8
"""Of each sample of a pair: what they share with it is a subtype or a batch, and is regressed out."""
CLEAR_GAP, SUSPECT_GAP = 9.0, 2.5
"""How far a pair lies above its runner-up, in the usual steps between neighbours."""
MIN_PARTIAL, CLEAR_PARTIAL = 0.4, 0.85
SUSPECT_Z, MIN_Z, CLEAR_Z = 4.0, 5.0, 12.0
"""Of the partial correlation, were genes independent. This is what binds in a table of few genes."""
ABOVE_RUNNERS_UP = 0.15
"""In Fisher's z, over their upper quartile. A subtype of two is no closer than the larger subtypes are."""
MIN_SUSPECTS, MIN_SUSPECT_SHARE = 4, 0.25
"""Suspect pairs count if they are this many, and this share of the mutual nearest neighbours."""
MIN_NAMESAKES = 6
"""Two cohorts use the same ids if this many of the shared ones, and half, are mutual nearest neighbours."""
REPLICATE_CORRELATION, MAX_REPLICATES = 0.95, 4
_ENOUGH_LEVELS, _BLOCK_CELLS = 8, 1 << 21
_GENES_FOR_SLOPE = 50
"""With fewer, a sample's slope takes out more of the person than of the platform."""
_MAX_CORRELATION = 1 - 1e-6


class Doppelganger(NamedTuple):
    """Two samples, each as its cohort's place and its row."""

    first: tuple[int, int]
    second: tuple[int, int]
    correlation: float


class _Profiles(NamedTuple):
    cohort: Cohort
    unit_rows: NDArray[np.float32]
    genes: float
    """One with few distinct values counts in part, since unrelated samples often tie in it."""
    ids: list[set[str]]

    def rest_of_class(self, y: int, without: list[int]) -> NDArray[np.float32]:
        members = self.cohort.classes == y
        members[without] = False
        total: NDArray[np.float32] = members.astype(np.float32) @ self.unit_rows / max(members.sum(), 1)
        return total


class _Nearest(NamedTuple):
    """For each sample, its neighbours in another cohort or its own, the nearest first."""

    rows: Ints
    z: Floats
    """Fisher's. NaN where there is no further neighbour."""


def doppelgangers(cohorts: Sequence[Cohort], ids: Sequence[list[set[str]]]) -> list[Doppelganger]:
    """The cohorts must have the same genes. Two samples that share one of their ``ids`` need less evidence."""
    if not cohorts or len(columns := _variable_genes(cohorts)) < MIN_GENES:
        return []
    profiles = {
        k: _Profiles(cohort, _ranked_deviations(values := cohort.values[:, columns]), _effective_genes(values), ids[k])
        for k, cohort in enumerate(cohorts)
        if len(cohort) >= MIN_SAMPLES
    }
    return [
        Doppelganger((a, i), (b, j), float(profiles[a].unit_rows[i] @ profiles[b].unit_rows[j]))
        for a, b in combinations_with_replacement(profiles, 2)
        for i, j in _pairs(profiles[a], profiles[b])
    ]


def _variable_genes(cohorts: Sequence[Cohort]) -> Ints:
    """Evenly spaced among the more variable half. The most variable alone would be the genes of tissues."""
    # A gene that a platform lacks would lower all of its correlations.
    shared = np.flatnonzero(np.all([cohort.measured for cohort in cohorts], axis=0))
    columns = shared if len(shared) >= MIN_GENES else np.arange(len(cohorts[0].genes))
    columns = columns[:: max(1, len(columns) // (2 * MAX_GENES))]
    spreads = pd.DataFrame([pd.DataFrame(cohort.values[:, columns]).std() for cohort in cohorts])
    order = np.argsort(-spreads.rank(axis=1, pct=True).mean().to_numpy(), kind="stable")
    order = order[(spreads > 0).any().to_numpy()[order]][: max(MAX_GENES // 2, len(order) // 2)]
    return np.sort(columns[order[np.linspace(0, len(order) - 1, min(len(order), MAX_GENES)).astype(int)]])


def _effective_genes(values: Floats) -> float:
    steps = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)
    return max(float(np.minimum(steps / min(_ENOUGH_LEVELS, len(values) - 1), 1).sum()), 1)


def _ranked_deviations(values: Floats) -> NDArray[np.float32]:
    """Each gene's ranks across the samples, net of each sample's loading and dynamic range, as rows of length 1.

    In ranks, two samples that are extreme in the same few genes, as two liver metastases are, correlate little.
    """
    levels = np.nan_to_num(observed_mean(values))
    deviations, terms = values - levels, np.array([np.ones(len(levels)), levels * (len(levels) >= _GENES_FOR_SLOPE)])
    # A gap, and a gene that is constant here, would be ranked by the samples' lines alone.
    unknown = np.isnan(deviations) | (np.fmax.reduce(values) == np.fmin.reduce(values))
    deviations[unknown] = 0
    deviations -= deviations @ np.linalg.pinv(terms) @ terms
    deviations[unknown] = np.nan
    ranks = pd.DataFrame(deviations.round(9)).rank().to_numpy(np.float32)
    ranks = np.nan_to_num(ranks - ((~unknown).sum(axis=0, dtype=np.float32) + 1) / 2)
    ranks -= ranks.mean(axis=1, keepdims=True) * ~unknown
    unit_rows: NDArray[np.float32] = ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-6)
    return unit_rows


def _nearest(own: _Profiles, other: _Profiles) -> _Nearest:
    """A block of rows at a time, so that no table of all pairs is held. A patient's own samples are no neighbours."""
    count, step = min(NEIGHBOURS + 1, len(other.cohort)), max(1, _BLOCK_CELLS // len(other.cohort))
    rows, z = np.zeros((len(own.cohort), NEIGHBOURS + 1), np.int64), np.full((len(own.cohort), NEIGHBOURS + 1), np.nan)
    patients = pd.factorize(own.cohort.samples["patient"])[0] if own is other else None
    for block in (slice(start, start + step) for start in range(0, len(own.cohort), step)):
        r = own.unit_rows[block] @ other.unit_rows.T
        if patients is not None:
            r[patients[block, None] == patients] = -np.inf
        top = np.argpartition(r, -count, axis=1)[:, -count:]
        rows[block, :count] = np.take_along_axis(top, np.argsort(-np.take_along_axis(r, top, 1), axis=1), 1)
        best = np.take_along_axis(r, rows[block, :count], 1).astype(np.float64)
        z[block, :count] = np.where(best > -np.inf, np.arctanh(best.clip(-_MAX_CORRELATION, _MAX_CORRELATION)), np.nan)
    return _Nearest(rows, z)


def _usual_step(z: Floats, genes: float) -> float:
    """In an exponential tail, k times the step from the k-th neighbour to the next has one mean for every k."""
    steps = (-np.diff(z[:, 1:6]) * np.arange(2, 6)).ravel()
    steps = steps[~np.isnan(steps)]
    return max(float(np.median(steps) / np.log(2)), 0.4 / genes**0.5) if len(steps) else np.inf


def _pairs(a: _Profiles, b: _Profiles) -> list[tuple[int, int]]:
    in_b, genes = _nearest(a, b), min(a.genes, b.genes)
    in_a = in_b if a is b else _nearest(b, a)
    both = np.vstack([in_b.z, in_a.z])
    if np.isinf(step := _usual_step(both, genes)):
        return []
    usual = np.nanquantile(both[:, 1], 0.75) + ABOVE_RUNNERS_UP
    mutual = [(i, int(j)) for i, j in enumerate(in_b.rows[:, 0]) if in_a.rows[j, 0] == i and (a is not b or i < j)]
    namesakes = _namesakes(a, b)
    confirmed = len(namesakes.intersection(mutual)) >= max(MIN_NAMESAKES, len({i for i, _ in namesakes}) / 2)
    found, suspects = set(namesakes if confirmed else ()), set[tuple[int, int]]()
    for i, j in mutual:
        z = in_b.z[i, 0]
        gap = (z - max(in_b.z[i, 1], in_a.z[j, 1])) / step
        if not gap >= SUSPECT_GAP or z < usual or (z < np.arctanh(REPLICATE_CORRELATION) and _rare_class(a, b, i, j)):
            continue
        others = _background(a, b, in_a.rows[j], in_b.rows[i])
        partial = _partial_correlation(a.unit_rows[i], b.unit_rows[j], others)
        evidence = np.arctanh(partial) * np.sqrt(max(genes - len(others) - 3, 0))
        if partial >= MIN_PARTIAL and evidence >= SUSPECT_Z:
            apart = evidence >= MIN_Z and (gap >= CLEAR_GAP or (i, j) in namesakes)
            (found if apart or (partial >= CLEAR_PARTIAL and evidence >= CLEAR_Z) else suspects).add((i, j))
    if len(found | suspects) >= max(MIN_SUSPECTS, MIN_SUSPECT_SHARE * len(mutual)):
        found |= suspects
    found |= {(min(i, j), max(i, j)) if a is b else (i, j) for i, j in _replicates(in_b, step, genes)}
    return sorted(found if a is b else found | {(i, j) for j, i in _replicates(in_a, step, genes)})


def _namesakes(a: _Profiles, b: _Profiles) -> set[tuple[int, int]]:
    rows = {} if a is b else {name: j for j, own in enumerate(b.ids) for name in own}
    return {(i, rows[name]) for i, own in enumerate(a.ids) for name in own & rows.keys()}


def _rare_class(a: _Profiles, b: _Profiles, i: int, j: int) -> bool:
    """Whether the two have a class with too few others to show what it makes alike."""
    y = a.cohort.classes[i]
    return bool(b.cohort.classes[j] == y and max((one.cohort.classes == y).sum() for one in (a, b)) <= 3)


def _background(a: _Profiles, b: _Profiles, in_a: Ints, in_b: Ints) -> NDArray[np.float32]:
    """A pair's other neighbours, and the mean of the rest of its class. ``in_a`` and ``in_b`` start with the pair."""
    count = max(1, min(NEIGHBOURS, len(a.cohort) // 4, len(b.cohort) // 4, a.unit_rows.shape[1] // 20))
    i, j = in_a[0], in_b[0]
    rows = [a.unit_rows[in_a[1 : count + 1]], b.unit_rows[in_b[1 : count + 1]]]
    if (y := a.cohort.classes[i]) == b.cohort.classes[j]:
        rows.append(a.rest_of_class(y, [i, j]) if a is b else a.rest_of_class(y, [i]) + b.rest_of_class(y, [j]))
    return np.vstack(rows)


def _partial_correlation(first: NDArray[np.float32], second: NDArray[np.float32], others: NDArray[np.float32]) -> float:
    pair, given = np.array([first, second], np.float64), others.astype(np.float64)
    one, two = pair - np.linalg.lstsq(given @ given.T, given @ pair.T, rcond=1e-8)[0].T @ given
    return float(np.clip(one @ two / max(np.sqrt((one @ one) * (two @ two)), 1e-6), 0, _MAX_CORRELATION))


def _replicates(nearest: _Nearest, step: float, genes: float) -> Iterator[tuple[int, int]]:
    """Three or four near copies of a sample are each other's runners-up, so their gap comes after the last."""
    for copies in range(2, MAX_REPLICATES):
        last, following = nearest.z[:, copies - 1], nearest.z[:, copies]
        close = (last >= np.arctanh(REPLICATE_CORRELATION)) & (last * np.sqrt(max(genes - 5, 0)) >= CLEAR_Z)
        for i in np.flatnonzero(close & (last - following >= max(CLEAR_GAP * step, 1))):
            yield from ((int(i), int(j)) for j in nearest.rows[i, :copies])
