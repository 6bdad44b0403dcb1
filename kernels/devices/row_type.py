"""Teaches numba the rows and bands of ``rows.py``, and their operators. A row is an LLVM vector, and a band an array.

LLVM fits a vector to the registers of whichever processor it compiles for. A lane of a warp holds vectors of one
element, so types and wraparound on a card are exactly those that the CPU's tests see.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INDEX = ir.IntType(32)
_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
_COMPARISONS |= {operator.eq: "==", operator.ne: "!="}
_INSTRUCTIONS: dict[Any, tuple[str, str, str]] = {
    # For unsigned, signed and floating-point elements
    operator.add: ("add", "add", "fadd"),
    operator.sub: ("sub", "sub", "fsub"),
    operator.mul: ("mul", "mul", "fmul"),
    operator.truediv: ("", "", "fdiv"),
    operator.and_: ("and_", "and_", ""),
    operator.or_: ("or_", "or_", ""),
    operator.xor: ("xor", "xor", ""),
    operator.lshift: ("shl", "shl", ""),
    operator.rshift: ("lshr", "ashr", ""),
}
_UNSIGNED, _SIGNED, _FLOATING = range(3)


class RowType(types.Type):  # type: ignore[misc]
    """The ``held`` columns of a row that one lane has."""

    def __init__(self, dtype: Any, held: int) -> None:
        self.dtype, self.held = dtype, held
        super().__init__(f"Row({dtype}, {held})")

    @property
    def family(self) -> int:
        if isinstance(self.dtype, types.Float):
            return _FLOATING
        return _SIGNED if getattr(self.dtype, "signed", False) else _UNSIGNED


class _RowModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, row: RowType) -> None:
        super().__init__(manager, row, ir.VectorType(manager.lookup(row.dtype).get_value_type(), row.held))


class BandType(types.Type):  # type: ignore[misc]
    """Two rows or more. A band of one row is a ``RowType``."""

    def __init__(self, row: RowType, depth: int) -> None:
        self.row, self.depth = row, depth
        super().__init__(f"Band({row}, {depth})")


class _BandModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, band: BandType) -> None:
        super().__init__(manager, band, ir.ArrayType(manager.lookup(band.row).get_value_type(), band.depth))


def band_of(row: RowType | None, depth: int) -> Any:
    return BandType(row, depth) if row and depth > 1 else row


def row_of(typed: Any) -> Any:
    return typed.row if isinstance(typed, BandType) else typed


def depth_of(*operands: Any) -> int:
    return max(operand.depth if isinstance(operand, BandType) else 1 for operand in operands)


def row_by_row(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a lowering that knows only rows take bands as well."""

    def emit_each(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if (depth := depth_of(*signature.args)) == 1:
            return emit(context, builder, signature, args)
        of_rows = row_of(signature.return_type)(*map(row_of, signature.args))
        columns = [
            cgutils.unpack_tuple(builder, value, depth) if isinstance(typed, BandType) else [value] * depth
            for value, typed in zip(args, signature.args, strict=True)
        ]
        results = [emit(context, builder, of_rows, one) for one in zip(*columns, strict=True)]
        return cgutils.pack_array(builder, results) if isinstance(signature.return_type, BandType) else results[0]

    return emit_each


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INDEX, len(picks)), picks))


def compare(builder: Any, relation: str, row: RowType, first: Any, second: Any) -> Any:
    return (builder.icmp_unsigned, builder.icmp_signed, builder.fcmp_ordered)[row.family](relation, first, second)


def as_row(context: Any, builder: Any, value: Any, given: Any, row: RowType) -> Any:
    """A scalar in every column, or a row converted."""
    kind = context.get_value_type(row)
    if not isinstance(given, RowType):
        one = builder.insert_element(kind(ir.Undefined), context.cast(builder, value, given, row.dtype), INDEX(0))
        return shuffle(builder, one, one, [0] * row.held)
    if value.type == kind:
        return value
    wider = row.dtype.bitwidth > getattr(given.dtype, "bitwidth", 1)
    if row.family == _FLOATING:
        name = ("uitofp", "sitofp", "fpext" if wider else "fptrunc")[given.family]
    else:
        name = (("zext", "sext") if wider else ("trunc", "trunc"))[given.family]
    return getattr(builder, name)(value, kind)


def row_among(*operands: Any) -> RowType | None:
    """The one type of the rows among the operands and in their bands, if there is one."""
    found = {operand for operand in map(row_of, operands) if isinstance(operand, RowType)}
    return found.pop() if len(found) == 1 else None


def _define_operator(operation: Any) -> None:
    def result(first: Any, second: Any) -> Any:
        row, depth = row_among(first, second), depth_of(first, second)
        if row and operation in _COMPARISONS:
            return band_of(RowType(types.boolean, row.held), depth)
        return band_of(row, depth) if row and _INSTRUCTIONS[operation][row.family] else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row: Any = row_among(*signature.args)
        pair = [as_row(context, builder, *given, row) for given in zip(args, signature.args, strict=True)]
        if operation in _COMPARISONS:
            return compare(builder, _COMPARISONS[operation], row, *pair)
        return getattr(builder, _INSTRUCTIONS[operation][row.family])(*pair)

    type_callable(operation)(lambda context: result)
    for operands in product((RowType, BandType, types.Number), repeat=2):
        if operands != (types.Number, types.Number):
            lower_builtin(operation, *operands)(row_by_row(emit))


def _define_rows() -> None:
    register_model(RowType)(_RowModel)
    register_model(BandType)(_BandModel)
    for operation in (*_COMPARISONS, *_INSTRUCTIONS):
        _define_operator(operation)
    type_callable(operator.invert)(lambda context: lambda values: values if row_among(values) else None)
    for operand in (RowType, BandType):
        lower_builtin(operator.invert, operand)(row_by_row(lambda context, builder, _, args: builder.not_(args[0])))


_define_rows()
