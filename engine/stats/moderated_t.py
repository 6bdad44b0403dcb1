"""A linear model for each gene of a cohort, with limma's moderated variances (Smyth 2004).

A patient is the unit of replication, so the model has two independent error strata: the differences within the patients
whose samples differ in the outcome, and the patients' means. Unpaired and fully paired cohorts have one stratum each,
and their tests are limma's. A partly paired cohort has both, whose estimates are pooled by inverse variance.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from genesift.engine.data.scaling import observed_mean
from genesift.engine.data.study import COUNTS, Cohort
from genesift.engine.stats.least_squares import Fits, group_means, least_squares, membership
from genesift.kernels.arrays import Floats, Ints

LEAST_VARIANCE = 1e-5
"""Of the median gene's, as in limma: a variance of 0 has no logarithm."""
SPLINE_GENES = (1, 3, 6, 30)
"""The trend gains a degree of freedom at each of these numbers of genes, as in limma."""


class ModeratedFit(NamedTuple):
    """Of the first term's coefficient. NaN marks a gene without a test."""

    coefficient: Floats
    error: Floats
    df: Floats
    effect_size: Floats
    """Whatever the pairing, Hedges' g: the coefficient in residual standard deviations of a sample. For a numeric term,
    Fisher's z of its partial correlation.
    """
    effect_variance: Floats

    @property
    def t(self) -> Floats:
        return self.coefficient / self.error


class ModeratedF(NamedTuple):
    """NaN marks a gene without a test."""

    f: Floats
    p: Floats


class _Estimates(NamedTuple):
    coefficient: Floats
    variance: Floats
    df: Floats


class _Regression(NamedTuple):
    """With the coefficient of the design's first column, and its variance for a residual variance of 1."""

    coefficient: Floats
    unit_variance: Floats
    residual: Floats
    df: Ints


