"""The private Redis starts again after a power cut has damaged its files."""

import os
import shutil

import pytest

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.redis.supervisor import try_lock
from tests.support import wait_until
from tests.support.storage import options_of


@pytest.fixture(autouse=True, params=["redis-server", "redis8-server", "valkey-server"])
def each_server(request, tmp_path_factory, monkeypatch):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    folder = tmp_path_factory.mktemp("bin")
    (folder / "redis-server").symlink_to(program)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("LANG", "zh_XX.UTF-8")  # A locale that no machine has.
    monkeypatch.delenv("LC_ALL", raising=False)


def wait_for_the_end(folder):
    with (folder / "server.lock").open() as lock:
        wait_until(lambda: try_lock(lock), "the private server to stop")


@pytest.fixture
def folder(tmp_path):
    """Of a stopped server with a key `first`, and then `last`, written by a script with another."""
    with connect(options_of(NHSA_DATA_DIR=tmp_path)) as connection:
        connection.client.set("first", "whole")
        connection.client.eval("redis.call('SET', 'a', 'b') redis.call('SET', 'last', 'value')", 0)
    wait_for_the_end(tmp_path / "redis")
    return tmp_path / "redis"


def keys_after_a_start(folder):
    with connect(options_of(NHSA_DATA_DIR=folder.parent)) as connection:
        keys = {key.decode() for key in connection.client.scan_iter()}
    wait_for_the_end(folder)
    return keys


@pytest.mark.parametrize(("zeroed", "keys"), [(0, {"first", "a", "last"}), (20, {"first"})])
def test_a_zeroed_tail_is_cut_off(folder, caplog, zeroed, keys):
    [path] = folder.rglob("*.aof")
    path.write_bytes(path.read_bytes()[: -zeroed or None] + bytes(3 * 2**19))
    assert keys_after_a_start(folder) == keys
    assert "cut before the damage" in caplog.text


@pytest.mark.parametrize("pattern", ["*.aof", "*.rdb", "*.manifest"])
def test_files_with_other_damage_are_set_aside_and_fail_the_command(folder, pattern):
    if not (path := next(folder.rglob(pattern), None)):
        pytest.skip("Redis before 7 has one file")
    path.write_bytes(damaged := bytes(20) + path.read_bytes()[20:])
    with pytest.raises(NhsaError, match=r"cannot be mended.*restore BACKUP") as refusal:
        keys_after_a_start(folder)
    assert keys_after_a_start(folder) == set()
    [kept] = folder.glob(f"damaged-*/**/{pattern}")
    assert kept.read_bytes() == damaged and str(folder / "damaged-") in str(refusal.value)
