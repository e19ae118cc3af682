"""A real API and real workers. Most tests share one of each."""

import base64
import gzip
import json
import signal
import ssl
import subprocess

import pytest
import trustme

from tests.support import annexes, wait_until
from tests.support.processes import Scrapy
from tests.support.proxies import Tinyproxy
from tests.support.servers import program
from tests.support.tasks import TASKS, Deployment, article


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("tasks")) as deployment:
        deployment.process = deployment.worker()
        yield deployment


def named(url, host):
    return url.replace("127.0.0.1", host)


def redirect(pages, target, **options):
    return pages.add("", 302, {"Location": target}, **options)


# Scenarios


@pytest.mark.oldest
def test_done_means_done(shared, pages, gate):
    good, bad = pages.add(gate=gate), pages.add(status=[500, 502, 503], gate=gate)
    ids = shared.submit(good), shared.submit(bad, max_retries=2)
    wait_until(lambda: pages.asked(good) and pages.asked(bad), "both downloads")
    for task in map(shared.task, ids):
        assert (task["status"], task["result"], task["completed_at"]) == ("processing", None, None)
    gate.set()

    done, failed = map(shared.wait, ids)
    assert (done["status"], done["result"]["title"]) == ("completed", "示例页面")
    assert "示例正文" in done["result"]["content"]
    assert done["created_at"] < done["started_at"] < done["completed_at"]
    assert done["execution_time"] > 0 and done["worker_id"]
    assert (shared.api.data_dir / done["result"]["page"]).read_text() == article()
    assert shared.client.get(f"{TASKS}/{ids[0]}/page").text == article()

    assert (failed["status"], failed["retry_count"], failed["result"]) == ("failed", 2, None)
    assert failed["metadata"]["retry_reasons"] == ["HTTP 500", "HTTP 502", "HTTP 503"]
    assert len(pages.asked(bad)) == 3
    shared.wait_until_drained()
    letters = shared.client.get("/api/v1/crawl/dead-letters?limit=500").json()["tasks"]
    assert [letter["id"] for letter in letters].count(ids[1]) == 1


def test_status_tells_the_truth(deploy, pages, gate):
    service = deploy(NHSA_LEASE_SECONDS=3)
    worker = service.worker()
    first = service.run(pages.add())
    url = pages.add(gate=gate)
    second = service.submit(url)
    wait_until(lambda: pages.asked(url), "the download")
    worker.kill()

    assert "stopped answering" in service.wait(second, "queued")["error"]
    assert service.client.get(f"{TASKS}?status=processing").json()["tasks"] == []
    gate.set()
    service.worker()
    done = service.wait(second)
    assert (done["status"], done["retry_count"], done["error"]) == ("completed", 0, None)
    assert service.task(first["id"]) == first


def test_a_worker_on_another_store_than_the_apis_is_refused(deploy, pages, tmp_path):
    deployment = deploy()
    elsewhere = deployment.api.env | {"NHSA_DATA_DIR": tmp_path / "elsewhere"}
    deployment.api.signal(signal.SIGSTOP)
    deployment.redis.delete("task_queue:store")  # As when the API has not started yet.
    try:
        early = deployment.worker(**elsewhere)
    finally:
        deployment.api.signal(signal.SIGCONT)
    assert early.wait() == 1 and "NHSA_STORE_URL" in early.log

    task_id = deployment.submit(page := pages.add())
    late = Scrapy("nhsa", "worker", cwd=tmp_path, **elsewhere)
    assert late.wait() == 1 and "elsewhere/tasks.sqlite3" in late.log
    assert deployment.task(task_id)["status"] == "queued" and not pages.asked(page)


def test_cancel(shared, pages, gate):
    onward, never = pages.add(), pages.add()
    urls = [redirect(pages, onward, gate=gate), *(pages.add(gate=gate) for _ in range(4))]
    running, late, *others = map(shared.submit, urls)
    wait_until(lambda: all(map(pages.asked, urls)), "five downloads at once")
    waiting = shared.submit(never)
    assert shared.task(waiting)["status"] == "queued"

    for task_id in (waiting, running, late):
        assert shared.client.delete(f"{TASKS}/{task_id}").json()["status"] == "cancelled"
    assert shared.client.delete(f"{TASKS}/unknown").status_code == 404
    gate.set()
    shared.wait_until_drained()

    assert not pages.asked(never) and not pages.asked(onward)
    for task in map(shared.task, (waiting, running, late)):
        assert (task["status"], task["result"]) == ("cancelled", None)
    assert {shared.task(task_id)["status"] for task_id in others} == {"completed"}
    assert shared.client.get(f"{TASKS}/unknown").status_code == 404
    assert not shared.redis.exists("task_status:unknown")
    assert shared.client.delete(f"{TASKS}/{others[0]}").status_code == 409


