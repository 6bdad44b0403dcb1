"""Draws the arrays' box plots as SVG."""

import io
import warnings
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.arrays.quality import STAGES

MOST_NAMED = 150
"""With more arrays than this, the rows get thinner and are numbered."""

_WIDTH_INCHES, _ROW_INCHES, _AXIS_INCHES = 9, 0.17, 1
_LONGEST_NAME = 32
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "genesift", "text.parse_math": False, "font.size": 8}


def box_plots(boxes: pd.DataFrame) -> str:
    """A panel for each stage, with a row for each array."""
    from matplotlib import style
    from matplotlib.figure import Figure

    samples = boxes["sample"].unique().tolist()
    height, svg = _ROW_INCHES * min(len(samples), MOST_NAMED), io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # Names stay text, which the browser draws with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH_INCHES, height + _AXIS_INCHES), layout="constrained")
        for k, (stage, title) in enumerate(STAGES.items()):
            axes = figure.add_subplot(1, len(STAGES), k + 1, title=title, ylim=(len(samples) + 0.5, 0.5))
            _draw(axes, boxes[boxes["stage"] == stage], 72 * height / len(samples))
            if k:
                axes.set_yticks([])
            elif len(samples) <= MOST_NAMED:
                axes.set_yticks(range(1, len(samples) + 1), [_label(sample) for sample in samples])
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _draw(axes: Any, boxes: pd.DataFrame, row_points: float) -> None:
    rows = np.arange(1, len(boxes) + 1)
    axes.hlines(rows, boxes["lower_whisker"], boxes["upper_whisker"], "#1c2430", linewidth=0.06 * row_points)
    axes.hlines(rows, boxes["lower_quartile"], boxes["upper_quartile"], "#56b4e9", linewidth=0.7 * row_points)
    axes.vlines(boxes["median"], rows - 0.35, rows + 0.35, "#1c2430", linewidth=1.2)


def _label(sample: str) -> str:
    """Both ends of a long name are kept. XML has no way to hold control codes."""
    half = _LONGEST_NAME // 2
    short = sample if len(sample) <= _LONGEST_NAME else f"{sample[:half]}…{sample[1 - half :]}"
    return "".join(letter if letter.isprintable() else "?" for letter in short)
