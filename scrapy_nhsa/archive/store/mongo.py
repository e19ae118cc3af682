"""The document store in MongoDB, with no transactions, so that a single server will do.

A record's `_id` is its `seq`, and inserting it is the commit: of two writers that saw the same
newest record, one fails and looks again. `documents` holds a copy of each document's latest record.
A writer may die before it makes that copy, so whoever comes next makes it before going on; only the
newest record can ever lack one.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from scrapy_nhsa.archive.filters import EVERYTHING, Filter
from scrapy_nhsa.archive.model import Change, CrawlRun, Known, Record
from scrapy_nhsa.archive.store.base import (
    FORMAT_VERSION,
    PAGE,
    RESTORING,
    DocumentStore,
    NextRecord,
)
from scrapy_nhsa.storage.mongo import Mongo, MongoMigrations, mongo_driver

pymongo = mongo_driver()
DuplicateKeyError = pymongo.errors.DuplicateKeyError

DATE = "document.publish_date"
NEWEST_FIRST = [(DATE, -1), ("_id", -1)]
# Format 2 adds fields to a document, each with a default, and format 3 the change `removed`.
MIGRATIONS: MongoMigrations = {2: [], 3: []}
_KEPT = {"change": {"$ne": "removed"}}


class MongoStore(DocumentStore):
    """A `DocumentStore` in MongoDB."""

    local = False

    def __init__(self, url: str) -> None:
        self._mongo = Mongo(url, store="archive", version=FORMAT_VERSION, migrations=MIGRATIONS)
        self._db = self._mongo.db
        self.address = self._mongo.address
        # A record that a failover could still undo must not be built on, nor move a cursor.
        level = "majority" if self._db.write_concern.document.get("w") == "majority" else "local"
        self._settled = self._db.records.with_options(
            read_concern=pymongo.read_concern.ReadConcern(level)
        )
        self._writer = threading.Lock()  # This process's threads would only make each other retry.
        self._indexed = False  # Left to the first write, so that a read-only user can open it.

    def close(self) -> None:
        self._mongo.close()

    def damage(self) -> list[str]:
        last = self.last_seq()
        with self._mongo.guard():
            lost = last - self._db.records.count_documents({"_id": {"$lte": last}})
        return [f"{lost} of the {last} records of the history are gone"] if lost else []

    @contextmanager
    def replacing(self, backup: str) -> Iterator[None]:
        """Empty the archive for a restore. Until the block has ended well, it opens nowhere."""
        self.set_note(RESTORING, backup)
        with self._mongo.guard():
            for name in ("records", "documents", "runs"):
                self._db[name].delete_many({})
            self._db.notes.delete_many({"_id": {"$ne": RESTORING}})
        yield
        with self._mongo.guard():
            self._db.notes.delete_one({"_id": RESTORING})

    def _append(self, id: str, step: NextRecord) -> Record | None:
        with self._writer, self._mongo.guard():
            self._index()
            while True:
                seq = self.last_seq() + 1
                record = step(self.get(id), seq)
                if record is None:
                    return None
                row = {"_id": seq, **record.to_dict()}
                try:
                    self._db.records.insert_one(row)
                except DuplicateKeyError:
                    continue
                self._make_latest(row)
                return record

    def _index(self) -> None:
        if not self._indexed:
            self._db.records.create_index([("id", 1), ("_id", 1)])
            self._db.records.create_index([("run", 1), ("_id", 1)])
            self._db.documents.create_index(NEWEST_FIRST)
            self._indexed = True

    def _make_latest(self, row: Mapping[str, Any]) -> None:
        if row["change"] == "removed":
            blank = {"$set": {"change": "removed", "document": row["document"]}}
            self._db.records.update_many({"id": row["id"], "_id": {"$lt": row["seq"]}}, blank)
        older = {"_id": row["id"], "seq": {"$lt": row["seq"]}}
        with suppress(DuplicateKeyError):  # This record or a later one is there already.
            self._db.documents.replace_one(older, {**row, "_id": row["id"]}, upsert=True)

    def last_seq(self) -> int:
        with self._mongo.guard():
            newest = self._settled.find_one({}, ["id"], sort=[("_id", -1)])
            if newest is None:
                return 0
            seq = int(newest["_id"])
            if not self._db.documents.find_one(
                {"_id": newest["id"], "seq": {"$gte": seq}}, ["seq"]
            ):
                for row in self._db.records.find({"_id": seq}):
                    self._make_latest(row)
            return seq

    def _find(self, collection: str, query: Mapping[str, Any], **how: Any) -> list[dict[str, Any]]:
        with self._mongo.guard():
            return list(self._db[collection].find(query, **how))

    def _select(self, collection: str, query: Mapping[str, Any], **how: Any) -> list[Record]:
        return self._name_damaged([*map(Record.from_dict, self._find(collection, query, **how))])

    def _group(self, collection: str, query: Mapping[str, Any], by: str, value: Any) -> Any:
        stages: list[dict[str, Any]] = [{"$match": query}, {"$group": {"_id": by, "value": value}}]
        with self._mongo.guard():
            return {row["_id"]: row["value"] for row in self._db[collection].aggregate(stages)}

    def get(self, id: str) -> Record | None:
        return next(iter(self._select("documents", {"_id": id, **_KEPT})), None)

    def _documents(self, where: Filter, before: tuple[str, str] | None) -> list[Record]:
        query = _query(where)
        if before:
            day, id = before
            earlier = {DATE: {"$lte": day}, "$or": [{DATE: {"$lt": day}}, {"_id": {"$lt": id}}]}
            query = {"$and": [query, earlier]}
        return self._select("documents", query, sort=NEWEST_FIRST, limit=PAGE)

    def known(self, where: Filter = EVERYTHING) -> list[Known]:
        wanted = ["change", "document.url", "document.column_id", DATE]
        return [
            Known(id=row["_id"], withdrawn=row["change"] == "withdrawn", **row["document"])
            for row in self._find("documents", _query(where), projection=wanted)
        ]

    def count(self, where: Filter = EVERYTHING) -> int:
        with self._mongo.guard():
            return int(self._db.documents.count_documents(_query(where)))

    def columns(self, where: Filter = EVERYTHING) -> dict[int, str]:
        names = self._group(
            "documents", _query(where), "$document.column_id", {"$max": "$document.category"}
        )
        return dict(sorted(names.items()))

    def _sites(self) -> set[str]:
        with self._mongo.guard():
            found = self._db.documents.distinct("spider", _query(EVERYTHING))
            return {*found, *self._db.runs.distinct("spider")}

    def history(self, id: str) -> list[Record]:
        return self._select("records", {"id": id, **_KEPT}, sort=[("_id", 1)])

    def _records(self, after: int, last: int, run: str | None) -> list[Record]:
        query = {"_id": {"$gt": after, "$lte": last}, **({} if run is None else {"run": run})}
        return self._select("records", query, sort=[("_id", 1)], limit=PAGE)

    def tally(self, run: str) -> Counter[Change]:
        return Counter(self._group("records", {"run": run}, "$change", {"$sum": 1}))

    def add_run(self, run: CrawlRun) -> None:
        with self._mongo.guard():
            self._db.runs.update_one({"_id": run.id}, {"$setOnInsert": asdict(run)}, upsert=True)

    def _set_outcome(
        self, id: str, status: str, message: str, ended_at: str, *, unless: str
    ) -> None:
        with self._mongo.guard():
            self._db.runs.update_one(
                {"_id": id, "status": {"$ne": unless}},
                {"$set": {"status": status, "message": message, "ended_at": ended_at}},
            )

    def runs(self, *, spider: str | None = None, limit: int | None = None) -> list[CrawlRun]:
        query = {} if spider is None else {"spider": spider}
        rows = self._find(
            "runs", query, projection={"_id": 0}, sort=[("started_at", -1)], limit=limit or 0
        )
        return [CrawlRun(**row) for row in rows]

    def notes(self) -> dict[str, str]:
        return {row["_id"]: row["value"] for row in self._find("notes", {})}

    def set_note(self, name: str, value: str, *, overwrite: bool = True) -> None:
        operator = "$set" if overwrite else "$setOnInsert"
        with self._mongo.guard():
            self._db.notes.update_one({"_id": name}, {operator: {"value": value}}, upsert=True)


def _query(where: Filter) -> dict[str, Any]:
    query: dict[str, Any] = {**_KEPT}
    if where.columns:
        query["$or"] = [
            {"document.column_id": {"$in": where.column_ids}},
            {"document.category": {"$in": where.categories}},
        ]
    if where.dates:
        query[DATE] = {"$gte": where.dates[0], "$lte": where.dates[1]}
    if where.withdrawn is not None:
        query["change"] = "withdrawn" if where.withdrawn else {"$nin": ["withdrawn", "removed"]}
    if where.sites:
        query["spider"] = {"$in": [*where.sites]}
    return query
