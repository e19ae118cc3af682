"""The task service's speed: python -m benchmarks.tasks throughput|latency|listing"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median, quantiles

from redis import Redis
from rq import Queue

from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.tasks import messages
from scrapy_nhsa.tasks.model import Result, Submission
from scrapy_nhsa.tasks.service import TaskService
from tests.support import ROOT, wait_until
from tests.support.processes import Scrapy
from tests.support.servers import RedisServer
from tests.support.storage import MongoServer, options_of
from tests.support.tasks import TASKS, Deployment, Pages

WARM_UP = 20


class Stopwatch:
    """A gate for `Pages` that notes when each request came, and answers after `delay`."""

    def __init__(self, delay):
        self.delay, self.times = delay, []

    def wait(self, _):
        self.times.append(time.perf_counter())
        time.sleep(self.delay)

    @property
    def speed(self):
        """Requests a second, leaving out a process's start."""
        return (len(self.times) - WARM_UP - 1) / (self.times[-1] - self.times[WARM_UP])


def page(number):
    """A made-up notice, about as large and as slow to extract as a ministry's."""
    pick = random.Random(number).choices
    words = "医疗保障基金参保人员门诊费用结算管理服务通知地区，"
    menu = "".join(f'<li><a href="/col/{n}.html">栏目{n}</a></li>' for n in range(60))
    text = "".join(f"<p><span>{''.join(pick(words, k=120))}。</span></p>" for _ in range(25))
    return (
        f'<html><head><meta charset="utf-8"><title>示例通知{number}</title></head><body>'
        f'<div class="nav"><ul>{menu}</ul></div><div class="content"><h1>示例通知{number}</h1>'
        f'{text}</div><div class="footer">这是编造的页面。</div></body></html>'
    )


def task_workers(folder, urls, processes, store_url):
    with Deployment(folder, NHSA_STORE_URL=store_url) as service:
        for at in range(0, len(urls), 1000):
            batch = {"tasks": [{"url": url} for url in urls[at : at + 1000]]}
            service.client.post(f"{TASKS}/batch", json=batch).raise_for_status()
        workers = [
            Scrapy("nhsa", "worker", cwd=folder, **service.api.env) for _ in range(processes)
        ]
        for worker in workers:
            service.callback(worker.kill)
        yield
        service.wait_until_drained()
        rows = service.client.get("/api/v1/crawl/hourly-metrics").json()
        assert sum(row["completed_tasks"] for row in rows) == len(urls)


def plain_scrapy(folder, urls, processes, _):
    crawls = []
    for n in range(processes):
        (folder / f"{n}.txt").write_text("\n".join(urls[n::processes]))
        spider = ROOT / "benchmarks/task_peers.py"
        crawls.append(Scrapy("runspider", spider, f"-aurls={n}.txt", f"-o{n}.jsonl", cwd=folder))
    yield
    for crawl in crawls:
        crawl.succeed()
    assert sum(path.read_bytes().count(b"\n") for path in folder.glob("*.jsonl")) == len(urls)


def rq_workers(kind):
    def contender(folder, urls, processes, _):
        with RedisServer(folder, "appendonly yes") as server:
            queue = Queue(connection=Redis("127.0.0.1", server.port))
            for url in urls:
                queue.enqueue("benchmarks.task_peers.fetch", url)
            # The job's module is imported before any fork, as RQ advises.
            code = (
                f"import benchmarks.task_peers, redis, rq; rq.{kind}('default', "
                f"connection=redis.from_url('{server.url}')).work(True, logging_level='ERROR')"
            )
            env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "ignore"}
            command = [sys.executable, "-c", code]
            workers = [subprocess.Popen(command, env=env) for _ in range(processes)]
            yield
            assert not any(worker.wait() for worker in workers)
            assert len(queue.finished_job_registry) == len(urls)

    return contender


CONTENDERS = {
    "tasks": task_workers,
    "Scrapy": plain_scrapy,
    "RQ": rq_workers("Worker"),
    "RQ SimpleWorker": rq_workers("SimpleWorker"),
}


def measure(contender, folder, arguments, store_url):
    """A contender yields once it runs, and then checks that it has kept every result."""
    watch = Stopwatch(arguments.delay / 1000)
    with Pages() as pages:
        urls = [pages.add(page(number), gate=watch) for number in range(arguments.pages)]
        for _ in contender(
            Path(tempfile.mkdtemp(dir=folder)), urls, arguments.processes, store_url
        ):
            wait_until(lambda: len(watch.times) >= len(urls), "all pages", 900)
    return watch.speed


