"""A small square panel for each cohort. They share one axes, since thirty axes would take seconds to lay out."""

from collections.abc import Mapping, Sequence

import numpy as np
from rich.cells import cell_len

from genesift.engine.plots import marks
from genesift.engine.plots.marks import Axes, Figure
from genesift.engine.plots.style import PALE, SMALL, WIDTH
from genesift.kernels.arrays import Floats

_AXIS_INCHES, _TITLE_INCHES, _GAP_INCHES = 0.62, 0.25, 0.17
_LETTER_INCHES, _LINE_INCHES = 0.066, 0.12


def tiles(
    figure: Figure, names: Sequence[object], x_ticks: Mapping[float, str], y_ticks: Mapping[float, str]
) -> tuple[Axes, Floats]:
    """The axes, and the lower left corner of each unit square in them. Ticks are placed from 0 to 1."""
    count = len(names)
    columns = min(count, 2 if count == 4 else 3 if count <= 9 else 4 if count <= 20 else 5)
    rows, inches = -(-count // columns), (WIDTH - _AXIS_INCHES) / columns - _GAP_INCHES
    titles = [_title(name, int((inches + _GAP_INCHES / 2) / _LETTER_INCHES)) for name in names]
    title_inches = _TITLE_INCHES + _LINE_INCHES * any("\n" in title for title in titles)
    across, down = 1 + _GAP_INCHES / inches, 1 + title_inches / inches
    corners = np.column_stack([np.arange(count) % columns * across, np.arange(count) // columns * -down])
    figure.set_figheight(rows * down * inches + 0.55)
    axes = figure.add_subplot()
    frame = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0), (np.nan, np.nan)])
    axes.plot(*(corners[:, None] + frame).reshape(-1, 2).T, color=PALE, linewidth=0.7, zorder=1)
    for title, (x, y) in zip(titles, corners, strict=True):
        axes.text(x, y + 1 + 0.03 / inches, title, va="bottom", fontsize=SMALL, linespacing=1, in_layout=False)
    last_row, first_column = corners[(rows - 1) * columns :, 0], corners[::columns, 1]
    for axis, starts, ticks in ((axes.xaxis, last_row, x_ticks), (axes.yaxis, first_column, y_ticks)):
        axis.set_ticks([start + place for start in starts for place in ticks], [*ticks.values()] * len(starts))
    axes.tick_params(length=0, labelsize=SMALL)
    axes.spines[:].set_visible(False)
    axes.set(xlim=(-0.04, (columns - 1) * across + 1.04), ylim=(corners[-1, 1] - 0.04, down))
    return axes, corners


def _title(name: object, width: int) -> str:
    """On two lines if need be, parted between words where it can be."""
    text = marks.label(name, 2 * width)
    if cell_len(text) <= width:
        return text
    cut = max(text.rfind(sign, len(text) // 4, width + 1) for sign in " _-") + 1 or len(text) // 2
    return "\n".join(marks.label(line, width) for line in (text[:cut].rstrip(" _"), text[cut:]))
