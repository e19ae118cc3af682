"""The project: its template, its installation, and what its commands show."""

import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from scrapy_nhsa.commands.site.init import write_project
from scrapy_nhsa.core.errors import NhsaError
from tests.support import ROOT, wait_until
from tests.support.checks import failure
from tests.support.crawls import server_is_gone


def contents(folder, *patterns):
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder): path.read_text() for path in paths}


def test_init_writes_the_checkouts_own_project(tmp_path):
    write_project(tmp_path)
    own = contents(ROOT, "scrapy.cfg", "settings.py", "spiders/*.py", "middlewares/*.py")
    assert contents(tmp_path, "**/*") == own


def test_init_replaces_nothing(tmp_path):
    (tmp_path / "settings.py").write_text("MINE = 1")
    with pytest.raises(NhsaError, match=r"settings\.py exists already"):
        write_project(tmp_path)
    with pytest.raises(NhsaError, match="cannot write the project"):
        write_project(tmp_path / "settings.py/inside")
    assert list(contents(tmp_path, "**/*").values()) == ["MINE = 1"]


def test_a_wheel_runs_the_main_job_outside_the_checkout(tmp_path, scrapy, small_site):
    source, installed = tmp_path / "source", tmp_path / "installed"
    leave_out = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "scrapy_nhsa", source / "scrapy_nhsa", ignore=leave_out)
    for name in ("setup.cfg", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    [wheel] = source.glob("dist/*.whl")
    shutil.unpack_archive(wheel, installed, "zip")
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"scrapy_nhsa"}

    env = {"PYTHONPATH": installed, "NHSA_BASE_URL": small_site.url, "NHSA_RATE_LIMIT": 0}
    assert "scrapy crawl nhsa" in scrapy("nhsa", "init", "我的 项目", **env).succeed().stdout
    with (tmp_path / "我的 项目/settings.py").open("a") as settings:
        settings.write("import scrapy_nhsa; print(scrapy_nhsa.__file__)\n")
    crawl = scrapy("crawl", "nhsa", cwd=tmp_path / "我的 项目", **env).succeed()
    assert str(installed) in crawl.stdout and "9 new" in crawl.stdout


def test_the_demo_keeps_apart_and_ends_with_a_search_that_works(
    nhsa_project, small_site, redis, bot_server
):
    port = urlsplit(nhsa_project.env["REDIS_URL"]).port
    with (nhsa_project.path / "settings.py").open("a") as settings:
        settings.write(f"REDIS_PARAMS = {{'port': {port}}}\n")
        settings.write("FEEDS = {'real.jsonl': {'format': 'jl'}}\n")
        settings.write("ITEM_PIPELINES['scrapy_nhsa.pipelines.RedisPipeline'] = 600\n")
    env = {"REDIS_HOST": "127.0.0.1", "REDIS_PORT": str(port), "REDIS_DB": "0"}
    demo = nhsa_project.scrapy("nhsa", "demo", cold=True, **env).succeed()
    (nhsa_project.path / "settings.py").unlink()
    write_project(nhsa_project.path)
    assert not (nhsa_project.path / "real.jsonl").exists()
    assert "90 new" in demo.stdout and "nhsa serve" in demo.stdout
    assert "Dumping Scrapy stats" not in demo.log and "INFO" not in demo.log
    assert not redis.keys() and not nhsa_project.data.exists()
    [search] = [line for line in demo.stdout.splitlines() if "nhsa search" in line]
    assert "虚构" in nhsa_project.scrapy(*shlex.split(search, comments=True)[1:]).succeed().stdout
    real = nhsa_project.crawl(small_site, NHSA_DATA_DIR="demo-data")
    assert "made-up documents" in failure(real) and not small_site.requests
    env = {"NHSA_DATA_DIR": "demo-data", "NHSA_DIGEST_TO": bot_server.url("webhook")}
    for command in ("daily", "digest"):
        assert "made-up documents" in failure(nhsa_project.scrapy("nhsa", command, **env))
    assert not bot_server.texts["webhook"]
    nhsa_project.data = nhsa_project.path / "demo-data"
    wait_until(lambda: server_is_gone(nhsa_project), "the private server to stop")


def test_a_terminal_shows_a_bar_for_each_phase_and_no_chatter(nhsa_project, small_site):
    ours, theirs = pty.openpty()
    env = {**os.environ, **nhsa_project.env, "NHSA_BASE_URL": small_site.url, "TERM": "xterm"}
    command = [sys.executable, "-m", "scrapy", "crawl", "nhsa"]
    small_site.answer(".txt", 404)
    with subprocess.Popen(command, cwd=nhsa_project.path, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end is closed.
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    text = re.sub(r"\x1b\[[0-9;?]*\w", "", shown.decode())
    assert re.search(r"Lists +━+ 9/9", text) and re.search(r"Documents +━+ 9/9", text), text
    assert "HTTP 404" in text and "9 new" in text and "INFO" not in text


def test_scrapy_fetch_shows_a_refusal_as_it_is(nhsa_project, small_site, redis):
    small_site.answer("/col/", 403, "made-up refusal")
    fetch = nhsa_project.scrapy("fetch", f"{small_site.url}/col/col104/index.html").succeed()
    assert "made-up refusal" in fetch.stdout and not redis.keys()
