"""Counter-based random numbers: a draw depends on a key and a counter, and on nothing else.

No result can therefore depend on the order in which tasks run, or on the device that runs them.
"""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import Whole, Words
from genesift.kernels.lanes import inline

# The increment and the multipliers of SplitMix64 (Steele, Lea and Flood, 2014).
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


def task_key(*names: int | str) -> int:
    """A 64-bit key for the task that these integers and words name."""
    text = repr([name if isinstance(name, str) else int(name) for name in names])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


@inline
def draw(key: np.uint64, counter: Whole) -> np.uint64:
    """64 random bits, fit to be a key in turn. Called from Python, it overflows by design."""
    bits = key + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


@inline
def skipped(key: Words, count: Words) -> Words:
    """The keys whose draw 0 is the given keys' draw ``count``."""
    return key + count * _GOLDEN


@inline
def scaled_below(bits: np.uint64, n: int) -> np.uint64:
    """An integer in [0, n) from the upper half of the bits, for n below 2³²."""
    return ((bits >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32)


@inline
def draw_below(key: np.uint64, counter: int, n: int) -> np.int64:
    return np.int64(scaled_below(draw(key, counter), n))


@inline
def draw_pair_below(key: np.uint64, counter: int, n: int) -> tuple[np.uint64, np.uint64]:
    """Two integers in [0, n) for the price of one."""
    bits = draw(key, counter)
    return scaled_below(bits, n), scaled_below(bits << np.uint64(32), n)


@inline
def draw_uniform(key: np.uint64, counter: int) -> np.float64:
    """A number in [0, 1)."""
    return np.float64(np.int64(draw(key, counter) >> np.uint64(11))) * 2.0**-53


def draws(keys: int | Words, counters: ArrayLike) -> Words:
    """``draw`` on the host, for many keys or many counters at once."""
    return np.asarray(draw(np.asarray(keys, np.uint64), np.atleast_1d(counters)))  # type: ignore[arg-type]
