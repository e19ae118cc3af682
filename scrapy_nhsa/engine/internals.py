"""Every use of the private members of Scrapy's engine: those needed, and those that save time.

Scrapy has no signal for "this request is fully handled", no way to wake its engine without giving
it a request, and no hook between a download slot and the wire.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, update_wrapper
from operator import attrgetter
from typing import Any, TypeAlias

import scrapy
from pydispatch import dispatcher  # type: ignore[import-untyped]
from scrapy import Request, signals
from scrapy.commands import BaseRunSpiderCommand
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.stats import DownloaderStats
from scrapy.exceptions import CloseSpider
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.http import Response
from scrapy.signalmanager import SignalManager
from scrapy.spiders import CrawlSpider
from scrapy.utils.asyncgen import as_async_generator
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options

DownloadResult: TypeAlias = Request | Response | Failure
Handle: TypeAlias = Callable[[DownloadResult, Request], "Deferred[None]"]
Transfer: TypeAlias = Callable[[Request], Awaitable[Response]]
Output: TypeAlias = Iterable[Any] | AsyncIterator[Any]

PROXY_LOGIN_META = "_auth_proxy"
"""The key of `meta` under which Scrapy keeps the proxy that a login header is for."""

NEEDED = (
    "_handle_downloader_output",
    "_slot.closing",
    "_slot.nextcall.schedule",
    "_slot.nextcall.wait",
    "_slot.scheduler",
    "_start",
    "downloader.active",
    "downloader.handlers.download_request_async",
    "downloader.middleware.methods",
    "downloader.middleware.middlewares",
    "downloader.slots",
    "scraper.call_spider_async",
    "scraper.close_spider_async",
    "scraper.handle_spider_error",
    "scraper.itemproc.middlewares",
    "scraper.spidermw.middlewares",
    "scraper.spidermw.process_start",
    "scraper.start_itemproc_async",
)
"""The members of Scrapy's engine without which a crawl would be wrong."""

FEED_EXPORTER = (
    "close_spider",
    "exporters",
    "feeds",
    "filters",
    "item_scraped",
    "open_spider",
    "slots",
)
FEED_SLOT = (
    "batch_id",
    "exporter",
    "feed_options",
    "file",
    "filter",
    "itemcount",
    "start_exporting",
    "storage",
    "store_empty",
    "uri",
)
"""With `FEED_EXPORTER`, the undocumented members through which feeds are written."""

SPEED_UPS = {
    "chain": (
        "scraper.spidermw._process_callback_output",
        "scraper.spidermw._process_spider_exception",
    ),
    "functions": ("signals",),
    "output": ("scraper.handle_spider_output_async",),
    "repeats": ("signals.sender",),
    "replay": ("downloader._enqueue_request",),
}
"""The further members that each speed-up uses. It repeats a part of Scrapy's own work, so it is
used only with the releases against which it was compared."""
OLDEST_KNOWN, NEWEST_KNOWN = (2, 16), (2, 19)

logger = logging.getLogger(__name__)


def check(crawler: Crawler) -> None:
    """Raise NhsaError unless Scrapy has all that is `NEEDED`. Call it as a crawl opens."""
    if missing := _missing(crawler, NEEDED):
        raise NhsaError(
            f"Scrapy's engine has no `{missing}`, which scrapy-nhsa needs. Scrapy "
            f"{scrapy.__version__}, or a replaced DOWNLOADER, is not one that this release "
            "supports: install scrapy-nhsa again to get a Scrapy that is."
        )
    if exporter := crawler.get_extension(FeedExporter):
        # No slot exists yet, but its constructor names what it assigns.
        of_a_slot = {*dir(FeedSlot), *FeedSlot.__init__.__code__.co_names}
        lacking = [name for name in FEED_EXPORTER if not hasattr(exporter, name)]
        if lacking := lacking or [name for name in FEED_SLOT if name not in of_a_slot]:
            raise NhsaError(
                f"The feed export has no `{lacking[0]}`, which scrapy-nhsa needs. Scrapy "
                f"{scrapy.__version__}, or a replaced FeedExporter, is not one that this release "
                "supports."
            )