def throughput(folder, arguments, new_store):
    speeds = {name: [] for name in CONTENDERS if name not in arguments.without}
    for _ in range(arguments.rounds):
        for name, values in speeds.items():
            values.append(measure(CONTENDERS[name], folder, arguments, new_store()))
    for name, values in speeds.items():
        ratios = [ours / theirs for ours, theirs in zip(speeds["tasks"], values, strict=True)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(
            f"{name:16}{median(values):6.1f} pages/s   tasks/this {median(ratios):.2f} ({spread})"
        )


def latency(folder, arguments, new_store):
    watch, pause = Stopwatch(0), random.Random(6)
    waits = {"submitted -> processing": [], "POST sent -> request at the site": []}
    with Pages() as pages, Deployment(folder, NHSA_STORE_URL=new_store()) as service:
        service.worker()
        service.run(pages.add())
        for _ in range(100):
            time.sleep(pause.uniform(0.1, 0.2))  # It falls idle, at any phase of its polling.
            sent = time.perf_counter()
            task_id = service.submit(pages.add(gate=watch))
            time.sleep(0.15)
            task = service.wait(task_id)
            created, started = (
                datetime.fromisoformat(task[f"{x}_at"]) for x in ("created", "started")
            )
            seconds = (started - created).total_seconds(), watch.times[-1] - sent
            for values, value in zip(waits.values(), seconds, strict=True):
                values.append(1000 * value)
    for name, values in waits.items():
        high = quantiles(values, n=20)[-1]
        print(
            f"{name}: median {median(values):.0f} ms, 95% {high:.0f} ms, most {max(values):.0f} ms"
        )


def fill(service, count):
    model = messages.new_task(Submission(url="http://pages.test/"), service.vault, None, {})
    result = Result(title="示例通知", content="这是编造的正文。" * 10)

    def task(n):
        moment = model.created_at - timedelta(seconds=count - n)
        fields = {
            "id": str(uuid.uuid4()),
            "status": "failed" if n % 47 == 0 else "completed",
            "platform": f"platform-{n % 10}",
            "session_id": f"session-{n // 100}",
            "result": result,
            **dict.fromkeys(["created_at", "updated_at", "completed_at"], moment),
        }
        return model.model_copy(update=fields)

    for at in range(0, count, 10_000):
        service.store.add([task(n) for n in range(at, min(at + 10_000, count))])


def listing(folder, arguments, new_store):
    queries = [
        {},
        {"status": "completed"},
        {"status": "failed"},
        {"platform": "platform-3"},
        {"platform": "platform-3", "status": "failed"},
        {"session_id": "session-7"},
    ]
    with ExitStack() as stack:
        redis, services = stack.enter_context(RedisServer(folder / "redis")), []
        for count in (10_000, arguments.stored):
            options = options_of(
                REDIS_URL=redis.url, NHSA_DATA_DIR=folder / str(count), NHSA_STORE_URL=new_store()
            )
            connection = stack.enter_context(connect(options))
            services.append(stack.enter_context(TaskService(options, connection)))
            fill(services[-1], count)
        print(f"{'median ms among':50}{10_000:>9}{arguments.stored:>9}  ratio")
        for query in queries:
            times = [], []
            for _ in range(300):
                for service, values in zip(services, times, strict=True):
                    began = time.perf_counter()
                    assert len(service.list(**query).tasks) == 10
                    values.append(1000 * (time.perf_counter() - began))
            few, many = map(median, times)
            print(f"{query!s:50}{few:9.2f}{many:9.2f}{many / few:7.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, latency, listing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--store", choices=["sqlite", "mongodb"], default="sqlite")
    parser.add_argument("--pages", type=int, default=400)
    parser.add_argument("--delay", type=float, default=20, help="ms that the site takes to answer")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", nargs="*", default=[], choices=list(CONTENDERS)[1:])
    parser.add_argument("--stored", type=int, default=1_000_000)
    given = parser.parse_args()
    with ExitStack() as opened:
        scratch = Path(opened.enter_context(tempfile.TemporaryDirectory()))
        mongo = given.store == "mongodb" and opened.enter_context(MongoServer(scratch / "mongo"))
        parts[given.part](scratch, given, mongo.new_url if mongo else str)
