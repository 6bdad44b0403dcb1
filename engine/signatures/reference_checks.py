"""Holds new samples against the controls on which they are scaled. Each sample is judged alone."""

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.names import listing, match_ids
from genesift.engine.signatures.platform_checks import Verdict
from genesift.engine.signatures.scaling import control_scale
from genesift.engine.studies.logarithms import TREATMENTS, read_as
from genesift.engine.studies.repeats import MIN_DISTINCT_VALUES, PRECISION, rounding_step
from genesift.engine.studies.study import CASE, Cohort
from genesift.engine.studies.value_scale import COUNTS, LOG
from genesift.kernels.arrays import Bools, Floats

MIN_GENES, MAX_GENES = 100, 2000
"""Shared with the reference: how many a check of the platform needs, and how many it takes."""
MAX_DEVIATIONS = 5
"""How far from the controls a sample's median gene may lie. In lung tumours it reaches 4."""


def stored_like(cohort: Cohort, reference: Cohort) -> Cohort:
    """One sample, or a few genes, can pass for another kind of values than a larger table of the same kind."""
    kind = reference.scale.kind
    if cohort.scale.kind == kind:
        return cohort
    if kind == LOG or cohort.scale.stated:
        raise InputError(
            f"{cohort.source}: the values are {TREATMENTS[cohort.scale.kind][0]}, and those of the reference "
            f"{reference.source} are {TREATMENTS[kind][0]}. Give both as they were measured, or say with --scale how "
            "both are stored."
        )
    if cohort.scale.kind != LOG:
        return read_as(cohort, kind)
    # Values that look logged may be, or may be dim. The reading that is nearer to the controls is right.
    unlogged = [read_as(cohort, kind)] if kind != COUNTS or np.nanmin(cohort.values) >= 0 else []
    return min([cohort, *unlogged], key=lambda reading: np.nansum(_distances(reading, reference)))


def _shared_values(cohort: Cohort, reference: Cohort) -> tuple[Floats, Floats]:
    places = match_ids(reference.genes, cohort.genes.tolist())
    columns = np.flatnonzero(places >= 0)
    columns = columns[:: -(-len(columns) // MAX_GENES) or 1]
    return cohort.at_peaks().values[:, places[columns]], reference.at_peaks().values[:, columns]


def in_reference(cohort: Cohort, reference: Cohort) -> Bools:
    """The samples that are among the controls: with the same id and values but for rounding, or renamed."""
    new, controls = _shared_values(cohort, reference)
    found, telling = np.zeros(len(cohort), bool), np.isfinite(new).sum(axis=1) > 0
    for name, control in zip(reference.samples["sample"], controls, strict=True):
        for k in np.flatnonzero(cohort.samples["sample"] == name):
            leeway = max(map(rounding_step, (new[k], control))) / 2 + PRECISION * np.abs(control)
            found[k] |= not (np.abs(new[k] - control) > leeway).any()
        if len(np.unique(control)) >= MIN_DISTINCT_VALUES:
            near = np.flatnonzero(_equal(new[:, :MIN_DISTINCT_VALUES], control[:MIN_DISTINCT_VALUES]))
            found[near] |= telling[near] & _equal(new[near], control)
    if (cases := found & (cohort.y == CASE)).any():
        raise InputError(
            f"{cohort.source} labels {listing(cohort.samples['sample'][cases])} as cases, but they are in the "
            f"reference {reference.source}, which must be controls. Take them out of it, or mend the labels."
        )
    return found


def _equal(rows: Floats, row: Floats) -> Bools:
    return np.asarray(np.isclose(rows, row, rtol=PRECISION, equal_nan=True).all(axis=1))


def _distances(cohort: Cohort, reference: Cohort) -> Floats:
    """Samples × shared genes, in the controls' standard deviations."""
    new, controls = _shared_values(cohort, reference)
    return np.abs(control_scale(controls).apply(new))


def check_reference(cohort: Cohort, reference: Cohort) -> Verdict:
    """No disease moves most genes far, so a sample in which they are far from the controls was measured otherwise."""
    distances = _distances(cohort, reference)
    compared = (~np.isnan(distances)).sum(axis=1)
    strays = (compared >= MIN_GENES) & ((distances > MAX_DEVIATIONS).sum(axis=1) > compared / 2)
    caution = (
        f"{cohort.name}: no call for {listing(cohort.samples['sample'][strays])}. Most genes lie over "
        f"{MAX_DEVIATIONS} standard deviations from the reference, as after a failed assay or on another platform. "
        "Give controls that were measured and normalised with these samples."
    )
    guessed = "" if cohort.scale.stated else " A few genes may look logged though they are not: then pass --scale."
    blind = (
        f"{cohort.name} shares under {MIN_GENES} genes with its reference, too few to check that both were measured "
        f"and normalised alike. Its calls hold only if they were.{guessed}"
    )
    return Verdict(~strays, [caution] if strays.any() else [blind] if compared.max() < MIN_GENES else [])
