"""Struck and shifted text, and a sheet's drawings: what a plain reading would get wrong."""

from datetime import date
from io import BytesIO
from struct import pack

import pytest
import xlsxwriter
import xlwt
from olefile import OleFileIO
from PIL import Image

from scrapy_nhsa.archive.text import Limits
from scrapy_nhsa.documents.unpack import Unpacker
from tests.support.annexes import saved, xls, xlsx
from tests.support.fixed_pages import Text, placed_pdf
from tests.support.marks import DRAWN_XLS, MARKS_DOC, drawn_xlsx, marks_docx


@pytest.mark.parametrize(
    ("name", "make"), [("a.docx", marks_docx), ("a.doc", MARKS_DOC.read_bytes)]
)
def test_word_marks_struck_figures_and_those_raised_by_their_position(read, name, make):
    lines = read(name, make()).text.splitlines()

    assert lines[:3] == ["限额~~500~~600元", "4×10⁹/L", "整行提升2026年"]


def test_an_html_file_is_styled_as_a_body_is(read):
    page = """<p>限额<s>500</s><span style="text-decoration:line-through">元</span>600
        <p>4×10<span style="vertical-align:super">9</span><span style="display:none">隐藏</span>"""

    assert read("a.html", page.encode()).text == "限额~~500元~~600\n4×10⁹"


def test_an_html_files_lists_are_numbered_as_a_bodys_are(read):
    page = '<ol type="a"><p>说明</p><li>甲<li value="4">乙</ol>'

    assert read("a.html", page.encode()).text == "说明\na. 甲\nd. 乙"


def test_an_html_file_breaks_its_lines_where_a_browser_does(read):
    page = "<ol><li> <p>甲<p>乙</ol>5<ins>0</ins>0<section>600</section>"

    assert read("a.html", page.encode()).text == "1. 甲\n乙\n500\n600"


def test_a_sheet_marks_struck_cells_and_parts_of_cells(read):
    def xlsx(file):
        with xlsxwriter.Workbook(file) as book:
            sheet, struck = book.add_worksheet("表"), book.add_format({"font_strikeout": True})
            sheet.write_rich_string("B1", "限额", struck, "500", "600元")
            sheet.write("C1", 70, struck)

    book = xlwt.Workbook()
    sheet, struck = book.add_sheet("表"), xlwt.easyfont("struck_out on")
    sheet.write_rich_text(0, 1, ["限额", ("500", struck), "600元"])
    sheet.write(0, 2, 70, xlwt.easyxf("font: struck_out on"))

    for name, write in {"a.xlsx": xlsx, "a.xls": book.save}.items():
        assert read(name, saved(write)).text == "表\n限额~~500~~600元\t~~70~~"


@pytest.mark.parametrize(
    ("name", "make"), [("a.xlsx", drawn_xlsx), ("a.xls", DRAWN_XLS.read_bytes)]
)
def test_a_picture_on_a_sheet_waits_for_ocr(read, name, make):
    file = read(name, make())

    assert (file.status, file.pictures) == ("partial", 1)
    assert "only OCR can read 1 picture" in file.reason


@pytest.mark.parametrize(
    ("name", "make"), [("a.xlsx", drawn_xlsx), ("a.xls", DRAWN_XLS.read_bytes)]
)
def test_ocr_is_given_a_sheets_whole_picture(name, make):
    def recognize(data):
        with Image.open(BytesIO(data)) as image:
            image.load()
            return f"图{image.width}"

    (file,) = Unpacker(Limits(), {}, lambda _: None, recognize).read(name, make)

    assert (file.status, file.ocr, file.text.split()[-1]) == ("ok", True, "图100")


@pytest.mark.parametrize("make", [drawn_xlsx, DRAWN_XLS.read_bytes])
def test_a_text_box_on_a_sheet_is_read(read, make):
    assert read("a", make()).text == "表\n虚构的附表\n注：不含退休人员"


