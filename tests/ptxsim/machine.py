"""What Python shares with the simulator's C: its enumerations and structures, and the compiler that builds it."""

import ctypes
import hashlib
import shutil
import subprocess
import tempfile
from enum import IntEnum
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_FLAGS = ("-O3", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-shared", "-fPIC")

ARRAY_SHIFT, VARIABLE_SHIFT, WINDOW = 40, 24, 4096
"""Array k lies at (k + 1) << ARRAY_SHIFT. The kernel's variable k, if it is shared or local, has the 32-bit address
(k + 1) << VARIABLE_SHIFT, and a generic one in the place of array WINDOW − 1."""
INPUTS, OUTPUTS = 5, 4
SPARE = 1
"""The register for outputs that an instruction lacks. Register 0 stands for such inputs."""

Kind = IntEnum("Kind", "PLAIN SELECT LOAD STORE ATOMIC SHUFFLE BARRIER BRANCH EXIT LATCH", start=0)
"""A latch is a jump that ptx.py adds, at no cost. From ``BRANCH`` on, a kind ends its basic block."""
Space = IntEnum("Space", "GLOBAL SHARED LOCAL", start=0)
Tally = IntEnum("Tally", "EXECUTED ACTIVE_LANES CYCLES", start=0)
Traffic = IntEnum(
    "Traffic",
    "LOADS STORES LOAD_SECTORS STORE_SECTORS TOUCHED_SECTORS SHARED_ACCESSES SHARED_WAVEFRONTS "
    "FROM_L2 FROM_DRAM TO_DRAM",
    start=0,
)
Fault = IntEnum(
    "Fault",
    "OUT_OF_BOUNDS MISALIGNED_ACCESS SCRATCH_OF_ANOTHER_WORKER UNDEFINED_VALUE DIVERGENT_BARRIER "
    "READ_AFTER_WRITE WRITE_AFTER_READ WRITE_AFTER_WRITE RACE_BETWEEN_BLOCKS",
    start=0,
)


def words(member):
    """An enumeration's member, as it is printed."""
    return " ".join(word if word in ("L2", "DRAM") else word.lower() for word in member.name.split("_"))


def _fields(kind, names):
    return [(name, kind) for name in names.split()]


class Op(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        *_fields(ctypes.c_int64, "kind guard negated"),
        ("outputs", ctypes.c_int64 * OUTPUTS),
        ("inputs", ctypes.c_int64 * INPUTS),
        *_fields(ctypes.c_int64, "offset slots latency space bytes elements is_signed"),
    )


class Array(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_void_p, "data defined shadow seen traffic"),
        *_fields(ctypes.c_uint64, "space bytes item_shift worker_bytes"),
    )


class Cache(ctypes.Structure):
    _fields_ = (("ways", ctypes.c_void_p), *_fields(ctypes.c_uint64, "sets latency"))


class Warp(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_void_p, "ops registers undefined undefined_at_start ready arrays"),
        *_fields(ctypes.c_void_p, "tallies faults fault_arrays block_cycles"),
        *_fields(Cache, "l1 l2"),
        *_fields(ctypes.c_uint64, "dram_latency register_count block_register array_count first_variable"),
        *_fields(ctypes.c_uint64, "block launch_epoch block_epoch epoch clock accesses pc latency stopped"),
    )


def _header():
    numbers = {"ARRAY_SHIFT": ARRAY_SHIFT, "VARIABLE_SHIFT": VARIABLE_SHIFT, "WINDOW": WINDOW, "SPARE": SPARE}
    numbers |= {"INPUTS": INPUTS, "OUTPUTS": OUTPUTS, "SPACES": len(Space), "TALLIES": len(Tally), "FAULTS": len(Fault)}
    numbers |= {member.name: int(member) for kind in (Kind, Space, Tally, Traffic, Fault) for member in kind}
    return f'enum {{ {", ".join(f"{name} = {n}" for name, n in numbers.items())} }};\n#include "machine.h"\n'


@cache
def compiled(source):
    """A library from C that may use machine.h. It is kept beside Python's own compiled files."""
    source = (_header() + source).encode()
    digest = hashlib.sha256(b"".join([source, *map(Path.read_bytes, sorted(_HERE.glob("*.[ch]")))]))
    library = _HERE / "__pycache__" / f"{digest.hexdigest()[:16]}.so"
    if not library.exists():
        if not shutil.which("cc"):
            raise FileNotFoundError("the simulator needs a C compiler, as cc")
        library.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            command = ["cc", *_FLAGS, "-I", _HERE, "-x", "c", "-", "-o", Path(folder, library.name), "-lm"]
            subprocess.run(command, input=source, check=True)
            Path(folder, library.name).replace(library)
    return ctypes.CDLL(str(library))


def run_grid(warp, blocks):
    compiled('#include "run.c"\n').run_grid(ctypes.byref(warp), ctypes.c_uint64(blocks))
