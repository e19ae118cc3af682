"""`scrapy nhsa check`: find out whether the site is still as the crawl expects."""

import argparse
import platform
import zipfile
from importlib.metadata import version
from pathlib import Path

from scrapy.http import Headers, Response

from scrapy_nhsa.commands.site.client import visit
from scrapy_nhsa.core.clock import stamp
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import load_spider
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.sites.check import CheckResult, SiteCheck
from scrapy_nhsa.sites.spider import SiteSpider
from scrapy_nhsa.sites.visitor import Visitor
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import disk_errors

_SECRET_HEADERS = {b"authorization", b"cookie", b"proxy-authorization", b"set-cookie"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", nargs="?", default="nhsa", help="the site's; by default nhsa")
    parser.add_argument("--columns", default="", help="as for the crawl, such as 104,113")
    parser.add_argument("--save", metavar="FILE.zip", help="keep the replies, for a bug report")


def run(args: argparse.Namespace, options: Options) -> int:
    spider = load_spider(options, args.spider)
    if not issubclass(spider, SiteSpider):
        raise SettingError(f"the spider {args.spider} is not a site's (a SiteSpider)")
    if args.save is not None and not args.save.lower().endswith(".zip"):
        raise SettingError(f"--save takes a name that ends in .zip, not {args.save!r}")
    site = spider.make_site(options)
    cursors = [spider.column(n).cursor(n, site) for n in spider.choose_columns(args.columns)]
    settings, findings = options.settings, list[CheckResult]()

    def report(finding: CheckResult) -> None:
        findings.append(finding)
        print(redact(str(finding)), flush=True)

    async def check(visitor: Visitor) -> None:
        verifies = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        await SiteCheck(site, spider.read_article, visitor, report, verifies=verifies).run(cursors)

    _, replies = visit(check, options, guarded=spider.guarded)
    failed = sum(finding.verdict == "FAILED" for finding in findings)
    print(f"\n{failed} check(s) failed." if failed else "\nNo check failed.")
    if args.save:
        _save(Path(args.save).expanduser(), findings, replies)
        print(f"Saved {len(replies)} replies to {args.save}")
    elif failed and replies:
        print("For a bug report, keep the site's replies with --save check.zip")
    return int(failed > 0)


def _save(path: Path, findings: list[CheckResult], replies: list[Response]) -> None:
    """Write the report, and for each reply its body and the headers of both sides."""
    versions = [f"{name} {version(name)}" for name in ("scrapy-nhsa", "scrapy")]
    versions += [f"Python {platform.python_version()}", platform.platform()]
    report = [f"{stamp()} in Beijing; {', '.join(versions)}", "", *map(str, findings), ""]
    with (
        disk_errors(path),
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle,
    ):
        bundle.writestr("report.txt", redact("\n".join(report)))
        for number, reply in enumerate(replies, 1):
            bundle.writestr(f"{number:02}.headers.txt", _exchange(reply))
            bundle.writestr(f"{number:02}.body", reply.body)


def _exchange(reply: Response) -> bytes:
    request = reply.request
    assert request
    sent = [f"{request.method} {request.url}".encode(), *_lines(request.headers), b"", request.body]
    return b"\n".join([*sent, b"", f"HTTP {reply.status}".encode(), *_lines(reply.headers), b""])


def _lines(headers: Headers) -> list[bytes]:
    return [
        name + b": " + (b"***" if name.lower() in _SECRET_HEADERS else value)
        for name in headers
        for value in headers.getlist(name)
    ]
