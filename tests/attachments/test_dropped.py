"""A file is not `ok` if a part of it is dropped or may be misread."""

import re
from io import BytesIO
from struct import pack
from xml.sax.saxutils import escape
from zipfile import ZipFile

import docx
import openpyxl
import pypdfium2
import pytest
import xlwt
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pypdfium2 import raw

from scrapy_nhsa.documents.pieces import Flaw
from scrapy_nhsa.documents.sheets.cell_formats import XlsFormats
from scrapy_nhsa.documents.sheets.workbooks import read_workbook
from tests.support.annexes import pdf, saved, xls_of_records, xlsx, zipped
from tests.support.fixed_pages import HEIGHT, MM, Text, ofd, placed_pdf, ruled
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


def docx_with_picture(width, height):
    document = docx.Document()
    document.add_paragraph("虚构的通知")
    run = document.sections[0].header.paragraphs[0].add_run()
    run.add_picture(BytesIO(PNG), docx.shared.Pt(width), docx.shared.Pt(height))
    return saved(document.save)


def docx_with_old_picture(width, height):
    parts = parts_of(docx_with_picture(1, 1))
    style = f"stroke-width:1pt;width:{width / 72}in;height:{height}pt"
    shape = f'<w:pict><v:shape style="{style}"><v:imagedata r:id="rId1"/></v:shape></w:pict>'
    header = re.sub(b"(?s)<w:drawing>.*</w:drawing>", shape.encode(), parts["word/header1.xml"])
    return zipped(parts | {"word/header1.xml": header})


def ofd_with_picture(width, height):
    parts = parts_of(ofd([], picture=PNG))
    page = parts_of(ofd([Text("正文", 50, 200)]))["Doc_0/Pages/Page_1/Content.xml"]
    image = f'<ImageObject Boundary="9 99 {width * MM} {height * MM}" ResourceID="7"/></Layer>'
    page = page.replace(b"</Layer>", image.encode())
    return zipped(parts | {"Doc_0/Pages/Page_1/Content.xml": page})


@pytest.mark.parametrize(
    "make",
    [
        docx_with_picture,
        docx_with_old_picture,
        ofd_with_picture,
        lambda *size: pdf("正文", picture=size),
    ],
)
@pytest.mark.parametrize(
    ("size", "reason"),
    [
        ((400, 4), ""),
        ((2, 400), ""),
        ((400, 8), "only OCR can read 1 picture"),
        ((60, 30), "only OCR can read 1 picture"),
        ((10, 10), "1 picture(s) of a character's size are not read"),
    ],
)
def test_a_picture_counts_unless_it_is_as_thin_as_a_line(read, make, size, reason):
    file = read("a", make(*size))

    assert (file.status, file.reason) == ("partial" if reason else "ok", reason)


def pdf_with_picture(pages, x, y, side):
    """The picture stands on every page, at that distance from its top left."""
    document = pypdfium2.PdfDocument(placed_pdf(*pages))
    for page in document:
        image = pypdfium2.PdfImage.new(document)
        image.set_bitmap(pypdfium2.PdfBitmap.from_pil(Image.new("RGB", (8, 8))))
        image.set_matrix(pypdfium2.PdfMatrix(side, 0, 0, side, x, HEIGHT - y - side))
        page.insert_obj(image)
        page.gen_content()
    return saved(document.save)


@pytest.mark.parametrize(("text", "status"), [("乙酰\u3000胺片", "partial"), ("乙酰苯胺片", "ok")])
def test_a_character_that_is_a_picture_counts_unless_the_text_has_it_too(read, text, status):
    assert read("a.pdf", pdf_with_picture([[Text(text, 50, 200)]], 74, 190, 12)).status == status


def test_a_logo_on_each_page_does_not_divide_a_table(reader):
    rows = [["序号", "名称"], *([str(number), f"药{number}"] for number in range(1, 5))]
    data = pdf_with_picture([ruled(rows[:3]), ruled(rows[3:])], 50, 30, 40)

    (file,) = reader.read("a.pdf", data, lambda _: "徽标")

    assert ([table.rows for table in file.tables], file.status) == ([rows], "ok")
    assert file.text.split()[-2:] == ["徽标", "徽标"]


HEADER = '&L&"宋体,加粗"&12附件1&C&KFF0000R&&D 内部资料&R&A &D'
FOOTER = "&C第 &P 页，共 &N 页&R单位：元 - &P -"


def xlsx_with_header():
    sheet = (book := openpyxl.Workbook()).active
    sheet.title, sheet["A1"] = "表", "正文"
    parts = parts_of(saved(book.save))
    texts = {"oddHeader": HEADER, "oddFooter": FOOTER, "firstHeader": "不印"}
    xml = "".join(f"<{tag}>{escape(text)}</{tag}>" for tag, text in texts.items())
    end = f"<headerFooter>{xml}</headerFooter></worksheet>".encode()
    name = "xl/worksheets/sheet1.xml"
    return zipped(parts | {name: parts[name].replace(b"</worksheet>", end)})


def xls_with_header(header=HEADER):
    sheet = (book := xlwt.Workbook()).add_sheet("表")
    sheet.write(0, 0, "正文")
    # xlwt's own setters take only ASCII.
    vars(sheet).update(_Worksheet__header_str=header, _Worksheet__footer_str=FOOTER)
    return saved(book.save)


