"""Settles most candidates from a few numbers each, by the sign of the change that their removal makes to first order.

A gene has a probe p: its own coordinate in gene space, and its profile in sample space. Without it, the top
eigenvector v + e moves by −τRq, where R = (μ − A)⁻¹ across v at the new eigenvalue μ, q is about p across v, and τ
has the sign of p·(v + e). With B = b·(v + e), r² then changes by a share of the sign of

    −2τΓ/B + τ²(γ²/B² − ν)

Here Γ and γ are about p·w, and ν is the squared length of Rq. All is float32, in units where θ is 1, and each
estimate carries a bound on its error. docs/kernels.md has the derivation.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from genesift.kernels.arrays import Floats
from genesift.kernels.lanes import inline
from genesift.kernels.pc1.bounds import (
    FOUR,
    HALF,
    ONE,
    SLACK,
    TWO,
    ZERO,
    Fit,
    Single,
    assess,
    ceiling,
    keeps_its_digits,
    pair_form,
    root,
)
from genesift.kernels.pc1.moments import Triple, load_moments, plus, scaled, times
from genesift.kernels.pc1.record import RITZ, UNRATED, WIDTH, load_fit, load_noise, load_ritz, load_spectrum
from genesift.kernels.pc1.tracker import Probe

MIN_GAIN = 1e-9
"""A removal must raise |t| by more than this share."""
KEEP, REMOVE, UNDECIDED = range(3)
SMALLEST_GAP = np.float32(0.25)
"""With λ₂ nearer to λ₁ than this, second-order terms decide too often for screening to pay."""
_LEAST_CHANGE = np.float32(5 * MIN_GAIN)

_Weights: TypeAlias = tuple[Single, Single, Single]


class Screen(NamedTuple):
    """What all the candidates of one subset share. Lengths are upper bounds."""

    gap: Single
    """How far θ stands above A across v. 0 if the tracked vectors cannot tell."""
    inverse: Single
    unit: Single
    """What a probe is multiplied by in these units."""
    v: _Weights
    w: _Weights
    """Weights on the tracked vectors."""
    projection: Single
    residual: Single
    adjoint_residual: Single
    adjoint: Single
    pull: Single
    noise: Single
    adjoint_noise: Single


class _Estimate(NamedTuple):
    value: Single
    error: Single


class _Products(NamedTuple):
    """Of one vector with v, ρ, w and s."""

    v: Single
    residual: Single
    w: Single
    s: Single


class _Resolvent(NamedTuple):
    """p·Ry = weight·(p·y) + row_weight·(Ap·y) ± (doubt·|p·y| + reach·|y|), for any y across v."""

    weight: Single
    row_weight: Single
    doubt: Single
    reach: Single
    row_reach: Single
    """The same for Ap·Ry."""
    shortest: Single
    longest: Single
    """Bounds on √ν, if q were p."""


class _Without(NamedTuple):
    """Bounds for the subset without one gene."""

    drop: Single
    rise: Single
    """μ and λ lie between θ − drop and θ + rise."""
    least: Single
    most: Single
    """R's eigenvalues lie between these."""
    length: Single
    """|p|"""
    least_rest: Single
    most_rest: Single
    """The length of the gene's profile across PC1."""
    stiffness: Single
    """About τ over the gene's loading."""


@inline
def _singles(x: tuple[float, float, float]) -> _Weights:
    return np.float32(x[0]), np.float32(x[1]), np.float32(x[2])


@inline
def _inner(x: _Weights, y: _Weights) -> Single:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2]


@inline
def _most(x: _Estimate) -> Single:
    return abs(x.value) + x.error


@inline
def _least(x: _Estimate) -> Single:
    return abs(x.value) - x.error


@inline
def _widened(x: _Estimate, share: Single) -> _Estimate:
    return _Estimate(x.value, x.error + share * _most(x))


@inline
def _best_vectors(record: Floats) -> tuple[Triple, Triple, float, Fit]:
    """v, w, θ and their fit, from the weights of the last Ritz vectors, which may be some removals old."""
    ritz = load_ritz(record)
    w = plus(ritz.rest, ritz.coupling, ritz.second)
    if record[WIDTH] != UNRATED:
        return ritz.first, w, ritz.top, load_fit(record)
    m = load_moments(record)
    unit = 1.0 / math.sqrt(pair_form(m.zz, ritz.first))
    v = (unit * ritz.first[0], unit * ritz.first[1], 0.0)
    top, products = pair_form(m.za, v), times(m.zz, w)
    growth, along = np.float64(np.float32(ritz.top) / np.float32(top)), -(products[0] * v[0] + products[1] * v[1])
    w = scaled(growth, (w[0] + along * v[0], w[1] + along * v[1], w[2]))
    return v, w, top, assess(m, load_noise(record), v, top, w)


