"""`scrapy nhsa changes`: what the site published, revised and withdrew."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from datetime import date
from itertools import chain
from typing import Any

from scrapy_nhsa.archive.diffs import diff_of
from scrapy_nhsa.archive.exports.plain import one_line
from scrapy_nhsa.archive.exports.values import printable
from scrapy_nhsa.archive.filters import Filter, add_filter_arguments
from scrapy_nhsa.archive.model import REAL_CHANGES, CrawlRun, Record, no_such_document
from scrapy_nhsa.archive.store import DocumentStore, open_store
from scrapy_nhsa.core.clock import stamp
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.files import open_files

_FACTS = ("title", "url", "category", "column_id", "document_number", "publish_date")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("id", nargs="?", help="the history of this document, such as 104_21472")
    which.add_argument("--run", help="the changes of this run (default: each site's last run)")
    which.add_argument("--all", action="store_true", help="the changes of all runs")
    which.add_argument("--runs", action="store_true", help="list the runs, and how each ended")
    parser.add_argument("--json", action="store_true")
    add_filter_arguments(parser, dated="of any run, noticed")


def run(args: argparse.Namespace, options: Options) -> None:
    where = Filter.from_arguments(args)
    with open_store(options, create=False) as store, open_files(options) as files:
        store.check(where)
        if args.runs:
            _show_runs(store, where, as_json=args.json)
            return
        crawls = _chosen_runs(store, args, where)
        records = _filtered(store, _chosen_changes(store, args.id, crawls), where)
        changes = ((record, diff_of(store, files, record)) for record in records)
        if args.json:
            _print_array(_as_json(*change, whole=bool(args.id)) for change in changes)
        else:
            _show(changes, crawls)
        for crawl in (each for each in crawls if each.status != "completed"):
            sys.stdout.flush()
            print(f"Warning: run {crawl.id} {_outcome(crawl)}", file=sys.stderr)
            print(
                f"It may have missed changes. See: scrapy nhsa status {crawl.spider}",
                file=sys.stderr,
            )


def _chosen_runs(store: DocumentStore, args: argparse.Namespace, where: Filter) -> list[CrawlRun]:
    if args.run is None:
        return [] if args.id or args.all or where.dates else store.last_runs(where.sites)
    for crawl in store.runs():
        if crawl.id == args.run:
            return [crawl]
    raise NhsaError(f"there is no run {args.run!r}; list them with: scrapy nhsa changes --runs")


def _chosen_changes(
    store: DocumentStore, id: str | None, crawls: list[CrawlRun]
) -> Iterable[Record]:
    if not id:
        of_each = (store.changes(run=crawl.id) for crawl in reversed(crawls))
        return chain.from_iterable(of_each) if crawls else store.changes()
    if history := store.history(id):
        return [record for record in history if record.change in REAL_CHANGES]
    raise NhsaError(no_such_document(id))


def _filtered(store: DocumentStore, changes: Iterable[Record], where: Filter) -> Iterator[Record]:
    """The changes that match, by the day of the change and not of publication."""
    first, last = where.since or date.min, where.until or date.max
    undated = replace(where, since=None, until=None)
    gone = (
        {each.id for each in store.known(Filter(withdrawn=True))}
        if where.withdrawn is False
        else ()
    )
    for record in changes:
        if first <= record.at.date() <= last and undated.matches(record) and record.id not in gone:
            yield record


def _as_json(record: Record, diff: list[str], *, whole: bool) -> dict[str, Any]:
    document = record.document.to_dict()
    return {
        "id": record.id,
        "site": record.site,
        "change": record.change,
        "version": record.version,
        "at": record.at.isoformat(timespec="seconds"),
        "run": record.run,
        **(document if whole else {name: document[name] for name in _FACTS}),
        "diff": diff,
    }


def _print_array(values: Iterable[object]) -> None:
    print("[", end="")
    for position, value in enumerate(values):
        print(",\n" if position else "", one_line(value), sep="", end="")
    print("]")


def _show(changes: Iterable[tuple[Record, list[str]]], crawls: list[CrawlRun]) -> None:
    tally: Counter[str] = Counter()
    for record, diff in changes:
        tally[record.change] += 1
        document = record.document
        facts = (record.site, document.category, document.publish_date, document.document_number)
        lines = [
            f"{record.change:10} {document.title}",
            "  ".join(filter(None, (record.id, *facts))),
            f"{document.url}  (noticed {_minute(stamp(record.at))})",
            *diff,
        ]
        print(printable(f"\n{'':11}".join(lines)), end="\n\n")
    scope = f" in the last runs of {len(crawls)} sites" if crawls else ""
    if len(crawls) == 1:
        scope = f" in run {crawls[0].id}, started {_minute(crawls[0].started_at)}"
    print(f"{_counts(tally)}{scope}.")


def _show_runs(store: DocumentStore, where: Filter, *, as_json: bool) -> None:
    chosen = (each for each in store.runs() if not where.sites or each.spider in where.sites)
    runs = [(crawl, store.tally(crawl.id)) for crawl in chosen]
    if as_json:
        _print_array(asdict(crawl) | {c: tally[c] for c in REAL_CHANGES} for crawl, tally in runs)
        return
    for crawl, tally in runs:
        line = (crawl.id, _minute(crawl.started_at), crawl.spider, _counts(tally), _outcome(crawl))
        print(*line, sep="  ")
    if not runs:
        print("No runs yet.")


def _counts(tally: Counter[Any]) -> str:
    return ", ".join(f"{tally[change]:,} {change}" for change in REAL_CHANGES)


def _outcome(crawl: CrawlRun) -> str:
    words = {"running": "is under way, or was interrupted", "error": "failed"}
    outcome = words.get(crawl.status, crawl.status)
    return printable(f"{outcome}: {crawl.message}" if crawl.message else outcome)


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")
