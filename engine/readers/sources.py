"""From the paths that a user gives to a study."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from os.path import abspath
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing
from genesift.engine.progress import progress_bar
from genesift.engine.readers.expression import read_expression
from genesift.engine.readers.links import read_edges, read_links
from genesift.engine.readers.samples import read_sheet
from genesift.engine.studies.assembly import Columns, assemble
from genesift.engine.studies.labels import Labels
from genesift.engine.studies.matching import ID_COLUMNS, Tables
from genesift.engine.studies.regulators import is_probe_header, is_target_header
from genesift.engine.studies.side_assembly import SideInputs, check_partners
from genesift.engine.studies.study import InputFile, Study

OnePath: TypeAlias = str | PathLike[str]
Paths: TypeAlias = OnePath | Iterable[OnePath]

EXPRESSION_READERS: dict[str, Callable[[Path], pd.DataFrame]] = dict.fromkeys(
    (".csv", ".tsv", ".txt", ".tab"), read_expression
)
"""By the file name's ending, before any ``.gz``."""
PROBE_MAP_NAMES = ("probe_to_gene", "probe_map")
"""What the probe map may be called in the methylation folder."""

_COHORT_FILE = re.compile(r"expression|samples\.", re.IGNORECASE)


class _Source(NamedTuple):
    place: Path
    """The folder, or the file without its ending: the cohort is named after it."""
    expression: Path
    sheet: Path | None


class _SideSources(NamedTuple):
    methylation: _Source | None
    probe_map: Path | None
    mirna: _Source | None
    mirna_targets: Path | None
    network: list[Path]
    time_course: _Source | None


