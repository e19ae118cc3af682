"""Watches and steers a run from outside. Every call blocks."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from redis.exceptions import NoPermissionError, ResponseError
from w3lib.url import canonicalize_url, safe_url_string

from scrapy_nhsa.core.clock import stamp
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.leases import scripts
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.machine import dead_workers
from scrapy_nhsa.leases.ops import Lane
from scrapy_nhsa.leases.replies import Census, DeadLetter, RunSnapshot
from scrapy_nhsa.redis.connection import Connection, connect

if TYPE_CHECKING:
    from scrapy_nhsa.core.options import Options

_BATCH = 500
_ACTIVE = ("starting", "running", "pausing", "paused", "stopping")


class RunAdmin:
    """An operator's side of the lease queue."""

    extension: ClassVar[scripts.Extension | None] = None

    def __init__(self, connection: Connection, keys: Keys) -> None:
        self.connection = connection
        self.keys = keys

    @classmethod
    @contextmanager
    def open(cls, spider: str, options: "Options", job: str | None = None) -> Iterator[Self]:
        with connect(options) as connection:
            yield cls(connection, Keys.of(spider, options, connection, job))

    def status(self) -> dict[str, Any]:
        """The run as JSON values.

        An unfinished run's `status` is `blocked` while Redis takes no writes, and else
        `interrupted` if all its workers have died.
        """
        reply = self._call("status")
        snapshot, state = RunSnapshot(**reply["snapshot"]), reply["state"]
        dead = dead_workers(self.connection, self.keys)
        workers: list[dict[str, Any]] = [
            {"id": worker, "seconds_silent": round((snapshot.now - info.get("heard", 0)) / 1000, 1)}
            | {name: info.get(name, 0) for name in ("host", "pid", "held", "done", "rate")}
            | {"stalled": snapshot.stalled.get(worker)}
            | ({"rate": 0} if worker in snapshot.stalled else {})
            for worker, info in sorted(reply["workers"].items())
            if worker not in dead
        ]
        rate = round(sum(worker["rate"] for worker in workers), 2)
        left = snapshot.queued + snapshot.leased
        status, blocked_by = snapshot.status, self._write_refusal()
        if status in _ACTIVE and (blocked_by or not workers):
            status = "blocked" if blocked_by else "interrupted"
        notes = (reply["workers"][worker["id"]].get("notes") or {} for worker in workers)
        until = max((each.get("waits_until", "") for each in notes), default="")
        is_held = snapshot.paused or blocked_by or until > stamp()
        return {
            "prefix": self.keys.prefix,
            "id": snapshot.run,
            "arguments": dict(reply["arguments"]),
            "status": status,
            "blocked_by": blocked_by,
            "waits_until": until if until > stamp() else None,
            "phase": snapshot.phase,
            "paused": snapshot.paused,
            **{
                f"{x}_at": state.get(f"{x}_at")
                for x in ("started", "updated", "stopped", "completed")
            },
            "current_category": state.get("current_category", ""),
            "links_collected": snapshot.links_collected,
            "details_crawled": snapshot.details_crawled,
            "pages": snapshot.pages,
            "items": reply["items"],
            "error_count": snapshot.errors,
            "last_error": snapshot.last_error,
            "queues": {
                "url_queue": snapshot.waiting,
                "links_queue": snapshot.links_waiting,
                "leased": snapshot.leased,
                "failed": snapshot.failed,
            },
            "seen": "compact" if snapshot.compact else "urls",
            **self.describe_extra(snapshot),
            "decisions": dict(sorted(reply["decisions"].items())),
            "runs": [json.loads(text) for text in reply["runs"]],
            "workers": workers,
            "rate": rate,
            "seconds_left": round(left / rate) if rate and not is_held else None,
        }

    def _write_refusal(self) -> str | None:
        """Why Redis takes no writes, as when it is full or a replica. The probe changes nothing."""
        with self.connection.explained():
            try:
                self.connection.client.zadd(self.keys["heartbeats"], {"": 0}, xx=True)
            except NoPermissionError:  # This user only watches.
                return None
            except ResponseError as error:
                return str(self.connection.explain(error))
        return None

    def describe_extra(self, snapshot: RunSnapshot) -> dict[str, Any]:
        """Further fields of `status`, for a subclass with an `extension`."""
        return {}

    def census(self, lanes: Sequence[Lane]) -> Census:
        return Census(**scripts.call(self.connection, self.keys, "census", lanes))

    def members_outside_lanes(self) -> list[str]:
        """The text of every message that is leased, delayed, recovered or set aside as failed."""
        client: Any = self.connection.client
        with self.connection.explained():
            records = client.hvals(self.keys["leases"]) + client.hvals(self.keys["failed"])
            for part in ("recovered", "delayed"):
                records += client.zrange(self.keys[part], 0, -1)
        return [str(_object(record).get("member", "")) for record in records]

    def errors(self) -> list[dict[str, Any]]:
        """The latest 100 entries of `errors`, newest first."""
        self._call("status")  # Names a key of the wrong type.
        with self.connection.explained():
            texts = self.connection.client.lrange(self.keys["errors"], 0, -1)
        return [_object(text) or {"message": _text(text)} for text in texts]

    def dead_letters(self) -> Iterator[DeadLetter]:
        with self.connection.explained():
            for field, text in self.connection.client.hscan_iter(self.keys["failed"], count=_BATCH):
                record = _object(text)
                reason = record.get("problem", {})
                yield DeadLetter(
                    id=_text(field),
                    timestamp=record.get("timestamp", ""),
                    **{name: reason.get(name, "") for name in ("type", "url", "message")},
                    lane=record.get("lane", ""),
                    member=str(record.get("member", "")),
                )

    def failed(self) -> Iterator[dict[str, Any]]:
        """The dead letters as JSON values, with the secrets in their `entry` masked."""
        self._call("status")
        for letter in self.dead_letters():
            fields = asdict(letter)
            fields["entry"] = redact(fields.pop("member"))
            yield fields

    def discard(self, ids: Sequence[str]) -> int:
        """Drop dead letters for good, and return how many there were."""
        return sum(self._operate("discard", ids=batch) for batch in _batches(ids))

    def stats(self) -> dict[str, str]:
        """The stats over all workers of the run, each as the JSON text that `MergeStats` gave."""
        with self.connection.explained():
            stored = self.connection.client.hgetall(self.keys["stats"])
        return {_text(name): _text(text) for name, text in sorted(stored.items())}

    def pause(self) -> int:
        """Pause the run. Like `resume` and `stop`, returns how many workers are alive to obey."""
        return self._steer("pause")

    def resume(self) -> int:
        return self._steer("resume")

    def stop(self) -> int:
        return self._steer("stop")

    def retry(self, urls: Sequence[str] = ()) -> int:
        """Queue failed requests again, all or those of `urls`, and return how many."""
        wanted = {redact(form) for url in urls for form in _forms(url)}
        ids = [x["id"] for x in self.failed() if not urls or wanted & _forms(x["url"])]
        return sum(self._operate("retry", ids=batch) for batch in _batches(ids))

    def forget(self, *urls: str) -> bool:
        """Drop the failures of `urls`, and have links to them followed again. False if unknown."""
        forms = {form for url in urls for form in _forms(url)}
        masked = {redact(form) for form in forms}
        failed = [
            letter.id
            for letter in self.dead_letters()
            if masked & _forms(letter.url)
            or str(_object(letter.member.encode()).get("url")) in forms
        ]
        return bool(self.discard(failed) + self._operate("forget", urls=list(forms)))

    def is_new(self, name: str, alias: str | None, *, mark: bool) -> bool:
        """Whether the filter lets a request of this name pass. With `mark`, it does so once."""
        return bool(self._call("is_new", name=name, alias=alias, mark=mark)["new"])

    def forget_all(self) -> None:
        """Empty `visited_urls`."""
        self._operate("forget")

    def count_seen(
        self, names: Sequence[str], among: str = "visited_urls", *, add: bool = False
    ) -> int:
        """How many of `names` one of the two URL sets has. With `add`, it gets the others."""
        return sum(
            self._call("count_seen", set=among, names=batch, add=add)["known"]
            for batch in _batches(names)
        )

    def queue_links(self, links: Sequence[Mapping[str, Any]]) -> int:
        """Have links crawled, even if they were before. Each link needs a `url`."""
        return sum(self._operate("queue_links", links=batch) for batch in _batches(links))

    def flush(self, *, force: bool = False) -> int:
        """Remove the crawl's keys, and return how many. Refuses while workers live."""
        dead = dead_workers(self.connection, self.keys)
        return int(self._call("flush", force=force, dead=dead)["keys"])

    def _steer(self, how: str) -> int:
        workers = len(self.status()["workers"])  # First, as a stop may be obeyed at once.
        self._operate("steer", how=how)
        return workers

    def _operate(self, action: str, **args: Any) -> int:
        return int(self._call("operate", action=action, **args)["count"])

    def _call(self, name: str, /, **args: Any) -> dict[str, Any]:
        return scripts.call(self.connection, self.keys, name, (), self.extension, **args)


