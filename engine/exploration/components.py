"""Principal components of the samples. Genes are centred, and not scaled."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from genesift.kernels.arrays import Floats

MAX_COMPONENTS = 100
LARGEST_FULL_SVD = 500
"""Of the matrix's shorter side. Past it, Lanczos finds the top components alone, as exactly."""
SMALLEST_SHARE = 1e-12
"""Of the variance. A component with less is rounding error."""


class Components(NamedTuple):
    scores: pd.DataFrame
    """Samples × components."""
    loadings: pd.DataFrame
    """Genes × components. Each has unit length, and its largest entry is positive."""
    variance: pd.DataFrame
    """A row for each component."""


def principal_components(values: Floats, genes: list[str], most: int) -> Components:
    solver = "full" if min(values.shape) <= LARGEST_FULL_SVD else "arpack"
    pca = PCA(min(most, *values.shape), svd_solver=solver, random_state=0)
    scores = pca.fit_transform(values)
    count = int((pca.explained_variance_ratio_ > SMALLEST_SHARE).sum())
    names, shares = [f"PC{k + 1}" for k in range(count)], pca.explained_variance_ratio_[:count]
    variance = {"variance": pca.explained_variance_[:count], "share": shares, "cumulative_share": np.cumsum(shares)}
    return Components(
        pd.DataFrame(scores[:, :count], columns=names),
        pd.DataFrame(pca.components_[:count].T, index=genes, columns=names),
        pd.DataFrame({"component": names, **variance}),
    )
