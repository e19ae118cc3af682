"""The commands as real processes, and after real crawls."""

import json
import random

import openpyxl
from filelock import FileLock

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.clock import now
from tests.support import needs_shared
from tests.support.annexes import pdf, xlsx
from tests.support.installations import Installation
from tests.support.receivers import TOKEN
from tests.support.storage import made_up_document


def test_search_shows_matches_relations_and_unread_files(archive, scrapy):
    title = "[bold]关于集采工作的通知\x1b[2J"
    policy = archive.add(1, title=title, files={"目录.xlsx": xlsx(), "扫描.pdf": pdf(None)})
    citing = archive.add(2, 105, content=f"见《{title}》")

    def search(*arguments):
        return scrapy("nhsa", "search", *arguments, NHSA_DATA_DIR=archive.folder)

    shown = (
        search("集采", "阿司匹林", "--column", "104", "--since", "2026年1月5日").succeed().stdout
    )
    assert "[bold]关于«集采»工作" in shown
    assert "[目录.xlsx] 西药 药品名称 支付标准 «阿司匹林»肠溶片" in shown
    assert "\x1b" not in shown
    assert [hit["id"] for hit in search("--rebuild", "集采", "--json").json()] == [policy, citing]
    assert [each["id"] for each in search("--related", policy, "--json").json()] == [citing]
    assert "扫描.pdf: no_text" in search("--unread").succeed().stdout
    assert "1 file(s) could not be searched" in search("盖章").succeed().stdout
    empty = search("", "--json")
    assert (empty.wait(), empty.stdout) == (1, "")
    assert "the search text is empty" in empty.log


def test_people_get_near_matches_and_repeals_and_scripts_only_what_they_ask_for(
    archive, tmp_path, capsys
):
    old = archive.add(1, title="飞检办法", document_number="示例发〔2020〕1号")
    new = archive.add(2, title="飞行检查办法", content="示例发〔2020〕1号同时废止。")
    own = archive.add(3, title="突击检查办法")
    (names := tmp_path / "names.txt").write_text("飞检，突击检查", encoding="gbk")
    installation = Installation(tmp_path, NHSA_SYNONYMS=names)

    def search(*arguments):
        installation.command("search", "飞检", *arguments)
        return capsys.readouterr().out

    def hits(*arguments):
        return {hit["id"]: hit["match"] for hit in json.loads(search("--json", *arguments))}

    exact, near = search().split("Near matches")
    assert "Repealed since 2026-01-05: 示例发〔2020〕1号同时废止。" in exact
    assert "art_104_2.html" in exact
    assert "«飞行检查»办法" in near and "1 document(s) found, and 2 near match(es)." in near
    assert "Near matches" not in search("--no-near")
    assert hits() == {old: "exact"}
    assert hits("--near", "--in-force") == {new: "synonym", own: "synonym"}
    assert json.loads(search("--json"))[0]["validity"] == {
        "status": "repealed",
        "since": "2026-01-05",
        "by": new,
        "quote": "示例发〔2020〕1号同时废止。",
        "successor": None,
        "current": None,
        "amendments": [],
        "marked": None,
        "or_later": False,
    }

    def sheet(*arguments):
        installation.command("export", tmp_path / "a.xlsx", *arguments)
        header, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx")["文件"].values
        return {row[0]: dict(zip(header, row, strict=True)) for row in rows}

    rows = sheet("--search", "飞检", "--near")
    assert [rows[old][name] for name in ("效力", "依据文件", "匹配")] == [
        "已废止",
        "飞行检查办法",
        "精确",
    ]
    assert [rows[new][name] for name in ("效力", "效力依据", "匹配")] == [
        "未发现废止",
        None,
        "相近",
    ]
    assert {*sheet("--in-force")} == {new, own}


def test_excel_is_still_written_when_the_index_is_damaged(tmp_path):
    installation = Installation(tmp_path)
    with open_store(installation.options) as store:
        store.put(made_up_document())
    (installation.data / "search.sqlite3").write_bytes(b"x" * 9000)

    installation.command("export", tmp_path / "a.xlsx")

    header, row = openpyxl.load_workbook(tmp_path / "a.xlsx")["文件"].values
    assert (row[0], row[header.index("效力")]) == ("104_1", "未发现废止")


