"""The structures of a Word 97 file, as [MS-DOC] defines them: text, formatting, fonts and lists.

Names in capitals, such as FIB and CLX, are that specification's.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from itertools import pairwise
from struct import unpack_from

from olefile import OleFileIO

from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.numbering import Level, WordList

Properties = dict[int, bytes]
"""The formatting of a paragraph or a run: each SPRM's operand, by its code."""


class Sprm(IntEnum):
    """The formatting that changes what a reader sees as text."""

    DELETED = 0x0800
    HIDDEN = 0x083C
    PICTURE = 0x6A03
    SCRIPT = 0x2A48
    POSITION = 0x4845
    SIZE = 0x4A43
    STRUCK = 0x0837
    STRUCK_TWICE = 0x2A53
    FONT = 0x4A4F
    SYMBOL = 0x6A09
    CHARACTER_STYLE = 0x4A30
    STYLE = 0x4600
    LIST = 0x460B
    LIST_LEVEL = 0x260A
    IN_TABLE = 0x2416
    ROW_END = 0x2417
    TABLE_DEPTH = 0x6649
    INNER_CELL_END = 0x244B
    INNER_ROW_END = 0x244C
    CELLS = 0xD608
    STORED_ELSEWHERE = 0x6646


_PAGE = 512
_WORD_97 = 0xC1
# Where the FIB points to each structure in the table stream.
_STYLES, _RUNS, _PARAGRAPHS, _FONTS, _CLX, _LISTS, _LIST_USES = 1, 12, 13, 15, 33, 73, 74
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, None, 3)
NUMBER_STYLES = {
    **{1: "upperRoman", 2: "lowerRoman", 3: "upperLetter", 4: "lowerLetter"},
    **{10: "ideographDigital", 14: "decimalFullWidth", 18: "decimalEnclosedCircle"},
    **{19: "decimalFullWidth", 22: "decimalZero", 23: "bullet", 26: "decimalEnclosedFullstop"},
    **{27: "decimalEnclosedParen", 28: "decimalEnclosedCircleChinese", 255: "none"},
    **{29: "ideographEnclosedCircle", 30: "ideographTraditional", 31: "ideographZodiac"},
    **{36: "ideographDigital", 37: "chineseCounting"},
    **dict.fromkeys((11, 33, 35, 39), "chineseCountingThousand"),
    **dict.fromkeys((34, 38), "chineseLegalSimplified"),
}


