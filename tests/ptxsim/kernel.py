"""Launches a PTX kernel of one-warp blocks on NumPy arrays, and keeps its faults and counts."""

import ctypes
import re
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from tests.ptxsim import machine
from tests.ptxsim.machine import ARRAY_SHIFT, INPUTS, OUTPUTS, VARIABLE_SHIFT, Fault, Kind, Space, Tally, Traffic, words
from tests.ptxsim.opcodes import handlers, meaning
from tests.ptxsim.ptx import read_kernel

WARP = 32
_SET_BYTES = 1024


class Caches(NamedTuple):
    """One warp's share of each cache in bytes, and the latencies of L1, L2 and DRAM in cycles."""

    l1: int
    l2: int
    latencies: tuple[int, int, int] = (33, 270, 600)


class Finding(NamedTuple):
    fault: Fault
    array: str
    line: int

    def __str__(self):
        return f"{words(self.fault)}{f' in {self.array}' * bool(self.array)} on line {self.line} of the PTX"


def address_of(number):
    """Where the kernel finds the array that has this place in a run's list."""
    return (number + 1) << ARRAY_SHIFT


class Memory:
    """An array of the device. ``worker_bytes`` is each block's own share of a scratch array, or 0."""

    def __init__(self, name, values, worker_bytes=0, space=Space.GLOBAL):
        self.name, self.values, self.traffic = name, values, np.zeros(len(Traffic), np.uint64)
        self._shadow, self._seen = np.zeros((values.size, 4), np.uint32), np.zeros(values.nbytes // 32 + 16, np.uint8)
        self._defined = None if space == Space.GLOBAL else np.zeros_like(values)
        parts = values, self._defined, self._shadow, self._seen, self.traffic
        self.layout = machine.Array(
            *(None if part is None else part.ctypes.data for part in parts),
            space,
            values.nbytes // (WARP if space == Space.LOCAL else 1),
            values.itemsize.bit_length() - 1,
            worker_bytes,
        )


def _constant(text):
    return int(text[2:], 16) if text[:2] in ("0d", "0f") else int(text.removesuffix("U"), 0) % 2**64


@cache
def _assembled(text):
    """The program, its table for the machine, its registers' numbers, and the constants, which are registers there."""
    program = read_kernel(text)
    code, registers = handlers({step.opcode for step in program.instructions}), {"": 0, "_": machine.SPARE}

    def numbers(names, count, lacking):
        return tuple(registers.setdefault(name, len(registers)) for name in (names + [lacking] * count)[:count])

    table = (machine.Op * len(program.instructions))()
    for k, step in enumerate(program.instructions):
        sense, outputs = meaning(step.opcode), [name.replace("_", "%sink") for name in step.outputs]
        table[k] = machine.Op(
            code.get(step.opcode),
            sense.kind,
            *numbers([step.guard.lstrip("!")], 1, ""),
            step.guard.startswith("!"),
            numbers(outputs, OUTPUTS, "_"),
            numbers(step.inputs, INPUTS, ""),
            program.starts[step.target] if step.target else step.offset,
            sense.slots,
            sense.latency,
            *sense.access,
        )
    registers.setdefault("%ctaid.x", len(registers))
    return program, table, registers, {name: _constant(name) for name in registers if re.match(r"-?\d", name)}


class Kernel:
    """One kernel on one list of arrays, through any number of launches. Traffic and cycles need ``caches``."""

    def __init__(self, ptx, arrays, caches=None, dynamic_shared_bytes=0):
        self.ptx, self.arrays, self._caches = ptx, list(arrays), caches
        self._program, self._table, self._numbers, constants = _assembled(ptx)
        self._preset = constants | {"": 0, "%tid.x": np.arange(WARP), "%laneid": np.arange(WARP), "%ctaid.x": 0}
        for k, (name, space, size, start) in enumerate(self._program.variables):
            size = (dynamic_shared_bytes if size is None else size) * (WARP if space == Space.LOCAL else 1)
            self._preset[name] = address_of(len(self.arrays)) if space == Space.GLOBAL else (k + 1) << VARIABLE_SHIFT
            self.arrays.append(Memory(name, np.frombuffer(bytearray(start.ljust(size, b"\0")), np.uint8), 0, space))
        self._tallies, self._epoch = np.zeros((len(self._table), len(Tally)), np.uint64), 0
        self.block_cycles = []
        """For each launch and block."""

    def _registers(self, arguments):
        """The registers at the start of a block, and the lanes in which each is undefined."""
        parameters = self._program.parameters
        if list(map(len, arguments)) != list(parameters.values()):
            raise ValueError("the arguments are not packed as the kernel declares them")
        given = {name: int.from_bytes(value, "little") for name, value in zip(parameters, arguments, strict=True)}
        registers = np.zeros((len(self._numbers), WARP), np.uint64)
        undefined = np.full(len(registers), 0xFFFFFFFF, np.uint32)
        for name, value in (self._preset | given).items():
            if name in self._numbers:
                registers[self._numbers[name]], undefined[self._numbers[name]] = value, 0
        return registers, undefined

    def launch(self, blocks, arguments):
        """The faults that the launch met. ``arguments`` are the bytes of each parameter."""
        registers, undefined = self._registers(arguments)
        faults, fault_arrays = np.zeros((2, len(self._table), len(Fault)), np.uint64)
        parts = {
            "registers": registers,
            "undefined": undefined.copy(),
            "undefined_at_start": undefined,
            "ready": np.zeros(len(registers), np.uint64),
            "tallies": self._tallies,
            "faults": faults,
            "fault_arrays": fault_arrays,
            "block_cycles": np.zeros(blocks, np.uint64),
        }
        arrays = (machine.Array * len(self.arrays))(*(array.layout for array in self.arrays))
        *sizes, latencies = self._caches or Caches(0, 0)
        l1, l2 = (np.zeros((size // _SET_BYTES, 8, 4), np.uint64) for size in sizes)
        warp = machine.Warp(
            **{name: part.ctypes.data for name, part in parts.items()},
            ops=ctypes.addressof(self._table),
            arrays=ctypes.addressof(arrays),
            l1=machine.Cache(l1.ctypes.data, len(l1), latencies[0]),
            l2=machine.Cache(l2.ctypes.data, len(l2), latencies[1]),
            dram_latency=latencies[2],
            register_count=len(registers),
            block_register=self._numbers["%ctaid.x"],
            array_count=len(arrays),
            first_variable=len(arrays) - len(self._program.variables),
            epoch=self._epoch,
        )
        machine.run_grid(warp, blocks)
        self._epoch = warp.epoch
        self.block_cycles.append(parts["block_cycles"].tolist())
        names, steps = ["", *(array.name for array in self.arrays)], self._program.instructions
        return [Finding(Fault(k), names[fault_arrays[pc, k]], steps[pc].line) for pc, k in np.argwhere(faults).tolist()]

    @property
    def executed(self):
        """The warp instructions so far."""
        return int(self._tallies[:, Tally.EXECUTED].sum())

    def traffic(self):
        """For each array, by its name."""
        names = list(map(words, Traffic))
        return {array.name: +Counter(dict(zip(names, array.traffic.tolist(), strict=True))) for array in self.arrays}

    def counts(self):
        """The instructions and the traffic of whole warps, and their cycles."""
        executed = Counter()
        for step, count in zip(self._program.instructions, self._tallies[:, Tally.EXECUTED].tolist(), strict=True):
            executed[step.opcode] += count
        float64 = {name: n for name, n in executed.items() if "f64" in name and name[:2] not in "ld st mo se"}
        counts = {
            "PTX instructions": self.executed,
            "active lanes": int(self._tallies[:, Tally.ACTIVE_LANES].sum()),
            "float64 instructions": sum(float64.values()),
            "shuffles": sum(n for name, n in executed.items() if meaning(name).kind == Kind.SHUFFLE),
            "machine instructions": sum(n * meaning(name).slots for name, n in executed.items()),
            # About half of the instructions of a division or a root are float64 ones.
            "float64 machine instructions": sum(n * -(-meaning(name).slots // 2) for name, n in float64.items()),
            "cycles": sum(map(sum, self.block_cycles)),
        }
        return sum(self.traffic().values(), Counter(counts))

    def cycles_by_line(self):
        """Each basic block's cycles, under its first line."""
        found, first = Counter(), 0
        for step, cycles in zip(self._program.instructions, self._tallies[:, Tally.CYCLES].tolist(), strict=True):
            first = first or step.line
            if meaning(step.opcode).kind >= Kind.BRANCH:
                found[first], first = found[first] + cycles, 0
        return +found
