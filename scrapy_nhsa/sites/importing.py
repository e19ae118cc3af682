"""Makes documents of the user's own files, and of pages that were saved from a browser."""

import email
import email.policy
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from scrapy_nhsa.archive.model import IMPORTED, Document, DocumentError, File
from scrapy_nhsa.archive.revisions import fingerprint
from scrapy_nhsa.archive.store import DocumentStore, PutResult
from scrapy_nhsa.archive.text_store import StoredTexts
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.documents.html.signature import DOCUMENT_NUMBER, find_signature
from scrapy_nhsa.documents.html.text import LayoutError, clean, decode_page
from scrapy_nhsa.documents.model import MIB, Limits
from scrapy_nhsa.sites.any_article import read_article
from scrapy_nhsa.sites.articles import FileLink
from scrapy_nhsa.sites.documents import assemble
from scrapy_nhsa.sites.downloads import Download, save_embedded
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.urls import Site, digest
from scrapy_nhsa.storage.files import FOLDER, TEXT_FOLDER, FileStore

COLUMN_ID, CATEGORY = 1, "导入"
MAX_BYTES = Limits().file_bytes

_PAGES = (".htm", ".html", ".shtml", ".mht", ".mhtml")
_NO_URL = "https://saved.invalid/page.html"
_SAVED_FROM = re.compile(r"<!--\s*saved from url=\(\d+\)(https?://\S+?)\s*-->")
_NO_DOCUMENT = re.compile(r"(?i)[.~].*|thumbs\.db|desktop\.ini|__macosx")
_TITLE = re.compile(r"[^。：:\t]{4,120}(?:通知|公告|通告|意见|办法|规定|方案|批复|决定|函)")
_OPENING_LINES = 12


def files_in(path: Path) -> Iterator[Path]:
    """A file, or those below a folder; without hidden ones, and what a saved page brought along."""
    if not path.is_dir():
        yield path
        return
    entries = sorted(path.iterdir())
    pages = {each.stem for each in entries if each.suffix.lower() in _PAGES}
    for each in entries:
        is_of_page = each.name.endswith(("_files", ".files")) and each.name[:-6] in pages
        is_skipped = is_of_page or (each.is_symlink() and each.is_dir())
        if not (is_skipped or _NO_DOCUMENT.fullmatch(each.name)):
            yield from files_in(each)


