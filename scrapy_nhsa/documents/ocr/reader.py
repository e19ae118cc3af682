"""OCR of pictures, in a child process of its own. It needs the extra `ocr`."""

from __future__ import annotations

from importlib.util import find_spec

from scrapy_nhsa.documents.model import MIB, UnreadableError
from scrapy_nhsa.documents.process import ChildProcess, StoppedError, line

SLICE_SECONDS = 300
"""The time limit for a page, or for each page-sized slice of a taller picture."""
MEMORY_BYTES = 4096 * MIB


def is_installed() -> bool:
    return all(map(find_spec, ("rapidocr", "onnxruntime")))


class Ocr:
    """Recognises the text of pictures. It blocks, and is for one thread.

    The models are loaded with the first picture.
    """

    def __init__(self) -> None:
        self._child = ChildProcess(f"{__package__}.child", job="OCR")

    def close(self) -> None:
        self._child.close()

    def recognize(self, picture: bytes) -> str:
        """The text of an image file, line by line. Raises UnreadableError."""
        self._child.start()
        try:
            answer = self._child.exchange(SLICE_SECONDS, line(len(picture)), picture)
            while answer is None:  # A further slice is done.
                answer = self._child.exchange(SLICE_SECONDS)
        except StoppedError as stop:
            raise stop.explain(seconds=SLICE_SECONDS, memory_bytes=MEMORY_BYTES) from None
        except BaseException:
            self.close()
            raise
        if isinstance(answer, str):
            return answer
        status, reason, retry = answer
        raise UnreadableError(status, reason, retry=retry)
