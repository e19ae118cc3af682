"""`scrapy nhsa daily`: crawl every site, update the search index, and send the digest."""

import argparse
import signal

from scrapy_nhsa.archive.filters import split_names
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.daily.pauses import report_pauses
from scrapy_nhsa.daily.run import DailyRun
from scrapy_nhsa.daily.state import DailyState


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--site", action="append", default=[], help="only these: nhsa,shanxi")
    parser.add_argument(
        "-a",
        dest="arguments",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of the crawl, such as columns=all (default: refresh=30)",
    )


def run(args: argparse.Namespace, options: Options) -> None:
    for argument in args.arguments:
        if "=" not in argument:
            raise SettingError(f"-a takes NAME=VALUE, such as columns=all, not {argument!r}")
    sites = split_names(args.site)
    daily = DailyRun(options, args.arguments, sites=sites, extra=bool(sites))
    report_pauses(daily.sites, options)  # Before the lock, which a paused daily run may hold.
    with DailyState(options.data_dir).lock() as lock:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
                signal.signal(number, lambda *_: daily.stop())
        outcome = daily.run(lock)
    if outcome.status != "completed":
        raise NhsaError(outcome.message)
