"""Makes `format-2/`: small stores as the release at commit 8f2ef46 wrote them.

Run it with the Python of that commit, with `redis-server` and `mongod` on PATH:

    git worktree add ../release 8f2ef46 && make -C ../release .venv/.test
    ../release/.venv/bin/python tests/released/make.py

The data stands for what users have on their disks, so it is never made again to pass a test.
That commit has the script that made `format-1/` with the first release, d8bb8e3.
"""

import itertools
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import scenes
from bson import json_util
from pymongo import MongoClient
from redis import Redis
from scrapy.settings import Settings

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.pool import ProxyPool
from scrapy_nhsa.tasks.model import Result, Submission
from scrapy_nhsa.tasks.states import TryResult
from scrapy_nhsa.web.services import Services

HERE = Path(__file__).resolve().parent
OUT = HERE / "format-2"
SECRETS = {
    "secret_key": "a-made-up-key-for-the-tests-only",
    "api_token": "a-made-up-token-for-the-tests-only",
}
WORDS = ("医保支付比例为61%", "二甲双胍片", "长期护理保险")


def write(name, value):
    text = json.dumps(value, ensure_ascii=False, indent=1) + "\n"
    (OUT / name).write_text(text, errors="backslashreplace")


@contextmanager
def server(*command):
    """Start a server on a free port, which takes the place of PORT, and give that port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [part.replace("PORT", str(port)) for part in command]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process,
    ):
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port
        finally:
            process.kill()


class Project:
    """A project on a Redis database of its own, and the made-up site that it crawls."""

    def __init__(self, stack, redis_url, respond):
        self.path = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.data = self.path / "data"
        self.redis = Redis.from_url(
            redis_url, decode_responses=True, encoding_errors="surrogateescape"
        )
        self._respond, self._before = respond, lambda target: None
        self.url = stack.enter_context(serve(self._answer))
        self.env = {"REDIS_URL": redis_url, "NHSA_BASE_URL": self.url, "NHSA_RATE_LIMIT": "0"}
        self.run("nhsa", "init", ".")

    def _answer(self, target, fields):
        self._before(target)
        return self._respond(urlsplit(target).path, fields)

    def start(self, *arguments, **env):
        env = {**os.environ, "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": "", **self.env, **env}
        command = [sys.executable, "-B", "-m", "scrapy", *map(str, arguments), "-L", "ERROR"]
        return subprocess.Popen(command, cwd=self.path, env=env, stdout=subprocess.PIPE)

    def run(self, *arguments, **env):
        process = self.start(*arguments, **env)
        output = process.communicate()[0]
        assert process.returncode == 0, arguments
        return output

    def kill(self, *arguments, match, after):
        """Kill a crawl once `after` requests with `match` are answered, and the next ones hang."""
        seen, due, dead = itertools.count(), threading.Event(), threading.Event()

        def hold(target):
            if match in target and next(seen) >= after:
                due.set()
                dead.wait()

        self._before = hold
        process = self.start(*arguments)
        assert due.wait(120)
        time.sleep(5)  # What was answered is acknowledged meanwhile.
        process.kill()
        process.wait()
        dead.set()

    def services(self, **env):
        settings = {"NHSA_DATA_DIR": str(self.data), **self.env, **env}
        return Services(Options(Settings(settings, "cmdline")))

    def hide_this_machine(self):
        for key in self.redis.keys("*:workers"):
            for worker, text in self.redis.hgetall(key).items():
                facts = json.loads(text)
                for name in ("host", "machine"):
                    text = text.replace(json.dumps(facts[name]), f'"made-up-{name}"')
                self.redis.hset(key, worker, text)

    def save_keys(self, name):
        self.hide_this_machine()
        readers = {
            "string": self.redis.get,
            "hash": self.redis.hgetall,
            "list": lambda key: self.redis.lrange(key, 0, -1),
            "set": lambda key: sorted(self.redis.smembers(key)),
            "zset": lambda key: dict(self.redis.zrange(key, 0, -1, withscores=True)),
        }
        kinds = {key: self.redis.type(key) for key in sorted(self.redis.keys())}
        keys = {key: {kind: readers[kind](key)} for key, kind in kinds.items()}
        write(name, {"site": self.url, "keys": keys})


def add_tasks(services):
    """One task each that completed, failed and was cancelled, and one that waits."""
    tasks = services.tasks
    page = "pages/00/made-up.html"
    services.files.put(page, b"<p>A made-up page</p>")
    outcomes = [TryResult(1, Result(title="示例"), page), TryResult(1, error="404", permanent=True)]
    for number, outcome in enumerate(outcomes):
        tasks.submit(Submission(url=f"http://site.test/{number}"))
        tasks.claims.report(tasks.claims.take("worker").id, "worker", outcome)
    tasks.cancel(tasks.submit(Submission(url="http://site.test/cancelled")).id)
    tasks.submit(Submission(url="http://site.test/waits", metadata={"token": "made-up"}), "key-1")
    return [task.model_dump(mode="json") for task in tasks.list().tasks]


def make_installation(project, site, mongo_url):
    """An archive with history, a crawl killed among its articles, proxies, tasks and backups."""
    project.data.mkdir()
    for name, text in SECRETS.items():
        (project.data / name).write_text(text)
    project.run("crawl", "nhsa")
    scenes.revise(site)
    project.run("crawl", "nhsa", "-a", "refresh=all")
    scenes.grow(site)
    project.kill("crawl", "nhsa", match="/art/", after=2)
    project.hide_this_machine()
    project.run("nhsa", "copy", NHSA_STORE_URL=mongo_url)
    expected = {"changes": json.loads(project.run("nhsa", "changes", "--all", "--json"))}

    with project.services(NHSA_STORE_URL=mongo_url, REDIS_URL=project.env["REDIS_URL"] + "0") as on:
        expected["mongodb_tasks"] = add_tasks(on)
    with project.services() as services:
        expected["tasks"] = add_tasks(services)
        pool = ProxyPool(services.connection)
        proxies = [Proxy.parse(f"made:up@127.0.0.1:{port}") for port in (1, 2, 3)]
        pool.add(proxies, "a made-up list")
        pool.mark([(proxies[0], True), (proxies[1], False)])
        expected["proxies"] = [entry.describe() for entry in pool.entries()]
        services.index.update()
        expected["search"] = {words: sorted(services.index.ids(words)) for words in WORDS}
        expected["records"] = [record.to_dict() for record in services.archive.records()]
        expected["runs"] = {run.id: run.status for run in services.archive.runs()}
    write("expected.json", expected)
    project.save_keys("redis-installation.json")

    project.run("nhsa", "backup", OUT / "backup-sqlite.zip")
    mongo_backup = ("nhsa", "backup", OUT / "backup-mongodb.zip", "--skip", "redis")
    project.run(*mongo_backup, NHSA_STORE_URL=mongo_url)
    with MongoClient(mongo_url) as client:
        db = client.get_database()
        rows = {name: list(db[name].find()) for name in sorted(db.list_collection_names())}
        write("mongodb.json", json.loads(json_util.dumps(rows)))
    for path in project.data.glob("*.sqlite3"):
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copytree(project.data, OUT / "folder")


def kill_shop(shop, name, *arguments):
    (shop.path / "scrapy.cfg").unlink()  # It runs outside any project.
    spider = ("runspider", HERE / "scenes.py", "-s", f"SHOP_URL={shop.url}/")
    shop.kill(*spider, *arguments, match="/page/", after=4)
    shop.save_keys(name)


def main():
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    os.chdir(OUT)  # In the checkout, child processes would import its code.
    redis = ("redis-server", "--bind", "127.0.0.1", "--port", "PORT", "--save", "")
    mongod = ("mongod", "--dbpath=.", "--bind_ip=127.0.0.1", "--port=PORT", "--nounixsocket")
    with ExitStack() as stack:
        redis_url = f"redis://127.0.0.1:{stack.enter_context(server(*redis))}"
        mongo_url = f"mongodb://127.0.0.1:{stack.enter_context(server(*mongod))}/nhsa"
        site = scenes.first_site()
        make_installation(Project(stack, f"{redis_url}/1", site.reply), site, mongo_url)

        lists = Project(stack, f"{redis_url}/2", scenes.long_site().reply)
        lists.kill("crawl", "nhsa", match="dataproxy", after=0)
        lists.save_keys("redis-lists.json")

        kill_shop(Project(stack, f"{redis_url}/3", scenes.shop), "redis-shop.json")

        shop = Project(stack, f"{redis_url}/4", scenes.shop)
        kill_shop(shop, "redis-compact.json", "-s", "NHSA_SEEN=compact", "-O", "items.jsonl")
        shutil.copy(shop.path / "items.jsonl", OUT)


if __name__ == "__main__":
    main()
