"""GEO's series and platforms, kept in a folder. A download gets its name there only once it has passed its check."""

import gzip
import logging
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from genesift.engine.errors import InputError
from genesift.engine.io.geo.parts import part_order
from genesift.engine.io.geo.server import AbsentError, FetchError, Server, TransientError
from genesift.engine.names import quoted

NCBI = "https://ftp.ncbi.nlm.nih.gov/geo/"
NUMBER = "[1-9][0-9]{0,8}"
_FOLDERS = {"GSE": "series", "GPL": "platforms"}
MAX_TEXT_BYTES = 4 << 30
"""Of one file, after unpacking."""
MAX_LINE_BYTES = 16 << 20
MAX_PAGE_BYTES = 1 << 20
_GZIP_START = b"\x1f\x8b"
_PLATFORM = re.compile(rf'\t"(GPL{NUMBER})"'.encode())
_PLATFORM_RECORD = re.compile(rb"(?:\^PLATFORM|!Annotation_platform) = (\w+)")
_log = logging.getLogger("genesift")
Found = TypeVar("Found")


def as_accession(text: str) -> str:
    accession = text.strip().upper()
    if not re.fullmatch(f"(GSE|GPL){NUMBER}", accession):
        raise InputError(
            f"{quoted(text)} is not a GEO series or platform. Give an accession such as GSE10072 or GPL96."
        )
    return accession


def folder(accession: str, kind: str) -> str:
    """Records lie in ranges, named by ``nnn`` for the last three digits: GSE10nnn, and GPLnnn for GPL96."""
    prefix, digits = accession[:3], accession[3:]
    return f"{_FOLDERS[prefix]}/{prefix}{digits[:-3]}nnn/{accession}/{kind}/"


class SeriesMatrix(NamedTuple):
    """The samples of a series that are on one platform, or one part of them."""

    series: str
    platform: str
    path: Path
    samples: int
    rows: int
    """0 where the values are in supplementary files, as for RNA-seq."""


def check_listing(series: str, file: BufferedReader) -> list[str]:
    """The series' matrices that a folder's page links to. No other name is taken, so none can lead out of the cache."""
    page, name = file.read(MAX_PAGE_BYTES), rf"{series}(?:-GPL{NUMBER})?_series_matrix(?:-{NUMBER})?\.txt\.gz"
    if names := re.findall(rf"""(?i:href)=["'](?:[^"']{{0,300}}/)?({name})["']""", page.decode("latin-1")):
        return sorted(set(names), key=part_order)
    raise FetchError(_instead(page, "a page that lists no series matrix"))


def check_matrix(series: str, path: Path, file: BufferedReader) -> SeriesMatrix:
    lines = _lines(file)
    accession, platforms = b"", []
    for line in lines:
        if line.startswith(b"!Series_geo_accession\t"):
            accession = line.partition(b"\t")[2].strip(b'"\t\r\n')
        elif line.startswith(b"!Sample_platform_id\t"):
            platforms = [platform.decode() for platform in _PLATFORM.findall(line)]
        elif line.startswith(b"!series_matrix_table_begin"):
            break
    if accession != series.encode() or not platforms:
        raise FetchError(f"it is not a series matrix of {series}")
    if not path.name.startswith((f"{series}_", f"{series}-{platforms[0]}_")):
        raise FetchError(f"its samples are from another platform, {platforms[0]}")
    return SeriesMatrix(series, platforms[0], path, len(platforms), _table_rows(lines, b"!series_matrix_table_end"))


def check_platform(platform: str, file: BufferedReader) -> int:
    """The number of rows in its table, which is 0 for a sequencer."""
    lines, named = _lines(file), False
    for line in lines:
        if record := _PLATFORM_RECORD.match(line):
            named = record.group(1) == platform.encode()
        elif named and line.startswith(b"!platform_table_begin"):
            return _table_rows(lines, b"!platform_table_end")
    if not named:
        raise FetchError(f"it is not a record of the platform {platform}")
    return 0


def copy_platform_record(family: BufferedReader, target: BinaryIO) -> None:
    """Copy a family file up to the end of its platform's record. The rest, every sample ever run on it, is not read."""
    inside = False
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=target, mtime=0) as packed:
        for line in _lines(family):
            if inside and line.startswith(b"^"):
                break
            inside = inside or line.startswith(b"^PLATFORM")
            packed.write(line)


