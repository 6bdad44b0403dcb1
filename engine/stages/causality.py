"""The causal stage: the arrows among the hubs, and the genes that no other hub drives."""

from dataclasses import dataclass

import pandas as pd

from genesift.engine.stages.arrows import PairTester, as_arrows
from genesift.engine.stages.graph import Roles, roles
from genesift.engine.stages.hubs import Hubs

_PAIR = ["gene_a", "gene_b"]


@dataclass(frozen=True, eq=False)
class Causality:
    tester: PairTester
    tests: pd.DataFrame
    """A row for each interacting pair of hubs that the time course has."""
    arrows: pd.DataFrame
    roles: Roles


def find_causality(hubs: Hubs, tester: PairTester) -> Causality:
    # Summing text joins it, and far faster than a Python call for each pair would.
    types = (hubs.edges["type"] + "; ").groupby([hubs.edges[end] for end in _PAIR]).sum().str.removesuffix("; ")
    tests = tester.tests(types.reset_index(name="types"))
    arrows = as_arrows(tests)
    ends = zip(arrows["cause"], arrows["effect"], strict=True)
    return Causality(tester, tests, arrows, roles(list(hubs.genes), ends))


def edges_by_type(hubs: Hubs, causality: Causality | None) -> pd.DataFrame:
    """The paper's Table 4. A pair that has several types of edge counts under each."""
    edges = hubs.edges
    marks = pd.DataFrame({"type": edges["type"], "hub_edges": True})
    if causality:
        tests, kept = causality.tests, list(causality.roles.independent)
        pairs, tested = (pd.MultiIndex.from_frame(table[_PAIR]) for table in (edges, tests))
        marks["tested"] = pairs.isin(tested)
        marks["arrows"] = pairs.isin(tested[(tests["a_to_b"] | tests["b_to_a"]).to_numpy()])
        marks["arrows_among_independent"] = marks["arrows"] & edges[_PAIR].isin(kept).all(axis=1)
    counts = marks.groupby("type").sum().reindex(list(hubs.types), fill_value=0).reset_index()
    return counts.assign(share_with_arrow=counts["arrows"] / counts["hub_edges"]) if causality else counts
