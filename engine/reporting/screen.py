"""Fits a result's answer to one screen of a terminal, and a table to a terminal's width."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from genesift.engine.names import counted
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table

COLUMNS, LINES = 80, 21
"""Three more lines say where the results are."""
GAP = 2
"""Between a table's columns."""
_LEAST_ROWS, _MOST_ROWS = 3, 12
_MOST_FORCED = 2
_FIRST_COLUMN = 0.6
"""The largest share of the width that the names of the rows may take."""


class Fitted(NamedTuple):
    table: Table
    widths: list[int]


def fitted(table: Table, room: int) -> list[Fitted]:
    """The table in parts of at most this width, each with the first column. Titles wrap before any cell does."""
    cells = [max((cell_len(row[k]) for row in table.rows), default=1) for k in range(len(table.columns))]
    whole = [max(width, cell_len(title)) for width, title in zip(cells, table.columns, strict=True)]
    if sum(whole) + GAP * (len(whole) - 1) <= room:
        return [Fitted(table, whole)]
    widths = [max([width, *map(cell_len, title.split())]) for width, title in zip(cells, table.columns, strict=True)]
    first = min(widths[0], int(_FIRST_COLUMN * room))
    widths = [first, *(max(min(width, room - first - GAP), 1) for width in widths[1:])]
    parts = [[0]]
    for k in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[j] + GAP for j in parts[-1]) + widths[k] > room:
            parts.append([0])
        parts[-1].append(k)
    return [
        Fitted(
            Table([table.columns[k] for k in part], [[row[k] for k in part] for row in table.rows]),
            [widths[k] for k in part],
        )
        for part in parts
    ]


def _lines(text: str, width: int = COLUMNS) -> int:
    return len(textwrap.wrap(text, max(width, 1), break_on_hyphens=False)) or 1


def _height(blocks: Iterable[Block]) -> int:
    """A table has a rule under its titles, and a blank line above it."""
    height = 0
    for block in blocks:
        if isinstance(block, Table):
            table, widths = fitted(block, COLUMNS)[0]
            height += 2 + sum(max(map(_lines, row, widths)) for row in (table.columns, *table.rows))
        elif isinstance(block, Heading | Paragraph):
            height += _lines(block.text)
    return height


def one_screen(answer: Sequence[Block], serious: int = 0, closing: Sequence[Block] = ()) -> list[Block]:
    """The title and paragraphs of ``answer``, as many of its cautions as fit, and the top of its first table.

    Cautions come in order of rank. The first is shown whether or not it fits, and so is a second ``serious`` one.
    """
    cautions: list[Block] = [one for one in answer if isinstance(one, Paragraph) and one.style == "caution"]
    texts: list[Block] = [one for one in answer if isinstance(one, Heading | Paragraph) and one not in cautions]
    table = next((one for one in answer if isinstance(one, Table)), None)
    length = len(table.rows) if table else 0

    def screen(paragraphs: int, warnings: int, rows: int) -> list[Block]:
        top = [fitted(Table(table.columns, table.rows[:rows]), COLUMNS)[0].table] if table and rows else []
        rest = {"more result": len(texts) - paragraphs, "more caution": len(cautions) - warnings}
        left = [counted(count, noun) for noun, count in rest.items() if count] + ["more rows"] * (0 < rows < length)
        more = [Paragraph(f"The report has {' and '.join(left)}.")] if left else []
        return [*texts[:paragraphs], *cautions[:warnings], *top, *more, *closing]

    def most(screens: Iterable[tuple[int, list[Block]]], least: int) -> int:
        return max((count for count, blocks in screens if _height(blocks) <= LINES), default=least)

    forced, rows = min(len(cautions), max(serious, 1), _MOST_FORCED), min(length, _LEAST_ROWS)
    paragraphs = most(((k, screen(k, 0, 0)) for k in range(1, min(len(texts), LINES) + 1)), len(texts))
    warnings = most(((k, screen(paragraphs, k, rows)) for k in range(forced, min(len(cautions), LINES) + 1)), forced)
    rows = most(((k, screen(paragraphs, warnings, k)) for k in range(rows, min(length, _MOST_ROWS) + 1)), rows)
    return screen(paragraphs, warnings, rows)
