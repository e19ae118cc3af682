"""`changes`, `export` and `verify` as an analyst runs them, after real crawls."""

import csv
import json
from datetime import datetime
from urllib.parse import urlsplit

import openpyxl
import pytest

from tests.support import needs_shared
from tests.support.storage import made_up_document


def changes(project, *arguments):
    listed = project.scrapy("nhsa", "changes", "--json", *arguments).json()
    return sorted((change["change"], change["id"]) for change in listed)


def publish_revise_and_withdraw(project, site, *arguments):
    project.crawl(site, *arguments).succeed()
    *revised, withdrawn = [*project.documents()][:3]
    published = site.publish(105, count=3)
    for id in revised:
        site.revise(id)
    site.withdraw(withdrawn)
    project.crawl(site, *arguments, "-a", "refresh=all").succeed()
    assert changes(project) == sorted(
        [("new", each["id"]) for each in published]
        + [("revised", id) for id in revised]
        + [("withdrawn", withdrawn)]
    )
    return revised


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite-folder", "mongodb-s3"])
def test_changes_shows_exactly_what_the_site_did_and_a_flush_costs_nothing(
    nhsa_project, small_site, request, shared
):
    if shared:
        nhsa_project.env["NHSA_STORE_URL"] = request.getfixturevalue("mongo_url")
        nhsa_project.env["NHSA_FILES_URL"] = request.getfixturevalue("s3_url")
    revised = publish_revise_and_withdraw(nhsa_project, small_site)
    text = nhsa_project.scrapy("nhsa", "changes").succeed().stdout
    assert f"- 第{revised[0]}号文件规定的医保支付比例为60%。" in text
    assert f"+ 第{revised[0]}号文件规定的医保支付比例为61%。" in text
    assert "3 new, 2 revised, 1 withdrawn in run" in text
    with nhsa_project.store() as store:
        history = list(store.records())

    nhsa_project.scrapy("nhsa", "flush", "--yes").succeed()
    report = nhsa_project.scrapy("nhsa", "verify", "--json").json()
    assert (report["ok"], report["documents"], report["unknown_to_redis"]) == (True, 12, 11)
    nhsa_project.crawl(small_site).succeed()
    assert changes(nhsa_project) == []
    with nhsa_project.store() as store:
        assert list(store.records()) == history


def test_only_a_correction_counts_and_an_error_never_replaces_the_good_copy(
    nhsa_project, small_site
):
    nhsa_project.env["RETRY_TIMES"] = "0"
    nhsa_project.crawl(small_site).succeed()
    good = nhsa_project.documents()
    path = {id: urlsplit(document["url"]).path for id, document in good.items()}
    small_site.answer(path["104_1"], 200, "")
    small_site.answer(path["104_2"], 504, "<html>Gateway Timeout</html>")
    small_site.answer(urlsplit(good["104_5"]["attachments"][0]["url"]).query, 200, "<html>维护中")
    small_site.revise("104_3")  # On every page, the view counter changes too.

    assert nhsa_project.crawl(small_site, "-a", "refresh=all").wait() != 0
    listing = nhsa_project.scrapy("nhsa", "changes", "--json")
    assert [(each["change"], each["id"]) for each in listing.json()] == [("revised", "104_3")]
    assert "failed" in listing.log
    after = nhsa_project.documents()
    assert [id for id in good if after[id] != good[id]] == ["104_3"]


