"""Puts cohorts on a log2 scale, says so, and leaves out the genes that were barely counted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing
from genesift.engine.studies.study import CASE, CONTROL, Cohort, Study
from genesift.engine.studies.value_scale import (
    COUNTS,
    LARGEST_LOG,
    LINEAR,
    LOG,
    ValueScale,
    guess_scale,
    take_logs,
    undo_logs,
)
from genesift.kernels.arrays import Bools, Floats

MIN_CPM, MIN_READS, MIN_SHARE = 1, 10, 0.1
"""A gene is expressed if it has this many counts per million and reads, in this share of the samples."""
MIN_GENES_TO_COMPARE = 100
"""With fewer, one sample may have no high value by chance."""

TREATMENTS = {
    COUNTS: ("read counts", "became log2(counts per million + 1)"),
    LINEAR: ("linear", "became log2(x + 1), with negative ones at 0"),
    LOG: ("logged", "are used as they are"),
}
"""What values of each kind are called, and what happens to them."""


def logged(cohort: Cohort, stated: str | None, implied: str | None) -> Cohort:
    """From a cohort with values as stored, whose array is given up."""
    looks = guess_scale(cohort.values, implied)
    return _on_scale(cohort, ValueScale(stated or looks, looks, stated is not None))


def read_as(cohort: Cohort, kind: str) -> Cohort:
    """The cohort as it would be had its stored values been taken for this kind."""
    assert cohort.totals is not None
    peaks = undo_logs(_peak_table(cohort), cohort.scale.kind, cohort.totals)
    values = undo_logs(cohort.values, cohort.scale.kind, cohort.totals)
    stored = replace(cohort, values=values, peaks=dict(zip(cohort.peaks, peaks.T, strict=True)))
    return _on_scale(stored, cohort.scale._replace(kind=kind))


def _on_scale(cohort: Cohort, scale: ValueScale) -> Cohort:
    assert cohort.totals is not None
    if scale.kind == COUNTS:
        _check_counts(cohort, cohort.totals)
    if scale.kind != LOG and scale.looks != LOG:
        _check_none_logged(cohort)
    if scale.kind == scale.looks == LOG:
        _check_none_unlogged(cohort)
    peaks = _peak_table(cohort)
    for values in (cohort.values, peaks):
        take_logs(values, scale.kind, cohort.totals)
    return replace(cohort, scale=scale, peaks=dict(zip(cohort.peaks, peaks.T, strict=True)))


def _peak_table(cohort: Cohort) -> Floats:
    return np.array(list(cohort.peaks.values()), np.float64).reshape(-1, len(cohort)).T


def _check_counts(cohort: Cohort, totals: Floats) -> None:
    if np.fmin.reduce(cohort.values, axis=None) < 0:
        raise InputError(f"{cohort.source} has negative values, so it does not hold counts. Use --scale linear or log.")
    if (totals <= 0).any():
        empty = listing(cohort.samples["sample"][totals <= 0])
        raise InputError(f"{cohort.source} has no reads at all for {empty}. Remove such samples from it and its sheet.")


def _check_none_logged(cohort: Cohort) -> None:
    """A table may have been pasted together from logged and unlogged parts."""
    if len(cohort.genes) < MIN_GENES_TO_COMPARE:
        return
    highest = np.fmax.reduce(cohort.values, axis=1)
    low = np.flatnonzero((highest <= LARGEST_LOG) & (10 * highest < highest.max()))
    if odd := [k for k in low if (cohort.values[k] % 1 > 0).any()]:
        raise _two_scales(cohort, np.isin(np.arange(len(cohort)), odd))


def _check_none_unlogged(cohort: Cohort) -> None:
    """A few unlogged samples among many do not change the look of the whole."""
    if len(cohort.genes) < MIN_GENES_TO_COMPARE:
        return
    highest = np.fmax.reduce(cohort.values, axis=1, initial=0)
    high = np.flatnonzero(highest > max(LARGEST_LOG, 10 * np.median(highest)))
    if odd := [k for k in high if guess_scale(cohort.values[k : k + 1]) != LOG]:
        raise _two_scales(cohort, ~np.isin(np.arange(len(cohort)), odd))


def _two_scales(cohort: Cohort, look_logged: Bools) -> InputError:
    """Names the fewer samples."""
    rows, look = (look_logged, "logged") if look_logged.mean() <= 1 / 2 else (~look_logged, "unlogged")
    return InputError(
        f"{cohort.source}: the values of {listing(cohort.samples['sample'][rows])} look {look}, and those of the "
        "other samples do not. Put all on one scale, or give them as separate cohorts."
    )


def scale_notes(cohorts: Sequence[Cohort]) -> list[str]:
    groups: dict[ValueScale, list[str]] = {}
    for cohort in cohorts:
        groups.setdefault(cohort.scale, []).append(cohort.name)
    notes = []
    for scale, names in groups.items():
        name, treatment = TREATMENTS[scale.kind]
        reason = (
            "as --scale says" if scale.stated else "by their look" if scale.kind == scale.looks else "as in training"
        )
        way_out = "" if scale.stated else " --scale overrides that."
        notes.append(f"The values of {listing(names, 10)} are {name} {reason}, and {treatment}.{way_out}")
    return notes


def without_faint_genes(study: Study) -> Study:
    """For learning only. Which genes are faint depends on the batch, so samples to be scored keep them all."""
    cohorts, notes = [], []
    for cohort in study.cohorts:
        if cohort.scale.kind == COUNTS and cohort.totals is not None:
            # A gene that is on in a small class alone must stay, so that class's size caps the number.
            smaller = min((cohort.y == CASE).sum(), (cohort.y == CONTROL).sum())
            needed = max(2, int(min(MIN_SHARE * len(cohort), smaller / 2)))
            floor = np.log2(np.maximum(MIN_CPM, MIN_READS * (1e6 / cohort.totals)) + 1)
            expressed = (cohort.values >= floor[:, None]).sum(axis=0) >= needed
            rule = f"{MIN_READS} reads and {MIN_CPM} per million in {needed:,} samples"
            if not expressed.any():
                raise InputError(f"{cohort.source}: no gene has {rule}. If these are not counts, say so with --scale.")
            if faint := int((~expressed).sum()):
                notes.append(f"{cohort.name}: left out {counted(faint, 'barely expressed gene')}, short of {rule}.")
            cohort = cohort.with_genes(cohort.genes[expressed])
        cohorts.append(cohort)
    return study.with_cohorts(cohorts).remarking(notes)


def faint_hint(study: Study) -> str:
    """To follow a sentence on genes that a training study lacks."""
    counts = any(cohort.scale.kind == COUNTS for cohort in study.cohorts)
    return " A gene that is barely expressed in a table of counts has been left out of it." if counts else ""
