"""One trait's linear model: its samples, its design, and how a patient's repeated samples count."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from genesift.engine.clinical.cohort_table import groups_of
from genesift.engine.clinical.covariates import coded, is_numeric, levels
from genesift.engine.clinical.least_squares import Fits, group_means, least_squares, membership
from genesift.engine.studies.study import Study
from genesift.kernels.arrays import Bools, Floats, Ints

INDEPENDENT, AVERAGED, WITHIN_PATIENTS = "independent", "averaged", "within patients"


@dataclass(frozen=True, eq=False)
class TraitModel:
    """expression ~ trait + adjusters + cohort, over complete cases. Tables are indexed by the study's row numbers."""

    trait: pd.Series
    adjusters: pd.DataFrame
    """The covariates, and the other traits of the same model."""
    samples: pd.DataFrame
    preferred: tuple[str, ...] = ()
    """Levels to take as the reference before the commonest."""

    @property
    def name(self) -> str:
        return str(self.trait.name)

    @property
    def rows(self) -> Ints:
        return self.trait.index.to_numpy(np.int64)

    @cached_property
    def reference(self) -> str | None:
        """The level that a categorical trait's others are compared with."""
        found = [] if is_numeric(self.trait) else levels(self.trait)
        return next((level for level in (*self.preferred, *found) if level in found), None)

    @cached_property
    def terms(self) -> pd.DataFrame:
        return coded(self.trait, self.reference)

    @cached_property
    def adjustment(self) -> Floats:
        return np.hstack([np.empty((len(self.trait), 0)), *(coded(values) for _, values in self.adjusters.items())])

    @cached_property
    def cohorts(self) -> Ints:
        return pd.factorize(self.samples["cohort"])[0].astype(np.int64)

    @cached_property
    def patients(self) -> Ints:
        return np.asarray(self.samples.groupby(["cohort", "patient"]).ngroup(), np.int64)

    @cached_property
    def repeats(self) -> str:
        """A patient's samples are not independent, so only one kind of contrast is used: the kind that the trait has
        more of. Between patients, each one's samples are averaged. Within them, each has an intercept.
        """
        members = membership(self.patients)
        if members.shape[0] == len(self.trait):
            return INDEPENDENT
        terms = self.terms.to_numpy()
        means, cohorts = group_means(terms, members), membership(self._patient_cohorts)
        within = ((terms - members.T @ means) ** 2).sum()
        between = ((means - cohorts.T @ group_means(means, cohorts)) ** 2).sum()
        return WITHIN_PATIENTS if within > between else AVERAGED

    @property
    def _patient_cohorts(self) -> Ints:
        return self.cohorts[np.unique(self.patients, return_index=True)[1]]

    def take(self, rows: Bools) -> "TraitModel":
        return replace(self, trait=self.trait[rows], adjusters=self.adjusters[rows], samples=self.samples[rows])

    def fit(self, values: Floats, terms: Floats | None = None) -> Fits:
        """``values`` has a row for each sample of the study. ``terms`` stand in for the trait's own."""
        tested = self.terms.to_numpy() if terms is None else terms
        design = np.hstack([tested, self.adjustment])
        own = values if len(values) == len(design) else values[self.rows]
        if self.repeats != AVERAGED:
            groups = self.cohorts if self.repeats == INDEPENDENT else self.patients
            return least_squares(own, design, groups, tested.shape[1])
        # Without the shift, a constant column's means would differ by rounding and pass for a covariate.
        members, shifted = membership(self.patients), design - design[:1]
        means = group_means(own, members), group_means(shifted, members)
        return least_squares(*means, self._patient_cohorts, tested.shape[1])

    def fit_design(self) -> Fits:
        """The fit of a gene without gaps, for what depends on the design alone."""
        return self.fit(np.zeros((len(self.trait), 1)))


def trait_model(study: Study, trait: pd.Series, adjusters: pd.DataFrame) -> TraitModel:
    """A trait that has the controls' label as a level takes that as its reference. Strata keep the reference."""
    complete = trait.notna() & adjusters.notna().all(axis=1)
    samples = study.samples.assign(group=groups_of(study))
    model = TraitModel(trait, adjusters, samples, study.control[:1]).take(complete.to_numpy(bool))
    return model if model.reference is None else replace(model, preferred=(model.reference,))
