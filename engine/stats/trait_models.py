"""Each trait's linear model: its samples, its design, and which traits may share one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.covariates import MIN_KNOWN, coded, gaps, is_numeric, levels, sheet_source
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing, quoted
from genesift.engine.stats.cohort_table import groups_of
from genesift.engine.stats.least_squares import Fits, centred_within, group_means, least_squares, membership
from genesift.kernels.arrays import Bools, Floats, Ints

INDEPENDENT, AVERAGED, WITHIN_PATIENTS = "independent", "averaged", "within patients"
MAX_SHARED_VIF, HIGH_VIF = 2, 5
MAX_COLUMNS = 100
ALL_TRAITS = "all traits"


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
        within = (centred_within(terms, members) ** 2).sum()
        between = (centred_within(group_means(terms, members), membership(self._patient_cohorts)) ** 2).sum()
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


class ModelPlan(NamedTuple):
    models: list[TraitModel]
    inflation: pd.DataFrame
    """For the model with all traits, which decides, and for each trait's final one."""
    notes: list[str]
    cautions: list[str]


def plan_models(study: Study, traits: pd.DataFrame, covariates: pd.DataFrame, separate: bool) -> ModelPlan:
    """Traits share a model, but for those whose VIF there is above 2."""
    alone = {str(name): trait_model(study, values, covariates) for name, values in traits.items()}
    for model in alone.values():
        _check(study, model, covariates.join(traits[model.name]))
    tables, notes, cautions, sharing = [], [], [], []
    if len(alone) > 1 and not separate:
        joint = _models(study, traits, covariates)
        if any(_width(model) > MAX_COLUMNS or not _is_fittable(model) for model in joint):
            notes.append("Each trait has its own model, since too few samples have all of them for a common one.")
        else:
            tables.append(_inflation(joint[0], ALL_TRAITS))
            vifs = tables[0].set_index("variable")["vif"]
            sharing = [name for name in alone if vifs[name] <= MAX_SHARED_VIF]
            if apart := ", ".join(f"{quoted(name)} ({vifs[name]:.2f})" for name in alone if name not in sharing):
                notes.append(f"A VIF above {MAX_SHARED_VIF} gives a trait its own model: {apart}.")
    if len(sharing) > 1:
        cautions.append(
            f"{listing(sharing, 12)} have VIFs of at most {MAX_SHARED_VIF}, so they share a model: each is adjusted "
            "for the rest, on the samples that have them all. --separate gives each its own."
        )
    shared = {model.name: model for model in _models(study, traits[sharing], covariates)}
    models = list((alone | shared).values())
    for model in models:
        tables.append(_inflation(model, model.name))
        notes += _model_notes(study, model, traits.join(covariates), tables[-1])
        if (vif := tables[-1]["vif"].iloc[0]) > HIGH_VIF:
            cautions.append(
                f"{quoted(model.name)} is highly collinear with {_others(model)} (VIF {vif:.3g}), so its test has "
                "little power."
            )
    return ModelPlan(models, pd.concat(tables, ignore_index=True), notes, cautions)


def _models(study: Study, traits: pd.DataFrame, covariates: pd.DataFrame) -> list[TraitModel]:
    return [trait_model(study, traits[name], traits.drop(columns=name).join(covariates)) for name in traits.columns]


