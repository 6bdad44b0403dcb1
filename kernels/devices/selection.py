"""Turns ``auto``, ``cpu`` or ``cuda`` into a device. Nothing here touches CUDA until it is asked to."""

import logging
import os
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from genesift.kernels.devices.base import Device, DeviceError, one_line
from genesift.kernels.devices.checks import ARRAYS, CHECKS, check_against_cpu
from genesift.kernels.devices.extras import how_to_install

DEVICE_NAMES = ("auto", "cpu", "cuda")
_NOT_INSTALLED = "CUDA support is not installed"
_NO_DRIVER = "the NVIDIA driver is missing, or older than the CUDA packages. nvidia-smi shows which CUDA it can run"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeviceStatus:
    kind: str
    description: str
    usable: bool
    note: str


def select_device(device: str | Device, *families: str) -> Device:
    """``auto`` is a CUDA card that agrees with the CPU on array code and on these families of kernels, or the CPU."""
    if isinstance(device, Device):
        return device
    if device not in DEVICE_NAMES:
        raise ValueError(f"device must be one of {', '.join(DEVICE_NAMES)}, not {device!r}")
    if device != "cpu":
        card = _checked_card(*families)
        if isinstance(card, Device):
            return card
        if device == "cuda":
            raise DeviceError(f"No working CUDA card: {card}. To go on without one, use --device cpu.")
        _warn_once(card)
    return _cpu()


def devices() -> list[DeviceStatus]:
    """What hardware there is, and which of it ``auto`` takes."""
    card = _checked_card(*CHECKS)
    taken = "taken by --device auto"
    found = [DeviceStatus("cpu", _cpu().description, True, "" if isinstance(card, Device) else taken)]
    if not isinstance(card, Device):
        return [*found, DeviceStatus("cuda", "CUDA", False, card)]
    from genesift.kernels.devices.cuda import describe_cards

    for description in describe_cards():
        note = taken if description == card.description else "not checked; choose it with CUDA_VISIBLE_DEVICES"
        found.append(DeviceStatus("cuda", description, True, note))
    return found


def cores_of(device: Device) -> int:
    """The host's cores that go with a device."""
    return (device if device.kind == "cpu" else _cpu()).workers(1 << 16, 1)


def give_cupy_a_cache() -> None:
    """CuPy cannot be imported, or cannot compile, unless it can write to its cache folder."""
    if "CUPY_CACHE_DIR" in os.environ:
        return
    try:
        usual = Path.home() / ".cupy" / "kernel_cache"
        usual.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=usual).close()
    except (OSError, RuntimeError):
        from genesift.kernels.devices.disk_cache import private_folder

        os.environ["CUPY_CACHE_DIR"] = str(private_folder() / "cupy")


def _cpu() -> Device:
    from genesift.kernels.devices.cpu import CpuDevice

    return CpuDevice()


@cache
def _checked_card(*families: str) -> Device | str:
    """The card, or why there is none."""
    if find_spec("cupy") is None or find_spec("numba_cuda") is None:
        return f"{_NOT_INSTALLED}. {how_to_install('cuda13')}. Where nvidia-smi shows CUDA 12, write 12 for each 13"
    try:
        give_cupy_a_cache()
        from genesift.kernels.devices.cuda import CudaDevice

        card = CudaDevice()
        for family in dict.fromkeys((ARRAYS, *families)):
            check_against_cpu(card, _cpu(), family)
    except Exception as error:  # The driver, CuPy and the compiler share no narrower base class.
        return _NO_DRIVER if "cudaErrorInsufficientDriver" in str(error) else one_line(error)
    return card


@cache
def _warn_once(reason: str) -> None:
    if not reason.startswith(_NOT_INSTALLED):
        _log.warning("Using the CPU, because CUDA does not work here: %s.", reason)
