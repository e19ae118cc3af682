"""Scrapy settings for a task worker under test. Importing this replaces the process's resolver.

The stub knows a few made-up names, all on loopback, so that even a broken guard sends nothing
anywhere else. Tests allow 127.0.0.1; 127.0.0.2 stands for a private address.
"""

import itertools
import os
import socket

_real = socket.getaddrinfo
_NAMES = {
    "pages.test": itertools.repeat(["127.0.0.1"]),
    "other.test": itertools.repeat(["127.0.0.1"]),
    "private.test": itertools.repeat(["127.0.0.2"]),
    "mixed.test": itertools.repeat(["127.0.0.2", "127.0.0.1"]),
    "rebinding.test": itertools.chain([["127.0.0.1"]], itertools.repeat(["127.0.0.2"])),
}


def _stub(host, *arguments, **options):
    if host in _NAMES:
        return [each for ip in next(_NAMES[host]) for each in _real(ip, *arguments, **options)]
    if str(host).startswith("127."):
        return _real(host, *arguments, **options)
    raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")


socket.getaddrinfo = _stub
socket.gethostbyname = lambda host: _stub(host, None)[0][4][0]  # What Scrapy's own resolver calls.


def shout(response):
    return {"title": response.css("title::text").get().upper(), "extra": {"$ref": 2**70}}


def crash(response):
    raise KeyError("made-up fault")


def die(response):
    os._exit(9)


# What a project sets for its own spiders, and a worker must not take up.
HTTPERROR_ALLOWED_CODES = [404]
CLOSESPIDER_PAGECOUNT = 3

NHSA_TASK_EXTRACTORS = {"shout": shout, "crash": crash, "die": die}
