"""PDF and OFD, which place each character on a page."""

import random
from io import BytesIO

import pytest
from PIL import Image

from scrapy_nhsa.archive.text import Limits, Table
from scrapy_nhsa.documents.garble import is_garbled
from scrapy_nhsa.documents.unpack import Unpacker
from tests.support.annexes import pdf, saved
from tests.support.fixed_pages import Rule, Text, ofd, placed_pdf, ruled

HEADER = ["编号", "药品", "标准"]


def test_text_reads_in_order_whatever_order_it_is_drawn_in(draw):
    marks = [Text("医保发", 50, 200), Text("〔", 86, 200), Text("2026", 98, 200)]
    marks += [Text("〕号", 122, 200), Text("第二行", 50, 220), Text("第二行", 50, 240)]

    for seed in range(5):
        random.Random(seed).shuffle(marks)
        assert draw(marks).text == "医保发〔2026〕号\n第二行\n第二行"


def test_small_figures_off_the_line_are_superscripts_and_subscripts(draw):
    marks = [Text("乘10", 50, 200), Text("9", 74, 195, 8), Text("每升", 78, 200)]
    marks += [Text("氧", 50, 230), Text("2", 62, 232, 8), Text("小字", 66, 230, 8)]

    assert draw(marks).text == "乘10⁹每升\n氧₂小字"


def test_a_raised_figure_of_full_size_is_a_power_of_the_one_before_it(draw):
    marks = [Text("乘10", 50, 200), Text("9", 74, 196), Text("第", 50, 230), Text("9", 62, 227)]

    assert draw(marks).text == "乘10⁹\n第9"


def test_a_superscript_may_be_as_large_as_a_browser_prints_it(draw):
    assert draw([Text("m", 50, 200), Text("2", 58, 195, 10)]).text == "m²"


def test_two_columns_are_read_in_turn_though_their_lines_are_not_level(draw):
    lines = [f"第{number}档的起付标准由各统筹地区另行规定" for number in "一二三四五六"]
    marks = [
        Text(text, 50 + at // 3 * 250, 200 + at % 3 * 24 + at // 3 * 10)
        for at, text in enumerate(lines)
    ]

    assert draw(marks).text.splitlines() == lines


def test_a_level_watermark_stays_out_of_the_lines_and_cells_under_it(draw):
    table = ruled([["类别", "限额"], ["职工", "800"], ["居民", "500"]])
    marks = [Text("样张2026", 100, y, 40) for y in (215, 500)]

    file = draw([Text("标题", 50, 130, 22), Text("（元）", 94, 130), *table, *marks])

    assert file.text == "标题（元）\n类别\t限额\n职工\t800\n居民\t500\n样张2026"


@pytest.mark.parametrize(("mode", "is_ocr"), [("3 Tr", True), ("0 Tr", False)])
def test_the_unseen_text_that_a_scanner_lays_over_a_page_stands_in_until_ocr(read, mode, is_ocr):
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    canvas, words = Canvas(None), "The made-up deductible is 8O0 yuan for each stay in a year"
    canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, 595, 842)
    canvas.addLiteral(mode)
    canvas.drawString(50, 700, words)

    file = read("a.pdf", canvas.getpdfdata())

    assert (file.text, file.ocr, file.pictures) == (words, is_ocr, 1)
    assert file.status == "partial"
    (again,) = Unpacker(Limits(), {}, len, lambda _: "800").read("a.pdf", canvas.getpdfdata)
    assert (again.status, again.text) == ("ok", "800" if is_ocr else f"800\n{words}")


def test_a_line_through_words_strikes_them_but_an_underline_or_a_long_rule_does_not(draw):
    marks = [Text("限额五百六百元", 50, 200), Rule(74, 196, 98, 196), Rule(98, 202, 122, 202)]
    marks += [Text("压线的字", 100, 300), Rule(50, 296, 400, 296)]

    assert draw(marks).text == "限额~~五百~~六百元\n压线的字"


