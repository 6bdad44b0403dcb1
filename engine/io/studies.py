"""A study from the paths that a user gives, or from DataFrames and AnnData objects."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, cast, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import as_labels
from genesift.engine.data.sheets import ID_COLUMNS, SAMPLE_HEADINGS, as_text, find_column, own_sheet
from genesift.engine.data.study import CT, Study
from genesift.engine.errors import InputError
from genesift.engine.io.assembly import assemble
from genesift.engine.io.files import IN_MEMORY, as_paths, as_setting, input_file, one_file
from genesift.engine.io.formats.expression_table import annotation_note, named_annotations
from genesift.engine.io.formats.readers import read_platform
from genesift.engine.io.matching import CohortTables
from genesift.engine.io.omics.assembly import OmicsInputs, check_partners, read_omics, with_omics
from genesift.engine.io.omics.links import LinkTable
from genesift.engine.io.probes import NO_PLATFORM, Platforms, make_platform
from genesift.engine.io.qpcr import without_undetermined
from genesift.engine.io.sources import Source, cohort_names, find_sources, read_source
from genesift.engine.io.toml_files import CLASS_OPTIONS
from genesift.engine.names import column_key, listing, quoted
from genesift.engine.options.declaration import Keywords, changed, declared, from_keywords, takes
from genesift.engine.options.groups import OmicsOptions, Paths, ReadingOptions, SheetOptions
from genesift.engine.progress import progress_bar

_checksums: WeakKeyDictionary[Study, int] = WeakKeyDictionary()
"""Of each study as ``read_study`` returned it."""
EdgeFrames: TypeAlias = pd.DataFrame | Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame]


@takes(ReadingOptions)
def read_study(*data: Paths, known_genes: Collection[str] = (), progress: bool = True, **keywords: Any) -> Study:
    """Read one or more cohorts. Samples are matched to the sample sheet by id.

    Args:
        data: Cohort folders that hold ``expression.*`` and ``samples.*``, folders of such folders, expression
            files, a file of counts for each sample, or a ``study.toml``.
        known_genes: Genes that tell the rows from the columns in a table without a sheet.
        progress: Show a progress bar in a terminal or a notebook.
    """
    study = study_from_files([path for each in data for path in as_paths(each)], keywords, known_genes, progress)
    _checksums[study] = _checksum(study)
    return study


def study_from_files(
    paths: list[Path], keywords: Keywords, known_genes: Collection[str], progress: bool, trained_on: Sequence[str] = ()
) -> Study:
    """``trained_on`` has the columns of a signature's outcome, which new samples may have too."""
    asked = _normalised(from_keywords(ReadingOptions, keywords, "read_study"))
    sources = find_sources(paths, as_paths(asked.samples))
    options, platform_in = _with_study_files(asked, sources), cache(read_platform)
    with progress_bar("Reading", len(sources) + bool(changed(asked, OmicsOptions)), progress) as advance:
        omics, files = read_omics(options, options.label)
        inputs, without_classes = [], replace(options, case=None, control=None)
        for name, source in zip(cohort_names(sources), sources, strict=True):
            own = replace(without_classes, **source.options)
            named = (own.trait, own.time, own.event and own.event.partition("=")[0])
            outcome = (*(column for one in named for column in as_labels(one)), *trained_on)
            maps, tables = _platform_files(own.platform), read_source(name, source, own.label, own.scale, outcome)
            platforms = tables.platforms._replace(given=list(map(platform_in, maps or ())))
            platforms = Platforms(keep_ids=True) if maps is None else platforms
            inputs.append(tables._replace(platforms=platforms, known_genes=known_genes, options=own))
            files += [*source.files, *(maps or ())]
            advance(1)
        study = with_omics(assemble(inputs, options), omics, options)
    settings = (*study.settings, *_settings(paths, asked))
    return replace(study, inputs=tuple(map(input_file, sorted(set(files)))), settings=settings)


def _normalised(options: ReadingOptions) -> ReadingOptions:
    """With paths and labels in tuples, which can be read twice, and with the default for none."""
    lists: dict[str, Any] = {}
    for name, one in declared(ReadingOptions).items():
        if one.value_type in (list[Path], list[str]):
            convert = as_paths if one.value_type == list[Path] else as_labels
            lists[name] = tuple(convert(getattr(options, name))) or one.default
    return replace(options, **lists)


def _with_study_files(asked: ReadingOptions, sources: list[Source]) -> ReadingOptions:
    """The caller's options, and for the rest those at the top of a study file."""
    given, shared = changed(asked), dict[str, Any]()
    for source in sources:
        for key, value in source.shared.items():
            if key not in given and shared.setdefault(key, value) != value:
                raise InputError(f"{source.study_file} and another study file differ in {key}. Join them into one.")
    return replace(asked, **shared)


