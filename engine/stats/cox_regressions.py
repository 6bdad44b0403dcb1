"""``associate``'s Cox models: each gene, or a score, beside the covariates and stratified by cohort."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.covariates import Covariates, gaps, sheet_source
from genesift.engine.data.study import Study
from genesift.engine.data.survival import Survival, signed_times
from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing, quoted
from genesift.engine.records import unrecorded
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.hazards import (
    EVENTS_PER_TERM,
    CohortSurvival,
    Followed,
    cohort_survival,
    few_events_caution,
    gene_hazards,
)
from genesift.engine.stats.survival import per_patient
from genesift.engine.stats.trait_models import MAX_COLUMNS
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.devices.base import Device
from genesift.kernels.survival.cox import fit_cox


class CoxModel(NamedTuple):
    """hazard ~ gene + covariates + strata(cohort), over complete cases."""

    outcome: Survival
    covariates: list[str]
    rows: Bools
    """Which of the study's samples it has. The next two are of those."""
    followed: Followed
    design: Floats
    cohorts: list[CohortSurvival]
    notes: list[str]
    cautions: list[str]


@dataclass(frozen=True, eq=False)
class CoxRegression:
    """Of survival on every gene in turn. The counts from ``tested`` on are of genes."""

    time: str
    event: str
    adjusted_for: list[str]
    samples: int
    patients: int
    events: int
    cohorts: list[CohortSurvival]
    tested: int
    untested: dict[str, int]
    """By reason."""
    p_under_005: int
    q_under_005: int
    effects: pd.DataFrame = unrecorded()
    """A row for each gene, strongest first."""

    @property
    def associated(self) -> list[str]:
        """The genes with q < 0.05."""
        return list(self.effects["gene"][self.effects["q"] < ALPHA])


def cox_model(study: Study, outcome: Survival, covariates: pd.DataFrame) -> CoxModel:
    """``covariates`` is row for row with the study's samples."""
    followed = Followed.in_study(study)
    columns, source = covariates.assign(**{outcome.time: followed.time}), sheet_source(study)
    rows, notes = columns.notna().all(axis=1).to_numpy(bool), []
    reason = f", since {gaps(columns)}" * (not rows.all())
    followed, design = followed.take(rows), Covariates(covariates[rows]).design if rows.any() else covariates
    patients = followed.of_patients()
    if not outcome.with_contrast(signed_times(patients.time, patients.event), patients.cohorts):
        if not np.array_equal(rows, columns[outcome.time].notna()):
            raise InputError(
                f"{source}: the Cox models have {counted(int(rows.sum()), 'sample')} of {len(study):,}{reason}. They "
                "include no comparable pair (an event, and a patient with longer follow-up). Name fewer --covariates."
            )
        raise InputError(f"{source}: {outcome.no_contrast_message}")
    events, terms = int(patients.event.sum()), 1 + design.shape[1]
    if terms > 1 and terms > min(events, MAX_COLUMNS):
        raise InputError(
            f"{source}: the Cox models have {terms:,} terms, with one for each level of a category, for "
            f"{counted(events, 'event')}. They need at least one event per term, and allow at most {MAX_COLUMNS} "
            "terms. Name fewer --covariates."
        )
    values = design.to_numpy(np.float64)
    cohorts = cohort_survival([cohort.name for cohort in study.cohorts], followed)
    if reason:
        notes.append(f"left out {counted(int((~rows).sum()), 'sample')} of {len(study):,}{reason}")
    if absent := sorted({cohort.name for cohort in study.cohorts} - {one.cohort for one in cohorts if one.events}):
        notes.append(f"{listing(absent)} has no events, and so does not contribute")
    if len(patients.time) < len(followed.time):
        notes.append(f"{len(followed.time):,} samples come from {len(patients.time):,} patients, who count once each")
    by_patient = per_patient(values, followed.time, followed.event, followed.patients).values
    estimable = fit_cox(by_patient[None], patients.time, patients.event, patients.cohorts).estimable[0]
    if not estimable.all():
        notes.append(
            f"{listing(design.columns[~estimable], 12)} are constant within cohorts, are collinear with other terms "
            "or have no events, which does not affect the genes' tests"
        )
    notes = [f"The Cox models of {quoted(outcome.time)}: {note}." for note in notes]
    cautions = [few_events_caution("The Cox models")] * (events < EVENTS_PER_TERM * terms)
    return CoxModel(outcome, list(covariates.columns), rows, followed, values, cohorts, notes, cautions)


def score_regression(model: CoxModel, scores: pd.Series, device: Device) -> CoxRegression:
    """For each standard deviation of the score within a cohort, since a score has no units of its own."""
    cohorts, own = model.followed.cohorts, scores[model.rows]
    standardised = own / own.groupby(cohorts).transform("std").where(lambda deviations: deviations > 0)
    return cox_regression(model, standardised.reindex(scores.index).to_frame("score"), device)


def cox_regression(model: CoxModel, expression: pd.DataFrame, device: Device) -> CoxRegression:
    """``expression`` has a row for each sample of the study."""
    values = expression.to_numpy(np.float64)
    hazards = gene_hazards(values if model.rows.all() else values[model.rows], model.followed, model.design, device)
    table = pd.DataFrame({"gene": expression.columns, "trait": model.outcome.time}).join(hazards.table())
    table = table.take(np.argsort(-np.abs(hazards.z).round(6), kind="stable")).reset_index(drop=True)
    return CoxRegression(
        time=model.outcome.time,
        event=model.outcome.event,
        adjusted_for=model.covariates,
        samples=len(model.design),
        patients=sum(cohort.patients for cohort in model.cohorts),
        events=sum(cohort.events for cohort in model.cohorts),
        cohorts=model.cohorts,
        tested=table["p"].count(),
        untested=dict(table["untested"][table["p"].isna()].value_counts().sort_index()),
        p_under_005=(table["p"] < ALPHA).sum(),
        q_under_005=(table["q"] < ALPHA).sum(),
        effects=table,
    )
