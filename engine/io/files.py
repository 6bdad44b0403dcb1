"""Paths as a user gives them, the samples that are named after files, a file's bytes and text, and lock files."""

import errno
import hashlib
import math
import os
import re
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import IO, TypeAlias

from charset_normalizer import from_bytes
from xopen import xopen

from genesift.engine.data.study import InputFile
from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.options.groups import OnePath, Paths

_TOOLS = r"salmon|kallisto|rsem|stringtie|rnaseqc|quants?"
_QUANTIFIER_FILES = r"abundances?|(genes|isoforms)\.results|gene[._]abund(ances?)?|gene_(reads|tpm)\.gct|t_data"
_TOOL_SUFFIXES = re.compile(
    r"([._-]?(ReadsPerGene|Aligned|rna_seq\.augmented_star_gene_counts)\b.*"
    rf"|([._](bam|sorted))*(^|[._-])({_TOOLS}|{_QUANTIFIER_FILES})([._-]({_TOOLS}|{_QUANTIFIER_FILES}))*"
    r"(\.(genes|sf|ctab|tsv|tab|txt|out|gz|bz2|xz|zst|zip))*"
    r"|([._](gz|bz2|xz|zst|zip|txt|tsv|tab|out|counts?|htseq|featurecounts|bam|sam|cram|sorted|cel|rcc|sf))+)$",
    re.IGNORECASE,
)
_ACCESSION = re.compile(r"GSM\d+(?=_)")
Content: TypeAlias = bytes | bytearray
_CHUNK_BYTES = 1 << 20
_UNCOUNTED_BYTES = 512 << 20
"""A larger file is measured before it is kept, so that one past the limit is refused in little memory."""
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
"""Excel's, and one that decodes anything. A table has too few words to tell one code page from another."""
_LOCK_POLL_SECONDS = 0.02
IN_MEMORY = "(in memory)"
"""Stands in the settings for an argument that was not given as files."""


def as_paths(paths: Paths | None) -> list[Path]:
    if isinstance(paths, str | PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths or ()]


def one_file(path: OnePath, option: str) -> Path:
    if not Path(path).is_file():
        fault = "is not a file" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {fault}. Give --{option} the path of a table.")
    return Path(path)


def as_setting(paths: Paths) -> list[str]:
    """Paths as a summary records them, so that its command runs from any folder."""
    return [str(path.absolute()) for path in as_paths(paths)]


def input_file(path: Path) -> InputFile:
    with path.open("rb") as file:
        return InputFile(path, hashlib.file_digest(file, "sha256").hexdigest())


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _PACKED


def unpacked(path: Path) -> Path:
    """The file's name without an ending such as ``.gz``."""
    return path.with_suffix("") if is_packed(path) else path


def extension(path: Path) -> str:
    """In lower case, and before an ending such as ``.gz``."""
    return unpacked(path).suffix.lower()


def sample_of_file(path: str) -> str:
    """A file's name without what the tools added. Where nothing is left, its folder names the sample."""
    names = (_TOOL_SUFFIXES.sub("", part) for part in reversed(re.split(r"[/\\]", path)) if not is_tool_name(part))
    return next(filter(None, names), path)


def is_tool_name(name: str) -> bool:
    """Whether a folder is named for a quantifier, and so not for a sample."""
    return bool(re.fullmatch(rf"({_TOOLS})([._-](out|output|quant))?", name, re.IGNORECASE))


def file_key(name: str) -> str:
    """What a sample's id and the names of its files have in common. GEO starts such names with the accession."""
    sample = sample_of_file(name)
    accession = _ACCESSION.match(sample)
    return (accession.group() if accession else sample).casefold()


def read_start(path: Path, size: int) -> bytes:
    with _opened(path) as stream:
        return stream.read(size)


def read_within(path: Path, most: int, excess: str) -> Content:
    """A file's unpacked bytes. ``excess`` follows the path in the error for more than ``most`` of them."""
    content, size = bytearray(), 0
    for chunk in _chunks(path):
        if (size := size + len(chunk)) > most:
            raise InputError(f"{path} {excess}")
        if size <= _UNCOUNTED_BYTES:
            content += chunk
    if size > _UNCOUNTED_BYTES:
        content.clear()
        for chunk in _chunks(path):
            content += chunk
    return content


def as_utf8(content: Content) -> Content:
    """Text in any of Excel's encodings as UTF-8, without a byte-order mark."""
    # With one character to judge by, the first encoding that decodes all is taken. With more, UTF-8's ≥ becomes â‰¥.
    text = from_bytes(
        content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )[0]
    return content if text.encoding == "utf_8" and not text.bom else str(text).encode()


def _chunks(path: Path) -> Iterator[bytes]:
    with _opened(path) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as named, ExitStack() as stack:
            # xopen goes by the content of a file without a name. Browsers unpack downloads and leave them their .gz.
            file: IO[bytes] = stack.enter_context(os.fdopen(named.fileno(), "rb", closefd=False))
            if path.suffix.lower() == ".zip":
                file = stack.enter_context(_only_member(path, zipfile.ZipFile(file)))
            yield stack.enter_context(xopen(file, "rb", threads=0))
    except InputError:
        raise
    except Exception as error:
        # Each compression library has its own classes of errors.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read ({reason}). Check that it is complete and readable.") from None


def _only_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    """Apart from folders, and the hidden files that macOS adds."""
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise InputError(f"{path} is a zip archive of {listing(names)}. Unpack it, and give the table or the folder.")
    return archive.open(names[0])


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Hold a lock file against other processes and threads. Raises TimeoutError after waiting this long for it.

    The system frees the lock of a process that dies. Where the file system has no locks, nothing is locked.
    Windows cannot remove a file that is open, so there the empty lock file stays.
    """
    deadline = time.monotonic() + seconds
    while True:
        with path.open("ab") as file:
            if _take_lock(file.fileno(), path):
                try:
                    yield
                finally:
                    with suppress(OSError):
                        path.unlink()
                return
        if time.monotonic() > deadline:
            raise TimeoutError(path)
        time.sleep(_LOCK_POLL_SECONDS)


def _take_lock(descriptor: int, path: Path) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder removes the file, and a lock on a removed file keeps nobody out.
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError as error:
        return error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
