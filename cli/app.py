"""The program. Each command is made from the declaration of its options."""

import io
import sys
from collections.abc import Callable, Mapping
from inspect import Signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

import genesift
from genesift.cli.flags import VERBOSE, flags_of, plug_ins_in
from genesift.cli.running import run, talking_to_the_user
from genesift.engine.api.options import COMMANDS
from genesift.engine.options.groups import CommandOptions, OutputOptions


def _function_of(kind: type[CommandOptions], plug_ins: Mapping[str, type]) -> Callable[..., None]:
    flags = flags_of(kind, plug_ins)
    # A plug-in's own option of that name keeps its flag.
    reports = issubclass(kind, OutputOptions) and all(flag.option.name != VERBOSE.name for flag in flags)

    def function(**values: Any) -> None:
        given = [flag.keyword(values[flag.option.name]) for flag in flags]
        keywords = {name: value for keyword in given for name, value in keyword.items()}
        run(kind.command, keywords, verbose=reports and values[VERBOSE.name])

    parameters = [flag.parameter(kind.command) for flag in flags] + [VERBOSE] * reports
    vars(function)["__signature__"] = Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    function.__doc__ = kind.__doc__
    return function


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """A command line that names plug-ins gets a command with their flags too."""
        name, command, words = super().resolve_command(ctx, args)
        with talking_to_the_user():
            plug_ins = plug_ins_in(COMMANDS[name], words) if name in COMMANDS else {}
        if name and plug_ins:
            extended = typer.Typer(add_completion=False)
            extended.command(name)(_function_of(COMMANDS[name], plug_ins))
            command = get_command(extended)
        return name, command, words


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _name, _kind in COMMANDS.items():
    app.command(_name)(_function_of(_kind, {}))


@app.command()
def devices() -> None:
    """List the CPU and GPUs that genesift can use."""
    with talking_to_the_user():
        for device in genesift.devices():
            state = "usable" if device.usable else "not usable"
            typer.echo(f"{device.kind}: {device.description}, {state}{f' ({device.note})' if device.note else ''}")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"genesift {genesift.__version__}")
        raise typer.Exit


@app.callback()
def _genesift(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find a small gene signature in expression data, and estimate how well it performs in a new cohort.

    The outcome can be cases against controls, several classes, survival or a numeric trait.

    Start with 'genesift demo', or with 'genesift inspect FILE' on your own data.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="genesift")
