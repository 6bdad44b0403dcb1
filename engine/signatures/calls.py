"""Turns scores into the table of predictions."""

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.signatures.scaling import COHORT, MIN_COHORT_SAMPLES
from genesift.engine.signatures.signature import Scores, Signature, lacks_too_many
from genesift.engine.studies.study import CASE, CONTROL, NO_CLASS, Cohort, Study
from genesift.kernels.arrays import Bools

COLUMNS = ["sample", "score", "call", "cohort", "label", "patient", "threshold", "missing_genes"]


def predictions(signature: Signature, cohort: Cohort, scores: Scores, with_calls: bool | Bools) -> pd.DataFrame:
    """A row for each sample. ``y`` and ``called`` are its true and its called class."""
    called = np.where(scores.score > signature.threshold, CASE, CONTROL)
    incomplete = lacks_too_many(scores.missing)
    called[incomplete | np.logical_not(with_calls)] = NO_CLASS
    table = cohort.samples.assign(
        score=scores.score,
        called=called,
        cohort=cohort.name,
        threshold=signature.threshold,
        missing_genes=scores.missing.sum(axis=1),
        incomplete=incomplete,
        **scores.columns,
    )
    # A probability presumes the right scale as much as a call does.
    return table.assign(probability=table["probability"].where(called != NO_CLASS)) if "probability" in table else table


def without_reference(table: pd.DataFrame, is_reference: Bools) -> pd.DataFrame:
    """Samples that set the scale keep their scores, but get no call and count in no figure."""
    cleared = {name: table[name].mask(is_reference, NO_CLASS) for name in ("y", "called")}
    cleared |= {"probability": table["probability"].mask(is_reference)} if "probability" in table else {}
    return table.assign(**cleared, reference=is_reference)


def reference_note(table: pd.DataFrame) -> list[str]:
    if "reference" not in table or not table["reference"].any():
        return []
    if table["reference"].all():
        raise InputError(
            "Every sample is among the reference controls, so none is left to call. Give --reference only the known "
            "controls, or label them in a sample sheet."
        )
    return [f"No call for {listing(table['sample'][table['reference']])}: they are among the reference controls."]


def unused_predictions(signature: Signature, one_class: Study) -> tuple[list[pd.DataFrame], list[str]]:
    """Scores without calls for the cohorts that were not learnt from, and notes on those that cannot be scored."""
    tables, notes = [], []
    for cohort in one_class.cohorts:
        scores = signature.score(cohort, COHORT)
        if len(cohort) < MIN_COHORT_SAMPLES:
            notes.append(f"{cohort.name} was not scored: it has under {MIN_COHORT_SAMPLES} samples.")
        elif lacks_too_many(scores.missing.all(axis=0)):
            notes.append(f"{cohort.name} was not scored: it lacks over a third of the signature's genes.")
        else:
            tables.append(predictions(signature, cohort, scores, with_calls=False).assign(fold="unused"))
    return tables, notes


def as_written(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The table that users get, with calls in the study's own labels."""
    calls = table["called"].map({CASE: study.case[0], CONTROL: study.control[0], NO_CLASS: ""})
    others = [name for name in table.columns if name not in (*COLUMNS, "y", "called", "incomplete")]
    return table.assign(call=calls)[COLUMNS + others].reset_index(drop=True)


def uncalled_note(table: pd.DataFrame) -> list[str]:
    """Names the samples that got no call because of their own gaps."""
    samples = table["sample"][table["incomplete"]]
    note = f"No call for {listing(samples)}: over a third of the signature's genes have no usable value."
    return [note] if len(samples) else []
