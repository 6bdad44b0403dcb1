"""The genes that stand in for an RDFS panel that is larger than ``--size`` allows."""

import numpy as np

from genesift.kernels.arrays import Ints


def strongest_kept(counts: Ints, ranks: Ints, size: int) -> Ints:
    """The columns, in order, of the ``size`` best-ranked candidates that any run kept.

    ``counts`` says how many runs kept each candidate, and ``ranks`` has no ties. One run is enough: strong genes
    can replace each other and so split the vote, while a frequent gene may only cancel the noise of others.
    """
    kept = np.flatnonzero(counts)
    return np.sort(kept[np.argsort(ranks[kept])[:size]])
