"""Puts the lines, tables and pictures of fixed pages in reading order."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from scrapy_nhsa.documents.fixed.continuation import continue_table
from scrapy_nhsa.documents.fixed.figures import Bounds
from scrapy_nhsa.documents.fixed.fractions import join_fractions
from scrapy_nhsa.documents.fixed.lines import Line, TextRun, to_lines
from scrapy_nhsa.documents.fixed.rulings import RuledTable, fill_frames, find_frames
from scrapy_nhsa.documents.fixed.strikes import mark_struck
from scrapy_nhsa.documents.fixed.strokes import Stroke
from scrapy_nhsa.documents.fixed.unruled import UnruledTable, find_unruled_tables
from scrapy_nhsa.documents.fixed.watermarks import lift_watermarks
from scrapy_nhsa.documents.page_numbers import BARE_NUMBER, PAGE_NUMBER
from scrapy_nhsa.documents.pictures import SEAL_POINTS, Picture
from scrapy_nhsa.documents.pieces import Flaw, PageStart, Piece, Recognized
from scrapy_nhsa.documents.tables import read_grid

MAX_STAMP_CHARACTERS = 40
"""A scanned page may carry so much text: a page number, a watermark or the scanner's name."""
MARGIN = 0.14
"""The share of a page's height, at its top and at its foot, for headers and page numbers."""

_CONTINUED = re.compile(r"[(（]?续上?表[\d.\- ]*[)）]?|表.{0,40}[(（]续[)）]")

Block = Line | RuledTable | Picture


@dataclass(slots=True)
class FixedPage:
    """A page's blocks in reading order. `asides` is slanted text, and watermarks."""

    height: float
    blocks: list[Block]
    asides: list[str] = field(default_factory=list)
    is_recognized: bool = False
    """Whether its text is what a scanner's OCR made of it."""
    is_obscured: bool = False
    """Whether some of its text may not show."""
    small_pictures: list[Picture] = field(default_factory=list)
    """They are read after all pages, so that a logo or a seal divides no table."""


def arrange(
    height: float,
    runs: list[TextRun],
    strokes: list[Stroke],
    pictures: Sequence[tuple[Bounds, Picture]],
    asides: list[str],
    *,
    is_scan: bool = False,
) -> FixedPage:
    """Order what is on one page.

    In a scan, characters are placed too roughly to tell which ones a line strikes.
    """
    runs, watermarks = lift_watermarks(runs)
    if not is_scan:
        runs, strokes = mark_struck(runs, strokes)
    frames, bars = find_frames(strokes)
    tables, runs = fill_frames(frames, join_fractions(runs, bars))
    placed: list[tuple[float, Block]] = []
    small = []
    for (left, top, right, _), picture in pictures:
        if right - left < SEAL_POINTS:
            small.append(picture)
        else:
            placed.append((top, picture))
    placed += [(table.top, table) for table in tables]
    placed += [(line.middle, line) for line in to_lines(runs)]
    ordered = [block for _, block in sorted(placed, key=lambda each: each[0])]
    blocks: list[Block] = []
    for are_lines, group in groupby(ordered, lambda block: isinstance(block, Line)):
        some = [*group]
        blocks += _by_column([b for b in some if isinstance(b, Line)]) if are_lines else some
    return FixedPage(height, blocks, [*filter(None, asides), *watermarks], small_pictures=small)


def read_pages(pages: Sequence[FixedPage]) -> Iterator[Piece]:
    """The pages as one text. Page numbers are dropped, and a running line is given only once."""
    if any(page.is_recognized for page in pages):
        yield Recognized()
    running = _strip_margins(pages)
    yield from read_blocks(pages)
    for number, page in enumerate(pages, 1):
        if page.small_pictures:
            yield PageStart(number)
            yield from page.small_pictures
    yield PageStart(0)
    yield from (f"{text}\n" for text in running)


def read_blocks(pages: Sequence[FixedPage]) -> Iterator[Piece]:
    """All that stands on the pages, with each table in one piece."""
    blocks: list[tuple[int, Block]] = []
    for number, page in enumerate(pages, 1):
        rest = page.blocks or [Line(0, 0, [])]
        for block in rest:
            if isinstance(block, RuledTable):
                block.pages = [number] * len(block.grid)
        if any(not isinstance(block, Picture) and block.is_jumbled for block in rest):
            yield Flaw.JUMBLED
        if page.is_obscured:
            yield Flaw.OBSCURED
        is_marked = isinstance(rest[0], Line) and bool(_CONTINUED.fullmatch(rest[0].text))
        match blocks[-1:], rest[is_marked : is_marked + 1]:
            case [(_, RuledTable() as table)], [RuledTable() as more]:
                if continue_table(table, more, pages[number - 2].height, is_marked=is_marked):
                    rest = rest[is_marked + 1 :]
        blocks += ((number, block) for block in rest)
    page_of, shown = {id(block): number for number, block in blocks}, 0
    for are_lines, group in groupby(blocks, lambda each: isinstance(each[1], Line)):
        some = [*group]
        lines = [(number, block) for number, block in some if isinstance(block, Line)]
        for each in find_unruled_tables(lines) if are_lines else (block for _, block in some):
            if isinstance(each, RuledTable | UnruledTable):
                yield from read_grid(each.cells(), pages=each.pages)
                if each.is_doubtful:
                    yield Flaw.UNALIGNED
                shown = 0
            else:
                if (number := page_of.get(id(each), shown)) != shown:
                    yield PageStart(shown := number)
                yield f"{each.text}\n" if isinstance(each, Line) else each


