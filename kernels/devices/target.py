"""Builds the plain Python routines for one target, by giving each a copy of its module's names."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.types.misc import unliteral

from genesift.kernels.lanes import ROUTINES

_log = logging.getLogger(__name__)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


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

        numba's disk cache watches only that function's own file, and names its files after the function.
        The copy's name holds a digest of all the kernels' source, so no stale code is ever loaded.
        """
        copy = self._rebind(function, routines)
        names = [function.__name__, *(routine.__name__ for routine in routines.values()), _source_digest()]
        copy.__name__ = copy.__qualname__ = "_".join(names)
        return copy

    def _rebind(self, function: Callable[..., Any], replacements: Mapping[str, Any]) -> FunctionType:
        names = {**function.__globals__, **replacements}
        for name in function.__code__.co_names:
            value = names.get(name)
            if isinstance(value, FunctionType) and (value in ROUTINES or value in self._built):
                names[name] = self.build(value)
        return FunctionType(function.__code__, names, function.__name__)


@cache
def _announce_compilation() -> None:
    _log.info("Compiling the kernels for this machine. That takes up to half a minute, and only once.")


def as_routine(dispatcher: Any) -> Any:
    """Stop a numba dispatcher from compiling its function anew for each constant that is passed to it.

    A call is resolved only while a kernel compiles, never when it comes from the disk cache, so this is
    also the moment to announce the wait.
    """
    resolve = dispatcher.get_call_template

    def resolve_by_type(args: Any, kws: Any) -> Any:
        _announce_compilation()
        return resolve(tuple(map(unliteral, args)), kws)

    dispatcher.get_call_template = resolve_by_type
    return dispatcher
