"""The ledger in which API processes elect the one that sends alerts, and note what it sent."""

import time
from abc import ABC, abstractmethod
from pathlib import Path

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.redis.connection import Connection
from scrapy_nhsa.redis.scripts import Script
from scrapy_nhsa.storage.mongo import Mongo, mongo_url
from scrapy_nhsa.storage.sqlite import Sqlite

FORMAT_VERSION = 1
SQLITE_NAME = "alerts.sqlite3"
_HOLD = Script(__package__, "hold")


class Ledger(ABC):
    """An alert ledger in one database. `hold` and `ping` block, and raise UnavailableError."""

    @abstractmethod
    def hold(self, owner: str, seconds: float, told: str) -> str | None:
        """Own the ledger for `seconds` and return what it holds, or None if another owns it.

        `told` is stored first, unless `owner` is only now taking over from another.
        """

    @abstractmethod
    def ping(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def store_ledger(options: Options) -> Ledger:
    url = mongo_url(options)
    return MongoLedger(url) if url else SqliteLedger(options.data_dir / SQLITE_NAME)


class RedisLedger(Ledger):
    """The ledger in Redis."""

    def __init__(self, connection: Connection, key: str) -> None:
        self._connection, self._key = connection, key

    def hold(self, owner: str, seconds: float, told: str) -> str | None:
        with self._connection.explained():
            stored = _HOLD(self._connection.client, [self._key], [owner, seconds, told])
        return None if stored is None else str(stored, "utf-8")

    def ping(self) -> None:
        with self._connection.explained():
            self._connection.client.ping()

    def close(self) -> None:
        """Do nothing: the connection belongs to the service."""


class SqliteLedger(Ledger):
    """The ledger in a SQLite file, for the processes of one machine."""

    def __init__(self, path: Path) -> None:
        table = "CREATE TABLE ledger (id INTEGER PRIMARY KEY, owner TEXT, expiry REAL, told TEXT)"
        self._db = Sqlite(path, version=FORMAT_VERSION, schema=[table])

    def hold(self, owner: str, seconds: float, told: str) -> str | None:
        with self._db.transaction():
            now = time.time()
            for row in self._db.query("SELECT * FROM ledger WHERE owner != ?", [owner]):
                if row["expiry"] > now:
                    return None
                told = row["told"]
            self._db.query("REPLACE INTO ledger VALUES (1, ?, ?, ?)", [owner, now + seconds, told])
        return told

    def ping(self) -> None:
        self._db.query("SELECT * FROM ledger")

    def close(self) -> None:
        self._db.close()


class MongoLedger(Ledger):
    """The ledger in MongoDB. It expires by the server's clock, which all machines share."""

    def __init__(self, url: str) -> None:
        self._mongo = Mongo(url, store="alerts", version=FORMAT_VERSION)
        self._alerts = self._mongo.db.alerts

    def hold(self, owner: str, seconds: float, told: str) -> str | None:
        mine = {"$eq": ["$owner", owner]}
        free = {"$lte": ["$expiry", "$$NOW"]}
        change = {
            "told": {"$cond": [mine, {"$literal": told}, "$told"]},
            "owner": owner,
            "expiry": {"$add": ["$$NOW", round(seconds * 1000)]},
        }
        with self._mongo.guard():
            first = {"owner": owner, "told": told}
            self._alerts.update_one({"_id": "ledger"}, {"$setOnInsert": first}, upsert=True)
            row = self._alerts.find_one_and_update(
                {"_id": "ledger", "$expr": {"$or": [mine, free]}},
                [{"$set": change}],
                return_document=True,
            )
        return str(row["told"]) if row else None

    def ping(self) -> None:
        with self._mongo.guard():
            self._alerts.find_one()

    def close(self) -> None:
        self._mongo.close()
