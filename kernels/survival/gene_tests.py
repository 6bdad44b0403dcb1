"""A Cox model for every gene at once, on the device."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.survival.cox import CACHED_VALUES, CoxFits, fit_cox, maximised, models_at_once, standardised
from genesift.kernels.survival.partial_likelihood import RiskSets, risk_sets

_COPIES = 16
"""Arrays the size of a block's designs that are alive at once."""


class CoxTests(NamedTuple):
    """NaN marks a gene without an estimate."""

    coefficient: Floats
    """The log hazard ratio for one unit of the gene."""
    standard_error: Floats
    chi_squared: Floats
    """The likelihood-ratio statistic against the covariates alone, on the same samples."""
    varies: Bools
    """Whether the gene differs among those who are at risk in a stratum."""


def cox_tests(
    X: Floats, time: Floats, event: Bools, device: Device, strata: Ints | None = None, covariates: Floats | None = None
) -> CoxTests:
    """Fit each column of ``X`` beside the ``covariates``, samples × columns. NaN in ``X`` leaves a sample out."""
    covariates = np.empty((len(X), 0)) if covariates is None else covariates
    sets, genes, terms = risk_sets(time, event, strata, device), X.shape[1], 1 + covariates.shape[1]
    if not sets or not genes:
        return CoxTests(
            np.full(genes, np.nan), np.full(genes, np.nan), np.full(genes, np.nan), np.zeros(genes, np.bool_)
        )
    null = fit_cox(covariates[None], time, event, strata)
    step = max(1, device.memory_budget() // (_COPIES * 8 * terms * sum(len(stratum.samples) for stratum in sets)))
    if device.kind == "cpu":
        step = min(step, models_at_once(CACHED_VALUES, terms, sets))
    blocks = device.each(
        lambda at: _test_block(X[:, at : at + step], covariates, sets, null, device), range(0, genes, step)
    )
    return CoxTests(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def _test_block(X: Floats, covariates: Floats, sets: list[RiskSets], null: CoxFits, device: Device) -> CoxTests:
    xp, parts = device.xp, []
    for stratum in sets:
        values, others = device.put(X[stratum.samples]), device.put(covariates[stratum.samples].T)
        parts.append(xp.concat([values[None, ...], xp.broadcast_to(others[..., None], (*others.shape, X.shape[1]))]))
    strata, scale = standardised(parts, sets, device)
    fits = maximised(strata, scale, device, start=np.append(0, null.coefficients))
    baseline = np.repeat(null.log_likelihood, X.shape[1])
    if len(gaps := np.flatnonzero(np.isnan(X).any(axis=0))):
        own = strata if len(gaps) == X.shape[1] else [stratum.take(device.put(gaps)) for stratum in strata]
        without = [replace(stratum, x=stratum.x[1:, ...]) for stratum in own]
        baseline[gaps] = maximised(without, scale[gaps, 1:], device, start=null.coefficients).log_likelihood
    known = np.where(fits.estimable[:, 0], 1, np.nan)
    gain = 2 * np.maximum(fits.log_likelihood - baseline, 0)
    return CoxTests(known * fits.coefficients[:, 0], known * fits.standard_errors[:, 0], known * gain, scale[:, 0] > 0)
