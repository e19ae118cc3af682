"""Headless Chromium for the dashboard's tests. A test also fails on a script error, on a breach of
the content security policy, and on a request to anywhere but the service."""

import functools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import program

PATIENCE_MS = 90_000
LAN_HOST = "lan.test"
"""A name of 127.0.0.1 in this browser, which it treats as another machine on plain HTTP."""
UNWANTED = """
    WebUIOmniboxPopup WebUIOmniboxAimPopup SpareRendererForSitePerProcess
    DestroyProfileOnBrowserClose HttpsUpgrades HttpsFirstBalancedModeAutoEnable PaintHolding
"""
"""The first three cost a process for each window. The rest are from the list that it replaces."""
THREAD = ThreadPoolExecutor(1)
"""Playwright needs a thread with no event loop, and always the same one."""


def in_browser(function):
    @functools.wraps(function)
    def run(*arguments, **named):
        return THREAD.submit(function, *arguments, **named).result()

    return run


@pytest.fixture(scope="session")
def browser():
    path = program("chromium")
    path = shutil.which("chromium-headless-shell") or path  # It draws no window: half the work.
    expect.set_options(timeout=PATIENCE_MS)
    playwright = in_browser(lambda: sync_playwright().start())()
    try:
        yield in_browser(playwright.chromium.launch)(
            executable_path=path,
            chromium_sandbox=os.geteuid() != 0,
            args=[
                "--disable-background-networking",
                "--disable-gpu",
                f"--disable-features={','.join(UNWANTED.split())}",
                f"--host-resolver-rules=MAP {LAN_HOST} 127.0.0.1, "
                "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
    finally:
        in_browser(playwright.stop)()


@pytest.fixture
def visit(browser, board):
    """Opens an address in a new profile, through the sign-in form."""
    contexts, faults = [], []

    def visit(address="/", token=board.api.token, locale="en-GB", url=board.url, **options):
        contexts.append(browser.new_context(base_url=url, locale=locale, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(f"{url}/") or faults.append(r.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address)
        page.get_by_label("Token").fill(token)
        button(page, "登录 Sign in").click()
        expect(page.locator("main > div")).to_be_attached()
        return page

    yield visit
    for context in contexts:
        in_browser(context.close)()
    assert faults == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")


def download(page, control, folder):
    with page.expect_download() as started:
        control.click()
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path
