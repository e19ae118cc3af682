"""The spider shapes of `tests/parity`, under this package and under scrapy-redis.

    python -m benchmarks.parity [SHAPE ...]

Prints a Markdown table: how many of plain Scrapy's items each gives on two workers, and how many
that plain Scrapy does not give. Exits with 1 if this package's differ in any row.
"""

import argparse
import os
import tempfile
from pathlib import Path

from tests.parity.runs import OURS, PLAIN, THEIRS, Run
from tests.parity.shapes import SHAPES
from tests.support.processes import forking
from tests.support.servers import RedisServer, free_port

COLUMNS = {
    "scrapy-nhsa, with a kill": (OURS, True),
    "scrapy-redis, with a kill": (THEIRS, True),
    "scrapy-redis, without": (THEIRS, False),
}


def measure(shape, folder):
    """Plain Scrapy's items, and those of each column."""
    port, found = free_port(), []
    with Run(shape, PLAIN, folder / "plain", port) as run:
        run.alone()
        expected = run.items()
        assert len(expected) == shape.items, run.logs
    for number, (contender, kill) in enumerate(COLUMNS.values()):
        with (
            RedisServer(folder / f"redis-{number}") as redis,
            Run(shape, contender, folder / str(number), port, redis.url) as run,
        ):
            run.together(kill=kill)
            try:
                found.append(run.items())
            except ValueError:  # The feed is no JSON.
                found.append(set())
    return expected, found


def cell(items, expected):
    right, wrong = len(items & expected), len(items - expected)
    return f"{right}, and {wrong} wrong" if wrong else str(right)


def main():
    shapes = {shape.name: shape for shape in SHAPES}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(shapes))
    names = parser.parse_args().shapes or shapes
    if unknown := set(names) - set(shapes):
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
    print(f"| Spider | Plain Scrapy | {' | '.join(COLUMNS)} |")
    print("|---" * (2 + len(COLUMNS)) + "|")
    differs = False
    with forking():
        for shape in map(shapes.get, names):
            with tempfile.TemporaryDirectory() as folder:
                expected, found = measure(shape, Path(folder))
            differs |= found[0] != expected
            cells = " | ".join(cell(items, expected) for items in found)
            print(f"| {shape.title} | {len(expected)} | {cells} |", flush=True)
    raise SystemExit(differs)


if __name__ == "__main__":
    main()
