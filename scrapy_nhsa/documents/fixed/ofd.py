"""Reads OFD, China's format for fixed pages (GB/T 33190), as a PDF is read."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain, islice, pairwise, repeat
from typing import NamedTuple
from zipfile import ZipFile

from lxml import etree
from lxml.etree import _Element as Element
from pypdfium2 import PdfMatrix

from scrapy_nhsa.documents.fixed.figures import Figure, drawing_scale, find_figures
from scrapy_nhsa.documents.fixed.layout import MAX_STAMP_CHARACTERS, FixedPage, arrange, read_pages
from scrapy_nhsa.documents.fixed.lines import FAINT, TRANSLUCENT, WHITE, TextRun, text_of
from scrapy_nhsa.documents.fixed.strokes import Point, Stroke, box_around, is_outline
from scrapy_nhsa.documents.garble import is_garbled
from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.package import attribute, local_name, optional_part, parse, resolve
from scrapy_nhsa.documents.pictures import SEAL_POINTS, Picture
from scrapy_nhsa.documents.pieces import Flaw, Piece

_POINTS = 72 / 25.4  # OFD measures in millimetres.
_A4 = "0 0 210 297"
_IDENTITY = "1 0 0 1 0 0"
_ESCAPE = re.compile(r"\\(?:0x|u)?([0-9A-Fa-f]{4})")
_MAY_BE_CLEAR = re.compile(rb"GIF8|\x89PNG.{21}(?:[\x04\x06]|.{0,2000}tRNS)", re.DOTALL)


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    foot: float

    def holds(self, run: TextRun, slack: float = 0) -> bool:
        is_level = self.top - slack <= run.middle <= self.foot + slack
        return is_level and self.left - slack <= run.centre <= self.right + slack

    def hides(self, run: TextRun) -> bool:
        """A thin one, such as a line that strikes the text, does not."""
        reach = run.size / 3
        is_within = self.top < run.middle - reach and run.middle + reach < self.foot
        return is_within and self.left < run.centre < self.right and self.right - self.left > reach


def read_ofd(package: ZipFile) -> Iterator[Piece]:
    if "Encryptions.xml" in package.NameToInfo:
        raise UnreadableError("encrypted", "it needs a password")
    pages, lost = [], 0
    for root in parse(package, "OFD.xml").iterfind("{*}DocBody/{*}DocRoot"):
        document = _Document(package, resolve("OFD.xml", root.text or ""))
        for page_id, part in document.pages:
            try:
                pages.append(document.read_page(page_id, part))
            except (UnreadableError, LookupError, ValueError, etree.XMLSyntaxError):
                pages.append(FixedPage(0, []))
                lost += 1
        yield from [Flaw.EMBEDDED] * document.unread
    yield from read_pages(pages)
    if lost:
        reason = f"{lost} of its {len(pages)} pages are damaged, garbled or only drawn"
        raise UnreadableError("damaged", reason)


class _Document:
    def __init__(self, package: ZipFile, part: str) -> None:
        self._package = package
        root = parse(package, part)
        files = optional_part(package, resolve(part, root.findtext("{*}Attachments", "")))
        self.unread = sum(each.get("Visible") != "false" for each in files)
        """How many files are attached, and how many drawings that may hold words were used."""
        self.pages = [
            (x.get("ID"), resolve(part, x.get("BaseLoc", ""))) for x in root.iter("{*}Page")
        ]
        index = resolve(part, root.findtext("{*}Annotations", ""))
        self._annotations: dict[str, list[str]] = {}
        """The parts that hold each page's stamps, notes and watermarks, by the page's id."""
        for page in optional_part(package, index):
            notes = resolve(index, page.findtext("{*}FileLoc", ""))
            self._annotations.setdefault(page.get("PageID"), []).append(notes)
        self._area = root.findtext(".//{*}PhysicalBox") or _A4
        self._templates = {
            each.get("ID"): resolve(part, each.get("BaseLoc", ""))
            for each in root.iter("{*}TemplatePage")
        }
        self._media: dict[str, str] = {}
        self._worded_drawings: set[str] = set()
        for link in root.iter("{*}DocumentRes", "{*}PublicRes"):
            resources = optional_part(package, name := resolve(part, link.text or ""))
            folder = resolve(name, resources.get("BaseLoc", "."))
            for media in resources.iter("{*}MultiMedia"):
                file = media.findtext("{*}MediaFile", "")
                self._media[media.get("ID")] = resolve(f"{folder}/", file)
            for drawing in resources.iter("{*}CompositeGraphicUnit"):
                if [*drawing.iter("{*}TextCode", "{*}ImageObject")]:
                    self._worded_drawings.add(drawing.get("ID"))

    def read_page(self, page_id: str, part: str) -> FixedPage:
        """Raises UnreadableError for text that is garbled or drawn, as OCR cannot see this page."""
        root = parse(self._package, part)
        uses = (self._templates[each.get("TemplateID")] for each in root.iterfind("{*}Template"))
        layers = [*(parse(self._package, template) for template in dict.fromkeys(uses)), root]
        runs: list[TextRun] = []
        strokes: list[Stroke] = []
        images: list[Element] = []
        grounds: list[_Box] = []  # On these, white text shows.
        hidden: dict[Element, list[TextRun]] = {}  # What each picture covers.
        asides, curves, is_obscured = [], 0, False
        for element in chain.from_iterable(layer.iter() for layer in layers):
            match local_name(element):
                case "TextObject" if element.get("Visible") != "false":
                    matrix = _matrix(element)
                    if abs(matrix.b) > abs(matrix.a) / 4 or _opacity(element) < TRANSLUCENT:
                        asides.append("".join(each.text for each in _characters(element)))
                        continue
                    shown = [*_unclipped(element, _characters(element))]
                    if _lightness(element) > WHITE and element.get("Stroke") != "true":
                        shown = [run for run in shown if any(x.holds(run) for x in grounds)]
                    # Some viewers cut text off at its boundary, and others do not.
                    boundary = _boundary(element)
                    is_obscured |= not all(boundary.holds(run, run.size) for run in shown)
                    runs += shown
                case "PathObject" if element.get("Visible") != "false":
                    if cover := _cover(element):
                        runs = [run for run in runs if not cover.hides(run)]
                    if element.get("Fill") == "true" and _lightness(element) <= WHITE:
                        grounds.append(_boundary(element))
                    strokes += _strokes(element)
                    curves += bool(re.search("[BQ]", element.findtext("{*}AbbreviatedData", "")))
                case "ImageObject" if element.get("Visible") != "false":
                    images.append(element)
                    grounds.append(box := _boundary(element))
                    under = [*_unclipped(element, filter(box.hides, runs))]
                    if under and (is_opaque := self._is_opaque(element)):
                        hidden[element], gone = under, {*map(id, under)}
                        runs = [run for run in runs if id(run) not in gone]
                    elif under and is_opaque is None:
                        is_obscured = True
                case "CompositeObject":
                    grounds.append(_boundary(element))
                    if element.get("ResourceID") in self._worded_drawings:
                        self.unread += 1
        for notes in self._annotations.get(page_id, ()):
            for note in optional_part(self._package, notes).iterfind("{*}Annot"):
                if note.get("Visible") != "false":
                    asides += ["".join(code.text or "" for code in note.iter("{*}TextCode"))]
        text = "".join(run.text for run in runs)
        if is_garbled(text) or curves > MAX_STAMP_CHARACTERS >= len(text):
            raise UnreadableError("no_text", "its text is garbled or drawn")
        pictures = []
        page_height = _numbers(root.findtext("{*}Area/{*}PhysicalBox") or self._area)[3] * _POINTS
        figures = [*find_figures(boxes := [*map(_boundary, images)], runs)]
        found = {at for figure in figures for at in figure.parts}
        covers = (at for at, image in enumerate(images) if image in hidden and at not in found)
        for figure in [*figures, *(Figure(boxes[at], "picture", [at]) for at in covers)]:
            _, top, _, foot = figure.bounds
            parts = [images[at] for at in figure.parts]
            load = partial(self._joined, figure, parts) if parts[1:] else self._loader(parts[0])
            picture = Picture(load, figure.kind)
            under = [run for image in parts for run in hidden.get(image, ())]
            if under and foot - top > page_height / 2:  # Over a scanner's text.
                picture = Picture(load, "scanned page", draft=text_of(under))
            pictures.append((figure.bounds, picture))
        page = arrange(page_height, runs, strokes, pictures, asides)
        page.is_obscured = is_obscured
        page.is_recognized = any(picture.draft for _, picture in pictures)
        return page

    def _loader(self, image: Element) -> Callable[[], bytes]:
        file = self._package.getinfo(self._media[image.get("ResourceID")])
        return partial(self._package.read, file)

    def _joined(self, figure: Figure, parts: list[Element]) -> bytes:
        """A picture that is cut in strips, as one image file."""
        from PIL import Image  # It comes with OCR, which alone loads pictures.

        scale, (x, y, *_) = drawing_scale(figure.bounds), figure.bounds

        def pixels(box: Iterable[float]) -> list[int]:
            return [round((at - start) * scale) for at, start in zip(box, (x, y) * 2, strict=True)]

        _, _, width, height = pixels(figure.bounds)
        whole = Image.new("RGB", (width, height), "white")
        for part in parts:
            if min((matrix := _matrix(part)).a, matrix.d) <= 0:
                raise UnreadableError("unsupported", "its strips are turned or mirrored")
            left, top, right, foot = pixels(_boundary(part))
            try:
                strip = Image.open(BytesIO(self._loader(part)())).convert("RGBA")
            except OSError as error:
                raise UnreadableError("damaged", "one of its strips does not open") from error
            strip = strip.resize((max(right - left, 1), max(foot - top, 1)))
            whole.paste(strip, (left, top), strip)
        whole.save(file := BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    def _is_opaque(self, image: Element) -> bool | None:
        """None for a picture that may have clear parts, unless it is as small as a seal."""
        if _opacity(image) < 1 or image.get("BlendMode", "Normal") != "Normal":
            return False
        if not (image.get("ImageMask") or _MAY_BE_CLEAR.match(self._loader(image)())):
            return True
        box = _boundary(image)
        return None if box.right - box.left >= SEAL_POINTS else False


def _characters(text: Element) -> Iterator[TextRun]:
    """A text object's characters. Each is placed by a step from the one before it."""
    matrix = _on_page(text)
    size = float(text.get("Size", 3.5))
    is_faint = _lightness(text) > FAINT
    x = y = 0.0
    for code in text.iterfind("{*}TextCode"):
        x, y = float(code.get("X", x)), float(code.get("Y", y))
        characters = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), code.text or "")
        characters = characters.replace("\n", "")
        across, down = (
            _steps(code.get(name, ""), len(characters)) for name in ("DeltaX", "DeltaY")
        )
        for at, character in enumerate(characters):
            width = (size / 2 if character < "\u2000" else size) * float(text.get("HScale", 1))
            step = across[at] if at < len(across) else 0 if down and not across else width
            if 0 < step < 1.1 * size:  # A font's widths are not at hand, but the step tells them.
                width = step
            left, baseline = matrix.on_point(x, y)
            right = left + width * math.hypot(matrix.a, matrix.b)
            height = size * math.hypot(matrix.c, matrix.d)
            yield TextRun(character, left, right, baseline, height, (), is_faint)
            x, y = x + step, y + (down[at] if at < len(down) else 0)


