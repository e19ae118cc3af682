"""The routes, on a real API with no worker beside it: nothing that is submitted is fetched."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import pytest

from scrapy_nhsa.storage.mongo import mongo_driver
from tests.support import wait_until
from tests.support.storage import MongoServer
from tests.support.tasks import TASKS, Deployment

URL = "http://pages.test/1"
INTERNAL = "/internal/tasks"
READ_TOKEN = "made-up-read-token"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("tasks"), NHSA_API_READ_TOKEN=READ_TOKEN) as deployment:
        yield deployment


@pytest.fixture
def api(shared):
    """The shared service. Whatever a test leaves unfinished is cancelled."""
    yield shared
    for task in shared.client.get(f"{TASKS}?limit=500").json()["tasks"]:
        if not task["completed_at"]:
            shared.client.delete(f"{TASKS}/{task['id']}")
    assert claim(shared).status_code == 204


def claim(api, **body):
    return api.client.post(f"{INTERNAL}/claim", json=body or None, headers=api.jwt)


def put(api, task_id, part, **body):
    return api.client.put(f"{INTERNAL}/{task_id}/{part}", json=body, headers=api.jwt)


def traces(api):
    lists = [api.redis.lrange(key, 0, -1) for key in api.redis.scan_iter("crawl_tasks:*")]
    return lists, api.client.get(TASKS).json()


def test_only_the_url_is_required(api):
    reply = api.client.post(TASKS, json={"url": f" {URL}\n"}, headers={"User-Agent": "caller/1"})
    task = reply.json()
    assert reply.status_code == 201
    assert api.client.get(reply.headers["Location"]).json() == task
    assert task.pop("id") and task.pop("created_at") == task.pop("updated_at")
    assert task == {
        "url": URL,
        "platform": "generic",
        "priority": 2,
        "max_retries": 3,
        "retry_count": 0,
        "status": "queued",
        "render": False,
        "metadata": {"user_agent": "caller/1", "ip_address": "127.0.0.1", "retry_reasons": []},
        **dict.fromkeys(["session_id", "wait_for", "started_at", "completed_at", "worker_id"]),
        **dict.fromkeys(["execution_time", "result", "error"]),
    }


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"url": "http://pages.test/', "JSON"),
        ({"url": URL, "priorty": 1}, "priorty"),
        ({"url": "pages.test/1"}, "http://"),
        ({"url": f"{URL} {URL}"}, "two addresses"),
        ({"url": f"{URL}，{URL}"}, "two addresses"),
        ({"url": URL, "priority": "high"}, "priority"),
        ({"url": URL, "priority": True}, "priority"),
        ({"url": URL, "priority": 1.5}, "priority"),
        ({}, "url"),
        ({"url": "ftp://pages.test/1"}, "url"),
        ({"url": "http://pages.test:99999/"}, "url"),
        ({"url": "http://pages.test/\r\nX: 1"}, "control"),
        ({"url": URL + "x" * 9000}, "8192"),
        ({"url": "http://127.0.0.2/"}, "NHSA_TASK_ALLOW_HOSTS"),
        ({"url": URL, "max_retries": -1}, "max_retries"),
        ({"url": URL, "platform": "a\0"}, "platform"),
        ({"url": URL, "wait_for": "#text"}, "render"),
        ({"url": URL, "metadata": [1]}, "metadata"),
        ({"url": URL, "metadata": {"retry_reasons": ["mine"]}}, "retry_reasons"),
        ({"url": URL, "metadata": {"text": "x" * 70_000}}, "65536"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refuse_at_the_door(api, body, named):
    before = traces(api)
    text = body if isinstance(body, str) else json.dumps(body)
    reply = api.client.post(TASKS, content=text, headers={"Content-Type": "application/json"})
    assert reply.status_code in (400, 422)
    assert named in reply.text
    assert traces(api) == before


def test_null_empty_text_and_whole_floats_are_read_as_their_senders_mean_them(api):
    task = api.task(api.submit(URL, priority=1.0, max_retries=None, session_id=""))
    assert (task["priority"], task["max_retries"], task["session_id"]) == (1, 3, None)


@pytest.mark.oldest
def test_a_batch_is_queued_whole_or_not_at_all(api):
    before = traces(api)
    for bad in ({"url": "http://127.0.0.2/"}, {"url": 1}):
        reply = api.client.post(f"{TASKS}/batch", json={"tasks": [{"url": URL}, bad]})
        assert reply.json()["detail"][0]["loc"] == ["body", "tasks", 1, "url"]
    reply = api.client.post(f"{TASKS}/batch", json={"tasks": [{"url": URL}] * 1001})
    assert reply.status_code == 422 and "1000" in reply.text
    assert traces(api) == before

    urls = [f"{URL}{number}" for number in range(3)]
    reply = api.client.post(f"{TASKS}/batch", json={"tasks": [{"url": url} for url in urls]})
    assert [task["url"] for task in reply.json()["tasks"]] == urls
    assert [claim(api).json()["url"] for _ in urls] == urls


def test_numbers_and_flags_may_come_as_text(api):
    task = api.task(api.submit(URL, priority="1", max_retries=" 0", render="False"))
    assert (task["priority"], task["max_retries"], task["render"]) == (1, 0, False)


def test_a_submission_whose_reply_may_be_lost_is_not_run_twice(api):
    def send():
        """On a new connection, as a client must after it has lost a reply."""
        url = api.client.base_url.join(TASKS)
        return httpx.post(url, json={"url": URL}, headers=api.client.headers).json()["id"]

    first = send()
    assert send() == first
    assert api.redis.llen("crawl_tasks:normal_priority") == 1

    api.task(first)  # Whoever knows the id has had the reply, and means a new task.
    second = send()
    api.task(second)
    assert len({first, second, api.submit(URL), api.submit(URL)}) == 4


def test_an_idempotency_key_gives_the_same_task_again(api):
    def send(url):
        return api.client.post(TASKS, json={"url": url}, headers={"Idempotency-Key": "order-7"})

    assert send(URL).json() == send(URL).json()
    assert send(URL + "0").status_code == 409
    assert api.redis.llen("crawl_tasks:normal_priority") == 1


@pytest.mark.parametrize(
    "query", ["limit=501", "limit=0", "status=done", "cursor=nonsense", "stauts=queued"]
)
def test_a_bad_listing_names_its_parameter(api, query):
    reply = api.client.get(f"{TASKS}?{query}")
    assert reply.status_code == 422
    assert reply.json()["detail"][0]["loc"] == ["query", query.partition("=")[0]]


@pytest.mark.parametrize(
    ("method", "path", "name"),
    [("POST", "dead-letters/requeue", "limt"), ("GET", "hourly-metrics", "day")],
)
def test_a_misspelt_parameter_is_not_taken_for_its_default(api, method, path, name):
    reply = api.client.request(method, f"/api/v1/crawl/{path}?{name}=1")
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["query", name])


@pytest.mark.parametrize("body", [{"data": {"url": URL}}, {"content": "nonsense"}])
def test_a_body_that_is_not_json_is_told_so(api, body):
    reply = api.client.post(TASKS, **body)
    assert reply.status_code == 422 and "must be a JSON object" in reply.text


def test_health_answers_head_too(api):
    assert api.api.anonymous.head("/health").status_code == 200


def test_a_listing_is_paged_newest_first(api):
    ids = [api.submit(URL, session_id="paged") for _ in range(3)]
    first = api.client.get(f"{TASKS}?session_id=paged&status=queued&limit=2").json()
    rest = api.client.get(f"{TASKS}?session_id=paged&limit=2&cursor={first['next']}").json()
    assert [task["id"] for task in first["tasks"] + rest["tasks"]] == ids[::-1]
    assert rest["next"] is None


@pytest.mark.oldest
def test_a_worker_in_any_language_claims_renews_and_reports(api):
    task_id = api.submit(URL.replace("://", "://me:hunter2@"), platform="foreign")
    leased = claim(api, worker_id="go-1").json()
    assert (leased["id"], leased["login"], leased["lease_seconds"]) == (task_id, "me:hunter2", 30)
    assert (api.task(task_id)["status"], api.task(task_id)["worker_id"]) == ("processing", "go-1")
    assert "hunter2" not in json.dumps(api.task(task_id))

    beat = {"status": "processing", "updated_at": "2026-01-20T21:05:00Z"}
    assert put(api, task_id, "status", worker_id="go-1", **beat).status_code == 200
    assert put(api, task_id, "status", worker_id="go-2", **beat).status_code == 409
    assert put(api, "unknown", "status", **beat).status_code == 404
    assert put(api, task_id, "result", status="completed", worker_id="go-1").status_code == 422

    report = {"status": "completed", "result": {"title": "示例", "tags": None}, "execution_time": 2}
    for _ in range(2):
        assert put(api, task_id, "result", worker_id="go-1", **report).status_code == 200
    task = api.task(task_id)
    assert (task["status"], task["result"]["title"], task["execution_time"]) == (
        "completed",
        "示例",
        2,
    )
    rows = api.client.get("/api/v1/crawl/hourly-metrics").json()
    assert sum(row["completed_tasks"] for row in rows if row["platform"] == "foreign") == 1


def test_dead_letters_are_listed_and_requeued(api):
    task_id = api.submit(URL)
    claim(api)
    failed = put(api, task_id, "result", status="failed", error="gone", retry=False).json()
    assert api.client.get("/api/v1/crawl/dead-letters").json() == {"tasks": [failed], "total": 1}
    (again,) = api.client.post("/api/v1/crawl/dead-letters/requeue").json()["tasks"]
    assert (again["id"], again["status"]) == (task_id, "queued")
    assert api.client.get("/api/v1/crawl/dead-letters").json()["total"] == 0
    assert api.client.post(f"/api/v1/crawl/dead-letters/{task_id}/requeue").status_code == 409
    assert api.client.post("/api/v1/crawl/dead-letters/unknown/requeue").status_code == 404


def test_a_read_only_token_sees_no_secret_of_a_task(api):
    task_id = api.submit(URL, metadata={"order": 7, "site": {"password": "hunter2"}})
    claim(api)
    put(api, task_id, "result", status="failed", retry=False)
    for path in (f"{TASKS}/{task_id}", f"{TASKS}?limit=1", "/api/v1/crawl/dead-letters"):
        full = api.client.get(path).text
        shown = api.api.anonymous.get(path, headers={"API-KEY": READ_TOKEN}).text
        assert "hunter2" in full and shown == full.replace("hunter2", "***")
    api.client.post("/api/v1/crawl/dead-letters/requeue")


def test_a_token_and_a_jwt_each_open_only_their_own_routes(api):
    assert api.api.anonymous.post(f"{INTERNAL}/claim").status_code == 401
    assert api.client.post(f"{INTERNAL}/claim").status_code == 403
    assert api.client.get(TASKS, headers=api.jwt).status_code == 403


@pytest.mark.parametrize("part", ["Redis", "MongoDB"])
def test_an_outage_is_a_503_and_loses_nothing(deploy, tmp_path, request, part):
    if part == "MongoDB":
        server = MongoServer(tmp_path / "mongod")
        request.addfinalizer(server.kill)
        service = deploy(NHSA_STORE_URL=f"{server.new_url()}?serverSelectionTimeoutMS=500")
    else:
        service = deploy()
        server = service.redis_server
    task_id = service.submit(URL)
    server.kill()
    replies = [
        service.client.post(TASKS, json={"url": URL}),
        service.client.get(TASKS),
        service.client.get(f"{TASKS}/{task_id}"),
        service.client.delete(f"{TASKS}/{task_id}"),
        claim(service),
    ]
    assert [(reply.status_code, part in reply.text) for reply in replies] == [(503, True)] * 5
    server.start()
    service.wait(task_id, "queued")
    assert [task["id"] for task in service.client.get(TASKS).json()["tasks"]] == [task_id]
    assert claim(service).json()["id"] == task_id


@pytest.mark.parametrize("store", ["SQLite", "MongoDB"])
def test_a_locked_store_is_a_503_and_stores_nothing(deploy, tmp_path, store):
    with ExitStack() as stack:
        if store == "MongoDB":
            server = stack.enter_context(MongoServer(tmp_path / "mongod"))
            service = deploy(NHSA_STORE_URL=server.new_url())
            admin = stack.enter_context(mongo_driver().MongoClient(server.url)).admin
            earlier = service.client.post(TASKS, json={"url": URL}).json()["id"]
            admin.command("fsync", lock=True)
            unlock = partial(admin.command, "fsyncUnlock")
        else:
            service = deploy()
            earlier = service.client.post(TASKS, json={"url": URL}).json()["id"]
            other = sqlite3.connect(service.api.data_dir / "tasks.sqlite3", timeout=60)
            other.execute("BEGIN IMMEDIATE")
            unlock = other.close

        # Every reply comes while the lock is held, and before the client gives up.
        assert service.client.delete(f"{TASKS}/{earlier}", timeout=30).status_code == 503
        requeue = TASKS.replace("tasks", f"dead-letters/{earlier}/requeue")
        assert service.client.post(requeue, timeout=30).status_code == 503
        post = partial(service.client.post, TASKS, json={"url": URL}, timeout=30)
        with ThreadPoolExecutor(50) as threads:
            replies = [threads.submit(post) for _ in range(50)]
            assert service.client.get("/metrics", timeout=30).status_code == 200
        assert {(r.result().status_code, "locked" in r.result().text) for r in replies} == {
            (503, True)
        }

        unlock()
        task = wait_until(lambda: post().json().get("id"), "a submission")
        listed = {each["id"]: each["status"] for each in service.client.get(TASKS).json()["tasks"]}
        assert (listed.keys(), listed[earlier]) == ({task, earlier}, "queued")
