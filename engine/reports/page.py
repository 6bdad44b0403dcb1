"""A report as one web page, and its answer as a notebook shows it."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from genesift.engine.reports.blocks import Block, Heading, Paragraph, Table

if TYPE_CHECKING:
    from jinja2 import Environment

NOTEBOOK_ROWS = 10


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("genesift.engine.reports")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    return templates


def as_page(
    summary: Mapping[str, Any], blocks: Sequence[Block], pictures: Mapping[str, str], failed: Mapping[str, str]
) -> str:
    """``pictures`` has the SVG of each plot that was drawn, and ``failed`` the cause for each of the others."""
    title = blocks[0].text if isinstance(blocks[0], Heading) else ""
    return (
        _templates()
        .get_template("page.html")
        .render(summary=summary, title=title, blocks=blocks[bool(title) :], pictures=pictures, failed=failed)
    )


def as_notebook_html(blocks: Sequence[Block], plots: Sequence[str] = (), *, whole: bool = False) -> str:
    """Tables are cut short. Unless the report is to be shown ``whole``, only its answer is."""
    shown = blocks if whole else _answer(blocks)
    return _templates().get_template("notebook.html").render(blocks=shown, most=NOTEBOOK_ROWS, plots=plots)


def _answer(blocks: Sequence[Block]) -> list[Block]:
    """The title, the headlines or else the first paragraph, the first table, and the cautions."""
    paragraphs = [block for block in blocks if isinstance(block, Paragraph)]
    return [
        *[block for block in blocks if isinstance(block, Heading)][:1],
        *([block for block in paragraphs if block.style == "headline"] or paragraphs[:1]),
        *[block for block in blocks if isinstance(block, Table)][:1],
        *(block for block in paragraphs if block.style == "caution"),
    ]
