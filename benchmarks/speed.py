"""The speed of a crawl, as ratios to its peers in the same run. docs/benchmarks.md has the method.

    python -m benchmarks.speed [--only real ten two processes] [options]

It needs Linux, redis-server and scrapy-redis. The exit code is 1 if a target is missed.
"""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median

from redis import Redis

from benchmarks import rig
from benchmarks.rig import CHECKOUT, CRAWLEE, FEAPDER, FLOOR, JOBDIR, MEMORY, OURS, THEIRS, chart
from benchmarks.rig.figures import check, interleave, per_page, print_capacity
from benchmarks.rig.server import new_redis

STYLES = {
    "follow": "`response.follow`",
    "urljoin": "`Request(response.urljoin(…))`",
    "follow_all": "`response.follow_all`",
    "rule": "A `CrawlSpider` rule",
}


def real(args):
    """Pages of 55 KB with 100 links, nearly all known, for each way of following them."""
    peers, pages, far = given_peers(args), args.real_pages, max(args.delays)
    rivals = [MEMORY, *(name for name in (CRAWLEE, CHECKOUT) if name in peers)]
    columns = [(name, 0) for name in rivals] + [(OURS, ms) for ms in sorted({0, far})]

    def entrant(style, name, ms):  # Crawlee has two ways only.
        return "follow" if name == CRAWLEE and style != "rule" else style, name, ms

    floor = entrant("follow", FLOOR, 0)
    entrants = [floor, *(entrant(style, *column) for style in args.styles for column in columns)]
    with new_redis() as redis, rig.site("real", pages) as url, rig.relay(redis.port, far) as port:

        def crawl(entrant):
            style, name, ms = entrant
            options = {"port": port if ms else None, "style": style, **peers.get(name, {})}
            return rig.crawl_whole(name, url, redis, pages, seconds=args.seconds, **options)

        results = interleave(list(dict.fromkeys(entrants)), args.rounds, crawl)

    def cell(runs):
        return f"{spread(runs)}, {1000 * per_page(runs, 'cpu_seconds'):.2f} ms"

    print(f"Pages a second (range), and CPU time a page. With {FLOOR}: {cell(results[floor])}.\n")
    heads = [f"{name}, {label(ms)}" if name == OURS else name for name, ms in columns]
    print(f"| Links are followed by | {' | '.join(heads)} |\n{'|---' * (len(heads) + 1)}|")
    for style in args.styles:
        cells = [cell(results[entrant(style, *column)]) for column in columns]
        print(f"| {STYLES[style]} | {' | '.join(cells)} |")
    print()
    speeds = {key: speed_of(runs, args) for key, runs in results.items()}
    for style, ms, name in product(args.styles, sorted({0, far}), rivals):
        ratio = speeds[style, OURS, ms] / speeds[entrant(style, name, 0)]
        least = {MEMORY: 4, CRAWLEE: 1.5, CHECKOUT: 1}[name]
        yield check(f"{style}, {label(ms)}: times {name}", ratio, least=least)


def ten(args):
    """All contenders on a site with ten links a page, with Redis near and far."""
    peers = given_peers(args)
    entrants = [(name, None) for name in (MEMORY, JOBDIR, CRAWLEE, FLOOR)]
    entrants += [(name, ms) for ms in args.delays for name in (OURS, THEIRS)]
    entrants += [(FEAPDER, 0), (CHECKOUT, 0)]
    absent = {*args.without, *({CRAWLEE, FEAPDER, CHECKOUT} - peers.keys())}
    with ExitStack() as stack:
        redis = stack.enter_context(new_redis())
        urls = {n: stack.enter_context(rig.site("web", n)) for n in {args.pages, args.far_pages}}
        ports = {ms: stack.enter_context(rig.relay(redis.port, ms)) for ms in {0, *args.delays}}
        pings = {ms: rig.ping_ms(Redis("127.0.0.1", port)) for ms, port in ports.items()}

        def crawl(entrant):
            name, ms = entrant
            pages = args.far_pages if name == THEIRS and ms else args.pages
            options = {"port": ports.get(ms), **peers.get(name, {})}
            return rig.crawl_whole(name, urls[pages], redis, pages, **options)

        results = interleave([x for x in entrants if x[0] not in absent], args.rounds, crawl)
    shares = print_table(results, args, lambda ms: f"{label(ms)} ({pings[ms]:.2f} ms)")
    for ms in args.delays:
        yield check(f"{label(ms)}: times in-memory Scrapy", shares[OURS, ms], least=2.3)
        trips = per_page(results[OURS, ms], "round_trips")
        yield check(f"{label(ms)}: round trips a page", trips, most=0.25)
    for (name, ms), share in shares.items():
        if name not in (OURS, MEMORY, JOBDIR, FLOOR):
            ours = shares.get((OURS, ms), shares[OURS, args.delays[0]])
            least = None if name == CRAWLEE else 1
            yield check(f"times {name} ({label(ms)})", ours / share, least=least)
    print_capacity(results[OURS, args.delays[0]])
    if args.chart:
        groups = defaultdict(dict)
        for (name, ms), share in shares.items():
            if name not in (CHECKOUT, FLOOR):
                groups[label(ms)][name] = share
        title = "Pages a second, as a multiple of in-memory Scrapy, by round trip to Redis"
        args.chart.write_text(chart.bars(title, groups, OURS))


