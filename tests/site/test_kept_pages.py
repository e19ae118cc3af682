"""Kept pages, and how a better reading is told from a change on the site. All are made up."""

import json
from dataclasses import replace

import openpyxl
import pytest
from scrapy.http import HtmlResponse

from scrapy_nhsa.archive.copying import copy_documents, copy_files
from scrapy_nhsa.archive.diffs import diff
from scrapy_nhsa.archive.filters import EVERYTHING
from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.archive.verification import Crawl, verify
from scrapy_nhsa.documents.model import MIB
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.sites import articles, pages
from scrapy_nhsa.sites.documents import assemble
from scrapy_nhsa.sites.downloads import Download
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.reparse import reparse
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.files import open_files
from tests.support.installations import Installation
from tests.support.storage import made_up_document, options_of

SITE = Site("http://127.0.0.1", "http://127.0.0.1")
CLOSING = (
    "中国医保，一生守护！维护医保基金安全，人人有责！"
    "打击欺诈骗保举报电话：010-00000001，010-00000002；邮箱：jubao@example.test。"
)
BODY = (
    "<p>白细胞低于4×10<sup>9</sup>/L。<span hidden>草稿</span></p>"
    "<table><tr><td rowspan=2>职工<td>门诊<td>200元<tr><td>住院<td>500元</table>"
    f"<ol><li>比例为60%。</ol><p>示例医保局</p><p>2026年1月5日</p><p>{CLOSING}</p>"
)
RELEASED = made_up_document(  # What release 0.1.0 made of BODY.
    content="白细胞低于4×109/L。草稿\n职工\t门诊\t200元\n住院\t500元\n比例为60%。\n"
    f"示例医保局\n2026年1月5日\n{CLOSING}"
)
ID = RELEASED.id


class Archive(Installation):
    def __init__(self, folder, **settings):
        super().__init__(folder, **settings)
        self.store, self.files = open_store(self.options), open_files(self.options)
        self.visits = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.store.close()
        self.files.close()

    def crawl(self, body=BODY, file=b"annex", pdf=None):
        """Archive a page as the spider does, and return the outcome."""
        self.visits += 1
        html = f'<meta charset=gbk><p>访问次数：{self.visits}</p><div id="zoom">{body}</div>'
        self.served = HtmlResponse(RELEASED.url, body=html.encode("gbk"))
        article = parse_article(html, url=RELEASED.url, site=SITE)
        saved = {
            link: Download(
                self.files.save(
                    ID, (link.suffix == ".pdf" and pdf) or file, url=link.url, name=link.name
                ),
                file.decode() if link in article.text_files else "",
            )
            for link in article.attachments
        }
        page = pages.keep_page(
            self.store, self.files, ID, self.served, article, SITE, parse_article
        )
        document = assemble(ID, Link.of(RELEASED), article, saved)
        return self.store.put(replace(document, page=page))

    @property
    def document(self):
        return self.store.get(ID).document

    def reparse(self):
        return [
            result.outcome
            for result in reparse(self.store, self.files, EVERYTHING, parse_article, MIB)
        ]

    def verify(self):
        report = verify(Crawl(set(), set()), self.store, self.files, spider="nhsa")
        return [(finding.kind, finding.repairable) for finding in report.findings]


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path) as archive:
        yield archive


@pytest.fixture
def upgrade(monkeypatch):
    """Call it to install a parser that reads more: a figure in words, and a new kind of file."""

    def install():
        read_body = articles.read_body

        def better(body):
            read = read_body(body)
            return replace(read, text=read.text.replace("60%", "百分之六十"))

        monkeypatch.setattr(articles, "read_body", better)
        monkeypatch.setattr(articles, "is_file", lambda url, label: url.endswith((".txt", ".flv")))
        monkeypatch.setattr(pages, "PARSER_VERSION", articles.PARSER_VERSION + 1)

    return install


def test_a_released_document_gains_the_better_text_and_no_change_is_announced(archive):
    archive.store.put(RELEASED)
    assert archive.reparse() == ["no_page"]
    assert [archive.crawl(), archive.crawl()] == ["amended", "unchanged"]
    assert list(archive.store.changes(after=1)) == []
    assert archive.document.content == (
        "白细胞低于4×10⁹/L。\n职工\t门诊\t200元\n\t住院\t500元\n"
        "1. 比例为60%。\n示例医保局\n2026年1月5日"
    )
    assert (archive.document.issuer, archive.document.signed_date) == ("示例医保局", "2026-01-05")


