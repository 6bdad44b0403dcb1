"""Directs the edges among the hubs by a time course, and finds the genes that no other hub drives."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.study import TimeCourse
from genesift.engine.errors import InputError
from genesift.engine.methods.forest.diff_genes import Hubs
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.draws import draws, task_key
from genesift.kernels.series.dependence import granger, granger_points, pearson
from genesift.kernels.series.unit_root import dickey_fuller, engle_granger, unit_root_points

CORRELATION_ALPHA, ALPHA = 0.01, 0.05
SHUFFLES = 100
_STATIONARY = ("unit_root_p_a", "unit_root_p_b")
_COINTEGRATED = ("cointegration_p_a_to_b", "cointegration_p_b_to_a")
_PREDICTS = ("granger_p_a_to_b", "granger_p_b_to_a")
_DIRECTIONS = ("a_to_b", "b_to_a")
_PAIR = ["gene_a", "gene_b"]


def _points_needed(lag: int) -> int:
    return max(granger_points(lag), unit_root_points(lag))


class PairTester:
    """Tests pairs of genes on one time course, each pair once. Pairs come as the columns ``gene_a`` and ``gene_b``."""

    def __init__(self, course: TimeCourse, lag: int, device: Device) -> None:
        _check_length(course, lag)
        self.course, self._lag, self._device = course, lag, device
        self._known = self._test(np.empty(0, np.int64))

    def tests(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """The pairs whose genes can both be tested, with their p-values and the direction of their edge, if any."""
        pairs, keys = self._testable(pairs)
        if len(new := np.setdiff1d(keys, self._known.index)):
            self._known = pd.concat([self._known, self._test(new)]) if len(self._known) else self._test(new)
        return pairs.join(self._known.loc[keys].reset_index(drop=True))

    def shuffled_edge_counts(self, pairs: pd.DataFrame, seed: int) -> Ints:
        """The number of directed edges for each of some random orders of the time points.

        All genes take the same order, so their correlations stay, and only what comes before what is lost.
        """
        keys, points = self._testable(pairs)[1], np.arange(len(self.course.values))
        orders = (np.argsort(draws(task_key(seed, "time points", k), points)) for k in range(SHUFFLES))
        return np.array([self._test(keys, order)[list(_DIRECTIONS)].to_numpy().sum() for order in orders], np.int64)

    def _testable(self, pairs: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
        """Those pairs, and a number for each."""
        a, b = (self.course.genes.get_indexer(pd.Index(pairs[end])) for end in _PAIR)
        rows = (a >= 0) & (b >= 0)
        return pairs[rows].reset_index(drop=True), (a * len(self.course.genes) + b)[rows]

    def _test(self, keys: Ints, order: Ints | None = None) -> pd.DataFrame:
        genes, indices = np.unique(np.column_stack(np.divmod(keys, len(self.course.genes))), return_inverse=True)
        series = self.course.on_grid(genes, order)
        return _pair_tests(series, indices.reshape(-1, 2), self._lag, self._device).set_axis(keys.tolist())


def _check_length(course: TimeCourse, lag: int) -> None:
    points = min(len(course.values), len(course.grid))
    if points < _points_needed(lag):
        possible = [shorter for shorter in range(1, lag) if _points_needed(shorter) <= points]
        fix = f"Use --lag {possible[-1]} or less" if possible else "Give a longer time course, or none"
        raise InputError(
            f"{course.source}: the series is too short for its lag. It has {points} evenly spaced time points, and "
            f"the tests at lag {lag} need {_points_needed(lag)}. {fix}."
        )


def _pair_tests(series: Floats, pairs: Ints, lag: int, device: Device) -> pd.DataFrame:
    """The paper's tests in its order. A pair that is not correlated gets no others."""
    r, p = pearson(series, pairs, device=device)
    correlated = p < CORRELATION_ALPHA
    both_ways = np.stack([pairs[correlated], pairs[correlated, ::-1]], axis=1).reshape(-1, 2)
    unit_root, cointegration, prediction = np.full((3, len(pairs), 2), np.nan)
    unit_root[correlated] = dickey_fuller(series, lag=lag, device=device)[pairs[correlated]]
    cointegration[correlated] = engle_granger(series, both_ways, lag=lag, device=device).reshape(-1, 2)
    prediction[correlated] = granger(series, both_ways, lag=lag, device=device).reshape(-1, 2)

    comparable = (unit_root < ALPHA).all(axis=1, keepdims=True) | (cointegration < ALPHA)
    directed = comparable & (prediction < ALPHA) & (prediction[:, ::-1] >= ALPHA)
    groups = {_STATIONARY: unit_root, _COINTEGRATED: cointegration, _PREDICTS: prediction, _DIRECTIONS: directed}
    columns = {name: values[:, k] for names, values in groups.items() for k, name in enumerate(names)}
    return pd.DataFrame({"r": r, "pearson_p": p, **columns})