@dataclass(frozen=True, slots=True)
class Importer:
    """Adds a user's own files to the archive, and removes them."""

    store: DocumentStore
    files: FileStore
    texts: StoredTexts

    def add(self, path: Path, given: Mapping[str, str]) -> tuple[Document, PutResult]:
        """Archive a file. `given` fields win over what it says. Raises DocumentError or OSError."""
        if path.stat().st_size > MAX_BYTES:
            raise DocumentError(f"it is over {MAX_BYTES // MIB} MiB")
        if not (path.is_file() and (data := path.read_bytes()).strip()):
            raise DocumentError("it is empty")
        if path.suffix.lower() in _PAGES:
            document = self._read_page(path, data, given.get("url", ""))
        else:
            document = self._read_file(path, data)
        if not (last := self.store.get(document.id)) or last.damaged:
            document = replace(document, **given)  # type: ignore[arg-type]
            return document, self.store.put(document, spider=IMPORTED)
        document = replace(last.document, **given)  # type: ignore[arg-type]
        return document, "amended" if self.store.amend(last, document) else "unchanged"

    def remove(self, id: str) -> Document:
        """Take an imported document out, with the archive's copy of its files and their text."""
        if not (record := self.store.get(id)):
            raise DocumentError("the archive has no such document")
        if record.site != IMPORTED:
            raise DocumentError(f"it was not imported, but crawled from {record.site}")
        self.store.remove(id)
        self._discard(id, record.document.files)
        return record.document

    def _discard(self, id: str, files: list[File]) -> None:
        sums = {file["sha256"] for file in files if file["path"]}
        texts = (path for path in self.files.paths(TEXT_FOLDER) if any(x in path for x in sums))
        for path in [*texts, *self.files.paths(f"{FOLDER}/{id}")]:
            self.files.delete(path)

    def _save(self, id: str, path: Path, data: bytes) -> File:
        """Under the name that it has in the archive, so that importing it again mends its copy."""
        sha256, last = hashlib.sha256(data).hexdigest(), self.store.get(id)
        same = [x for x in last.document.files if x["sha256"] == sha256] if last else []
        return self.files.save(id, data, url="", name=same[0]["name"] if same else clean(path.name))

    def _read_file(self, path: Path, data: bytes) -> Document:
        id = f"{IMPORTED}_{hashlib.sha256(data).hexdigest()[:16]}"
        file = self._save(id, path, data)
        parts = self.texts.read(file)
        if not any(part.text or part.pictures or part.retry for part in parts):
            if not self.store.get(id):
                self._discard(id, [file])
            raise DocumentError(parts[0].reason if parts and parts[0].reason else "it has no text")
        text = parts[0].text if len(parts) == 1 else ""
        lines = [line for line in map(clean, text.split("\n")) if line][:_OPENING_LINES]
        numbers = (line for line in lines if DOCUMENT_NUMBER.fullmatch(line))
        signature = find_signature(text)
        return Document(
            id=id,
            url="",
            category=CATEGORY,
            column_id=COLUMN_ID,
            title=_title_in(lines) or clean(path.stem),
            document_number=next(numbers, ""),
            publish_date=signature.signed_date,
            crawled_at=now().isoformat(timespec="seconds"),
            text_source="none",
            attachments=[file],
            issuer=signature.issuer,
            signed_date=signature.signed_date,
        )

    def _read_page(self, path: Path, data: bytes, url: str) -> Document:
        html, saved_from, inner = _unpack_page(path, data)
        url = url or saved_from
        address = urlsplit(url or _NO_URL)
        origin = f"{address.scheme}://{address.netloc}"
        try:
            article = read_article(html, url=url or _NO_URL, site=Site(origin, origin, body=""))
        except LayoutError as error:
            raise DocumentError(str(error)) from None
        # No two savings of a page have the same bytes, so it is known by its words.
        names = [each.name for each in article.attachments] + [x.url for x in article.images]
        words = article.text or " ".join(names)
        id = f"{IMPORTED}_{digest(article.title + fingerprint(words))}"

        def beside(link: FileLink) -> Download:
            parts = PurePosixPath(unquote(urlsplit(link.url).path)).parts
            local = path.parent.joinpath(*parts[-2:])
            is_own = local.parent.name in (f"{path.stem}_files", f"{path.stem}.files")
            is_fit = is_own and local.is_file() and local.stat().st_size <= MAX_BYTES
            packed = inner.get(link.url) or inner.get(unquote(link.url))
            if body := packed or (is_fit and local.read_bytes()):
                return Download(self.files.save(id, body, url=link.url, name=link.name))
            if link.embedded:
                return save_embedded(link, self.files, id, MAX_BYTES)
            error = "it was not saved with the page; download it, and import it too"
            return Download.missing(link, error)

        saved = {link: beside(link) for link in (*article.attachments, *article.images)}
        link = Link(url, COLUMN_ID, CATEGORY, "", "", "", "", "")
        document = assemble(id, link, replace(article, text_files=()), saved)
        return replace(document, title=document.title or clean(path.stem))


def _title_in(lines: list[str]) -> str:
    """A title in the opening lines, above whom it addresses. It may be broken over three."""
    head = [*takewhile(lambda line: not line.endswith(("：", ":", "。")), lines)]
    head = [x for x in head if not (DOCUMENT_NUMBER.fullmatch(x) or x.endswith("文件"))]
    titles = ("".join(head[:length]) for length in (1, 2, 3))
    return next(filter(_TITLE.fullmatch, titles), "")


def _unpack_page(path: Path, data: bytes) -> tuple[str, str, dict[str, bytes]]:
    """A saved page's HTML, its address if the browser noted it, and the files in an MHTML."""
    if not path.suffix.lower().startswith(".mht"):
        found = _SAVED_FROM.search(html := decode_page(data))
        return html, found[1] if found else "", {}
    inner, pages = {}, []
    for part in email.message_from_bytes(data, policy=email.policy.default).walk():
        if isinstance(body := part.get_payload(decode=True), bytes):
            inner[location := str(part.get("Content-Location", ""))] = body
            inner[f"cid:{str(part.get('Content-ID')).strip('<>')}"] = body
            if part.get_content_type() == "text/html":
                pages.append((decode_page(body, str(part["Content-Type"])), location))
    if not pages:
        raise DocumentError("it holds no page")
    html, location = pages[0]
    return html, location if re.match("https?://", location) else "", inner
