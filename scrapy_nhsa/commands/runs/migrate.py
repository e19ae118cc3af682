"""Takes over a stopped scrapy-redis crawl."""

import argparse
import sys
from dataclasses import asdict

from scrapy import Spider
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader

from scrapy_nhsa.commands.runs.steer import answer, printable
from scrapy_nhsa.compat.migration import Migration, MigrationSummary
from scrapy_nhsa.compat.old_crawl import OldCrawl
from scrapy_nhsa.compat.settings import advice, queue_order
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import Order, read_compact
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.spiders import RedisMixin

_REFUSALS_SHOWN = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", help="the spider's name")
    parser.add_argument("-n", "--dry-run", action="store_true", help="count, and write nothing")
    parser.add_argument(
        "--run-start",
        action="store_true",
        help="have start() run again, if the old crawl had not queued all its start requests",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def run(args: argparse.Namespace, options: Options) -> int:
    settings = Settings(options.settings)
    if spider_class := _find(args.spider, settings):
        spider_class.update_settings(settings)
    options = Options(settings)
    if rows := advice(options):  # On standard error, and so even if there is no old crawl.
        lines = (f"  {name:{max(map(len, rows))}}  {text}" for name, text in rows.items())
        print("Settings to look at:", *lines, sep="\n", file=sys.stderr)
    with connect(options, private=False) as source:
        old = OldCrawl(source, args.spider, options)
        is_fed = spider_class is not None and issubclass(spider_class, RedisMixin)
        with connect(options, private=not is_fed) as target:
            new = RunAdmin(target, Keys.of(args.spider, options, target))
            migration = Migration(
                old,
                new,
                Order.read(options, queue_order(options)),
                spider_class,
                args.dry_run,
                args.run_start,
                read_compact(options),
            )
            report = migration.run()
    answer(args, asdict(report) | {"dry_run": args.dry_run}, _words(migration, report, args.spider))
    return 1 if report.refused else 0


def _find(name: str, settings: Settings) -> type[Spider] | None:
    """The project's spider of this name, or None for one outside it, as with `scrapy runspider`."""
    loader = get_spider_loader(settings)
    return loader.load(name) if name in loader.list() else None


def _words(migration: Migration, report: MigrationSummary, spider: str) -> str:
    old, new, refused = migration.old, migration.new, report.refused
    lines = [
        f"From {old.queue_key} and {old.seen_key} at {old.connection.address}",
        f"To   {new.keys.prefix}:* at {new.connection.address}",
        f"{'Would take' if migration.dry_run else 'Took'} over {report.requests:,} waiting "
        f"request(s) and {report.fingerprints:,} fingerprint(s).",
    ]
    if report.requests_before or report.fingerprints_before:
        lines.append(
            f"Taken over before: {report.requests_before:,} request(s) and "
            f"{report.fingerprints_before:,} fingerprint(s)."
        )
    if refused:
        lines.append(f"Refused {len(refused):,} request(s), which the crawl will not fetch:")
        lines += [
            printable(f"  {entry['url'] or '#' + str(entry['position'])}: {entry['reason']}")
            for entry in refused[:_REFUSALS_SHOWN]
        ]
        if len(refused) > _REFUSALS_SHOWN:
            lines.append("  ... --json lists them all.")
    if migration.dry_run:
        return "\n".join([*lines, "This was a dry run: nothing was written."])
    return "\n".join([*lines, f"The old keys are untouched. To go on: scrapy crawl {spider}"])
