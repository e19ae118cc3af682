import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import HtmlResponse, Response, TextResponse

from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.tasks.extract import RENDERED, Extractors, UnfitError, signs_of_a_cut
from tests.support import SHARED, annexes, needs_shared
from tests.support.storage import options_of

extract = Extractors(options_of())
URL = "http://pages.test/news/1.html"
PARAGRAPH = "这是为测试编造的一段正文，说明门诊费用的报销比例从百分之六十提高到百分之七十。" * 8
PAGE = f"""<html><head><title>示例新闻</title><meta name="author" content="示例编辑部">
<meta name="keywords" content="医保，门诊, 报销">
<meta property="article:published_time" content="2026-01-05T08:30:00+08:00"></head>
<body><nav><a href="/">首页</a><a href="javascript:print()">打印</a><a href="#top">顶部</a></nav>
<article><h1>示例新闻</h1><p>{PARAGRAPH}<a href="2.html#end">续篇</a></p><img src="a.png">
<table><tr><th>地区</th><th>比例</th></tr><tr><td>甲市</td><td>70%</td></tr></table></article>
<footer>版权所有 2019</footer></body></html>"""

PICTURED = """<html><head><meta charset="utf-8"><meta name="ArticleTitle" content="示例通知"></head>
<body><img src="logo.gif"><div>视力保护色：</div><div>索引号：2026-00001 字号：[ 大 中 小 ]</div>
<div id="zoom"><p><img src="/picture/1.png"></p><p>文件下载链接：<a
href="/module/download/downfile.jsp?filename=1.txt">编造的通知.txt</a></p></div>
<script>share()</script></body></html>"""


def captured(name):
    return HtmlResponse(URL, body=(SHARED / "nhsa/pages" / name).read_bytes())


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_every_field_of_an_ordinary_page_that_declares_no_charset(encoding):
    result = extract("any", HtmlResponse(URL, body=PAGE.encode(encoding)))
    assert (result.title, result.author) == ("示例新闻", "示例编辑部")
    assert result.publish_time == "2026-01-05T08:30:00+08:00"
    assert result.tags == ["医保", "门诊", "报销"]
    assert result.images == ["http://pages.test/news/a.png"]
    assert result.links == ["http://pages.test/", "http://pages.test/news/2.html"]
    assert PARAGRAPH + "续篇" in result.content
    assert "首页" not in result.content and "版权" not in result.content
    assert "| 甲市 | 70% |" in result.markdown


@pytest.mark.parametrize(
    ("body", "flags", "noted"),
    [
        ("<h1>通知公告</h1><ul></ul><script>list()</script>", [], True),
        (f'<div id="app"></div><p>{PARAGRAPH}</p><script src="app.js"></script>', [], True),
        ("<h1>通知公告</h1><ul></ul><script>list()</script>", [RENDERED], False),
        (f"<p>{PARAGRAPH}</p><script>count()</script>", [], False),
        ("<p>今日停诊。</p>", [], False),
    ],
    ids=["list", "application", "rendered", "article", "no script"],
)
def test_a_page_that_a_script_may_fill_says_so(body, flags, noted):
    page = HtmlResponse(URL, body=f"<html><body>{body}</body></html>".encode(), flags=flags)
    result = extract("any", page)
    assert result.content
    assert ("render: true" in str(result.extra.get("unread"))) == noted


@pytest.mark.parametrize(
    ("end", "flags", "noted"), [("", ["partial"], 1), ("</html>", ["partial"], 0), ("", [], 0)]
)
def test_a_page_with_no_length_and_no_end_may_be_cut(end, flags, noted):
    response = HtmlResponse("http://127.0.0.1/", body=f"<html><p>text{end}".encode(), flags=flags)
    assert len(signs_of_a_cut(response)) == noted


def test_a_page_without_a_date_gets_none():
    page = f"<html><body><p>{PARAGRAPH}</p><footer>© 2019</footer></body></html>"
    assert extract("any", HtmlResponse(URL, body=page.encode())).publish_time is None


@needs_shared
def test_a_captured_page_of_another_agency():
    result = extract("nhc", captured("nhc_article.html"))
    assert result.title == "关于发布《感染性腹泻诊断标准》等4项法定传染病诊断标准的通告"
    assert result.publish_time == "2026-07-29T09:15:51"
    assert result.content.startswith("国卫通〔2026〕10号\n现发布")
    assert result.content.endswith("国家疾控局\n2026年7月1日")
    assert sum(link.endswith("2026.pdf") for link in result.links) == 4
    assert "[WS271—2026](https://www.nhc.gov.cn/" in result.markdown


@needs_shared
@pytest.mark.parametrize("platform", ["nhsa", "generic"])
def test_a_captured_page_of_the_site(platform):
    result = extract(platform, captured("art_14_21766.html"))
    assert result.title == "国家医保局印发《检验类医疗服务价格项目立项指南（试行）》"
    assert result.publish_time == "2026-08-14T08:30:00"
    assert result.content.startswith("编制说明：")
    assert "662个主项目、114个加收项、7个扩展项" in result.content
    assert sum(link.endswith(".xlsx") for link in result.links) == 2


