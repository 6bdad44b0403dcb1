"""The finished tasks in an SQLite file, and what can be kept of a damaged or older one. See docs/sweeps.md."""

import hashlib
import json
import logging
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.evaluation.grid import Setting
from genesift.engine.evaluation.tasks import Finished, PackedSearch, Scored
from genesift.engine.io.files import locked

FILE_NAME = "tasks.sqlite"
COMMIT_SECONDS = 0.25
"""Tasks wait for a commit only until they hold this much work between them."""
_OWN_SIZE = 0
_AT = "setting = ? AND permutation = ? AND seed = ?"
_SCORED = "seconds, aucs, counts, genes, scores, random_aucs"
_LOCK_SECONDS = 0.5
_log = logging.getLogger(__name__)
FORMAT_VERSION = 2
_APPLICATION_ID = b"gsft"
_INSERT_RESULT = f"INSERT OR REPLACE INTO results VALUES ({', '.join('?' * 13)})"
_INSERT_SEARCH = f"INSERT OR REPLACE INTO searches VALUES ({', '.join('?' * 7)})"
_SEARCHES = """CREATE TABLE searches (
        setting INTEGER, permutation INTEGER, seed INTEGER, fold INTEGER, panels BLOB, seconds REAL, checksum BLOB,
        PRIMARY KEY (setting, permutation, seed, fold)
    )"""
