"""What differs between two versions of a document, for people to read."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from scrapy_nhsa.archive.model import Document, Record
from scrapy_nhsa.archive.revisions import FACTS, file_changes, visible
from scrapy_nhsa.archive.store import DocumentStore

MAX_COMPARED = 5_000
"""Sentences between the first difference and the last. Past it they show as replaced wholesale."""

_SENTENCE = re.compile(r"[^\n。；！？]+[。；！？]*|[。；！？]+")


def diff_of(store: DocumentStore, record: Record) -> list[str]:
    """What a record changed in the text before it. Empty for a first version or a withdrawal."""
    if record.version == 1 or record.withdrawn:
        return []
    earlier = [each for each in store.history(record.id) if each.seq < record.seq]
    return diff(earlier[-1].document, record.document)


def diff(old: Document, new: Document) -> list[str]:
    """Lines that begin with `- ` or `+ `: the facts, then the sentences, then the files."""
    lines = []
    for name in FACTS:
        before, after = getattr(old, name), getattr(new, name)
        if visible(before) != visible(after):
            lines += [f"- {name}: {before}", f"+ {name}: {after}"]
    if visible(old.content) != visible(new.content):
        lines += _sentences_changed(_sentences(old.content), _sentences(new.content))
    for sign, files in zip("-+", file_changes(old, new), strict=True):
        for file in files:
            facts = f"{file['size']:,} bytes, {file['sha256'][:12]}" if file["path"] else "missing"
            lines.append(f"{sign} file: {file['name'] or file['url']} ({facts})")
    return lines


def _sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(text) if visible(sentence)]


def _sentences_changed(old: list[str], new: list[str]) -> Iterator[str]:
    a, b = [*map(visible, old)], [*map(visible, new)]
    start = _common_length(a, b)
    tail = _common_length(a[start:][::-1], b[start:][::-1])
    old, new, a, b = (each[start : len(each) - tail] for each in (old, new, a, b))
    if max(len(a), len(b)) > MAX_COMPARED:  # Matching takes quadratic time.
        blocks = [(0, len(a), 0, len(b))]
    else:
        blocks = [
            code[1:] for code in SequenceMatcher(None, a, b).get_opcodes() if code[0] != "equal"
        ]
    for a_start, a_end, b_start, b_end in blocks:
        yield from (f"- {sentence}" for sentence in old[a_start:a_end])
        yield from (f"+ {sentence}" for sentence in new[b_start:b_end])


def _common_length(a: list[str], b: list[str]) -> int:
    unequal = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(unequal, min(len(a), len(b)))