def _table_rows(lines: Iterator[bytes], end_mark: bytes) -> int:
    """Under the header. Reads on to the file's end, where gzip compares its checksum."""
    ends = [k for k, line in enumerate(lines) if line.startswith(end_mark)]
    if not ends:
        raise TransientError("it is truncated before the end of its table")
    return max(ends[0] - 1, 0)


def _lines(file: BufferedReader) -> Iterator[bytes]:
    if not _GZIP_START.startswith(file.peek(2)[:2]):
        raise FetchError(_instead(file.read(MAX_PAGE_BYTES), "something other than a gzip file"))
    size = 0
    try:
        with gzip.open(file) as text:
            while line := text.readline(MAX_LINE_BYTES):
                size += len(line)
                if size > MAX_TEXT_BYTES or len(line) == MAX_LINE_BYTES:
                    raise FetchError(
                        f"it unpacks to over {MAX_TEXT_BYTES >> 30} GiB, or to a line of {MAX_LINE_BYTES >> 20} MiB, "
                        "which are the limits"
                    )
                yield line
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise TransientError("it is truncated or damaged") from None
    if not size:
        raise TransientError("it is empty")


def _instead(body: bytes, otherwise: str) -> str:
    return f"the server sent {'a CAPTCHA page, meant for a browser' if b'captcha' in body.lower() else otherwise}"


@dataclass(frozen=True)
class Cache:
    folder: Path
    server: Server
    refresh: bool
    fetched: list[Path] = field(default_factory=list)
    """The files that came from the server."""

    def holds(self, name: str) -> bool:
        path = self.folder / name
        return path in self.fetched or (not self.refresh and path.is_file())

    def get(
        self,
        name: str,
        source: str,
        check: Callable[[BufferedReader], Found],
        copy: Callable[[BufferedReader, BinaryIO], None] = shutil.copyfileobj,
    ) -> Found:
        """What ``check`` finds in the file ``name``, which is fetched from the server's path ``source`` if need be.

        Raises AbsentError if the server has no such file.
        """
        path = self.folder / name
        if self.holds(name):
            try:
                with path.open("rb") as file:
                    return check(file)
            except FetchError:
                _log.info("%s failed its integrity check, and will be downloaded again.", path)

        def download(body: BufferedReader) -> Found:
            with tempfile.TemporaryDirectory(prefix="unfinished-", dir=self.folder) as temporary:
                unfinished = Path(temporary, name)
                with unfinished.open("wb") as target:
                    copy(body, target)
                with unfinished.open("rb") as file:
                    found = check(file)
                unfinished.replace(path)
            return found

        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            found = self.server.get(source, name, download)
        except AbsentError:
            raise
        except FetchError as error:
            raise InputError(
                f"{self.server.address}{source} could not be fetched: {error}. Try again later, or save it from a "
                f"browser as {path} and run this again."
            ) from None
        self.fetched.append(path)
        return found


def get_series(series: str, cache: Cache) -> list[SeriesMatrix]:
    directory, matrices = folder(series, "matrix"), []
    source = directory
    try:
        for name in cache.get(f"{series}.html", directory, partial(check_listing, series)):
            source = directory + name
            matrices.append(cache.get(name, source, partial(check_matrix, series, cache.folder / name)))
    except AbsentError as error:
        raise InputError(
            f"{cache.server.address}{source} could not be fetched: {error}. Check that {series} is right and public."
        ) from None
    return matrices


def get_platform(platform: str, cache: Cache) -> Path | None:
    """NCBI's annotation, or else the submitter's table. None if the server has neither."""
    annotation, record, check = f"{platform}.annot.gz", f"{platform}.soft.gz", partial(check_platform, platform)
    if cache.holds(annotation) or not cache.holds(record):
        with suppress(AbsentError):
            if cache.get(annotation, folder(platform, "annot") + annotation, check):
                return cache.folder / annotation
    with suppress(AbsentError):
        if cache.get(record, f"{folder(platform, 'soft')}{platform}_family.soft.gz", check, copy_platform_record):
            return cache.folder / record
    return None
