"""Page numbers in headers and footers, which are no part of a file's text."""

import re

PAGE_NUMBER = re.compile(
    r"(?:^| )[-—–－―·] ?\d{1,4} ?[-—–－―·](?= |$)|第 ?\d+ ?页(?:[ ,，/]*共 ?\d+ ?页)?"
    r"|共 ?\d+ ?页[ ,，/]*第 ?\d+ ?页|page \d+(?: of \d+)?|^[ⅰ-ⅻⅠ-Ⅻ]$|^(?-i:[ivx]{1,4})$",
    re.IGNORECASE,
)
BARE_NUMBER = re.compile(r"(\d{1,4})(?: ?/ ?\d{1,4})?")

_LONE_NUMBER = re.compile(rf"(?<!\S){BARE_NUMBER.pattern}(?!\S)")
_NO_WORDS = re.compile(r"(?:[\W\d_第共页码次一二三四五六七八九十ivxⅰ-ⅻ]|page|of)*", re.IGNORECASE)


def without_page_number(line: str) -> str:
    """The other words of a line that is known to show the page's number."""
    rest, found = PAGE_NUMBER.subn("", " ".join(line.split()))
    if not found and len(_LONE_NUMBER.findall(rest)) == 1:
        rest = _LONE_NUMBER.sub("", rest)
    return "" if _NO_WORDS.fullmatch(rest) else rest.strip()
