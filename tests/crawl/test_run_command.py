"""`scrapy nhsa run`: several processes, one run."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

from tests.support import ROOT, wait_until

SPIDER = """
import os, signal, time
from pathlib import Path
import psutil
from scrapy.extensions.feedexport import BlockingFeedStorage
from tests.support import tree_spider

def first_time(name):
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

def is_first_worker():
    started = [(each.create_time(), each.pid) for each in psutil.Process().parent().children()]
    return min(started)[1] == os.getpid() and first_time("early")

class Remote(BlockingFeedStorage):
    def __init__(self, uri, feed_options):
        self.name = Path(uri).name

    def _store_in_thread(self, file):
        file.seek(0)
        Path(self.name).write_bytes(file.read())

FEED_STORAGES = {"remote": Remote}
SPIDER_MODULES = ["tree_project"]

class Spider(tree_spider.TreeSpider):
    name, colour, fatal, late = "tree", "", "", ""

    def __init__(self, **arguments):
        super().__init__(**arguments)
        if self.late and not is_first_worker():  # The others wait for that one to find the run.
            while not Path("closed").exists():
                time.sleep(0.05)

    async def start(self):
        if self.fatal == "start":
            os._exit(3)
        yield tree_spider.Request(f"{self.site}/0")

    def on_page(self, path):
        if path == self.fatal and first_time("killed"):
            os.kill(os.getpid(), signal.SIGKILL)

    async def before_storing(self, item):
        item["passed_on"] = f"{self.colour} {self.settings['SHADE']}"

    def closed(self, reason):
        Path("closed").touch()
