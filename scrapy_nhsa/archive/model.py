"""What the archive holds: documents, the records of their history, and runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple, NotRequired, Self, TypedDict

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.model import BodyTable
from scrapy_nhsa.storage.files import File as File

Change = Literal["new", "revised", "withdrawn", "amended", "removed"]
"""`amended` is no change of the site's: the copy got better, by a missing file or a parser.
`removed` is all that is left of each record of a document that the user has taken out."""

REAL_CHANGES: tuple[Change, ...] = ("new", "revised", "withdrawn")
DEFAULT_SPIDER = "nhsa"
IMPORTED = "import"
"""The site of the user's own files."""
EMBEDDED = "embedded"
"""The folder in the relative `url` of a file that its page holds in a `data:` URL."""


class DocumentError(NhsaError):
    """This one document cannot be archived; others can."""


class Page(TypedDict):
    """The HTML that a document was read from, kept in the file store as the site served it."""

    url: str
    path: str
    sha256: str
    size: int
    content_type: str
    home: str
    """The site's own address, which `url` lacks if the page came from a mirror."""
    parser: int
    """The version of the parser that read the document from it."""
    fingerprint: str
    """A checksum of the body's wording, on which all versions of the parser agree."""
    body: NotRequired[str]
    """The selector that found its body, or empty if none was needed. A `JcmsSpider`'s has none."""
    indirect: NotRequired[list[str]]
    """The URLs that older parsers misread: of embedded and lazy-loaded files, and placeholders."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """One article. `publish_date` is the page's date (`2026-09-22`) or empty: it has no zone."""

    id: str
    url: str
    category: str = ""
    column_id: int
    title: str
    index: str = ""
    document_number: str = ""
    publish_date: str = ""
    crawled_at: str = ""
    content: str = ""
    markdown: str = ""
    text_source: Literal["page", "attachment", "none", "ocr"] = "page"  # `ocr` in exports only.
    attachments: list[File] = field(default_factory=list)
    images: list[File] = field(default_factory=list)
    issuer: str = ""
    signed_date: str = ""
    """成文日期, written as `publish_date` is."""
    tables: list[BodyTable] = field(default_factory=list)
    page: Page | None = None

    @classmethod
    def from_dict(cls, item: Mapping[str, Any]) -> Self:
        """Other keys are left out, and None counts as absent."""
        given = {name: item[name] for name in FIELDS if item.get(name) is not None}
        try:
            return cls(**{**given, "column_id": int(item["column_id"])})
        except (KeyError, TypeError, ValueError) as error:
            raise DocumentError(
                f"a document needs an id, a url, a title and a numeric column_id: {item.get('url')}"
            ) from error

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIELDS}

    @property
    def files(self) -> list[File]:
        return self.attachments + self.images

    @property
    def is_link(self) -> bool:
        """Whether it only points to a page that is not archived, such as one on another site."""
        return self.markdown.startswith("<http") and not (self.content or self.files)


FIELDS = tuple(each.name for each in fields(Document))


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One step in a document's history, with the whole document as it then stood.

    Only a removal alters records. `seq` counts them over the archive, from 1 and without gaps;
    `version` counts the real revisions of this document, from 1. A `damaged` record stands in for
    one that can no longer be read: its document has an id, a URL, a column and a date, but no text.
    """

    seq: int
    change: Change
    version: int
    at: datetime
    spider: str
    run: str
    document: Document
    damaged: bool = False

    @property
    def id(self) -> str:
        return self.document.id

    @property
    def site(self) -> str:
        """The name of the spider that found it, or `import`."""
        return self.spider

    @property
    def withdrawn(self) -> bool:
        return self.change == "withdrawn"

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> Self:
        return cls(
            seq=row["seq"],
            change=row["change"],
            version=row["version"],
            at=datetime.fromisoformat(row["at"]),
            spider=row["spider"],
            run=row["run"],
            document=Document.from_dict(row["document"]),
            damaged="damaged" in row["document"],
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "seq": self.seq,
            "id": self.id,
            "change": self.change,
            "version": self.version,
            "at": self.at.isoformat(),
            "spider": self.spider,
            "run": self.run,
            "document": self.document.to_dict() | ({"damaged": True} if self.damaged else {}),
        }


class Known(NamedTuple):
    """The summary of an archived document: its main fields, without its body."""

    id: str
    url: str
    column_id: int
    publish_date: str
    withdrawn: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class CrawlRun:
    """A run and its outcome. One whose workers were all killed stays `running`, with no end."""

    id: str
    spider: str
    started_at: str
    ended_at: str = ""
    status: str = "running"
    message: str = ""


def no_such_document(id: str) -> str:
    return f"the archive has no document {id!r}; an id looks like 104_21472"
