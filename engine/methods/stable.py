"""Stability selection with decoy genes, after Stabl (Hédou et al. 2024). docs/stable.md states the method."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.adjustment import centred_basis
from genesift.engine.data.outcome import Outcome
from genesift.engine.data.scaling import Z_SCORES, Pooled
from genesift.engine.data.splits import PatientFolds, person_numbers
from genesift.engine.data.study import Study
from genesift.engine.methods.lasso import Lasso, response_of
from genesift.engine.methods.options import StableOptions
from genesift.engine.methods.ranking import column_norms, training_set
from genesift.engine.model.strategy import Context, Findings, Model, Panel, Search, Strategy
from genesift.engine.stats.followers import Followers
from genesift.engine.stats.gene_q_values import gene_q_values
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import draws, task_key
from genesift.kernels.lasso.lasso_paths import LASSO_CHECK, lasso_paths

DECOY_SETS = 10
"""Each has a decoy for every gene, and its share of the subsamples. With one, a panel would need 1/Q genes."""
GLOBAL_LEVEL = 0.01
"""Some gene must have so small a fixed-effect q. That is Simes's test, so noise gives a panel at most this often."""
RIVALS = 100
"""So many of the most associated genes, and of the most frequent, may explain a candidate."""
FOLLOWERS = 50
"""The lasso chooses the best-looking of a gene's followers, so the pairwise test's level is Q over this many.

Any associated gene may follow several others together, so the conditional test's is Q over their number if larger.
"""
SHORTEST_PATH, LONGEST_PATH, PATIENTS_PER_GENE = 5, 30, 8
PATH_STEPS = 42
"""A path also ends at a twentieth of its first penalty. Where a gene separates the classes, the rest is noise."""


@dataclass(frozen=True)
class StableSummary:
    usable_genes: int
    path_genes: int
    """How many genes and decoys the lasso selected in each subsample."""
    smallest_q: float
    """By a fixed-effect test."""
    replaceable_genes: int
    """The associated genes that were selected in some subsample, and dropped since others could explain them."""
    stable_genes: int
    frequency_threshold: float | None
    estimated_fdr: float | None
    """At that threshold. Neither exists without a stable gene."""
    lowest_fdr: float | None
    """The lowest estimate at any threshold. None if no gene passed the tests of association."""


class Stability(NamedTuple):
    genes: pd.DataFrame
    """``frequency`` and ``fixed_effect_q`` of the genes that were ever selected, most frequent first."""
    thresholds: pd.DataFrame
    """``fdr_by_threshold`` of those that passed the tests of association."""
    summary: StableSummary
    stable: tuple[str, ...]


def fdr_by_threshold(frequencies: Floats, decoys: Floats) -> pd.DataFrame:
    """For each frequency that a gene has, from the highest: the genes and the decoys per set that reach it, and FDP+.

    ``decoys`` is sets × genes. FDP+ adds one to the false genes of all sets, as knockoff+ does.
    """
    thresholds, counts = np.unique(-frequencies[frequencies > 0], return_counts=True)
    genes, reached = counts.cumsum(), np.searchsorted(np.sort(-decoys[decoys > 0]), thresholds, "right")
    estimated = np.minimum((1 + reached) / (len(decoys) * genes), 1.0)
    return pd.DataFrame(
        {"frequency": -thresholds, "genes": genes, "decoys": reached / len(decoys), "estimated_fdr": estimated}
    )


