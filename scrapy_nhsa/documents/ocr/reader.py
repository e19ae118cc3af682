"""OCR of pictures, in a child process of its own. It needs the extra `ocr`."""

from importlib.util import find_spec

from scrapy_nhsa.documents.model import MIB, Limits
from scrapy_nhsa.documents.process import ChildProcess, line, picture_text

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
        self._child = ChildProcess(
            f"{__package__}.child", Limits(SLICE_SECONDS, MEMORY_BYTES), job="OCR"
        )

    def close(self) -> None:
        self._child.close()

    def recognize(self, picture: bytes) -> str:
        """The text of an image file, line by line. Raises UnreadableError."""
        self._child.start()
        try:
            answer = self._child.exchange(SLICE_SECONDS, line(len(picture)), picture)
            while answer is None:  # A further slice is done.
                answer = self._child.exchange(SLICE_SECONDS)
        except BaseException:
            self.close()
            raise
        return picture_text(answer)
