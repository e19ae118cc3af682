"""Choices on a clock that the test sets."""

import pytest

from scrapy_nhsa.proxies import Proxy
from scrapy_nhsa.proxies.pool import ScoredProxy
from scrapy_nhsa.proxies.rotation import Rotation

A, B, NEW = (Proxy("192.0.2.1", port) for port in (1, 2, 3))


@pytest.fixture
def clock():
    return [1000.0]


@pytest.fixture
def rotation(clock):
    rotation = Rotation(10, lambda: clock[0])
    rotation.update([ScoredProxy(A, 100), ScoredProxy(B, 100), ScoredProxy(NEW, 10)])
    return rotation


def chosen(rotation, host="site", avoid=()):
    return {rotation.choose(host, avoid) for _ in range(100)}


def test_a_rest_is_for_one_host_and_doubles(rotation, clock):
    rotation.succeed(rotation.begin(A, "site"), 0.1)
    for rest in (10, 20):
        assert rotation.blame(A, "site", clock[0])
        assert not rotation.blame(A, "site", clock[0] - 1)
        clock[0] += rest - 1
        assert (chosen(rotation), chosen(rotation, "other")) == ({B}, {A, B})
        clock[0] += 1
        assert chosen(rotation) == {A, B}
    assert rotation.take_marks() == [(A, False), (A, False)]


def test_a_retry_avoids_what_failed_on_another_worker(rotation):
    assert chosen(rotation, avoid={A.id}) == {B}
    assert chosen(rotation, avoid={A.id, B.id}) == {NEW}
    assert chosen(rotation, avoid={A.id, B.id, NEW.id}) == {A, B}


def test_slow_and_hanging_proxies_are_passed_over(rotation, clock):
    rotation.succeed(rotation.begin(A, "site"), 0.1)
    rotation.succeed(rotation.begin(B, "site"), 2)
    assert chosen(rotation) == {A}
    hanging = rotation.begin(A, "site")
    clock[0] += 9
    assert chosen(rotation) == {B}
    hanging.finished = True
    clock[0] += 300
    assert chosen(rotation) == {A, B}


def test_when_all_rest_one_request_probes_early(rotation, clock):
    rotation.update([ScoredProxy(A, 100)])
    rotation.blame(A, "site", clock[0])
    assert (rotation.choose("site"), rotation.last_resort("site")) == (None, None)
    clock[0] += 1
    assert [rotation.last_resort("site") for _ in range(2)] == [A, None]


def test_a_proxy_that_has_worked_is_excused_once(rotation, clock):
    rotation.succeed(rotation.begin(A, "site"), 0.1)
    for marks in ([], [(A, False)]):
        rotation.doubt(rotation.begin(A, "site"))
        clock[0] += 1
        rotation.convict(A, "site")
        assert rotation.take_marks() == marks


def test_a_retry_tells_apart_exits_that_differ_only_in_their_passwords(rotation):
    first, second = (Proxy("192.0.2.1", 1, "ann", f"pw_session-{name}") for name in "ab")
    rotation.update([ScoredProxy(first, 100), ScoredProxy(second, 100)])
    assert chosen(rotation, avoid={first.id}) == {second}


def test_a_ban_of_one_exit_does_not_fall_on_others_with_its_id(rotation):
    exits = [Proxy("192.0.2.1", 1, "ann", f"session-{number}") for number in range(2000)]
    rotation.update(ScoredProxy(each, 100) for each in exits)
    assert sum(each.id == exits[0].id for each in exits) > 1
    rotation.doubt(rotation.begin(exits[0], "site"))
    assert rotation.find({exits[0].id}, "site") == exits[:1]
