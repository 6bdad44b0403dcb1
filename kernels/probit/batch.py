"""Lays a batch of folds out on a device, as the sweep kernel reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.devices.base import Device, Layout
from genesift.kernels.lanes import ALIGNMENT, padded
from genesift.kernels.pc1.lanczos import krylov_layout
from genesift.kernels.probit import lattice
from genesift.kernels.probit.likelihood import BLOCK
from genesift.kernels.probit.sweep import STATE_FIELDS, SweepJob

MAX_GENE_MATRIX, MAX_SAMPLE_MATRIX = 4096, 2048
"""The widest scatter matrices: 128 MiB for a fold, and 32 MiB for a worker. Beyond them, none is built."""
SAMPLES_PER_SIZE = 300
"""A matrix in sample space is worth summing if it serves at least one size for every so many samples."""
TICKETS_PER_WORKER = 4
MAX_RUN = 32
"""A worker takes up to this many neighbouring sizes at once, which share most of their matrix."""
SHARED_FOLD_VALUES = 100_000
"""Larger folds are laid out on all cores. On smaller ones, threads would only wait for the interpreter."""
MOST_LEVERAGE = 0.9
"""A fold is derived from the whole set if it leaves each gene a tenth of its variance, and so loses a digit at most."""


def _centred(profiles: DeviceArray, present: Floats, device: Device) -> DeviceArray:
    """On the samples that are present. Differences from one make a constant gene exactly zero; its mean would not."""
    origin = int(present.argmax())
    centred = profiles - profiles[:, origin : origin + 1]
    centred -= device.product(centred, device.put(present))[:, None] / float(present.sum())
    return centred


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What the folds of one problem share."""

    profiles: DeviceArray
    """Genes × samples, for the genes that some fold chose."""
    y: Bools
    known: int
    """The first so many samples are trained on, unless a fold leaves them out. Every fold leaves out the others."""
    sizes: Ints
    """Distinct and ascending."""
    folds: int
    device: Device

    @cached_property
    def centred(self) -> DeviceArray:
        return _centred(self.profiles, (np.arange(len(self.y)) < self.known).astype(np.float64), self.device)

    @cached_property
    def leverages(self) -> Floats:
        """Each known sample's largest share of any gene's sum of squares."""
        xp, squares = self.device.xp, self.centred[:, : self.known] ** 2
        totals = xp.sum(squares, axis=1, keepdims=True)
        return self.device.get(xp.max(squares / xp.where(totals > 0, totals, 1.0), axis=0))

    @cached_property
    def gene_matrix(self) -> DeviceArray | None:
        """That of all its genes and known samples, if it costs less than the folds' own would."""
        genes, known = self.profiles.shape[0], self.centred[:, : self.known]
        if genes > MAX_GENE_MATRIX or genes**2 > self.folds * self.gene_space_to**2 / 2:
            return None
        return self.device.product(known, known.T)

    @property
    def width(self) -> int:
        return padded(len(self.y))

    @cached_property
    def gene_space_to(self) -> int:
        """Each size takes the space with the smaller matrix."""
        return int(self.sizes[self.sizes <= min(len(self.y), MAX_GENE_MATRIX)].max(initial=0))

    @cached_property
    def sample_matrix(self) -> bool:
        served = int(np.count_nonzero(self.sizes > self.gene_space_to))
        return self.width <= min(MAX_SAMPLE_MATRIX, SAMPLES_PER_SIZE * served)


class Results(NamedTuple):
    probabilities: Floats
    """Sizes × samples, filled in fold by fold."""
    asked: Ints
    """Where in the sizes each size that was asked for is."""


class Fold(NamedTuple):
    whole: TrainingSet
    left_out: Ints
    genes: Ints
    """Rows of the profiles, strongest first, as many as the largest size."""
    results: Results
    is_last: bool


class Extent(NamedTuple):
    """The shape to which a batch's folds are padded."""

    folds: int = 0
    held_out: int = 0
    genes: int = 0
    width: int = 0
    gene_width: int = ALIGNMENT

    def including(self, fold: Fold) -> "Extent":
        width, gene_width = max(self.width, fold.whole.width), max(self.gene_width, padded(fold.whole.gene_space_to))
        return Extent(self.folds + 1, self.held_out + len(fold.left_out), len(fold.genes), width, gene_width)

    @property
    def bytes(self) -> int:
        each = (self.genes + 2) * self.width + self.gene_width**2
        return 8 * (self.folds * each + 2 * self.held_out * self.genes)


def _scratch(batch: list[Fold], extent: Extent) -> Layout:
    own = max(fold.whole.width if fold.whole.sample_matrix else ALIGNMENT for fold in batch)
    return {
        "states": ((STATE_FIELDS,), np.int64),
        "own_matrices": ((own, own), np.float64),
        "gene_masks": ((extent.gene_width,), np.float64),
        "designs": ((3, extent.width), np.float64),
        "loadings": ((2, padded(extent.genes)), np.float64),
        "weights": ((lattice.MOST_NODES,), np.float64),
        "single_sums": ((BLOCK,), np.float32),
        **krylov_layout(extent.width),
    }


