"""GEO's SOFT files (a series' family, a curated data set or a platform), and its series matrices."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.sheets import own_sheet
from genesift.engine.errors import InputError
from genesift.engine.io.files import Content
from genesift.engine.io.formats.delimited import Delimited, tab_cells, tab_table, unpadded
from genesift.engine.io.formats.expression_table import ExpressionTable, NoTableError, as_frame, check_size
from genesift.engine.io.formats.matrix import read_columns
from genesift.engine.io.formats.platform_table import annotated_platform, symbol_column
from genesift.engine.io.probes import Platform, make_platform
from genesift.engine.names import column_key, counted, listing, quoted

MAX_CELLS = 10_000_000
_FIELD = re.compile(r"sample_(title|source_name|characteristics|description|organism|platform_id)(?:_ch(\d))?")
SOFT_START = re.compile(rb"\s*\^(database|series|platform|sample|dataset|annotation)\b", re.IGNORECASE)
_MARKED_LINE = re.compile(rb"^(?:!(\w+)_table_begin|([!^])([^=\n]*)=?([^\n]*))", re.MULTILINE)
_GENBANK_ID = re.compile(r"[A-Z]{1,2}_?\d{5,}(\.\d+)?|--.*")
"""What a data set's IDENTIFIER holds for a probe without a gene."""
SERIES_START = re.compile(rb'\s*"?!(series|sample)_', re.IGNORECASE)
_MATRIX_BEGIN = re.compile(rb"^!(series_matrix)_table_begin", re.MULTILINE | re.IGNORECASE)
_NOT_BLANK = re.compile(rb"\S")
_SUPPLEMENT = "series_supplementary_file"
_AGAIN = "Download it again."


class _Record(NamedTuple):
    kind: str
    name: str
    fields: list[tuple[str, str]]
    tables: list[tuple[int, int]]
    """Where they start and end."""

    def get(self, key: str) -> str:
        return next((value for name, value in self.fields if name == key), "")


def read_soft(path: Path, content: Content) -> ExpressionTable:
    records = list(_records(path, content))
    if sets := [record for record in records if record.kind == "dataset" and record.tables]:
        return _data_set(path, content, sets[0], records)
    samples = [record for record in records if record.kind == "sample"]
    if samples:
        _check_complete(path, records, samples)
    if not any(record.tables for record in samples):
        raise _no_table(path, records)
    accessions = sorted({record.get("sample_platform_id") for record in samples})
    if len(accessions) > 1:
        raise InputError(
            f"{path} holds samples from the platforms {listing(accessions)}, which are separate cohorts. "
            "Give each platform's series matrix instead."
        )
    own = [record for record in records if record.kind == "platform" and record.tables and record.name in accessions]
    platform = _platform(path, content, own[0]) if own else None
    return ExpressionTable(
        "GEO SOFT family", _joined(path, content, samples), _sample_sheet(path, samples), platform, accessions[0]
    )


def geo_sheet(path: Path, content: Content) -> pd.DataFrame:
    if SERIES_START.match(content):
        return _series_parts(path, content)[0]
    samples = [record for record in _records(path, content) if record.kind == "sample"]
    if not samples:
        raise InputError(f"{path} describes no samples. Give a series matrix or a series' family file.")
    return _sample_sheet(path, samples)


def soft_platform(path: Path, content: Content) -> Platform:
    found = [
        record for record in _records(path, content) if record.kind in ("platform", "annotation") and record.tables
    ]
    if len(found) != 1:
        held = f"the platforms {listing(record.name for record in found)}" if found else "no table of a platform"
        raise InputError(f"{path} holds {held}. Give --platform the file of one platform, such as GPL570.annot.gz.")
    if not (platform := _platform(path, content, found[0])):
        raise InputError(f"{path} has no column of gene symbols. Give --platform a two-column map of probes to genes.")
    return platform


def _records(path: Path, content: Content) -> Iterator[_Record]:
    record, offset, count = _Record("", "", [], []), 0, 0
    while line := _MARKED_LINE.search(content, offset):
        offset, count = line.end(), count + 1
        _check_description(path, count)
        if line[1]:
            record.tables.append(_table_span(path, content, line))
            offset = record.tables[-1][1]
            continue
        key, value = (part.decode(errors="replace").strip() for part in line.group(3, 4))
        if line[2] == b"^":
            yield record
            record = _Record(key.lower(), value, [], [])
        else:
            record.fields.append((key.lower(), value))
    yield record


