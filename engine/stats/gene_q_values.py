"""One p-value and q-value for each gene of a training study, from the tests of ``de`` but without its tables."""

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.classes import Classes
from genesift.engine.data.study import Cohort, Study
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.stats.differential import benjamini_hochberg
from genesift.engine.stats.gene_effects import stratified_hazards
from genesift.engine.stats.moderated_t import moderated_f, moderated_fit, p_and_z
from genesift.engine.stats.random_effects import random_effects
from genesift.kernels.arrays import Floats
from genesift.kernels.devices.base import Device


def gene_q_values(study: Study, device: Device) -> pd.DataFrame:
    """``p`` and Benjamini and Hochberg's ``q``, indexed by gene, and NaN for one that has no test.

    The cohorts must have the same genes. Each is tested net of its confounders, with the patient as the unit.
    """
    match study.outcome:
        case Survival():
            p = stratified_hazards(study, device).p
        case Classes():
            p = _between_classes(study)
        case _:
            p = _of_one_term(study)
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


def _of_one_term(study: Study) -> Floats:
    numeric = isinstance(study.outcome, Trait)
    fits = [moderated_fit(cohort, cohort.y[:, None] * 1.0, numeric=numeric) for cohort in _with_contrast(study)]
    if len(fits) == 1:
        return p_and_z(fits[0].t, fits[0].df)[0]
    sizes, variances = np.array([(fit.effect_size, fit.effect_variance) for fit in fits]).swapaxes(0, 1)
    return random_effects(sizes, variances).p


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
