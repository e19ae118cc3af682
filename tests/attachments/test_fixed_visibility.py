"""A PDF or OFD reads as its pages show, which is not always what they store."""

from io import BytesIO
from zipfile import ZipFile

import pytest
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas

from tests.support.annexes import xlsx, zipped
from tests.support.fixed_pages import Rule, Text, ofd
from tests.support.pictures import drawn, encoded


@pytest.fixture
def canvas():
    return Canvas(None, invariant=True)


@pytest.fixture
def shown(canvas, read):
    def shown():
        file = read("a.pdf", canvas.getpdfdata())
        assert file.status == "ok"
        return file.text

    return shown


def box(canvas, x, y, width, gray=1, alpha=1):
    canvas.saveState()
    canvas.setFillGray(gray, alpha)
    canvas.rect(x, y - 4, width, 16, stroke=0, fill=1)
    canvas.restoreState()


def test_a_figure_that_was_painted_over_gives_way_to_its_correction(canvas, shown):
    canvas.drawString(50, 700, "Limit 500 yuan")
    box(canvas, 78, 700, 22)
    canvas.drawString(78.5, 700, "600")

    assert shown() == "Limit 600 yuan"


def test_text_that_is_covered_and_drawn_again_or_only_highlighted_stays(canvas, shown):
    canvas.drawString(50, 700, "Again")
    box(canvas, 45, 700, 90)
    canvas.drawString(50, 700, "Again")
    canvas.drawString(50, 600, "Marked, 1.5")
    box(canvas, 45, 600, 90, gray=0.5, alpha=0.3)

    assert shown() == "Again\nMarked, 1.5"


def test_white_text_is_read_only_on_a_dark_ground(canvas, shown):
    box(canvas, 45, 700, 90, gray=0)
    canvas.setFillGray(1)
    canvas.drawString(50, 700, "Price, 1.5 - 2")
    canvas.drawString(50, 600, "Secret")

    assert shown() == "Price, 1.5 - 2"


def chinese(canvas, text, y):
    """In a font that is not embedded, and that the machine may well lack."""
    registerFont(UnicodeCIDFont("STSong-Light"))
    canvas.setFont("STSong-Light", 12)
    canvas.drawString(50, y, text)


def test_white_text_is_judged_by_its_ground_even_without_its_font(canvas, shown):
    box(canvas, 45, 700, 90, gray=0)
    canvas.setFillGray(1)
    chinese(canvas, "表头", 700)
    chinese(canvas, "旧价", 600)

    assert shown() == "表头"


def test_covered_text_without_its_font_is_left_out_or_else_not_ok(canvas, read):
    chinese(canvas, "正文", 700)
    chinese(canvas, "旧价", 600)
    box(canvas, 45, 600, 90)

    file = read("a.pdf", canvas.getpdfdata())

    assert (file.text, file.status) in [("正文", "ok"), ("正文\n旧价", "partial")]
    assert file.status == "ok" or "may be covered" in file.reason


def test_text_that_is_cropped_clipped_or_unpainted_is_left_out(canvas, shown):
    canvas.setCropBox((0, 300, 595, 842))
    canvas.drawString(50, 100, "Cropped")
    canvas.addLiteral("q 3 Tr")
    canvas.drawString(50, 500, "Unpainted")
    canvas.addLiteral("Q 50 690 20 30 re W n")
    canvas.drawString(50, 700, "123456")

    assert shown() == "123"


@pytest.mark.parametrize("look", [(0.8, 1), (0, 0.2)])
def test_a_faint_watermark_of_the_texts_own_size_comes_last(canvas, shown, look):
    canvas.drawString(50, 700, "The limit is 500 yuan")
    canvas.drawString(50, 680, "for each year")
    canvas.setFillGray(*look)
    canvas.drawString(110, 701, "Copy 26")

    assert shown() == "The limit is 500 yuan\nfor each year\nCopy 26"