def _no_table(path: Path, records: list[_Record]) -> NoTableError:
    fault = f"{path} holds no table of values."
    if any(record.kind == "sample" for record in records):
        files = (value for record in records for key, value in record.fields if key.startswith(_SUPPLEMENT))
        return NoTableError(f"{fault} {_counts_advice(files)}", "samples")
    if any(record.tables for record in records):
        advice = "Unless it was truncated, it only annotates a platform: give it with --platform."
        return NoTableError(f"{fault} {advice}", "platform")
    return NoTableError(f"{fault} If it was truncated, download it again. If not, see the series' supplementary files.")


def _counts_advice(addresses: Iterable[str]) -> str:
    files = listing(address.rpartition("/")[2] for address in addresses)
    return f"Download the counts from the series' supplementary files ({files}), and give this file with --samples."


def _check_complete(path: Path, records: list[_Record], samples: list[_Record]) -> None:
    """A family file has no last line, but its series lists the samples that should follow."""
    listed = {value for record in records for key, value in record.fields if key == "series_sample_id"}
    if absent := sorted(listed - {record.name for record in samples}):
        raise _cut_short(path, f"^SAMPLE = {absent[0]}")
    if any(not record.tables and record.get("sample_data_row_count") != "0" for record in samples):
        raise _cut_short(path, "!sample_table_begin")


def _sample_sheet(path: Path, samples: list[_Record]) -> pd.DataFrame:
    return _fields_sheet(path, [record.name for record in samples], (record.fields for record in samples))


def _platform(path: Path, content: Content, record: _Record) -> Platform | None:
    declared = record.get("platform_data_row_count")
    accession = record.name or record.get("annotation_platform")
    rows = int(declared) if re.fullmatch(r"[0-9]{1,18}", declared) else 0
    return annotated_platform(path, content[slice(*record.tables[0])], accession, rows)


def _joined(path: Path, content: Content, samples: list[_Record]) -> pd.DataFrame:
    """Each sample has its own table, and may list other probes, or in another order."""
    indices: dict[str, int] = {}
    columns, before, rows = {}, [""], np.empty(0, np.int64)
    for k, record in enumerate(samples):
        for span in record.tables[:1]:
            table = tab_table(path, content, *span, quoting=False)
            table = replace(table, margin=_column(table, "ID_REF", record.name))
            ids, values = read_columns(table, [_column(table, "VALUE", record.name)])
            if ids != before:
                if len(set(ids)) < len(ids):
                    raise InputError(f"{path}: sample {quoted(record.name)} lists a probe twice. Download it again.")
                before, rows = ids, np.array([indices.setdefault(name, len(indices)) for name in ids], np.int64)
                check_size(path, len(indices), len(samples))
            columns[k] = rows, values[0]
    joined = np.full((len(samples), len(indices)), np.nan)
    for k, (rows, values) in columns.items():
        joined[k, rows] = values
    return as_frame(path, joined, [record.name for record in samples], list(indices))


def _column(table: Delimited, name: str, owner: str) -> int:
    header = [cell.upper() for cell in table.header]
    if name not in header:
        raise InputError(f"{table.path}: the table of {quoted(owner)} has no column {name}. Give the series matrix.")
    return header.index(name)


def _data_set(path: Path, content: Content, data: _Record, records: list[_Record]) -> ExpressionTable:
    """Its subsets say which samples share a disease state, an individual and so on."""
    table = tab_table(path, content, *data.tables[0], quoting=False)
    columns = [k for k, name in enumerate(table.header) if name.startswith("GSM")]
    samples = [table.header[k] for k in columns]
    ids, values = read_columns(table, columns)
    frame = as_frame(path, values, samples, ids)
    fields: dict[str, list[str]] = {}
    for subset in (record for record in records if record.kind == "subset"):
        members = {name.strip() for name in subset.get("subset_sample_id").split(",")}
        cells = fields.setdefault(subset.get("subset_type"), [""] * len(samples))
        for k in (k for k, name in enumerate(samples) if name in members):
            cells[k] = "; ".join(filter(None, (cells[k], subset.get("subset_description"))))

    accession = next(filter(None, (record.get("dataset_platform") for record in records)), "")
    platform = None
    if symbol_column(table.header) is not None:
        platform = annotated_platform(path, content[slice(*data.tables[0])], accession)
    elif "IDENTIFIER" in table.header:
        pairs = zip(ids, table.texts([table.header.index("IDENTIFIER")])[0], strict=True)
        genes = ["" if gene == probe or _GENBANK_ID.fullmatch(gene) else gene for probe, gene in pairs]
        platform = make_platform(str(path), ids, genes, accession=accession)
    return ExpressionTable("GEO data set", frame, own_sheet(samples, fields), platform, accession)


