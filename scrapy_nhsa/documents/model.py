"""The results of reading a file, and the limits on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, TypedDict

MIB = 1024 * 1024

Status = Literal[
    "ok",
    "partial",
    "no_text",
    "unsupported",
    "encrypted",
    "damaged",
    "too_large",
    "missing",
    "interrupted",
]
"""`interrupted` says nothing of the file: its reader ran out of time or memory, or was killed."""


@dataclass(frozen=True, slots=True)
class Table:
    """A sheet or a table, as rows of cells from top to bottom, its title and header included.

    A merged cell's text stands in every place that it covers, so each row is whole. Rows are
    equally long, and none is empty. `name` is the sheet's name, or the line above the table.
    """

    name: str
    rows: list[list[str]]
    places: list[int] = field(default_factory=list, compare=False)
    """Where each row begins, counted from 1 in `unit`. Empty for a table in Word or HTML."""
    unit: Literal["row", "page", ""] = field(default="", compare=False)
    """`row` for the row numbers of a sheet or a CSV file, `page` for the pages of a PDF or OFD."""


class Place(NamedTuple):
    """From this `line` of a text on, its lines are on a page, or are the rows from `number` on."""

    line: int
    unit: Literal["row", "page", ""]
    number: int
    sheet: str = ""


@dataclass(frozen=True, slots=True)
class FileText:
    """The text of a file, or of one file inside an archive. Unless it is `ok`, `reason` says why.

    `tables` repeats the tables of `text` as rows and cells.
    """

    name: str
    status: Status
    text: str = ""
    reason: str = ""
    tables: tuple[Table, ...] = field(default=(), compare=False, repr=False)
    ocr: bool = False
    """Whether OCR read some or all of it, so that its words and figures may be wrong."""
    pictures: int = field(default=0, compare=False)
    """How many pictures and pages of it wait for OCR."""
    retry: bool = field(default=False, compare=False)
    """Whether the machine may be to blame, as for a time-out, so that another try may read it."""
    places: Sequence[Place] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_fields(cls, fields: Sequence[Any]) -> Self:
        """Rebuild a reading from `dataclasses.astuple` of it, after a trip through JSON."""
        name, status, text, reason, tables, *rest = fields
        tables = tuple(Table(*table) for table in tables)
        file = cls(name, status, text, reason, tables, *rest)
        return replace(file, places=[Place(*place) for place in file.places])


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits on reading one attachment, with all that is packed inside it."""

    seconds: int = 60
    memory_bytes: int = 1536 * MIB
    file_bytes: int = 200 * MIB
    unpacked_bytes: int = 500 * MIB
    members: int = 2_000
    depth: int = 3
    characters: int = 10_000_000


class UnreadableError(Exception):
    """Some or all of a file cannot be read. With `retry`, another try may succeed."""

    def __init__(self, status: Status, reason: str, *, retry: bool = False) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.retry = retry or status == "interrupted"


Recognize = Callable[[bytes], str]
"""OCR: gives the text of an image file, or raises UnreadableError. Lines with tabs are tables."""
GUESSED_ROWS = "\x1a"
"""In the text that OCR gives, this ends a table whose rows or cells may be divided wrongly."""


class BodyTable(TypedDict):
    """A table in a document's body. A merged cell's text stands in every place that it covers."""

    name: str
    """The line above the table."""
    rows: list[list[str]]
