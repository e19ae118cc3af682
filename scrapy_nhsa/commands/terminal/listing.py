"""A command's results, as paragraphs with a summary or as JSON."""

import json
from typing import NamedTuple

from rich.console import Console
from rich.text import Text


class Listing(NamedTuple):
    """A command's results, ready to print."""

    data: object
    """For --json."""
    entries: list[list[Text]]
    summary: str

    def print(self, *, as_json: bool) -> None:
        if as_json:
            print(json.dumps(self.data, ensure_ascii=False, indent=2))
            return
        console = Console(soft_wrap=True)
        for lines in self.entries:
            console.print(Text("\n  ").join(lines), end="\n\n")
        print(self.summary)


def cut_note(shown: int, total: int) -> str:
    return f" These are the first {shown}; --limit 0 shows all." * (shown < total)
