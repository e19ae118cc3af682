"""Search against a plain scan, on a made-up archive. Every result must equal the scan's.

    python -m benchmarks.search [--documents 15000]

The documents have about 2,000 Chinese characters, in words whose frequencies follow Zipf's law.
A search gives the total and the best 20 with their snippets; a scan gives only the ids.
A near search is timed on the same selective phrases, on questions that no document holds as
typed, and on such questions with a short name in them. Those times are CPU time. A tenth of the
documents have a table, and `search --rows` for a common word is timed as a whole command.
"""

import argparse
import random
import sys
import tempfile
import time
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median

from benchmarks.rig import compile_package
from benchmarks.rig.figures import check
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.store.base import SQLITE_NAME
from scrapy_nhsa.archive.store.sqlite import SqliteStore
from scrapy_nhsa.storage.files import FolderFiles
from tests.support.processes import Scrapy
from tests.support.sites import Project
from tests.support.storage import made_up_document

PHRASES = 200
STORE_SCANS = 5
SELECTIVE = 0.01
LEAST_RATIO = 10
QUESTIONS = 100
MOST_NEAR_RATIO = 10
MOST_ROWS_SECONDS = 1.5
NAMES = ["集采", "集中带量采购", "长护险", "长期护理保险", "飞检", "飞行检查", "医疗保障"]


def zipf(chance, values):
    weights = list(accumulate(1 / rank for rank in range(1, len(values) + 1)))
    return lambda count: "".join(chance.choices(values, cum_weights=weights, k=count))


def fill(store, chance, documents):
    characters = zipf(chance, [chr(0x4E00 + n) for n in range(3000)])
    vocabulary = [characters(chance.choice((2, 2, 2, 3, 4))) for _ in range(30_000)]
    words = zipf(chance, ["。", "医保", "、", *vocabulary[:300], *NAMES, *vocabulary[300:]])
    for number in range(documents):
        title, content = words(10), words(chance.randrange(100, 1700))
        rows = [[content[at : at + 4], content[at + 4 : at + 12]] for at in range(0, 192, 12)]
        tables = [{"name": "", "rows": rows}] if number % 10 == 0 else []
        store.put(made_up_document(number, title=title, content=content, tables=tables))


def read(store):
    return ((r.id, r.document.title, r.document.content) for r in store.documents())


def scan(texts, phrase):
    return {id for id, title, content in texts if phrase in title or phrase in content}


def timed(function, *arguments):
    began = time.process_time()
    return function(*arguments), (time.process_time() - began) * 1000


def compare(index, texts, phrase):
    """How many documents hold the phrase, and the milliseconds of a search and of a scan."""
    results, search_ms = timed(index.search, phrase)
    found, scan_ms = timed(scan, texts, phrase)
    assert results.total == len(found) and set(index.ids(phrase)) == found, phrase
    return len(found), search_ms, scan_ms


def questions(chance, texts, prefixes):
    """Questions made of a prefix and two pieces of a document, each with that document's id."""
    for id, _, content in chance.choices(texts, k=QUESTIONS):
        first, second = (chance.randrange(len(content) - 5) for _ in range(2))
        pieces = content[first : first + 4] + content[second : second + 5]
        prefix = chance.choice([each for each in prefixes if each in content] or prefixes)
        yield f"{prefix}{pieces}怎么办", id


def near(index, words):
    return [hit.id for hit in index.search(words, near=True).hits]


def report_near(index, groups, exact_ms):
    """Print each group's times, and return the highest ratio of a median to `exact_ms`."""
    ratios = []
    for label, group in groups.items():
        runs = [(id, *timed(near, index, words)) for words, id in group]
        times = sorted(ms for _, _, ms in runs)
        ratios.append(median(times) / exact_ms)
        print(
            f"  near, {label}: {len(runs)} searches, {median(times):.1f} ms"
            f" (90% within {times[len(times) * 9 // 10]:.0f} ms);"
            f" {ratios[-1]:.1f} times a selective exact search;"
            f" its document is in the top three for {sum(id in ids[:3] for id, ids, _ in runs)}"
        )
    return max(ratios)


def time_rows(data):
    """The median seconds of `search --rows`, from a new interpreter's start to its exit."""
    compile_package()
    project = Project(data / "project", partial(Scrapy, cold=True), NHSA_DATA_DIR=data)
    seconds = []
    for _ in range(5):
        began = time.monotonic()
        search = project.scrapy("nhsa", "search", "医保", "--rows")
        search.process.wait()  # With a timeout, it would poll.
        seconds.append(time.monotonic() - began)
        assert "row(s) found" in search.succeed().stdout
    return median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=15_000)
    documents, chance = parser.parse_args().documents, random.Random(7)
    with tempfile.TemporaryDirectory() as name, SqliteStore(Path(name, SQLITE_NAME)) as store:
        fill(store, chance, documents)
        texts = list(read(store))
        phrases, sources = [], []
        for id, _, content in chance.choices(texts, k=PHRASES):
            at = chance.randrange(len(content) - 8)
            phrases.append(content[at : at + chance.randint(2, 8)])
            sources.append(id)
        with SearchIndex(store, FolderFiles(Path(name)), Path(name)) as index:
            _, build_ms = timed(index.update)
            rows = [compare(index, texts, phrase) for phrase in phrases]
            everywhere = {phrase: compare(index, texts, phrase) for phrase in ("医保", "一")}
            selective = [at for at, row in enumerate(rows) if row[0] <= SELECTIVE * documents]
            searches = {
                "selective phrases": [(phrases[at], sources[at]) for at in selective],
                "questions": list(questions(chance, texts, [""])),
                "questions with a short name": list(questions(chance, texts, ["医保", *NAMES])),
            }
            near_ratio = report_near(index, searches, median(rows[at][1] for at in selective))
        store_ms = median(timed(scan, read(store), p)[1] for p in phrases[:STORE_SCANS])
        size = Path(name, "search.sqlite3").stat().st_size
        rows_seconds = time_rows(Path(name))
    characters = sum(len(content) for _, _, content in texts)
    print(f"{documents:,} documents, {characters:,} characters")
    print(f"Indexed in {build_ms / 1000:.0f} s, into {size / 2**20:.0f} MiB")
    print(f"All {PHRASES} phrases found exactly what the scan found")
    print(f"A scan of the archive takes {store_ms:.0f} ms. Medians:")
    groups = {
        "selective": [row for row in rows if row[0] <= SELECTIVE * documents],
        "others": [row for row in rows if row[0] > SELECTIVE * documents],
        **{phrase: [row] for phrase, row in everywhere.items()},
    }
    ratios = {}
    for label, group in groups.items():
        found, search_ms, memory_ms = map(median, zip(*group, strict=True))
        ratios[label] = store_ms / search_ms
        print(
            f"  {label}: {len(group)} phrases, {found:.0f} hits, {search_ms:.1f} ms;"
            f" {ratios[label]:.0f} times as fast as the scan of the archive,"
            f" {memory_ms / search_ms:.1f} times as fast as one in memory ({memory_ms:.0f} ms)"
        )
    met = [
        check("selective search: times the scan", ratios["selective"], least=LEAST_RATIO),
        check("near search: times a selective one", near_ratio, most=MOST_NEAR_RATIO),
        check("search --rows: seconds", rows_seconds, most=MOST_ROWS_SECONDS),
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