class Roles(NamedTuple):
    """Each gene is in one of these, in the order in which the genes were given."""

    independent: tuple[str, ...]
    """No edge comes in, or it lies on a cycle."""
    direct: tuple[str, ...]
    """An edge comes in from an independent gene."""
    indirect: tuple[str, ...]
    """Edges come in only from other dependants."""


def roles(genes: Sequence[str], edges: Iterable[tuple[str, str]]) -> Roles:
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(genes)
    graph.add_edges_from(edges)
    kept = {gene for gene, count in graph.in_degree if count == 0}
    kept.update(*(group for group in nx.strongly_connected_components(graph) if len(group) > 1))
    direct = nx.node_boundary(graph, kept)
    return Roles._make(tuple(g for g in genes if g in group) for group in (kept, direct, set(genes) - kept - direct))


class Causality(NamedTuple):
    tests: pd.DataFrame
    """A row for each interacting pair of hubs that the time course has."""
    edges: pd.DataFrame
    """A row for each directed edge, from ``cause`` to ``effect``."""
    roles: Roles


def find_causality(hubs: Hubs, tester: PairTester) -> Causality:
    # Summing text joins it, and far faster than a Python call for each pair would.
    types = (hubs.edges["type"] + "; ").groupby([hubs.edges[end] for end in _PAIR]).sum().str.removesuffix("; ")
    tests, parts = tester.tests(types.reset_index(name="types")), []
    for direction, step in zip(_DIRECTIONS, (1, -1), strict=True):
        rows = tests.loc[tests[direction], [*_PAIR[::step], "types", "r", *_PREDICTS[::step]]]
        parts.append(rows.set_axis(["cause", "effect", "types", "r", "granger_p", "reverse_p"], axis=1))
    edges = pd.concat(parts).sort_values(["cause", "effect"], ignore_index=True)
    return Causality(tests, edges, roles(list(hubs.genes), zip(edges["cause"], edges["effect"], strict=True)))


def edges_by_type(hubs: Hubs, causality: Causality | None) -> pd.DataFrame:
    """The paper's Table 4. A pair that has several types of edge counts under each."""
    edges = hubs.edges
    flags = pd.DataFrame({"type": edges["type"], "hub_edges": True})
    if causality:
        tests, kept = causality.tests, list(causality.roles.independent)
        pairs, tested = (pd.MultiIndex.from_frame(table[_PAIR]) for table in (edges, tests))
        flags["tested"] = pairs.isin(tested)
        flags["arrows"] = pairs.isin(tested[(tests["a_to_b"] | tests["b_to_a"]).to_numpy()])
        flags["arrows_among_independent"] = flags["arrows"] & edges[_PAIR].isin(kept).all(axis=1)
    counts = flags.groupby("type").sum().reindex(list(hubs.types), fill_value=0).reset_index()
    return counts.assign(share_with_arrow=counts["arrows"] / counts["hub_edges"]) if causality else counts
