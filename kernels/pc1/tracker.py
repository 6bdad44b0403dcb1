"""A tracker keeps three vectors and their products with A as genes leave a subset, at one pass over them for each."""

from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Floats, Singles, Whole
from genesift.kernels.lanes import elementwise, inline, lane, lane_sum, lane_sums, routine, strided, sync
from genesift.kernels.pc1.moments import (
    Moments,
    Removal,
    Symmetric,
    Triple,
    load_moments,
    plus,
    plus_outer,
    without_profile,
    without_row,
)
from genesift.kernels.pc1.record import (
    HIGH,
    LOOSENESS,
    LOW,
    SQUARES,
    STEPS,
    load_noise,
    load_spectrum,
    store_spectrum,
    store_vectors,
)
from genesift.kernels.pc1.rounded import EPSILON

# Rows of the vectors.
Z, AZ, TARGET, PRESENT = 0, 3, 6, 7
VECTOR_ROWS = 8


class Tracker(NamedTuple):
    vectors: Floats
    directions: Singles
    """Those of the last conjugate-gradient step."""
    record: Floats


class Gene(NamedTuple):
    """A candidate for removal."""

    by_sample: bool
    x: Singles
    """Its profile in sample space, and its row of A in gene space."""
    slot: Whole
    width: int


class Probe(NamedTuple):
    """A gene's coordinate of Z, AZ and b. In sample space, its profile's products with them."""

    z: Triple
    a: Triple
    b: float
    variance: float


@inline
def column(vectors: Floats, first: int, i: int) -> Triple:
    return vectors[first, i], vectors[first + 1, i], vectors[first + 2, i]


@inline
def set_column(vectors: Floats, first: int, i: int, values: Triple) -> None:
    vectors[first, i], vectors[first + 1, i], vectors[first + 2, i] = values


@inline
def _sum_with(x: Triple, other: float) -> tuple[Triple, float]:
    sums = lane_sums(x[0], x[1], x[2], other)
    return (sums[0], sums[1], sums[2]), sums[3]


@inline
def _sum_six(M: Symmetric, first: float, second: float) -> tuple[Symmetric, float, float]:
    """And two more, which come free."""
    x, y = lane_sums(M[0], M[1], M[2], M[3]), lane_sums(M[4], M[5], first, second)
    return (x[0], x[1], x[2], x[3], y[0], y[1]), y[2], y[3]


@elementwise
def measure(vectors: Floats, n: int) -> Moments:
    """In three passes, so that each one's sums fit in a CPU's registers."""
    zz = za = across = aa = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    bz = ba = (0.0, 0.0, 0.0)
    bb = 0.0
    for i in strided(n):
        z, b = column(vectors, Z, i), vectors[TARGET, i]
        zz, bz = plus_outer(zz, z, z), plus(bz, b, z)
        bb += b * b
    for i in strided(n):
        z, a = column(vectors, Z, i), column(vectors, AZ, i)
        za, across = plus_outer(za, z, a), plus_outer(across, a, z)
    for i in strided(n):
        a, b = column(vectors, AZ, i), vectors[TARGET, i]
        aa, ba = plus_outer(aa, a, a), plus(ba, b, a)
    za = za[0], 0.5 * (za[1] + across[1]), 0.5 * (za[2] + across[2]), za[3], 0.5 * (za[4] + across[4]), za[5]
    zz, bz0, ba0 = _sum_six(zz, bz[0], ba[0])
    za, bz1, ba1 = _sum_six(za, bz[1], ba[1])
    aa, bz2, ba2 = _sum_six(aa, bz[2], ba[2])
    return Moments(zz, za, aa, (bz0, bz1, bz2), (ba0, ba1, ba2), lane_sum(bb))


@inline
def _summed(part: Probe) -> Probe:
    (z, b), (a, variance) = _sum_with(part.z, part.b), _sum_with(part.a, part.variance)
    return Probe(z, a, b, variance)


