"""Editions, marks and places in the browser, on made-up documents."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.storage.files import FolderFiles
from tests.support.annexes import pdf, xlsx
from tests.support.browser import button, card, in_browser, link, search
from tests.support.dashboard import MARKUP, READ_TOKEN, Board
from tests.support.storage import made_up_document, options_of

RULES = "示例门诊统筹管理办法"
ARTICLES = "\n".join(f"第{number}条 示例条文{number}。" for number in range(1, 80))


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with Board(tmp_path_factory.mktemp("editions")) as system:
        files = [
            FolderFiles(system.data).save("104_3", data, url=f"http://127.0.0.1/{name}", name=name)
            for name, data in {"目录.xlsx": xlsx(), "扫描.pdf": pdf(None)}.items()
        ]
        with open_store(options_of(NHSA_DATA_DIR=system.data)) as store:
            for number, year in ((1, 2010), (2, 2020)):
                text = f"{ARTICLES}\n第80条 本办法自{year}年7月1日起施行。"
                day = f"{year}-05-01"
                store.put(made_up_document(number, title=RULES, publish_date=day, content=text))
            text = f"根据《{RULES}》开展集中带量采购。"
            store.put(made_up_document(3, content=text, attachments=files))
            for number, title, day, text in (
                (4, "虚构规程", "2021-01-05", "本规程自2021年2月1日起施行。"),
                (5, "虚构通知", "2022-03-01", "《虚构规程》第二条同时废止。"),
            ):
                store.put(made_up_document(number, title=title, publish_date=day, content=text))
        system.client.get("/api/v1/archive/documents", params={"q": "示例"})  # Builds the index.
        yield system


@in_browser
def test_an_old_edition_leads_to_the_current_one_and_applies_on_its_day(visit):
    page = visit()
    search(page, RULES)
    old = page.locator(".entries > li").nth(1)
    expect(old.locator(".badge")).to_have_text("Superseded")
    assert "old=104_1&new=104_2" in link(old, "Compare the editions").get_attribute("href")
    link(old, "Read the current edition").click()
    expect(page.locator(".validity")).to_contain_text("In effect from 2020-07-01")

    page.goto(f"/?q={RULES}&in_force=true")
    page.get_by_label("Status as of").fill("2015-01-01")
    expect(page.locator(".entries .facts")).to_have_text(["政策法规2010-05-01"])


@in_browser
def test_a_chip_keeps_typed_dates_in_sight(visit):
    page = visit(f"/?q={RULES}")
    page.get_by_label("Published from").fill("2009-01-01")
    page.get_by_label("Status as of").fill("2015-01-01")
    link(page, "Table rows").click()
    expect(page.get_by_label("Other names too")).to_be_visible()
    expect(page.get_by_label("Published from")).to_have_value("2009-01-01")
    expect(page.get_by_label("Status as of")).to_have_value("2015-01-01")


@in_browser
def test_a_partial_repeal_stands_beside_its_own_date(visit):
    page = visit("/?view=document&id=104_4")
    expect(page.locator(".validity p")).to_contain_text(
        ["Partly repealed. From 2022-03-01", "In effect from 2021-02-01"]
    )
    expect(page.locator(".validity p").last).not_to_contain_text("Partly")


@in_browser
def test_a_hit_opens_at_its_place_which_can_be_cited(visit):
    page = visit()
    search(page, "条文70")
    link(page, "第70条").first.click()
    expect(page.locator(".prose [aria-current]")).to_be_in_viewport()
    button(page, "Cite this place").click()
    expect(page.locator(".citation")).to_contain_text(f"{RULES}, 第70条[EB/OL]")

    page.goto("/?q=阿司匹林")
    link(page, "西药 第2行").click()
    expect(page.locator(".prose [aria-current]")).to_contain_text("阿司匹林")
    expect(page.locator(".here b")).to_have_text("目录.xlsx 西药 第2行")


@in_browser
def test_a_status_is_corrected_by_hand_and_taken_back(visit, board):
    page = visit("/?view=document&id=104_2")
    form = card(page, "Status by hand")
    form.get_by_text("Correct the status").click()
    form.get_by_label("Reason").fill(MARKUP)
    button(form, "Save").click()
    expect(page.locator(".validity")).to_contain_text("Repealed. Marked by hand on")
    expect(page.locator(".validity q")).to_have_text(MARKUP)
    other = visit("/?view=document&id=104_3", token=READ_TOKEN)
    expect(card(other, "Related documents").locator(".badge")).to_have_text("Repealed (by hand)")
    expect(card(other, "Status by hand")).to_have_count(0)
    button(form, "Take the mark back").click()
    expect(page.locator(".validity")).to_contain_text("No repeal found")
    mark = {"id": "104_2", "status": "repealed"}
    assert board.client.put("/api/v1/archive/marks", json=mark).status_code == 422


@in_browser
def test_a_long_link_signs_in_a_chip_keeps_typed_words_and_reasons_are_in_chinese(visit):
    page = visit(f"/?q={quote('医' * 480)}", locale="zh-CN")
    expect(page.locator("[name=q]")).to_have_value("医" * 480)

    page.goto("/?view=changes&days=all")
    page.locator("[name=q]").fill("集采")
    link(page, "近 7 天").click()
    expect(page.locator("[name=days]")).to_have_value("7")
    page.locator(".chips a", has_text="首次导入").click()
    expect(page.locator(".entries h2 a")).to_have_text(["【示例】第3号通知"])

    page.locator(".entries h2 a").click()
    expect(card(page, "附件")).to_contain_text("1 页扫描件或图片需要 OCR 识别")
