"""The archive's documents and the tasks, on SQLite or MongoDB."""

import sqlite3
from contextlib import closing
from itertools import islice
from pathlib import Path

from scrapy_nhsa.archive import store as archive
from scrapy_nhsa.archive.copying import copy_documents
from scrapy_nhsa.archive.store.base import FORMAT_VERSION as ARCHIVE_FORMAT
from scrapy_nhsa.archive.store.base import SQLITE_NAME
from scrapy_nhsa.archive.store.sqlite import SqliteStore
from scrapy_nhsa.backup.bundle import BackupPart, Bundle
from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.core.disks import full_disk_message, is_full
from scrapy_nhsa.core.errors import FormatError, NhsaError
from scrapy_nhsa.core.permissions import private_file
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.mongo import Mongo, mongo_url
from scrapy_nhsa.tasks import store as tasks
from scrapy_nhsa.tasks.store_base import FORMAT as TASKS_FORMAT

_TASK_COLLECTIONS = ("crawl_tasks", "task_metrics", "task_sessions")
_TASKS_FILE = "tasks.sqlite3"
_BATCH = 100


class ArchivePart(BackupPart):
    """Backs up the archive's documents, from either store, as a SQLite archive.

    Its log is replayed, which is consistent without a lock.
    A restored archive has a new identity, so every search index that knew the old one is rebuilt.
    """

    def save(self, bundle: Bundle) -> int:
        path = bundle.scratch / SQLITE_NAME
        with archive.open_store(self.options) as source, SqliteStore(path) as copy:
            copy_documents(source, copy, until=source.last_seq())
            count = copy.count() - len(source.damaged())
            _note_what_it_names(copy, bundle)
            first = next(copy.records(), None)
            bundle.manifest["archive"] = {
                "format": ARCHIVE_FORMAT,
                "records": copy.last_seq(),
                "began": first.at.astimezone(BEIJING).isoformat() if first else "",
            }
        bundle.zip.write(path, path.name)
        return count

    def would_overwrite(self, bundle: Bundle) -> bool:
        _refuse_newer(bundle, "archive", ARCHIVE_FORMAT)
        if not (url := mongo_url(self.options)):
            return _has_rows(self.options.data_dir / SQLITE_NAME, "records")
        from scrapy_nhsa.archive.store.mongo import MongoStore

        with MongoStore(url) as store:
            return store.last_seq() > 0

    def restore(self, bundle: Bundle) -> None:
        path = bundle.unpack(SQLITE_NAME)
        if not (url := mongo_url(self.options)):
            return _replace_sqlite(path, self.options.data_dir / SQLITE_NAME)
        from scrapy_nhsa.archive.store.mongo import MongoStore

        backup = str(bundle.path)
        with SqliteStore(path) as source, MongoStore(url) as target, target.replacing(backup):
            copy_documents(source, target, until=source.last_seq())


class SqliteTasksPart(BackupPart):
    """Backs up the tasks of a SQLite store."""

    def save(self, bundle: Bundle) -> int:
        tasks.open_task_store(self.options).close()  # Makes it if absent, and checks its format.
        path = bundle.scratch / _TASKS_FILE
        _copy_sqlite(self.options.data_dir / _TASKS_FILE, path)
        count = _count(path, "crawl_tasks")
        bundle.zip.write(path, path.name)
        bundle.manifest["tasks"] = {"format": TASKS_FORMAT, "store": "SQLite"}
        return count

    def would_overwrite(self, bundle: Bundle) -> bool:
        _check_tasks(bundle, "SQLite")
        return _has_rows(self.options.data_dir / _TASKS_FILE, "crawl_tasks")

    def restore(self, bundle: Bundle) -> None:
        target = private_file(self.options.data_dir / _TASKS_FILE)
        _replace_sqlite(bundle.unpack(_TASKS_FILE), target)


