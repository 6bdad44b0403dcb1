"""The CPU: one lane to a group, one thread to a worker."""

import math
import platform
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import ThreadpoolController

from genesift.kernels import lanes
from genesift.kernels.devices.base import FINISHED, Body, Check, Device, Progress, T, Work, with_plain_scalars
from genesift.kernels.devices.disk_cache import cached_on_disk
from genesift.kernels.devices.row_emitter import Share
from genesift.kernels.devices.row_primitives import row_primitives
from genesift.kernels.devices.target import RoutineCompiler, Target, as_routine
from genesift.kernels.rows import WIDTH

MEMORY_BUDGET = 256 << 20
LINE_BYTES = 64
POLL_SECONDS = 0.1
SERIAL_PRODUCT_WORK = 1_000_000_000

# Kernels allocate nothing, so they run without reference counts (_nrt), which threads would fight over.
# Reassociation lets sums vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def _emit_fetch_and_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Adds the third argument, or else one."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    amount = args[2] if len(args) > 2 else context.get_constant(numba.int64, 1)
    return builder.atomic_rmw("add", builder.gep(data, [args[1]]), amount, "monotonic")


def _take_ticket(_typing: Any, counters: Any, index: Any) -> Any:
    return numba.int64(counters, numba.int64), _emit_fetch_and_add


def _add_shared(_typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    return numba.int64(counters, numba.int64, numba.int64), _emit_fetch_and_add


def _count_bits(_typing: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


def _compile(function: Callable[..., Any], inline: bool) -> Any:
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return as_routine(numba.njit(forceinline=inline, pipeline_class=RoutineCompiler, **unwrapped)(function))


_TARGET = Target(
    _compile,
    {
        **{same: _compile(same, True) for same in (lanes.lane, lanes.sync, lanes.lane_sum, lanes.pinned)},
        **{same: _compile(same, True) for same in (lanes.lane_sums, lanes.runs_ahead)},
        # Only with the bare built-in does LLVM see that indices are not negative, and vectorise without gathers.
        lanes.strided: range,
        lanes.take_ticket: intrinsic(_take_ticket),
        lanes.add_shared: intrinsic(_add_shared),
        lanes.count_off: _compile(lanes.count_off, True),
        lanes.popcount: intrinsic(_count_bits),
        **row_primitives(intrinsic, Share(WIDTH, 1, lambda builder: ir.IntType(64)(0))),
    },
)


@cache
def _launcher(body: Body) -> Any:
    return cached_on_disk(numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(_TARGET.entry(body)))


_blas = cache(ThreadpoolController)


class CpuDevice(Device):
    """Runs on as many threads as numba allows: all usable cores, or ``NUMBA_NUM_THREADS``."""

    kind = "cpu"
    xp = np
    launch_work = 400_000_000

    def __init__(self, threads: int | None = None) -> None:
        self.threads: int = threads or numba.get_num_threads()
        processor = f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}"
        self.description = f"CPU ({processor}, {self.threads} thread{'s' * (self.threads > 1)})"

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        # numba would compile a kernel anew for a read-only array.
        return np.require(array, requirements=["C", "W", "A"])

    def get(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raw = np.zeros(size + LINE_BYTES, np.uint8)
        start = -raw.ctypes.data % LINE_BYTES
        return raw[start : start + size].view(dtype).reshape(shape)

    def product(self, a: NDArray[Any], b: NDArray[Any]) -> Any:
        # After a product, BLAS's threads spin for a tenth of a second on the cores that the kernel needs.
        small = a.size * (b.shape[-1] if b.ndim > 1 else 1) < SERIAL_PRODUCT_WORK
        with _blas().limit(limits=1 if small else None, user_api="blas"):
            return a @ b

    def each(self, function: Callable[[int], T], blocks: range) -> list[T]:
        # BLAS cannot share a small matrix among cores, so the blocks are shared instead.
        with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(function, blocks))

    def memory_budget(self) -> int:
        return MEMORY_BUDGET

    def workers(self, tasks: int, scratch_bytes: int) -> int:
        return max(1, min(self.threads, tasks))

    def run(self, body: Body, job: Any, workers: int, progress: Progress | None = None) -> None:
        launch, job = _launcher(body), with_plain_scalars(job)
        # Compiled here and not in a worker, so that Ctrl-C can interrupt it.
        launch.compile((numba.int64, numba.typeof(job)))
        stop = threading.Event()

        def work(worker: int) -> None:
            while launch(worker, job) and not stop.is_set():
                pass

        reported = 0
        with ThreadPoolExecutor(workers) as pool:
            try:
                running = {pool.submit(work, worker) for worker in range(workers)}
                while running:
                    done, running = wait(running, timeout=POLL_SECONDS)
                    for future in done:
                        future.result()
                    finished = int(job.tickets[FINISHED])
                    if progress:
                        progress(finished - reported)
                    reported = finished
            finally:
                stop.set()


class AutoDevice(CpuDevice):
    """The CPU, which hands a card the batches that are faster there."""

    def __init__(self, card_for: Callable[[Check, float], Device | None], threads: int | None = None) -> None:
        """``card_for(check, seconds)`` gives a card that passes the check, if saving these seconds is worth it."""
        super().__init__(threads)
        self._card_for, self._used = card_for, dict.fromkeys([self.description])

    @property
    def used(self) -> tuple[str, ...]:
        return tuple(self._used)

    def for_batch(self, work: Work) -> Device:
        saving = work.saving(self.threads)
        device = (self._card_for(work.check, saving) if saving > 0 else None) or self
        if device is not self:
            self._used[device.description] = None
            self.description = " and ".join(self.used)
        return device