@inline
def make_screen(record: Floats, by_sample: bool) -> Screen:
    m, spectrum, none = load_moments(record), load_spectrum(record), (ZERO, ZERO, ZERO)
    if not spectrum.second < (1.0 - SMALLEST_GAP) * record[RITZ]:
        return Screen(ZERO, ZERO, ZERO, none, none, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO)
    v, w, top, fit = _best_vectors(record)
    inverse = np.float32(fit.inverse)
    noise, second = fit.noise + SLACK * (abs(np.float32(v[0])) + abs(np.float32(v[1]))), np.float32(spectrum.second)
    second = second * inverse + noise
    gap = ONE - second - ceiling(second, ONE, fit.residual)
    if not keeps_its_digits(spectrum.scale, top, ONE / _inner(_singles(v), _singles(v))):  # type: ignore[arg-type]
        gap = ZERO
    weights, projection = _singles(scaled(top, w)), np.float32(fit.projection)
    # A probe's products with w are sums of terms that may be longer than w.
    third = root(np.float32(m.zz[5] * (top * w[2]) ** 2))
    terms = abs(weights[0]) + abs(weights[1]) + third + root(np.float32(m.bb))
    return Screen(
        gap,
        inverse,
        root(inverse) if by_sample else ONE,
        _singles(v),
        weights,
        projection,
        fit.residual,
        fit.adjoint_residual,
        fit.adjoint,
        fit.pull,
        noise,
        fit.adjoint_noise + noise * terms,
    )


@inline
def _products(s: Screen, probe: Probe, unit: Single) -> _Products:
    # In the data's units, a row's products with AZ could leave float32's range.
    exact = np.float64(unit)
    z, a = _singles(scaled(exact, probe.z)), _singles(scaled(exact * s.inverse, probe.a))
    on_v, on_w = _inner(s.v, z), _inner(s.w, z)
    on_s = np.float32(probe.b * unit) + _inner(s.w, a) - s.projection * on_v - on_w
    return _Products(on_v, _inner(s.v, a) - on_v, on_w, on_s)


@inline
def _solve(R: _Resolvent, on_probe: _Estimate, on_row: _Estimate, length: Single) -> _Estimate:
    """p·Ry, from p·y, Ap·y and |y|."""
    error = R.weight * on_probe.error + R.row_weight * on_row.error + R.doubt * abs(on_probe.value) + R.reach * length
    return _Estimate(R.weight * on_probe.value + R.row_weight * on_row.value, error)


@inline
def _combined(on_s: Single, error: Single, projection: _Estimate, on_e: _Estimate) -> _Estimate:
    """A vector's product with s − Be."""
    error += _most(projection) * on_e.error + projection.error * abs(on_e.value)
    return _Estimate(on_s - projection.value * on_e.value, error)


@inline
def _without(s: Screen, p: _Products, variance: Single, by_sample: bool) -> _Without:
    """μ is at least v's Rayleigh quotient without the gene."""
    share, length = p.v * p.v, root(variance) if by_sample else ONE
    drop, rest, stiffness = share, variance - share, ONE
    if not by_sample:
        rest, stiffness = rest - TWO * p.v * p.residual, ONE / (ONE - share)
        drop = (share * (ONE - variance) + TWO * p.v * p.residual) * stiffness
    drop, doubt = max(drop, ZERO) + FOUR * s.noise, FOUR * s.noise * (variance + abs(p.v) * length)
    most = ONE / (s.gap - drop)
    rise = s.residual * s.residual * most + s.noise
    return _Without(drop, rise, ONE - rise, most, length, root(rest - doubt), root(rest + doubt), stiffness)


@inline
def _in_sample_space(g: _Without) -> _Resolvent:
    half = HALF * (g.most - g.least)
    return _Resolvent(
        g.least + half, ZERO, ZERO, half * g.most_rest, ZERO, g.least_rest * g.least, g.most_rest * g.most
    )


