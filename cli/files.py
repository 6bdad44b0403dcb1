"""The command that looks into a file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import genesift
from genesift.cli.running import talking_to_the_user


def inspect(
    file: Annotated[Path, Argument(help="An expression file, a cohort folder or a platform.", show_default=False)],
    samples: Annotated[Path | None, Option(help="Its sample sheet, if it has none of its own.")] = None,
) -> None:
    """Show what a file holds, which columns could be the label, and the find command to try."""
    from genesift.cli.display import show, show_command

    with talking_to_the_user():
        found = genesift.inspect(file, samples=samples or ())
    show(found.report())
    if found.command:
        show_command(found.command)
