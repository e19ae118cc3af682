"""A file is not `ok` if a part of it is dropped or may be misread."""

from io import BytesIO
from zipfile import ZipFile

import docx
import pypdfium2
import pytest
import xlwt
from PIL import Image
from pypdfium2 import raw

from scrapy_nhsa.documents.pieces import Flaw
from scrapy_nhsa.documents.sheets.cell_formats import XlsFormats
from scrapy_nhsa.documents.sheets.workbooks import read_workbook
from tests.support.annexes import pdf, saved, xlsx, zipped
from tests.support.fixed_pages import Text, ofd
from tests.support.marks import DRAWN_DOC, drawn_docx

PNG = saved(lambda file: Image.new("L", (8, 8)).save(file, "PNG"))


def parts_of(data):
    package = ZipFile(BytesIO(data))
    return {name: package.read(name) for name in package.namelist()}


@pytest.mark.parametrize("make", [drawn_docx, DRAWN_DOC.read_bytes])
def test_each_of_words_drawings_is_read_or_counted(read, make):
    file = read("a.doc", make())

    assert (file.status, file.text.split()) == ("partial", ["虚构的红头", "内部资料"])
    assert "1 embedded object" in file.reason and file.pictures == 2


def pdf_with_file():
    document = pypdfium2.PdfDocument(pdf("正文"))
    document.new_attachment("a.txt").set_data(b"text")
    return saved(document.save)


def pdf_with_pinned_file():
    page = (document := pypdfium2.PdfDocument(pdf("正文")))[0]
    raw.FPDFPage_CloseAnnot(raw.FPDFPage_CreateAnnot(page, raw.FPDF_ANNOT_FILEATTACHMENT))
    return saved(document.save)


def ofd_with_file():
    parts = parts_of(ofd([Text("正文", 50, 200)]))
    link = b"</Pages><Attachments>Files.xml</Attachments>"
    parts["Doc_0/Document.xml"] = parts["Doc_0/Document.xml"].replace(b"</Pages>", link)
    files = '<Attachments><Attachment/><Attachment Visible="false"/></Attachments>'
    return zipped(parts | {"Doc_0/Files.xml": files})


def xlsx_with_file():
    return zipped(parts_of(xlsx()) | {"xl/embeddings/oleObject1.bin": b"\xd0\xcf\x11\xe0"})


def xls_with_bitmap():
    sheet = (book := xlwt.Workbook()).add_sheet("表")
    sheet.write(0, 0, "正文")
    sheet.insert_bitmap_data(saved(lambda file: Image.new("RGB", (8, 8)).save(file, "BMP")), 1, 0)
    return saved(book.save)


@pytest.mark.parametrize(
    "make", [pdf_with_file, pdf_with_pinned_file, ofd_with_file, xlsx_with_file, xls_with_bitmap]
)
def test_what_is_embedded_is_named_as_unread(read, make):
    file = read("a", make())

    assert file.status == "partial" and "1 embedded object" in file.reason


@pytest.mark.parametrize(
    ("lines", "picture", "status"),
    [(2, (400, 40), "partial"), (2, (595, 842), "partial"), (30, (595, 842), "ok")],
    ids=["low", "under a stamp", "background"],
)
def test_a_pdfs_wide_picture_counts_unless_it_is_a_background(read, lines, picture, status):
    assert read("a.pdf", pdf(f"{'正文' * 15}\n" * lines, picture=picture)).status == status


def test_an_ofds_picture_beside_text_counts(read):
    parts = parts_of(ofd([Text("正文" * 5, 50, 200 + 20 * at) for at in range(5)], picture=PNG))
    image = b'<ImageObject Boundary="100 50 90 90" ResourceID="7"/></Layer>'
    first = "Doc_0/Pages/Page_2/Content.xml"
    parts[first] = parts[first].replace(b"</Layer>", image)

    assert read("a.ofd", zipped(parts)).pictures == 2


def test_a_sheet_whose_formats_are_damaged_is_not_ok(read):
    parts = parts_of(xlsx([[0.1]]))
    parts["xl/styles.xml"] = parts["xl/styles.xml"].replace(b'<xf numFmtId="', b'<xf numFmtId="x')

    file = read("a.xlsx", zipped(parts))

    assert (file.status, file.text) == ("partial", "西药\n0.1") and "formats" in file.reason


@pytest.mark.parametrize(("height", "status"), [(2, "ok"), (60, "partial")])
def test_a_line_drawn_as_a_picture_drops_nothing(read, height, status):
    document = docx.Document()
    document.add_paragraph("虚构的通知")
    run = document.sections[0].header.paragraphs[0].add_run()
    run.add_picture(BytesIO(PNG), docx.shared.Pt(400), docx.shared.Pt(height))

    assert read("a.docx", saved(document.save)).status == status


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.html"])
@pytest.mark.parametrize("text", ["药品", "name,price\n目录,5", "蚓激酶"])
def test_gbk_that_is_also_valid_utf_8_is_not_ok(read, name, text):
    file = read(name, text.encode("gbk"))

    assert file.status == "partial" and "GBK" in file.reason


@pytest.mark.parametrize(
    "text",
    ["levothyroxine,50μg", "50\xb5g ±5° m² Sjögren®", "10⁹", "Привет", "İzmir,Plzeň", "Sie\u0308"],
)
def test_utf_8_without_chinese_is_ok(read, text):
    file = read("a.csv", text.encode())

    assert (file.status, file.text) == ("ok", text)


def test_the_drawings_of_an_xls_with_damaged_formats_are_still_read(monkeypatch):
    book = xlwt.Workbook()
    sheet = book.add_sheet("虚构")
    sheet.write(0, 0, 0.1)
    sheet.insert_bitmap_data(saved(lambda file: Image.new("RGB", (8, 8)).save(file, "BMP")), 1, 0)
    monkeypatch.setattr(XlsFormats, "of", lambda *_: 1 / 0)

    flaws = [piece for piece in read_workbook(saved(book.save)) if isinstance(piece, Flaw)]

    assert flaws == [Flaw.UNFORMATTED, Flaw.EMBEDDED]