@inline
def _in_gene_space(s: Screen, g: _Without, p: _Products, x: _Products, row_length: Single) -> _Resolvent:
    """Rp = (p + Rc)/μ, where c is the row Ap across v, less (p·v)ρ. Without the row, only c's length has a bound."""
    weight, shortest, longest = ONE / (ONE - g.drop), ZERO, g.most_rest * root(ONE - s.gap)
    row_weight, row_reach, doubt = ZERO, ZERO, weight - g.least
    reach = weight * g.most * longest
    if row_length > ZERO:
        across, slip = (row_length - x.v) * (row_length + x.v), FOUR * s.noise * row_length * row_length
        aside, half = abs(p.v) * s.residual, HALF * (g.most - g.least)
        shortest, longest = max(root(across - slip) - aside, ZERO), min(root(across + slip) + aside, longest)
        row_weight, row_reach = weight * (g.least + half), half * longest + TWO * g.most * aside
        reach = weight * row_reach + doubt * g.most * (longest + aside)
    shortest = g.least * root(g.least * (g.least_rest * g.least_rest + TWO * g.least * shortest * shortest))
    longest = weight * root(g.most_rest * g.most_rest + longest * longest * g.most * (ONE + g.most))
    return _Resolvent(weight, row_weight, doubt, reach, row_reach, shortest, longest)


@inline
def _first_order(
    s: Screen, g: _Without, R: _Resolvent, p: _Products, x: _Products, row_length: Single
) -> tuple[_Estimate, _Estimate, _Estimate]:
    """The gene's loading a, B, and Γ = q·(w + Rξ), where q = p − a·e and ξ = s + (θ − μ)w − Be."""
    tilt, middle, shift = s.residual * g.most, HALF * (g.most + g.least), g.drop + g.rise
    on_row = _Estimate(x.residual, s.noise * row_length)
    on_e = _solve(R, _Estimate(p.residual, s.noise * g.length), on_row, s.residual)
    row_on_e = _Estimate(middle * on_row.value, middle * on_row.error + R.row_reach * s.residual)
    a = _widened(_Estimate(p.v + on_e.value, on_e.error + s.noise * g.length), tilt * tilt)
    B = _Estimate(s.projection, tilt * (s.adjoint_residual + g.rise * s.adjoint) + s.adjoint_noise)
    B = _widened(B, tilt * tilt)

    on_xi = _combined(p.s, s.adjoint_noise * g.length + shift * abs(p.w), B, on_e)
    row_on_xi = _combined(x.s, s.adjoint_noise * row_length + shift * abs(x.w), B, row_on_e)
    xi = s.adjoint_residual + shift * s.adjoint + _most(B) * tilt
    correction = _solve(R, on_xi, row_on_xi, xi)
    error = correction.error + s.adjoint_noise * g.length + _most(a) * g.most * (s.adjoint_noise + tilt * xi)
    error += s.adjoint * (_most(a) * (middle - g.least) * s.residual + a.error * tilt)
    return a, B, _Estimate(p.w + correction.value - a.value * middle * s.pull, error)


@inline
def screen(s: Screen, probe: Probe, by_sample: bool, row: Probe, with_row: bool) -> int:
    """In gene space, the products of the gene's ``row`` of A settle more, at the price of a pass over the vectors."""
    p, x, row_length = _products(s, probe, s.unit), _Products(ZERO, ZERO, ZERO, ZERO), ZERO
    g = _without(s, p, np.float32(probe.variance) * s.inverse, by_sample)
    if not (s.gap - g.drop > HALF * SMALLEST_GAP and p.v * p.v < HALF):
        return UNDECIDED
    if with_row:
        x, row_length = _products(s, row, s.inverse), root(np.float32(row.variance * s.inverse * s.inverse))
    R = _in_sample_space(g) if by_sample else _in_gene_space(s, g, p, x, row_length)
    a, B, slope = _first_order(s, g, R, p, x, row_length)
    if not (_least(a) > ZERO and _least(B) > ZERO):
        return UNDECIDED

    lead, tilt = -slope.value if (a.value > ZERO) == (B.value > ZERO) else slope.value, s.residual * g.most
    # The least and the most that |τ| and √ν can be, and the most for |γ|.
    least_step = _least(a) * (ONE if by_sample else ONE - g.drop) * max(ONE - g.most_rest * g.most_rest * g.most, ZERO)
    most_step, aside = _most(a) * g.stiffness * (ONE + g.rise), _most(a) * tilt * g.most
    shortest, longest = max(R.shortest - aside, ZERO), (R.longest + aside) * (ONE + FOUR * s.noise)
    gamma = _most(slope) + _most(B) * tilt * (g.most * g.length + aside)
    loss = TWO * (-lead - slope.error) + least_step * shortest * shortest * _least(B) * (ONE - tilt * tilt)
    if loss * _least(B) > most_step * gamma * gamma:
        return KEEP
    gain = TWO * (lead - slope.error) - most_step * longest * longest * _most(B)
    return REMOVE if least_step * gain > _LEAST_CHANGE * _most(B) else UNDECIDED
