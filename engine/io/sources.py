"""Finds the cohorts among the paths that a user gives, names them, and reads each one's values and sample sheet."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from os.path import abspath, commonpath, exists
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from genesift.engine.data.outcome import as_labels
from genesift.engine.data.sheets import ID_COLUMNS
from genesift.engine.data.study import LINEAR
from genesift.engine.errors import InputError
from genesift.engine.io.files import extension, unpacked
from genesift.engine.io.formats.cbioportal import PATIENT_ID, clinical_partner, clinical_sheet, is_clinical_file
from genesift.engine.io.formats.gct import read_cls
from genesift.engine.io.formats.readers import TABLE_EXTENSIONS, read_expression_table, read_sheet
from genesift.engine.io.formats.sample_files import read_sample_files, sample_file_kind, sample_files
from genesift.engine.io.formats.workbook import has_sheet, is_workbook
from genesift.engine.io.geo.parts import join_parts, part_order, whole_series
from genesift.engine.io.matching import CohortTables
from genesift.engine.io.probes import NO_PLATFORM, Platforms
from genesift.engine.io.toml_files import CLASS_OPTIONS, TEXT, Shape, convert_table, path_from, read_toml, shapes_of
from genesift.engine.names import counted, duplicates, listing, quoted
from genesift.engine.options.declaration import Keywords
from genesift.engine.options.groups import SCALES, SheetOptions

_COHORT_FILE = re.compile(r"expression|samples\.", re.IGNORECASE)
_CLS = ".cls"
STUDY_FILE = "study.toml"
_NO_OPTIONS: Keywords = {}
_TABLES = Annotated[list[Keywords], msgspec.Meta(min_length=1)]
_SCALE = Shape(Literal[SCALES], f"one of {', '.join(SCALES)}")
_SHARED_KEYS = shapes_of(SheetOptions) | {"platform": TEXT, "scale": _SCALE}
_COHORT_KEYS = {"path": TEXT, "name": TEXT, "samples": TEXT} | _SHARED_KEYS
del _COHORT_KEYS["classes"]


class Source(NamedTuple):
    location: Path
    """The folder, or the file without its extension: the cohort is named after it."""
    expression: Path
    """A file, or the folder of ``count_files``."""
    sheet: Path | None
    count_files: Sequence[Path] = ()
    """A file of counts for each sample."""
    study_file: Path | None = None
    name: str | None = None
    """What the study file calls it."""
    options: Keywords = _NO_OPTIONS
    """The reading options that the study file gives this cohort alone."""
    shared: Keywords = _NO_OPTIONS
    """Those at the top of the study file."""
    later_parts: Sequence[Path] = ()
    """Of a GEO series whose first part is ``expression``."""

    @property
    def files(self) -> list[Path]:
        others = (self.sheet, self.sheet and clinical_partner(self.sheet), self.study_file)
        return [*(self.count_files or [self.expression]), *self.later_parts, *filter(None, others)]


def find_sources(paths: Sequence[Path], sheets: Sequence[Path]) -> list[Source]:
    for path in (*paths, *sheets):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    if not paths:
        raise InputError("No data was given. Name at least one cohort folder.")
    files = [path for path in paths if path.is_file()]
    if len(files) > max(len(sheets), 1) and all(map(sample_file_kind, files)):
        folder = Path(commonpath([abspath(path.parent) for path in files]))  # noqa: PTH100
        sources = [Source(folder, folder, None, sorted(files))]
        sources += [source for path in paths if path not in files for source in _at(path)]
    else:
        sources = [source for path in paths for source in _at(path)]
    for path, count in Counter(f.resolve() for s in sources for f in s.count_files or [s.expression]).items():
        if count > 1:
            raise InputError(f"{path} is given {count} times. Give each cohort once.")
    sources = _with_parts_joined(sources)
    return _with_sheets(sources, sheets, set(files)) if sheets else sources


def table_in(folder: Path, stem: str, extensions: Sequence[str] = TABLE_EXTENSIONS) -> Path | None:
    found = [
        path
        for path in sorted(folder.iterdir())
        if unpacked(path).name.lower() == stem.lower() + extension(path)
        and (extension(path) in extensions or (path.name.lower() == f"{stem.lower()}.zip" and ".csv" in extensions))
    ]
    if len(found) > 1:
        raise InputError(f"{folder} holds {listing(path.name for path in found)}. Keep only the one to be read.")
    return found[0] if found else None


def cohort_names(sources: Sequence[Source]) -> list[str]:
    """A study file's name for each, or else the last part of its path, or as many parts as tell the cohorts apart."""
    given = [source.name for source in sources if source.name]
    if repeated := duplicates(given):
        file = next(source.study_file for source in sources if source.name == repeated[0])
        raise InputError(f"{file} has several cohorts named {listing(repeated)}. Give each its own name.")
    paths = [Path(abspath(source.location)).parts for source in sources]  # noqa: PTH100 (links keep their names)
    for depth in range(1, max(map(len, paths)) + 1):
        names = [s.name or "/".join(parts[-depth:]) for s, parts in zip(sources, paths, strict=True)]
        if len(set(names)) == len(names):
            return names
    return [source.name or str(source.expression) for source in sources]


