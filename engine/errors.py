"""The errors that users see, the ranks of cautions, and what keeps Ctrl-C from worker processes."""

import signal
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from multiprocessing import resource_tracker
from numbers import Integral, Real


class InputError(ValueError):
    """Its message names the file or option, the cause and the fix."""


class DrawingInterrupted(KeyboardInterrupt):
    """Ctrl-C came once the results were saved. The message says which figures are missing."""


class Rank(IntEnum):
    """A report gives its cautions in this order, and those of one rank as they arose."""

    INVALID = 1
    """The metrics or calls may be wrong: leakage, confounding, inverted scores."""
    CONCLUSION = 2
    """They are right, but say less than they seem to: no better than chance, a weak cohort, calls withheld."""
    LIMITATION = 3
    """Of the design or the search."""
    INPUT = 4
    """How the input was read. A plain string has this rank."""


class _Caution(str):
    rank: Rank


def ranked(rank: Rank, cautions: Iterable[str]) -> list[str]:
    """The cautions with this rank, but for those that have one. They stay strings, and keep it in any list."""
    return [text if isinstance(text, _Caution) else _with_rank(text, rank) for text in cautions]


def _with_rank(text: str, rank: Rank) -> str:
    caution = _Caution(text)
    caution.rank = rank
    return caution


def rank_of(caution: str) -> Rank:
    return caution.rank if isinstance(caution, _Caution) else Rank.INPUT


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"--{option} must be one of {', '.join(choices)}, not {value!r}.")


def check_count(option: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"--{option} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def check_share(option: str, value: object, *, up_to_one: bool = False) -> None:
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (up_to_one and value == 1)):
        top = "at most 1" if up_to_one else "under 1"
        raise InputError(f"--{option} must be a proportion above 0 and {top}, such as 0.9 for 90%, not {value!r}.")


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Threads and processes that start in here never get the signal. This thread gets it at the end."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    # It unblocks the signal when it starts, which it would do along with the first worker.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