class DocFile:
    """An open DOC file. Damage raises ValueError, LookupError or `struct.error`."""

    def __init__(self, ole: OleFileIO) -> None:
        self.main: bytes = ole.openstream("WordDocument").read()
        version, flags = unpack_from("<H6xH", self.main, 2)
        if flags & 0x100:
            raise UnreadableError("encrypted", "it needs a password")
        if version < _WORD_97 - 1:
            raise UnreadableError("unsupported", "text is not read from files of Word 95 or older")
        self._table: bytes = ole.openstream("1Table" if flags & 0x200 else "0Table").read()
        self.data: bytes = ole.openstream("Data").read() if ole.exists("Data") else b""
        self.story_lengths: tuple[int, ...] = unpack_from("<8I", self.main, 0x4C)
        """Body, footnotes, headers, macros, comments, endnotes, text boxes, and headers' boxes."""
        self.fonts = [*self._fonts()]
        self._styles = dict(self._read_styles())
        self._pieces = [*self._read_pieces()]
        self._runs = sorted(self._formatting(_RUNS), key=lambda run: run[0])
        self._paragraphs = sorted(self._formatting(_PARAGRAPHS), key=lambda run: run[0])

    def runs(self, start: int, end: int) -> Iterator[tuple[str, Properties, Properties]]:
        """The text between two positions, in runs, each with its own and its paragraph's format."""
        for first, last, offset, width in self._pieces:
            at, stop = (
                offset + (min(max(each, first), last) - first) * width for each in (start, end)
            )
            if stop > len(self.main) and at < stop:
                raise ValueError("the file ends before its text does")
            while at < stop:
                run_end, run = _covering(self._runs, at, stop)
                paragraph_end, paragraph = _covering(self._paragraphs, at, stop)
                until = min(run_end, paragraph_end, stop)
                until += (until - at) % width
                encoding = "utf-16-le" if width == 2 else "cp1252"
                yield self.main[at:until].decode(encoding, "replace"), run, paragraph
                at = until

    def lists(self) -> dict[int, WordList]:
        """The document's lists, by the number that a paragraph gives."""
        if not (heads := self.part(_LISTS)) or not (uses := self.part(_LIST_USES)):
            return {}
        count = unpack_from("<H", heads)[0]
        at = self._place(_LISTS)[0] + 2 + 28 * count  # The levels follow the lists' heads.
        families: dict[int, dict[int, Level]] = {}
        for index in range(count):
            family, flags = unpack_from("<i22xB", heads, 2 + 28 * index)
            families[family] = {}
            for depth in range(1 if flags & 1 else 9):
                families[family][depth], at = _level(self._table, at)
        count = unpack_from("<I", uses)[0]
        at = 4 + 16 * count
        lists = {}
        for index in range(count):
            family, overrides = unpack_from("<i8xB", uses, 4 + 16 * index)
            levels, restarts = dict(families.get(family, {})), set()
            at += 4
            for _ in range(overrides):
                start, flags = unpack_from("<iB", uses, at)
                depth, at = flags & 0xF, at + 8
                if flags & 0x20:
                    levels[depth], at = _level(uses, at)
                elif flags & 0x10 and depth in levels:
                    levels[depth] = replace(levels[depth], start=start)
                if flags & 0x10:
                    restarts.add(depth)
            lists[index + 1] = WordList(family, levels, restarts)
        return lists

    def _place(self, structure: int) -> tuple[int, int]:
        offset, size = unpack_from("<II", self.main, 0x9A + 8 * structure)
        return offset, size

    def part(self, structure: int) -> bytes:
        """The structure that the FIB points to in this place."""
        offset, size = self._place(structure)
        return self._table[offset : offset + size]

    def _read_pieces(self) -> Iterator[tuple[int, int, int, int]]:
        """Each stretch of text: its first and last position, its offset, and bytes a character."""
        clx, at = self.part(_CLX), 0
        while clx[at] == 1:
            at += 3 + unpack_from("<H", clx, at + 1)[0]
        count = (unpack_from("<I", clx, at + 1)[0] - 4) // 12
        positions = unpack_from(f"<{count + 1}I", clx, at + 5)
        if [*positions] != sorted(positions) or positions[-1] < self.story_lengths[0]:
            raise ValueError("its table of text pieces is damaged")
        for index, (first, last) in enumerate(pairwise(positions)):
            offset = unpack_from("<I", clx, at + 5 + 4 * (count + 1) + 8 * index + 2)[0]
            narrow = offset & 0x4000_0000
            yield (first, last, (offset ^ narrow) // 2, 1) if narrow else (first, last, offset, 2)

    def _formatting(self, structure: int) -> Iterator[tuple[int, int, Properties]]:
        """The offsets at which each run or paragraph starts and ends, and its formatting."""
        index = self.part(structure)
        count = max(len(index) - 4, 0) // 8
        known: dict[bytes, Properties] = {}
        for number in {*unpack_from(f"<{count}I", index[4 * (count + 1) :])}:
            start = (number & 0x3F_FFFF) * _PAGE
            page = self.main[start : start + _PAGE]
            entries = page[_PAGE - 1]
            for entry, (first, last) in enumerate(pairwise(unpack_from(f"<{entries + 1}I", page))):
                at = 2 * page[4 * (entries + 1) + entry * (1 if structure == _RUNS else 13)]
                if not at:
                    sprms = b""
                elif structure == _RUNS:
                    sprms = page[at + 1 :][: page[at]]
                else:  # A paragraph's begin with its style's number.
                    size, at = (
                        (2 * page[at] - 1, at + 1) if page[at] else (2 * page[at + 1], at + 2)
                    )
                    sprms = Sprm.STYLE.to_bytes(2, "little") + page[at : at + size]
                if sprms not in known:
                    known[sprms] = self._with_style(_properties(sprms))
                yield first, last, known[sprms]

    def _with_style(self, own: Properties) -> Properties:
        if Sprm.STORED_ELSEWHERE in own:
            at = number(own, Sprm.STORED_ELSEWHERE)
            own |= _properties(self.data[at + 2 : at + 2 + unpack_from("<H", self.data, at)[0]])
        style = number(own, Sprm.STYLE, number(own, Sprm.CHARACTER_STYLE, -1))
        seen = set()
        while style in self._styles and style not in seen:
            seen.add(style)
            style, inherited = self._styles[style]
            own = inherited | own
        return own

    def _read_styles(self) -> Iterator[tuple[int, tuple[int, Properties]]]:
        """Each style's number, with its base's number and its paragraph and character format."""
        if not (sheet := self.part(_STYLES)):
            return
        head, count, fixed = unpack_from("<3H", sheet)
        at = 2 + head
        for index in range(count):
            size = unpack_from("<H", sheet, at)[0]
            style, at = sheet[at + 2 : at + 2 + size], at + 2 + size + size % 2
            if not style:
                continue
            base, kind = divmod(unpack_from("<H", style, 2)[0], 16)
            if kind in (1, 2):  # A paragraph's style, or a character's.
                start = fixed + 2 * unpack_from("<H", style, fixed)[0] + 4
                found: Properties = {}
                for skip in (2, 0) if kind == 1 else (0,):  # A paragraph's begin with its number.
                    size = int.from_bytes(style[start : start + 2], "little")
                    found |= _properties(style[start + 2 :][skip:size])
                    start += 2 + size + size % 2
                yield index, (base, found)

    def _fonts(self) -> Iterator[str]:
        table, at = self.part(_FONTS), 4
        while at < len(table):
            name = table[at + 40 : at + 1 + table[at]].decode("utf-16-le", "replace")
            yield name.partition("\0")[0]
            at += 1 + table[at]


def number(properties: Properties, sprm: Sprm, default: int = 0) -> int:
    return int.from_bytes(properties[sprm], "little") if sprm in properties else default


def _covering(
    runs: list[tuple[int, int, Properties]], offset: int, stop: int
) -> tuple[int, Properties]:
    """The formatting at an offset, and where it ends."""
    after = bisect_right(runs, offset, key=lambda run: run[0])
    if after and offset < runs[after - 1][1]:
        return runs[after - 1][1:]
    return runs[after][0] if after < len(runs) else stop, {}


def _properties(sprms: bytes) -> Properties:
    found, at = {}, 0
    while at + 2 < len(sprms):
        code, at = unpack_from("<H", sprms, at)[0], at + 2
        if code == Sprm.CELLS:
            size, at = max(unpack_from("<H", sprms, at)[0] - 1, 0), at + 2
        elif (size := _OPERAND_SIZES[code >> 13]) is None:
            size, at = sprms[at], at + 1
        found[code], at = sprms[at : at + size], at + size
    return found


def _level(data: bytes, at: int) -> tuple[Level, int]:
    """Read one level of a list, and return it with the offset after it."""
    start, style, flags, follower, *format_sizes, limit = unpack_from("<iBB9xB8xBBB", data, at)
    at += 28 + sum(format_sizes)
    end = at + 2 + 2 * unpack_from("<H", data, at)[0]
    text = data[at + 2 : end].decode("utf-16-le", "replace")
    template = text.translate({depth: f"%{depth + 1}" for depth in range(9)})
    name = NUMBER_STYLES.get(style, "decimal")
    suffix = "" if follower == 2 else " "
    return Level(template, name, start, bool(flags & 4), suffix, limit if flags & 8 else 9), end
