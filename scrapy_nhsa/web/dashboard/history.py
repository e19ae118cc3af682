"""What the archive knows of a spider's runs, for the Crawl page. It never needs Redis."""

from dataclasses import asdict, replace

from pydantic import BaseModel, Field

from scrapy_nhsa.archive.listings import HeldBack, Listings, confirmation
from scrapy_nhsa.archive.model import Change
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.web.dashboard.library import RUNS, Library
from scrapy_nhsa.web.dashboard.model import ChangeQuery

MAX_NAMED = 500


class PastRun(BaseModel):
    """A run, as the archive has recorded it."""

    id: str
    spider: str
    started_at: str
    ended_at: str
    status: str
    message: str
    counts: dict[Change, int] = Field(description="Its changes, as `/changes` counts them.")
    imported: int = Field(description="What it found of a column's first crawl.")


class Listed(BaseModel):
    """How many of a list's documents are archived."""

    documents: int = Field(description="That the list names, each once, without dead links.")
    archived: int


class RunHistory(BaseModel):
    """A spider's past runs, its lists, and what waits for confirmation."""

    runs: list[PastRun] = Field(description="The latest, and each site's last; newest first.")
    lists: dict[int, Listed] = Field(description="The spider's, by column.")
    held_back: int = Field(description="Withdrawals and dead links that await confirmation.")
    to_confirm: list[HeldBack] = Field(description=f"The first {MAX_NAMED} of those.")
    confirmation: str = Field(description="The `withdraw` that confirms those, and no others.")


def history_of(spider: str, library: Library, store: DocumentStore) -> RunHistory:
    runs = []
    for run in sorted(
        {*store.runs(limit=RUNS), *store.last_runs()}, key=lambda x: x.started_at, reverse=True
    ):
        query = ChangeQuery.model_validate({"run": run.id, "imported": False, "limit": 0})
        found = library.changes(query)
        runs.append(PastRun(**asdict(run), counts=found.counts, imported=found.imported))
    listings = Listings(store, spider)
    inventory, lists = listings.inventory(), {}
    for column, listing in inventory.listings.items():
        keys = listing.listed - (inventory.dead_links - inventory.documents.keys())
        lists[column] = Listed(documents=len(keys), archived=len(keys & inventory.documents.keys()))
    held_back = listings.held_back()
    named = [_with_title(each, store) for each in held_back[:MAX_NAMED]]
    return RunHistory(
        runs=runs,
        lists=lists,
        held_back=len(held_back),
        to_confirm=named,
        confirmation=confirmation(held_back),
    )


def _with_title(held: HeldBack, store: DocumentStore) -> HeldBack:
    record = store.get(held.id) if held.id else None
    return replace(held, title=record.document.title) if record else held
