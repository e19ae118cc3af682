"""Decides whether a newly fetched document is a revision of its archived copy."""

import hashlib
import re
from dataclasses import replace
from urllib.parse import unquote

from scrapy_nhsa.archive.model import Document, File
from scrapy_nhsa.core.text import ZERO_WIDTH
from scrapy_nhsa.documents.html.boilerplate import without_closing_line

FACTS = ("title", "index", "document_number", "publish_date")
SIGNATURE = ("issuer", "signed_date")
_GAP = rf"[\s{ZERO_WIDTH}]"
_INVISIBLE = re.compile(f"{_GAP}{_GAP}*")
_VISIBLE = re.compile(rf"[^\s{ZERO_WIDTH}]")
_BETWEEN_DIGITS = re.compile(rf"{_GAP}(?<=\d{_GAP}){_GAP}*(?=\d)")  # A gap is quick to find.


def visible(text: str) -> str:
    """The text without its spacing, but for gaps between figures: `1 23` is not `12 3`."""
    return _INVISIBLE.sub("", _BETWEEN_DIGITS.sub("\0", text))


def fingerprint(text: str) -> str:
    """A checksum of a text's wording: its spacing and the site's closing line do not count."""
    return hashlib.sha256(visible(without_closing_line(text)).encode(errors="replace")).hexdigest()


def is_blank(document: Document) -> bool:
    has_substance = _VISIBLE.search(document.content) or document.files or document.is_link
    return not (visible(document.title) and has_substance)


def fill_gaps_from_previous(old: Document, new: Document) -> Document:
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
    return replace(
        mended,
        content=old.content,
        markdown=old.markdown,
        text_source="attachment",
        issuer=new.issuer or old.issuer,
        signed_date=new.signed_date or old.signed_date,
    )


def _text_lost(old: Document, new: Document) -> bool:
    """Whether text that came from files is missing in the new reading, in whole or in part."""
    lost = {file["url"] for file in new.attachments if not file["path"]}
    if not lost or old.text_source != "attachment":
        return False
    sources = {file["url"] for file in old.attachments if file["path"].endswith(".txt")}
    return new.text_source == "none" or bool(lost & sources)


def is_revised(old: Document, new: Document) -> bool:
    """Whether the site changed what a reader sees: the facts, the text or the bytes of a file.

    What differs only because another version of the parser read the page is no change. Nor
    is it one that a page which was only a link can now be read.
    """
    if old.is_link and not new.is_link:
        return False
    if not same_parser(old, new) and old.page and new.page and old.page["path"] == new.page["path"]:
        removed, added = ({file["url"] for file in files} for files in file_changes(old, new))
        return bool(removed & added)  # The page is the very same, so only a file can be another.
    gone, come = file_changes(old, new)
    if new.page and not old.page:
        come = [file for file in come if not _was_overlooked(file, new)]
    return bool(changed_facts(old, new) or gone or come or text_changed(old, new))


def is_same(old: Document, new: Document) -> bool:
    """Whether pages at two addresses are one document, by all that a reader sees."""
    return not (changed_facts(old, new) or is_revised(old, new))


def _was_overlooked(file: File, new: Document) -> bool:
    """Whether release 0.1.0, which saw only pictures and the body's plain links, missed the file.

    A link that is really new brings its label, and so changes the wording. Where a file holds the
    text, the wording cannot tell: there a label of its own does, which a viewer lacks.
    """
    if file in new.images:
        return False
    file_name = unquote(file["url"]).rpartition("/")[2]
    is_labelled = file["url"] in new.markdown and file_name not in unquote(file["name"])
    return not (new.text_source == "attachment" and is_labelled)


def same_parser(old: Document, new: Document) -> bool:
    """Whether one version of the parser made both readings. Release 0.1.0 kept no page."""
    one, other = (x.page and (x.page["parser"], x.page.get("body")) for x in (old, new))
    return one == other


def changed_facts(old: Document, new: Document) -> list[str]:
    """The names of the facts that the site changed. To find or miss a signature is no change."""
    signed = (name for name in SIGNATURE if getattr(old, name) and getattr(new, name))
    names = [*FACTS, *signed] if same_parser(old, new) else FACTS
    return [name for name in names if visible(getattr(old, name)) != visible(getattr(new, name))]


def text_changed(old: Document, new: Document) -> bool:
    """Whether the site changed the wording, or moved a figure within a table."""
    if visible(old.content) == visible(new.content):
        return same_parser(old, new) and bool(moved_rows(old, new))
    if _text_arrived(old, new):
        return False
    if same_parser(old, new):
        return True
    if old.text_source == new.text_source == "attachment":
        return any(file_changes(old, new))
    return _wording(old) != _wording(new)


def _wording(document: Document) -> str:
    return document.page["fingerprint"] if document.page else fingerprint(document.content)


def moved_rows(old: Document, new: Document) -> list[tuple[list[str], list[str]]]:
    """The table rows that differ, before and after, where the tables have kept their size."""
    before, after = ([row for table in each.tables for row in table["rows"]] for each in (old, new))
    if [*map(len, before)] != [*map(len, after)]:
        return []
    pairs = zip(before, after, strict=True)
    return [(one, other) for one, other in pairs if [*map(visible, one)] != [*map(visible, other)]]


def file_changes(old: Document, new: Document) -> tuple[list[File], list[File]]:
    """The files removed, and those added. One that moved, or was missed before, is neither."""

    def absent(files: list[File], others: list[File]) -> list[File]:
        return [file for file in files if not any(_same_file(file, other) for other in others)]

    if new.is_link and not any(file["path"] for file in old.files):
        return [], []  # Format 1 kept a link as an attachment that could not be had.
    gone, come = absent(old.files, new.files), absent(new.files, old.files)
    if new.page and "indirect" in new.page and not same_parser(old, new):
        in_one = {file["url"] for file in old.files} ^ {file["url"] for file in new.files}
        misread = in_one.intersection(new.page["indirect"])
        gone, come = ([x for x in files if x["url"] not in misread] for files in (gone, come))
    return gone, come


def _same_file(one: File, other: File) -> bool:
    if one["path"] and other["path"]:
        return one["sha256"] == other["sha256"]
    is_missing_twice = not (one["path"] or other["path"])  # Its page may have moved meanwhile.
    return one["url"] == other["url"] or (is_missing_twice and one["name"] == other["name"])


def _text_arrived(old: Document, new: Document) -> bool:
    missing = {file["url"] for file in old.attachments if not file["path"]}
    arrived = any(file["path"] and file["url"] in missing for file in new.attachments)
    return arrived and new.text_source == "attachment"
