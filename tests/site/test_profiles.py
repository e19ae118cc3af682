"""Each way of paging, read in this process."""

from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa import profiles
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.profiles import Column, NextLink, Numbered, OnePage, Trs
from scrapy_nhsa.profiles.survey import survey
from scrapy_nhsa.sites.cursor import ListReadError, ListReply
from scrapy_nhsa.sites.replies import has_its_end
from scrapy_nhsa.sites.row_dates import short_date
from scrapy_nhsa.sites.rows import find_rows
from scrapy_nhsa.sites.urls import Site
from tests.support import SHARED, needs_shared
from tests.support.captures import score
from tests.support.systems import LIST, SYSTEMS, bureau, page

BASE = "http://127.0.0.1"
SITE = Site(BASE, BASE, "test", body="")


def reply_to(site, url, form=""):
    fields = dict(parse_qsl(urlsplit(url).query) + parse_qsl(form))
    answer = site.respond(url.removeprefix(BASE), fields)
    return ListReply(answer.body.decode(), url, SITE) if answer.status == 200 else answer.status


def read(site, profile=None, between=lambda: None):
    """The cursor at the list's end, and the rows at each position."""
    address, written, _ = SYSTEMS[site.site.system]
    profile = profile or eval(written, vars(profiles))
    cursor, seen = Column("政策文件", address, profile).cursor(1, SITE), []
    while cursor.step != "complete":
        request = cursor.request()
        if isinstance(reply := reply_to(site, request.url, request.body.decode()), int):
            cursor.recover(f"HTTP {reply}")
        elif (taken := cursor.advance(reply))[1]:
            seen[taken[1].start :] = taken[0]
        cursor = profile.cursor(cursor.state)
        between()
    return cursor, [(row.url.removeprefix(BASE), row.title, row.publish_date) for row in seen]


def listed(site):
    return [(notice.path, notice.title, str(notice.day)) for notice in site.site.rows]


def html(text):
    return ListReply(page(text), BASE + LIST, SITE)


ROWS = bureau("trs", 3).site._list(1)


@pytest.mark.parametrize("count", [1, 11, 47])
@pytest.mark.parametrize("system", SYSTEMS)
def test_each_system_is_recognised_and_read_whole(system, count):
    site, (address, profile, proof) = bureau(system, count), SYSTEMS[system]
    found = survey(reply_to(site, SITE.resolve(address)), address)
    assert found.profile == eval(profile, vars(profiles))
    cursor, rows = read(site)
    assert rows == listed(site)
    assert cursor.proof == proof or count == 1
    assert not cursor.looks_capped


@pytest.mark.parametrize("system", ["trs", "ucap", "nanfang", "links"])
@pytest.mark.parametrize("fault", ["answers HTTP 404", "repeats page 1", "holds no rows"])
def test_a_page_that_is_missing_repeated_or_empty_is_an_error(system, fault):
    site = bureau(system)
    first = site.respond(LIST, {}).body
    status, body = {"a": (404, ""), "r": (200, first), "h": (200, page(""))}[fault[0]]
    site.answer("index_3", status, body)
    with pytest.raises(ListReadError, match=rf"page \d {fault}"):
        read(site)


@pytest.mark.parametrize("system", ["jpaas", "gkmlpt", "lonsun", "xxgk", "gov_cn"])
def test_an_endpoint_that_gives_page_1_for_every_page_is_an_error(system):
    site = bureau(system)
    rows = site.site._rows
    site.site._rows = lambda number, size=None: rows(1, size)
    with pytest.raises(ListReadError, match="page 2 repeats page 1"):
        read(site)


def test_fewer_rows_than_the_site_counts_are_an_error():
    site = bureau("ucap")
    site.after = lambda _, reply: replace(reply, body=reply.body.replace(b",47)", b",48)"))
    with pytest.raises(ListReadError, match="stops at 47 of its 48 records"):
        read(site)


@pytest.mark.parametrize("system", ["ucap", "jpaas", "gkmlpt"])
@pytest.mark.parametrize("edit", ["publish", "withdraw"])
@pytest.mark.parametrize("after", [1, 2, 3])
def test_a_list_that_changes_while_it_is_read_loses_no_row(system, edit, after):
    site, replies = bureau(system, 60), []
    before = listed(site)

    def change():
        replies.append(1)
        if len(replies) == after:
            site.site.publish() if edit == "publish" else site.site.withdraw(site.site.rows[0])

    assert set(read(site, between=change)[1]) >= set(before) & set(listed(site))


@pytest.mark.parametrize(("system", "count"), [("ucap", 40), ("trs", 30), ("gkmlpt", 100)])
def test_a_list_that_ends_exactly_on_a_page_looks_capped(system, count):
    assert read(bureau(system, count))[0].looks_capped


def test_an_address_of_ones_own_is_read_until_its_pages_end():
    site = bureau("links")
    cursor, rows = read(site, Numbered("index_{page}.html"))
    assert (rows, cursor.proof) == (listed(site), "none")


