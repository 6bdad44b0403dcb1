"""The LLVM instructions for the primitives of ``rows.py`` that every target needs."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from genesift.kernels.devices.row_type import INDEX, RowType, as_row, compare, depth_of, row_of, shuffle
from genesift.kernels.rows import WIDTH

OFFSET = ir.IntType(64)
_STRIP_BITS = 256
"""An AVX2 register."""
_STACK_ALIGNMENT = 64


class Share(NamedTuple):
    """What a lane holds of a tile."""

    columns: int
    depth: int
    """The rows in a band."""
    first_column: Callable[[Any], Any]
    """Emits that column's number with this builder."""


def strip_of(tile: Any, held: int) -> RowType:
    return RowType(tile.dtype, min(held, _STRIP_BITS // tile.dtype.bitwidth))


class Emitter:
    """The instructions for each primitive, with its arguments as LLVM values."""

    def __init__(self, context: Any, builder: Any, signature: Any, share: Share) -> None:
        self.context, self.builder = context, builder
        self.held, self.depth, self.lane = share
        self.types, self.result = signature.args, signature.return_type

    def column_numbers(self) -> Any:
        first = self._as_result(self.lane(self.builder), types.int64)
        return self.builder.add(first, first.type(list(range(self.held))))

    def spread(self, value: Any, _kind: Any) -> Any:
        if self.held > 1:
            self._align_stack()
        return self._as_result(value, self.types[0])

    def convert(self, values: Any, _kind: Any) -> Any:
        return self._as_result(values, self.types[0])

    def reinterpret(self, values: Any, _kind: Any) -> Any:
        return self.builder.bitcast(values, self.context.get_value_type(self.result))

    def choose(self, condition: Any, *choices: Any) -> Any:
        return self.builder.select(condition, *map(self._as_result, choices, self.types[1:]))

    def in_own_columns(self, condition: Any) -> Any:
        bits = self.builder.bitcast(condition, ir.IntType(self.held))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))

    def own_greatest(self, counts: Any) -> Any:
        while (half := counts.type.count // 2) > 0:
            halves = (shuffle(self.builder, counts, counts, list(range(k, k + half))) for k in (0, half))
            counts = self._greater(*halves)
        return self.builder.zext(self._element(counts, 0), OFFSET)

    def band_depth(self) -> Any:
        return OFFSET(self.depth)

    def load(self, tile: Any, row: Any) -> Any:
        starts = self._row_starts(tile, self._second_argument(row), depth_of(self.result))
        return self._band([self._read(start, self.held) for start in starts])

    def store(self, tile: Any, row: Any, values: Any) -> None:
        given, kind = row_of(self.types[2]), RowType(self.types[0].dtype, self.held)
        starts = self._row_starts(tile, self._second_argument(row), depth_of(self.types[2]))
        for start, one in zip(starts, self._rows(values), strict=True):
            self._write(start, as_row(self.context, self.builder, one, given, kind))

    def strip_width(self, _tile: Any) -> Any:
        return OFFSET(WIDTH if self.held == 1 else strip_of(self.types[0], self.held).held)

    def load_strip(self, tile: Any, row: Any, column: Any) -> Any:
        return self._read(self._parts(tile, self._second_argument(row), 1, column)[0], self.result.held)

    def store_strip(self, tile: Any, row: Any, column: Any, values: Any) -> None:
        self._write(self._parts(tile, self._second_argument(row), 1, column)[0], values)

    def row_numbers(self, row: Any, _kind: Any) -> Any:
        first = as_row(self.context, self.builder, row, self.types[0], row_of(self.result))
        return self._band([self.builder.add(first, first.type([k] * self.held)) for k in range(self.depth)])

    def running_sum(self, values: Any) -> Any:
        return self._band(list(accumulate(self._rows(values), self.builder.add)))

    def last_row(self, values: Any) -> Any:
        return self._rows(values)[-1]

    def column_greatest(self, values: Any) -> Any:
        return reduce(self._greater, self._rows(values))

    def gather(self, array: Any, indices: Any) -> Any:
        return self._gathered(array, (self._element(indices, k) for k in range(self.held)))

    def scatter(self, array: Any, indices: Any, values: Any) -> None:
        for k in range(self.held):
            self.builder.store(self._element(values, k), self._address(array, 0, self._element(indices, k)))

    def add_to_rows(self, tile: Any, rows: Any, amounts: Any) -> None:
        """A card need not wait for an atomic addition, as it would for a load. A CPU is faster with ``tally``."""
        for k in range(self.held):
            (start,) = self._row_starts(tile, self.builder.zext(self._element(rows, k), OFFSET), 1)
            self.builder.atomic_rmw("add", self.builder.gep(start, [INDEX(k)]), self._element(amounts, k), "monotonic")

    def _align_stack(self) -> None:
        """LLVM otherwise spills vectors at any offset, and one that straddles two cache lines stalls its loop."""
        with self.builder.goto_entry_block():
            slot = self.builder.alloca(INDEX)
            slot.align = _STACK_ALIGNMENT
            self.builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)

    def _gathered(self, array: Any, indices: Iterator[Any]) -> Any:
        found = self.context.get_value_type(self.result)(ir.Undefined)
        for k, index in enumerate(indices):
            found = self.builder.insert_element(found, self.builder.load(self._address(array, 0, index)), INDEX(k))
        return found

    def _rows(self, band: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, band) if isinstance(band.type, ir.ArrayType) else [band]

    def _band(self, values: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, values) if len(values) > 1 else values[0]

    def _greater(self, first: Any, second: Any) -> Any:
        return self.builder.select(compare(self.builder, ">", row_of(self.types[0]), first, second), first, second)

    def _as_result(self, value: Any, given: Any) -> Any:
        return as_row(self.context, self.builder, value, given, self.result)

    def _second_argument(self, value: Any) -> Any:
        return self.context.cast(self.builder, value, self.types[1], types.int64)

    def _element(self, values: Any, k: int) -> Any:
        return self.builder.extract_element(values, INDEX(k))

    def _address(self, array: Any, argument: int, offset: Any) -> Any:
        data = self.context.make_array(self.types[argument])(self.context, self.builder, array).data
        return self.builder.gep(data, [self.builder.zext(offset, OFFSET)])

    def _row_starts(self, tile: Any, row: Any, count: int, argument: int = 0) -> list[Any]:
        """Where this lane's columns start in so many rows."""
        offset = self.builder.add(self.builder.mul(row, OFFSET(WIDTH)), self.lane(self.builder))
        first = self._address(tile, argument, offset)
        return [self.builder.gep(first, [INDEX(k * WIDTH)]) for k in range(count)]

    def _parts(self, tile: Any, row: Any, count: int, column: Any) -> list[Any]:
        return [self.builder.gep(start, [column]) for start in self._row_starts(tile, row, count)]

    def _read(self, address: Any, count: int) -> Any:
        element = address.type.pointee
        vector = self.builder.bitcast(address, ir.VectorType(element, count).as_pointer())
        return self.builder.load(vector, align=self.context.get_abi_sizeof(element))

    def _write(self, address: Any, values: Any) -> None:
        vector = self.builder.bitcast(address, values.type.as_pointer())
        self.builder.store(values, vector, align=self.context.get_abi_sizeof(values.type.element))
