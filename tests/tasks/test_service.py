"""The service in this process, on both stores. Claims stand in for workers."""

import json
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import FormatError, SettingError, UnavailableError
from scrapy_nhsa.tasks import messages, queue, states, store_base
from scrapy_nhsa.tasks.errors import ConflictError, UnknownTaskError
from scrapy_nhsa.tasks.model import Result, Submission
from scrapy_nhsa.tasks.states import TryResult
from tests.support import wait_until
from tests.support.topologies import Cluster

URL = "http://pages.test/1"
NORMAL = "crawl_tasks:normal_priority"
FAILURE = TryResult(1, error="HTTP 500")


@pytest.fixture
def tasks(open_tasks, store_url):
    return open_tasks(NHSA_STORE_URL=store_url, NHSA_TASK_RETRY_DELAY=0)


def submit(service, **fields):
    return service.submit(Submission(url=URL, **fields))


def stored(service, **changes):
    """A task that is in the store alone, as when the API died before it could queue it."""
    task = messages.new_task(Submission(url=URL), service.vault, None, {}).model_copy(
        update=changes
    )
    return service.store.add([task])[0]


def success(seconds=1):
    return TryResult(seconds, Result(title="示例"))


def work(service, outcome):
    claim = wait_until(lambda: service.claims.take("w"), "a task")
    return service.claims.report(claim.id, "w", outcome)


def test_a_task_reads_back_as_it_was_submitted(tasks, redis):
    metadata = {"$ref": 2**70, "a.b": {"\0": [1.5, None]}, "名": "值", "token": "hunter2"}
    task = submit(tasks, metadata=metadata, session_id="s", platform="$p")
    assert tasks.get(task.id) == task
    assert (task.status, task.metadata) == ("queued", {**metadata, "retry_reasons": []})
    assert json.loads(redis.lindex(NORMAL, 0))["id"] == task.id
    assert json.loads(redis.get(f"task_status:{task.id}"))["status"] == "queued"
    assert redis.ttl(f"task_status:{task.id}") > 0


def test_priority_picks_the_list_and_the_order(tasks, redis):
    ids = {priority: submit(tasks, priority=priority).id for priority in (0, 3, 2, 1)}
    assert redis.llen("crawl_tasks:low_priority") == 2
    assert [work(tasks, success()).id for _ in ids] == [ids[1], ids[2], ids[0], ids[3]]


def test_retries_run_out_into_one_dead_letter_that_can_be_requeued(tasks, redis):
    task = submit(tasks, max_retries=2)
    assert [work(tasks, FAILURE).status for _ in range(3)] == ["retrying", "retrying", "failed"]
    tasks.claims.report(task.id, "w", FAILURE)  # The reply was lost, and the worker asks again.
    (letter,) = tasks.dead_letters()
    assert (letter.id, letter.retry_count) == (task.id, 2)
    assert letter.metadata["retry_reasons"] == ["HTTP 500"] * 3

    assert tasks.requeue(task.id).retry_count == 0
    assert not redis.exists("dead_letter_tasks")
    assert work(tasks, success()).status == "completed"
    with pytest.raises(ConflictError):
        tasks.requeue(task.id)


def test_a_retry_waits_out_its_delay_in_retry_tasks(open_tasks, redis):
    tasks = open_tasks(NHSA_TASK_RETRY_DELAY=200)
    task = submit(tasks)
    before = redis.time()[0]
    work(tasks, FAILURE)
    ((entry, due),) = redis.zrange("retry_tasks", 0, -1, withscores=True)
    assert task.id in entry
    assert before + 200 <= due / 1000 <= redis.time()[0] + 201
    assert tasks.claims.take("w") is None


def test_a_dead_letter_runs_again_when_moved_back_by_hand_or_after_its_task_expired(tasks, redis):
    task = submit(tasks, max_retries=0)
    work(tasks, FAILURE)
    redis.lmove("dead_letter_tasks", NORMAL)
    assert work(tasks, FAILURE).metadata["retry_reasons"] == ["HTTP 500"] * 2
    tasks.store.expire(now(), 10, print)
    assert tasks.requeue(task.id).status == "queued"
    assert work(tasks, success()).id == task.id


