"""Stands in for CuPy, with NumPy, and for the CUDA driver. All of genesift and of numba-cuda above them is real."""

import ctypes
import sys
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np

from tests.ptxsim.cubin import linked_ptx

CAPABILITY, MEMORY_BYTES = (9, 0), 1 << 30


def card(multiprocessors=1, free_bytes=MEMORY_BYTES):
    """As ``cupy.cuda.Device()``."""
    attributes = {"MultiProcessorCount": multiprocessors}
    return SimpleNamespace(id=0, attributes=attributes, mem_info=(free_bytes, free_bytes), synchronize=lambda: None)


def _cupy():
    properties = {"name": b"simulated", "major": CAPABILITY[0], "minor": CAPABILITY[1], "totalGlobalMem": MEMORY_BYTES}
    runtime = SimpleNamespace(getDeviceProperties=lambda _: properties, getDeviceCount=lambda: 1, getDevice=lambda: 0)
    pool = SimpleNamespace(free_bytes=lambda: 0, used_bytes=lambda: 0, get_limit=lambda: 0, malloc=object())
    pool.free_all_blocks = lambda: None
    cuda = SimpleNamespace(Device=card, runtime=runtime, get_allocator=lambda: pool.malloc)
    own = {"asarray": np.array, "asnumpy": np.array, "cuda": cuda, "get_default_memory_pool": lambda: pool}
    return SimpleNamespace(**vars(np) | own)


def cuda_module():
    """A copy of ``devices/cuda.py`` on the stand-in for CuPy. Nothing else in the process sees either."""
    import_module("genesift.kernels.devices.cuda_compiler")
    module = module_from_spec(find_spec("genesift.kernels.devices.cuda"))
    with patch.dict(sys.modules, cupy=_cupy()):
        module.__spec__.loader.exec_module(module)
    return module


def _packed(value):
    """As cuda.core passes an argument."""
    return bytes({bool: ctypes.c_bool, int: ctypes.c_int64}.get(type(value), lambda same: same)(value))


@contextmanager
def driver(place=None, launch=None):
    """``place(array)`` gives a host array's address on the card. ``launch(code, config, arguments)`` runs a kernel.

    It gets numba-cuda's library of the kernel's code, cuda.core's launch configuration, and each argument's bytes.
    """
    from numba import cuda
    from numba.cuda import codegen, dispatcher
    from numba.cuda.cudadrv import devices
    from numba.cuda.cudadrv import driver as calls

    context = MagicMock(device=SimpleNamespace(id=0, compute_capability=CAPABILITY))
    as_cuda_array = cuda.as_cuda_array

    def on_the_card(array, sync):
        interface = array.__array_interface__ | {"data": (place(array), False), "version": 3, "stream": 1}
        return as_cuda_array(SimpleNamespace(__cuda_array_interface__=interface), sync=sync)

    def load(code):
        code.get_cubin()
        linked_ptx(code)
        return SimpleNamespace(kernel=code, module=MagicMock())

    def start(stream, config, code, *arguments):
        assert stream == 0, "only the default stream waits for CuPy's work"
        launch(code, config, list(map(_packed, arguments)))

    with (
        patch.multiple(devices._runtime, get_or_create_context=lambda _: context, ensure_context=MagicMock()),
        patch.object(calls, "_to_core_stream", lambda stream: stream),
        patch.object(cuda, "as_cuda_array", on_the_card),
        patch.object(codegen.CUDACodeLibrary, "get_cufunc", load),
        patch.object(dispatcher, "launch", start),
    ):
        yield