def allows(crawler: Crawler, speed_up: str) -> bool:
    """Whether a speed-up is wanted, and this Scrapy is one in which it changes no result."""
    if not Options(crawler.settings).flag("NHSA_SPEED_UPS", True):
        return False
    if OLDEST_KNOWN <= scrapy.version_info[:2] <= NEWEST_KNOWN and not _missing(
        crawler, SPEED_UPS[speed_up]
    ):
        return True
    logger.info("Going without the %s speed-up on Scrapy %s.", speed_up, scrapy.__version__)
    return False


def _missing(crawler: Crawler, members: Iterable[str]) -> str | None:
    for member in members:
        try:
            attrgetter(member)(crawler.engine)
        except AttributeError:
            return member
    return None


def create_crawler(command: BaseRunSpiderCommand, spider: str) -> Crawler:
    """The crawler that Scrapy's own `crawl` command would make."""
    assert command.crawler_process
    # Older releases of Scrapy have no such method, and add nothing to the crawler.
    create = getattr(command, "_create_crawler", command.crawler_process.create_crawler)
    return create(spider)


def scheduler_of(crawler: Crawler) -> BaseScheduler | None:
    """The scheduler of an open spider. `engine.scheduler` gives it only from Scrapy 2.19 on."""
    slot = crawler.engine._slot
    return slot.scheduler if slot else None


def has_own_errback(request: Request) -> bool:
    """Whether the user gave it an errback. `CrawlSpider` gives one to the links of every rule."""
    errback: Any = request.errback
    if getattr(errback, "__module__", None) == CrawlSpider.__module__:
        errback = errback.__self__.rules[request.meta["rule"]].errback
    return errback is not None


def around_errback_output(
    crawler: Crawler, wrapper: Callable[[Output, Failure, Request], Output]
) -> None:
    """Wrap what an errback returns. One that raises, or returns a failure, has no output."""

    def wrap(output: Output, result: Response | Failure, request: Request) -> Output:
        return wrapper(output, result, request) if isinstance(result, Failure) else output

    _around_spider(crawler, wrap)


def is_redirect_loop(error: BaseException) -> bool:
    """Whether a request was ignored for too many redirects, which only the error's text tells."""
    return str(error) == "max redirections reached"


def around_handling(
    crawler: Crawler, wrapper: Callable[[Handle, DownloadResult, Request], Any]
) -> None:
    """Wrap what follows a scheduled request's download.

    The Deferred of the wrapped call fires when the callback's requests are enqueued and its items
    have left the pipelines.
    """
    engine: Any = crawler.engine
    engine._handle_downloader_output = partial(wrapper, engine._handle_downloader_output)


def on_callback_error(crawler: Crawler, listener: Callable[[Failure, Request], None]) -> None:
    """Hear of all that a callback or errback raises: `spider_error` leaves out `CloseSpider`."""
    scraper: Any = crawler.engine.scraper
    handle = scraper.handle_spider_error

    def heard(failure: Failure, request: Request, response: Response | Failure) -> None:
        listener(failure, request)
        handle(failure, request, response)

    scraper.handle_spider_error = heard


def report_callback_error(crawler: Crawler, request: Request, response: Response | Failure) -> None:
    """Have Scrapy log and count the exception being handled, or close the spider if it says so."""
    failure = Failure()  # type: ignore[no-untyped-call]
    crawler.engine.scraper.handle_spider_error(failure, request, response)


def around_callback(crawler: Crawler, wrapper: Callable[[Output, Response], Output]) -> None:
    """Wrap what a callback returns, before any spider middleware sees it."""

    def wrap(output: Output, result: Response | Failure, request: Request) -> Output:
        return wrapper(output, result) if isinstance(result, Response) else output

    _around_spider(crawler, wrap)


def _around_spider(
    crawler: Crawler, wrap: Callable[[Output, Response | Failure, Request], Output]
) -> None:
    scraper: Any = crawler.engine.scraper
    call = scraper.call_spider_async

    async def wrapped(result: Response | Failure, request: Request) -> Output:
        return wrap(await call(result, request), result, request)

    scraper.call_spider_async = wrapped


