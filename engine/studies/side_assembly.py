"""Checks side tables against a study, and puts them on it. Every name is matched here, once for all folds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing
from genesift.engine.studies.labels import describe_labels, with_classes
from genesift.engine.studies.links import Links
from genesift.engine.studies.matching import Tables
from genesift.engine.studies.network import make_network
from genesift.engine.studies.regulators import probe_links, target_links
from genesift.engine.studies.side import Assay, SideTables
from genesift.engine.studies.side_patients import link_patients
from genesift.engine.studies.study import NO_CLASS, Cohort, Study
from genesift.engine.studies.time_course import make_time_course

BETA_RANGE = (-0.1, 1.1)
"""Normalisation can push a beta value a little past 0 or 1."""

CohortReader = Callable[[Tables], tuple[Study, bool]]
"""Makes a study of one cohort as the main cohorts were made, and says whether it has patient ids."""


class SideInputs(NamedTuple):
    """The side tables as they were read. See ``read_study``."""

    methylation: Tables | None = None
    probe_map: Links | None = None
    mirna: Tables | None = None
    mirna_targets: Links | None = None
    network: Sequence[Links] = ()
    time_course: Tables | None = None
    keep_unlinked: bool = False


def check_partners(methylation: object, probe_map: object, mirna: object, mirna_targets: object) -> None:
    """Each argument is None if it was not given."""
    for option, given, partner, needed in (
        ("probe-map", probe_map, "methylation", methylation),
        ("mirna-targets", mirna_targets, "mirna", mirna),
        ("mirna", mirna, "mirna-targets", mirna_targets),
    ):
        if given is not None and needed is None:
            raise InputError(f"--{option} needs --{partner} beside it.")


def with_side_tables(study: Study, inputs: SideInputs, read_cohort: CohortReader) -> Study:
    if not (inputs.methylation or inputs.mirna or inputs.network or inputs.time_course):
        return study
    genes = pd.Index(sorted({gene for cohort in study.cohorts for gene in cohort.genes}), name="gene")
    methylation = mirna = network = course = None
    if inputs.methylation:
        study, cohort, owners = _assayed(study, inputs.methylation, read_cohort, inputs.keep_unlinked)
        _check_betas(cohort)
        links, notes = probe_links(inputs.probe_map, cohort, genes)
        study, methylation = study.remarking(notes), Assay(cohort, links, owners)
    if inputs.mirna and inputs.mirna_targets:
        study, cohort, owners = _assayed(study, inputs.mirna, read_cohort, inputs.keep_unlinked)
        links, notes = target_links(inputs.mirna_targets, cohort, genes)
        study, mirna = study.remarking(notes), Assay(cohort, links, owners)
    if inputs.network:
        network, notes = make_network(inputs.network, genes)
        study = study.remarking(notes)
    if inputs.time_course:
        course, notes, cautions = make_time_course(inputs.time_course, genes)
        study = study.remarking(notes, cautions)
    settings = (*study.settings, ("keep_unlinked", inputs.keep_unlinked))
    return replace(study, side=SideTables(methylation, mirna, network, course), settings=settings)


def _assayed(
    study: Study, tables: Tables, read_cohort: CohortReader, keep_unlinked: bool
) -> tuple[Study, Cohort, tuple[frozenset[str], ...]]:
    """The study with more remarks, the assay's usable samples, and their patients in the study."""
    if not study.case:
        raise InputError(f"{tables.expression_source} compares cases with controls. Name the cases with --case.")
    part, has_patients = read_cohort(tables)
    whole = with_classes(part, study.case, study.control).cohorts[0]
    if not whole.has_both_classes:
        raise InputError(
            f"{tables.sheet_source}: the labels are {describe_labels(part)}, but it needs both cases "
            f"({listing(study.case)}) and controls ({listing(study.control)}). Label its samples as the study's are."
        )
    unused = int((whole.y == NO_CLASS).sum())
    notes = [f"{whole.name}: left out {counted(unused, 'sample')} of neither class."] if unused else []
    linked = link_patients(study, whole.take(whole.y != NO_CLASS), has_patients, keep_unlinked)
    if not linked.cohort.has_both_classes:
        raise InputError(
            f"{tables.sheet_source}: the samples of the study's patients are all of one class. Give the others the "
            "patient ids that the study uses, or pass --keep-unlinked if they really are other people."
        )
    return study.remarking([*part.notes, *notes, *linked.notes], linked.cautions), linked.cohort, linked.owners


def _check_betas(cohort: Cohort) -> None:
    low, high = np.nanmin(cohort.values), np.nanmax(cohort.values)
    if low < BETA_RANGE[0] or high > BETA_RANGE[1]:
        raise InputError(
            f"{cohort.source}: its values run from {low:.3g} to {high:.3g}, but beta values lie between 0 and 1. "
            "Convert M-values with 2^M / (1 + 2^M), or divide percentages by 100."
        )
