"""From the paths that a user gives to a study."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakSet

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.progress import progress_bar
from genesift.engine.readers.counts import read_count_files
from genesift.engine.readers.expression import read_stored
from genesift.engine.readers.gct import read_cls
from genesift.engine.readers.links import read_edges, read_links
from genesift.engine.readers.places import Source, cohort_names, find_sources, table_in
from genesift.engine.readers.platforms import read_platform
from genesift.engine.readers.samples import read_sheet
from genesift.engine.readers.stored import Stored
from genesift.engine.readers.workbook import WORKBOOK, has_sheet
from genesift.engine.studies.assembly import Columns, Given, assemble
from genesift.engine.studies.file_names import ending
from genesift.engine.studies.labels import Labels, as_labels
from genesift.engine.studies.matching import Tables
from genesift.engine.studies.probes import NO_PLATFORM, Platform, Platforms
from genesift.engine.studies.regulators import is_probe_header, is_target_header
from genesift.engine.studies.sheets import ID_COLUMNS
from genesift.engine.studies.side_assembly import SideInputs, check_partners
from genesift.engine.studies.study import InputFile, Study

OnePath: TypeAlias = str | PathLike[str]
Paths: TypeAlias = OnePath | Iterable[OnePath]

PROBE_MAP_NAMES = ("probe_to_gene", "probe_map")
"""What the probe map may be called in the methylation folder."""
IN_MEMORY = "(in memory)"
"""Stands in the settings for an argument that was not given as files."""

_as_read: WeakSet[Study] = WeakSet()


class _SideSources(NamedTuple):
    methylation: Source | None
    probe_map: Path | None
    mirna: Source | None
    mirna_targets: Path | None
    network: list[Path]
    time_course: Source | None


def read_study(
    *data: Paths,
    case: Labels = None,
    control: Labels = None,
    label: str | None = None,
    samples: Paths = (),
    cohort: str | None = None,
    patient: str | None = None,
    patient_pattern: str | None = None,
    platform: Paths = (),
    scale: str | None = None,
    known_genes: Collection[str] = (),
    methylation: OnePath | None = None,
    probe_map: OnePath | None = None,
    mirna: OnePath | None = None,
    mirna_targets: OnePath | None = None,
    network: Paths | None = None,
    time_course: OnePath | None = None,
    keep_unlinked: bool = False,
    progress: bool = True,
) -> Study:
    """Read one or more cohorts. Samples are matched to the sample sheet by id.

    Args:
        data: Cohort folders that hold ``expression.*`` and ``samples.*``, folders of such folders, expression
            files, a file of counts for each sample, or a ``study.toml``.
        case: The label of the cases, or several. Leave it out for samples that are only to be scored.
        control: The label of the controls, or several. Needed when there are more than two labels, and
            samples with the other labels are then left out.
        label: The sheet's column of labels, ``label`` by default.
        samples: A sample sheet for each expression file in ``data``, in the same order.
        cohort: A column by which to split the samples into cohorts.
        patient: The column of patient ids, or ``"none"`` to say that all samples are unrelated. By default,
            a column named for patients, individuals, subjects, donors or participants.
        patient_pattern: A regular expression that picks the patient out of that column, or out of the
            sample id if there is none: its first group, or the whole match.
        platform: GEO platform files, or maps of ids to genes in two columns. Each cohort takes the one that fits its
            ids. ``"none"`` keeps the ids of a file that has its own annotation.
        scale: ``"counts"``, ``"linear"`` or ``"log"``: how the values are stored. By default their look decides, for
            each cohort. Counts and linear values are put on a log2 scale; side tables are always used as they are.
        known_genes: Genes that tell the rows from the columns in a table without a sheet.
        methylation: A cohort folder of beta values, from the study's patients and with its labels.
        probe_map: A table of each probe's genes. By default, ``probe_to_gene.*`` in the methylation folder.
        mirna: A cohort folder of log2 miRNA values, from the study's patients and with its labels.
        mirna_targets: A table of each miRNA's target genes, such as miRTarBase's.
        network: One or more edge lists: CSV, TSV, SIF, or files from STRING or GeneMANIA.
        time_course: A cohort folder whose sheet has a column of times, or an expression file with times as headings.
        keep_unlinked: Say that methylation and miRNA patients whose ids are not in the study are other people, and
            use them in every fold. By default they are left out, as they may be held-out patients by another name.
        progress: Show a progress bar in a terminal or a notebook.
    """
    paths, sheets, edges = [path for each in data for path in as_paths(each)], as_paths(samples), as_paths(network)
    sources = find_sources(paths, sheets)
    asked = Columns(label, cohort, patient, patient_pattern, scale)._asdict() | {"platform": as_paths(platform) or None}
    asked |= {"case": as_labels(case) or None, "control": as_labels(control) or None}
    whole = _for_whole_study(sources, {name: value for name, value in asked.items() if value is not None})
    side = _find_side(methylation, probe_map, mirna, mirna_targets, edges, time_course)
    given, platform_in = [], cache(read_platform)
    with progress_bar("Reading", len(sources) + any(side), progress) as advance:
        for name, source in zip(cohort_names(sources), sources, strict=True):
            given.append(_read_cohort(name, source, whole | dict(source.own), platform_in, known_genes))
            advance(1)
        side_inputs = _read_side(side, whole.get("label"), bool(keep_unlinked))
        study = assemble(given, _columns(whole), whole.get("case"), whole.get("control"), side_inputs)
    folders = [*sources, *filter(None, (side.methylation, side.mirna, side.time_course))]
    files = {*(path for source in folders for path in source.files), side.probe_map, side.mirna_targets, *side.network}
    files |= {path for source in sources for path in _platform_files(whole | dict(source.own)) or ()}
    lists = {"data": paths, "samples": sheets, "platform": _platform_files(asked), "network": edges}
    singles = {"methylation": methylation, "probe_map": probe_map, "mirna": mirna, "mirna_targets": mirna_targets}
    named: dict[str, Any] = {name: [NO_PLATFORM] if each is None else as_setting(each) for name, each in lists.items()}
    named |= {name: as_setting(path)[0] for name, path in (singles | {"time_course": time_course}).items() if path}
    named |= {name: asked[name] for name in ("case", "control")}
    settings = (*study.settings, *((name, value) for name, value in named.items() if value))
    study = replace(study, inputs=tuple(map(input_file, sorted(filter(None, files)))), settings=settings)
    _as_read.add(study)
    return study


def as_setting(paths: Paths) -> list[str]:
    """Paths as a summary records them, so that its command runs from any folder."""
    return [str(path.absolute()) for path in as_paths(paths)]


def as_given(study: Study) -> Study:
    """A study that a user hands in. If it was changed after it was read, its files no longer stand for it."""
    if study in _as_read or "data" not in dict(study.settings):
        return study
    return replace(study, settings=tuple((dict(study.settings) | {"data": IN_MEMORY}).items()))


def input_file(path: Path) -> InputFile:
    with path.open("rb") as file:
        return InputFile(path, hashlib.file_digest(file, "sha256").hexdigest())


def read_source(name: str, source: Source, label: str | None) -> tuple[str, Tables]:
    """The source's format, and its tables."""
    stored = read_count_files(source.expression, source.parts) if source.parts else read_stored(source.expression)
    itself = stored.sheet is not None and source.sheet is not None and source.sheet.samefile(source.expression)
    file = None if itself and ending(source.expression) != WORKBOOK else source.sheet
    if not file and ending(source.expression) == WORKBOOK and has_sheet(source.expression, "samples"):
        file = source.expression
    return stored.format, Tables(
        name,
        stored.values,
        _read_sheet(file, stored, label) if file else stored.sheet,
        str(source.expression),
        str(file or source.expression),
        carried=stored.sheet if file else None,
        platforms=Platforms((), stored.platform, stored.accession),
        scale=stored.scale,
        notes=stored.notes,
        disposable=True,
    )


