"""The bootstrap of patients, and what it says of an AUC."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.studies.study import CASE
from genesift.engine.validation.auc import auc, ordered_pairs
from genesift.engine.validation.folds import patient_numbers
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.draws import task_key

REPLICATES = 2000
TAIL = 0.025
_WEIGHTS_AT_ONCE = 4_000_000


class CohortAuc(NamedTuple):
    auc: float
    """The mean over its folds."""
    replicates: Floats
    folds: dict[int, float]


class AucBootstrap:
    """Gives each patient a random weight of mean 1 in each replicate, the same for any scores.

    Unlike resampled counts, these weights (the Bayesian bootstrap's) never empty a class of a small fold.
    A gamma shape of 1 − 2/n gives a mean over n patients its unbiased variance, where 1 gives too little.
    """

    def __init__(self, samples: pd.DataFrame, seed: int) -> None:
        """``samples`` has a ``cohort``, a ``patient`` and a class ``y`` in each row."""
        self._key, self._numbers = task_key(seed, "bootstrap"), patient_numbers(samples)
        self._y, (self._cohorts, self.names) = samples["y"].to_numpy() == CASE, pd.factorize(samples["cohort"])
        peers = samples.assign(number=self._numbers).groupby(["cohort", "y"])["number"].transform("nunique")
        self._shape = np.maximum(1 - 2 / peers.groupby(self._numbers).min().to_numpy(), 0.5)
        self.patients: list[int] = peers.groupby(self._cohorts).min().tolist()
        """In each cohort's smaller class."""
        self._kept = list(self._draw()) if REPLICATES * len(samples) <= _WEIGHTS_AT_ONCE else None

    def _draw(self) -> Iterator[Floats]:
        random, step = np.random.default_rng(self._key), max(1, _WEIGHTS_AT_ONCE // len(self._y))
        for first in range(0, REPLICATES, step):
            size = min(step, REPLICATES - first), len(self._shape)
            yield np.asfortranarray(random.gamma(self._shape, 1 / self._shape, size)[:, self._numbers])

    def weights(self) -> Iterator[Floats]:
        """Blocks of replicates × samples."""
        return iter(self._kept or self._draw())

    def cohorts(self, scores: Floats, folds: Ints) -> dict[int, CohortAuc]:
        """By the number of each cohort that has both classes in some fold. Scores are compared within a fold only."""
        y, stride = self._y, int(folds.max()) + 1
        groups = self._cohorts * stride + folds
        parts = {int(group): np.flatnonzero(groups == group) for group in np.intersect1d(groups[y], groups[~y])}
        blocks = [[ordered_pairs(scores[r], y[r], weights[:, r]) for r in parts.values()] for weights in self.weights()]
        found = {}
        for cohort in sorted({group // stride for group in parts}):
            own = {k: (group, rows) for k, (group, rows) in enumerate(parts.items()) if group // stride == cohort}
            aucs = {group % stride: auc(scores[rows], y[rows]) for group, rows in own.values()}
            # Over its plain number of pairs, every fold weighs the same on average, and varies with its patients.
            shares = [
                np.hstack([block[k] for block in blocks]) / (y[r].sum() * (~y[r]).sum()) for k, (_, r) in own.items()
            ]
            ordered, pairs = np.sum(shares, axis=0)
            found[cohort] = CohortAuc(float(np.mean(list(aucs.values()))), ordered / pairs, aucs)
        return found


def interval(value: float, replicates: Floats) -> list[float]:
    low, high = np.quantile(replicates, [TAIL, 1 - TAIL])
    return [float(min(low, value)), float(max(high, value))]


def auc_interval(value: float, replicates: Floats, patients: int) -> list[float]:
    """``patients`` is the size of the smaller class."""
    if 1e-12 < value < 1 - 1e-12:
        return [min(max(end, 0.0), 1.0) for end in interval(value, replicates)]
    # No replicate undoes a perfect order. That many independent pairs are all in order with probability AUCⁿ.
    bound = TAIL ** (1 / patients)
    return [bound, 1.0] if value > 0.5 else [0.0, 1 - bound]