@pytest.mark.parametrize(
    ("added", "outcome"),
    [
        ('<iframe src="/pdf/viewer.html?file=%2Fattach%2F1.pdf"></iframe>', "amended"),
        ('<object data="/attach/1.pdf"></object>', "amended"),
        ('<script>PDFObject.embed("/attach/1.pdf")</script>', "amended"),
        ('<a href="/attach/1.pdf">新附件</a>', "revised"),
    ],
)
@pytest.mark.parametrize("has_text_file", [False, True])
def test_a_file_that_the_first_release_overlooked_is_no_revision(
    archive, tmp_path, added, outcome, has_text_file
):
    label = "viewer.html?file=%2Fattach%2F1.pdf" if "iframe" in added else ""  # All that it kept.
    body, released = BODY, replace(RELEASED, content=label + RELEASED.content)
    if has_text_file:
        body = '<a href="/attach/0.txt">全文</a>'
        with Archive(tmp_path / "first") as first:
            first.crawl(body)
            released = replace(first.document, page=None)
    archive.store.put(released)
    assert archive.crawl(added + body, pdf=b"another") == outcome
    assert len(archive.document.files) == 1 + has_text_file


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("60%", "65%", ["- 比例为60%。", "+ 1. 比例为65%。"]),
        ("<sup>9", "<sup>6", ["- 白细胞低于4×109/L。", "+ 白细胞低于4×10⁶/L。"]),
        ("500元", "600元", ["- 住院\t500元", "+ 住院\t600元"]),
    ],
)
def test_a_real_change_on_the_day_of_the_upgrade_is_a_revision(archive, old, new, lines):
    archive.store.put(RELEASED)
    assert archive.crawl(BODY.replace(old, new)) == "revised"
    # The release's text does not tell that 草稿 was hidden.
    assert [line for line in diff(RELEASED, archive.document) if line != "- 草稿"] == lines


@pytest.mark.parametrize(("text", "outcome"), [("比例为60%", "amended"), ("比例为65%", "revised")])
def test_a_released_policy_whose_text_is_a_file(archive, text, outcome):
    body = f'<p>文件下载链接：<a href="/a.txt">通知</a></p><p>{CLOSING}</p>'
    file = archive.files.save(ID, "比例为60%".encode(), url=f"{SITE.base}/a.txt", name="通知")
    released = made_up_document(content="比例为60%", text_source="attachment", attachments=[file])
    archive.store.put(released)
    assert archive.crawl(body, text.encode()) == outcome


@pytest.mark.parametrize(
    ("old", "new", "outcome", "lines"),
    [
        ("00000002", "00000003", "unchanged", []),
        ("<p>示例", "<p class=sign>示例", "unchanged", []),
        ("草稿", "初稿", "amended", []),
        ("<sup>9</sup>", "9", "revised", ["- 白细胞低于4×10⁹/L。", "+ 白细胞低于4×109/L。"]),
        (" rowspan=2", "", "revised", ["- 职工\t住院\t500元", "+ 住院\t500元\t"]),
    ],
)
def test_what_counts_as_a_change_of_a_kept_page(archive, old, new, outcome, lines):
    archive.crawl()
    before = archive.document
    assert archive.crawl(BODY.replace(old, new)) == outcome
    assert diff(before, archive.document) == lines


def test_the_closing_line_of_a_released_document_is_not_searched_or_watched(archive):
    archive.store.put(RELEASED)
    with open_index(archive.options) as index:
        assert index.ids("欺诈骗保") == []
        assert index.matching(RELEASED, ["欺诈骗保", "白细胞"]) == ["白细胞"]


def test_a_page_is_kept_once_as_it_was_served(archive):
    archive.crawl()
    first = archive.served.body
    archive.crawl()
    (path,) = archive.files.paths("served")
    assert (archive.document.page["path"], archive.files.get(path)) == (path, first)