def _steps(text: str, most: int) -> list[float]:
    """Read a list of numbers, in which `g 3 2.5` means 2.5 three times."""
    groups = re.findall(r"(?:g\s+(\d{1,9})\s+)?(\S+)", text)
    steps = (repeat(float(step), int(count or 1)) for count, step in groups)
    return [*islice(chain.from_iterable(steps), most)]


def _opacity(text: Element) -> float:
    own, color = (attribute(each, "Alpha", "255") for each in (text, text.find("{*}FillColor")))
    return float(own) * float(color) / 255**2


def _lightness(element: Element) -> float:
    """The least of the fill's red, green and blue, from 0 to 1; 0 if it is given otherwise."""
    color = attribute(element.find("{*}FillColor"), "Value").split()
    return min(map(int, color)) / 255 if len(color) == 3 and all(map(str.isdecimal, color)) else 0


def _boundary(element: Element) -> _Box:
    left, top, width, height, *_ = (*_numbers(element.get("Boundary", "")), 0, 0, 0, 0)
    return _Box(*(each * _POINTS for each in (left, top, left + width, top + height)))


def _unclipped(element: Element, runs: Iterable[TextRun]) -> Iterator[TextRun]:
    """Those within each of an object's clips, of which any area will do."""
    clips = [
        [*map(partial(_clip_area, element), paths)]
        for clip in element.iterfind("{*}Clips/{*}Clip")
        if (paths := clip.findall("{*}Area/{*}Path"))
    ]
    return (run for run in runs if all(any(area.holds(run) for area in clip) for clip in clips))


