"""Splits samples into folds. A patient's samples always share a fold."""

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.studies.labels import class_patients
from genesift.engine.studies.study import Study
from genesift.kernels.arrays import Bools, Ints
from genesift.kernels.draws import draw, task_key

FOLDS = 5
MIN_COHORTS = 3
"""With this many cohorts, each is a fold."""
MIN_PATIENTS = 3
"""In each class, for folds within cohorts: one to hold out, and two to search on."""


def patient_numbers(samples: pd.DataFrame) -> Ints:
    """A number for each patient of each cohort, in the order of their first samples."""
    return np.asarray(samples.groupby(["cohort", "patient"], sort=False).ngroup(), np.int64)


def deal_patients(samples: pd.DataFrame, folds: int, key: int) -> Ints:
    """Each sample's fold, stratified by class and cohort.

    Patients are shuffled within each stratum and dealt round in one sweep: controls, then those who have both
    classes, then cases. Each class, and each cohort's part of it, is thus spread as evenly as it can be.
    """
    patients = patient_numbers(samples)
    count = int(patients.max()) + 1
    kind = np.sum([sign * (np.bincount(patients, samples["y"] == y) > 0) for y, sign in ((0, -1), (1, 1))], axis=0)
    cohort = np.empty(count, np.int64)
    cohort[patients] = pd.factorize(samples["cohort"])[0]
    luck = draw(np.uint64(key), np.arange(count))  # type: ignore[arg-type]
    # Where the deal starts is drawn too, or the first fold would always take from the first cohort.
    fold = np.empty(count, np.int64)
    fold[np.lexsort((luck, cohort, kind))] = (np.arange(count) + key % min(folds, count)) % min(folds, count)
    return fold[patients]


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
    fold = deal_patients(samples, FOLDS, task_key(seed, "folds"))
    return {str(k + 1): fold == k for k in np.unique(fold)}