def test_a_form_field_is_read_in_its_place(canvas, shown):
    canvas.drawString(50, 700, "Limit")
    canvas.acroForm.textfield("800", x=80, y=694, width=60, height=18, borderWidth=0)
    canvas.drawString(50, 650, "End")
    canvas.showPage()

    assert shown() == "Limit 800\nEnd"


def test_text_over_other_text_is_not_ok_and_runs_into_no_figure(draw):
    file = draw([Text("起付线为五百元", 50, 200), Text("内部资料", 62, 201)])

    assert (file.status, file.text) == ("partial", "起付线为五百元 内部资料")
    assert "printed over other text" in file.reason


def test_large_text_beside_two_lines_does_not_make_them_one(draw):
    file = draw(
        [Text("第一行的字", 50, 200), Text("第二行的字", 50, 214), Text("章", 200, 214, 34)]
    )

    assert (file.status, file.text.split()) == ("ok", ["第一行的字", "章", "第二行的字"])


def test_text_that_is_printed_twice_to_look_bold_reads_once(draw):
    marks = [Text("代码：300218", 50, 200), Text("：300218", 74.2, 200.2), Text("代", 50.2, 200)]

    assert draw(marks).text == "代码：300218"


def test_a_stacked_fraction_reads_on_one_line_but_an_underline_is_none(draw):
    marks = [Text("比例＝", 50, 200), Text("基金＋自付", 90, 191), Text("总额", 108, 209)]
    marks += [Rule(88, 196, 152, 196), Text("乘百", 154, 200)]
    marks += [Text("标题", 90, 300), Rule(90, 302, 114, 302), Text("正文", 90, 316)]

    assert draw(marks).text == "比例＝(基金＋自付)/总额乘百\n标题\n正文"


def test_the_outline_of_a_character_strikes_nothing(read):
    package = ZipFile(BytesIO(ofd([Text("工期", 50, 200), Rule(50, 196, 62, 196)])))
    stem = b" M 2 -1.5 L 2.3 -1.5 L 2.3 1 L 2 1 C M 0 1 L 4 1 L 4 1.3 L 0 1.3 C</Abbrev"
    parts = {name: package.read(name).replace(b"</Abbrev", stem) for name in package.namelist()}

    assert read("a.ofd", zipped(parts)).text == "工期"


def test_a_look_alike_is_stored_as_the_character(read):
    typed = "⻓期⽤药⻔诊⼾籍"

    assert read("a.ofd", ofd([Text(typed, 50, 200)])).text == "长期用药门诊户籍"
    assert read("a.xlsx", xlsx([[typed]])).tables[0].rows == [["长期用药门诊户籍"]]


def ofd_text(text, color="0 0 0", clip="", facts=""):
    code = f'{clip}<FillColor Value="{color}"/><TextCode X="0" Y="4">{text}</TextCode>'
    return f'<TextObject Boundary="20 100 30 5" Size="4" {facts}>{code}</TextObject>'


def ofd_clip(width, facts=""):
    data = f"<AbbreviatedData>M 0 0 L {width} 0 L {width} 5 L 0 5 C</AbbreviatedData>"
    area = f'<Area><Path Boundary="0 0 {width} 5">{data}</Path></Area>'
    return f"<Clips {facts}><Clip>{area}</Clip></Clips>"


def ofd_with(*objects, picture=b""):
    package = ZipFile(BytesIO(ofd([Text("正文", 50, 200)])))
    end = "".join([*objects, "</Layer>"]).encode()
    parts = {name: package.read(name).replace(b"</Layer>", end) for name in package.namelist()}
    drawing = b'<CompositeGraphicUnit ID="8"><TextCode>x</TextCode></CompositeGraphicUnit></Res>'
    parts["Doc_0/Res.xml"] = parts["Doc_0/Res.xml"].replace(b"</Res>", drawing)
    return zipped(parts | {"Doc_0/Res/a.png": picture})


