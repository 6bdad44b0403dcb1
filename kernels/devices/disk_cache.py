"""Keeps compiled code on disk, in numba's folders but in files that are safe to share and to damage.

numba's own cache numbers its files in an index, so two processes that save at once can leave one signature pointing
at another's code. It also runs whatever it reads, and fails where it cannot write.
"""

import hashlib
import logging
import os
import pickle
import stat
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize

_DIGEST_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger(__name__)


@cache
def _say_once(message: str) -> None:
    # Python shows a warning on standard error even if logging was never set up.
    _log.warning(message)


@cache
def _source_digest() -> str:
    """numba watches only a kernel's own file, and not those of the routines that it calls."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def private_folder() -> Path:
    """A temporary folder for a user without a home. Code is loaded from it, so nobody else may write there."""
    if not hasattr(os, "geteuid"):
        return Path(tempfile.gettempdir(), "genesift")
    folder = Path(tempfile.gettempdir(), f"genesift-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private")
    return folder


class _HomeLocator(caching.UserWideCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        if not Path(self.get_cache_path()).is_absolute():
            raise FileNotFoundError("this user has no home, and numba would make a folder named ~")
        super().ensure_cache_path()


class _PrivateLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return str(private_folder() / self.get_suitable_cache_subpath(self._py_file))


class _NoLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """The last resort: the source's own folder, although saving will fail there."""

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_NoLocator":
        return cls(py_func, py_file)


_LOCATORS = (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, _HomeLocator, _PrivateLocator, _NoLocator)


class _CheckedFiles:
    """A file for each signature and processor. It starts with a digest of its code and of what that was built from."""

    def __init__(self, stem: Path, source_stamp: object, compiler: str) -> None:
        self._stem, self._origin = stem, repr((source_stamp, _source_digest(), compiler)).encode()

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _digest(self, key: object, code: bytes) -> bytes:
        return hashlib.sha256(self._origin + repr(key).encode() + code).digest()

    def load(self, key: object) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if stored[:_DIGEST_BYTES] == self._digest(key, stored[_DIGEST_BYTES:]):
                return pickle.loads(stored[_DIGEST_BYTES:])
        _say_once("Compiling for this machine. That takes up to half a minute for each strategy, and only once.")
        return None

    def save(self, key: object, compiled: Any) -> None:
        code, aside = serialize.dumps(compiled), Path(f"{self._stem}.{uuid.uuid4().hex[:16]}.tmp")
        try:
            aside.write_bytes(self._digest(key, code) + code)
            aside.replace(self._path(key))
        finally:
            aside.unlink(missing_ok=True)


def cached_on_disk(dispatcher: Any, base: Any = caching.FunctionCache, compiler: str = "") -> Any:
    """In place of ``cache=True``. ``base`` is the target's cache class, and ``compiler`` its version beside numba's."""

    class Format(base._impl_class):  # type: ignore[misc]
        _locator_classes = _LOCATORS

    class Cache(base):  # type: ignore[misc]
        _impl_class = Format

        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__(function)
            stem, versions = Path(self.cache_path, self._impl.filename_base), (numba.__version__, llvmlite.__version__)
            self._cache_file = _CheckedFiles(stem, self._impl.locator.get_source_stamp(), f"{versions} {compiler}")

        def save_overload(self, signature: Any, compiled: Any) -> None:
            try:
                super().save_overload(signature, compiled)
            except OSError as error:
                _say_once(
                    f"The compiled code cannot be cached ({error.strerror}), so the next run will compile it again. "
                    "Set NUMBA_CACHE_DIR to a folder that you can write to."
                )

    dispatcher._cache = Cache(dispatcher.py_func)
    return dispatcher
