"""A scikit-learn estimator as plain data: described for digests and tables, and built from a sweep's file."""

import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Set
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from types import CodeType
from typing import Any

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.methods.selector_order import Estimator
from genesift.engine.names import quoted
from genesift.engine.records import Json

IMPORT = "import"
"""The key of a table that stands for an object. The other keys are its parameters."""
_CODE, _VERSION = "code_digest", "package_version"


@dataclass(frozen=True)
class SelectorSpec:
    record: dict[str, Json]
    """All that decides what it selects, which is the same in every process."""
    source: Estimator = field(repr=False, compare=False)
    """Digests leave out a field of this name."""

    @property
    def words(self) -> str:
        """The parameters that differ from their defaults."""
        return " ".join(_changed(self.source))

    @property
    def packages(self) -> str:
        package = type(self.source).__module__.partition(".")[0]
        return f"{'scikit-learn' if package == 'sklearn' else package} {self.record.get(_VERSION, '')}".strip()


def spec_of(estimator: Estimator) -> SelectorSpec:
    """Of a copy, so that later changes to the original reach no strategy."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    return SelectorSpec(_object_record(type(copy), parameters_of(copy)), copy)


def is_estimator(value: object) -> bool:
    return hasattr(value, "fit") and not isinstance(value, type)


def parameters_of(value: Any) -> dict[str, Any]:
    """An object without ``get_params``, such as a splitter, has them as its attributes."""
    return dict(value.get_params(deep=False) if hasattr(value, "get_params") else getattr(value, "__dict__", {}))


def _record(value: Any) -> Json:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, Mapping):
        return {str(key): _record(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple | range | np.ndarray | Set):
        return [_record(item) for item in (sorted(value, key=repr) if isinstance(value, Set) else value)]
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return _short_digest(deepcopy(value).bytes(32))
    if isinstance(value, partial):
        return {"function": _record(value.func), "arguments": _record([value.args, value.keywords])}
    if inspect.isfunction(value):
        # Lists and the like are left out: a function may keep a log or a cache in them.
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        fixed = [one for one in cells if isinstance(one, str | int | float | tuple | np.ndarray)]
        return _object_record(value, {"closure": fixed} if fixed else {})
    if isinstance(value, type):
        return _object_record(value, {})
    return _object_record(type(value), parameters_of(value)) if hasattr(value, "__dict__") else repr(value)


def _object_record(named: Any, parameters: Mapping[str, Any]) -> dict[str, Json]:
    """A class or a function is known by its package's version, or, if that has none, by its code."""
    version = getattr(sys.modules.get(named.__module__.partition(".")[0]), "__version__", None)
    record: dict[str, Json] = {IMPORT: f"{named.__module__}.{named.__qualname__}"}
    record |= {_VERSION: str(version)} if version else {_CODE: _short_digest(list(_own_code(named)))}
    return record | {name: _record(parameters[name]) for name in sorted(parameters)}


def _own_code(named: Any) -> Iterator[object]:
    kinds = [kind for kind in getattr(named, "__mro__", ()) if not kind.__module__.startswith("sklearn.")]
    for member in [named, *(member for kind in kinds for member in vars(kind).values())]:
        if inspect.isfunction(member):
            yield _instructions(member.__code__), _record(member.__defaults__)


def _instructions(code: CodeType) -> list[object]:
    constants = [_instructions(one) if isinstance(one, CodeType) else _record(one) for one in code.co_consts]
    return [code.co_code, constants, code.co_names]


def _short_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _changed(value: Any) -> list[str]:
    defaults = {name: one.default for name, one in inspect.signature(type(value).__init__).parameters.items()}
    return [
        f"{name}={_words(own)}"
        for name, own in parameters_of(value).items()
        if name in defaults and (defaults[name] is inspect.Parameter.empty or _record(own) != _record(defaults[name]))
    ]


def _words(value: Any) -> str:
    """Without spaces, which divide the settings of a leaderboard's row."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_words, value))}]"
    if isinstance(value, partial):
        return f"{_words(value.func)}({','.join(f'{name}={_words(one)}' for name, one in value.keywords.items())})"
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return type(value).__name__
    if hasattr(value, "__name__"):
        return str(value.__name__)
    if hasattr(value, "__dict__"):
        return f"{type(value).__name__}({','.join(_changed(value))})"
    return "".join(str(value).split())


def estimators_from(table: Mapping[str, Any], most: int) -> list[Estimator]:
    """One for each combination of the parameters that are lists, at any depth."""
    found = _choices(table, most)
    if not is_estimator(found[0]):
        raise InputError(f"{quoted(table[IMPORT])} has no method fit. Name a selector's or an estimator's class.")
    return found


def _choices(value: Any, most: int) -> list[Any]:
    """A list is an axis. A parameter that is itself a list stands inside one, except for a pipeline's steps."""
    if isinstance(value, list):
        if not value:
            raise InputError("a selector's parameter is an empty list. Give it one or more values.")
        return [one for item in value for one in ([item] if isinstance(item, list) else _choices(item, most))]
    if not (isinstance(value, Mapping) and IMPORT in value):
        return [value]
    axes = {
        name: _steps(own, most) if name == "steps" and isinstance(own, list) else _choices(own, most)
        for name, own in value.items()
        if name != IMPORT
    }
    named = _imported(value[IMPORT])
    return [_built(named, dict(zip(axes, chosen, strict=True))) for chosen in _combined([*axes.values()], most)]


def _steps(tables: list[Any], most: int) -> list[Any]:
    each = _combined([_choices(table, most) for table in tables], most)
    return [[(f"step{k}", step) for k, step in enumerate(steps, 1)] for steps in each]


def _combined(axes: list[list[Any]], most: int) -> Iterator[tuple[Any, ...]]:
    if (count := np.prod([*map(len, axes)], dtype=object)) > most:
        raise InputError(f"a selector has {count:,} settings, and the limit is {most:,}. Split the sweep.")
    return product(*axes)


def _imported(path: object) -> Any:
    try:
        named = pkgutil.resolve_name(str(path))
    except Exception as error:  # Importing a module may raise anything.
        raise InputError(
            f"{quoted(path)} cannot be imported ({type(error).__name__}: {error}). Install its package, or give a "
            "path such as 'sklearn.feature_selection.RFE'."
        ) from None
    if not (
        inspect.isfunction(named)
        or (isinstance(named, type) and (hasattr(named, "fit") or hasattr(named, "get_n_splits")))
    ):
        raise InputError(f"{quoted(path)} is not an estimator class, a splitter class or a score function. Name one.")
    return named


def _built(named: Any, parameters: dict[str, Any]) -> Any:
    """A function is handed on, and not called."""
    try:
        if inspect.isfunction(named):
            inspect.signature(named).bind_partial(**parameters)
            return partial(named, **parameters) if parameters else named
        return named(**parameters)
    except (TypeError, ValueError) as error:
        known = ", ".join(inspect.signature(named).parameters)
        raise InputError(f"{named.__name__} cannot take these parameters ({error}). It has {known}.") from None
