"""The proxy pool: a crawl through bad proxies, the tester's speed, and the cost of a pick.

    python -m benchmarks.proxies crawl|tester|pick

`crawl` needs tinyproxy and `pip install --no-deps scrapy-rotating-proxies`.
"""

import argparse
import json
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

from scrapy.settings import Settings

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.proxies import Proxy, ProxyPool
from scrapy_nhsa.proxies.rotation import Rotation
from scrapy_nhsa.redis.connection import connect
from tests.support import SHARED
from tests.support.processes import Scrapy
from tests.support.proxies import Network
from tests.support.servers import RedisServer
from tests.support.sites import Project, serve_demo, serve_replay

SHARED_MIDDLEWARES = {
    "benchmarks.proxies.ShortTimeout": 570,
    "scrapy_nhsa.sites.politeness.PolitenessMiddleware": 560,
}
OURS = {"middlewares.proxy.ProxyMiddleware": 585}
# At 585, and not at its own 620, the peer sees unzipped bodies too.
PEER = {
    "rotating_proxies.middlewares.RotatingProxyMiddleware": 584,
    "rotating_proxies.middlewares.BanDetectionMiddleware": 585,
}
# It gets a ban policy that knows this vendor's notice, and retries enough to finish.
PEER_SETTINGS = {
    "ROTATING_PROXY_BAN_POLICY": "benchmarks.proxies.PeerPolicy",
    "ROTATING_PROXY_PAGE_RETRY_TIMES": 50,
}


class ShortTimeout:
    """Both give up on a hanging proxy after the same 10 seconds, for files too."""

    def process_request(self, request):
        request.meta["download_timeout"] = 10


class PeerPolicy:
    def response_is_ban(self, request, response):
        return response.status not in (200, 404) or b"Made-up vendor" in response.body

    def exception_is_ban(self, request, exception):
        return True


def crawl(folder, args):
    site = serve_replay() if (SHARED / "nhsa").is_dir() else serve_demo({104: 1525})
    with site as site, Network(folder) as network:
        good, bad = network.mostly_bad(slow=args.slow)
        listed, expected = network.write_list(bad + good), site.expected()
        contenders = {
            "scrapy-nhsa": (OURS, {"NHSA_PROXY_ENABLED": 1, "NHSA_PROXY_SOURCES": listed}),
            "scrapy-rotating-proxies": (PEER, PEER_SETTINGS | {"ROTATING_PROXY_LIST_PATH": listed}),
        }
        times = []
        for name, (middlewares, settings) in contenders.items():
            front = network.site(behind=site.url)
            with RedisServer(folder / f"{name}-redis") as server:
                project = Project(folder / name, Scrapy, REDIS_URL=server.url)
                settings["DOWNLOADER_MIDDLEWARES"] = json.dumps(SHARED_MIDDLEWARES | middlewares)
                options = [f"-s{k}={v}" for k, v in settings.items()]
                started = time.monotonic()
                process = project.crawl(front, *options)
                code = process.wait(1800)
                times.append(time.monotonic() - started)
                documents = project.documents()
            whole = sum(
                r["phrase"] in documents.get(r["id"], {}).get("content", "") for r in expected
            )
            sent = int(re.search(r"'downloader/request_count': (\d+)", process.log)[1])
            answered = int(re.search(r"'response_received_count': (\d+)", process.log)[1])
            tests = sum(map(int, re.findall(r"Proxies: (\d+) tested", process.log)))
            print(
                f"{name}: {times[-1]:.1f} s, exit code {code}, {whole} of {len(expected)} "
                f"documents, {sent - answered} of {sent} requests wasted, {tests} tests logged, "
                f"{len(front.direct)} direct",
                flush=True,
            )
    print(f"{times[1] / times[0]:.1f} times as fast")


def tester(folder, _):
    """The proxies are distinct logins on 100 ports, half of which never answer."""
    with RedisServer(folder) as server, Network(folder) as network:
        ports = [network.proxy("hang" if number % 2 else "good") for number in range(100)]
        env = {"NHSA_PROXY_TEST_URL": network.site().url, "NHSA_PROXY_TIMEOUT": 2}
        for size in (500, 5000):
            server.client.flushall()
            members = {f"user{n}:made-up@{ports[n % 100].address}": 10 for n in range(size)}
            server.client.zadd("proxies:universal", members)
            started = time.monotonic()
            process = Scrapy("nhsa", "proxies", "test", cwd=folder, REDIS_URL=server.url, **env)
            peak = os.wait4(process.process.pid, 0)[2].ru_maxrss / 1024
            seconds = time.monotonic() - started
            print(f"{size}: {seconds:.1f} s, peak {peak:.0f} MiB. {process.stdout.strip()}")


def pick(folder, _):
    """No proxy is contacted. The sizes take turns, so that both meet the same load."""
    with (
        RedisServer(folder) as server,
        connect(Options(Settings({"REDIS_URL": server.url}))) as connection,
    ):
        calls = {}
        for size in (500, 50_000):
            pool, rotation = ProxyPool(connection, f"proxies:{size}"), Rotation(10)
            pool.add(proxies := [Proxy("192.0.2.1", port) for port in range(1, size + 1)])
            pool.mark((proxy, True) for proxy in proxies[::2])
            rotation.update(pool.sample(500, spares=200))
            calls["from Redis", size] = pool.pick
            calls["in a crawl", size] = lambda rotation=rotation: rotation.choose("example.test")
        times = {key: [] for key in calls}
        for _ in range(5000):
            for key, call in calls.items():
                started = time.perf_counter()
                call()
                times[key].append(time.perf_counter() - started)
    for how in ("from Redis", "in a crawl"):
        small, large = (statistics.median(times[how, size]) * 1e6 for size in (500, 50_000))
        print(f"{how}: {small:.0f} µs of 500, {large:.0f} µs of 50,000, ratio {large / small:.2f}")


def main():
    parts = {part.__name__: part for part in (crawl, tester, pick)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--slow", type=float, default=1, help="seconds that a slow proxy adds")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](Path(folder), args)


if __name__ == "__main__":
    main()
