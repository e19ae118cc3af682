"""Validity and search on real laws and notices, which are not in this repository.

    python -m benchmarks.corpus validity [--misses]   against the national database's own statuses
    python -m benchmarks.corpus search [--misses]     on the held-out questions; or with --tuning

Each exits with 1 if its claim does not hold.
"""

import argparse
import csv
import json
import lzma
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from lxml.html import fragment_fromstring

from benchmarks.health_questions import HELD_OUT, TUNING
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.store.sqlite import SqliteStore
from scrapy_nhsa.documents.html.body import as_shown, read_body
from scrapy_nhsa.storage.files import FolderFiles
from tests.support import SHARED

LABELLED_ON = date(2026, 1, 15)
MOST_HARMFUL = 2
LEAST_ENDED, LEAST_SUPERSEDED = 0.75, 0.9
LEAST_FIRST, LEAST_IN_FIVE = 0.7, 0.85


def fill(store, files, path):
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            id, url = str(row["id"]), f"http://127.0.0.1/{row['id']}"
            html = row["html"] or f"<p>{row['title']}</p>"
            body = read_body(as_shown(fragment_fromstring(html, create_parent="div")))
            attachments = [
                files.save(id, each["text"].encode(), url=f"{url}/{n}.txt", name=each["name"])
                for n, each in enumerate(row.get("files") or ())
            ]
            document = Document(
                id=id,
                url=url,
                column_id=104,
                category="政策法规",
                title=row["title"],
                publish_date=row["date"],
                document_number=row.get("number") or "",
                content=body.text,
                markdown=body.markdown,
                tables=[*body.tables],
                attachments=attachments,
            )
            store.put(document)


@contextmanager
def indexed(path):
    with (
        tempfile.TemporaryDirectory() as name,
        SqliteStore(Path(name, "archive.sqlite3")) as store,
    ):
        fill(store, files := FolderFiles(Path(name)), path)
        with SearchIndex(store, files, Path(name)) as index:
            yield index


def score_validity(index, labels, *, misses):
    validities, shown, days = index.on(LABELLED_ON).validities(), Counter(), Counter()
    right = {
        "in_force": {"unrepealed"},
        "amended": {"superseded"},
        "repealed": {"repealed", "expired", "superseded"},
        "not_yet": {"pending"},
    }
    with labels.open(encoding="utf-8") as lines:
        for id, official, effective in [*csv.reader(lines, delimiter="\t")][1:]:
            validity = validities.of(id)
            shown[official, validity.status] += 1
            if effective and (begins := validities.begins(id)):
                days[begins == effective] += 1
            if misses and validity.status not in right[official]:
                document = index.store.get(id).document
                print(official, id, document.publish_date, document.title, validity)
    hits, totals = Counter(), Counter()
    for (official, status), count in sorted(shown.items()):
        print(f"{official:9} shown as {status:11}{count:5}")
        totals[official] += count
        hits[official] += count * (status in right[official])
    ended = (
        shown[each, status] for each in ("in_force", "not_yet") for status in right["repealed"]
    )
    harmful = sum(ended) + shown["amended", "repealed"]
    print(f"Wrong in the harmful way: {harmful} of {totals.total()}")
    print(f"Repealed, shown as ended: {hits['repealed']} of {totals['repealed']}")
    print(f"Amended, shown as superseded: {hits['amended']} of {totals['amended']}")
    print(f"Dates of effect that are the official day: {days[True]} of {days.total()}")
    return (
        harmful <= MOST_HARMFUL
        and hits["repealed"] >= LEAST_ENDED * totals["repealed"]
        and hits["amended"] >= LEAST_SUPERSEDED * totals["amended"]
    )


def score_search(index, groups, *, misses):
    first = in_five = total = 0
    for kind, questions in groups.items():
        counts = Counter()
        for words, answers in questions:
            ids = [hit.id for hit in index.search(words, limit=5, near=True).hits]
            counts.update(first=bool(answers & {*ids[:1]}), in_five=bool(answers & {*ids}))
            if misses and not answers & {*ids[:1]}:
                print(f"  {words}: wanted {sorted(answers)}, got {ids}")
        print(f"{len(questions)} {kind}: {counts['first']} first, {counts['in_five']} in five")
        first, in_five = first + counts["first"], in_five + counts["in_five"]
        total += len(questions)
    return first >= LEAST_FIRST * total and in_five >= LEAST_IN_FIVE * total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["validity", "search"])
    parser.add_argument("--corpus", type=Path, default=SHARED / "corpus", metavar="FOLDER")
    parser.add_argument("--misses", action="store_true", help="list what is wrong")
    parser.add_argument("--tuning", action="store_true", help="the questions that were tuned on")
    args = parser.parse_args()
    path = args.corpus / ("laws.jsonl.xz" if args.what == "validity" else "health.jsonl.xz")
    if not path.exists():
        return print(f"Skipped: {path} is absent.")
    with indexed(path) as index:
        if args.what == "validity":
            holds = score_validity(index, args.corpus / "laws-status.tsv", misses=args.misses)
        else:
            holds = score_search(index, TUNING if args.tuning else HELD_OUT, misses=args.misses)
    sys.exit(0 if holds else "The claim does not hold.")


if __name__ == "__main__":
    main()