def read_series_matrix(path: Path, content: Content) -> ExpressionTable:
    """It has lines about the series, lines with a cell for each sample, and then the table."""
    sheet, table, lines = _series_parts(path, content)
    if not _NOT_BLANK.search(table.body):
        files = (cell for line in lines if line[0] == _SUPPLEMENT for cell in line[1:2])
        raise NoTableError(
            f"{path} describes {counted(len(sheet), 'sample')} but holds no table of values, as is usual for RNA-seq. "
            f"{_counts_advice(files)}",
            "samples",
        )
    ids, values = read_columns(table, range(1, len(sheet) + 1))
    platforms = set(sheet.get("platform_id", ()))
    frame = as_frame(path, values, list(sheet["sample"]), ids)
    return ExpressionTable("GEO series matrix", frame, sheet, accession=platforms.pop() if len(platforms) == 1 else "")


def _series_parts(path: Path, content: Content) -> tuple[pd.DataFrame, Delimited, list[list[str]]]:
    """The sheet, the table, and the lines above it, each starting with its field's name."""
    begin = _MATRIX_BEGIN.search(content)
    if not begin:
        raise _cut_short(path, "!series_matrix_table_begin")
    _check_description(path, sum(content.count(mark, 0, begin.start()) for mark in (b"\t", b"\n")))
    # A cell may hold a bare carriage return, so only line feeds end these lines.
    lines = [tab_cells(line) for line in content[: begin.start()].split(b"\n")]
    table = tab_table(path, content, *_table_span(path, content, begin), quoting=True)
    lines = [[line[0].lstrip("!").lower(), *line[1:]] for line in lines]
    return _series_sheet(path, lines, table), table, lines


def _series_sheet(path: Path, lines: list[list[str]], table: Delimited) -> pd.DataFrame:
    samples = unpadded(table.header)[1:]
    lines = [line for line in lines if line[0].startswith("sample_")]
    accessions = next((unpadded(line)[1:] for line in lines if line[0] == "sample_geo_accession"), samples)
    if sorted(accessions) != sorted(samples):
        unmatched = sorted(set(accessions) ^ set(samples)) or samples
        raise InputError(
            f"{path}: its table and the lines above it differ in the samples {listing(unmatched)}. {_AGAIN}"
        )
    for line in lines:
        if not len(unpadded(line)) <= len(samples) + 1 <= len(line):
            raise InputError(
                f"{path}: a line {listing(line[:1])} has {counted(len(line) - 1, 'cell')} for "
                f"{counted(len(samples), 'sample')}, so they cannot be matched to samples. {_AGAIN}"
            )
    indices = {name: k for k, name in enumerate(accessions, 1)}
    return _fields_sheet(path, samples, ([(line[0], line[indices[name]]) for line in lines] for name in samples))


def _check_description(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{path} describes its samples in over {MAX_CELLS:,} cells, which is the limit. "
            "Give the values as a table, with a sample sheet."
        )


def _fields_sheet(path: Path, samples: Sequence[str], records: Iterable[Iterable[tuple[str, str]]]) -> pd.DataFrame:
    """``records`` has each sample's fields, as pairs such as ``sample_characteristics_ch1`` and ``age: 58``."""
    columns: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for row, record in enumerate(records):
        seen: Counter[str] = Counter()
        for name, value in filter(None, (_cell(field, text) for field, text in record)):
            name = spellings.setdefault(column_key(name), name)
            seen[name] += 1
            # A repeated key gets a column of its own, so that no value is lost or merged.
            name = name if seen[name] == 1 else f"{name} ({seen[name]})"
            if name not in columns:
                _check_description(path, (len(columns) + 1) * len(samples))
                columns[name] = [""] * len(samples)
            columns[name][row] = value
    return own_sheet(samples, columns)


def _cell(field: str, text: str) -> tuple[str, str] | None:
    """Each cell is parsed alone: where a sample lacks a key, its later ones move up a line."""
    found = _FIELD.fullmatch(field)
    if not (found and text):
        return None
    name, value = found[1], text
    key, colon, rest = text.partition(":")
    if name == "characteristics" and colon and key.strip():
        name, value = key.strip(), rest.strip()
    return name if found[2] in (None, "1") else f"{name}:ch{found[2]}", value


def _table_span(path: Path, content: Content, begin: re.Match[bytes]) -> tuple[int, int]:
    """From the line after a ``!…_table_begin``, whose first word ``begin`` has caught, to the matching end."""
    marker, start = f"!{begin[1].decode()}_table_end", content.find(b"\n", begin.end())
    end = content.find(f"\n{marker}".encode(), start)
    if min(start, end) < 0:
        raise _cut_short(path, marker)
    return start, end + 1


def _cut_short(path: Path, missing: str) -> InputError:
    return InputError(
        f"{path} is truncated: it has no line {quoted(missing)} where one is expected. Download it again."
    )
