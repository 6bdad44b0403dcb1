"""Inner products among three tracked vectors Z, their products AZ, and the target b.

They are all that the error bound needs, and taking a gene out changes them by a few scalars.
"""

from typing import NamedTuple, TypeAlias

from genesift.kernels.arrays import Floats
from genesift.kernels.lanes import inline

Triple: TypeAlias = tuple[float, float, float]
Symmetric: TypeAlias = tuple[float, float, float, float, float, float]
"""A symmetric 3 × 3 matrix, as entries 00, 01, 02, 11, 12, 22."""


class Moments(NamedTuple):
    zz: Symmetric
    """ZᵀZ"""
    za: Symmetric
    """ZᵀAZ, made symmetric where rounding in AZ leaves it not quite so."""
    aa: Symmetric
    """(AZ)ᵀAZ"""
    bz: Triple
    ba: Triple
    bb: float


MOMENT_COUNT = 25


class Removal(NamedTuple):
    """Taking a gene out turns AZ into AZ − x zᵀ, for one vector x and three weights z.

    In sample space x is the gene's profile and z = Zᵀx. In gene space x is the gene's column of A, z is
    the gene's row of Z, and that row then leaves every vector.
    """

    z: Triple
    xz: Triple
    xa: Triple
    """xᵀZ and xᵀAZ"""
    xb: float
    xx: float


@inline
def three_at(values: Floats, k: int) -> Triple:
    return values[k], values[k + 1], values[k + 2]


@inline
def _six_at(values: Floats, k: int) -> Symmetric:
    return values[k], values[k + 1], values[k + 2], values[k + 3], values[k + 4], values[k + 5]


@inline
def load_moments(r: Floats) -> Moments:
    return Moments(_six_at(r, 0), _six_at(r, 6), _six_at(r, 12), three_at(r, 18), three_at(r, 21), r[24])


@inline
def store_moments(r: Floats, m: Moments) -> None:
    r[0], r[1], r[2], r[3], r[4], r[5] = m.zz
    r[6], r[7], r[8], r[9], r[10], r[11] = m.za
    r[12], r[13], r[14], r[15], r[16], r[17] = m.aa
    r[18], r[19], r[20] = m.bz
    r[21], r[22], r[23] = m.ba
    r[24] = m.bb


@inline
def inner(x: Triple, y: Triple) -> float:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2]


@inline
def scaled(weight: float, x: Triple) -> Triple:
    return weight * x[0], weight * x[1], weight * x[2]


@inline
def plus(x: Triple, weight: float, y: Triple) -> Triple:
    """x + weight·y"""
    return x[0] + weight * y[0], x[1] + weight * y[1], x[2] + weight * y[2]


@inline
def times(M: Symmetric, x: Triple) -> Triple:
    """Mx"""
    return inner((M[0], M[1], M[2]), x), inner((M[1], M[3], M[4]), x), inner((M[2], M[4], M[5]), x)


@inline
def plus_outer(M: Symmetric, x: Triple, y: Triple) -> Symmetric:
    """M + xyᵀ, where the caller knows that the total of such terms is symmetric."""
    return (
        M[0] + x[0] * y[0],
        M[1] + x[0] * y[1],
        M[2] + x[0] * y[2],
        M[3] + x[1] * y[1],
        M[4] + x[1] * y[2],
        M[5] + x[2] * y[2],
    )


@inline
def plus_both(M: Symmetric, x: Triple, y: Triple) -> Symmetric:
    """M + xyᵀ + yxᵀ"""
    return plus_outer(plus_outer(M, x, y), y, x)


@inline
def _downdate(M: Symmetric, z: Triple, h: Triple, c: float) -> Symmetric:
    """M − zhᵀ − hzᵀ + c·zzᵀ"""
    return plus_both(M, z, plus(scaled(0.5 * c, z), -1.0, h))


@inline
def without_profile(m: Moments, gone: Removal) -> Moments:
    """The moments once a gene is out, in sample space."""
    z = gone.z
    za = plus_outer(m.za, scaled(-1.0, z), z)
    return Moments(m.zz, za, _downdate(m.aa, z, gone.xa, gone.xx), m.bz, plus(m.ba, -gone.xb, z), m.bb)


@inline
def without_row(m: Moments, gone: Removal, a: Triple, b: float, diagonal: float) -> Moments:
    """The moments once a gene is out, in gene space. ``a``, ``b`` and ``diagonal`` are its row of AZ, b and A."""
    z = gone.z
    left = plus(a, -diagonal, z)
    return Moments(
        plus_outer(m.zz, scaled(-1.0, z), z),
        plus_both(m.za, scaled(-0.5, z), plus(gone.xz, 1.0, left)),
        plus_outer(_downdate(m.aa, z, gone.xa, gone.xx), scaled(-1.0, left), left),
        plus(m.bz, -b, z),
        plus(plus(m.ba, -gone.xb, z), -b, left),
        m.bb - b * b,
    )
