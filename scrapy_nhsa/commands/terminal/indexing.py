"""What the commands that update the search index show: progress, and how much is searchable."""

import math
import sys
import time
from collections.abc import Callable

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from scrapy_nhsa.archive.search import Coverage, SearchIndex
from scrapy_nhsa.core.extras import install_command
from scrapy_nhsa.documents.ocr.reader import is_installed

LOG_SECONDS = 60
UPDATE = "`scrapy nhsa search --update`"
CAUSES = {
    "to_retry": f"failed on this try, as by a time-out; {UPDATE} tries again",
    "partial": "read only in part",
    "no_text": "with no text in them",
    "unsupported": "in a format that is not read",
    "encrypted": "locked with a password",
    "damaged": "damaged, or an error page under a file's name",
    "too_large": "past a limit of size",
    "missing": "not downloaded, or lost; see `scrapy nhsa verify`",
}


def update_index(index: SearchIndex, *, ocr: bool) -> None:
    """Update the index, with progress on standard error: bars in a terminal, else lines for OCR."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=600,  # OCR takes many seconds a step.
    ) as bars:

        def bar(label: str) -> Callable[[int, int], None]:
            task = bars.add_task(label, visible=False)
            return lambda done, total: bars.update(task, completed=done, total=total, visible=True)

        index.update(
            progress=bar("Indexing new documents and their attachments"),
            ocr=ocr,
            ocr_progress=bar("OCR (safe to stop)") if console.is_terminal else _ocr_log(),
        )


def _ocr_log() -> Callable[[int, int], None]:
    """A line a minute, so that hours of OCR do not look like a hang in a log."""
    due = -math.inf

    def log(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + LOG_SECONDS
            print(f"OCR has read {done:,} of {total:,} pictures and pages.", file=sys.stderr)

    return log


def describe_coverage(coverage: Coverage) -> str:
    """The searchable share in a line, and then a line for each cause of the rest."""
    install = "" if is_installed() else f"`{install_command('ocr')}`, then "
    causes = {"needs_ocr": f"waiting for OCR; run {install}{UPDATE}", **CAUSES}
    share = (
        f"{coverage.percent:g}% of the documents are searchable in full "
        f"({coverage.searchable:,} of {coverage.documents:,})."
    )
    share += f" OCR has read {coverage.by_ocr:,} file(s)." * (coverage.by_ocr > 0)
    rest = [f"  {n:,} file(s) {causes.get(cause, cause)}" for cause, n in coverage.unread.items()]
    return "\n".join([share, *rest])
