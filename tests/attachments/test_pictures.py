"""Pictures that are cut in strips, tiny or only linked are read, or their file is not `ok`."""

import re
from email.message import EmailMessage
from io import BytesIO
from struct import pack
from types import SimpleNamespace
from zipfile import ZipFile

import docx
import openpyxl
import pypdfium2
import pytest
from openpyxl.drawing.image import Image as SheetImage
from PIL import Image, ImageChops, ImageStat
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from scrapy_nhsa.documents.pieces import Flaw
from scrapy_nhsa.documents.word.doc_file import Sprm
from scrapy_nhsa.documents.word.doc_pictures import inline_picture
from tests.support.annexes import saved, xls_of_records, zipped
from tests.support.fixed_pages import HEIGHT, MM, Text, ofd
from tests.support.pictures import drawn, encoded

WORDS = "A made-up notice"
PICTURE = drawn("Made-up annex", "Rate 75%", width=400, pitch=45)  # 400 by 120 pixels.
BLACK = Image.new("RGB", (1, 1))


def rewritten(data, part, old, new):
    package = ZipFile(BytesIO(data))
    parts = {name: package.read(name) for name in package.namelist()}
    parts[part], count = re.subn(old.encode(), new.encode(), parts[part])
    assert count
    return zipped(parts)


def cut(width, height):
    """The picture's tiles, each with its left, top, width and height. A pixel is a point."""
    return [
        (PICTURE.crop((x, y, x + width, y + height)), 50 + x, 300 + y, width, height)
        for y in range(0, PICTURE.height, height)
        for x in range(0, PICTURE.width, width)
    ]


def pdf_with(images):
    canvas = Canvas(None, (595, HEIGHT))
    for image, x, y, width, height in images:
        canvas.drawImage(ImageReader(image), x, HEIGHT - y - height, width, height)
    canvas.drawString(60, HEIGHT - 200, WORDS)
    return canvas.getpdfdata()


def turned_pdf_with(images):
    document = pypdfium2.PdfDocument(pdf_with(images))
    document[0].set_rotation(90)
    return saved(document.save)


def ofd_with(images):
    objects = media = ""
    for id, (_, *box) in enumerate(images):
        place = " ".join(str(each * MM) for each in box)
        objects += f'<ImageObject Boundary="{place}" ResourceID="p{id}"/>'
        media += f'<MultiMedia ID="p{id}"><MediaFile>{id}.png</MediaFile></MultiMedia>'
    data = ofd([Text(WORDS, 60, 200)])
    data = rewritten(data, "Doc_0/Pages/Page_1/Content.xml", "<Layer>", f"<Layer>{objects}")
    data = rewritten(data, "Doc_0/Res.xml", "<MultiMedias>", f"<MultiMedias>{media}")
    with ZipFile(file := BytesIO(data), "a") as package:
        for id, (image, *_) in enumerate(images):
            package.writestr(f"Doc_0/Res/{id}.png", encoded(image))
    return file.getvalue()


def docx_with(images, between=""):
    document = docx.Document()
    document.add_paragraph(WORDS)
    for image, _, _, *size in images:
        document.add_picture(BytesIO(encoded(image)), *map(docx.shared.Pt, size))
        document.add_paragraph(between)
    return saved(document.save)


def xlsx_with(images):
    (book := openpyxl.Workbook()).active["A1"] = WORDS
    for image, _, _, width, height in images:
        picture = SheetImage(BytesIO(encoded(image)))
        picture.width, picture.height = width / 0.75, height / 0.75
        book.active.add_image(picture, "B2")
    return saved(book.save)


