"""Pictures and files that no plain address names: pasted, lazy-loaded or local. All are made up."""

import json
from base64 import b64encode, encodebytes
from dataclasses import replace

import pytest
from PIL import Image
from scrapy.http import HtmlResponse

from scrapy_nhsa.archive.filters import EVERYTHING
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.documents.model import MIB
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.jcms.extractor import nhsa
from scrapy_nhsa.sites import articles, pages
from scrapy_nhsa.sites.any_article import read_article
from scrapy_nhsa.sites.documents import assemble
from scrapy_nhsa.sites.downloads import Download, save_embedded
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.reparse import reparse
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.files import open_files
from tests.support.checks import last_changes
from tests.support.pictures import NOTICE, drawn, encoded
from tests.support.storage import made_up_document, options_of
from tests.support.systems import Notice, serve_bureau, write_spider

SITE = Site("http://127.0.0.1", "http://127.0.0.1")
DOCUMENT = made_up_document()


def data_url(data, kind="image/png"):
    return f"data:{kind};base64,{b64encode(data).decode()}"


PASTED = f'<img src="{data_url(NOTICE)}">'
OTHER = f'<img src="{data_url(encoded(drawn("made up")))}">'
SPACER = data_url(encoded(Image.new("P", (1, 1)), "GIF"), "image/gif")
LAZY = '<img src="/loading.gif" data-src="/1.png">'
TEXT = "<p>虚构的通知。</p>"


def html_of(body):
    return f'<meta charset=utf-8><div id="zoom">{body}</div>'


@pytest.fixture(params=[parse_article, read_article])
def read(request):
    return lambda body: request.param(html_of(body), url=DOCUMENT.url, site=SITE)


def test_a_pasted_picture_is_known_by_its_bytes_however_it_is_written(read):
    wrapped = encodebytes(NOTICE).decode().replace("=", "").replace("+", "%2B")
    article = read(PASTED)
    (picture,) = article.images
    assert (picture.embedded.data, picture.suffix) == (NOTICE, ".png")
    assert article.markdown == f"![]({picture.url})"
    for body in (
        f"<IMG SRC=' DATA:image/jpg;charset=utf-8;BASE64,{wrapped}'>",
        f'<img src="{SPACER}" data-src="{data_url(NOTICE)}" alt="{data_url(NOTICE)}">',
        f'<img src="{data_url(NOTICE)}" data-src="https://elsewhere.test/1.png">',
    ):
        assert read(body).images == (picture,)


@pytest.mark.parametrize(
    ("source", "error"),
    [
        (data_url(NOTICE[:-100]), "damaged"),
        (data_url(b"no picture"), "damaged"),
        ("data:image/png;base64,A", "damaged"),
        ("data:image/png;base64,", "damaged"),
        (r"file:///C:\Users\示例\Temp\ksohtml\wps1.png", "author's computer"),
        ("file://[/1.png", "author's computer"),
        (r"C:\图.png", "author's computer"),
        ("blob:http://127.0.0.1/1-2", "author's computer"),
        ("cid:image001.png@01D", "author's computer"),
    ],
    ids=lambda value: value[:24],
)
def test_a_picture_that_cannot_be_had_is_named(read, source, error):
    article = read(f'<img src="{source}">')
    assert error in article.images[0].embedded.error
    assert "base64" not in repr(article)


@pytest.mark.parametrize(
    "source",
    [SPACER, "/themes/spacer.gif", "data:,", "data:image/svg+xml,%3Csvg viewBox='0 0 9 9'/%3E"],
)
def test_a_spacer_is_no_picture(read, source):
    article = read(f'{TEXT}<img src="{source}">')
    assert (article.images, article.markdown) == ((), "虚构的通知。")
    with pytest.raises(LayoutError):
        read(f'<img src="{source}">')


@pytest.mark.parametrize(
    "body",
    [
        LAZY,
        '<img data-original="/1.png">',
        f'<img src="{SPACER}" data-src="/1.png">',
        '<img src="/images/bg.png" data-original="/1.png">',
        '<img class="lazy" src="/0.png" data-src="/1.png">',
        '<img srcset="/0.png 300w,/1.png 900w, /2.png 600w">',
        '<picture><source srcset="/0.png, /1.png 2x"><img></picture>',
        '<picture><source srcset="/0.webp"><img src="/1.png" srcset="/2.png 2x"></picture>',
        '<img class="lazy" src="/1.png" data-src="https://elsewhere.test/0.png">',
    ],
)
def test_the_picture_that_a_reader_sees_is_taken(read, body):
    assert [each.url for each in read(body).images] == [f"{SITE.base}/1.png"]


