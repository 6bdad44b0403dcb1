"""What ``de`` finds: each gene's effect within each cohort, and across the cohorts, for each kind of outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg

from genesift.engine.data.outcome import CASE
from genesift.engine.data.scaling import observed_mean
from genesift.engine.data.study import Cohort, Study
from genesift.engine.data.survival import follow_up
from genesift.engine.names import listing
from genesift.engine.records import optional, unrecorded
from genesift.engine.stats.differential import (
    ALPHA,
    FOLD_CHANGE,
    LOG_HAZARD_RATIO,
    SLOPE,
    CohortCounts,
    CohortTests,
    agreement_rule,
    as_tests,
    benjamini_hochberg,
    consensus,
)
from genesift.engine.stats.hazards import (
    EVENTS_PER_TERM,
    CohortSurvival,
    Followed,
    GeneHazards,
    cohort_survival,
    few_events_caution,
    gene_hazards,
)
from genesift.engine.stats.moderated_t import moderated_fit
from genesift.engine.stats.random_effects import random_effects
from genesift.engine.stats.survival import per_patient
from genesift.kernels.arrays import Floats
from genesift.kernels.devices.base import Device

_LEAST_Z = 0.01
"""Nearer to 0, the likelihood ratio is lost in rounding."""
Advance: TypeAlias = Callable[[float], None]


class CohortDesign(NamedTuple):
    cohort: str
    patients: int
    pairs: int
    """Patients whose samples differ in the outcome, such as those with both classes."""
    repeats: int
    """Samples beyond the first of a patient and outcome."""


class MetaAnalysis(NamedTuple):
    q_under_005: int
    median_i_squared: float
    """Of the genes with q < 0.05."""


class StratifiedCox(NamedTuple):
    tested: int
    q_under_005: int
    cohorts: list[CohortSurvival]


@dataclass(frozen=True, eq=False)
class DifferentialExpression:
    genes: list[str]
    """The consistent ones, strongest first."""
    cohorts_needed: int
    expected_by_chance: float
    tests: list[CohortCounts]
    designs: list[CohortDesign]
    by_cohort: pd.DataFrame = unrecorded()
    consensus: pd.DataFrame = unrecorded()
    random_effects: MetaAnalysis | None = optional()
    """For several cohorts."""
    cox: StratifiedCox | None = optional()


class CohortEffects(NamedTuple):
    """Of all the genes that one cohort has."""

    tests: CohortTests
    size: Floats
    """Without units, so that platforms share it."""
    variance: Floats
    table: pd.DataFrame


def class_effects(study: Study, shared: pd.Index, advance: Advance) -> DifferentialExpression:
    """Each cohort is tested on all its genes, net of its confounders. The consensus is over the ``shared`` ones."""
    return across_cohorts(study, shared, lambda c: linear_effects(c, c.y[:, None] == CASE, FOLD_CHANGE), advance)


def trait_effects(study: Study, shared: pd.Index, advance: Advance) -> DifferentialExpression:
    return across_cohorts(
        study, shared, lambda cohort: linear_effects(cohort, cohort.y[:, None], SLOPE), advance, SLOPE
    )


def linear_effects(cohort: Cohort, terms: Floats, column: str) -> CohortEffects:
    """Those of the first of the ``terms``."""
    fit = moderated_fit(cohort, terms, numeric=column == SLOPE)
    tests = as_tests(cohort, *map(np.nan_to_num, (fit.coefficient, fit.t, fit.df)))
    table = tests.table(cohort.name, cohort.genes).rename(columns={FOLD_CHANGE: column})
    return CohortEffects(tests, fit.effect_size, fit.effect_variance, table)


def survival_effects(study: Study, shared: pd.Index, advance: Advance, device: Device) -> DifferentialExpression:
    """The consensus also has one model for each gene that is stratified by cohort, whose p orders the genes."""
    fits: dict[str, GeneHazards] = {}

    def effects(cohort: Cohort) -> CohortEffects:
        fits[cohort.name] = stratified_hazards(study.with_cohorts([cohort]), device)
        return _hazard_effects(cohort, fits[cohort.name])

    found = across_cohorts(study, shared, effects, advance, LOG_HAZARD_RATIO)
    genes, (first, *others) = pd.Index(found.consensus["gene"]), study.cohorts
    pooled = found.consensus.drop(columns=["gene", "z", LOG_HAZARD_RATIO])
    pooled = pooled.rename(columns={"p": "random_effects_p", "q": "random_effects_q"})
    if others:
        hazards = stratified_hazards(study.with_genes(genes), device)
    else:
        indices = first.genes.get_indexer(genes)
        hazards = GeneHazards._make(part[indices] for part in fits[first.name])
        pooled = pooled.join(found.by_cohort[["effect_size", "effect_size_se"]].take(indices).reset_index(drop=True))
    stratified = hazards.table().drop(columns="untested").rename(columns={"coefficient": LOG_HAZARD_RATIO})
    table = pd.concat([found.consensus["gene"], stratified, pooled], axis=1)
    table = table.take(np.lexsort((genes, -np.abs(hazards.z).round(6)))).reset_index(drop=True)
    cohorts = cohort_survival([cohort.name for cohort in study.cohorts], Followed.in_study(study))
    cox = StratifiedCox(int(table["p"].count()), int((table["q"] < ALPHA).sum()), cohorts)
    return replace(found, genes=table["gene"][table["consistent"]].tolist(), consensus=table, cox=cox)


def few_events_cautions(study: Study) -> list[str]:
    """For the cohorts whose own Cox models have too few events."""
    events = [
        one.events for one in cohort_survival([cohort.name for cohort in study.cohorts], Followed.in_study(study))
    ]
    terms = [1 if cohort.confounders is None else 1 + cohort.confounders.shape[1] for cohort in study.cohorts]
    few = [
        c.name for c, own, needed in zip(study.cohorts, events, terms, strict=True) if own < EVENTS_PER_TERM * needed
    ]
    return [few_events_caution(f"The Cox models of {listing(few, 10)}")] if few else []


def stratified_hazards(study: Study, device: Device) -> GeneHazards:
    """Its cohorts have the same genes. Each has coefficients of its own for its confounders."""
    cohorts = study.cohorts
    confounders = linalg.block_diag(*(c.values[:, :0] if c.confounders is None else c.confounders for c in cohorts))
    values = np.vstack([cohort.values for cohort in cohorts]) if len(cohorts) > 1 else cohorts[0].values
    return gene_hazards(values, Followed.in_study(study), confounders, device)


def _hazard_effects(cohort: Cohort, fit: GeneHazards) -> CohortEffects:
    """The size is the log hazard ratio per standard deviation. Its variance is that at which it has the gene's p."""
    coefficient, z, tested = np.nan_to_num(fit.coefficient), np.nan_to_num(fit.z), ~np.isnan(fit.z)
    missing = np.isnan(cohort.values).sum(axis=0)
    tests = CohortTests(len(cohort), missing, tested, coefficient, z, np.where(tested, fit.p, 1), z)
    values = per_patient(cohort.values, *follow_up(cohort.y), pd.factorize(cohort.samples["patient"])[0]).values
    deviation = np.sqrt(observed_mean((values - observed_mean(values)) ** 2) * fit.n / np.maximum(fit.n - 1, 1))
    error = np.where(np.abs(z) > _LEAST_Z, coefficient / np.where(z == 0, 1, z), fit.se)
    table = fit.table().drop(columns="untested").rename(columns={"coefficient": LOG_HAZARD_RATIO})
    table = pd.DataFrame({"gene": cohort.genes, "cohort": cohort.name}).join(table)
    return CohortEffects(tests, fit.coefficient * deviation, (error * deviation) ** 2, table)