def _read_sheet(path: Path, stored: Stored, label: str | None) -> pd.DataFrame:
    if ending(path) == ".cls":
        return read_cls(path, list(stored.values.index))
    return read_sheet(path, (*ID_COLUMNS, label or "label"))


def _for_whole_study(sources: list[Source], asked: dict[str, Any]) -> dict[str, Any]:
    """The caller's options, and for the rest those at the top of a study file."""
    shared: dict[str, Any] = {}
    for source in sources:
        for key, value in source.shared.items():
            if shared.setdefault(key, value) != value and key not in asked:
                raise InputError(f"{source.study_file} and another study file differ in {key}. Join them into one.")
    return shared | asked


def _columns(options: dict[str, Any]) -> Columns:
    return Columns(*map(options.get, Columns._fields))


def _platform_files(options: dict[str, Any]) -> list[Path] | None:
    """None if no platform is wanted, not even a file's own."""
    paths = as_paths(options.get("platform"))
    return None if paths == [Path(NO_PLATFORM)] else [_one_file(path, "platform") for path in dict.fromkeys(paths)]


def _read_cohort(
    name: str,
    source: Source,
    options: dict[str, Any],
    platform_in: Callable[[Path], Platform],
    known_genes: Collection[str],
) -> Given:
    files, tables = _platform_files(options), read_source(name, source, options.get("label"))[1]
    platforms = Platforms() if files is None else tables.platforms._replace(given=list(map(platform_in, files)))
    tables = tables._replace(platforms=platforms, known_genes=known_genes)
    return Given(tables, _columns(options), source.own.get("case"), source.own.get("control"))