def _clip_area(element: Element, path: Element) -> _Box:
    """The box around a clipping path, which lies in the coordinates of the object that it clips."""
    outer = _matrix(element, has_ctm=element.find("{*}Clips").get("TransFlag") != "false")
    area = _matrix(path.getparent()).multiply(outer).scale(_POINTS, _POINTS)
    data = path.findtext("{*}AbbreviatedData", "")
    if "A" in data or not (points := _points(data, _matrix(path).multiply(area))):
        left, top, width, height = _numbers(path.get("Boundary", ""))  # An arc has no corners.
        points = [area.on_point(left, top), area.on_point(left + width, top + height)]
    return _Box(*box_around(points))


def _cover(path: Element) -> _Box | None:
    """What a path paints over, if it is an opaque, upright rectangle."""
    data = path.findtext("{*}AbbreviatedData", "")
    is_filled = path.get("Fill") == "true" and attribute(path.find("{*}FillColor"), "Value")
    is_plain = path.get("BlendMode", "Normal") == "Normal" and path.find("{*}Clips") is None
    if not (is_filled and is_plain and _opacity(path) == 1) or re.search("[BQA]", data):
        return None
    corners = {*_points(data, _on_page(path))}
    xs, ys = (sorted({corner[axis] for corner in corners}) for axis in (0, 1))
    is_rectangle = (len(corners), len(xs), len(ys)) == (4, 2, 2)
    return _Box(xs[0], ys[0], xs[1], ys[1]) if is_rectangle else None


