"""Queues failed requests again, or forgets URLs."""

import argparse

from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spider(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--url", action="append", default=[], help="only this one; may be repeated")
    which.add_argument(
        "--forget", metavar="URL", help="drop its failure, and follow the next link to it"
    )


def run(args: argparse.Namespace, options: Options) -> None:
    if "://" in (args.spider or ""):
        raise NhsaError(f"To retry one URL: scrapy nhsa retry [SPIDER] --url {args.spider}")
    target = Target.of(args, options)
    with target.open(RunAdmin) as crawl:
        if args.forget:
            if not crawl.forget(args.forget):
                raise NhsaError(f"{crawl.keys.prefix} has not seen {args.forget}")
            answer(args, {"forgotten": args.forget}, f"Forgot {args.forget}")
            return
        count = crawl.retry(args.url)
        alive = crawl.status()["workers"]
    if args.url and not count:
        raise NhsaError(f"No such failed request. See: scrapy nhsa errors {target} --failed")
    hint = f" To fetch them: {target.crawl_command}" if count and not alive else ""
    answer(args, {"queued": count}, f"Queued {count} failed request(s) again.{hint}")
