"""The numbers of the box plots, and the arrays that they mark as odd."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.names import listing
from genesift.kernels.arrays import Floats
from genesift.kernels.rma.quantiles import quantile

STAGES = {"raw": "Raw log2 intensity", "normalised": "Normalised", "relative": "Less each feature's median"}
WHISKER = 1.5
"""In heights of the box."""
ODD_SPREAD = 2
"""An array is odd if its relative box is this many times as long as the median array's."""
FEWEST_COMPARED = 4


class Box(NamedTuple):
    lower_whisker: float
    lower_quartile: float
    median: float
    upper_quartile: float
    upper_whisker: float


def box(ordered: Floats) -> Box:
    """Of values in rising order. A whisker ends at the last value within reach."""
    lower, median, upper = (quantile(ordered, share) for share in (0.25, 0.5, 0.75))
    reach = WHISKER * (upper - lower)
    first, end = ordered.searchsorted(lower - reach), ordered.searchsorted(upper + reach, "right")
    return Box(min(ordered[first], lower), lower, median, upper, max(ordered[end - 1], upper))


def box_table(samples: Sequence[str], raw: Sequence[Box], values: Floats) -> pd.DataFrame:
    """A row for each stage and array. Quantiles make the normalised boxes alike, but not the relative ones."""
    typical = np.median(values, axis=0)
    stages = (raw, [box(np.sort(row)) for row in values], [box(np.sort(row - typical)) for row in values])
    rows = [
        (sample, stage, *numbers)
        for stage, boxes in zip(STAGES, stages, strict=True)
        for sample, numbers in zip(samples, boxes, strict=True)
    ]
    return pd.DataFrame(rows, columns=["sample", "stage", *Box._fields])


def odd_array_cautions(boxes: pd.DataFrame) -> list[str]:
    relative = boxes[boxes["stage"] == "relative"]
    spread = relative["upper_quartile"] - relative["lower_quartile"]
    odd = relative["sample"][spread > ODD_SPREAD * spread.median()]
    if len(relative) < FEWEST_COMPARED or odd.empty:
        return []
    return [
        f"The values of {listing(odd)} lie over {ODD_SPREAD} times as far from each feature's median as is usual "
        "here. That can mean a failed array or another tissue. No array was left out."
    ]
