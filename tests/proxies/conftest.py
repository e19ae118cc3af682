import json
from pathlib import Path

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.proxies import ProxyPool
from scrapy_nhsa.redis.connection import connect

SPIDER = Path(__file__).with_name("spider.py")


@pytest.fixture
def pool(redis_server):
    with connect(Options(Settings({"REDIS_URL": redis_server.url}))) as connection:
        yield ProxyPool(connection)


@pytest.fixture
def put(redis):
    """Puts mock proxies into the pool, at a score."""

    def put(score, *proxies):
        redis.zadd("proxies:universal", {proxy.member: score for proxy in proxies})

    return put


@pytest.fixture
def scores(redis):
    return lambda *proxies: [redis.zscore("proxies:universal", p.member) for p in proxies]


@pytest.fixture
def crawl(scrapy, redis_server, tmp_path):
    """Starts `spider.py` with only the middleware. `.results()` ends it, and gives them by path.

    A page is a URL, or a dict of `Request` arguments. Keyword arguments are settings.
    """
    started = []

    def start(*pages, env=(), **settings):
        started.append(items := tmp_path / f"items-{len(started)}.jsonl")
        settings = {"REDIS_URL": redis_server.url, "NHSA_PROXY_ENABLED": 1, **settings}
        arguments = [
            f"-s{k}={json.dumps(v) if isinstance(v, dict) else v}" for k, v in settings.items()
        ]
        process = scrapy(
            "runspider",
            SPIDER,
            f"-apages={json.dumps(pages)}",
            "-o",
            items,
            *arguments,
            **dict(env),
        )

        def results():
            process.succeed()
            assert "s3cret" not in process.log + items.read_text()
            assert "ERROR" not in process.log, process.log
            return {item["path"]: item for item in map(json.loads, items.read_text().splitlines())}

        process.results = results
        return process

    return start
