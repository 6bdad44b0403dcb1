"""An option is a dataclass field. Flags, TOML keys, Python keywords and the repeat command derive from it."""

import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cache, partial
from inspect import Parameter, cleandoc, get_annotations, signature
from numbers import Real
from pathlib import Path
from types import GenericAlias, NoneType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAlias,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from genesift.engine.errors import InputError, check_choice, check_count

Check: TypeAlias = Callable[[str, Any], None]
"""Takes an option's flag and value, and raises ``InputError``."""
Keywords: TypeAlias = Mapping[str, Any]
"""Values of options, by name."""
NO_OPTION = {"option": False}
"""The metadata of a field that is no option."""
_SCALARS = (bool, int, float, str, Path)
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    help: str = ""
    check: Check | None = None
    panel: str | None = None
    """Its heading in ``--help``."""
    kind: Any = None
    """Its type on a command line and in a TOML file, where Python takes more. By default, the field's type."""
    parse: Callable[[Any], Any] | None = None
    """Turns what a command line gives into the keyword's value, or raises ``ValueError``."""
    metavar: str | None = None
    shown: str | None = None
    """What a default of None comes to."""
    commas: bool = False
    """Whether a command line takes several values with commas between them."""
    has_flag: bool = True
    recorded: bool = True
    """Whether summary.json lists it among the settings. A study records those that it was read with itself."""
    # The rest is the field's.
    name: str = ""
    annotation: Any = None
    default: Any = ...

    @property
    def flag(self) -> str:
        return self.name.replace("_", "-")

    @property
    def positional(self) -> bool:
        return self.default is ...

    @property
    def value_type(self) -> Any:
        """bool, int, float, str, ``Path`` or a list of one of them. None if no text can stand for its values."""
        return self.kind or _simple_type(self.annotation) or _simple_type(type(self.default))

    def is_default(self, value: object) -> bool:
        comparable = isinstance(value, str | Real) or type(value) is type(self.default) in (list, tuple)
        return value is self.default or (comparable and bool(value == self.default))


def _simple_type(annotation: Any) -> Any:
    origin, parts = get_origin(annotation), [one for one in get_args(annotation) if one not in (NoneType, ...)]
    if origin is Annotated:
        return _simple_type(parts[0])
    if origin in (Union, UnionType, Literal):
        kinds = {type(one) if origin is Literal else _simple_type(one) for one in parts}
        return kinds.pop() if len(kinds) == 1 else float if kinds == {int, float} else str if str in kinds else None
    if origin in (list, tuple, Sequence) and len(items := set(map(_simple_type, parts))) == 1:
        return GenericAlias(list, item) if (item := items.pop()) in _SCALARS else None
    return annotation if annotation in _SCALARS else None


def option(default: Any, help: str, check: Check | None = None, *, choices: Collection[str] = (), **more: Any) -> Any:
    """A field that is an option, or a positional argument if its default is ``...``. ``more`` is for ``Option``.

    ``choices`` are checked, and stand in ``--help`` for the value.
    """
    if choices:
        check, more = check or one_of(choices), more | {"metavar": "|".join(choices)}
    return field(default=default, metadata={Option: Option(help, check, **more)})


def count(least: int, most: int) -> Check:
    return partial(check_count, least=least, most=most)


def one_of(choices: Collection[str]) -> Check:
    return partial(check_choice, choices=choices)


def declared(group: type) -> Mapping[str, Option]:
    """A dataclass's options: its own, and then those of its bases from left to right.

    A plain field is an option too. If it only gives another default to a base's option, it keeps the help and limits.
    """
    return _declared(group)


@cache
def _declared(group: Any) -> Mapping[str, Option]:
    current = {one.name: one for one in fields(group) if one.init and one.metadata != NO_OPTION}
    found: dict[str, Option | None] = {}
    for base in group.__mro__:
        for name in filter(current.__contains__, get_annotations(base)):
            own = getattr(base, "__dataclass_fields__", current).get(name, current[name])
            if not found.get(name):
                found.pop(name, None)
                found[name] = own.metadata.get(Option)
    options = {}
    for name, described in found.items():
        one, described = current[name], described or Option()
        default = one.default if one.default_factory is MISSING else one.default_factory()
        options[name] = replace(described, name=name, annotation=_annotation(group, one), default=default)
    return options


