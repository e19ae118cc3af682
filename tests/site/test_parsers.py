import csv
import re
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.demo.site import DemoSite
from scrapy_nhsa.documents.html.body import MAX_DEPTH
from scrapy_nhsa.documents.html.links import forwarding_target
from scrapy_nhsa.documents.html.markdown import text_to_markdown
from scrapy_nhsa.documents.html.text import LayoutError, decode_page, find_date
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.jcms.lists import parse_column, parse_window
from scrapy_nhsa.jcms.urls import JcmsSite
from scrapy_nhsa.sites.cursor import ListRow
from scrapy_nhsa.sites.replies import is_challenge, is_web_page
from tests.support import SHARED, needs_shared

BASE = "http://127.0.0.1:1"
SITE = JcmsSite("https://www.nhsa.gov.cn", BASE)
URL = f"{BASE}/art/2026/1/2/art_104_7.html"
FILE = "/module/download/downfile.jsp?classid=0&filename="


def article(body, head="", below=""):
    html = f'<html><head>{head}</head><body><div id="zoom">{body}</div>{below}</body></html>'
    return parse_article(html, url=URL, site=SITE)


def captured(name):
    return decode_page((SHARED / "nhsa/pages" / name).read_bytes(), "text/html")


def names(links):
    return [link.name for link in links]


@needs_shared
@pytest.mark.parametrize(("column", "total"), [(104, 268), (105, 121)])
def test_a_captured_column_page_gives_its_rows_and_its_true_total(column, total):
    page = parse_column(captured(f"col{column}.html"), url=f"{BASE}/col/col{column}/", site=SITE)
    with (SHARED / "nhsa/rows.tsv").open(encoding="utf-8") as table:
        rows = [
            row for row in csv.DictReader(table, delimiter="\t") if row["column"] == str(column)
        ]
    assert page.rows == [
        ListRow(BASE + r["url"], r["title"], r["index"], r["document_number"], r["publish_date"])
        for r in rows
    ]
    assert (page.total, page.unit, page.fields["webname"]) == (total, "2464", "国家医疗保障局")
    assert len(page.fields["columnid"]) == len(page.fields["unitid"]) == 64


@needs_shared
def test_another_site_of_the_cms_lists_only_a_link_and_a_date():
    window = parse_window(captured("dataproxy_gxt_excerpt.xml"), url=BASE, site=SITE)
    assert window.total == 940
    assert [(row.index, row.publish_date) for row in window.rows] == [
        ("", "2026-06-10"),
        ("", "2026-05-18"),
    ]


@needs_shared
def test_captured_articles():
    policy = parse_article(captured("art_104_21472.html"), url=URL, site=SITE)
    assert (policy.index, policy.document_number) == ("2026-02-00018", "医保办函〔2026〕52号")
    assert policy.text_files == policy.attachments != ()

    news = parse_article(captured("art_14_21766.html"), url=URL, site=SITE)
    assert (news.category, news.publish_date, news.index) == ("医保动态", "2026-08-14", "")
    assert news.text.startswith("编制说明") and "访问次数" not in news.text
    assert [link.suffix for link in news.attachments] == [".xlsx", ".xlsx"]

    linked = article(captured("zoom_104_13857.html"))
    assert len(linked.attachments) == len(linked.text_files) == 1

    [split] = article(captured("zoom_104_14044.html")).attachments
    assert split.name.endswith("的通知.txt")

    [picture] = article(captured("zoom_7_1401.html")).images
    assert picture.url == f"{BASE}/picture/0/244a659ece6b4a398767b9e7fbf2a351.jpg"


@needs_shared
@pytest.mark.parametrize("name", ["nhc_list.html", "nhc_article.html"])
def test_pages_of_another_cms_are_an_unknown_layout_and_no_refusal(name):
    for parse in (parse_column, parse_article):
        with pytest.raises(LayoutError, match="unknown layout"):
            parse(captured(name), url=URL, site=SITE)
    assert not is_challenge(captured(name))


def test_the_demo_column_reads_like_a_real_one():
    demo = DemoSite()
    html = demo.reply("/col/col104/index.html", {}).body.decode()
    page = parse_column(html, url=BASE, site=SITE)
    assert page.total == 60
    assert [row.title for row in page.rows] == [each.title for each in demo.lists[104][:45]]
    assert "...</a>" in html


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1))
def test_any_title_comes_back_from_a_row(title):
    link = f'<a href="/a.html" title="{escape(title)}">cut...</a>'
    cells = f"<span>2026-02-00001</span><span>{link}</span><span>-</span><span>2026-1-2</span>"
    window = parse_window(f"<record><![CDATA[<li>{cells}</li>]]></record>", url=BASE, site=SITE)
    assert window.rows == [ListRow(f"{BASE}/a.html", title, "2026-02-00001", "", "2026-01-02")]