@pytest.mark.parametrize(
    "body",
    ['<a href="{}" download="表.pdf">附件</a>', '<a href="{}">附件</a>', '<embed src="{}">'],
)
def test_a_file_within_a_link_is_an_attachment(read, body):
    data = b"%PDF-1.4 made up %%EOF"
    article = read(TEXT + body.format(data_url(data, "application/pdf")))
    assert [(x.suffix, x.embedded.data) for x in article.attachments] == [(".pdf", data)]
    assert "base64" not in repr(article)


def test_a_task_says_that_it_lacks_a_pasted_picture():
    result = nhsa(HtmlResponse(DOCUMENT.url, body=html_of(TEXT + PASTED).encode()))
    assert result.images == [] and "no web address" in result.extra["unread"][0]


@pytest.fixture
def archive(tmp_path):
    options = options_of(NHSA_DATA_DIR=str(tmp_path))
    with open_store(options) as store, open_files(options) as files:
        yield store, files


def crawl(archive, body, *, keeps_page=True):
    store, files = archive
    article = parse_article(html_of(body), url=DOCUMENT.url, site=SITE)
    saved = {
        x: save_embedded(x, files, DOCUMENT.id, MIB)
        if x.embedded
        else Download(files.save(DOCUMENT.id, x.url.encode(), url=x.url, name=x.name))
        for x in article.images
    }
    served = HtmlResponse(DOCUMENT.url, body=html_of(body).encode())
    page = pages.keep_page(store, files, DOCUMENT.id, served, article, SITE, parse_article)
    document = assemble(DOCUMENT.id, Link.of(DOCUMENT), article, saved)
    return store.put(replace(document, page=page if keeps_page else None))


def crawl_with_an_older_parser(archive, body, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(articles, "source_of", lambda image, _: image.get("src", ""))
        patch.setattr(articles, "embedded_file", lambda *_, is_picture: None)
        patch.setattr(pages, "PARSER_VERSION", 2)
        crawl(archive, body, **options)


@pytest.mark.parametrize("keeps_page", [True, False])
@pytest.mark.parametrize("picture", [PASTED, LAZY, '<img src="cid:1">'], ids=range(3))
@pytest.mark.parametrize("text", [TEXT, f"<b>{TEXT}</b>"])
def test_a_picture_that_an_older_parser_missed_is_no_revision(archive, picture, text, keeps_page):
    crawl_with_an_older_parser(archive, TEXT + picture, keeps_page=keeps_page)
    assert [crawl(archive, text + picture) for _ in range(2)] == ["amended", "unchanged"]
    assert crawl(archive, text + OTHER) == "revised"


def test_a_picture_that_is_pasted_on_the_day_of_the_upgrade_is_a_revision(archive):
    crawl_with_an_older_parser(archive, TEXT + PASTED)
    assert crawl(archive, TEXT + PASTED + OTHER) == "revised"


def test_reparse_saves_a_pasted_picture_that_is_within_the_limit(archive):
    store, files = archive
    crawl_with_an_older_parser(archive, TEXT + PASTED)

    def picture(limit):
        (result,) = reparse(store, files, EVERYTHING, parse_article, limit)
        assert result.outcome == "amended"
        return store.get(DOCUMENT.id).document.images[0]

    assert "NHSA_MAX_FILE_MB" in picture(len(NOTICE) - 1)["error"]
    assert files.get(picture(len(NOTICE))["path"]) == NOTICE
    assert crawl(archive, TEXT + PASTED) == "unchanged"


def test_a_crawl_keeps_a_pasted_picture_and_names_the_lost_ones(
    nhsa_project, redis, tmp_path, monkeypatch
):
    bodies = {1: PASTED, 2: f'<img src="{data_url(NOTICE[:-99])}"><img src="file:///C:/1.png">'}
    monkeypatch.setattr(Notice, "lines", property(lambda notice: [bodies[notice.number]]))
    with serve_bureau("trs", 2) as site:
        write_spider(nhsa_project, "sheng", site)
        log = nhsa_project.scrapy("crawl", "sheng").succeed().stdout
        errors = redis.lrange("spider:sheng:errors", 0, -1)
        nhsa_project.scrapy("crawl", "sheng", "-a", "refresh=all").succeed()
    assert last_changes(nhsa_project) == {}
    assert [json.loads(each)["type"] for each in errors] == ["file_missing"] * 2
    assert b64encode(NOTICE)[:12].decode() not in f"{log}{errors}{nhsa_project.documents()}"

    nhsa_project.scrapy("nhsa", "export", f"{tmp_path}/out/").succeed()
    (copy,) = tmp_path.glob("out/*/embedded/*")
    (page,) = tmp_path.glob("out/*/*第1批*.md")
    assert copy.read_bytes() == NOTICE and f"![](embedded/{copy.name})" in page.read_text()
