"""Splits a study into folds, and permutes its outcome. Both keep a patient's samples together."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from genesift.engine.data.adjustment import adjusted
from genesift.engine.data.outcome import CONTROL, Outcome, Y
from genesift.engine.data.scaling import MIN_REFERENCE, USUAL_REFERENCE
from genesift.engine.data.sheets import patient_key
from genesift.engine.data.strata import (
    STRATUM,
    Within,
    matched_sets,
    permutation_blocks,
    stratum_numbers,
    study_strata,
    within_groups,
)
from genesift.engine.data.study import Assay, Cohort, Study
from genesift.engine.errors import InputError
from genesift.kernels.arrays import Bools, Ints
from genesift.kernels.draws import draws, task_key

FOLDS = 5
"""Or as many as the smaller class has patients, so that every fold holds both classes."""
MIN_COHORTS = 3
"""With this many cohorts, each is a fold."""
MIN_PATIENTS = 3
"""In each class, for folds within cohorts: one to hold out, and two to search on."""
PERSON = "person"
"""A column of the samples that only a study with the same people in several cohorts has. They share its value."""


@dataclass(frozen=True, eq=False)
class Split:
    """The samples that a fold holds out. The final fit holds out none."""

    study: Study
    held_out: Bools
    name: str = ""

    @classmethod
    def final(cls, study: Study) -> "Split":
        return cls(study, np.zeros(len(study), bool))

    def training(self) -> Study:
        """Adjusted on its own samples. A cohort that the fold leaves with one class is not used for training."""
        if not self.held_out.any():
            return adjusted(self.study)
        rest = self.study.take(apart_from(self.study, self.held_out))
        return adjusted(rest.with_cohorts([c for c in rest.cohorts if rest.outcome.has_contrast(c.y)] or rest.cohorts))

    @cached_property
    def absent(self) -> Bools:
        """The genes that the platform of a held-out cohort lacks."""
        parts = zip(self.study.cohorts, self.study.by_cohort(self.held_out), strict=True)
        none = np.zeros(len(self.study.cohorts[0].genes), bool)
        return np.asarray(np.any([none, *(~cohort.measured for cohort, rows in parts if rows.all())], axis=0))

    @cached_property
    def evaluation_mask(self) -> Bools:
        """The held-out samples that count in metrics. With reference scaling a whole cohort gives up some controls."""
        if not self.study.on_controls:
            return self.held_out
        masks = self.study.by_cohort(self.held_out.copy())
        for cohort, mask in zip(self.study.cohorts, masks, strict=True):
            if mask.all():
                drawn, patients = _drawn_controls(cohort, mask), cohort.samples["patient"]
                spent = patients.iloc[drawn[: np.clip(len(drawn) // 2, MIN_REFERENCE, USUAL_REFERENCE)]]
                mask[patients.isin(spent).to_numpy() & (cohort.y == CONTROL)] = False
        return np.concatenate(masks)

    @cached_property
    def evaluated_cohorts(self) -> dict[int, tuple[Bools, Within]]:
        """By the number of each cohort that has a metric here: its rows among those samples, and that metric."""
        study, rows = self.study, self.evaluation_mask
        return within_groups(study.outcome, study.y[rows], study.cohort_numbers[rows], study_strata(study)[rows])

    def reference(self, number: int) -> Cohort | None:
        """The controls on which a cohort's held-out samples are scaled: a few of the others, as a user would have."""
        if not self.study.on_controls:
            return None
        cohort, evaluated = self.study.cohorts[number], self.study.by_cohort(self.evaluation_mask)[number]
        return cohort.take(np.isin(np.arange(len(cohort)), _drawn_controls(cohort, ~evaluated)[:USUAL_REFERENCE]))


def _drawn_controls(cohort: Cohort, among: Bools) -> Ints:
    """A control sample of each patient, in an order that is random but the same under every seed."""
    rows = np.flatnonzero(among & (cohort.y == CONTROL))
    rows = rows[np.argsort(draws(task_key("reference"), rows), kind="stable")]
    return rows[~cohort.samples["patient"].iloc[rows].duplicated().to_numpy()]


def patient_numbers(samples: pd.DataFrame) -> Ints:
    """A number for each patient of each cohort, in the order of their first samples."""
    return np.asarray(samples.groupby(["cohort", "patient"], sort=False).ngroup(), np.int64)


def person_numbers(samples: pd.DataFrame) -> Ints:
    """As ``patient_numbers``, but one person's patients in several cohorts have one number."""
    return np.asarray(pd.factorize(samples[PERSON])[0], np.int64) if PERSON in samples else patient_numbers(samples)


def apart_from(study: Study, held_out: Bools) -> Bools:
    """The samples that may be trained on: not those held out, nor the same people's in other cohorts."""
    if PERSON not in study.cohorts[0].samples:
        return ~held_out
    people = person_numbers(study.samples)
    return ~np.isin(people, people[held_out])


