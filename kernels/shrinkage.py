"""Empirical Bayes shrinkage of z statistics, which undoes the winner's curse of the genes that a search takes.

The effects are taken to come from a mixture of normal distributions about zero, whose weights are fitted by EM
(adaptive shrinkage: Stephens, Biostatistics 2017). A posterior mean holds however its gene was selected.

Any axes before the columns and the genes are a batch, each of whose members gets its own mixture.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints

_VARIANCES = 1 + np.append(0, 2.0 ** np.arange(-1, 12))
"""Of z in each component: its noise, and that of the effects."""
_STEP, _LARGEST = 0.1, 40.0
"""The fit sees |z| on a grid, so that its cost does not grow with the genes."""
_PARTS = 20
"""The posterior is interpolated within these parts of a step, to about 1e-5, to spare each gene its exponentials."""
_ITERATIONS = 300
_LEAST_DENSITY = 1e-200
"""It keeps a member of a batch from dividing by zero at a |z| that only the others reach."""


@cache
def _densities() -> Floats:
    """Components × the fine grid's points."""
    z, variances = np.arange((round(_LARGEST / _STEP) + 2) * _PARTS + 1) * (_STEP / _PARTS), _VARIANCES[:, None]
    return np.asarray(np.maximum(np.exp(-0.5 * z**2 / variances) / np.sqrt(variances), _LEAST_DENSITY))


def _sizes(z: Floats) -> tuple[Floats, float]:
    """|z| in parts of a step, with one row for each member of the batch, and the largest."""
    sizes, most = np.abs(z).reshape(-1, z.shape[-2] * z.shape[-1]), _LARGEST * _PARTS / _STEP
    sizes *= _PARTS / _STEP
    return (sizes, largest) if (largest := float(sizes.max())) <= most else (np.minimum(sizes, most), most)


class _Places(NamedTuple):
    """Of the genes on their members' fine grids, which are laid end to end."""

    below: Ints
    sizes: Floats
    shape: tuple[int, int]
    """The members, and the steps of each one's grid."""

    @classmethod
    def of(cls, sizes: Floats, steps: int) -> "_Places":
        below = sizes.astype(np.int64)
        below += steps * _PARTS * np.arange(len(sizes))[:, None]
        return cls(below.ravel(), sizes.ravel(), (len(sizes), steps))

    def counts(self, among: Bools | None) -> Floats:
        """Each gene is shared between its two neighbours on the grid, so rounding errors move nothing by a step."""
        (members, steps), weights = self.shape, None if among is None else among.astype(np.float64).ravel()
        counts, totals = (
            (np.bincount(self.below, own, members * steps * _PARTS).reshape(-1, _PARTS) @ np.ones(_PARTS)).reshape(
                self.shape
            )
            for own in (weights, self.sizes if weights is None else self.sizes * weights)
        )
        upper = totals / _PARTS - counts * np.arange(steps)
        return np.asarray(counts - upper + np.roll(upper, 1, axis=1))


def _mixtures(counts: Floats) -> Floats:
    used = np.flatnonzero(counts.any(axis=0))
    grid, shares = (
        _densities().take(used * _PARTS, axis=1),
        counts.take(used, axis=1) / counts.sum(axis=1, keepdims=True),
    )
    # EM is slow to empty a component, so it starts with most genes null.
    mixtures, across = np.tile(0.25 ** np.arange(len(_VARIANCES)), (len(counts), 1)), grid.T.copy()
    for _ in range(_ITERATIONS):
        mixtures *= np.dot(shares / np.dot(mixtures, grid), across)
    return mixtures


def surviving_shares(
    chosen: Floats, sampled: Floats, genes: int, among: tuple[Bools, Bools] | None = None
) -> list[Floats]:
    """For each z, its effect's posterior mean as a share of it. Both arrays of z are columns × genes.

    The ``sampled`` genes stand for all the ``genes`` that were not ``chosen``. ``among`` marks, for each of the two
    and each member of the batch, the genes that count in the fit.
    """
    both = chosen, sampled
    masks = [mask[..., None, :] for mask in among or [np.ones(z.shape[-1], bool) for z in both]]
    sizes, largest = zip(*map(_sizes, both), strict=True)
    steps = int(max(largest)) // _PARTS + 2
    places = [_Places.of(own, steps) for own in sizes]
    own, others = (
        one.counts(None if mask.all() else np.broadcast_to(mask, z.shape))
        for one, mask, z in zip(places, masks, both, strict=True)
    )
    taken, drawn = (mask.sum(axis=-1).reshape(-1, 1) for mask in masks)
    mixtures = _mixtures(own + others * (np.maximum(genes - taken, 0) / drawn))

    grid = _densities()[:, : steps * _PARTS + 1]
    curves = ((mixtures * (1 - 1 / _VARIANCES)) @ grid) / (mixtures @ grid)
    slopes = np.diff(curves)
    intercepts, shares = curves[:, :-1] - slopes * np.arange(steps * _PARTS), []
    for (below, size, _), z in zip(places, both, strict=True):
        line = slopes.take(below, mode="clip")
        line *= size
        line += intercepts.take(below, mode="clip", out=size)
        shares.append(line.reshape(z.shape))
    return shares


def class_effects(residuals: Floats, contrast: Floats, cohorts: int) -> tuple[Floats, Floats]:
    """Each centred gene's slopes on ``contrast``, and its t with each column alone. Both are columns × genes.

    ``contrast`` is samples × columns, centred within cohorts. With one column of classes, a slope is their difference.
    With a column for each class, it is that class's distance from the mean of the classes.
    """
    squares, degrees = np.einsum("ij,ij->j", residuals, residuals), np.array(len(contrast) - cohorts - 1)
    return effects_from_sums(contrast.T @ residuals, squares, contrast.T @ contrast, degrees)


def effects_from_sums(products: Floats, squares: Floats, gram: Floats, degrees: Ints) -> tuple[Floats, Floats]:
    """``class_effects``, from the genes' products with the contrast, their sums of squares, and its Gram matrix."""
    information, squares = np.diagonal(gram, axis1=-2, axis2=-1)[..., None], squares[..., None, :]
    alone = products * (1 / np.where(information > 0, information, 1.0))
    slopes = alone if gram.shape[-1] == 1 else np.linalg.pinv(gram, 1e-10, hermitian=True) @ products
    noise = alone * products
    np.maximum(np.subtract(squares, noise, out=noise), 1e-12 * squares + 1e-300, out=noise)
    z = np.divide(products, np.sqrt(noise, out=noise), out=noise)
    z *= np.sqrt(np.maximum(degrees, 1)[..., None, None] / np.where(information > 0, information, 1.0))
    return slopes, z
