"""RMA on a set of arrays, and its quality checks. Each array is read once, and four bytes are kept for each probe."""

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.io.arrays.files import Arrays
from genesift.engine.names import counted, listing, quoted
from genesift.engine.progress import progress_bar
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.rma import (
    Background,
    HalfRanks,
    at_half_ranks,
    batches,
    expected_signal,
    fit_background,
    median_polish,
    quantile,
    rank,
)

STAGES = {"raw": "Raw log2 intensity", "normalised": "Normalised", "relative": "Relative log expression"}
WHISKER = 1.5
"""In heights of the box."""
OUTLIER_SPREAD = 2
"""An array is an outlier if its relative box is this many times as long as the median array's."""
MIN_ARRAYS_TO_COMPARE = 4
MAX_VALUES = 1 << 31
"""Arrays × probes."""
MAX_INTENSITY = 1e12
"""Scanners give 16 to 20 bits."""
MIN_PEAK_INTENSITY = 100
"""A raw array's brightest probe is above this."""


class Box(NamedTuple):
    lower_whisker: float
    lower_quartile: float
    median: float
    upper_quartile: float
    upper_whisker: float


class Normalised(NamedTuple):
    values: Floats
    """Samples × features, in log2."""
    backgrounds: list[Background]
    raw_boxes: list[Box]


def rma(arrays: Arrays, threads: int, progress: bool) -> Normalised:
    """Background, quantiles, log2 and median polish. The last leaves a feature of one probe as it is."""
    count, probes = len(arrays.samples), int(arrays.sizes.sum())
    if count * probes > MAX_VALUES:
        raise InputError(
            f"{arrays.files[0].parent}: {counted(count, 'array')} of {probes:,} probes exceed the limit of "
            f"{MAX_VALUES:,} values. Normalise each cohort on its own."
        )
    half_ranks, total = np.empty((count, probes), np.int32), np.zeros(probes)
    backgrounds, boxes = [], []
    pool = ThreadPoolExecutor(threads)
    try:
        with progress_bar("Reading arrays", count, progress) as advance:
            for signal, background, raw_box in pool.map(partial(_adjust, arrays, half_ranks), range(count)):
                total += signal
                backgrounds.append(background)
                boxes.append(raw_box)
                advance(1)
        logs = np.log2(at_half_ranks(total / count))
        single = probes == len(arrays.sizes)
        values = logs[half_ranks] if single else _summarise(logs, half_ranks, arrays.sizes, pool, progress)
    finally:
        pool.shutdown(cancel_futures=True)
    return Normalised(values, backgrounds, boxes)


def _adjust(arrays: Arrays, half_ranks: HalfRanks, k: int) -> tuple[Floats, Background, Box]:
    """Store an array's ranks, which the adjustment does not change, and give its adjusted values in rising order."""
    intensities = arrays.load(k)
    array = f"{arrays.files[k]}: the array {quoted(arrays.samples[k])}"
    _check_intensities(intensities, array)
    distinct, counts, half_ranks[k] = rank(intensities)
    ordered = np.repeat(distinct, counts)
    try:
        background = fit_background(ordered)
        signal = expected_signal(distinct, background)
    except ValueError as error:
        raise InputError(
            f"{array} does not fit RMA's background model: {error}, among {counted(len(ordered), 'probe')}. "
            "Give the raw values of all its probes, or leave it out."
        ) from None
    return np.repeat(signal, counts), background, box(np.log2(np.maximum(ordered, 1)))


def _check_intensities(intensities: Floats, array: str) -> None:
    if not (np.abs(intensities) <= MAX_INTENSITY).all():
        raise InputError(
            f"{array} has an intensity that is not a number, or exceeds {MAX_INTENSITY:.0e}. Get a complete, unedited "
            "copy of the file."
        )
    if intensities.max() <= MIN_PEAK_INTENSITY:
        raise InputError(
            f"{array} has no intensity above {MIN_PEAK_INTENSITY}, so it is blank or already log-transformed. Leave a "
            "blank array out, and give log-transformed values straight to find."
        )


def _summarise(logs: Floats, half_ranks: HalfRanks, sizes: Ints, pool: Executor, progress: bool) -> Floats:
    values = np.empty((len(half_ranks), len(sizes)))

    def polish(batch: tuple[Ints, Ints]) -> int:
        sets, probes = batch
        values[:, sets] = median_polish(logs[half_ranks.T[probes]]).T
        return probes.size

    with progress_bar("Summarising probe sets", half_ranks.shape[1], progress) as advance:
        for done in pool.map(polish, batches(sizes, len(half_ranks))):
            advance(done)
    return values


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


def outlier_cautions(boxes: pd.DataFrame) -> list[str]:
    relative = boxes[boxes["stage"] == "relative"]
    spread = relative["upper_quartile"] - relative["lower_quartile"]
    outliers = relative["sample"][spread > OUTLIER_SPREAD * spread.median()]
    if len(relative) < MIN_ARRAYS_TO_COMPARE or outliers.empty:
        return []
    return [
        f"The relative log expression of {listing(outliers)} is over {OUTLIER_SPREAD} times as spread out as that of "
        "a typical array here. That can mean a failed array or another tissue. No array was left out."
    ]