def _with_parts_joined(sources: list[Source]) -> list[Source]:
    """The parts of a series on one platform were measured together, so none can be held out as a cohort."""
    groups: dict[object, list[Source]] = {}
    for k, source in enumerate(sources):
        whole = whole_series(source.expression)
        groups.setdefault((whole.resolve(), source.name, source.sheet) if whole else k, []).append(source)
    joined = []
    for group in groups.values():
        first, *later = sorted(group, key=lambda source: part_order(source.expression.name))
        if later and (whole := whole_series(first.expression)):
            first = first._replace(location=whole, later_parts=[source.expression for source in later])
        joined.append(first)
    return joined


def _with_sheets(sources: list[Source], sheets: Sequence[Path], files: set[Path]) -> list[Source]:
    sheetless = [
        k for k, s in enumerate(sources) if s.expression in files or (s.count_files and not (s.sheet or s.study_file))
    ]
    if len(sheets) > len(sheetless):
        sheetless = [k for k, s in enumerate(sources) if k in sheetless or not (s.sheet or s.study_file)]
    if len(sheets) != len(sheetless):
        raise InputError(
            f"{counted(len(sheets), 'sample sheet')} came with {counted(len(sheetless), 'expression file')}. "
            "Give --samples once for each file or folder without a sheet; a cohort folder with samples.* needs none."
        )
    given = dict(zip(sheetless, sheets, strict=True))
    return [source._replace(sheet=given.get(k, source.sheet)) for k, source in enumerate(sources)]


def _at(path: Path) -> list[Source]:
    if path.is_dir():
        return _listed_in(path / STUDY_FILE) if (path / STUDY_FILE).is_file() else _in_folder(path)
    return _listed_in(path) if extension(path) == ".toml" else [_of_file(path)]


def _listed_in(file: Path) -> list[Source]:
    """A study file lists cohorts, with the options in which they differ."""
    document = read_toml(file)
    try:
        tables = msgspec.convert(document.pop("cohorts", None), _TABLES)
    except msgspec.ValidationError:
        raise InputError(f"{file} lists no cohorts. Start each with a line [[cohorts]], and give it a path.") from None
    shared, sources = _study_table(file, document, _SHARED_KEYS, "the top of the file"), list[Source]()
    for k, table in enumerate(tables, 1):
        own = _study_table(file, table, _COHORT_KEYS, f"cohort {k}")
        if "path" not in own:
            raise InputError(f"{file}: cohort {k} has no path. Give it the path of its folder or expression file.")
        path, sheet, name = (own.pop(key, None) for key in ("path", "samples", "name"))
        found = _in_folder(path) if path.is_dir() else [_of_file(path)]
        if len(found) > 1 and (name or sheet):
            raise InputError(f"{file}: {path} holds several cohorts, which cannot share a name or a sheet. List each.")
        sources += [
            one._replace(sheet=sheet or one.sheet, study_file=file, name=name, options=own, shared=shared)
            for one in found
        ]
    return sources