def ofd_box(color, more=""):
    data = "<AbbreviatedData>M 0 0 L 9 0 L 9 6 L 0 6 C</AbbreviatedData>"
    facts = f'Boundary="19 99.5 9 6" Fill="true" Stroke="false" {more}'
    return f'<PathObject {facts}><FillColor Value="{color}"/>{data}</PathObject>'


@pytest.mark.parametrize(
    ("objects", "text"),
    [
        ([ofd_text("旧价", "255 255 255")], ""),
        ([ofd_box("0 0 90"), ofd_text("表头", "255 255 255")], "表头"),
        ([ofd_text("旧价每片"), ofd_box("255 255 255"), ofd_text("新价")], "新价每片"),
        ([ofd_box("255 255 0"), ofd_text("底色")], "底色"),
        ([ofd_text("高亮"), ofd_box("255 255 0", 'Alpha="90"')], "高亮"),
        ([ofd_text("单价每片", clip=ofd_clip(8))], "单价"),
        ([ofd_text("单价每片", clip=ofd_clip(8), facts='CTM="0.5 0 0 0.5 0 0"')], "单价"),
        (
            [
                ofd_text(
                    "单价每片", "0 0 0", ofd_clip(8, 'TransFlag="false"'), 'CTM="0.5 0 0 0.5 0 0"'
                )
            ],
            "单价每片",
        ),
    ],
)
def test_an_ofds_white_covered_or_clipped_text_is_left_out(read, objects, text):
    file = read("a.ofd", ofd_with(*objects))

    assert (file.text, file.status) == (f"正文\n{text}".strip(), "ok")


@pytest.mark.parametrize(
    ("place", "mode", "text", "reason"),
    [
        ("19 99 9 7", "RGB", "正文\n每片", "only OCR can read 1 picture"),
        ("0 0 210 297", "RGB", "正文\n旧价每片", "only OCR can read 1 scanned page"),
        ("19 90 42 42", "RGBA", "正文\n旧价每片", "only OCR can read 1 picture"),
        ("19 90 99 42", "RGBA", "正文\n旧价每片", "may be covered"),
    ],
    ids=["patch", "scan", "seal", "perhaps clear"],
)
def test_an_ofds_text_under_a_picture_is_read_if_it_may_show(read, place, mode, text, reason):
    image = f'<ImageObject Boundary="{place}" ResourceID="7"/>'

    file = read("a.ofd", ofd_with(ofd_text("旧价每片"), image, picture=encoded(drawn(mode=mode))))

    assert (file.text, file.status) == (text, "partial")
    assert reason in file.reason and ("covered" in file.reason) == ("covered" in reason)
    assert file.ocr == ("scanned" in reason)


@pytest.mark.parametrize(
    ("thing", "reason"),
    [
        (ofd_text("超出边界" * 3), "may be covered or cut off"),
        ('<CompositeObject Boundary="0 0 9 9" ResourceID="8"/>', "embedded object"),
    ],
)
def test_an_ofd_with_text_beyond_its_boundary_or_in_a_drawing_is_not_ok(read, thing, reason):
    file = read("a.ofd", ofd_with(thing))

    assert file.status == "partial" and reason in file.reason


def test_an_ofds_annotations_come_last(read):
    package = ZipFile(BytesIO(ofd([Text("正文", 50, 200)])))
    parts = {name: package.read(name).decode() for name in package.namelist()}
    listed = '<Annotations>Annots/All.xml</Annotations><Pages><Page ID="1"'
    parts["Doc_0/Document.xml"] = parts["Doc_0/Document.xml"].replace("<Pages><Page", listed)
    parts["Doc_0/Annots/All.xml"] = '<A><Page PageID="1"><FileLoc>1.xml</FileLoc></Page></A>'
    parts["Doc_0/Annots/1.xml"] = "<P><Annot><TextCode>已废止</TextCode></Annot></P>"

    assert read("a.ofd", zipped(parts)).text == "正文\n已废止"
