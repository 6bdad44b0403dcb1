"""A fitted forest as a signature's model, and the cross-validation of forests inside a training set."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.outcome import TwoClasses
from genesift.engine.data.splits import FOLDS, PatientFolds
from genesift.engine.model.strategy import Model, Number, parse_record, per_gene
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.auc import mean_cohort_aucs
from genesift.kernels.draws import draws, task_key
from genesift.kernels.forest.grower import MAX_SAMPLES, Problem, Subset
from genesift.kernels.forest.trees import CASE_LEAF, Trees


class InnerCv(NamedTuple):
    """Five-fold cross-validation inside a training set, on some of its genes."""

    X: Floats
    y: Bools
    samples: pd.DataFrame
    bag_size: int = MAX_SAMPLES

    def problem(self, seed: int, repeats: Iterable[int] = (0,)) -> Problem:
        """Repeat 0 is the search's. Folds are stratified by class and cohort, and divide no patient."""
        keys = [task_key(seed, "forest", repeat) for repeat in repeats]
        folds = PatientFolds(self.samples, TwoClasses())
        dealt = np.array([folds.deal(FOLDS, key) for key in keys])
        return Problem(self.X, self.y, dealt, keys, bag_size=self.bag_size)

    def metrics(self, votes: Floats) -> dict[str, Floats]:
        """A value of each metric for each row of votes. A majority calls a case, and AUC is the mean over cohorts."""
        y, called, cohorts = self.y, votes > 0.5, pd.factorize(self.samples["cohort"])[0]
        counts = np.array([(calls & truth).sum(axis=1) for truth in (y, ~y) for calls in (called, ~called)], float)
        return {"auc": mean_cohort_aucs(votes, y, cohorts), **TwoClasses().call_metrics(counts)}

    @property
    def all_genes(self) -> Subset:
        return Subset(0, np.arange(self.X.shape[1]))


def platform_shifts(count: int, genes: int, seed: int) -> Floats:
    """``count`` × genes: how far new platforms might shift each gene, in the units of sample scaling.

    A shift can put a whole cohort on one side of a split. Trees that each expect another shift still rank it.
    Each gene has the same standard normal quantiles, in its own order, so the shifts average to nothing.
    """
    order = np.argsort(draws(task_key(seed, "shifts"), np.arange(genes * count)).reshape(genes, count))
    shifts: Floats = special.ndtri((order.T + 0.5) / count)
    return shifts


class _ForestRecord(msgspec.Struct):
    roots: list[int]
    genes: list[int]
    thresholds: list[Number]
    left: list[int]
    right: list[int]


@dataclass(frozen=True, eq=False)
class ForestModel(Model):
    trees: Trees
    genes: int

    def score(self, X: Floats) -> Floats:
        return self.trees.votes(X)

    def to_record(self) -> dict[str, Any]:
        roots, genes, thresholds, children = self.trees
        columns = (column.tolist() for column in (roots, genes, thresholds, *children.T))
        return msgspec.structs.asdict(_ForestRecord(*columns))

    def gene_columns(self) -> dict[str, Floats]:
        return {"split_share": np.bincount(self.trees.genes, minlength=self.genes) / max(len(self.trees.genes), 1)}


def load_forest(record: Mapping[str, Any], genes: int) -> ForestModel:
    stored = parse_record(record, _ForestRecord)
    splits, links = len(stored.genes), stored.roots + stored.left + stored.right
    if not all(0 <= gene < genes for gene in stored.genes):
        raise ValueError(f"'genes' must be a list of whole numbers from 0 to {genes - 1}")
    # With one way into each split, no path from a root can come round again.
    linked = all(CASE_LEAF <= link < splits and (link < 0 or ways == 1) for link, ways in Counter(links).items())
    if not (stored.roots and len(stored.left) == len(stored.right) == splits and linked):
        raise ValueError("'roots', 'left' and 'right' do not make trees")
    roots, used, left, right = (np.array(v, np.int64) for v in (stored.roots, stored.genes, stored.left, stored.right))
    thresholds = per_gene(stored.thresholds, splits, "thresholds")
    return ForestModel(Trees(roots, used, thresholds, np.column_stack([left, right])), genes)
