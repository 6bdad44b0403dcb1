"""Reads omics tables, checks them against a study, and links their samples to its patients, once for all folds."""

import io
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.labels import describe_labels, with_classes
from genesift.engine.data.outcome import NO_CLASS
from genesift.engine.data.sheets import find_column, lone_patient, participant, patient_column, patient_key
from genesift.engine.data.study import Assay, Cohort, Omics, Study
from genesift.engine.errors import InputError, Rank, ranked
from genesift.engine.io.assembly import source_study
from genesift.engine.io.files import as_paths, extension, one_file, unpacked
from genesift.engine.io.formats.delimited import open_delimited, read_bytes
from genesift.engine.io.matching import CohortTables
from genesift.engine.io.omics.links import (
    MIRNA_HEADINGS,
    PROBE_HEADINGS,
    LinkTable,
    is_edge_header,
    is_link_header,
    make_network,
    probe_links,
    target_links,
)
from genesift.engine.io.omics.time_course import make_time_course
from genesift.engine.io.shared_genes import all_genes
from genesift.engine.io.sources import find_sources, read_source, table_in
from genesift.engine.names import column_key, counted, listing, quoted
from genesift.engine.options.groups import OmicsOptions, OnePath, SheetOptions

NOTABLE_SHARE = 0.2
"""Leaving out more of a table's samples than this brings a caution, and not just a note."""
_FIX = "Give both sample sheets a column 'patient' with the same ids, or use --patient-pattern"
BETA_RANGE = (-0.1, 1.1)
"""Normalisation can push a beta value a little past 0 or 1."""
_Owners = tuple[frozenset[str], ...]
"""For each sample of an assay, the keys of the study's patients from whom it may come."""
PROBE_MAP_NAMES = ("probe_to_gene", "probe_map")
"""What the probe map may be called in the methylation folder."""


class OmicsInputs(NamedTuple):
    """The omics tables as they were read. See ``read_study``."""

    methylation: CohortTables | None = None
    probe_map: LinkTable | None = None
    mirna: CohortTables | None = None
    mirna_targets: LinkTable | None = None
    network: Sequence[LinkTable] = ()
    time_course: CohortTables | None = None
    keep_unlinked: bool = False


def check_partners(methylation: object, probe_map: object, mirna: object, mirna_targets: object) -> None:
    """Each argument is None if it was not given."""
    for option, given, partner, needed in (
        ("probe-map", probe_map, "methylation", methylation),
        ("mirna-targets", mirna_targets, "mirna", mirna),
        ("mirna", mirna, "mirna-targets", mirna_targets),
    ):
        if given is not None and needed is None:
            raise InputError(f"--{option} also needs --{partner}.")


def read_omics(options: OmicsOptions, label: str | None) -> tuple[OmicsInputs, list[Path]]:
    """The tables, and all the files that they came from."""
    check_partners(options.methylation, options.probe_map, options.mirna, options.mirna_targets)
    files: list[Path] = []

    def cohort(path: OnePath | None, option: str, label: str | None) -> CohortTables | None:
        if path is None:
            return None
        source, *others = find_sources([Path(path)], [])
        if others:
            found = listing(one.location.name for one in (source, *others))
            raise InputError(f"{path} holds the cohorts {found}, but --{option} takes one. Name its folder.")
        files.extend(source.files)
        return read_source(option.replace("-", " "), source, label)

    def file(path: OnePath, option: str) -> Path:
        files.append(one_file(path, option))
        return files[-1]

    def links(path: OnePath | None, option: str, headings: Sequence[str]) -> LinkTable | None:
        return None if path is None else _read_links(file(path, option), partial(is_link_header, headings))

    methylation, probe_map = cohort(options.methylation, "methylation", label), options.probe_map
    if methylation and probe_map is None:
        folder = Path(methylation.expression_source).parent
        probe_map = next(filter(None, (table_in(folder, stem) for stem in PROBE_MAP_NAMES)), None)
    inputs = OmicsInputs(
        methylation,
        links(probe_map, "probe-map", PROBE_HEADINGS),
        cohort(options.mirna, "mirna", label),
        links(options.mirna_targets, "mirna-targets", MIRNA_HEADINGS),
        [read_edges(file(path, "network")) for path in as_paths(options.network)],
        cohort(options.time_course, "time-course", "time"),
        bool(options.keep_unlinked),
    )
    return inputs, files


def _read_links(path: Path, is_header: Callable[[list[str]], bool]) -> LinkTable:
    """Every cell as text, left in Arrow's memory: a bulk file has tens of millions of them."""
    table = open_delimited(path, is_header, header_optional=True)
    rows = table.parse({}, []).to_pandas(types_mapper=pd.ArrowDtype).set_axis(table.header, axis=1)
    return LinkTable(unpacked(path).stem, rows, str(path))


