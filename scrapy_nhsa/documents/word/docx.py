"""Reads DOCX: body, tables, text boxes, notes and headers, with tracked changes accepted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from zipfile import ZipFile

from lxml import etree
from lxml.etree import _Element as Element

from scrapy_nhsa.documents.numbering import Level, Numbering, WordList, note_label
from scrapy_nhsa.documents.package import attribute, local_name, optional_part, parse, relationships
from scrapy_nhsa.documents.page_numbers import without_page_number
from scrapy_nhsa.documents.pictures import Picture, PictureKind, picture_in, picture_kind, points
from scrapy_nhsa.documents.pieces import Flaw, Piece
from scrapy_nhsa.documents.superscripts import (
    Baseline,
    bracketed,
    join_struck,
    lowered,
    raised,
    struck,
)
from scrapy_nhsa.documents.symbols import in_font, inserted
from scrapy_nhsa.documents.tables import Cell, Grid, as_text, read_grid
from scrapy_nhsa.documents.word.fields import PAGE_FIELD, drawn_by_field

MAX_COLUMNS = 256
"""Word allows 63 cells in a row, on a grid that may be finer."""

_PARTS = re.compile(r"word/(document|header|footer|footnotes|endnotes)\d*\.xml")
_NOTE = re.compile("(footnote|endnote)Ref(erence)?")
_MARKS = {"br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-"}
_SCRIPTS = {"superscript": raised, "subscript": lowered}
_MEASURE = re.compile(r"(-?\d+(?:\.\d+)?)(pt)?")
_ON = ("", "1", "true", "on")
_SIDE = re.compile(r"(?<![-\w])(width|height):([^;]*)")


def read_docx(package: ZipFile) -> Iterator[Piece]:
    reader = _Reader(package)
    seen = set()
    for part in sorted(filter(_PARTS.fullmatch, package.NameToInfo)):
        root = parse(package, part)
        # Fallback repeats each text box, and rt is the pinyin above a character.
        etree.strip_elements(root, "{*}Fallback", "{*}rt", "{*}pPrChange")
        for moved in root.iter("{*}moveFrom"):
            moved.tag = "del"
        reader.links = relationships(package, part)
        reader.is_in_margin = local_name(root) in ("hdr", "ftr")
        if not reader.is_in_margin:
            yield from reader.blocks(root)
            continue
        pieces = [*reader.blocks(root)]
        if (text := as_text(pieces)).strip() and text not in seen:
            seen.add(text)
            yield text
        yield from (piece for piece in pieces if isinstance(piece, Picture | Flaw))


@dataclass(slots=True)
class _Paragraph:
    """What the runs of a paragraph share."""

    style: str = ""
    baseline: Baseline = field(default_factory=Baseline)
    codes: list[str | None] = field(default_factory=list)
    """Each open field's code so far, or None once its result began."""


