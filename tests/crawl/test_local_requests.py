"""Requests that cannot be stored stay in their worker, and a crash still loses none."""

import pytest

from scrapy_nhsa.dupefilter import RFPDupeFilter
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Ack, LeaseRequest, Push
from tests.support import wait_until
from tests.support.tree import long_delay

LAMBDAS = """
    def parse(self, response):
        for link in response.json():
            yield response.follow(link, lambda page: self.parse(page))
        yield {"path": "/" + response.url.split("/", 3)[3]}
"""
LAMBDA_START = """
    async def start(self):
        yield scrapy.Request(f"{self.site}/0", lambda page: self.parse(page))
"""


@pytest.fixture(autouse=True)
def small(tree):
    tree.pages, tree.fanout = 15, 2


def status(redis):
    return redis.hget("spider:tree:state", "status")


def test_they_are_filtered_counted_retried_and_redirected_like_any_other(crawl, tree, redis):
    answers = iter([503])
    tree.answers |= {"/3": lambda: next(answers, None), "/14": 302, "/13": ["/1", "/12"]}

    log = crawl.run(LAMBDAS).log

    assert tree.repeats == {"/3"}
    assert crawl.items == dict.fromkeys(tree.paths - {"/14"} | {"/14/moved"}, 1)
    assert log.count("stay in the worker") == 1 and "ERROR" not in log
    assert "'scheduler/dequeued/memory': 16" in log
    assert redis.scard("spider:tree:crawled_urls") == 15
    assert status(redis) == "completed" and not redis.exists("spider:tree:leases")


@pytest.mark.parametrize("start", ["", LAMBDA_START], ids=["stored start", "local start"])
@pytest.mark.parametrize("end", ["kill", "stop"])
def test_another_worker_makes_them_again_but_not_the_finished(crawl, tree, redis, start, end):
    held = tree.hold("/3")
    first = crawl.start(LAMBDAS + start)
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 10, "all that /3 does not hold")
    if end == "kill":
        first.kill()
        held.set()
    else:
        first.signal()
        wait_until(lambda: "Closing spider" in first.log, "the stop")
        held.set()
        first.succeed()

    crawl.run(LAMBDAS + start)

    crawl.assert_whole()
    assert tree.repeats == {"/0", "/1", "/3"}
    assert status(redis) == "completed"


@pytest.mark.parametrize("start", ["", LAMBDA_START], ids=["stored start", "local start"])
def test_one_that_fails_is_a_fault_and_the_next_run_fetches_it(crawl, tree, redis, start):
    tree.answers |= {"/3": 400, "/14": ["/3"]}
    crawl.fail(LAMBDAS + start)
    assert status(redis) == "error" and not tree.repeats
    assert "/3" in redis.lindex("spider:tree:errors", -1)
    del tree.answers["/3"]

    crawl.run(LAMBDAS + start, NHSA_REVISIT="never")

    crawl.assert_whole()
    assert tree.repeats == {"/0", "/1", "/3"}
    assert status(redis) == "completed"


class OwnStore(RFPDupeFilter):
    def request_seen(self, request):
        return not self.server.sadd("own:seen", request.url)

    @classmethod
    def from_spider(cls, spider):
        return super().from_spider(spider)


def test_one_that_a_stop_leaves_marked_in_a_filters_own_store_is_a_fault(crawl, tree, redis):
    settings = {"DUPEFILTER_CLASS": f"{__name__}.OwnStore"}
    first = crawl.start(LAMBDAS, DOWNLOAD_DELAY=long_delay(), **settings)
    wait_until(lambda: redis.hlen("spider:tree:leases") == 3, "two local requests")
    redis.hset("spider:tree:state", "status", "stopping")
    first.succeed()

    crawl.fail(LAMBDAS, **settings)

    assert (status(redis), redis.llen("spider:tree:errors")) == ("error", 2)


def test_they_wait_out_a_pause_in_their_worker(crawl, tree, redis):
    held = tree.hold("/0")
    worker = crawl.start(LAMBDAS + LAMBDA_START)
    tree.wait_for("/0")
    crawl.command("pause").succeed()
    wait_until(lambda: "Paused" in worker.log, "the pause")
    held.set()
    wait_until(lambda: status(redis) == "paused" and redis.hlen("spider:tree:leases") == 3, "quiet")
    assert len(tree.hits) == 1

    crawl.command("resume").succeed()
    worker.succeed()

    crawl.assert_once()


def test_kills_do_not_condemn_a_page_whose_local_requests_get_done(crawl, tree, redis):
    tree.pages, tree.fanout = 7, 6
    held = [tree.hold(f"/{number}") for number in range(1, 7)]
    for done, event in enumerate(held[:4], 1):
        event.set()
        worker = crawl.start(LAMBDAS)
        wait_until(lambda n=done: redis.scard("spider:tree:crawled_urls") == n, "one more page")
        worker.kill()
    for event in held:
        event.set()

    crawl.run(LAMBDAS)

    crawl.assert_whole()
    assert status(redis) == "completed"


def test_start_waits_while_many_wait(crawl):
    many = """
        async def start(self):
            from scrapy_nhsa.engine import run_of
            from scrapy_nhsa.engine.worker import start
            start.ENOUGH_WAITING, most = 5, 0
            for n in range(40):
                most = max(most, run_of(self.crawler).worker.held.local.waiting)
                yield scrapy.Request(f"{self.site}/x{n}", lambda page: self.parse(page))
            print(most)
    """

    worker = crawl.run(many, CONCURRENT_REQUESTS=1)

    assert 0 < int(worker.stdout) <= 5 and len(crawl.items) == 40


def test_past_the_limit_a_page_fails_and_the_next_run_goes_on(crawl, tree, redis):
    tree.pages, tree.fanout = 7, 6
    limited = f"""{LAMBDAS}
    from scrapy_nhsa.engine.held import local
    local.MOST_WAITING = 4
    """
    assert "4 such requests wait in this worker already" in crawl.fail(limited).log
    assert status(redis) == "error"

    crawl.run(LAMBDAS, NHSA_REVISIT="never")

    crawl.assert_whole()
    assert status(redis) == "completed" and tree.repeats == {"/0"}


def test_in_a_full_redis_no_ack_passes_the_pushes_of_a_local_child():
    outbox = Outbox()
    for op in (Push("http://site.test/", parent="child"), Ack(7), Ack("child"), Ack(1)):
        outbox.send(op)

    outbox.fill_batch(park_pushes=True)

    assert outbox.batch == [Ack(7)]


def test_a_lost_reply_neither_loses_nor_repeats_a_local_lease(connection):
    client = QueueClient(connection, Keys("spider:unit"), 30)
    client.join()
    ops = [Push("http://site.test/", seen="page", local=name) for name in ("first", "second")]
    client.exchange(ops)
    client.answered = 0

    reply = client.exchange(ops, want=LeaseRequest(1, 0))

    assert reply.local["first"] and reply.local["second"] is False
    assert (reply.snapshot.leased, reply.snapshot.waiting) == (1, 0)
