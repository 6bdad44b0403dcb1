"""The options that most commands share."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from genesift.engine.errors import check_choice
from genesift.engine.readers.sources import READING_OPTIONS
from genesift.engine.results.folder import check_folder
from genesift.kernels.devices.base import Device
from genesift.kernels.devices.selection import DEVICE_NAMES, select_device


def pop_reading(options: dict[str, Any], *more: str) -> dict[str, Any]:
    """Take the options of ``read_study`` and these out of a command's, which leaves those of its strategies."""
    return {name: options.pop(name) for name in (*READING_OPTIONS, *more) if name in options}


def check_out(out: str | PathLike[str] | None, overwrite: bool) -> None:
    if out is not None:
        check_folder(Path(out), overwrite)


def as_device(device: str | Device, kernels: Iterable[str] = ()) -> Device:
    if isinstance(device, str):
        check_choice("device", device, DEVICE_NAMES)
    return select_device(device, *kernels)
