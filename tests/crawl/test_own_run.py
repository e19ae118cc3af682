"""A worker knows its own run, and never takes a lost one for a complete one."""

import threading

import pytest

from scrapy_nhsa.core.archive_id import ArchiveId
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import EndStart, JoinOptions, LeaseRequest, Leave, Push
from scrapy_nhsa.leases.scripts import RunOverError, StaleError
from tests.support import wait_until
from tests.support.checks import articles

KEYS = Keys("spider:unit")
ONE = LeaseRequest(requests=1, messages=0, default_room=1, start=True)
URLS = [f"http://{host}.test/{number}" for host in "ab" for number in range(3)]


@pytest.fixture
def join(connection):
    def milliseconds():
        seconds, microseconds = connection.client.time()
        return seconds * 1000 + microseconds // 1000

    def join(**options):
        # A run's id is the millisecond of its start, and no two real runs begin within one.
        last = milliseconds()
        wait_until(lambda: milliseconds() > last, "the next millisecond")
        client = QueueClient(connection, KEYS, 60, watch_keys=True)
        client.joined = client.join(JoinOptions(**options))
        return client

    return join


def start(client, urls=()):
    client.exchange(want=ONE)
    return client.exchange([*(Push(url, seen=url) for url in urls), EndStart(client.id)], want=ONE)


def snapshot_of(redis_server):
    client = redis_server.client
    keys = client.keys("spider:*")
    dumps = {key: client.dump(key) for key in keys}

    def roll_back():
        client.flushall()
        for key, dump in dumps.items():
            client.restore(key, 0, dump)

    return roll_back


def rejoin(client):
    with pytest.raises(StaleError):
        client.exchange()
    return client.join()


def test_workers_begin_their_run_again_if_redis_goes_back_to_the_one_before(join, redis_server):
    start(yesterday := join())
    yesterday.exchange(leave=Leave(finished=True))
    roll_back = snapshot_of(redis_server)
    first, second = join(), join()

    roll_back()

    joins = rejoin(first), rejoin(second)
    assert [joined.how for joined in joins] == ["new", "joined"]
    for joined in joins:
        assert (joined.snapshot.run, joined.snapshot.drained) == (first.joined.snapshot.run, False)


def test_yesterdays_stop_does_not_stop_the_resumed_run(join, redis_server):
    start(yesterday := join(), URLS)
    yesterday.exchange(leave=Leave())
    roll_back = snapshot_of(redis_server)
    today = join()

    roll_back()

    assert rejoin(today).how == "resumed"
    assert today.exchange().snapshot.status == "running"


@pytest.mark.parametrize("endless", [False, True])
def test_only_an_endless_worker_goes_on_in_a_later_run(join, redis_server, endless):
    start(yesterday := join())
    yesterday.exchange(leave=Leave(finished=True))
    roll_back = snapshot_of(redis_server)
    cut_off = join(endless=endless)
    roll_back()
    join()

    if endless:
        assert rejoin(cut_off).how == "joined"
    else:
        with pytest.raises(NhsaError, match="Another run"):
            rejoin(cut_off)


def test_an_unfinished_run_of_any_spider_keeps_its_archive(join):
    ours, other = ArchiveId("1", "here", "ours"), ArchiveId("2", "here", "other")
    start(first := join(archive=ours, binds_arguments=True), URLS)
    first.exchange(leave=Leave())

    with pytest.raises(NhsaError, match="to the archive ours, and this worker to another, other"):
        join(archive=other, binds_arguments=True)
    assert join(archive=ArchiveId("1", "moved", ""), binds_arguments=True).joined.how == "resumed"


def test_a_stop_ends_the_pause_even_with_no_worker(join, connection):
    join().exchange(leave=Leave())
    admin = RunAdmin(connection, KEYS)

    admin.pause()
    admin.stop()

    assert not join().joined.snapshot.paused


@pytest.mark.parametrize("key", ["url_queue", "requests", "host_queues", "leases", "visited_urls"])
def test_a_vanished_key_fails_the_run_and_the_next_begins_anew(join, redis, key):
    start(worker := join(revisit="never"), URLS)
    redis.execute_command("ACL", "SETUSER", "default", "-info")

    redis.delete(KEYS[key])

    snapshot = worker.exchange(leave=Leave(finished=True)).snapshot
    assert (snapshot.status, f"{KEYS[key]} has vanished" in snapshot.aborted) == ("error", True)
    later = join(revisit="never")
    assert (later.joined.how, start(later, URLS).repeats) == ("new", 0)


