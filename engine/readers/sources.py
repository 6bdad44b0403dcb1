"""From the paths that a user gives to a study."""

import hashlib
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
from genesift.engine.readers.samples import read_sheet
from genesift.engine.studies.assembly import Columns, assemble
from genesift.engine.studies.labels import Labels
from genesift.engine.studies.matching import ID_COLUMNS, Tables
from genesift.engine.studies.study import InputFile, Study

Paths: TypeAlias = str | PathLike[str] | Iterable[str | PathLike[str]]

EXPRESSION_READERS: dict[str, Callable[[Path], pd.DataFrame]] = dict.fromkeys(
    (".csv", ".tsv", ".txt", ".tab"), read_expression
)
"""By the file name's ending, before any ``.gz``."""


class _Source(NamedTuple):
    place: Path
    """The folder, or the file without its ending: the cohort is named after it."""
    expression: Path
    sheet: Path | None


def read_study(
    *data: Paths,
    case: Labels = None,
    control: Labels = None,
    label: str | None = None,
    samples: Paths = (),
    cohort: str | None = None,
    patient: str | None = None,
    patient_pattern: str | None = None,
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
            a column named patient, individual, subject or donor.
        patient_pattern: A regular expression that picks the patient out of that column, or out of the
            sample id if there is none: its first group, or the whole match.
        progress: Show a progress bar in a terminal or a notebook.
    """
    columns = Columns(label, cohort, patient, patient_pattern)
    sources = _find_sources([path for paths in data for path in _as_paths(paths)], _as_paths(samples))
    tables = []
    with progress_bar("Reading", len(sources), progress) as advance:
        for name, source in zip(_names(sources), sources, strict=True):
            sheet = read_sheet(source.sheet, (*ID_COLUMNS, label or "label")) if source.sheet else None
            expression = EXPRESSION_READERS[_ending(source.expression)](source.expression)
            tables.append(Tables(name, expression, sheet, str(source.expression), str(source.sheet)))
            advance(1)
    files = sorted({path for source in sources for path in source[1:] if path})
    return replace(assemble(tables, columns, case, control), inputs=tuple(map(input_file, files)))


def input_file(path: Path) -> InputFile:
    with path.open("rb") as file:
        return InputFile(path, hashlib.file_digest(file, "sha256").hexdigest())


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


def _names(sources: Sequence[_Source]) -> list[str]:
    """The last part of each path, or as many parts as tell the cohorts apart."""
    paths = [Path(abspath(source.place)).parts for source in sources]  # noqa: PTH100 (links keep their names)
    for depth in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(names):
            return names
    return [str(source.expression) for source in sources]
