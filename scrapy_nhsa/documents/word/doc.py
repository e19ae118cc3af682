"""Reads DOC and WPS files, which share the format of Word 97, with tracked changes accepted."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count, groupby, pairwise
from struct import unpack_from

from olefile import OleFileIO

from scrapy_nhsa.documents.numbering import Numbering, note_label
from scrapy_nhsa.documents.page_numbers import without_page_number
from scrapy_nhsa.documents.pieces import Flaw, Piece
from scrapy_nhsa.documents.superscripts import Baseline, join_struck, lowered, raised, struck
from scrapy_nhsa.documents.symbols import in_font, inserted
from scrapy_nhsa.documents.tables import Cell, Grid, as_text, positions, read_grid
from scrapy_nhsa.documents.word.doc_file import DocFile, Properties, Sprm, number
from scrapy_nhsa.documents.word.doc_pictures import floating_pictures, inline_picture
from scrapy_nhsa.documents.word.fields import PAGE_FIELD, drawn_by_field

MAX_TABLE_DEPTH = 20

_BODY, _FOOTNOTES, _HEADERS, _ENDNOTES, _TEXT_BOXES, _HEADER_BOXES = 0, 1, 2, 5, 6, 7
_PICTURE, _NOTE, _CELL_END = "\x01", "\x02", "\x07"
_FIELD_START, _FIELD_RESULT, _FIELD_END = "\x13", "\x14", "\x15"
_TOKEN = re.compile("[\r\x07\x0c\x01\x02\x13-\x15]|[^\r\x07\x0c\x01\x02\x13-\x15]+")
_CONTROLS = dict.fromkeys(range(32), "") | {0x09: " ", 0x0B: "\n", 0x0E: "\n", 0x1E: "-"}
_SCRIPTS = {1: raised, 2: lowered}
_STRIKES = (Sprm.STRUCK, Sprm.STRUCK_TWICE)
_AS_STYLE = 0x80
_SAME_EDGE = 30  # In twentieths of a point.


@dataclass(slots=True)
class _Paragraph:
    text: str = ""
    pictures: list[Piece] = field(default_factory=list)
    has_page_number: bool = False
    properties: Properties = field(default_factory=dict)
    end: str = ""
    baseline: Baseline = field(default_factory=Baseline)

    @property
    def depth(self) -> int:
        """How many tables it stands in."""
        depth = number(self.properties, Sprm.TABLE_DEPTH, number(self.properties, Sprm.IN_TABLE))
        return min(depth, MAX_TABLE_DEPTH)


def read_doc(ole: OleFileIO) -> Iterator[Piece]:
    """Body, tables, text boxes, notes and, once each, the headers."""
    file = DocFile(ole)
    numbering = Numbering(file.lists())
    stories = [*pairwise([0, *accumulate(file.story_lengths)])]
    has_footnotes, has_endnotes = (file.story_lengths[x] > 0 for x in (_FOOTNOTES, _ENDNOTES))
    for story in (_BODY, _TEXT_BOXES, _FOOTNOTES, _ENDNOTES):
        is_endnote = story == _ENDNOTES or not has_footnotes
        labels = (note_label(number, is_endnote=is_endnote) for number in count(1))
        if story == _BODY and has_footnotes and has_endnotes:  # One sign stands for both.
            labels = ("[*]" for _ in count())
        yield from _blocks(_paragraphs(file, *stories[story], numbering, labels), 0)
    yield from floating_pictures(file)
    seen = {""}
    for story in (_HEADERS, _HEADER_BOXES):
        for each in _paragraphs(file, *stories[story], numbering, iter(())):
            text = without_page_number(each.text) if each.has_page_number else each.text.strip()
            if text not in seen:
                seen.add(text)
                yield f"{text}\n"
            yield from each.pictures


def _paragraphs(
    file: DocFile, start: int, end: int, numbering: Numbering, note_labels: Iterator[str]
) -> Iterator[_Paragraph]:
    paragraph = _Paragraph()
    fields: list[str | None] = []  # Each open field's code so far, or None once its result began.
    for text, run, properties in file.runs(start, end):
        is_deleted = number(run, Sprm.DELETED) & 1
        unseen = is_deleted or _is_on(Sprm.HIDDEN, run, properties)
        place = number(properties, Sprm.LIST), number(properties, Sprm.LIST_LEVEL)
        for token in _TOKEN.findall(text):
            if token == _FIELD_START:
                fields.append("")
            elif token in (_FIELD_RESULT, _FIELD_END):
                code = (fields.pop() if fields else None) or ""
                paragraph.has_page_number |= bool(PAGE_FIELD.match(code))
                if not unseen:
                    paragraph.text += drawn_by_field(code, has_result=token == _FIELD_RESULT)
                    if code.lstrip().startswith(("EMBED", "CONTROL")):
                        paragraph.pictures.append(Flaw.EMBEDDED)
                if token == _FIELD_RESULT:
                    fields.append(None)
            elif token == _CELL_END or (token in "\r\x0c" and not unseen):
                paragraph.properties, paragraph.end = properties, token
                paragraph.text = join_struck(paragraph.text)
                if token == "\r" or (token == _CELL_END and not _ends_row(paragraph)):
                    paragraph.text = numbering.label(*place) + paragraph.text
                yield paragraph
                # A field's code ends with its paragraph, so that a lost mark hides no more.
                paragraph, fields = _Paragraph(), []
            elif token == "\r" and not is_deleted:
                numbering.label(*place)  # Word skips numbers by hiding paragraphs.
            elif any(code is not None for code in fields):
                if fields[-1] is not None:
                    fields[-1] += token
            elif token == _NOTE:
                paragraph.text += next(note_labels, "") * (not unseen)
            elif token == _PICTURE and not unseen:
                paragraph.pictures += inline_picture(file, run)
            elif not unseen:
                shown = _shown(file, token, run, paragraph.baseline)
                is_struck = any(_is_on(each, run, properties) for each in _STRIKES)
                paragraph.text += struck(shown) if is_struck else shown
    if paragraph.text:
        yield paragraph


def _shown(file: DocFile, text: str, run: Properties, baseline: Baseline) -> str:
    def font(index: int) -> str:
        return file.fonts[index] if 0 <= index < len(file.fonts) else ""

    text = text.translate(_CONTROLS)
    if Sprm.SYMBOL in run:
        index, code = unpack_from("<HH", run[Sprm.SYMBOL])
        text = inserted(code, font(index)) * len(text)
    else:
        text = in_font(text, font(number(run, Sprm.FONT, -1)))
    script = _SCRIPTS.get(number(run, Sprm.SCRIPT))
    position = int.from_bytes(run.get(Sprm.POSITION, b""), "little", signed=True)
    return script(text) if script else baseline.show(text, position, number(run, Sprm.SIZE))


def _is_on(switch: Sprm, run: Properties, paragraph: Properties) -> bool:
    """A run's switch is off, on, as in its paragraph's style, or the opposite of that."""
    own = number(run, switch, _AS_STYLE)
    return bool((own ^ number(paragraph, switch) if own & _AS_STYLE else own) & 1)


def _blocks(paragraphs: Iterable[_Paragraph], depth: int) -> Iterator[Piece]:
    for deeper, group in groupby(paragraphs, lambda each: each.depth > depth):
        if deeper:
            yield from _table(group, depth + 1)
            continue
        for paragraph in group:
            yield f"{paragraph.text}\n"
            yield from paragraph.pictures


def _table(paragraphs: Iterable[_Paragraph], depth: int) -> Iterator[Piece]:
    rows: list[tuple[list[str], bytes]] = []
    texts: list[str] = []
    cell: list[_Paragraph] = []
    within: list[Piece] = []
    for paragraph in paragraphs:
        if paragraph.depth == depth and _ends_row(paragraph):
            rows.append((texts, paragraph.properties.get(Sprm.CELLS, b"")))
            texts = []
            continue
        cell.append(paragraph)
        if paragraph.depth == depth and _ends_cell(paragraph):
            pieces, cell = [*_blocks(cell, depth)], []
            texts.append(as_text(pieces))
            within += [piece for piece in pieces if not isinstance(piece, str)]
    yield from read_grid(_grid([*rows, (texts, b"")]))
    yield from within
    yield from _blocks(cell, depth)  # A cell that never ends.


def _ends_row(paragraph: _Paragraph) -> bool:
    return any(number(paragraph.properties, each) for each in (Sprm.ROW_END, Sprm.INNER_ROW_END))


def _ends_cell(paragraph: _Paragraph) -> bool:
    return paragraph.end == _CELL_END or bool(number(paragraph.properties, Sprm.INNER_CELL_END))


def _grid(rows: list[tuple[list[str], bytes]]) -> Grid:
    """Lay out rows of texts, each with its definition. The columns are where cells' edges fall."""
    shapes = [_shape(definition, len(texts)) for texts, definition in rows]
    sides = {edge for shape in shapes for left, right, _ in shape for edge in (left, right)}
    edges = positions(sides, _SAME_EDGE)
    grid: Grid = []
    for (texts, _), shape in zip(rows, shapes, strict=True):
        above = grid[-1] if grid else []
        cells: list[Cell] = [] if shape else [Cell(text) for text in texts]
        for text, (left, right, flags) in zip(texts, shape, strict=False):
            first, last = (bisect_left(edges, edge - _SAME_EDGE) for edge in (left, right))
            cells += [Cell()] * (first - len(cells))
            if flags >> 5 & 3 == 1 and len(cells) < len(above):  # It continues the cell above.
                cell = above[len(cells)]
            elif flags & 3 == 2 and cells and not text.strip():  # It continues the one before.
                cell = cells[-1]
            else:
                cell = Cell(text)
            cells += [cell] * max(last - len(cells), 1)
        grid.append(cells)
    return _without_slivers(grid)


def _without_slivers(grid: Grid) -> Grid:
    """Drop the columns in which no cell begins, which rows of unequal width leave."""
    starts = {
        at for row in grid for at, cell in enumerate(row) if not at or cell is not row[at - 1]
    }
    return [[cell for at, cell in enumerate(row) if at in starts] for row in grid]


def _shape(definition: bytes, cells: int) -> list[tuple[int, int, int]]:
    """Each cell's left edge, right edge and merge flags, if the row defines them."""
    if not definition or definition[0] < cells or len(definition) < 3 + 2 * definition[0]:
        return []
    edges = unpack_from(f"<{cells + 1}h", definition, 1)
    flags = definition[3 + 2 * definition[0] :: 20].ljust(cells, b"\0")
    return [(left, right, flags[at]) for at, (left, right) in enumerate(pairwise(edges))]