def read_edges(path: Path) -> LinkTable:
    return _read_sif(path) if extension(path) == ".sif" else _read_links(path, is_edge_header)


def _read_sif(path: Path) -> LinkTable:
    """A line is a gene, a type and one or more other genes, or a lone gene. With no tab in the file, spaces divide."""
    content = read_bytes(path)
    separator = "\t" if b"\t" in content else None
    columns: dict[str, list[str]] = {"gene_a": [], "gene_b": [], "type": []}
    for line in io.TextIOWrapper(io.BytesIO(content), encoding="utf-8"):
        # Interned, a name takes memory once and not for each of its edges.
        fields = [sys.intern(name) for field in line.split(separator) if (name := field.strip())]
        if len(fields) < 2 or line.startswith("#"):
            continue
        if len(fields) == 2:
            raise InputError(
                f"{path}: the line {quoted(line.strip())} has 2 fields, but a SIF edge is a gene, a type and another "
                "gene. Correct that line, or end the name of a plain list of pairs in .txt."
            )
        columns["gene_a"] += fields[:1] * (len(fields) - 2)
        columns["type"] += fields[1:2] * (len(fields) - 2)
        columns["gene_b"] += fields[2:]
    return LinkTable(unpacked(path).stem, pd.DataFrame(columns, dtype=object), str(path))


def with_omics(study: Study, inputs: OmicsInputs, options: SheetOptions) -> Study:
    if not (inputs.methylation or inputs.mirna or inputs.network or inputs.time_course):
        return study
    genes = all_genes(study)
    methylation = mirna = network = course = None
    if inputs.methylation:
        study, cohort, owners = _linked_assay(study, inputs.methylation, options, inputs.keep_unlinked)
        _check_betas(cohort)
        methylation = Assay(cohort, probe_links(inputs.probe_map, cohort, genes), owners)
        study = study.with_warnings(_unlinked_note(methylation, "probe"))
    if inputs.mirna and inputs.mirna_targets:
        study, cohort, owners = _linked_assay(study, inputs.mirna, options, inputs.keep_unlinked)
        mirna = Assay(cohort, target_links(inputs.mirna_targets, cohort, genes), owners)
        study = study.with_warnings(_unlinked_note(mirna, "miRNA"))
    if inputs.network:
        network, notes = make_network(inputs.network, genes)
        study = study.with_warnings(notes)
    if inputs.time_course:
        course, notes, cautions = make_time_course(inputs.time_course, genes)
        study = study.with_warnings(notes, cautions)
    settings = (*study.settings, ("keep_unlinked", inputs.keep_unlinked))
    return replace(study, omics=Omics(methylation, mirna, network, course), settings=settings)


def _unlinked_note(assay: Assay, noun: str) -> list[str]:
    total = len(assay.cohort.genes)
    unlinked = total - assay.links["feature"].nunique()
    note = f"{assay.cohort.name}: no measured gene is linked to {unlinked:,} of its {counted(total, noun)}."
    return [note] if unlinked else []


def _check_betas(cohort: Cohort) -> None:
    low, high = np.nanmin(cohort.values), np.nanmax(cohort.values)
    if low < BETA_RANGE[0] or high > BETA_RANGE[1]:
        raise InputError(
            f"{cohort.source}: its values run from {low:.3g} to {high:.3g}, but beta values lie between 0 and 1. "
            "Convert M-values with 2^M / (1 + 2^M), or divide percentages by 100."
        )


def _linked_assay(
    study: Study, tables: CohortTables, options: SheetOptions, keep_unlinked: bool
) -> tuple[Study, Cohort, _Owners]:
    """The study with more warnings, the assay's usable samples, and their patients in the study."""
    if not study.case:
        raise InputError(f"{tables.expression_source} compares cases with controls. Name the cases with --case.")
    if tables.sheet is None:
        raise InputError(f"{tables.expression_source} has no sample sheet. Give a folder that also holds samples.csv.")
    # An assay's sheet may keep to the default column of labels.
    label = options.label and find_column(tables.sheet, options.label, tables.sheet_source)
    part = source_study(tables._replace(options=replace(options, label=label, cohort=None)), labelled=True)
    has_patients = bool(options.patient_pattern or patient_column(tables.sheet, options.patient, tables.sheet_source))
    whole = with_classes(part, study.case, study.control).cohorts[0]
    if not whole.has_both_classes:
        raise InputError(
            f"{tables.sheet_source}: the labels are {describe_labels(part)}, but it needs both cases "
            f"({listing(study.case)}) and controls ({listing(study.control)}). Label its samples as the study's are."
        )
    unused = int((whole.y == NO_CLASS).sum())
    notes = [f"{whole.name}: left out {counted(unused, 'sample')} of neither class."] if unused else []
    study = study.with_warnings([*part.notes, *notes])
    study, cohort, owners = _link_patients(study, whole.take(whole.y != NO_CLASS), has_patients, keep_unlinked)
    if not cohort.has_both_classes:
        raise InputError(
            f"{tables.sheet_source}: the samples of the study's patients are all of one class. Give the others the "
            "patient ids that the study uses, or pass --keep-unlinked if they really are other people."
        )
    return study, cohort, owners


