"""Tests of whether a gene is associated with the outcome on its own, or only follows genes that are.

Each is a one-sided test of the covariance between the gene's and the outcome's residuals on other genes (Shah and
Peters 2020), with the patient as the unit. The other genes include its rivals: those that explain the most of it.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.kernels.arrays import Bools, Floats, Ints

RIVALS_ALONE = 3
MOST_FACTORS, PATIENTS_PER_FACTOR, GENES_PER_FACTOR = 5, 20, 10
FREQUENT, MAJORITY = 0.3, 0.5
"""The selection frequencies that a gene with a correlated rival needs for the pairwise and the conditional test."""
LINK_Z = 3.5
"""The Fisher z above which two genes count as correlated, net of the outcome."""
_SPANNED = 1e-8
"""A unit column with no more than this sum of squares left is a combination of those regressed out."""


def _are_copies(correlations: Floats) -> Bools:
    """A copy is the same measurement under another name, and no rival. The lasso lets only the first enter."""
    return correlations**2 >= 1 - _SPANNED


class _Columns(NamedTuple):
    values: Floats
    """Samples × columns of unit length."""
    gram: Floats
    basis: Floats
    patients: Ints
    unlinked: Bools
    """Columns × columns: copies, or two that share nothing but their response to the outcome."""

    @staticmethod
    def of(values: Floats, basis: Floats, patients: Ints) -> "_Columns":
        gram, effects = values.T @ values, basis.T @ values
        left = np.maximum(1 - (effects**2).sum(axis=0), _SPANNED)
        correlations = (gram - effects.T @ effects) / np.sqrt(np.outer(left, left))
        unlinked = np.abs(correlations) < np.tanh(LINK_Z / np.sqrt(max(patients.max() - 3, 1)))
        return _Columns(values, gram, basis, patients, unlinked | _are_copies(gram))

    def z(self, gene: int, given: Ints, rivals: int, barred: Bools | None = None) -> float:
        """Net of the ``given`` columns and of that many more, each chosen to leave the least association."""
        # Of several classes, this is the contrast that the gene follows. Of other outcomes, it settles the sign.
        y = self.basis @ (self.basis.T @ self.values[:, gene])
        y /= np.linalg.norm(y)
        pair, products = np.column_stack([self.values[:, gene], y]), np.vstack([self.gram[gene], y @ self.values])
        for step in range(rivals + 1):
            inverse = np.linalg.pinv(self.gram[np.ix_(given, given)], _SPANNED, hermitian=True)
            slopes = products[:, given] @ inverse
            residuals = pair - self.values[:, given] @ slopes.T
            if (squares := (residuals**2).sum(axis=0)).min() <= _SPANNED:
                return 0.0
            if step < rivals:
                rows = self.gram[given]
                left = 1 - (inverse @ rows * rows).sum(axis=0)
                scales = np.sqrt(np.outer(squares, np.where(left > _SPANNED, left, np.inf)))
                with_gene, with_y = (products - slopes @ rows) / scales
                unexplained = np.maximum((1 - with_gene**2) * (1 - with_y**2), _SPANNED)
                partial = (with_y[gene] - with_gene * with_y) / np.sqrt(unexplained)
                partial[_are_copies(self.gram[gene]) if barred is None else barred] = np.inf
                if np.isfinite(partial[rival := partial.argmin()]):
                    given = np.append(given, rival)
        by_patient = np.bincount(self.patients, residuals.prod(axis=1))
        return float(by_patient.sum() / np.linalg.norm(by_patient))


def _factors(X: Floats, basis: Floats, patients: int) -> Floats:
    """Scores on the first principal components of what the outcome leaves, which would otherwise be one of them."""
    count = min(MOST_FACTORS, patients // PATIENTS_PER_FACTOR, X.shape[1] // GENES_PER_FACTOR)
    net, wide = X - basis @ (basis.T @ X), X.shape[1] > len(X)
    vectors = np.linalg.eigh(net @ net.T if wide else net.T @ net)[1][:, ::-1][:, :count]
    scores: Floats = X @ (net.T @ vectors if wide else vectors)
    return scores


class Followers:
    """The tests of the columns that have a selection frequency. Each method gives those that pass at a level.

    ``X`` is centred within cohorts, and the orthonormal ``basis`` spans the outcome. The ``rivals`` may explain a gene.
    """

    def __init__(self, X: Floats, basis: Floats, patients: Ints, frequencies: Floats, rivals: Ints) -> None:
        self._genes = genes = np.union1d(np.flatnonzero(frequencies), rivals)
        values = np.hstack([X[:, genes], _factors(X[:, frequencies < FREQUENT], basis, int(patients.max()) + 1)])
        values /= np.maximum(np.linalg.norm(values, axis=0), np.finfo(float).tiny)
        self._columns, self._factors = _Columns.of(values, basis, patients), np.arange(len(genes), values.shape[1])
        # A component is never a rival, or it would explain every gene of a module that the outcome shifts.
        self._columns.unlinked[:, self._factors] = True
        self._frequencies = frequencies[genes]
        self._alone = np.asarray(self._columns.unlinked[: len(genes)].all(axis=1))

    def conditional(self, level: float) -> Ints:
        """Not explained by several genes together.

        The test of drivers is strong where a few genes drive the outcome, and that given rivals and components where
        the outcome shifts so many genes that none adds much to all the rest.
        """
        passed = self._unexplained(self._factors, RIVALS_ALONE, level, self._tested(MAJORITY))
        return self._genes[np.union1d(passed, self._drivers(level))]

    def pairwise(self, level: float, conditional_level: float) -> Ints:
        """The drivers, and the genes that neither one other gene explains, nor the drivers with one other."""
        drivers = self._drivers(conditional_level)
        passed = self._unexplained(drivers[:0], 1, level, np.setdiff1d(self._tested(FREQUENT), drivers))
        if len(drivers):
            beyond = self._unexplained(drivers, 1, conditional_level, passed)
            passed = np.union1d(beyond, passed[self._alone[passed]])
        return self._genes[np.union1d(passed, drivers)]

    def _tested(self, frequency: float) -> Ints:
        """The frequency is asked only of genes that have a correlated rival."""
        return np.flatnonzero((self._frequencies >= frequency) | (self._alone & (self._frequencies > 0)))

    def _unexplained(self, given: Ints, rivals: int, level: float, genes: Ints) -> Ints:
        """Only correlated genes are rivals, and a gene without any is tested alone."""
        columns = self._columns
        z = [
            columns.z(gene, given[:0] if self._alone[gene] else given, rivals, columns.unlinked[gene]) for gene in genes
        ]
        return genes[np.array(z) > -special.ndtri(level)]

    def _drivers(self, level: float) -> Ints:
        """Given the other frequent genes, the components and a rival. The weakest gene leaves until all pass."""
        kept = np.flatnonzero(self._frequencies >= FREQUENT)
        while len(kept):
            z = [self._columns.z(gene, np.append(kept[kept != gene], self._factors), 1) for gene in kept.tolist()]
            if min(z) > -special.ndtri(level):
                break
            kept = np.delete(kept, np.argmin(z))
        return np.intersect1d(kept, self._tested(MAJORITY))