def test_an_idempotency_key_makes_one_task_however_many_ask_at_once(tasks, redis):
    batch = [Submission(url=URL), Submission(url=URL)]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: tasks.submit_all(batch, "key"), range(6)))
    assert len({tuple(task.id for task in reply) for reply in replies}) == 1
    assert redis.llen(NORMAL) == tasks.hourly(now().date())[0].total_tasks == 2
    for other in ([Submission(url=URL, priority=1)], batch[:1], batch * 2):
        with pytest.raises(ConflictError, match="Idempotency-Key"):
            tasks.submit_all(other, "key")
    assert redis.llen(NORMAL) == 2


def test_of_racing_endings_exactly_one_counts(tasks):
    task = stored(tasks, status="processing", lease="a:1")
    endings = [states.cancel, lambda t: states.finish(t, "a:1", success())] * 4
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda change: tasks.store.change(task.id, change), endings))
    assert sum(changed for _, changed in results) == 1
    assert len({task.status for task, _ in results}) == 1


def test_a_cancelled_task_is_not_counted_as_waiting_or_retrying(open_tasks):
    tasks = open_tasks(NHSA_TASK_RETRY_DELAY=200)
    retrying, *queued = [submit(tasks, priority=priority) for priority in (1, 2, 2, 7)]
    work(tasks, FAILURE)
    for task in (retrying, *queued[1:]):
        tasks.cancel(task.id)
    seen = tasks.queue.figures(300)
    assert (sum(seen.queued.values()), seen.retrying) == (1, 0)
    assert work(tasks, success()).id == queued[0].id


def test_a_late_result_does_not_undo_a_cancellation(tasks):
    task = submit(tasks)
    tasks.claims.take("w")
    assert tasks.cancel(task.id).status == tasks.cancel(task.id).status == "cancelled"
    with pytest.raises(ConflictError, match="cancelled"):
        tasks.claims.report(task.id, "w", success())
    assert (tasks.get(task.id).status, tasks.get(task.id).result) == ("cancelled", None)


def test_a_lapsed_claim_goes_to_another_worker_and_the_first_is_shut_out(tasks, redis):
    task = submit(tasks)
    tasks.claims.take("slow")
    assert tasks.claims.take("fresh") is None
    redis.zadd(
        "task_queue:heartbeats", dict.fromkeys(redis.zrange("task_queue:heartbeats", 0, -1), 1)
    )
    tasks.reconciler.step()
    assert tasks.get(task.id).status == "queued"
    assert tasks.claims.take("fresh").id == task.id
    with pytest.raises(ConflictError):
        tasks.claims.renew(task.id, "slow")
    with pytest.raises(ConflictError):
        tasks.claims.report(task.id, "slow", FAILURE)
    assert tasks.claims.report(task.id, "fresh", success()).status == "completed"
    assert not redis.exists("task_queue:leases", "task_queue:workers", NORMAL)


def test_any_api_process_can_renew_and_end_a_claim(open_tasks, redis):
    first, second = open_tasks(), open_tasks(NHSA_LEASE_SECONDS=900)
    task = submit(first)
    first.claims.take("w")
    second.claims.renew(task.id, "w")
    ((_, expiry),) = redis.zrange("task_queue:heartbeats", 0, -1, withscores=True)
    assert expiry / 1000 > redis.time()[0] + 600
    assert second.claims.report(task.id, "w", success()).status == "completed"
    assert not redis.exists("task_queue:leases")


def test_a_task_that_was_stored_but_not_queued_is_queued_once(tasks, redis):
    waiting, left = submit(tasks), stored(tasks)
    for _ in range(2):
        tasks.reconciler.queue_missing()
    assert tasks.get(left.id).status == "queued"
    assert [json.loads(each)["id"] for each in redis.lrange(NORMAL, 0, -1)] == [waiting.id, left.id]


@pytest.mark.parametrize("lose", [lambda r: r.flushall(), lambda r: r.delete(NORMAL)])
def test_what_redis_loses_is_queued_again_from_the_store(tasks, redis, lose):
    batch = tasks.submit_all([Submission(url=URL)] * 60)
    work(tasks, success())
    lose(redis)
    tasks.reconciler.queue_missing()
    ids = [json.loads(each)["id"] for each in redis.lrange(NORMAL, 0, -1)]
    assert sorted(ids) == sorted(task.id for task in batch[1:])


