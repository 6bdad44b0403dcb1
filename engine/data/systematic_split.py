"""The stratified systematic split of ``explore``: every third patient goes to the validation set."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.covariates import labels_of
from genesift.engine.data.scaling import MIN_COHORT_SAMPLES
from genesift.engine.data.splits import MIN_PATIENTS, patient_numbers
from genesift.engine.data.study import Study
from genesift.engine.names import listing

TRAINING, VALIDATION, UNUSED = "training", "validation", "unused"
SETS = (TRAINING, VALIDATION)


class SystematicSplit(NamedTuple):
    samples: pd.DataFrame
    """The columns ``sample``, ``cohort``, ``label``, ``patient`` and ``set``."""
    cautions: list[str]


def systematic_split(study: Study, strata: pd.DataFrame, every: int) -> SystematicSplit:
    """``strata`` holds the covariates to balance beside the cohort and the label."""
    samples, labels = study.samples[["sample", "cohort", "label", "patient"]], labels_of(study)
    # A column of many values goes last, or it would leave the others nothing to sort.
    keys = [labels, *sorted((strata[name] for name in strata.columns), key=pd.Series.nunique)]
    sets = pd.Series(np.where(_positions(samples, keys) % every == 0, VALIDATION, TRAINING))
    cautions: list[str] = []
    if len(study.cohorts) > 1:
        sets, cautions = _scalable(sets, samples["cohort"], labels.notna())
    samples = samples.assign(set=sets)
    return SystematicSplit(samples, cautions + _thin_sets(samples.assign(label=labels)))


def _positions(samples: pd.DataFrame, keys: list[pd.Series]) -> pd.Series:
    """Where each sample's patient stands in the cohort, from 1, in the order of the keys and then of the ids.

    The count runs on from one stratum to the next, so that small strata reach the validation set too. A patient
    with several values of a key, such as a tumour and a normal sample, stands with those who have the same ones.
    """
    patients = patient_numbers(samples)
    codes = [pd.Series(pd.factorize(key, sort=True)[0]).groupby(patients) for key in keys]
    held = pd.DataFrame({k: [tuple(sorted(own)) for own in code.unique()] for k, code in enumerate(codes)})
    queue = held.join(samples[["patient", "cohort"]].groupby(patients).first())
    positions = queue.sort_values(list(queue.columns)).groupby("cohort").cumcount() + 1
    return pd.Series(patients).map(positions)


def _scalable(sets: pd.Series, cohorts: pd.Series, labelled: pd.Series) -> tuple[pd.Series, list[str]]:
    """Several cohorts are each scaled on their own, so ``find`` and ``predict`` refuse a part that is too small."""
    trainable = labelled | ~labelled.groupby(cohorts).transform("any")

    def too_few(rows: pd.Series) -> pd.Series:
        return rows.groupby(cohorts).transform("sum") < MIN_COHORT_SAMPLES

    unused = too_few(trainable)
    whole = ~unused & (too_few(sets == VALIDATION) | too_few(trainable & (sets == TRAINING)))
    whole &= cohorts[~unused].nunique() > 1
    cautions = [
        f"Scaling within a cohort needs {MIN_COHORT_SAMPLES} samples, so {fate}: {listing(cohorts[rows].unique(), 10)}."
        for rows, fate in (
            (whole, "cohorts too small to divide are wholly in the training set"),
            (unused, "cohorts with fewer usable samples are in neither set"),
        )
        if rows.any()
    ]
    return sets.mask(whole, TRAINING).mask(unused, UNUSED), cautions


def _thin_sets(samples: pd.DataFrame) -> list[str]:
    training, validation = (samples[samples["set"] == name] for name in SETS)
    if validation.empty:
        return ["The validation set is empty. Lower --every, or give find all the samples: it holds some out itself."]
    patients = training.drop_duplicates(["cohort", "patient", "label"])["label"].value_counts()
    labels, cautions = sorted(samples["label"].dropna().unique()), []
    if few := [label for label in labels if patients.get(label, 0) < MIN_PATIENTS]:
        cautions.append(
            f"The training set has under {MIN_PATIENTS} patients labelled {listing(few)}, too few for a class in find."
        )
    if absent := sorted(set(labels) - set(validation["label"])):
        cautions.append(f"The validation set has no sample labelled {listing(absent)}, so it cannot test that class.")
    return cautions
