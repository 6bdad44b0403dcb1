"""Decides which traits share a model, and refuses a model that could not answer."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.clinical.covariates import MIN_KNOWN, coded, gaps
from genesift.engine.clinical.inflation import inflation
from genesift.engine.clinical.models import AVERAGED, INDEPENDENT, TraitModel, trait_model
from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing, quoted
from genesift.engine.studies.columns import sheet_source
from genesift.engine.studies.study import Study

MAX_SHARED_VIF, HIGH_VIF = 2, 5
MAX_COLUMNS = 100
TOGETHER = "all traits"


class Plan(NamedTuple):
    models: list[TraitModel]
    inflation: pd.DataFrame
    """For the model with all traits, which decides, and for each trait's final one."""
    notes: list[str]
    cautions: list[str]


def plan_models(study: Study, traits: pd.DataFrame, covariates: pd.DataFrame, separate: bool) -> Plan:
    """Traits share a model, but for those whose VIF there is above 2."""
    alone = {str(name): trait_model(study, values, covariates) for name, values in traits.items()}
    for model in alone.values():
        _check(study, model, covariates.join(traits[model.name]))
    tables, notes, cautions, sharing = [], [], [], []
    if len(alone) > 1 and not separate:
        joint = _models(study, traits, covariates)
        if any(_width(model) > MAX_COLUMNS or not _has_room(model) for model in joint):
            notes.append("Each trait has its own model, since too few samples have all of them for a common one.")
        else:
            tables.append(_inflation(joint[0]).assign(model=TOGETHER))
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
        tables.append(_inflation(model).assign(model=model.name))
        notes += _model_notes(study, model, traits.join(covariates), tables[-1])
        if (vif := tables[-1]["vif"].iloc[0]) > HIGH_VIF:
            cautions.append(
                f"{quoted(model.name)} is nearly fixed by {_others(model)} (VIF {vif:.3g}), so little is left to test."
            )
    table = pd.concat(tables, ignore_index=True)
    return Plan(models, table[["model", *table.columns[:-1]]], notes, cautions)


def _models(study: Study, traits: pd.DataFrame, covariates: pd.DataFrame) -> list[TraitModel]:
    return [trait_model(study, traits[name], traits.drop(columns=name).join(covariates)) for name in traits.columns]


def _inflation(model: TraitModel) -> pd.DataFrame:
    terms = {model.name: model.terms} | {str(name): coded(values) for name, values in model.adjusters.items()}
    cohorts = coded(model.samples["cohort"]).to_numpy()
    return inflation({name: part.to_numpy() for name, part in terms.items()}, cohorts).assign(n=len(model.trait))


def _width(model: TraitModel) -> int:
    return model.terms.shape[1] + model.adjustment.shape[1] if len(model.trait) else 0


def _has_room(model: TraitModel) -> bool:
    return len(model.trait) >= MIN_KNOWN and bool(model.fit_design().df[0] > 0)


def _check(study: Study, model: TraitModel, columns: pd.DataFrame) -> None:
    source, name = sheet_source(study), quoted(model.name)
    if _width(model) > MAX_COLUMNS:
        raise InputError(
            f"{source}: the model of {name} has {_width(model):,} columns, with one for each level of a category, "
            f"and the limit is {MAX_COLUMNS}. Name fewer --covariates."
        )
    if not _has_room(model):
        reason = f", since {gaps(columns)}" if len(model.trait) < len(study) else ""
        raise InputError(
            f"{source}: the model of {name} has {counted(len(model.trait), 'sample')} of {len(study):,}{reason}. "
            "They, or their patients, are too few for its terms. Name fewer --covariates, or add samples."
        )
    if model.trait.nunique() < 2:
        raise InputError(
            f"{source}: {name} has a single level among the samples that have all of {listing(columns.columns, 12)}. "
            "Name fewer --covariates."
        )
    if model.trait.groupby(model.cohorts).nunique().max() < 2:
        raise InputError(
            f"{source}: {name} differs only between cohorts, so its effect cannot be told from theirs. "
            "Give a cohort in which it varies, or choose another --trait."
        )
    if np.isnan(model.fit_design().coefficients).all():
        raise InputError(
            f"{source}: {name} is wholly fixed by {_others(model)}, so it has no effect of its own to test. "
            "Leave the column that restates it out of --covariates."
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
    if idle := list(vifs["variable"][1:][~np.isfinite(vifs["vif"][1:])]):
        notes.append(f"{listing(idle, 12)} are constant or restate other terms, which does the trait's test no harm")
    if aliased := list(model.terms.columns[np.isnan(model.fit_design().coefficients[:, 0])]):
        notes.append(f"{listing(aliased)} cannot be told from the other terms, so there is no coefficient")
    if model.repeats != INDEPENDENT:
        people = counted(int(model.patients.max()) + 1, "patient")
        treatment = (
            "It differs mostly between patients, so each one's samples were averaged"
            if model.repeats == AVERAGED
            else "It differs mostly within patients, so each has an intercept, and only those differences count"
        )
        notes.append(f"{len(model.trait):,} samples come from {people}. {treatment}")
    return [f"The model of {quoted(model.name)}: {note}." for note in notes]
