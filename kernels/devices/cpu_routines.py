"""Compiles a routine only as far as a kernel needs it, to LLVM code that can be linked in.

numba would optimise each routine again with all that it calls, and turn it into machine code that nothing runs.
That nearly doubles the time that a kernel takes to compile.
"""

import copy
from collections.abc import Callable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

SMALL_ROUTINE = 30_000
"""Characters of LLVM code. A small routine is still optimised alone: that is quick, and its loops run faster for it."""


class _LinkOnly(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        if len(str(self._final_module)) < SMALL_ROUTINE:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True


class RoutineCompiler(Compiler):  # type: ignore[misc]
    """A ``pipeline_class`` for functions that only compiled code calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        codegen = copy.copy(self.state.targetctx.codegen())
        # It would store a pointer in the machine code.
        codegen.set_env = lambda name, environment: None
        self.state.library = _LinkOnly(codegen, function.__qualname__)
        return super().compile_extra(function)
