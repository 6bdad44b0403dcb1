"""Hubs: the genes with the most neighbours among the diff-genes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import counted
from genesift.engine.stages.options import MAX_GENES, StageOptions
from genesift.engine.studies.network import Network

MIN_HUBS = 2
"""If a least degree leaves fewer, the hubs are chosen by their number after all."""


class Hubs(NamedTuple):
    genes: pd.Index
    """Strongest first."""
    degrees: "pd.Series[int]"
    """Of every gene from which they were chosen."""
    edges: pd.DataFrame
    """The columns ``gene_a``, ``gene_b`` and ``type``, with a row for each type of edge between two hubs."""
    types: tuple[str, ...]
    """All that the network has."""
    cautions: list[str]


def find_hubs(pool: pd.Index, network: Network, options: StageOptions) -> Hubs:
    """``pool`` has the strongest gene first, which settles ties."""
    degrees, count, cautions = network.degrees(pool), options.hubs, []
    if options.min_degree is not None:
        passing = int((degrees >= options.min_degree).sum())
        if passing > MAX_GENES:
            raise InputError(
                f"{network.source}: --min-degree {options.min_degree} leaves {passing:,} hubs, and the limit is "
                f"{MAX_GENES:,}. Raise it."
            )
        if passing >= MIN_HUBS:
            count = passing
        else:
            cautions.append(
                f"--min-degree {options.min_degree} leaves {counted(passing, 'hub')}, as the highest degree is "
                f"{degrees.max():,}. The {min(count, len(pool)):,} genes of highest degree were taken instead."
            )
    if not degrees.any():
        cautions.append(
            f"No edge of {network.source} joins two of the {len(pool):,} genes that came to it, "
            "so the hubs are simply the strongest of them."
        )
    hubs = pool[np.sort(np.argsort(-degrees, kind="stable")[:count])]
    return Hubs(hubs, pd.Series(degrees, pool), network.among(hubs), network.types, cautions)
