"""Runs every kernel's check, to say which hardware works. It imports the kernels, so no kernel may import it."""

from collections.abc import Callable
from dataclasses import dataclass

from genesift.kernels.arrays import Floats
from genesift.kernels.devices.base import Check, Device
from genesift.kernels.devices.selection import checked_card, select_device
from genesift.kernels.forest.grower import FOREST_CHECK
from genesift.kernels.gene_tests import ARRAY_CHECK
from genesift.kernels.lasso.lasso_paths import LASSO_CHECK
from genesift.kernels.pc1.descend import DESCENT_CHECK
from genesift.kernels.pc1.pc1_t import SUBSET_CHECK
from genesift.kernels.probit.probit_loocv import SWEEP_CHECK
from genesift.kernels.probit.sample import SAMPLER_CHECK

ARRAYS, PC1, FORESTS, PROBIT, LASSO = "arrays", "pc1", "forests", "probit", "lasso"
_FAMILIES = {
    ARRAYS: (ARRAY_CHECK,),
    PC1: (DESCENT_CHECK, SUBSET_CHECK),
    FORESTS: (FOREST_CHECK,),
    PROBIT: (SWEEP_CHECK, SAMPLER_CHECK),
    LASSO: (LASSO_CHECK,),
}
EVERY_CHECK = tuple(check for checks in _FAMILIES.values() for check in checks)


def _together(checks: tuple[Check, ...]) -> tuple[Callable[[Device], list[Floats]], float]:
    def results(device: Device) -> list[Floats]:
        return [result for check in checks for result in check.results(device)]

    return results, min(check.tolerance for check in checks)


CHECKS = {family: _together(checks) for family, checks in _FAMILIES.items()}
"""Each family's results on a device, and their tolerance: for testing a device that is not a card, as a simulator."""


@dataclass(frozen=True)
class DeviceStatus:
    kind: str
    description: str
    usable: bool
    note: str


def devices() -> list[DeviceStatus]:
    """What hardware there is, and which of it ``auto`` takes."""
    card = checked_card(*EVERY_CHECK)
    taken = "used by --device auto"
    note = f"{taken} for small batches" if isinstance(card, Device) else taken
    found = [DeviceStatus("cpu", select_device("cpu").description, True, note)]
    if not isinstance(card, Device):
        return [*found, DeviceStatus("cuda", "CUDA", False, card)]
    from genesift.kernels.devices.cuda import describe_cards

    for description in describe_cards():
        checked = description == card.description
        note = f"{taken} for large batches" if checked else "not checked; choose it with CUDA_VISIBLE_DEVICES"
        found.append(DeviceStatus("cuda", description, True, note))
    return found
