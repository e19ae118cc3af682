"""`NHSA_REVISIT`: what a new run fetches again. `leases/lua/lib/revisit.lua` applies the rule."""

import logging
import re

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.replies import Joined, RunSnapshot

logger = logging.getLogger(__name__)

_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_INTERRUPTIONS = ("shutdown", "stopped", "memusage_exceeded")


def read_revisit(options: Options) -> str | None:
    """The setting as `JoinOptions.revisit` takes it, or None if it is unset."""
    text = options.text("NHSA_REVISIT", "").lower()
    if age := _AGE.fullmatch(text):
        return str(round(float(age[1]) * _SECONDS[age[2]] * 1000))
    if text not in ("", "never", "lists", "all"):
        raise options.invalid("NHSA_REVISIT", "never, lists, all, or an age such as 12h or 7d")
    return text or None


def warn_of_kept_pages(joined: Joined) -> None:
    """Warn a worker without the setting that its new run may fetch next to nothing."""
    if joined.how == "new" and (count := joined.snapshot.links_collected):
        logger.warning(
            "Earlier runs have seen %d page(s), which this run will not fetch again, so it may "
            "give few items or none. Set NHSA_REVISIT to `all` (as plain Scrapy), `lists` (the "
            "pages that gave no item), an age such as `7d`, or `never` (as now, without this "
            "warning).",
            count,
        )


def warn_of_early_close(reason: str, snapshot: RunSnapshot) -> None:
    """Warn a worker under `all` that closed itself that the next crawl only resumes its run."""
    if snapshot.status == "stopped" and reason not in _INTERRUPTIONS and not snapshot.flushed:
        logger.warning(
            "The spider has closed itself (%s) with %d request(s) waiting, so the next crawl "
            "resumes this run, and does not fetch everything again. To begin anew after such a "
            "close, as plain Scrapy does, set SCHEDULER_PERSIST = False.",
            reason,
            snapshot.queued,
        )