def _strokes(path: Element) -> Iterator[Stroke]:
    """The straight lines of a path, unless it is a drawing or the outline of a character."""
    data, matrix, figures = path.findtext("{*}AbbreviatedData", ""), _on_page(path), []
    if re.search("[BQA]", data):
        return
    for figure in re.split("[SM]", data):
        if points := _points(figure, matrix):
            figures.append(points + points[:1] * ("C" in figure and points[0] != points[-1]))
    for points in [] if is_outline(figures) else figures:
        thin = any(max(axis) - min(axis) < _POINTS for axis in zip(*points, strict=True))
        if path.get("Stroke") != "false" or thin:
            yield from pairwise(points)


def _matrix(element: Element, *, has_ctm: bool = True) -> PdfMatrix:
    """The transformation from an object's own coordinates to its parent's."""
    a, b, c, d, e, f = _numbers(element.get("CTM", _IDENTITY) if has_ctm else _IDENTITY)
    left, top, *_ = _numbers(element.get("Boundary", "0 0"))
    return PdfMatrix(a, b, c, d, e + left, f + top)


def _on_page(element: Element) -> PdfMatrix:
    """The transformation from an object's own coordinates to the page's, in points."""
    return _matrix(element).scale(_POINTS, _POINTS)


def _points(data: str, matrix: PdfMatrix) -> list[Point]:
    """The points of a path's data, without its commands."""
    numbers = _numbers(re.sub("[A-Z]", " ", data))
    return [*map(matrix.on_point, numbers[::2], numbers[1::2])]


def _numbers(text: str) -> list[float]:
    return [float(each) for each in text.replace(",", " ").split()]
