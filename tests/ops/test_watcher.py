"""The alerts' thresholds, ledgers and delivery, in this process."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from scrapy_nhsa.core.notify import open_channels
from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.tasks.queue import TaskFigures, TaskWorker
from scrapy_nhsa.web.alerts.ledger import MongoLedger, RedisLedger, SqliteLedger
from scrapy_nhsa.web.alerts.rules import task_conditions
from scrapy_nhsa.web.alerts.watcher import AlertWatcher, Condition
from scrapy_nhsa.web.settings import WebSettings
from tests.support.storage import options_of

IDLE, FULL = (TaskWorker("w", "host", 1, held, slots=5) for held in (4, 5))
QUIET = TaskFigures(300, {}, 0, 0, [IDLE], completed=0, failed=0, retried=0, seconds_spent=0)


@pytest.mark.parametrize(
    ("facts", "bad"),
    [
        ({}, set()),
        ({"completed": 90, "failed": 10, "retried": 50}, set()),
        ({"completed": 89, "failed": 10}, {"failure_rate"}),
        ({"queued": {"high": 1, "low": 999}}, set()),
        ({"queued": {"high": 1, "low": 1000}}, {"queue_length"}),
        ({"completed": 1, "retried": 1, "seconds_spent": 120}, set()),
        ({"completed": 1, "retried": 1, "seconds_spent": 121}, {"mean_time"}),
        ({"workers": [FULL, IDLE]}, set()),
        ({"workers": [FULL, FULL]}, {"workers_busy"}),
        ({"workers": []}, set()),
        ({"workers": [], "queued": {"low": 1}}, {"workers_busy"}),
    ],
)
def test_the_default_thresholds(facts, bad):
    conditions = list(task_conditions(replace(QUIET, **facts), WebSettings(options_of())))
    assert {condition.alert for condition in conditions if condition.bad} == bad
    assert {r.alert: r.patience for r in conditions if r.patience} == {"workers_busy": 300}


@pytest.fixture(params=["redis", "sqlite", "mongodb"])
def ledger(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "redis":
            options = options_of(REDIS_URL=request.getfixturevalue("redis_server").url)
            yield RedisLedger(stack.enter_context(connect(options)), "alerts")
        elif request.param == "sqlite":
            yield stack.enter_context(closing(SqliteLedger(tmp_path / "alerts")))
        else:
            yield stack.enter_context(closing(MongoLedger(request.getfixturevalue("mongo_url"))))


def test_a_ledger_has_one_owner_and_hands_on_what_was_told(ledger):
    assert ledger.hold("a", 600, "first") == "first"
    assert ledger.hold("b", 600, "b's own") is None
    assert ledger.hold("a", 0, "$second") == "$second"
    assert ledger.hold("b", 600, "b's own") == "$second"
    assert ledger.hold("a", 600, "stale") is None


class Scene:
    """Watchers of one alert, on a clock that the test moves."""

    def __init__(self, folder, bot_server):
        self.now, self.bad, self.patience = 1000.0, False, 0
        self.folder, self.bots = folder, bot_server

    def watcher(self, *kinds):
        def read():
            return [Condition("made_up", "示例", self.bad, "Made up.", self.patience)]

        channels = open_channels(map(self.bots.url, kinds), "NHSA_ALERT_TO")
        return AlertWatcher(read, SqliteLedger(self.folder / "alerts"), channels, interval=100)

    def run(self, watcher, *states):
        for self.bad in states:
            watcher.check()
            self.now += 100

    def said(self, kind):
        return [text.split()[2].rstrip(":") for text in self.bots.texts[kind]]


@pytest.fixture
def scene(tmp_path, bot_server, monkeypatch):
    scene = Scene(tmp_path, bot_server)
    clock = type("Clock", (), {"monotonic": lambda: scene.now})
    monkeypatch.setattr("scrapy_nhsa.web.alerts.watcher.time", clock)
    return scene


def test_one_blip_neither_begins_nor_ends_an_alert(scene):
    watcher = scene.watcher("wecom")
    scene.run(watcher, False, True, False, False)
    assert scene.said("wecom") == []
    scene.run(watcher, True, True, False, True, True)
    assert scene.said("wecom") == ["ALERT"]


def test_patience_counts_unbroken_time_and_a_successor_does_not_repeat(scene):
    scene.patience = 300
    first = scene.watcher("dingtalk")
    scene.run(first, True, True, True, False, True, True, True)
    assert scene.said("dingtalk") == []
    scene.run(first, True)
    assert scene.said("dingtalk") == ["ALERT"]

    first.close()
    scene.run(scene.watcher("dingtalk"), *[True] * 5, False, False)
    assert scene.said("dingtalk") == ["ALERT", "RESOLVED"]


def test_a_refusal_with_http_200_is_sent_again_to_that_bot_alone(scene, bot_server):
    bot_server.script.append((200, {"errcode": 400102, "errmsg": "too fast"}))
    watcher = scene.watcher("dingtalk", "wecom")
    scene.run(watcher, True, True, True)
    assert (scene.said("dingtalk"), scene.said("wecom")) == ([], ["ALERT"])
    scene.run(watcher, *[True] * 10)
    assert (scene.said("dingtalk"), scene.said("wecom")) == (["ALERT"], ["ALERT"])
