"""The directed graph: which genes are globally independent, and its GraphML.

networkx is imported where it is used, so that scoring with a signature does not load it.
"""

import io
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Roles(NamedTuple):
    """Each gene is in one of these, in the order in which the genes were given."""

    independent: tuple[str, ...]
    """No arrow comes in, or it lies on a cycle."""
    direct: tuple[str, ...]
    """An arrow comes in from an independent gene."""
    indirect: tuple[str, ...]
    """Arrows come in only from other dependants."""


def roles(genes: Sequence[str], arrows: Iterable[tuple[str, str]]) -> Roles:
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(genes)
    graph.add_edges_from(arrows)
    kept = {gene for gene, count in graph.in_degree if count == 0}
    kept.update(*(group for group in nx.strongly_connected_components(graph) if len(group) > 1))
    direct = nx.node_boundary(graph, kept)
    return Roles._make(tuple(g for g in genes if g in group) for group in (kept, direct, set(genes) - kept - direct))


def as_graphml(genes: pd.DataFrame, arrows: pd.DataFrame) -> str:
    """``genes`` is indexed by name, and ``arrows`` has a ``cause`` and an ``effect``. Other columns are attributes."""
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from((_as_xml(gene), _attributes(row)) for gene, row in genes.to_dict("index").items())
    for row in map(_attributes, arrows.to_dict("records")):
        graph.add_edge(row.pop("cause"), row.pop("effect"), **row)
    file = io.BytesIO()
    nx.write_graphml_xml(graph, file, named_key_ids=True)
    return file.getvalue().decode()


def _attributes(row: Mapping[Hashable, Any]) -> dict[str, Any]:
    return {str(name): _as_xml(value) if isinstance(value, str) else value for name, value in row.items()}


def _as_xml(text: Hashable) -> str:
    """XML cannot hold most control characters, even as entities, so they are spelt out."""
    return _NOT_XML.sub(lambda found: ascii(found.group())[1:-1], str(text))
