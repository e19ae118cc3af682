"""The only code that spells a `spider:{name}:*` key."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from scrapy_nhsa.redis.connection import Connection

if TYPE_CHECKING:
    from scrapy_nhsa.core.options import Options

FORMAT = 3
"""The version of the keys' content, kept in `meta`."""

AUTO_JOB = "auto"
JOB_LABEL = re.compile(r"[\w.-]{1,100}")
JOB_LABEL_IN_WORDS = "a label of up to 100 letters, digits, dots, dashes and underscores"

PUBLIC = {
    "state": "hash",
    "progress": "hash",
    "pagination": "hash",
    "visited_urls": "set",
    "crawled_urls": "set",
    "url_queue": "zset",
    "errors": "list",
    "links_queue": "list",
    "checkpoint": "string",
}
PRIVATE = {
    "meta": "hash",  # The format version, the run's id, who issues the start requests.
    "workers": "hash",  # Worker id -> what it last said of itself.
    "heartbeats": "zset",  # Worker id, scored by the expiry of its leases.
    "leases": "hash",  # Lease id -> the entry, and its worker.
    "requests": "hash",  # Member of url_queue -> the rest of the request.
    "host_queues": "zset",  # The requests of all hosts but url_queue's: see `lua/lib/hosts.lua`.
    "hosts": "zset",  # Those hosts that are ready, in the order in which they are served.
    "turns": "zset",  # Hosts that are not, scored by their next turn under the rate limit.
    "recovered": "zset",  # Entries of dead workers, scored by the deaths they have met.
    "delayed": "zset",  # Entries, scored by when they are due.
    "failed": "hash",  # Id -> the entry, and why it failed.
    "children": "zset",  # What unfinished pages have queued unfiltered: see `lua/lib/children.lua`.
    "histories": "hash",  # Member of a URL set -> a number: see `lua/lib/revisit.lua`.
    "digests": "hash",  # Under NHSA_SEEN=compact, in place of the two URL sets and `histories`.
    "redirects": "hash",  # Digest of a redirect's target -> the entries that led there.
    "after_start": "list",  # Entries that wait until all else is done.
    "shared": "hash",  # The run's cookies and other named texts: see `lua/lib/shared.lua`.
    "shared_order": "zset",  # Their names, scored by the version of their last change.
    "feed_journal": "zset",  # The items for the feeds: see `lua/lib/journal.lua`.
    "pipeline_journal": "zset",  # The items for the pipelines that hold them until they close.
    "outputs": "hash",  # Who writes each feed and those pipelines, and how far they have got.
    "stats": "hash",  # Scrapy's stats over all workers.
    "runs": "list",  # The latest runs that have ended or stopped, newest first.
    "batches": "list",  # The latest NHSA_BATCH labels. It outlives a flush, so it stands last.
}
LAYOUT = PUBLIC | PRIVATE
"""The Redis type of each key, in the order in which the scripts get them."""


@dataclass(frozen=True, slots=True)
class Keys:
    """The keys of one crawl: `keys["state"]` is `<prefix>:state`."""

    prefix: str

    @classmethod
    def of(
        cls, spider: str, options: "Options", connection: Connection, job: str | None = None
    ) -> Self:
        """`job` is a label in place of `NHSA_JOB`'s, or "" for none. It follows the name."""
        pattern = options.text("NHSA_KEY_PREFIX", "spider:%(spider)s")
        if job is None:
            job = "" if read_job(options) == AUTO_JOB else read_job(options)
        if job and "%(spider)s" in pattern:
            spider = f"{spider}@{job}"
        elif job:
            pattern = f"{pattern}@{job}"
        tagged = re.search(r"\{.+\}", pattern)
        try:
            prefix = pattern % {"spider": spider if tagged else connection.tag(spider)}
        except (KeyError, TypeError, ValueError):
            raise options.invalid("NHSA_KEY_PREFIX", "text that may hold %(spider)s") from None
        return cls(prefix if "{" in prefix else connection.tag(prefix))

    def __getitem__(self, part: str) -> str:
        return f"{self.prefix}:{part}"

    @property
    def all(self) -> list[str]:
        return [self[part] for part in LAYOUT]

    @property
    def outside_lanes(self) -> list[str]:
        """The keys that hold entries which have left their lanes, and are not done."""
        return [self["leases"], self["recovered"], self["delayed"], self["failed"]]


def read_job(options: "Options") -> str:
    """`NHSA_JOB`: a label, `AUTO_JOB`, or ""."""
    if (job := options.text("NHSA_JOB", "")) and not JOB_LABEL.fullmatch(job):
        raise options.invalid("NHSA_JOB", f"auto, or {JOB_LABEL_IN_WORDS}")
    return job


def rate_limit_key(host: str) -> str:
    """The key of a host's next turn. It lies outside any one crawl, so that all share the limit."""
    return f"spider:pace:{host}"