class _Reader:
    """Walks a part in order. `links` are that part's relationships."""

    def __init__(self, package: ZipFile) -> None:
        self.links: dict[str, str] = {}
        self.is_in_margin = False
        self._package = package
        styles = optional_part(package, "word/styles.xml").iterfind("{*}style")
        self._styles = {attribute(style, "styleId"): style for style in styles}
        self._lists = _lists(optional_part(package, "word/numbering.xml"))
        self._numbering = Numbering(self._lists)
        self._inherited: dict[tuple[str, str], Element | None] = {}
        self._open = _Paragraph()
        self._notes: dict[str, dict[str, int]] = {"footnote": {}, "endnote": {}}

    def blocks(self, parent: Element) -> Iterator[Piece]:
        for element in parent:
            match local_name(element):
                case "p":
                    yield from self._paragraph(element)
                case "tbl":
                    yield from self._table(element)
                case "altChunk":
                    yield Flaw.EMBEDDED
                case "del":
                    pass
                case _:
                    yield from self.blocks(element)

    def _paragraph(self, paragraph: Element) -> Iterator[Piece]:
        floating: list[Piece] = []
        outer = self._open  # It may be in a text box.
        self._open = _Paragraph(_value(paragraph, "pPr/{*}pStyle"))
        text = join_struck(self._inline(paragraph, floating))
        if self.is_in_margin and _has_page_number(paragraph):
            text = without_page_number(text)
        is_hidden = _is_on(self._setting(paragraph.find("{*}pPr/{*}rPr"), "vanish"))
        self._open = outer
        properties = paragraph.find("{*}pPr")
        if properties is None:
            yield f"{text}\n"
        elif properties.find("{*}rPr/{*}del") is not None:
            yield text  # Its end is deleted, so it runs on into the next paragraph.
        else:
            list_id, depth = (self._list_setting(properties, x) for x in ("numId", "ilvl"))
            label = self._numbering.label(list_id, depth)  # Word skips numbers by hiding them.
            yield "" if is_hidden and not text else f"{label}{text}\n"
        yield from floating

    def _inline(self, parent: Element, floating: list[Piece], font: str = "") -> str:
        """The text within a paragraph. Its text boxes and pictures are added to `floating`."""
        parts = []
        for element in parent:
            match name := local_name(element):
                case "t" | "instrText" if (codes := self._open.codes) and codes[-1] is not None:
                    codes[-1] += element.text or ""
                case "t" if not any(self._open.codes):
                    parts.append(in_font(element.text or "", font))
                case "fldChar":
                    parts.append(self._field(element))
                case "fldSimple":
                    result = self._inline(element, floating)
                    parts.append(result or drawn_by_field(attribute(element, "instr")))
                case "r":
                    parts.append(self._run(element, floating))
                case "sym":
                    code = int(attribute(element, "char", "0"), 16)
                    parts.append(inserted(code, attribute(element, "font")))
                case "txbxContent":
                    floating.extend(self.blocks(element))
                case "blip" | "imagedata":
                    floating.extend(self._picture(element))
                case "textpath" if words := element.get("string"):  # WordArt.
                    floating.append(f"{words}\n")
                case "OLEObject" | "objectEmbed" | "control" | "chart" | "relIds" | "m":
                    floating.append(Flaw.EMBEDDED)  # The last two are SmartArt and a matrix.
                case "sup" | "sub" | "lim":
                    parts.append(_equation_script(name, self._inline(element, floating)))
                case "f" | "d" | "rad" | "nary" | "eqArr":
                    terms = (x for x in element if not local_name(x).endswith("Pr"))
                    texts = {term: self._inline(term, floating) for term in terms}
                    is_mixed = name == "f" and "".join(parts)[-1:].isdigit()  # 1½ is not 11/2.
                    parts.append(" " * is_mixed + _equation(element, texts))
                case "pPr" | "rPr" | "del":
                    pass
                case _:
                    parts.append(_MARKS.get(name) or self._inline(element, floating, font))
        return "".join(parts)

    def _run(self, run: Element, floating: list[Piece]) -> str:
        properties = run.find("{*}rPr")
        if _is_on(self._setting(properties, "vanish")):
            return ""
        text = self._inline(run, floating, attribute(self._setting(properties, "rFonts"), "ascii"))
        if label := self._note_label(run):
            return text + label
        script = _SCRIPTS.get(attribute(self._setting(properties, "vertAlign"), "val"))
        position, size = (_half_points(self._setting(properties, x)) for x in ("position", "sz"))
        text = script(text) if script else self._open.baseline.show(text, position, size)
        is_struck = any(_is_on(self._setting(properties, x)) for x in ("strike", "dstrike"))
        return struck(text) if is_struck else text

    def _note_label(self, run: Element) -> str:
        """The number of a note, in a run that refers to the note or begins it."""
        for mark in run:
            if found := _NOTE.fullmatch(local_name(mark)):
                if attribute(mark, "customMarkFollows", "0") in _ON:
                    return ""
                note = next(mark.iterancestors(f"{{*}}{found[1]}"), None)
                numbers, id = self._notes[found[1]], attribute(mark if found[2] else note, "id")
                number = numbers.setdefault(id, len(numbers) + 1)
                return note_label(number, is_endnote=found[1] == "endnote")
        return ""

    def _field(self, mark: Element) -> str:
        """What a field draws at the mark that begins it, ends its code, or ends its result."""
        kind, codes = attribute(mark, "fldCharType"), self._open.codes
        if kind == "begin":
            choice = _choice(mark)
            codes.append(None if choice else "")
            return choice
        code = (codes.pop() if codes else None) or ""
        codes += [None] * (kind == "separate")
        return drawn_by_field(code, has_result=kind == "separate")

    def _list_setting(self, properties: Element, name: str) -> int:
        path = f"numPr/{{*}}{name}"
        if (found := properties.find(f"{{*}}{path}")) is None:
            found = self._of_style(_value(properties, "pStyle"), f"pPr/{{*}}{path}")
        return int(attribute(found, "val", "0"))

    def _setting(self, properties: Element | None, name: str) -> Element | None:
        """A run's own setting, or else that of its style, or else that of its paragraph's."""
        path, found = f"rPr/{{*}}{name}", None
        if properties is not None and (found := properties.find(f"{{*}}{name}")) is None:
            found = self._of_style(_value(properties, "rStyle"), path)
        return self._of_style(self._open.style, path) if found is None else found

    def _of_style(self, name: str, path: str) -> Element | None:
        """A setting of a style, or else of the style's bases."""
        key = (name, path)
        if key not in self._inherited:
            found, seen = None, set()
            while found is None and name in self._styles and name not in seen:
                seen.add(name)
                found = self._styles[name].find(f"{{*}}{path}")
                name = _value(self._styles[name], "basedOn")
            self._inherited[key] = found
        return self._inherited[key]

    def _picture(self, image: Element) -> Iterator[Piece]:
        part = self.links.get(attribute(image, "embed") or attribute(image, "id"), "")
        if part in self._package.NameToInfo:
            yield picture_in(self._package, part, _kind(image)) or Flaw.EMBEDDED
        elif (part or attribute(image, "link") or attribute(image, "href")) and _kind(
            image
        ) != "line":
            yield Flaw.LINKED

    def _table(self, table: Element) -> Iterator[Piece]:
        grid: Grid = []
        within: list[Piece] = []
        for row in _children(table, "tr"):
            if row.find("{*}trPr/{*}del") is not None:
                continue
            above = grid[-1] if grid else []
            cells = [Cell()] * _columns(row, "trPr/{*}gridBefore", 0)
            for element in _children(row, "tc"):
                pieces = [*self.blocks(element)]
                within += [piece for piece in pieces if not isinstance(piece, str)]
                if _continues(element, "vMerge") and len(cells) < len(above):
                    cell = above[len(cells)]
                elif _continues(element, "hMerge") and cells:
                    cell = cells[-1]
                else:
                    cell = Cell(as_text(pieces))
                cells += [cell] * _columns(element, "tcPr/{*}gridSpan", 1)
            grid.append(cells)
        yield from read_grid(grid)
        yield from within