def test_a_count_of_nothing_is_believed_only_of_an_empty_list():
    assert read(bureau("ucap", 0))[1] == []
    site = bureau("links")
    site.after = lambda _, x: replace(x, body=x.body + "共0条 共0页".encode())
    cursor, rows = read(site)
    assert (rows, cursor.proof) == (listed(site), "none")


@needs_shared
def test_the_captured_lists_and_articles_are_read_rightly():
    wrong = {
        x["file"]: misses.keys() - {"own title", "own date"}
        for x, misses in score(SHARED / "sites")
    }
    assert len(wrong) == 53 and not any(wrong.values())


def test_a_reply_of_rows_alone_needs_no_end_of_a_page():
    assert has_its_end(ROWS) and not has_its_end(ROWS[:-5])


def test_a_redesign_is_an_error_and_no_list_of_one_page():
    with pytest.raises(LayoutError, match="no pager of Trs"):
        read(bureau("links"), Trs())


@pytest.mark.parametrize(
    "link",
    [
        '<a href="p2.html">下页</a>',
        '<select><option value="./">第1页<option value="p2.html">第2页</select>',
        '转到<select><option value="p1.html">1<option value="p2.html">2</select>页',
        '<a href="p2.html">[下一頁]</a>',
        '<a href="p2.html">Next »</a>',
        '<a href="p2.html">›</a>',
        '<a href="p2.html">下 一 页</a>',
        '<a href="p2.html">下一页 Next</a>',
        '<a href="p2.html">第2页</a>',
        '<a href="p2.html"><img src="n.gif" alt="后一页"></a>',
        '<li class="next"><a href="p2.html"></a></li>',
        '<b>1</b><a href="p2.html">2</a><a href="p3.html">往后翻翻</a>',
        """<a href="javascript:;" onclick="go(this,'/zcwj/p2.html')">下一页</a>""",
    ],
)
def test_the_next_page_however_it_is_worded(link):
    assert NextLink().pager(html(ROWS + link)).next == f"{BASE}/zcwj/p2.html"


@pytest.mark.parametrize("label", ["»", "&gt;&gt;", "加载更多", '<img src="n.gif">'])
def test_a_vague_link_is_the_next_page_only_if_its_address_says_so(label):
    link = '<a href="index_{}.html">' + label + "</a>"
    assert NextLink().pager(html(ROWS + link.format(2))).next == f"{BASE}/zcwj/index_2.html"
    assert not NextLink().pager(html(ROWS + link.format(9))).next


@pytest.mark.parametrize(
    "pager",
    [
        '<a href="javascript:go(2)">下一页</a>',
        '<a onclick="next()">下一页</a> 共3页',
        '<p><a onclick="next()">下一页</a><b>1/3</b></p>',
        '<select onchange="goPage(this.value)"><option>1<option>2</select>',
        '<a href="javascript:nextPage()">下一页</a>',
        '<a href="javascript:;" id="n">下一页</a>',
        "<button>加载更多</button>",
        '<p class="pages"><b>1</b><a href="#">2</a></p>',
        '<div id="p"></div><script>$("#p").draw({totalPage: 5})</script>',
        '<div data-total-pages="5"></div>',
        '<script>laypage.render({elem: "p", count: n})</script>',
    ],
)
def test_a_next_page_that_only_a_script_knows_is_not_taken_for_the_end(pager):
    site = bureau("links")
    site.answer(LIST, body=page(ROWS + pager))
    with pytest.raises((LayoutError, ListReadError), match="the address of page 2"):
        read(site)
    cursor = OnePage().cursor({"column": 0})
    assert cursor.advance(html(ROWS + pager))[0] and cursor.step == "complete"


@pytest.mark.parametrize(
    "pager",
    [
        '<a class="disabled" href="javascript:nextPage()">下一页</a>',
        '<p><b>1</b><a href="javascript:void(0)">下一页</a></p>',
        "<a>下一页</a>",
        '<a href="javascript:nextPage()">下一页</a><script>var totalPage = 1</script>',
        '<a href="javascript:nextPage()">下一页</a><select name="page"><option>1</select>',
        '<select name="month"><option>1<option>2</select>',
        '<select name="pageSize"><option>10<option>20</select>',
        '<div class="slides"><a href="#">1</a><a href="#">2</a></div>',
    ],
)
def test_a_list_of_one_page_may_have_an_idle_pager(pager):
    cursor = NextLink().cursor({"column": 0})
    assert cursor.advance(html(ROWS + pager))[0] and cursor.step == "complete"


@pytest.mark.parametrize(
    "pager",
    [
        '<div id="pageDiv"></div><script src="/js/common.js"></script>',
        '<p class="fenye"><script>draw()</script></p><script src="/js/common.js"></script>',
        '<script src="/js/createpage.js"></script>',
    ],
)
def test_a_pager_that_lives_in_another_file_is_noticed_once_the_page_may_be_full(pager):
    full = bureau("trs", 7).site._list(1)
    with pytest.raises(LayoutError, match="the address of page 2"):
        NextLink().cursor({"column": 0}).advance(html(full + pager))
    for body in (ROWS + pager, f'{full}<p class="homepage"></p><script src="a.js"></script>'):
        cursor = NextLink().cursor({"column": 0})
        assert cursor.advance(html(body))[0] and cursor.step == "complete"


