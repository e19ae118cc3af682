"""The task store in one SQLite file."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.leases.machine import this_boot
from scrapy_nhsa.storage.errors import StorageOutage
from scrapy_nhsa.storage.sqlite import LOCK_SECONDS, Sqlite, SqliteMigrations
from scrapy_nhsa.tasks import store_base
from scrapy_nhsa.tasks.model import StoredTask, instant
from scrapy_nhsa.tasks.store_base import Change, HourlyMetrics, Row, Slot, TaskStore


def _index(name: str, fields: Sequence[str]) -> str:
    columns = (f"{field[1:]} DESC" if field[0] == "-" else field for field in fields)
    return f"CREATE INDEX {name} ON crawl_tasks ({', '.join(columns)})"


_SCHEMA = [
    """CREATE TABLE crawl_tasks (
        id TEXT PRIMARY KEY, url TEXT, platform TEXT, session_id TEXT, priority INTEGER,
        max_retries INTEGER, render INTEGER, wait_for TEXT, status TEXT, retry_count INTEGER,
        created_at TEXT, updated_at TEXT, started_at TEXT, completed_at TEXT, worker_id TEXT,
        execution_time REAL, error TEXT, revision INTEGER, lease TEXT, login TEXT,
        fingerprint TEXT, page_key TEXT, metadata TEXT, result TEXT)""",
    *(_index(name, fields) for name, fields in store_base.INDEXES.items()),
    """CREATE TABLE task_metrics (
        date TEXT, hour INTEGER, platform TEXT,
        total_tasks INTEGER DEFAULT 0, completed_tasks INTEGER DEFAULT 0,
        failed_tasks INTEGER DEFAULT 0, retried_tasks INTEGER DEFAULT 0,
        avg_execution_time REAL, max_execution_time REAL, min_execution_time REAL,
        PRIMARY KEY (date, hour, platform))""",
    """CREATE TABLE task_sessions (
        name TEXT PRIMARY KEY, session_id TEXT, cookie TEXT, updated_at TEXT)""",
    "CREATE INDEX cookies_by_session ON task_sessions (session_id)",
    "CREATE INDEX cookies_by_age ON task_sessions (updated_at)",
]
MIGRATIONS: SqliteMigrations = {}
_FIELDS = list(StoredTask.model_fields)
_INSERT = f"""INSERT OR IGNORE INTO crawl_tasks ({", ".join(_FIELDS)})
    VALUES (:{", :".join(_FIELDS)})"""
_TIME = """UPDATE task_metrics SET
    avg_execution_time =
        coalesce(avg_execution_time + (?4 - avg_execution_time) / completed_tasks, ?4),
    max_execution_time = max(coalesce(max_execution_time, ?4), ?4),
    min_execution_time = min(coalesce(min_execution_time, ?4), ?4)
    WHERE date = ?1 AND hour = ?2 AND platform = ?3"""


class _TaskFile(Sqlite):
    """The store's file. A write waits while other processes commit, but not for one that is stuck.

    Once the file is known to be locked, further writes fail at once, so that none piles up to be
    made after its caller has given up.
    """

    def __init__(self, path: Path) -> None:
        self._last_commit = (-1, 0.0)  # SQLite's `data_version`, and when it was first seen.
        super().__init__(path, version=store_base.FORMAT, schema=_SCHEMA, migrations=MIGRATIONS)
        self.query("PRAGMA busy_timeout = 20")  # Only now: opening may wait for a migration.

    def _begin(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                super()._begin()
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                self._refuse_if_stuck()
            else:
                self._last_commit = (-1, 0.0)
                return

    def _refuse_if_stuck(self) -> None:
        version = self.query("PRAGMA data_version")[0][0]
        if version != self._last_commit[0]:
            self._last_commit = version, time.monotonic()
        elif time.monotonic() - self._last_commit[1] > store_base.LOCKED_SECONDS:
            raise StorageOutage(f"cannot write to {self.path}: another process keeps it locked")


class SqliteTaskStore(TaskStore):
    """A `TaskStore` in one SQLite file."""

    def __init__(self, path: Path) -> None:
        self._db, self.address = _TaskFile(path), str(path.absolute())
        file = path.stat()  # Containers that share the file may differ in its path.
        self._identity = f"{this_boot()} {file.st_dev} {file.st_ino}"

    def add(self, tasks: Sequence[StoredTask]) -> list[StoredTask]:
        rows = [(task, _encode(task)) for task in tasks]
        with self._db.transaction() as db:
            new = [task for task, row in rows if db.execute(_INSERT, row).rowcount]
            for slot, number in Counter(map(store_base.slot, new)).items():
                self._count(slot, "total_tasks", number)
        return new

    def get(self, task_id: str) -> StoredTask | None:
        rows = self._db.query("SELECT * FROM crawl_tasks WHERE id = ?", [task_id])
        return _decode(rows[0]) if rows else None

    def change(self, task_id: str, change: Change) -> tuple[StoredTask | None, bool]:
        with self._db.transaction() as db:
            old = self.get(task_id)
            if not old or not (new := change(old)):
                return old, False
            # Naming only what changed spares the indexes on the rest.
            fields = [name for name in _FIELDS if getattr(old, name) != getattr(new, name)]
            updates = ", ".join(f"{name} = :{name}" for name in fields)
            db.execute(f"UPDATE crawl_tasks SET {updates} WHERE id = :id", _encode(new))
            if counted := store_base.tally(new):
                counter, seconds = counted
                self._count(store_base.slot(new), counter, 1)
                if seconds is not None:
                    db.execute(_TIME, [*store_base.slot(new), seconds])
        return new, True

    def mark_queued(self, task_ids: Sequence[str]) -> None:
        with self._db.transaction() as db:
            db.executemany(
                "UPDATE crawl_tasks SET status = 'queued' WHERE id = ? AND +status = 'pending'",
                [[task_id] for task_id in task_ids],
            )

    def find(
        self, filters: Mapping[str, str], skip: int, limit: int, *, newest: bool, until: str = ""
    ) -> list[StoredTask]:
        wanted = "".join(f" AND {name} = :{name}" for name in filters)
        rows = self._db.query(
            f"""SELECT * FROM crawl_tasks INDEXED BY {store_base.index_for(filters)}
            WHERE created_at <= :until {wanted} ORDER BY created_at {"DESC" if newest else "ASC"}
            LIMIT :limit OFFSET :skip""",
            {**filters, "until": until or "9", "limit": limit, "skip": skip},
        )
        return [_decode(row) for row in rows]

    def expire(self, before: datetime, limit: int, drop_page: Callable[[str], None]) -> int:
        moment = instant(before)
        query = "SELECT id, page_key FROM crawl_tasks WHERE completed_at < ? LIMIT ?"
        rows = self._db.query(query, [moment, limit])
        for row in rows:
            if row["page_key"]:
                drop_page(row["page_key"])
        with self._db.transaction() as db:
            db.executemany(
                "DELETE FROM crawl_tasks WHERE id = ? AND completed_at < ?",
                [[row["id"], moment] for row in rows],
            )
            db.execute("DELETE FROM task_sessions WHERE updated_at < ?", [moment])
        return len(rows)

    def hourly(self, day: date) -> list[HourlyMetrics]:
        query = "SELECT * FROM task_metrics WHERE date = ? ORDER BY hour, platform"
        return [HourlyMetrics(**row) for row in self._db.query(query, [day.isoformat()])]

    def cookies(self, session_id: str) -> list[str]:
        rows = self._db.query("SELECT cookie FROM task_sessions WHERE session_id = ?", [session_id])
        return [row["cookie"] for row in rows]

    def save_cookies(self, session_id: str, changes: Mapping[str, str | None]) -> None:
        with self._db.transaction() as db:
            for name, cookie in changes.items():
                db.execute("DELETE FROM task_sessions WHERE name = ?", [name])
                if cookie:
                    values = [name, session_id, cookie, instant(now())]
                    db.execute("INSERT INTO task_sessions VALUES (?, ?, ?, ?)", values)

    def identity(self) -> str:
        return self._identity

    def probe(self) -> None:
        self._db.query("SELECT 1 FROM crawl_tasks LIMIT 1")
        with self._db.transaction() as db:
            db.execute("PRAGMA application_id = 0")  # Unlike an UPDATE, it always reaches the disk.

    def close(self) -> None:
        self._db.close()

    def _count(self, slot: Slot, counter: str, number: int) -> None:
        self._db.query(
            f"""INSERT INTO task_metrics (date, hour, platform, {counter}) VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (date, hour, platform) DO UPDATE SET {counter} = {counter} + ?4""",
            [*slot, number],
        )


def _encode(task: StoredTask) -> Row:
    row = store_base.to_row(task)
    return {**row, "result": row["result"] and json.dumps(row["result"], ensure_ascii=False)}


def _decode(row: sqlite3.Row) -> StoredTask:
    return store_base.from_row({**row, "result": row["result"] and json.loads(row["result"])})
