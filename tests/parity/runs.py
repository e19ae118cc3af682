"""Runs a shape under plain Scrapy, or on several workers under a Redis scheduler."""

import csv
import json
import shutil
from contextlib import ExitStack
from pathlib import Path

from tests.parity.scrapyd import Job, serve_project
from tests.parity.site import VICTIM, open_shop
from tests.support import wait_until
from tests.support.processes import Scrapy

PLAIN, OURS, THEIRS = "plain Scrapy", "scrapy-nhsa", "scrapy-redis"
_SETTINGS = {
    PLAIN: {},
    OURS: {"ADDONS": {"scrapy_nhsa.Addon": 500}},
    THEIRS: {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
    },
}


class Run(ExitStack):
    """A copy of the project in `folder`, and a new shop on `port`."""

    def __init__(self, shape, contender, folder, port, redis_url=None):
        super().__init__()
        self.shape, self.folder, self.workers = shape, folder, {}
        self._write_project(contender, redis_url)
        self.shop = self.enter_context(open_shop(port))
        if shape.scrapyd:
            self._scrapyd = self.enter_context(serve_project(folder, SHOP_URL=self.shop.url))

    def _write_project(self, contender, redis_url):
        shutil.copytree(Path(__file__).with_name("project"), self.folder)
        settings = _SETTINGS[contender] | self.shape.settings
        if self.shape.feed:
            settings["ITEM_PIPELINES"] = {}
        if contender != PLAIN:
            settings |= {"REDIS_URL": redis_url, **self.shape.subclasses}
        if contender == OURS:
            module = self.folder / "shop/scheduling.py"
            module.write_text(module.read_text().replace("scrapy_redis", "scrapy_nhsa"))
        with (self.folder / "shop/settings.py").open("a") as module:
            module.writelines(f"{name} = {value!r}\n" for name, value in settings.items())

    def start(self, name, arguments):
        """Start a worker, which the shop knows by `name`."""
        spider = self.shape.spider or self.shape.name
        if self.shape.scrapyd:
            worker = Job(self._scrapyd, self.folder, spider, arguments, {"USER_AGENT": name})
        else:
            options = [f"-a{key}={value}" for key, value in arguments.items()]
            options += ["-o", self.shape.feed] if self.shape.feed else []
            command = [self.shape.command, spider, *options, "-s", f"USER_AGENT={name}"]
            worker = Scrapy(*command, cwd=self.folder, SHOP_URL=self.shop.url)
        self.callback(worker.kill)
        self.workers[name] = worker
        return worker

    def alone(self):
        """Run each job on one undisturbed worker."""
        self._day_before()
        for number, arguments in enumerate(self.shape.jobs):
            self.start(f"job-{number}", arguments).wait()

    def together(self, *, kill=True):
        """Run the first job on two workers, of which one is killed and started again.

        The kill comes when that worker has finished a few pages and has others in hand, and the
        second one is at work. The other jobs start in between.
        """
        self._day_before()
        first, *others = self.shape.jobs
        victim = self.start(VICTIM, first)
        wait_until(lambda: self.shop.holding.is_set() or not victim.running, "the first pages")
        if not (kill and self.shape.expires):
            self._start_and_await_work("second", first)
        for number, arguments in enumerate(others, 1):
            self._start_and_await_work(f"job-{number}", arguments)
        if kill:
            victim.kill()
            if self.shape.expires:
                self.shop.sessions.clear()
            self.start("restarted", first)
        self.shop.released.set()
        for worker in self.workers.values():
            worker.wait()

    def _day_before(self):
        if self.shape.next_day:
            self.start("yesterday", self.shape.jobs[0]).wait()
            self.shop.day += 1

    def _start_and_await_work(self, name, arguments):
        worker = self.start(name, arguments)

        def is_at_work():
            if self.shape.is_shared:
                return self.shop.fetched[name]
            return "Crawled 0 pages" in worker.log

        wait_until(lambda: is_at_work() or not worker.running, f"work by the {name} worker")

    def items(self):
        """The different items, each as JSON. A media file that an item names must be stored."""
        path = self.folder / (self.shape.feed or "items.jsonl")
        lines = path.read_text().splitlines() if path.exists() else []
        if path.suffix == ".csv":  # Plain Scrapy, too, repeats the header when it appends.
            items = list(csv.DictReader(lines[:1] + [row for row in lines if row != lines[0]]))
        elif path.suffix == ".json":
            items = json.loads("".join(lines) or "[]")
        else:
            items = [json.loads(line) for line in lines]
        for item in items:
            for file in item.get("files", []) + item.get("images", []):
                # Its status tells only whether an earlier try had stored it.
                file["status"] = (self.folder / "media" / file["path"]).stat().st_size
        return {json.dumps(item, sort_keys=True, ensure_ascii=False) for item in items}

    @property
    def logs(self):
        return "\n".join(f"--- {name}\n{each.log[-4000:]}" for name, each in self.workers.items())
