"""What the commands that watch and steer a run have in common."""

import argparse
import json
import re
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def add_spider(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", nargs="?", default="nhsa", help="the spider's name (nhsa)")
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def answer(args: argparse.Namespace, value: Any, text: str) -> None:
    print(json.dumps(value, ensure_ascii=False, default=str) if args.json else text, flush=True)


def printable(text: object) -> str:
    """Stored text on one line, without what a terminal would obey."""
    return _CONTROLS.sub(" ", str(text))