def half_samples(training: Study, count: int, *names: int | str) -> Bools:
    """Subsamples × samples, in complementary pairs. Patients stay whole, and are stratified as in folds."""
    keys = [task_key(*names, pair) for pair in range(-(-count // 2))]
    halves = PatientFolds(training.samples, training.outcome).deals(2, keys)
    masks = np.stack([halves == 0, halves == halves.max()], axis=1)
    return masks.reshape(-1, len(training))[:count]


def _centre_within(X: Floats, cohorts: Ints) -> None:
    """In place. Each cohort's rows are together."""
    for part in np.split(X, np.flatnonzero(np.diff(cohorts)) + 1):
        part -= part.mean(axis=0)


def _associations(X: Floats, basis: Floats) -> Floats:
    """Each centred column's multiple correlation with the outcome, which ``basis`` spans."""
    correlations: Floats = np.linalg.norm(basis.T @ X, axis=0) / column_norms(X)
    return correlations


def path_length(patients: int, genes: int) -> int:
    """The root keeps a false gene's frequency well under 1 in a small table (Meinshausen and Bühlmann 2010)."""
    return min(max(patients // PATIENTS_PER_GENE, SHORTEST_PATH), LONGEST_PATH, isqrt(2 * genes))


@dataclass(frozen=True)
class Stable(StableOptions, Strategy):
    name = "stable"
    version = 2
    units = Z_SCORES
    kernels = (LASSO_CHECK,)
    mixes_seeds = True
    outcomes = (Outcome,)

    def stores_searches(self, *, permuted: bool) -> bool:
        return True

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        for training, own in zip(trainings, context.each(), strict=False):
            q = gene_q_values(training, own.device, fixed_effect=True)["q"].fillna(1.0)
            if q.min() <= GLOBAL_LEVEL:
                yield _StableSearch(self.stability(training, q, own))
            else:
                own.advance(1)
                yield _NoSignal(self, training, q)

    def stability(self, training: Study, q: pd.Series, context: Context) -> Stability:
        X, _, genes, *_ = training_set(training, self.units_for(training), context.seed)
        _centre_within(X := X.copy(), training.cohort_numbers)
        patients, basis = person_numbers(training.samples), centred_basis(training.design.contrast)
        size, associations = path_length(int(patients.max()) + 1, len(genes)), _associations(X, basis)
        # The lasso also selects genes that only cancel another's noise. Their q-values bar them.
        allowed = (q[genes] <= self.fdr).to_numpy()
        least = associations[allowed].min(initial=np.inf)
        frequencies, decoys = self._frequencies(X, basis, least, training, size, context)
        order = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
        kept = candidates = order[allowed[order]]
        if self.association != "marginal" and len(candidates):
            rivals = np.union1d(np.argsort(-associations, kind="stable")[:RIVALS], order[:RIVALS])
            tests = Followers(X, basis, patients, frequencies * allowed, rivals)
            level, strict = self.fdr / FOLLOWERS, self.fdr / max(FOLLOWERS, int(allowed.sum()))
            passed = tests.pairwise(level, strict) if self.association == "pairwise" else tests.conditional(strict)
            kept = candidates[np.isin(candidates, passed)]
        thresholds, threshold, estimated = fdr_by_threshold(frequencies[kept], decoys), None, None
        met = thresholds[thresholds["estimated_fdr"] <= self.fdr]
        if len(met) and q.min() <= GLOBAL_LEVEL:
            threshold, estimated = met[["frequency", "estimated_fdr"]].iloc[-1].tolist()
        stable = kept[frequencies[kept] >= (threshold or np.inf)]
        table = pd.DataFrame({"frequency": frequencies, "fixed_effect_q": q[genes].to_numpy()}, genes.rename("gene"))
        followers = len(candidates) - len(kept)
        lowest = min(thresholds["estimated_fdr"].tolist(), default=None)
        summary = StableSummary(len(genes), size, float(q.min()), followers, len(stable), threshold, estimated, lowest)
        return Stability(table.iloc[order], thresholds, summary, tuple(genes[stable]))

    def _frequencies(
        self, X: Floats, basis: Floats, least: float, training: Study, size: int, context: Context
    ) -> tuple[Floats, Floats]:
        """The genes' selection frequencies, and sets × genes: the decoys'.

        A decoy is its gene with a random sign for each patient, which keeps a patient's samples, each cohort's variance
        and the correlations as they are. One under the ``least`` association stands for a barred gene, and gets 0.
        """
        response, seed, count = response_of(training, training.design.target), context.seed, X.shape[1]
        patients, both = person_numbers(training.samples), np.hstack([X, X])
        totals, of_decoys = np.zeros(count), np.empty((DECOY_SETS, count))
        for k, masks in enumerate(np.array_split(half_samples(training, self.subsamples, seed, "stable"), DECOY_SETS)):
            signs = np.where(draws(task_key(seed, "decoys", k), patients) % 2 == 1, 1.0, -1.0)
            _centre_within(np.multiply(X, signs[:, None], out=both[:, count:]), training.cohort_numbers)
            entered = lasso_paths(both, response, size, weights=masks, steps=PATH_STEPS, device=context.device).genes
            counts = np.bincount(entered[entered >= 0], minlength=2 * count)
            selected = count + np.flatnonzero(counts[count:])
            counts[selected[_associations(both[:, selected], basis) < least]] = 0
            totals, of_decoys[k] = totals + counts[:count], counts[count:] / len(masks)
            context.advance(1 / DECOY_SETS)
        return totals / self.subsamples, of_decoys

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        return Lasso().fit(pooled, training, context, held_out)

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        return Lasso().score_panels(pooled, training, new, panels, context)

    @staticmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        return Lasso.load_model(record, genes)


def _panel(stable: tuple[str, ...], size: int | None) -> Panel:
    cut = f", cut to the {size:,} most frequent" if size and size < len(stable) else ""
    return Panel(Stable.name, stable[:size], f"the genes that stability selection chose more often than decoys{cut}")


def _findings(found: Stability) -> Findings:
    table = found.genes.assign(stable=found.genes.index.isin(found.stable)).reset_index()
    tables = {"stability.csv": table, "fdr_thresholds.csv": found.thresholds}
    return Findings(found.summary, found.genes[["frequency"]], tables)


@dataclass(frozen=True, eq=False)
class _StableSearch(Search):
    found: Stability

    def panels(self, size: int | None) -> list[Panel]:
        return [_panel(self.found.stable, size)]

    def findings(self, size: int | None, context: Context) -> Findings:
        return _findings(self.found)


@dataclass(frozen=True, eq=False)
class _NoSignal(Search):
    """The global test has settled the panel, so only a report needs the subsamples. Permutations are spared them."""

    strategy: Stable
    training: Study
    q: pd.Series

    def panels(self, size: int | None) -> list[Panel]:
        return [_panel((), size)]

    def findings(self, size: int | None, context: Context) -> Findings:
        return _findings(self.strategy.stability(self.training, self.q, context))