@pytest.mark.parametrize("number", ["{}", "— {} —", "- {} -", "第{}页 共3页", "{}/3"])
def test_a_sentence_runs_over_pages_without_their_furniture(draw, number):
    pages = [
        [
            Text("示例办法", 250, 50),
            Text(text, 50, 400),
            Text("征求意见", 150, 600, 60, degrees=45),
            Text("示例局印发", 50, 780),
            Text(number.format(page), 280, 800),
        ]
        for page, text in enumerate(["建立门诊", "共济保障", "机制。"], 1)
    ]

    assert draw(*pages).text == "示例办法\n建立门诊\n共济保障\n机制。\n示例局印发\n征求意见"


def test_figures_and_headings_in_the_margins_are_no_furniture(draw):
    first = [Text("附件1", 50, 60), Text("起付线", 50, 400), Text("500", 50, 790)]
    second = [Text("附件2", 50, 60), Text("封顶线", 50, 400), Text("800", 50, 790)]

    assert draw(first, second).text == "附件1\n起付线\n500\n附件2\n封顶线\n800"


def test_two_columns_are_read_one_after_the_other(draw):
    lines = [character * 18 for character in "一二三四五六七八"]
    marks = [Text(line, 50 + at // 4 * 250, 200 + at % 4 * 20) for at, line in enumerate(lines)]

    file = draw([Text("通栏的标题", 250, 150), *sorted(marks, key=lambda mark: mark.y)])

    assert file.text.splitlines() == ["通栏的标题", *lines]


def test_a_ruled_table_keeps_wrapped_merged_and_empty_cells_in_their_columns(draw):
    rows = [["类别", "<", "起付线"], ["职工", "在职\n人员", ""], ["^", "退休", "500元"]]

    file = draw([Text("说明", 50, 400), *ruled(rows), Text("起付标准", 50, 130)])

    assert file.text == "起付标准\n类别\t\t起付线\n职工\t在职人员\n\t退休\t500元\n说明"
    whole = [["类别", "类别", "起付线"], ["职工", "在职人员", ""], ["职工", "退休", "500元"]]
    assert file.tables == (Table("起付标准", whole),)


def test_a_table_that_is_open_at_its_sides_keeps_its_outer_columns(draw):
    rows = [HEADER, ["1", "甲药", "5元"]]
    marks = [m for m in ruled(rows) if not (isinstance(m, Rule) and m.x == m.to_x in (50, 350))]

    assert draw(marks).tables[0].rows == rows


def test_a_table_without_lines_is_found_from_its_gaps(draw):
    rows = [HEADER, ["1", "", "5元"], ["2", "乙药", "6元"]]

    file = draw([m for m in ruled(rows) if isinstance(m, Text)])

    assert (file.tables[0].rows, file.status) == (rows, "ok")


@pytest.mark.parametrize(
    "head", [[["序号", "", "价格"]], [["顺序", "药品", "支付"], ["编号", "名称", "标准"]]]
)
def test_a_table_without_lines_whose_header_is_broken_is_not_ok(draw, head):
    rows = [*head, ["1", "甲药", "5元"], ["2", "乙药", "6元"]]

    file = draw([m for m in ruled(rows) if isinstance(m, Text)])

    assert file.status == "partial" and "lack rules" in file.reason


@pytest.mark.parametrize(
    "last",
    [
        [Text("3", 50, 260), Text("名称很长而越过了价格一栏起点的药", 100, 260)],
        [Text("3", 50, 260), Text("丙药", 100, 260), Text("7.5 8.5", 250, 260)],
    ],
)
def test_a_table_without_lines_whose_columns_run_together_is_not_ok(draw, last):
    rows = enumerate([HEADER, ["1", "甲药", "5元"], ["2", "乙药", "6元"]])
    marks = [
        Text(cell, x, 200 + 20 * at)
        for at, row in rows
        for cell, x in zip(row, (50, 100, 250), strict=True)
    ]

    file = draw(marks + last)

    assert file.status == "partial" and "lack rules" in file.reason
    assert "乙药" in file.text


@pytest.mark.parametrize("earlier", [[], [ruled([HEADER, ["1", "甲药", "5元"]])]])
def test_a_table_that_lacks_the_rule_between_two_columns_of_figures_is_not_ok(draw, earlier):
    marks = ruled([HEADER, ["2", "乙药", "6.5"]])
    price = next(mark for mark in marks if isinstance(mark, Text) and mark.text == "6.5")

    file = draw(*earlier, [*marks, Text("7.5", price.x + 50, price.y)])

    assert file.status == "partial" and "lack rules" in file.reason
    assert file.tables[-1].rows[-1] == ["2", "乙药", "6.5 7.5"]


@pytest.mark.parametrize("repeated", [[], [HEADER]])
def test_a_table_runs_over_pages_and_a_row_that_was_cut_is_whole(draw, repeated):
    pages = [
        ruled([HEADER, ["1", "甲药", "5元"], ["2", "阿司匹林", "6元"]]),
        ruled([*repeated, ["", "肠溶片", ""], ["3", "丙药", "7元"]]),
        [Text("续表", 50, 130), *ruled([*repeated, ["4", "丁药", ""]])],
    ]

    (table,) = draw(*([*page, Text(str(at), 290, 800)] for at, page in enumerate(pages, 1))).tables

    drugs = [["1", "甲药", "5元"], ["2", "阿司匹林肠溶片", "6元"], ["3", "丙药", "7元"]]
    assert table.rows == [HEADER, *drugs, ["4", "丁药", ""]]


def test_a_merged_category_runs_over_pages_but_a_remark_does_not(draw):
    first = ruled([["类别", "药品", "备注"], ["西药", "甲药", "限门诊"], ["^", "乙药", "^"]])
    second = ruled([["", "丙药", ""], ["中药", "丁药", "限住院"]])

    assert draw(first, second).tables[0].rows[2:4] == [
        ["西药", "乙药", "限门诊"],
        ["西药", "丙药", ""],
    ]


def test_a_table_with_other_columns_or_its_own_title_is_another_table(draw):
    rows = [HEADER, ["1", "甲药", "5元"]]
    other = ruled([["地区", "人数"], ["甲省", "9"]], width=120)

    file = draw(ruled(rows), [Text("表二", 50, 130), *ruled(rows)], other)

    assert [(table.name, len(table.rows)) for table in file.tables] == [
        ("", 2),
        ("表二", 2),
        ("", 2),
    ]


def without_unicode_map():
    """Its font is addressed by glyph number, and nothing says which characters those are."""
    data = placed_pdf([Text("建立健全门诊共济保障机制", 50, 200)])
    return data.replace(b"/UniGB-UCS2-H", b"/Identity-H  ").replace(b"(GB1)", b"(XYZ)")


@pytest.mark.parametrize(
    "make", [without_unicode_map, lambda: pdf("!\"#$%&'()*+,- ./0123456 7１９89：:;<=")]
)
def test_a_garbled_page_gives_no_text_and_waits_for_ocr(read, make):
    file = read("a.pdf", make())

    assert (file.status, file.text, file.pictures) == ("no_text", "", 1)
    assert "garbled" in file.reason


@pytest.mark.parametrize(
    ("text", "garbled"),
    [
        ("㱍ハꝩ陌⪢嬘⟌ꡥ僾⯅殲瀄❌鵲淧", True),
        ("¹ú¼ÒÒ½ÁÆ±£ÕÏ¾Ö¹ØÓÚÓ¡·¢", True),
        ("國家醫療保障局關於印發藥品目錄的通知", False),
        ("吲哚美辛、噻嗪、䗪虫、炔诺酮、肟、脒、呋喃唑酮 ★(8) ≥50μg ® 10⁹", False),
        ('Write to "help@example.test" & quote #12; it\'s $5 for each copy of the guide!', False),
    ],
)
def test_nonsense_is_told_from_rare_words(text, garbled):
    assert is_garbled(text) == garbled


def test_founders_stand_ins_for_latin_letters_are_put_right(read):
    assert read("a.pdf", pdf("标准 犐犆犛 犞犪犮犮犻狀犲")).text == "标准 ICS Vaccine"


def test_a_picture_among_the_text_is_read_in_its_place():
    picture = saved(lambda file: Image.new("L", (8, 8)).save(file, "PNG"))
    files = {
        "a.pdf": pdf("附表" * 21, picture=(300, 300)),
        "a.ofd": ofd([Text("附表" * 21, 50, 200)], picture=picture),
    }

    def recognize(data):
        Image.open(BytesIO(data)).load()
        return "图中文字"

    for name, data in files.items():
        (file,) = Unpacker(Limits(), {}, lambda _: None, recognize).read(name, lambda d=data: d)
        assert (file.status, file.text.split()) == ("ok", ["附表" * 21, "图中文字"])
