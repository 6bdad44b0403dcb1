"""A command's flags, from the declarations of its options and of its strategies'."""

from collections.abc import Mapping, Sequence
from inspect import Parameter
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import typer

from genesift.engine.api.options import SearchCommand
from genesift.engine.methods.options import BUILT_IN, merged, strategy_keywords
from genesift.engine.options.declaration import Option, declared
from genesift.engine.options.groups import (
    HARDWARE,
    OUTCOME,
    RESULTS,
    SELECTION,
    STAGES,
    VALIDATION,
    CommandOptions,
    OmicsOptions,
)

_PANEL_ORDER = {OUTCOME: -4, SELECTION: -3, RESULTS: -2, VALIDATION: -1, STAGES: 1, HARDWARE: 2}
"""The other panels count as 0, and keep the order in which they are declared."""
_METAVARS: dict[type, str] = {int: "INTEGER", float: "NUMBER", str: "TEXT", Path: "PATH"}
_VERBOSE = typer.Option("--verbose", help="Print the whole report, not only its summary.", rich_help_panel=RESULTS)
VERBOSE = Parameter("verbose", Parameter.KEYWORD_ONLY, annotation=Annotated[bool, _VERBOSE], default=False)
"""The command line's alone, since the Python functions print nothing."""


class Flag(NamedTuple):
    """An option, or a positional argument, on the command line."""

    option: Option
    of_strategy: bool = False
    """Such an option is passed on only if it is given, since the other strategies would refuse it."""
    panel: str | None = None
    hidden: bool = False

    def parameter(self, command: str) -> Parameter:
        one, kind = self.option, self.option.value_type
        if one.positional:
            argument = typer.Argument(help=one.help, metavar=one.metavar, show_default=False)
            return Parameter(one.name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind, argument])
        negated = kind is bool and (self.of_strategy or one.default)
        repeats = get_origin(kind) is list and one.metavar != "COLUMNS"
        flag = typer.Option(
            f"--{one.flag}/--no-{one.flag}" if negated else f"--{one.flag}",
            help=f"{one.help} Can be repeated.".strip() if repeats else one.help,
            metavar=one.metavar or _METAVARS.get(get_args(kind)[0] if get_origin(kind) is list else kind),
            show_default=self._shown_default,
            rich_help_panel=one.panel or self.panel,
            hidden=self.hidden,
        )
        default = Path(f"genesift-{command}") if one.name == "out" else self._default
        return Parameter(one.name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind | None, flag], default=default)

    def keyword(self, value: Any) -> dict[str, Any]:
        """What the Python function is given for this value from the command line."""
        one = self.option
        if value in (None, [], self._default):
            return {}
        try:
            value = one.parse(value) if one.parse else value
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint=f"--{one.flag}") from None
        return {one.name: tuple(value) if isinstance(value, list) and isinstance(one.default, tuple) else value}

    @property
    def _default(self) -> Any:
        one = self.option
        plain = type(one.default) is one.value_type and one.default is not False and not self.of_strategy
        return one.default if plain else None

    @property
    def _shown_default(self) -> str | bool:
        one = self.option
        if one.shown or self._default is not None or one.name == "out":
            return one.shown or True
        return False if one.default in (None, (), []) or one.default is False else str(one.default)


def flags_of(kind: type[CommandOptions], plug_ins: Mapping[str, type]) -> list[Flag]:
    """In the order of ``--help``. Omics tables are accepted everywhere, but shown only where they can be used."""
    own, searches = declared(kind), issubclass(kind, SearchCommand)
    flags = {name: Flag(one, hidden=name in declared(OmicsOptions) and not searches) for name, one in own.items()}
    for name, one in merged(kind.strategy_groups if issubclass(kind, SearchCommand) else ()).items():
        flags.setdefault(name, Flag(one, of_strategy=True))
    for (strategy, _), one in strategy_keywords(plug_ins, own).items():
        flags.setdefault(one.name, Flag(one, of_strategy=True, panel=f"The {strategy} strategy"))
    usable = [flag for flag in flags.values() if flag.option.has_flag and flag.option.value_type]
    return sorted(usable, key=lambda flag: _PANEL_ORDER.get(flag.option.panel or "", 0))


def plug_ins_in(kind: type[CommandOptions], words: Sequence[str]) -> dict[str, type]:
    """Imports the plug-ins that a command line asks for, and no other. ``--help`` needs them to be named."""
    if (option := declared(kind).get("strategy")) is None:
        return {}
    words = words[: words.index("--")] if "--" in words else words
    parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--strategy=") else [word])]
    names = [value for flag, value in pairwise(parts) if flag == "--strategy"]
    if option.commas:
        names = [name.strip() for text in names for name in text.split(",")]
        names = names or ([] if "--help" in words else [option.default])
    if not (names := [name for name in (names if option.commas else names[-1:]) if name and name not in BUILT_IN]):
        return {}
    from genesift.engine.methods.registry import strategy_class, strategy_names

    names = [one for name in names for one in (strategy_names() if name == option.default else [name])]
    return {name: strategy_class(name) for name in names if name not in BUILT_IN}
