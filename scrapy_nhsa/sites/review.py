"""Withdraws documents when a run has read all its lists and pages, unless the site seems broken."""

import asyncio
import json
import logging
from collections.abc import Collection, Mapping
from datetime import timedelta

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DontCloseSpider

from scrapy_nhsa.archive.listings import HeldBack, Inventory, confirmation, list_key
from scrapy_nhsa.archive.model import Known
from scrapy_nhsa.archive.withdrawals import (
    doubt,
    find_broken,
    find_missing,
    find_unlinked,
    find_withdrawn,
)
from scrapy_nhsa.core.clock import now, stamp
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.http import GONE
from scrapy_nhsa.engine import run_of
from scrapy_nhsa.leases.replies import DeadLetter
from scrapy_nhsa.sites.known import KnownDocuments
from scrapy_nhsa.sites.probes import serves_any, status_at
from scrapy_nhsa.sites.progress import reading_of
from scrapy_nhsa.sites.recorder import RunRecorder
from scrapy_nhsa.sites.urls import Site

SLIP_HOURS = 12
"""For so long, a listed page's 404 may be a slip, and so may a served page's absence from its list.

A second run can follow within seconds.
"""

logger = logging.getLogger(__name__)


class WithdrawalReview:
    """Keeps the spider open, once nothing is left to fetch, until the withdrawals are decided.

    Only then is it known that no list has a document, and how many are gone at once. Every worker
    decides from the run's shared state, so none has to be the last.
    """

    def __init__(
        self,
        crawler: Crawler,
        site: Site,
        known: KnownDocuments,
        recorder: RunRecorder,
        confirmed: str,
    ) -> None:
        """`confirmed` is the argument `withdraw`."""
        self._crawler, self._site, self._known = crawler, site, known
        self._recorder, self._confirmed = recorder, confirmed
        self._run = run_of(crawler)
        self._task: asyncio.Task[None] | None = None
        self._is_due = True
        self._last_page_was_served = False
        self.problem = ""
        """Why the run is not complete."""
        crawler.signals.connect(self._idle, signals.spider_idle)

    def list_read(self) -> None:
        self._is_due = True

    def page_served(self) -> None:
        self._last_page_was_served = True

    def page_gone(self) -> None:
        self._is_due, self._last_page_was_served = True, False

    def _idle(self) -> None:
        if self._task is None and self._is_due and not self._run.problem:
            self._is_due, self._task = False, asyncio.create_task(self._review_safely())
        if self._task:
            raise DontCloseSpider

    async def _review_safely(self) -> None:
        try:
            with self._recorder.storing():
                await self._review()
        except Exception as error:
            if not isinstance(error, NhsaError):
                logger.exception("The review of withdrawals has failed")
            self._refuse(f"withdrawals cannot be decided: {error}")
        finally:
            self._task = None
            self._run.wake_engine()

    async def _review(self) -> None:
        failed = await asyncio.to_thread(self._failed_pages) if self._run.snapshot.failed else {}
        gone_urls = {url: x.message for url, x in failed.items() if x.type == "gone"}
        inventory = await self._known.inventory(fresh=True)
        keys = {url: inventory.key(self._site.document_id(url, 0)) for url in failed}
        gone = {keys[url]: why for url, why in gone_urls.items()}
        reading = reading_of(self._run.snapshot).id
        await self._known.set_checked(inventory, reading)
        withdrawn = find_withdrawn(inventory, reading=reading, gone=gone)
        missing, unlinked = find_missing(inventory, gone), find_unlinked(inventory, reading)
        lacking = {keys[url]: url for url, x in failed.items() if x.type == "file_error"}
        broken = find_broken(inventory, lacking, reading)
        files = sorted({url for urls in broken.values() for url in urls})
        urls_by_key = {key: url for url, key in keys.items()}
        dead = [HeldBack(url=urls_by_key.get(key, "")) for key in sorted(missing)]
        dead += [HeldBack(title=title) for title in unlinked.values()]
        dead += [HeldBack(url=url) for url in files]
        doubted = [HeldBack(each.id, each.url) for each in withdrawn] + dead
        is_confirmed = self._is_confirmed(doubted)
        if not is_confirmed and (
            reason := doubt(withdrawn, inventory) or await self._outage(gone_urls)
        ):
            self._refuse(f"{reason}, so nothing is withdrawn" if withdrawn else reason, doubted)
            return
        archive, waiting, settled = self._recorder.archive, list[HeldBack](), set[str]()
        for document in withdrawn:
            why = gone.get(list_key(document.id), "")
            is_sure = is_confirmed or why == "HTTP 410"
            if not is_sure and (state := await self._may_be_a_slip(document, inventory, why)):
                waiting.append(HeldBack(document.id, document.url))
                message = "%s %s, so it is withdrawn only if that lasts for %d hours."
                logger.info(message, document.id, state, SLIP_HOURS)
                continue
            settled.add(list_key(document.id))
            if await archive.call(archive.store.withdraw, document.id, run=archive.run):
                logger.info("The site has withdrawn %s. It stays in the archive.", document.id)
        if is_confirmed:
            await self._known.set_dead_links({*inventory.dead_links, *missing, *unlinked, *files})
            await asyncio.to_thread(self._accept, {lacking[x]: failed[lacking[x]] for x in broken})
            settled |= missing
        if urls := [url for url, key in keys.items() if key in settled]:
            await asyncio.to_thread(self._forget, urls)
        if is_confirmed or not dead:
            return
        reasons = [f"{len(missing)} listed page(s) are missing, and were never archived"]
        reasons = reasons if missing else []
        if titles := sorted(unlinked.values()):
            reasons.append(f"{len(titles)} row(s) have no link that can be read: {titles[0]!r}")
        if broken:
            first = failed[lacking[min(broken)]].message
            reasons.append(f"{len(files)} file(s) fail run after run: {first}")
        if (others := self._run.snapshot.failed - len(gone_urls) - len(broken)) > 0:
            reasons.append(f"{others} other request(s) failed")
        self._refuse("; ".join(reasons), waiting + dead, kind="missing")

    def _is_confirmed(self, doubted: Collection[HeldBack]) -> bool:
        if self._confirmed.isdecimal():
            return 0 < len(doubted) <= int(self._confirmed)
        return self._confirmed == confirmation(doubted)

    async def _may_be_a_slip(self, document: Known, inventory: Inventory, gone: str) -> str:
        """Why a withdrawal must wait, if it must: the list and the page disagree, and not for long.

        It is asked only of a site that seems well, so the 404s of an outage start no count.
        """
        long_ago = stamp(now() - timedelta(hours=SLIP_HOURS))
        if inventory.is_listed(document.id):
            if not (since := inventory.not_found_since(document.id)):
                await self._known.page_not_found(document.id, since := stamp())
            return "answers 404 but is still listed" * (since > long_ago)
        if gone or inventory.unlisted_since(document.id) <= long_ago:
            return ""
        is_ours = self._site.has_content(url := self._site.resolve(document.url) or "")
        is_gone = is_ours and await status_at(self._crawler, url) in GONE
        return "" if is_gone else "has left its list but may still be served"

    def _failed_pages(self) -> dict[str, DeadLetter]:
        """Those that are gone or lack a file, by URL."""
        with self._run.admin() as admin:
            letters = [x for x in admin.dead_letters() if x.lane == "links_queue"]
        wanted = (x for x in letters if x.type in ("gone", "file_error"))
        found = {self._site.resolve(json.loads(x.member)["url"]): x for x in wanted}
        return {url: letter for url, letter in found.items() if url}

    def _accept(self, pages: Mapping[str, DeadLetter]) -> None:
        """These pages lack only files that are known to be dead, so they count as crawled."""
        with self._run.admin() as admin:
            admin.count_seen([*pages], "crawled_urls", add=True)
            admin.discard([letter.id for letter in pages.values()])

    def _forget(self, urls: Collection[str]) -> None:
        """These pages are known to be gone, so they no longer count as failed."""
        with self._run.admin() as admin:
            admin.forget(*urls)

    async def _outage(self, gone_urls: Collection[str]) -> str:
        """Why the missing pages look like a fault of the site; nothing, if they do not."""
        if gone_urls and not self._last_page_was_served:
            others = await self._known.sample(gone_urls)
            is_up = await serves_any(self._crawler, others) if others else len(gone_urls) == 1
            if not is_up:
                return f"{len(gone_urls)} listed page(s) are missing, and the site serves no other"
        return ""

    def _refuse(
        self, message: str, held_back: Collection[HeldBack] = (), *, kind: str = "many_gone"
    ) -> None:
        """Make the run end as `error`."""
        if held_back:
            code = confirmation(held_back)
            message += f". If they are really gone, or lead nowhere, crawl with -a withdraw={code}"
        self.problem, self._recorder.held_back = message, [*held_back]
        self._recorder.log(message)
        self._run.report(kind, "", message, fault=True)
