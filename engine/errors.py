"""The error for input that cannot be used."""

from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """Its message names the file or option, the cause and the fix."""


class DrawingInterrupted(KeyboardInterrupt):
    """Ctrl-C came once the results were saved. The message says which figures are missing."""


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"--{option} must be one of {', '.join(choices)}, not {value!r}.")


def check_count(option: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"--{option} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def check_share(option: str, value: object, *, up_to_one: bool = False) -> None:
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (up_to_one and value == 1)):
        top = "at most 1" if up_to_one else "under 1"
        raise InputError(f"--{option} must be a share above 0 and {top}, such as 0.9 for 90%, not {value!r}.")
