"""A worker's side of the lease queue, in blocking calls."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from scrapy_nhsa.leases import scripts
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.machine import dead_workers, this_process
from scrapy_nhsa.leases.ops import (
    JoinOptions,
    Lane,
    LeaseRequest,
    Leave,
    Op,
    Sharing,
    SoloTerms,
    Stall,
    given,
    to_wire,
)
from scrapy_nhsa.leases.replies import Delivery, Joined, Reply, RunSnapshot, Shared
from scrapy_nhsa.redis.connection import Connection


@dataclass
class QueueClient:
    """One holder of leases: it joins a run, exchanges operations for leases, and leaves."""

    connection: Connection
    keys: Keys
    lease_seconds: float
    lanes: Sequence[Lane] = ()
    info: dict[str, Any] = field(default_factory=this_process)
    """The holder's record, for `status`. Its leases end with the `pid` on its `machine`."""
    lifo: bool = False
    rate: float = 0
    """The most requests of one host that all workers lease in a second. 0 is no limit."""
    two_phase: bool = False
    """Whether `links_queue` waits until `url_queue` is finished on all workers."""
    extension: scripts.Extension | None = None
    watch_keys: bool = False
    """Whether a key that vanishes ends the run as `error`: see `lua/lib/eviction.lua`."""
    clock: Callable[[], int] | None = None
    """Unix milliseconds in place of Redis's own clock, so that tests can set the time."""
    id: str = ""
    generation: str | None = None
    """Names the keys that it has joined, and changes when they are flushed."""
    sequence: int = 0
    answered: int = 0
    _options: JoinOptions = field(default_factory=JoinOptions)
    _run: dict[str, Any] = field(default_factory=dict)

    def join(self, options: JoinOptions | None = None) -> Joined:
        """Join the run by `lua/join.lua`. A second call joins the same run under a new id."""
        options = options or self._options
        self.id, self.sequence, self.answered = secrets.token_hex(6), 0, 0
        dead = dead_workers(self.connection, self.keys) if options.reads_peers else []
        reply = self._call("join", dead=dead, **self._run, **given(options))
        self._options = replace(options, flush=False, batch=None, only_run=None)
        self._run = {"run": reply["snapshot"]["run"], "opened": reply["opened"]}
        self.generation = reply["generation"]
        return Joined(
            how=reply["how"],
            snapshot=RunSnapshot(**reply["snapshot"]),
            flushed=reply["flushed"],
            peers=list(reply["peers"].values()),
            identity=reply.get("identity"),
            imported="imported" in reply,
        )

    def exchange(
        self,
        ops: Sequence[Op] = (),
        *,
        want: LeaseRequest | None = None,
        sharing: Sharing | None = None,
        solo: SoloTerms | None = None,
        leave: Leave | None = None,
        publish: bool = False,
        force: bool = False,
        totals: bool | None = None,
    ) -> Reply:
        """Apply `ops` and take leases, by `lua/exchange.lua`. After an `UnavailableError`, call
        again with the same `ops`: they take effect once, whether or not the first call arrived."""
        self.sequence += 1
        reply = self._call(
            "exchange",
            ops=list(to_wire(ops)),
            sequence=self.sequence,
            answered=self.answered,
            want=want,
            sharing=sharing,
            solo=solo,
            leave=leave,
            publish=publish,
            force=force,
            totals=totals,
            lifo=self.lifo,
            interval=1000 / self.rate if self.rate and not (want and want.in_step) else 0,
            two_phase=self.two_phase,
        )
        self.answered = self.sequence
        reply["snapshot"] = RunSnapshot(**reply["snapshot"])
        reply["leases"] = [Delivery.read(record) for record in reply.get("leases", ())]
        if "shared" in reply:
            reply["shared"] = Shared(**reply["shared"])
        return Reply(**reply)

    def renew(self, stall: Stall | None = None) -> bool:
        """Extend all its leases. False if it has none any more. Safe from any thread."""
        return bool(self._call("renew", stall=stall)["alive"])

    def ticket(self, delivery: Delivery) -> str:
        """Text with which another process can renew or end this lease: see `redeem`."""
        return f"{self.id}:{delivery.id}:{self.sequence}:{self.generation}"

    def redeem(self, ticket: str) -> int:
        """Act for the holder of `ticket`, and return its lease. ValueError for any other text."""
        self.id, lease, sequence, self.generation = ticket.split(":")
        self.sequence = self.answered = int(sequence)
        return int(lease)

    def _call(self, name: str, **args: Any) -> dict[str, Any]:
        return scripts.call(
            self.connection,
            self.keys,
            name,
            self.lanes,
            self.extension,
            worker=self.id,
            generation=self.generation,
            lease_ms=round(self.lease_seconds * 1000),
            info=self.info,
            watch_keys=self.watch_keys,
            now=self.clock and self.clock(),
            **args,
        )
