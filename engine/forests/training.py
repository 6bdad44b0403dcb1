"""Five-fold cross-validation inside a training set. Its figures are search scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError, check_count
from genesift.engine.forests.criteria import vote_figures
from genesift.engine.forests.engines import OWN, Engine, check_engine, make_engine
from genesift.engine.signatures.scaling import Pooled
from genesift.engine.strategies.base import Context
from genesift.engine.studies.study import Study
from genesift.engine.validation.folds import FOLDS, PatientDealer
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.draws import task_key
from genesift.kernels.forest.grower import MAX_SAMPLES, Problem, Subset

MAX_TREES, MAX_REPEATS = 10_000, 100_000
MAX_TREE_SAMPLES = 100_000_000
"""Trees times samples, which bounds the size of signature.json."""
_VOTES_AT_ONCE = 4_000_000


class Training(NamedTuple):
    """A training set on some of its genes, ready for forests."""

    pooled: Pooled
    samples: pd.DataFrame

    def problem(self, seed: int, repeats: Iterable[int] = (0,)) -> Problem:
        """Repeat 0 is the search's. Folds are stratified by class and cohort, and divide no patient."""
        keys, dealer = [task_key(seed, "forest", repeat) for repeat in repeats], PatientDealer(self.samples)
        return Problem(self.pooled.X, self.pooled.y, np.array([dealer.deal(FOLDS, key) for key in keys]), keys)

    def figures(self, votes: Floats) -> dict[str, Floats]:
        cohorts: Ints = pd.factorize(self.samples["cohort"])[0]
        return vote_figures(votes, self.pooled.y, cohorts)

    @property
    def all_genes(self) -> Subset:
        return Subset(0, np.arange(self.pooled.X.shape[1]))


@dataclass(frozen=True)
class ForestOptions:
    trees: int = 500
    engine: str = OWN
    repeats: int = 10
    """Of the final genes' cross-validation, each on new folds."""

    def __post_init__(self) -> None:
        check_count("trees", self.trees, 1, MAX_TREES)
        check_count("repeats", self.repeats, 1, MAX_REPEATS)
        check_engine(self.engine)

    def engine_for(self, problems: list[Problem], context: Context) -> Engine:
        return make_engine(self.engine, problems, self.trees, context.device)

    def checked(self, training: Study) -> Study:
        samples = len(training)
        if samples > MAX_SAMPLES:
            raise InputError(f"Forests take at most {MAX_SAMPLES:,} samples, not {samples:,}. Leave some out.")
        if samples * self.trees > MAX_TREE_SAMPLES:
            raise InputError(f"With {samples:,} samples, --trees may be at most {MAX_TREE_SAMPLES // samples:,}.")
        return training

    def repeated_figures(self, training: Training, context: Context) -> pd.DataFrame:
        """A row of figures for each repeat, on all the training set's genes. Advances the progress by one."""
        step, parts = max(1, _VOTES_AT_ONCE // len(training.samples)), []
        for first in range(1, self.repeats + 1, step):
            problem = training.problem(context.seed, range(first, min(first + step, self.repeats + 1)))
            engine, each = self.engine_for([problem], context), len(problem.keys) / self.repeats / problem.forests
            (votes,) = engine.cross_validate([training.all_genes], context.part(each).advance)
            parts.append(pd.DataFrame(training.figures(votes)))
        return pd.concat(parts, ignore_index=True)
