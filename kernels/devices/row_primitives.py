"""Compiles the primitives of ``rows.py``, for a lane that holds all of a row's columns or for one that holds one."""

import sys
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from genesift.kernels import rows
from genesift.kernels.devices.row_type import (
    INDEX,
    RowType,
    as_row,
    band_of,
    compare,
    depth_of,
    row_among,
    row_by_row,
    row_of,
    shuffle,
)
from genesift.kernels.rows import RUN, WIDTH

_OFFSET = ir.IntType(64)
_SQUARE_BITS = 128
"""Tiles are transposed in squares this wide, since shuffles within such a part of a register are the fast ones."""
_STACK_ALIGNMENT = 64
_ADDRESSES_AHEAD = 8
"""A CPU's loads wait for the addresses of earlier stores, so it loads this many before it stores to any."""


class Share(NamedTuple):
    """What a lane holds of a tile."""

    columns: int
    depth: int
    """The rows in a band."""
    first_column: Callable[[Any], Any]
    """Emits that column's number with this builder."""


class _Emitter:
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
        return self.builder.zext(self._element(counts, 0), _OFFSET)

    def band_depth(self) -> Any:
        return _OFFSET(self.depth)

    def load(self, tile: Any, row: Any) -> Any:
        starts = self._row_starts(tile, self._second_argument(row), depth_of(self.result))
        return self._band([self._read(start, self.held) for start in starts])

    def store(self, tile: Any, row: Any, values: Any) -> None:
        given, kind = row_of(self.types[2]), RowType(self.types[0].dtype, self.held)
        starts = self._row_starts(tile, self._second_argument(row), depth_of(self.types[2]))
        for start, one in zip(starts, self._rows(values), strict=True):
            self._write(start, as_row(self.context, self.builder, one, given, kind))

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

    def gather_by(self, array: Any, indices: Any, row: Any) -> Any:
        (start,) = self._row_starts(indices, self.context.cast(self.builder, row, self.types[2], types.int64), 1, 1)
        return self._gathered(array, self._load_indices(start, WIDTH))

    def scatter(self, array: Any, indices: Any, values: Any) -> None:
        for k in range(self.held):
            self.builder.store(self._element(values, k), self._address(array, 0, self._element(indices, k)))

    def add_to_rows(self, tile: Any, rows: Any, amounts: Any) -> None:
        """A card need not wait for an atomic addition, as it would for a load. A CPU is faster with ``tally``."""
        for k in range(self.held):
            (start,) = self._row_starts(tile, self.builder.zext(self._element(rows, k), _OFFSET), 1)
            self.builder.atomic_rmw("add", self.builder.gep(start, [INDEX(k)]), self._element(amounts, k), "monotonic")

    def tally(self, amounts: Any, count: Any, sums: Any, table: Any, indices: Any) -> None:
        """Nothing passes through a vector."""
        builder = self.builder
        with cgutils.for_range(builder, self._second_argument(count)) as loop:
            (own_amounts,), (own_indices,) = (
                self._row_starts(t, loop.index, 1, k) for t, k in ((amounts, 0), (indices, 4))
            )
            for first in range(0, WIDTH, _ADDRESSES_AHEAD):
                offsets = self._load_indices(builder.gep(own_indices, [INDEX(first)]), _ADDRESSES_AHEAD)
                found = [builder.zext(builder.load(self._address(table, 3, offset)), _OFFSET) for offset in offsets]
                for k, row in enumerate(found, first):
                    cell, amount = (
                        builder.gep(at, [INDEX(k)]) for at in (*self._row_starts(sums, row, 1, 2), own_amounts)
                    )
                    builder.store(builder.add(builder.load(amount), builder.load(cell)), cell)

    def read_runs(self, *arguments: Any) -> None:
        for runs, parts in self._squares(*arguments):
            side = len(parts)
            halves = [self._read(run, side) for run in runs]
            pairs = [shuffle(self.builder, halves[k], halves[k + side], list(range(2 * side))) for k in range(side)]
            for part, values in zip(parts, self._transposed(pairs), strict=True):
                self._write(part, values)

    def write_runs(self, *arguments: Any) -> None:
        for runs, parts in self._squares(*arguments):
            for run, values in zip(runs, self._columns(parts), strict=True):
                self._write(run, values)

    def part_runs(self, tile: Any, count: Any, array: Any, starts: Any, ends: Any, sides: Any) -> Any:
        """Takes ``RUN`` rows at a time: a bit for each says whether it goes to a side, and a shuffle packs those."""
        builder, count = self.builder, self._second_argument(count)
        nothing = self.context.get_value_type(RowType(self.types[5].dtype, WIDTH))(None)
        for start in self._row_starts(sides, count, RUN - 1, 5):
            self._write(start, nothing)
        fronts, backs = (cgutils.alloca_once_value(builder, cursors) for cursors in (starts, ends))
        with cgutils.for_range_slice(builder, _OFFSET(0), count, _OFFSET(RUN)) as (row, _):
            flags = [self._read(start, WIDTH) for start in self._row_starts(sides, row, RUN, 5)]
            picks = reduce(lambda later, flag: builder.add(builder.add(later, later), flag), reversed(flags))
            to_front, to_back = (builder.zext(half, starts.type) for half in self._bytes(reduce(builder.add, flags)))
            front, back = builder.load(fronts), builder.sub(builder.load(backs), to_back)
            builder.store(builder.add(front, to_front), fronts)
            builder.store(back, backs)
            runs = self._on_stack(self._runs(tile, row))
            for picked, cursors in zip(self._bytes(picks), (front, back), strict=True):
                self._append(runs, self._on_stack([picked]), array, self._on_stack([cursors]))
        return builder.load(fronts)

    def _append(self, runs: Any, picks: Any, array: Any, cursors: Any) -> None:
        """Write the picked elements of each column's run at its cursor, and leave what follows them as it is."""
        builder = self.builder
        # Processors shuffle bytes and 32-bit numbers, but not 16-bit ones.
        units = ir.VectorType(ir.IntType(8), 2 * RUN) if runs.type.pointee.width == 16 else ir.VectorType(INDEX, RUN)
        orders = self._packing_orders(units)
        with cgutils.for_range_slice(builder, _OFFSET(0), _OFFSET(WIDTH), _OFFSET(_ADDRESSES_AHEAD)) as (first, _):
            columns = [builder.add(first, _OFFSET(k)) for k in range(_ADDRESSES_AHEAD)]
            targets = [self._address(array, 2, builder.load(builder.gep(cursors, [column]))) for column in columns]
            for column, target in zip(columns, targets, strict=True):
                picked = builder.zext(builder.load(builder.gep(picks, [column])), INDEX)
                order = builder.load(builder.gep(orders, [INDEX(0), picked]))
                packed = run = builder.load(builder.gep(builder.bitcast(runs, units.as_pointer()), [column]))
                for k in range(units.count):
                    packed = builder.insert_element(
                        packed, builder.extract_element(run, self._element(order, k)), INDEX(k)
                    )
                # Blended as bytes, since LLVM would turn a blend of whole elements into a masked store, which is slow.
                old = self._read(target, RUN)
                as_bytes = ir.VectorType(ir.IntType(8), RUN * old.type.element.width // 8)
                unused, *choices = (builder.bitcast(vector, as_bytes) for vector in (order, old, packed))
                new = builder.select(builder.icmp_signed("<", unused, as_bytes(None)), *choices)
                self._write(target, builder.bitcast(new, old.type))

    def _packing_orders(self, units: Any) -> Any:
        """For each byte, the units of the elements that its bits pick, followed by −1."""
        module, name, count = self.builder.module, f"packing_orders_{units.element}", units.count
        if name in module.globals:
            return module.globals[name]
        picked = ([k for k in range(count) if byte >> k * RUN // count & 1] for byte in range(1 << RUN))
        orders = [units(order + [-1] * (count - len(order))) for order in picked]
        return cgutils.global_constant(module, name, ir.Constant.literal_array(orders))

    def _runs(self, tile: Any, row: Any) -> list[Any]:
        """``RUN`` rows of a tile, as pieces of the first column, then of the second, and so on."""
        side, starts, pieces = _SQUARE_BITS // self.types[0].dtype.bitwidth, self._row_starts(tile, row, RUN), []
        for column in range(0, WIDTH, 2 * side):
            parts = [self.builder.gep(start, [INDEX(column)]) for start in starts]
            squares = [self._columns(parts[first : first + side]) for first in range(0, RUN, side)]
            pieces += [reduce(self._joined, own) for own in zip(*squares, strict=True)]
        return pieces

    def _joined(self, first: Any, second: Any) -> Any:
        return shuffle(self.builder, first, second, list(range(2 * first.type.count)))

    def _columns(self, parts: list[Any]) -> list[Any]:
        """The columns of two squares that lie side by side, from the addresses of their rows."""
        side = len(parts)
        pairs = self._transposed([self._read(part, 2 * side) for part in parts])
        return [shuffle(self.builder, pair, pair, list(range(k, k + side))) for k in (0, side) for pair in pairs]

    def _bytes(self, values: Any) -> list[Any]:
        """The lower and the upper bytes of a row of numbers under 2¹⁶."""
        upper = self.builder.lshr(values, values.type([8] * WIDTH))
        return [self.builder.trunc(half, ir.VectorType(ir.IntType(8), WIDTH)) for half in (values, upper)]

    def _squares(self, tile: Any, count: Any, array: Any, indices: Any) -> Iterator[tuple[list[Any], list[Any]]]:
        """Loops over a tile two squares at a time, and gives the addresses of their runs and of their rows."""
        builder, side = self.builder, _SQUARE_BITS // self.types[0].dtype.bitwidth
        for column in range(0, WIDTH, 2 * side):
            starts = [self._address(array, 2, self._element(indices, column + k)) for k in range(2 * side)]
            with cgutils.for_range_slice(builder, _OFFSET(0), self._second_argument(count), _OFFSET(side)) as (row, _):
                parts = [builder.gep(start, [INDEX(column)]) for start in self._row_starts(tile, row, side)]
                yield [builder.gep(start, [row]) for start in starts], parts

    def _transposed(self, pairs: list[Any]) -> list[Any]:
        """Transpose two squares that lie side by side. Each interleaving rotates the bits of (row, column) by one."""
        side, half = len(pairs), len(pairs) // 2
        lower = [k - k % side + k % side // 2 + k % 2 * 2 * side for k in range(2 * side)]
        both = lower, [pick + half for pick in lower]
        for _ in range(half.bit_length()):
            pairs = [shuffle(self.builder, pairs[k], pairs[k + half], picks) for k in range(half) for picks in both]
        return pairs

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

    def _on_stack(self, vectors: list[Any]) -> Any:
        """The address of a copy of the vectors' elements."""
        slot = cgutils.alloca_once(self.builder, vectors[0].type, len(vectors))
        for k, vector in enumerate(vectors):
            self.builder.store(vector, self.builder.gep(slot, [INDEX(k)]))
        return self.builder.bitcast(slot, vectors[0].type.element.as_pointer())

    def _load_indices(self, start: Any, count: int) -> Iterator[Any]:
        """So many uint32 from an address. Loads are what a CPU runs out of, so it takes them in pairs."""
        pairs = self.builder.bitcast(start, _OFFSET.as_pointer())
        for k in range(count // 2):
            pair = self.builder.load(self.builder.gep(pairs, [INDEX(k)]), align=4)
            halves = self.builder.and_(pair, _OFFSET(0xFFFFFFFF)), self.builder.lshr(pair, _OFFSET(32))
            yield from halves if sys.byteorder == "little" else reversed(halves)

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
        return self.builder.gep(data, [self.builder.zext(offset, _OFFSET)])

    def _row_starts(self, tile: Any, row: Any, count: int, argument: int = 0) -> list[Any]:
        """Where this lane's columns start in so many rows."""
        offset = self.builder.add(self.builder.mul(row, _OFFSET(WIDTH)), self.lane(self.builder))
        first = self._address(tile, argument, offset)
        return [self.builder.gep(first, [INDEX(k * WIDTH)]) for k in range(count)]

    def _read(self, address: Any, count: int) -> Any:
        element = address.type.pointee
        vector = self.builder.bitcast(address, ir.VectorType(element, count).as_pointer())
        return self.builder.load(vector, align=self.context.get_abi_sizeof(element))

    def _write(self, address: Any, values: Any) -> None:
        vector = self.builder.bitcast(address, values.type.as_pointer())
        self.builder.store(values, vector, align=self.context.get_abi_sizeof(values.type.element))


def row_primitives(intrinsic: Callable[..., Any], share: Share) -> dict[Any, Any]:
    """The primitives for lanes that hold this much of a tile."""

    def call(method: Callable[..., Any], result: Any, *arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = method(_Emitter(context, builder, signature, share), *values)
            return context.get_dummy_value() if value is None else value

        return result(*arguments), emit

    def each_row(method: Callable[..., Any], result: Any, *arguments: Any) -> Any:
        whole = result if result == types.none else band_of(result, depth_of(*arguments))
        signature, emit = call(method, whole, *arguments)
        return signature, row_by_row(emit)

    def like(typed: Any) -> RowType:
        return RowType(typed.dtype, share.columns)

    def band_like(typed: Any) -> Any:
        return band_of(like(typed), share.depth)

    def on_runs(method: Callable[..., None]) -> Any:
        return lambda _, tile, count, array, at: call(method, types.none, tile, count, array, at)

    emits, nothing = _Emitter, types.none
    typings: dict[Any, Any] = {
        rows.column_numbers: lambda _: call(emits.column_numbers, RowType(types.uint32, share.columns)),
        rows.spread: lambda _, value, kind: call(emits.spread, like(kind), value, kind),
        rows.convert: lambda _, values, kind: each_row(emits.convert, like(kind), values, kind),
        rows.reinterpret: lambda _, values, kind: each_row(emits.reinterpret, like(kind), values, kind),
        rows.choose: lambda _, mask, yes, no: each_row(emits.choose, row_among(yes, no), mask, yes, no),
        rows.in_own_columns: lambda _, mask: call(emits.in_own_columns, types.boolean, mask),
        rows.own_greatest: lambda _, counts: call(emits.own_greatest, types.int64, counts),
        rows.band_depth: lambda _: call(emits.band_depth, types.int64),
        rows.load: lambda _, tile, row: call(emits.load, like(tile), tile, row),
        rows.load_band: lambda _, tile, row: call(emits.load, band_like(tile), tile, row),
        rows.store: lambda _, tile, row, values: call(emits.store, nothing, tile, row, values),
        rows.row_numbers: lambda _, row, kind: call(emits.row_numbers, band_like(kind), row, kind),
        rows.running_sum: lambda _, values: call(emits.running_sum, values, values),
        rows.last_row: lambda _, values: call(emits.last_row, row_of(values), values),
        rows.column_greatest: lambda _, values: call(emits.column_greatest, row_of(values), values),
        rows.gather: lambda _, array, at: each_row(emits.gather, like(array), array, at),
        rows.add_to_rows: lambda _, tile, row, more: each_row(emits.add_to_rows, nothing, tile, row, more),
        rows.scatter: lambda _, array, at, values: each_row(emits.scatter, nothing, array, at, values),
    }
    # For a lane with one column, the other definitions in rows.py are already the best code.
    if share.columns == WIDTH:
        typings[rows.tally] = lambda _, tile, count, sums, table, at: call(
            emits.tally, nothing, tile, count, sums, table, at
        )
        typings[rows.gather_by] = lambda _, array, at, row: call(emits.gather_by, like(array), array, at, row)
        typings[rows.read_runs] = on_runs(emits.read_runs)
        typings[rows.write_runs] = on_runs(emits.write_runs)
        typings[rows.part_runs] = lambda _, tile, count, array, starts, ends, sides: call(
            emits.part_runs, starts, tile, count, array, starts, ends, sides
        )
    return {primitive: intrinsic(typing) for primitive, typing in typings.items()}