def test_the_limit_holds_for_every_listing(archive, scrapy):
    policy = archive.add(1, title="集采办法", files={"甲.wps": b"1", "乙.wps": b"2"})
    for number in (2, 3):
        archive.add(number, content="见《集采办法》")

    def search(*arguments):
        return scrapy("nhsa", "search", *arguments, NHSA_DATA_DIR=archive.folder)

    assert len(search("--related", policy, "--limit", "1", "--json").json()) == 1
    shown = search("--unread", "--limit", "1").succeed().stdout
    assert "2 file(s) whose text cannot be had in full. These are the first 1" in shown
    assert "乙.wps" not in shown
    assert (negative := search("--unread", "--limit", "-1")).wait() == 1
    assert "--limit cannot be negative" in negative.log


def test_digest_goes_on_past_a_refusal_and_exits_1(archive, scrapy, bot_server, mail_server):
    archive.add(1, publish_date=str(now().date()))
    box = mail_server()
    mail = f"smtp://127.0.0.1:{box.port}?from=me@a.example&to=you@a.example"

    def digest(*arguments):
        to = f"{bot_server.url('dingtalk')},{mail}"
        return scrapy("nhsa", "digest", *arguments, NHSA_DATA_DIR=archive.folder, NHSA_DIGEST_TO=to)

    assert "【新增】" in digest("--dry-run").succeed().stdout
    with FileLock(archive.folder / "digest.lock"):
        assert (blocked := digest()).wait() == 1
    assert "another digest" in blocked.log
    assert box.mails == bot_server.texts["dingtalk"] == []

    bot_server.script = [(200, {"errcode": 310000, "errmsg": "keywords not in content"})]
    assert (refused := digest()).wait() == 1
    assert "keywords not in content" in refused.log
    assert TOKEN not in refused.log + refused.stdout
    assert [len(each["changes"]) for each in digest("--json").json()] == [1, 0]
    assert len(box.mails) == len(bot_server.texts["dingtalk"]) == 1


def follow(project, site, bot_server, *arguments):
    """Crawl; publish 3, revise 2 and withdraw 1; crawl twice more."""
    project.env["NHSA_DIGEST_TO"] = bot_server.url("wecom")

    def refresh_and_report():
        project.crawl(site, "-a", "refresh=all", *arguments).succeed()
        changes = project.scrapy("nhsa", "changes", "--json").json()
        (report,) = project.scrapy("nhsa", "digest", "--json").json()
        return [
            sorted((c["id"], c["change"]) for c in each) for each in (changes, report["changes"])
        ]

    project.crawl(site, *arguments).succeed()
    documents = [each for each in site.expected() if not arguments or each["id"].startswith("104_")]
    made_up = [
        each for each in documents if each["id"] in each["phrase"] and not each.get("record")
    ]
    *revised, withdrawn = random.Random(7).sample(made_up, 3)
    hits = project.scrapy("nhsa", "search", withdrawn["phrase"], "--json").json()
    assert [hit["id"] for hit in hits] == [withdrawn["id"]]
    project.scrapy("nhsa", "digest").succeed()
    (summary,) = bot_server.texts["wecom"]
    assert f"已归档 {len(documents)} 份" in summary

    published = site.publish(104, count=3)
    for each in revised:
        site.revise(each["id"])
    site.withdraw(withdrawn["id"])
    six = [(each["id"], "new") for each in published] + [
        (each["id"], "revised") for each in revised
    ]
    six.append((withdrawn["id"], "withdrawn"))

    assert refresh_and_report() == [sorted(six)] * 2
    sent = bot_server.texts["wecom"][1:]
    assert "".join(sent).count("/art/") == 6
    assert all(f"art_{id}.html" in "".join(sent) for id, _ in six)
    assert refresh_and_report() == [[], []]
    assert bot_server.texts["wecom"][1:] == sent


@needs_shared
def test_six_changes_on_the_replay_site_show_exactly_once(nhsa_project, replay_site, bot_server):
    follow(nhsa_project, replay_site, bot_server, "-acolumns=104")


def test_six_changes_show_exactly_once_from_mongodb(
    nhsa_project, small_site, bot_server, mongo_url
):
    nhsa_project.env["NHSA_STORE_URL"] = mongo_url
    follow(nhsa_project, small_site, bot_server)


def test_a_crawl_that_is_refused_or_never_starts_is_reported(nhsa_project, small_site, bot_server):
    nhsa_project.env["NHSA_DIGEST_TO"] = bot_server.url("feishu")
    small_site.answer("/col/", 412)

    for settings in ({}, {"REDIS_URL": f"unix://{nhsa_project.path}/none.sock"}):
        assert nhsa_project.crawl(small_site, **settings).wait() != 0
        assert "failed" in nhsa_project.scrapy("nhsa", "digest").succeed().stdout
        assert bot_server.texts["feishu"].pop().startswith("医保政策动态：抓取失败")
