"""Paths as a user gives them, and as a summary records them."""

import hashlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from genesift.engine.errors import InputError
from genesift.engine.studies.study import InputFile

OnePath: TypeAlias = str | PathLike[str]
Paths: TypeAlias = OnePath | Iterable[OnePath]
IN_MEMORY = "(in memory)"
"""Stands in the settings for an argument that was not given as files."""


def as_paths(paths: Paths | None) -> list[Path]:
    if isinstance(paths, str | PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths or ()]


def one_file(path: OnePath, option: str) -> Path:
    if not Path(path).is_file():
        fault = "is not a file" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {fault}. Give --{option} the path of a table.")
    return Path(path)


def as_setting(paths: Paths) -> list[str]:
    """Paths as a summary records them, so that its command runs from any folder."""
    return [str(path.absolute()) for path in as_paths(paths)]


def input_file(path: Path) -> InputFile:
    with path.open("rb") as file:
        return InputFile(path, hashlib.file_digest(file, "sha256").hexdigest())
