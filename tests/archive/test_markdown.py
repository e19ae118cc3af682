"""Markdown, judged by what a CommonMark renderer makes of it."""

from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml.html import fragment_fromstring
from markdown_it import MarkdownIt

from scrapy_nhsa.documents.html.body import as_shown, read_body

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def body_of(html):
    return read_body(as_shown(fragment_fromstring(html, create_parent="div")))


@pytest.mark.parametrize(
    ("html", "rendered"),
    [
        ("<b>重点：</b>内容", "<strong>重点</strong>：内容"),
        ("见<b>《办法》</b>规定", "见《<strong>办法</strong>》规定"),
        ("<b>一、</b><b>总则：</b>", "<strong>一、总则：</strong>"),
        ("比例<del>70%</del>80%", "比例<s>70</s>%80%"),
        ("注意!<a href='/a b(1)'>附件</a>", '注意!<a href="/a%20b%281%29">附件</a>'),
        ("<a href='script'>script</a>", '<a href="script">script</a>'),
        ("<a href='javascript:go()'>打印</a>", "<p>打印</p>"),
        ("<img src='/a.png' alt='甲]&lt;b&gt;'>", '<img src="/a.png"'),
        ("<pre>```\n&lt;img src=x&gt;</pre>", "<code>```\n&lt;img src=x&gt;\n</code>"),
        ("<ul><li></li><li>甲</li></ul>", "<ul>\n<li>甲</li>"),
        ("<kbd>&lt;b&gt;</kbd>", "<p>&lt;b&gt;</p>"),
        ("运行<code>a*b</code>", "运行<code>a*b</code>"),
    ],
)
def test_it_renders_as_the_page_did(html, rendered):
    assert rendered in RENDERER.render(body_of(html).markdown)


WORDS = [*"甲a1：。!*_`[]()<>#|\\&-+. \n", "```", "<b>", "&lt;", "1. ", "===", "![", "    "]
TAGS = ["b", "i", "p", "div", "pre", "code", "h2", "blockquote", "center", "dd", "kbd"]
TAGS += ["a href='/x'"]
FORMS = [f"<{tag}>{{}}</{tag.split()[0]}>" for tag in TAGS] + [
    "<ul><li>{}</li></ul>",
    "<ol><li>{}</li></ol>",
    "<ol type='a'><li>{}</li></ol>",
    "<table><tr><td>甲</td><td>{}</td></tr></table>",
    "<table><tr><td>甲</td><td>乙</td></tr><tr><td>{}</td><td></td></tr></table>",
    "{}<br>",
]
PAGES = st.recursive(
    st.lists(st.sampled_from(WORDS), max_size=4).map("".join).map(escape),
    lambda inner: st.builds(
        str.format, st.sampled_from([*FORMS, "{}"]), st.lists(inner, max_size=3).map("".join)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(PAGES)
def test_the_words_stay_as_they_are_and_none_becomes_html(html):
    body = body_of(f"<div>{html}</div>")
    blocks = RENDERER.parse(body.markdown)
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "image"}
    shown = fragment_fromstring(RENDERER.render(body.markdown), create_parent="div")
    assert "".join(read_body(shown).text.split()) == "".join(body.text.split())
