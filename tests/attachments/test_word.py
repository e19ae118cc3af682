import struct
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from olefile import OleFileIO
from PIL import Image

from scrapy_nhsa.archive.text import Limits, Table
from scrapy_nhsa.documents.numbering import spell
from scrapy_nhsa.documents.unpack import Unpacker
from scrapy_nhsa.documents.word.doc_file import _level
from tests.support.annexes import docx, saved, zipped
from tests.support.pictures import docx_with_picture, drawn, encoded
from tests.support.word import NAMESPACE, RULES_DOC, level, numbering, paragraph, rules_docx, run

RULES = """虚构的示例办法
规格50μg，年龄≥18岁
4×10⁹/L，CO₂
α干扰素
☑同意
报销80%
详见网站
第九条 总则
（一） 门诊
（二） 住院
第十条 待遇
（一） 药店
第十一条 附则
1. 申请
1.1 材料
2. 审核
1. 重新申请
起付标准表
类别\t\t起付线
职工\t在职\t800元
\t退休\t500元
居民\t\t一档 300元
完
页眉示例"""
WORD_FILES = pytest.mark.parametrize(
    ("name", "make"),
    [("a.docx", rules_docx), ("a.doc", RULES_DOC.read_bytes), ("a.wps", RULES_DOC.read_bytes)],
)


@WORD_FILES
def test_symbols_scripts_numbers_and_merged_cells_read_as_shown(read, name, make):
    file = read(name, make())

    assert [line for line in file.text.splitlines() if line] == RULES.splitlines()
    rows = [
        ["类别", "类别", "起付线"],
        ["职工", "在职", "800元"],
        ["职工", "退休", "500元"],
        ["居民", "居民", "一档 300元"],
    ]
    assert file.tables == (Table("起付标准表", rows), Table("", [["一档", "300元"]]))


@WORD_FILES
def test_pictures_wait_for_ocr_even_if_as_small_as_a_seal(read, name, make):
    def size(picture):
        return "{}x{}".format(*Image.open(BytesIO(picture)).size)

    waiting = read(name, make())
    (recognized,) = Unpacker(Limits(), {}, lambda _: None, size).read(name, make)

    assert (waiting.status, waiting.pictures) == ("partial", 3)
    assert (recognized.status, recognized.text.count("40x20")) == ("ok", 3)


@pytest.mark.parametrize(
    ("offset", "value", "status"), [(10, 0x1300, "encrypted"), (2, 0x68, "unsupported")]
)
def test_a_doc_with_a_password_or_from_word_95_is_marked(read, offset, value, status):
    ole = OleFileIO(file := BytesIO(RULES_DOC.read_bytes()), write_mode=True)
    stream = bytearray(ole.openstream("WordDocument").read())
    struct.pack_into("<H", stream, offset, value)
    ole.write_stream("WordDocument", bytes(stream))

    assert read("a.doc", file.getvalue()).status == status


def test_a_doc_that_is_cut_short_is_never_ok(read):
    data = RULES_DOC.read_bytes()

    statuses = {read("a.doc", data[:size]).status for size in range(100, len(data) - 512, 1500)}

    assert statuses == {"damaged"}


def test_an_equation_keeps_its_fraction_and_power(read):
    def term(tag, text):
        return f"<{tag}><r><t>{text}</t></r></{tag}>"

    fraction = f"<f>{term('num', '1+2')}{term('den', '3')}</f>"
    power = f"<sSup>{term('e', '×10')}{term('sup', '-3')}</sSup>"
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/math"
    body = paragraph(f'<oMath xmlns="{namespace}">{fraction}{power}</oMath>')

    assert read("a.docx", docx(body_xml=body)).text.startswith("(1+2)/3×10⁻³\n")


