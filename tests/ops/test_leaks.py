"""What holds cookies and passwords is closed to other users, and stays out of the log."""

import logging
import pprint
import subprocess
import sys

import pytest

from scrapy_nhsa.web.services import Services
from tests.support import ROOT
from tests.support.storage import options_of


def open_to_others(folder, *names):
    return [name for name in names if (folder / name).stat().st_mode & 0o077]


def test_new_and_existing_folders_keep_their_secrets(tmp_path):
    private = ["redis", "tasks.sqlite3", "tasks.sqlite3-wal"]
    with Services(options_of(NHSA_DATA_DIR=tmp_path)) as services:
        services.files.put("pages/00/1.html", b"behind a login")
        assert open_to_others(tmp_path, *private, "pages/00/1.html") == []

        (tmp_path / "daily.log").touch()
        for name in (*private, "daily.log", "archive.sqlite3"):
            (tmp_path / name).chmod(0o755)
        with Services(services.options):
            left = open_to_others(tmp_path, *private, "pages", "daily.log", "archive.sqlite3")
    assert left == ["archive.sqlite3"]


@pytest.mark.parametrize("secret", ["hunter2", "hunter2 " * 30, "a'b\"hunter2\\", b"hunter2", 7172])
def test_a_secret_of_any_shape_is_masked(caplog, secret):
    settings = {"BOT_NAME": "shop", "FTP_PASSWORD": secret, "USER_AGENT": "mine"}
    with caplog.at_level(logging.INFO):
        logging.getLogger("scrapy.crawler").info(
            "Overridden settings:\n%(settings)s", {"settings": pprint.pformat(settings)}
        )
    shown = " ".join(caplog.messages[0].split())
    assert shown.endswith("{'BOT_NAME': 'shop', 'FTP_PASSWORD': '***', 'USER_AGENT': 'mine'}")


@pytest.mark.parametrize(
    "ours", ['ADDONS={"scrapy_nhsa.Addon": 500}', "SCHEDULER=scrapy_nhsa.scheduler.Scheduler"]
)
def test_a_crawl_logs_no_secret_setting(scrapy, tmp_path, ours):
    spider = tmp_path / "empty.py"
    spider.write_text("import scrapy\nclass Empty(scrapy.Spider):\n    name = 'empty'\n")
    names = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "MAIL_PASS", "TELNETCONSOLE_PASSWORD"]
    settings = [ours, "LOG_LEVEL=INFO"]
    settings += [f"{name}=hunter2" for name in names]
    log = scrapy("runspider", spider, *(f"--set={each}" for each in settings)).succeed().log
    assert "'AWS_SECRET_ACCESS_KEY': '***'" in log and "hunter2" not in log


@pytest.mark.slow
def test_a_script_without_the_add_on_logs_no_secret_setting():
    script = """
import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy_nhsa.middlewares import ProxyMiddleware

middlewares = {ProxyMiddleware: 585}
process = AsyncCrawlerProcess({"DOWNLOADER_MIDDLEWARES": middlewares, "MAIL_PASS": "hunter2"})
process.crawl(type("Empty", (scrapy.Spider,), {"name": "empty"}))
process.start()
"""
    log = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True)
    assert b"'MAIL_PASS': '***'" in log.stderr and b"hunter2" not in log.stderr