def _by_column(lines: list[Line]) -> list[Line]:
    """Read prose that is set in two columns down the left one, and then down the right one."""
    gaps = _gutters(lines)
    if len(gaps) < 3:
        return lines
    gutter = sorted(gaps)[len(gaps) // 2]
    ordered: list[Line] = []
    for crosses, group in groupby(
        lines, lambda line: any(each.left < gutter < each.right for each in line.phrases)
    ):
        band = [*group]
        if crosses or len(_gutters(band)) < max(3, len(band) / 4):
            ordered += band
            continue
        # A lone page number is nearer to neither column, and stays last.
        foot = [band.pop()] if _page_number_only(band[-1].text) else []
        for on_left in (True, False):
            for line in band:
                if side := [each for each in line.phrases if (each.left < gutter) == on_left]:
                    ordered.append(Line(line.middle, line.size, side, line.is_jumbled))
        ordered += foot
    return ordered


def _gutters(lines: list[Line]) -> list[float]:
    """The gap's middle wherever two long phrases of about one width stand close side by side.

    The lines of two columns need not be level, so a lone phrase pairs with those of the next line.
    """
    gaps = []
    for line, below in zip(lines, [*lines[1:], *lines[-1:]], strict=True):
        pairs = [line.phrases] if len(line.phrases) == 2 else []
        if len(line.phrases) == 1 and len(below.phrases) <= 2:
            pairs = [[*line.phrases, each] for each in below.phrases]
        for pair in pairs:
            left, right = sorted(pair, key=lambda each: each.left)
            narrow, wide = sorted(each.right - each.left for each in pair)
            gap = right.left - left.right
            if gap > 0 and narrow > max(10 * line.size, 0.8 * wide, 2 * gap):
                gaps.append(left.right + gap / 2)
    return gaps


def _strip_margins(pages: Sequence[FixedPage]) -> list[str]:
    """Take page numbers and running lines off the pages, and return the latter and the asides.

    A running line stays in its first place if it may be the title or a table's header.
    """
    margins = [_in_margins(page) for page in pages]
    repeats = Counter(key for lines in margins for key in {_key(line) for line in lines})
    offsets = Counter(
        offset for at, lines in enumerate(margins) for offset in {_offset(x, at) for x in lines}
    )
    often = 2 if len(pages) < 6 else 3
    seen, moved = set(), []
    for at, (page, lines) in enumerate(zip(pages, margins, strict=True)):
        has_body = len(page.blocks) > len(lines)
        for line in lines:
            offset, key = _offset(line, at), _key(line)
            # A number counts pages if it is the page's own, or keeps step with other pages'.
            enough = 4 if len(line.phrases) > 1 else 1 if offset == 1 else 2
            counts_pages = offset is not None and offsets[offset] >= enough
            runs = offset is None and repeats[key] >= often and has_body
            if key[0] and not counts_pages and not runs:
                continue
            if key[0] and runs and key not in seen:
                seen.add(key)
                if line.middle < page.height / 2 and (at == 0 or len(line.phrases) > 2):
                    continue
                moved.append(key[0])
            page.blocks = [block for block in page.blocks if block is not line]
        moved += [text for text in page.asides if not _page_number_only(text)]
    return [*dict.fromkeys(moved)]


def _in_margins(page: FixedPage) -> list[Line]:
    """The outermost lines, two at the top and two at the foot, if they stand in the margins."""
    top = (b for b in page.blocks[:2] if isinstance(b, Line) and b.middle < MARGIN * page.height)
    foot = (b for b in page.blocks[-2:] if isinstance(b, Line))
    return [*top, *(line for line in foot if line.middle > (1 - MARGIN) * page.height)]


def _key(line: Line) -> tuple[str, int]:
    """What a running line has in common from page to page: its words and its height."""
    return PAGE_NUMBER.sub("", line.text).strip(), round(line.middle / 4)


def _offset(line: Line, page: int) -> int | None:
    """How far a number that stands alone, or beside one phrase, is ahead of the page's index."""
    for phrase in line.phrases if len(line.phrases) <= 2 else ():
        if number := BARE_NUMBER.fullmatch(phrase.text):
            return int(number[1]) - page
    return None


def _page_number_only(text: str) -> bool:
    return bool(PAGE_NUMBER.fullmatch(text) or BARE_NUMBER.fullmatch(text))
