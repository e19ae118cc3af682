"""`scrapy nhsa verify`: compares Redis, the archive and the files' checksums."""

import argparse
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.store import DocumentStore, open_store
from scrapy_nhsa.archive.verification import Crawl, Finding, VerifyReport, links_to_crawl, verify
from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer, printable
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.storage.files import open_files

MOST_SHOWN = 50
WORDS = {
    "not_archived": "crawled, but not in the archive",
    "not_queued": "collected, but neither crawled nor waiting",
    "file_missing": "file is missing",
    "file_damaged": "file does not match its checksum",
    "record_damaged": "its record cannot be read",
    "store_damaged": "the database is damaged",
    "file_unavailable": "notice: the site did not give a file",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spider(parser)
    parser.add_argument(
        "--repair", action="store_true", help="queue what is missing, for the next crawl"
    )


def run(args: argparse.Namespace, options: Options) -> int:
    """Exits with 1 if a problem was found and is not queued for repair."""
    sites = [] if args.spider else _sites(options)
    if len(sites) < 2:
        target = Target.of(args, options) if not sites else _target(sites[0], args, options)
        value, lines, has_failed = _verify(target, args, options)
    else:
        results = {site: _verify(_target(site, args, options), args, options) for site in sites}
        values = {site: each[0] for site, each in results.items()}
        value = {"ok": all(each["ok"] for each in values.values()), "sites": values}
        lines = [f"{site}: {line}" for site, each in results.items() for line in each[1]]
        has_failed = any(each[2] for each in results.values())
    answer(args, value, "\n".join(lines))
    return int(has_failed)


def _sites(options: Options) -> list[str]:
    """Those that have documents. If the archive cannot say, the check itself names the cause."""
    with suppress(NhsaError), open_store(options, create=False) as store:
        return [site for site in store.sites() if store.count(Filter(sites=(site,)))]
    return []


def _target(site: str, args: argparse.Namespace, options: Options) -> Target:
    return Target.of(argparse.Namespace(spider=site, job=args.job), options)


def _verify(
    target: Target, args: argparse.Namespace, options: Options
) -> tuple[dict[str, Any], list[str], bool]:
    """The result as JSON and as lines, and whether a problem remains."""
    with target.open(RunAdmin) as redis:
        status = redis.status()
        crawl, waiting, failed = _read(redis, status)
        crawled = status["details_crawled"] if status["seen"] == "compact" else len(crawl.crawled)
        # An archive that Redis knows of and that is not there is a finding, not a slip.
        with open_store(options, create=bool(crawled)) as store, open_files(options) as files:
            files.ping()
            if status["seen"] == "compact":
                crawl = Crawl(crawl.crawled | _crawled_in_archive(redis, store), set())
            report = verify(crawl, store, files, spider=target.spider)
            if not (report.documents or report.findings or waiting or failed):
                raise NhsaError(
                    f"neither Redis nor {store.address} knows a spider {target.spider!r}"
                )
            queued = redis.queue_links(links_to_crawl(report, store)) if args.repair else 0
    unnamed = max(0, crawled - len(crawl.crawled))
    counts = {"crawled": crawled, "waiting": waiting, "failed": failed, "queued": queued}
    counts["unnamed"] = unnamed
    value = {"ok": not (report.problems or unnamed), **counts, **asdict(report)}
    unrepaired = any(not (args.repair and problem.repairable) for problem in report.problems)
    return value, _lines(report, counts, target), unrepaired or unnamed > 0


def _read(redis: RunAdmin, before: dict[str, Any]) -> tuple[Crawl, int, int]:
    """The crawl, and how many requests are waiting, and have failed."""
    visited, crawled = _members(redis, "visited_urls"), _members(redis, "crawled_urls")
    failed = {entry["url"] for entry in redis.failed()}
    waiting = sum(count for name, count in before["queues"].items() if name != "failed")
    # While a run has work, a link that is not crawled yet may be anywhere on its way.
    at_rest = not waiting and not before["workers"] and redis.status() == before
    return Crawl(crawled, visited - crawled - failed if at_rest else set()), waiting, len(failed)


def _crawled_in_archive(redis: RunAdmin, store: DocumentStore) -> set[str]:
    """A compact crawl cannot list its URLs, but can say of each whether it was crawled."""
    urls = {record.document.url for record in store.records()}
    return {url for url in urls if redis.count_seen([url], "crawled_urls")}


def _members(redis: RunAdmin, part: str) -> set[str]:
    with redis.connection.explained():
        members = redis.connection.client.sscan_iter(redis.keys[part], count=1000)
        return {member.decode(errors="replace") for member in members}


def _lines(report: VerifyReport, counts: dict[str, int], target: Target) -> list[str]:
    problems = report.problems
    total = len(problems) + counts["unnamed"]
    findings = sorted(report.findings, key=lambda finding: finding.kind == "file_unavailable")
    lines = [_line(finding) for finding in findings[:MOST_SHOWN]]
    if len(findings) > MOST_SHOWN:
        lines.append(f"... and {len(findings) - MOST_SHOWN:,} more; --json lists them all")
    found = f"{total} problem(s)" if total else "no problems"
    lines.append(
        f"Checked {report.documents:,} documents, {report.files:,} files, "
        f"{report.pages:,} kept pages and "
        f"{counts['crawled']:,} crawled URLs: {found}."
    )
    if counts["unnamed"]:
        lines.append(
            f"{counts['unnamed']:,} crawled page(s) are not in the archive. NHSA_SEEN is compact, "
            "so Redis cannot name them, and --repair cannot queue them."
        )
    if report.unknown_to_redis:
        lines.append(
            f"Redis does not list {report.unknown_to_redis:,} archived document(s) as crawled. "
            "Nothing is lost: the next crawl reads them again."
        )
    if counts["failed"]:
        lines.append(
            f"{counts['failed']:,} request(s) failed: scrapy nhsa errors {target} --failed"
        )
    if waiting := counts["waiting"] + counts["queued"]:
        done = f"Queued {counts['queued']:,} document(s). " if counts["queued"] else ""
        lines.append(f"{done}{waiting:,} request(s) wait for: {target.crawl_command}")
    if not counts["queued"] and any(problem.repairable for problem in problems):
        lines.append(f"To queue what is missing: scrapy nhsa verify {target} --repair")
    return lines


def _line(finding: Finding) -> str:
    what = " ".join(filter(None, (finding.id or finding.url, finding.detail)))
    remedy = "" if finding.repairable else " (only a backup can bring this back)"
    return printable(f"{WORDS[finding.kind]}: {what}{remedy}")
