"""Prints reports and messages. Users' text is never read as markup, or as terminal control codes."""

import re
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from genesift.engine.reporting.folder import PAGE
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table, without_plots
from genesift.engine.reporting.screen import GAP, Fitted, fitted

_STYLES = {"plain": "", "headline": "bold", "caution": "yellow"}
_WIDEST = 110


def _text(text: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", text), style)


def show(blocks: Iterable[Block]) -> None:
    console = Console(highlight=False)
    width = min(console.width, _WIDEST)
    for k, block in enumerate(without_plots(blocks)):
        if isinstance(block, Heading):
            console.line(min(k, 1))
            console.print(_text(block.text, "bold underline"), width=width)
        elif isinstance(block, Paragraph) and block.style == "command":
            console.print(_text(block.text), soft_wrap=True)
        elif isinstance(block, Paragraph):
            console.print(_text(block.text, _STYLES[block.style]), width=width)
        elif isinstance(block, Table):
            for part in fitted(block, console.width):
                console.line()
                console.print(_table(part))


def _table(part: Fitted) -> RichTable:
    """One space of the gap between two columns is the box's, and the rest is the right one's."""
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for k, (title, width) in enumerate(zip(part.table.columns, part.widths, strict=True)):
        table.add_column(
            _text(title), justify="right" if k else "left", overflow="fold", width=width + (GAP - 1) * (k > 0)
        )
    for row in part.table.rows:
        table.add_row(*map(_text, row))
    return table


def show_result(blocks: Iterable[Block], device: str, out: Path, *, whole: bool) -> None:
    show(blocks)
    report = f"Full report: {out / PAGE}" + " (or pass --verbose)" * (not whole)
    lines = _text(f"Ran on the {device}. The results are in {out}"), _text(report, "bold")
    Console().print(Text(), *lines, sep="\n", soft_wrap=True)


def show_error(message: str) -> None:
    Console(stderr=True).print(_text("Error:", "bold red"), _text(message), soft_wrap=True)


def show_command(command: str) -> None:
    """On one line, so that it can be pasted."""
    Console(highlight=False).print(Text("Try:\n"), _text(command), sep="", soft_wrap=True)
