"""The box plots of raw and normalised arrays."""

import textwrap

import numpy as np
import pandas as pd

from genesift.engine.arrays.quality import STAGES
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import INK, SKY

MOST_NAMED = 150
"""With more arrays than this, the rows get thinner and are numbered."""


def box_plots(boxes: pd.DataFrame) -> Plot:
    return Plot(
        "boxplots",
        "Each array before and after normalisation",
        "Quartiles and medians, with whiskers of up to 1.5 boxes. Normalisation makes the middle panel even, so a poor "
        "array shows on the right, as a long box or one away from 0.",
        lambda: boxes,
        _draw,
    )


def _draw(figure: Figure, table: pd.DataFrame) -> None:
    samples = table["sample"].unique().tolist()
    height, rows = marks.ROW_INCHES * min(len(samples), MOST_NAMED), np.arange(len(samples))
    row_points, dense = 72 * height / len(samples), len(samples) > MOST_NAMED
    figure.set_figheight(height + 0.9)
    for k, (stage, title) in enumerate(STAGES.items()):
        axes, boxes = figure.add_subplot(1, len(STAGES), k + 1), table[table["stage"] == stage]
        axes.set_title(textwrap.fill(title, 16))
        for ends, colour, share in (("whisker", INK, 0.06), ("quartile", SKY, 0.7)):
            low, high = boxes[f"lower_{ends}"], boxes[f"upper_{ends}"]
            axes.hlines(rows, low, high, colour, linewidth=share * row_points, rasterized=dense)
        axes.vlines(boxes["median"], rows - 0.35, rows + 0.35, INK, linewidth=1.2, rasterized=dense)
        marks.name_rows(axes, samples, 22, 0 if k else MOST_NAMED)
        if dense and not k:
            ticks = marks.spaced(len(samples), 21)
            axes.set_yticks(ticks, map(str, ticks + 1))