def _lists(root: Element) -> dict[int, WordList]:
    families = {attribute(each, "abstractNumId"): each for each in root.iterfind("{*}abstractNum")}
    by_style = {_value(each, "styleLink"): id for id, each in families.items()}
    lists = {}
    for element in root.iterfind("{*}num"):
        if (family := _value(element, "abstractNumId")) not in families:
            continue
        if style := _value(families[family], "numStyleLink"):
            family = by_style.get(style, family)
        rules = [*families[family].iterfind("{*}lvl"), *element.iterfind("{*}lvlOverride/{*}lvl")]
        levels = {int(attribute(rule, "ilvl", "0")): _level(rule) for rule in rules}
        restarts = set()
        for override in element.iterfind("{*}lvlOverride"):
            depth = int(attribute(override, "ilvl", "0"))
            if (start := _value(override, "startOverride")) and depth in levels:
                levels[depth] = replace(levels[depth], start=int(start))
                restarts.add(depth)
        lists[int(attribute(element, "numId", "0"))] = WordList(family, levels, restarts)
    return lists


def _level(rule: Element) -> Level:
    return Level(
        template=_value(rule, "lvlText"),
        style=attribute(rule.find(".//{*}numFmt"), "val", "decimal"),
        start=int(_value(rule, "start") or 0),
        legal=_is_on(rule.find("{*}isLgl")),
        suffix="" if _value(rule, "suff") == "nothing" else " ",
        restarted_by=int(_value(rule, "lvlRestart") or 9),
    )