# Tasks from other programs


def test_a_task_pushed_with_redis_cli_completes(shared, pages):
    entry = json.dumps({"id": "by-hand", "url": pages.add(), "metadata": {"order": 7}})
    command = ["-u", shared.redis_server.url, "RPUSH", "crawl_tasks:high_priority", entry]
    subprocess.run([program("redis-cli"), *command], check=True, capture_output=True)
    task = shared.wait("by-hand")
    assert (task["status"], task["priority"], task["metadata"]["order"]) == ("completed", 1, 7)


def test_entries_without_an_id_each_become_a_task(shared, pages):
    entry = json.dumps({"url": (url := pages.add()), "session_id": "unnamed"})
    shared.redis.rpush("crawl_tasks:low_priority", entry, entry)
    shared.wait_until_drained()
    tasks = shared.client.get(f"{TASKS}?session_id=unnamed").json()["tasks"]
    assert [task["status"] for task in tasks] == ["completed"] * 2
    assert len(pages.asked(url)) == 2


def test_an_entry_that_is_no_task_fails_with_the_reason_and_is_kept(shared, pages):
    entry = '{"id": "mistyped", "url": "file:///made/up"}'
    shared.redis.rpush("crawl_tasks:normal_priority", b"\xff{", entry)
    task = shared.wait("mistyped")
    assert (task["status"], task["metadata"]["entry_secret"]) == ("failed", entry)
    assert "url" in task["error"]
    shared.wait_until_drained()
    assert shared.client.post("/api/v1/crawl/dead-letters/mistyped/requeue").status_code == 200
    assert shared.wait("mistyped")["status"] == "failed"
    assert shared.run(pages.add())["status"] == "completed"


# Fetching


def test_a_passing_fault_is_retried_and_a_missing_page_is_not(shared, pages):
    flaky, missing = shared.run(pages.add(status=[429, 200])), shared.run(pages.add(status=404))
    assert (flaky["status"], flaky["retry_count"], flaky["error"]) == ("completed", 1, None)
    assert (missing["status"], missing["retry_count"], missing["error"]) == (
        "failed",
        0,
        "HTTP 404",
    )


