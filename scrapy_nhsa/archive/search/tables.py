"""The index file: its tables, and how a document enters and leaves them."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.fold import fold, name_token, readings, tokens
from scrapy_nhsa.archive.mentions import mentions, own_names, subjects
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.search.cells import cell_text
from scrapy_nhsa.archive.text_store import OCR_VERSION, READER_VERSION
from scrapy_nhsa.archive.validity.origins import read_origin, series_of
from scrapy_nhsa.archive.validity.statements import read_statements
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.html.boilerplate import without_closing_line
from scrapy_nhsa.documents.model import FileText, Place
from scrapy_nhsa.storage.sqlite import Sqlite, SqliteMigrations

FORMAT_VERSION = 3
REMEDY = "make it anew with `scrapy nhsa search --rebuild`"
SCHEMA = (
    "CREATE TABLE position (seq INTEGER NOT NULL, mark TEXT NOT NULL)",
    "INSERT INTO position VALUES (0, '')",
    """CREATE TABLE documents (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, url TEXT, title TEXT, category TEXT,
        column_id INTEGER, document_number TEXT, publish_date TEXT, withdrawn INTEGER,
        spider TEXT, text_source TEXT)""",
    "CREATE TABLE bodies (id TEXT PRIMARY KEY, text TEXT)",
    "CREATE TABLE cells (id TEXT PRIMARY KEY, text TEXT)",
    """CREATE TABLE files (
        id TEXT, path TEXT, name TEXT, status TEXT, reason TEXT,
        ocr INTEGER, pictures INTEGER, retry INTEGER, text TEXT, places TEXT)""",
    "CREATE INDEX files_by_id ON files (id)",
    "CREATE INDEX files_by_status ON files (status)",
    # role: one of its `own` names, another's in its `title` or its `text`, or that of the
    # `series` that it is an edition of, which is `rules` if each edition replaces the last.
    """CREATE TABLE names (
        id TEXT, role TEXT, name TEXT, PRIMARY KEY (id, role, name)) WITHOUT ROWID""",
    "CREATE INDEX names_by_name ON names (name, role)",
    # What a document says of its own dates, and of the documents that it repeals or extends.
    """CREATE TABLE statements (
        id TEXT, kind TEXT, day TEXT, quote TEXT,
        cited_title TEXT, cited_number TEXT, cited_day TEXT, new_title TEXT)""",
    "CREATE INDEX statements_by_id ON statements (id)",
    """CREATE TABLE origins (
        id TEXT PRIMARY KEY, issuer TEXT, first TEXT, issued TEXT, amended INTEGER,
        edition TEXT, sketch TEXT)""",
    """CREATE VIRTUAL TABLE words USING fts5 (
        title, number, body, files, content='', tokenize=ascii)""",
    # To find a common word in the titles, `words` would go through every document that has it.
    "CREATE VIRTUAL TABLE titles USING fts5 (title, content='', tokenize=ascii)",
)
_DOCUMENT_TABLES = ("documents", "bodies", "cells", "files", "names", "statements", "origins")
_FTS_TABLES = ("words", "titles")
_DROP_ALL = [f"DROP TABLE IF EXISTS {x}" for x in ("position", *_FTS_TABLES, *_DOCUMENT_TABLES)]
# The index holds nothing that the archive lacks, so an older one is emptied and filled again.
MIGRATIONS: SqliteMigrations = {2: [], 3: [*_DROP_ALL, *SCHEMA]}


class Position(NamedTuple):
    """The last record indexed.

    Its mark shows when the store has been swapped or restored, or the readers have got better.
    """

    seq: int = 0
    mark: str = ""

    @classmethod
    def of(cls, record: Record) -> Self:
        readers = f"{READER_VERSION}.{OCR_VERSION}"
        return cls(record.seq, f"{record.id} {record.at.timestamp()} {readers}")


class IndexedFile(NamedTuple):
    """What was read from the stored file at `path`; a ZIP has several."""

    path: str
    file: FileText


def file_text(row: sqlite3.Row, text: str = "", places: str = "[]") -> FileText:
    """A row of `files` as a reading."""
    return FileText(
        row["name"],
        row["status"],
        text,
        row["reason"],
        ocr=bool(row["ocr"]),
        pictures=row["pictures"],
        retry=bool(row["retry"]),
        places=[Place(*place) for place in json.loads(places)],
    )


class Tables(Sqlite):
    """The search index's SQLite database."""

    def __init__(self, path: Path) -> None:
        try:
            super().__init__(
                path,
                version=FORMAT_VERSION,
                schema=SCHEMA,
                migrations=MIGRATIONS,
                remedy=REMEDY,
                cache=True,
            )
        except sqlite3.OperationalError as error:
            raise NhsaError(f"search needs a Python whose SQLite has FTS5: {error}") from error

    def position(self) -> Position:
        return Position(*self.query("SELECT * FROM position")[0])

    def move_to(self, position: Position) -> None:
        self.query("UPDATE position SET seq = ?, mark = ?", position)

    def clear(self) -> None:
        with self.transaction():
            for table in _DOCUMENT_TABLES:
                self.query(f"DELETE FROM {table}")
            for table in _FTS_TABLES:
                self.query(f"INSERT INTO {table} ({table}) VALUES ('delete-all')")
            self.move_to(Position())

    def body(self, id: str) -> str:
        return "".join(row[0] for row in self.query("SELECT text FROM bodies WHERE id = ?", [id]))

    def parts(self, id: str) -> list[IndexedFile]:
        rows = self.query("SELECT * FROM files WHERE id = ? ORDER BY rowid", [id])
        return [
            IndexedFile(row["path"], file_text(row, row["text"], row["places"])) for row in rows
        ]

    def put(self, record: Record, parts: Sequence[IndexedFile]) -> None:
        """Add or replace a document. Call it within a transaction."""
        document, id = record.document, record.id
        self._remove(id)
        if record.change == "removed":
            return
        self.query(
            "INSERT INTO documents VALUES (NULL, :id, :url, :title, :category, :column_id,"
            " :document_number, :publish_date, :withdrawn, :spider, :text_source)",
            {**document.to_dict(), "withdrawn": record.withdrawn, "spider": record.spider},
        )
        self.query("INSERT INTO bodies VALUES (?, ?)", (id, without_closing_line(document.content)))
        tables = [*tables_of(document), *(table for _, file in parts for table in file.tables)]
        if cells := cell_text(tables):
            self.query("INSERT INTO cells VALUES (?, ?)", (id, cells))
        for path, file in parts:
            facts = (file.name, file.status, file.reason, file.ocr, file.pictures, file.retry)
            self.query(
                "INSERT INTO files VALUES (?,?,?,?,?,?,?,?,?,?)",
                (id, path, *facts, file.text, json.dumps(file.places)),
            )
        self._add_names(id, "own", own := own_names(document))
        texts = self._write_words(id, command=None)
        self._add_names(id, "title", subjects(document) - own)
        self._add_names(id, "text", mentions(document, texts) - own)
        for kind, day, quote, cited, new_title in read_statements(document, (x for _, x in parts)):
            values = (id, kind, day and day.isoformat(), quote, *cited, new_title)
            self.query("INSERT INTO statements VALUES (?,?,?,?,?,?,?,?)", values)
        origin = read_origin(document, [file.text for _, file in parts], texts)
        self.query("INSERT INTO origins VALUES (?,?,?,?,?,?,?)", (id, *origin))
        for name, is_standing in series_of(document, origin).items():
            self._add_names(id, "rules" if is_standing else "series", {name})

    def _add_names(self, id: str, role: str, names: set[str]) -> None:
        for name in names:
            self.query("INSERT INTO names VALUES (?, ?, ?)", (id, role, name))

    def _remove(self, id: str) -> None:
        if self._write_words(id, command="delete"):
            for table in _DOCUMENT_TABLES:
                self.query(f"DELETE FROM {table} WHERE id = ?", [id])

    def _write_words(self, id: str, command: str | None) -> list[str]:
        """Add or delete a stored document's tokens, and return its folded texts, if it is there.

        FTS5 keeps no copy of the tokens, and must be given the very same ones to delete them.
        """
        texts = []
        sql = "SELECT key, title, document_number FROM documents WHERE id = ?"
        for key, *heading in self.query(sql, [id]):
            texts = [fold(self.body(id)), *(fold(part.file.text) for part in self.parts(id))]
            title, number, body, *files = (
                " ".join(map(tokens, readings(text))) for text in [*map(fold, heading), *texts]
            )
            own = self.query(
                "SELECT name FROM names WHERE id = ? AND role = 'own' ORDER BY name", [id]
            )
            number = " ".join([number, *(name_token(name) for (name,) in own)])
            self.query(
                "INSERT INTO words (words, rowid, title, number, body, files) VALUES (?,?,?,?,?,?)",
                (command, key, title, number, body, " ".join(files)),
            )
            sql = "INSERT INTO titles (titles, rowid, title) VALUES (?,?,?)"
            self.query(sql, (command, key, title))
        return texts