def across_cohorts(
    study: Study,
    shared: pd.Index,
    effects_of: Callable[[Cohort], CohortEffects],
    advance: Advance,
    column: str = FOLD_CHANGE,
) -> DifferentialExpression:
    tables, counts, on_shared, effects = [], [], [], []
    for cohort in study.cohorts:
        (tests, size, variance, table), indices = effects_of(cohort), cohort.genes.get_indexer(shared)
        tables.append(table.assign(effect_size=size, effect_size_se=np.sqrt(variance)))
        counts.append(tests.counts(cohort.name))
        on_shared.append(tests.take(indices))
        effects.append(np.where(indices >= 0, [size[indices], variance[indices]], np.nan))
        advance(1)
    genes, meta = consensus(shared, on_shared, rule := agreement_rule(len(counts))), None
    consistent, expected = genes["gene"][genes["consistent"]].tolist(), genes.pop("chance").sum()
    if len(counts) > 1:
        usable = np.stack(effects, axis=1).take(shared.get_indexer(pd.Index(genes["gene"])), axis=2)
        genes = genes.assign(**random_effects(*usable)._asdict())
        genes["q"] = benjamini_hochberg(genes["p"].to_numpy())
        found = genes["i_squared"][genes["q"] < ALPHA]
        meta = MetaAnalysis(len(found), found.dropna().median())
    designs, by_cohort = list(map(cohort_design, study.cohorts)), pd.concat(tables, ignore_index=True)
    genes = genes.rename(columns={FOLD_CHANGE: column})
    return DifferentialExpression(consistent, rule.needed, expected, counts, designs, by_cohort, genes, meta)


def cohort_design(cohort: Cohort) -> CohortDesign:
    cells = cohort.samples.drop_duplicates(["patient", "y"])["patient"].value_counts()
    return CohortDesign(cohort.name, len(cells), int((cells > 1).sum()), len(cohort) - int(cells.sum()))
