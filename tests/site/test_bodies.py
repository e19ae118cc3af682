"""A body's text is what a reader sees. Every page here is made up."""

from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.documents.html.signature import Signature, find_signature
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.documents.model import Table
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.sites.urls import Site

BASE = "http://127.0.0.1:1"
HOTLINE = "打击欺诈骗保举报电话：010-00000001，010-00000002；邮箱：jubao@example.test。"
CLOSING = f"中国医保，一生守护！维护医保基金安全，人人有责！{HOTLINE}"
MERGED = (
    "<p>起付标准</p><table><tr><th colspan=2>类别<th>起付线<th>比例"
    "<tr><td rowspan=2>职工<td>门诊<td>200元<td rowspan=2>70%<tr><td>住院<td>500元"
    "<tr><td colspan=4>注：示例</table>"
)


def article(body, above=""):
    html = f'<html><body>{above}<div id="zoom">{body}</div></body></html>'
    return parse_article(html, url=f"{BASE}/art/art_104_1.html", site=Site(BASE, BASE))


def test_every_cell_stays_under_its_heading():
    parsed = article(MERGED)
    assert [line.split("\t") for line in parsed.text.split("\n")] == [
        ["起付标准"],
        ["类别", "", "起付线", "比例"],
        ["职工", "门诊", "200元", "70%"],
        ["", "住院", "500元", ""],
        ["注：示例", "", "", ""],
    ]
    assert "| 职工 | 门诊 | 200元 | 70% |\n|  | 住院 | 500元 |  |" in parsed.markdown
    (table,) = parsed.tables
    assert (table["name"], table["rows"][2]) == ("起付标准", ["职工", "住院", "500元", "70%"])


def test_a_documents_tables_come_from_its_text_where_it_has_no_others():
    facts = {"id": "1", "url": "u", "column_id": 1, "title": "t"}
    plain = Document(**facts, content="前言\n表1\na\tb\tc\n\t2\n结语")
    assert tables_of(plain) == [Table("表1", [["a", "b", "c"], ["", "2", ""]])]
    merged = Document(**facts, tables=list(article(MERGED).tables))
    assert tables_of(merged)[0].rows[0] == ["类别", "类别", "起付线", "比例"]


@st.composite
def tilings(draw):
    """A table of merged cells: its markup, and the cell that covers each place."""
    height, width = draw(st.integers(1, 5)), draw(st.integers(2, 5))
    grid = [[f"h{x}" for x in range(width)]] + [[None] * width for _ in range(height)]
    markup = "<table><tr>" + "".join(f"<th>{name}</th>" for name in grid[0]) + "</tr>"
    for y, row in enumerate(grid[1:], 1):
        markup += "<tr>"
        for x in range(width):
            if row[x] is None:
                free = next((n for n, name in enumerate(row[x:]) if name), width - x)
                across, down = draw(st.integers(1, free)), draw(st.integers(1, len(grid) - y))
                for covered in grid[y : y + down]:
                    covered[x : x + across] = [f"c{y}{x}"] * across
                markup += f"<td colspan={across} rowspan={down}><p><span>c{y}{x}</span></p></td>"
        markup += "</tr>"
    return f"{markup}</table>", grid


@given(tilings())
def test_any_tiling_keeps_its_columns_in_the_text_the_markdown_and_the_rows(tiling):
    markup, grid = tiling
    parsed = article(markup)
    assert parsed.tables[0]["rows"] == grid
    once = [
        [name if name in (f"h{x}" * (y == 0), f"c{y}{x}") else "" for x, name in enumerate(row)]
        for y, row in enumerate(grid)
    ]
    assert [line.split("\t") for line in parsed.text.split("\n")] == [*filter(any, once)]
    lines = parsed.markdown.split("\n")
    del lines[1]
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines] == once


