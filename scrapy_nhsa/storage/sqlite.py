"""Opens a SQLite file, migrates it, and turns its failures into clear errors."""

import sqlite3
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from scrapy_nhsa.core.disks import is_full
from scrapy_nhsa.core.permissions import PRIVATE_NAMES, private_file
from scrapy_nhsa.storage.errors import DamageError, StorageError, disk_errors, disk_full
from scrapy_nhsa.storage.readonly import ReadOnlyFile, is_read_only
from scrapy_nhsa.storage.versions import migration_steps, refuse_newer, refuse_old_program

LOCK_SECONDS = 60
OLDEST_SQLITE = (3, 24)  # The first with `ON CONFLICT DO UPDATE`.

_TEMPORARY = ""  # SQLite's name for a private database on disk, which it deletes on closing.

SqliteMigrations = Mapping[int, Sequence[str | Callable[[sqlite3.Connection], object]]]
"""For each format after the first, the SQL statements and functions that lead to it."""


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.row_factory = sqlite3.Row
    return connection


class Sqlite:
    """One SQLite file, safe for several threads and processes. A commit is on disk when it returns.

    A new file gets `schema`, which is the format `version` in full. An older file gets its
    `migrations` in one transaction, so a failure leaves it as it was. `remedy` tells the user what
    to do about a damaged file.

    A file that this user cannot write to is read in place, or migrated in a temporary copy. Writing
    to it is an error, unless it is a `cache`: then the writes go to such a copy too.
    """

    def __init__(
        self,
        path: Path,
        *,
        version: int,
        schema: Sequence[str],
        migrations: SqliteMigrations | None = None,
        remedy: str = "restore it from a backup",
        cache: bool = False,
    ) -> None:
        refuse_old_program("This Python's SQLite", sqlite3.sqlite_version_info, OLDEST_SQLITE)
        self.path = path
        self._cache = cache
        self._read_only: ReadOnlyFile | None = None
        self._remedy = remedy
        self._lock = threading.RLock()
        with disk_errors(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.name in PRIVATE_NAMES and not is_read_only(path):
                private_file(path)  # SQLite gives its log the same permissions.
        with self.guard():
            if not is_read_only(path):
                self._connection = _connect(path.absolute().as_uri())
            elif path.exists():
                self._read_only = ReadOnlyFile(path, _connect)
            elif cache:
                self._connection = _connect(_TEMPORARY)
            else:
                raise StorageError(f"cannot make {path}: check the permissions of its folder")
        try:
            self._prepare(version, schema, migrations)
        except BaseException:
            self.close()
            raise

    def query(self, sql: str, values: Sequence[Any] | Mapping[str, Any] = ()) -> list[sqlite3.Row]:
        """Run one statement, within this thread's transaction if it has one."""
        with self.guard(), self._lock:
            if self._read_only:
                return self._read_only.read(lambda file: file.execute(sql, values).fetchall())
            return self._connection.execute(sql, values).fetchall()

    def state(self) -> Hashable:
        """A value that changes whenever this or another process writes to the file."""
        with self._lock:  # The counts hold for one connection, and a reader may open another.
            counts = self.query("SELECT *, total_changes() FROM pragma_data_version")[0]
            return self._read_only.connection if self._read_only else self._connection, *counts

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock from the start, so that what is read inside stays true.

        One that fails inside another undoes only its own writes.
        """
        with self.guard(), self._lock:
            if self._read_only and not self._cache:
                raise StorageError(
                    f"cannot write to {self.path}; check the permissions of the file and its folder"
                )
            self._move_to_temporary_copy()
            if self._connection.in_transaction:
                with self._savepoint():
                    yield self._connection
            else:
                self._begin()
                with self._connection:
                    yield self._connection

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self._connection.execute("SAVEPOINT step")
        try:
            yield
        except BaseException:
            if self._connection.in_transaction:  # A full disk undoes the whole transaction.
                self._connection.execute("ROLLBACK TO step")
                self._connection.execute("RELEASE step")
            raise
        self._connection.execute("RELEASE step")

    def _begin(self) -> None:
        self._connection.execute("BEGIN IMMEDIATE")

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turn failures of the file into StorageError. Mistakes in a statement pass unchanged."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            match _code(error):
                case sqlite3.SQLITE_FULL:
                    raise disk_full(self.path) from error
                case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN if is_full(self.path.parent):
                    raise disk_full(self.path) from error
                case sqlite3.SQLITE_IOERR:
                    problem = f"{error}; the disk may be full or failing"
                case sqlite3.SQLITE_BUSY:
                    problem = f"another process has kept it locked for {LOCK_SECONDS} s"
                case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                    raise self._damaged(str(error)) from error
                case 0 if str(error).startswith("Could not decode"):  # It quotes the whole value.
                    raise self._damaged("a text is not UTF-8") from None
                case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                    problem = f"{error}; check the permissions of the file and its folder"
                case _:
                    raise
            raise StorageError(f"cannot use {self.path}: {problem}") from error

    def _damaged(self, cause: str) -> DamageError:
        return DamageError(f"cannot use {self.path}: it is damaged ({cause}); {self._remedy}")

    def close(self) -> None:
        with self._lock:
            (self._read_only.connection if self._read_only else self._connection).close()

    def _move_to_temporary_copy(self) -> None:
        if self._read_only:
            copy = _connect(_TEMPORARY)
            with self.guard():
                self._read_only.read(lambda file: file.backup(copy))
            self._read_only.connection.close()
            self._connection, self._read_only = copy, None

    def _prepare(
        self, version: int, schema: Sequence[str], migrations: SqliteMigrations | None
    ) -> None:
        found = self._version()
        refuse_newer(self.path, found, version)
        if not (read_only := self._read_only):
            self._use_write_ahead_log()
            self.query("PRAGMA synchronous = FULL")
        if found == version:
            return
        self._move_to_temporary_copy()
        with self.transaction() as connection:
            found = self._version()  # Another process may have come first.
            if not found and self.query("SELECT 1 FROM sqlite_master"):
                raise self._damaged("it has tables, but no format version")
            for step in migration_steps(self.path, found, version, migrations) if found else schema:
                if isinstance(step, str):
                    connection.execute(step)
                else:
                    step(connection)
            connection.execute(f"PRAGMA user_version = {version}")
        if read_only and not self._cache:  # A write to the copy would be lost in silence.
            self.query("PRAGMA query_only = ON")

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for the lock that this needs, so processes that start together retry.
        patiently = Retrying(
            retry=retry_if_exception(lambda error: _code(error) == sqlite3.SQLITE_BUSY),
            stop=stop_after_delay(LOCK_SECONDS),
            wait=wait_fixed(0.02),
            reraise=True,
        )
        with self.guard():
            patiently(lambda: self._connection.execute("PRAGMA journal_mode = WAL").fetchall())


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