def _annotation(group: type, one: Field[Any]) -> Any:
    """A field's type. Text stays text if it names what its module imports only for type checkers."""
    if not isinstance(one.type, str):
        return one.type
    owner = next(base for base in group.__mro__ if one.name in get_annotations(base))
    try:
        holder = SimpleNamespace(__annotations__={one.name: one.type})
        return get_type_hints(holder, vars(sys.modules[owner.__module__]))[one.name]
    except (NameError, KeyError):
        return one.type


@dataclass(frozen=True, eq=False, repr=False)
class Options:
    """A group of options, which are checked when it is made.

    Groups do without ``eq`` and ``repr``: each generated method is compiled anew whenever ``--help`` runs.
    """

    def __post_init__(self) -> None:
        for one in declared(type(self)).values():
            if one.check and (value := getattr(self, one.name)) is not one.default:
                one.check(one.flag, value)


@dataclass_transform(kw_only_default=True, eq_default=False, frozen_default=True)
class KeywordOptions(Options):
    """Each subclass is a frozen dataclass. Its fields are keyword-only, unless the class says ``kw_only=False``."""

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        dataclass(cls, frozen=True, eq=False, repr=False, kw_only=kw_only)


def changed(options: object, *groups: type) -> dict[str, Any]:
    """The options that differ from their defaults: those of these groups, or else all."""
    own = declared(type(options))
    names = [name for group in groups for name in declared(group)] or own
    return {name: value for name in names if not own[name].is_default(value := getattr(options, name))}


def part_of(options: object, group: type[T]) -> T:
    """One group of a command's options, or a class that inherits its fields from one."""
    return group(**{name: getattr(options, name) for name in declared(group)})


def check_keywords(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            near = get_close_matches(name.lower(), known, 1)
            fix = f"Did you mean {near[0]!r}?" if near else f"It has {', '.join(map(repr, known))}."
            raise InputError(f"{owner} has no option {name!r}. {fix}")


def describe(function: F, options: Iterable[Option], parameters: Iterable[Parameter] = ()) -> F:
    """Makes ``inspect.signature`` and ``help`` show these options, among the given parameters."""
    every, lines = list(parameters), [cleandoc(function.__doc__ or "")]
    lines += [] if "\nArgs:" in lines[0] else ["\nArgs:"]
    for one in options:
        kind = Parameter.POSITIONAL_OR_KEYWORD if one.positional else Parameter.KEYWORD_ONLY
        default = Parameter.empty if one.positional else one.default
        every.append(Parameter(one.name, kind, default=default, annotation=one.annotation))
        values = f" One of {one.metavar.replace('|', ', ')}." if one.metavar and one.check else ""
        values += " Several may be given." * (get_origin(one.value_type) is list)
        text = f"{one.name}: {one.help}{values}{f' Default: {one.shown}.' if one.shown else ''}"
        lines.append(
            textwrap.fill(text, 110, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)
        )
    every.sort(key=lambda parameter: parameter.kind)
    vars(function)["__signature__"] = signature(function).replace(parameters=every)
    function.__doc__ = "\n".join(lines)
    return function


def takes(group: type) -> Callable[[F], F]:
    """For a function whose ``**keywords`` are this group's options, which it reads with ``from_keywords``."""

    def decorate(function: F) -> F:
        own = [one for one in signature(function).parameters.values() if one.kind != one.VAR_KEYWORD]
        return describe(function, declared(group).values(), own)

    return decorate


def from_keywords(group: type[T], keywords: Keywords, owner: str) -> T:
    check_keywords(owner, keywords, declared(group))
    return group(**keywords)
