"""`scrapy nhsa demo`: the real crawl, of a made-up site on loopback."""

import argparse
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_nhsa.archive.store.base import SQLITE_NAME
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.demo.folder import FOLDER, PORT_FILE
from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.demo.site import DemoSite
from scrapy_nhsa.storage.errors import disk_errors

_APART = {
    **dict.fromkeys(("REDIS_URL", "REDIS_HOST", "REDIS_PORT", "REDIS_DB"), ""),
    **dict.fromkeys(("NHSA_STORE_URL", "NHSA_FILES_URL"), ""),
    **dict.fromkeys(("REDIS_PARAMS", "FEEDS"), "{}"),
    **dict.fromkeys(("NHSA_PROXY_ENABLED", "HTTPPROXY_ENABLED"), "False"),
    "ITEM_PIPELINES": '{"scrapy_nhsa.archive.pipeline.ArchivePipeline": 500}',
    "NHSA_DATA_DIR": FOLDER,
}
"""Made-up documents must never reach the real crawl's Redis, archive, feeds or pipelines."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"It writes to {FOLDER} alone, whichever Redis and stores are set."


def run(args: argparse.Namespace, options: Options) -> int:
    if not (config := closest_scrapy_cfg()):
        raise NhsaError("the demo runs inside a project; write one with `scrapy nhsa init DIR`")
    folder = Path(config).with_name(FOLDER)
    if (folder / SQLITE_NAME).exists() and not (folder / PORT_FILE).exists():
        raise NhsaError(f"{folder} holds an archive that is not the demo's; move it away")
    site = DemoSite()
    with ExitStack() as stack:
        url = _start(site, folder / PORT_FILE, stack)
        print(f"Crawling {len(site.documents)} made-up documents at {url}", flush=True)
        settings = _APART | {"NHSA_BASE_URL": url, "NHSA_RATE_LIMIT": "50"}
        command = [sys.executable, "-m", "scrapy", "crawl", "nhsa", "--loglevel=WARNING"]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        with subprocess.Popen(command) as crawl, suppress(KeyboardInterrupt):
            crawl.wait()
        return crawl.wait()  # Ctrl-C reaches the crawl too, and it needs the site until it ends.


def _start(site: DemoSite, port_file: Path, stack: ExitStack) -> str:
    """Serve the demo site, on the last demo's port if free, so that documents keep their URLs."""

    def on(port: int) -> str:
        server = serve(lambda target, fields: site.reply(urlsplit(target).path, fields), port)
        return stack.enter_context(server)

    with suppress(OSError, ValueError, OverflowError):
        return on(int(port_file.read_text()))
    url = on(0)
    with disk_errors(port_file):
        port_file.parent.mkdir(exist_ok=True)
        port_file.write_text(str(urlsplit(url).port))
    return url
