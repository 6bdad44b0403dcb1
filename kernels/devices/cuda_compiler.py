"""The one file that knows the CUDA compiler: a group of lanes is a warp, and a warp is a block."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from llvmlite import ir

from genesift.kernels import lanes
from genesift.kernels.arrays import Ints
from genesift.kernels.devices.base import Body, with_plain_scalars
from genesift.kernels.devices.disk_cache import cached_on_disk
from genesift.kernels.devices.row_emitter import Share
from genesift.kernels.devices.row_primitives import row_primitives
from genesift.kernels.devices.target import Target, as_routine
from genesift.kernels.rows import RUN

# numba-cuda 0.30 names this alias when it loads its array functions, and NumPy 2.5 has dropped it.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda, from_dtype, typeof, types  # noqa: E402
from numba.cuda.dispatcher import CUDACache  # noqa: E402
from numba.cuda.extending import intrinsic  # noqa: E402

WARP = 32
ALL_LANES = 0xFFFFFFFF
MIN_BLOCKS = 128
"""numba-cuda warns about a smaller grid. Blocks without a worker return at once."""


def _volatile_copy(_typing: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.asm(kind, "mov.b64 $0, $1;", "=l,l", args, side_effect=True)

    return types.int64(types.int64), emit


_pinned = intrinsic(_volatile_copy)


def _lane() -> Any:
    return _pinned(np.int64(cuda.threadIdx.x))


def _emit_lane(builder: Any) -> Any:
    number = builder.asm(ir.FunctionType(ir.IntType(32), []), "mov.u32 $0, %tid.x;", "=r", [], side_effect=True)
    return builder.zext(number, ir.IntType(64))


def _strided(n: int) -> range:
    # Unsigned indices spare every access the test for a negative one.
    return range(np.uint64(_pinned(np.int64(cuda.threadIdx.x))), np.uint64(n), np.uint64(WARP))


def _runs_ahead() -> bool:
    return False


def _sync() -> None:
    cuda.syncwarp(ALL_LANES)


def _lane_sum(value: float) -> Any:
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_down_sync(ALL_LANES, value, distance)
    # A shuffle orders no memory, and only a broadcast gives every lane the same last bit.
    cuda.syncwarp(ALL_LANES)
    return cuda.shfl_sync(ALL_LANES, value, 0)


def _lane_sums(a: float, b: float, c: float, d: float) -> Any:
    # Lanes trade the values that they do not keep, until each quarter of the warp sums one of the four.
    upper, odd = (cuda.threadIdx.x & 16) > 0, (cuda.threadIdx.x & 8) > 0
    first = cuda.selp(upper, c, a) + cuda.shfl_xor_sync(ALL_LANES, cuda.selp(upper, a, c), 16)
    second = cuda.selp(upper, d, b) + cuda.shfl_xor_sync(ALL_LANES, cuda.selp(upper, b, d), 16)
    value = cuda.selp(odd, second, first) + cuda.shfl_xor_sync(ALL_LANES, cuda.selp(odd, first, second), 8)
    for distance in (4, 2, 1):
        value += cuda.shfl_down_sync(ALL_LANES, value, distance)
    cuda.syncwarp(ALL_LANES)
    a, b = cuda.shfl_sync(ALL_LANES, value, 0), cuda.shfl_sync(ALL_LANES, value, 8)
    return a, b, cuda.shfl_sync(ALL_LANES, value, 16), cuda.shfl_sync(ALL_LANES, value, 24)


def _take_ticket(counters: Ints, index: int) -> Any:
    ticket = np.int64(0)
    if cuda.threadIdx.x == 0:
        ticket = cuda.atomic.add(counters, index, 1)
    cuda.syncwarp(ALL_LANES)
    return cuda.shfl_sync(ALL_LANES, ticket, 0)


def _add_shared(counters: Ints, index: int, amount: int) -> None:
    cuda.atomic.add(counters, index, amount)


def _count_off(counters: Ints, index: int) -> Any:
    return cuda.atomic.add(counters, index, 1)


def _popcount(word: np.uint64) -> Any:
    return np.int64(cuda.popc(word))


def _forbid_unrolling(function: ir.Function) -> None:
    """Mark every branch, since LLVM reads the mark where a branch closes a loop and ignores it elsewhere."""
    module = function.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, hint)
    for block in function.blocks:
        if block.terminator.opname == "br":
            block.terminator.set_metadata("llvm.loop", loop)


def _compile(function: Callable[..., Any], inline: bool) -> Any:
    """NVVM inlines every routine. If it unrolled their loops too, the kernels would run out of registers."""
    dispatcher = cuda.jit(device=True, forceinline=inline)(function)
    compile_device = dispatcher.compile_device

    @cache
    def compile_rolled(args: Any) -> Any:
        result = compile_device(args)
        _forbid_unrolling(result.library.get_function(result.fndesc.llvm_func_name))
        return result

    dispatcher.compile_device = compile_rolled
    return as_routine(dispatcher)


_primitive = cuda.jit(device=True, forceinline=True)


_TARGET = Target(
    _compile,
    {
        lanes.lane: _primitive(_lane),
        lanes.strided: _primitive(_strided),
        lanes.runs_ahead: _primitive(_runs_ahead),
        lanes.lane_sums: _primitive(_lane_sums),
        lanes.sync: _primitive(_sync),
        lanes.lane_sum: _primitive(_lane_sum),
        lanes.take_ticket: _primitive(_take_ticket),
        lanes.add_shared: _primitive(_add_shared),
        lanes.count_off: _primitive(_count_off),
        lanes.pinned: _pinned,
        lanes.popcount: _primitive(_popcount),
        **row_primitives(intrinsic, Share(1, RUN, _emit_lane)),
    },
)

_body: Body
"""Stands for the kernel's body in ``_kernel``."""