class MongoTasksPart(BackupPart):
    """Backs up the tasks of a MongoDB store. Each is one document, and so is consistent."""

    def save(self, bundle: Bundle) -> int:
        counts = dict.fromkeys(_TASK_COLLECTIONS, 0)
        with closing(self._open()) as mongo, mongo.guard():
            from bson import encode

            for name in _TASK_COLLECTIONS:
                with bundle.zip.open(f"tasks/{name}.bson", "w", force_zip64=True) as file:
                    for row in mongo.db[name].find(sort=[("_id", 1)]):
                        file.write(encode(row))
                        counts[name] += 1
        bundle.manifest["tasks"] = {"format": TASKS_FORMAT, "store": "MongoDB"}
        return counts["crawl_tasks"]

    def would_overwrite(self, bundle: Bundle) -> bool:
        _check_tasks(bundle, "MongoDB")
        with closing(self._open()) as mongo, mongo.guard():
            return mongo.db.crawl_tasks.find_one() is not None

    def restore(self, bundle: Bundle) -> None:
        with closing(self._open()) as mongo, mongo.guard():
            from bson import decode_file_iter

            for name in _TASK_COLLECTIONS:
                mongo.db[name].delete_many({})  # Dropping it would undo its sharding.
                with bundle.zip.open(f"tasks/{name}.bson") as file:
                    rows = decode_file_iter(file)
                    while batch := list(islice(rows, _BATCH)):
                        mongo.db[name].insert_many(batch)
            restored = {"version": bundle.manifest["tasks"]["format"]}
            mongo.db.formats.update_one({"_id": "tasks"}, {"$set": restored})
        self._open().close()  # Migrates the tasks of an older backup.

    def _open(self) -> Mongo:
        from scrapy_nhsa.tasks.store_mongo import MIGRATIONS

        url = mongo_url(self.options) or ""
        return Mongo(url, store="tasks", version=TASKS_FORMAT, migrations=MIGRATIONS)


def _note_what_it_names(store: SqliteStore, bundle: Bundle) -> None:
    pages = {}  # A version's later page replaces its earlier one.
    for record in store.records():
        if store.is_lost(record):
            bundle.manifest["missing"].append(f"the text of {record.id} (version {record.version})")
        bundle.named.update({f["path"]: f["sha256"] for f in record.document.files if f["path"]})
        pages[record.id, record.version] = record.document.page
    bundle.named.update({page["path"]: page["sha256"] for page in pages.values() if page})


def _refuse_newer(bundle: Bundle, part: str, known: int) -> None:
    if bundle.manifest[part]["format"] > known:
        raise FormatError(
            f"the backup's {part} part is from a newer release of scrapy-nhsa; upgrade"
        )


def _check_tasks(bundle: Bundle, store: str) -> None:
    _refuse_newer(bundle, "tasks", TASKS_FORMAT)
    if (source := bundle.manifest["tasks"]["store"]) != store:
        raise NhsaError(
            f"the backup's tasks are from {source}, and NHSA_STORE_URL here means {store}; "
            "change that, or add --skip tasks"
        )


def _count(path: Path, table: str) -> int:
    with closing(sqlite3.connect(path)) as db:
        return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def _has_rows(path: Path, table: str) -> bool:
    try:
        return path.exists() and _count(path, table) > 0
    except sqlite3.DatabaseError:
        return True  # It is damaged, and something may yet be rescued from it.


def _copy_sqlite(source: Path, target: Path) -> None:
    """Through SQLite's own locks, so that other processes may have either file open."""
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.DatabaseError as error:
        if is_full(target.parent):
            raise StorageError(full_disk_message(target)) from error
        raise StorageError(f"cannot copy {source} to {target}: {error}") from error


def _replace_sqlite(source: Path, target: Path) -> None:
    try:
        _copy_sqlite(source, target)
    except StorageError as error:
        code = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF
        if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        for suffix in ("-wal", "-shm"):
            Path(f"{target}{suffix}").unlink(missing_ok=True)
        mode = target.stat().st_mode
        target.unlink()
        target.touch(mode)
        _copy_sqlite(source, target)
