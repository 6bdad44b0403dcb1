"""Affine frames for the three coefficients: β = centre + ξ₀·first + ξ₁·second + ξ₂·third.

In a frame that fits the posterior, ξ has a mean near zero and a covariance near the identity.
"""

import math
from typing import NamedTuple

from genesift.kernels.lanes import inline
from genesift.kernels.pc1.moments import Symmetric, Triple, inner, plus, scaled


class Frame(NamedTuple):
    centre: Triple
    first: Triple
    second: Triple
    third: Triple


@inline
def place(frame: Frame, xi: Triple) -> Triple:
    """β at these coordinates."""
    return plus(plus(plus(frame.centre, xi[0], frame.first), xi[1], frame.second), xi[2], frame.third)


@inline
def slopes(frame: Frame, x: Triple) -> Triple:
    """The gradient of x·β in ξ. Its length is the standard deviation of x·β."""
    return inner(x, frame.first), inner(x, frame.second), inner(x, frame.third)


@inline
def _cholesky(M: Symmetric) -> Symmetric:
    """R with RᵀR = M, upper triangular, in the same order of entries."""
    r00 = math.sqrt(M[0])
    r01, r02 = M[1] / r00, M[2] / r00
    r11 = math.sqrt(M[3] - r01 * r01)
    r12 = (M[4] - r01 * r02) / r11
    return r00, r01, r02, r11, r12, math.sqrt(M[5] - r02 * r02 - r12 * r12)


@inline
def from_precision(centre: Triple, precision: Symmetric) -> Frame:
    """The frame of a normal distribution. Its axes are the columns of R⁻¹."""
    r00, r01, r02, r11, r12, r22 = _cholesky(precision)
    first = (1.0 / r00, 0.0, 0.0)
    second = scaled(1.0 / r11, plus((0.0, 1.0, 0.0), -r01, first))
    third = scaled(1.0 / r22, plus(plus((0.0, 0.0, 1.0), -r02, first), -r12, second))
    return Frame(centre, first, second, third)


@inline
def refitted(frame: Frame, mean: Triple, covariance: Symmetric) -> Frame:
    """The frame in which a ξ of this mean and covariance would be standard."""
    r00, r01, r02, r11, r12, r22 = _cholesky(covariance)
    first = plus(plus(scaled(r00, frame.first), r01, frame.second), r02, frame.third)
    second = plus(scaled(r11, frame.second), r12, frame.third)
    return Frame(place(frame, mean), first, second, scaled(r22, frame.third))