def ods_with(images):
    cell = f"<table-row><table-cell><p>{WORDS}</p></table-cell></table-row>"
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}
    for id, (image, _, _, width, height) in enumerate(images):
        cell += f'<frame width="{width / 72}in" height="{height}pt"><image href="{id}"/></frame>'
        parts[str(id)] = encoded(image)
    content = f"<d><body><spreadsheet><table>{cell}</table></spreadsheet></body></d>"
    return zipped(parts | {"META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def xls_with(images):
    """All lie within one cell, of 600 by 256 points."""

    def record(kind, body, count=0):
        return pack("<HHI", count << 4, kind, len(body)) + body

    records = [(0x7D, pack("<6H", 1, 1, 25_600, 15, 0, 0)), (0x208, pack("<4H8x", 1, 0, 0, 5120))]
    for id, (image, _, _, width, height) in enumerate(images, 1):
        anchor = pack("<9H", 0, 1, 0, 1, 0, 1, width * 1024 // 600, 1, height)
        shape = record(0xF00B, pack("<HI", 0x4104, id), 1) + record(0xF010, anchor)
        records += [(0xEB, record(0xF007, bytes(36) + encoded(image))), (0xEC, shape)]
    return xls_of_records(WORDS, records)


def inked(image):
    gray = image.convert("L")
    return gray.crop(gray.point(lambda shade: shade < 128).getbbox())


@pytest.mark.parametrize("make", [pdf_with, turned_pdf_with, ofd_with])
@pytest.mark.parametrize("tile", [(400, 1), (400, 4), (400, 12), (4, 120), (100, 3), (20, 20)])
def test_ocr_is_given_the_strips_of_a_picture_as_one(reader, read, make, tile):
    data, seen = make(cut(*tile)), []

    (file,) = reader.read("a", data, lambda image: seen.append(image) or "75%")

    assert read("a", data).reason == "only OCR can read 1 picture"
    assert (file.status, file.text) == ("ok", f"{WORDS}\n\n75%")
    (whole,), original = (inked(Image.open(BytesIO(each))) for each in seen), inked(PICTURE)
    difference = ImageChops.difference(whole.resize(original.size), original)
    assert ImageStat.Stat(difference).mean[0] < 20


@pytest.mark.parametrize("make", [pdf_with, ofd_with])
def test_rules_that_are_drawn_as_pictures_stay_lines(read, make):
    across = [(BLACK, x, y, 100, 1) for x in (50, 150) for y in (300, 301, 321, 342)]
    down = [(BLACK, x, y, 1, 20) for x in (50, 150, 249) for y in (301, 322)]

    assert read("a", make(across + down)).status == "ok"


@pytest.mark.parametrize("make", [pdf_with, ofd_with])
def test_strips_under_text_are_a_background_which_hides_no_picture_beside_it(read, make):
    ground = [(Image.new("L", (1, 1), 200), 50, y, 150, 2) for y in range(186, 206, 2)]

    assert read("a", make(ground)).status == "ok"
    strips = [(PICTURE, 50, y, 40, 2) for y in range(206, 220, 2)]
    assert read("a", make(ground + strips)).pictures == 1


@pytest.mark.parametrize("make", [docx_with, xlsx_with, ods_with, xls_with])
def test_strips_that_cannot_be_joined_are_named_as_unread(read, make):
    assert read("a", make(cut(400, 4))).reason.startswith("1 picture(s) are cut in thin strips")
    assert read("a", make([(BLACK, 0, 0, 400, 1)] * 9)).status == "ok"


def test_different_rules_between_words_paragraphs_are_no_strips(read):
    assert read("a", docx_with(cut(400, 4), between="正文")).status == "ok"


@pytest.mark.parametrize("make", [xlsx_with, ods_with, xls_with])
@pytest.mark.parametrize(
    ("size", "reason"),
    [((14, 14), "1 picture(s) of a character's size are not read"), ((90, 30), "")],
)
def test_a_tiny_picture_on_a_sheet_may_be_a_character_that_ocr_misses(reader, make, size, reason):
    (file,) = reader.read("a", make([(PICTURE, 0, 0, *size)]), lambda _: "")

    assert (file.status, file.reason) == ("partial" if reason else "ok", reason)


LINKED = "1 linked picture(s) or frame(s) are not in the file"


@pytest.mark.parametrize(
    ("markup", "reason"),
    [
        ('<img src="a.files/表.png">', LINKED),
        ('<table><tr><td>附表<td><img data-src="/表.png" width="50%"></table>', LINKED),
        ('<iframe src="sheet001.htm"></iframe>', LINKED),
        ('<object data="表.pdf"></object>', LINKED),
        ('<img src="表.png" style="display:none"><img><iframe src="about:blank"></iframe>', ""),
        ('<img src="count.gif" width=1 height=1><img src="rule.gif" style="height:2pt">', ""),
        (
            "".join(f'<img src="{at}.png" height=4><br>' for at in range(9)),
            "1 picture(s) are cut in thin strips, and are not read",
        ),
    ],
)
def test_what_a_web_page_shows_from_elsewhere_is_named_as_unread(read, markup, reason):
    file = read("a.html", f"<p>正文</p>{markup}".encode())

    assert (file.status, file.reason) == ("partial" if reason else "ok", reason)


@pytest.mark.parametrize(("name", "link"), [("a.htm", '<img src="{}">'), ("a.md", "![表]({})")])
@pytest.mark.parametrize(("path", "reason"), [("a.files/%E8%A1%A8.png", ""), ("表.png", LINKED)])
def test_a_picture_that_is_packed_with_its_page_is_read_there(reader, name, link, path, reason):
    files = {f"附/{name}": f"正文{link.format(path)}", "附/a.files/表.png": encoded(PICTURE)}

    page, picture = reader.read("a.zip", zipped(files), lambda _: "75%")

    assert (page.reason, picture.text) == (reason, "75%")


@pytest.mark.parametrize(("link", "reason"), [("a.files/1.png", ""), ("cid:1", ""), ("2", LINKED)])
def test_a_single_file_web_page_may_lack_a_picture(reader, link, reason):
    message, here = EmailMessage(), "Content-Location: file:///C:/a"
    message["MIME-Version"] = "1.0"
    message.add_related(f'正文<img src="{link}">', subtype="html", headers=[f"{here}.htm"])
    message.add_related(b"GIF89a", "image", "gif", cid="<1>", headers=[f"{here}.files/1.png"])

    (file,) = reader.read("a.doc", bytes(message), lambda _: "")

    assert file.reason == reason


@pytest.mark.parametrize(
    ("make", "part"), [(docx_with, "word/document.xml"), (xlsx_with, "xl/drawings/drawing1.xml")]
)
def test_a_picture_that_office_only_links_to_is_named_as_unread(read, make, part):
    assert LINKED in read("a", rewritten(make(cut(400, 120)), part, ":embed=", ":link=")).reason


def test_a_picture_that_an_old_office_file_only_links_to_is_named_as_unread(read):
    shape = pack("<HHIHI", 1 << 4, 0xF00B, 6, 0x106, 0x0E)

    assert read("a", xls_of_records(WORDS, [(0xEC, shape)])).reason == LINKED


def test_a_picture_that_a_doc_has_only_by_its_path_is_named_as_unread():
    data = pack("<IHH20x4H32x", 77, 68, 94, 6000, 1800, 1000, 1000) + b"\x08C:/a.png"

    assert [*inline_picture(SimpleNamespace(data=data), {Sprm.PICTURE: bytes(4)})] == [Flaw.LINKED]