@inline
def probe_of(vectors: Floats, gene: Gene, variance: float) -> Probe:
    if not gene.by_sample:
        slot = gene.slot
        return Probe(column(vectors, Z, slot), column(vectors, AZ, slot), vectors[TARGET, slot], variance)  # type: ignore[arg-type]
    z = a = (0.0, 0.0, 0.0)
    b, xx = 0.0, 0.0
    for i in strided(gene.width):
        x = np.float64(gene.x[i])
        z, a = plus(z, x, column(vectors, Z, i)), plus(a, x, column(vectors, AZ, i))
        b += x * vectors[TARGET, i]
        xx += x * x
    return _summed(Probe(z, a, b, xx))


@elementwise
def _pass_over(vectors: Floats, gene: Gene, z: Triple, remove: bool) -> Probe:
    """This lane's share of the products with x. To remove the gene is to turn AZ into AZ − xzᵀ."""
    xz = xa = (0.0, 0.0, 0.0)
    xb, xx = 0.0, 0.0
    for i in strided(gene.width):
        x, a = gene.x[i] * vectors[PRESENT, i], column(vectors, AZ, i)
        xz, xa = plus(xz, x, column(vectors, Z, i)), plus(xa, x, a)
        xb += x * vectors[TARGET, i]
        xx += x * x
        if remove:
            set_column(vectors, AZ, i, plus(a, -x, z))
    return Probe(xz, xa, xb, xx)


@inline
def row_probe(vectors: Floats, gene: Gene) -> Probe:
    """In gene space, the products of the gene's row of A with Z, AZ, b and itself."""
    return _summed(_pass_over(vectors, gene, (0.0, 0.0, 0.0), False))


@inline
def _clear(vectors: Floats, gene: Gene) -> None:
    sync()
    if not gene.by_sample:
        for row in strided(VECTOR_ROWS):
            vectors[row, gene.slot] = 0.0
    sync()


@inline
def _write_downdate(source: Floats, target: Floats, gene: Gene, probe: Probe, gone: Removal) -> None:
    m, noise, spectrum, z = load_moments(source), load_noise(source), load_spectrum(source), gone.z
    if gene.by_sample:
        moments, squares = without_profile(m, gone), spectrum.squares
        noise = plus(noise, (EPSILON * gone.xx) ** 2, (m.zz[0], m.zz[3], m.zz[5]))
    else:
        diagonal = np.float64(gene.x[gene.slot])
        moments = without_row(m, gone, probe.a, probe.b, diagonal)
        squares = spectrum.squares - (2.0 * gone.xx - diagonal * diagonal) * (1.0 - 2.0 * EPSILON)
        # The row was rounded once, and by half of EPSILON at most.
        noise = plus(noise, (0.5 * EPSILON) ** 2 * gone.xx, (z[0] * z[0], z[1] * z[1], z[2] * z[2]))
    store_vectors(target, moments, noise)
    store_spectrum(target, spectrum)
    target[SQUARES], target[LOOSENESS] = squares, source[LOOSENESS]
    target[LOW], target[HIGH], target[STEPS] = 0.0, 1.0, 0.0


@inline
def downdate(tracker: Tracker, gene: Gene, probe: Probe, target: Floats, remove: bool) -> None:
    """Write the record of the subset without this gene to ``target``. ``remove`` changes the vectors too."""
    sync()
    row = probe
    if remove or not gene.by_sample:
        part = _pass_over(tracker.vectors, gene, probe.z, remove)
        if not gene.by_sample:
            row = _summed(part)
    if remove:
        _clear(tracker.vectors, gene)
    if lane() == 0:
        _write_downdate(tracker.record, target, gene, probe, Removal(probe.z, row.z, row.a, row.b, row.variance))
    sync()


@routine
def take_out(vectors: Floats, gene: Gene, z: Triple) -> None:
    """Change the vectors as a ``downdate`` assumed."""
    sync()
    _pass_over(vectors, gene, z, True)
    _clear(vectors, gene)


@elementwise
def copy_vectors(target: Floats, source: Floats, n: int) -> None:
    for i in strided(n):
        z, a, b, present = column(source, Z, i), column(source, AZ, i), source[TARGET, i], source[PRESENT, i]
        set_column(target, Z, i, z)
        set_column(target, AZ, i, a)
        target[TARGET, i], target[PRESENT, i] = b, present