@pytest.mark.parametrize("restored", [False, True])
def test_a_task_that_was_set_aside_for_killing_workers_is_not_queued_again(tasks, redis, restored):
    poison = submit(tasks)
    while tasks.claims.take("w"):
        beats = "task_queue:heartbeats"
        redis.zadd(beats, dict.fromkeys(redis.zrange(beats, 0, -1), 1))
    assert redis.hlen("task_queue:failed") == 1
    if restored:
        redis.delete(f"task_status:{poison.id}")
        tasks.queue.cache_waiting()

    tasks.reconciler.queue_missing()
    assert tasks.claims.take("w") is None
    tasks.reconciler.step()
    assert "4 workers died" in tasks.get(poison.id).error
    assert not redis.exists("task_queue:failed", NORMAL)


def test_a_waiting_tasks_cache_entry_outlasts_a_long_wait_and_an_ended_ones_a_day(tasks, redis):
    key = f"task_status:{submit(tasks).id}"
    assert redis.ttl(key) == pytest.approx(30 * 86_400, abs=600)
    work(tasks, success())
    assert redis.ttl(key) == pytest.approx(86_400, abs=600)


def test_a_rebuilt_cache_knows_waiting_running_and_retrying_tasks(open_tasks, redis):
    tasks = open_tasks(NHSA_TASK_RETRY_DELAY=200)
    ids = [submit(tasks).id for _ in range(3)]
    work(tasks, FAILURE)
    tasks.claims.take("w")
    redis.rpush(NORMAL, "no task")
    redis.delete(*(f"task_status:{each}" for each in ids))
    tasks.queue.cache_waiting()
    tasks.reconciler.step()
    assert redis.llen(NORMAL) == 2


def test_a_task_that_ended_in_another_store_is_run_again(tasks, open_tasks, tmp_path, caplog):
    done, strayed = submit(tasks), submit(tasks)
    work(tasks, success())
    work(open_tasks(NHSA_DATA_DIR=tmp_path / "elsewhere"), success())
    tasks.reconciler.step()
    assert "1 tasks have ended in Redis" in caplog.text and "NHSA_STORE_URL" in caplog.text
    assert tasks.queue.figures(300).queued["normal"] == 1
    assert work(tasks, success()).id == strayed.id
    assert tasks.queue.endings([done.id, strayed.id]) == {done.id: 2, strayed.id: 2}


def test_a_task_is_accepted_when_redis_goes_just_after_it_was_stored(
    open_tasks, redis_server, monkeypatch
):
    tasks = open_tasks()
    add = tasks.store.add
    monkeypatch.setattr(tasks.store, "add", lambda new: (add(new), redis_server.kill())[0])
    task = submit(tasks)
    assert task.status == "pending"
    with pytest.raises(UnavailableError):
        submit(tasks)
    redis_server.start()
    tasks.reconciler.step()
    assert work(tasks, success()).id == task.id
    assert len(tasks.list().tasks) == 1


