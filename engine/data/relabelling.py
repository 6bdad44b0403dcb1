"""Splits of a study under permuted outcomes, as masks and arrays. Making a ``Split`` takes longer than its t-tests."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from genesift.engine.data.outcome import Design, Target, Y
from genesift.engine.data.splits import PERSON, OuterFolds, Split, permuted_values, person_numbers
from genesift.kernels.arrays import Bools, Floats, Ints


class Relabelled(NamedTuple):
    """The arrays run over all the study's samples."""

    permutation: int
    y: Y
    held_out: Bools
    held_cohorts: tuple[int, ...]
    """The numbers of the cohorts that have a held-out sample."""
    whole_cohorts: tuple[int, ...]
    """Those of them that have no other."""
    training: Bools
    """The samples of ``Split.training``."""
    cohorts: tuple[int, ...]
    """The numbers of their cohorts."""
    design: Design
    split: Callable[[], Split]


class _Part(NamedTuple):
    """What a fold trains on of one cohort."""

    target: Target
    has_contrast: bool


class Relabeller:
    """For one batch of tasks. The folds of a permutation share its outcomes, and the targets of its whole cohorts."""

    def __init__(self, folds: OuterFolds, permutations: Iterable[int]) -> None:
        self._folds, self._study = folds, folds.study
        self._cohorts = self._study.cohort_numbers
        self._starts = np.searchsorted(self._cohorts, np.arange(len(self._study.cohorts)))
        self._people = person_numbers(self._study.samples) if PERSON in self._study.cohorts[0].samples else None
        self.places = {number: k for k, number in enumerate(dict.fromkeys(permutations))}
        """Of the permutations, in the order given."""
        self._values, self._whole = permuted_values(self._study, list(self.places)), cache(self._part)
        self._dealt, self._splits = cache(self._deal), cache(folds.splits)
        # A permutation leaves a whole cohort the values that it had.
        self._contrasts = [self._study.outcome.has_contrast(cohort.y) for cohort in self._study.cohorts]
        self._masks = cache(self._masks_of)

    def __call__(self, seed: int, permutation: int, fold: int) -> Relabelled:
        y, numbers = self._dealt(seed, permutation)
        held_out, held, whole, training, own = self._masks((numbers == fold).tobytes())
        parts = {
            k: self._whole(permutation, k) if rows is None else self._part(permutation, k, rows) for k, rows in own
        }
        learnt = tuple(k for k, part in parts.items() if part.has_contrast) or tuple(parts)
        if len(learnt) < len(parts):
            training = training & np.isin(self._cohorts, learnt)
        design = self._study.outcome.design_of([parts[k].target for k in learnt])
        return Relabelled(
            permutation,
            y,
            held_out,
            held,
            whole,
            training,
            learnt,
            design,
            lambda: self._splits(seed, permutation)[fold],
        )

    def contrast(self, permutation: int) -> Floats:
        """That of the whole study's design."""
        targets = [self._whole(permutation, k).target for k in range(len(self._starts))]
        return self._study.outcome.design_of(targets).contrast

    def _deal(self, seed: int, permutation: int) -> tuple[Y, Ints]:
        y = np.concatenate([values[self.places[permutation]] for values in self._values])
        return y, self._folds.numbers(seed, y)

    def _masks_of(
        self, held: bytes
    ) -> tuple[Bools, tuple[int, ...], tuple[int, ...], Bools, list[tuple[int, Bools | None]]]:
        held_out = np.frombuffer(held, bool)
        training = ~held_out if self._people is None else ~np.isin(self._people, self._people[held_out])
        some, whole = (
            tuple(np.flatnonzero(test.reduceat(held_out, self._starts)).tolist())
            for test in (np.logical_or, np.logical_and)
        )
        own = enumerate(np.split(training, self._starts[1:]))
        return held_out, some, whole, training, [(k, None if rows.all() else rows) for k, rows in own if rows.any()]

    def _part(self, permutation: int, cohort: int, rows: Bools | None = None) -> _Part:
        outcome, y = self._study.outcome, self._values[cohort][self.places[permutation]]
        if rows is None:
            return _Part(outcome.target(y), self._contrasts[cohort])
        return _Part(outcome.target(y[rows]), outcome.has_contrast(y[rows]))
