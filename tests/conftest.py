import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import ROOT  # noqa: E402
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
