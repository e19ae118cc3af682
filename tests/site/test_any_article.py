"""Articles in layouts that no profile knows. All are made up."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.sites.any_article import read_article
from scrapy_nhsa.sites.urls import Site
from tests.support.systems import Bureau, page

BASE = "http://127.0.0.1"
SITE = Site(BASE, BASE, "test", body="")
TITLE = "【虚构】关于调整报销比例的通知"
PROSE = "为做好门诊保障工作，经研究，自明年起将报销比例调整为百分之七十，请遵照执行。"


def article(body, below="", site=SITE):
    top = f"<h1>{TITLE}</h1><p>发布时间：2026-01-02 来源：办公室 点击数：12</p>"
    html = page(f"<div>{top}{body}<div>分享到：</div>{below}</div>")
    return read_article(html, url=f"{BASE}/a/1.html", site=site, title=TITLE)


def test_only_the_body_is_read_so_a_second_visit_reads_the_same():
    site = Bureau("trs", 1)
    [notice] = site.rows
    first, second = (
        read_article(site.reply(notice.path, {}).body.decode(), url=BASE + notice.path, site=SITE)
        for _ in range(2)
    )
    assert first == second and first.text.split("\n") == notice.lines
    assert (first.title, first.document_number) == (notice.title, "示医保发〔2025〕1号")
    assert [link.name for link in first.attachments] == ["药品目录"]


def test_a_box_a_disclaimer_and_an_empty_field_are_not_the_articles():
    facts = "<table><tr><td>文号<td><td>关键词<td></table>"
    below = "<p>手机扫一扫打开此页<p>版权与免责声明<p>凡本站注明原创的，转载时须注明出处。"
    below += '<p><a href="http://share.test/share.php?url=x&pic=/a.jpg">微博</a>'
    html = page(f"<div><h1>{TITLE}</h1>{facts}<p>{PROSE * 3}</p>{below}</div><h1>相关信息</h1>")
    read = read_article(html, url=f"{BASE}/a/1.html", site=SITE)
    assert (read.title, read.document_number) == (TITLE, "") and read.text.endswith(PROSE)
    assert not read.attachments


@pytest.mark.parametrize("wrapper", ["{}", "<div>{}</div>", '<div class="TRS_Editor">{}</div>'])
@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>暂停办理。</p>", "暂停办理。"),
        (f"{PROSE}<br>示例局", f"{PROSE}\n示例局"),
        ("<table><tr><td>名称<td>比例<tr><td>虚构片<td>70%</table>", "名称\t比例\n虚构片\t70%"),
        (
            f"<p>{PROSE}</p><p>数据来源：虚构</p><p>时间：每周一</p>",
            f"{PROSE}\n数据来源：虚构\n时间：每周一",
        ),
        (f"<p>会议通知</p><p>时间：1月2日</p><p>{PROSE}</p>", f"会议通知\n时间：1月2日\n{PROSE}"),
        ('<p><a href="1.pdf">全文</a></p>', "全文"),
        ('<p><img src="1.png"></p>', ""),
        ('<iframe src="/pdf/viewer.html?file=/1.pdf"></iframe>', "1.pdf"),
    ],
)
def test_bodies_of_every_kind(wrapper, body, text):
    read = article(wrapper.format(body))
    assert read.text == text and read.publish_date == "2026-01-02"
    assert len(read.attachments + read.images) == (".p" in body)


def test_files_below_the_body_count_and_those_of_the_site_do_not():
    below = """<ul class="fj"><script>document.write('<a href="./P1.doc">方案</a>')</script></ul>"""
    html = page(f'<div><h1>{TITLE}</h1><div id="zoom">{PROSE}</div>{below}</div>')
    html = html.replace("版权所有", '<a href="/report.pdf">年报</a>')
    read = read_article(html, url=f"{BASE}/a/1.html", site=SITE, title=TITLE)
    assert [(link.url, link.name) for link in read.attachments] == [(f"{BASE}/a/P1.doc", "方案")]


@pytest.mark.parametrize(
    "body", [f"<p>系统正在维护。{PROSE}</p>", f'<a href="/1.html">{TITLE}</a>']
)
def test_an_error_page_or_the_home_page_is_no_article(body):
    with pytest.raises(LayoutError):
        read_article(page(body), url=f"{BASE}/1.html", site=SITE, title=TITLE)


def test_a_selector_overrules_the_search():
    body = f'<p>{PROSE}</p><div class="own">只此一句</div>'
    assert article(body, site=replace(SITE, body=".own")).text == "只此一句"
    for selector, message in ((".none", "nothing in it is .none"), ("[[", "no CSS selector")):
        with pytest.raises(LayoutError, match=message):
            article(body, site=replace(SITE, body=selector))


SCRAPS = [
    *(
        "<p>",
        "</p>",
        "<div>",
        "</div>",
        "<td>",
        "<table>",
        "<span id=zoom>",
        "</span>",
        TITLE,
        PROSE,
    ),
    *(
        "<a href=1.pdf>",
        "</a>",
        "<img src=1.png>",
        "来源：",
        "<nav>",
        "<script>",
        "</script>",
        "<!--",
    ),
    *("<div hidden>", "索引号：", "浏览次数：1", "<embed src=1.pdf>", "<html class=zoom>", "<h1>"),
]


@given(st.lists(st.sampled_from(SCRAPS) | st.text(max_size=3), max_size=25).map("".join))
def test_any_markup_is_read_or_called_an_unknown_layout(markup):
    try:
        read = read_article(markup, url=f"{BASE}/1.html", site=SITE, title=TITLE)
    except LayoutError:
        return
    assert read.text or read.images or read.attachments


@pytest.mark.parametrize("body", ["详见附件。", "各市：现将有关事项通知如下，请遵照执行。"])
@pytest.mark.parametrize("mark", ["本站内容未经许可不得转载", "虚ICP备0001号", "网站标识码：0001"])
def test_a_footer_that_is_longer_than_the_notice_is_not_its_body(body, mark):
    footer = f"主办：虚构省医疗保障局 地址：虚构市虚构路一号 {mark}，建议使用现代浏览器访问。"
    top = f"<h1>{TITLE}</h1><div>时间：2026-01-01 访问量：5</div>"
    html = f"<html><body><div>{top}<div><p>{body}</p></div></div><div>{footer}</div></body></html>"
    assert read_article(html, url=f"{BASE}/a/1.html", site=SITE, title=TITLE).text == body


@pytest.mark.parametrize("counter", ["（已下载 {} 次）", " (下载次数：<b>{}</b>)"])
def test_an_attachments_download_counter_makes_no_revision(counter):
    body = f'<p>{PROSE}</p><p>附件：<a href="a.pdf">目录.pdf</a>{counter}</p>'
    first, second = (article(body.format(times)) for times in (12, 13))
    assert first.fingerprint == second.fingerprint and first.text == f"{PROSE}\n附件：目录.pdf"
