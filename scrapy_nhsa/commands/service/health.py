"""`scrapy nhsa health`: exits 0 if all is well, for a supervisor or a container's check."""

import argparse
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from scrapy_nhsa.core.errors import SettingError, UnavailableError
from scrapy_nhsa.core.extras import require
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.tls import certificate_advice
from scrapy_nhsa.redis.connection import connect

_TIMEOUT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--url", help="ask the API at this address, such as http://127.0.0.1:8081")
    which.add_argument("--worker", action="store_true", help="this host must have a live worker")


def run(args: argparse.Namespace, options: Options) -> None:
    if args.url:
        _ask(args.url)
    else:
        _look(options, for_worker=args.worker)
    print("ok")


def _look(options: Options, *, for_worker: bool) -> None:
    service = require("scrapy_nhsa.tasks.service", extra="web")
    with connect(options) as connection, service.TaskService(options, connection) as tasks:
        tasks.queue.probe()
        tasks.probe_stores()
        host = socket.gethostname()
        if for_worker and all(worker.host != host for worker in tasks.queue.figures().workers):
            raise UnavailableError(f"No task worker of the host {host} has been heard from lately.")


def _ask(address: str) -> None:
    try:
        url = urlsplit(address)
        kind = {"http": HTTPConnection, "https": HTTPSConnection}[url.scheme]
        connection = kind(url.hostname or "", url.port, timeout=_TIMEOUT)
    except (KeyError, ValueError, HTTPException):
        raise SettingError("--url must look like http://127.0.0.1:8081") from None
    place = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    try:
        with closing(connection):
            connection.request("GET", "/health")
            reply = connection.getresponse()
            if reply.status != 200:
                said = " ".join(reply.read(200).decode(errors="replace").split())
                raise UnavailableError(f"The API at {place} answered {reply.status}: {said}")
    except (OSError, HTTPException) as error:
        cause = f"{error}{certificate_advice(error)}"
        raise UnavailableError(f"The API at {place} does not answer: {cause}") from None
