"""Differential expression within each cohort, and its agreement across cohorts."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.outcome import CASE
from genesift.engine.data.scaling import seldom_missing
from genesift.engine.data.study import Cohort
from genesift.engine.stats.moderated_t import p_and_z
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.gene_tests import gene_tests

ALPHA = 0.05
FOLD_CHANGE, SLOPE, LOG_HAZARD_RATIO = "log2_fold_change", "slope", "log_hazard_ratio"
"""The tables' names for a gene's coefficient, by the kind of outcome."""
AGREEING_COHORTS, FEW_COHORTS = 3, 10
"""The COPD paper's rule needs the first number of cohorts to agree. It is kept for studies of up to the second."""
PER_DISSENT = 2
"""In larger studies, it takes this many more cohorts to outweigh one that disagrees."""
_LARGEST_Z = -float(special.ndtri(np.finfo(float).tiny))
"""Where p underflows."""


class Agreement(NamedTuple):
    """How many cohorts must have p < 0.05 with one sign, for a gene to be consistent."""

    needed: int
    veto: bool = True
    """Whether one cohort with the other sign rules the gene out."""

    def holds(self, up: Ints, down: Ints) -> Bools:
        agreeing, dissenting = np.maximum(up, down), np.minimum(up, down)
        return np.asarray((agreeing >= self.needed + PER_DISSENT * dissenting) & ~(self.veto & (dissenting > 0)))

    def chance(self, tests: int) -> float:
        """That it holds for a gene with no effect."""
        against = np.arange(1 if self.veto else tests + 1)
        against = against[self.needed + (PER_DISSENT + 1) * against <= tests]
        so_many = special.binom(tests, against) * (ALPHA / 2) ** against * (1 - ALPHA / 2) ** (tests - against)
        # Each of the other tests agrees with probability α/2 out of 1 − α/2.
        enough = special.bdtrc(self.needed + PER_DISSENT * against - 1, tests - against, ALPHA / (2 - ALPHA))
        return float(2 * so_many @ enough)


def paper_rule(cohorts: int) -> Agreement:
    return Agreement(min(AGREEING_COHORTS, cohorts))


def agreement_rule(cohorts: int) -> Agreement:
    """The paper's, or for many cohorts the laxest that passes no more genes by chance than it does with ten."""
    if cohorts <= FEW_COHORTS:
        return paper_rule(cohorts)
    limit = paper_rule(FEW_COHORTS).chance(FEW_COHORTS)
    rules = (Agreement(needed, veto=False) for needed in range(AGREEING_COHORTS, cohorts))
    return next(rule for rule in rules if rule.chance(cohorts) <= limit)


class CohortCounts(NamedTuple):
    """Numbers of genes. ``up`` and ``down`` have p < 0.05."""

    cohort: str
    tested: int
    up: int
    down: int
    q_under_005: int


class CohortTests(NamedTuple):
    """The t-tests of one cohort's genes, on the values that are there."""

    samples: int
    missing: Floats
    tested: Bools
    """False for a gene that is constant, or has too few values. Its t and z are 0, and its p is 1."""
    fold_change: Floats
    """The mean of the cases less that of the controls: log2 fold change, for log2 values."""
    t: Floats
    p: Floats
    z: Floats

    def take(self, genes: Ints) -> "CohortTests":
        """The index −1 stands for a gene that the cohort lacks."""
        absent = (self.samples, False, 0, 0, 1, 0)
        columns = (np.where(genes >= 0, own[genes], fill) for own, fill in zip(self[1:], absent, strict=True))
        return CohortTests._make((self.samples, *columns))

    def table(self, cohort: str, genes: Sequence[str] | pd.Index) -> pd.DataFrame:
        """A row for each gene, with empty cells if it was not tested."""
        statistics = {"log2_fold_change": self.fold_change, "t": self.t, "p": self.p}
        columns = {name: np.where(self.tested, values, np.nan) for name, values in statistics.items()}
        return pd.DataFrame({"gene": genes, "cohort": cohort, **columns, "q": benjamini_hochberg(columns["p"])})

    def counts(self, cohort: str) -> CohortCounts:
        t, q = self.t[self.p < ALPHA], benjamini_hochberg(self.p[self.tested])
        return CohortCounts(cohort, *(int(genes.sum()) for genes in (self.tested, t > 0, t < 0, q < ALPHA)))


def cohort_tests(cohort: Cohort, device: Device) -> CohortTests:
    """The papers' pooled-variance t-test, which takes samples to be independent."""
    return as_tests(cohort, *gene_tests(cohort.values, cohort.y == CASE, device))


def correlation_tests(cohort: Cohort, target: Floats) -> CohortTests:
    """The t-test of Pearson's r with a number. The fold change is a gene's slope on one standard deviation of it."""
    seen, target = ~np.isnan(cohort.values), (target - target.mean()) / (target.std() or 1.0)
    values = np.where(seen, cohort.values - np.fmax.reduce(cohort.values, axis=0), 0.0)
    counts, sums, squares = np.array([np.ones_like(target), target, target**2]) @ seen
    totals, products = np.array([np.ones_like(target), target]) @ values
    size = np.maximum(counts, 1)
    of_gene, of_target = np.einsum("ij,ij->j", values, values) - totals**2 / size, squares - sums**2 / size
    tested = (counts > 2) & (of_gene > 0) & (of_target > 1e-9)
    of_gene, of_target = np.where(tested, [of_gene, of_target], 1.0)
    slope, degrees = tested * (products - totals * sums / size) / of_target, tested * (counts - 2)
    noise = np.maximum(of_gene / of_target - slope**2, 1e-12 * slope**2)
    return as_tests(cohort, slope, slope * np.sqrt(degrees / noise), degrees)


