"""The parts of a report. All text in them is plain, never markup."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from genesift.engine.plots.plot import Plot


class Heading(NamedTuple):
    """The first is the title of the page."""

    text: str


class Paragraph(NamedTuple):
    text: str
    style: str = "plain"
    """``plain``, ``headline``, ``caution``, or ``command`` for a line that is to be pasted."""


class Table(NamedTuple):
    """The first column names the row, and the others are aligned as numbers."""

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
