"""The posterior of a probit regression on an intercept and two scores, and its mode.

Column i of ``design`` is (1, z₁, z₂) for a case, minus that for a control, and zero for a sample that is
left out. Its product with β is the sample's margin, and up to a constant

    energy(β) = −log posterior(β) = |β|²/(2·5²) − Σ log Φ(margin)
"""

import math

from genesift.kernels.arrays import Floats
from genesift.kernels.lanes import inline, lane_sum, routine, strided, sync
from genesift.kernels.pc1.moments import Symmetric, Triple, inner, plus, plus_outer, scaled
from genesift.kernels.probit.frames import Frame, from_precision, place, slopes
from genesift.kernels.probit.normal import CERTAIN, twice_loss

PRIOR_SD = 5.0
PRIOR_PRECISION = 1.0 / PRIOR_SD**2
TERM_WORK = 16
"""Multiply-adds for one sample at one β."""
BLOCK = 512
"""Nodes that are taken together: their coordinates and energies fit the first-level cache."""

MAX_NEWTON_STEPS = 60
NEAR_THE_MODE = 0.1
"""Newton's method stops at a step of this many standard deviations."""
_DIFFERENCE = 1.0 / 16.0
"""The step of the central differences that give the loss's slope and curvature."""
_ZERO = 1e-6
"""A coefficient at the mode that is smaller than this has no sign."""


@inline
def column(design: Floats, i: int) -> Triple:
    return design[0, i], design[1, i], design[2, i]


@routine
def write_energies(design: Floats, samples: int, frame: Frame, nodes: Floats, first: int, energies: Floats) -> None:
    """The energy at the frame's coordinates ``nodes[:, first + j]``, for each element j of ``energies``.

    ``design`` must have a zero column after an odd number of samples.
    """
    sync()
    for start in range(0, energies.size, BLOCK):
        block = energies[start : start + BLOCK]
        u, v, w = nodes[0, first + start :], nodes[1, first + start :], nodes[2, first + start :]
        for j in strided(block.size):
            beta = place(frame, (u[j], v[j], w[j]))
            block[j] = 0.5 * PRIOR_PRECISION * inner(beta, beta)
        for i in range(0, samples, 2):
            x, y = column(design, i), column(design, i + 1)
            a, b = CERTAIN - inner(x, frame.centre), CERTAIN - inner(y, frame.centre)
            da, db = slopes(frame, x), slopes(frame, y)
            for j in strided(block.size):
                first_loss = twice_loss(a - da[0] * u[j] - da[1] * v[j] - da[2] * w[j])
                block[j] += 0.5 * (first_loss + twice_loss(b - db[0] * u[j] - db[1] * v[j] - db[2] * w[j]))
    sync()


@inline
def sum_triple(x: Triple) -> Triple:
    return lane_sum(x[0]), lane_sum(x[1]), lane_sum(x[2])


@inline
def sum_symmetric(M: Symmetric) -> Symmetric:
    return lane_sum(M[0]), lane_sum(M[1]), lane_sum(M[2]), lane_sum(M[3]), lane_sum(M[4]), lane_sum(M[5])


@inline
def plus_identity(M: Symmetric, weight: float) -> Symmetric:
    return M[0] + weight, M[1], M[2], M[3] + weight, M[4], M[5] + weight


@routine
def _expand(design: Floats, samples: int, beta: Triple) -> tuple[float, Triple, Symmetric]:
    """The energy at β, with its gradient and its Hessian."""
    total, gradient, hessian = 0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for i in strided(samples):
        x = column(design, i)
        doubt = CERTAIN - inner(x, beta)
        left, middle, right = twice_loss(doubt + _DIFFERENCE), twice_loss(doubt), twice_loss(doubt - _DIFFERENCE)
        total += 0.5 * middle
        gradient = plus(gradient, (right - left) * (0.25 / _DIFFERENCE), x)
        hessian = plus_outer(hessian, scaled(abs(left - 2.0 * middle + right) * (0.5 / _DIFFERENCE**2), x), x)
    return (
        lane_sum(total) + 0.5 * PRIOR_PRECISION * inner(beta, beta),
        plus(sum_triple(gradient), PRIOR_PRECISION, beta),
        plus_identity(sum_symmetric(hessian), PRIOR_PRECISION),
    )


@inline
def _toward(coefficient: float, axis: Triple) -> Triple:
    return scaled(-1.0 if coefficient < -_ZERO else 1.0, axis)


@routine
def find_mode(design: Floats, samples: int) -> tuple[Frame, float]:
    """The frame of Laplace's approximation, and the energy near its centre.

    The energy is convex, so Newton's method converges if it halves each step that goes uphill. Axis j takes
    the sign of coefficient j, so that nothing depends on the signs of the scores or on which class is the cases.
    """
    beta, least = (0.0, 0.0, 0.0), math.inf
    frame = Frame(beta, beta, beta, beta)
    for _ in range(MAX_NEWTON_STEPS):
        energy, gradient, hessian = _expand(design, samples, beta)
        if energy > least:
            beta = scaled(0.5, plus(beta, 1.0, frame.centre))
            continue
        frame, least = from_precision(beta, hessian), energy
        step = scaled(-1.0, slopes(frame, gradient))
        beta = place(frame, step)
        if inner(step, step) < NEAR_THE_MODE**2:
            break
    axes = _toward(beta[0], frame.first), _toward(beta[1], frame.second), _toward(beta[2], frame.third)
    return Frame(beta, axes[0], axes[1], axes[2]), least
