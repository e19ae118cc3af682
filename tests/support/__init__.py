"""Servers, sites and processes that the tests and benchmarks start for themselves."""

import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(
    not (SHARED / "nhsa").is_dir(), reason="the captured pages are not beside the checkout"
)


def skip_if_quick(what):
    """Under `make quick`, skip a test that starts something slow without a fixture that tells."""
    if os.environ.get("QUICK_TESTS"):
        pytest.skip(f"it starts {what}")


def wait_until(condition, what="the condition", timeout=90, *, every=0.02):
    """Return the first true value of `condition()`. Ask a costly one less often, by `every`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(every)
    return value
