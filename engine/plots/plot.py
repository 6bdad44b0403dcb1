"""A figure as a recipe: its numbers are worked out, and it is drawn, only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

if TYPE_CHECKING:
    from genesift.engine.plots.canvas import Canvas

Draw: TypeAlias = Callable[["Canvas", pd.DataFrame], None]


@dataclass(frozen=True, eq=False)
class Plot:
    """A block of a report. Making one must cost nothing, so all work belongs in its two functions."""

    name: str
    """An identifier, for its files and for the result's ``plot_NAME`` method."""
    title: str
    caption: str
    numbers: Callable[[], pd.DataFrame]
    """Gives the tidy table that is saved beside the figure."""
    draw: Draw
    """Draws that table on an empty figure. Users' text goes through ``marks.label``."""

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.numbers()

    def figure(self) -> "Canvas":
        from genesift.engine.plots.canvas import Canvas, styled

        table = self.table
        with styled():
            figure = Canvas()
            self.draw(figure, table)
        return figure