class PatientFolds:
    """Deals samples into folds, stratified by outcome and cohort.

    Patients are shuffled within each stratum and dealt round in one sweep. Each stratum, and each cohort's part of
    it, is thus spread as evenly as it can be.
    """

    def __init__(self, samples: pd.DataFrame, outcome: Outcome) -> None:
        self._patients, self._y, self._outcome = person_numbers(samples), samples["y"].to_numpy(), outcome
        self._cohort = np.empty(self._patients.max() + 1, np.int64)
        self._cohort[self._patients] = pd.factorize(samples["cohort"])[0]
        self._strata = stratum_numbers(samples) if STRATUM in samples else None

    def matched(self, y: Y, folds: int, key: int) -> "PatientFolds":
        """In an adjusted study, it deals each case together with a control of its stratum, where there is one.

        A trait's sets hold a patient of each quartile, so a small study may have too few to fill the folds.
        """
        if self._strata is None:
            return self
        sets = matched_sets(self._patients, self._strata, self._outcome.strata(y, self._patients), key)
        if sets.max() + 1 < folds:
            return self
        dealer = copy(self)
        dealer._patients = sets
        dealer._cohort = np.empty(dealer._patients.max() + 1, np.int64)
        dealer._cohort[dealer._patients] = self._cohort[self._patients]
        return dealer

    def deal(self, folds: int, key: int, y: Y | None = None) -> Ints:
        """Each sample's fold. ``y`` stands in for the samples' own."""
        fold: Ints = self.deals(folds, [key], y)[0]
        return fold

    def deals(self, folds: int, keys: Sequence[int], y: Y | None = None) -> Ints:
        """Keys × samples: a ``deal`` for each."""
        strata, count = self._outcome.strata(self._y if y is None else y, self._patients), len(self._cohort)
        words, folds, positions = np.array(keys, np.uint64)[:, None], min(folds, count), np.arange(count)
        shuffled, piles = np.argsort(draws(words, positions), axis=1), strata * (self._cohort.max() + 1) + self._cohort
        order = np.take_along_axis(shuffled, np.argsort(piles[shuffled], axis=1, kind="stable"), axis=1)
        # Where the deal starts is drawn too, or the first fold would always take from the first cohort.
        fold = np.empty_like(order)
        np.put_along_axis(fold, order, (positions + (words % np.uint64(folds)).astype(np.int64)) % folds, axis=1)
        return fold[:, self._patients]


def holds_out_cohorts(study: Study) -> bool:
    return len(study.cohorts) >= MIN_COHORTS


class OuterFolds:
    """A study's folds, under any seed and any permutation of its outcome. Neither changes their ``names``."""

    def __init__(self, study: Study) -> None:
        self.study, self._dealer, self.names = study, None, tuple(cohort.name for cohort in study.cohorts)
        if holds_out_cohorts(study):
            return
        self._dealer = PatientFolds(study.samples, study.outcome)
        self.names = tuple(str(k + 1) for k in range(min(FOLDS, study.count_patients())))
        if len(self.names) < MIN_PATIENTS:
            raise InputError(
                f"{study.cohorts[0].source}: validation needs at least {MIN_PATIENTS} {study.outcome.group_words}. "
                "Add samples, or pass --validate none to find, for a signature without held-out metrics."
            )

    def splits(self, seed: int, permutation: int = 0) -> list[Split]:
        study = permuted(self.study, permutation)
        fold = self.numbers(seed, study.y)
        return [Split(study, fold == k, name) for k, name in enumerate(self.names)]

    def numbers(self, seed: int, y: Y) -> Ints:
        """Each sample's fold, if these are the outcomes."""
        if not self._dealer:
            return self.study.cohort_numbers
        folds = len(self.names)
        return self._dealer.matched(y, folds, task_key(seed, "matching")).deal(folds, task_key(seed, "folds"), y)


def permuted(study: Study, number: int) -> Study:
    """Permutation ``number``, within cohorts and strata, of a study whose outcomes are all known. 0 is the study.

    It does not depend on the seed, so that every seed and strategy meets the same labels.
    """
    if number == 0:
        return study
    outcome = study.outcome
    values = zip(study.cohorts, permuted_values(study, [number]), strict=True)
    shuffled = study.with_cohorts(_with_y(cohort, y, outcome) for cohort, (y,) in values)
    if not study.omics:
        return shuffled
    changed = set(map(patient_key, study.samples["patient"][shuffled.y != study.y]))
    methylation, mirna = (
        assay and _following(assay, changed, outcome, task_key("side permutation", number, k))
        for k, assay in enumerate((study.omics.methylation, study.omics.mirna))
    )
    return replace(shuffled, omics=replace(study.omics, methylation=methylation, mirna=mirna))


def permuted_values(study: Study, numbers: Sequence[int]) -> list[Y]:
    """For each cohort, numbers × samples: its ``y`` in ``permuted``."""
    values, true = [], np.equal(numbers, 0)[:, None]
    for k, cohort in enumerate(study.cohorts):
        keys = [task_key("permutation", number, k) for number in numbers]
        values.append(np.where(true, cohort.y, _permuted_y(cohort, study.outcome, keys)))
    return values


def _permuted_y(cohort: Cohort, outcome: Outcome, keys: Sequence[int]) -> Y:
    y, ids = np.tile(cohort.y, (len(keys), 1)), cohort.samples["patient"].to_numpy()
    for k, rows in enumerate(permutation_blocks(cohort.samples)):
        own = [task_key(key, k) for key in keys] if k else keys
        y[:, rows] = outcome.permutations(cohort.y[rows], pd.factorize(ids[rows])[0], own)
    return y


def _with_y(cohort: Cohort, y: Y, outcome: Outcome) -> Cohort:
    return replace(cohort, samples=cohort.samples.assign(**outcome.sample_columns(y)))


def _following(assay: Assay, changed: set[str], outcome: Outcome, key: int) -> Assay:
    """A patient's other assays change class with the patient. People outside the study trade among themselves."""
    y = np.where([owners.isdisjoint(changed) for owners in assay.owners], assay.cohort.y, 1 - assay.cohort.y)
    outside = np.array([not owners for owners in assay.owners], bool)
    if outside.any():
        y[outside] = _permuted_y(assay.cohort.take(outside), outcome, [key])[0]
    return replace(assay, cohort=_with_y(assay.cohort, y, outcome))
