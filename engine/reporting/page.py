"""The blocks of a report, whose text is never markup, and how they become a web page or a notebook's output."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from genesift.engine.plots.plot import Plot

if TYPE_CHECKING:
    from jinja2 import Environment

NOTEBOOK_ROWS = 10
_FLAG = re.compile(r"(?<!\S)(\(?--[a-z-]{1,24}[.,:;)]?)(?!\S)")
"""A browser would break the line after its dashes."""


class Heading(NamedTuple):
    """The first is the title of the page."""

    text: str


class Paragraph(NamedTuple):
    text: str
    style: str = "plain"
    """``plain``, ``headline``, ``caution``, or ``command`` for a line that is to be pasted."""


class Table(NamedTuple):
    """The first column names the row, and the others hold numbers or text."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


Block: TypeAlias = Heading | Paragraph | Table | Plot
"""A plot appears on the page, where it stands among the blocks. A terminal leaves it out."""


def without_plots(blocks: Iterable[Block]) -> list[Block]:
    """Also without the headings that had only plots under them."""
    given = list(blocks)
    kept = [(k, block) for k, block in enumerate(given) if not isinstance(block, Plot)]
    following = [*kept[1:], (len(given), Heading(""))]
    return [
        block
        for (k, block), (then, after) in zip(kept, following, strict=False)
        if not (isinstance(block, Heading) and isinstance(after, Heading) and then > k + 1)
    ]


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("genesift.engine.reporting")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    templates.filters["around_flags"] = _FLAG.split
    return templates


def as_page(command: str, blocks: Sequence[Block], pictures: Mapping[str, str], failed: Mapping[str, str]) -> str:
    """``pictures`` has the SVG of each plot that was drawn, and ``failed`` the cause for each of the others."""
    title = blocks[0].text if isinstance(blocks[0], Heading) else ""
    page = _templates().get_template("page.html")
    return page.render(command=command, title=title, blocks=blocks[bool(title) :], pictures=pictures, failed=failed)


def as_notebook_html(blocks: Sequence[Block], plots: Sequence[str] = (), *, whole: bool = False) -> str:
    """Tables are cut short. Unless the report is to be shown ``whole``, only its answer is."""
    shown = blocks if whole else answer_of(blocks)
    return _templates().get_template("notebook.html").render(blocks=shown, most=NOTEBOOK_ROWS, plots=plots)


def headlines(blocks: Iterable[Block]) -> list[Block]:
    return [block for block in blocks if isinstance(block, Paragraph) and block.style == "headline"]


def answer_of(blocks: Sequence[Block]) -> list[Block]:
    """The title, the headlines or else the first paragraph, the first table, and the cautions."""
    paragraphs = [block for block in blocks if isinstance(block, Paragraph)]
    return [
        *[block for block in blocks if isinstance(block, Heading)][:1],
        *(headlines(blocks) or paragraphs[:1]),
        *[block for block in blocks if isinstance(block, Table)][:1],
        *(block for block in paragraphs if block.style == "caution"),
    ]