@pytest.mark.parametrize(
    ("body", "text"),
    [
        # Tables
        ("<table><tr><td rowspan=0>a<td>b<tr><td>c<tr><td>d</table>", "a\tb\n\tc\n\td"),
        ("<table><tr><td rowspan=' 2px'>a<td>b<tr><td>c</table>", "a\tb\n\tc"),
        ("<table><thead><tr><td rowspan=2>a<td>b</thead><tr><td>c<td>d</table>", "a\tb\nc\td"),
        ("<table><tfoot><tr><td>c<td>d</tfoot><tbody><tr><td>a<td>b</table>", "a\tb\nc\td"),
        ("<table><tr><td colspan=3>a<td>b<tr><td colspan=3>c<td>d</table>", "a\tb\nc\td"),
        ("<table><form><tr><td>a<td>b</tr></form><caption>表</caption></table>", "表\na\tb"),
        ("<table><tr><td><p>一</p><p>二</p><table><tr><td>a<td>b</table></table>", "一\n二\na\tb"),
        ("<table><tr><td>a<td>b<tr><td><table><tr><td>1<td>2</table><td>c</table>", "a\tb\n1 2\tc"),
        ("<table><tr><td>a<td hidden>x<td>b<tr><td>1<br>2<td>3</table>", "a\tb\n1 2\t3"),
        ("<table><tr><td style='visibility:hidden'>x<td>b</table>", "\tb"),
        # Raised and lowered text
        ("4×10<sup>9</sup>/L，m<sup>2</sup>，10<sup>-3</sup>", "4×10⁹/L，m²，10⁻³"),
        ("10<sup><span>1</span><b>2</b></sup>，CO<sub>2</sub>", "10¹²，CO₂"),
        ("10<sup style='vertical-align:baseline;position:relative;top:-.5em'>9</sup>", "10⁹"),
        ("10<span style='VERTICAL-ALIGN: super'>9</span>", "10⁹"),
        ("10<sup>1.5</sup>，PM<sub>2.5</sub>，甲<sup>®</sup>", "10^(1.5)，PM2.5，甲®"),
        ("50<font face=Symbol>m</font>g<span style='font-family:Symbol'>³</span>1", "50μg≥1"),
        (
            "<s>500</s>600，<span style='text-decoration:line-through'>7</span>8",
            "~~500~~600，~~7~~8",
        ),
        ("10<span style='font-size:8.0pt;position:relative;top:-4.0pt'>9</span>/L", "10⁹/L"),
        ("10<span style='vertical-align:5px'>9</span>/L", "10⁹/L"),
        ("<i style='position:relative;top:-4pt'>20<b style='font-size:9pt'>26</b></i>", "2026"),
        ("20<span style='position:relative;top:-2px;font-size:9pt'>26</span>", "2026"),
        ("<b style='position:relative;top:6px;font-size:2em'>限</b>500", "限500"),
        ("50<i style='font:12pt/2 Symbol'><b style='font-family:inherit'>m</b></i>g", "50μg"),
        ("<b style='text-decoration-line:line-through'>5<s>0</s>0</b>600", "~~500~~600"),
        ("<table><tr style='text-decoration:line-through'><td>1<td>2</table>", "~~1~~\t~~2~~"),
        ("<span style='display:table-cell'>500</span>600", "500\n600"),
        ("10<span style='font-size:9px;vertical-align:top'>9</span>", "10⁹"),
        ("<sup><div>2026年</div></sup>", "2026年"),
        ("<math><msup><mn>10</mn><mn>9</mn></msup><annotation>10^9</annotation></math>", "10⁹"),
        ("<math><mfrac><mn>1</mn><msqrt><mn>2</mn></msqrt></mfrac></math>", "(1)/(√(2))"),
        ("<ruby>医<rt>yi</rt></ruby>保", "医保"),
        ("5<ins>0</ins>0元", "500元"),
        # Lists
        ("<ol><li>甲<li><p>乙</p><p>丙</p></ol>", "1. 甲\n2. 乙\n丙"),
        ("<ol start=3><li>甲<li value=7>乙<li hidden>无<li>丙</ol>", "3. 甲\n7. 乙\n8. 丙"),
        ("<ol reversed><li>甲<li>乙</ol>", "2. 甲\n1. 乙"),
        ("<ol type=I start=4><li>甲<ol type=a start=28><li>乙</ol></ol>", "IV. 甲\nab. 乙"),
        ("<ol start=11 style='list-style-type: cjk-ideographic;'><li>甲</ol>", "十一、甲"),
        ("<ol style='list-style:none'><li>（一）甲</ol><ul><li>乙</ul>", "（一）甲\n乙"),
        # Hidden text
        ("500<span style='display: none !important'>0</span>元", "500元"),
        ("甲<p hidden>无</p><template>无</template><i style='opacity:0'><b>无</b></i>", "甲"),
        ("<div style='font-size:0px'>无<p style='font-size:14px'>甲</p>无</div>", "甲"),
        ("<p style='visibility:hidden'>无<b style='visibility:visible'>甲</b></p>", "甲"),
        ("<p style='font-size:0'><font size=3>甲</font><b style='font:9pt 宋体'>乙</b>无", "甲乙"),
        ("<p style='font-size:0.9em;opacity:0.5'>甲</p>", "甲"),
        ("<div style='visibility:hidden'>脚本随后显示全文</div>", "脚本随后显示全文"),
        # Lines
        ("<pre>1\n2</pre><header>3</header><footer>4</footer>", "1\n2\n3\n4"),
        # The closing line
        (f"<p>正文。</p><p><strong>{CLOSING}</strong></p>", "正文。"),
        (f"<p>正文。<b>{CLOSING[:10]}</b><br>{CLOSING[10:]}</p><p>附件</p>", "正文。\n附件"),
        (f"<p>现公布{HOTLINE}</p>", f"现公布{HOTLINE}"),
    ],
)
def test_the_text_is_what_a_reader_sees(body, text):
    assert article(body).text == text


