"""Compiles the primitives of ``rows.py``, for a lane that holds all of a row's columns or for one that holds one."""

from collections.abc import Callable
from typing import Any

from numba import types

from genesift.kernels import rows
from genesift.kernels.devices.row_emitter import Emitter, Share, strip_of
from genesift.kernels.devices.row_moves import WholeRowEmitter
from genesift.kernels.devices.row_type import RowType, band_of, depth_of, row_among, row_by_row, row_of
from genesift.kernels.rows import WIDTH


def row_primitives(intrinsic: Callable[..., Any], share: Share) -> dict[Any, Any]:
    """The primitives for lanes that hold this much of a tile."""
    emits: Any = WholeRowEmitter if share.columns == WIDTH else Emitter

    def call(method: Callable[..., Any], result: Any, *arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = method(emits(context, builder, signature, share), *values)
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

    def strip_like(typed: Any) -> RowType:
        return strip_of(typed, share.columns)

    def on_runs(method: Callable[..., None]) -> Any:
        return lambda _, tile, count, array, at: call(method, types.none, tile, count, array, at)

    nothing = types.none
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
        rows.strip_width: lambda _, tile: call(emits.strip_width, types.int64, tile),
        rows.load_strip: lambda _, tile, row, at: call(emits.load_strip, strip_like(tile), tile, row, at),
        rows.store_strip: lambda _, tile, row, at, values: call(emits.store_strip, nothing, tile, row, at, values),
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
        typings[rows.tally] = lambda _, tile, row, sums, table, at: call(
            emits.tally, nothing, tile, row, sums, table, at
        )
        typings[rows.gather_by] = lambda _, array, at, row: call(emits.gather_by, like(array), array, at, row)
        typings[rows.read_runs] = on_runs(emits.read_runs)
        typings[rows.write_runs] = on_runs(emits.write_runs)
        typings[rows.part_runs] = lambda _, tile, count, array, starts, ends, sides: call(
            emits.part_runs, starts, tile, count, array, starts, ends, sides
        )
    return {primitive: intrinsic(typing) for primitive, typing in typings.items()}
