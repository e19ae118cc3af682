"""The OpenAPI description: its page in a real browser, and Schemathesis over all of it."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import sync_playwright

from tests.support.servers import program

LONG = os.environ.get("FUZZ_EXAMPLES")
"""Set it for a longer run: so many examples a route, in sequences too, on both stores."""


def test_the_api_page_signs_in_and_works_with_nothing_from_outside(api):
    outside, errors = [], []

    def own_only(route):
        if route.request.url.startswith(f"{api.url}/"):
            route.continue_()
        else:
            outside.append(route.request.url)
            route.abort()

    def browse():
        with sync_playwright() as playwright:
            only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(
                executable_path=program("chromium"), args=[only_loopback]
            )
            page = browser.new_page()
            page.set_default_timeout(120_000)
            page.route("**/*", own_only)
            page.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
            page.goto(f"{api.url}/docs")
            page.get_by_label("Token").fill(api.token)
            page.get_by_role("button", name="Sign in").click()
            page.locator("[data-path='/metrics']").click()
            page.get_by_role("button", name="Try it out").click()
            page.get_by_role("button", name="Execute").click()
            return page.locator(".live-responses-table").inner_text()

    with ThreadPoolExecutor(1) as thread:  # Playwright needs a thread with no event loop.
        assert "nhsa_task_queue_length" in thread.submit(browse).result()
    assert (outside, errors) == ([], [])


@pytest.mark.parametrize("store_url", ["sqlite", "mongodb"][: 2 if LONG else 1], indirect=True)
def test_schemathesis_finds_no_server_error(deploy, store_url, tmp_path):
    """No worker runs, so the made-up URLs that it submits are never fetched or looked up."""
    system = deploy(NHSA_API_RATE_LIMIT=0, NHSA_STORE_URL=store_url)
    description = system.client.get("/openapi.json")
    (tmp_path / "openapi.json").write_text(description.text)
    tested = 0
    for credential, paths in ((system.client.headers, "exclude"), (system.jwt, "include")):
        run = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json"),
                *("--url", system.api.url, "-H", f"Authorization: {credential['Authorization']}"),
                *(f"--{paths}-path-regex", "^/internal/"),
                *("--checks", "not_a_server_error,response_schema_conformance"),
                *("--phases", "examples,coverage,fuzzing" + ",stateful" * bool(LONG)),
                *("--max-examples", LONG or "5", "--seed", "1"),
                *("--max-redirects", "0", "--request-timeout", "90", "--no-color"),
                *("--suppress-health-check", "all", "--generation-database", "none"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        print(run.stdout)
        assert run.returncode == 0, run.stderr + system.api.log[-5000:]
        tested += int(re.search(r"Tested: (\d+)", run.stdout)[1])

    assert tested == sum(map(len, description.json()["paths"].values()))
    statuses = {entry["status"] for entry in system.api.audit()}
    assert {200, 201, 404, 422} <= statuses and max(statuses) < 500
