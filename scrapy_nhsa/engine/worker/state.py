"""Sets up the parts that carry a spider's state over workers and through a resume."""

from collections.abc import Callable

from scrapy_nhsa.engine.state.attributes import StartAttributes
from scrapy_nhsa.engine.worker.login import LogIn
from scrapy_nhsa.engine.worker.start import SharedStart
from scrapy_nhsa.engine.worker.watcher import Listeners, StateWatcher
from scrapy_nhsa.engine.worker.worker import Worker


def install_state(
    worker: Worker, explain: Callable[[str, str], None], listeners: Listeners
) -> StateWatcher | None:
    """Set up the sharing of state for a worker under our Scheduler, and give its watcher if any."""
    assert worker.crawler.spider
    terms = worker.sync.solo
    watcher = StateWatcher(worker, explain, listeners) if terms and terms.watches else None
    login = LogIn(worker) if terms else None
    attributes = StartAttributes(worker.crawler.spider, watcher)
    worker.sync.shared.parts["attribute"] = attributes
    SharedStart(worker, attributes, login).install()
    if login:
        login.install()
    if watcher:
        watcher.install()
    elif terms:
        explain("workers", "Every worker takes pages, as NHSA_STATELESS is set.")
    return watcher
