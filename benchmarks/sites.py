"""Scores the list and article readers on captured pages: `python -m benchmarks.sites FOLDER`.

The folder has the pages and a `labels.json`: an array with each page's `file`, `url` and `kind`.
A `list` has `rows`, `first`, `last`, `next`, `total_rows` and `total_pages`. An `article` has
`title`, `date`, `document_number`, `body_start`, `body_end`, `not_body` and `attachments`.
"""

import argparse
from collections import Counter
from pathlib import Path

from tests.support.captures import score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    pages, misses = Counter(), Counter()
    for label, wrong in score(parser.parse_args().folder):
        kind = "empty list" if label.get("rows") == 0 else label["kind"]
        pages[kind] += 1
        misses.update((kind, name) for name in wrong)
        is_wrong = wrong.keys() & {"body", "nothing else"} if kind == "article" else wrong
        misses[kind, "right"] += bool(is_wrong)
        for name, (read, right) in wrong.items():
            print(f"{label['file']}: {name}: read {read!r}, not {right!r}")
    for (kind, name), count in sorted(misses.items()):
        print(f"{kind}, {name}: {pages[kind] - count} of {pages[kind]}")


if __name__ == "__main__":
    main()