@pytest.mark.parametrize("platform", ["nhsa", "generic"])
@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_shared)])
def test_a_policy_in_pictures_gives_them_and_its_files_and_says_it_is_unread(platform, real):
    page = HtmlResponse(URL, body=PICTURED.encode())
    result = extract(platform, captured("art_104_21472.html") if real else page)
    assert "视力保护色" not in result.content and result.content.startswith("文件下载链接")
    assert [file["name"][-6:] for file in result.extra["attachments"]] == ["通知.txt"]
    assert [url[-4:] for url in result.extra["pictures"]] == [".png"]
    [unread] = result.extra["unread"]
    assert "were not read" in unread


def test_an_article_with_a_picture_and_a_file_is_not_called_unread():
    page = PAGE.replace("<img", '<p><a href="a.pdf">附件</a></p><img')
    assert extract("any", HtmlResponse(URL, body=page.encode())).extra == {
        "attachments": [{"url": "http://pages.test/news/a.pdf", "name": "附件"}]
    }


@pytest.mark.parametrize(
    ("kind", "mib"), [(TextResponse, 45), (TextResponse, 7), (HtmlResponse, 7)]
)
def test_a_text_that_no_result_can_hold_is_refused_before_its_markdown(kind, mib):
    with pytest.raises(UnfitError, match=r"the text has .* bytes; the limit is 6,291,456"):
        extract("any", kind(URL, body=b"[12345678901234]" * 2**16 * mib))


@pytest.mark.parametrize("platform", ["nhsa", "generic"])
def test_a_page_of_scripts_only_is_no_result(platform):
    with pytest.raises(NhsaError, match=r"no text|no body"):
        extract(platform, HtmlResponse(URL, body=b"<html><script>build()</script></html>"))


def test_plain_text_is_its_own_content_and_an_unreadable_file_says_so():
    assert extract("any", TextResponse(URL, body='{"名": 1}'.encode())).content == '{"名": 1}'
    result = extract("any", Response("http://pages.test/a.bin", body=b"\0\1\2"))
    assert result.content == ""
    assert result.extra["unread"][0].startswith("unsupported")


@given(
    st.lists(
        st.sampled_from(["<p>", "文", "<a href='//['>", "<base href='//['>", "<img src>", "\0"])
    )
)
def test_broken_markup_gives_a_result_or_a_plain_error(parts):
    try:
        result = extract("any", HtmlResponse(URL, body="".join(parts).encode()))
    except NhsaError as error:
        assert "no text" in str(error)
    else:
        assert "文" in result.content


def test_a_governments_article_may_have_a_broken_base_in_its_body():
    html = "<meta name=ArticleTitle content=题><div id=zoom><base href='//['><a href=a>文</a>。"
    assert "文" in extract("any", HtmlResponse(URL, body=html.encode())).content


def test_extractors_are_registered_by_a_setting():
    own = Extractors(options_of(NHSA_TASK_EXTRACTORS="mine=scrapy_nhsa.jcms.extractor.nhsa"))
    with pytest.raises(NhsaError, match="no body"):
        own("mine", HtmlResponse(URL, body=PAGE.encode()))
    for wrong in ("mine", "mine=no.such.function"):
        with pytest.raises(SettingError, match="NHSA_TASK_EXTRACTORS"):
            Extractors(options_of(NHSA_TASK_EXTRACTORS=wrong))


def html(body):
    menu = "".join(f'<li><a href="/{n}">栏目{n}</a></li>' for n in range(8))
    page = f"""<html><head><title>示例通知</title></head><body><div><ul>{menu}</ul></div>
        {body}<div class="sidebar"><p>侧栏的推荐语：{"这不是正文的一部分。" * 4}</p></div>
        <div>版权所有 示例单位</div></body></html>"""
    return HtmlResponse(URL, body=page.encode())


def prose(mark):
    return f"<p>{mark}{PARAGRAPH}</p>"


