import gc
import os
import signal
import sys
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

sys.dont_write_bytecode = False  # Or each of pytest's workers would rewrite every test file.
pytest.register_assert_rewrite("tests.support")

from tests.support import ROOT  # noqa: E402
from tests.support.processes import forking  # noqa: E402
from tests.support.servers import free_port  # noqa: E402

pytest_plugins = [
    f"tests.support.{path.stem}"
    for path in sorted((ROOT / "tests/support").glob("*.py"))
    if "@pytest.fixture" in path.read_text()
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

# Nothing of the developer's own set-up reaches a test, and no test reaches the real site.
for name in list(os.environ):
    if name.startswith(("NHSA_", "REDIS_", "SCHEDULER_", "AWS_")) or name.lower().endswith(
        "_proxy"
    ):
        del os.environ[name]
os.environ["NHSA_BASE_URL"] = f"http://127.0.0.1:{free_port()}"
# Scrapy's cookie handling would download the public suffix list.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
# Or each of the hundreds of processes would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Where there is room, files are kept in memory: the servers' `fsync` calls wait for each other.
if os.access("/dev/shm", os.W_OK):
    memory = os.statvfs("/dev/shm")
    if memory.f_bavail * memory.f_frsize > 8 * 2**30 and not memory.f_flag & os.ST_NOEXEC:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")
# A shell's background job ignores SIGINT, and the processes that the tests interrupt would too.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The same holds for SIGHUP under `nohup`. A handler, unlike ignoring, is not inherited.
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

SLOW_FIXTURES = {"scrapy", "serve", "deploy", "browser", "mongo_server", "s3_server", "replay_site"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as `slow` the tests that start `scrapy`, a browser, MongoDB or S3."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        stores = (parameters.get("store_url"), parameters.get("files_url"))
        if SLOW_FIXTURES.intersection(item.fixturenames) or "mongodb" in stores or "s3" in stores:
            item.add_marker(pytest.mark.slow)


def pytest_configure(config):
    """COLD_PROCESSES=1 gives every `scrapy` process a new interpreter."""
    if sys.platform == "linux" and not os.environ.get("COLD_PROCESSES"):
        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(forking())


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives to the end, so no garbage collection need walk through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