def _inflation(model: TraitModel, title: str) -> pd.DataFrame:
    """A row for each variable, given the others and the cohort.

    ``gvif`` is Fox and Monette's generalised factor, as R's ``car::vif`` gives it. ``vif`` is its root of degree
    ``df``, which can be held against the same limit for any variable. For one column, both are the usual factor.
    """
    variables = {model.name: model.terms} | {str(name): coded(values) for name, values in model.adjusters.items()}
    rows = []
    for name, columns in variables.items():
        own, others = columns.to_numpy(), [part for other, part in variables.items() if other != name]
        # GVIF is a ratio of determinants, each the product of what is left of every column after those before it.
        alone, adjusted = np.empty((2, df := own.shape[1]))
        for k in range(df):
            alone[k] = least_squares(own[:, [k]], own[:, :k], 0 * model.cohorts, 0).residual[0]
            adjusted[k] = least_squares(own[:, [k]], np.hstack([*others, own[:, :k]]), model.cohorts, 0).residual[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            gvif = np.prod(alone / adjusted) if df else np.nan
        rows.append((title, name, df, gvif, gvif ** (1 / max(df, 1)), len(own)))
    return pd.DataFrame(rows, columns=["model", "variable", "df", "gvif", "vif", "n"])


def _width(model: TraitModel) -> int:
    return model.terms.shape[1] + model.adjustment.shape[1] if len(model.trait) else 0


def _is_fittable(model: TraitModel) -> bool:
    return len(model.trait) >= MIN_KNOWN and bool(model.fit_design().df[0] > 0)


def _check(study: Study, model: TraitModel, columns: pd.DataFrame) -> None:
    source, name = sheet_source(study), quoted(model.name)
    if _width(model) > MAX_COLUMNS:
        raise InputError(
            f"{source}: the model of {name} has {_width(model):,} columns, with one for each level of a category, "
            f"and the limit is {MAX_COLUMNS}. Name fewer --covariates."
        )
    if not _is_fittable(model):
        reason = f", since {gaps(columns)}" if len(model.trait) < len(study) else ""
        raise InputError(
            f"{source}: the model of {name} has {counted(len(model.trait), 'sample')} of {len(study):,}{reason}. That "
            "is too few samples, or patients, for its terms. Name fewer --covariates, or add samples."
        )
    if model.trait.nunique() < 2:
        raise InputError(
            f"{source}: {name} has a single level among the samples that have all of {listing(columns.columns, 12)}. "
            "Name fewer --covariates."
        )
    if model.trait.groupby(model.cohorts).nunique().max() < 2:
        raise InputError(
            f"{source}: {name} differs only between cohorts, so it is completely confounded with cohort. Give a "
            "cohort in which it varies, or choose another --trait."
        )
    if np.isnan(model.fit_design().coefficients).all():
        raise InputError(
            f"{source}: {name} is perfectly collinear with {_others(model)}, so it has no effect of its own to test. "
            "Leave the collinear column out of --covariates."
        )


def _others(model: TraitModel) -> str:
    named = [listing(model.adjusters.columns, 12)] if model.adjusters.shape[1] else []
    return " and ".join([*named, *(["the cohort"] if model.cohorts.any() else [])])


def _model_notes(study: Study, model: TraitModel, columns: pd.DataFrame, vifs: pd.DataFrame) -> list[str]:
    notes = []
    if lost := len(study) - len(model.trait):
        reason = gaps(columns[[model.name, *model.adjusters.columns]])
        notes.append(f"left out {counted(lost, 'sample')} of {len(study):,}, since {reason}")
    if absent := sorted({cohort.name for cohort in study.cohorts} - set(model.samples["cohort"])):
        notes.append(f"no sample of {listing(absent)} is left")
    if surplus := list(vifs["variable"][1:][~np.isfinite(vifs["vif"][1:])]):
        notes.append(
            f"{listing(surplus, 12)} are constant or collinear with other terms, which does not affect the trait's test"
        )
    if aliased := list(model.terms.columns[np.isnan(model.fit_design().coefficients[:, 0])]):
        notes.append(f"{listing(aliased)} is collinear with the other terms, so its coefficient cannot be estimated")
    if model.repeats != INDEPENDENT:
        patients = counted(int(model.patients.max()) + 1, "patient")
        treatment = (
            "The trait varies mostly between patients, so each patient's samples were averaged"
            if model.repeats == AVERAGED
            else "The trait varies mostly within patients, so each patient has an intercept, and only within-patient "
            "differences are used"
        )
        notes.append(f"{len(model.trait):,} samples come from {patients}. {treatment}")
    return [f"The model of {quoted(model.name)}: {note}." for note in notes]
