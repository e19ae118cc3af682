"""Redis restarts, fails over, falls silent and fills up."""

import time

import pytest
import trustme

from tests.support import wait_until
from tests.support.relay import Relay
from tests.support.servers import RedisServer, free_port
from tests.support.topologies import Cluster, SentinelGroup


def test_workers_ride_out_a_restart_longer_than_their_leases(crawl, tree, redis_server):
    page = tree.hold("/3")
    workers = [crawl.start(NHSA_LEASE_SECONDS=4) for _ in range(2)]
    wait_until(lambda: redis_server.client.zcard("spider:tree:heartbeats") == 2, "both workers")
    tree.wait_for("/3")

    redis_server.stop()
    page.set()
    time.sleep(20)
    assert all(worker.running for worker in workers)
    redis_server.start()

    for worker in workers:
        assert "Redis is back" in worker.succeed().log
    crawl.assert_once()


def test_a_spider_that_closes_itself_does_not_wait_for_ever_for_turns(crawl, tree, redis_server):
    closing = """
        def on_page(self, path):
            if path != "/0":
                raise scrapy.exceptions.CloseSpider("enough")
    """
    tree.fanout, page = 6, tree.hold("/3")
    worker = crawl.start(closing, DOWNLOAD_DELAY=0.5)
    worker.wait_for_log("Closing spider (enough)")

    redis_server.stop()
    page.set()

    assert "Leaving without a word" in worker.fail().log


def test_no_page_is_lost_when_redis_forgets_its_latest_writes(crawl, tree, redis_server):
    first, second = tree.hold("/0"), tree.hold("/3")
    worker = crawl.start()
    tree.wait_for("/0")
    roll_back = redis_server.snapshot()
    first.set()
    wait_until(lambda: len(crawl.items) > 100, "many pages")

    roll_back()
    second.set()

    assert "Redis lost its latest writes" in worker.succeed().log
    crawl.assert_whole()
    assert redis_server.client.scard("spider:tree:crawled_urls") == 200


def test_lost_replies_neither_lose_nor_repeat_anything(crawl, tree, redis_server, redis):
    lost = []

    def every_other_lease(reply):
        if tree.url.encode() in reply:
            lost.append(len(lost) % 2 == 0)
            return lost[-1]
        return False

    tree.pages = 40
    with Relay(redis_server.port) as relay:
        relay.lose_reply = every_other_lease
        crawl.run(REDIS_URL=relay.url)

    assert lost.count(True) > 2
    crawl.assert_once()
    assert redis.hget("spider:tree:stats", "item_scraped_count") == "40"


def test_a_silent_redis_delays_neither_downloads_nor_sigterm(crawl, tree, redis_server):
    page = tree.hold("/3")
    with Relay(redis_server.port) as relay:
        worker = crawl.start(REDIS_URL=relay.url, NHSA_REDIS_TIMEOUT=1)
        tree.wait_for("/3")
        relay.drop_connections()
        wait_until(lambda: len(crawl.items) > 150, "the pages after reconnecting")
        relay.forwarding.clear()
        worker.wait_for_log("Timeout")
        page.set()
        wait_until(lambda: crawl.items["/3"], "the running download")

        worker.signal()
        worker.wait(60)

    crawl.run()
    crawl.assert_whole()


@pytest.mark.oldest
def test_a_full_redis_is_waited_for(crawl, tree, redis):
    page = tree.hold("/3")
    worker = crawl.start()
    tree.wait_for("/3")
    redis.config_set("maxmemory", 1)
    page.set()
    worker.wait_for_log("is full")
    assert crawl.command("status", "--json").json()["status"] == "blocked"

    redis.config_set("maxmemory", 0)

    worker.succeed()
    crawl.assert_once()


def test_no_redis_at_start_is_one_message(crawl):
    port = free_port()

    worker = crawl.start(REDIS_URL=f"redis://:hunter2@127.0.0.1:{port}")

    assert worker.wait() == 1
    [line] = [line for line in worker.log.splitlines() if str(port) in line]
    assert f"Redis at redis://127.0.0.1:{port} is unavailable" in line
    assert "Traceback" not in worker.log
    assert "hunter2" not in worker.log


def test_a_key_of_the_wrong_type_is_named_before_anything_changes(crawl, redis):
    redis.set("spider:tree:url_queue", "oops")

    worker = crawl.start(SCHEDULER_FLUSH_ON_START=True)

    assert worker.wait() == 1
    assert "spider:tree:url_queue is a string, but must be a zset" in worker.log
    assert redis.keys() == ["spider:tree:url_queue"]


def test_decode_responses_does_not_harm_a_binary_body(crawl, tree):
    posting = r"""
        async def start(self):
            yield scrapy.Request(f"{self.site}/a", method="POST", body=b"\xff\x00\x80")
    """

    crawl.run(posting, REDIS_PARAMS='{"decode_responses": true}')

    assert [hit.body for hit in tree.hits] == [b"\xff\x00\x80"]


def test_an_acl_user_crawls_over_tls(crawl, tree, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    certificate.write_to_path(pem := tmp_path / "server.pem")
    config = [
        f"tls-port {port}",
        f"tls-cert-file {pem}",
        f"tls-key-file {pem}",
        "tls-auth-clients no",
        "user crawler on >p@ss/word ~spider:* +@all -@dangerous",
    ]
    address = f"127.0.0.1:{port}/2?ssl_ca_certs={ca}"
    with RedisServer(tmp_path / "tls", *config):
        wrong = crawl.start(REDIS_URL=f"rediss://crawler:guess@{address}")
        untrusted = crawl.start(REDIS_URL=f"rediss://crawler:p%40ss%2Fword@127.0.0.1:{port}")
        crawl.run(REDIS_URL=f"rediss://crawler:p%40ss%2Fword@{address}", NHSA_RATE_LIMIT=1000)

        assert (wrong.wait(), untrusted.wait()) == (1, 1)
    assert "refused the user name or password" in wrong.log
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted.log
    crawl.assert_once()


@pytest.mark.parametrize("executable", ["redis-server", "redis8-server", "valkey-server"])
@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_a_worker_rides_out_a_failover(crawl, tree, tmp_path, kind, executable):
    prefix = {"sentinel": "spider:tree", "cluster": "spider:{tree}"}[kind]
    page = tree.hold("/3")
    if kind == "sentinel":
        group = SentinelGroup(tmp_path, executable)
    else:
        group = Cluster(tmp_path, prefix, executable)
    with group:
        worker = crawl.start(REDIS_URL=group.url, NHSA_RATE_LIMIT=1000)
        tree.wait_for("/3")

        group.fail_over()
        page.set()

        worker.succeed()
        assert group.primary.client.scard(f"{prefix}:crawled_urls") == 200
    crawl.assert_whole()
