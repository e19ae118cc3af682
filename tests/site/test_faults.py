"""A site, a disk or a command line that is not as it should be."""

import socket
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from scrapy_nhsa.storage.filenames import safe_name
from tests.support.checks import articles, assert_complete, errors, failure, key, paths
from tests.support.servers import RedisServer, free_port
from tests.support.sites import serve_demo

CHALLENGE = "<html><head><script>document.cookie='a=1';location.reload()</script></head></html>"
FILE = "/module/download/downfile.jsp?classid=0&filename="


def page(body, head="", below=""):
    return (
        f'<html><head><meta name="ArticleTitle" content="【虚构】通知">{head}</head>'
        f'<body><div id="zoom">{body}</div>{below}</body></html>'
    )


def reported(redis, site):
    return {entry["url"].removeprefix(site.url): entry["type"] for entry in errors(redis)}


def test_a_redesign_and_a_short_list_are_errors_and_the_rest_goes_on(nhsa_project, redis):
    with serve_demo({104: 3, 105: 2, 109: 50, 110: 2}) as site:
        path = paths(site)
        site.answer("col105", body="<html><body><main>改版了</main></body></html>")
        site.answer(path["104_1"], body="<html><body><article>改版了</article></body></html>")
        site.answer(path["104_2"], 503)
        site.answer(path["104_3"], body=page("长" * 50_000))
        site.answer("dataproxy", body="<datastore><recordset></recordset></datastore>")
        crawl = nhsa_project.crawl(site, NHSA_MAX_PAGE_MB=0.1)
        assert "5 requests failed" in failure(crawl)
        assert "stops at 45 of its 50 records" in crawl.log
        assert "47 new, 0 known, 3 failed" in crawl.stdout and "nhsa errors" in crawl.stdout
        assert reported(redis, site) == {
            "/col/col105/index.html": "layout_error",
            "/module/web/jpage/dataproxy.jsp?startrecord=46&endrecord=90&perpage=15": "list_error",
            path["104_1"]: "layout_error",
            path["104_2"]: "http_error",
            path["104_3"]: "too_large",
        }
        done = {name for name, value in redis.hgetall(key("pagination")).items() if value == "1"}
        assert done == {"104_complete", "110_complete"}
        assert redis.hget(key("state"), "status") == "error"
        stored = nhsa_project.documents().keys()
        assert redis.smembers(key("crawled_urls")) == {site.url + path[id] for id in stored}

        for match in ("col105", "dataproxy", *path.values()):
            site.answer(match, times=0)
        site.hits()
        nhsa_project.crawl(site).succeed()
        assert articles(site.hits()) == {path[id]: 1 for id in path.keys() - stored}
        assert_complete(nhsa_project, site)


def test_a_list_cut_short_or_emptied_withdraws_nothing(nhsa_project):
    with serve_demo({109: 47, 110: 2}) as site:
        nhsa_project.crawl(site).succeed()
        site.answer("dataproxy", 500)
        site.withdraw("110_48")
        site.withdraw("110_49")
        crawl = nhsa_project.crawl(site)
        failure(crawl)
    assert "stops at 45 of its 47 records: HTTP 500" in crawl.log
    assert "column 110 lists nothing" in crawl.log
    with nhsa_project.store() as store:
        assert not store.tally(store.last_run().id)


