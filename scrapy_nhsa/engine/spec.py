"""What a spider may ask of the queue beyond ordinary requests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from scrapy import Request, Spider

from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Lane
from scrapy_nhsa.leases.scripts import Extension
from scrapy_nhsa.redis.connection import Connection


@dataclass(frozen=True, slots=True)
class Source:
    """A lane of messages, and how the spider reads one.

    `read` gives the request to fetch under the message's lease, or None if the message needs no
    more than the requests that `read` has scheduled itself.
    """

    lane: Lane
    read: Callable[[bytes], Request | None]


@dataclass(frozen=True, slots=True)
class RunSpec:
    """A spider's needs, as its attribute `run_spec`. An ordinary spider has none."""

    private_redis: bool = True
    """Whether to run a private server when no setting names one."""
    keys: Callable[[Connection], Keys] | None = None
    """Gives its keys, if `NHSA_KEY_PREFIX` and its name do not."""
    sources: Callable[[], Sequence[Source]] | None = None
    """Gives the further lanes to take from, in order. It is asked before each round trip."""
    max_leases: Callable[[], int] | None = None
    """Gives the most leases to hold now, in place of the usual prefetch."""
    request_for_link: Callable[[Mapping[str, Any]], Request] | None = None
    """Makes the request for an entry of `links_queue`."""
    two_phase: bool = False
    """Whether `links_queue` waits until `url_queue` is finished on all workers."""
    manual_outcomes: bool = False
    """Whether the spider itself marks each page as done or failed, through its `Lease`.
    `NHSA_REVISIT` and `NHSA_TRUST_ERRBACKS` then do not apply."""
    retry_failed: bool = True
    """Whether a new run tries the failed entries of earlier ones again."""
    binds_arguments: bool = True
    """Whether an unfinished run may be resumed only with the arguments that it began with."""
    extension: Extension | None = None
    """Its own Lua, for `Lease.apply` and `RunSnapshot.extra`."""

    @classmethod
    def of(cls, spider: Spider | type[Spider] | None) -> Self:
        spec = getattr(spider, "run_spec", None)
        return spec if isinstance(spec, cls) else cls()