def ods_with_header():
    table = '<table name="表" style-name="t"><table-row><table-cell><p>正文</p></table-cell>'
    content = '<d><a><style name="t" master-page-name="m"/></a><body><spreadsheet>'
    header = "<p>附件1</p><p>R&amp;D <span>内部资料</span></p><p><sheet-name>???</sheet-name></p>"
    footer = "<p>Page <page-number>1</page-number> / <page-count>9</page-count></p><p>单位：元</p>"
    styles = f'<master-page name="m"><header>{header}</header><footer>{footer}</footer>'
    styles += '<header-left display="false"><p>不印</p></header-left></master-page>'
    styles += '<master-page name="n"><header><p>不印</p></header></master-page>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"{content}{table}</table-row></table></spreadsheet></body></d>",
            "styles.xml": f"<d><master-styles>{styles}</master-styles></d>",
        }
    )


def excel_95_with_header():
    header, footer = (bytes([len(x)]) + x for x in (HEADER.encode("gbk"), FOOTER.encode("gbk")))
    return xls_of_records("正文", [(0x14, header), (0x15, footer)], version=5)


@pytest.mark.parametrize(
    "make", [xlsx_with_header, xls_with_header, excel_95_with_header, ods_with_header]
)
def test_a_sheets_printed_header_and_footer_are_read_without_the_pages_number(read, make):
    file = read("a", make())

    assert (file.status, file.text) == ("ok", "表\n正文\n附件1\nR&D 内部资料\n单位：元")


@pytest.mark.parametrize(
    ("switches", "printed"),
    [(0, []), (1, ["偶数页"]), (2, ["首页", "首页脚"]), (3, ["偶数页", "首页", "首页脚"])],
)
def test_an_xls_prints_its_first_and_even_headers_if_they_are_switched_on(read, switches, printed):
    texts = ["&C偶数页", "", "&L首页", "&R首页脚"]
    body = pack("<H26x5H", 0x89C, switches, *map(len, texts))
    body += b"".join(pack("<HB", len(x), 1) + x.encode("utf-16-le") for x in texts if x)

    assert read("a", xls_of_records("正文", [(0x89C, body)])).text.split()[2:] == printed


@pytest.mark.parametrize(
    ("records", "status"),
    [
        ([(0x5D, pack("<IH64x", 1, 6))], "partial"),
        ([(0x5D, pack("<IH54x", 1, 8)), (0x7F, pack("<HHI", 9, 1, 0))], "partial"),
        ([(0x809, pack("<HH4x", 0x500, 0x20)), (0x0A, b"")], "partial"),
        ([(0x5D, pack("<IH36x", 1, 1))], "ok"),
    ],
    ids=["text box", "picture", "chart", "line"],
)
def test_the_drawings_of_excel_95_are_named_as_unread(read, records, status):
    file = read("a.xls", xls_of_records("正文", records, version=5))

    assert (file.text, file.status) == ("表\n正文", status)
    assert file.reason.startswith("1 embedded object") == (status == "partial")


def test_a_picture_in_the_header_of_an_xls_is_named_as_unread(read):
    assert "1 embedded object" in read("a", xls_with_header("&C&G")).reason


def test_the_words_beside_a_page_number_in_words_footer_are_read(read):
    document = docx.Document()
    footer = document.sections[0].footer.paragraphs[0]
    footer.add_run("内部资料 第")
    field = f'<w:fldSimple {nsdecls("w")} w:instr="PAGE"><w:r><w:t>3</w:t></w:r></w:fldSimple>'
    footer._p.append(parse_xml(field))
    footer.add_run("页")

    assert read("a.docx", saved(document.save)).text == "内部资料"


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.html"])
@pytest.mark.parametrize(
    "text", ["药品", "name,price\n目录,5", "蚓激酶", "锌,5", "小学", "位", "12楼", "毛", "途"]
)
def test_gbk_that_is_also_valid_utf_8_is_not_ok(read, name, text):
    file = read(name, text.encode("gbk"))

    assert file.status == "partial" and "GBK" in file.reason


@pytest.mark.parametrize(
    "text",
    [
        "levothyroxine,50μg",
        "50\xb5g ±5° m² Sjögren®",
        "10⁹",
        "Привет",
        "İzmir,Plzeň",
        "Sie\u0308",
        "α-tocopherol,TNF-α,β2",
        "café,¥5",
        "10 × 5 μg",
    ],
)
def test_utf_8_without_chinese_is_ok(read, text):
    file = read("a.csv", text.encode())

    assert (file.status, file.text) == ("ok", text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_greek_that_cannot_be_misread_gbk_is_ok(read, encoding):
    file = read("a.txt", "α,β".encode(encoding))

    assert (file.status, file.text) == ("ok", "α,β")


def test_the_drawings_of_an_xls_with_damaged_formats_are_still_read(monkeypatch):
    book = xlwt.Workbook()
    sheet = book.add_sheet("虚构")
    sheet.write(0, 0, 0.1)
    sheet.insert_bitmap_data(saved(lambda file: Image.new("RGB", (8, 8)).save(file, "BMP")), 1, 0)
    monkeypatch.setattr(XlsFormats, "of", lambda *_: 1 / 0)

    flaws = [piece for piece in read_workbook(saved(book.save)) if isinstance(piece, Flaw)]

    assert flaws == [Flaw.UNFORMATTED, Flaw.EMBEDDED]
