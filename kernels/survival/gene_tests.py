"""A Cox model for every gene at once, on the device."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.gene_tests import array_work
from genesift.kernels.survival.cox import Part, inverse, maximised, models_at_once, shortened, standardised, summed
from genesift.kernels.survival.partial_likelihood import risk_sets

_COPIES = 16
"""Arrays the size of a block's designs that are alive at once."""
_PASSES = 100
_KEPT_BYTES = 31 << 20
_LONGEST_GUESS, _DAMPING = 1.0, 1e-3
"""They keep a first guess near the null model: its length in standard deviations, and a ridge."""
_NULL_SETTLED = 1e-3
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


class _NullModel(NamedTuple):
    """Of the covariates alone, on all samples."""

    covariates: list[Part]
    coefficients: Floats
    log_likelihood: float
    expected: list[DeviceArray]
    """For each stratum, each sample's expected number of events."""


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
    # A covariate that only some strata have, such as a cohort's batch, costs the others nothing.
    varying = {k: np.flatnonzero(np.ptp(covariates[one.samples], axis=0)) for k, one in enumerate(sets)}
    shared = [Part(sets[k], own, device.put(covariates[sets[k].samples].T[own, :, None])) for k, own in varying.items()]
    null = _null_model(shared, covariates.shape[1], device)
    values = sum((1 + len(part.terms)) * len(part.sets.samples) for part in shared)
    step = max(1, device.memory_budget() // (_COPIES * 8 * values))
    if device.kind == "cpu":
        step = min(step, models_at_once(max(len(one.samples) for one in sets)))
        # Until it has freed a large array, glibc returns each step's arrays to the system, which doubles the time.
        np.empty(_KEPT_BYTES, np.uint8)
    blocks = device.each(lambda at: _test_block(X[:, at : at + step], null, device), range(0, genes, step))
    return CoxTests(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def _null_model(covariates: list[Part], terms: int, device: Device) -> _NullModel:
    strata, scale = standardised(covariates, terms, device)
    fit = maximised(strata, scale, device)
    expected = [one.hazards(device.put((fit.coefficients * scale).T[one.terms])).expected for one in strata]
    return _NullModel(covariates, fit.coefficients[0], fit.log_likelihood[0], expected)


def _near_maximum(score: Floats, information: Floats, scale: Floats) -> Floats:
    """In the terms' own units. From the null model's expected events, it costs little and saves a Newton step."""
    step = shortened(np.vecdot(inverse(information, _DAMPING), score[:, None, :]), _LONGEST_GUESS)
    return step / np.where(scale > 0, scale, np.inf)


def _test_block(X: Floats, null: _NullModel, device: Device) -> CoxTests:
    """The gene is each model's first term."""
    xp, parts = device.xp, []
    for sets, terms, values in null.covariates:
        others = xp.broadcast_to(values, (*values.shape[:2], X.shape[1]))
        parts.append(Part(sets, np.append(0, 1 + terms), xp.concat([device.put(X[None, sets.samples]), others])))
    strata, scale = standardised(parts, 1 + null.coefficients.size, device)
    moments = [stratum.moments(expected) for stratum, expected in zip(strata, null.expected, strict=True)]
    score, information = summed(strata, moments, scale.shape[1], device)
    start = np.append(0, null.coefficients) + _near_maximum(score, information, scale)
    fits = maximised(strata, scale, device, start=start)
    baseline = np.repeat(null.log_likelihood, X.shape[1])
    if len(gaps := np.flatnonzero(np.isnan(X).any(axis=0))):
        own = strata if len(gaps) == X.shape[1] else [stratum.take(device.put(gaps)) for stratum in strata]
        without = [replace(stratum, terms=stratum.terms[1:] - 1, x=stratum.x[1:, ...]) for stratum in own]
        start = null.coefficients + _near_maximum(score[gaps, 1:], information[gaps, 1:, 1:], scale[gaps, 1:])
        refits = maximised(without, scale[gaps, 1:], device, start=start, tolerance=_NULL_SETTLED)
        baseline[gaps] = refits.log_likelihood
    known = np.where(fits.estimable[:, 0], 1, np.nan)
    gain = 2 * np.maximum(fits.log_likelihood - baseline, 0)
    return CoxTests(known * fits.coefficients[:, 0], known * fits.standard_errors[:, 0], known * gain, scale[:, 0] > 0)