def read_study(
    *data: Paths,
    case: Labels = None,
    control: Labels = None,
    label: str | None = None,
    samples: Paths = (),
    cohort: str | None = None,
    patient: str | None = None,
    patient_pattern: str | None = None,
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
        data: Cohort folders that hold ``expression.*`` and ``samples.*``, folders of such folders, or
            expression files.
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
    columns = Columns(label, cohort, patient, patient_pattern)
    sources = _find_sources([path for paths in data for path in _as_paths(paths)], _as_paths(samples))
    side = _find_side(methylation, probe_map, mirna, mirna_targets, _as_paths(network), time_course)
    tables = []
    with progress_bar("Reading", len(sources) + any(side), progress) as advance:
        for name, source in zip(_names(sources), sources, strict=True):
            tables.append(_read_tables(name, source, label))
            advance(1)
        study = assemble(tables, columns, case, control, _read_side(side, label, bool(keep_unlinked)))
    folders = [*sources, *filter(None, (side.methylation, side.mirna, side.time_course))]
    files = {*(path for source in folders for path in source[1:]), side.probe_map, side.mirna_targets, *side.network}
    return replace(study, inputs=tuple(map(input_file, sorted(filter(None, files)))))


def input_file(path: Path) -> InputFile:
    with path.open("rb") as file:
        return InputFile(path, hashlib.file_digest(file, "sha256").hexdigest())


def _read_tables(name: str, source: _Source, label: str | None) -> Tables:
    sheet = read_sheet(source.sheet, (*ID_COLUMNS, label or "label")) if source.sheet else None
    expression = EXPRESSION_READERS[_ending(source.expression)](source.expression)
    return Tables(name, expression, sheet, str(source.expression), str(source.sheet))


def _read_side(side: _SideSources, label: str | None, keep_unlinked: bool) -> SideInputs:
    return SideInputs(
        side.methylation and _read_tables("methylation", side.methylation, label),
        read_links(side.probe_map, is_probe_header) if side.probe_map else None,
        side.mirna and _read_tables("mirna", side.mirna, label),
        read_links(side.mirna_targets, is_target_header) if side.mirna_targets else None,
        [read_edges(path) for path in side.network],
        side.time_course and _read_tables("time course", side.time_course, "time"),
        keep_unlinked,
    )


def _as_paths(paths: Paths | None) -> list[Path]:
    if isinstance(paths, str | PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths or ()]


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _table_in(folder: Path, stem: str) -> Path | None:
    found = [
        path
        for path in sorted(folder.iterdir())
        if _ending(path) in EXPRESSION_READERS and path.name.lower().removesuffix(".gz") == stem + _ending(path)
    ]
    if len(found) > 1:
        raise InputError(f"{folder} holds {listing(path.name for path in found)}. Keep only the one to be read.")
    return found[0] if found else None


def _in_folder(folder: Path) -> list[_Source]:
    inside = [folder] if _table_in(folder, "expression") else sorted(filter(Path.is_dir, folder.iterdir()))
    found = [(place, _table_in(place, "expression")) for place in inside]
    sources = [_Source(place, table, _table_in(place, "samples")) for place, table in found if table]
    if not sources:
        raise InputError(
            f"{folder} is not a cohort: it holds no expression.csv or expression.tsv (plain or .gz). "
            "Give a folder with expression.* and samples.*, or an expression file with --samples."
        )
    for place in (place for place, table in found if not table):
        if parts := sorted(path.name for path in place.iterdir() if _COHORT_FILE.match(path.name)):
            raise InputError(
                f"{place} holds {listing(parts)}, but no expression.csv or expression.tsv (plain or .gz). "
                f"Give its table that name, or move the folder out of {folder} if it is no cohort."
            )
    return sources


def _find_sources(paths: list[Path], sheets: list[Path]) -> list[_Source]:
    for path in (*paths, *sheets):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    files = [path for path in paths if not path.is_dir()]
    if not paths:
        raise InputError("No data was given. Name at least one cohort folder.")
    if sheets and len(sheets) != len(files):
        raise InputError(
            f"{counted(len(sheets), 'sample sheet')} came with {counted(len(files), 'expression file')}. "
            "Give --samples once for each file; a cohort folder holds its own sheet."
        )
    sources = [source for path in paths if path.is_dir() for source in _in_folder(path)]
    for k, path in enumerate(files):
        if _ending(path) not in EXPRESSION_READERS:
            raise InputError(f"{path} is not a kind of file that can be read. Give a .csv, .tsv or .txt table.")
        place = path.with_name(path.name[: path.name.lower().rindex(_ending(path))])
        sources.append(_Source(place, path, sheets[k] if sheets else None))
    for path, count in Counter(source.expression.resolve() for source in sources).items():
        if count > 1:
            raise InputError(f"{path} is given {count} times. Give each cohort once.")
    return sources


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
        probe_map = next(filter(None, (_table_in(betas.expression.parent, stem) for stem in PROBE_MAP_NAMES)), None)
    return _SideSources(
        betas,
        None if probe_map is None else _one_file(probe_map, "probe-map"),
        _one_source(mirna, "mirna"),
        None if mirna_targets is None else _one_file(mirna_targets, "mirna-targets"),
        [_one_file(path, "network") for path in network],
        _one_source(time_course, "time-course"),
    )


def _one_source(path: OnePath | None, option: str) -> _Source | None:
    if path is None:
        return None
    sources = _find_sources([Path(path)], [])
    if len(sources) > 1:
        found = listing(source.place.name for source in sources)
        raise InputError(f"{path} holds the cohorts {found}, but --{option} takes one. Name its folder.")
    return sources[0]


def _one_file(path: OnePath, option: str) -> Path:
    if not Path(path).is_file():
        fault = "is not a file" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {fault}. Give --{option} the path of a table.")
    return Path(path)


def _names(sources: Sequence[_Source]) -> list[str]:
    """The last part of each path, or as many parts as tell the cohorts apart."""
    paths = [Path(abspath(source.place)).parts for source in sources]  # noqa: PTH100 (links keep their names)
    for depth in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(names):
            return names
    return [str(source.expression) for source in sources]
