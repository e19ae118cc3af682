"""`scrapy nhsa mcp`: the MCP server, on standard input and output."""

import argparse

from scrapy_nhsa.commands.service import logs
from scrapy_nhsa.core.extras import require
from scrapy_nhsa.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--read-only", action="store_true", help="leave out the submit_task tool")


def run(args: argparse.Namespace, options: Options) -> None:
    tools = require("scrapy_nhsa.web.mcp", extra="mcp")
    logs.configure(options)
    tools.serve(options, read_only=args.read_only)
