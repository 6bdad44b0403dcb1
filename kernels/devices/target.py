"""Builds the plain Python routines for one target, by giving each a copy of its module's names."""

import copy
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types.misc import unliteral

from genesift.kernels.lanes import ELEMENTWISE, ROUTINES

SMALL_ROUTINE = 30_000
"""Characters of LLVM code. A small routine is still optimised alone: that is quick, and its loops run faster for it."""


class Target:
    """One target's version of every routine.

    ``numba.extending.overload`` would do this too, but it compiles a routine again for each set of options
    among its callers, which doubles the wait.
    """

    def __init__(
        self, compile_routine: Callable[[Callable[..., Any], bool], Any], primitives: Mapping[Any, Any]
    ) -> None:
        """``compile_routine(function, inline)`` is the compiler; ``primitives`` replaces those in ``lanes``."""
        self._compile = compile_routine
        self._built = dict(primitives)

    def build(self, function: Callable[..., Any]) -> Any:
        """A routine or primitive, ready to be called on this target."""
        if function not in self._built:
            self._built[function] = self._compile(self._rebind(function, {}), ROUTINES[function])
        return self._built[function]

    def entry(self, function: Callable[..., Any], **routines: Callable[..., Any]) -> FunctionType:
        """An uncompiled copy of a kernel's outermost function, in which these names mean these routines.

        Its name holds theirs, because the disk cache names its files after the function.
        """
        copy = self._rebind(function, routines)
        names = [function.__name__, *(routine.__name__ for routine in routines.values())]
        copy.__name__ = copy.__qualname__ = "_".join(names)
        return copy

    def _rebind(self, function: Callable[..., Any], replacements: Mapping[str, Any]) -> FunctionType:
        names = {**function.__globals__, **replacements}
        for name in function.__code__.co_names:
            value = names.get(name)
            if isinstance(value, FunctionType) and (value in ROUTINES or value in self._built):
                names[name] = self.build(value)
        return FunctionType(function.__code__, names, function.__name__)


def as_routine(dispatcher: Any) -> Any:
    """Stop a numba dispatcher from compiling its function anew for each constant that is passed to it."""
    resolve = dispatcher.get_call_template

    def resolve_by_type(args: Any, kws: Any) -> Any:
        return resolve(tuple(map(unliteral, args)), kws)

    dispatcher.get_call_template = resolve_by_type
    return dispatcher


class _LinkOnly(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        if len(str(self._final_module)) < SMALL_ROUTINE:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Elementwise(_LinkOnly):
    def add_ir_module(self, module: ir.Module) -> None:
        """Tell LLVM that no turn of a loop reads or writes what another writes."""
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop,)
        for step in (step for function in module.functions for block in function.blocks for step in block.instructions):
            if step.opname == "br":
                step.set_metadata("llvm.loop", loop)
            elif step.opname in ("load", "store", "call"):
                step.set_metadata("llvm.mem.parallel_loop_access", loop)
        super().add_ir_module(module)


class RoutineCompiler(Compiler):  # type: ignore[misc]
    """A ``pipeline_class`` for CPU functions that only compiled code calls. It stops at linkable LLVM code.

    numba would optimise each routine again with all that it calls, and turn it into machine code that nothing runs.
    That nearly doubles the time that a kernel takes to compile.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        codegen = copy.copy(self.state.targetctx.codegen())
        # It would store a pointer in the machine code.
        codegen.set_env = lambda name, environment: None
        library = _Elementwise if function.__code__ in ELEMENTWISE else _LinkOnly
        self.state.library = library(codegen, function.__qualname__)
        return super().compile_extra(function)