def test_a_better_parser_reads_the_archive_again(archive, upgrade, capsys):
    archive.crawl(f'{BODY}<a href="/a.flv">视频</a>')
    assert archive.reparse() == ["unchanged"]
    upgrade()
    assert archive.command("reparse", "--json") == 0
    assert json.loads(capsys.readouterr().out)["amended"] == 1
    assert "百分之六十" in archive.document.content
    assert archive.verify() == [("file_unavailable", True)]
    assert archive.reparse() == ["unchanged"]
    assert archive.crawl(f'{BODY}<a href="/a.flv">视频</a>') == "amended"
    assert [record.version for record in archive.store.history(ID)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("body", "file", "outcome"),
    [(BODY, b"annex", "amended"), (BODY, b"other", "revised"), (f"新{BODY}", b"annex", "revised")],
    ids=["same", "file", "text"],
)
def test_a_refresh_with_a_better_parser(archive, upgrade, body, file, outcome):
    links = '<a href="/a.txt">附件</a><a href="/a.flv">视频</a>'
    archive.crawl(BODY + links)
    upgrade()
    assert archive.crawl(body + links, file) == outcome


def test_a_withdrawn_document_is_not_brought_back(archive, upgrade):
    archive.crawl()
    archive.store.withdraw(ID)
    upgrade()
    assert archive.reparse() == ["withdrawn"]
    assert archive.store.get(ID).withdrawn


def test_a_late_amendment_does_not_undo_a_revision(archive):
    archive.crawl()
    record = archive.store.get(ID)
    archive.crawl(BODY.replace("60%", "65%"))
    assert not archive.store.amend(record, replace(record.document, content="旧文"))


def test_a_damaged_page_is_reported_and_the_next_crawl_mends_it(archive, capsys):
    archive.crawl()
    archive.files.put(archive.document.page["path"], b"<div id=zoom>other</div>")
    assert archive.verify() == [("file_damaged", True)]
    assert archive.command("reparse") == 1
    assert f"{ID} stays as it was: its kept page" in capsys.readouterr().out
    assert archive.crawl() == "amended"
    assert archive.verify() == []


def test_a_copy_carries_the_pages_and_announces_no_amendment(archive, tmp_path, s3_url, mongo_url):
    archive.store.put(RELEASED)
    archive.crawl()
    archive.store.amend(archive.store.get(ID), replace(archive.document, content="另一读法"))
    with Archive(tmp_path / "shared", NHSA_FILES_URL=s3_url, NHSA_STORE_URL=mongo_url) as shared:
        copy_files(archive.files, shared.files)
        copy_documents(archive.store, shared.store, until=archive.store.last_seq())
        assert list(shared.store.records()) == list(archive.store.records())
        assert (shared.verify(), shared.reparse()) == ([], ["amended"])


def test_a_backup_carries_the_pages(archive, tmp_path, redis_server):
    archive.crawl()
    archive.options = options_of(NHSA_DATA_DIR=archive.data, REDIS_URL=redis_server.url)
    archive.command("backup", tmp_path / "all.zip")
    restored = Installation(tmp_path / "restored", REDIS_URL=redis_server.url)
    restored.command("restore", tmp_path / "all.zip")
    assert (restored.data / archive.document.page["path"]).read_bytes() == archive.served.body


def test_exports_give_the_signature_and_keep_the_columns(archive, tmp_path):
    archive.crawl()
    for name in ("all.xlsx", "all.atom", "notes/"):
        archive.command("export", f"{tmp_path}/{name}")
    row = dict(zip(*openpyxl.load_workbook(tmp_path / "all.xlsx").active.values, strict=True))
    assert (row["发文机关"], str(row["成文日期"].date())) == ("示例医保局", "2026-01-05")
    assert "\n\t住院\t500元\n" in row["正文"]
    assert "<name>示例医保局</name>" in (tmp_path / "all.atom").read_text()
    (note,) = (tmp_path / "notes").rglob("*.md")
    ending = 'issuer: "示例医保局"\nsigned_date: "2026-01-05"\nsite: "nhsa"\nvalidity: '
    assert ending in note.read_text()


def test_a_crawl_keeps_every_page_and_a_refresh_adds_none(nhsa_project, small_site):
    nhsa_project.crawl(small_site).succeed()
    documents = nhsa_project.documents()
    nhsa_project.crawl(small_site, "-a", "refresh=all").succeed()
    assert nhsa_project.documents() == documents
    with nhsa_project.store() as store, open_files(nhsa_project.options) as files:
        assert {*files.paths("served")} == {each["page"]["path"] for each in documents.values()}
        outcomes = [
            result.outcome for result in reparse(store, files, EVERYTHING, parse_article, MIB)
        ]
    assert outcomes == ["unchanged"] * len(small_site.expected())
