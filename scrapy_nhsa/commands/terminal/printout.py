"""A command's results, as paragraphs with a summary, as JSON, or as a workbook."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rich.console import Console
from rich.text import Text

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import disk_errors


class Printout(NamedTuple):
    """A command's results, ready to print."""

    data: object
    """For --json."""
    entries: list[list[Text]]
    summary: str

    def print(self, *, as_json: bool) -> None:
        if as_json:
            return print_json(self.data)
        console = Console(soft_wrap=True)
        for lines in self.entries:
            console.print(Text("\n  ").join(lines), end="\n\n")
        print(self.summary)


def cut_note(shown: int, total: int) -> str:
    return f" These are the first {shown}; --limit 0 shows all." * (shown < total)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def check_output(target: Path | None) -> None:
    """Refuse an `--output` that is no workbook, before the work is done."""
    if target and target.suffix.lower() != ".xlsx":
        raise NhsaError(f"cannot write {target}: end the name with .xlsx, or use --json")


def write_output(args: Namespace, write: Callable[[BinaryIO], None], what: str = "") -> None:
    """Write the `--output` file and say so. An earlier one is replaced only by a whole one."""
    with disk_errors(args.output), atomic_write(args.output) as stream:
        write(stream)
    message = f"Wrote {what} to {args.output}." if what else f"Wrote {args.output}."
    print(message, file=sys.stderr if args.json else sys.stdout)
