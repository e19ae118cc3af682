"""Sets up the parts that carry a spider's state over workers and through a resume."""

from collections.abc import Callable

from scrapy_nhsa.engine.state.attributes import StartAttributes
from scrapy_nhsa.engine.state.stored import StoredItems
from scrapy_nhsa.engine.worker.kept import KeptResponses
from scrapy_nhsa.engine.worker.login import LogIn
from scrapy_nhsa.engine.worker.start import SharedStart
from scrapy_nhsa.engine.worker.watcher import Listeners, StateWatcher
from scrapy_nhsa.engine.worker.worker import Worker


def install_state(
    worker: Worker, explain: Callable[[str, str], None], listeners: Listeners
) -> None:
    """Set up the sharing and watching of state, for a worker under our Scheduler."""
    assert worker.crawler.spider
    terms, parts, cookies = worker.sync.solo, worker.sync.shared.parts, worker.cookies
    watcher = StateWatcher(worker, explain, listeners) if terms and terms.watches else None
    login = LogIn(worker, cookies) if terms else None
    parts["attribute"] = attributes = StartAttributes(worker.crawler.spider, watcher)
    SharedStart(worker, attributes, login).install()
    if login:
        login.install()
    if not watcher:
        if terms:
            explain("workers", "Every worker takes pages, as NHSA_STATELESS is set.")
        return

    def share_no_more() -> None:
        for kind in ("attribute", "cookie", "login", "token"):
            parts.pop(kind, None)

    def start_over() -> None:
        kept.start_over()
        if cookies:
            cookies.take_out()

    parts["stored"] = worker.stored = StoredItems(lambda: worker.snapshot, lambda: watcher.is_known)
    kept = KeptResponses(worker, lambda: watcher.is_known)
    kept.install()
    watcher.install(on_owner=share_no_more, on_start_over=start_over)
