import pytest

from scrapy_nhsa.storage.files import FolderFiles
from tests.support.indexed import Archive, open_archive


@pytest.fixture
def archive(tmp_path):
    with open_archive(tmp_path / "data") as archive:
        yield archive


@pytest.fixture
def any_archive(document_store, tmp_path):
    """On SQLite, and on MongoDB."""
    archive = Archive(document_store, FolderFiles(tmp_path / "data"), tmp_path / "data")
    with archive.index:
        yield archive