def _study_table(file: Path, table: Keywords, keys: Mapping[str, Shape], where: str) -> dict[str, Any]:
    options = convert_table(table, keys, f"{file}: {where}", lambda key: f"{file}: {key} in {where}")
    for key, written in options.items():
        if key in CLASS_OPTIONS:
            options[key] = as_labels(written)
        elif key in ("path", "samples") or (key == "platform" and written != NO_PLATFORM):
            options[key] = path_from(file.parent, written)
            if not exists(options[key]):  # noqa: PTH110 (Path raises on odd names)
                raise InputError(
                    f"{file}: {key} in {where} is {quoted(written)}, but {options[key]} does not exist. Paths are "
                    "relative to the study file's folder."
                )
    return options


def _of_file(path: Path) -> Source:
    """A GCT file takes its labels from the CLS file of the same name."""
    labels = table_in(path.parent, unpacked(path).stem, [_CLS]) if extension(path) == ".gct" else None
    return Source(unpacked(path).with_suffix(""), path, labels)


def _in_folder(folder: Path) -> list[Source]:
    if whole := _cohort_in(folder):
        return [whole]
    found = {location: _cohort_in(location) for location in sorted(filter(Path.is_dir, folder.iterdir()))}
    if not any(found.values()):
        if count_files := sample_files(folder):
            return [Source(folder, folder, None, count_files)]
        raise InputError(
            f"{folder} is not a cohort: it holds no table named expression, such as expression.csv, and no count "
            "files. Give a folder with expression.* and samples.*, or an expression file with --samples."
        )
    for location in (location for location, source in found.items() if not source):
        if names := sorted(path.name for path in location.iterdir() if _COHORT_FILE.match(path.name)):
            raise InputError(
                f"{location} holds {listing(names)}, but no table named expression, such as expression.csv. Give its "
                f"table that name, or move the folder out of {folder} if it is not a cohort."
            )
    return list(filter(None, found.values()))


def _cohort_in(folder: Path) -> Source | None:
    table, sheet = table_in(folder, "expression"), table_in(folder, "samples", (*TABLE_EXTENSIONS, _CLS))
    if table:
        return Source(folder, table, sheet or _of_file(table).sheet)
    count_files = sample_files(folder) if sheet else []
    return Source(folder, folder, sheet, count_files) if count_files else None


def read_source(
    name: str, source: Source, label: str | None, scale: str | None = None, outcome: Collection[str] = ()
) -> CohortTables:
    """Where the ``scale`` is linear, a quantifier's TPM is read and not its counts.

    Without a sheet, the table itself may have the columns of the ``outcome``.
    """
    path, parts, tpm = source.expression, source.count_files, scale == LINEAR
    outcome = () if source.sheet and source.sheet != path else outcome
    table = read_sample_files(path, parts, tpm) if parts else read_expression_table(path, tpm, outcome)
    if whole_series(path):
        table = join_parts([path, *source.later_parts], [table, *map(read_expression_table, source.later_parts)])
    workbook = path.is_file() and is_workbook(path)
    itself = table.sheet is not None and source.sheet is not None and source.sheet.samefile(path)
    file = None if itself and not workbook else source.sheet
    if not file and workbook and has_sheet(path, "samples"):
        file = path
    sheet = table.sheet
    if file and extension(file) == _CLS:
        sheet = read_cls(file, list(table.values.index))
    elif file:
        sheet = read_sheet(file, (*ID_COLUMNS, label or "label"))
        if is_clinical_file(file):
            partner = clinical_partner(file)
            sheet = clinical_sheet(file, sheet, read_sheet(partner, [PATIENT_ID]) if partner else None)
    return CohortTables(
        name,
        table.values,
        sheet,
        str(path),
        str(file or path),
        format=table.format,
        embedded_sheet=table.sheet if file else None,
        platforms=Platforms((), table.platform, table.accession),
        scale=table.scale,
        notes=table.notes,
        overwrite=True,
        design=table.design,
    )