@needs_shared
def test_changes_on_the_captured_pages(nhsa_project, replay_site):
    columns = ("-a", "columns=105")
    publish_revise_and_withdraw(nhsa_project, replay_site, *columns)
    nhsa_project.crawl(replay_site, *columns, "-a", "refresh=all").succeed()
    assert changes(nhsa_project) == []


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
def test_filters_and_exports_keep_chinese_dates(nhsa_project, zone):
    nhsa_project.env["TZ"] = zone
    half_past_midnight = datetime.fromisoformat("2026-01-01T00:30:00+08:00")
    with nhsa_project.store() as store:
        for number, day in enumerate(["2026-01-01", "2025-12-31", ""]):
            made = made_up_document(number, publish_date=day, crawled_at=str(half_past_midnight))
            store.put(made, at=half_past_midnight)
    nhsa_project.scrapy("nhsa", "export", "all.xlsx").succeed()
    rows = openpyxl.load_workbook(nhsa_project.path / "all.xlsx").active.iter_rows(2)
    assert [(row[5].value, row[9].value) for row in rows] == [
        (day, datetime(2026, 1, 1, 0, 30))
        for day in (datetime(2026, 1, 1), datetime(2025, 12, 31), None)
    ]
    day = ("--since", "2026年1月1日", "--until", "20260101")
    nhsa_project.scrapy("nhsa", "export", "day.csv", *day).succeed()
    with (nhsa_project.path / "day.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert [row["publish_date"] for row in csv.DictReader(stream)] == ["2026-01-01"]
    assert len(changes(nhsa_project, *day)) == 3


def test_export_takes_the_filters_and_the_words_of_search(nhsa_project):
    with nhsa_project.store() as store:
        for number, column in enumerate([104, 104, 104, 105]):
            store.put(made_up_document(number, column, content="集采" if number else "别的"))
        store.withdraw("104_2")
    filters = ("--search", "集采", "--column", "政策法规", "--current")
    said = nhsa_project.scrapy("nhsa", "export", "out.jsonl", *filters).succeed().stdout
    assert said == "Wrote 1 document to out.jsonl\n"
    assert json.loads((nhsa_project.path / "out.jsonl").read_text())["id"] == "104_1"


def test_history_and_runs_can_be_asked_for(nhsa_project):
    with nhsa_project.store() as store:
        for run, text in (("1", "原文"), ("2", "改正\x1b[2J")):
            store.start_run(run)
            store.put(made_up_document(content=text), run=run)
        store.finish_run("1", "completed")
    history = nhsa_project.scrapy("nhsa", "changes", "104_1", "--json").json()
    assert [(each["version"], each["content"][:2]) for each in history] == [
        (1, "原文"),
        (2, "改正"),
    ]
    assert changes(nhsa_project, "--run", "1") == [("new", "104_1")]
    runs = nhsa_project.scrapy("nhsa", "changes", "--runs", "--json").json()
    assert [(r["id"], r["status"], r["new"]) for r in runs] == [
        ("2", "running", 0),
        ("1", "completed", 1),
    ]
    last = nhsa_project.scrapy("nhsa", "changes").succeed()
    assert "+ 改正" in last.stdout and "\x1b" not in last.stdout and "interrupted" in last.log


def test_with_no_archive_a_command_says_so_and_makes_none(nhsa_project):
    command = nhsa_project.scrapy("nhsa", "export", "out.csv")
    assert command.wait() == 1 and "there is no archive" in command.log
    assert not nhsa_project.data.exists() and not (nhsa_project.path / "out.csv").exists()


def test_verify_does_not_pass_a_spider_that_nothing_knows(nhsa_project):
    nhsa_project.store().close()
    command = nhsa_project.scrapy("nhsa", "verify", "nsha")
    assert command.wait() == 1 and "knows a spider 'nsha'" in command.log


def test_verify_finds_each_kind_of_loss_and_repair_mends_it(nhsa_project, small_site, redis):
    def verify(*arguments):
        command = nhsa_project.scrapy("nhsa", "verify", "--json", *arguments)
        code, report = command.wait(), json.loads(command.stdout)
        return code, sorted((each["kind"], each["url"]) for each in report["findings"])

    nhsa_project.crawl(small_site).succeed()
    good = nhsa_project.documents()
    (nhsa_project.data / good["104_5"]["images"][0]["path"]).unlink()
    (nhsa_project.data / good["104_6"]["attachments"][0]["path"]).write_bytes(b"rot")
    lost, stranded = (small_site.url + each["path"] for each in small_site.publish(count=2))
    redis.sadd("spider:nhsa:visited_urls", lost, stranded)
    redis.sadd("spider:nhsa:crawled_urls", lost)
    found = [
        ("file_damaged", good["104_6"]["url"]),
        ("file_missing", good["104_5"]["url"]),
        ("not_archived", lost),
        ("not_queued", stranded),
    ]
    assert verify() == (1, found)
    assert redis.llen("spider:nhsa:links_queue") == 0
    assert verify("--repair") == (0, found)

    small_site.hits()
    nhsa_project.crawl(small_site).succeed()
    fetched = {small_site.url + path for path in small_site.hits() if path.startswith("/art/")}
    assert fetched == {url for _, url in found}
    assert verify() == (0, [])
    assert [change for change, _ in changes(nhsa_project)] == ["new", "new"]
