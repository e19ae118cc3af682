"""What differs between two versions of a document, for people to read.

Sentences and rows are compared as `rows.compare` does it, so a renumbered list is no change.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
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
from scrapy_nhsa.archive.rows.copies import copies_among
from scrapy_nhsa.archive.rows.row_changes import compare_rows
from scrapy_nhsa.archive.rows.sentence_changes import SENTENCE, Sentence, compare_sentences
from scrapy_nhsa.archive.rows.values import value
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


class _Edit(NamedTuple):
    """A sentence or a row, as it was and as it is. `file` has it now, or else had it."""

    file: str
    old: str
    new: str

    @property
    def meaning(self) -> Hashable:
        """What is the same in any file format."""
        sides = (self.old, self.new)
        return tuple(tuple(sorted(filter(None, map(value, x.split("\t"))))) for x in sides)


def diff_of(store: DocumentStore, files: FileStore, record: Record) -> list[str]:
    """What a record changed: on the page, inside each replaced attachment, and then the files.

    Empty for a first version, a withdrawal, or where either version is damaged.
    """
    if not (old := _version_before(store, record)):
        return []
    edits, readings = [], []
    with StoredTexts(files) as texts:
        for before, after in _replaced(old, record.document):
            with suppress(StorageError):  # The change is told all the same.
                a, b = texts.read_exact(before), texts.read_exact(after)
                edits += _annex_edits(a, b)
                readings += a + b
    return diff(old, record.document, _lines(_told_once(edits, readings)))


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
    return lines + (_lines(_changed(before, after)) or _as_worded(a, b, visible))


def _annex_edits(old: list[FileText], new: list[FileText]) -> list[_Edit]:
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


def _told_once(edits: list[_Edit], readings: list[FileText]) -> Iterator[_Edit]:
    """Of an annex in two formats, the worse read copy gives only the edits that the other lacks."""
    by_file: dict[str, list[_Edit]] = {}
    for edit in edits:
        by_file.setdefault(edit.file, []).append(edit)
    told = {name: Counter[Hashable]() for name in by_file}
    latest = {file.name: file for file in readings if file.name in by_file}
    for better, copy in copies_among([*latest.values()]):
        told[copy] |= Counter(edit.meaning for edit in by_file[better])
    for edit in edits:
        if (repeats := told[edit.file]) and repeats[edit.meaning]:
            repeats[edit.meaning] -= 1
        else:
            yield edit


def _changed(old: Contents, new: Contents) -> list[_Edit]:
    sentences = compare_sentences(old.sentences(new), new.sentences(old))
    edits = [_Edit(each.attachment, each.old, each.new) for each in sentences]
    for change in compare_rows(old.parts, new.parts, every_column=True)[0]:
        rows = (
            "\t".join([row.sheet] * change.moved + row.cells).strip() if row else ""
            for row in (change.old, change.new)
        )
        edits.append(_Edit(change.row.attachment, *rows))
    return edits


def _lines(edits: Iterable[_Edit]) -> list[str]:
    return [line for edit in edits for line in _pair(edit.old, edit.new)]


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
