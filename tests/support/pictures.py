"""Made-up pictures of text, and files that hold them."""

import os
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

from scrapy_nhsa.documents.ocr.reader import is_installed
from tests.support.annexes import saved

needs_ocr = pytest.mark.skipif(
    not (is_installed() or os.environ.get("CI")), reason="the extra `ocr` is not installed"
)

NOTICE = Path(__file__).with_name("made-up-notice.png").read_bytes()
NOTICE_TEXT = "虚构示例：门诊共济保障办法\n示例发〔2026〕18号\n退休人员 起付线500元 报销75%"


def drawn(*lines, width=700, pitch=44, paper="white", mode="RGB"):
    """The lines in Pillow's own font, which has Latin letters only."""
    image = Image.new(mode, (width, pitch * len(lines) + 30), paper)
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text(
            (20, 15 + pitch * number), line, "black", ImageFont.load_default(24)
        )
    return image


def encoded(image, format="PNG", **options):
    return saved(lambda buffer: image.save(buffer, format, **options))


def scanned_pdf(*pages):
    """Each page is a line of real text, or an image file that fills a small page."""
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(None, pagesize=(400, 400))
    for page in pages:
        if isinstance(page, str):
            canvas.drawString(20, 200, page)
        else:
            canvas.drawImage(ImageReader(BytesIO(page)), 0, 0, 400, 400, preserveAspectRatio=True)
        canvas.showPage()
    return canvas.getpdfdata()


def docx_with_picture(before, picture, after, centimetres=14):
    from docx import Document
    from docx.shared import Cm

    document = Document()
    document.add_paragraph(before)
    document.add_picture(BytesIO(picture), width=Cm(centimetres))
    document.add_paragraph(after)
    return saved(document.save)
