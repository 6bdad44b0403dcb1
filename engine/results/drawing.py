"""Draws a result's plots, each on its own, so that one that fails costs no other."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from genesift.engine.plots.plot import Plot
from genesift.engine.results.folder import FIGURES
from genesift.engine.results.texts import as_csv

SWITCH = "GENESIFT_FIGURES"
_LONGEST_CAUSE = 200


def figures_wanted() -> bool:
    return os.environ.get(SWITCH, "").strip().lower() not in ("0", "no", "off", "false")


@dataclass
class Drawings:
    pictures: dict[str, str] = field(default_factory=dict)
    """Each plot's SVG, by its name."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each of the others has none."""
    files: dict[str, str] = field(default_factory=dict)
    """The numbers of a plot are kept even if it could not be drawn."""
    interrupted: bool = False


def draw_all(plots: Iterable[Plot]) -> Drawings:
    """Ctrl-C ends the drawing, and keeps what was finished."""
    drawings = Drawings()
    for plot in plots:
        try:
            if not drawings.interrupted:
                drawings.files[f"{FIGURES}/{plot.name}.csv"] = as_csv(plot.table)
                drawings.files[f"{FIGURES}/{plot.name}.svg"] = drawings.pictures[plot.name] = plot.figure().svg()
        except KeyboardInterrupt:
            drawings.interrupted = True
        except Exception as error:  # Whatever it is, the results are worth more than the figure.
            drawings.failed[plot.name] = f"{type(error).__name__}: {error}"[:_LONGEST_CAUSE].rstrip(":. ")
        if drawings.interrupted and plot.name not in drawings.pictures:
            drawings.failed[plot.name] = "drawing was interrupted"
    return drawings
