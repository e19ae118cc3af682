"""Calls a crawl's Lua scripts, and turns their refusals into errors."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from scrapy_nhsa.core.errors import FormatError, NhsaError, SettingError, UnavailableError
from scrapy_nhsa.leases.keys import FORMAT, LAYOUT, PUBLIC, Keys
from scrapy_nhsa.leases.ops import Lane, Texts, given
from scrapy_nhsa.leases.replies import SUSPECT_DEATHS
from scrapy_nhsa.redis.connection import Connection
from scrapy_nhsa.redis.scripts import Script

_HEADER = f"""\
local FORMAT, SUSPECT, PUBLIC = {FORMAT}, {SUSPECT_DEATHS}, {len(PUBLIC)}
local LAYOUT = {{ {", ".join(map(repr, LAYOUT))} }}
local TYPES = {{ {", ".join(map(repr, LAYOUT.values()))} }}
local K = {{ {", ".join(f"{part} = KEYS[{number}]" for number, part in enumerate(LAYOUT, 1))} }}"""


class Extension(NamedTuple):
    """A caller's own `lua/<name>.lua`, which runs inside the queue's scripts.

    It may use what `base.lua` and `seen.lua` define, and set these functions of `extension`:

    - `effects.<name>(argument)` applies an `Effect`, in one step with the end of its lease;
    - `has_work()` says whether keys that another program wrote are a run to resume;
    - `begin_run()` clears what it keeps of the run before;
    - `resume_run()` may return true, to have the start requests and the failures issued again;
    - `snapshot(meta)` gives `RunSnapshot.extra`;
    - `checkpoint(fields)` fills in the public `checkpoint`.
    """

    package: str
    name: str


class FlushedError(NhsaError):
    """The keys that the worker knew are gone."""


class OtherArgumentsError(SettingError):
    """The live workers of the run have other arguments."""


class NotAloneError(NhsaError):
    """The run has live workers, and `JoinOptions.alone` is set."""


class RunOverError(NhsaError):
    """The run that `JoinOptions.only_run` names takes no more workers."""


class StaleError(NhsaError):
    """The worker holds no leases any more, and must join again."""


_REFUSALS: dict[str, tuple[type[NhsaError], str]] = {
    "type": (
        FormatError,
        "The Redis key {key} is a {found}, but must be a {wanted}. Rename or delete it.",
    ),
    "format": (
        FormatError,
        "The keys {prefix}:* have format {found}, and this release reads up to {wanted}. "
        "Upgrade scrapy-nhsa.",
    ),
    "flushed": (FlushedError, "The keys {prefix}:* were flushed, or Redis lost them."),
    "stale": (StaleError, "This worker's leases ran out, or Redis lost its latest writes."),
    "over": (RunOverError, "The run of {prefix} is over."),
    "other_run": (
        NhsaError,
        "Another run of {prefix} has begun while this worker was cut off from Redis, or after "
        "Redis lost this worker's own. Its result is not whole; start it again.",
    ),
    "archive": (
        SettingError,
        "The run of {prefix} writes to the archive {found}, and this worker to another, {wanted}. "
        "Neither would get all documents. Give every worker the same NHSA_STORE_URL and "
        "NHSA_FILES_URL, or on one machine the same NHSA_DATA_DIR.",
    ),
    "late_feed": (
        SettingError,
        "The run of {prefix} began without a feed, so this one would lack its first {found} "
        "item(s). Finish the run without it, or begin again after `scrapy nhsa flush SPIDER`.",
    ),
    "not_alone": (NotAloneError, "Other workers are running {prefix}."),
    "started_over": (StaleError, "The run starts over, to bring back the spider's state."),
    "late": (UnavailableError, "A call reached Redis twice."),
    "stopping": (
        NhsaError,
        "The run of {prefix} is being stopped, and takes no new worker until these have left: "
        "{found}. Wait for them, or end their processes; then start again.",
    ),
    "arguments": (
        OtherArgumentsError,
        "The live workers of {prefix} run with the arguments {found}, and this one has {wanted}. "
        "Give the same ones, wait for the run to end, or give this job keys of its own: "
        "-s NHSA_JOB=auto",
    ),
    "unfinished": (
        SettingError,
        "The unfinished run of {prefix} has the arguments {found}, and this worker has {wanted}. "
        "Give the same ones to resume it, drop it with `scrapy nhsa flush SPIDER`, or give this "
        "job keys of its own: -s NHSA_JOB=auto",
    ),
    "old_workers": (
        NhsaError,
        "Workers of an earlier release are alive in {prefix}, such as {found}, and this release "
        "changes the keys' format. Stop them all, then start again: the work resumes.",
    ),
    "own_set": (
        SettingError,
        "The duplicate filter keeps its own set, {key}, but the crawl {prefix} is compact. Leave "
        "NHSA_SEEN at urls and flush the crawl, or use the filter's default key.",
    ),
    "old_batch": (
        SettingError,
        "NHSA_BATCH names an earlier batch; the current one is {found!r}. Use that or a new one.",
    ),
    "batch_busy": (
        SettingError,
        "NHSA_BATCH names a new batch, but workers of {prefix} are still alive (batch {found!r}). "
        "Stop them first: scrapy nhsa stop",
    ),
    "busy": (
        NhsaError,
        "{prefix} has {found} live worker(s). Stop them first (scrapy nhsa stop), or use --force.",
    ),
    "absent": (NhsaError, "There is no crawl under {prefix}:* in this Redis."),
}


@cache
def script(name: str, extension: Extension | None = None) -> Script:
    return Script(__package__, name, _HEADER, extension)


def call(
    connection: Connection,
    keys: Keys,
    name: str,
    lanes: Sequence[Lane] = (),
    extension: Extension | None = None,
    /,
    **args: Any,
) -> dict[str, Any]:
    """Run `lua/<name>.lua`, and raise the error for a refusal.

    Bytes that are not UTF-8 come back as surrogates, so that no entry fails to arrive.
    """
    texts: list[str] = []

    def as_json(value: object) -> object:
        if not isinstance(value, Texts):
            return given(value)
        texts.extend(value.values)
        return len(texts) - len(value.values) + 2, len(texts) + 1  # Their place in ARGV.

    args = {name: value for name, value in args.items() if value is not None} | {"lanes": lanes}
    head = json.dumps(args, ensure_ascii=False, separators=(",", ":"), default=as_json)
    with connection.explained():
        reply = script(name, extension)(
            connection.client,
            [*keys.all, *(lane.key for lane in lanes)],
            [text.encode(errors="replace") for text in (head, *texts)],
        )
    # An exchange gives its leases apart, as they are stored.
    text, apart = (reply[0], {"leases": reply[1]}) if isinstance(reply, list) else (reply, {})
    result: dict[str, Any] = json.loads(text.decode(errors="surrogateescape")) | apart
    if "refused" in result:
        error, message = _REFUSALS[result["refused"]]
        raise error(message.format(prefix=keys.prefix, **result))
    return result
