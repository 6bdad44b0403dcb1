"""Cubature rules for a density in three dimensions whose mean is near 0 and whose covariance is near I.

A rule is a ball of the body-centred cubic lattice, on which the plain sum of a smooth function converges
fastest, stretched along its radii so that few nodes go to the tails. Two levels double the nodes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Floats, Ints

COUNTS = (128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384)
"""The nodes of each level."""
FEWEST_NODES, MOST_NODES = COUNTS[0], COUNTS[-1]
VOLUME = 3
"""The row of ``Rules.nodes`` after the three coordinates."""

FIRST_REACH, REACH_PER_LEVEL = 4.3, 0.14
"""The radius of a rule, in standard deviations. Separated classes give longer tails than a normal's."""
EVEN_REACH = 3.2
"""The radius that it would have without the stretch."""
_OFFSET = np.array([0.11, 0.23, 0.37])
"""Moves the lattice off its centres of symmetry."""
_ASKEW = np.array([[0.79, 0.53, 0.31], [-0.37, 0.83, -0.43], [0.47, -0.19, -0.89]])
"""Nearly a rotation. The posterior's edges often lie along the axes, and the lattice's planes must not."""


class Rules(NamedTuple):
    nodes: Floats
    """4 × nodes, level after level: the coordinates, and the relative volume that each node stands for."""
    starts: Ints
    """Each level's first node, with one entry more for the end."""
    spacings: Floats
    """For each level, the cube root of the volume of a central node."""


def _radius(count: int) -> float:
    """Of a ball that holds so many points, at two to the unit cube."""
    return float(np.cbrt(3 * count / (8 * np.pi)))


def _points() -> Floats:
    """3 × points of the turned lattice, the nearest to the origin first."""
    line = np.arange(-np.ceil(_radius(MOST_NODES)) - 1, np.ceil(_radius(MOST_NODES)) + 1)
    corners = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3)
    points = np.concatenate([corners, corners + 0.5]) + _OFFSET
    nearest = np.argsort(np.round(np.sum(points * points, axis=1), 9), kind="stable")
    left, _, right = np.linalg.svd(_ASKEW)
    turned: Floats = left @ right @ points[nearest].T
    return turned


def _stretched(ball: Floats, reach: float) -> Floats:
    """Radius t of the unit ball goes to r = even·t + (reach − even)·t⁵, which multiplies volumes by (r/t)²·dr/dt."""
    extra = (reach - EVEN_REACH) * np.sum(ball * ball, axis=0) ** 2
    return np.vstack([ball * (EVEN_REACH + extra), (EVEN_REACH + extra) ** 2 * (EVEN_REACH + 5 * extra)])


@cache
def rules() -> Rules:
    points = _points()
    levels = [
        _stretched(points[:, :count] / _radius(count), FIRST_REACH + REACH_PER_LEVEL * level)
        for level, count in enumerate(COUNTS)
    ]
    spacings = [EVEN_REACH * np.cbrt(0.5) / _radius(count) for count in COUNTS]
    return Rules(np.hstack(levels), np.cumsum([0, *COUNTS], dtype=np.int64), np.array(spacings))
