"""How truly the rows of a drug catalogue are found and compared, and how fast.

    python -m benchmarks.tables [CATALOGUE.xlsx] [--documents 15000]

The catalogue has the national one's layout; without a file, a made-up one serves. What it lists is
read with openpyxl, which shares no code with the product's reader.
"""

import argparse
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from scrapy_nhsa.archive.drugs import look_up
from scrapy_nhsa.archive.drugs.lookup import MAX_NAMES
from scrapy_nhsa.archive.rows import compare, find_rows
from tests.support.annexes import xlsx
from tests.support.catalogues import Catalogue, made_up_catalogue
from tests.support.indexed import open_archive

TITLE = "关于印发《示例药品目录（2024年）》的通知"
SEARCHED = 50
MOST_GROWTH = 20
"""Of the time to compare ten times the sentences."""


@contextmanager
def new_archive():
    with tempfile.TemporaryDirectory() as folder, open_archive(Path(folder)) as archive:
        yield archive


def timed(work):
    began = time.process_time()
    result = work()
    return result, time.process_time() - began


def names(archive, catalogue):
    """How many drugs' own rows the name on the box finds."""
    boxes = catalogue.names_on_boxes()
    missed = []
    for start in range(0, len(boxes), MAX_NAMES):
        some = boxes[start : start + MAX_NAMES]
        drugs = look_up(archive.index, [name for name, _ in some])
        for (name, place), drug in zip(some, drugs, strict=True):
            rows = [facts.row for listing in drug.listings for facts in listing.rows]
            missed += [name] * (place not in {(row.sheet, row.place) for row in rows})
    print(f"drug: {len(boxes) - len(missed):,} of {len(boxes):,} found", *missed[:40])
    unfound = [
        name
        for name, place in random.Random(0).sample(boxes, SEARCHED)
        if place not in {(row.sheet, row.place) for row in find_rows(archive.index, name).rows}
    ]
    print(f"search --rows: {SEARCHED - len(unfound)} of a sample of {SEARCHED} found", *unfound)
    return not (missed or unfound)


def copies(archive, id, catalogue):
    """How many changes there are to copies that say the same."""
    false = 0
    for number, (name, data) in enumerate(
        [("另存.xlsx", catalogue.saved_otherwise()), ("打印.pdf", catalogue.printed())], 2
    ):
        found = compare(
            archive.index, id, archive.add(number, files={name: data}, content="正文。")
        )
        print(f"{name}: {found.counts}, {len(found.caveats)} caveats")
        for each in found.rows[:10]:
            print("   ", each.change, each.row.cells, *each.cells)
        false += len(found.rows) + len(found.sentences) + len(found.caveats)
    return not false


def long_texts():
    """Every tenth sentence differs."""
    seconds = []
    for count in (1_900, 19_000):
        with new_archive() as archive:
            texts = (
                [f"示例第{n}项为{n % 10 or own}元。" for n in range(count)] for own in (10, 11)
            )
            ids = [archive.add(n, content="\n".join(each)) for n, each in enumerate(texts, 1)]
            archive.index.update()
            found, spent = timed(lambda: compare(archive.index, *ids))  # noqa: B023
            assert len(found.sentences) == count // 10
            seconds.append(spent)
            print(f"compare, {count:,} sentences: {spent:.2f} s")
    return seconds[1] / seconds[0] <= MOST_GROWTH


def first_page(documents):
    """A third of the documents have a sheet of 50 rows, and all have the word in their text."""
    with new_archive() as archive:
        sheet = xlsx([["名称", "备注"], *([f"示例{n}号", "医保支付" * (n < 3)] for n in range(50))])
        for number in range(documents):
            files = {} if number % 3 else {"表.xlsx": sheet}
            archive.add(number, content=f"示例医保文件{number}。" * 100, files=files)
        archive.index.update()
        page, spent = timed(lambda: find_rows(archive.index, "医保", enough=200))
        every, whole = timed(lambda: find_rows(archive.index, "医保"))
    print(f"search --rows, {documents:,} documents: 200 rows {spent:.2f} s,", end=" ")
    print(f"all {every.total:,} rows {whole:.2f} s")
    return page.rows[:200] == every.rows[:200]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", nargs="?", type=Path)
    parser.add_argument("--documents", type=int, default=0, help="also time an archive so large")
    args = parser.parse_args()
    data = args.catalogue.read_bytes() if args.catalogue else made_up_catalogue()
    with new_archive() as archive:
        id = archive.add(1, title=TITLE, files={"目录.xlsx": data}, content="正文。")
        held = [names(archive, catalogue := Catalogue(data)), copies(archive, id, catalogue)]
    if args.documents:
        held += [long_texts(), first_page(args.documents)]
    return not all(held)


if __name__ == "__main__":
    sys.exit(main())
