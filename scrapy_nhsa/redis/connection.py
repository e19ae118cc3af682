"""Connects to Redis: one server, Sentinel, Cluster, or the private server."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast
from urllib.parse import unquote, urlsplit

from redis import Redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.connection import parse_url
from redis.exceptions import (
    AuthenticationError,
    ClusterDownError,
    NoPermissionError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
)
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from scrapy_nhsa.core.errors import NhsaError, SettingError, UnavailableError
from scrapy_nhsa.core.permissions import protect_data_folder
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.core.tls import certificate_advice
from scrapy_nhsa.redis.private_server import PrivateServer

if TYPE_CHECKING:
    from scrapy_nhsa.core.options import Options

REDIS_ERRORS = (RedisError, RedisClusterException, OSError)
"""All that a call to Redis may raise."""

OLDEST_REDIS = 6

_URL_FORMS = "a redis://, rediss://, unix://, redis+sentinel:// or redis+cluster:// URL"
_ADDRESS_PARAMS = {"host", "port", "db", "unix_socket_path"}
# What Redis says when the server, not the script that it was running, is the trouble.
_SERVER_TROUBLE = re.compile(r"\b(BUSY|LOADING|MASTERDOWN|MISCONF|NOREPLICAS|OOM|READONLY|ACL)\b")
# What a cluster, or a proxy before one, says of a script whose keys lie in several slots.
_CROSS_SLOT = re.compile("CROSSSLOT|same slot|non.local key", re.IGNORECASE)
_SCRIPT_CHECK = "bad lua script for redis cluster"
# How redis-py names each sentinel that failed: with every option of its connection.
_CLIENT_REPR = re.compile(r"<redis\.client\.Redis\(.*?\)> - ")


class ScriptError(NhsaError):
    """A Lua script raised an error. Unlike an outage, it would do so again."""


@dataclass(frozen=True)
class Connection:
    """A blocking client that threads may share. Replies are bytes."""

    client: Redis
    address: str
    """Where it leads, without the password."""
    cluster: bool = False
    release: Callable[[], None] = lambda: None

    def tag(self, name: str) -> str:
        """`name` as part of a key: on a cluster in braces, so that such keys share a slot."""
        return f"{{{name}}}" if self.cluster else name

    def explain(self, error: Exception) -> NhsaError:
        """Put one of `REDIS_ERRORS` in the user's words."""
        reconnect_if_demoted(self.client, error)
        text = str(error)
        if _SCRIPT_CHECK in text:
            return ScriptError(
                f"The proxy at {self.address} refuses Lua scripts that hold keys in variables. "
                "Turn that check off; on Alibaba Cloud, set the parameter script_check_enable to 0."
            )
        if _CROSS_SLOT.search(text) and not self.cluster:
            return ScriptError(
                f"Redis at {self.address} is a cluster, on which keys that belong together need a "
                "hash tag. Set NHSA_KEY_PREFIX to spider:{%(spider)s}, and for the task service "
                "NHSA_TASK_KEY_PREFIX to {tasks}."
            )
        if type(error) is ResponseError and ".lua:" in text and not _SERVER_TROUBLE.search(text):
            return ScriptError(f"A script failed in Redis at {self.address}: {redact(text)}")
        return _explain(self.address, error)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn any error of Redis inside the block into an `UnavailableError` or `ScriptError`."""
        try:
            yield
        except REDIS_ERRORS as error:
            raise self.explain(error) from None

    def refuse_eviction(self) -> None:
        """Raise NhsaError if Redis says that, once full, it deletes keys which do not expire."""
        with suppress(*REDIS_ERRORS):  # An ACL user may be denied INFO.
            info = self.client.info("memory")
            policy = str(info.get("maxmemory_policy"))
            if policy.startswith("allkeys") and info.get("maxmemory") != 0:
                raise NhsaError(
                    f"Redis at {self.address} has maxmemory-policy {policy}: when full, it may "
                    "delete the queue. Set it to noeviction, or to volatile-lru if it is also "
                    "a cache."
                )

    def close(self) -> None:
        self.client.close()
        self.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(options: "Options", *, private: bool = True) -> Connection:
    """Connect, and check that Redis answers and is new enough. This blocks.

    Where no setting names a server, use the private one, or with `private=False` the one at
    localhost:6379. A server that is named and cannot be reached is an error, never a fallback.
    """
    protect_data_folder(options.data_dir)
    params = _params(options)
    url = options.text("REDIS_URL") or params.pop("url", None)
    if not url and private and not _ADDRESS_PARAMS & params.keys():
        server = PrivateServer(options.data_dir / "redis")
        connection = Connection(server.client(params), server.address, release=server.release)
    else:
        connection = _open(url, params)
    try:
        with connection.explained():
            connection.client.ping()
            _refuse_if_old(connection)
            if not connection.cluster and _has_slots(connection.client):
                connection = _as_cluster(connection, url, params)
    except BaseException:
        connection.close()
        raise
    return connection


def reconnect_if_demoted(client: Redis, error: Exception) -> None:
    """Drop the idle connections after a READONLY error: their address may have a new primary."""
    if (isinstance(error, ReadOnlyError) or "READONLY" in str(error)) and isinstance(client, Redis):
        client.connection_pool.disconnect(inuse_connections=False)


def _refuse_if_old(connection: Connection) -> None:
    with suppress(ResponseError):  # An ACL user may be denied INFO.
        version = str(connection.client.info("server").get("redis_version", ""))
        major = version.partition(".")[0]
        if major.isdecimal() and int(major) < OLDEST_REDIS:
            raise NhsaError(
                f"Redis at {connection.address} is version {version}, and scrapy-nhsa needs "
                f"{OLDEST_REDIS}.0 or later. Upgrade it, or set REDIS_URL to a newer one."
            )


def _has_slots(client: Redis) -> bool:
    """Whether the server is a cluster's node or proxy. INFO would not tell of every proxy."""
    try:
        client.eval("return redis.call('EXISTS', KEYS[1], KEYS[2])", 2, "spider:a", "spider:b")
    except ClusterDownError:
        return True
    except ResponseError as error:
        return bool(_CROSS_SLOT.search(str(error)))
    return False