"""A file of format 2 may lack it. That is no damage, and a genesift that does not know the table ignores it."""
_CALLS = "CREATE TABLE calls (checksum BLOB PRIMARY KEY, counts TEXT)"
"""Only a file that was of format 1 has it: those results, and once they are known, their calls at today's threshold."""
_TABLES = (
    "CREATE TABLE folder (id TEXT NOT NULL)",
    "CREATE TABLE settings (id INTEGER PRIMARY KEY, digest TEXT UNIQUE, study TEXT, strategy TEXT, options TEXT)",
    """CREATE TABLE results (
        setting INTEGER, permutation INTEGER, seed INTEGER, size INTEGER, fold INTEGER, panels INTEGER, seconds REAL,
        aucs TEXT, counts TEXT, genes TEXT, scores BLOB, random_aucs BLOB, checksum BLOB,
        PRIMARY KEY (setting, permutation, seed, size, fold)
    )""",
    _SEARCHES,
    """CREATE TABLE failures (
        setting INTEGER, permutation INTEGER, seed INTEGER, fold INTEGER, cause TEXT,
        PRIMARY KEY (setting, permutation, seed, fold)
    )""",
)
_MAGIC, _HEADER_BYTES = b"SQLite format 3\0", 100
_LEAST_ROW_BYTES = 64
_KEY, _DIGESTS = "setting, permutation, seed, size, fold", "SELECT id, digest FROM settings"
_DAMAGE = ("SQLITE_ERROR", "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_TOOBIG")
_Count = Annotated[int, msgspec.Meta(ge=0)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._unsaved_seconds = database, 0.0
        self._ids = dict(database.execute("SELECT digest, id FROM settings"))
        self.name: str = database.execute("SELECT id FROM folder").fetchone()[0]
        """Random, and the same whenever this store is opened."""
        self._calls = _calls_in(database)

    def _id(self, setting: Setting) -> int:
        return int(self._ids.get(setting.digest, -1))

    def finished(self, setting: Setting, permutation: int, seed: int, panels: int) -> set[tuple[int, int | None]]:
        """The fold and size of each stored result that has at least this many random panels."""
        query = f"SELECT fold, size FROM results WHERE {_AT} AND panels >= ?"
        rows = self._database.execute(query, (self._id(setting), permutation, seed, panels))
        return {(fold, size or None) for fold, size in rows}

    def add(self, setting: Setting, finished: Iterable[Finished], panels: int, seconds: float) -> None:
        if setting.digest not in self._ids:
            names = setting.digest, ascii(setting.entry.name), setting.strategy.name, ascii(setting.options)
            self._ids[setting.digest] = self._database.execute(
                "INSERT INTO settings VALUES (NULL, ?, ?, ?, ?)", names
            ).lastrowid
        results, searches, failures = [], [], []
        for task, sizes, error, search, _ in finished:
            at = self._id(setting), task.permutation, task.seed
            if error:
                failures.append((*at, task.fold, error.encode(errors="backslashreplace").decode()))
                continue
            if search.panels:
                searches.append((*at, task.fold, *search, _checksum(setting.digest, (*at[1:], task.fold, *search))))
            for size, scored in zip(task.sizes, sizes, strict=True):
                row = *at, size or _OWN_SIZE, task.fold, panels * (not task.permutation), *_packed(scored)
                results.append((*row, _checksum(setting.digest, row[1:])))
        self._database.executemany(_INSERT_RESULT, results)
        self._database.executemany(_INSERT_SEARCH, searches)
        self._database.executemany("INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?)", failures)
        self._unsaved_seconds += seconds
        if self._unsaved_seconds > COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._database.commit()
        self._unsaved_seconds = 0.0

    def results(self, setting: Setting, permutation: int, seed: int, size: int | None) -> dict[int, Scored]:
        """By fold."""
        query = f"SELECT fold, checksum, {_SCORED} FROM results WHERE {_AT} AND size = ?"
        rows = self._database.execute(query, (self._id(setting), permutation, seed, size or _OWN_SIZE))
        return {fold: _unpacked(self._calls.get(checksum), *fields) for fold, checksum, *fields in rows}

    def earlier_calls(self, setting: Setting) -> list[tuple[bytes, int, int, Scored]]:
        """The key, seed and fold of each result on the true labels whose calls are still those of format 1."""
        query = f"SELECT checksum, seed, fold, {_SCORED} FROM results WHERE setting = ? AND permutation = 0"
        rows = self._database.execute(query, (self._id(setting),)) if self._calls else ()
        waiting = (row for row in rows if row[0] in self._calls and self._calls[row[0]] is None)
        return [(key, seed, fold, _unpacked(None, *fields)) for key, seed, fold, *fields in waiting]

    def renew_calls(self, key: bytes, counts: Sequence[int]) -> None:
        self._database.execute("UPDATE calls SET counts = ? WHERE checksum = ?", (json.dumps(counts), key))
        self._calls[key] = counts

    def searches(self, setting: Setting, permutation: int, seed: int) -> dict[int, PackedSearch]:
        """By fold."""
        query = f"SELECT fold, panels, seconds FROM searches WHERE {_AT}"
        rows = self._database.execute(query, (self._id(setting), permutation, seed))
        return {fold: PackedSearch(*search) for fold, *search in rows}

    def failures(self, setting: Setting) -> dict[tuple[int, int, int], str]:
        """This run's causes, by permutation, seed and fold."""
        query = "SELECT permutation, seed, fold, cause FROM failures WHERE setting = ? ORDER BY 1, 2, 3"
        return {(b, seed, fold): cause for b, seed, fold, cause in self._database.execute(query, (self._id(setting),))}

    def forget_failures(self) -> None:
        """Failed tasks are tried again in every run."""
        self._database.execute("DELETE FROM failures")


def _packed(scored: Scored) -> tuple[float, str, str, str, bytes, bytes]:
    null = np.array([scored.random_metrics[k] for k in sorted(scored.random_metrics)], "<f8")
    metrics, counts, genes = map(json.dumps, (sorted(scored.metrics.items()), scored.counts, scored.genes))
    return float(scored.seconds), metrics, counts, genes, scored.scores.astype("<f8").tobytes(), null.tobytes()


def _unpacked(
    renewed: Sequence[int] | None, seconds: float, metrics: str, counts: str, genes: str, scores: bytes, null: bytes
) -> Scored:
    by_cohort = dict(json.loads(metrics))
    panels = dict(zip(by_cohort, np.frombuffer(null, "<f8").reshape(len(by_cohort), -1), strict=True)) if null else {}
    calls = renewed or json.loads(counts)
    return Scored(by_cohort, json.loads(genes), np.frombuffer(scores, "<f8"), calls, panels, seconds)


def _calls_in(database: sqlite3.Connection) -> dict[bytes, Sequence[int] | None]:
    """Counts that cannot be read are not known, and are found again."""
    calls: dict[bytes, Sequence[int] | None] = {}
    with _unless_damaged():
        for key, counts in database.execute("SELECT checksum, CAST(counts AS BLOB) FROM calls"):
            calls[key] = None
            with suppress(msgspec.DecodeError):
                calls[key] = msgspec.json.decode(counts or b"", type=tuple[_Count, _Count, _Count, _Count])
    return calls


@contextmanager
def open_store(folder: Path | None) -> Iterator[Store]:
    """The folder's store, locked against other runs until this process leaves or dies. None gives a temporary one."""
    path = folder / FILE_NAME if folder else None
    try:
        with ExitStack() as stack:
            if path:
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(locked(Path(f"{path}.lock"), _LOCK_SECONDS))
                    _make_intact(path)
                except OSError as error:
                    raise _refusal(path, error) from None
            store = Store(stack.enter_context(_connect(path) if path else _new_store("")))
            stack.callback(store.commit)
            yield store
    except sqlite3.Error as error:
        raise _refusal(path, error) from None


@contextmanager
def peek_at_store(folder: Path | None) -> Iterator[Store]:
    """For a dry run. It writes nothing in the folder, and reads past the lock of a run that is going on."""
    with _new_store("") as copy:
        if folder is None or not (path := folder / FILE_NAME).is_file():
            yield Store(copy)
            return
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
                if not (intact := (version := _stored_version(path)) == FORMAT_VERSION and _is_intact(database)):
                    copy_verified(database, version, path.stat().st_size, copy)
                yield Store(database if intact else copy)
        except sqlite3.Error:  # Pages that a commit changes meanwhile can look damaged.
            raise InputError(f"{path} is being written by another run. Try again.") from None


def _make_intact(path: Path) -> None:
    """A missing, damaged or older file is built anew beside its place and then moved in, so a kill loses nothing."""
    target = path.resolve()
    aside, version = Path(f"{target}.new"), _stored_version(path) if path.exists() else None
    with _connect(path if version is not None else "") as old:
        if version == FORMAT_VERSION and _is_intact(old):
            return
        aside.unlink(missing_ok=True)
        with _new_store(aside) as new:
            if version is not None and not copy_verified(old, version, path.stat().st_size, new):
                (kept,) = new.execute("SELECT count(*) FROM results").fetchone()
                _log.warning(f"{path} was damaged. {kept:,} verified results are kept, and the other tasks run again.")
            new.commit()
    # SQLite would roll the old file's journal back into the new one.
    Path(f"{target}-journal").unlink(missing_ok=True)
    aside.replace(target)


def _connect(path: Path | str) -> closing[sqlite3.Connection]:
    database = sqlite3.connect(path, timeout=_LOCK_SECONDS)
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return closing(database)


@contextmanager
def _new_store(path: Path | str) -> Iterator[sqlite3.Connection]:
    with _connect(path) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("BEGIN")
        database.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for statement in _TABLES:
            database.execute(statement)
        database.execute("INSERT INTO folder VALUES (?)", (uuid.uuid4().hex,))
        yield database


def _refusal(path: Path | None, error: sqlite3.Error | OSError) -> InputError:
    name, store = getattr(error, "sqlite_errorname", ""), path or "The temporary store of tasks"
    if path and isinstance(error, FileExistsError):
        return InputError(f"{path.parent} is not a folder. Choose another --out.")
    if isinstance(error, TimeoutError) or name.startswith("SQLITE_BUSY"):
        return InputError(f"{store} is in use by another run. Wait for that run to end, or choose another --out.")
    if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
        return InputError(f"{store} was damaged during this run ({error}). The same command will repair it.")
    return InputError(
        f"{store} cannot be written ({error}). Free some disk space, and the same command will resume where it stopped."
    )


def _checksum(digest: object, fields: Sequence[object]) -> bytes:
    """Of a setting's digest, and a row's columns between ``setting`` and ``checksum``, with their types."""
    return hashlib.blake2b(msgspec.msgpack.encode((digest, *fields)), digest_size=8).digest()


def _stored_version(path: Path) -> int:
    """Refuses a file that is not ours to change, by the bytes of its header. 0 if that is of no use to SQLite."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES and _MAGIC.startswith(header[: len(_MAGIC)]):
        return 0
    if header[68:72] != _APPLICATION_ID and header.startswith(_MAGIC):
        raise InputError(f"{path} is another program's database. Choose another --out.")
    if header[68:72] != _APPLICATION_ID:
        raise InputError(f"{path} is damaged (file is not a database). Delete it to run its tasks again.")
    if (version := int.from_bytes(header[60:64], signed=True)) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, so it comes from a newer genesift. Upgrade genesift.")
    # Damage to byte 18 makes SQLite take the file for read-only, and it finds no fault in that.
    return version if header[18] <= 2 else 0


@contextmanager
def _unless_damaged() -> Iterator[None]:
    """Suppresses what a damaged file raises, but not a lock, a full disk or a failed read."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if not getattr(error, "sqlite_errorname", _DAMAGE[0]).startswith(_DAMAGE):
            raise
    except (UnicodeDecodeError, MemoryError):
        pass


def _is_intact(database: sqlite3.Connection) -> bool:
    """Whether it has this version's tables, SQLite finds no fault in it, and every row matches its checksum."""
    with _unless_damaged():
        tables = {sql for (sql,) in database.execute("SELECT sql FROM sqlite_master")}
        if set(_TABLES) <= tables and _is_sound(database):
            names, digests = database.execute("SELECT id FROM folder"), dict(database.execute(_DIGESTS))
            rows = chain(*(database.execute(f"SELECT * FROM {table}") for table in ("results", "searches")))
            return [type(name) for (name,) in names] == [str] and all(_is_verified(row, digests) for row in rows)
    return False


def copy_verified(old: sqlite3.Connection, version: int, size: int, new: sqlite3.Connection) -> bool:
    """Fill a new store with the results that can be verified in a file of this size. True if that showed no damage."""
    sound, older = _is_sound(old), version == 1
    with _unless_damaged():
        tables = {sql for (sql,) in old.execute("SELECT sql FROM sqlite_master") if sql}
        older |= version == FORMAT_VERSION and tables == set(_TABLES) - {_SEARCHES}
    with _unless_damaged():
        # With this, SQLite reads on although the file is too short, or part of its schema cannot be parsed.
        old.execute("PRAGMA writable_schema = ON")
    old.text_factory = lambda text: text.decode(errors="replace")
    for rowid, *row in _readable_rows(old, "settings", sound, size):
        if len(row) == 5 and (version != 1 or _indexed(old, "settings", "digest", row[1:2]) == rowid):
            new.execute("INSERT OR IGNORE INTO settings VALUES (?, ?, ?, ?, ?)", (rowid, *row[1:]))
    digests, undamaged = dict(new.execute(_DIGESTS)), sound and older
    for rowid, *row in _readable_rows(old, "results", sound, size):
        if version == 1 and _is_plausible(row) and _indexed(old, "results", _KEY, row[:5]) == rowid:
            row.append(_checksum(digests.get(row[0]), row[1:]))
        if _is_verified(row, digests):
            new.execute(_INSERT_RESULT, row)
        else:
            undamaged = False
    for _, *row in _readable_rows(old, "searches", sound, size) if not older else ():
        if _is_verified(row, digests):
            new.execute(_INSERT_SEARCH, row)
    migrated = new.execute("SELECT checksum FROM results WHERE permutation = 0").fetchall() if version == 1 else []
    if earlier := migrated or [(key,) for key in _calls_in(old)]:
        new.execute(_CALLS)
        new.executemany("INSERT OR IGNORE INTO calls VALUES (?, NULL)", earlier)
    return undamaged


def _is_verified(row: Sequence[object], digests: Mapping[object, object]) -> bool:
    return row[0] in digests and _checksum(digests[row[0]], row[1:-1]) == row[-1]


def _is_sound(database: sqlite3.Connection) -> bool:
    with _unless_damaged():
        return database.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    return False


def _readable_rows(database: sqlite3.Connection, table: str, sound: bool, size: int) -> Iterator[tuple[Any, ...]]:
    """In a file that is not sound, each row is sought on its own, as a scan would end at the first damaged page."""
    query = f"SELECT rowid, * FROM {table}"
    if sound:
        with _unless_damaged():
            yield from database.execute(query)
        return
    for rowid in range(size // _LEAST_ROW_BYTES):
        with _unless_damaged():
            if not (row := database.execute(f"{query} WHERE rowid >= ? LIMIT 1", (rowid,)).fetchone()):
                return
            if row[0] == rowid:
                yield row


def _indexed(database: sqlite3.Connection, table: str, key: str, values: Sequence[object]) -> object:
    """The row that the table's index has for a key. Version 1 has no other copy of its keys."""
    with _unless_damaged():
        query = f"SELECT max(rowid) FROM {table} WHERE ({key}) = ({', '.join('?' * len(values))})"
        return database.execute(query, values).fetchone()[0]
    return None


def _is_plausible(row: Sequence[Any]) -> bool:
    """Whether a result of version 1, which has no checksum, has the right types and agrees with itself."""
    if [*map(type, row)] != [int] * 6 + [float, str, str, str, bytes, bytes]:
        return False
    _, permutation, _, _, _, panels, seconds, *_ = row
    try:
        aucs = msgspec.json.decode(row[7], type=list[tuple[_Count, _Share]])
        counts = msgspec.json.decode(row[8], type=tuple[_Count, _Count, _Count, _Count])
        genes = msgspec.json.decode(row[9], type=list[str])
        scores, null = np.frombuffer(row[10], "<f8"), np.frombuffer(row[11], "<f8")
    except (ValueError, msgspec.DecodeError):
        return False
    # An AUC is a whole number of half pairs, over the number of pairs of a case and a control.
    halves = max(sum(counts), len(scores), 200) ** 2 // 2
    return bool(
        0 <= seconds < np.inf
        and len(dict(aucs)) == len(aucs)
        and all(abs(float(Fraction(auc).limit_denominator(halves)) - auc) < 1e-15 for _, auc in aucs)
        and row[9].isascii()
        and (len(genes) == len(scores) == panels == 0 if permutation else sum(counts) <= len(scores))
        and np.isfinite(scores).all()
        and len(null) == panels * len(aucs)
        and ((null >= 0) & (null <= 1)).all()
    )
