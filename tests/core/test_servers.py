"""Which Redis servers work: old ones, and clusters behind one address."""

import re

import pytest
from redis.exceptions import ResponseError
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import JoinOptions
from scrapy_nhsa.redis.connection import ScriptError, connect
from tests.support import ROOT, wait_until
from tests.support.relay import Relay
from tests.support.servers import RedisServer, needs_redis_7
from tests.support.storage import options_of
from tests.support.topologies import Cluster


def options(**settings):
    return Options(Settings(settings))


def join(connection, settings, spider="shop"):
    keys = Keys.of(spider, settings, connection)
    QueueClient(connection, keys, 30).join(JoinOptions())
    return keys


def test_a_server_older_than_6_is_refused_by_name(redis_server):
    def as_version_5(reply):
        return re.sub(rb"redis_version:\d", b"redis_version:5", reply)

    with Relay(redis_server.port) as relay:
        relay.rewrite_reply = as_version_5
        with pytest.raises(NhsaError, match=r"is version 5\.\d+\.\d+, .* needs 6\.0 or later"):
            connect(options(REDIS_URL=relay.url))


@needs_redis_7
def test_no_command_is_newer_than_redis_6_0(redis_server):
    """The oldest server that the tests can get is 6.2, so Redis's own list has to tell."""
    with connect(options(REDIS_URL=redis_server.url)) as connection:
        connection.client.response_callbacks.clear()
        docs = connection.client.execute_command("COMMAND", "DOCS")
    since = {
        name.decode(): facts[facts.index(b"since") + 1]
        for name, facts in zip(docs[::2], docs[1::2], strict=True)
    }
    newer = {name for name, version in since.items() if version > b"6.0.0"}
    assert {"smismember", "lpos", "getdel"} <= newer
    methods = "|".join(newer - {"copy", "reset"})  # Many Python objects have those two.
    commands = "|".join(newer).upper() + "|BYSCORE|BYLEX|GT|LT|PXAT|EXAT"
    used = re.compile(rf"\.({methods})\(|['\"]({commands})['\"]|^#!lua|\.[lr]pop\(.+,")

    sources = [*ROOT.glob("scrapy_nhsa/**/*.py"), *ROOT.glob("scrapy_nhsa/**/*.lua")]
    sources.remove(ROOT / "scrapy_nhsa/engine/traits/calls.py")  # Its COPY is Python's opcode.
    assert [
        (path.name, found[0]) for path in sources if (found := used.search(path.read_text()))
    ] == []


@pytest.mark.slow
def test_a_cluster_client_remembers_the_address_that_it_was_given(tmp_path):
    with Cluster(tmp_path, "spider:{shop}") as cluster:
        given = f"localhost:{cluster.replica.port}"
        with connect(options_of(REDIS_URL=f"redis+cluster://{given}")) as connection:
            connection.client.nodes_manager.initialize()
            assert len(connection.client.nodes_manager.startup_nodes) == 1


def test_one_address_of_a_cluster_reaches_every_node(tmp_path):
    with Cluster(tmp_path, "spider:{shop}") as cluster:
        port = cluster.replica.port
        for way in (
            {"REDIS_URL": cluster.replica.url},
            {"REDIS_HOST": "127.0.0.1", "REDIS_PORT": port},
        ):
            with connect(settings := options(**way)) as connection:
                for spider in ("shop", "a", "b", "c"):
                    join(connection, settings, spider)

        assert cluster.primary.client.hlen("spider:{shop}:workers") == 2


@pytest.fixture
def lone_node(tmp_path):
    """A cluster of one node that, like a managed proxy, will not tell of its nodes."""
    with RedisServer(tmp_path, "cluster-enabled yes") as node:
        node.client.execute_command("CLUSTER ADDSLOTS", *range(16384))
        wait_until(lambda: node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        node.client.execute_command("ACL", "SETUSER", "u", "on", ">p", "~*", "+@all", "-cluster")
        yield node


@pytest.mark.slow
def test_behind_a_proxy_the_keys_get_a_hash_tag_or_the_error_names_one(lone_node):
    url = f"redis://u:p@127.0.0.1:{lone_node.port}"
    with connect(settings := options(REDIS_URL=url)) as connection:
        assert join(connection, settings).prefix == "spider:{shop}"

    # A user who may not use the keys of the probe cannot find out.
    lone_node.client.execute_command("ACL", "SETUSER", "u", "resetkeys", "~shop:*")
    with connect(settings := options(REDIS_URL=url, NHSA_KEY_PREFIX="shop:1")) as connection:
        advice = re.escape("NHSA_KEY_PREFIX to spider:{%(spider)s}")
        with pytest.raises(ScriptError, match=advice):
            join(connection, settings)


def test_a_proxy_that_checks_scripts_is_named(redis_server):
    refusal = ResponseError("bad lua script for redis cluster, all the keys that the script uses")

    with connect(options(REDIS_URL=redis_server.url)) as connection:
        error = connection.explain(refusal)

    assert isinstance(error, ScriptError)
    assert "script_check_enable to 0" in str(error)
