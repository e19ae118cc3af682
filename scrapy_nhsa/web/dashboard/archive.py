"""The archive's routes."""

from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response

from scrapy_nhsa.archive.exports.sheets import write_xlsx
from scrapy_nhsa.archive.search import Coverage, Results, Validity
from scrapy_nhsa.storage.files import MissingFileError
from scrapy_nhsa.web import downloads
from scrapy_nhsa.web.auth import Authorized
from scrapy_nhsa.web.dashboard import rows
from scrapy_nhsa.web.dashboard.history import RunHistory, history_of
from scrapy_nhsa.web.dashboard.library import RUNS, Library, NotArchivedError
from scrapy_nhsa.web.dashboard.model import (
    ChangeQuery,
    Changes,
    ChangeSelection,
    DocumentPlace,
    DocumentQuery,
    DocumentSelection,
    DocumentView,
    IndexProgress,
    NewMark,
    Overview,
    Paging,
    Unread,
)
from scrapy_nhsa.web.limits import at_once
from scrapy_nhsa.web.services import Services

WORKBOOKS_AT_ONCE = 2

# The page shows these in <img>. SVG is not among them, as it can hold scripts.
_PICTURES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif"}
_UNKNOWN: dict[int | str, Any] = {404: {"description": "The archive has no such thing."}}


def router(services: Services) -> APIRouter:
    library = Library(services.archive, services.index)
    routes = APIRouter(prefix="/api/v1/archive", tags=["archive"])
    excel: dict[str, Any] = {
        "dependencies": [at_once(WORKBOOKS_AT_ONCE)],
        "response_class": Response,
        "responses": {200: {"content": {downloads.XLSX: {}}}},
    }

    @routes.get("")
    def overview(runs: Annotated[int, Query(ge=1, le=1000)] = RUNS) -> Overview:
        """The columns with their sizes, and how the latest runs ended."""
        return library.overview(runs)

    @routes.get("/runs")
    def run_history(spider: Annotated[str, Query(max_length=200)] = "nhsa") -> RunHistory:
        """The latest runs with what each found, and how much of a spider's lists is archived."""
        return history_of(spider, library, services.archive)

    @routes.get("/index")
    def index_progress() -> IndexProgress:
        """How far the search index has come. Like a search, each call takes it further."""
        return library.advance_index()

    @routes.get("/coverage")
    def coverage() -> Coverage:
        """The share of the documents that are searchable in full, and why the rest are not."""
        return services.index.coverage()

    @routes.get("/unread")
    def list_unread(paging: Annotated[Paging, Query()]) -> Unread:
        """The attachments and pictures that search cannot see into, or only in part."""
        return library.unread(paging)

    @routes.get("/documents")
    def search(query: Annotated[DocumentQuery, Query()]) -> Results:
        """Search; or without `q`, list the newest. The dates are those of publication."""
        return library.search(query)

    @routes.get("/documents.xlsx", **excel)
    def export_documents(selection: Annotated[DocumentSelection, Query()]) -> Response:
        """All that `/documents` finds, newest first."""
        records, exact = library.documents(selection), library.exact_ids(selection)
        name = selection.words or "documents"
        return downloads.spreadsheet(lambda stream: write_xlsx(records, stream, exact), name)

    @routes.get("/documents/{id:path}", responses=_UNKNOWN)
    def read_document(
        id: Annotated[str, Path(max_length=1000)], passage: Annotated[DocumentPlace, Query()]
    ) -> DocumentView:
        return library.read(id, **passage.model_dump())

    @routes.put("/marks")
    def mark_document(mark: NewMark, caller: Authorized) -> Validity:
        """Correct a document's status by hand. The reply is its validity now."""
        return library.mark(mark, caller.name)

    @routes.get(
        "/files",
        response_class=Response,
        responses={200: {"content": {downloads.BYTES: {}, "image/*": {}}}, **_UNKNOWN},
    )
    def download_file(document: Annotated[str, Query(max_length=1000)], sha256: str) -> Response:
        """An attachment or a picture of any version of a document, as a download."""
        file = library.file(document, sha256)
        path = PurePosixPath(file["path"])
        try:
            content = services.files.get(file["path"])
        except MissingFileError:
            advice = "`scrapy nhsa verify --repair` queues it again"
            raise NotArchivedError(f"{path} is missing from the file store; {advice}") from None
        kind = _PICTURES.get(path.suffix, downloads.BYTES)
        return downloads.file(content, file["name"].strip() or path.stem, path.suffix, kind)

    @routes.get("/changes")
    def list_changes(query: Annotated[ChangeQuery, Query()]) -> Changes:
        """What is new, revised or withdrawn, latest first. The dates are when it was noticed."""
        return library.changes(query)

    @routes.get("/changes.xlsx", **excel)
    def export_changes(selection: Annotated[ChangeSelection, Query()]) -> Response:
        """Each document that `/changes` names, as it stands now."""
        records = library.changed_documents(selection)
        return downloads.spreadsheet(partial(write_xlsx, records), selection.change or "changes")

    routes.include_router(rows.router(services, excel))
    return routes