def _platform_files(platform: Paths) -> list[Path] | None:
    """None if no platform is wanted, not even a file's own."""
    paths = as_paths(platform)
    return None if paths == [Path(NO_PLATFORM)] else [one_file(path, "platform") for path in dict.fromkeys(paths)]


def _settings(paths: list[Path], asked: ReadingOptions) -> Iterator[tuple[str, Any]]:
    """The paths and labels that the caller gave, as a summary records them."""
    yield "data", as_setting(paths)
    for name, value in changed(asked).items():
        kind = declared(ReadingOptions)[name].value_type
        if name == "platform":
            yield name, as_setting(maps) if (maps := _platform_files(value)) else [NO_PLATFORM]
        elif kind in (Path, list[Path]):
            yield name, as_setting(value)[0] if kind is Path else as_setting(value)
        elif name in CLASS_OPTIONS:
            yield name, value


def user_study(study: Study) -> Study:
    """A study that a user hands in, and may have edited since an earlier call.

    Its cohorts are new objects over the same values, so nothing that was cached on them is used again. If it has
    changed since it was read, its files no longer stand for it.
    """
    settings = dict(study.settings)
    if "data" in settings and _checksums.get(study) != _checksum(study):
        settings["data"] = IN_MEMORY
    methylation, mirna = (
        a and replace(a, cohort=replace(a.cohort)) for a in (study.omics.methylation, study.omics.mirna)
    )
    omics = replace(study.omics, methylation=methylation, mirna=mirna)
    return replace(study, cohorts=tuple(map(replace, study.cohorts)), omics=omics, settings=tuple(settings.items()))


def _checksum(study: Study) -> int:
    """CRC-32 of the values and sample sheets of all cohorts and assays, without a copy of the values."""
    checksum = 0
    for cohort in (*study.cohorts, *(a.cohort for a in (study.omics.methylation, study.omics.mirna) if a)):
        sheets = [pd.util.hash_pandas_object(table).to_numpy() for table in (cohort.samples, cohort.covariates)]
        for array in (cohort.values, *sheets):
            for block in np.nditer(array, ["external_loop", "buffered", "zerosize_ok"]):
                checksum = zlib.crc32(np.asarray(block).tobytes(), checksum)
    return checksum


@runtime_checkable
class Annotated(Protocol):
    """What is used of an AnnData, so that its library need not be installed."""

    obs: Any
    var_names: Any

    def to_df(self) -> pd.DataFrame: ...


Frames: TypeAlias = tuple[pd.DataFrame, pd.DataFrame | None] | Annotated
"""Values, as samples × features, and their sample sheet. An AnnData holds both."""


@takes(SheetOptions)
def make_study(
    cohorts: Mapping[str, Frames],
    *,
    platform: pd.DataFrame | Literal["none"] | None = None,
    known_genes: Collection[str] = (),
    methylation: Frames | None = None,
    probe_map: pd.DataFrame | None = None,
    mirna: Frames | None = None,
    mirna_targets: pd.DataFrame | None = None,
    network: EdgeFrames | None = None,
    time_course: Frames | pd.DataFrame | None = None,
    keep_unlinked: bool = False,
    **keywords: Any,
) -> Study:
    """A study from DataFrames or AnnData objects, which are not changed. The options are ``read_study``'s.

    Args:
        cohorts: For each cohort's name, its expression (samples × genes, indexed by sample id) and its sample
            sheet (with the ids as its index or in a column such as ``sample``), or None for the sheet.
            An AnnData stands for both, with its ``X`` and ``obs``.
        platform: Two columns: the tables' ids, and their genes. ``"none"`` keeps the ids as they are.
        methylation: Beta values and their sheet, as for a cohort. Likewise ``mirna``.
        probe_map: The columns ``probe`` and ``gene``.
        mirna_targets: The columns ``mirna`` and ``gene``.
        network: The columns ``gene_a``, ``gene_b`` and perhaps ``type``. Several come as a list, or by type.
        time_course: Samples × genes and a sheet with a column ``time``, or one table indexed by time.
    """
    if not cohorts:
        raise InputError("No data was given. Pass at least one cohort.")
    options, platforms = from_keywords(SheetOptions, keywords, "make_study"), _as_platforms(platform)
    tables = [_as_tables(str(name), frames) for name, frames in cohorts.items()]
    own = replace(options, case=None, control=None)
    inputs = [each._replace(platforms=platforms, known_genes=known_genes, options=own) for each in tables]
    check_partners(methylation, probe_map, mirna, mirna_targets)
    course = (time_course, None) if isinstance(time_course, pd.DataFrame) else time_course
    omics = OmicsInputs(
        None if methylation is None else _as_tables("methylation", methylation),
        None if probe_map is None else _as_links("probe map", probe_map),
        None if mirna is None else _as_tables("mirna", mirna),
        None if mirna_targets is None else _as_links("miRNA targets", mirna_targets),
        [_as_links(name, edges) for name, edges in _by_type(network).items()],
        None if course is None else _as_tables("time course", course),
        bool(keep_unlinked),
    )
    return with_omics(assemble(inputs, options), omics, options)