"""


@pytest.fixture
def env(crawl, tmp_path):
    (tmp_path / "tree_project.py").write_text(SPIDER)
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = tree_project\n")
    crawl.site.pages = 60
    return {"SITE": crawl.site.url, "ITEMS": str(crawl.item_file), "REDIS_URL": crawl.redis_url}


@pytest.fixture
def run(scrapy, env):
    def start(*options, processes=2, spider="tree"):
        return scrapy("nhsa", "run", spider, "--processes", processes, *options, **env)

    return start


def workers(redis):
    return redis.hlen("spider:tree:workers")


def test_processes_share_the_run_its_options_and_its_feeds(run, crawl, tree, redis, tmp_path):
    both_joined = tree.hold("/0")
    feeds = ["items.json", "items.jsonl", "-:jsonl", "remote://bucket/upload.jsonl"]
    command = run(
        *("-a", "colour=dark red", "-s", "SHADE=2"),
        *(word for feed in feeds for word in ("-O", feed)),
    )
    wait_until(lambda: workers(redis) == 2 or not command.running, "two workers")
    both_joined.set()

    command.succeed()

    crawl.assert_once()
    texts = [(tmp_path / name).read_text() for name in ("items.jsonl", "upload.jsonl")]
    for items in (
        json.loads((tmp_path / "items.json").read_text()),
        *(list(map(json.loads, text.splitlines())) for text in (*texts, command.stdout)),
    ):
        assert Counter(item["path"] for item in items) == Counter(tree.paths)
        assert {item["passed_on"] for item in items} == {"dark red 2"}
    assert set(re.findall(r"^\[(\d)\] .*Spider closed", command.log, re.MULTILINE)) == {"1", "2"}
    assert command.log.endswith("The run is complete. Pages crawled: 60.\n")


def test_a_killed_worker_is_replaced_by_one_that_does_not_flush(run, crawl, tree):
    command = run("-a", "fatal=/55", "-s", "SCHEDULER_FLUSH_ON_START=1", processes=1).succeed()

    crawl.assert_whole()
    assert tree.counts["/0"] == 1 and tree.counts["/55"] == 2
    assert "Worker 1 was ended by a signal (Killed); starting another." in command.log


def test_a_feed_is_whole_although_its_writer_was_killed(run, tmp_path):
    run("-a", "fatal=/55", "-O", "items.json", processes=1).succeed()

    assert len(json.loads((tmp_path / "items.json").read_text())) == 60


def test_a_process_that_is_late_begins_no_second_run_and_failures_exit_1(run, crawl, tree):
    tree.answers["/59"] = 403

    command = run("-a", "late=yes", "-s", "SCHEDULER_PERSIST=0")

    assert command.wait() == 1
    assert not tree.repeats and len(tree.counts) == 60
    assert "Error: 1 request(s) failed, the last: " in command.log.splitlines()[-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_workers_stop_cleanly_with_their_supervisor(run, crawl, tree, redis, number):
    tree.pages, tree.fanout, tree.delay = 10_000, 2, 0.05
    command = run()
    wait_until(lambda: workers(redis) == 2 and crawl.items, "two workers")

    command.signal(number)

    assert command.wait() == (0 if number == signal.SIGINT else -number)
    wait_until(lambda: workers(redis) == 0, "the workers to leave")
    assert crawl.command("status", "--json").json()["status"] == "stopped"
    assert set(crawl.items) == set(tree.counts) and not redis.hlen("spider:tree:leases")
    assert ("The same command resumes the run." in command.log) == (number == signal.SIGINT)


def test_a_second_ctrl_c_kills_the_workers_under_one_bar(env, tree, tmp_path):
    tree.hold("/7")
    terminal, screen = pty.openpty()
    os.set_blocking(terminal, False)
    shown = bytearray()

    def shows(text):
        with suppress(OSError):
            shown.extend(os.read(terminal, 2**16))
        return text in shown

    command = [sys.executable, "-m", "scrapy", "nhsa", "run", "tree", "--processes", "1"]
    env = {**os.environ, **env, "PYTHONPATH": str(ROOT), "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=screen) as process:
        try:
            wait_until(lambda: shows(b"59/60"), "the bar")
            process.send_signal(signal.SIGINT)
            wait_until(lambda: shows(b"Ctrl-C again"), "the stop")
            process.send_signal(signal.SIGINT)
            wait_until(lambda: shows(b"The workers were killed."), "the end")
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(terminal), os.close(screen)
    assert b"INFO" not in shown


def test_it_gives_up_on_workers_that_keep_dying(env, tmp_path, monkeypatch, capfd):
    from scrapy_nhsa.commands.runs import supervisor

    monkeypatch.setattr(supervisor, "MOST_VAIN_RESTARTS", 1)
    monkeypatch.chdir(tmp_path)
    for name, value in (env | {"PYTHONPATH": str(ROOT)}).items():
        monkeypatch.setenv(name, value)
    processes = supervisor.Supervisor(1, ["crawl", "tree", "-a", "fatal=start", "--nolog"])

    list(processes.run())

    assert [worker.died for worker in processes.ended] == [True, True]
    assert "Worker 2 exited with code 3; giving up" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--processes", "0"], "--processes must be from 1"),
        (["-a", "colour"], "-a takes NAME=VALUE"),
        (["-o", "items.doc"], "Unrecognized output format"),
        (["-s", "SCHEDULER=scrapy.core.scheduler.Scheduler"], "each process would crawl"),
    ],
)
def test_what_cannot_work_is_one_error_and_no_restart(run, tree, options, cause):
    command = run(*options, processes=1)

    assert command.wait() == 1
    assert re.fullmatch(f"Error: .*{cause}.*", command.log.splitlines()[-1]), command.log
    assert not tree.hits and "starting another" not in command.log


def test_the_nhsa_crawl_prints_one_summary(nhsa_project, demo_site):
    command = nhsa_project.scrapy(
        "nhsa", "run", "nhsa", "--processes", 2, NHSA_BASE_URL=demo_site.url, NHSA_RATE_LIMIT=0
    ).succeed()

    assert command.stdout.count("Documents: ") == 1 and "The crawl is complete." in command.stdout
    assert len(nhsa_project.documents()) == len(demo_site.expected())
