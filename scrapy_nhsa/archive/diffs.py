"""What differs between two versions of a document, for people to read."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from scrapy_nhsa.archive.model import Document, File, Record
from scrapy_nhsa.archive.revisions import (
    changed_facts,
    file_changes,
    moved_rows,
    same_parser,
    text_changed,
    visible,
)
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.archive.text_store import StoredTexts
from scrapy_nhsa.documents.html.boilerplate import without_closing_line
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import FileStore

MAX_COMPARED = 5_000
"""Sentences between the first difference and the last. Past it, their order is not compared."""

MAX_ROW = 1_000
"""Characters of a table's row that counts as one sentence, so that a note stays with its drug."""

MIN_LIKENESS = 0.6
"""The share of their characters that two forms of one sentence have in common."""

LOOK_AHEAD = 10
"""How many sentences further on the new form of a sentence is looked for."""

_STYLING = re.compile(r"^(?:[0-9A-Za-z]{1,8}\. |[一二三四五六七八九十]+、)|~~")
_SENTENCE = re.compile(r"[^\n。；！？]+[。；！？]*|[。；！？]+")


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
    new = record.document
    lines = _page_lines(old, new)
    with StoredTexts(files) as texts:
        for pair in _replaced(old, new):
            before, after = (_sentences(_text(file, texts)) for file in pair)
            if before and after:  # Against a scan, all of the other would show as changed.
                lines += _sentences_changed(before, after)
    return lines + _file_lines(old, new)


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


def diff(old: Document, new: Document) -> list[str]:
    """Lines that begin with `- ` or `+ `: the facts, then the sentences, then the files."""
    return _page_lines(old, new) + _file_lines(old, new)


def _page_lines(old: Document, new: Document) -> list[str]:
    lines = []
    for name in changed_facts(old, new):
        lines += [f"- {name}: {getattr(old, name)}", f"+ {name}: {getattr(new, name)}"]
    if not same_parser(old, new):
        if text_changed(old, new):
            texts = (_sentences(without_closing_line(each.content)) for each in (old, new))
            lines += _sentences_changed(*texts, key=_unstyled)
    elif visible(old.content) != visible(new.content):
        lines += _sentences_changed(_sentences(old.content), _sentences(new.content))
    else:
        for before, after in moved_rows(old, new):
            lines += ["- " + "\t".join(before), "+ " + "\t".join(after)]
    return lines


def _file_lines(old: Document, new: Document) -> list[str]:
    lines = []
    for sign, files in zip("-+", file_changes(old, new), strict=True):
        for file in files:
            facts = f"{file['size']:,} bytes, {file['sha256'][:12]}" if file["path"] else "missing"
            lines.append(f"{sign} file: {file['name'] or file['url']} ({facts})")
    return lines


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


def _text(file: File, texts: StoredTexts) -> str:
    try:
        return "\n".join(part.text for part in texts.read_exact(file))
    except StorageError:  # The change is told all the same.
        return ""


def _sentences(text: str) -> list[str]:
    def divide(line: str) -> list[str]:
        return [line] if "\t" in line.strip() and len(line) <= MAX_ROW else _SENTENCE.findall(line)

    return [each.strip() for line in text.split("\n") for each in divide(line) if visible(each)]


def _unstyled(sentence: str) -> str:
    """A sentence as release 0.1.0 would have read it: with no list number and nothing raised."""
    plain = unicodedata.normalize("NFKC", _STYLING.sub("", sentence))
    return visible(plain).replace("\N{MINUS SIGN}", "-")


def _sentences_changed(
    old: list[str], new: list[str], *, key: Callable[[str], str] = visible
) -> Iterator[str]:
    a, b = [*map(key, old)], [*map(key, new)]
    start = common_length(a, b)
    tail = common_length(a[start:][::-1], b[start:][::-1])
    old, new, a, b = (each[start : len(each) - tail] for each in (old, new, a, b))
    if max(len(a), len(b)) > MAX_COMPARED:  # Matching takes quadratic time.
        yield from (f"- {sentence}" for sentence in _surplus(old, a, b))
        yield from (f"+ {sentence}" for sentence in _surplus(new, b, a))
        return
    for kind, a_start, a_end, b_start, b_end in SequenceMatcher(None, a, b).get_opcodes():
        if kind != "equal":
            yield from _side_by_side(old[a_start:a_end], new[b_start:b_end])


def _side_by_side(old: list[str], new: list[str]) -> Iterator[str]:
    """The lines of a replaced passage, with each sentence's new form right after its old one."""
    unpaired: list[str] = []
    taken = 0
    for place, sentence in enumerate(old):
        unpaired.append(f"- {sentence}")
        # Look further only if more new sentences are left than old: a list's rows all look alike.
        spare = (len(new) - taken) - (len(old) - place)
        candidates = new[taken : taken + 1 + min(max(spare, 0), LOOK_AHEAD)]
        if candidates and _likeness(sentence, candidates[0]) < MIN_LIKENESS:
            candidates = new[taken : taken + 1 + LOOK_AHEAD]
        scores = [_likeness(sentence, each) for each in candidates]
        if (best := max(scores, default=0)) < MIN_LIKENESS:
            continue
        match = taken + scores.index(best)
        rivals = old[place + 1 : place + 1 + min(max(-spare, 0), LOOK_AHEAD)]
        if any(_likeness(rival, new[match]) > best for rival in rivals):
            continue
        yield from unpaired[:-1]
        yield from (f"+ {each}" for each in new[taken:match])
        yield from (unpaired[-1], f"+ {new[match]}")
        unpaired, taken = [], match + 1
    yield from unpaired
    yield from (f"+ {each}" for each in new[taken:])


def _likeness(one: str, other: str) -> float:
    """The share of their characters that two sentences have in common, in any order."""
    return SequenceMatcher(None, one, other).quick_ratio()


def _surplus(sentences: list[str], keys: list[str], others: list[str]) -> Iterator[str]:
    """The sentences whose keys are not matched, one for one, among the others."""
    unmatched = Counter(others)
    for sentence, key in zip(sentences, keys, strict=True):
        unmatched[key] -= 1
        if unmatched[key] < 0:
            yield sentence


def common_length(a: Sequence[str], b: Sequence[str]) -> int:
    """Of the start that they share."""
    unequal = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(unequal, min(len(a), len(b)))
