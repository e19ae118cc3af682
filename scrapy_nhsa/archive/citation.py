"""A document's citation, in the order that GB/T 7714 gives for an online source."""

from scrapy_nhsa.archive.model import Document


def cite(document: Document, place: str = "", attachment: str = "") -> str:
    """`Issuer. Title: number, place[EB/OL]. (published)[read]. address`, or the parts it has."""
    name = ": ".join(filter(None, [document.title, document.document_number]))
    name = ", ".join(filter(None, [name, f"{attachment} {place}".strip()]))
    published, read = document.publish_date or document.signed_date, document.crawled_at[:10]
    dates = f"({published})" * bool(published) + f"[{read}]" * bool(read)
    parts = [document.issuer, f"{name}[EB/OL]", dates, document.url]
    return " ".join(". ".join(filter(None, parts)).split())
