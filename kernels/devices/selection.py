"""Turns ``auto``, ``cpu`` or ``cuda`` into a device. Nothing here touches CUDA until it is asked to."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

from genesift.kernels.devices.base import Device, DeviceError
from genesift.kernels.devices.checks import ARRAYS, CHECKS, check_against_cpu

DEVICE_NAMES = ("auto", "cpu", "cuda")
_NOT_INSTALLED = (
    'CUDA support is not installed. In the genesift folder, run pip install ".[cuda13]", '
    'or ".[cuda12]" where nvidia-smi shows CUDA 12'
)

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


def _cpu() -> Device:
    from genesift.kernels.devices.cpu import CpuDevice

    return CpuDevice()


@cache
def _checked_card(*families: str) -> Device | str:
    """The card, or why there is none."""
    if find_spec("cupy") is None or find_spec("numba_cuda") is None:
        return _NOT_INSTALLED
    try:
        from genesift.kernels.devices.cuda import CudaDevice

        card = CudaDevice()
        for family in dict.fromkeys((ARRAYS, *families)):
            check_against_cpu(card, _cpu(), family)
    except Exception as error:  # The driver, CuPy and the compiler share no narrower base class.
        return " ".join(f"{type(error).__name__}: {error}".split())[:400].rstrip(".")
    return card


@cache
def _warn_once(reason: str) -> None:
    if reason != _NOT_INSTALLED:
        _log.warning("Using the CPU, because CUDA does not work here: %s.", reason)
