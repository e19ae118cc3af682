"""The process that runs OCR, so that its memory is bounded and is given back at the end.

A request is a line with a size, and that many bytes of an image file. The answer is JSON lines:
null after each slice, and then the text or `[status, reason, retry]`.
"""

import json
import os
import sys

from scrapy_nhsa.documents.model import Limits, UnreadableError
from scrapy_nhsa.documents.process import (
    die_after,
    failure,
    is_out_of_memory,
    out_of_memory,
    say,
    say_ready,
    take_limits,
)


def main() -> None:
    # On a machine with many cores, these thread pools would reserve all the memory allowed.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    from scrapy_nhsa.documents.ocr.recognizer import Recognizer

    limits = take_limits()
    recognizer = Recognizer()
    say_ready()
    for request in sys.stdin.buffer:
        picture, lines = sys.stdin.buffer.read(json.loads(request)), []
        die_after(limits.seconds)
        try:
            for found in recognizer.read(picture):
                lines += found
                die_after(limits.seconds)
                say(None)
            say("\n".join(lines))
        except Exception as error:
            say(failure(_explain(error, limits)))
        die_after(None)


def _explain(error: Exception, limits: Limits) -> UnreadableError:
    if is_out_of_memory(error):
        return out_of_memory(limits)
    if isinstance(error, UnreadableError):
        return error
    # The picture was sound, so the fault is the engine's.
    return UnreadableError("interrupted", str(error).strip()[-200:] or type(error).__name__)


if __name__ == "__main__":
    main()
