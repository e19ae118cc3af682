"""Opens the document store that the settings name."""

from contextlib import ExitStack

from scrapy_nhsa.archive.store.base import RESTORING, SQLITE_NAME
from scrapy_nhsa.archive.store.base import DocumentStore as DocumentStore
from scrapy_nhsa.archive.store.base import PutResult as PutResult
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.errors import disk_errors
from scrapy_nhsa.storage.mongo import mongo_url
from scrapy_nhsa.storage.restoring import refuse_unfinished_restore, unfinished_restore


def open_store(options: Options, *, create: bool = True) -> DocumentStore:
    """The store that `NHSA_STORE_URL` names. Without `create`, a missing file is an error."""
    if url := mongo_url(options):
        from scrapy_nhsa.archive.store.mongo import MongoStore

        refuse_unfinished_restore(options.data_dir)
        with ExitStack() as opened:
            store = opened.enter_context(MongoStore(url))
            if backup := store.notes().get(RESTORING):
                raise NhsaError(f"at {store.address}, {unfinished_restore(backup)}")
            opened.pop_all()
        return store
    return open_local_store(options, create=create)


def open_local_store(options: Options, *, create: bool) -> DocumentStore:
    """The SQLite file in the data folder, whatever `NHSA_STORE_URL` says."""
    from scrapy_nhsa.archive.store.sqlite import SqliteStore

    refuse_unfinished_restore(options.data_dir)
    path = options.data_dir / SQLITE_NAME
    with disk_errors(path):  # As for a folder that this user may not enter.
        exists = path.exists()
    if not create and not exists:
        raise NhsaError(
            f"there is no archive in {options.data_dir} yet; "
            "run `scrapy crawl nhsa` first, or set NHSA_DATA_DIR"
        )
    return SqliteStore(path)
