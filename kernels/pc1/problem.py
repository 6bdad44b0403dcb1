"""Turns samples and labels into what the PC1 kernels read, on the device. See ``scatter.py`` for the terms."""

from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats
from genesift.kernels.devices.base import Device


class Centred(NamedTuple):
    profiles: DeviceArray
    """Genes × samples, centred, with constant genes exactly zero."""
    labels: DeviceArray
    """The centred labels at unit length."""


def centre(X: Floats, y: Bools, device: Device) -> Centred:
    xp = device.xp
    profiles = device.put(X).T
    # Differences from the first sample make a constant gene exactly zero, which its mean would not.
    profiles = profiles - profiles[:, :1]
    profiles -= xp.mean(profiles, axis=1, keepdims=True)
    # r² does not depend on the unit, and the bounds take fourth powers of it.
    profiles /= max(float(xp.max(profiles)), -float(xp.min(profiles))) or 1.0
    labels = y - y.mean()
    return Centred(profiles, device.put(labels / np.linalg.norm(labels)))


def scatter_and_target(centred: Centred, by_sample: bool, device: Device) -> tuple[DeviceArray, DeviceArray]:
    """A and b for all the genes."""
    profiles, labels = centred
    if by_sample:
        return device.product(profiles.T, profiles), labels
    return device.product(profiles, profiles.T), device.product(profiles, labels)


def t_statistic(squared_correlations: Floats, samples: int) -> Floats:
    """The pooled-variance |t| of a score, from its r² with the labels."""
    with np.errstate(divide="ignore"):
        t: Floats = np.sqrt((samples - 2) * squared_correlations / (1.0 - squared_correlations))
    return t
