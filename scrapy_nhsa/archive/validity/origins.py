"""Who issued a text and when, and of what it is an edition. This is read from the text alone."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from heapq import nsmallest
from typing import NamedTuple

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.mentions import is_explainer, issuer_in, short_names, title_name
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.validity.citations import TITLE, mask
from scrapy_nhsa.archive.validity.dates import DATE, read_date

HEAD = 1_000
"""Characters within which a law's history begins."""
PUBLISHED_WITHIN_DAYS = 120
"""A page that is dated so soon after a text was adopted is its promulgation."""
SKETCH = 20
"""Sentences by which two postings of one text are recognised."""

NOT_BINDING = re.compile("征求.{0,8}意见|意见稿|草案|送审稿|说明(?!书)|答复|解读")
_BRACKETS = re.compile(r"(?m)^[^\S\n]*[(（]((?:[^()（）]|[(（][^()（）]*[)）]){10,2000})[)）]")
_LINES = re.compile(  # The same without brackets, a step on each line, straight under the title.
    r"\A[^\n。]+\n((?:[^\S\n]*(?:根据)?\d{4}年[^\n。]*(?:通过|公布|发布|批准|修[正订])[)）]?\n)+)"
)
_ENACTS = re.compile("通过|公布|发布|批准|修[正订]")
_STEP = re.compile(rf"(根据|自)?({DATE})(.*?)(?=(?:根据|自)?{DATE}|$)")
_ISSUED_TEXT = re.compile(f"(?:(?<=印发|发布|公布|以及)|(?<=》[和及与、])|(?<=》))({TITLE})")
_EDITION = re.compile(
    r"\((?:(?:19|20)\d\d年?度?(?:修[订正]|版|本)*|修[订正]版?|第.{1,2}版|\d\.\d版?)\)"
    r"|(?:(?:19|20)\d\d年?|\d\.\d)版"
)
_TRIAL = re.compile(r"\((?:试|暂)行\)")
_ONE_OFF = re.compile("修改|废止|失效|转发|增补|新增|调[整出入]|部分")
_RULES = re.compile(
    r"(?:法|法典|条例|规定|规则|细则|规程|规范|准则|守则|章程|解释)[一二三四五六七八九十]?$"
)
_LISTS = re.compile("(?:目录|清单|标准|指南|指引|协议|范本|分组方案)$")


class Enactment(NamedTuple):
    """The line under a law's title: （2001年6月13日公布　根据2004年12月10日《某决定》修订）."""

    quote: str
    first: date
    enacted: date
    """When it was made or last rewritten, which is what its own 公布之日 means."""
    last: date
    is_amended: bool
    decision: str
    """The folded title of the decision that last amended it, if that is named."""
    begins: date | None


class Origin(NamedTuple):
    """What tells one text from another of the same title. A day is `2026-01-05`, or empty."""

    issuer: str
    first: str
    """When its first edition was issued."""
    issued: str
    amended: bool
    """Whether it says that it is a later edition."""
    edition: str
    """Such as `(2025年)`, from its title."""
    sketch: str


def is_binding(document: Document) -> bool:
    """Whether it is no draft, explanation or reply."""
    return not (
        is_explainer(document.category, document.title)
        or NOT_BINDING.search(mask(document.title)[0])
        or re.search("意见稿|草案", document.title)
    )


def read_origin(document: Document, files: Sequence[str], folded: Sequence[str]) -> Origin:
    """`files` are the texts of its files, and `folded` those and its body's, folded."""
    history, title = read_history(document, files), fold(document.title)
    issued = history.last if history else issued_on(document)
    sentences = {each for text in folded for each in text.split("。") if each}
    sums = nsmallest(SKETCH, (zlib.crc32(each.encode(errors="replace")) for each in sentences))
    return Origin(
        issuer_in(title) or short_names(fold(document.issuer)),
        str(history.first if history else issued or ""),
        str(issued or ""),
        bool(history and history.is_amended),
        "".join(dict.fromkeys(_EDITION.findall(title))),
        " ".join(map(str, sums)),
    )


def series_of(document: Document, origin: Origin) -> dict[str, bool]:
    """The name of each text that a document is or issues, the same for all editions.

    With it comes whether a later text of that name replaces it without saying so. A notice does
    not: last year's of the same title was about last year.
    """
    if not is_binding(document):
        return {}
    series = {}
    for title in issued_texts(folded := fold(document.title)) or [folded]:
        if gist := plain_gist(title):
            is_standing = _RULES.search(gist) or (origin.edition and _LISTS.search(gist))
            is_notice = _ONE_OFF.search(gist) or title.endswith(("通知", "公告"))
            # The national catalogue's title has named its three schemes in two orders.
            name = "".join(sorted(gist)) if gist.endswith("目录") else gist
            series[f"series:{name}"] = bool(is_standing and not is_notice)
    return series


def issued_texts(folded: str) -> list[str]:
    """A and B, from the title 关于印发《A》和《B》的通知, or A from 关于印发A的通知."""
    if not (
        found := re.search("(?:关于|^[^《]{2,30}?)(?:印发|发布|公布)(.+)的(?:通知|公告)$", folded)
    ):
        return []
    if not found[1].startswith("《"):
        return [found[1]]
    titles = [title[1:-1] for title in _ISSUED_TEXT.findall(folded)]
    return [*titles, folded] if re.search("》等", folded) else titles


def plain_gist(folded: str) -> str:
    """A title's gist without the marks of an edition or a trial."""
    return title_name(_TRIAL.sub("", _EDITION.sub("", folded))).partition(":")[2]


def issued_on(document: Document) -> date | None:
    """The day that 印发之日 means: the date under the text, or else that of its page."""
    with suppress(ValueError):
        return date.fromisoformat(document.signed_date or document.publish_date)
    return None


def read_history(document: Document, files: Sequence[str]) -> Enactment | None:
    """From the page, or else from a file that begins with the document's own title."""
    gist = plain_gist(fold(document.title))
    own = (text for text in files if gist and gist in re.sub(r"\W", "", fold(text[:200])))
    for text in (document.content, *own):
        for found in (*_BRACKETS.finditer(text, 0, 3 * HEAD), *_LINES.finditer(text, 0, HEAD)):
            if found.start() < HEAD and (history := _history(found[1], issued_on(document))):
                return history
    return None


def _history(line: str, published: date | None) -> Enactment | None:
    def promulgated(day: date) -> date:
        is_soon = published and 0 < (published - day).days <= PUBLISHED_WITHIN_DAYS
        return published if published and is_soon else day

    folded = fold(line)
    start = folded.rfind("《", 0, folded.rfind("》"))
    while start > 0 and folded.count("《", start) < folded.count("》", start):
        start = folded.rfind("《", 0, start)
    words = re.sub(TITLE, "", folded)
    steps = [(lead, day, rest) for lead, at, rest in _STEP.findall(words) if (day := read_date(at))]
    made = [day for lead, day, _ in steps if lead != "自"]
    if not (made and _ENACTS.search(words)):
        return None
    last = promulgated(max(made))
    enacted = max((day for lead, day, _ in steps if not lead), default=min(made))
    begins = max((day for lead, day, _ in steps if lead == "自"), default=None)
    return Enactment(
        quote=line,
        first=min(made),
        enacted=last if enacted == max(made) else enacted,
        last=last,
        is_amended=len(made) > 1 and bool(re.search("修[正订改]", words)),
        decision=folded[start + 1 : folded.rfind("》")]
        if start >= 0 and enacted < max(made)
        else "",
        begins=begins,
    )