def test_the_markdown_says_what_the_text_says():
    parsed = article(
        "<ol start=3><li>10<sup>9</sup><li><del>旧</del>新</ol>"
        f"<ol type=a><li>甲<li>乙<b hidden>无</b></ol><ul><li>丙</ul><p><b>{CLOSING}</b></p>"
    )
    assert parsed.markdown == "3. 10⁹\n4. ~~旧~~新\n\na. 甲\n\nb. 乙\n\n- 丙"


def test_a_hidden_file_is_still_kept():
    parsed = article("正文<div style='display:none'><a href=a.pdf>附件</a><img src=b.png></div>")
    assert (parsed.text, len(parsed.attachments), len(parsed.images)) == ("正文", 1, 1)


@pytest.mark.parametrize(
    ("words", "found"),
    [("109", False), ("10⁹/L", True), ("10^9", True), ("4×10", True), ("20m2", True)],
)
def test_a_search_does_not_take_a_power_for_a_number(words, found):
    text = article("4×10<sup>9</sup>/L，20m<sup>2</sup>").text
    assert Query.parse(words).is_in(fold(text)) is found


TAGS = ("p", "div", "span", "b", "table", "tbody", "tr", "td", "th", "caption", "ul", "pre")
ODD = ("td rowspan=2", "td colspan=3", "td rowspan=0", "ol type=i start=-1", "li", "br")


@given(
    st.lists(
        st.sampled_from([*(f"<{tag}>" for tag in TAGS + ODD), *(f"</{tag}>" for tag in TAGS[2:])])
        | st.none(),
        max_size=40,
    )
)
def test_no_markup_loses_or_repeats_a_word(pieces):
    pieces = [piece or chr(0x4E00 + at) for at, piece in enumerate([None, *pieces])]
    parsed = article("".join(pieces))
    words = [piece for piece in pieces if len(piece) == 1]
    for reading in (parsed.text, parsed.markdown):
        assert sorted(char for char in reading if char >= "\u4e00") == words
    for table in parsed.tables:
        assert len({len(row) for row in table["rows"]}) == 1


@given(st.text(), st.sampled_from(["style", "start", "rowspan", "colspan", "face", "value"]))
def test_no_attribute_breaks_the_parser(value, name):
    odd = f'{name}="{escape(value)}"'
    parsed = article(f"甲<ol {odd}><li {odd}>m</ol><table><tr><td {odd}>1<td>2</table>")
    assert parsed.text.startswith("甲")


def test_tables_nested_to_the_limit_are_read():
    assert article("<table><tr><td>甲<td>乙<tr><td>丙<td>" * 49).markdown.count("丙") == 49


def test_many_short_rows_below_a_wide_one_are_refused():
    with pytest.raises(LayoutError, match="1,000,000 places"):
        article("<table><tr>" + "<td>1" * 1001 + "<tr>" * 1001)


@pytest.mark.parametrize(
    ("text", "issuer", "day"),
    [
        ("正文。\n示例医保局\n2026年9月23日\n（主动公开）", "示例医保局", "2026-09-23"),
        (
            "正文。\n示例局办公室\u3000\u3000示例委办公厅\n2026 年 1 月 5 日",
            "示例局办公室 示例委办公厅",
            "2026-01-05",
        ),
        (
            "示例局\n示 例 部\n示 例 局 办 公 室\n2026年1月5日",
            "示例局 示例部 示例局办公室",
            "2026-01-05",
        ),
        ("附件：1.示例小组\n示例局（代章）\n二〇一一年十月二十五日", "示例局", "2011-10-25"),
        ("示例局\n二○二○年十二月二十日", "示例局", "2020-12-20"),
        ("示例中心 ２０２６年１月５日（主动公开）", "示例中心", "2026-01-05"),
        ("示例局\t示例部\n\t2026年1月5日", "示例局 示例部", "2026-01-05"),
        ("示例局\n2026年1月5日\n附件\n示例厅\n2025年2月6日", "示例局", "2026-01-05"),
        ("现予公布。\n局长 某某\n2026年1月5日", "", "2026-01-05"),
        ("成文日期：2026-01-05\n正文。", "", "2026-01-05"),
        ("示例局\n本通知自2026年1月5日", "", ""),
        ("截止时间：\n2026年1月5日", "", ""),
        ("示例局\t2026年1月5日", "", ""),
        ("示例局办公室 2026年1月5日印发", "", ""),
        ("示例局\n2026年2月30日", "", ""),
    ],
)
def test_signatures(text, issuer, day):
    assert find_signature(text) == Signature(issuer, day)


def test_the_table_above_the_body_may_give_the_issuer_and_the_date():
    cell = '<span class="mu-tit-hui">{}：</span><span>{}</span>'.format
    parsed = article("正文", cell("发布机构", "示例局") + cell("成文日期", "2026年1月5日"))
    assert (parsed.issuer, parsed.signed_date) == ("示例局", "2026-01-05")
