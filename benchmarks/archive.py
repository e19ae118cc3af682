"""Peak memory and time of `scrapy nhsa export`, at two sizes of archive.

    python -m benchmarks.archive [--mongodb] [--documents 1500]

Each export is a process of its own. The archive is made up: documents of about 3,000 Chinese
characters, with an attachment listed in every third.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

from scrapy_nhsa.archive.store import open_store
from tests.support.storage import MongoServer, made_up_document, made_up_file, options_of

TARGETS = ("out.xlsx", "out.csv", "out.jsonl", "out.atom", "markdown/")
CHARACTERS = [chr(0x4E00 + n) for n in range(2500)] + ["，"] * 150 + ["。\n"] * 50
MOST_GROWTH = 1.5

# A child's ru_maxrss starts at its parent's size, so the export is started by a small process.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def fill(settings, numbers):
    with open_store(options_of(**settings)) as store:
        for number in numbers:
            seeded = random.Random(number)
            document = made_up_document(
                number,
                seeded.choice((104, 105, 109, 110)),
                content="".join(seeded.choices(CHARACTERS, k=seeded.randrange(500, 5500))),
                publish_date=str(date(2026, 9, 1) - timedelta(seeded.randrange(2400))),
                attachments=[made_up_file(f"附件{number}")] * (number % 3 == 0),
            )
            store.put(document)


def export(target, settings, folder, expected):
    """Peak resident memory in MiB, and seconds."""
    command = [sys.executable, "-m", "scrapy", "nhsa", "export", target]
    began = time.perf_counter()
    said, peak = subprocess.check_output(
        [sys.executable, "-c", MEASURE, *command], cwd=folder, env=os.environ | settings, text=True
    ).splitlines()
    assert said.startswith(f"Wrote {expected:,} documents"), said
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1500, help="and ten times as many")
    parser.add_argument("--mongodb", action="store_true", help="on a mongod of its own")
    args = parser.parse_args()
    small, large = args.documents, 10 * args.documents
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(MongoServer(folder / "mongod")).new_url() if args.mongodb else ""
        settings = {"NHSA_DATA_DIR": str(folder / "data"), "NHSA_STORE_URL": url}
        fill(settings, range(small))
        before = {target: export(target, settings, folder, small) for target in TARGETS}
        fill(settings, range(small, large))
        after = {target: export(target, settings, folder, large) for target in TARGETS}
    print(f"{'':10}{small:>20,}{large:>20,}  memory ratio")
    ratios = {target: after[target][0] / before[target][0] for target in TARGETS}
    for target, ratio in ratios.items():
        cells = ("{:8.0f} MiB {:5.1f} s".format(*each[target]) for each in (before, after))
        print(f"{target:10}{''.join(cells)}{ratio:14.2f}")
    return max(ratios.values()) > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