def _kernel(job: Any, workers: int, busy: Ints) -> None:
    worker = np.int64(cuda.blockIdx.x)
    if worker < workers and _body(worker, job):  # type: ignore[arg-type]  # noqa: F821
        busy[0] = 1


def _is_array(value: Any) -> bool:
    return hasattr(value, "ndim") and not isinstance(value, np.generic)


def _signature(job: Any) -> tuple[Any, ...]:
    fields = [types.Array(from_dtype(v.dtype), v.ndim, "C") if _is_array(v) else typeof(v) for v in job]
    return types.NamedTuple(fields, type(job)), types.int64, types.Array(types.int64, 1, "C")


@cache
def _compiled(body: Body, signature: tuple[Any, ...]) -> Any:
    # numba-cuda optimises it at link time, after which ptxas needs fewer registers.
    kernel = cuda.jit(launch_bounds=WARP)(_TARGET.entry(_kernel, _body=body))
    cached_on_disk(kernel, CUDACache, version("numba-cuda")).compile(signature)
    # As with cuda.jit(signature), a launch takes this one version and does not look at its arguments' types.
    kernel._specialized = True
    return kernel


def use_card(index: int) -> None:
    cuda.select_device(index)


def launcher(body: Body, job: Any, workers: int, busy: Any) -> Callable[[], None]:
    """A call that launches the body once for each worker and waits. ``busy[0]`` is set if any has more to do."""
    job = with_plain_scalars(job)
    if scattered := [name for name, v in job._asdict().items() if _is_array(v) and not v.flags.c_contiguous]:
        raise ValueError(f"kernels take C-contiguous arrays, and {', '.join(scattered)} is not")
    kernel = _compiled(body, _signature(job))[max(workers, MIN_BLOCKS), WARP]
    views = job._make(cuda.as_cuda_array(v, sync=False) if _is_array(v) else v for v in job)
    flag = cuda.as_cuda_array(busy, sync=False)

    def launch() -> None:
        kernel(views, workers, flag)
        cuda.synchronize()

    return launch
