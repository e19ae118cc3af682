"""What a format's reader yields, and how that is gathered into one file's text and tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from itertools import accumulate, groupby
from typing import Literal

from scrapy_nhsa.documents.garble import UNKNOWN
from scrapy_nhsa.documents.lookalikes import without_lookalikes
from scrapy_nhsa.documents.model import GUESSED_ROWS, Place, Table, UnreadableError
from scrapy_nhsa.documents.pictures import Picture
from scrapy_nhsa.documents.tables import Cell, read_grid


class Flaw(Enum):
    """Something that is not read, or not reliably. Its value follows a count, as the reason."""

    EMBEDDED = "embedded object(s), such as charts, files or EMF pictures, are not read"
    PICTURED = "picture(s) of a character's size are not read"
    SLICED = "picture(s) are cut in thin strips, and are not read"
    LINKED = "linked picture(s) or frame(s) are not in the file"
    UNCALCULATED = "formula(s) have no saved result, and read as empty cells"
    UNFORMATTED = "sheet(s) have damaged formats, so that 10% may read as 0.1"
    UNNAMED = "character(s) are not named by their font or field, and read as \ufffd"
    JUMBLED = "page(s) have text printed over other text, which may read out of order"
    OBSCURED = "page(s) have text that may be covered or cut off, and is read all the same"
    UNALIGNED = "table(s) lack rules, and their rows or cells may be divided wrongly"


class Recognized:
    """A mark that some of the file's text comes from another program's OCR."""


@dataclass(frozen=True)
class PageStart:
    """A mark that the following pieces are on the page `number`; 0 stands for no page."""

    number: int


Piece = str | Table | Picture | Flaw | Recognized | PageStart
"""Readers yield these in reading order. A table comes straight after the lines of its text."""

MAX_NAME_CHARACTERS = 50
MIN_STRIPS = 3
"""So many different thin pictures with no text between them are no rules, but strips of one."""
TABLE_ROOM = 4
"""Tables repeat their merged cells, so they may hold this many times the limit of characters."""


class TextBuilder:
    """Builds a file's text and tables from its pieces. What came before an error is kept."""

    def __init__(self, read_picture: Callable[[Picture], str]) -> None:
        self.tables: list[Table] = []
        self.characters = 0
        self.is_recognized = False
        self._read_picture = read_picture
        self._texts: list[str] = []
        self._after_table = 0
        self._places: dict[int, tuple[Literal["row", "page", ""], int, str]] = {}
        """By the position in `_texts` at which each begins."""
        self._is_scanned_table = False

    @property
    def text(self) -> str:
        # A tab at the start keeps the first row's cells in their columns.
        text = "".join(self._texts).rstrip()
        first = len(text) - len(text.lstrip())
        return text[len(text[:first].rstrip("\t")) :]

    @property
    def places(self) -> list[Place]:
        whole = "".join(self._texts) if self._places else ""
        blank = whole.count("\n", 0, len(whole) - len(whole.lstrip()))  # `text` lacks these.
        lines = [*accumulate((text.count("\n") for text in self._texts), initial=1 - blank)]
        return [Place(lines[at], *place) for at, place in sorted(self._places.items())]

    def collect(self, pieces: Iterable[Piece], *, limit: int, used: int) -> None:
        """Raises UnreadableError if something is left out.

        `limit` is the most characters, of which the attachment's other files have `used` some.
        """
        unread: Counter[str] = Counter()
        table_room = TABLE_ROOM * (limit - used)
        for piece in self._with_pictures_read(pieces):
            if isinstance(piece, Flaw):
                unread[piece.value] += 1
            elif isinstance(piece, Recognized):
                self.is_recognized = True
            elif isinstance(piece, PageStart):
                self._places[len(self._texts)] = "page" if piece.number else "", piece.number, ""
            elif isinstance(piece, Table):
                self._place_rows(piece)
                table_room -= sum(len(row) + sum(map(len, row)) for row in piece.rows)
                if table_room >= 0:
                    self._add_table(piece)
            elif isinstance(piece, str):
                text = without_lookalikes(piece)
                unread[Flaw.UNNAMED.value] += text.count(UNKNOWN)
                room = limit - used - self.characters
                self._texts.append(text[:room])
                self.characters += len(self._texts[-1])
                if len(text) > room:
                    reason = f"only the first {limit:,} characters are read"
                    raise UnreadableError("too_large", reason)
        if table_room < 0:
            raise UnreadableError("too_large", "its tables are too large to keep as rows")
        if unread := +unread:
            reason = "; ".join(f"{count} {what}" for what, count in unread.items())
            raise UnreadableError("unsupported", reason)

    def _with_pictures_read(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        strips: set[bytes] = set()
        for piece in pieces:
            if not isinstance(piece, Picture):
                if strips and isinstance(piece, str) and piece.strip():
                    strips.clear()
                yield piece
                continue
            if piece.kind == "line":
                if len(strips) < MIN_STRIPS:
                    strips.add(piece.load())
                    yield from [Flaw.SLICED] * (len(strips) == MIN_STRIPS)
                continue
            if piece.kind == "character":
                yield Flaw.PICTURED
                continue
            text = self._read_picture(piece)
            yield from [Flaw.UNALIGNED] * text.count(GUESSED_ROWS)
            lines = text.replace(GUESSED_ROWS, "").splitlines(keepends=True)
            for is_table, group in groupby(lines, lambda line: "\t" in line):
                if is_table:
                    self._is_scanned_table = True
                    pages = [piece.page] * len(lines) if piece.page else []
                    yield from read_grid([*map(_scanned_row, group)], pages=pages)
                    self._is_scanned_table = False
                else:
                    yield from group

    def _place_rows(self, table: Table) -> None:
        first, sheet = len(self._texts) - len(table.rows), table.name * (table.unit == "row")
        if table.unit == "row" and len(self._texts) == 1:  # A CSV file's text comes whole.
            if self._texts[0].rstrip().count("\n") < table.places[-1]:  # No cell has two lines.
                self._places[0] = "row", 1, ""
        elif table.unit and first >= 0:
            step = table.unit == "row"
            for at, number in enumerate(table.places):
                if not at or number != table.places[at - 1] + step:
                    self._places[first + at] = table.unit, number, sheet
            if step:
                self._places[len(self._texts)] = "", 0, ""

    def _add_table(self, table: Table) -> None:
        above = self._texts[self._after_table : len(self._texts) - len(table.rows)]
        line = next(filter(None, map(str.strip, reversed(above))), "")
        caption = line if len(line) <= MAX_NAME_CHARACTERS else ""
        rows = [
            row
            if without_lookalikes(text := "".join(row)) == text
            else [*map(without_lookalikes, row)]
            for row in table.rows
        ]
        table = replace(table, name=table.name or caption, rows=rows)
        if self._is_scanned_table and self.tables and _goes_on(self.tables[-1], above, table):
            self.tables[-1].rows.extend(table.rows)
            self.tables[-1].places.extend(table.places)
        else:
            self.tables.append(table)
        self._after_table = len(self._texts)


def _scanned_row(line: str) -> list[Cell]:
    """OCR repeats a merged cell in every place. A heading across the whole table is one cell."""
    texts = line.rstrip("\n").split("\t")
    is_heading = len(texts) > 2 and len(set(texts)) == 1
    return [Cell(texts[0])] * len(texts) if is_heading else [*map(Cell, texts)]


def _goes_on(table: Table, between: list[str], more: Table) -> bool:
    """Whether a scanned page opens with the rest of the last page's table, under no header."""
    is_next = table.unit == more.unit == "page" and table.places[-1] + 1 == more.places[0]
    is_close = len("".join(between).split()) <= 6 and len("".join(between)) <= MAX_NAME_CHARACTERS
    is_data = any(map(str.isdigit, "".join(more.rows[0]))) or not more.rows[0][0]
    is_alike = len(more.rows[0]) == len(table.rows[0]) and more.rows[0] != table.rows[0]
    return is_next and is_close and is_data and is_alike
