"""An entry of `links_queue`: a document that waits to be crawled."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.documents.html.text import clean_field, find_date
from scrapy_nhsa.sites.urls import Site


@dataclass(frozen=True, slots=True)
class Link:
    """A document's address, with the facts that its list gave."""

    url: str
    column_id: int
    category: str
    title: str
    index: str
    document_number: str
    publish_date: str
    collected_at: str
    """When a list gave it, in Beijing time; empty for an entry that was typed by hand."""

    @classmethod
    def read(cls, entry: Mapping[str, Any], site: Site, categories: Mapping[int, str]) -> Self:
        """The entry may have been typed by hand. One that names no document is a ValueError."""

        def text(name: str) -> str:
            value = entry.get(name)
            return clean_field(value) if isinstance(value, str) else ""

        written = text("url")
        url = site.resolve(written) if written.startswith(("/", "http://", "https://")) else None
        if not url:
            raise ValueError(f"a link needs the `url` of a web page, not {entry.get('url')!r}")
        in_url = site.article_column(url)
        listed_in = next((n for n, name in categories.items() if name == text("category")), None)
        if not site.owns(url) and (listed_in is None or in_url == listed_in):
            raise ValueError(f"{url} is not on {site.base} (NHSA_BASE_URL)")
        # A page may be listed in several columns. It belongs to the one that its URL names.
        column = (in_url if site.owns(url) else None) or listed_in or 0
        return cls(
            url=url,
            column_id=column,
            category=categories.get(column, "" if listed_in else text("category")),
            title=text("title"),
            index=text("index"),
            document_number=text("document_number"),
            publish_date=find_date(text("publish_date")),
            collected_at=text("collected_at"),
        )

    @classmethod
    def of(cls, document: Document) -> Self:
        """The link that leads to an archived document, with the facts that the archive has."""
        names = (each.name for each in fields(cls) if each.name != "collected_at")
        return cls(**{name: getattr(document, name) for name in names}, collected_at="")
