"""Kept pages: each article's HTML as the site served it, so that it can be read again."""

import hashlib

from scrapy_nhsa.archive.model import File, Page
from scrapy_nhsa.storage.filenames import safe_name
from scrapy_nhsa.storage.files import FileStore, MissingFileError

PAGES_FOLDER = "served"


def save_page(files: FileStore, document_id: str, data: bytes) -> tuple[str, str]:
    """Keep a page as `served/104_21472-9f86d081884c.html`; return that path and its checksum."""
    sha256 = hashlib.sha256(data).hexdigest()
    path = f"{PAGES_FOLDER}/{safe_name(document_id)}-{sha256[:12]}.html"
    files.put(path, data)
    return path, sha256


def load_intact(files: FileStore, stored: Page | File) -> bytes | None:
    """The bytes of a kept page, or of a file; None if they are lost or altered."""
    try:
        data = files.get(stored["path"])
    except MissingFileError:
        return None
    return data if hashlib.sha256(data).hexdigest() == stored["sha256"] else None