def receivers(crawler: Crawler, signal: object) -> list[object]:
    """What would be called if the crawler sent `signal` now."""
    connected = dispatcher.getAllReceivers(crawler.signals.sender, signal)
    return list(dispatcher.liveReceivers(connected))


def item_pipelines(crawler: Crawler) -> Sequence[Any]:
    return crawler.engine.scraper.itemproc.middlewares


def spider_middlewares(crawler: Crawler) -> Sequence[Any]:
    """The enabled spider middlewares, from the engine's side to the spider's."""
    return crawler.engine.scraper.spidermw.middlewares


def downloader_middlewares(crawler: Crawler) -> Sequence[Any]:
    return crawler.engine.downloader.middleware.middlewares


async def call_callback(crawler: Crawler, response: Response) -> AsyncIterator[Any]:
    """What the callback of `response` yields, without the spider middlewares."""
    assert response.request
    output = await crawler.engine.scraper.call_spider_async(response, response.request)
    async for value in as_async_generator(output):
        yield value


def mute_spider(crawler: Crawler) -> None:
    """Keep the spider's own methods from hearing that it is idle or has closed."""
    assert crawler.spider
    for signal in (signals.spider_idle, signals.spider_closed):
        for receiver in receivers(crawler, signal):
            if (
                receiver is crawler.spider.close
                or getattr(receiver, "__self__", 0) is crawler.spider
            ):
                crawler.signals.disconnect(receiver, signal)


def around_close(crawler: Crawler, wrapper: Callable[..., Awaitable[None]]) -> None:
    """Wrap each call that closes the spider. No signal tells the reason until it has closed."""
    engine: Any = crawler.engine
    engine.close_spider_async = partial(wrapper, engine.close_spider_async)


def before_closing(crawler: Crawler, listener: Callable[[], None]) -> None:
    """Hear that the last callback has ended, before the pipelines and the spider close."""
    scraper: Any = crawler.engine.scraper
    close = scraper.close_spider_async

    async def heard() -> None:
        listener()
        await close()

    scraper.close_spider_async = heard


def replace_output_handling(
    crawler: Crawler, handle: Callable[[Output, Request, Response | Failure], Awaitable[None]]
) -> None:
    """Have `handle` take the output of callbacks and errbacks, after the spider middlewares."""
    scraper: Any = crawler.engine.scraper
    scraper.handle_spider_output_async = handle


def is_output_handling_replaced(crawler: Crawler) -> bool:
    return "handle_spider_output_async" in vars(crawler.engine.scraper)


def process_item(
    crawler: Crawler, item: Any, response: Response | Failure | None
) -> Awaitable[None]:
    """Pass `item` through the pipelines, with Scrapy's own logs and signals."""
    return crawler.engine.scraper.start_itemproc_async(item, response=response)


def on_pipelines_close_error(crawler: Crawler, listener: Callable[[Exception], None]) -> None:
    """Hear of what a pipeline's `close_spider` raises, which Scrapy only logs."""
    scraper: Any = crawler.engine.scraper
    close = scraper.close_spider_async

    async def heard() -> None:
        try:
            await close()
        except Exception as error:
            listener(error)
            raise

    scraper.close_spider_async = heard


def item_processor(crawler: Crawler) -> object:
    return crawler.engine.scraper.itemproc


def around_item(crawler: Crawler, wrapper: Callable[..., Awaitable[None]]) -> None:
    """Wrap `process_item`. Scrapy can be told to drop an item, but not to deal with it later."""
    scraper: Any = crawler.engine.scraper
    scraper.start_itemproc_async = partial(wrapper, scraper.start_itemproc_async)


def around_transfer(
    crawler: Crawler, wrapper: Callable[[Transfer, Request], Awaitable[Response]]
) -> None:
    """Wrap every transfer, those of `engine.download_async` too."""
    handlers: Any = crawler.engine.downloader.handlers
    handlers.download_request_async = partial(wrapper, handlers.download_request_async)


