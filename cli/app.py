"""The program, and its list of commands."""

import io
import sys
from typing import Annotated

import typer
from typer import Option

import genesift
from genesift.cli import files, machine, preparing, signatures, stages, sweeps

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _command in (
    signatures.find,
    signatures.predict,
    sweeps.compare,
    sweeps.sweep,
    stages.de,
    stages.explore,
    stages.network,
    stages.associate,
    files.inspect,
    preparing.fetch,
    preparing.normalize,
    signatures.demo,
    machine.devices,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"genesift {genesift.__version__}")
        raise typer.Exit


@app.callback()
def _genesift(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find a small diagnostic gene signature, and see honestly how well it holds in a new cohort."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="genesift")
