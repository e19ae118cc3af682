"""An archive of made-up documents, with its search index."""

from contextlib import contextmanager

import pytest

from scrapy_nhsa.archive import text_store
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.documents.reader import TextReader
from scrapy_nhsa.storage.files import FolderFiles
from tests.support.storage import made_up_document, options_of


class Archive:
    """A store, its files and its index."""

    def __init__(self, store, files, folder):
        self.store, self.files, self.folder = store, files, folder
        self.index = SearchIndex(store, files, folder)

    def add(self, number, column=104, *, files=None, run="", at=None, **fields):
        id = f"{column}_{number}"
        fields["attachments"] = fields.get("attachments", []) + [
            self.files.save(id, data, url=f"http://127.0.0.1/{name}", name=name)
            for name, data in (files or {}).items()
        ]
        self.store.put(made_up_document(number, column, **fields), run=run, at=at)
        return id

    def find(self, words, *where, **how):
        return [hit.id for hit in self.index.search(words, *where, limit=None, **how).hits]


@contextmanager
def open_archive(folder):
    with open_store(options_of(NHSA_DATA_DIR=folder)) as store:
        archive = Archive(store, FolderFiles(folder), folder)
        with archive.index:
            yield archive


class _LentReader:
    """A `TextReader` whose child process serves the next borrower, once this one closes it."""

    def __init__(self, idle):
        self._idle, self._reader = idle, None

    def __getattr__(self, name):
        try:
            self._reader = self._reader or self._idle.pop()
        except IndexError:
            self._reader = TextReader()
        return getattr(self._reader, name)

    def close(self):
        if self._reader:
            self._idle.append(self._reader)
        self._reader = None


@pytest.fixture(scope="session", autouse=True)
def _shared_readers():
    """The archives of pytest's own process share readers: a start costs more than most tests."""
    idle = []

    def reader(*limits):
        return TextReader(*limits) if limits else _LentReader(idle)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_store, "TextReader", reader)
        yield
    for each in idle:
        each.close()