@contextmanager
def sent_as(request: Request, url: str, body: bytes) -> Iterator[None]:
    """Give `request` another URL and body for the block. A copy would not have its lease."""
    before = request.url, request.body
    request._url, request._body = url, body
    try:
        yield
    finally:
        request._url, request._body = before


def around_download(
    crawler: Crawler, wrapper: Callable[[Transfer, Request], Awaitable[Response]]
) -> None:
    """Wrap what lies between the downloader middlewares: the wait in a slot, and the transfer."""
    downloader: Any = crawler.engine.downloader
    downloader._enqueue_request = partial(wrapper, downloader._enqueue_request)


def around_direct_download(
    crawler: Crawler, wrapper: Callable[[Transfer, Request], Awaitable[Response]]
) -> None:
    """Wrap the downloads that pass the scheduler by, such as those of an item's files."""
    engine: Any = crawler.engine
    engine.download_async = partial(wrapper, engine.download_async)


def around_exception_count(crawler: Crawler, wrapper: Callable[..., object]) -> None:
    """Wrap the step in which Scrapy's stats count the exception of a download."""
    methods: Any = crawler.engine.downloader.middleware.methods["process_exception"]
    for place, method in enumerate(list(methods)):
        if getattr(method, "__func__", None) is DownloaderStats.process_exception:
            methods[place] = update_wrapper(partial(wrapper, method), method)


def downloads(crawler: Crawler) -> int:
    """How many requests count towards `CONCURRENT_REQUESTS` now."""
    return len(crawler.engine.downloader.active)


def busy_slots(crawler: Crawler) -> list[tuple[int, float]]:
    """The concurrency and the delay of each download slot that has a request."""
    slots = crawler.engine.downloader.slots.values()
    return [(slot.concurrency, slot.delay) for slot in slots if slot.active]


def has_queued_downloads(crawler: Crawler) -> bool:
    """Whether a request waits in a download slot, as for `DOWNLOAD_DELAY`."""
    return any(slot.queue for slot in crawler.engine.downloader.slots.values())


def withdraw_queued(crawler: Crawler, check: Callable[[Request], None]) -> None:
    """Fail each request that waits in a download slot with what `check` raises for it, if any."""
    for slot in list(crawler.engine.downloader.slots.values()):
        for queued in list(slot.queue):
            try:
                check(queued[0])
            except Exception as error:
                slot.queue.remove(queued)
                queued[1].errback(error)


def around_start(
    crawler: Crawler, wrapper: Callable[[AsyncIterator[Any]], AsyncIterator[Any]]
) -> None:
    """Wrap the output of `start()`. Call it while the scheduler opens."""
    assert crawler.engine._start is not None
    crawler.engine._start = wrapper(crawler.engine._start)


async def start_afresh(crawler: Crawler) -> AsyncIterator[Any]:
    start = await crawler.engine.scraper.spidermw.process_start()
    assert start is not None
    return start


def wake(crawler: Crawler) -> None:
    """Have the engine ask for requests now, not at its next five-second heartbeat."""
    if crawler.engine.running and (slot := crawler.engine._slot):
        slot.nextcall.schedule()


async def let_engine_ask(crawler: Crawler) -> None:
    """Return once the engine has asked for requests."""
    if slot := crawler.engine._slot:
        slot.nextcall.schedule()
        await slot.nextcall.wait()


def is_closing(crawler: Crawler) -> bool:
    slot = crawler.engine._slot
    return slot is None or slot.closing is not None


def abort_startup(crawler: Crawler) -> None:
    """Undo the opening of the spider, so that a `CloseSpider` raised next ends the command with
    exit code 1 and no traceback."""
    crawler.engine.signals = SignalManager(object())  # No component hears of an opened spider.
    crawler.engine._slot = crawler.engine.spider = crawler.spider = None
    logging.getLogger("asyncio").addFilter(_is_not_close_spider)


def _is_not_close_spider(record: logging.LogRecord) -> bool:
    """A log filter: in Scrapy 2.16, asyncio logs a `CloseSpider` of the opening as an error."""
    return not (record.exc_info and isinstance(record.exc_info[1], CloseSpider))
