"""Reads OFD, China's format for fixed pages (GB/T 33190), as a PDF is read."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, pairwise, repeat
from zipfile import ZipFile

from lxml import etree
from lxml.etree import _Element as Element

from scrapy_nhsa.documents.fixed.layout import Page, arrange, read_pages
from scrapy_nhsa.documents.fixed.lines import Glyph
from scrapy_nhsa.documents.fixed.rulings import Point, Stroke
from scrapy_nhsa.documents.garble import is_garbled
from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.package import local_name, parse, resolve
from scrapy_nhsa.documents.pictures import MIN_PICTURE_POINTS, Picture
from scrapy_nhsa.documents.pieces import Piece

_POINTS = 72 / 25.4  # OFD measures in millimetres.
_A4 = "0 0 210 297"
_MAX_STAMP_CHARACTERS = 40
_ESCAPE = re.compile(r"\\(?:0x|u)?([0-9A-Fa-f]{4})")


def read_ofd(package: ZipFile) -> Iterator[Piece]:
    if "Encryptions.xml" in package.namelist():
        raise UnreadableError("encrypted", "it needs a password")
    pages, lost = [], 0
    for root in parse(package, "OFD.xml").iterfind("{*}DocBody/{*}DocRoot"):
        document = _Document(package, resolve("OFD.xml", root.text or ""))
        for part in document.pages:
            try:
                pages.append(document.read_page(part))
            except (UnreadableError, LookupError, ValueError, etree.XMLSyntaxError):
                lost += 1
    yield from read_pages(pages)
    if lost:
        reason = f"{lost} of its {lost + len(pages)} pages are damaged, garbled or only drawn"
        raise UnreadableError("damaged", reason)


class _Document:
    def __init__(self, package: ZipFile, part: str) -> None:
        self._package = package
        root = parse(package, part)
        self.pages = [resolve(part, page.get("BaseLoc", "")) for page in root.iter("{*}Page")]
        self._area = root.findtext(".//{*}PhysicalBox") or _A4
        self._templates = {
            each.get("ID"): resolve(part, each.get("BaseLoc", ""))
            for each in root.iter("{*}TemplatePage")
        }
        self._media: dict[str, str] = {}
        for link in root.iter("{*}DocumentRes", "{*}PublicRes"):
            if (name := resolve(part, link.text or "")) in package.namelist():
                resources = parse(package, name)
                folder = resolve(name, resources.get("BaseLoc", "."))
                for media in resources.iter("{*}MultiMedia"):
                    file = media.findtext("{*}MediaFile", "")
                    self._media[media.get("ID")] = resolve(f"{folder}/", file)

    def read_page(self, part: str) -> Page:
        """Raises UnreadableError for text that is garbled or drawn, as OCR cannot see this page."""
        root = parse(self._package, part)
        uses = (self._templates[each.get("TemplateID")] for each in root.iterfind("{*}Template"))
        layers = [*(parse(self._package, template) for template in dict.fromkeys(uses)), root]
        glyphs: list[Glyph] = []
        strokes: list[Stroke] = []
        images: list[Element] = []
        asides, curves = [], 0
        for element in chain.from_iterable(layer.iter() for layer in layers):
            match local_name(element):
                case "TextObject" if element.get("Visible") != "false":
                    a, b, *_ = _matrix(element)
                    if abs(b) > abs(a) / 4:
                        asides.append("".join(each.text for each in _glyphs(element)))
                    else:
                        glyphs += _glyphs(element)
                case "PathObject":
                    strokes += _strokes(element)
                    curves += bool(re.search("[BQ]", element.findtext("{*}AbbreviatedData", "")))
                case "ImageObject":
                    images.append(element)
        text = "".join(glyph.text for glyph in glyphs)
        has_text = len(text) > _MAX_STAMP_CHARACTERS
        if is_garbled(text) or (curves > _MAX_STAMP_CHARACTERS and not has_text):
            raise UnreadableError("no_text", "its text is garbled or drawn")
        pictures = []
        for image in images:
            _, top, width, height = (each * _POINTS for each in _numbers(image.get("Boundary", "")))
            under_text = has_text and any(top < each.middle < top + height for each in glyphs)
            if width >= MIN_PICTURE_POINTS and not under_text:
                file = self._package.getinfo(self._media[image.get("ResourceID")])
                pictures.append((top, Picture(partial(self._package.read, file))))
        height = _numbers(root.findtext("{*}Area/{*}PhysicalBox") or self._area)[3] * _POINTS
        return arrange(height, glyphs, strokes, pictures, asides)


def _glyphs(text: Element) -> Iterator[Glyph]:
    """A text object's characters. Each is placed by a step from the one before it."""
    a, b, c, d, *_ = matrix = _matrix(text)
    size = float(text.get("Size", 3.5))
    x = y = 0.0
    for code in text.iterfind("{*}TextCode"):
        x, y = float(code.get("X", x)), float(code.get("Y", y))
        characters = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), code.text or "")
        characters = characters.replace("\n", "")
        across, down = (
            _steps(code.get(name, ""), len(characters)) for name in ("DeltaX", "DeltaY")
        )
        for at, character in enumerate(characters):
            width = size / 2 if character < "\u2000" else size
            step = across[at] if at < len(across) else 0 if down and not across else width
            if 0 < step < 1.1 * size:  # A font's widths are not at hand, but the step tells them.
                width = step
            left, baseline = _placed(matrix, x, y)
            right = left + width * math.hypot(a, b) * _POINTS
            yield Glyph(character, left, right, baseline, size * math.hypot(c, d) * _POINTS)
            x, y = x + step, y + (down[at] if at < len(down) else 0)


def _steps(text: str, most: int) -> list[float]:
    """Read a list of numbers, in which `g 3 2.5` means 2.5 three times."""
    groups = re.findall(r"(?:g\s+(\d{1,9})\s+)?(\S+)", text)
    steps = (repeat(float(step), int(count or 1)) for count, step in groups)
    return [*islice(chain.from_iterable(steps), most)]


def _strokes(path: Element) -> Iterator[Stroke]:
    matrix = _matrix(path)
    for figure in re.split("[SM]", path.findtext("{*}AbbreviatedData", "")):
        if re.search("[BQA]", figure):
            continue
        numbers = _numbers(re.sub("[LC]", " ", figure))
        points = [_placed(matrix, x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=False)]
        thin = any(max(axis) - min(axis) < _POINTS for axis in zip(*points, strict=True))
        if path.get("Stroke") != "false" or thin:
            yield from pairwise(points + points[:1] * ("C" in figure))


def _matrix(element: Element) -> list[float]:
    """The transformation from an object's own coordinates to the page's."""
    a, b, c, d, e, f = _numbers(element.get("CTM", "1 0 0 1 0 0"))
    left, top, *_ = _numbers(element.get("Boundary", "0 0"))
    return [a, b, c, d, e + left, f + top]


def _placed(matrix: list[float], x: float, y: float) -> Point:
    a, b, c, d, e, f = matrix
    return (a * x + c * y + e) * _POINTS, (b * x + d * y + f) * _POINTS


def _numbers(text: str) -> list[float]:
    return [float(each) for each in text.replace(",", " ").split()]
