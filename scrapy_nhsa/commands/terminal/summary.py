"""What `scrapy crawl` says when it ends: what it found, where that is, and what to run next."""

import os
import shlex
import shutil
import sys
import uuid
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.listings import Listings, confirmation
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine import run_of
from scrapy_nhsa.leases.admin import is_crawling
from scrapy_nhsa.leases.replies import RunSnapshot
from scrapy_nhsa.sites.details import FILES_NOT_SAVED
from scrapy_nhsa.sites.spider import SiteSpider
from scrapy_nhsa.storage.files import open_files

_HEADLINES = {
    "completed": "The crawl is complete.",
    "error": "The crawl ended with errors.",
    "stopped": "The crawl is stopped, and can resume.",
}
# Typed with -s, these say where the data is, so the next command needs them too. A URL may hold a
# password, and is left for the user to repeat.
_CARRIED = ("NHSA_DATA_DIR", "NHSA_KEY_PREFIX")
_MOST_OFFERED = 3


def close(crawler: Crawler) -> None:
    """Print the summary, and raise NhsaError if the run, or this worker's part in it, failed."""
    worker = run_of(crawler)
    view, spider = worker.snapshot, crawler.spider
    if worker.has_failed and not (worker.problem or view.has_failed):
        raise NhsaError("the crawl was cut off before it could close. The same command resumes it.")
    is_left_to_a_peer = worker.is_supervised and view.workers > 0
    if view.run and isinstance(spider, SiteSpider) and not is_left_to_a_peer:
        feeds = crawler.settings.getdict("FEEDS")
        with suppress(*([NhsaError] if worker.problem else [])):  # The store may be the problem.
            lines = _summary(spider, view, has_problem=bool(worker.problem))
            print(*lines, sep="\n", file=sys.stderr if "stdout:" in feeds else None, flush=True)
    if worker.problem:
        raise NhsaError(worker.problem)
    if view.has_failed:
        last = spider.recorder.last_fault if isinstance(spider, SiteSpider) else view.last_error
        if isinstance(spider, SiteSpider) and last == spider.review.problem:
            raise NhsaError(last)
        many = f"{view.faults} requests failed, the last"
        raise NhsaError(f"{many if view.faults > 1 else 'a request failed'}: {last}")


def record_failed_start(crawler: Crawler, error: NhsaError) -> None:
    """A crawl that never joined a run must not read as a day with nothing new.

    A start that is turned away while another crawl runs is no run: that crawl is the last one.
    """
    spider, options = crawler.spidercls, Options(crawler.settings)
    has_joined = bool(run_of(crawler).snapshot.run)
    if issubclass(spider, SiteSpider) and not (has_joined or is_crawling(spider.name, options)):
        with suppress(NhsaError), open_store(options, create=False) as store:
            store.start_run(run := uuid.uuid4().hex, spider=spider.name)
            store.finish_run(run, "error", str(error))


def _summary(spider: SiteSpider, view: RunSnapshot, *, has_problem: bool) -> list[str]:
    options, name = Options(spider.settings), spider.name
    with open_store(options) as store, open_files(options) as files:
        tally, held = store.tally(view.run), store.count(Filter(sites=(name,), withdrawn=False))
        listings = Listings(store, name).listings()
        places = {"Archive": store.address, "Files": files.address + "/files" * files.local}
    if has_problem and not held:
        return []
    counts = {
        "new": tally["new"],
        "known": max(held - tally["new"], 0),
        "failed": view.failed,
        **{change: tally[change] for change in ("revised", "withdrawn") if tally[change]},
        **({"waiting": view.links_waiting} if view.links_waiting else {}),
    }
    facts = {"Documents": ", ".join(f"{n} {what}" for what, n in counts.items()), **places}
    if spider.crawler.stats and (lacking := spider.crawler.stats.get_value(FILES_NOT_SAVED)):
        facts["Documents"] += f"; {lacking} of their files not saved"
    for number in spider.columns:
        if (listing := listings.get(number)) and not listing.is_proven:
            doubt = "looks capped" if listing.capped else "states no count and may be longer"
            note = f"{spider.column(number).name} {doubt}, so nothing is withdrawn from it"
            facts["Lists"] = "; ".join(filter(None, [facts.get("Lists"), note]))
    status = "error" if has_problem else view.status
    steps = {}
    if view.errors:
        steps["nhsa errors" + f" {name}" * (name != "nhsa")] = "see what went wrong"
    if status in ("error", "stopped"):
        steps[_crawl(spider)] = "fetch what is left"
    if held_back := spider.recorder.held_back:
        facts["Gone?"] = f"\n{'':13}".join(redact(each.url or each.title) for each in held_back)
        words = f"{_crawl(spider)} -a withdraw={confirmation(held_back)}"
        steps[words] = "confirm, if they are really gone"
    for url in spider.failures.repeated[:_MOST_OFFERED]:
        words = "nhsa retry" + f" {name}" * (name != "nhsa") + f" --forget {shlex.quote(url)}"
        steps[words] = "it keeps failing: drop it, until a list names it again"
    if held:
        steps["nhsa search 医保"] = "search the documents"
        steps["nhsa export nhsa.xlsx"] = "open them in a spreadsheet"
        if find_spec("fastapi"):
            steps["nhsa serve"] = "read them in a browser"
    return [
        "",
        _HEADLINES.get(status, "This worker has left; the others carry on."),
        *(f"  {label + ':':11}{text}" for label, text in facts.items()),
        *(["", "Next:"] if steps else []),
        *(f"  {_command(words, options)}   # {why}" for words, why in steps.items()),
    ]


def _crawl(spider: SiteSpider) -> str:
    """The command that crawls the same columns again."""
    is_default = spider.columns == spider.choose_columns("")
    columns = ",".join(map(str, spider.columns))
    return f"crawl {spider.name}" + f" -a columns={columns}" * (not is_default)


def _command(words: str, options: Options) -> str:
    """As the user can type it: `make` runs a `scrapy` that is not on their own PATH."""
    beside = Path(sys.executable).with_name("scrapy")
    on_path = shutil.which("scrapy") == str(beside) and "MAKELEVEL" not in os.environ
    program = "scrapy" if on_path or not beside.exists() else _short(str(beside))
    parts = [shlex.quote(program), words]
    for name in _CARRIED:
        if options.settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]:
            parts += ["-s", shlex.quote(f"{name}={options.text(name)}")]
    return " ".join(parts)


def _short(path: str) -> str:
    return path.removeprefix(f"{Path.cwd()}{os.sep}")