class _Stratum(NamedTuple):
    values: Floats
    design: Floats
    """The tested terms come first."""
    through_origin: bool = True

    def fit(self, without: int = 0) -> _Regression:
        """``without`` leaves out that many of the first columns."""
        values, design = self.values, self.design * (np.arange(self.design.shape[1]) >= without)
        if not self.through_origin:
            return _as_regression(_least_squares(values, design))
        # With each row's negative added, the intercept is 0 and every sum of squares doubles.
        fits = _least_squares(np.vstack([values, -values]), np.vstack([design, -design]))
        df = np.where(fits.total > 0, fits.df + 1 - fits.n // 2, 0)
        return _Regression(fits.coefficients[0], 2 * fits.unit_variances[0], fits.residual / 2, df)


def moderated_fit(cohort: Cohort, terms: Floats, *, numeric: bool = False) -> ModeratedFit:
    """``terms`` is samples × the columns that code the outcome. The first is tested, net of any confounders."""
    design, levels = _design(cohort, terms), _levels(cohort)
    plain = _least_squares(cohort.values, design)
    strata = _patient_strata(cohort, design, terms, plain)
    if strata:
        fit = _pooled([_moderated(stratum.fit(), levels) for stratum in strata])
    else:
        fit = _moderated(_as_regression(plain), levels)

    def standardised(coefficient: Floats) -> Floats:
        deviations: Floats = coefficient / np.sqrt(plain.variance)
        if numeric:
            # r/√(1 − r²) is t/√df, and its inverse hyperbolic sine is Fisher's z.
            deviations /= np.sqrt(plain.unit_variances[0] * np.where(plain.df > 1, plain.df, np.nan))
            return np.arcsinh(deviations)
        return deviations * _hedges_factor(plain.df)

    error, size = np.sqrt(fit.variance), standardised(fit.coefficient)
    if strata:
        # The variance at which the size has the p value of the moderated t. The usual formulas approximate it.
        t = np.maximum(np.abs(fit.coefficient / error), 1e-3)
        variance = (standardised(error * t) / p_and_z(t, fit.df)[1]) ** 2
    elif numeric:
        variance = np.where(np.isnan(size), np.nan, 1 / np.maximum(plain.df - 1, 1))
    else:
        variance = plain.unit_variances[0] + size**2 / (2 * np.maximum(plain.n, 1))
    return ModeratedFit(fit.coefficient, error, fit.df, size, variance)


def moderated_f(cohort: Cohort, terms: Floats) -> ModeratedF:
    """Of all the ``terms`` together. Two error strata's tests are added as the chi-squares with their p values."""
    design, levels, tests = _design(cohort, terms), _levels(cohort), []
    strata = _patient_strata(cohort, design, terms, _least_squares(cohort.values, design))
    for stratum in strata or [_Stratum(cohort.values, design, through_origin=False)]:
        full, reduced = stratum.fit(), stratum.fit(without=terms.shape[1])
        added = np.where(reduced.df > full.df, reduced.df - full.df, np.nan)
        mean_square = np.maximum(reduced.residual - full.residual, 0) / added
        _, variance, df = _moderated(full._replace(coefficient=added, unit_variance=np.ones(len(added))), levels)
        tests.append((f := mean_square / variance, special.fdtrc(added, df, f), added))
    f, p, added = np.array(tests).swapaxes(0, 1)
    if len(tests) == 1:
        return ModeratedF(f[0], p[0])
    chi_squared = np.nansum(special.chdtri(added, np.maximum(p, np.finfo(float).tiny)), axis=0)
    df = np.where(np.isnan(p).all(axis=0), np.nan, np.sum(added, axis=0, where=~np.isnan(p)))
    return ModeratedF(chi_squared / df, special.chdtrc(df, chi_squared))


def _design(cohort: Cohort, terms: Floats) -> Floats:
    return np.column_stack([terms, *([] if cohort.confounders is None else cohort.confounders.T)]).astype(np.float64)


def _levels(cohort: Cohort) -> Floats | None:
    return observed_mean(cohort.values) if cohort.scale.kind == COUNTS else None


def _least_squares(values: Floats, design: Floats) -> Fits:
    return least_squares(values, design, np.zeros(len(design), np.int64), 1)


def _as_regression(fits: Fits) -> _Regression:
    return _Regression(
        fits.coefficients[0], fits.unit_variances[0], fits.residual, np.where(fits.total > 0, fits.df, 0)
    )


def p_and_z(t: Floats, df: Floats) -> tuple[Floats, Floats]:
    """The two-sided p, and the z with the same tail."""
    tail = special.stdtr(df, -np.abs(t))
    return 2 * tail, -np.sign(t) * special.ndtri(np.maximum(tail, np.finfo(float).tiny))


def _hedges_factor(df: Ints) -> Floats:
    """Makes a standardised difference unbiased. NaN under 2 degrees of freedom, where it has no mean."""
    half = np.where(df > 1, df / 2, np.nan)
    return np.asarray(np.exp(special.gammaln(half) - special.gammaln(half - 1 / 2)) / np.sqrt(half), np.float64)


def _correlation(within: Floats, total: Floats) -> float:
    """Between a patient's samples, in the mean gene. It only weighs patients with different numbers of samples."""
    shares = np.nan_to_num(within) / total
    return float(np.clip(1 - np.nan_to_num(observed_mean(shares[:, None])[0]), 0, 1))


def _patient_strata(cohort: Cohort, design: Floats, terms: Floats, plain: Fits) -> list[_Stratum]:
    """None if each patient has one sample. A patient's samples with one outcome are averaged into a cell."""
    values, patients = cohort.values, pd.factorize(cohort.samples["patient"])[0]
    if patients.max() + 1 == len(cohort):
        return []
    outcomes = np.unique(terms, axis=0, return_inverse=True)[1]
    cell = (kinds := outcomes.max() + 1) * patients + outcomes
    (cells, sizes), members = np.unique(cell, return_counts=True), membership(cell)
    # Measured from a value of its own, a constant gene is exactly zero.
    means = group_means(values - np.fmax.reduce(values, axis=0), members), group_means(design, members)
    contrasts = _helmert_contrasts(cells // kinds)
    strata = [_Stratum(contrasts @ means[0], contrasts @ means[1])] if contrasts.shape[0] else []
    if len(cells) < kinds * (patients.max() + 1):
        samples, owners = np.bincount(patients)[:, None], membership(cells // kinds)
        own_values, own_design = (owners @ (part * sizes[:, None]) / samples for part in means)
        correlation = _correlation(least_squares(values, design, patients, 1).variance, plain.variance)
        weights = 1 / np.sqrt(correlation + (1 - correlation) / samples)
        strata.append(_Stratum(weights * own_values, weights * np.hstack([own_design, np.ones_like(weights)])))
    return strata


def _helmert_contrasts(patients: Ints) -> sparse.csr_array:
    """Each cell against the mean of its patient's earlier ones. They are independent, and vary as a pair's."""
    earlier = np.arange(len(patients)) - np.searchsorted(patients, patients)
    contrasts = sparse.lil_array((np.count_nonzero(earlier), len(patients)))
    for row, cell in enumerate(np.flatnonzero(earlier).tolist()):
        count = int(earlier[cell])
        contrasts[row, cell - count : cell + 1] = np.append(np.full(count, -1 / count), 1) * np.sqrt(
            2 * count / (count + 1)
        )
    return contrasts.tocsr()


def _moderated(regression: _Regression, levels: Floats | None) -> _Estimates:
    coefficient, unit, residual, df = regression
    tested = (df > 0) & ~np.isnan(coefficient)
    estimates = _Estimates(*np.full((3, len(df)), np.nan))
    if (residual[tested] > 0).any():
        own, df = residual[tested] / df[tested], df[tested]
        prior, prior_df = variance_prior(own, df, None if levels is None else levels[tested])
        variance = (prior + (own - prior) * df / (df + prior_df)) * unit[tested]
        estimates.coefficient[tested], estimates.variance[tested] = coefficient[tested], variance
        estimates.df[tested] = np.minimum(df + prior_df, df.sum())
    return estimates


def _pooled(strata: list[_Estimates]) -> _Estimates:
    """With Meier's (1953) allowance for estimated weights, and Satterthwaite's degrees of freedom."""
    coefficients, variances, df = np.array(strata).swapaxes(0, 1)
    known = np.where(np.isnan(variances).all(axis=0), np.nan, 1)
    precision = known * np.nansum(1 / variances, axis=0)
    shares = 1 / variances / precision
    return _Estimates(
        known * np.nansum(shares * coefficients, axis=0),
        (1 + 4 * np.nansum(shares * (1 - shares) / df, axis=0)) / precision,
        1 / (known * np.nansum(shares**2 / df, axis=0)),
    )


def variance_prior(variances: Floats, df: Ints, levels: Floats | None) -> tuple[Floats, float]:
    """Each gene's prior variance, and the prior's degrees of freedom: limma's ``fitFDist``, by moments of log s².

    With ``levels``, the prior follows a natural spline in them (limma-trend).
    """
    if len(variances) == 1:
        return variances, 0.0
    floored = np.maximum(variances, LEAST_VARIANCE * (np.median(variances) or 1))
    logs = np.log(floored) - special.digamma(df / 2) + np.log(df / 2)
    basis = np.ones((len(logs), 1)) if levels is None else _natural_spline(levels)
    coefficients, _, rank, _ = np.linalg.lstsq(basis, logs)
    means = basis @ coefficients
    excess = ((logs - means) ** 2).sum() / (len(logs) - rank) - special.polygamma(1, df / 2).mean()
    if excess <= 0:
        return np.full(len(logs), floored.mean()) if rank == 1 else np.exp(means), np.inf
    half = _trigamma_inverse(excess)
    return np.exp(means + special.digamma(half) - np.log(half)), 2 * half


def _natural_spline(x: Floats) -> Floats:
    """A basis of the cubic splines with knots at even quantiles that are linear beyond them."""
    count = min(sum(len(x) >= genes for genes in SPLINE_GENES), len(np.unique(x)))
    knots = np.unique(np.quantile(x, np.linspace(0, 1, count)))
    cubes = np.maximum(x[:, None] - knots[:-1], 0) ** 3 / (knots[-1] - knots[:-1])
    return np.column_stack([np.ones(len(x)), x, cubes[:, :-1] - cubes[:, -1:]])[:, : len(knots)]


def _trigamma_inverse(value: float) -> float:
    """By Newton's method on 1/trigamma, which is nearly linear."""
    x = 1 / 2 + 1 / value
    for _ in range(50):
        trigamma = special.polygamma(1, x)
        x += (step := float(trigamma * (1 - trigamma / value) / special.polygamma(2, x)))
        if abs(step) < 1e-10 * x:
            break
    return x