def as_tests(cohort: Cohort, difference: Floats, t: Floats, degrees: Floats) -> CohortTests:
    p, z = p_and_z(t, np.maximum(degrees, 1))
    return CohortTests(len(cohort), np.isnan(cohort.values).sum(axis=0), degrees > 0, difference, t, p, z)


def benjamini_hochberg(p: Floats) -> Floats:
    """q, over the tests that were made. It is NaN where p is. SciPy's takes no NaN, and is slow to import."""
    tests, q = np.count_nonzero(~np.isnan(p)), np.full(len(p), np.nan)
    order = np.argsort(p)[:tests][::-1]
    q[order] = np.minimum.accumulate(p[order] * tests / np.arange(tests, 0, -1))
    return q


def consensus(genes: pd.Index, tests: Sequence[CohortTests], rule: Agreement) -> pd.DataFrame:
    """A row for each gene that can be chosen, strongest first.

    ``up`` and ``down`` count the cohorts with p < 0.05. A gene is ``consistent`` if they meet the rule; ``chance`` is
    the probability of that for a gene with no effect. ``z`` is Stouffer's, over the cohorts that have the gene.
    """
    weights = np.array([test.samples for test in tests], float)
    tested, t = np.array([test.tested for test in tests]), np.array([test.t for test in tests])
    missing = np.array([test.missing for test in tests])
    samples = np.maximum(weights @ (missing < weights[:, None]), 1)
    up, down = _votes(t, np.array([test.p < ALPHA for test in tests]))
    trials, z = tested.sum(axis=0), stouffer(np.array([test.z for test in tests]), weights, samples)
    table = pd.DataFrame(
        {
            "gene": genes,
            "z": z,
            "log2_fold_change": weights @ np.array([test.fold_change for test in tests]) / samples,
            "up": up,
            "down": down,
            "consistent": rule.holds(up, down),
            "chance": np.array([rule.chance(count) for count in range(len(tests) + 1)])[trials],
        }
    )
    order, usable = _strongest_first(z, t, weights), seldom_missing(trials > 0, missing, weights)
    return table.take(order[usable[order]]).reset_index(drop=True)


def _votes(t: Floats, significant: Bools) -> tuple[Ints, Ints]:
    up, either = (np.add.reduce(cohorts, dtype=np.int32) for cohorts in (significant & (t > 0), significant))
    return up.astype(np.int64), (either - up).astype(np.int64)


def stouffer(z: Floats, sizes: Floats, samples: Floats) -> Floats:
    """``samples`` are those of the cohorts that have each gene."""
    combined: Floats = np.sqrt(sizes) @ z / np.sqrt(samples)
    return combined


def _strongest_first(z: Floats, t: Floats, sizes: Floats) -> Ints:
    # z stops growing where p underflows, so t decides there. Rounding keeps a tie a tie on every device.
    return np.lexsort([-np.abs(np.sqrt(sizes) @ np.clip(t, -1e6, 1e6)).round(6), -np.abs(z).round(9)])


class Screen:
    """The head of ``consensus`` for many outcomes of the same cohorts, with a p-value for only the genes in it.

    ``counts`` and ``degrees`` are cohorts × genes: the numbers of values, and the tests' degrees of freedom, or 0.
    """

    def __init__(self, sizes: Floats, counts: Floats, degrees: Floats, searched: Bools) -> None:
        self._sizes, self._samples, self._degrees = sizes, np.maximum(sizes @ (counts > 0), 1), np.maximum(degrees, 1)
        self._rule, whole = agreement_rule(len(sizes)), self._degrees.astype(np.int64)
        self._critical = _critical_values(int(whole.max()))[whole]
        self.usable = seldom_missing(searched & degrees.any(axis=0), sizes[:, None] - counts, sizes)

    def consistent(self, t: Floats) -> Ints:
        """Strongest first."""
        return self._ordered(t, np.flatnonzero(self._rule.holds(*_votes(t, np.abs(t) > self._critical)) & self.usable))

    def strongest(self, t: Floats, count: int) -> Ints:
        """|z| lies from √(1 − 1/2ν) to 1 times √(ν log(1 + t²/ν)) (Wallace, Ann. Math. Stat. 1959)."""
        bound = np.minimum(np.sqrt(self._degrees * np.log1p(t * t / self._degrees)), _LARGEST_Z)
        middle = np.abs(stouffer(np.copysign(bound, t), self._sizes, self._samples))[self.usable]
        error = stouffer(bound / (2 * self._degrees), self._sizes, self._samples)[self.usable] + 1e-6
        least = np.sort(middle - error)[-min(count, len(middle))]
        return self._ordered(t, np.flatnonzero(self.usable)[middle + error >= least])[:count]

    def _ordered(self, t: Floats, genes: Ints) -> Ints:
        t = t[:, genes]
        z = stouffer(p_and_z(t, self._degrees[:, genes])[1], self._sizes, self._samples[genes])
        return genes[_strongest_first(z, t, self._sizes)]


@cache
def _critical_values(most: int) -> Floats:
    """Of |t|, by degrees of freedom."""
    return np.asarray(-special.stdtrit(np.maximum(np.arange(most + 1), 1), ALPHA / 2))