def _link_patients(
    study: Study, assay: Cohort, has_patients: bool, keep_unlinked: bool
) -> tuple[Study, Cohort, _Owners]:
    """``has_patients`` says whether the assay's patients were given, or are only its sample ids."""
    samples = study.samples
    owners, guessed = _owners(samples, assay, has_patients)
    cautions = _shared_id_cautions(samples, assay, owners)
    if guessed:
        caution = (
            f"{assay.name}: for lack of patient ids, {counted(guessed, 'sample')} were linked to the study's patients "
            f"by sample id. If equal ids are not the same people, held-out metrics are too high. {_FIX}."
        )
        cautions += ranked(Rank.INVALID, [caution])
    linked = np.array([bool(keys) for keys in owners], bool)
    if linked.all():
        return study.with_warnings(cautions=cautions), assay, owners
    unlinked = sorted(set(assay.samples["patient"][~linked]))
    who = f"{counted(int((~linked).sum()), 'sample')} of patients who are not in the study ({listing(unlinked, 3)})"
    if keep_unlinked:
        return (
            study.with_warnings([f"{assay.name}: the training data of every fold include {who}."], cautions),
            assay,
            owners,
        )
    if not linked.any():
        raise InputError(
            f"{assay.source}: none of its patients ({listing(unlinked[:3])}) is one of the study's "
            f"({listing(samples['patient'].unique()[:3])}), so no fold could hold them out. {_FIX}. "
            "If they really are other people, pass --keep-unlinked."
        )
    remark = f"{assay.name}: left out {who}. If they really are other people, --keep-unlinked uses them."
    notes, more = ([], [remark]) if 1 - linked.mean() > NOTABLE_SHARE else ([remark], [])
    return study.with_warnings(notes, cautions + more), assay.take(linked), tuple(filter(None, owners))


class _SameIdSample(NamedTuple):
    """A sample of the study, as seen from an assay's sample with the same id."""

    patient: str
    y: int
    anonymous: bool


def _owners(samples: pd.DataFrame, assay: Cohort, has_patients: bool) -> tuple[_Owners, int]:
    """The study's patients for each of the assay's samples, and how many samples were linked by a sample id."""
    known = set(map(patient_key, samples["patient"]))
    by_sample_id: dict[str, list[_SameIdSample]] = defaultdict(list)
    for sample, patient, y in zip(samples["sample"], samples["patient"], samples["y"], strict=True):
        anonymous = patient in (sample, lone_patient(sample))
        by_sample_id[column_key(sample)].append(_SameIdSample(patient_key(patient), y, anonymous))

    links: dict[str, set[str]] = defaultdict(set)
    guessed = 0
    for sample, patient, y in zip(assay.samples["sample"], assay.samples["patient"], assay.y, strict=True):
        anonymous = not (has_patients or participant(sample) != sample) or patient == lone_patient(sample)
        found = {patient_key(patient)} & known
        # Sample ids are no evidence where both sheets name the patients.
        same = [other for other in by_sample_id[column_key(sample)] if anonymous or (other.anonymous and not found)]
        if same and all(other.y not in (y, NO_CLASS) for other in same):
            raise InputError(
                f"{assay.source}: sample {quoted(sample)} has a different class from the study's sample of that id, "
                f"so sample ids cannot show which patients the two tables share. {_FIX}."
            )
        guessed += bool(same or (anonymous and found))
        links[patient] |= found | {other.patient for other in same}
    return tuple(frozenset(links[patient]) for patient in assay.samples["patient"]), guessed


def _shared_id_cautions(samples: pd.DataFrame, assay: Cohort, owners: _Owners) -> list[str]:
    keys = samples["patient"].map(patient_key)
    several = samples.groupby(keys)["cohort"].transform("nunique") > 1
    shared = sorted(set(samples["patient"][several & keys.isin(frozenset().union(*owners))]))
    caution = (
        f"{assay.name}: the patient ids {listing(shared, 3)} occur in several cohorts, so a fold that holds out any "
        "patient with such an id leaves out all samples with that id. Give different people different ids."
    )
    return [caution] if shared else []