TABLE = "<table><tr><td>甲市</td><td>〔3〕</td></tr><tr><td>乙市</td><td>〔4〕</td></tr></table>"
LAYOUTS = {
    "several containers": f"""<div class="article-content">{prose("〔1〕")}</div>
        <div class="ad"><a href="/buy">广告</a></div><div class="part2">{prose("〔2〕")}</div>""",
    "several articles": f"<article>{prose('〔1〕')}</article><article>{prose('〔2〕')}</article>",
    "bare text and short lines": f"""<div class="content"><div>示例发〔1〕号</div>{prose("〔2〕")}
        <div>一、〔3〕</div>各单位〔4〕：<br>{prose("〔5〕")}<div>示例局〔6〕</div></div>""",
    "a table and a signature outside": f"""<article>{prose("〔1〕")}{prose("〔2〕")}</article>
        <div>{TABLE}</div><div>示例局〔5〕</div>""",
    "names that look like furniture": f"""<div class="has-sidebar"><article>{prose("〔1〕")}
        <div class="share-of-costs">{prose("〔2〕")}</div><aside>注意〔3〕</aside>{prose("〔4〕")}
        </article></div>""",
    "links in the text": f"""<article>{prose("〔1〕")}<ul><li><a href="/a">办法〔2〕</a></li></ul>
        {prose("〔3〕")}<p><a href="a.pdf">附件〔4〕</a></p>
        <p><a href="/download?id=1">附表〔5〕</a></p><p>数据来源：〔6〕</p></article>""",
    "a layout table in a form": f"""<form><table><tr><td><table><tr><td>{prose("〔1〕")}</td></tr>
        </table></td></tr><tr><td><font>〔2〕{PARAGRAPH}</font></td></tr></table></form>""",
    "a list of links at the end": f"""<article>{prose("〔1〕")}<p>废止〔2〕：</p>
        <ul><li><a href="/a">办法〔3〕</a></li><li><a href="/b">〔4〕</a></li></ul></article>""",
    "a heading that is a link": f"""<article><h2><a href="#a">第〔1〕章</a></h2>{prose("〔2〕")}
        {prose("〔3〕")}</article>""",
    "a heading that is a button": f"""<main><h2><button>问题〔1〕</button></h2>{prose("〔2〕")}
        {prose("〔3〕")}</main>""",
    "words that begin like furniture": f"""<div class="content">{prose("〔1〕")}</div>
        <div class="commentary">{prose("〔2〕")}</div>""",
    "a stray end tag": f"<article>{prose('〔1〕')}</article></body></html>{prose('〔2〕')}",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_main_text_is_whole_and_in_order(layout):
    result = extract("any", html(LAYOUTS[layout]))
    for text in (result.content, result.markdown):
        assert re.findall(r"〔\d〕", text) == re.findall(r"〔\d〕", LAYOUTS[layout])
        assert not re.search("栏目|侧栏|版权|广告", text)
    assert "unread" not in result.extra


def test_a_thread_of_comments_is_read_and_not_its_menu():
    posts = "".join(f'<div class="comment-body">{prose(f"〔{n}〕")}</div>' for n in (1, 2))
    page = f'<html><body><nav><a href="/">首页</a></nav>{posts}</body></html>'
    content = extract("any", HtmlResponse(URL, body=page.encode())).content
    assert content == f"〔1〕{PARAGRAPH}\n〔2〕{PARAGRAPH}"


def test_a_list_keeps_its_numbers():
    result = extract("any", html(f'<article>{prose("")}<ol start="5"><li>戊</li></ol></article>'))
    assert result.content.endswith("5. 戊") and result.markdown.endswith("5. 戊")


def test_a_power_stays_a_power():
    assert "4×10⁹/L" in extract("any", html(prose("4×10<sup>9</sup>/L"))).content


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ('<iframe src="/annex.html?key=s3cret"></iframe>', "the frame /annex.html is missing"),
        ('<embed src="a.pdf">', "the frame a.pdf is missing"),
        (f'<div style="display: none">{prose("第二页")}</div>', "hidden until a reader opens"),
        ('<a href="1_2.html">下一页</a>', "goes on at http://pages.test/news/1_2.html"),
        ('<a href="1_2.html">下一页 &gt;</a>', "goes on at http://pages.test/news/1_2.html"),
        ('<a href="javascript:go(2)">下页</a>', "goes on at a page that a script opens"),
        (f"<div hidden>{TABLE}</div><ol><li>甲</li></ol>", "hidden until a reader opens"),
        ("<aside><p>六岁以下的儿童除外。</p></aside>", "the first begins: 六岁以下"),
        ('<div class="table-footer">注：不含税</div>', "the first begins: 注：不含税"),
        ("<p>即<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math></p>", "formulas"),
    ],
    ids=lambda value: re.sub(r"[^a-z]+", " ", value)[:24],
)
def test_what_the_text_lacks_is_said(more, said):
    [unread] = extract("any", html(f"<article>{prose('第一页')}{more}</article>")).extra["unread"]
    assert said in unread


@pytest.mark.parametrize("body", [b"%PDF-1.7\n\0", annexes.pdf("")], ids=["damaged", "blank"])
def test_a_document_that_gives_no_text_is_no_result(body):
    with pytest.raises(UnfitError, match="the file gave no text"):
        extract("any", Response("http://pages.test/download", body=body))


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.xls", "a.zip"])
def test_a_file_that_is_not_the_document_of_its_name_is_no_result(name):
    with pytest.raises(UnfitError, match="the file gave no text"):
        extract("any", Response(f"http://pages.test/{name}", body=b"\0\1\2"))