def _as_cluster(single: Connection, url: str | None, params: dict[str, Any]) -> Connection:
    """Connect to all nodes of the cluster behind `single`. Keep a proxy, which names no nodes."""
    scheme, _, rest = (url or f"redis://{single.address}").partition("://")
    if scheme in ("redis", "rediss") and not single.client.get_connection_kwargs().get("db"):
        with suppress(UnavailableError):
            nodes = _open(f"{scheme}+cluster://{rest}", params)
            single.close()
            return replace(nodes, address=single.address)
    return replace(single, cluster=True)


def _params(options: "Options") -> dict[str, Any]:
    timeout = options.number("NHSA_REDIS_TIMEOUT", 10, minimum=0.1)
    try:
        given = options.settings.getdict("REDIS_PARAMS")
    except (TypeError, ValueError):
        raise SettingError("REDIS_PARAMS must be a dict of client arguments") from None
    # Protocol 3 begins with HELLO, which old servers and some proxies do not know.
    params = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "protocol": 2, **given}
    # Callers retry for themselves: only they know whether a call is safe to repeat.
    params["retry"] = Retry(NoBackoff(), 0)
    for name in ("decode_responses", "retry_on_timeout", "redis_cls", "encoding"):
        params.pop(name, None)
    if host := options.text("REDIS_HOST"):
        params["host"] = host
    for name, setting in (("port", "REDIS_PORT"), ("db", "REDIS_DB")):
        if options.get(setting) is not None:
            params[name] = options.integer(setting, 0)
    return params


def _open(url: str | None, params: dict[str, Any]) -> Connection:
    place = f"{params.get('host', 'localhost')}:{params.get('port', 6379)}"
    try:
        if not url:
            return Connection(Redis(**params), params.get("unix_socket_path", place))
        address = _address(url)
        for name in ("host", "port", "unix_socket_path"):
            params.pop(name, None)
        client = _from_url(url, params)
        return Connection(client, address, cluster=isinstance(client, RedisCluster))
    except TypeError as error:
        raise SettingError(f"REDIS_URL or REDIS_PARAMS has an unknown option: {error}") from None
    except ValueError:  # Its text may quote a part of the password.
        raise SettingError(
            f"REDIS_URL must be {_URL_FORMS}, with any of /?#@ in the password percent-encoded"
        ) from None
    except REDIS_ERRORS as error:
        raise _explain(address, error.__cause__ or error) from None


def _address(url: str) -> str:
    """Raises `ValueError` for a URL in which a password may have been taken for the host."""
    parts = urlsplit(url)
    path = "" if parts.scheme == "unix" else parts.path
    if "@" in path + parts.query.partition("=")[0] + parts.fragment:
        raise ValueError("a stray @")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _from_url(url: str, params: dict[str, Any]) -> Redis:
    parts = urlsplit(url)
    scheme, _, kind = parts.scheme.partition("+")
    login, _, hosts = parts.netloc.rpartition("@")
    if not kind:
        given = parse_url(url)  # type: ignore[no-untyped-call]
        given.pop("decode_responses", None)
        if given.pop("connection_class", None) and scheme == "rediss":
            given["ssl"] = True
        if scheme == "unix":
            given["unix_socket_path"] = given.pop("path", "")
        return Redis(**params | given)

    params |= parse_url(f"{scheme}://{login}@node?{parts.query}")  # type: ignore[no-untyped-call]
    for name in ("host", "connection_class", "decode_responses"):
        params.pop(name, None)
    if scheme == "rediss":
        params["ssl"] = True
    nodes = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if kind == "cluster":
        params.pop("db", None)
        # The given names may outlast every node's own address, as on Kubernetes.
        params.setdefault("dynamic_startup_nodes", False)
        startup = [ClusterNode(node.hostname, node.port or 6379) for node in nodes]  # type: ignore[no-untyped-call]
        return cast("Redis", RedisCluster(startup_nodes=startup, **params))
    service, _, db = parts.path.strip("/").partition("/")
    if kind != "sentinel" or not service:
        raise ValueError(kind)
    own = {k: v for k, v in params.items() if k.startswith(("ssl", "socket_", "retry", "protocol"))}
    own |= {name: params.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    if db:
        params["db"] = int(db)
    addresses = [(node.hostname or "", node.port or 26379) for node in nodes]
    sentinel = Sentinel(addresses, sentinel_kwargs=own, **params)
    return cast("Redis", sentinel.master_for(unquote(service)))


def _explain(address: str, error: BaseException) -> UnavailableError:
    match error:
        case AuthenticationError():
            problem = "refused the user name or password"
        case MasterNotFoundError() if "AuthenticationError" in str(error):
            problem = "has a sentinel that refused sentinel_username or sentinel_password"
        case NoPermissionError():
            problem = "denies this user a command or key"
        case OutOfMemoryError():
            problem = "is full; raise its maxmemory"
        case ResponseError() if "OOM command not allowed" in str(error):  # In a script, on Redis 6.
            problem = "is full; raise its maxmemory"
        case ResponseError() if "WRONGTYPE" in str(error):
            problem = "holds another kind of value under that key"
        case _:
            problem = "is unavailable"
    cause = redact(_CLIENT_REPR.sub("", str(error))) + certificate_advice(error)
    return UnavailableError(f"Redis at {address} {problem}: {cause}")
