"""Table rows and comparisons in the browser and the API, on made-up catalogues."""

import openpyxl
import pytest
from playwright.sync_api import expect

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.storage.files import FolderFiles
from tests.support.annexes import xlsx
from tests.support.browser import card, download, in_browser, link, search
from tests.support.dashboard import MARKUP, Board
from tests.support.storage import made_up_document, options_of

OLD, NEW = (f"关于印发《示例药品目录（{year}年）》的通知" for year in (2024, 2025))
HEADER = ["序号", "药品名称", "支付标准", "备注"]
KEPT = [[f"示例{number}号片", "1元", ""] for number in range(105)]
EDITIONS = [
    (OLD, "收载108种药品。", [["甲胰岛素", "70元", MARKUP], ["乙胰岛素", "9元", ""], *KEPT]),
    (
        NEW,
        "收载109种药品。示例发〔2024〕33号同时废止。",
        [["丙单抗", "5元", "限乳腺癌"], ["甲胰岛素", "60元", MARKUP], *KEPT],
    ),
]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with Board(tmp_path_factory.mktemp("rows")) as system:
        with open_store(options_of(NHSA_DATA_DIR=system.data)) as store:
            for number, (title, content, rows) in enumerate(EDITIONS, 1):
                data = xlsx([HEADER, *([at, *row] for at, row in enumerate(rows, 1))])
                file = FolderFiles(system.data).save(
                    f"104_{number}", data, url="http://127.0.0.1/a.xlsx", name="目录.xlsx"
                )
                year = 2023 + number
                facts = {
                    "publish_date": f"{year}-11-28",
                    "document_number": f"示例发〔{year}〕33号",
                }
                store.put(
                    made_up_document(
                        number, title=title, content=content, attachments=[file], **facts
                    )
                )
        system.client.get("/api/v1/archive/documents", params={"q": "示例"})  # Builds the index.
        yield system


def is_sound(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth && !window.ran")


def test_the_api_pages_rows_and_changes_and_names_mistakes(board):
    def get(path, **params):
        return board.client.get(f"/api/v1/archive/{path}", params=params)

    found = get("rows", q="胰岛素", offset=2).json()
    assert (found["total"], [*found["documents"]]) == (3, ["104_1"])
    assert [row["cells"] for row in found["rows"]] == [["2", "乙胰岛素", "9元", ""]]
    assert get("rows", q="胰岛素", in_force=True).json()["total"] == 1
    removed = get("comparison", old="104_1", new="104_2", change="removed").json()
    assert [row["name"] for row in removed["rows"]] == ["乙胰岛素"]
    assert removed["counts"]["rows"] == {"added": 1, "removed": 1, "changed": 1, "unchanged": 105}
    assert get("rows", q=" ").status_code == get("comparison", old="104_1").status_code == 422
    for path in ("comparison", "comparison.xlsx"):
        assert get(path, old="104_1", new="104_9").status_code == 404


@pytest.mark.parametrize("width", [1280, 360])
@in_browser
def test_a_search_shows_its_rows_and_exports_them(visit, width, tmp_path):
    page = visit(viewport={"width": width, "height": 800})
    search(page, "胰岛素")
    link(page, "Table rows").click()
    expect(page.get_by_role("heading", name="3 rows")).to_be_visible()
    first = page.locator("tbody tr").first
    expect(first.locator("td")).to_have_text(["2", "甲胰岛素", "60元", MARKUP, "row 3"])
    expect(first.locator("td[data-label=药品名称] mark")).to_have_text("胰岛素")
    expect(page.locator(".found h2 .badge")).to_have_text("Repealed")
    assert is_sound(page)
    sheet = openpyxl.load_workbook(download(page, link(page, "Download Excel"), tmp_path)).active
    assert [row[2] for row in sheet.values] == ["支付标准", "60元", "70元", "9元"]

    search(page, "胰岛素 乳腺癌")
    expect(page.get_by_text("The words are in 1 other document, but")).to_be_visible()
    search(page, "号片")
    link(page, "Next").click()
    expect(page.locator(".found")).to_have_count(2)
    expect(page.locator("tbody tr")).to_have_count(100)


@in_browser
def test_a_document_shows_the_lines_with_the_words_and_no_grid_that_hides_them(visit):
    page = visit("/?view=document&id=104_2&q=乳腺癌", viewport={"width": 360, "height": 800})
    expect(page.locator(".part .prose")).to_have_text("1 | 丙单抗 | 5元 | 限乳腺癌")


@pytest.mark.parametrize("width", [1280, 360])
@in_browser
def test_a_document_is_compared_with_the_one_that_it_repeals(visit, width, tmp_path):
    page = visit("/?view=document&id=104_2", viewport={"width": width, "height": 800})
    link(card(page, "It repeals"), "Compare the two").click()
    rows = card(page, "Table rows")
    expect(rows.locator(".step .badge")).to_have_text(["Added", "Changed", "Removed"])
    expect(rows.locator(".step b")).to_have_text(["丙单抗", "甲胰岛素", "乙胰岛素"])
    expect(rows.locator(".diff b")).to_have_text(["70", "60"])
    expect(card(page, "Sentences").locator(".diff b")).to_have_text(["108", "109"])
    assert is_sound(page)
    book = openpyxl.load_workbook(download(page, link(page, "Download Excel"), tmp_path))
    assert [row[0] for row in book["表格行"].values] == ["变化", "新增", "修改", "删除"]
    link(page, "Removed 1").click()
    expect(rows.locator(".step b")).to_have_text(["乙胰岛素"])

    link(page, OLD).click()
    link(page, "With the next edition").click()
    expect(page.locator(".compared h2 a")).to_have_text([OLD, NEW])
    page.go_back()
    link(page, "With another document").click()
    expect(page.get_by_role("heading", name="Choose what to compare with")).to_be_visible()
    search(page, "药品目录")
    link(page, NEW).click()
    expect(page.locator(".compared h2 a")).to_have_text([OLD, NEW])