def test_half_a_compressed_page_is_a_failed_try(shared, pages):
    body, headers = gzip.compress(article().encode()), {"Content-Encoding": "gzip"}
    half = shared.run(pages.add(body[: len(body) // 2], headers=headers), max_retries=1)
    assert (half["status"], half["retry_count"]) == ("failed", 1)
    assert half["error"] == "the page's gzip stream is cut short or damaged"
    whole = shared.run(pages.add(gzip.compress(article().encode()), headers=headers))
    assert whole["result"]["title"] == "示例页面"


def test_a_page_that_moves_on_only_after_a_while_is_read_itself(shared, pages):
    onward = pages.add(article(title="下一页"))
    for seconds, title in ((3, "下一页"), (60, "示例页面")):
        refresh = f'<head><meta http-equiv="refresh" content="{seconds};url={onward}">'
        task = shared.run(pages.add(article().replace("<head>", refresh)))
        assert task["result"]["title"] == title


def test_a_page_or_a_result_past_its_limit_is_not_tried_again(shared, pages):
    markup = shared.run(pages.add("<br>" * 300_001))
    assert markup["error"] == "the page has 300,001 tags; the limit is 300,000"
    text = shared.run(pages.add("x" * 7 * 2**20, headers={"Content-Type": "text/plain"}))
    assert text["error"].endswith(f"the limit is {6 * 2**20:,}")
    assert (markup["retry_count"], text["retry_count"]) == (0, 0)


def test_a_users_extractor_is_picked_by_platform_and_its_fault_is_the_tasks(shared, pages):
    url = pages.add(article(title="quiet"))
    result = shared.run(url, platform="shout")["result"]
    assert (result["title"], result["extra"]) == ("QUIET", {"$ref": 2**70})
    assert "made-up fault" in shared.run(url, platform="crash", max_retries=0)["error"]


def test_a_session_shares_cookies_between_workers_and_no_secret_is_at_rest(
    deploy, pages, store_url
):
    service = deploy(NHSA_STORE_URL=store_url)
    inside = pages.add()
    login = pages.add("", 302, {"Location": inside, "Set-Cookie": "sid=hunter2-cookie"})
    worker = service.worker()
    private = login.replace("://", "://me:hunter2-login@")
    task = service.run(private, session_id="a", metadata={"api_key": "hunter2-key"})
    assert (task["url"], task["metadata"]["api_key"]) == (login, "hunter2-key")
    assert pages.asked(login)[0]["Authorization"].split()[1].encode() == base64.b64encode(
        b"me:hunter2-login"
    )
    worker.signal()
    worker.succeed()

    service.worker()
    for session_id in ("a", "b", None):
        service.run(inside, session_id=session_id)
    sent = [headers["Cookie"] for headers in pages.asked(inside)]
    assert sent == ["sid=hunter2-cookie", "sid=hunter2-cookie", None, None]

    at_rest = [path.read_bytes() for path in service.folder.rglob("*") if path.is_file()]
    if store_url:
        from pymongo import MongoClient

        with MongoClient(store_url) as client:
            db = client.get_default_database()
            at_rest += [str([*db.crawl_tasks.find(), *db.task_sessions.find()]).encode()]
    assert sum(task["id"].encode() in data for data in at_rest) >= 2  # Redis's file and the store.
    assert not any(b"hunter2" in data for data in at_rest)
    assert "hunter2" not in worker.log + service.api.log


def test_a_login_does_not_follow_a_redirect_to_another_host(shared, pages):
    elsewhere = named(pages.add(), "other.test")
    task = shared.run(redirect(pages, elsewhere).replace("://", "://me:hunter2@"))
    assert task["result"]["url"] == elsewhere
    assert pages.asked(elsewhere)[0]["Authorization"] is None


def test_a_login_in_a_redirect_is_used_for_that_host_and_shown_nowhere(shared, pages):
    last = named(pages.add(), "other.test")
    locked = redirect(pages, last)
    task = shared.run(redirect(pages, locked.replace("://", "://me:hunter3@")))
    assert (task["status"], task["result"]["url"]) == ("completed", last)
    sent = [pages.asked(url)[0]["Authorization"] for url in (locked, last)]
    assert sent == [f"Basic {base64.b64encode(b'me:hunter3').decode()}", None]
    assert "hunter3" not in json.dumps(task) + shared.process.log
    assert shared.run(pages.add().replace("://", "://@"))["status"] == "completed"


@pytest.mark.oldest
def test_the_log_is_json_with_the_tasks_fields(shared, pages):
    task = shared.run(pages.add())
    shared.wait_until_drained()
    lines = [json.loads(line) for line in shared.process.log.splitlines() if line.startswith("{")]
    start, finish = (line for line in lines if line["task_id"] == task["id"])
    assert (start["action"], finish["action"], finish["status"]) == ("start", "finish", "completed")
    assert (finish["worker_id"], finish["duration"]) == (task["worker_id"], task["execution_time"])


def test_finished_tasks_leave_nothing_to_grow_in_redis(shared, pages):
    shared.run(pages.add())
    shared.wait_until_drained()
    parts = ("crawled_urls", "visited_urls", "requests", "failed")
    assert not shared.redis.exists(*(f"task_queue:{part}" for part in parts))


# The guard. Every name here is known only to the stub resolver, and leads to loopback.


def test_a_private_address_is_refused_by_name_and_after_a_redirect(shared, pages, private_pages):
    secret = private_pages.add()
    by_name = secret.replace("127.0.0.2", "private.test")
    refresh = pages.add(f'<html><meta http-equiv="refresh" content="0;url={secret}"></html>')
    for url in (by_name, redirect(pages, secret), redirect(pages, by_name), refresh):
        task = shared.run(url)
        assert (task["status"], task["retry_count"]) == ("failed", 0)
        assert "NHSA_TASK_ALLOW_HOSTS" in task["error"]
    shared.redis.rpush("crawl_tasks:low_priority", json.dumps({"id": "sneaked", "url": secret}))
    assert "NHSA_TASK_ALLOW_HOSTS" in shared.wait("sneaked")["error"]
    assert private_pages.connections == 0


@pytest.mark.parametrize("host", ["rebinding.test", "mixed.test"])
def test_the_address_connected_to_is_the_one_that_was_judged(shared, pages, host):
    with type(pages)("127.0.0.2", pages.server_port) as twin:
        assert shared.run(named(pages.add(), host))["status"] == "completed"
        assert twin.connections == 0


GUARDED_SPIDER = """
import scrapy
from scrapy_nhsa.sites import components

class Guarded(scrapy.Spider):
    name, start_urls = "guarded", [{url!r}]
    update_settings = staticmethod(components.guard)

    def parse(self, response):
        pass
"""


def test_so_it_is_for_a_guarded_spider_that_starts_before_the_reactor(pages, scrapy, tmp_path):
    url = pages.add()
    (spider := tmp_path / "guarded.py").write_text(
        GUARDED_SPIDER.format(url=named(url, "mixed.test"))
    )
    env = {"SCRAPY_SETTINGS_MODULE": "tests.support.task_settings"}
    settings = ("-s", "FORCE_CRAWLER_PROCESS=True", "-s", "NHSA_TASK_ALLOW_HOSTS=127.0.0.1")
    with type(pages)("127.0.0.2", pages.server_port) as twin:
        scrapy("runspider", spider, *settings, **env).succeed()
        assert (twin.connections, len(pages.asked(url))) == (0, 1)


def test_a_redirect_to_a_file_is_not_followed(shared, pages, tmp_path):
    (path := tmp_path / "page.html").write_text(article())
    task = shared.run(redirect(pages, path.as_uri()))
    assert (task["status"], task["error"]) == ("failed", "HTTP 302")


def test_a_name_that_does_not_resolve_is_retried(shared):
    task = shared.run("http://nowhere.test/", max_retries=1)
    assert task["retry_count"] == 1
    assert task["error"].startswith("cannot resolve nowhere.test")


def test_through_the_pool_the_name_is_judged_first_and_the_proxy_may_be_private(
    deploy, scrapy, private_pages, tmp_path
):
    service = deploy(NHSA_PROXY_ENABLED=1, NHSA_PROXY_TEST_URL="http://pages.test/test")
    private_pages.add(path="/test")  # It answers for any host, as a proxy would.
    private_pages.add(article(title="经代理"), path="/page")
    (tmp_path / "proxies.txt").write_text(private_pages.url)
    scrapy("nhsa", "proxies", "add", "proxies.txt", **service.api.env).succeed()
    service.worker()
    assert "NHSA_TASK_ALLOW_HOSTS" in service.run("http://private.test/page")["error"]
    assert service.run("http://pages.test/page")["result"]["title"] == "经代理"
    assert [headers["Host"] for headers in private_pages.hits["/page"]] == ["pages.test"]


@pytest.mark.oldest
def test_https_is_verified_directly_and_through_a_real_proxy(deploy, shared, pages, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    pages.socket = context.wrap_socket(pages.socket, server_side=True)
    url = pages.add().replace("http:", "https:")
    assert "set SSL_CERT_FILE" in shared.run(url, max_retries=0)["error"]

    service, proxy = deploy(), Tinyproxy(tmp_path)
    service.callback(proxy.close)
    service.worker(
        SSL_CERT_FILE=tmp_path / "authority.pem",
        https_proxy=f"http://other.test:{proxy.port}",
        no_proxy="localhost",
    )
    assert service.run(named(url, "localhost"), max_retries=0)["error"] is None
    assert service.run(url, max_retries=0)["error"] is None
    assert ["CONNECT 127.0.0.1" in line for line in proxy.seen] == [True]


# The worker's life


def test_limits_of_time_and_size_and_a_stop_that_finishes_its_tasks(deploy, pages, gate):
    service = deploy()
    worker = service.worker(NHSA_TASK_TIMEOUT=1)
    assert "1 seconds" in service.run(pages.add(gate=gate), max_retries=0)["error"].replace(
        ".0", ""
    )
    worker.kill()

    worker = service.worker()
    large = service.run(pages.add(b"x" * (50 * 2**20 + 1)))
    assert (large["status"], large["retry_count"]) == ("failed", 0)
    task_id = service.submit(url := pages.add(gate=gate))
    wait_until(lambda: pages.asked(url), "the download")
    worker.signal(signal.SIGTERM)
    worker.wait_for_log("shutting down gracefully")
    gate.set()
    worker.succeed()
    assert service.task(task_id)["status"] == "completed"
    service.wait_until_drained()


def test_a_task_that_kills_its_workers_fails_and_the_rest_go_on(deploy, scrapy, pages):
    service = deploy()
    poison = service.submit(pages.add(), platform="die")
    for _ in range(4):
        assert scrapy("nhsa", "worker", **service.api.env).wait() == 9
    service.worker()
    assert "workers died" in service.wait(poison)["error"]
    assert service.run(pages.add())["status"] == "completed"
    wait_until(lambda: service.redis.llen("dead_letter_tasks") == 1, "the dead letter")


def test_a_worker_carries_on_when_redis_loses_everything(deploy, pages, gate):
    service = deploy()
    worker = service.worker(NHSA_TASK_CONCURRENCY=1)
    ids = [service.submit(pages.add(gate=gate)) for _ in range(3)]
    service.wait(ids[0], "processing")
    service.redis.flushall()
    gate.set()
    assert {service.wait(task_id)["status"] for task_id in ids} == {"completed"}
    assert worker.running


def test_in_the_project_on_the_private_redis_and_sqlite(serve, scrapy, nhsa_project, demo_site):
    document = demo_site.expected()[0]
    api = serve(cwd=nhsa_project.path, NHSA_TASK_ALLOW_HOSTS="127.0.0.1")
    scrapy("nhsa", "worker", cwd=nhsa_project.path, NHSA_TASK_ALLOW_HOSTS="127.0.0.1")
    reply = api.client.post(
        TASKS, json={"url": demo_site.url + document["path"], "platform": "nhsa"}
    )
    result = wait_until(lambda: api.client.get(reply.headers["Location"]).json()["result"])
    assert result["title"] == document["title"]
    assert result["publish_time"].startswith(document["publish_date"])
    assert result["extra"]["document_number"] == document["document_number"]


def test_robots_txt_is_obeyed_and_read_again(deploy, pages):
    service, url = deploy(), pages.add()
    service.worker(SCRAPY_SETTINGS_MODULE="tests.tasks.robots_settings")
    pages.add("User-agent: *\nDisallow: /", path="/robots.txt")
    refused = service.run(url)
    assert (refused["error"], refused["retry_count"]) == ("Forbidden by robots.txt", 0)
    pages.add("", 503, path="/robots.txt")
    unknown = service.run(url, max_retries=1)
    assert (unknown["retry_count"], pages.asked(url)) == (1, [])
    assert unknown["error"].startswith("robots.txt answers HTTP 503")
    for status, headers in ((404, {}), (302, {"Location": "/robots.txt"})):
        pages.add("User-agent: *\nDisallow: /", status, headers, path="/robots.txt")
        assert service.run(url)["status"] == "completed"


def test_a_bad_setting_stops_the_worker_with_one_line(scrapy, redis_server):
    worker = scrapy("nhsa", "worker", REDIS_URL=redis_server.url, NHSA_RENDER_TIMEOUT="soon")
    assert worker.wait() == 1
    assert "Error: NHSA_RENDER_TIMEOUT" in worker.log and "Traceback" not in worker.log


def test_a_part_of_a_page_says_so(shared, pages):
    assert "206" in shared.run(pages.add(status=206))["result"]["extra"]["unread"][0]


@pytest.mark.parametrize("label", ["application/pdf", "application/octet-stream", "text/html"])
def test_a_document_is_known_by_its_bytes_whatever_its_label(shared, pages, label):
    for body, text in ((annexes.pdf("门诊报销"), "门诊报销"), (annexes.docx(), "长期护理保险")):
        task = shared.run(pages.add(body, headers={"Content-Type": label}), max_retries=0)
        assert task["status"] == "completed", task["error"]
        assert task["result"]["content"].startswith(text)
    picture = shared.run(pages.add(b"\x89PNG\r\n\x1a\n", headers={"Content-Type": label}))["result"]
    assert picture["content"] == "" and picture["extra"]["unread"]


def test_a_claim_over_http_is_served_beside_a_scrapy_worker(shared):
    assert shared.client.post("/internal/tasks/claim", headers=shared.jwt).status_code == 204
