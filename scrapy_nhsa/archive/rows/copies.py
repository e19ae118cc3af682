"""Counts once what a document has twice, as when it attaches one annex as PDF and as Excel."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from pathlib import PurePosixPath

from scrapy_nhsa.archive.rows.contents import Contents, is_printed
from scrapy_nhsa.archive.rows.model import Caveat
from scrapy_nhsa.archive.rows.row_matching import keyed_rows, match
from scrapy_nhsa.archive.rows.values import wording
from scrapy_nhsa.documents.model import FileText

LEAST_SHARED, LEAST_SHARED_BY_NAMESAKES = 0.9, 0.5
"""The share of one file that must stand in another, for it to be a copy."""

_LABELS = re.compile(r"(?:pdf|ofd|excel|word|wps|可编辑|电子|盖章|扫描)(?:版本?|格式)?|[^\w/]|_")
_ANNEX_NUMBER = re.compile(r"(?<![^/])附件\d*(?=[^\d/])")


def contents_of(id: str, files: list[FileText]) -> tuple[Contents, list[Caveat]]:
    """The contents of a document's page and files. Of two copies, the better read one counts."""
    readings = [_Reading(id, file) for file in files]
    copies = _copies(readings)
    caveats = [caveat for better, copy in copies for caveat in copy.leave_out(better.contents)]
    whole = Contents(id)
    for each in readings:
        whole.prose += each.contents.prose
        whole.parts += each.contents.parts
        for words, title in each.contents.titles.items():
            whole.titles.setdefault(words, title)
    return whole, caveats


def copies_among(files: list[FileText]) -> list[tuple[str, str]]:
    """The names of each two files that are copies of one another, the better read one first."""
    readings = [_Reading("", file) for file in files] if files[1:] else []
    return [(better.file.name, copy.file.name) for better, copy in _copies(readings)]


def _copies(readings: list["_Reading"]) -> list[tuple["_Reading", "_Reading"]]:
    best_first = sorted(readings, key=lambda each: (each.is_doubtful, is_printed(each.file)))
    return [(a, b) for a, b in combinations(best_first, 2) if a.is_copy_of(b)]


class _Reading:
    """The contents of one file, or of the page."""

    def __init__(self, id: str, file: FileText) -> None:
        self.file, self.contents = file, Contents(id)
        self.contents.add_file(file)
        self.is_doubtful = file.ocr or file.status != "ok"
        self.format = PurePosixPath(file.name).suffix.lower()
        name = _LABELS.sub("", wording(file.name).removesuffix(self.format))
        self.name = re.sub("/+", "/", "/" + _ANNEX_NUMBER.sub("", name))
        self.row_count = sum(len(part.section.rows) for part in self.contents.parts)

    @cached_property
    def rows(self) -> Counter[Hashable]:
        return Counter(row.content for row in keyed_rows(self.contents.parts, [])[0])

    @cached_property
    def sentences(self) -> Counter[Hashable]:
        """With the tables' titles, but not the sheets' names, which are not printed."""
        sheets = {table.name for table in self.file.tables if table.unit == "row"}
        prose = (each.wording for each in self.contents.prose[0] if each.text not in sheets)
        return Counter({*prose, *self.contents.titles})

    def is_copy_of(self, other: "_Reading") -> bool:
        """Whether most of either stands in the other.

        Two annexes may have the same rows, so under other names their titles must agree too.
        """
        are_namesakes = self.name.endswith(other.name) or other.name.endswith(self.name)
        if self.format == other.format:
            return are_namesakes and self.file.text == other.file.text
        small, large = sorted((self, other), key=lambda each: each.size)
        sentences = (small.sentences & large.sentences).total()
        if not (are_namesakes or sentences >= LEAST_SHARED * len(small.sentences)):
            return False
        rows = (small.rows & large.rows).total() if small.row_count else 0
        if are_namesakes:
            return rows + sentences >= LEAST_SHARED_BY_NAMESAKES * small.size
        return rows >= LEAST_SHARED * small.row_count

    @property
    def size(self) -> int:
        return self.row_count + len(self.sentences)

    def leave_out(self, better: Contents) -> Iterator[Caveat]:
        """Keep only the sentences and rows that the better copy lacks. Name rows that differ."""
        own, known = self.contents, {each.wording for each in better.prose[0]}
        own.prose = [[each for each in own.prose[0] if each.wording not in known]]
        if not (better.parts and own.parts):
            return
        repeats = match(*keyed_rows(better.parts, own.parts))
        gone = {(id(row.part), row.at) for row in repeats}
        parts, own.parts = own.parts, []
        for part in parts:
            section = part.section
            if kept := [at for at in range(len(section.rows)) if (id(part), at) not in gone]:
                rows, places = (
                    [section.rows[at] for at in kept],
                    [section.places[at] for at in kept],
                )
                own.parts.append(part._replace(section=replace(section, rows=rows, places=places)))
        if unlike := [theirs for ours, theirs in repeats.items() if ours.content != theirs.content]:
            name, source = unlike[0].cells[unlike[0].name_at], unlike[0].part.attachment
            reason = f"{len(unlike)} row(s), such as {name}, differ from those of"
            reason += f" {source or 'the page'}, which are compared instead"
            yield Caveat(own.id, self.file.name, reason)
