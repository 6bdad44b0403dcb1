"""The result of ``normalize``: its report, with the box plots of raw and normalised arrays."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.io.arrays.rma import STAGES
from genesift.engine.names import counted, listing
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import INK, SKY
from genesift.engine.reporting.cohort_folders import write_expression
from genesift.engine.reporting.folder import Content
from genesift.engine.reporting.page import Block, Heading, Paragraph
from genesift.engine.reporting.result import Result
from genesift.engine.reporting.sections import cautions, input_notes

STEPS, MEDIAN_POLISH = ("RMA background", "quantile normalisation", "log2"), "median polish"
MOST_NAMED = 150
"""With more arrays than this, the rows get thinner and are numbered."""
DECIMALS = 8
"""Of the values in expression.csv."""


class Normalization(NamedTuple):
    maker: str
    steps: list[str]
    samples: Sequence[str]
    features: int


@dataclass(frozen=True, eq=False, repr=False)
class NormalizeResult(Result[Normalization]):
    """Normalised arrays, and how they looked before and after."""

    expression: pd.DataFrame
    """Samples × probe sets or probes, in log2."""

    @property
    def arrays(self) -> pd.DataFrame:
        """A row for each array: its file and its background."""
        return self.tables["arrays.csv"]

    @property
    def boxes(self) -> pd.DataFrame:
        """The numbers of the box plots."""
        return self.tables["boxplots.csv"]

    def report(self) -> list[Block]:
        found = self.details
        features, arrays = _features(found), counted(len(found.samples), "array")
        return [
            Heading(f"Normalised {found.maker} arrays"),
            Paragraph(f"expression.csv holds log2 values of {features} on {arrays}.", "headline"),
            Paragraph(f"Steps: {', '.join(found.steps)}."),
            *cautions(self.run),
            box_plots(self.boxes),
            *input_notes(self.run),
            Heading("Next"),
            self._next_step(),
        ]

    def _answer(self) -> list[Block]:
        return [*super()._answer(), self._next_step()]

    def _next_step(self) -> Paragraph:
        return Paragraph(
            f"Put a samples.csv beside expression.csv, with the columns sample ({listing(self.details.samples, 2)}, as "
            "in arrays.csv) and label. Then run: genesift find FOLDER --case LABEL. Add --platform FILE to map the "
            "probes to genes."
        )

    def _methods(self) -> list[str]:
        found, channel = self.details, self.run.settings["channel"]
        return [
            f"Raw intensities of {counted(len(found.samples), found.maker + ' array')}"
            f"{f' ({channel} channel)' if channel else ''} were corrected for background with RMA's model of normal "
            "noise and exponential signal, quantile normalised, and put on a log2 scale.",
            *["The probes of each probe set were summarised by median polish."] * (MEDIAN_POLISH in found.steps),
            f"That gave {_features(found)}.",
        ]

    def _other_files(self) -> dict[str, Content]:
        block = self.expression.columns, np.round(self.expression.to_numpy(), DECIMALS)
        return {"expression.csv": partial(write_expression, ["probe", *self.expression.index], [block])}


def _features(found: Normalization) -> str:
    return counted(found.features, "probe set" if MEDIAN_POLISH in found.steps else "probe")


def box_plots(boxes: pd.DataFrame) -> Plot:
    return Plot(
        "boxplots",
        "Each array before and after normalisation",
        "Quartiles and medians, with whiskers of up to 1.5 interquartile ranges. Quantile normalisation equalises the "
        "middle panel, so a poor array shows in the right panel, as a wide box or one not centred on 0.",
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
