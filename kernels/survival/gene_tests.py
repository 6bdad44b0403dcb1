"""A Cox model for every gene at once, on the device."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.gene_tests import array_work
from genesift.kernels.survival.cox import CoxFits, Part, fit_cox, maximised, models_at_once, standardised
from genesift.kernels.survival.partial_likelihood import risk_sets

_COPIES = 16
"""Arrays the size of a block's designs that are alive at once."""
_PASSES = 100
_KEPT_BYTES = 24 << 20
_NULL_SETTLED = 1e-4
"""Of a fit without the gene only the likelihood is used, which settles sooner than the coefficients."""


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
    device = device.for_batch(array_work(X.size, _PASSES, shared=True))
    sets, genes = risk_sets(time, event, strata, device), X.shape[1]
    if not sets or not genes:
        unknown = np.full(genes, np.nan)
        return CoxTests(unknown, unknown, unknown, np.zeros(genes, np.bool_))
    null = fit_cox(covariates[None], time, event, strata)
    # A covariate that only some strata have, such as a cohort's batch, costs the others nothing.
    varying = {k: np.flatnonzero(np.ptp(covariates[one.samples], axis=0)) for k, one in enumerate(sets)}
    shared = [Part(sets[k], own, device.put(covariates[sets[k].samples].T[own, :, None])) for k, own in varying.items()]
    sizes = [(1 + len(part.terms)) * len(part.sets.samples) for part in shared]
    step = max(1, device.memory_budget() // (_COPIES * 8 * sum(sizes)))
    if device.kind == "cpu":
        step = min(step, models_at_once(max(sizes)))
        # Until it has freed a large array, glibc returns each step's arrays to the system, which doubles the time.
        np.empty(_KEPT_BYTES, np.uint8)
    blocks = device.each(lambda at: _test_block(X[:, at : at + step], shared, null, device), range(0, genes, step))
    return CoxTests(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def _test_block(X: Floats, covariates: list[Part], null: CoxFits, device: Device) -> CoxTests:
    """The gene is each model's first term. The search starts from the ``null`` fit, of the covariates alone."""
    xp, parts = device.xp, []
    for sets, terms, values in covariates:
        others = xp.broadcast_to(values, (*values.shape[:2], X.shape[1]))
        parts.append(Part(sets, np.append(0, 1 + terms), xp.concat([device.put(X[None, sets.samples]), others])))
    strata, scale = standardised(parts, 1 + null.coefficients.size, device)
    fits = maximised(strata, scale, device, start=np.append(0, null.coefficients))
    baseline = np.repeat(null.log_likelihood, X.shape[1])
    if len(gaps := np.flatnonzero(np.isnan(X).any(axis=0))):
        own = strata if len(gaps) == X.shape[1] else [stratum.take(device.put(gaps)) for stratum in strata]
        without = [replace(stratum, terms=stratum.terms[1:] - 1, x=stratum.x[1:, ...]) for stratum in own]
        refits = maximised(without, scale[gaps, 1:], device, start=null.coefficients, tolerance=_NULL_SETTLED)
        baseline[gaps] = refits.log_likelihood
    known = np.where(fits.estimable[:, 0], 1, np.nan)
    gain = 2 * np.maximum(fits.log_likelihood - baseline, 0)
    return CoxTests(known * fits.coefficients[:, 0], known * fits.standard_errors[:, 0], known * gain, scale[:, 0] > 0)
