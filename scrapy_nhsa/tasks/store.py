"""Opens the task store that the settings name."""

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.mongo import mongo_url
from scrapy_nhsa.storage.restoring import refuse_unfinished_restore
from scrapy_nhsa.tasks.store_base import TaskStore
from scrapy_nhsa.tasks.store_mongo import MongoTaskStore
from scrapy_nhsa.tasks.store_sqlite import SqliteTaskStore


def open_task_store(options: Options) -> TaskStore:
    refuse_unfinished_restore(options.data_dir)
    url = mongo_url(options)
    return MongoTaskStore(url) if url else SqliteTaskStore(options.data_dir / "tasks.sqlite3")
