"""What a fresh reading of a document means for the archived copy."""

import re
from dataclasses import replace

from scrapy_nhsa.archive.model import Document, File

FACTS = ("title", "index", "document_number", "publish_date")
_INVISIBLE = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]+")
_BETWEEN_DIGITS = re.compile(rf"(?<=\d){_INVISIBLE.pattern}(?=\d)")


def visible(text: str) -> str:
    """The text without its spacing, but for gaps between figures: `1 23` is not `12 3`."""
    return _INVISIBLE.sub("", _BETWEEN_DIGITS.sub("\0", text))


def is_blank(document: Document) -> bool:
    return not visible(document.title) or not (visible(document.content) or document.files)


def keep_the_good(old: Document, new: Document) -> Document:
    """The new reading, with what it failed to get taken from the old one."""
    saved = {file["url"]: file for file in old.files if file["path"]}

    def mend(files: list[File]) -> list[File]:
        return [file if file["path"] else saved.get(file["url"], file) for file in files]

    mended = replace(
        new,
        # Some pages do not repeat these; they come from the list, which a reading may lack.
        category=new.category or old.category,
        index=new.index or old.index,
        document_number=new.document_number or old.document_number,
        publish_date=new.publish_date or old.publish_date,
        attachments=mend(new.attachments),
        images=mend(new.images),
    )
    if not _text_lost(old, new):
        return mended
    if any(file_changes(old, mended)):
        return old  # A revision, but one whose text cannot be had yet.
    return replace(mended, content=old.content, markdown=old.markdown, text_source="attachment")


def _text_lost(old: Document, new: Document) -> bool:
    """Whether text that came from files is missing in the new reading, in whole or in part."""
    lost = {file["url"] for file in new.attachments if not file["path"]}
    if not lost or old.text_source != "attachment":
        return False
    sources = {file["url"] for file in old.attachments if file["path"].endswith(".txt")}
    return new.text_source == "none" or bool(lost & sources)


def is_revised(old: Document, new: Document) -> bool:
    """Whether the site changed what a reader sees: the facts, the text or the bytes of a file."""
    return (
        any(visible(getattr(old, name)) != visible(getattr(new, name)) for name in FACTS)
        or any(file_changes(old, new))
        or (visible(old.content) != visible(new.content) and not _text_arrived(old, new))
    )


def file_changes(old: Document, new: Document) -> tuple[list[File], list[File]]:
    """The files removed, and those added. One that moved, or was missing before, is neither."""

    def absent(files: list[File], others: list[File]) -> list[File]:
        return [file for file in files if not any(_same_file(file, other) for other in others)]

    return absent(old.files, new.files), absent(new.files, old.files)


def _same_file(one: File, other: File) -> bool:
    if one["path"] and other["path"]:
        return one["sha256"] == other["sha256"]
    return one["url"] == other["url"]


def _text_arrived(old: Document, new: Document) -> bool:
    missing = {file["url"] for file in old.attachments if not file["path"]}
    arrived = any(file["path"] and file["url"] in missing for file in new.attachments)
    return arrived and new.text_source == "attachment"