@pytest.mark.parametrize(
    ("equation", "status", "text"),
    [
        ("<d><e>{1+2}</e></d>{×3}", "ok", "(1+2)×3"),
        ('<d><dPr><begChr val="["/><endChr val=""/></dPr><e>{1}</e><e>{2}</e></d>', "ok", "[1|2"),
        ("{2}<rad><deg>{3}</deg><e>{7+1}</e></rad>", "ok", "2 ³√(7+1)"),
        ('<nary><naryPr><chr val="∑"/></naryPr><sup>{5}</sup><e>{x}</e></nary>', "ok", "∑⁵x"),
        ("<sSup><e>{10}</e><sup>{1.5}</sup></sSup>", "ok", "10^(1.5)"),
        ("{1}<f><num>{1}</num><den>{2}</den></f>", "ok", "1 1/2"),
        ("<eqArr><e>{x=1}</e><e>{2y=4}</e></eqArr>", "ok", "x=1; 2y=4"),
        ("<m><mr><e>{1}</e><e>{2}</e></mr></m>", "partial", ""),
    ],
)
def test_an_equation_keeps_its_brackets_and_signs(read, equation, status, text):
    runs = equation.replace("{", "<r><t>").replace("}", "</t></r>")

    file = read("a.docx", docx(body_xml=paragraph(f'{run("式")}<oMath xmlns="m">{runs}</oMath>')))

    assert (file.status, file.text.splitlines()[0]) == (status, f"式{text}")


def bare_docx(*paragraphs, levels="", styles=""):
    """`levels` are those of list 1."""
    lists = f"""<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>
        <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>"""
    parts = {"document": "".join(paragraphs), "numbering": lists, "styles": styles}
    xml = {f"word/{name}.xml": f"<w:{name} {NAMESPACE}>{x}</w:{name}>" for name, x in parts.items()}
    return zipped(xml | {"[Content_Types].xml": ""})


def test_articles_may_count_on_through_the_chapters(read):
    articles = level(1, "decimal", "第%2条").replace("<w:numF", '<w:lvlRestart w:val="0"/><w:numF')
    levels = level(0, "decimal", "第%1章") + articles + level(2, "decimal", "(%3)")
    paragraphs = (paragraph("", numbering(1, depth)) for depth in (0, 1, 2, 0, 1, 2))

    file = read("a.docx", bare_docx(*paragraphs, levels=levels))

    assert file.text.split() == ["第1章", "第1条", "(1)", "第2章", "第2条", "(1)"]


@pytest.mark.parametrize(("flags", "restarted_by"), [(0, 9), (8, 1)])
def test_a_level_of_a_doc_says_what_restarts_it(flags, restarted_by):
    data = struct.pack("<iBB20xBxH", 1, 0, flags, 1, 0)

    assert _level(data, 0)[0].restarted_by == restarted_by


def test_a_moved_paragraph_leaves_no_number_and_a_hidden_one_skips_its_own(read):
    data = bare_docx(
        paragraph(
            f"<w:moveFrom>{run('乙')}</w:moveFrom>", f"{numbering(1)}<w:rPr><w:moveFrom/></w:rPr>"
        ),
        paragraph(run("甲"), numbering(1)),
        paragraph("", f"{numbering(1)}<w:rPr><w:vanish/></w:rPr>"),
        paragraph(f"<w:moveTo>{run('乙')}</w:moveTo>", numbering(1)),
        levels=level(0, "decimal", "%1."),
    )

    assert read("a.docx", data).text == "1. 甲\n3. 乙"


def styled_docx():
    """`styled.doc` is this made-up file, converted by LibreOffice."""
    from docx import Document

    document = Document()
    document.styles.add_style("Unseen", 1).font.hidden = True
    document.styles.add_style("Repealed", 1).font.strike = True
    document.add_paragraph("隐藏", "Unseen")
    document.add_paragraph("70", "Repealed").add_run("80%").font.strike = False
    return saved(document.save)


@pytest.mark.parametrize("make", [styled_docx, Path(__file__).with_name("styled.doc").read_bytes])
def test_a_paragraphs_style_may_hide_or_strike_its_text(read, make):
    assert read("a.doc", make()).text == "~~70~~80%"


def fielded(code, form=""):
    begin, end = '<w:r><w:fldChar w:fldCharType="begin">', '<w:fldChar w:fldCharType="end"/></w:r>'
    return f"{begin}<w:ffData>{form}</w:ffData></w:fldChar><w:instrText>{code}</w:instrText>{end}"


CHOICES = '<w:result w:val="1"/><w:listEntry w:val="甲"/><w:listEntry w:val="乙"/>'


