"""What differs between two versions of a document, for people to read.

Sentences and rows are compared as `rows.compare` does it, so a renumbered list is no change.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.model import Document, File, Record
from scrapy_nhsa.archive.revisions import (
    changed_facts,
    file_changes,
    moved_rows,
    same_parser,
    text_changed,
    visible,
)
from scrapy_nhsa.archive.rows.contents import Contents
from scrapy_nhsa.archive.rows.row_changes import compare_rows
from scrapy_nhsa.archive.rows.sentence_changes import SENTENCE, Sentence, compare_sentences
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.archive.text_store import StoredTexts
from scrapy_nhsa.documents.html.boilerplate import without_closing_line
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import FileStore

_STYLING = re.compile(r"^(?:[0-9A-Za-z]{1,8}\. |[一二三四五六七八九十]+、)|~~")


class FileChange(NamedTuple):
    """An attachment or a picture that a revision added, removed or replaced."""

    change: Literal["added", "removed", "replaced"]
    name: str
    picture: bool


def diff_of(store: DocumentStore, files: FileStore, record: Record) -> list[str]:
    """What a record changed: on the page, inside each replaced attachment, and then the files.

    Empty for a first version, a withdrawal, or where either version is damaged.
    """
    if not (old := _version_before(store, record)):
        return []
    within_files = []
    with StoredTexts(files) as texts:
        for before, after in _replaced(old, record.document):
            with suppress(StorageError):  # The change is told all the same.
                within_files += _annex_lines(texts.read_exact(before), texts.read_exact(after))
    return diff(old, record.document, within_files)


def files_changed(store: DocumentStore, record: Record) -> list[FileChange]:
    """The files that the last lines of `diff_of` name. A replaced one has two lines there."""
    if not (old := _version_before(store, record)):
        return []
    new = record.document

    def labels(document: Document, files: list[File]) -> Counter[tuple[str, bool]]:
        # Pictures are told apart by number alone: the site names each upload at random.
        return Counter(
            ("", True) if file in document.images else (file["name"] or file["url"], False)
            for file in files
        )

    removed, added = map(labels, (old, new), file_changes(old, new))
    return [
        *(FileChange("replaced", *label) for label in (removed & added).elements()),
        *(FileChange("added", *label) for label in (added - removed).elements()),
        *(FileChange("removed", *label) for label in (removed - added).elements()),
    ]


def _version_before(store: DocumentStore, record: Record) -> Document | None:
    if record.version == 1 or record.withdrawn or record.damaged:
        return None
    earlier = store.as_of(record.id, record.seq - 1)
    return None if earlier.damaged else earlier.document


def diff(old: Document, new: Document, within_files: Iterable[str] = ()) -> list[str]:
    """Lines that begin with `- ` or `+ `: the page's, those `within_files`, and then the files."""
    lines = [*_page_lines(old, new), *within_files]
    for sign, files in zip("-+", file_changes(old, new), strict=True):
        for file in files:
            facts = f"{file['size']:,} bytes, {file['sha256'][:12]}" if file["path"] else "missing"
            lines.append(f"{sign} file: {file['name'] or file['url']} ({facts})")
    return lines


def _page_lines(old: Document, new: Document) -> list[str]:
    lines = []
    for name in changed_facts(old, new):
        lines += [f"- {name}: {getattr(old, name)}", f"+ {name}: {getattr(new, name)}"]
    if not same_parser(old, new):
        a, b = (without_closing_line(each.content).split("\n") for each in (old, new))
        return lines + (_as_worded(a, b, _unstyled) if text_changed(old, new) else [])
    if visible(old.content) == visible(new.content):
        moved = moved_rows(old, new)
        return lines + [line for rows in moved for line in _pair(*map("\t".join, rows))]
    before, after = Contents(old.id), Contents(new.id)
    for contents, document in ((before, old), (after, new)):
        contents.add("", document.content, tables_of(document))
    # If the site changed only a number or a full stop of the prose, then that is the news.
    a, b = ([line for line in each.content.split("\n") if "\t" not in line] for each in (old, new))
    return lines + (_changed(before, after) or _as_worded(a, b, visible))


def _annex_lines(old: list[FileText], new: list[FileText]) -> list[str]:
    """Against a scan, or a file whose reading was cut short, all of the other would be changed."""
    unread = {
        each.name.partition("/")[2]
        for each in old + new
        if not each.text or each.status == "interrupted"
    }
    if "" in unread:
        return []
    sides = Contents(""), Contents("")
    for contents, files in zip(sides, (old, new), strict=True):
        for file in files:
            if file.name.partition("/")[2] not in unread:
                contents.add_file(file)
    return _changed(*sides)


def _changed(old: Contents, new: Contents) -> list[str]:
    sentences = compare_sentences(old.sentences(new), new.sentences(old))
    lines = [line for each in sentences for line in _pair(each.old, each.new)]
    for change in compare_rows(old.parts, new.parts, every_column=True)[0]:
        rows = (
            "\t".join([row.sheet] * change.moved + row.cells).strip() if row else ""
            for row in (change.old, change.new)
        )
        lines += _pair(*rows)
    return lines


def _as_worded(old: Iterable[str], new: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Compare two texts by a `key` of each sentence, with no regard to tables or numbering."""

    def sentences(lines: Iterable[str]) -> list[list[Sentence]]:
        texts = (text.strip() for line in lines for text in SENTENCE.findall(line))
        return [[Sentence("", text, key(text)) for text in texts if visible(text)]]

    changes = compare_sentences(sentences(old), sentences(new))
    return [line for each in changes for line in _pair(each.old, each.new)]


def _pair(old: str, new: str) -> Iterator[str]:
    return (f"{sign} {text}" for sign, text in (("-", old), ("+", new)) if text)


def _replaced(old: Document, new: Document) -> list[tuple[File, File]]:
    """Attachments with their successors: those of the same label, or the only ones that differ."""

    def annexes(document: Document, changed: list[File]) -> list[File]:
        in_content = ".txt" if document.text_source == "attachment" else ()
        saved = (file for file in changed if file["path"] and file in document.attachments)
        return [file for file in saved if not file["path"].endswith(in_content)]

    removed, added = map(annexes, (old, new), file_changes(old, new))
    if len(removed) == len(added) == 1:
        return [(removed[0], added[0])]
    return [
        pair
        for name in dict.fromkeys(file["name"] for file in removed)
        for pair in zip(
            *([file for file in side if file["name"] == name] for side in (removed, added)),
            strict=False,
        )
    ]


def _unstyled(sentence: str) -> str:
    """A sentence as release 0.1.0 would have read it: with no list number and nothing raised."""
    plain = unicodedata.normalize("NFKC", _STYLING.sub("", sentence))
    return visible(plain).replace("\N{MINUS SIGN}", "-")
