"""Finds a sample that is in a study twice, and so could stand on both sides of a split."""

import hashlib
import re

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.names import quoted
from genesift.engine.studies.study import Cohort, Study

MIN_DISTINCT_VALUES = 8
"""Two samples with fewer different values than this may be equal by chance."""

_ACCESSION = re.compile(r"(?<![A-Z0-9])GSM\d+", re.IGNORECASE)


def check_no_repeats(study: Study) -> None:
    """The cohorts must have the same genes. Repeats of one patient in one cohort stay together, so they pass."""
    seen: dict[tuple[str, str], tuple[Cohort, str, str]] = {}
    for cohort in study.cohorts:
        for sample, patient, row in zip(
            cohort.samples["sample"], cohort.samples["patient"], cohort.values, strict=True
        ):
            marks = []
            if accession := _ACCESSION.search(sample):
                marks.append(("GEO accession", accession.group().upper()))
            values = np.where(np.isnan(row), np.inf, row) + 0.0
            marks.append(("values", hashlib.blake2b(values.tobytes()).hexdigest()))
            for mark in marks:
                first, first_sample, first_patient = seen.setdefault(mark, (cohort, sample, patient))
                if first is cohort and first_patient == patient:
                    continue
                if mark[0] != "values" or len(np.unique(values)) >= MIN_DISTINCT_VALUES:
                    raise InputError(
                        f"Sample {quoted(first_sample)} of {first.source} and sample {quoted(sample)} of "
                        f"{cohort.source} have the same {mark[0]}. A duplicate would be tested on a model "
                        "that has seen it. Remove one, or empty its label."
                    )
