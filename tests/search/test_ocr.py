"""The OCR engine itself, on small made-up pictures and on the samples."""

import os
import signal
from contextlib import closing
from io import BytesIO

import pytest
from PIL import Image, ImageDraw

from scrapy_nhsa.archive.text import TextReader
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.model import Limits, UnreadableError
from scrapy_nhsa.documents.ocr import reader as ocr
from scrapy_nhsa.documents.process import ChildProcess
from tests.support import SHARED, needs_shared
from tests.support.pictures import NOTICE, NOTICE_TEXT, drawn, encoded, needs_ocr, scanned_pdf

pytestmark = [needs_ocr, pytest.mark.slow]
LINE = "Made up 1250"


@pytest.fixture(scope="module")
def engine():
    with closing(ocr.Ocr()) as engine:
        yield engine


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_a_notice_reads_in_order_whichever_way_it_was_scanned(engine, angle):
    turned = Image.open(BytesIO(NOTICE)).convert("L").rotate(angle, expand=True)
    assert engine.recognize(encoded(turned)) == NOTICE_TEXT


def test_a_tall_picture_gives_each_line_once_even_where_it_is_cut(engine):
    # The two slices meet at 1,230 pixels, in the middle of the eleventh line.
    lines = [f"Row {1000 + number}" for number in range(20)]
    picture = drawn(*lines, "", pitch=120).crop((0, 0, 700, 2460))
    assert engine.recognize(encoded(picture)).split("\n") == lines


def test_an_illegible_cell_keeps_the_next_in_its_column():
    from scrapy_nhsa.documents.ocr.layout import TextBox, lines_of

    rows = [["类别", "限额", "比例"], ["在职", "800", "70%"], ["退休", "5O0", "75%"], ["~"]]
    boxes = [
        TextBox(
            text,
            0.3 if text in ("5O0", "~") else 0.99,
            200 * x,
            60 * y,
            200 * x + 50,
            60 * y + 20,
            20,
        )
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
    ]
    lines = lines_of(Image.new("L", (500, 300), "white"), boxes)
    assert lines == ["类别\t限额\t比例", "在职\t800\t70%", "退休\t□\t75%"]


def test_a_scanned_table_whose_rows_are_a_guess_is_not_ok():
    from scrapy_nhsa.documents.ocr.layout import TextBox, lines_of

    rows = [["类别", "限额", "比例"], ["在职", "800", "70%"], ["退休", "500", "75%"]]
    rows += [["", "300", "60%"]]
    boxes = [
        TextBox(text, 0.99, 200 * x, 40 * y, 200 * x + 50, 40 * y + 20, 20)
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
    ]
    text = "\n".join(lines_of(Image.new("L", (500, 300), "white"), boxes))

    with TextReader() as reader:
        (file,) = reader.read("a.png", NOTICE, lambda _: text)

    assert (file.status, file.ocr, "lack rules" in file.reason) == ("partial", True, True)
    assert file.text.split() == [cell for row in rows for cell in row if cell]


def scanned_table(rows, skew):
    page = Image.new("L", (900, 520), "white")
    draw = ImageDraw.Draw(page)
    for y, row in enumerate(rows):
        for x, text in enumerate(row):
            left, top = 60 + 260 * x, 60 + 100 * y
            draw.rectangle((left, top, left + 260, top + 100), outline="black", width=2)
            draw.text((left + 14, top + 12), text, "black", font_size=30)
    return encoded(page.rotate(skew, Image.Resampling.BICUBIC, fillcolor="white"))


@pytest.mark.parametrize("skew", [0, 1])
def test_a_lone_dash_in_a_cell_is_read(engine, skew):
    rows = [
        ["Code", "Limit", "Price"],
        ["A101", "-", "12.50"],
        ["A102", "", "-"],
        ["A-3", "-5", "8"],
    ]
    assert engine.recognize(scanned_table(rows, skew)).split("\n") == [*map("\t".join, rows)]


