"""The parameters and replies of the archive's routes."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from scrapy_nhsa.archive.filters import Filter, parse_date
from scrapy_nhsa.archive.model import Change, CrawlRun
from scrapy_nhsa.archive.search import Entry, Related, Repeal, Validity
from scrapy_nhsa.archive.validity.marks import MAX_REASON, Marked
from scrapy_nhsa.documents.model import Status

MAX_PAGE = 100


class Selection(BaseModel, extra="forbid"):
    """The filters that the archive's routes share."""

    q: str = Field("", description="Words that a document must all hold.")
    site: str = Field("", max_length=1000, description="Names: `nhsa,shanxi`.")
    column: str = Field("", max_length=1000, description="Numbers or names: `104,政策解读`.")
    since: str = Field("", max_length=100, description="`2026-1-5`, `20260105` or `yesterday`.")
    until: str = Field("", max_length=100, description="This day is included.")

    @property
    def words(self) -> str:
        return self.q.strip()

    def filter(self, *, current: bool = False) -> Filter:
        return Filter.parse(
            columns=[self.column],
            sites=[self.site],
            since=self.since,
            until=self.until,
            current=current,
        )


class DocumentSelection(Selection):
    """The filters for documents."""

    current: bool = Field(False, description="Leave out what the site has withdrawn.")
    in_force: bool = Field(False, description="Leave out what has lapsed or not yet begun.")
    on: str = Field("", max_length=100, description="Judge each status as of this day.")
    near: bool = Field(False, description="Add near matches, after the exact ones.")

    @property
    def day(self) -> date | None:
        return parse_date(self.on) if self.on else None


class ChangeSelection(Selection):
    """The filters for changes."""

    change: Literal["new", "revised", "withdrawn"] | None = None
    run: str = Field(
        "", max_length=200, description="Only this run's: its id, or `last` for each site's."
    )
    imported: bool | None = Field(
        None, description="Only (true) or without (false) what a column's first crawl found."
    )


class Paging(BaseModel):
    limit: int = Field(20, ge=0, le=MAX_PAGE)
    offset: int = Field(0, ge=0, lt=2**31)

    @property
    def part(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class DocumentQuery(DocumentSelection, Paging):
    newest: bool = Field(False, description="Newest first, in place of best first.")


class ChangeQuery(ChangeSelection, Paging):
    pass


class NewMark(BaseModel, extra="forbid"):
    """A status to set on a document by hand."""

    id: str = Field(max_length=1000)
    status: Marked = Field(description="`auto` takes the mark back.")
    reason: str = Field("", max_length=MAX_REASON)
    since: str = Field("", max_length=100, description="The day from which the status holds.")
    by: str = Field("", max_length=1000, description="The document that repeals or replaces it.")


class ColumnSummary(BaseModel):
    id: int
    site: str
    name: str
    documents: int
    withdrawn: int = Field(description="How many of `documents` the site no longer has.")


class SiteSummary(BaseModel):
    name: str
    title: str
    documents: int
    last_run: CrawlRun | None


class Overview(BaseModel):
    """The archive's sites, columns and latest runs."""

    sites: list[SiteSummary]
    columns: list[ColumnSummary]
    runs: list[CrawlRun] = Field(description="The latest, newest first.")


class IndexProgress(BaseModel):
    records: int = Field(description="In the archive.")
    behind: int = Field(description="How many of them are not indexed yet.")


class ChangedFile(BaseModel):
    change: Literal["added", "removed", "replaced"]
    name: str = Field(description="Empty for a picture.")
    picture: bool


class DocumentChange(BaseModel):
    """Something that the site did to a document."""

    change: Change
    version: int
    at: datetime
    document: Entry
    diff: list[str] = Field(description="Lines that begin with `- ` or `+ `.")
    diff_lines: int = Field(description="More than `diff` holds, if that is cut.")
    files: list[ChangedFile] = Field(description="What the `file:` lines, which come last, say.")


class Changes(BaseModel):
    total: int
    counts: dict[Change, int] = Field(description="Of each kind, whichever `change` is asked for.")
    imported: int = Field(description="Of a first crawl, whichever `imported` is asked for.")
    behind: int = Field(description="Records that `q` could not search, as they await the index.")
    changes: list[DocumentChange]


class AttachmentText(BaseModel):
    """The text of a file, or of one inside a ZIP. Unless it is `ok`, `reason` says why."""

    name: str
    status: Status
    reason: str
    text: str
    cut: bool
    ocr: bool = Field(description="Whether OCR read it, in whole or in part.")


class UnreadFile(BaseModel):
    document: Entry
    name: str
    cause: str = Field(description="`needs_ocr`, `to_retry`, or the file's status.")
    reason: str


class Unread(BaseModel):
    """The files that search cannot see into, or only in part."""

    total: int
    files: list[UnreadFile] = Field(description="Of the newest documents first.")


class BodyLink(BaseModel):
    """A link in a document's `content`, whose code points `start` and `end` count."""

    start: int
    end: int
    url: str
    document: str | None = Field(description="The id of the archived document that it leads to.")
    sha256: str | None = Field(description="Of this document's file that it leads to.")


class DocumentPlace(BaseModel):
    """Which version of a document to read, and at which place."""

    version: int | None = Field(None, ge=1, description="By default, the latest.")
    on: str = Field("", max_length=100, description="Judge its status as of this day.")
    file: str = Field("", max_length=2000, description="A snippet's `attachment`.")
    line: int = Field(0, ge=0, le=10**9, description="A snippet's `line`, to cite its place.")


class Excerpt(BaseModel):
    """The lines around the one that was asked for."""

    place: str
    text: str
    line: int = Field(description="Which of its lines that is, from 1.")


class DocumentView(BaseModel):
    """One version of a document, with all that is known around it."""

    document: dict[str, Any] = Field(description="The fields of a `.jsonl` export.")
    citation: str
    excerpt: Excerpt | None = None
    links: list[BodyLink]
    version: int
    latest: int
    withdrawn: bool
    texts: dict[str, list[AttachmentText]] = Field(
        description="By the `path` of each attachment and picture."
    )
    history: list[DocumentChange] = Field(description="Newest first.")
    related: list[Related]
    validity: Validity = Field(description="Of the latest version.")
    repeals: list[Repeal] = Field(description="The archived documents that this version repeals.")
