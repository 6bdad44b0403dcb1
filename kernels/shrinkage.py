"""Empirical Bayes shrinkage of z statistics, which undoes the winner's curse of the genes that a search takes.

The effects are taken to come from a mixture of normal distributions about zero, whose weights are fitted by EM
(adaptive shrinkage: Stephens, Biostatistics 2017). A posterior mean holds however its gene was selected.

Any axes before the columns and the genes are a batch, each of whose members gets its own mixture.
"""

from functools import cache

import numpy as np

from genesift.kernels.arrays import Bools, Floats, Ints

_VARIANCES = 1 + np.append(0, 2.0 ** np.arange(-1, 12))
"""Of z in each component: its noise, and that of the effects."""
_STEP, _LARGEST = 0.1, 40.0
"""The fit sees |z| on a grid, so that its cost does not grow with the genes."""
_FINE_STEP = 0.002
"""The posterior is interpolated on this grid, to about six decimals, which spares each gene its exponentials."""
_ITERATIONS = 300
_LEAST_DENSITY = 1e-200
"""It keeps a member of a batch from dividing by zero at a |z| that only the others reach."""


def _points(step: float, largest: float = _LARGEST) -> int:
    return int(largest / step) + 3


@cache
def _densities(step: float) -> Floats:
    """Components × the grid's points."""
    z, variances = np.arange(_points(step)) * step, _VARIANCES[:, None]
    return np.maximum(np.exp(-0.5 * z**2 / variances) / np.sqrt(variances), _LEAST_DENSITY)


def _sizes(z: Floats) -> Floats:
    """|z|, with one row for each member of the batch."""
    sizes = np.abs(z).reshape(-1, z.shape[-2] * z.shape[-1])
    return np.minimum(sizes, _LARGEST, out=sizes) if sizes.max() > _LARGEST else sizes


def _on_grid(sizes: Floats, step: float, points: int) -> tuple[Ints, Floats]:
    """The point below each size, counted on through the rows' grids, and the share of a step that it lies above."""
    above = sizes * (1 / step)
    below = above.astype(np.int64)
    above -= below
    below += points * np.arange(len(sizes))[:, None]
    return below.ravel(), above.ravel()


def _counts(sizes: Floats, among: Bools, points: int) -> Floats:
    """Each gene is shared between its two neighbours on the grid, so that rounding errors move nothing by a step."""
    (below, above), cells = _on_grid(sizes, _STEP, points), len(sizes) * points
    weights = None if among.all() else among.astype(np.float64).ravel()
    upper = np.bincount(below, above if weights is None else above * weights, cells)
    counts: Floats = np.bincount(below, weights, cells) - upper + np.roll(upper, 1)
    return counts.reshape(-1, points)


def _mixtures(counts: Floats) -> Floats:
    used = np.flatnonzero(counts.any(axis=0))
    grid, shares = _densities(_STEP).take(used, axis=1), counts.take(used, axis=1) / counts.sum(axis=1, keepdims=True)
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
    sizes = [_sizes(z) for z in both]
    largest = float(max(own.max() for own in sizes))
    own, others = (
        _counts(size, mask if mask.all() else np.broadcast_to(mask, z.shape), _points(_STEP, largest))
        for size, mask, z in zip(sizes, masks, both, strict=True)
    )
    taken, drawn = (mask.sum(axis=-1).reshape(-1, 1) for mask in masks)
    mixtures = _mixtures(own + others * (np.maximum(genes - taken, 0) / drawn))

    points = _points(_FINE_STEP, largest)
    grid = _densities(_FINE_STEP)[:, :points]
    curves = (((mixtures * (1 - 1 / _VARIANCES)) @ grid) / (mixtures @ grid)).ravel()
    rises, shares = np.diff(curves), []
    for size, z in zip(sizes, both, strict=True):
        below, above = _on_grid(size, _FINE_STEP, points)
        above *= rises.take(below)
        above += curves.take(below)
        shares.append(above.reshape(z.shape))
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