@pytest.mark.parametrize("limit", [1, 2, 5])
def test_pages_of_a_listing_cover_each_task_once_even_with_equal_times(tasks, limit):
    start = now()
    made = [stored(tasks, created_at=start + timedelta(seconds=n // 4)) for n in range(10)]
    page = tasks.list(limit=limit)
    listed = page.tasks
    while page.next:
        stored(tasks, created_at=start + timedelta(days=1))
        page = tasks.list(limit=limit, cursor=page.next)
        listed += page.tasks
    assert sorted(task.id for task in listed) == sorted(task.id for task in made)
    assert [task.created_at for task in listed] == [task.created_at for task in reversed(made)]


def test_filters_combine(tasks):
    a = stored(tasks, platform="a", status="completed", session_id="s").id
    b = stored(tasks, platform="a").id
    c = stored(tasks, status="completed", session_id="s").id

    def ids(**filters):
        return [task.id for task in tasks.list(**filters).tasks]

    assert (ids(platform="a"), ids(status="completed")) == ([b, a], [c, a])
    assert ids(platform="a", status="completed") == ids(session_id="s", platform="a") == [a]


def test_hourly_metrics_and_recent_counts(tasks):
    for outcome in (success(1), success(2), success(6), FAILURE):
        submit(tasks, platform="$a", max_retries=1)
        work(tasks, outcome)
    work(tasks, FAILURE)
    submit(tasks, platform="b")
    rows = tasks.hourly(now().date())
    totals = [
        sum(getattr(row, f"{name}_tasks") for row in rows if row.platform == "$a")
        for name in ("total", "completed", "failed", "retried")
    ]
    assert totals == [4, 3, 1, 1]
    seen = tasks.queue.figures(300)
    assert (seen.completed, seen.failed, seen.retried, seen.seconds_spent) == (3, 1, 1, 11)
    assert (seen.queued, seen.dead_letters) == ({"high": 0, "normal": 1, "low": 0}, 1)


def test_an_hour_has_the_mean_and_extremes_of_its_completed_tasks(tasks):
    hour = now().replace(year=2020, month=1, day=2, hour=3)
    for seconds, status in ((1, "completed"), (99, "failed"), (6, "completed"), (2, "completed")):
        end = {"status": status, "execution_time": seconds, "updated_at": hour}
        tasks.store.change(stored(tasks).id, lambda task, end=end: task.model_copy(update=end))
    (row,) = tasks.hourly(hour.date())
    assert (row.hour, row.platform, row.completed_tasks) == (3, "generic", 3)
    assert (row.min_execution_time, row.avg_execution_time, row.max_execution_time) == (1, 3, 6)


def test_tasks_expire_after_30_days_with_their_pages(open_tasks, store_url, files_url):
    tasks = open_tasks(NHSA_STORE_URL=store_url, NHSA_FILES_URL=files_url)

    def ended(days):
        task = stored(tasks, created_at=now() - timedelta(days=90))
        key, address = tasks.lifecycle.keep_page(task, b"page", ".html")
        assert address.startswith("s3://" if files_url else "pages/")
        end = {"status": "completed", "completed_at": now() - timedelta(days), "page_key": key}
        return tasks.store.change(task.id, lambda task: task.model_copy(update=end))[0]

    old, young = ended(30.1), ended(29.9)
    unfinished = stored(tasks, created_at=now() - timedelta(days=90))
    tasks.reconciler.step()
    assert tasks.page(young.id) == b"page"
    assert tasks.get(unfinished.id).status == "queued"
    with pytest.raises(UnknownTaskError):
        tasks.get(old.id)
    with pytest.raises(Exception, match="there is no file"):
        tasks.files.get(old.page_key)


def test_cookies_of_parallel_tasks_merge_and_expire(tasks):
    task = stored(tasks, session_id="s")
    tasks.lifecycle.keep_cookies(task, {"a": {"value": "1"}, "b": {"value": "2"}})
    tasks.lifecycle.keep_cookies(task, {"b": None, "c": {"value": "3"}})
    assert sorted(cookie["value"] for cookie in tasks.lifecycle.cookies(task)) == ["1", "3"]
    assert tasks.lifecycle.cookies(stored(tasks, session_id="t")) == []
    tasks.store.expire(now(), 10, print)
    assert tasks.lifecycle.cookies(task) == []


def test_a_prefix_separates_deployments(open_tasks, redis, tmp_path):
    one = open_tasks(NHSA_TASK_KEY_PREFIX="one")
    two = open_tasks(NHSA_TASK_KEY_PREFIX="two:", NHSA_DATA_DIR=tmp_path / "two")
    submit(one, max_retries=0)
    assert two.claims.take("w") is None
    work(one, FAILURE)
    assert {key.partition(":")[0] for key in redis.scan_iter()} == {"one", "two"}


def test_a_newer_store_is_refused(open_tasks, store_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store_base, "FORMAT", store_base.FORMAT + 1)
        open_tasks(NHSA_STORE_URL=store_url)
    with pytest.raises(FormatError, match=r"has format version 2.*install the release"):
        open_tasks(NHSA_STORE_URL=store_url)


@pytest.mark.slow
def test_on_a_cluster_all_keys_share_a_slot(open_tasks, tmp_path):
    with Cluster(tmp_path / "cluster", "{tasks}") as cluster:
        tasks = open_tasks(REDIS_URL=cluster.url, NHSA_TASK_RETRY_DELAY=0)
        submit(tasks, max_retries=1)
        tasks.queue.probe()
        tasks.queue.cache_waiting()
        tasks.reconciler.step()
        assert [work(tasks, FAILURE).status for _ in range(2)] == ["retrying", "failed"]
        tasks.reconciler.step()
        assert tasks.queue.figures(300).dead_letters == 1
        assert cluster.primary.client.llen("{tasks}:dead_letter_tasks") == 1


@pytest.fixture
def lasting_announcement(monkeypatch):
    """No API renews it here, and a busy machine may take longer to open a store than it lasts."""
    monkeypatch.setattr(queue, "_ANNOUNCED_SECONDS", 3600)


@pytest.mark.usefixtures("lasting_announcement")
def test_a_store_is_known_by_its_identity_and_not_by_its_address(open_tasks, mongo_url):
    api, stray = open_tasks(NHSA_STORE_URL=mongo_url), open_tasks()
    stray.check_store()  # No API is running.
    api.announce_store()
    open_tasks(NHSA_STORE_URL=mongo_url.replace("127.0.0.1", "localhost")).check_store()
    with pytest.raises(SettingError, match="the web service uses another, at mongodb://"):
        stray.check_store()


@pytest.mark.usefixtures("lasting_announcement")
def test_a_copy_of_the_data_folder_is_another_store(open_tasks, tmp_path):
    open_tasks(NHSA_DATA_DIR=(data := tmp_path / "api")).announce_store()
    (link := tmp_path / "link").symlink_to(data)
    open_tasks(NHSA_DATA_DIR=link).check_store()
    with pytest.raises(SettingError, match="the web service uses another"):
        open_tasks(NHSA_DATA_DIR=shutil.copytree(data, tmp_path / "copy")).check_store()


@pytest.mark.usefixtures("lasting_announcement")
def test_a_copy_of_the_database_is_another_store(open_tasks, mongo_url):
    from pymongo import MongoClient

    open_tasks(NHSA_STORE_URL=mongo_url).announce_store()
    with MongoClient(mongo_url) as client:
        db = client.get_default_database()
        for name in db.list_collection_names():
            db[name].aggregate([{"$out": {"db": f"{db.name}-copy", "coll": name}}])
    with pytest.raises(SettingError, match="the web service uses another"):
        open_tasks(NHSA_STORE_URL=mongo_url.replace(db.name, f"{db.name}-copy")).check_store()


def test_mongodb_has_the_documented_indexes(open_tasks, mongo_url):
    from pymongo import MongoClient

    submit(open_tasks(NHSA_STORE_URL=mongo_url))
    with MongoClient(mongo_url) as client:
        collection = client.get_default_database().crawl_tasks
        indexes = [index["key"] for index in collection.index_information().values()]
    assert [("status", 1), ("created_at", -1)] in indexes
    assert [("platform", 1), ("status", 1)] in indexes
    assert [("session_id", 1), ("created_at", -1)] in indexes
    assert [("status", 1), ("retry_count", 1), ("max_retries", 1)] in indexes


def test_a_store_that_is_busy_but_not_stuck_is_waited_for(open_tasks, tmp_path, monkeypatch):
    monkeypatch.setattr(store_base, "LOCKED_SECONDS", 1)
    tasks = open_tasks()
    other = sqlite3.connect(tmp_path / "data/tasks.sqlite3", isolation_level=None)
    with closing(other), ThreadPoolExecutor() as threads:
        other.execute("BEGIN IMMEDIATE")
        submitted = threads.submit(submit, tasks)
        for number in range(15):
            time.sleep(0.1)
            other.execute(f"PRAGMA application_id = {number}")
            other.execute("COMMIT")
            other.execute("BEGIN IMMEDIATE")
        other.execute("COMMIT")
        assert submitted.result().status == "queued"