SCRAPS = st.sampled_from(
    [
        *("<p>", "</p>", "<table>", "<tr>", "<td rowspan=3 colspan=²>", "<td colspan=2>", "</td>"),
        *(
            "<a href='http://[x'>",
            "<a href=a.pdf>",
            "</a>",
            "<img src=b.png>",
            "<img>",
            "<ol start=²>",
        ),
        *(
            "<li>",
            "<video src=v.mp4>",
            "<!--",
            "-->",
            "&#0;",
            "&#1;",
            "&#xd800;",
            "&#xfffe;",
            "<?x?>",
        ),
        *(
            "<record>",
            "<![CDATA[",
            "]]>",
            "</record>",
            "<span class=mu-tit-hui>",
            "</span>",
            "<h9>",
        ),
        *("param_1={", "}", "totalRecord:", "<script>", "</script>", "</div>", "<a:b c:d=1>"),
    ]
)


@given(st.lists(SCRAPS | st.text(max_size=5), max_size=25).map("".join))
def test_any_markup_is_parsed_or_called_an_unknown_layout(markup):
    for row in parse_window(markup, url=BASE, site=SITE).rows:
        assert not row.url or row.url.startswith(("http://", "https://"))
    assert is_challenge(markup) in (True, False)
    try:
        parsed = article(markup)
    except LayoutError:
        return
    assert parsed.text or parsed.images or parsed.attachments


def test_text_keeps_words_whole_and_table_rows_on_a_line():
    parsed = article(
        "<p>\u3000\u3000<span>报销</span><b>比\u200b例</b>为70%</p><!-- CMS --><script>x()</script>"
        "<table><tr><td><p>项目</p></td><td>限额</td></tr><tr><td>门诊</td><td>2元</td></tr></table>"
        "一<br>二"
    )
    assert parsed.text == "报销比例为70%\n项目\t限额\n门诊\t2元\n一\n二"
    assert "| 项目 | 限额 |\n| --- | --- |\n| 门诊 | 2元 |" in parsed.markdown


def test_merged_cells_do_not_shift_the_columns():
    parsed = article(
        "<table><tr><td colspan=2>类别</td><td>比例</td></tr>"
        "<tr><td rowspan=2>职工</td><td>门诊</td><td>50%</td></tr>"
        "<tr><td>住院</td><td>a|b</td></tr></table>"
    )
    assert parsed.markdown.splitlines()[2:] == ["| 职工 | 门诊 | 50% |", r"|  | 住院 | a\|b |"]


def test_the_pages_text_never_becomes_markup():
    parsed = article('<p>&lt;script&gt; [a](b) <a href="javascript:go()">链接</a></p>')
    assert parsed.markdown == r"\<script\> \[a\](b) 链接"
    assert text_to_markdown("# 一\n<b>") == "\\# 一\n\n\\<b\\>"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<p> <br></p><div></div>", "blank"),
        ("<div>" * (MAX_DEPTH + 1) + "深", "deep"),
        ("<table>" + "<tr><td colspan=9999 rowspan=9999>宽" * 200, "merged cells"),
    ],
    ids=["blank", "deep", "wide"],
)
def test_a_body_that_cannot_be_a_document_is_refused(body, message):
    with pytest.raises(LayoutError, match=message):
        article(body)


def test_nesting_within_the_limit_and_any_depth_of_styling_are_read():
    assert article("<div>" * (MAX_DEPTH - 2) + "<span>" * 500 + "深").markdown == "深"


def test_files_are_found_in_the_body_and_below_it_but_not_in_the_footer():
    parsed = article(
        f'<a href="{FILE}a.doc"><img src="/module/jslib/icons/word.png">方案</a>'
        '<a href="/download/viewer.html?file=a.pdf">预览</a>'
        '<a href="/art/2026/1/1/art_105_1.html">解读</a><a href="https://example.test/">他站</a>',
        below='<a href="../b.PDF">附件1</a><a href="/download.do?id=9">表.xlsx</a>'
        '<div class="footer"><a href="/report.pdf">年报</a></div>',
    )
    assert [
        (link.url.removeprefix(BASE), link.name, link.suffix) for link in parsed.attachments
    ] == [
        (f"{FILE}a.doc", "方案", ".doc"),
        ("/download/a.pdf", "预览", ".pdf"),
        ("/art/2026/1/b.PDF", "附件1", ".pdf"),
        ("/download.do?id=9", "表.xlsx", ".xlsx"),
    ]
    assert parsed.images == ()


@pytest.mark.parametrize(
    ("body", "in_file"),
    [
        ('<img src="/1.png"><p>文件下载链接：{}</p>', True),
        ("<p>附件：</p><p>1.{}</p>", True),
        ("<p>暂停办理。</p><p>附件：{}</p>", False),
        ('<img src="/1.png"><p>' + "正文。" * 100 + "</p>{}", False),
    ],
)
def test_a_text_file_stands_in_only_for_a_body_with_no_text_of_its_own(body, in_file):
    parsed = article(body.format(f'<a href="{FILE}a.txt">通知</a>'))
    assert names(parsed.text_files) == ["通知"] * in_file


