"""PC1 of many panels of one size, fitted on training samples and applied to new ones."""

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.gene_tests import array_work

SQUARINGS, PRODUCTS = 9, 8
"""A power of 2⁹ × 8 parts λ₂ from λ₁ to 10⁻⁹ unless they are within 0.5%, where PC1 is a matter of chance anyway."""
RANK_ONE = 0.68
"""Where tr(P²)/tr(P)² exceeds this, the other eigenvalues of P² are under 1/16 of its first."""
_PASSES = 10
_BLOCK_BYTES = {"cpu": 4 << 20}
"""On a CPU, a block that stays in the cache is the fastest."""


def pc1_scores(X: Floats, y: Bools | Floats, new: Floats, panels: Ints, device: Device) -> Floats:
    """Panels × new samples: (x − μ)·L for each row of columns, with L pointing toward the cases or a higher y."""
    device = device.for_batch(array_work(panels.size * len(X), _PASSES, shared=True))
    xp, centre = device.xp, X.mean(axis=0)
    profiles, new_profiles = device.put((X - centre).T), device.put((new - centre).T)
    covariances = device.put((y - y.mean()) @ (X - centre))
    size = panels.shape[1]
    each = 8 * size * (len(X) + len(new) + 3 * min(size, len(X)))
    step = max(1, _BLOCK_BYTES.get(device.kind, device.memory_budget()) // each)

    def block(first: int) -> Floats:
        columns = device.put(panels[first : first + step].ravel())
        own = xp.reshape(xp.take(profiles, columns, axis=0), (-1, size, len(X)))
        toward_cases = xp.reshape(xp.take(covariances, columns), (-1, size, 1))
        loadings = _toward_first_component(own, toward_cases, device)
        held = xp.reshape(xp.take(new_profiles, columns, axis=0), (-1, size, len(new)))
        return device.get((xp.matrix_transpose(loadings) @ held)[:, 0, :])

    return np.concatenate(device.each(block, range(0, len(panels), step)))


def _toward_first_component(profiles: DeviceArray, start: DeviceArray, device: Device) -> DeviceArray:
    """A high power of the scatter matrix turns ``start`` onto PC1, and keeps the side that it was on."""
    transposed = device.xp.matrix_transpose(profiles)
    by_sample = profiles.shape[1] > profiles.shape[2]
    power = transposed @ profiles if by_sample else profiles @ transposed
    power = power / _trace(power, device)
    for _ in range(SQUARINGS):
        power = power @ power
        purity = _trace(power, device)
        power /= purity
        if float(device.get(device.xp.min(purity))) > RANK_ONE:
            break
    vector = transposed @ start if by_sample else start
    for _ in range(PRODUCTS):
        vector = power @ vector
    return _unit(profiles @ vector if by_sample else vector, device)


def _trace(matrices: DeviceArray, device: Device) -> DeviceArray:
    """Shaped to divide its matrix by, and 1 for a matrix of zeros."""
    count, side, _ = matrices.shape
    traces = device.xp.sum(device.xp.reshape(matrices, (count, -1))[:, :: side + 1], axis=1)[:, None, None]
    return device.xp.where(traces > 0, traces, 1.0)


def _unit(vectors: DeviceArray, device: Device) -> DeviceArray:
    norms = device.xp.sqrt(device.xp.sum(vectors * vectors, axis=(1, 2), keepdims=True))
    return vectors / device.xp.where(norms > 0, norms, 1.0)
