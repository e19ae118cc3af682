"""Names the place of a line in its text: an article, a sheet and row, or a page."""

import re
from bisect import bisect

from scrapy_nhsa.documents.model import FileText

_NUMBER = "[\\d〇零一二三四五六七八九十百千]{1,8}"
_DIVISION = re.compile(
    rf"(?m)^[^\S\n]*(?:(第{_NUMBER}条(?:之[一二三四五六七八九十])?)(?![的第和至、，规所])"
    rf"|第{_NUMBER}[编章节]|附[件录表]\S{{0,4}}$)"
)


def place_of(file: FileText, line: int) -> str:
    """Such as 第九条, 西药 第12行, 第3页 or 第九条（第3页）; empty if none is known.

    Lines are counted from 1.
    """
    at = bisect(file.places, line, key=lambda place: place.line)
    start = file.places[at - 1] if at else None
    if start and start.unit == "row":
        return f"{start.sheet} 第{start.number + line - start.line}行".strip()
    page = f"第{start.number}页" if start and start.unit == "page" else ""
    end = sum(len(each) + 1 for each in file.text.split("\n", line)[:line])
    article = "".join(_DIVISION.findall(file.text, 0, end)[-1:])
    return f"{article}（{page}）" if article and page else article or page
