"""Pages of the CMS in other templates than the four main columns'."""

import pytest

from scrapy_nhsa.archive.revisions import fingerprint
from scrapy_nhsa.demo.site import DemoSite
from scrapy_nhsa.documents.html.text import decode_page
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.jcms.lists import parse_column, parse_window
from scrapy_nhsa.sites.cursor import ListRow
from scrapy_nhsa.sites.replies import TooLargeError, has_its_end, is_challenge
from scrapy_nhsa.sites.urls import Site
from tests.support import SHARED, needs_shared

BASE = "http://127.0.0.1:1"
AT = {"url": f"{BASE}/art/2026/1/2/art_104_7.html", "site": Site("https://home.test", BASE)}
BEGIN, END = "<!--ZJEG_RSS.content.begin-->", "<!--ZJEG_RSS.content.end-->"


def captured(name):
    return decode_page((SHARED / "nhsa/pages" / name).read_bytes())


def window(*records):
    return parse_window("".join(f"<record><![CDATA[{x}]]></record>" for x in records), **AT)


@pytest.mark.parametrize("body", ["<p>甲</p><p>乙</p>", "甲<br>乙", "<p>甲</p></div></div><p>乙"])
def test_without_zoom_the_body_lies_between_the_markers(body):
    head = '<meta name="articletitle" content="【虚构】"><meta name="PUBDATE" content="2026-1-2">'
    html = f'{head}<div><p>栏目</p>{BEGIN}{body}{END}<p>打印</p><a href="/a.pdf">附件</a></div>'
    article = parse_article(html, **AT)
    assert (article.title, article.publish_date) == ("【虚构】", "2026-01-02")
    assert article.text == "甲\n乙"
    assert [link.name for link in article.attachments] == ["附件"]


@pytest.mark.parametrize("stray", ["</body>", "</html>", "</div>", "</div></div></BODY ></html>"])
def test_a_stray_closing_tag_cuts_no_text_and_an_upgrade_sees_no_change(stray):
    zoom = f'<div id="zoom">{BEGIN}<p>甲</p>{stray}<p>乙</p>{END}</div>'
    article = parse_article(f"<html><body><div>{zoom}</div><p>页脚</p></body></html>", **AT)
    assert article.text == "甲\n乙"
    assert article.fingerprint == fingerprint("甲")  # All that release 0.1.0 read.


@needs_shared
def test_captured_articles_of_other_sites():
    jiangsu = parse_article(captured("jcms_jiangsu_excerpt.html"), **AT)
    assert jiangsu.text.startswith("苏工信新材") and jiangsu.text.endswith("进行监督。")
    shandong = parse_article(captured("jcms_shandong_excerpt.html"), **AT)
    assert shandong.text.startswith("各市") and shandong.publish_date == "2026-09-28"
    assert [link.suffix for link in shandong.attachments] == [".docx"]


@needs_shared
def test_a_captured_column_gives_its_name_and_its_pagers_window():
    page = parse_column(captured("col105.html"), **AT)
    assert (page.name, page.per_page, page.window) == ("政策解读", 15, 45)


@pytest.mark.parametrize(
    ("record", "index", "number"),
    [
        ("<tr><td>A-1</td><td>{link}</td><td>发1号</td><td>2026-01-02</td></tr>", "A-1", "发1号"),
        ("<tr><td>1</td><td>{link}</td><td>某司</td><td>2026-01-02</td></tr>", "", ""),
        ("<tr><td>2026/1/2</td><td>{link}</td></tr>", "", ""),
        ("<li><span>[2026-01-02]</span>{link}</li>", "", ""),
        ("<li>{link} 2026年1月2日</li>", "", ""),
    ],
)
def test_rows_of_tables_and_other_lists(record, index, number):
    [row] = window(record.format(link='<a href="/a.html">2020年3月4日的通知</a>')).rows
    assert row == ListRow(f"{BASE}/a.html", "2020年3月4日的通知", index, number, "2026-01-02")


def test_a_row_without_a_link_keeps_its_position():
    found = window("<li>无</li>", '<a href="javascript:;">无</a>', '<a href="/a.html">有</a>')
    assert [row.url for row in found.rows] == ["", "", f"{BASE}/a.html"]


@pytest.mark.parametrize(
    ("link", "path"),
    [
        ("""<a href="javascript:void(0)" onclick="window.open('/a.html','_blank')">""", "/a.html"),
        ("""<a href="#" onclick='location.href="/a.html?id=1";return false'>""", "/a.html?id=1"),
        ("""<a href="javascript:show('/a.html', 3)">""", "/a.html"),
        ("""<a href="javascript:;" data-url="/a.html">""", "/a.html"),
        ("""<p onclick="go('/a.html')"><a>""", "/a.html"),
        ("""<a href="javascript:show(123)">""", ""),
        ("""<a href="javascript:;" onclick="go('/art/' + id + '.html')">""", ""),
        ("""<a onclick="phone ? go('/m.html') : go('/a.html')">""", ""),
    ],
)
def test_a_link_is_read_from_a_script_only_where_it_is_plain(link, path):
    [row] = window(f"<li>{link}虚构通知</a><span>2026-01-02</span></li>").rows
    assert row == ListRow(path and BASE + path, "虚构通知", "", "", "2026-01-02")


@pytest.mark.parametrize("parse", [parse_article, parse_column, parse_window])
def test_a_page_of_too_many_tags_is_refused_unparsed(parse):
    html = f'<html><script></script><div id="zoom">{"<b>字</b>" * 900_000}</div></html>'
    with pytest.raises(TooLargeError, match="more than 200,000 tags"):
        parse(html, **AT)
    assert not is_challenge(html)


def test_a_page_cut_anywhere_before_its_closing_tag_lacks_its_end():
    demo = DemoSite({104: 2})
    fields = {"columnid": "col+104/0", "unitid": "unit/104+0", "startrecord": "1", "endrecord": "2"}
    paths = ("/col/col104/index.html", demo.lists[104][0].path, "/module/web/jpage/dataproxy.jsp")
    pages = [demo.reply(path, fields).body.decode() for path in paths]
    for html in (*pages, f"<html><body>{BEGIN}<html><body>贴</body></html>乙{END}</body></html>"):
        whole = html.removesuffix("</html>")
        assert has_its_end(html)
        assert not any(has_its_end(whole[:length]) for length in range(len(whole)))
