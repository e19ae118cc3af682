"""Crawls one site through seeded faults, and counts the pages lost and repeated.

    python -m benchmarks.chaos [--pages 20000] [--kills 50] [--seed 1] [--stages ...]

Each stage is a whole crawl by four workers, which a supervisor restarts:

    sentinel       the kills, a frozen worker, three restarts of Redis, a Sentinel failover
    cluster        the kills, a frozen worker, a Cluster failover
    scrapy-redis   the same kills, and no other fault

In our stages, callbacks, pipelines, the duplicate filter and the Lua script also raise, for about
one page in fifty. When that run has ended, a second one fetches what it lists as failed.

A page is lost if its item was never stored, or if the first run neither stored it nor listed it or
a page above it as failed. A repeat is excused if the page met an exception, if at a fault Redis
showed it as leased to a worker that the fault hit, or if its acknowledgement had not reached the
replica.
The exit code is 1 if scrapy-nhsa lost a page or made a repeat without an excuse, or if its
.json feed does not have each item once.
"""

import argparse
import sys

from tests.support.chaos import STAGES, run_stage


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pages", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease", type=int, default=10, help="NHSA_LEASE_SECONDS")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    options = vars(parser.parse_args())
    print("| Stage | Faults | Lost | Repeated | Of those, without excuse | Wrong in the feed |")
    print("|---" * 6 + "|")
    failed = False
    for stage in options.pop("stages"):
        result = run_stage(stage, **options)
        faults = ", ".join(f"{count} {name}" for name, count in result["faults"].items())
        row = "| {} | {} | {lost} | {repeated} | {unexcused} | {wrong in feed} |"
        print(row.format(stage, faults, **result))
        wrong = result["lost"] or result["unexcused"] or result["wrong in feed"]
        failed |= stage != "scrapy-redis" and bool(wrong)
    return failed


if __name__ == "__main__":
    sys.exit(main())
