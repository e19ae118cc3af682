"""The drug page, and the ways into a comparison of versions, in the browser."""

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.support.browser import card, download, in_browser, link, search
from tests.support.catalogues import EDITIONS, PRICES, add_provincial, edition
from tests.support.dashboard import MARKUP, Board
from tests.support.indexed import open_archive


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with Board(tmp_path_factory.mktemp("drugs")) as system:
        with open_archive(system.data) as archive:
            for number, year in enumerate(EDITIONS, 1):
                archive.add(number, **edition(year))
            archive.add(4, **PRICES)
            for number in range(10, 35):
                archive.add(number, title=f"示例通告{number}", content="比例为70%。")
            archive.add(10, title="示例通告10", content="比例为80%。")
            archive.store.withdraw("104_34")
            archive.index.update()
        yield system


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth && !window.ran")


def test_the_route_answers_each_name_and_names_mistakes(board):
    def get(q):
        return board.client.get("/api/v1/archive/drugs", params={"q": q})

    assert [each["is_known"] for each in get("示例止，无名").json()] == [True, False]
    assert len(get("甲乙，" * 500).json()) == 500
    assert [get(q).status_code for q in (" ", "甲" * 101, "甲，" * 751)] == [422] * 3


@pytest.mark.parametrize("width", [1280, 360])
@in_browser
def test_a_drugs_page_shows_the_list_in_force_and_leads_to_each_row(visit, width):
    page = visit(viewport={"width": width, "height": 800})
    link(page, "Drugs").click()
    expect(page.get_by_text("Type a generic name")).to_be_visible()
    search(page, "示例替尼片")
    first = page.locator(".found").first
    expect(first.locator(".badge")).to_have_text(["Listed", "Catalogue in force"])
    expect(first.locator("dd")).to_have_text(["乙", "60元", "至2026年底", "限肺癌。"])
    expect(first).to_contain_text("Not the national catalogue: 示例")
    expect(card(page, "History").locator(".badge")).to_have_text(["Changed", "Entered"])
    assert fits(page)
    link(first, "目录.xlsx · 西药 · row 4").click()
    expect(page.get_by_role("heading", name="1 row")).to_be_visible()
    expect(page.locator("td[data-label=医保支付标准]")).to_have_text("60元")


@in_browser
def test_one_site_can_be_chosen(visit, tmp_path):
    with Board(tmp_path) as board:
        with open_archive(board.data) as archive:
            archive.add(1, **edition(2025))
            add_provincial(archive)
            archive.index.update()

        def ids(**site):
            reply = board.client.get("/api/v1/archive/drugs", params={"q": "示例替尼片", **site})
            return sorted(each["source"]["id"] for each in reply.json()[0]["listings"])

        assert (ids(), ids(site="nhsa")) == (["104_1", "sheng_1"], ["104_1"])
        phone = {"viewport": {"width": 360, "height": 800}}
        page = visit("/?view=drug&q=示例替尼片", url=board.url, token=board.api.token, **phone)
        expect(page.locator(".found")).to_have_count(2)
        page.get_by_label("Site").select_option("sheng")
        expect(page.locator(".found")).to_have_count(1)
        expect(page.locator(".found")).to_contain_text("This period has ended")
        assert "site=sheng" in link(page, "Download Excel").get_attribute("href") and fits(page)


@in_browser
def test_a_pasted_column_of_names_is_answered_on_the_page_and_in_excel(visit, tmp_path):
    page = visit("/?view=drug", viewport={"width": 360, "height": 800})
    page.get_by_role("searchbox").evaluate(
        """(box, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text", text);
            box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
        }""",
        f"示例止\r\n示例西林胶囊\r\n{MARKUP}\r\n",
    )
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator("tbody .badge")).to_have_text(
        ["Listed", "Not listed", "Not listed under this name"]
    )
    assert fits(page)
    book = openpyxl.load_workbook(download(page, link(page, "Download Excel"), tmp_path))
    assert [row[1] for row in book["现行目录"].values] == [
        "结论",
        "已列入",
        "未列入",
        "未列入此名称",
    ]


@in_browser
def test_changes_and_a_document_lead_to_its_versions_compared_and_back_to_each(visit):
    page = visit("/?view=changes&run=all&change=revised")
    link(page, "Compare with version 1").click()
    expect(card(page, "Sentences").locator(".diff b")).to_have_text(["70", "80"])
    page.locator(".compared h2 a").first.click()
    expect(page.get_by_text("This is version 1, not the latest.")).to_be_visible()
    link(card(page, "Versions"), "Compare with version 1").click()
    expect(page.locator(".compared")).to_contain_text("version 2")


@in_browser
def test_the_chooser_has_pages_and_marks_what_is_withdrawn(visit):
    page = visit("/?view=compare&new=104_1&q=示例通告")
    expect(page.locator(".entries > li")).to_have_count(20)
    link(page, "Next").click()
    expect(page.locator(".pager")).to_contain_text("2 / 2")
    page.goto("/?view=compare&new=104_1&q=示例通告34")
    expect(page.locator(".entries .badge")).to_have_text("Withdrawn")
    link(page, "示例通告34").click()
    expect(page.locator(".compared .badge", has_text="Withdrawn")).to_be_visible()
