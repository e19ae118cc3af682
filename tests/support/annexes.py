"""Made-up attachments, written by other libraries than those that read them."""

import zipfile
from io import BytesIO
from struct import pack

ROWS = [["药品名称", "支付标准"], ["阿司匹林肠溶片", 12.5], ["二甲双胍缓释片", 2000]]


def saved(save):
    save(buffer := BytesIO())
    return buffer.getvalue()


def pdf(*pages, password=None, picture=None):
    """Each page is a text, with line breaks, or None for a scan.

    `picture` is the width and height, in points, of one that lies under each text.
    """
    from PIL import Image
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfbase import cidfonts, pdfmetrics
    from reportlab.pdfgen.canvas import Canvas

    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    canvas = Canvas(None, encrypt=password)
    for page in pages:
        if page is None:
            canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 50, 50)
        else:
            if picture:
                canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, *picture)
            text = canvas.beginText(50, 800)
            text.setFont("STSong-Light", 12)
            text.textLines(page)
            canvas.drawText(text)
        canvas.showPage()
    return canvas.getpdfdata()


def docx(rows=ROWS, body_xml=""):
    from docx import Document
    from docx.oxml import parse_xml

    document = Document()
    paragraph = document.add_paragraph("长期护")
    paragraph.add_run("理保险").bold = True
    document.sections[0].header.paragraphs[0].text = "页眉示例"
    table = document.add_table(0, len(rows[0]))
    for row in rows:
        for cell, value in zip(table.add_row().cells, row, strict=True):
            cell.text = str(value)
    if body_xml:
        document.element.body.insert(0, parse_xml(body_xml))
    return saved(document.save)


def xlsx(rows=ROWS, formats=None, merged=(), **cells):
    """The rows stand on the second sheet. `formats` gives cells their number formats."""
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.create_sheet("西药")
    for row in rows:
        sheet.append(row)
    for place, value in cells.items():
        sheet[place] = value
    for place, code in (formats or {}).items():
        sheet[place].number_format = code
    for cells in merged:
        sheet.merge_cells(cells)
    return saved(book.save)


def xls(rows=ROWS):
    from xlwt import Workbook

    book = Workbook()
    sheet = book.add_sheet("西药")
    for r, row in enumerate(rows):
        for c, value in enumerate(row):
            sheet.write(r, c, value)
    return saved(book.save)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := BytesIO(), "w", method) as package:
        for name, data in members.items():
            package.writestr(name, data)
    return buffer.getvalue()


def xls_of_records(text, records, version=8):
    """A sheet with one cell, and then these records. Version 5 is Excel 95's, here in GBK."""
    from xlwt.CompoundDoc import XlsDoc

    def part(kind, *records):
        begin = (0x809, pack("<HH12x", 0x600 if version == 8 else 0x500, kind))
        return b"".join(pack("<HH", id, len(x)) + x for id, x in (begin, *records, (0x0A, b"")))

    def string(text, length):
        if version == 8:
            return pack(f"<{length}B", len(text), 1) + text.encode("utf-16-le")
        return pack(f"<{length}", len(data := text.encode("gbk"))) + data

    def book(sheet_at):
        font, style = (
            (0x31, bytes(14) + string("Arial", "B")),
            (0xE0, bytes(20 if version == 8 else 16)),
        )
        sheet = (0x85, pack("<IH", sheet_at, 0) + string("表", "B"))
        return part(
            5, (0x42, pack("<H", 1200 if version == 8 else 936)), font, *[style] * 16, sheet
        )

    stream = book(len(book(0))) + part(0x10, (0x204, bytes(6) + string(text, "H")), *records)
    data = saved(lambda file: XlsDoc().save(file, stream))
    names = (pack("<64sH", x.encode("utf-16-le"), 2 * len(x) + 2) for x in ("Workbook", "Book"))
    return data if version == 8 else data.replace(*names)
