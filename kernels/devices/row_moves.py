"""Faster instructions for the primitives that move elements, where one lane holds all of a row's columns."""

import sys
from collections.abc import Iterator
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from genesift.kernels.devices.row_emitter import OFFSET, Emitter
from genesift.kernels.devices.row_type import INDEX, RowType, as_row, shuffle
from genesift.kernels.rows import RUN, WIDTH

_BYTE = ir.IntType(8)
_SQUARE_BITS = 128
"""Tiles are transposed in squares this wide, since shuffles within such a part of a register are the fast ones."""
_ADDRESSES_AHEAD = 8
"""A CPU's loads wait for the addresses of earlier stores, so it loads this many before it stores to any."""


class WholeRowEmitter(Emitter):
    def gather_by(self, array: Any, indices: Any, row: Any) -> Any:
        (start,) = self._row_starts(indices, self.context.cast(self.builder, row, self.types[2], types.int64), 1, 1)
        return self._gathered(array, self._load_indices(start, WIDTH))

    def tally(self, amounts: Any, row: Any, sums: Any, table: Any, indices: Any) -> None:
        """Nothing passes through a vector."""
        builder, row = self.builder, self._second_argument(row)
        (own_amounts,), (own_indices,) = (self._row_starts(t, row, 1, k) for t, k in ((amounts, 0), (indices, 4)))
        for first in range(0, WIDTH, _ADDRESSES_AHEAD):
            offsets = self._load_indices(builder.gep(own_indices, [INDEX(first)]), _ADDRESSES_AHEAD)
            found = [builder.zext(builder.load(self._address(table, 3, offset)), OFFSET) for offset in offsets]
            for k, entry in enumerate(found, first):
                cell, amount = (
                    builder.gep(at, [INDEX(k)]) for at in (*self._row_starts(sums, entry, 1, 2), own_amounts)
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
        """As in a vectorised quicksort, ``RUN`` rows of a column are shuffled by side and written at both its cursors.

        Taken from the bottom, they leave a multiple of ``RUN`` between the cursors, so that what is written in excess
        is overwritten later. The top rows fill the last gap. A run with no other rows writes to the spare till then.
        """
        builder, count, run = self.builder, self._second_argument(count), starts.type([RUN] * WIDTH)
        for start in self._row_starts(sides, count, RUN, 5):
            self._write(start, ir.VectorType(start.type.pointee, WIDTH)(None))
        size = self.context.make_array(self.types[2])(self.context, builder, array).nitems
        spare = self._as_result(builder.sub(size, OFFSET(RUN)), types.int64)
        is_long = builder.icmp_unsigned(">", builder.sub(ends, starts), run)
        fronts, backs = (
            self._on_stack([builder.select(is_long, at, spare)]) for at in (starts, builder.sub(ends, run))
        )
        bottom = builder.and_(builder.sub(count, OFFSET(1)), OFFSET(-RUN))
        with cgutils.for_range_slice(builder, bottom, OFFSET(0), OFFSET(-RUN), inc=False) as (row, _):
            (_, to_back), counts = self._sides(sides, row)
            for _, parted, targets in self._parted(tile, row, to_back, array, [fronts, backs]):
                for target in targets:
                    self._write(target, parted)
            for cursors, move, steps in zip((fronts, backs), (builder.add, builder.sub), counts, strict=True):
                self._write(cursors, move(self._read(cursors, WIDTH), builder.zext(steps, starts.type)))

        (to_front, _), counts = self._sides(sides, OFFSET(0))
        gaps, lengths = (
            builder.select(is_long, self._read(fronts, WIDTH), starts),
            self._on_stack([builder.add(*counts)]),
        )
        self._write(fronts, gaps)
        for column, parted, (gap,) in self._parted(tile, OFFSET(0), builder.not_(to_front), array, [fronts]):
            self._write_first(gap, parted, builder.load(builder.gep(lengths, [column])))
        return builder.add(gaps, builder.zext(counts[0], starts.type))

    def _sides(self, sides: Any, row: Any) -> tuple[list[Any], list[Any]]:
        """For the front and for the back: a bit for each of ``RUN`` rows that goes there, and their number."""
        builder = self.builder
        flags = [self._read(start, WIDTH) for start in self._row_starts(sides, row, RUN, 5)]
        bits = reduce(lambda later, flag: builder.add(builder.add(later, later), flag), reversed(flags))
        return self._bytes(bits), self._bytes(reduce(builder.add, flags))

    def _parted(self, tile: Any, row: Any, last: Any, array: Any, cursors: list[Any]) -> Iterator[Any]:
        """For each column: its number, its ``RUN`` rows in their new order, and where its cursors point."""
        builder, last, side = self.builder, self._on_stack([last]), _SQUARE_BITS // self.types[0].dtype.bitwidth
        step, ahead = 2 * side * side // RUN, _ADDRESSES_AHEAD // 2
        with cgutils.for_range_slice(builder, OFFSET(0), OFFSET(WIDTH), OFFSET(step)) as (first, _):
            parts = self._parts(tile, row, RUN, first)
            # Two squares are transposed at once. They lie side by side, or else one under the other.
            if side == RUN:
                runs = self._columns(parts)
            else:
                halves = [self._read(part, side) for part in parts]
                runs = self._transposed(list(map(self._joined, halves[:side], halves[side:])))
            for k in range(0, step, ahead):
                columns = [builder.add(first, OFFSET(k + more)) for more in range(ahead)]
                targets = [
                    [self._address(array, 2, builder.load(builder.gep(own, [column]))) for own in cursors]
                    for column in columns
                ]
                for column, run, own in zip(columns, runs[k:], targets, strict=False):
                    yield column, self._moved_last(run, builder.load(builder.gep(last, [column]))), own

    def _moved_last(self, run: Any, bits: Any) -> Any:
        """The elements whose bit is clear, and then those whose bit is set."""
        builder = self.builder
        # Processors shuffle bytes and 32-bit numbers, but not 16-bit ones.
        units = ir.VectorType(_BYTE, 2 * RUN) if run.type.element.width == 16 else run.type
        order = builder.load(builder.gep(self._orders(units.count), [INDEX(0), builder.zext(bits, INDEX)]))
        order, moved = builder.zext(order, units), units(ir.Undefined)
        for k in range(units.count):
            unit = builder.extract_element(builder.bitcast(run, units), self._element(order, k))
            moved = builder.insert_element(moved, unit, INDEX(k))
        return builder.bitcast(moved, run.type)

    def _orders(self, units: int) -> Any:
        """The shuffle of ``_moved_last`` for each byte, in a run of so many units."""
        module, name, kind = self.builder.module, f"orders_of_{units}", ir.VectorType(_BYTE, units)
        if name in module.globals:
            return module.globals[name]
        bits = ([byte >> k * RUN // units & 1 for k in range(units)] for byte in range(1 << RUN))
        orders = [kind(sorted(range(units), key=own.__getitem__)) for own in bits]
        return cgutils.global_constant(module, name, ir.Constant.literal_array(orders))

    def _write_first(self, address: Any, run: Any, count: Any) -> None:
        """Blended as bytes, since LLVM would turn a blend of whole elements into a masked store, which is slow."""
        builder, size = self.builder, run.type.element.width // 8
        counts = as_row(self.context, builder, count, types.int8, RowType(types.int8, RUN * size))
        is_new = builder.icmp_signed("<", counts.type([k // size for k in range(RUN * size)]), counts)
        choices = (builder.bitcast(vector, counts.type) for vector in (run, self._read(address, RUN)))
        self._write(address, builder.bitcast(builder.select(is_new, *choices), run.type))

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
        return [self.builder.trunc(half, ir.VectorType(_BYTE, WIDTH)) for half in (values, upper)]

    def _squares(self, tile: Any, count: Any, array: Any, indices: Any) -> Iterator[tuple[list[Any], list[Any]]]:
        """Loops over a tile two squares at a time, and gives the addresses of their runs and of their rows."""
        builder, side = self.builder, _SQUARE_BITS // self.types[0].dtype.bitwidth
        for column in range(0, WIDTH, 2 * side):
            starts = [self._address(array, 2, self._element(indices, column + k)) for k in range(2 * side)]
            with cgutils.for_range_slice(builder, OFFSET(0), self._second_argument(count), OFFSET(side)) as (row, _):
                yield [builder.gep(start, [row]) for start in starts], self._parts(tile, row, side, INDEX(column))

    def _transposed(self, pairs: list[Any]) -> list[Any]:
        """Transpose two squares that lie side by side. Each interleaving rotates the bits of (row, column) by one."""
        side, half = len(pairs), len(pairs) // 2
        lower = [k - k % side + k % side // 2 + k % 2 * 2 * side for k in range(2 * side)]
        both = lower, [pick + half for pick in lower]
        for _ in range(half.bit_length()):
            pairs = [shuffle(self.builder, pairs[k], pairs[k + half], picks) for k in range(half) for picks in both]
        return pairs

    def _on_stack(self, vectors: list[Any]) -> Any:
        """The address of a copy of the vectors' elements."""
        slot = cgutils.alloca_once(self.builder, vectors[0].type, len(vectors))
        for k, vector in enumerate(vectors):
            self.builder.store(vector, self.builder.gep(slot, [INDEX(k)]))
        return self.builder.bitcast(slot, vectors[0].type.element.as_pointer())

    def _load_indices(self, start: Any, count: int) -> Iterator[Any]:
        """So many uint32 from an address. Loads are what a CPU runs out of, so it takes them in pairs."""
        pairs = self.builder.bitcast(start, OFFSET.as_pointer())
        for k in range(count // 2):
            pair = self.builder.load(self.builder.gep(pairs, [INDEX(k)]), align=4)
            halves = self.builder.and_(pair, OFFSET(0xFFFFFFFF)), self.builder.lshr(pair, OFFSET(32))
            yield from halves if sys.byteorder == "little" else reversed(halves)
