"""The parts of a report, and their form as a web page. All text in them is plain, never markup."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple, TypeAlias


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    text: str
    style: str = "plain"
    """``plain``, ``headline`` or ``caution``."""


class Table(NamedTuple):
    """The first column names the row, and the others are aligned as numbers."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Figure(NamedTuple):
    """A picture for the web page. A terminal leaves it out."""

    svg: str
    caption: str


Block: TypeAlias = Heading | Paragraph | Table | Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2rem; font-size: 1.2rem }
p { overflow-wrap: anywhere }
.headline { font-weight: 600 }
.caution { border-left: 4px solid #e69f00; background: #fdf6e7; padding: .4rem .8rem }
figure { margin: 1rem 0 }
img { max-width: 100% }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #d9dee5; white-space: nowrap }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
"""


def _row(cells: Iterable[str], tag: str) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _element(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h2>{escape(block.text)}</h2>"
    if isinstance(block, Paragraph):
        return f'<p class="{block.style}">{escape(block.text)}</p>'
    if isinstance(block, Figure):
        source, caption = b64encode(block.svg.encode()).decode(), escape(block.caption)
        image = f'<img src="data:image/svg+xml;base64,{source}" alt="{caption}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
    rows = "\n".join([_row(block.columns, "th"), *(_row(row, "td") for row in block.rows)])
    return f'<div class="table"><table>\n{rows}\n</table></div>'


def as_html(title: str, blocks: Iterable[Block]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    body = "\n".join(map(_element, blocks))
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}<title>{escape(title)}</title><style>{_STYLE}</style></head>\n'
        f"<body>\n<h1>{escape(title)}</h1>\n{body}\n</body></html>\n"
    )