def test_annexes_are_saved_or_flagged_and_the_notice_is_kept(nhsa_project, small_site, redis):
    site, path = small_site, paths(small_site)
    links = {
        "files/a.pdf": "附件1",
        f"{FILE}b.xlsx&token={'x' * 300}": "附件1",
        "../get.do?id=c": "附件../../../../outside",
        f"{FILE}..%2F..%2F..%2Fd.zip": "/etc/passwd",
        f"{FILE}gone.pdf": "附件2",
        f"{FILE}huge.pdf": "附件3",
        "https://files.example.test/e.pdf": "附件4",
    }
    below = "".join(f'<p><a href="{href}">{label}</a></p>' for href, label in links.items())
    site.answer(path["104_1"], body=page("见附件。", below=below))
    for name in ("a.pdf", "b.xlsx", "d.zip"):
        site.answer(name, body=f"made-up {name}", headers={})
    offer = {"Content-Disposition": 'attachment; filename="../c.wps"'}
    site.answer("get.do", body="made-up c.wps", headers=offer)
    site.answer("huge.pdf", body=b"0" * 2**20)
    site.answer(".txt", 404)
    site.answer(path["104_2"], 404)
    [direct] = site.publish(109, path=f"{FILE}direct.pdf")
    [elsewhere] = site.publish(105, path="https://www.example.test/policy.htm")
    site.answer("direct.pdf", body="%PDF made up", headers={})

    crawl = nhsa_project.crawl(site, "-a", "withdraw=1", NHSA_MAX_FILE_MB=0.5).succeed()
    documents = nhsa_project.documents()
    files = documents["104_1"]["attachments"]
    assert [file["name"] for file in files] == list(links.values())
    assert all(file["url"].startswith(site.url) for file in files[:6])
    for file, name in zip(files, ("a.pdf", "b.xlsx", "c.wps", "d.zip"), strict=False):
        saved = (nhsa_project.data / file["path"]).resolve()
        assert saved.parent == nhsa_project.data / "files/104_1"
        assert saved.read_text() == f"made-up {name}" and saved.suffix == name[1:]
        assert safe_name(saved.name) == saved.name
    assert [(file["path"], file["error"]) for file in files[4:]] == [
        ("", "HTTP 404"),
        ("", "it is larger than 0.5 MiB (NHSA_MAX_FILE_MB)"),
        (
            "",
            'it is on another site; to fetch it, add "files.example.test" to the spider\'s `hosts`',
        ),
    ]
    assert (documents["104_5"]["text_source"], documents["104_5"]["content"]) == ("none", "")
    by_title = {document["title"]: document for document in documents.values()}
    assert by_title[direct["title"]]["attachments"][0]["size"] == 12
    assert by_title[elsewhere["title"]]["url"] == elsewhere["path"]
    assert Counter(entry["type"] for entry in errors(redis)) == {"file_missing": 4, "gone": 1}
    assert "10 new" in crawl.stdout

    # Neither a page that was listed before it was built is lost, nor a file that came late.
    site.answer(path["104_2"], times=0)
    site.answer(".txt", times=0)
    site.hits()
    nhsa_project.crawl(site).succeed()
    pages = {target: n for target, n in articles(site.hits()).items() if target.endswith(".html")}
    assert pages == {path[id]: 1 for id in ("104_1", "104_2", "104_5")}
    assert nhsa_project.documents()["104_5"]["text_source"] == "attachment"


def test_a_file_that_fails_for_now_has_its_document_fetched_again(nhsa_project, small_site, redis):
    path = paths(small_site)
    small_site.answer("5.txt", 503)
    small_site.answer(path["104_1"], 403)  # One forbidden page is not the site refusing.
    failure(nhsa_project.crawl(small_site))
    assert reported(redis, small_site) == {path["104_5"]: "file_error", path["104_1"]: "refused"}
    assert nhsa_project.documents()["104_5"]["attachments"][0]["error"] == "HTTP 503"

    small_site.answer("5.txt", times=0)
    small_site.answer(path["104_1"], times=0)
    small_site.hits()
    nhsa_project.crawl(small_site).succeed()
    assert articles(small_site.hits()) == {path["104_5"]: 1, path["104_1"]: 1}
    assert_complete(nhsa_project, small_site)
    with nhsa_project.store() as store:
        assert len(store.versions("104_5")) == 1


@pytest.mark.parametrize(("match", "status"), [("/", 412), ("/art/", 200)])
def test_a_site_that_refuses_is_left_alone_until_a_later_run(nhsa_project, redis, match, status):
    with serve_demo({109: 45}) as site:
        times = {}
        site.before = lambda target: times.setdefault(target, []).append(time.monotonic())
        site.answer(match, status, CHALLENGE)
        assert "refused access" in failure(nhsa_project.crawl(site, NHSA_BACKOFF_SECONDS=0.3))
        first, second, third = max(times.values(), key=len)
        assert second - first >= 0.3 and third - second >= 0.6
        assert len(articles(site.hits())) < 45
        assert not nhsa_project.documents() and not redis.exists(key("crawled_urls"))
        assert redis.hget(key("state"), "status") == "error"

        site.answer(match, times=0)
        nhsa_project.crawl(site).succeed()
        assert_complete(nhsa_project, site)


