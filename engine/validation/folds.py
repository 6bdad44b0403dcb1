"""Splits samples into folds. A patient's samples always share a fold."""

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.studies.labels import class_patients
from genesift.engine.studies.study import CASE, CONTROL, Study
from genesift.kernels.arrays import Bools, Ints
from genesift.kernels.draws import draw, task_key

VALIDATIONS = ("auto", "none")
FOLDS = 5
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
        self._patients = patients = patient_numbers(samples)
        has_control, has_case = (np.bincount(patients, samples["y"] == y) > 0 for y in (CONTROL, CASE))
        self._kind = has_case.astype(np.int64) - has_control
        self._cohort = np.empty(len(self._kind), np.int64)
        self._cohort[patients] = pd.factorize(samples["cohort"])[0]

    def deal(self, folds: int, key: int) -> Ints:
        """Each sample's fold."""
        count = len(self._kind)
        luck, folds = draw(np.uint64(key), np.arange(count)), min(folds, count)  # type: ignore[arg-type]
        # Where the deal starts is drawn too, or the first fold would always take from the first cohort.
        fold = np.empty(count, np.int64)
        fold[np.lexsort((luck, self._cohort, self._kind))] = (np.arange(count) + key % folds) % folds
        return fold[self._patients]


def holds_out_cohorts(study: Study) -> bool:
    return len(study.cohorts) >= MIN_COHORTS


def outer_folds(study: Study, seed: int) -> dict[str, Bools]:
    """The held-out samples of each fold, by the fold's name."""
    samples = study.samples
    if holds_out_cohorts(study):
        return {cohort.name: (samples["cohort"] == cohort.name).to_numpy() for cohort in study.cohorts}
    if min(class_patients(study).values()) < MIN_PATIENTS:
        raise InputError(
            f"{study.cohorts[0].source}: validation needs at least {MIN_PATIENTS} patients in each class. "
            "Add samples, or pass --validate none for a signature without held-out figures."
        )
    fold = PatientDealer(samples).deal(FOLDS, task_key(seed, "folds"))
    return {str(k + 1): fold == k for k in np.unique(fold)}
