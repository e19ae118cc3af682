import os
import signal
import sys
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session", autouse=True)
def _forked_processes():
    """COLD_PROCESSES=1 gives every `scrapy` process a new interpreter."""
    can_fork = sys.platform == "linux" and not os.environ.get("COLD_PROCESSES")
    with forking() if can_fork else nullcontext():
        yield
