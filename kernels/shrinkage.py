"""Empirical Bayes shrinkage of z statistics, which undoes the winner's curse of the genes that a search takes.

The effects are taken to come from a mixture of normal distributions about zero, whose weights are fitted by EM
(adaptive shrinkage: Stephens, Biostatistics 2017). A posterior mean holds however its gene was selected.
"""

import numpy as np

from genesift.kernels.arrays import Floats

_VARIANCES = 1 + np.append(0, 2.0 ** np.arange(-1, 12))
"""Of z in each component: its noise, and that of the effects."""
_STEP, _LARGEST = 0.1, 40.0
"""The fit sees |z| on a grid, so that its cost does not grow with the genes."""
_ITERATIONS = 300


def _densities(z: Floats) -> Floats:
    densities: Floats = np.exp(-0.5 * z[:, None] ** 2 / _VARIANCES) / np.sqrt(_VARIANCES)
    return densities


def posterior_shares(z: Floats, weights: Floats) -> Floats:
    """For each z, its effect's posterior mean as a share of it. ``weights`` says how many genes each stands for."""
    size = np.minimum(np.abs(z), _LARGEST)
    # Each is shared between its two neighbours on the grid, so that rounding errors move nothing by a step.
    below, above = np.divmod(size / _STEP, 1)
    counts = np.bincount(
        np.concatenate([below, below + 1]).astype(np.int64), np.tile(weights, 2) * np.append(1 - above, above)
    )
    grid, counts = _densities(np.flatnonzero(counts).astype(np.float64) * _STEP), counts[counts > 0] / counts.sum()
    # EM is slow to empty a component, so it starts with most genes null.
    mixture = 0.25 ** np.arange(len(_VARIANCES))
    for _ in range(_ITERATIONS):
        mixture = mixture * ((counts / (grid @ mixture)) @ grid)
    posterior = _densities(size) * mixture
    shares: Floats = posterior @ (1 - 1 / _VARIANCES) / posterior.sum(axis=1)
    return shares


def class_effects(residuals: Floats, contrast: Floats, cohorts: int) -> tuple[Floats, Floats]:
    """Each centred gene's slopes on ``contrast``, and its t with each column alone. Both are columns × genes.

    ``contrast`` is samples × columns, centred within cohorts. With one column of classes, a slope is their difference.
    With a column for each class, it is that class's distance from the mean of the classes.
    """
    squares, products = np.einsum("ij,ij->j", residuals, residuals), contrast.T @ residuals
    gram = contrast.T @ contrast
    information = np.where(gram.diagonal() > 0, gram.diagonal(), 1.0)[:, None]
    noise = np.maximum(squares - products**2 / information, 1e-12 * squares + 1e-300)
    slopes = products / information if len(gram) == 1 else np.linalg.pinv(gram, 1e-10, hermitian=True) @ products
    return slopes, products * np.sqrt(max(len(contrast) - cohorts - 1, 1) / (information * noise))


def surviving_shares(chosen: Floats, sampled: Floats, genes: int) -> list[Floats]:
    """``posterior_shares`` for the z of the chosen genes, and for that of a sample which stands for all the others."""
    counts = [chosen.shape[-1], sampled.shape[-1]]
    z, weights = np.hstack([chosen, sampled]), np.repeat([1, max(genes - counts[0], 0) / counts[1]], counts)
    shares = posterior_shares(z.ravel(), np.broadcast_to(weights, z.shape).ravel()).reshape(z.shape)
    return np.split(shares, counts[:1], axis=-1)
