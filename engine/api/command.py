"""Makes a command's public function, and turns the options that commands share into a device and a signature."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from os.path import isdir
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar, overload

from genesift.engine.api.options import SearchCommand
from genesift.engine.data.study import InputFile
from genesift.engine.errors import InputError
from genesift.engine.io.files import IN_MEMORY, as_setting, input_file
from genesift.engine.methods.options import merged, strategy_keywords
from genesift.engine.methods.registry import OURS, strategy_class, strategy_names
from genesift.engine.model.signature import Signature
from genesift.engine.model.signature_file import FILE_NAME, load_signature, to_record
from genesift.engine.model.strategy import Strategy
from genesift.engine.names import quoted
from genesift.engine.options.declaration import Keywords, check_keywords, declared, describe
from genesift.engine.options.groups import CommandOptions, DeviceOptions, OnePath, OutputOptions
from genesift.engine.reporting.folder import check_folder
from genesift.kernels.devices.base import Check, Device
from genesift.kernels.devices.selection import select_device

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=CommandOptions)
S = TypeVar("S", bound=SearchCommand)


@overload
def command(kind: type[S], *, saves: bool = True) -> Callable[[Callable[[S], R]], Callable[..., R]]: ...
@overload
def command(kind: Callable[P, C], *, saves: bool = True) -> Callable[[Callable[[C], R]], Callable[P, R]]: ...
def command(kind: Any, *, saves: bool = True) -> Callable[[Callable[[Any], Any]], Callable[..., Any]]:
    """Turns a function of an options object into one of its arguments and keywords.

    It checks ``out`` first and saves the result there at the end, unless the command does that itself.
    """
    own = declared(kind)
    of_strategies = merged(kind.strategy_groups) if issubclass(kind, SearchCommand) else {}
    of_strategies = {name: one for name, one in of_strategies.items() if name not in own}
    takes_plug_ins = "strategy" in own

    def make_options(arguments: Keywords) -> Any:
        given = {name: value for name, value in arguments.items() if name in own}
        if issubclass(kind, SearchCommand):
            unset = [name for name, one in of_strategies.items() if one.default is None is arguments.get(name)]
            given["strategy_options"] = {k: value for k, value in arguments.items() if k not in (*own, *unset)}
        return kind(**given)

    def decorate(body: Callable[[Any], Any]) -> Callable[..., Any]:
        @wraps(body)
        def public(*arguments: Any, **keywords: Any) -> Any:
            if not takes_plug_ins:
                check_keywords(kind.command, keywords, [*own, *of_strategies])
            bound = signature(public).bind(*arguments, **keywords)
            options = make_options(dict(zip(bound.arguments, bound.args, strict=False)) | keywords)
            if not (saves and isinstance(options, OutputOptions) and options.folder):
                return body(options)
            _check_out(options.folder, options)
            result = body(options)
            result.save(options.folder, overwrite=options.overwrite)
            return result

        more = [Parameter("plug_in_options", Parameter.VAR_KEYWORD)] * takes_plug_ins
        return describe(public, [*own.values(), *of_strategies.values()], more)

    return decorate


def _check_out(out: Path, options: OutputOptions) -> None:
    given = getattr(options, "signature", None)
    if given is not None and isdir(out) and _holds_signature(out, as_locked(given).signature):  # noqa: PTH112
        raise InputError(f"{out} holds the signature, which is an input, and is kept as it is. Choose another --out.")
    check_folder(out, options.overwrite)


def strategy_settings(options: CommandOptions, strategy: Strategy) -> dict[str, Any]:
    """Its settings, under keywords that leave the command's own alone."""
    keywords = strategy_keywords({strategy.name: type(strategy)}, declared(type(options)))
    renamed = {name: one.name for (_, name), one in keywords.items() if name in declared(type(options))}
    return {renamed.get(name, name): value for name, value in strategy.settings.items()}


def as_device(device: str | Device, kernels: Iterable[Check] = ()) -> Device:
    return select_device(DeviceOptions(device=device).device, *kernels)


class Locked(NamedTuple):
    signature: Signature
    setting: str
    """How summary.json names it."""
    inputs: list[InputFile]


def read_signature(path: OnePath) -> Signature:
    """Read a ``signature.json``, or the one in a result folder."""
    return load_signature(_signature_path(path), _installed_strategy)


def _signature_path(path: OnePath) -> Path:
    return Path(path) / FILE_NAME if isdir(path) else Path(path)  # noqa: PTH112 (Path raises on a long name)


def _installed_strategy(name: str) -> type[Strategy]:
    if name not in OURS and name not in strategy_names():
        raise InputError(
            f"its 'strategy' is {quoted(name)}, which is not installed. Install the package that provides it, "
            "register its class with genesift.register_strategy, or upgrade genesift."
        )
    return strategy_class(name)


def _holds_signature(folder: Path, signature: Signature) -> bool:
    try:
        return to_record(read_signature(folder / FILE_NAME)) == to_record(signature)
    except InputError:
        return False


def as_locked(given: Signature | OnePath) -> Locked:
    if isinstance(given, Signature):
        return Locked(given, IN_MEMORY, [])
    path = _signature_path(given)
    return Locked(read_signature(path), as_setting(path)[0], [input_file(path)])
