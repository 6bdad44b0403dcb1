"""The error for input that cannot be used."""

from collections.abc import Collection
from numbers import Integral


class InputError(ValueError):
    """Its message names the file or option, the cause and the fix."""


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"--{option} must be one of {', '.join(choices)}, not {value!r}.")


def check_count(option: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"--{option} must be a whole number from {least:,} to {most:,}, not {value!r}.")
