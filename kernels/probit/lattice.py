"""Cubature rules for a density in three dimensions whose mean is near 0 and whose covariance is near I.

A rule is a ball of the body-centred cubic lattice, on which the plain sum of a smooth function converges
fastest, stretched along its radii so that few nodes go to the tails. Each level doubles the nodes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Floats, Ints

FEWEST_NODES = 128
LEVELS = 8
MOST_NODES = FEWEST_NODES << (LEVELS - 1)
VOLUME = 3
"""The row of ``Rules.nodes`` after the three coordinates."""

FIRST_REACH, REACH_PER_LEVEL = 4.3, 0.28
"""The radius of a rule, in standard deviations. Separated classes give longer tails than a normal's."""
EVEN_REACH = 3.2
"""The radius that it would have without the stretch."""
_OFFSET = np.array([0.11, 0.23, 0.37])
"""Moves the lattice off its symmetries, so that no two nodes are equally far out."""
_ASKEW = np.array([[0.79, 0.53, 0.31], [-0.37, 0.83, -0.43], [0.47, -0.19, -0.89]])
"""Nearly a rotation. The posterior's edges often lie along the axes, and the lattice's planes must not."""


class Rules(NamedTuple):
    nodes: Floats
    """4 × nodes, level after level: the coordinates, and the relative volume that each node stands for."""
    spacings: Floats
    """For each level, the cube root of the volume of a central node."""


def _ball(count: int) -> tuple[Floats, float]:
    """So many lattice points, filling the unit ball, and the cube root of the volume per point."""
    radius = np.cbrt(3 * count / (8 * np.pi))
    line = np.arange(-np.ceil(radius) - 1, np.ceil(radius) + 2)
    corners = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3)
    points = np.concatenate([corners, corners + 0.5]) + _OFFSET
    nearest: Ints = np.argsort(np.round(np.sum(points * points, axis=1), 9), kind="stable")[:count]
    return points[nearest] / radius, float(np.cbrt(0.5) / radius)


def _rule(level: int) -> tuple[Floats, float]:
    points, spacing = _ball(FEWEST_NODES << level)
    reach, even = FIRST_REACH + REACH_PER_LEVEL * level, EVEN_REACH
    # Radius t goes to r = even·t + (reach − even)·t⁵, which multiplies volumes by (r/t)²·dr/dt.
    extra = (reach - even) * np.sum(points * points, axis=1) ** 2
    left, _, right = np.linalg.svd(_ASKEW)
    coordinates = left @ right @ points.T * (even + extra)
    return np.vstack([coordinates, (even + extra) ** 2 * (even + 5 * extra)]), even * spacing


@cache
def rules() -> Rules:
    """Level ℓ has ``FEWEST_NODES << ℓ`` nodes, which start at that number less ``FEWEST_NODES``."""
    nodes, spacings = zip(*map(_rule, range(LEVELS)), strict=True)
    return Rules(np.hstack(nodes), np.array(spacings))