def _read_side(side: _SideSources, label: str | None, keep_unlinked: bool) -> SideInputs:
    return SideInputs(
        side.methylation and read_source("methylation", side.methylation, label)[1],
        read_links(side.probe_map, is_probe_header) if side.probe_map else None,
        side.mirna and read_source("mirna", side.mirna, label)[1],
        read_links(side.mirna_targets, is_target_header) if side.mirna_targets else None,
        [read_edges(path) for path in side.network],
        side.time_course and read_source("time course", side.time_course, "time")[1],
        keep_unlinked,
    )


def as_paths(paths: Paths | None) -> list[Path]:
    if isinstance(paths, str | PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths or ()]


def _find_side(
    methylation: OnePath | None,
    probe_map: OnePath | None,
    mirna: OnePath | None,
    mirna_targets: OnePath | None,
    network: list[Path],
    time_course: OnePath | None,
) -> _SideSources:
    check_partners(methylation, probe_map, mirna, mirna_targets)
    betas = _one_source(methylation, "methylation")
    if betas and probe_map is None:
        probe_map = next(filter(None, (table_in(betas.expression.parent, stem) for stem in PROBE_MAP_NAMES)), None)
    return _SideSources(
        betas,
        None if probe_map is None else _one_file(probe_map, "probe-map"),
        _one_source(mirna, "mirna"),
        None if mirna_targets is None else _one_file(mirna_targets, "mirna-targets"),
        [_one_file(path, "network") for path in network],
        _one_source(time_course, "time-course"),
    )


def _one_source(path: OnePath | None, option: str) -> Source | None:
    if path is None:
        return None
    sources = find_sources([Path(path)], [])
    if len(sources) > 1:
        found = listing(source.place.name for source in sources)
        raise InputError(f"{path} holds the cohorts {found}, but --{option} takes one. Name its folder.")
    return sources[0]


def _one_file(path: OnePath, option: str) -> Path:
    if not Path(path).is_file():
        fault = "is not a file" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {fault}. Give --{option} the path of a table.")
    return Path(path)
