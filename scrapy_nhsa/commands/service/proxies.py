"""`scrapy nhsa proxies`: fill, list and test the proxy pool."""

import argparse
import asyncio
import json
import logging
import signal
import sys
from contextlib import closing, suppress

from scrapy_nhsa.commands.service import logs
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.proxies.getter import Getter
from scrapy_nhsa.proxies.pool import GOOD, ProxyPool
from scrapy_nhsa.proxies.refresher import PoolRefresher
from scrapy_nhsa.proxies.settings import ProxySettings, is_pool_on
from scrapy_nhsa.proxies.sources import configured_sources, source, stdin_source
from scrapy_nhsa.proxies.tester import ProbePage, Tester
from scrapy_nhsa.redis.connection import connect

logger = logging.getLogger(__name__)

_SHOWN_PROBLEMS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    add = actions.add_parser("add", help="import lists")
    add.add_argument(
        "sources",
        nargs="*",
        metavar="FILE",
        help="a file, the URL of a list, a source's class, or - for standard input; "
        "by default the configured sources",
    )
    add.set_defaults(action=_add)

    show = actions.add_parser("list", help="show the pool, best first, with passwords masked")
    show.add_argument("--json", action="store_true", help="an array of objects")
    show.set_defaults(action=_list)

    remove = actions.add_parser("remove", help="keep proxies out of the pool until you add them")
    remove.add_argument("proxies", nargs="+", metavar="PROXY", help="as `list` shows it, or its id")
    remove.set_defaults(action=_remove)

    actions.add_parser("test", help="run one round of tests").set_defaults(action=_test)
    actions.add_parser("run", help="keep filling and testing").set_defaults(action=_run)


def run(args: argparse.Namespace, options: Options) -> int | None:
    with connect(options) as connection, closing(Background("proxy-pool")) as redis:
        pool = ProxyPool.from_options(connection, options)
        pool.check()
        code: int | None = args.action(args, pool, redis, options)
        return code


def _add(args: argparse.Namespace, pool: ProxyPool, redis: Background, options: Options) -> int:
    sources = [stdin_source() if name == "-" else source(name) for name in args.sources]
    if not (sources := sources or configured_sources(options)):
        raise SettingError("name a file or a URL, or set NHSA_PROXY_SOURCES")
    getter = Getter(pool, redis, ProxySettings(options), restore=bool(args.sources))
    results = asyncio.run(getter.fetch_all(sources))
    for result in results:
        for problem in result.problems[:_SHOWN_PROBLEMS]:
            print(problem, file=sys.stderr)
        print(result.summary)
    print(f"The pool holds {pool.count()}.")
    if not is_pool_on(options):
        print("To crawl through it, set NHSA_PROXY_ENABLED=1.")
    return int(not all(result.succeeded for result in results))


def _list(args: argparse.Namespace, pool: ProxyPool, *_: object) -> None:
    entries = pool.listing()
    if args.json:
        print(json.dumps(entries, ensure_ascii=False, indent=2))
    else:
        for entry in entries:
            print(f"{entry['score']:5g}  {entry['proxy']}")
        for entry in pool.listing(removed=True):
            print(f"  out  {entry['proxy']}")
        print(f"{len(entries)} proxies, {sum(entry['score'] >= GOOD for entry in entries)} good")
    if (unusable := pool.count() - len(entries)) > 0:
        print(f"{unusable} more in {pool.key} are not HTTP proxies", file=sys.stderr)


def _remove(args: argparse.Namespace, pool: ProxyPool, *_: object) -> None:
    removed = [pool.remove_named(name, keep_out=True) for name in args.proxies]
    print(f"Removed {sum(removed)}.")
    if missing := [str(number) for number, count in enumerate(removed, 1) if not count]:
        raise NhsaError(f"not in the pool: argument {', '.join(missing)}")


def _test(_: argparse.Namespace, pool: ProxyPool, redis: Background, options: Options) -> None:
    settings = ProxySettings(options)
    tester, target = Tester(pool, redis, settings), ProbePage.from_settings(settings)
    print(f"{asyncio.run(tester.run_round(target))}. The pool holds {pool.count()}.")


def _run(_: argparse.Namespace, pool: ProxyPool, redis: Background, options: Options) -> None:
    logs.configure(options)
    settings = ProxySettings(options)
    refresher = PoolRefresher(pool, redis, settings, configured_sources(options))
    target = ProbePage.from_settings(settings)

    async def same_target() -> ProbePage:
        return target

    async def keep() -> None:
        task = asyncio.ensure_future(refresher.run(same_target))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        logger.info("Keeping %s fresh, from %d sources", pool.key, len(refresher.sources))
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(keep())
