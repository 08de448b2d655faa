"""A study's SQLite file, as tables of rows that each know when they were last written.

Nothing here may `open` the file: on POSIX, closing it would drop the process's locks on it.
"""

import errno
import os
import sqlite3
import time
import warnings
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

VERSION = 3
_APPLICATION = int.from_bytes(b"jbo ", "big")
_TRY = 0.25  # seconds; Ctrl-C is noticed between tries
_PATIENCE, _SHORT = (
    120,
    5,
)  # before a warning: another may be compiling an ask, but no reader is slow

TABLES = {  # docs/checkpoints.md says what they mean
    "study": "name TEXT PRIMARY KEY, value TEXT",
    "arrays": "name TEXT PRIMARY KEY, dtype TEXT, shape TEXT, data BLOB",
    "trials": (
        "id INTEGER PRIMARY KEY, status TEXT, x TEXT, value, constraints TEXT, error TEXT, "
        "aux TEXT, notes TEXT, told TEXT, holder TEXT, details TEXT"
    ),
    "reports": "trial INTEGER, level REAL, value, cost REAL",
    "queue": "id INTEGER PRIMARY KEY, x TEXT",
    "excluded": "id INTEGER PRIMARY KEY, x TEXT",
}
_KEYS = {"reports": ", PRIMARY KEY (trial, level)"}
_REVISIONS = (f"SELECT max(revision) AS revision FROM {table}" for table in TABLES)
_LATEST = f"SELECT max(revision) FROM ({' UNION ALL '.join(_REVISIONS)})"
Tables = Mapping[str, Sequence[tuple[Any, ...]]]