def test_a_scanned_table_gives_rows_over_its_pages(engine):
    first = [["Code", "Drug", "Price"], ["A101", "Made up\ntablets", "12.50"], ["A102", "", "8.00"]]
    second = [["A103", "Syrup", "105.20"], ["A104", "Cream", "7.10"]]
    data = scanned_pdf(scanned_table(first, 1), scanned_table(second, -0.6))

    with TextReader() as reader:
        ((table,),) = (file.tables for file in reader.read("a.pdf", data, engine.recognize))

    assert table.rows == [[text.replace("\n", " ") for text in row] for row in first + second]
    assert table.places == [1, 1, 1, 2, 2]


@needs_shared
def test_ocr_replaces_a_scanners_faulty_text(engine):
    data = (SHARED / "samples/bad-text-layer.pdf").read_bytes()
    with TextReader() as reader:
        (file,) = reader.read("a.pdf", data, engine.recognize)

    assert (file.status, "关于印发" in file.text, "美于" in file.text) == ("ok", True, False)


def photographed_sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(drawn(LINE).rotate(90, expand=True), "JPEG", exif=exif)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: encoded(drawn(LINE, paper=(0, 0, 0, 0), mode="RGBA")), LINE),
        (lambda: encoded(drawn(LINE).convert("CMYK"), "JPEG"), LINE),
        (lambda: encoded(drawn(LINE), "GIF"), LINE),
        (
            lambda: encoded(
                drawn(LINE).convert("I").point(lambda v: v * 200 + 9000).convert("I;16")
            ),
            LINE,
        ),
        (
            lambda: encoded(drawn(LINE), "TIFF", save_all=True, append_images=[drawn("Page 2")]),
            f"{LINE}\nPage 2",
        ),
        (photographed_sideways, LINE),
        (lambda: encoded(drawn("")), ""),
        (lambda: encoded(Image.new("L", (1, 1))), ""),
    ],
    ids=["transparent", "cmyk", "gif", "16 bits", "two pages", "exif", "blank", "one pixel"],
)
def test_a_picture_reads_as_it_is_shown(engine, make, text):
    assert engine.recognize(make()) == text


@pytest.mark.parametrize(
    ("picture", "status", "cause"),
    [
        (NOTICE[:-600], "damaged", "truncated"),
        (b"\x89PNG\r\n\x1a\n<html>", "damaged", "no picture"),
        (b"P6 20000 20000 255\n", "too_large", "150,000,000 pixels"),
        (b"P6 20 900000 255\n", "too_large", "500,000 pixels high"),
    ],
    ids=["cut short", "not a picture", "huge", "endless"],
)
def test_a_bad_picture_is_refused_for_good(engine, picture, status, cause):
    with pytest.raises(UnreadableError, match=cause) as raised:
        engine.recognize(picture)
    assert (raised.value.status, raised.value.retry) == (status, False)


def test_a_hang_costs_one_picture_and_is_worth_another_try(engine, monkeypatch):
    os.kill(engine._child.start().pid, signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(UnreadableError, match="took") as raised:
        patch.setattr(ocr, "SLICE_SECONDS", 0.1)
        engine.recognize(NOTICE)

    assert raised.value.retry
    assert engine.recognize(NOTICE) == NOTICE_TEXT


def test_a_broken_install_is_named():
    with (
        closing(ChildProcess("no_such_engine", Limits(), job="OCR")) as child,
        pytest.raises(NhsaError) as raised,
    ):
        child.start()
    assert raised.match("OCR does not start: .*No module named no_such_engine")


@needs_shared
@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("scanned-notice.pdf", ["卫医政疗便函〔2011〕205号", "110家临床路径管理试点医院"]),
        ("no-unicode-map.pdf", ["门诊共济"]),
    ],
)
def test_the_samples_are_read(engine, name, phrases):
    with TextReader() as reader:
        (file,) = reader.read(name, (SHARED / "samples" / name).read_bytes(), engine.recognize)

    assert (file.status, file.ocr) == ("ok", True)
    assert [phrase for phrase in phrases if phrase in file.text] == phrases
