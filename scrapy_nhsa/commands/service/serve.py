"""`scrapy nhsa serve`: run the web service and the dashboard."""

import argparse

from scrapy_nhsa.commands.service import logs
from scrapy_nhsa.core.extras import require
from scrapy_nhsa.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="(default: 8081; 0 takes any free one)")
    parser.add_argument("--cert", metavar="FILE", help="serve HTTPS with this PEM certificate")
    parser.add_argument("--key", metavar="FILE", help="its key, unless that is in the same file")
    parser.add_argument(
        "--daily", metavar="HH:MM", help="run `scrapy nhsa daily` each day at this Beijing time"
    )


def run(args: argparse.Namespace, options: Options) -> None:
    require("fastapi_offline", extra="web")  # Only its files are used, so no import would miss it.
    server = require("scrapy_nhsa.web.server", extra="web")
    logs.configure(options)
    flags = {
        "NHSA_API_HOST": args.host or None,
        "NHSA_API_PORT": args.port,
        "NHSA_API_TLS_CERT": args.cert or None,
        "NHSA_API_TLS_KEY": args.key or None,
        "NHSA_DAILY": args.daily,
    }
    for name, value in flags.items():
        if value is not None:
            options.settings.set(name, value, "cmdline")
    server.serve(options)
