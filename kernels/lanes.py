"""The vocabulary in which a kernel is written once, for a group of lanes.

A group is one thread on a CPU and one warp on a CUDA device. Three rules make one body right on both:

- Every lane holds the same scalars and takes the same branches.
- A vector is shared out with ``for i in strided(n)``, so element ``i`` always belongs to the same lane.
- Between a write and another lane's read or write of the same element stands a ``sync()`` or a ``lane_sum()``.

The primitives below are their own one-lane versions in plain Python. ``devices/cpu.py`` and
``devices/cuda_compiler.py`` compile them, and every routine, for their targets.
"""

from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from genesift.kernels.arrays import Floats, Ints, Whole

Function = TypeVar("Function", bound=Callable[..., Any])

ROUTINES: dict[Callable[..., Any], bool] = {}
"""Every function that kernels may call, and whether it must be inlined."""

ELEMENTWISE: set[CodeType] = set()
"""The routines that carry that hint to a compiler."""

ALIGNMENT = 8
"""Rows of float64 are padded to a multiple of this, so that each starts on a 64-byte line."""


class HarmlessRace(NamedTuple):
    """Annotates a job's array as an exception to the third rule: lanes of one group may write one element at once.

    The simulator in the tests fails on any other race.
    """

    reason: str
    with_reads: bool = False
    """They may also read an element that another lane writes."""


def routine(function: Function) -> Function:
    """Make a function callable from kernels. It stays a plain Python function."""
    ROUTINES[function] = False
    return function


def inline(function: Function) -> Function:
    """Like ``routine``, for functions so small or hot that a call would cost more than their work."""
    ROUTINES[function] = True
    return function


def elementwise(function: Function) -> Function:
    """Like ``inline``, where every loop is a ``strided`` one. A CPU then vectorises it without checking for overlap."""
    ELEMENTWISE.add(function.__code__)
    return inline(function)


def runs_ahead() -> bool:
    """Whether the target starts a loop's next loads while it waits for these. A CPU does; a warp needs unrolling."""
    return True


def lane() -> int:
    """This lane's number within its group."""
    return 0


def strided(n: int) -> range:
    """This lane's share of ``range(n)``. The indices may be unsigned: index and compare with them only."""
    return range(n)


def sync() -> None:
    """Wait for the group's other lanes, and see what they wrote."""


def lane_sum(value: float) -> float:
    """The sum of ``value`` over the group, the same to the last bit in every lane. Implies ``sync()``."""
    return value


def lane_sums(a: float, b: float, c: float, d: float) -> tuple[float, float, float, float]:
    """Four times ``lane_sum``, for which a warp needs under a third of the additions."""
    return a, b, c, d


def take_ticket(counters: Ints, index: int) -> int:
    """Add one to a counter that all groups share, once for this group, and return its old value."""
    counters[index] += 1
    return int(counters[index] - 1)


def add_shared(counters: Ints, index: Whole, amount: Whole) -> None:
    """Add to a counter that any lane of any group may be adding to."""
    counters[index] += amount


def count_off(counters: Ints, index: Whole) -> int:
    """Add one to a counter that this group's lanes share, and return its old value. Lanes take turns in any order."""
    counters[index] += 1
    return int(counters[index] - 1)


def pinned(value: int) -> int:
    """The same value, but what is computed from it stays here and is not hoisted out of a loop.

    A GPU compiler would otherwise work out every address ahead of a long loop, and run out of registers.
    """
    return value


def popcount(word: np.uint64) -> int:
    """The number of set bits."""
    return int(word).bit_count()


@inline
def padded(n: int) -> int:
    return (n + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


@inline
def write_state(state: Ints, field: int, value: int) -> None:
    """Set one field of the record in which a worker keeps its state between launches."""
    sync()
    if lane() == 0:
        state[field] = value
    sync()


@inline
def dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in strided(n):
        total += a[i] * b[i]
    return lane_sum(total)


@inline
def add_scaled(target: Floats, weight: float, source: Floats, n: int) -> None:
    for i in strided(n):
        target[i] += weight * source[i]


@inline
def set_scaled(target: Floats, weight: float, source: Floats, n: int) -> None:
    for i in strided(n):
        target[i] = weight * source[i]


@inline
def fill(target: Floats, value: float, n: int) -> None:
    for i in strided(n):
        target[i] = value
