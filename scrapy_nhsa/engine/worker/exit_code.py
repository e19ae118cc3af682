"""Has a `scrapy` command exit with 1 unless its crawls end well, whichever command it is."""

import inspect

from scrapy.commands import ScrapyCommand


class ExitCode:
    """Counts a crawl as failed until it is known not to be.

    So it holds for a signal that comes before Scrapy's engine runs, which closes no spider.
    A script that runs its own crawlers has no command, and reads `RunHandle.has_failed`.
    """

    def __init__(self) -> None:
        self._command = _running_command()
        self.set(failed=True)

    def set(self, *, failed: bool) -> None:
        if command := self._command:
            failures = vars(command).setdefault("nhsa_failures", {})  # It may run several crawls.
            failures[self] = failed
            if command.exitcode in (0, 1):
                command.exitcode = int(any(failures.values()))


def _running_command() -> ScrapyCommand | None:
    """Scrapy gives a crawler no way to its command, but the event loop runs inside its `run`."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(owner := frame.f_locals.get("self"), ScrapyCommand):
            return owner
        frame = frame.f_back
    return None
