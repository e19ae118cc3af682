"""Made-up Word files with struck and shifted text or with drawings, and a workbook with drawings.

`marks.doc`, `drawn.doc` and `drawn.xls` beside this module are the same, converted by LibreOffice:

    python -m tests.support.marks
    soffice --headless --convert-to doc marks.docx drawn.docx
    soffice --headless --convert-to xls drawn.xlsx
"""

import random
import struct
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from tests.support.annexes import saved, zipped
from tests.support.word import paragraph, run

MARKS_DOC, DRAWN_XLS = (Path(__file__).with_name(name) for name in ("marks.doc", "drawn.xls"))
DRAWN_DOC = MARKS_DOC.with_name("drawn.doc")


def marks_docx():
    from docx import Document
    from docx.oxml import parse_xml

    small, lifted = '<w:position w:val="8"/><w:sz w:val="14"/>', '<w:position w:val="6"/>'
    document = Document()
    for runs in (
        run("限额") + run("5", "<w:strike/>") + run("00", "<w:b/><w:strike/>") + run("600元"),
        run("4×10") + run("9", small) + run("/L"),
        run("整行提升", lifted) + run("2026", f'{lifted}<w:sz w:val="20"/>') + run("年", lifted),
    ):
        document.element.body.sectPr.addprevious(parse_xml(paragraph(runs)))
    return saved(document.save)


def drawn_docx():
    """It has WordArt, a wide EMF, a group with a picture, and a header with a box and a picture."""
    from docx import Document
    from docx.oxml import parse_xml
    from PIL import Image

    def shape(xml):
        vml = 'xmlns:v="urn:schemas-microsoft-com:vml"'
        return parse_xml(paragraph(f"<w:r><w:pict {vml}>{xml}</w:pict></w:r>"))

    def png(width):
        return BytesIO(saved(lambda file: Image.new("L", (width, 8)).save(file, "PNG")))

    document, style = Document(), 'style="position:absolute;width:300pt;height:60pt"'
    document.add_picture(png(8), width=4_000_000)
    link = 'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships" r:id'
    picture = f'<v:imagedata {link}="{document.part.get_or_add_image(png(9))[0]}"/>'
    half = 'style="position:absolute;left:0;top:0;width:900;height:500"'
    for xml in (
        '<v:shapetype id="_x0000_t136" coordsize="21600,21600"><v:path textpathok="t"/>'
        f'</v:shapetype><v:shape type="#_x0000_t136" {style}>'
        '<v:textpath on="t" style="font-family:Arial" string="虚构的红头"/></v:shape>',
        f'<v:group {style} coordsize="1000,1000"><v:shape {half}>{picture}</v:shape>'
        f"<v:oval {half}/></v:group>",
    ):
        document.element.body.sectPr.addprevious(shape(xml))
    header = document.sections[0].header.paragraphs[0]
    header.add_run().add_picture(png(10), width=4_000_000)
    box = f"<v:textbox><w:txbxContent>{paragraph(run('内部资料'))}</w:txbxContent></v:textbox>"
    header._p.addnext(shape(f"<v:rect {style}>{box}</v:rect>"))
    package = ZipFile(BytesIO(saved(document.save)))
    # An EMF's header, one rectangle, and its end.
    emf = struct.pack("<10I4s3I", 1, 88, 0, 0, 99, 99, 0, 0, 2000, 2000, b" EMF", 65536, 132, 3)
    emf += struct.pack("<19I", 1, 0, 0, 0, 99, 99, 20, 20, 43, 24, 9, 9, 90, 90, 14, 20, 0, 16, 20)
    parts = {name: package.read(name) for name in package.namelist()}
    return zipped(parts | {"word/media/image1.png": emf})


def drawn_xlsx():
    """Its picture is noise, so that it needs more than one record of an XLS file."""
    import xlsxwriter
    from PIL import Image

    noise = Image.frombytes("L", (100, 100), random.Random(0).randbytes(10_000))
    picture = BytesIO(saved(lambda file: noise.save(file, "PNG")))

    def write(file):
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet("表")
            sheet.write("A1", "虚构的附表")
            sheet.insert_image("A3", "table.png", {"image_data": picture})
            sheet.insert_textbox("E3", "注：不含退休人员")

    return saved(write)


if __name__ == "__main__":
    Path("marks.docx").write_bytes(marks_docx())
    Path("drawn.docx").write_bytes(drawn_docx())
    Path("drawn.xlsx").write_bytes(drawn_xlsx())
