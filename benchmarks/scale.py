"""How a crawl scales with its workers and its queue. docs/benchmarks.md has the method.

    python -m benchmarks.scale chain|workers|ceiling|backlog|memory [options]

It needs Linux, redis-server and scrapy-redis. The exit code is 1 if a target is missed.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from redis import Redis

from benchmarks import rig
from benchmarks.rig import MEMORY, OURS, SYNTHETIC, THEIRS
from benchmarks.rig.figures import check, interleave, per_page, print_capacity
from benchmarks.rig.server import new_redis

SEEN_KEYS = {OURS: "spider:speed:visited_urls", THEIRS: "speed:dupefilter"}
QUEUE_KEYS = {OURS: "spider:speed:url_queue", THEIRS: "speed:requests"}


def chain(args):
    """Each page links only to the next, so there is nothing to batch."""
    with new_redis() as redis, rig.site("chain", args.pages) as url:
        results = interleave(
            [MEMORY, OURS], args.rounds, lambda x: rig.crawl_whole(x, url, redis, args.pages)
        )
    ms = {name: 1000 * per_page(runs, "seconds") for name, runs in results.items()}
    print(f"ms a page: {MEMORY} {ms[MEMORY]:.2f}, {OURS} {ms[OURS]:.2f}")
    yield check("ms added a page", ms[OURS] - ms[MEMORY], most=10)


def workers(args):
    """One worker and several, on a slow site."""
    with new_redis() as redis, rig.site("web", args.pages, args.page_ms / 1000) as url:
        results = interleave(
            [1, args.workers],
            args.rounds,
            lambda count: rig.crawl_whole(OURS, url, redis, args.pages, workers=count),
        )
    speeds = {count: median(x.speed for x in runs) for count, runs in results.items()}
    for count, runs in results.items():
        print(
            f"{count} worker(s): {speeds[count]:.1f} pages/s, "
            f"{1000 * per_page(runs, 'cpu_seconds'):.2f} CPU ms a page"
        )
    yield check("times one worker", speeds[args.workers] / speeds[1], least=0.9 * args.workers)
    print_capacity(results[args.workers], args.workers)


def ceiling(args):
    """How many pages a second one Redis can serve, to workers that do nothing else."""
    entrants = {"journal": {"journal": True}, "no journal": {"journal": False}}
    if args.checkout:
        entrants[rig.CHECKOUT] = {"journal": False, "checkout": str(args.checkout.absolute())}
    with new_redis() as redis:
        redis.client.config_set("slowlog-log-slower-than", -1)

        def run(name):
            redis.client.flushall()
            sizes = {"workers": args.workers, "pages": args.pages, "batch": args.batch}
            return rig.crawl(SYNTHETIC, "", redis, **sizes, **entrants[name])

        results = interleave(list(entrants), args.rounds, run)
    most = {name: 1 / per_page(runs, "redis_cpu_seconds") for name, runs in results.items()}
    for name, pages in most.items():
        print(f"{name}: {pages:,.0f} pages for each second of Redis's CPU time")
    if args.checkout:
        theirs = most[rig.CHECKOUT]  # Without a journal, which release 0.2.0 does not have.
        yield check("times the other checkout", most["no journal"] / theirs, least=1.5)
        yield check("the same, with our journal on", most["journal"] / theirs, least=1.5)


def backlog(args):
    """Streams start requests into a short queue and a long one, crawls from each, and flushes."""
    sizes = small, large = args.small, args.large
    with ExitStack() as stack:
        servers = {size: stack.enter_context(new_redis()) for size in sizes}
        urls = {size: stack.enter_context(rig.site("steady", size)) for size in sizes}
        fills, longest = {}, {}
        for size in sizes:
            fills[size] = rig.crawl(OURS, urls[size], servers[size], fill=size)
        longest["start"] = longest_command_ms(servers[large])
        results = interleave(
            sizes, args.rounds, lambda x: rig.crawl(OURS, urls[x], servers[x], limit=args.pages)
        )
        longest["crawl"] = longest_command_ms(servers[large])
        waiting = {size: servers[size].client.zcard(QUEUE_KEYS[OURS]) for size in sizes}
        flush(servers[large])
        longest["flush"] = longest_command_ms(servers[large])
    speeds = {size: median(x.speed for x in runs) for size, runs in results.items()}
    peaks = {size: median(x.peak_mib for x in runs) for size, runs in results.items()}
    for size in sizes:
        print(
            f"{size:,} start requests: {fills[size].seconds:.1f} s, "
            f"{fills[size].peak_mib:.0f} MiB. "
            f"Crawl: {speeds[size]:.0f} pages/s, {peaks[size]:.0f} MiB, "
            f"{1000 * per_page(results[size], 'cpu_seconds'):.2f} CPU ms a page, "
            f"{waiting[size]:,} still waiting"
        )
    yield check("speed, long queue to short", speeds[large] / speeds[small], least=0.9)
    yield check("worker memory, long queue to short", peaks[large] / peaks[small], most=1.2)
    yield check(
        "memory while starting, long to short", fills[large].peak_mib / fills[small].peak_mib
    )
    for step, ms in longest.items():
        yield check(f"longest command in ms, {step}", ms, most=50)


def memory(args):
    """Redis's memory for a waiting request, with its entry in the set of seen requests."""
    sizes = {}
    for name in (THEIRS, OURS):
        # A slow site, so that next to nothing is crawled while the queue fills.
        with new_redis() as redis, rig.site("chain", 0, 1) as url:
            client = redis.client
            rig.crawl(name, url, redis, fill=args.requests)
            used = {key: client.memory_usage(key, samples=0) for key in client.scan_iter()}
            waiting = client.zcard(QUEUE_KEYS[name])
        sizes[name] = sum(used.values()) / waiting
        print(
            f"{name}: {sizes[name]:.0f} bytes for each of {waiting:,} waiting requests, "
            f"{used[SEEN_KEYS[name]] / waiting:.0f} of them in the seen set"
        )
    yield check("of scrapy-redis's memory", sizes[OURS] / sizes[THEIRS], most=1)


def longest_command_ms(redis):
    """Since the last call; 0 if none took 0.1 ms."""
    with Redis("127.0.0.1", redis.port) as client:  # The log cuts arguments, so they are not text.
        client.set_response_callback("SLOWLOG GET", lambda entries, **_: [x[2] for x in entries])
        microseconds = client.execute_command("SLOWLOG GET", -1)
        client.slowlog_reset()
    return max(microseconds, default=0) / 1000


def flush(redis):
    command = [sys.executable, "-m", "scrapy", "nhsa", "flush", "speed", "--yes"]
    env = rig.environment() | {"REDIS_URL": redis.url}
    subprocess.run(command, cwd=redis.folder, env=env, check=True, stdout=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)

    def add(measure, **defaults):
        command = commands.add_parser(measure.__name__, help=measure.__doc__)
        command.set_defaults(measure=measure)
        for name, default in defaults.items():
            option = f"--{name.replace('_', '-')}"
            command.add_argument(option, type=int, default=default, help=f"default: {default}")
        return command

    add(chain, pages=500, rounds=5)
    add(workers, pages=6400, rounds=3, workers=4, page_ms=200)
    command = add(ceiling, pages=20_000, rounds=11, workers=2, batch=32)
    command.add_argument("--checkout", type=Path, metavar="DIR", help="another commit, as a peer")
    add(backlog, small=10_000, large=1_000_000, pages=3000, rounds=5)
    add(memory, requests=100_000)
    args = parser.parse_args()
    return not all(list(args.measure(args)))


if __name__ == "__main__":
    sys.exit(main())