def test_an_outage_half_way_stops_the_run_and_the_next_one_ends_clean(nhsa_project, demo_site):
    def hang_up(target):
        if len(demo_site.requests) > 20:
            raise ConnectionAbortedError

    demo_site.before = hang_up
    assert "cannot reach" in failure(nhsa_project.crawl(demo_site))
    assert len(articles(demo_site.hits())) < 90

    demo_site.before = lambda target: None
    nhsa_project.crawl(demo_site).succeed()
    assert_complete(nhsa_project, demo_site)


def test_retry_after_is_waited_for_unless_it_is_too_long(nhsa_project, small_site):
    times = []
    small_site.before = lambda target: "col109" in target and times.append(time.monotonic())
    small_site.answer("col109", 503, times=1, headers={"Retry-After": "2"})
    small_site.answer("art_109", 429, headers={"Retry-After": "86400"})
    crawl = nhsa_project.crawl(small_site, "-a", "columns=109")
    assert "left alone for 86400 seconds" in failure(crawl)
    assert times[1] - times[0] >= 2
    assert list(articles(small_site.hits()).values()) == [1]


def test_a_wrong_address_points_to_the_demo_and_is_forgotten(nhsa_project, small_site):
    nowhere = SimpleNamespace(url=f"http://127.0.0.1:{free_port()}")
    line = failure(nhsa_project.crawl(nowhere))
    assert f"cannot reach {nowhere.url}" in line and "make demo" in line
    nhsa_project.crawl(small_site).succeed()
    assert_complete(nhsa_project, small_site)


def test_a_silent_site_is_given_up_long_before_its_requests_time_out(nhsa_project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        silent = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        line = failure(nhsa_project.crawl(silent, "-s", "DOWNLOAD_TIMEOUT=3600"))
    assert "cannot reach" in line and "longer than 10" in line


@pytest.mark.parametrize("full", ["archive", "files"])
def test_a_disk_that_takes_no_more_stops_the_run(nhsa_project, demo_site, redis, full):
    if full == "files":
        demo_site.answer(".txt", body=b"0" * 2**23, headers={})
    blocks = 400 if full == "archive" else 8000
    limited = ("sh", "-c", f'ulimit -f {blocks} && exec "$@"', "sh")
    assert str(nhsa_project.data) in failure(nhsa_project.crawl(demo_site, wrapper=limited))
    stored = {document["url"] for document in nhsa_project.documents().values()}
    assert redis.smembers(key("crawled_urls")) <= stored and len(stored) < 90
    assert [entry["type"] for entry in errors(redis)] == ["storage_error"]

    demo_site.answer(".txt", times=0)
    nhsa_project.crawl(demo_site).succeed()
    assert_complete(nhsa_project, demo_site)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-a", "columns=104,法规"), "there is no column '法规'; give a column's number"),
        (("-a", "withdraw=yes"), "withdraw must be a number"),
        (("-a", "colums=104"), "not colums="),
        (("-s", "NHSA_RATE_LIMIT=fast"), "NHSA_RATE_LIMIT must be a number"),
        (("-s", "NHSA_BACKOFF_SECONDS=-1"), "NHSA_BACKOFF_SECONDS must be a number"),
        (("-s", "SCHEDULER=scrapy.core.scheduler.Scheduler"), "needs the scheduler"),
        (("-s", "NHSA_DATA_DIR=settings.py/data"), "settings.py"),
    ],
)
def test_a_bad_argument_is_named_before_anything_happens(
    nhsa_project, small_site, redis, arguments, message
):
    assert message in failure(nhsa_project.crawl(small_site, *arguments))
    assert not small_site.requests and not redis.keys()


def test_a_wrong_redis_password_is_one_line_and_a_failed_run(nhsa_project, small_site, tmp_path):
    with RedisServer(tmp_path / "locked", "requirepass right", password="right") as server:
        url = server.url.replace("//", "//:made-up-secret@")
        crawl = nhsa_project.crawl(small_site, REDIS_URL=url)
        assert str(server.port) in (line := failure(crawl))
        assert crawl.log.count(line.removeprefix("Error: ")) == 1
    assert "made-up-secret" not in crawl.log and not small_site.requests
    with nhsa_project.store() as store:
        assert store.last_run().status == "error"
