"""Hands files to the child process that parses them, and replaces that if it hangs or crashes."""

import time
from typing import Self

from scrapy_nhsa.documents.model import MIB, FileText, Limits, Recognize, UnreadableError
from scrapy_nhsa.documents.process import ChildProcess, StoppedError, failure, line

MAX_PICTURES = 3_000
"""How many pictures and pages of one attachment are read by OCR."""


class TextReader:
    """Reads the text of files. Blocking, and for one thread.

    Its child process starts with the first file and serves them all.
    """

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self._child = ChildProcess(
            f"{__package__}.child", self.limits, job="the reader of attachments"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._child.close()

    def refuse(self, name: str, size: int) -> list[FileText]:
        """The mark for a file that is too large to be worth fetching, else nothing."""
        if size <= self.limits.file_bytes:
            return []
        reason = f"it is over {self.limits.file_bytes // MIB} MiB"
        return [FileText(name, "too_large", reason=reason)]

    def read(self, name: str, data: bytes, recognize: Recognize | None = None) -> list[FileText]:
        """One entry, or for a ZIP one for each file inside, named `name/member`.

        A bad file is marked and never raises. The suffix of `name` tells plain text from the rest.
        `recognize` reads the pictures and scanned pages; without it they are only counted.
        """
        if refusal := self.refuse(name, len(data)):
            return refusal
        try:
            return _Request(self._child, self.limits, recognize).run(name, data)
        except BaseException:
            self.close()  # The child is in the middle of an answer.
            raise


class _Request:
    """One attachment on its way through the child. After a crash, a new child reads the rest."""

    def __init__(self, child: ChildProcess, limits: Limits, recognize: Recognize | None) -> None:
        self._child, self._limits, self._recognize = child, limits, recognize
        self._texts: list[FileText] = []
        self._current = ""
        self._pictures = 0
        child.start()  # Its start is not the file's time.
        self._deadline = time.monotonic() + limits.seconds

    def run(self, name: str, data: bytes) -> list[FileText]:
        while True:
            try:
                self._exchange(name, data)
                return self._texts
            except StoppedError as stop:
                unread = name if stop.late else self._current
                self._texts.append(FileText(unread, stop.status, reason=str(stop), retry=True))
                if unread == name:
                    return self._texts

    def _exchange(self, name: str, data: bytes) -> None:
        self._child.start()
        self._current = name
        done = {text.name: len(text.text) for text in self._texts}
        message = [line([name, len(data), done, bool(self._recognize)]), data]
        while True:
            answer, message = self._child.exchange(self._deadline - time.monotonic(), *message), []
            match answer:
                case None:
                    return
                case str():
                    self._current = answer
                case int():
                    message = [line(self._read_picture(self._child.receive(answer)))]
                case fields:
                    self._texts.append(FileText.from_fields(fields))

    def _read_picture(self, picture: bytes) -> object:
        """The reply to the child. The time limit starts anew, since a long scan takes hours."""
        assert self._recognize
        self._pictures += 1
        if self._pictures > MAX_PICTURES:
            return failure(
                UnreadableError("too_large", f"only the first {MAX_PICTURES:,} are read")
            )
        try:
            return self._recognize(picture)
        except UnreadableError as error:
            return failure(error)
        finally:
            self._deadline = time.monotonic() + self._limits.seconds
