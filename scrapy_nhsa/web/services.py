"""What the routes and the MCP tools share: the settings, Redis, the credentials and the stores."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.search.synonyms import load_synonyms
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.daily.schedule import Schedule
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.sites.progress import CrawlAdmin
from scrapy_nhsa.tasks.service import TaskService
from scrapy_nhsa.web.settings import WebSettings
from scrapy_nhsa.web.tokens import Credentials

_INDEXING_SECONDS = 3


class Services:
    """The connections and stores of one process. All open at once, so a fault stops the start.

    All of it blocks, and threads may share it.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.settings = WebSettings(options)
        self.daily = Schedule(options)
        with ExitStack() as stack:
            self.connection = stack.enter_context(connect(options))
            self.tasks = stack.enter_context(TaskService(options, self.connection))
            self.tokens = Credentials(options, self.tasks.vault.verify_jwt)
            self.files = self.tasks.files
            self.archive = stack.enter_context(open_store(options))
            self.index = stack.enter_context(
                SearchIndex(
                    self.archive,
                    self.files,
                    options.data_dir,
                    patience=_INDEXING_SECONDS,
                    synonyms=load_synonyms(options),
                )
            )
            stack.callback(self.daily.close)
            self._opened = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def run(self, spider: str) -> CrawlAdmin:
        return CrawlAdmin(self.connection, Keys.of(spider, self.options, self.connection))

    def redis_problem(self) -> str | None:
        return _problem(self.tasks.queue.probe)

    def store_problem(self) -> str | None:
        return _problem(self.tasks.probe_stores)


def _problem(probe: Callable[[], None]) -> str | None:
    try:
        probe()
    except UnavailableError as error:
        return str(error)
    return None
