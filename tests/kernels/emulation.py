"""Devices that check or record what a kernel's host code does. tests/ptxsim runs the kernels themselves."""

import numpy as np
import pytest

from genesift.kernels.devices.cpu import CpuDevice


class StrictDevice(CpuDevice):
    """Keeps arrays on array-api-strict's second device, which refuses host arrays and non-standard calls."""

    def __init__(self):
        super().__init__()
        self.xp = pytest.importorskip("array_api_strict")
        self.place = self.xp.Device("device1")

    def put(self, array):
        return self.xp.asarray(np.ascontiguousarray(array), device=self.place)

    def get(self, array):
        assert array.device == self.place
        return np.asarray(array.to_device(self.xp.Device("CPU_DEVICE")))

    def zeros(self, shape, dtype):
        return self.put(np.zeros(shape, dtype))

    def run(self, body, job, workers, progress=None):
        arrays = {name: value for name, value in job._asdict().items() if hasattr(value, "ndim")}
        host = {name: np.array(self.get(value), order="C") for name, value in arrays.items()}
        CpuDevice().run(body, job._replace(**host), workers, progress)
        for name, value in arrays.items():
            value[...] = self.put(host[name])


class RecordingDevice(CpuDevice):
    """Keeps the last job of each body, and runs none."""

    def __init__(self):
        super().__init__()
        self.jobs = {}

    def run(self, body, job, workers, progress=None):
        self.jobs[body] = job
