"""Handles a ban: lowers the proxy's score, and decides where the request goes next."""

import logging
from collections.abc import Callable

from scrapy import Request

from scrapy_nhsa.proxies import request_meta
from scrapy_nhsa.proxies.errors import ProxyError
from scrapy_nhsa.proxies.provider import ProxyProvider
from scrapy_nhsa.proxies.request_meta import ProxyHistory
from scrapy_nhsa.proxies.rotation import ProxyAttempt

logger = logging.getLogger(__name__)

_WITNESSES = 3
"""So many refusals of one page, through proxies that the host has served, make it the site's."""


class BanHandler:
    """Acts on the verdicts of `response_is_ban` and `exception_is_ban`."""

    def __init__(self, provider: ProxyProvider, count: Callable[[str], None]) -> None:
        self._provider, self._rotation = provider, provider.rotation
        self._retry_times, self._count = provider.settings.retry_times, count
        self._announced = False

    def credit(self, request: Request, attempt: ProxyAttempt) -> None:
        """Credit the proxy that delivered the page, and blame those that failed to deliver it."""
        self._rotation.succeed(attempt, request.meta.get("download_latency"))
        history, host = ProxyHistory.of(request), attempt.host
        for suspect in self._rotation.find({*history.suspects} - {attempt.proxy.id}, host):
            self._rotation.convict(suspect, host)
        refused = (
            set() if history.settled else {*history.refused, *history.broken} - {attempt.proxy.id}
        )
        for banned in self._rotation.find(refused, host):
            self._count("failures")
            self._rotation.ban(banned, host)

    def refuse(self, request: Request, attempt: ProxyAttempt, reason: str) -> Request | None:
        """Return a refused request for another proxy, or None if the refusal is the site's.

        No proxy is blamed here: `credit` does that, once another proxy has got the page.
        """
        history, host = ProxyHistory.of(request), attempt.host
        repeated = history.settled and history.refused  # Scrapy's own retry of the site's answer.
        history.settled = False
        history.refused.append(attempt.proxy.id)
        history.spend(cheap=attempt.unproven)
        self._rotation.doubt(attempt)
        refused = self._rotation.find(history.refused, host)
        agreed = sum(self._rotation.is_served(proxy, host) for proxy in refused) >= _WITNESSES
        # A lone proxy is asked again, as a vendor's gateway has another exit each time.
        worth_asking = len(history.refused) < _WITNESSES or self._rotation.others(
            host, history.avoid
        )
        if worth_asking and not (agreed or repeated or history.exceeds(self._cap(request))):
            return self._again(request, history)
        self._provider.reached(host)
        self._count("site_refusals")
        if not self._announced:
            self._announced = True
            logger.info(
                "%s answered %s through every proxy that tried one page. Such an answer is passed "
                "on as the site's, and counted in proxy/site_refusals.",
                *(host, reason),
            )
        ProxyHistory(refused=[attempt.proxy.id], settled=True).attach(request)
        return None

    def fail(
        self,
        request: Request,
        attempt: ProxyAttempt,
        reason: str,
        *,
        unreachable: bool,
        dropped: bool = False,
        broken: bool = False,
    ) -> Request:
        """Blame the proxy and return the request for another, or give up on the page.

        If the connection was `broken` but the proxy delivers other pages, the blame waits until
        another proxy has got this one.
        """
        history = ProxyHistory.of(request)
        if broken and self._rotation.excuse(attempt):
            self._rotation.doubt(attempt)
            history.broken.append(attempt.proxy.id)
        else:
            self._count("failures")
            # The same page once more says nothing new of the proxy, which only rests.
            is_news = not (broken and attempt.proxy.id in history.broken)
            if self._rotation.blame(attempt.proxy, attempt.host, attempt.started, scored=is_news):
                logger.debug("Proxy %s rests for %s: %s", attempt.proxy, attempt.host, reason)
        in_outage = self._provider.missed(attempt.host)
        history.failed.append(attempt.proxy.id)
        if not unreachable:
            # Weeding out untested proxies, or a pool that has died, says little of the page.
            history.spend(cheap=attempt.unproven or (dropped and in_outage))
        if history.exceeds(self._cap(request)):
            self.settle(request, attempt)
            self._count("gave_up")
            raise ProxyError(
                f"no proxy delivered the page within NHSA_PROXY_RETRY_TIMES; the last, "
                f"{attempt.proxy}, gave {reason}"
            ) from None
        return self._again(request, history)

    def needs_opinion(self, request: Request, attempt: ProxyAttempt) -> bool:
        """Whether a doubtful answer goes to another proxy, or counts as the site's own."""
        history = ProxyHistory.of(request)
        confirmed = history.suspects or history.settled or "proxy_session" in request.meta
        history.suspect(attempt.proxy.id)
        return bool(
            (attempt.unproven or not confirmed)
            and not history.exceeds(self._cap(request))
            and self._rotation.others(attempt.host, history.avoid)
        )

    def second_opinion(self, request: Request, attempt: ProxyAttempt) -> Request:
        self._rotation.doubt(attempt)
        history = ProxyHistory.of(request)
        history.suspect(attempt.proxy.id)
        return self._again(request, history)

    def settle(self, request: Request, attempt: ProxyAttempt, *, doubted: bool = False) -> None:
        """Reset the request's proxy history, so that Scrapy's own retries start afresh.

        After a doubtful answer, the next retry goes through another proxy.
        """
        if doubted:
            self._rotation.site_failed(attempt.host)
        again = doubted and "proxy_session" not in request.meta
        ProxyHistory(failed=[attempt.proxy.id] if again else [], settled=doubted).attach(request)

    def _again(self, request: Request, history: ProxyHistory) -> Request:
        again = request.replace(dont_filter=True)
        request_meta.restore(again)
        history.attach(again)
        self._count("retries")
        return again

    def _cap(self, request: Request) -> int:
        return int(request.meta.get("proxy_retry_times", self._retry_times))
