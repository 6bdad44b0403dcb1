"""A CUDA card. CuPy owns its memory and runs the array code."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from genesift.kernels.arrays import DeviceArray
from genesift.kernels.devices import cuda_compiler
from genesift.kernels.devices.base import FINISHED, Body, Device, DeviceError, Progress

WORKERS_PER_MULTIPROCESSOR = 16
BATCH_SHARE, SCRATCH_SHARE = 0.25, 0.5
"""The shares of the free memory that a batch's data, and then its workers' scratch, may take."""
MAX_BATCH_BYTES = 4 << 30
"""A batch passes through host memory too, and one of this size fills any card."""


class CudaDevice(Device):
    """CuPy's current card, which is the first in ``CUDA_VISIBLE_DEVICES`` unless the caller chose another."""

    kind = "cuda"
    xp = cupy
    launch_work = 30_000_000

    def __init__(self) -> None:
        self._card = cupy.cuda.Device()
        cuda_compiler.use_card(self._card.id)
        self._multiprocessors: int = self._card.attributes["MultiProcessorCount"]
        self.description = _describe(self._card.id)

    def put(self, array: NDArray[Any]) -> DeviceArray:
        return cupy.asarray(np.ascontiguousarray(array))

    def get(self, array: DeviceArray) -> NDArray[Any]:
        host: NDArray[Any] = cupy.asnumpy(array)
        return host

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        return cupy.zeros(shape, dtype)

    def _free_bytes(self) -> int:
        """What the driver has free, and what CuPy's pool holds unused."""
        return int(self._card.mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    def memory_budget(self) -> int:
        return min(int(BATCH_SHARE * self._free_bytes()), MAX_BATCH_BYTES)

    def workers(self, tasks: int, scratch_bytes: int) -> int:
        free = self._free_bytes()
        if scratch_bytes > free:
            raise DeviceError(
                f"{self.description} has {free >> 20:,} MiB free, and one task needs "
                f"{scratch_bytes >> 20:,} MiB. Free the card's memory, or use --device cpu."
            )
        fitting = int(SCRATCH_SHARE * free) // scratch_bytes
        return max(1, min(tasks, fitting, WORKERS_PER_MULTIPROCESSOR * self._multiprocessors))

    def run(self, body: Body, job: Any, workers: int, progress: Progress | None = None) -> None:
        busy = self.zeros((1,), np.int64)
        launch = cuda_compiler.launcher(body, job, workers, busy)
        reported = 0
        while True:
            # The kernel runs on the default stream, and CuPy may have filled its arrays on another.
            self._card.synchronize()
            launch()
            if progress:
                finished = int(self.get(job.tickets)[FINISHED])
                progress(finished - reported)
                reported = finished
            if not self.get(busy)[0]:
                return
            busy[...] = 0


def _describe(index: int) -> str:
    card = cupy.cuda.runtime.getDeviceProperties(index)
    memory = card["totalGlobalMem"] / 2**30
    return f"CUDA card {index} ({card['name'].decode()}, sm_{card['major']}{card['minor']}, {memory:.0f} GiB)"


def describe_cards() -> list[str]:
    return [_describe(index) for index in range(cupy.cuda.runtime.getDeviceCount())]
