"""Made-up PDF and OFD files, drawn from one description of what stands where on each page.

A page is a list of `Text` and `Rule`, in points from the top left of an A4 sheet.
"""

from itertools import pairwise
from typing import NamedTuple
from xml.sax.saxutils import escape

from tests.support.annexes import zipped

HEIGHT = 842
MM = 25.4 / 72


class Text(NamedTuple):
    text: str
    x: float
    y: float
    size: float = 12
    degrees: float = 0


class Rule(NamedTuple):
    x: float
    y: float
    to_x: float
    to_y: float


def ruled(rows, top=150, width=100):
    """A table with all its lines. A cell of "^" is merged with the one above, "<" to its left."""
    marks = []
    for r, row in enumerate(rows):
        for c, text in enumerate(row):
            x, y = 50 + c * width, top + r * 40
            if text != "^":
                marks.append(Rule(x, y, x + width, y))
            if text != "<":
                marks.append(Rule(x, y, x, y + 40))
            if text not in ("^", "<"):
                lines = enumerate(text.splitlines())
                marks += [Text(line, x + 4, y + 15 + 15 * at) for at, line in lines]
    right, bottom = 50 + len(rows[0]) * width, top + len(rows) * 40
    return [*marks, Rule(right, top, right, bottom), Rule(50, bottom, right, bottom)]


def placed_pdf(*pages, sideways=False):
    """`sideways` turns everything by a right angle, as for a wide table in an upright book."""
    from reportlab.pdfbase import cidfonts, pdfmetrics
    from reportlab.pdfgen.canvas import Canvas

    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    size = (HEIGHT, 595) if sideways else (595, HEIGHT)
    canvas = Canvas(None, size, pageCompression=0, invariant=True)
    for page in pages:
        if sideways:
            canvas.transform(0, 1, -1, 0, HEIGHT, 0)
        for mark in page:
            if isinstance(mark, Rule):
                canvas.line(mark.x, HEIGHT - mark.y, mark.to_x, HEIGHT - mark.to_y)
                continue
            canvas.saveState()
            canvas.translate(mark.x, HEIGHT - mark.y)
            canvas.rotate(mark.degrees)
            canvas.setFont("STSong-Light", mark.size)
            canvas.drawString(0, 0, mark.text)
            canvas.restoreState()
        canvas.showPage()
    return canvas.getpdfdata()


def ofd(*pages, picture=None):
    """The pages' parts are named in reverse order. `picture` fills a last page."""
    contents = ["".join(map(_ofd_object, page)) for page in pages]
    if picture:
        contents.append('<ImageObject Boundary="0 0 210 297" ResourceID="7"/>')
    names = [f"Pages/Page_{len(contents) - at}/Content.xml" for at in range(len(contents))]
    listed = "".join(f'<Page BaseLoc="{name}"/>' for name in names)
    media = '<MultiMedia ID="7" Type="Image"><MediaFile>a.png</MediaFile></MultiMedia>'
    parts = {
        "OFD.xml": "<OFD @><DocBody><DocRoot>/Doc_0/Document.xml</DocRoot></DocBody></OFD>",
        "Doc_0/Document.xml": "<Document @><CommonData><DocumentRes>Res.xml</DocumentRes>"
        f"</CommonData><Pages>{listed}</Pages></Document>",
        "Doc_0/Res.xml": f'<Res @ BaseLoc="Res"><MultiMedias>{media}</MultiMedias></Res>',
    }
    for name, content in zip(names, contents, strict=True):
        parts[f"Doc_0/{name}"] = f"<Page @><Content><Layer>{content}</Layer></Content></Page>"
    namespace = 'xmlns="http://www.ofdspec.org/2016"'
    parts = {name: xml.replace("@", namespace, 1) for name, xml in parts.items()}
    return zipped(parts | {"Doc_0/Res/a.png": picture or b""})


def _ofd_object(mark):
    place = f'Boundary="{mark.x * MM} {mark.y * MM} 1 1"'
    if isinstance(mark, Rule):
        path = f"M 0 0 L {(mark.to_x - mark.x) * MM} {(mark.to_y - mark.y) * MM}"
        return f"<PathObject {place}><AbbreviatedData>{path}</AbbreviatedData></PathObject>"
    size = mark.size * MM
    steps = " ".join(f"g 1 {size / (2 if a.isascii() else 1)}" for a, _ in pairwise(mark.text))
    turned = 'CTM="0.7 -0.7 0.7 0.7 0 0"' if mark.degrees else ""
    place = f'Boundary="{mark.x * MM} {mark.y * MM - size} {size * len(mark.text)} {2 * size}"'
    code = f'<TextCode X="0" Y="{size}" DeltaX="{steps}">{escape(mark.text)}</TextCode>'
    return f'<TextObject {place} Size="{size}" {turned}>{code}</TextObject>'
