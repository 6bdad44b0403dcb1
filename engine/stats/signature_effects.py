"""The effect of each of a signature's genes, in the usual terms of each kind of outcome.

``values`` is samples × genes with NaN for a gap, and ``samples`` has the same rows, each with a known ``y``. Nothing
allows for the selection of the genes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.splits import patient_numbers
from genesift.engine.data.strata import stratum_numbers
from genesift.engine.data.survival import follow_up
from genesift.engine.stats.intervals import TAIL, Z
from genesift.engine.stats.survival import per_patient
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.survival.cox import fit_cox

_RANK_VARIANCE = 1.06
"""Fieller's factor on the variance of Fisher's z, for Spearman's correlation."""


class Effects(NamedTuple):
    """One for each gene, with its 95% interval. NaN where there is no estimate."""

    value: Floats
    low: Floats
    high: Floats


def mean_differences(values: Floats, samples: pd.DataFrame, code: int) -> Effects:
    """Of one cohort: the mean of the class with this code less that of the rest, with Student's interval."""
    inside = samples["y"].to_numpy() == code
    own, rest = pd.DataFrame(values[inside]), pd.DataFrame(values[~inside])
    change, degrees = own.mean() - rest.mean(), (own.count() + rest.count() - 2).where(lambda n: n > 0)
    squares = ((own - own.mean()) ** 2).sum() + ((rest - rest.mean()) ** 2).sum()
    reach = special.stdtrit(degrees, 1 - TAIL) * (squares / degrees * (1 / own.count() + 1 / rest.count())) ** 0.5
    return Effects._make(np.asarray(each, np.float64) for each in (change, change - reach, change + reach))


def log_hazard_ratios(values: Floats, samples: pd.DataFrame) -> Effects:
    """Per standard deviation within cohorts, by a Cox model of each gene that is stratified by cohort and stratum."""
    people = per_patient(values, *follow_up(samples["y"].to_numpy()), patient_numbers(samples))
    table, cohorts = pd.DataFrame(people.values), samples["cohort"].to_numpy()[people.rows]
    deviations = table.groupby(cohorts).transform("std")
    standard = (table - table.groupby(cohorts).transform("mean")) / deviations.where(deviations > 0)
    fits = fit_cox(standard.to_numpy().T[:, :, None], people.time, people.event, stratum_numbers(samples)[people.rows])
    value, error = (np.where(fits.estimable, each, np.nan)[:, 0] for each in (fits.coefficients, fits.standard_errors))
    return Effects(value, value - Z * error, value + Z * error)


def rank_correlations(values: Floats, samples: pd.DataFrame) -> Effects:
    """Spearman's with the trait in each cohort and stratum, averaged with weights of their sizes less 1."""
    strata, genes = stratum_numbers(samples), pd.DataFrame(values)
    traits = pd.DataFrame(np.where(np.isnan(values), np.nan, samples["y"].to_numpy(np.float64)[:, None]))
    x, y = (_centred_ranks(table, strata) for table in (genes, traits))
    xy, xx, yy = (product.groupby(strata).sum() for product in (x * y, x * x, y * y))
    each = xy / ((xx * yy) ** 0.5).where(xx * yy > 0)
    weights = (genes.groupby(strata).count() - 1).where(each.notna())
    total = weights.sum(min_count=1)
    value = np.asarray((each * weights).sum() / total, np.float64).clip(-1, 1)
    reach = np.tanh(Z * np.asarray(_RANK_VARIANCE / (total - 2).where(total > 2), np.float64) ** 0.5)
    # Fisher's interval, by the addition formula of tanh, which also holds for a perfect correlation.
    return Effects(value, (value - reach) / (1 - value * reach), (value + reach) / (1 + value * reach))


def _centred_ranks(table: pd.DataFrame, strata: Ints) -> pd.DataFrame:
    ranks = table.groupby(strata).rank()
    return ranks - ranks.groupby(strata).transform("mean")
