"""When the daily run is due. The clock is set by hand, and a run's steps are left out."""

import threading
from datetime import datetime, time, timedelta

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.daily.run import DailyRun
from scrapy_nhsa.daily.schedule import Schedule, parse_time
from scrapy_nhsa.daily.state import AlreadyRunningError, DailyResult, DailyState
from tests.support import wait_until


def at(day, hour, minute=0):
    return datetime(2026, 3, day, hour, minute, tzinfo=BEIJING)


class Machine:
    """A data folder and a clock, on which any number of schedules can run."""

    def __init__(self, folder):
        self.folder, self.state = folder, DailyState(folder)
        self.now, self.crawls = at(1, 12), []
        self.other_crawl = self.paused = False
        self.may_end = threading.Event()
        self.may_end.set()

    def schedule(self, **settings):
        given = {"NHSA_DAILY": "06:30", "SPIDER_MODULES": ["spiders"], **settings}
        options = Options(Settings({"NHSA_DATA_DIR": str(self.folder), **given}))
        return Schedule(options, lambda: self.now)

    def step(self, words, lock, log):
        if words[0] == "crawl":
            self.crawls.append(self.now)
            assert self.may_end.wait(90)
        return 0

    def tick(self, moment, *schedules):
        self.now = moment
        for schedule in schedules:
            schedule.tick()
            wait_until(lambda: not self.state.is_running(), "the run's end")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(DailyRun, "_call", machine.step)
    monkeypatch.setattr("scrapy_nhsa.daily.pauses._is_paused", lambda *_: machine.paused)
    monkeypatch.setattr(DailyRun, "must_wait", lambda _: machine.other_crawl)
    monkeypatch.setattr("scrapy_nhsa.daily.run.now", lambda: machine.now)
    return machine


def test_two_services_run_once_a_day_between_them_and_once_after_a_long_sleep(machine):
    first, second = machine.schedule(), machine.schedule()
    for moment in (at(1, 12), at(1, 23, 59), at(2, 6, 29), at(2, 6, 30), at(2, 7), at(9, 5)):
        machine.tick(moment, first, second, first)
    assert machine.crawls == [at(1, 12), at(2, 6, 30), at(9, 5)]
    assert first.next_time() == second.next_time() == at(9, 6, 30)
    machine.tick(at(9, 6, 0), machine.schedule())  # A restart repeats nothing.
    assert len(machine.crawls) == 3


def test_a_run_that_outlasts_the_day_is_not_overlapped(machine):
    first, second = machine.schedule(), machine.schedule()
    machine.may_end.clear()
    first.tick()
    wait_until(lambda: machine.crawls, "the crawl")
    machine.now = at(2, 8)
    first.tick()
    second.tick()
    with pytest.raises(AlreadyRunningError):
        second.start()
    assert first.next_time() == at(2, 8)  # As soon as this one ends, and not tomorrow.
    assert machine.crawls == [at(1, 12)] and machine.state.last().status == "running"
    machine.may_end.set()
    wait_until(lambda: not machine.state.is_running(), "the run's end")
    machine.tick(at(2, 9), second, first)
    assert machine.crawls == [at(1, 12), at(2, 9)]


@pytest.mark.parametrize(
    ("last", "runs"),
    [
        (DailyResult(at(1, 7), "completed"), 0),
        (DailyResult(at(1, 7), "error"), 0),
        (DailyResult(at(1, 7), "running"), 1),  # Its process was killed.
        (DailyResult(at(1, 7) + timedelta(days=900), "completed"), 1),  # The clock was wrong.
    ],
)
def test_what_the_last_run_means_for_a_new_service(machine, last, runs):
    machine.state.record(last)
    machine.tick(at(1, 12), machine.schedule())
    assert len(machine.crawls) == runs


def test_a_run_that_is_due_waits_for_another_crawl_and_leaves_no_trace(machine):
    schedule, machine.other_crawl = machine.schedule(), True
    machine.tick(at(1, 12), schedule)
    assert (machine.crawls, machine.state.last(), schedule.is_due()) == ([], None, True)
    machine.other_crawl = False
    machine.tick(at(1, 13), schedule)
    assert machine.crawls == [at(1, 13)]


@pytest.mark.parametrize(("day_run", "runs"), [(at(1, 7), 2), (at(1, 6), 3)])
def test_finishing_a_crawl_neither_replaces_the_days_run_nor_repeats_it(machine, day_run, runs):
    machine.state.record(DailyResult(day_run, "stopped"))
    for _ in range(2):
        machine.schedule().start(["columns=104"])
        wait_until(lambda: not machine.state.is_running(), "the run's end")
    machine.tick(at(1, 13), machine.schedule())
    assert len(machine.crawls) == runs


def test_a_pause_is_reported_once_for_each_day_that_it_holds_up(machine, bot_server):
    schedule = machine.schedule(NHSA_DIGEST_TO=bot_server.url("webhook"))
    machine.other_crawl = True
    machine.tick(at(1, 12), schedule)
    assert not bot_server.texts["webhook"]
    machine.paused = True
    for moment in (at(1, 13), at(1, 14), at(2, 6), at(2, 7), at(2, 8)):
        machine.tick(moment, schedule)
    assert len(bot_server.texts["webhook"]) == 2 and not machine.crawls


def test_a_damaged_record_counts_as_no_run(machine):
    (machine.folder / "daily.json").write_bytes(b"\0" * 40)
    machine.tick(at(1, 12), machine.schedule())
    assert machine.state.last() == DailyResult(at(1, 12), "completed")


def test_without_a_time_nothing_starts_by_itself(machine):
    schedule = machine.schedule(NHSA_DAILY="")
    machine.tick(at(2, 7), schedule)
    assert (machine.crawls, schedule.next_time()) == ([], None)


def test_a_schedule_outside_the_project_is_refused_at_once(machine):
    with pytest.raises(SettingError, match="scrapy nhsa init"):
        machine.schedule(SPIDER_MODULES=[])


@pytest.mark.parametrize("text", ["06:30", "6:30", " 06：30 ", "６：３０"])
def test_a_time_as_people_type_it(text):
    assert parse_time(text) == time(6, 30, tzinfo=BEIJING)


@pytest.mark.parametrize("text", ["24:00", "6:60", "630", "6:30pm", "6.30", "yes"])
def test_a_bad_time_names_the_option(text):
    with pytest.raises(SettingError, match="--daily"):
        parse_time(text)
