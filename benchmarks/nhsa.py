"""The NHSA crawl on the replay site: how it scales, survives `kill -9`, and is shared.

    python -m benchmarks.nhsa scale             1,525 and 15,250 documents: time and peak memory
    python -m benchmarks.nhsa cpu --checkout D  CPU time with long bodies, against another commit's
    python -m benchmarks.nhsa kills [--seed N]  ten kills over both phases, against a quiet crawl
    python -m benchmarks.nhsa workers           three workers, into MongoDB and S3

Each exits with 1 if its claim does not hold. `--demo` uses the demo site at the same size, for a
checkout that has no replay site beside it.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.rig import ROOT, compile_package
from benchmarks.rig.figures import check
from tests.support import wait_until
from tests.support.checks import assert_complete
from tests.support.crawls import (
    crawl_through,
    crawl_together,
    plan,
    relayed,
    server_is_gone,
    timeless,
)
from tests.support.processes import Scrapy
from tests.support.servers import RedisServer
from tests.support.sites import Project, serve_demo, serve_replay
from tests.support.storage import MongoServer, S3Server

SIZES = {104: 268, 105: 121, 109: 353, 110: 783}
MAX_TIME_RATIO, MAX_MEMORY_RATIO = 12, 1.5
CHARACTERS = [*"各地医保部门应当按照规定做好参保人员待遇结算定点机构药品基金监管，"]
PARAGRAPH = '<p style="text-indent: 2em;"><span style="font-size: 16px;">{}。</span></p>'


def serve(args, scale=1):
    if args.demo:
        return serve_demo({column: size * scale for column, size in SIZES.items()})
    return serve_replay(f"--scale={scale}")


def project(folder, start=Scrapy):
    return Project(folder, start, REDIS_URL="", NHSA_STORE_URL="", NHSA_FILES_URL="")


def measure(site, folder, **env):
    """The seconds, CPU seconds and peak MiB of one whole crawl, in a new interpreter."""
    crawled = project(folder, partial(Scrapy, cold=True))
    began = time.monotonic()
    crawl = crawled.crawl(site, **env)
    _, status, usage = os.wait4(crawl.process.pid, 0)
    seconds = time.monotonic() - began
    assert status == 0, crawl.log
    cpu = usage.ru_utime + usage.ru_stime
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    with crawled.store() as store:
        count = store.count()
    assert count == len(site.expected())
    print(f"{count:6} documents: {seconds:6.1f} s, {cpu:6.1f} s of CPU, {mebibytes:4.0f} MiB")
    return seconds, cpu, mebibytes


def with_long_body(target, reply):
    """An article of the demo site, with 3 to 8 KB of made-up paragraphs more."""
    chance, start = random.Random(target), b'<div id="zoom">'
    lines = ["".join(chance.choices(CHARACTERS, k=60)) for _ in range(chance.randint(12, 32))]
    text = "".join(map(PARAGRAPH.format, lines)).encode()
    return replace(reply, body=reply.body.replace(start, start + text))


def cpu(args, folder):
    ours, theirs = [], []
    for checkout in filter(None, (ROOT, args.checkout)):
        compile_package(checkout)
    with serve_demo(SIZES) as site:
        site.after = with_long_body
        for number in range(args.rounds):
            ours.append(measure(site, folder / f"ours{number}")[1])
            if args.checkout:
                path = args.checkout.absolute()
                theirs.append(measure(site, folder / f"theirs{number}", PYTHONPATH=path)[1])
    if not theirs:
        return True
    print(f"Medians: {median(ours):.1f} s of CPU, and {median(theirs):.1f} s for {args.checkout}")
    return check("CPU time, of the other checkout's", median(ours) / median(theirs), most=0.5)


def scale(args, folder):
    with serve(args) as site:
        small = measure(site, folder / "small")
    with serve(args, 10) as site:
        large = measure(site, folder / "large")
    seconds, cpu, memory = (after / before for before, after in zip(small, large, strict=True))
    print(f"time x{seconds:.1f} (at most {MAX_TIME_RATIO}), CPU x{cpu:.1f}")
    print(f"peak memory x{memory:.2f} (at most {MAX_MEMORY_RATIO})")
    return seconds <= MAX_TIME_RATIO and memory <= MAX_MEMORY_RATIO


def kills(args, folder):
    # Few enough requests before each kill that neither phase ends before its last one.
    points = plan(args.seed, lists=(4, 9), details=(6, 300))
    print("Killing at:", ", ".join(f"request {number} of the {phase}" for phase, number in points))
    quiet, killed = project(folder / "quiet"), project(folder / "killed")
    with serve(args) as upstream, relayed(upstream) as site:
        quiet.crawl(site).succeed(timeout=600)
        needed = upstream.hits().total()
        crawl_through(points, killed, site)
        repeated = upstream.hits().total() - needed
        assert_complete(killed, site)
    same = timeless(killed.documents()) == timeless(quiet.documents())
    with killed.store() as store:
        print(f"{store.count()} documents in {store.last_seq()} records; same archive: {same}")
    print(f"{repeated} requests more than the {needed} of the quiet crawl")
    wait_until(lambda: server_is_gone(killed), "the private server to stop")
    print("No server is left running.")
    return same


def workers(args, folder):
    with (
        RedisServer(folder / "redis") as redis,
        MongoServer(folder / "mongo") as mongo,
        S3Server(folder / "s3") as s3,
        serve(args) as site,
    ):
        stores = {"NHSA_STORE_URL": mongo.new_url(), "NHSA_FILES_URL": s3.new_url()}
        shared = Project(folder / "project", Scrapy, REDIS_URL=redis.url, **stores)
        shares = crawl_together(shared, site, redis.client)
    print(f"Documents by worker: about {shares}. Each was fetched once, and after the last list.")
    return all(shares)


def main():
    runs = {"scale": scale, "cpu": cpu, "kills": kills, "workers": workers}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=list(runs))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--demo", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--checkout", type=Path, metavar="DIR", help="another commit, for `cpu`")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        holds = runs[args.what](args, Path(folder))
    sys.exit(not holds)


if __name__ == "__main__":
    main()