@pytest.mark.parametrize(
    "viewer",
    [
        '<iframe src="/js/pdf/web/viewer.html?file=/attach/1.pdf"></iframe>',
        '<iframe src="/js/pdf/viewer.html?file=..%2F..%2Fattach%2F1.pdf#page=2"></iframe>',
        '<iframe src="about:blank" data-src="/attach/1.pdf#toolbar=0"></iframe>',
        f'<iframe src="https://office.test/op/view.aspx?src={BASE}/attach/1.pdf"></iframe>',
        '<iframe src="/onlinePreview?url=aHR0cDovLzEyNy4wLjAuMToxL2F0dGFjaC8xLnBkZg=="></iframe>',
        '<embed src="/attach/1.pdf" type="application/pdf">',
        '<object data="/attach/1.pdf"></object>',
        '<object classid="clsid:x"><param name="SRC" value="/attach/1.pdf"></object>',
        '<div class="wp_pdf_player" pdfsrc="/attach/1.pdf"></div>',
        '<div id="pdf"></div><script>PDFObject.embed("/attach/1.pdf", "#pdf")</script>',
        """<script>document.write('<a href="/attach/1.pdf">1.pdf</a>')</script>""",
        """<a href="javascript:;" onclick="download('/attach/1.pdf')">下载</a>""",
    ],
)
def test_an_embedded_file_is_an_attachment(viewer):
    parsed = article(f"<p>前文</p>{viewer}<p>后文</p>")
    assert [link.url for link in parsed.attachments] == [f"{BASE}/attach/1.pdf"]
    assert parsed.text.startswith("前文") and parsed.text.endswith("后文")


def test_a_script_that_only_speaks_of_files_adds_none():
    code = "// open('/old.pdf')\nif (x.endsWith('.pdf')) open(base + '/help.pdf')"
    assert not article("正文", below=f"<script>{code}</script>").attachments


@pytest.mark.parametrize(
    ("code", "forwards"),
    [
        ('window.location.href = "{}";', True),
        ("location.replace('{}')", True),
        ("var url = '{}'; top.location = url;", True),
        ("setTimeout(function () {{ location.href = '{}' }}, 3000);", True),
        ("if (isPhone) location.href = '{}'", False),
        ("function go() {{ location.href = '{}' }}", False),
        ("document.cookie = 'a=1'; location.href = '{}'", False),
    ],
)
def test_only_a_script_that_forwards_every_browser_is_followed(code, forwards):
    target = "https://other.test/a.html?id=1"
    assert forwarding_target(f"<script>{code.format(target)}</script>") == target * forwards


def test_a_page_with_only_a_film_is_not_blank():
    assert names(article('<video><source src="/v/a.mp4"></video>').attachments) == ["a.mp4"]


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("2026-01-01 00:30", "2026-01-01"),
        ("日期：2026年1月5日", "2026-01-05"),
        ("2026-02-00024", ""),
        ("2026-02-30", ""),
        ("", ""),
    ],
)
def test_dates(text, day):
    assert find_date(text) == day


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030"])
def test_a_page_that_declares_no_charset_is_read(encoding):
    page = "<p>国家医疗保障局关于做好基本医疗保险参保工作的通知</p>"
    assert decode_page(page.encode(encoding), "text/html") == page


@pytest.mark.parametrize(
    "href", ["http://www.nhsa.gov.cn/a.html", "//WWW.nhsa.gov.cn/a.html#top", " /x/../a.html "]
)
def test_a_page_of_the_site_has_one_url(href):
    assert SITE.resolve(href) == f"{BASE}/a.html"


@given(st.text())
def test_an_id_is_safe_in_a_path_whatever_the_link(href):
    if url := SITE.resolve(href):
        assert re.fullmatch(r"\d+_\w+", SITE.document_id(url, 104), re.ASCII)
        assert SITE.resolve(url) == url


def test_an_article_of_another_site_does_not_take_the_id_of_one_of_ours():
    assert SITE.document_id(URL, 105) == "104_7"
    assert SITE.document_id("https://example.test/art/art_104_7.html", 105).startswith("105_")


def test_challenges_and_error_pages_are_told_from_content():
    assert is_challenge("<html><head><title>x</title><script>go()</script></head><body> </body>")
    assert not is_challenge("")
    assert not is_challenge('<script>a()</script><div id="zoom"></div>')
    assert is_web_page(b"\r\n<!DOCTYPE html><p>error")
    assert not is_web_page(b'<html xmlns:o="urn:schemas-microsoft-com:office:office">')


@given(
    st.sampled_from(["https://a.example", "http://127.0.0.1:8000", "https://a.example/mirror"]),
    st.sampled_from(["", "/", "//b.example/", "https://a.example/", "http://127.0.0.1:8000/"]),
    st.lists(st.sampled_from(["a", "B-_1", "..", ".", "", "医"]), max_size=2),
    st.sampled_from(["", "https://a.example/b/c", "https://b.example/"]),
)
def test_a_plain_link_resolves_as_any_other(base, start, folders, page):
    site, href = JcmsSite("https://a.example", base), start + "/".join([*folders, "a.html"])

    assert site.resolve(href, page) == site.resolve(f"{href}#", page)
