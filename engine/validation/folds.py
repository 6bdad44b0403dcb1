"""Splits samples into folds. A patient's samples always share a fold."""

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.studies.labels import class_patients
from genesift.engine.studies.study import CASE, CONTROL, Study
from genesift.kernels.arrays import Bools, Ints
from genesift.kernels.draws import draws, task_key

VALIDATIONS = ("auto", "none")
FOLDS = 5
"""Or as many as the smaller class has patients, so that every fold holds both classes."""
MIN_COHORTS = 3
"""With this many cohorts, each is a fold."""
MIN_PATIENTS = 3
"""In each class, for folds within cohorts: one to hold out, and two to search on."""


def patient_numbers(samples: pd.DataFrame) -> Ints:
    """A number for each patient of each cohort, in the order of their first samples."""
    return np.asarray(samples.groupby(["cohort", "patient"], sort=False).ngroup(), np.int64)


class PatientDealer:
    """Deals samples into folds, stratified by class and cohort.

    Patients are shuffled within each stratum and dealt round in one sweep: controls, then those who have both
    classes, then cases. Each class, and each cohort's part of it, is thus spread as evenly as it can be.
    """

    def __init__(self, samples: pd.DataFrame) -> None:
        self._patients, self._y = patient_numbers(samples), samples["y"].to_numpy(np.int64)
        self._cohort = np.empty(self._patients.max() + 1, np.int64)
        self._cohort[self._patients] = pd.factorize(samples["cohort"])[0]

    def deal(self, folds: int, key: int, y: Ints | None = None) -> Ints:
        """Each sample's fold. ``y`` stands in for the samples' own classes."""
        y, count = self._y if y is None else y, len(self._cohort)
        has_control, has_case = (np.bincount(self._patients, y == code) > 0 for code in (CONTROL, CASE))
        luck, folds = draws(key, np.arange(count)), min(folds, count)
        # Where the deal starts is drawn too, or the first fold would always take from the first cohort.
        fold = np.empty(count, np.int64)
        fold[np.lexsort((luck, self._cohort, has_case.astype(np.int64) - has_control))] = (
            np.arange(count) + key % folds
        ) % folds
        return fold[self._patients]


def holds_out_cohorts(study: Study) -> bool:
    return len(study.cohorts) >= MIN_COHORTS


class OuterFolds:
    """A study's folds, under any seed and any permutation of its labels."""

    def __init__(self, study: Study) -> None:
        self._dealer = None if holds_out_cohorts(study) else PatientDealer(study.samples)
        self._cohorts = study.cohort_numbers
        self._count = min(FOLDS, *class_patients(study).values())
        if self._dealer and self._count < MIN_PATIENTS:
            raise InputError(
                f"{study.cohorts[0].source}: validation needs at least {MIN_PATIENTS} patients in each class. "
                "Add samples, or pass --validate none to find, for a signature without held-out figures."
            )

    def masks(self, seed: int, y: Ints) -> list[Bools]:
        """The held-out samples of each fold."""
        fold = self._dealer.deal(self._count, task_key(seed, "folds"), y) if self._dealer else self._cohorts
        return [fold == k for k in range(fold.max() + 1)]


def outer_folds(study: Study, seed: int) -> dict[str, Bools]:
    """The held-out samples of each fold, by the fold's name."""
    masks = OuterFolds(study).masks(seed, study.y)
    return {study.cohorts[k].name if holds_out_cohorts(study) else str(k + 1): held for k, held in enumerate(masks)}
