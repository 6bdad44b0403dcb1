"""Small problems on which a card must agree with the CPU before it is trusted with a family of kernels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.devices.base import Device, DeviceError


def _problem(samples: int, genes: int) -> tuple[Floats, Bools]:
    random, y = np.random.default_rng(0), np.arange(samples) % 2 == 1
    return random.normal(size=(samples, genes)) + random.normal(y, 1.0)[:, None], y


def _arrays(device: Device) -> list[Floats]:
    from genesift.kernels.gene_tests import gene_tests

    return list(gene_tests(*_problem(20, 30), device))


def _pc1(device: Device) -> list[Floats]:
    from genesift.kernels.pc1.descend import descend
    from genesift.kernels.pc1.pc1_t import pc1_t

    found = []
    for X, y in (_problem(50, 70), _problem(12, 260)):
        descents = descend(X, y, branches=2, device=device)
        found += [descents.removed.astype(np.float64), descents.t, pc1_t(X, y, descents.masks, device=device)]
    return found


def _forests(device: Device) -> list[Floats]:
    from genesift.kernels.forest.forest_cv import forest_cv

    X, y = _problem(90, 5)
    return [forest_cv(X.round(1), y, np.tri(5, dtype=bool), folds=np.arange(90) % 3, trees=40, device=device)]


def _probit(device: Device) -> list[Floats]:
    from genesift.kernels.probit.probit_loocv import probit_loocv
    from genesift.kernels.probit.sample import sample_posterior

    X, y = _problem(12, 40)
    draws = sample_posterior(X[:, :2], y, chain_error=0.5, device=device).draws
    return [probit_loocv(X, y, [1, 5, 30], device=device), draws.mean(axis=0)]


class _Check(NamedTuple):
    results: Callable[[Device], list[Floats]]
    tolerance: float


ARRAYS, PC1, FORESTS, PROBIT = "arrays", "pc1", "forests", "probit"
CHECKS = {
    ARRAYS: _Check(_arrays, 1e-8),
    PC1: _Check(_pc1, 1e-8),
    FORESTS: _Check(_forests, 0.0),
    PROBIT: _Check(_probit, 1e-4),
}


def check_against_cpu(device: Device, cpu: Device, family: str) -> None:
    results, tolerance = CHECKS[family]
    for found, expected in zip(results(device), results(cpu), strict=True):
        if not np.allclose(found, expected, rtol=tolerance, atol=tolerance):
            raise DeviceError(f"{device.description} gave other results than the CPU on a small test of {family}")
