"""The processes that `benchmarks.speed` and `scale` measure with: a site, a relay and workers."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[2]
OURS, THEIRS, MEMORY, JOBDIR = "scrapy-nhsa", "scrapy-redis", "in-memory", "JOBDIR"
CRAWLEE, FEAPDER, CHECKOUT, FLOOR = "Crawlee", "feapder", "other checkout", "no framework"
SYNTHETIC = "synthetic"
_WORKERS = {
    SYNTHETIC: "synthetic_worker",
    CRAWLEE: "crawlee_worker",
    FEAPDER: "feapder_worker",
    FLOOR: "floor_worker",
}


@dataclass(frozen=True)
class Result:
    """One crawl, from the first spider's opening until the last engine has stopped."""

    pages: int
    seconds: float
    cpu_seconds: float
    round_trips: int
    peak_mib: float
    redis_cpu_seconds: float

    @property
    def speed(self):
        return self.pages / self.seconds


def environment():
    """This process's, without settings that would change a contender."""
    own = ("NHSA_", "REDIS_", "SCHEDULER_", "SCRAPY_", "CRAWLEE_", "INFLUXDB_", "REDISDB_")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(own) and not name.lower().endswith("_proxy")
    }
    return kept | {"PYTHONPATH": str(ROOT)}


def compile_package(checkout=ROOT):
    """Write a checkout's bytecode, as installing it would. Else a start may be spent compiling."""
    compileall.compile_dir(checkout / "scrapy_nhsa", quiet=1)


@contextmanager
def _process(module, python=sys.executable, **arguments):
    command = [python, "-m", f"benchmarks.rig.{module}", json.dumps(arguments)]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, cwd=folder, env=environment(), stdin=pipe, stdout=pipe, text=True
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _hear(process):
    if not (line := process.stdout.readline()):
        raise SystemExit(f"{process.args[2]} failed with exit code {process.wait()}")
    return json.loads(line)


@contextmanager
def site(shape, pages, delay=0.0, rows=0):
    """The URL of a site; see `site.py`."""
    with _process("site", shape=shape, pages=pages, delay=delay, rows=rows) as process:
        yield f"http://127.0.0.1:{_hear(process)}"


@contextmanager
def relay(port, milliseconds):
    """A port that leads to `port`, and adds `milliseconds` to each round trip."""
    if not milliseconds:
        yield port
        return
    with _process("relay", port=port, delay=milliseconds / 1000) as process:
        yield _hear(process)


def ping_ms(client):
    times = []
    for _ in range(100):
        began = time.perf_counter()
        client.ping()
        times.append(time.perf_counter() - began)
    return 1000 * median(times)


def crawl(contender, url, redis, *, port=None, workers=1, **task):
    """Run the contender's worker on the server `redis`, through `port` if given."""
    module = _WORKERS.get(contender, "worker")
    task |= {"contender": contender, "url": url, "port": port or redis.port}
    with ExitStack() as stack:
        processes = [stack.enter_context(_process(module, **task)) for _ in range(workers)]
        for process in processes:
            _hear(process)  # It has imported Scrapy, and waits for the others.
        before = _cpu_seconds(redis.client)
        for process in processes:
            print(file=process.stdin, flush=True)
        reports = [_hear(process) for process in processes]
        redis_cpu = _cpu_seconds(redis.client) - before
    if errors := sum(report["errors"] for report in reports):
        raise SystemExit(f"{contender} logged {errors} error(s)")
    return Result(
        pages=sum(report["pages"] for report in reports),
        seconds=max(x["ended"] for x in reports) - min(x["began"] for x in reports),
        cpu_seconds=sum(report["cpu"] for report in reports),
        round_trips=sum(report["round_trips"] for report in reports),
        peak_mib=max(report["peak_mib"] for report in reports),
        redis_cpu_seconds=redis_cpu,
    )


def crawl_whole(contender, url, redis, pages, *, seconds=0, **options):
    """A crawl from empty keys, which must fetch each of the site's `pages` once.

    It is repeated until `seconds` have been measured, and the result is the sum. A shared machine's
    speed swings within seconds, so one short crawl would tell more of that than of the contender.
    """
    results = []
    while not results or sum(result.seconds for result in results) < seconds:
        redis.client.flushall()
        results.append(result := crawl(contender, url, redis, **options))
        if result.pages != pages:
            raise SystemExit(f"{contender} fetched {result.pages} pages of {pages}")
    total = Result(*map(sum, zip(*map(astuple, results), strict=True)))
    return replace(total, peak_mib=max(result.peak_mib for result in results))


def run_command(processes, url, redis, pages):
    """`scrapy nhsa run` on `project.py`. Gives the crawl's result, and the command's seconds."""
    redis.client.flushall()
    command = [sys.executable, "-m", "scrapy", "nhsa", "run", "tables", "-o", "-:jsonl"]
    command += ["--processes", str(processes), "-a", f"url={url}", "-s", f"REDIS_URL={redis.url}"]
    env = environment() | {"SCRAPY_SETTINGS_MODULE": "benchmarks.rig.project"}
    began, cpu, redis_cpu = time.monotonic(), _children_cpu_seconds(), _cpu_seconds(redis.client)
    done = subprocess.run(command, cwd=redis.folder, env=env, capture_output=True, check=False)
    seconds, items = time.monotonic() - began, list(map(json.loads, done.stdout.splitlines()))
    if done.returncode or not pages == len(items) == len({item["url"] for item in items}):
        raise SystemExit(f"{len(items)} items of {pages}:\n{done.stderr.decode()}")
    result = Result(
        pages=pages,
        seconds=max(item["ended"] for item in items) - min(item["began"] for item in items),
        cpu_seconds=_children_cpu_seconds() - cpu,
        round_trips=0,
        peak_mib=0,
        redis_cpu_seconds=_cpu_seconds(redis.client) - redis_cpu,
    )
    return result, seconds


def _children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def _cpu_seconds(client):
    info = client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]