def two(args):
    """Each page has two links, and none is a repeat. The crawl is stopped after its pages."""
    peers = given_peers(args)
    entrants = [(MEMORY, None), (OURS, 0), *([(CHECKOUT, 0)] if CHECKOUT in peers else [])]
    with new_redis() as redis, rig.site("fresh", 0) as url:

        def crawl(entrant):
            redis.client.flushall()
            return rig.crawl(entrant[0], url, redis, limit=args.pages, **peers.get(entrant[0], {}))

        results = interleave(entrants, args.rounds, crawl)
    yield check("times in-memory Scrapy", print_table(results, args, label)[OURS, 0], least=1.35)


def processes(args):
    """`scrapy nhsa run` with one process and with several, on pages that are slow to parse."""
    whole = defaultdict(list)
    with new_redis() as redis, rig.site("web", args.slow_pages, rows=args.rows) as url:

        def crawl(count):
            result, seconds = rig.run_command(count, url, redis, args.slow_pages)
            whole[count].append(seconds)
            return result

        results = interleave([1, args.processes], args.rounds, crawl)
    speeds = {count: median(x.speed for x in runs) for count, runs in results.items()}
    print("| Processes | Pages a second (range) | Times one | Whole command | Its CPU time |")
    print(f"{'|---' * 5}|")
    for count, runs in results.items():
        print(
            f"| {count} | {spread(runs)} | {speeds[count] / speeds[1]:.2f} "
            f"| {median(whole[count]):.1f} s | {median(x.cpu_seconds for x in runs):.1f} s |"
        )
    print()
    yield check("times one process", speeds[args.processes] / speeds[1], least=0.8 * args.processes)


def given_peers(args):
    """The options of `rig.crawl` for each peer that the command line names."""
    peers = {
        CRAWLEE: ("python", args.crawlee),
        FEAPDER: ("python", args.feapder),
        CHECKOUT: ("checkout", args.checkout),
    }
    return {name: {key: str(path.absolute())} for name, (key, path) in peers.items() if path}


def speed_of(runs, args):
    """Pages a second, by the clock or else of CPU time."""
    return 1 / per_page(runs, "cpu_seconds" if args.by_cpu else "seconds")


def print_table(results, args, distance):
    """Print the results as Markdown, and give each entrant's speed over in-memory Scrapy's."""
    speeds = {entrant: speed_of(runs, args) for entrant, runs in results.items()}
    shares = {entrant: speed / speeds[MEMORY, None] for entrant, speed in speeds.items()}
    print(
        "| Contender | Round trip to Redis | Pages a second (range) | Times in-memory "
        f"| CPU ms a page | Redis's CPU ms a page | Round trips a page |\n{'|---' * 7}|"
    )
    for (name, ms), runs in results.items():
        trips, bold = per_page(runs, "round_trips"), "**" * (name == OURS)
        cells = [
            f"{bold}{name}{bold}",
            "" if ms is None else distance(ms),
            spread(runs),
            f"{bold}{shares[name, ms]:.2f}{bold}",
            f"{1000 * per_page(runs, 'cpu_seconds'):.2f}",
            "" if ms is None else f"{1000 * per_page(runs, 'redis_cpu_seconds'):.3f}",
            f"{trips:.2f}" if trips else "",
        ]
        print(f"| {' | '.join(cells)} |")
    print()
    return shares


def spread(runs):
    speeds = [run.speed for run in runs]
    return f"{median(speeds):.0f} ({min(speeds):.0f}-{max(speeds):.0f})"


def label(ms):
    return "no Redis" if ms is None else f"{ms:g} ms" if ms else "loopback"


def main():
    parts = {part.__name__: part for part in (real, ten, two, processes)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for option, default, text in [
        ("--rounds", 3, "how often each contender runs"),
        ("--pages", 3000, "pages of one crawl"),
        ("--real-pages", 1000, "the same for `real`"),
        ("--seconds", 7, "for how long, at least, a contender of `real` crawls in a round"),
        ("--far-pages", 200, "the same for scrapy-redis with Redis at a distance"),
        ("--slow-pages", 600, "the same for `processes`"),
        ("--rows", 500, "table rows on a page that is slow to parse"),
        ("--processes", 2, "how many to compare with one"),
    ]:
        parser.add_argument(option, type=int, default=default, help=f"{text} ({default})")
    parser.add_argument("--delays", type=float, nargs="+", default=[0, 1, 5], metavar="MS")
    parser.add_argument("--styles", nargs="+", choices=STYLES, default=list(STYLES))
    parser.add_argument("--by-cpu", action="store_true", help="compare CPU time, on a busy machine")
    parser.add_argument("--without", nargs="+", default=[], choices=[JOBDIR, THEIRS])
    parser.add_argument("--crawlee", type=Path, metavar="PYTHON", help="one with crawlee[parsel]")
    parser.add_argument("--feapder", type=Path, metavar="PYTHON", help="one with feapder")
    parser.add_argument("--checkout", type=Path, metavar="DIR", help="another commit, as a peer")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the table of `ten`")
    args, met = parser.parse_args(), []
    for path in (args.crawlee, args.feapder, args.checkout):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    for name in args.only:
        print(f"\n{parts[name].__doc__}\n", flush=True)
        met += parts[name](args)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
