"""Cox models of each gene, with a patient counted once.

Wald's test is too liberal in the far tail for skewed genes, and the likelihood-ratio test for few events. The larger of
their p values keeps its level for both, and is the gene's p. ``python -m bench hazards`` measures that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.splits import patient_numbers
from genesift.engine.data.study import Study
from genesift.engine.records import Estimate
from genesift.engine.stats.differential import benjamini_hochberg
from genesift.engine.stats.survival import Z, kaplan_meier, per_patient
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.survival.gene_tests import cox_tests

NO_EVENT, CONSTANT, NO_ESTIMATE = "no event", "constant values", "no finite estimate"
EVENTS_PER_TERM = 5
"""With fewer, a Cox model's coefficients are noticeably biased away from 0."""


class GeneHazards(NamedTuple):
    """NaN marks a gene without an estimate."""

    coefficient: Floats
    """The log hazard ratio for one unit of the gene."""
    se: Floats
    likelihood_ratio: Floats
    n: Ints
    """The patients who have the gene."""
    events: Ints
    varies: Bools

    @property
    def z(self) -> Floats:
        """The smaller of Wald's z and the signed root of the likelihood ratio."""
        return np.sign(self.coefficient) * np.minimum(
            np.abs(self.coefficient) / self.se, np.sqrt(self.likelihood_ratio)
        )

    @property
    def p(self) -> Floats:
        return _two_sided(self.z)

    def table(self) -> pd.DataFrame:
        """A row for each gene. ``untested`` says why it has no estimate."""
        reasons = [self.events == 0, ~self.varies, np.isnan(self.coefficient)]
        with np.errstate(over="ignore"):
            ratio, low, high = (np.exp(self.coefficient + side * Z * self.se) for side in (0, -1, 1))
        return pd.DataFrame(
            {
                "coefficient": self.coefficient,
                "se": self.se,
                "hazard_ratio": ratio,
                "hazard_ratio_low": low,
                "hazard_ratio_high": high,
                "z": self.z,
                "p": self.p,
                "q": benjamini_hochberg(self.p),
                "wald_p": _two_sided(self.coefficient / self.se),
                "likelihood_ratio_p": _two_sided(np.sqrt(self.likelihood_ratio)),
                "n": self.n,
                "events": self.events,
                "untested": np.select(reasons, [NO_EVENT, CONSTANT, NO_ESTIMATE], "").astype(object),
            }
        )


def _two_sided(z: Floats) -> Floats:
    return np.asarray(2 * special.ndtr(-np.abs(z)), np.float64)


class Followed(NamedTuple):
    """Each sample's follow-up, and the numbers of its patient and its cohort."""

    time: Floats
    event: Bools
    patients: Ints
    cohorts: Ints

    @classmethod
    def in_study(cls, study: Study) -> "Followed":
        """It was read with a time and an event. The time is NaN where either is unknown."""
        samples = study.samples
        time, event = samples["time"].to_numpy(np.float64), samples["event"].to_numpy() == 1
        return cls(time, event, patient_numbers(samples), study.cohort_numbers)

    def take(self, rows: Bools | Ints) -> "Followed":
        return Followed._make(part[rows] for part in self)

    def of_patients(self) -> "Followed":
        return self.take(per_patient(self.time, self.time, self.event, self.patients).rows)


def gene_hazards(values: Floats, followed: Followed, covariates: Floats, device: Device) -> GeneHazards:
    """One model for each column of ``values``, stratified by cohort. ``covariates`` is samples × columns."""
    X, design = (
        per_patient(part, followed.time, followed.event, followed.patients).values for part in (values, covariates)
    )
    (time, event, _, cohorts), seen = followed.of_patients(), ~np.isnan(X)
    coefficient, se, likelihood_ratio, varies = cox_tests(X, time, event, device, cohorts, design)
    return GeneHazards(coefficient, se, likelihood_ratio, seen.sum(axis=0), seen[event].sum(axis=0), varies)


class CohortSurvival(NamedTuple):
    cohort: str
    patients: int
    events: int
    median_survival: Estimate
    median_follow_up: float
    """By the reverse Kaplan–Meier curve, in which censoring is the event."""


def cohort_survival(names: Sequence[str], followed: Followed) -> list[CohortSurvival]:
    """For each cohort that has a patient. ``names`` are by the cohorts' numbers."""
    patients, found = followed.of_patients(), []
    for k in np.unique(patients.cohorts):
        time, event, *_ = patients.take(patients.cohorts == k)
        medians = kaplan_meier(time, event).median, kaplan_meier(time, ~event).median.value
        found.append(CohortSurvival(names[k], len(time), int(event.sum()), *medians))
    return found


def few_events_caution(models: str) -> str:
    return (
        f"{models} have fewer than {EVENTS_PER_TERM} events per term, so their hazard ratios are biased away from 1, "
        "and their p values are approximate."
    )
