"""The command that looks at this machine."""

import typer

import genesift
from genesift.cli.running import talking_to_the_user


def devices() -> None:
    """Show which hardware is usable."""
    with talking_to_the_user():
        for device in genesift.devices():
            state = "usable" if device.usable else "not usable"
            typer.echo(f"{device.kind}: {device.description}, {state}{f' ({device.note})' if device.note else ''}")
