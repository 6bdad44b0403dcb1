"""Decoy genes, which are related to the outcome as much as a false gene can be. docs/stable.md states the method.

A gene is split into the part that other genes explain and a residual, and its decoy is that part plus the residual
with a random sign for each patient. So it is an approximate knockoff (Candès et al. 2018). The signs keep a patient's
samples, each cohort's variance and the correlations between residuals as they are.

The other genes enter through the strong principal components, and through those that the outcome seems to depend on.
Both are fitted net of the outcome, or genes that share nothing but their response to it would explain each other.
"""

from typing import NamedTuple

import numpy as np

from genesift.engine.data.adjustment import centred_basis
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.draws import draws

FACTOR_MARGIN = 1.2
"""A component counts if its variance is this many times the largest that independent genes give."""
SAMPLES_PER_FACTOR = 5
NEIGHBOURS, NEIGHBOUR_Z = 5, 4.0
"""The most genes on which one is regressed, and the Fisher z that each one's correlation with it must exceed."""
_RIDGE = 1e-6


class Decoys(NamedTuple):
    """Both parts are samples × genes."""

    explained: Floats
    residuals: Floats
    patients: Ints
    cohorts: Ints

    def draw(self, key: int, out: Floats) -> None:
        """Writes a decoy for each gene, centred within cohorts as the genes are."""
        signs = np.where(draws(key, self.patients) % 2 == 1, 1.0, -1.0)
        np.multiply(self.residuals, signs[:, None], out=out)
        centre_within(out, self.cohorts)
        out += self.explained


def centre_within(X: Floats, cohorts: Ints) -> None:
    """In place. Each cohort's rows are together."""
    for part in np.split(X, np.flatnonzero(np.diff(cohorts)) + 1):
        part -= part.mean(axis=0)


def independent_decoys(X: Floats, patients: Ints, cohorts: Ints) -> Decoys:
    """They keep nothing of the other genes, so they stand only for genes that are unrelated to the outcome."""
    return Decoys(np.zeros((1, 1)), X, patients, cohorts)


def knockoff_decoys(X: Floats, contrast: Floats, leading: Ints, patients: Ints, cohorts: Ints) -> Decoys:
    """``X`` and ``contrast`` are centred within cohorts. ``leading`` are the likeliest true genes, best first."""
    basis = centred_basis(contrast)
    effects = basis.T @ X
    net = X - basis @ effects
    loadings, gains, inflation = _factors(net, len(X) - len(np.unique(cohorts)) - basis.shape[1])
    net -= (net @ loadings) @ loadings.T
    effects -= (effects @ loadings * gains) @ loadings.T
    _regress_on_neighbours(net, effects, leading, np.tanh(NEIGHBOUR_Z / np.sqrt(max(patients.max() - 2, 1))))
    net += basis @ effects
    return Decoys(X - net, np.sqrt(inflation) * net, patients, cohorts)


def _factors(net: Floats, degrees: int) -> tuple[Floats, Floats, float]:
    """Genes × orthonormal loadings, and what undoes their overfit in new samples, of which the outcome is one.

    That is a gain for each component's scores, and a factor for the variance that they leave.
    """
    wide, (small, large) = net.shape[1] > len(net), sorted((max(degrees, 1), net.shape[1]))
    variances, vectors = np.linalg.eigh(net @ net.T if wide else net.T @ net)
    total = float(variances.sum())
    edge = total / small * (1 + np.sqrt(small / large)) ** 2  # Marchenko and Pastur's
    strong = np.flatnonzero(variances > FACTOR_MARGIN * edge)[::-1][: max(degrees, 0) // SAMPLES_PER_FACTOR]
    kept, rest = variances[strong], total - float(variances[strong].sum())
    if not len(strong) or rest <= 1e-9 * total:
        return np.zeros((net.shape[1], 0)), np.ones(0), 1.0
    # Of a component's variance λ, the noise gives m, and a new sample has (λ − m)²/λ along its loadings.
    noise = rest / (degrees - len(strong))
    inflation = (total - float(((kept - noise) ** 2 / kept).sum())) / rest
    return net.T @ vectors[:, strong] / np.sqrt(kept) if wide else vectors[:, strong], kept / (kept - noise), inflation


def _regress_on_neighbours(net: Floats, effects: Floats, leading: Ints, least_correlation: float) -> None:
    """In place, on the first leading genes that each is correlated with. ``effects`` follow the fit.

    The most correlated would often be another bystander, which passes on too little of the outcome.
    """
    norms = np.sqrt(np.einsum("ij,ij->j", net, net))
    leading = leading[norms[leading] > 1e-9]
    units, unit_effects = net[:, leading] / norms[leading], effects[:, leading] / norms[leading]
    products = net.T @ units
    linked = np.abs(products) > least_correlation * norms[:, None]
    linked[leading, np.arange(len(leading))] = False
    genes = np.flatnonzero(linked.any(axis=1))
    terms = np.argsort(~linked[genes], axis=1, kind="stable")[:, :NEIGHBOURS]
    used, slopes = linked[genes[:, None], terms], np.zeros((len(genes), len(leading)))
    grams = (units.T @ units)[terms[:, :, None], terms[:, None]] * (used[:, :, None] & used[:, None])
    fits = np.linalg.solve(grams + _RIDGE * np.eye(terms.shape[1]), (products[genes[:, None], terms] * used)[..., None])
    np.put_along_axis(slopes, terms, fits[..., 0], axis=1)
    net[:, genes] -= units @ slopes.T
    effects[:, genes] -= unit_effects @ slopes.T
