"""`scrapy nhsa reparse`: reads the archive's kept pages again, with no request to the site."""

import argparse
from collections import Counter
from typing import get_args

from scrapy_nhsa.archive.filters import Filter, add_filter_arguments
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.commands.runs.steer import answer, printable
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.sites.any_article import read_article
from scrapy_nhsa.sites.articles import Article
from scrapy_nhsa.sites.reparse import ReparseResult, reparse
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.files import open_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    add_filter_arguments(parser)


def _read(html: str, *, url: str, site: Site, title: str = "") -> Article:
    read = parse_article if site.body is None else read_article
    return read(html, url=url, site=site, title=title)


def run(args: argparse.Namespace, options: Options) -> int:
    """Exits with 1 if a kept page could not be read."""
    where = Filter.from_arguments(args)
    limit = round(options.number("NHSA_MAX_FILE_MB", 100) * 2**20)
    with open_store(options, create=False) as store, open_files(options) as files:
        store.check(where)
        files.ping()
        results = list(reparse(store, files, where, _read, limit))
    counts = Counter(result.outcome for result in results)
    failures = {result.id: result.reason for result in results if result.reason}
    lines = [printable(f"{id} stays as it was: {reason}") for id, reason in failures.items()]
    lines.append(
        f"Read {counts['amended'] + counts['unchanged']:,} kept page(s) again: "
        f"{counts['amended']:,} amended, {counts['unchanged']:,} unchanged."
    )
    if counts["no_page"]:
        lines.append(
            f"{counts['no_page']:,} document(s) have no kept page: they are only a file, or were "
            "stored by 0.1.0. To fetch their pages: scrapy crawl nhsa -a refresh=all"
        )
    if counts["withdrawn"]:
        lines.append(f"{counts['withdrawn']:,} withdrawn document(s) stay as they were.")
    value = {outcome: counts[outcome] for outcome in get_args(ReparseResult)}
    answer(args, {**value, "failures": failures}, "\n".join(lines))
    return int(bool(failures))