@pytest.mark.parametrize(
    "row",
    [
        '<li><a href="/c/">[政策文件]</a><a href="/{n}.html">{title}</a><i>2026-01-0{n}</i></li>',
        '<li><a href="/{n}.html"><h3>{title}</h3><p>摘要</p><span>2026.1.{n}</span></a></li>',
        '<li><a href="/{n}.html">{title}</a> (2026年1月{n}日) <a href="/j{n}.html">图解</a></li>',
        """<li onclick="open('/{n}.html')"><p>{title}</p><p>发布时间：2026/01/0{n}</p></li>""",
        '<li><a href="/{n}.html"><span>2026010{n}</span><p>{title}</p></a></li>',
        '<li><a href="/{n}.html">{title}</a><span>[26-01-0{n}]</span></li>',
        '<li><a href="/{n}.html"><div><p>0{n}</p><p>2026-01</p></div><p>{title}</p></a></li>',
        '<li><div><b>01/0{n}</b><i>2026</i></div><a href="/{n}.html">{title}</a></li>',
        '<li><p>1{n}</p><a href="/{n}.html">{title}</a><p>2026年1月</p><p>{n}日</p></li>',
    ],
)
def test_rows_in_other_layouts(row):
    rows = [(f"{BASE}/{n}.html", f"虚构的第{n}号通知", f"2026-01-0{n}") for n in (1, 2, 3)]
    items = "".join(row.format(n=n + 1, title=x[1]) for n, x in enumerate(rows))
    found = find_rows(html(f"<ul>{items}</ul>")).rows
    assert [(row.url, row.title, row.publish_date) for row in found] == rows


@pytest.mark.parametrize(
    ("texts", "path", "day"),
    [
        (["[09-10]"], "/202509/t20250910_1.html", "2025-09-10"),
        (["[01-02]"], "/202512/t20251231_1.html", ""),
        (["[09-10]"], "/1.html", ""),
        (["99-09-10"], "/1.html", "1999-09-10"),
        (["20261340"], "/1.html", ""),
        (["7", "虚构的通知", "2026-09"], "/1.html", ""),
    ],
)
def test_a_short_date_is_read_and_never_guessed(texts, path, day):
    assert short_date(texts, BASE + path) == day


def test_a_year_in_an_element_of_its_own_stays_in_a_short_title():
    row = '<ul><li><a href="/1.html"><span>2025</span>年报</a><i>2026-01-02</i></li></ul>'
    assert find_rows(html(row)).rows[0].title == "2025年报"


def test_a_list_is_read_to_its_end_by_its_drop_down():
    menu = "".join(f'<option value="p{n}.html">第{n}页' for n in (1, 2, 3))
    cursor = NextLink().cursor({"column": 0, "url": BASE + LIST})
    for number in (1, 2, 3):
        url = cursor.request().url
        assert number == 1 or url == f"{BASE}/zcwj/p{number}.html"
        rows = ROWS.replace(".html", f"{number}.html")
        cursor.advance(ListReply(page(f"{rows}<select>{menu}</select>"), url, SITE))
    assert (cursor.step, cursor.stated_length) == ("complete", "3 pages")


def test_a_table_gives_the_day_of_publication_and_the_number_and_keeps_a_row_without_a_link():
    head = "<tr><th>标题</th><th>文号</th><th>成文日期</th><th>发布日期</th></tr>"
    cells = "<td>示发〔2026〕1号</td><td>2026-01-01</td><td>2026-01-05</td></tr>"
    titles = ('<a href="/1.html">虚构的第一号通知</a>', "虚构的第二号通知")
    table = head + "".join(f"<tr><td>{title}</td>{cells}" for title in titles)
    first, second = find_rows(html(f"<table>{table}</table>")).rows
    assert (first.document_number, first.publish_date) == ("示发〔2026〕1号", "2026-01-05")
    assert (second.url, second.title) == ("", "虚构的第二号通知")


SCRAPS = [
    *("<ul>", "<li>", "</li>", "<tr>", "<td>", "<a>", "</a>", "2026-01-02", "虚构的一个很长的标题"),
    *(
        "<a href='/2026/1.html'>",
        "<a href='http://[x'>",
        "下一页",
        "共0页",
        "<!--",
        "-->",
        "{",
        "[",
    ),
    *('createPageHTML(0,0,"[","")', '"title":1,"url":2}', "<base href='//['>", "maxPageNum=1"),
]


@given(st.lists(st.sampled_from(SCRAPS) | st.text(max_size=3), max_size=30).map("".join))
def test_any_page_is_surveyed_or_called_an_unknown_layout(text):
    try:
        found = survey(ListReply(text, BASE + LIST, SITE))
    except LayoutError:
        return
    assert all(not row["url"] or row["url"].startswith("http") for row in found.to_dict()["rows"])
