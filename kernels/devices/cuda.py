"""A CUDA card. CuPy owns its memory and runs the array code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from genesift.kernels.arrays import DeviceArray
from genesift.kernels.devices import cuda_compiler
from genesift.kernels.devices.base import FINISHED, Body, Device, DeviceError, Progress, one_line

WORKERS_PER_MULTIPROCESSOR = 16
BATCH_SHARE, SCRATCH_SHARE = 0.25, 0.5
"""The shares of the free memory that a batch's data, and then its workers' scratch, may take."""
MAX_BATCH_BYTES = 4 << 30
"""A batch passes through host memory too, and one of this size fills any card."""
_MAKE_ROOM = "Free GPU memory, or use --device cpu."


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

    @contextmanager
    def _on_the_card(self) -> Iterator[None]:
        """Work on a card is queued, so its faults surface at a later copy or wait."""
        if cupy.cuda.runtime.getDevice() != self._card.id:
            raise DeviceError(
                f"This process started on {self.description}, and CuPy's current GPU is now a different one. Choose "
                "one GPU with CUDA_VISIBLE_DEVICES."
            )
        try:
            yield
        except MemoryError as error:
            raise DeviceError(f"{self.description} ran out of memory ({one_line(error)}). {_MAKE_ROOM}") from error
        except Exception as error:  # The driver, CuPy and the compiler share no narrower base class.
            raise DeviceError(
                f"{self.description} failed ({one_line(error)}). Start again, or use --device cpu."
            ) from error

    def put(self, array: NDArray[Any]) -> DeviceArray:
        with self._on_the_card():
            return cupy.asarray(np.ascontiguousarray(array))

    def get(self, array: DeviceArray) -> NDArray[Any]:
        with self._on_the_card():
            host: NDArray[Any] = cupy.asnumpy(array)
        return host

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        with self._on_the_card():
            return cupy.zeros(shape, dtype)

    def product(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        with self._on_the_card():
            return a @ b

    def _free_bytes(self) -> int:
        """What the driver has free, and what CuPy's pool holds unused, within ``CUPY_GPU_MEMORY_LIMIT``."""
        with self._on_the_card():
            pool = cupy.get_default_memory_pool()
            if cupy.cuda.get_allocator() != pool.malloc:
                # Importing cuML or cuDF gives CuPy RMM's allocator, which cannot use what the pool holds.
                pool.free_all_blocks()
                reusable = 0
            else:
                reusable = pool.free_bytes()
            free, limit = self._card.mem_info[0] + reusable, pool.get_limit()
            return int(max(0, min(free, limit - pool.used_bytes())) if limit else free)

    def memory_budget(self) -> int:
        return min(int(BATCH_SHARE * self._free_bytes()), MAX_BATCH_BYTES)

    def workers(self, tasks: int, scratch_bytes: int) -> int:
        free = self._free_bytes()
        if scratch_bytes > free:
            raise DeviceError(
                f"{self.description} has {free >> 20:,} MiB free, and one task needs "
                f"{scratch_bytes >> 20:,} MiB. {_MAKE_ROOM}"
            )
        fitting = int(SCRATCH_SHARE * free) // scratch_bytes
        return max(1, min(tasks, fitting, WORKERS_PER_MULTIPROCESSOR * self._multiprocessors))

    def run(self, body: Body, job: Any, workers: int, progress: Progress | None = None) -> None:
        busy = self.zeros((1,), np.int64)
        with self._on_the_card():
            launch = cuda_compiler.launcher(body, job, workers, busy)
        reported = 0
        while True:
            with self._on_the_card():
                busy[...] = 0
                # The kernel runs on the default stream, and CuPy may have filled its arrays on another.
                self._card.synchronize()
                launch()
            if progress:
                finished = int(self.get(job.tickets)[FINISHED])
                progress(finished - reported)
                reported = finished
            if not self.get(busy)[0]:
                return


def _describe(index: int) -> str:
    card = cupy.cuda.runtime.getDeviceProperties(index)
    memory = card["totalGlobalMem"] / 2**30
    return f"CUDA GPU {index} ({card['name'].decode()}, sm_{card['major']}{card['minor']}, {memory:.0f} GiB)"


def describe_cards() -> list[str]:
    return [_describe(index) for index in range(cupy.cuda.runtime.getDeviceCount())]
