"""The document store in one SQLite file."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from scrapy_nhsa.archive.damage import read_record
from scrapy_nhsa.archive.filters import EVERYTHING, Filter
from scrapy_nhsa.archive.model import Change, CrawlRun, Known, Record
from scrapy_nhsa.archive.store.base import FORMAT_VERSION, PAGE, DocumentStore, NextRecord
from scrapy_nhsa.storage.errors import DamageError
from scrapy_nhsa.storage.sqlite import Sqlite, SqliteMigrations

SCHEMA = (
    """CREATE TABLE records (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL, change TEXT NOT NULL, version INTEGER NOT NULL,
        at TEXT NOT NULL, spider TEXT NOT NULL, run TEXT NOT NULL, document TEXT NOT NULL)""",
    "CREATE INDEX records_by_id ON records (id)",
    "CREATE INDEX records_by_run ON records (run)",
    """CREATE TABLE documents (
        id TEXT PRIMARY KEY, seq INTEGER NOT NULL, url TEXT NOT NULL, column_id INTEGER NOT NULL,
        category TEXT NOT NULL, publish_date TEXT NOT NULL, withdrawn INTEGER NOT NULL,
        spider TEXT NOT NULL)""",
    "CREATE INDEX documents_by_date ON documents (publish_date, id)",
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, spider TEXT NOT NULL, started_at TEXT NOT NULL,
        ended_at TEXT NOT NULL, status TEXT NOT NULL, message TEXT NOT NULL)""",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
)
# Format 2 adds fields to a document, each with a default, and format 3 the change `removed`.
MIGRATIONS: SqliteMigrations = {2: [], 3: []}


class SqliteStore(DocumentStore):
    """A `DocumentStore` in one SQLite file."""

    local = True

    def __init__(self, path: Path) -> None:
        self.address = str(path)
        self._db = Sqlite(path, version=FORMAT_VERSION, schema=SCHEMA, migrations=MIGRATIONS)

    def close(self) -> None:
        self._db.close()

    def damage(self) -> list[str]:
        try:
            rows = self._db.query("PRAGMA integrity_check(10)")
        except DamageError as error:
            return [str(error)]
        return [row[0] for row in rows if row[0] != "ok"]

    @contextmanager
    def one_commit(self) -> Iterator[None]:
        with self._db.transaction():
            yield
            self._db.query("COMMIT")  # It fails if an error that was caught has undone the writes.

    def _append(self, id: str, step: NextRecord) -> Record | None:
        with self._db.transaction():
            record = step(self.get(id), self.last_seq() + 1)
            if record is None:
                return None
            row = record.to_dict()
            self._db.query(
                "INSERT INTO records"
                " VALUES (:seq, :id, :change, :version, :at, :spider, :run, :document)",
                {**row, "document": json.dumps(row["document"], ensure_ascii=False)},
            )
            if record.change == "removed":
                self._db.query(
                    "UPDATE records SET change = 'removed', document = ? WHERE id = ?",
                    (json.dumps(row["document"]), id),
                )
                self._db.query("DELETE FROM documents WHERE id = ?", [id])
                return record
            self._db.query(
                "REPLACE INTO documents VALUES"
                " (:id, :seq, :url, :column_id, :category, :publish_date, :withdrawn, :spider)",
                {**row, **row["document"], "withdrawn": record.withdrawn},
            )
            return record

    def _select(self, rest: str, *values: object) -> list[Record]:
        """The records whose `seq` a query gives. An index answers it, whatever the rows hold."""
        return self._read(row[0] for row in self._db.query(f"SELECT seq FROM {rest}", values))

    def _read(self, seqs: Iterable[int]) -> list[Record]:
        return self._name_damaged([read_record(self._db, seq) for seq in seqs])

    def get(self, id: str) -> Record | None:
        last = self._select("records WHERE id = ? ORDER BY seq DESC LIMIT 1", id)
        return next((record for record in last if record.change != "removed"), None)

    def _documents(self, where: Filter, before: tuple[str, str] | None) -> list[Record]:
        condition, values = where.sql()
        if before:
            condition += " AND (publish_date, id) < (?, ?)"
            values += before
        order = f"ORDER BY publish_date DESC, id DESC LIMIT {PAGE}"
        return self._select(f"documents WHERE {condition} {order}", *values)

    def known(self, where: Filter = EVERYTHING) -> list[Known]:
        condition, values = where.sql()
        rows = self._db.query(
            f"SELECT id, url, column_id, publish_date, withdrawn FROM documents WHERE {condition}",
            values,
        )
        return [Known(id, url, column, day, bool(gone)) for id, url, column, day, gone in rows]

    def count(self, where: Filter = EVERYTHING) -> int:
        condition, values = where.sql()
        return int(
            self._db.query(f"SELECT count(*) FROM documents WHERE {condition}", values)[0][0]
        )

    def columns(self, where: Filter = EVERYTHING) -> dict[int, str]:
        condition, values = where.sql()
        sql = f"SELECT column_id, max(category) FROM documents WHERE {condition} GROUP BY 1"
        return dict(sorted((row[0], row[1]) for row in self._db.query(sql, values)))

    def _sites(self) -> set[str]:
        rows = self._db.query("SELECT spider FROM documents UNION SELECT spider FROM runs")
        return {row[0] for row in rows}

    def history(self, id: str) -> list[Record]:
        records = self._select("records WHERE id = ? ORDER BY seq", id)
        return [record for record in records if record.change != "removed"]

    def last_seq(self) -> int:
        return self._db.query("SELECT max(seq) FROM records")[0][0] or 0

    def _records(self, after: int, last: int, run: str | None) -> list[Record]:
        if run is None:
            return self._read(range(max(after, 0) + 1, last + 1)[:PAGE])
        rest = f"records WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT {PAGE}"
        return self._select(rest, run, after, last)

    def tally(self, run: str) -> Counter[Change]:
        rows = self._db.query(
            "SELECT change, count(*) FROM records WHERE run = ? GROUP BY 1", [run]
        )
        return Counter({row[0]: row[1] for row in rows})

    def add_run(self, run: CrawlRun) -> None:
        self._db.query(
            "INSERT OR IGNORE INTO runs"
            " VALUES (:id, :spider, :started_at, :ended_at, :status, :message)",
            asdict(run),
        )

    def _set_outcome(
        self, id: str, status: str, message: str, ended_at: str, *, unless: str
    ) -> None:
        self._db.query(
            "UPDATE runs SET status = ?, message = ?, ended_at = ? WHERE id = ? AND status != ?",
            (status, message, ended_at, id, unless),
        )

    def runs(self, *, spider: str | None = None, limit: int | None = None) -> list[CrawlRun]:
        rows = self._db.query(
            "SELECT * FROM runs WHERE spider = coalesce(?, spider)"
            " ORDER BY started_at DESC LIMIT ?",
            (spider, limit or -1),
        )
        return [CrawlRun(**row) for row in rows]

    def notes(self) -> dict[str, str]:
        return {row["name"]: row["value"] for row in self._db.query("SELECT * FROM notes")}

    def set_note(self, name: str, value: str, *, overwrite: bool = True) -> None:
        conflict = "REPLACE" if overwrite else "IGNORE"
        self._db.query(f"INSERT OR {conflict} INTO notes VALUES (?, ?)", (name, value))
