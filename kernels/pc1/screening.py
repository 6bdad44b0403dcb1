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
SMALLEST_GAP = np.float32(0.1)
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


@inline
def _singles(x: tuple[float, float, float]) -> _Weights:
    return np.float32(x[0]), np.float32(x[1]), np.float32(x[2])


@inline
def _inner(x: _Weights, y: _Weights) -> Single:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2]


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
    if not keeps_its_digits(spectrum.scale, top, ONE / _inner(_singles(v), _singles(v))):
        gap = ZERO
    weights, projection = _singles(scaled(top, w)), np.float32(fit.projection)
    # A probe's products with w are sums of terms that may be longer than w.
    terms = abs(weights[0]) + abs(weights[1]) + abs(weights[2]) * root(np.float32(m.zz[5])) + root(np.float32(m.bb))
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
    z, a = _singles(probe.z), _singles(probe.a)
    on_v, on_w = _inner(s.v, z) * unit, _inner(s.w, z) * unit
    on_s = (np.float32(probe.b) + _inner(s.w, a) * s.inverse) * unit - s.projection * on_v - on_w
    return _Products(on_v, _inner(s.v, a) * s.inverse * unit - on_v, on_w, on_s)


@inline
def _solve(R: _Resolvent, on_probe: _Estimate, on_row: _Estimate, length: Single) -> _Estimate:
    """p·Ry, from p·y, Ap·y and |y|."""
    error = R.weight * on_probe.error + R.row_weight * on_row.error + R.doubt * abs(on_probe.value) + R.reach * length
    return _Estimate(R.weight * on_probe.value + R.row_weight * on_row.value, error)


@inline
def _combined(on_s: Single, error: Single, projection: _Estimate, on_e: _Estimate) -> _Estimate:
    """A vector's product with s − Be."""
    error += (abs(projection.value) + projection.error) * on_e.error + projection.error * abs(on_e.value)
    return _Estimate(on_s - projection.value * on_e.value, error)


@inline
def screen(s: Screen, probe: Probe, by_sample: bool, row: Probe, with_row: bool) -> int:
    """In gene space, the products of the gene's ``row`` of A settle more, at the price of a pass over the vectors."""
    on_v, on_residual, on_w, on_s = _products(s, probe, s.unit)
    variance = np.float32(probe.variance) * s.inverse
    length = root(variance) if by_sample else ONE

    # μ is at least v's Rayleigh quotient without the gene. The rest is the gene's variance across v.
    share, rest, stiffness = on_v * on_v, variance - on_v * on_v, ONE
    drop = share
    if not by_sample:
        rest, stiffness = rest - TWO * on_v * on_residual, ONE / (ONE - share)
        drop = (share * (ONE - variance) + TWO * on_v * on_residual) * stiffness
    drop = max(drop, ZERO) + FOUR * s.noise
    if not (s.gap - drop > HALF * SMALLEST_GAP and share < HALF):
        return UNDECIDED
    doubt = FOUR * s.noise * (variance + abs(on_v) * length)
    rest, least_rest = root(rest + doubt), root(rest - doubt)
    most = ONE / (s.gap - drop)
    tilt = s.residual * most
    rise = s.residual * tilt + s.noise
    least = ONE - rise
    middle = HALF * (most + least)
    half, x, row_length = middle - least, _Products(ZERO, ZERO, ZERO, ZERO), ZERO
    # ν lies between the squares of these two, but for q's difference from p.
    shortest, longest, spread = least_rest * least, rest * most, ZERO
    if by_sample:
        R = _Resolvent(middle, ZERO, ZERO, half * rest)
    else:
        # Rp = (p + Rc)/μ, where c is Ap across v, less (p·v)ρ. Without the row, only its length has a bound.
        weight, most_row, least_row = ONE / (ONE - drop), rest * root(ONE - s.gap), ZERO
        R = _Resolvent(weight, ZERO, weight - least, weight * most * most_row)
        if with_row:
            x, squared = _products(s, row, s.inverse), np.float32(row.variance * s.inverse * s.inverse)
            row_length, aside, doubt = root(squared), abs(on_v) * s.residual, FOUR * s.noise * squared
            most_row = min(root(squared - x.v * x.v + doubt) + aside, most_row)
            least_row = max(root(squared - x.v * x.v - doubt) - aside, ZERO)
            spread = half * most_row + TWO * most * aside
            R = _Resolvent(weight, weight * middle, R.doubt, weight * spread + R.doubt * most * (most_row + aside))
        shortest = least * root(least * (least_rest * least_rest + TWO * least * least_row * least_row))
        longest = weight * root(rest * rest + most_row * most_row * most * (ONE + most))

    on_row = _Estimate(x.residual, s.noise * row_length)
    on_e = _solve(R, _Estimate(on_residual, s.noise * length), on_row, s.residual)
    row_on_e = _Estimate(middle * on_row.value, middle * on_row.error + spread * s.residual)
    loading = on_v + on_e.value
    loading_error = on_e.error + s.noise * length + (abs(loading) + on_e.error) * tilt * tilt
    most_loading, least_loading = abs(loading) + loading_error, abs(loading) - loading_error
    projection_error = tilt * (s.adjoint_residual + rise * s.adjoint) + s.adjoint_noise
    projection_error += (abs(s.projection) + projection_error) * tilt * tilt
    most_projection, least_projection = abs(s.projection) + projection_error, abs(s.projection) - projection_error
    if not (least_loading > ZERO and least_projection > ZERO):
        return UNDECIDED

    # Γ = q·(w + Rξ), where q = p − loading·e and ξ = s + (θ − μ)w − Be.
    shift, projection = drop + rise, _Estimate(s.projection, projection_error)
    on_xi = _combined(on_s, s.adjoint_noise * length + shift * abs(on_w), projection, on_e)
    row_on_xi = _combined(x.s, s.adjoint_noise * row_length + shift * abs(x.w), projection, row_on_e)
    whole = s.adjoint_residual + shift * s.adjoint + most_projection * tilt
    correction = _solve(R, on_xi, row_on_xi, whole)
    slope = on_w + correction.value - loading * middle * s.pull
    error = correction.error + s.adjoint_noise * (length + most_loading * most) + most_loading * tilt * whole * most
    error += s.adjoint * (most_loading * (middle - least) * s.residual + loading_error * tilt)
    lead = -slope if (loading > ZERO) == (s.projection > ZERO) else slope

    shortest = max(shortest - most_loading * tilt * most, ZERO)
    longest = (longest + most_loading * tilt * most) * (ONE + FOUR * s.noise)
    most_step = most_loading * stiffness * (ONE + rise)
    least_step = least_loading * (ONE if by_sample else ONE - drop) * max(ONE - rest * rest * most, ZERO)
    gamma = abs(slope) + error + most_projection * tilt * most * (length + most_loading * tilt)
    loss = TWO * (-lead - error) + least_step * shortest * shortest * least_projection * (ONE - tilt * tilt)
    if loss * least_projection > most_step * gamma * gamma:
        return KEEP
    gain = TWO * (lead - error) - most_step * longest * longest * most_projection
    return REMOVE if least_step * gain > _LEAST_CHANGE * most_projection else UNDECIDED
