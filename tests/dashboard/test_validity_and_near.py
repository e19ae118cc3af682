"""Validity and near matches in the browser and the API, on made-up documents."""

import openpyxl
import pytest
from playwright.sync_api import expect

from scrapy_nhsa.archive.store import open_store
from tests.support.browser import card, download, in_browser, link, search
from tests.support.dashboard import MARKUP, Board
from tests.support.storage import made_up_document, options_of

OLD, NEW = (f"关于印发《示例药品目录（{year}年）》的通知" for year in (2024, 2025))
REPEAL = "新版药品目录自2025年7月1日起正式执行，"
REPEAL += "《示例药品目录（2024年）》（示例发〔2024〕33号）同时废止。"
DOCUMENTS = [
    (OLD, "2024-11-28", "示例发〔2024〕33号", "新增91种药品。"),
    (NEW, "2025-06-07", "示例发〔2025〕33号", f"新增114种药品。{REPEAL}"),
    ("示例药品目录申报细则", "2020-01-05", "", f"{MARKUP}本细则自印发之日起实施，有效期3年。"),
    ("示例药品目录编码规范", "2025-06-07", "", "本规范自2099年1月1日起施行。"),
    ("示例参保长效机制的意见", "2024-08-01", "", "医保未连续参保的，设置待遇等待期3个月。"),
    *((f"示例集采公告{number}", "2025-01-05", "", "正文。") for number in range(20)),
    ("示例集中带量采购办法", "2025-01-05", "", "正文。"),
]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with Board(tmp_path_factory.mktemp("validity")) as system:
        with open_store(options_of(NHSA_DATA_DIR=system.data)) as store:
            for number, (title, day, issued, content) in enumerate(DOCUMENTS, 1):
                facts = {"publish_date": day, "document_number": issued, "content": content}
                store.put(made_up_document(number, title=title, **facts))
        system.client.get("/api/v1/archive/documents", params={"q": "示例"})  # Builds the index.
        yield system


def entry(page, title):
    return page.locator(".entries > li", has=link(page, title))


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_api_gives_validity_always_and_near_matches_when_asked(board):
    def hits(**params):
        return board.client.get("/api/v1/archive/documents", params=params).json()["hits"]

    validity = {"status": "repealed", "since": "2025-07-01", "by": "104_2", "quote": REPEAL}
    validity |= {"successor": "104_2", "current": "104_2", "amendments": [], "marked": None}
    validity |= {"or_later": False}
    assert hits(q="示例发〔2024〕33号文")[0]["validity"] == validity
    assert hits(q="医保断缴后等待期多久") == []
    assert [hit["match"] for hit in hits(q="医保断缴后等待期多久", near=True)] == ["partial"]
    assert hits(until="2024-12-31")[0]["validity"] == validity
    assert [hit["id"] for hit in hits(until="2024-12-31", in_force=True)] == ["104_5"]


@pytest.mark.parametrize("width", [1280, 360])
@in_browser
def test_a_repealed_document_shows_the_quote_and_leads_to_what_repeals_it(visit, width, tmp_path):
    page = visit(viewport={"width": width, "height": 800})
    search(page, "药品目录")
    expect(page.get_by_role("heading", name="4 documents")).to_be_visible()
    expect(entry(page, OLD).locator(".badge")).to_have_text("Repealed")
    expect(entry(page, OLD).locator("q")).to_have_text(REPEAL)
    expect(entry(page, NEW).locator(".badge")).to_have_count(0)
    expect(entry(page, "示例药品目录申报细则").locator(".badge")).to_have_text("Expired")
    expect(entry(page, "示例药品目录申报细则").locator("q")).to_contain_text(MARKUP)
    expect(entry(page, "示例药品目录编码规范").locator(".badge")).to_have_text("Not yet in effect")
    assert fits(page) and page.evaluate("window.ran") is None
    book = openpyxl.load_workbook(download(page, link(page, "Download Excel"), tmp_path))
    (row,) = (row for row in book["文件"].values if row[0] == "104_1")
    assert {"已废止", REPEAL, NEW} <= {*row}

    link(page, "See what repeals it").click()
    expect(page.get_by_role("heading", name=NEW, level=1)).to_be_visible()
    expect(page.locator(".validity")).to_contain_text("No repeal found. This means only")
    link(card(page, "It repeals"), OLD).click()
    expect(page.locator(".validity")).to_contain_text(f"Repealed. From 2025-07-01: {REPEAL}")
    assert fits(page)

    page.go_back()
    page.go_back()
    page.get_by_label("Hide what has lapsed or not yet begun").check()
    expect(page.locator(".entries h2")).to_have_text([NEW])


@in_browser
def test_typed_words_find_their_document_and_near_matches_have_their_own_heading(visit, tmp_path):
    page = visit()
    search(page, "（示例发「2024」33号）")
    expect(page.get_by_role("heading", name="2 documents")).to_be_visible()
    expect(page.locator(".entries h2 a").first).to_have_text(OLD)

    search(page, "医保断缴后等待期多久")
    expect(page.get_by_role("heading", name="0 documents")).to_be_visible()
    near = card(page, "Near matches")
    expect(near.locator(".entries h2")).to_have_text(["示例参保长效机制的意见"])
    expect(near.locator(".snippet mark").last).to_have_text("待遇等待期")

    search(page, "集采")
    link(page, "Near matches: 1").click()
    expect(near.locator("mark")).to_have_text(["集中带量采购"])
    book = openpyxl.load_workbook(download(page, link(page, "Excel with near matches"), tmp_path))
    assert [row[-1] for row in book["文件"].values] == ["匹配", *["精确"] * 20, "相近"]