class Database:
    """One connection, for one thread at a time. A row is replaced, and never deleted."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        with self._explained():
            uri = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}"
            self._connection = sqlite3.connect(
                uri, _TRY, isolation_level=None, check_same_thread=False, uri=True
            )
        self._file = path.stat()
        self.close = weakref.finalize(self, _close, self._connection, path, self._file, os.getpid())

    @classmethod
    def at(cls, path: Path, *, create: bool = False) -> "Database | None":
        """A study's, or an empty one. `None` if the file is no database at all."""
        if create:
            with suppress(OSError):  # connecting says why
                path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "A checkpoint is a file", str(path))
        database = cls(path, create=create)
        with database._explained():
            try:
                marks = (
                    "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count"
                )
                kind, version, pages = database._run(marks).fetchone()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                    return None
                raise
            if not pages and path.stat().st_size == 1:  # which SQLite takes for empty
                return None
            if pages and (kind != _APPLICATION or version < VERSION):
                raise database.damaged("it is a database of something else")
            if version > VERSION:
                raise ValueError(f"{path} has format version {version}, from a newer jbo: upgrade")
            # Not a write-ahead log, beside which a copy of the file would lack the last results.
            database._run("PRAGMA journal_mode = PERSIST")
            database._run("PRAGMA synchronous = FULL")
        return database

    @classmethod
    def make(cls, path: Path, tables: Tables) -> None:
        """A whole file, which nobody else has yet, and which is of no use unless it is finished."""
        database = cls(path, create=True)
        try:
            database._run("PRAGMA journal_mode = MEMORY")
            with database.transaction(writing=True):
                database.write(1, tables)
        finally:
            database.close()

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[None]:
        """Others may read meanwhile, but wait to write. It keeps nothing without a `write`."""
        if not _is_there(self.path, self._file):
            cause = "The study's file has been moved, replaced or deleted: open it again"
            raise FileNotFoundError(errno.ENOENT, cause, str(self.path))
        try:
            with self._explained():
                self._run("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield
        finally:
            self._connection.rollback()

    def is_empty(self) -> bool:
        with self._explained():
            return not self._run("SELECT 1 FROM sqlite_master").fetchall()

    def changes(self, since: int) -> tuple[int, Tables]:
        """The last revision, and the rows written after `since`; from 0, the whole file."""
        with self._explained():
            if not since and self.is_empty():
                raise self.damaged("it is empty")
            if not since and (found := self._run("PRAGMA integrity_check(1)").fetchall()) != [
                ("ok",)
            ]:
                raise self.damaged(found[0][0])
            ((latest,),) = self._run(_LATEST).fetchall()
            if latest < since:
                cause = "An older copy has been written over the study's file: open it again"
                raise FileNotFoundError(errno.ENOENT, cause, str(self.path))
            tables = {
                table: self._run(f"SELECT * FROM {table} WHERE revision > ?", since).fetchall()
                for table in (TABLES if latest != since else ())
            }
        for table, rows in tables.items():
            if any(_checksum(row[:-1]) != row[-1] for row in rows):
                raise self.damaged(f"a row of {table} is not as it was written")
        return latest, {table: [row[:-2] for row in rows] for table, rows in tables.items()}

    def write(self, revision: int, tables: Tables) -> None:
        """Write and commit. The first revision makes the tables."""
        with self._explained():
            if revision == 1:
                self._create()
            for table, rows in tables.items():
                for row in ((*row, revision) for row in rows):
                    places = ", ".join("?" * (len(row) + 1))
                    self._run(f"REPLACE INTO {table} VALUES ({places})", *row, _checksum(row))
            self._run("COMMIT")

    def damaged(self, cause: Any) -> ValueError:
        return ValueError(f"{self.path} is damaged, or is no jbo checkpoint: {cause}")

    def _create(self) -> None:
        self._run(f"PRAGMA application_id = {_APPLICATION}")
        self._run(f"PRAGMA user_version = {VERSION}")
        for table, columns in TABLES.items():
            columns += f", revision INTEGER, checksum INTEGER{_KEYS.get(table, '')}"
            self._run(f"CREATE TABLE {table} ({columns})")
            self._run(f"CREATE INDEX {table}_by_revision ON {table} (revision)")

    def _run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        """For as long as it takes: to give up on a busy file would lose a result."""
        due = time.monotonic() + (_PATIENCE if statement == "BEGIN IMMEDIATE" else _SHORT)
        while True:
            try:
                return self._connection.execute(statement, values)
            except sqlite3.OperationalError as error:
                if _code_of(error) != sqlite3.SQLITE_BUSY:
                    raise
            time.sleep(0.001)  # SQLite does not always wait before it says so
            if time.monotonic() > due:
                cause = "another's ask, or an SQL query whose rows have not all been fetched"
                warnings.warn(f"waiting for {self.path}, which is locked by {cause}", stacklevel=1)
                due += _PATIENCE

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code, path = _code_of(error), str(self.path)
            if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
                cause = f"{path} or its folder is read-only, or out of reach: {error}"
                raise PermissionError(cause) from error
            if code == sqlite3.SQLITE_FULL:
                raise OSError(errno.ENOSPC, "No space left on device", path) from error
            if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_TOOBIG):
                raise OSError(errno.EIO, f"Nothing was saved: {error}", path) from error
            raise self.damaged(error) from error


def is_database(path: Path) -> bool:
    """Whether a study is there, or any other database, sound or not."""
    try:
        return path.is_file() and bool(database := Database.at(path)) and not database.is_empty()  # type: ignore[union-attr]
    except ValueError:
        return True


def _code_of(error: Exception) -> int:
    """The primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _checksum(row: tuple[Any, ...]) -> int:
    """SQLite itself would not notice a changed digit."""
    total = 0
    for cell in row:
        total = zlib.crc32(cell if isinstance(cell, bytes) else f"{cell}\0".encode(), total)
    return total


def _is_there(path: Path, file: os.stat_result) -> bool:
    return path.exists() and os.path.samestat(path.stat(), file)


def _close(connection: sqlite3.Connection, path: Path, file: os.stat_result, pid: int) -> None:
    if os.getpid() == pid:
        if _is_there(path, file):  # or the journal of that name is another file's
            with suppress(sqlite3.Error, UnicodeDecodeError):
                connection.execute("PRAGMA busy_timeout = 0")
                connection.execute("PRAGMA journal_mode = DELETE")  # the spent journal goes
        connection.close()