def is_crawling(spider: str, options: "Options") -> bool:
    """Whether the spider has a live worker. False if Redis cannot say."""
    with suppress(NhsaError), RunAdmin.open(spider, options) as admin:
        return bool(admin.status()["workers"])
    return False


def jobs_of(spider: str, options: "Options", connection: Connection) -> list[str]:
    """The labels of the spider's jobs that have keys. This reads the name of every key."""
    before, _, after = Keys.of(spider, options, connection, job="\0")["meta"].partition("\0")
    pattern = re.sub(r"[\\*?[]", r"\\\g<0>", f"{before}\0{after}").replace("\0", "*")
    with connection.explained():
        keys = set(connection.client.scan_iter(pattern, count=10_000))
    return sorted(_text(key).removeprefix(before).removesuffix(after) for key in keys)


def _forms(url: str) -> set[str]:
    """The ways in which a URL that a user typed may be stored."""
    try:
        return {url, safe_url_string(url), canonicalize_url(url)}
    except ValueError:
        return {url}


def _batches(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[at : at + _BATCH] for at in range(0, len(values), _BATCH))


def _text(stored: object) -> str:
    return cast("bytes", stored).decode(errors="replace")


def _object(stored: object) -> dict[str, Any]:
    try:
        return dict(json.loads(_text(stored)))
    except (ValueError, TypeError):
        return {}