@pytest.mark.parametrize("key", ["url_queue", "requests", "host_queues"])
def test_work_that_vanishes_between_two_workers_is_begun_anew(join, connection, redis, key):
    start(worker := join(revisit="never"), URLS)
    worker.exchange(leave=Leave())
    RunAdmin(connection, KEYS).resume()

    redis.delete(KEYS[key])

    later = join(revisit="never")
    assert (later.joined.how, start(later, URLS).repeats) == ("new", 0)


def test_keys_without_their_meta_are_no_run_to_resume(join, redis):
    start(worker := join(revisit="never"), URLS)
    worker.exchange(leave=Leave())

    redis.delete(KEYS["meta"])

    assert join(revisit="never").joined.how == "new"


def test_a_key_may_be_emptied_by_hand_in_a_redis_that_evicts_nothing(join, redis):
    start(worker := join(), URLS)

    redis.delete(KEYS["visited_urls"])

    assert worker.exchange().snapshot.status == "running"


def test_a_run_whose_links_were_deleted_is_not_complete(join, redis):
    redis.lpush(KEYS["links_queue"], '{"url": "http://a.test/9"}')
    worker = join()
    worker.exchange()

    redis.delete(KEYS["links_queue"])

    assert "links_queue has vanished" in worker.exchange().snapshot.aborted


def test_a_redis_that_may_evict_is_refused(connection, redis):
    redis.config_set("maxmemory-policy", "allkeys-random")
    connection.refuse_eviction()  # It has no limit.
    redis.config_set("maxmemory", "100mb")

    with pytest.raises(NhsaError, match="allkeys-random"):
        connection.refuse_eviction()

    redis.config_set("maxmemory-policy", "volatile-lru")
    connection.refuse_eviction()


def test_a_crawl_fails_if_redis_begins_to_evict(crawl, tree, redis):
    page = tree.hold("/3")
    worker = crawl.start()
    tree.wait_for("/3")
    redis.config_set("maxmemory-policy", "allkeys-random")
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 2_000_000)

    for number in range(500):
        redis.set(f"cache:{number}", "x" * 100_000)
    page.set()

    worker.fail()
    assert "allkeys-random" in crawl.fail().log


def test_a_worker_that_meets_an_empty_redis_fails(crawl, tree, redis):
    page = tree.hold("/3")
    worker = crawl.start()
    tree.wait_for("/3")

    redis.flushall()
    page.set()

    assert "Redis lost them" in worker.fail().log


def test_a_signal_before_the_engine_runs_is_no_success(crawl):
    opening = """
        @classmethod
        def from_crawler(cls, crawler):
            spider = super().from_crawler(crawler)
            crawler.signals.connect(spider.opened, scrapy.signals.spider_opened)
            return spider

        async def opened(self):
            os.kill(os.getpid(), 15)
            await asyncio.Event().wait()
    """

    crawl.fail(opening)

    crawl.run()
    crawl.assert_once()


def test_a_spider_is_whole_after_redis_goes_back_to_yesterday(crawl, tree, redis_server):
    crawl.run()
    roll_back, page = redis_server.snapshot(), tree.hold("/1")
    crawl.item_file.unlink()
    worker = crawl.start(NHSA_REVISIT="all")
    wait_until(lambda: len(crawl.items) > 20, "some pages")

    roll_back()
    page.set()

    worker.succeed()
    crawl.assert_whole()


def test_the_archive_is_whole_after_redis_goes_back_to_yesterday(
    nhsa_project, small_site, redis_server
):
    nhsa_project.crawl(small_site).succeed()
    roll_back, due, done = redis_server.snapshot(), threading.Event(), threading.Event()
    small_site.publish(count=40)

    def hold_the_articles(target):
        if articles({target: 1}):
            due.set()
            done.wait(90)

    small_site.before = hold_the_articles
    worker = nhsa_project.crawl(small_site)
    assert due.wait(90)
    roll_back()
    done.set()

    assert "40 new" in worker.succeed().stdout
    assert set(nhsa_project.documents()) == {x["id"] for x in small_site.expected()}


@pytest.mark.parametrize(
    ("leave", "resumes"),
    [
        (Leave(finished=True), False),
        (Leave(finished=True, persist=False), False),
        (Leave(), False),
        (Leave(broke_down=True), True),
    ],
)
def test_a_worker_that_is_given_its_run_begins_no_other(join, leave, resumes):
    start(first := join())
    run = first.exchange(leave=leave).snapshot.run

    if resumes:
        joined = join(only_run=run, flush=True).joined
        assert (joined.how, joined.snapshot.run) == ("resumed", run)
    else:
        with pytest.raises(RunOverError):
            join(only_run=run)
