"""A folder of GEO's files. A download gets its name there only once it has passed its check."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, TypeVar

from genesift.engine.errors import InputError
from genesift.engine.geo.faults import AbsentError, FetchError
from genesift.engine.geo.server import Server

_log = logging.getLogger("genesift")
Found = TypeVar("Found")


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
                _log.info("%s fails its check, and is fetched again.", path)
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            found = self.server.get(source, name, partial(_keep, path, check, copy))
        except AbsentError:
            raise
        except FetchError as error:
            raise InputError(
                f"{self.server.address}{source} could not be fetched: {error}. Try again later, or save it from a "
                f"browser as {path} and run this again."
            ) from None
        self.fetched.append(path)
        return found


def _keep(
    path: Path,
    check: Callable[[BufferedReader], Found],
    copy: Callable[[BufferedReader, BinaryIO], None],
    body: BufferedReader,
) -> Found:
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=path.parent) as aside:
        download = Path(aside, path.name)
        with download.open("wb") as target:
            copy(body, target)
        with download.open("rb") as file:
            found = check(file)
        download.replace(path)
    return found