def _as_tables(name: str, frames: Frames) -> CohortTables:
    if isinstance(frames, Annotated):
        frames = _from_anndata(name, frames)
    if not (isinstance(frames, tuple | list) and len(frames) == 2 and isinstance(frames[0], pd.DataFrame)):
        raise InputError(
            f"Give {quoted(name)} as a pair of DataFrames (values and sample sheet), or as an AnnData. For an array, "
            "use pandas.DataFrame(values, index=samples, columns=genes). read_study takes paths."
        )
    source, sheet = f"the expression of {quoted(name)}", frames[1]
    measured, undetermined = without_undetermined(frames[0])
    expression, notes = _without_annotation(measured)
    try:
        values = expression.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} holds something that is not a number ({error}). Remove such columns.") from None
    if not values.size:
        raise InputError(f"{source} holds no numbers. It needs a row for each sample and a column for each gene.")
    index, genes = ([str(name).strip() for name in axis] for axis in expression.axes)
    if sheet is not None:
        sheet = pd.DataFrame(sheet).rename(columns=str)
        if _has_ids_in_index(sheet, index, name):
            sheet = sheet.reset_index(names="sample")
        sheet = sheet.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    table = pd.DataFrame(values, index, genes, copy=False)
    return CohortTables(
        name,
        table,
        sheet,
        source,
        f"the sheet of {quoted(name)}",
        scale=CT if undetermined else None,
        notes=[*notes, *undetermined],
    )


def _from_anndata(name: str, data: Annotated) -> tuple[pd.DataFrame, pd.DataFrame]:
    try:
        values = data.to_df()
    except ValueError:
        raise InputError(f"The AnnData {quoted(name)} has no X. Put the values there.") from None
    columns = {str(column): as_text(cells) for column, cells in data.obs.items()}
    return values, own_sheet(as_text(values.index), columns)


def _without_annotation(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Without columns of words. The first of them holds the ids, if the index only numbers the rows."""
    others = [k for k, kind in enumerate(table.dtypes) if not pd.api.types.is_numeric_dtype(kind)]
    words = [k for k in others if _holds_no_number(table.iloc[:, k])]
    if table.columns.size and column_key(str(table.columns[0])) in SAMPLE_HEADINGS and _has_row_numbers(table):
        words = sorted({*words, 0}) if pd.api.types.is_integer_dtype(table.iloc[:, 0]) else words
    dropped = sorted({*words, *named_annotations([str(name) for name in table.columns])})
    if not dropped:
        return table, []
    rest = table.iloc[:, ~np.isin(np.arange(table.shape[1]), dropped)]
    if words[:1] == [0] and _has_row_numbers(table):
        rest, dropped = rest.set_axis(as_text(table.iloc[:, 0])), dropped[1:]
    return rest, annotation_note(table.columns[dropped])


def _has_row_numbers(table: pd.DataFrame) -> bool:
    return table.index.name is None and pd.api.types.is_integer_dtype(table.index)


def _holds_no_number(cells: "pd.Series[Any]") -> bool:
    return bool(cells.notna().any() and pd.to_numeric(cells.astype(object), errors="coerce").isna().all())


def _has_ids_in_index(sheet: pd.DataFrame, samples: list[str], source: str) -> bool:
    """The row numbers that pandas gives are ids only if no column is named for ids, and the expression has them too."""
    if find_column(sheet, ID_COLUMNS[0], source):
        return False
    if not _has_row_numbers(sheet):
        return True
    named = any(find_column(sheet, name, source) for name in ID_COLUMNS)
    return sheet.columns.empty or (not named and not set(samples).isdisjoint(map(str, sheet.index)))


def _as_platforms(rows: pd.DataFrame | Literal["none"] | None) -> Platforms:
    if rows is None or (isinstance(rows, str) and rows == NO_PLATFORM):
        return Platforms(keep_ids=rows is not None)
    table = _as_links("platform", cast(pd.DataFrame, rows)).rows
    if table.shape[1] != 2:
        raise InputError(f"The platform has the columns {listing(table.columns)}. Give two: the ids and their genes.")
    return Platforms([make_platform("the platform", as_text(table.iloc[:, 0]), as_text(table.iloc[:, 1]))])


def _as_links(name: str, rows: pd.DataFrame) -> LinkTable:
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"Give {quoted(name)} as a DataFrame. read_study takes paths.")
    return LinkTable(name, rows if rows.index.names == [None] else rows.reset_index(), f"the table {quoted(name)}")


def _by_type(network: EdgeFrames | None) -> dict[str, pd.DataFrame]:
    if isinstance(network, Mapping):
        return {str(name): edges for name, edges in network.items()}
    if isinstance(network, list | tuple):
        return {f"network {k + 1}": edges for k, edges in enumerate(network)}
    return {} if network is None else {"network": cast(pd.DataFrame, network)}
