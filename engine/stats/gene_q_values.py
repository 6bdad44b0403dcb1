"""One p-value and q-value for each gene of a training study, from the tests of ``de`` but without its tables."""

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.classes import Classes
from genesift.engine.data.study import Cohort, Study
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.stats.differential import benjamini_hochberg, stouffer
from genesift.engine.stats.gene_effects import stratified_hazards
from genesift.engine.stats.moderated_t import moderated_f, moderated_fit, p_and_z
from genesift.engine.stats.random_effects import random_effects
from genesift.kernels.arrays import Floats
from genesift.kernels.devices.base import Device


def gene_q_values(study: Study, device: Device, *, fixed_effect: bool = False) -> pd.DataFrame:
    """``p`` and Benjamini and Hochberg's ``q``, indexed by gene, and NaN for one that has no test.

    The cohorts must have the same genes. Each is tested net of its confounders, with the patient as the unit.
    The null of a ``fixed_effect`` test is no effect in any cohort. With two cohorts, a random-effects q stays near 0.01
    however strong the gene, since they say so little of the heterogeneity.
    """
    match study.outcome:
        case Survival():
            p = stratified_hazards(study, device).p
        case Classes():
            p = _between_classes(study)
        case _:
            p = _of_one_term(study, fixed_effect)
    return pd.DataFrame({"p": p, "q": benjamini_hochberg(p)}, study.cohorts[0].genes)


def name_of_test(study: Study) -> str:
    """What gives those p-values, for a methods paragraph."""
    several = len(study.cohorts) > 1
    match study.outcome:
        case Survival():
            return "a Cox model" + ", stratified by cohort" * several
        case Classes():
            return "a moderated F-test" + " in each cohort, combined by Fisher's method" * several
    return "a moderated t-test" + " in each cohort, combined by a random-effects meta-analysis" * several


def _with_contrast(study: Study) -> list[Cohort]:
    return [cohort for cohort in study.cohorts if study.outcome.has_contrast(cohort.y)] or list(study.cohorts)


def _of_one_term(study: Study, fixed_effect: bool) -> Floats:
    """The fixed-effect test is Stouffer's, with the roots of the cohorts' sizes as weights."""
    numeric, cohorts = isinstance(study.outcome, Trait), _with_contrast(study)
    fits = [moderated_fit(cohort, cohort.y[:, None] * 1.0, numeric=numeric) for cohort in cohorts]
    if len(fits) == 1:
        return p_and_z(fits[0].t, fits[0].df)[0]
    if not fixed_effect:
        sizes, variances = np.array([(fit.effect_size, fit.effect_variance) for fit in fits]).swapaxes(0, 1)
        return random_effects(sizes, variances).p
    z = np.array([p_and_z(fit.t, fit.df)[1] for fit in fits])
    patients = np.array([cohort.samples["patient"].nunique() for cohort in cohorts], np.float64)
    tested = patients @ ~np.isnan(z)
    combined = stouffer(np.nan_to_num(z), patients, np.where(tested > 0, tested, np.nan))
    return np.asarray(2 * special.ndtr(-np.abs(combined)), np.float64)


def _between_classes(study: Study) -> Floats:
    """An F-test has no direction to pool, and ``de``'s test of every pair of classes grows with their square."""
    p = np.array(
        [
            moderated_f(cohort, np.equal.outer(cohort.y, np.unique(cohort.y)[1:]).astype(np.float64)).p
            for cohort in _with_contrast(study)
        ]
    )
    tests, logs = (~np.isnan(p)).sum(axis=0), np.nansum(np.log(np.maximum(p, np.finfo(float).tiny)), axis=0)
    return np.where(tests > 0, special.chdtrc(2 * np.maximum(tests, 1), -2 * logs), np.nan)