@pytest.mark.parametrize(
    ("runs", "status", "text"),
    [
        (fielded(r' SYMBOL 109 \f "Symbol" \s 12'), "ok", "μ"),
        (r'<w:fldSimple w:instr="SYMBOL 179 \f Symbol"/>', "ok", "≥"),
        (fielded(r"eq \o\ac(○,11)"), "ok", "⑪"),
        (fielded(r"EQ \* jc2 \o\ad(\s\up 9(yi),医)"), "ok", "医"),
        (fielded(r"EQ \f(1,2)"), "partial", "�"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F021"/></w:r>', "partial", "�"),
        (fielded(r"EQ \o(\s\up 9(1),2)"), "partial", "�"),
        (fielded("FORMCHECKBOX", "<w:checkBox><w:checked/></w:checkBox>"), "ok", "☑"),
        (fielded("FORMCHECKBOX", '<w:checkBox><w:default w:val="0"/></w:checkBox>'), "ok", "□"),
        (fielded("FORMDROPDOWN", f"<w:ddList>{CHOICES}</w:ddList>"), "ok", "乙"),
        (fielded(f"XE </w:instrText></w:r>{run('索引')}<w:r><w:instrText>"), "ok", ""),
        (run("9", '<w:position w:val="8"/>'), "ok", "⁹"),
    ],
)
def test_what_word_draws_after_a_figure_is_read_or_marked(read, runs, status, text):
    file = read("a.docx", bare_docx(paragraph(run("50") + runs + run("g"))))

    assert (file.status, file.text) == (status, f"50{text}g")


def test_a_field_of_a_doc_that_cannot_be_read_is_marked(read):
    ole = OleFileIO(file := BytesIO(RULES_DOC.read_bytes()), write_mode=True)
    link, fraction = (text.encode("utf-16-le") for text in ("HYPERLINK ", r"EQ \f(1,2)"))
    ole.write_stream("WordDocument", ole.openstream("WordDocument").read().replace(link, fraction))

    found = read("a.doc", file.getvalue())

    assert "详见�" in found.text and "1 character(s)" in found.reason


def test_an_embedded_object_is_named_as_unread(read):
    embedded = '<o:OLEObject xmlns:o="urn:schemas-microsoft-com:office:office"/>'
    body = paragraph(f"{run('公式')}<w:r><w:object>{embedded}</w:object></w:r>")

    file = read("a.docx", docx(body_xml=body))

    assert file.status == "partial"
    assert "1 embedded object" in file.reason


@pytest.mark.parametrize(("centimetres", "status"), [(3, "partial"), (0.1, "ok")])
def test_a_picture_that_ocr_cannot_open_is_named_as_unread(read, centimetres, status):
    package = ZipFile(BytesIO(docx_with_picture("见下表", encoded(drawn("")), "", centimetres)))
    parts = {name: package.read(name) for name in package.namelist()}
    parts["word/media/image1.png"] = b"\x01\0\0\0" + bytes(36) + b" EMF"

    file = read("a.docx", zipped(parts))

    assert (file.text, file.status) == ("见下表", status)
    assert ("1 embedded object" in file.reason) == (status == "partial")


def test_words_single_file_web_page_is_read(read):
    from email.message import EmailMessage

    message = EmailMessage()
    message["MIME-Version"] = "1.0"
    message.add_related(
        "<p>4×10<sup>9</sup></p><p>目录</p>", subtype="html", cte="quoted-printable"
    )

    assert read("a.doc", bytes(message)).text == "4×10⁹\n目录"


@pytest.mark.parametrize(
    ("style", "numbers", "spelled"),
    [
        ("chineseCountingThousand", [10, 20, 101, 110, 1005], "十 二十 一百零一 一百一十 一千零五"),
        ("chineseCounting", [12, 101], "十二 一〇一"),
        ("chineseLegalSimplified", [2, 12], "贰 壹拾贰"),
        ("decimalEnclosedCircleChinese", [3, 11], "③ 11"),
        ("lowerRoman", [4, 1990], "iv mcmxc"),
        ("upperLetter", [1, 28], "A BB"),
        ("decimalZero", [7, 12], "07 12"),
    ],
)
def test_numbers_are_spelled_as_word_does(style, numbers, spelled):
    assert [spell(number, style) for number in numbers] == spelled.split()


@given(st.integers(1, 9999))
def test_a_chinese_number_adds_up_to_itself(number):
    total = digit = 0
    for character in spell(number, "chineseCountingThousand"):
        if unit := {"十": 10, "百": 100, "千": 1000}.get(character):
            total, digit = total + (digit or 1) * unit, 0
        else:
            digit = "零一二三四五六七八九".index(character)

    assert total + digit == number
