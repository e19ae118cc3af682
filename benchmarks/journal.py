"""What the item journal costs: CPU time, Redis's memory, and a worker's memory.

    python -m benchmarks.journal [--only cpu memory] [options]

The exit code is 1 if a target is missed.
"""

import argparse
import sys
from statistics import median

from benchmarks import rig
from benchmarks.rig import OURS
from benchmarks.rig.figures import check, interleave, per_page
from benchmarks.rig.server import new_redis


def feed(redis):
    path = redis.folder / "items.json"
    return path, {"FEEDS": {str(path): {"format": "json", "overwrite": True, "encoding": "utf-8"}}}


def cpu(args):
    """The same `.json` feed through the journal, and directly, as in a run with no end."""
    with new_redis() as redis, rig.site("web", args.pages) as url:
        settings = feed(redis)[1] | {"CLOSESPIDER_ITEMCOUNT": args.pages}

        def crawl(way):
            own = settings | {"NHSA_KEEP_WAITING": way == "direct"}
            return rig.crawl_whole(OURS, url, redis, args.pages, settings=own)

        results = interleave(["journal", "direct"], args.rounds, crawl)
    costs = {
        way: median((run.cpu_seconds + run.redis_cpu_seconds) / run.pages for run in runs)
        for way, runs in results.items()
    }
    for way, runs in results.items():
        print(
            f"{way}: {1000 * costs[way]:.2f} ms a page, {per_page(runs, 'round_trips'):.2f} trips"
        )
    yield check("CPU a page, times direct", costs["journal"] / costs["direct"], most=1.1)


def memory(args):
    """Pages of 200 items, each with a title of 20 random Chinese characters."""
    peaks = []
    for count in (args.items // 10, args.items):
        with new_redis() as redis, rig.site("web", count // 200) as url:
            path, settings = feed(redis)
            before = redis.client.info("memory")["used_memory"]
            result = rig.crawl_whole(OURS, url, redis, count, items=200, settings=settings)
            used, size = (
                redis.client.info("memory")["used_memory_peak"] - before,
                path.stat().st_size,
            )
        print(f"{count} items: worker {result.peak_mib:.0f} MiB, Redis {used / 2**20:.1f} MiB")
        peaks.append(result.peak_mib)
    yield check("Redis's peak, times the items' JSON", used / size, most=0.6)
    yield check("worker's peak, times that at a tenth", peaks[1] / peaks[0], most=1.15)


def main():
    parts = {part.__name__: part for part in (cpu, memory)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pages", type=int, default=3000)
    parser.add_argument("--items", type=int, default=1_000_000)
    args, met = parser.parse_args(), []
    for name in args.only:
        print(f"\n{parts[name].__doc__}\n", flush=True)
        met += parts[name](args)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