def test_a_sheet_reads_the_symbol_font_as_shown(read):
    def xlsx(file):
        with xlsxwriter.Workbook(file) as book:
            sheet, symbol = book.add_worksheet("表"), book.add_format({"font_name": "Symbol"})
            sheet.write_rich_string("A1", "50", symbol, "m", "g")
            sheet.write("B1", "³18", symbol)
            sheet.write_rich_string("C1", "m", book.add_format(), "g", symbol)
            sheet.insert_textbox("A3", "m", {"font": {"name": "Symbol"}})

    book = xlwt.Workbook()
    sheet, symbol = book.add_sheet("表"), xlwt.easyxf("font: name Symbol")
    sheet.write_rich_text(0, 0, ["50", ("m", symbol.font), "g"])
    sheet.write(0, 1, "³18", symbol)
    sheet.write_rich_text(0, 2, ["m", ("g", xlwt.Font())], symbol)

    assert read("a.xlsx", saved(xlsx)).text == "表\n50μg\t≥18\tμg\nμ"
    assert read("a.xls", saved(book.save)).text == "表\n50μg\t≥18\tμg"


def test_a_pdf_reads_the_symbol_font_as_shown_even_if_it_names_latin_letters(read):
    data = placed_pdf([Text("虚构", 50, 60)])
    line = b"BT /F1 12 Tf 50 700 Td (m) Tj ET"
    data = data.replace(b"/Helvetica", b"/OpenSymbol").replace(b"endstream", line + b"\nendstream")

    assert read("a.pdf", data).text == "虚构\nμ"


def test_an_xls_with_a_password_is_marked(read):
    ole = OleFileIO(file := BytesIO(xls()), write_mode=True)
    stream = ole.openstream("Workbook").read()
    file_pass = pack("<5H", 0x2F, 54, 1, 1, 1) + bytes(48)  # RC4, straight after the first record.
    ole.write_stream("Workbook", (stream[:20] + file_pass + stream[20:])[: len(stream)])

    found = read("a.xls", file.getvalue())

    assert (found.status, found.reason) == ("encrypted", "it needs a password")


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (1234567, '#,###,"千元"', "1,235千元"),
        (1234567, '0.0,,"百万"', "1.2百万"),
        (-0.05, '"增"0%;"减"0%', "减5%"),
        (-5, "0.0;[Red]0.0", "-5.0"),
        (-5, "0.0;0.0E+0", "-5"),
        (0.05, "+0.0%;-0.0%", "+5.0%"),
        (0, '0;0;"不限"', "不限"),
        (0, '0.00;-0.00;"-"??_ ', "-"),
        (5, ";;;", "5"),
        (2.5, 'General"万元"', "2.5万元"),
        ("5", '@"万元"', "5万元"),
        (5, "≥0.0‰", "≥5.0‰"),
        (5, '0"×10*9;"', "5×10*9;"),
        (5, "[$$-409]0.00", "$5.00"),
        (1234.5, "#,##0_);(#,##0)", "1,235"),
        (date(2026, 1, 1), "yyyy\\.m", "2026.1"),
        (date(2026, 1, 1), 'yyyy"年"', "2026年"),
    ],
)
def test_a_cell_keeps_the_unit_scale_and_sign_that_its_format_shows(read, value, code, text):
    assert read("a.xlsx", xlsx([[value]], {"A1": code})).text == f"西药\n{text}"


def test_a_chart_makes_a_workbook_partial(read):
    def write(file):
        with xlsxwriter.Workbook(file) as book:
            sheet, chart = book.add_worksheet("表"), book.add_chart({"type": "bar"})
            sheet.write("A1", 1)
            chart.add_series({"values": "=表!A1:A1"})
            sheet.insert_chart("A3", chart)

    file = read("a.xlsx", saved(write))

    assert file.status == "partial" and "charts" in file.reason


def formula_xlsx(*result):
    def write(file):
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet("西药")
            sheet.write("A1", 2)
            sheet.write_formula("B1", "=A1*3", None, *result)

    return saved(write)


def formula_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("西药")
    sheet.write(0, 0, 2)
    sheet.write(0, 1, xlwt.Formula("A1*3"))
    return saved(book.save)


def formula_xls_with(result):
    return formula_xls().replace(bytes.fromhex("030000000000ffff"), pack("<d", result))


@pytest.mark.parametrize(
    "make", [formula_xlsx, lambda: formula_xlsx(""), formula_xls, lambda: formula_xls_with(0)]
)
def test_a_formula_with_no_saved_result_is_marked_and_never_reads_0(read, make):
    file = read("a", make())

    assert (file.status, file.text) == ("partial", "西药\n2")
    assert "1 formula(s) have no saved result" in file.reason


@pytest.mark.parametrize("make", [formula_xlsx, formula_xls_with])
def test_a_formula_reads_as_its_saved_result(read, make):
    file = read("a", make(6))

    assert (file.status, file.text) == ("ok", "西药\n2\t6")