def _choice(mark: Element) -> str:
    """What the check box or the drop-down list of a form shows."""
    if (box := mark.find("*/{*}checkBox")) is not None:
        state = box.find("{*}checked")
        return "☑" if _is_on(box.find("{*}default") if state is None else state) else "□"
    entries = [attribute(each, "val") for each in mark.iterfind("*/{*}ddList/{*}listEntry")]
    chosen = _value(mark, "ffData/{*}ddList/{*}result") or _value(mark, "ffData/*/{*}default")
    return entries[int(chosen or 0)] if entries else ""


def _children(parent: Element, name: str) -> Iterator[Element]:
    """Rows or cells, including those that a content control wraps."""
    for child in parent:
        if local_name(child) == name:
            yield child
        else:
            yield from _children(child, name)


def _has_page_number(paragraph: Element) -> bool:
    """Whether the paragraph itself, and not a text box in it, holds the page's number."""
    return any(
        PAGE_FIELD.match(code.text or attribute(code, "instr"))
        and next(code.iterancestors("{*}p"), None) is paragraph
        for code in paragraph.iter("{*}instrText", "{*}fldSimple")
    )


def _kind(image: Element) -> PictureKind:
    """What a picture may be, by its size on the page."""
    for frame in image.iterancestors("{*}inline", "{*}anchor"):
        extent = frame.find("{*}extent")
        return picture_kind(*(points(attribute(extent, x), "emu") for x in ("cx", "cy")))
    size = dict(_SIDE.findall(attribute(image.getparent(), "style")))
    return picture_kind(*(points(size.get(x, "")) for x in ("width", "height")))


def _half_points(setting: Element | None) -> float:
    found = _MEASURE.fullmatch(attribute(setting, "val"))
    return float(found[1]) * (2 if found[2] else 1) if found else 0


def _equation(element: Element, terms: dict[Element, str]) -> str:
    """A part of an equation, with the signs that Word draws around its terms."""

    def sign(name: str, default: str) -> str:
        return attribute(element.find(f"*/{{*}}{name}"), "val", default)

    texts = [*terms.values()]
    match local_name(element):
        case "f":
            return "/".join(map(bracketed, filter(None, texts)))
        case "d":
            return sign("begChr", "(") + sign("sepChr", "|").join(texts) + sign("endChr", ")")
        case "rad":  # The space keeps its degree from reading as a power of what stands before.
            degree = raised("".join(texts[:-1]))
            return f"{degree and ' '}{degree}√{bracketed(texts[-1])}"
        case "nary":
            scripts = (_equation_script(local_name(term), text) for term, text in terms.items())
            return sign("chr", "∫") + "".join(scripts)
    return "; ".join(texts)


def _equation_script(name: str, text: str) -> str:
    if name == "sup":
        return f"^({text})" if re.search("[./]", text) else raised(text)
    return text if name == "e" else lowered(text)


def _continues(cell: Element, merge: str) -> bool:
    found = cell.find(f"{{*}}tcPr/{{*}}{merge}")
    return found is not None and attribute(found, "val") != "restart"


def _columns(element: Element, path: str, least: int) -> int:
    return min(max(int(_value(element, path) or least), least), MAX_COLUMNS)


def _value(element: Element, path: str) -> str:
    return attribute(element.find(f"{{*}}{path}"), "val")


def _is_on(setting: Element | None) -> bool:
    return setting is not None and attribute(setting, "val") in _ON
