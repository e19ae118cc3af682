"""`NHSA_SEEN = "compact"`."""

import json

import pytest

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import JoinOptions, Push
from tests.support.installations import Installation
from tests.support.storage import made_up_document

KEYS = Keys("spider:tree")
SETS = ("visited_urls", "crawled_urls")


def test_a_crawl_is_converted_in_steps_and_knows_each_page_throughout(connection, redis):
    urls = [f"http://site.test/{number:083}" for number in range(3000)]
    for name in SETS:
        redis.sadd(KEYS[name], *urls)
    client, admin = QueueClient(connection, KEYS, 3600), RunAdmin(connection, KEYS)
    assert client.join(JoinOptions(compact=True)).snapshot.converting

    steps = 0
    while (reply := client.exchange([Push(u, seen=u) for u in urls[::100]])).tidying:
        steps += 1
        assert (reply.repeats, reply.snapshot.details_crawled) == (30, 3000)

    assert steps > 5 and not redis.exists(*(KEYS[name] for name in SETS))
    assert [admin.count_seen(urls, name) for name in SETS] == [3000, 3000]
    assert admin.count_seen([f"{url}?" for url in urls]) == 0
    assert redis.memory_usage(KEYS["digests"], samples=0) <= 24 * 3000

    assert admin.forget(urls[7]) and not admin.forget(urls[7])
    assert [admin.count_seen(urls, name) for name in SETS] == [2999, 2999]
    admin.forget_all()
    assert admin.count_seen(urls) == 0 and client.exchange().snapshot.compact


def test_a_set_outside_the_crawl_is_never_converted(connection, redis):
    class SharingKeys(Keys):
        def __getitem__(self, part):
            return "shared" if part == "visited_urls" else KEYS[part]

    redis.sadd("shared", "a fingerprint")
    QueueClient(connection, KEYS, 3600).join(JoinOptions(compact=True))

    with pytest.raises(SettingError, match="keeps its own set, shared"):
        QueueClient(connection, SharingKeys(KEYS.prefix), 3600).join()
    assert redis.scard("shared") == 1


def test_a_finished_crawl_turns_compact_and_fetches_only_what_is_new(crawl, tree, redis):
    tree.pages = 30
    crawl.run()
    tree.answers["/hub"] = ["/1", "/2", "/new", "/new"]
    redis.zadd(KEYS["url_queue"], {f"{tree.url}/hub": 0})

    crawl.run(NHSA_SEEN="compact", NHSA_REVISIT="never")

    assert not tree.repeats and tree.counts["/new"] == 1
    assert not redis.exists(*(KEYS[name] for name in SETS))
    status = json.loads(crawl.command("status", "--json").succeed().stdout)
    assert (status["status"], status["seen"], status["details_crawled"]) == (
        "completed",
        "compact",
        32,
    )


def test_verify_counts_the_crawled_pages_that_the_archive_lacks(
    tmp_path, redis_server, connection, capsys
):
    here, keys = Installation(tmp_path, REDIS_URL=redis_server.url), Keys("spider:nhsa")
    with open_store(here.options) as store:
        store.put(document := made_up_document(1))
    client, admin = QueueClient(connection, keys, 3600), RunAdmin(connection, keys)
    client.join(JoinOptions(compact=True))
    admin.count_seen([document.url], "crawled_urls", add=True)
    assert here.command("verify") == 0
    assert "1 crawled URLs: no problem" in capsys.readouterr().out

    admin.count_seen(["http://site.test/lost"], "crawled_urls", add=True)
    assert here.command("verify") == 1
    assert "1 crawled page(s) are not in the archive" in capsys.readouterr().out
