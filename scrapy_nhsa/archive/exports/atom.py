"""An Atom feed (RFC 4287)."""

import uuid
from collections.abc import Iterable
from typing import BinaryIO
from xml.etree.ElementTree import Element, SubElement, tostring

from scrapy_nhsa.archive.exports.findings import Exported
from scrapy_nhsa.archive.exports.values import day_of, is_web_address, printable
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.core.clock import now

VALIDITY = "urn:scrapy-nhsa:validity"
SITE = "urn:scrapy-nhsa:site"
HEAD = """<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom" xml:lang="zh-CN">
<id>{id}</id>
<title>政策文件存档</title>
<updated>{updated}</updated>
<author><name>scrapy-nhsa</name></author>
"""


def write_atom(records: Iterable[Record], stream: BinaryIO, feed: str = "feed") -> None:
    """Write the feed. Its id comes from `feed`, a name that no other feed may share."""
    stream.write(HEAD.format(id=_urn(feed), updated=now().isoformat(timespec="seconds")).encode())
    for record in records:
        stream.write(f"{printable(tostring(_entry(record), encoding='unicode'))}\n".encode())
    stream.write(b"</feed>\n")


def _urn(name: str) -> str:
    """The same in every export, so that a reader shows a revision as an update."""
    return uuid.uuid5(uuid.NAMESPACE_URL, f"scrapy-nhsa:{name}").urn


def _entry(record: Record) -> Element:
    document, entry = record.document, Element("entry")
    SubElement(entry, "id").text = _urn(f"{record.spider}/{record.id}")
    SubElement(entry, "title").text = "【已撤回】" * record.withdrawn + document.title
    SubElement(entry, "updated").text = record.at.isoformat(timespec="seconds")
    if day := day_of(document.publish_date):
        SubElement(entry, "published").text = f"{day}T00:00:00+08:00"
    if document.issuer:
        SubElement(SubElement(entry, "author"), "name").text = document.issuer
    if is_web_address(document.url):
        SubElement(entry, "link", href=document.url)
    for file in document.attachments:
        if is_web_address(file["url"]):
            SubElement(entry, "link", rel="enclosure", href=file["url"], title=file["name"])
    SubElement(entry, "category", term=str(document.column_id), label=document.category)
    if (known := Exported.of(record)).validity:
        status = known.validity.status
        SubElement(entry, "category", scheme=VALIDITY, term=status, label=known.label)
    SubElement(entry, "category", scheme=SITE, term=record.site)
    if summary := " ".join(filter(None, [document.document_number, known.notice])):
        SubElement(entry, "summary").text = summary
    SubElement(entry, "content", type="text").text = document.content
    return entry