def _runs(samples: list[int]) -> Iterator[tuple[int, int]]:
    """The start and the end of each run of consecutive numbers."""
    for _, run in groupby(enumerate(samples), lambda pair: pair[1] - pair[0]):
        numbers = [sample for _, sample in run]
        yield numbers[0], numbers[-1] + 1


def _centre(profiles: DeviceArray, fold: Fold, device: Device) -> DeviceArray | None:
    """Write the fold's genes, centred on its training samples. Returns its gene matrix, if that comes cheaply.

    With m samples left and the columns L left out, the mean falls by s = ΣL/m, and the matrix by LLᵀ + m·ssᵀ.
    """
    xp, whole, genes = device.xp, fold.whole, device.put(fold.genes)
    removed = fold.left_out[fold.left_out < whole.known]
    left, size = whole.known - len(removed), whole.gene_space_to
    if len(removed) and whole.leverages[removed].sum() * whole.known / left > MOST_LEVERAGE:
        present = np.isin(np.arange(len(whole.y)), fold.left_out, invert=True).astype(np.float64)
        profiles[...] = _centred(xp.take(whole.profiles, genes, axis=0), present, device)
        return None
    centred = xp.take(whole.centred, genes, axis=0)
    taken = xp.take(centred, device.put(removed), axis=1)
    shift = xp.sum(taken, axis=1, keepdims=True) / left
    centred += shift
    profiles[...] = centred
    if whole.gene_matrix is None:
        return None
    terms = xp.concat([taken[:size, :], left**0.5 * shift[:size, :]], axis=1)
    matrix = xp.take(xp.take(whole.gene_matrix, genes[:size], axis=0), genes[:size], axis=1)
    # With a copy on one side, BLAS takes its general routine, which is the faster for so few terms.
    matrix -= terms @ (1.0 * terms).T
    return matrix


def _write_fold(job: SweepJob, k: int, fold: Fold, row: int, device: Device) -> None:
    """``row`` is that of its first held-out sample."""
    profiles, size = job.profiles[k, :, : len(fold.whole.y)], fold.whole.gene_space_to
    matrix = _centre(profiles, fold, device)
    for start, end in _runs(fold.left_out.tolist()):
        job.held_out[row : row + end - start, :] = profiles[:, start:end].T
        profiles[:, start:end] = 0.0
        row += end - start
    if size:
        own = profiles[:size, :]
        job.gene_matrices[k, :size, :size] = device.product(own, own.T) if matrix is None else matrix


def lay_out(batch: list[Fold], extent: Extent, device: Device) -> tuple[SweepJob, int]:
    """The job for a batch, and the number of workers that it has scratch for."""
    sizes, rules = batch[0].whole.sizes, lattice.rules()
    signs = np.zeros((extent.folds, extent.width))
    for row, fold in zip(signs, batch, strict=True):
        row[: len(fold.whole.y)] = 2.0 * fold.whole.y - 1.0
        row[fold.left_out] = 0.0
    first_held_out = np.cumsum([0, *(len(fold.left_out) for fold in batch)])
    profiles = device.zeros((extent.folds, extent.genes, extent.width), np.float64)
    gene_matrices = device.zeros((extent.folds, extent.gene_width, extent.gene_width), np.float64)
    regressions = extent.folds * len(sizes)
    workers, arrays = device.scratch(regressions, _scratch(batch, extent))
    job = SweepJob(
        tickets=device.zeros((2,), np.int64),
        launch_work=device.launch_work,
        run=min(max(regressions // (TICKETS_PER_WORKER * workers), 1), MAX_RUN),
        sizes=device.put(sizes),
        slots=device.put(np.arange(max(extent.genes, extent.width), dtype=np.int64)),
        nodes=device.put(rules.nodes),
        single_nodes=device.put(rules.nodes.astype(np.float32)),
        starts=device.put(rules.starts),
        spacings=device.put(rules.spacings),
        widths=device.put(np.array([fold.whole.width for fold in batch], np.int64)),
        gene_space_to=device.put(np.array([fold.whole.gene_space_to for fold in batch], np.int64)),
        sample_matrix=device.put(np.array([fold.whole.sample_matrix for fold in batch], np.int64)),
        signs=device.put(signs),
        present=device.put(np.abs(signs)),
        profiles=profiles,
        gene_matrices=gene_matrices,
        first_held_out=device.put(first_held_out.astype(np.int64)),
        held_out=device.zeros((extent.held_out, extent.genes), np.float64),
        probabilities=device.zeros((extent.held_out, len(sizes)), np.float64),
        **arrays,
    )
    step = 1 if extent.genes * extent.width > SHARED_FOLD_VALUES else len(batch)

    def write(first: int) -> None:
        for k in range(first, first + step):
            _write_fold(job, k, batch[k], int(first_held_out[k]), device)

    device.each(write, range(0, len(batch), step))
    return job, workers
