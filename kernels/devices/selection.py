"""Turns ``auto``, ``cpu`` or ``cuda`` into a device. Nothing here touches CUDA until it is asked to."""

import logging
import os
import re
import tempfile
import threading
from collections import defaultdict
from functools import cache
from importlib.metadata import PackageNotFoundError, requires
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from genesift.kernels.devices.base import Check, Device, DeviceError, one_line
from genesift.kernels.gene_tests import ARRAY_CHECK

DEVICE_NAMES = ("auto", "cpu", "cuda")
OPENING_SECONDS = 3.0
"""Taken as the time to import CuPy and the compiler, open a card and check a compiled kernel on it."""
_NOT_INSTALLED = "CUDA support is not installed"
_NO_DRIVER = "the NVIDIA driver is missing, or older than the CUDA packages. nvidia-smi shows which CUDA it can run"

_log = logging.getLogger(__name__)
_checking = threading.Lock()
_verdicts: dict[Check, str] = {}
_forgone = defaultdict[Check, float](float)
"""For each kernel, the seconds that a card would have saved this process."""


def select_device(device: str | Device, *checks: Check, threads: int | None = None) -> Device:
    """``cuda`` is a card that agrees with the CPU on array code and in these kernels' checks.

    ``auto`` is the CPU until a kernel asks it ``for_batch``. It then opens and checks a card if that pays.
    """
    if isinstance(device, Device):
        return device
    if device not in DEVICE_NAMES:
        raise ValueError(f"device must be one of {', '.join(DEVICE_NAMES)}, not {device!r}")
    if device == "cuda":
        card = checked_card(*checks)
        if not isinstance(card, Device):
            raise DeviceError(f"No working CUDA GPU: {card}. To continue without one, use --device cpu.")
        return card
    from genesift.kernels.devices.cpu import AutoDevice, CpuDevice

    return AutoDevice(_card_for, threads) if device == "auto" else CpuDevice(threads)


def _card_for(check: Check, saving: float) -> Device | None:
    """Many small batches pay for the card as one large one does, once the CPU has lost as much time on them."""
    _forgone[check] += saving
    if check not in _verdicts and _forgone[check] < OPENING_SECONDS:
        return None
    card = checked_card(check)
    if isinstance(card, Device):
        return card
    _warn_once(card)
    return None


def host_of(device: Device) -> Device:
    """The CPU that goes with a device."""
    return device if device.kind == "cpu" else select_device("cpu")


def cores_of(device: Device) -> int:
    return host_of(device).workers(1 << 16, 1)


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


def checked_card(*checks: Check) -> Device | str:
    """The card, or why there is none."""
    with _checking:
        card = _open_card()
        if not isinstance(card, Device):
            return card
        for check in (ARRAY_CHECK, *checks):
            if check not in _verdicts:
                _verdicts[check] = _objection(card, check)
            if _verdicts[check]:
                return _verdicts[check]
        return card


@cache
def _open_card() -> Device | str:
    if find_spec("cupy") is None or find_spec("numba_cuda") is None:
        return f"{_NOT_INSTALLED}. {how_to_install('cuda13')}. Where nvidia-smi shows CUDA 12, write 12 for each 13"
    try:
        give_cupy_a_cache()
        from genesift.kernels.devices.cuda import CudaDevice

        return CudaDevice()
    except Exception as error:  # The driver, CuPy and the compiler share no narrower base class.
        return _NO_DRIVER if "cudaErrorInsufficientDriver" in str(error) else one_line(error)


def _objection(card: Device, check: Check) -> str:
    """Why the card is not to be trusted with a kernel, or nothing."""
    try:
        pairs = zip(check.results(card), check.results(select_device("cpu")), strict=True)
        agrees = all(np.allclose(*pair, rtol=check.tolerance, atol=check.tolerance) for pair in pairs)
    except Exception as error:  # As above.
        return one_line(error)
    return "" if agrees else f"{card.description} gave different results from the CPU on a small test of {check.name}"


@cache
def _warn_once(reason: str) -> None:
    if not reason.startswith(_NOT_INSTALLED):
        _log.warning("Using the CPU, because CUDA does not work here: %s.", reason)


def how_to_install(extra: str) -> str:
    """genesift is in no package index, so the way that needs no clone names the extra's own packages."""
    try:
        lines = requires("genesift") or []
    except PackageNotFoundError:
        lines = []
    packages = [f'"{line.partition(";")[0].strip()}"' for line in lines if re.search(f"extra == .{extra}.$", line)]
    in_a_clone = f'In a clone of genesift, run pip install ".[{extra}]"'
    return f"{in_a_clone}; or anywhere, pip install {' '.join(packages)}" if packages else in_a_clone
