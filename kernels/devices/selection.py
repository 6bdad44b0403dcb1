"""Turns ``auto``, ``cpu`` or ``cuda`` into a device. Nothing here touches CUDA until it is asked to."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

import numpy as np

from genesift.kernels.devices.base import Device, DeviceError

DEVICE_NAMES = ("auto", "cpu", "cuda")
CHECK_TOLERANCE = 1e-8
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


def select_device(device: str | Device) -> Device:
    """``auto`` is a CUDA card that passes a check against the CPU, and otherwise the CPU."""
    if isinstance(device, Device):
        return device
    if device not in DEVICE_NAMES:
        raise ValueError(f"device must be one of {', '.join(DEVICE_NAMES)}, not {device!r}")
    if device != "cpu":
        card = _checked_card()
        if isinstance(card, Device):
            return card
        if device == "cuda":
            raise DeviceError(f"No working CUDA card: {card}. To go on without one, use --device cpu.")
        _warn_once(card)
    return _cpu()


def devices() -> list[DeviceStatus]:
    """What hardware there is, and which of it ``auto`` takes."""
    card = _checked_card()
    taken = "taken by --device auto"
    found = [DeviceStatus("cpu", _cpu().description, True, "" if isinstance(card, Device) else taken)]
    if not isinstance(card, Device):
        return [*found, DeviceStatus("cuda", "CUDA", False, card)]
    from genesift.kernels.devices.cuda import describe_cards

    for description in describe_cards():
        note = taken if description == card.description else "not checked; choose it with CUDA_VISIBLE_DEVICES"
        found.append(DeviceStatus("cuda", description, True, note))
    return found


def check_against_cpu(device: Device) -> None:
    """Raise ``DeviceError`` unless the device agrees with the CPU on small problems in both spaces."""
    from genesift.kernels.pc1.descend import descend
    from genesift.kernels.pc1.pc1_t import pc1_t

    random = np.random.default_rng(0)
    for samples, genes in ((50, 70), (12, 260)):
        y = np.arange(samples) % 2
        X = random.normal(size=(samples, genes)) + random.normal(y, 1.0)[:, None]
        ours, theirs = (descend(X, y, branches=2, device=place) for place in (_cpu(), device))
        scores = np.concatenate([theirs.t, pc1_t(X, y, ours.masks, device=device)])
        same_path = np.array_equal(ours.removed, theirs.removed)
        if not (same_path and np.allclose(scores, np.tile(ours.t, 2), rtol=CHECK_TOLERANCE, atol=0)):
            raise DeviceError(f"{device.description} gave other results than the CPU on a small test")


def _cpu() -> Device:
    from genesift.kernels.devices.cpu import CpuDevice

    return CpuDevice()


@cache
def _checked_card() -> Device | str:
    """The card, or why there is none."""
    if find_spec("cupy") is None or find_spec("numba_cuda") is None:
        return _NOT_INSTALLED
    try:
        from genesift.kernels.devices.cuda import CudaDevice

        card = CudaDevice()
        check_against_cpu(card)
    except Exception as error:  # The driver, CuPy and the compiler share no narrower base class.
        return " ".join(f"{type(error).__name__}: {error}".split())[:400].rstrip(".")
    return card


@cache
def _warn_once(reason: str) -> None:
    if reason != _NOT_INSTALLED:
        _log.warning("Using the CPU, because CUDA does not work here: %s.", reason)
