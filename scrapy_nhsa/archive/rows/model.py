"""The results of a row search and of a comparison. `dataclasses.asdict` makes JSON of each."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.rows.headers import Section
from scrapy_nhsa.archive.search import Entry, Validity

Edit = Literal["added", "removed", "changed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Source(Entry):
    """A document that rows come from, or that is compared."""

    version: int
    validity: Validity

    @classmethod
    def of(cls, record: Record, validity: Validity) -> Self:
        return cls.from_record(record, version=record.version, validity=validity)


How = Literal["salt", "form", "other_name", "synonym", "class", "figure", "heading"]


@dataclass(frozen=True, slots=True)
class Near:
    """How a row matches a word that none of its cells holds as typed."""

    word: str
    how: How
    found: str
    """What the table has for it."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table. `header` is as long as `cells`; a column with no heading has ""."""

    id: str
    attachment: str
    """The file that it comes from, such as `附件.zip/目录.xlsx`; empty for the page itself."""
    sheet: str
    """The sheet's name, or the line above the table."""
    header: list[str]
    cells: list[str]
    place: int = 0
    """Its row in the sheet or its page, as `unit` says; 0 if unknown."""
    unit: str = ""
    near: tuple[Near, ...] = ()

    @classmethod
    def of(cls, id: str, attachment: str, section: Section, at: int, *near: Near) -> Self:
        place = section.places[at], section.unit
        return cls(id, attachment, section.sheet, section.header, section.rows[at], *place, near)


@dataclass(frozen=True, slots=True)
class FoundRows:
    """The result of a row search."""

    total: int
    complete: bool
    """If not, the search stopped well past the rows that were asked for, and more may match."""
    rows: list[Row]
    documents: dict[str, Source]
    """The documents of `rows`, by id."""
    elsewhere: int
    """How many other documents hold all the words, but not in one row; 0 unless `complete`."""
    behind: int
    """Records of the archive that are not indexed yet."""

    def page(self, part: slice) -> Self:
        rows = self.rows[part]
        documents = {row.id: self.documents[row.id] for row in rows}
        return replace(self, rows=rows, documents=documents)


@dataclass(frozen=True, slots=True)
class CellChange:
    """A cell whose value differs between two documents."""

    column: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class RowChange:
    """A table row that was added, removed or changed."""

    change: Edit
    name: str
    old: Row | None
    new: Row | None
    cells: list[CellChange]
    """What differs in a `changed` row."""
    moved: bool = False
    """Whether a `changed` row now stands in another sheet."""

    @property
    def row(self) -> Row:
        """The new row, or the old one if it was removed."""
        row = self.new or self.old
        assert row is not None
        return row


@dataclass(frozen=True, slots=True)
class SentenceChange:
    """A sentence that was added, removed or changed."""

    change: Edit
    attachment: str
    """The file of the new sentence, or of a removed one; empty for the page itself."""
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Caveat:
    """A part of a document that could not be compared, or not reliably."""

    id: str
    attachment: str
    reason: str


@dataclass(frozen=True, slots=True)
class Comparison:
    """The differences between two documents."""

    old: Source
    new: Source
    counts: dict[str, dict[str, int]]
    """For `sentences` and for `rows`, how many are added, removed, changed and unchanged."""
    caveats: list[Caveat]
    sentences: list[SentenceChange]
    rows: list[RowChange]
    behind: int
    """Records that are not indexed yet. Only the documents' `validity` depends on them."""

    def page(self, part: slice, change: Edit | None = None) -> Self:
        """Keep a part of each list, of one kind of change or of all. The counts stay whole."""
        return replace(
            self,
            sentences=[each for each in self.sentences if change in (None, each.change)][part],
            rows=[each for each in self.rows if change in (None, each.change)][part],
        )


def count_changes(changes: Iterable[RowChange | SentenceChange], *, of_old: int) -> dict[str, int]:
    """Count the changes by kind. `of_old` is how many rows or sentences the old document has."""
    counted = Counter(each.change for each in changes)
    unchanged = of_old - counted["removed"] - counted["changed"]
    return {**{edit: counted[edit] for edit in get_args(Edit)}, "unchanged": unchanged}
