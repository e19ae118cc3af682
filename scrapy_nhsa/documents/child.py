"""The process that parses files, so that a crash, a hang or a bomb costs only that process.

A request is a line `[name, size, done, ocr]` and the bytes.
The answer is JSON lines: a name as it turns to a file, a FileText's fields, and null at the end.
With `ocr` it also sends each picture, as its size and bytes, and waits for a line with its text
or with `[status, reason, retry]`.
"""

import gc
import json
import sys
from functools import partial

from scrapy_nhsa.documents.model import Limits
from scrapy_nhsa.documents.process import die_after, picture_text, say, say_ready, take_limits
from scrapy_nhsa.documents.unpack import Unpacker


def main() -> None:
    limits = take_limits()
    gc.set_threshold(100_000)  # Pages make many small objects, and hardly any cycles.
    say_ready()
    for request in sys.stdin.buffer:
        name, size, done, ocr = json.loads(request)
        die_after(limits.seconds)
        data = partial(bytes, sys.stdin.buffer.read(size))
        recognize = partial(_ask_parent, limits) if ocr else None
        for text in Unpacker(limits, done, announce=say, recognize=recognize).read(name, data):
            say(text)
        die_after(None)
        say(None)


def _ask_parent(limits: Limits, picture: bytes) -> str:
    die_after(None)
    say(len(picture), picture)
    answer = json.loads(sys.stdin.buffer.readline())
    die_after(limits.seconds)
    return picture_text(answer)


if __name__ == "__main__":
    main()
