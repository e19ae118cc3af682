"""What the pictures of a page add to its text, such as an annex that a policy's `.txt` lacks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.documents.model import FileText

LONG_LINE = 12
"""In a line of so many characters, one that differs is a slip of OCR, unless it is a figure."""


def news_in(pictures: Iterable[FileText], document: Document) -> Iterator[FileText]:
    """The readings of pictures, without photographs and without what the `.txt` says too."""
    for picture in pictures:
        if picture.text and document.text_source == "attachment":
            if text := _trimmed(picture.text, _letters(document.content)):
                yield replace(picture, text=text, tables=picture.tables * ("\t" in text))
        elif not (picture.ocr and picture.status == "no_text" and document.content):
            yield picture


def _trimmed(text: str, known: str) -> str:
    """From the first line that is not known to the last, so that no sentence is pieced together."""
    lines = text.split("\n")
    for end in (0, -1):
        while lines and _is_in(_letters(lines[end]), known):
            del lines[end]
    return "\n".join(lines)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", fold(text))


def _is_in(line: str, text: str) -> bool:
    if line in text or re.fullmatch(r"\d{1,3}", line):  # The page's number.
        return True
    slips = (at for at, each in enumerate(line) if not each.isnumeric() and len(line) >= LONG_LINE)
    return any(re.search(rf"{line[:at]}\D{line[at + 1 :]}", text) for at in slips)
